//! A value with its place, and its conversions to what handlers need.

use super::Value;
use tirlab_ir::graph::Atom;
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, Attrs, DType, Name};
use tirlab_source::{Diagnostic, Result, Span, bail};

/// A value, with the expression that gave it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Operand {
    /// The value.
    pub value: Value,
    /// Where errors about it point.
    pub span: Span,
}

impl Operand {
    /// A value at a place.
    pub fn new(value: impl Into<Value>, span: Span) -> Operand {
        Operand {
            value: value.into(),
            span,
        }
    }

    /// Another value, at the same place.
    pub(super) fn with(&self, value: impl Into<Value>) -> Operand {
        Operand::new(value, self.span)
    }

    /// Fails with the reason, if the value is unknown or spoiled.
    pub(super) fn check_known(&self) -> Result<()> {
        match &self.value {
            Value::Failed(cause) => Err(cause.clone().or_at(self.span)),
            value => value.cell().map_or(Ok(()), |cell| cell.check()),
        }
    }

    /// The error "expected `what`, got …".
    pub fn expected(&self, what: &str) -> Diagnostic {
        if let Err(cause) = self.check_known() {
            return cause;
        }
        Diagnostic::invalid(
            self.span,
            format!("expected {what}, got {}", self.value.describe()),
        )
    }

    /// Itself, unless it is `None` or was left out.
    pub fn given(&self) -> Option<&Operand> {
        (!matches!(self.value, Value::None)).then_some(self)
    }

    /// Fails unless it is an integer.
    pub fn int(&self) -> Result<i64> {
        let value = match &self.value {
            Value::Int(value) => i64::try_from(*value).ok(),
            Value::Bool(value) => Some(i64::from(*value)),
            Value::Expr(expr) => expr.as_int(),
            other => super::python::scalar(other).and_then(|scalar| scalar.as_int()),
        };
        value.ok_or_else(|| self.expected("a constant integer"))
    }

    pub(super) fn flag(&self) -> Result<bool> {
        self.value.truth().map_or_else(|| Ok(self.int()? != 0), Ok)
    }

    /// Fails unless it is a string.
    pub fn string(&self) -> Result<Name> {
        match &self.value {
            Value::Str(text) => Ok(text.clone()),
            _ => self
                .attr()
                .ok()
                .and_then(|attr| attr.as_str().map(Name::from))
                .ok_or_else(|| self.expected("a string")),
        }
    }

    /// A data type, written as `"float32"` or as `T.float32`.
    pub fn dtype(&self) -> Result<DType> {
        let found = match &self.value {
            Value::Str(text) => {
                return DType::parse(text).ok_or_else(|| unknown_dtype(text, self.span));
            }
            Value::Path(name) => name.rsplit('.').next().and_then(DType::parse),
            Value::Atom(atom) => match **atom {
                Atom::DType(dtype) => Some(dtype),
                _ => None,
            },
            Value::Attr(attr) => attr.as_dtype(),
            _ => None,
        };
        found.ok_or_else(|| self.expected("a data type such as \"float32\""))
    }

    pub(super) fn dtype_or(&self, default: DType) -> Result<DType> {
        self.given().map_or(Ok(default), Operand::dtype)
    }

    /// A TIR expression. A Python number is an int32, an int64 if it needs to be, or a float32.
    pub fn expr(&self) -> Result<Expr> {
        Ok(match &self.value {
            Value::Expr(expr) => expr.clone(),
            Value::Bool(value) => Expr::bool(*value),
            Value::Int(value) if i32::try_from(*value).is_ok() => Expr::i32(*value as i32),
            Value::Int(value)
                if u64::try_from(*value).is_ok() && i64::try_from(*value).is_err() =>
            {
                self.literal(DType::U64)?
            }
            Value::Int(_) => self.literal(DType::I64)?,
            Value::Float(value) if value.is_finite() && value.abs() > f64::from(f32::MAX) => {
                Expr::float(*value, DType::F64)
            }
            Value::Float(value) => Expr::float(*value, DType::F32),
            Value::Str(text) => Expr::string(text.clone()),
            Value::Region(region) => super::tir::vector_load(region, self.span)?,
            Value::Atom(atom) => match &**atom {
                Atom::Prim(expr) => expr.clone(),
                _ => return Err(self.expected("a scalar expression")),
            },
            Value::Buffer(buffer) => {
                let help = format!("index it to read an element, as in `{}[…]`", buffer.name);
                return Err(self.expected("a scalar expression").with_help(help));
            }
            other => {
                super::python::scalar(other).ok_or_else(|| self.expected("a scalar expression"))?
            }
        })
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self.value, Value::Bool(_) | Value::Int(_) | Value::Float(_))
    }

    /// A Python number as a literal of `dtype`, which must hold it. Anything else is as [`Operand::expr`] gives it.
    pub(super) fn literal(&self, dtype: DType) -> Result<Expr> {
        let integer = match self.value {
            Value::Bool(value) => i128::from(value),
            Value::Int(value) => value,
            Value::Float(value) if dtype.is_float() => return Ok(Expr::float(value, dtype)),
            Value::Float(value) if value.fract() == 0.0 => value as i128,
            Value::Float(value) => bail!(self.span, "{value:?} is not a value of type {dtype}"),
            _ => return self.expr(),
        };
        match dtype.integer_range() {
            Some((least, greatest)) if (least..=greatest).contains(&integer) => {
                Ok(Expr::int(integer as i64, dtype))
            }
            Some((least, greatest)) => {
                bail!(
                    self.span,
                    "{integer} does not fit in {dtype}, which holds {least} to {greatest}"
                )
            }
            None if dtype.is_float() => Ok(Expr::float(integer as f64, dtype)),
            None => self.expr(),
        }
    }

    /// An expression of an integer type.
    pub(super) fn index(&self) -> Result<Expr> {
        let expr = self.expr()?;
        match expr.dtype() {
            dtype if dtype.is_integer() => Ok(expr),
            dtype if dtype.is_bool() => Ok(expr.cast(DType::I32)),
            _ => Err(self.expected("an integer")),
        }
    }

    /// An expression of type bool. As in C, an integer is true unless it is zero.
    pub(super) fn condition(&self) -> Result<Expr> {
        let expr = self.expr()?;
        match expr.dtype() {
            dtype if dtype.is_bool() => Ok(expr),
            dtype if dtype.is_integer() => Ok(expr.differs(0)),
            _ => Err(self.expected("a condition of type bool")),
        }
    }

    /// The elements of a tuple or list.
    pub fn items(&self) -> Result<Vec<Operand>> {
        let at = |value: &Value| Operand::new(value.clone(), self.span);
        match &self.value {
            Value::Tuple(items) => Ok(items.iter().map(at).collect()),
            Value::Dict(entries) => Ok(entries.pairs().map(|(key, _)| at(key)).collect()),
            Value::Str(text) => Ok(text
                .chars()
                .map(|letter| Operand::new(letter.to_string(), self.span))
                .collect()),
            _ => Err(self.expected("a tuple or list")),
        }
    }

    /// The elements of a tuple or list, or else the value alone.
    pub(super) fn one_or_items(&self) -> Vec<Operand> {
        match &self.value {
            Value::Tuple(items) => items
                .iter()
                .map(|value| Operand::new(value.clone(), self.span))
                .collect(),
            _ => vec![self.clone()],
        }
    }

    pub(super) fn entries(&self) -> Result<Vec<(Operand, Operand)>> {
        let Value::Dict(entries) = &self.value else {
            return Err(self.expected("a dictionary"));
        };
        let at = |value: &Value| Operand::new(value.clone(), self.span);
        Ok(entries
            .pairs()
            .map(|(key, value)| (at(key), at(value)))
            .collect())
    }

    /// Fails unless it can be an attribute.
    pub fn attr(&self) -> Result<Attr> {
        Ok(match &self.value {
            Value::None => Attr::None,
            Value::Bool(value) => Attr::Bool(*value),
            Value::Int(value) => i64::try_from(*value)
                .map(Attr::Int)
                .or_else(|_| self.expr().map(Attr::Expr))?,
            Value::Float(value) => Attr::Float(*value),
            Value::Str(text) => Attr::Str(text.clone()),
            Value::Tuple(_) => Attr::List(
                self.items()?
                    .iter()
                    .map(Operand::attr)
                    .collect::<Result<_>>()?,
            ),
            Value::Dict(_) => Attr::Map(self.attrs()?),
            Value::Path(name) => self
                .dtype()
                .map_or_else(|_| Attr::Verbatim(name.clone()), Attr::DType),
            Value::Expr(expr) => Attr::Expr(expr.clone()),
            Value::Buffer(buffer) => Attr::Buffer(buffer.clone()),
            Value::Attr(attr) => (**attr).clone(),
            Value::Atom(atom) => match &**atom {
                Atom::Prim(expr) => Attr::Expr(expr.clone()),
                Atom::Shape(extents) => extents.clone().into(),
                Atom::Str(text) | Atom::Extern(text) => Attr::Str(text.clone()),
                Atom::DType(dtype) => Attr::DType(*dtype),
                Atom::None => Attr::None,
                other => Attr::Tensor(
                    other
                        .as_tensor()
                        .ok_or_else(|| self.expected("a constant"))?
                        .clone(),
                ),
            },
            _ => return Err(self.expected("a constant")),
        })
    }

    /// A dictionary with strings for keys. `None` is an empty one.
    pub(super) fn attrs(&self) -> Result<Attrs> {
        let entries = self.given().map_or(Ok(Vec::new()), Operand::entries)?;
        entries
            .iter()
            .map(|(key, value)| Ok((key.string()?, value.attr()?)))
            .collect()
    }
}

pub(super) const COMMON_DTYPES: [&str; 13] = [
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16",
    "bfloat16", "float32", "float64",
];

fn unknown_dtype(text: &str, span: Span) -> Diagnostic {
    if text.contains("vscale") || text.starts_with("custom[") {
        return Diagnostic::unsupported(span, format_args!("the data type {text}"));
    }
    Diagnostic::invalid(span, format!("there is no data type {text:?}"))
        .with_suggestion(text, COMMON_DTYPES)
}

//! One call of a Relay operator, as its expansion sees it.

use crate::Builder;
use tirlab_ir::graph::{Atom, Dims, TensorType, Type, Value};
use tirlab_ir::tir::{Expr, Var};
use tirlab_ir::{Attr, Attrs, DType, Scalar, Tensor};
use tirlab_source::{Diagnostic, Result, Span};

pub(super) struct Site<'a> {
    pub(super) name: &'static str,
    /// As many as the operator takes.
    pub(super) args: &'a [Atom],
    pub(super) attrs: Attrs,
    pub(super) builder: &'a mut Builder,
}

impl Site<'_> {
    pub(super) fn span(&self) -> Span {
        self.builder.span()
    }

    /// Reads "`name` `problem`".
    pub(super) fn error(&self, problem: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::invalid(self.span(), format!("`{}` {problem}", self.name))
    }

    pub(super) fn arg(&self, position: usize) -> Atom {
        self.args[position].clone()
    }

    pub(super) fn tensor(&self, atom: &Atom) -> Result<TensorType> {
        match self.builder.type_of(atom) {
            Type::Tensor(tensor) => Ok(tensor),
            other => Err(self.error(format_args!("needs a tensor, got {other}"))),
        }
    }

    pub(super) fn dtype_of(&self, position: usize) -> Result<DType> {
        Ok(self.tensor(&self.args[position])?.dtype)
    }

    /// An operand with its extents. Those that are known only while running are given names by a `match_cast`.
    pub(super) fn shaped(&mut self, position: usize) -> Result<(Atom, Vec<Expr>)> {
        let (arg, tensor) = (self.arg(position), self.tensor(&self.args[position])?);
        match tensor.dims {
            Dims::Known(extents) => Ok((arg, extents)),
            Dims::Rank(rank) => {
                let extents: Vec<_> = (0..rank)
                    .map(|_| Var::new("n", DType::I64).expr())
                    .collect();
                Ok((
                    self.builder.emit(Value::MatchCast(
                        arg,
                        Type::tensor(extents.clone(), tensor.dtype),
                    ))?,
                    extents,
                ))
            }
            Dims::Unknown => Err(self.error("needs an operand whose rank is known")),
        }
    }

    pub(super) fn rank(&self, position: usize) -> Result<usize> {
        self.tensor(&self.args[position])?
            .dims
            .rank()
            .ok_or_else(|| self.error("needs an operand whose rank is known"))
    }

    /// Emits the Relax operator `name` with this call's operands and attributes.
    pub(super) fn forward(&mut self, name: &str) -> Result<Atom> {
        self.builder.op(name, self.args, self.attrs.clone())
    }

    pub(super) fn op<const N: usize>(
        &mut self,
        name: &str,
        args: [Atom; N],
        attrs: &[(&str, Attr)],
    ) -> Result<Atom> {
        self.builder.op(name, args, attrs.iter().cloned().collect())
    }

    pub(super) fn reshape(&mut self, tensor: Atom, extents: Vec<Expr>) -> Result<Atom> {
        self.op("reshape", [tensor, Atom::Shape(extents)], &[])
    }

    pub(super) fn permute(
        &mut self,
        tensor: Atom,
        axes: impl IntoIterator<Item = usize>,
    ) -> Result<Atom> {
        self.op("permute_dims", [tensor], &[("axes", axis_list(axes))])
    }

    /// `tensor` as `dtype`, which it may be already.
    pub(super) fn cast(&mut self, tensor: Atom, dtype: DType) -> Result<Atom> {
        if self.tensor(&tensor)?.dtype == dtype {
            Ok(tensor)
        } else {
            self.op("astype", [tensor], &[("dtype", dtype.into())])
        }
    }

    /// A scalar of the first operand's element type.
    pub(super) fn scalar(&self, value: f64) -> Result<Atom> {
        self.scalar_of(self.dtype_of(0)?, value)
    }

    pub(super) fn scalar_of(&self, dtype: DType, value: f64) -> Result<Atom> {
        if !dtype.is_runnable() {
            return Err(Diagnostic::unsupported(
                self.span(),
                format_args!("`{}` on {dtype}", self.name),
            ));
        }
        Ok(Tensor::scalar(dtype, Scalar::Float(value).cast(DType::F64, dtype)).into())
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.attrs.get(key).is_some()
    }

    pub(super) fn flag(&self, key: &str) -> bool {
        self.attrs.flag(key)
    }

    pub(super) fn rename(&mut self, key: &str, relax: &str) {
        if let Some(value) = self.attrs.remove(key) {
            self.attrs.set(relax, value);
        }
    }

    fn attribute<T>(
        &self,
        key: &str,
        kind: &str,
        read: impl FnOnce(&Attr) -> Option<T>,
    ) -> Result<T> {
        let attr = self
            .attrs
            .get(key)
            .ok_or_else(|| self.error(format_args!("needs the attribute `{key}`")))?;
        read(attr).ok_or_else(|| self.error(format_args!("needs {kind} for `{key}`, got {attr}")))
    }

    pub(super) fn int(&self, key: &str) -> Result<i64> {
        self.attribute(key, "an integer", Attr::as_int)
    }

    pub(super) fn float(&self, key: &str) -> Result<f64> {
        self.attribute(key, "a number", Attr::as_float)
    }

    /// A lone integer is a list of one.
    pub(super) fn ints(&self, key: &str) -> Result<Vec<i64>> {
        self.attribute(key, "a list of integers", |attr| {
            attr.as_ints().or_else(|| Some(vec![attr.as_int()?]))
        })
    }

    pub(super) fn text(&self, key: &str) -> Result<String> {
        self.attribute(key, "a string", |attr| attr.as_str().map(str::to_owned))
    }

    pub(super) fn dtype(&self, key: &str) -> Result<DType> {
        self.attribute(key, "an element type", Attr::as_dtype)
    }

    pub(super) fn shape(&self, key: &str) -> Result<Atom> {
        Ok(Atom::Shape(
            self.ints(key)?.into_iter().map(Expr::i64).collect(),
        ))
    }

    /// An axis among `rank`, counted from the front.
    pub(super) fn axis(&self, axis: i64, rank: usize) -> Result<usize> {
        let from_front = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
        from_front
            .filter(|axis| *axis < rank)
            .ok_or_else(|| self.error(format_args!("has no axis {axis} in rank {rank}")))
    }
}

pub(super) fn axis_list(axes: impl IntoIterator<Item = usize>) -> Attr {
    Attr::ints(axes.into_iter().map(|axis| axis as i64))
}

//! One call of a Relay operator, as its expansion sees it.

use crate::Builder;
use tirlab_ir::graph::{Atom, Call, Dims, Op, TensorType, Type, Value};
use tirlab_ir::tir::{Expr, Var};
use tirlab_ir::{Attr, Attrs, DType, Scalar, Tensor};
use tirlab_source::{Diagnostic, Result, Span};

/// Widths and strides stay below this, so that sums and products of two cannot overflow.
const LARGEST_WIDTH: u64 = 1 << 30;

/// Bounds a table of indices at 32 MiB, far above the length of any image's axis.
const MOST_PICKS: i64 = 1 << 22;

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

    /// Expands another Relay operator.
    pub(super) fn relay(&mut self, name: &str, args: Vec<Atom>, attrs: Attrs) -> Result<Atom> {
        let call = Call::new(Op::new(Op::RELAY, name), args, attrs);
        super::expand(&call, self.builder)
    }

    /// Emits an operator of two operands.
    pub(super) fn binary(&mut self, name: &str, a: &Atom, b: &Atom) -> Result<Atom> {
        self.builder.call(name, &[a, b])
    }

    /// An extent that the expansion needs as a number.
    pub(super) fn literal(&self, extent: &Expr) -> Result<i64> {
        extent.as_int().ok_or_else(|| {
            let what = format_args!("`{}` over a size that is not a literal", self.name);
            Diagnostic::unsupported(self.span(), what)
        })
    }

    /// The attribute `key`, which must be one of `choices`.
    pub(super) fn choice(&self, key: &str, choices: &[&str]) -> Result<String> {
        let text = self.text(key)?;
        if choices.contains(&text.as_str()) {
            return Ok(text);
        }
        let choices = choices.join(", ");
        Err(self.error(format_args!(
            "needs one of {choices} for `{key}`, got \"{text}\""
        )))
    }

    /// The attribute `key` as `count` pairs of a number before and a number after.
    pub(super) fn pairs(&self, key: &str, count: usize) -> Result<Vec<[i64; 2]>> {
        let wanted = format!("{count} pairs of the form [before, after]");
        self.attribute(key, &wanted, |attr| {
            let pair = |pair: &Attr| <[i64; 2]>::try_from(pair.as_ints()?).ok();
            let pairs: Vec<_> = attr.as_list()?.iter().map(pair).collect::<Option<_>>()?;
            let is_small = |width: &i64| width.unsigned_abs() < LARGEST_WIDTH;
            (pairs.len() == count && pairs.iter().flatten().all(is_small)).then_some(pairs)
        })
    }

    /// The attribute `key` as one value for each of `count` axes. A single value stands for all.
    pub(super) fn per_axis(&self, key: &str, count: usize, default: i64) -> Result<Vec<i64>> {
        let values = if self.has(key) {
            self.ints(key)?
        } else {
            vec![default]
        };
        let is_small = |value: &i64| u64::try_from(*value).is_ok_and(|it| it < LARGEST_WIDTH);
        if ![1, count].contains(&values.len()) || !values.iter().all(is_small) {
            return Err(self.error(format_args!(
                "needs {count} values from 0 to 2³⁰ for `{key}`"
            )));
        }
        Ok(values.into_iter().cycle().take(count).collect())
    }

    /// `tensor` with `value` added before and after each axis.
    pub(super) fn pad(&mut self, tensor: Atom, widths: &[[i64; 2]], value: f64) -> Result<Atom> {
        let attrs = [
            ("pad_width", Attr::ints(widths.concat())),
            ("pad_value", value.into()),
        ];
        self.op("nn.pad", [tensor], &attrs)
    }

    /// The elements of `tensor` along `axis` that `index` picks for each place in `shape`.
    pub(super) fn pick(
        &mut self,
        tensor: Atom,
        axis: usize,
        shape: &[i64],
        index: impl Fn(i64) -> i64,
    ) -> Result<Atom> {
        let count = shape
            .iter()
            .try_fold(1i64, |count, extent| count.checked_mul(*extent));
        if !count.is_some_and(|count| (0..=MOST_PICKS).contains(&count)) {
            let message = format!(
                "`{}` takes at most {MOST_PICKS} elements of an axis",
                self.name
            );
            return Err(Diagnostic::limit(self.span(), message));
        }
        let shape = shape.iter().map(|extent| *extent as usize).collect();
        let indices = Tensor::from_fn(DType::I64, shape, |at| Scalar::Int(index(at as i64)))?;
        self.op(
            "take",
            [tensor, indices.into()],
            &[("axis", Attr::Int(axis as i64))],
        )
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

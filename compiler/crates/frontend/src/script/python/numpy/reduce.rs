//! Sums, extremes and matrix products.

use super::array::{Array, Elements, Recipe};
use super::create::integers;
use super::elementwise::{compute, output_given, pick, promoted};
use super::shape::axis_of;
use super::{both, called_as, function};
use crate::script::python::builtins::fold;
use crate::script::python::lists;
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};
use tirlab_ir::{DType, Scalar};
use tirlab_source::{Result, Span, bail, unsupported};

pub(super) fn register(dialects: &mut Dialects) {
    for name in ["sum", "prod", "mean", "max", "min"] {
        both(dialects, name, reduce);
    }
    for name in ["matmul", "dot"] {
        function(dialects, name, |parser, call| match call.variadic() {
            Ok([a, b]) => product(parser, a, b, call.span),
            _ => Err(output_given(parser, &call)),
        });
    }
}

fn reduce(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let keeps = call
        .take("keepdims")
        .map_or(Ok(false), |keeps| keeps.flag())?;
    let [values, axes] = call
        .bind(1, ["a", "axis"])
        .map_err(|_| output_given(parser, &call))?;
    let name = called_as(&call).to_owned();
    let is_symbolic = |item: &Value| matches!(item, Value::Expr(_));
    if name == "prod"
        && lists::sequence(&values.value).is_some_and(|items| items.iter().any(is_symbolic))
    {
        return fold(
            parser,
            &Arguments::new(vec![values], call.span),
            Operator::Mul,
            Value::Int(1),
        );
    }
    let array = Array::of(parser, &values)?;
    let rank = array.shape().len();
    let reduced = match axes.given() {
        Some(given) => integers(parser, given)?
            .into_iter()
            .map(|axis| axis_of(axis, rank))
            .collect::<Result<_>>()?,
        None => Vec::from_iter(0..rank),
    };
    let (inner, outer): (Vec<usize>, Vec<usize>) =
        (0..rank).partition(|axis| reduced.contains(axis));
    let length: usize = inner.iter().map(|axis| array.shape()[*axis]).product();
    let extents = (0..rank).filter(|axis| keeps || outer.contains(axis));
    let shape = extents
        .map(|axis| {
            if inner.contains(&axis) {
                1
            } else {
                array.shape()[axis]
            }
        })
        .collect();
    let is_extreme = matches!(&*name, "max" | "min");
    if is_extreme && length == 0 {
        bail!(call.span, "an empty array has no `{name}`");
    }
    // Sums are made in the widest type of their kind, and floats are rounded once.
    let (wide, dtype) = match array.dtype {
        own if is_extreme => (own, own),
        own if own.is_float() => (DType::F64, own),
        _ if name == "mean" => (DType::F64, DType::F64),
        own if own.is_unsigned() && !own.is_bool() => (DType::U64, DType::U64),
        _ => (DType::I64, DType::I64),
    };
    let rows = array
        .permuted(&[outer, inner].concat())
        .cast(parser, wide)?;
    let element = move |inputs: &[Elements], at: usize| {
        let row = inputs[0][at * length..][..length].iter().copied();
        let whole = |value: i64| Scalar::Int(value).cast(DType::I64, wide);
        let total = match &*name {
            "max" | "min" => row
                .reduce(|a, b| pick(a, b, wide, name == "max"))
                .unwrap_or(whole(0)),
            "prod" => row.fold(whole(1), |a, b| compute(Operator::Mul, a, b, wide)),
            _ => row.fold(whole(0), |a, b| compute(Operator::Add, a, b, wide)),
        };
        let total = if name == "mean" {
            compute(Operator::Div, total, whole(length as i64), wide)
        } else {
            total
        };
        total.cast(wide, dtype)
    };
    let inputs = [&rows];
    let recipe = Recipe {
        work: length,
        ..Recipe::new(dtype, shape, &inputs)
    };
    recipe.make(parser, element)?.into_result(parser)
}

/// `a @ b`, where `b` is a vector or a matrix.
pub(super) fn product(
    parser: &mut Parser<'_>,
    a: &Operand,
    b: &Operand,
    span: Span,
) -> Result<Value> {
    let (a, b) = (Array::of(parser, a)?, Array::of(parser, b)?);
    let (Some((&length, rows)), &[own, ref columns @ ..]) = (a.shape().split_last(), b.shape())
    else {
        unsupported!(span, "a matrix product of a scalar");
    };
    if columns.len() > 1 || own != length {
        let (a, b) = (tirlab_ir::tuple(a.shape()), tirlab_ir::tuple(b.shape()));
        unsupported!(
            span,
            "a product of arrays of shapes {a} and {b}, while parsing,"
        );
    }
    let (shape, width) = (
        [rows, columns].concat(),
        columns.first().copied().unwrap_or(1),
    );
    let dtype = promoted(a.dtype, b.dtype);
    let wide = if dtype.is_float() { DType::F64 } else { dtype };
    let (a, b) = (a.cast(parser, wide)?, b.cast(parser, wide)?);
    let element = move |inputs: &[Elements], at: usize| {
        let term = |k: usize| {
            compute(
                Operator::Mul,
                inputs[0][at / width * length + k],
                inputs[1][k * width + at % width],
                wide,
            )
        };
        let zero = Scalar::Int(0).cast(DType::I64, wide);
        (0..length)
            .fold(zero, |total, k| {
                compute(Operator::Add, total, term(k), wide)
            })
            .cast(wide, dtype)
    };
    let inputs = [&a, &b];
    let recipe = Recipe {
        work: length,
        ..Recipe::new(dtype, shape, &inputs)
    };
    recipe.make(parser, element)?.into_result(parser)
}

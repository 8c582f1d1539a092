//! Arrays that are made from a shape or a range.

use super::array::{Array, Recipe};
use super::convert::{dtype_or, from_python};
use super::{called_as, function};
use crate::script::python::builtins::number;
use crate::script::python::compare::plain_number;
use crate::script::{Arguments, Dialects, Operand, Parser, Value};
use tirlab_ir::{DType, Scalar};
use tirlab_source::{Result, bail};

pub(super) fn register(dialects: &mut Dialects) {
    for name in [
        "zeros",
        "ones",
        "empty",
        "full",
        "zeros_like",
        "ones_like",
        "empty_like",
        "full_like",
    ] {
        function(dialects, name, filled);
    }
    function(dialects, "arange", arange);
    function(dialects, "linspace", linspace);
    function(dialects, "eye", eye);
    function(dialects, "identity", |parser, mut call| {
        if call.positional.len() == 2 {
            call.keywords
                .extend(call.positional.pop().map(|dtype| ("dtype".into(), dtype)));
        }
        eye(parser, call)
    });
}

/// The integers of a tuple, a list or an array, or one alone.
pub(super) fn integers(parser: &mut Parser<'_>, operand: &Operand) -> Result<Vec<i64>> {
    let items = match parser.iterate(operand) {
        Ok(items) => items,
        Err(_) => vec![operand.clone()],
    };
    let integer = |item: Operand| match plain_number(parser, &item) {
        Ok(number) => item.with(number).int(),
        Err(_) => Err(item.expected("a constant integer")),
    };
    items.into_iter().map(integer).collect()
}

pub(super) fn shape_of(parser: &mut Parser<'_>, operand: &Operand) -> Result<Vec<usize>> {
    let size = |extent| {
        usize::try_from(extent).map_err(|_| operand.expected("sizes that are not negative"))
    };
    integers(parser, operand)?.into_iter().map(size).collect()
}

fn filled(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let name = called_as(&call);
    let [model, value, dtype] = if name.starts_with("full") {
        call.bind(2, ["shape", "fill_value", "dtype"])?
    } else {
        let [model, dtype] = call.bind(1, ["shape", "dtype"])?;
        let value = model.with(f64::from(name.starts_with("ones")));
        [model, value, dtype]
    };
    let value = Array::of(parser, &value)?;
    let (shape, own) = if name.ends_with("_like") {
        let model = Array::of(parser, &model)?;
        (model.shape().to_vec(), model.dtype)
    } else {
        (shape_of(parser, &model)?, value.dtype)
    };
    let value = value
        .cast(parser, dtype_or(&dtype, own)?)?
        .broadcast(&shape)?;
    Ok(value.cast(parser, value.dtype)?.into_value())
}

fn arange(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [first, second, step, dtype] = call.bind(1, ["start", "stop", "step", "dtype"])?;
    let (start, stop) = match second.given() {
        Some(_) => (first, second),
        None => (first.with(0), first),
    };
    let step = step.given().cloned().unwrap_or(step.with(1));
    let mut is_whole = true;
    for bound in [&start, &stop, &step] {
        is_whole &= !from_python(parser, bound, None)?.dtype.is_float();
    }
    let dtype = dtype_or(&dtype, if is_whole { DType::I64 } else { DType::F64 })?;
    let (start, stop, step) = (
        number(parser, &start)?,
        number(parser, &stop)?,
        number(parser, &step)?,
    );
    // Beyond this, a double does not hold every integer.
    let is_exact = [start, stop, step]
        .iter()
        .all(|bound| bound.abs() < 2f64.powi(53));
    if step == 0.0 || !is_exact {
        bail!(
            call.span,
            "`arange` needs a step that is not zero, and bounds below 2^53"
        );
    }
    let count = ((stop - start) / step).ceil().max(0.0) as usize;
    // As in NumPy, the step is what the first two elements differ by, once they have their type.
    let stored = move |value: f64| Scalar::Float(value).cast(DType::F64, dtype);
    let first = stored(start).to_f64(dtype);
    let step = if is_whole {
        step
    } else {
        stored(stored(start + step).to_f64(dtype) - first).to_f64(dtype)
    };
    let element = move |_: &[_], at: usize| match is_whole || !dtype.is_float() {
        true => Scalar::Int((first + at as f64 * step) as i64).cast(DType::I64, dtype),
        false => stored(first + stored(at as f64 * step).to_f64(dtype)),
    };
    Ok(Recipe::new(dtype, vec![count], &[])
        .make(parser, element)?
        .into_value())
}

fn linspace(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let dtype = call
        .take("dtype")
        .map_or(Ok(DType::F64), |dtype| dtype_or(&dtype, DType::F64))?;
    let [start, stop, count, endpoint] = call.bind(2, ["start", "stop", "num", "endpoint"])?;
    let (start, stop) = (number(parser, &start)?, number(parser, &stop)?);
    let shape = shape_of(parser, count.given().unwrap_or(&count.with(50)))?;
    let [count] = shape[..] else {
        return Err(count.expected("a number of samples"));
    };
    let has_end = endpoint.given().map_or(Ok(true), Operand::flag)? && count > 1;
    let step = (stop - start) / (count - usize::from(has_end)) as f64;
    let element = move |_: &[_], at: usize| {
        let value = if has_end && at + 1 == count {
            stop
        } else {
            at as f64 * step + start
        };
        Scalar::Float(if dtype.is_integer() {
            value.floor()
        } else {
            value
        })
        .cast(DType::F64, dtype)
    };
    Ok(Recipe::new(dtype, shape, &[])
        .make(parser, element)?
        .into_value())
}

fn eye(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [rows, columns, diagonal, dtype] = call.bind(1, ["N", "M", "k", "dtype"])?;
    let extents = [&rows, columns.given().unwrap_or(&rows)].map(|extent| extent.value.clone());
    let shape = shape_of(parser, &rows.with(Value::tuple(extents)))?;
    let (width, diagonal) = (shape[1], diagonal.given().map_or(Ok(0), Operand::int)?);
    let dtype = dtype_or(&dtype, DType::F64)?;
    let element = move |_: &[_], at: usize| {
        let is_on = (at % width) as i64 - (at / width) as i64 == diagonal;
        Scalar::Int(is_on.into()).cast(DType::I64, dtype)
    };
    Ok(Recipe::new(dtype, shape, &[])
        .make(parser, element)?
        .into_value())
}

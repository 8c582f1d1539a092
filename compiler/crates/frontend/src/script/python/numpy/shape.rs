//! Functions that move elements. Those that give a view in NumPy give one here.

use super::array::{Array, Elements, Layout, Recipe, check_shape};
use super::create::{integers, shape_of};
use super::elementwise::promoted;
use super::{both, called_as, function, method};
use crate::script::{Arguments, Dialects, Operand, Parser, Value};
use tirlab_ir::{DType, Scalar, tuple};
use tirlab_source::{Result, Span, bail};

pub(super) fn register(dialects: &mut Dialects) {
    both(dialects, "reshape", |parser, call| {
        let (array, extents) = with_integers(parser, call)?;
        Ok(reshaped(parser, &array, &extents.unwrap_or_default())?.into_value())
    });
    both(dialects, "ravel", |parser, call| {
        let array = Array::of(parser, &call.bind(1, ["a"])?[0])?;
        Ok(reshaped(parser, &array, &[-1])?.into_value())
    });
    method(dialects, "flatten", |parser, call| {
        let array = Array::of(parser, &call.bind(1, ["self"])?[0])?;
        let copy = array.cast(parser, array.dtype)?;
        Ok(reshaped(parser, &copy, &[-1])?.into_value())
    });
    both(dialects, "transpose", transpose);
    both(dialects, "swapaxes", transpose);
    both(dialects, "squeeze", squeeze);
    function(dialects, "flip", flip);
    function(dialects, "expand_dims", |parser, call| {
        let [values, axis] = call.bind(2, ["a", "axis"])?;
        Ok(expanded(&Array::of(parser, &values)?, axis.int()?)?.into_value())
    });
    function(dialects, "broadcast_to", |parser, call| {
        let [values, shape] = call.bind(2, ["array", "shape"])?;
        Ok(Array::of(parser, &values)?
            .broadcast(&shape_of(parser, &shape)?)?
            .into_value())
    });
    for name in ["triu", "tril"] {
        function(dialects, name, triangle);
    }
    for name in ["concatenate", "stack"] {
        function(dialects, name, concatenate);
    }
    function(dialects, "tile", tile);
    both(dialects, "repeat", repeat);
}

pub(super) fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    match usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }) {
        Ok(found) if found < rank => Ok(found),
        _ => bail!(
            Span::NONE,
            "an array of {rank} dimensions has no axis {axis}"
        ),
    }
}

/// An array, and the integers after it: one by one, or together in one argument.
fn with_integers(
    parser: &mut Parser<'_>,
    mut call: Arguments,
) -> Result<(Array, Option<Vec<i64>>)> {
    let named = ["shape", "newshape", "axes", "axis"]
        .into_iter()
        .find_map(|name| call.take(name));
    let Some((values, rest)) = call.variadic()?.split_first() else {
        bail!(call.span, "`{}` needs an array", call.name());
    };
    let mut found: Option<Vec<i64>> = None;
    for operand in rest.iter().chain(&named).filter_map(Operand::given) {
        found
            .get_or_insert_default()
            .extend(integers(parser, operand)?);
    }
    Ok((Array::of(parser, values)?, found))
}

fn reshaped(parser: &mut Parser<'_>, array: &Array, extents: &[i64]) -> Result<Array> {
    let mut known = extents
        .iter()
        .filter_map(|extent| usize::try_from(*extent).ok());
    let known = known.try_fold(1, usize::checked_mul);
    let rest = known
        .and_then(|known| array.len().checked_div(known))
        .unwrap_or(0);
    let shape: Vec<usize> = extents
        .iter()
        .map(|extent| usize::try_from(*extent).unwrap_or(rest))
        .collect();
    check_shape(&shape, array.dtype)?;
    let open = extents.iter().filter(|extent| **extent < 0).count();
    if open > 1 || shape.iter().product::<usize>() != array.len() {
        bail!(
            Span::NONE,
            "an array of shape {} cannot take the shape {}",
            tuple(array.shape()),
            tuple(extents)
        );
    }
    let dense = if array.layout.is_dense() {
        array.clone()
    } else {
        array.cast(parser, array.dtype)?
    };
    Ok(dense.view(Layout {
        offset: dense.layout.offset,
        ..Layout::dense(shape)
    }))
}

fn transpose(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let swaps = called_as(&call) == "swapaxes";
    let (array, given) = with_integers(parser, call)?;
    let rank = array.shape().len();
    let mut axes: Vec<usize> = match given {
        Some(given) => given
            .into_iter()
            .map(|axis| axis_of(axis, rank))
            .collect::<Result<_>>()?,
        None => (0..rank).rev().collect(),
    };
    if let (true, &[first, second]) = (swaps, &axes[..]) {
        axes = (0..rank).collect();
        axes.swap(first, second);
    }
    if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
        bail!(
            Span::NONE,
            "{} is not an order of {rank} axes",
            tuple(&axes)
        );
    }
    Ok(array.permuted(&axes).into_value())
}

/// The axes that a call names, or `None` for all.
fn with_axes(parser: &mut Parser<'_>, call: Arguments) -> Result<(Array, Option<Vec<usize>>)> {
    let (array, given) = with_integers(parser, call)?;
    let axes = |given: Vec<i64>| {
        given
            .into_iter()
            .map(|axis| axis_of(axis, array.shape().len()))
            .collect()
    };
    let axes = given.map(axes).transpose()?;
    Ok((array, axes))
}

fn squeeze(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let (array, axes) = with_axes(parser, call)?;
    if axes.iter().flatten().any(|axis| array.shape()[*axis] != 1) {
        bail!(Span::NONE, "only an axis of size 1 can be squeezed out");
    }
    let stays = |axis: &usize| {
        array.shape()[*axis] != 1 || axes.as_ref().is_some_and(|axes| !axes.contains(axis))
    };
    let kept: Vec<usize> = (0..array.shape().len()).filter(stays).collect();
    Ok(array.permuted(&kept).into_value())
}

fn flip(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let (array, axes) = with_axes(parser, call)?;
    let mut layout = array.layout.clone();
    for axis in axes.unwrap_or_else(|| (0..layout.shape.len()).collect()) {
        layout.offset += layout.shape[axis].saturating_sub(1) as isize * layout.strides[axis];
        layout.strides[axis] *= -1;
    }
    Ok(array.view(layout).into_value())
}

fn expanded(array: &Array, axis: i64) -> Result<Array> {
    let mut layout = array.layout.clone();
    let axis = axis_of(axis, layout.shape.len() + 1)?;
    layout.shape.insert(axis, 1);
    layout.strides.insert(axis, 0);
    check_shape(&layout.shape, array.dtype)?;
    Ok(array.view(layout))
}

fn triangle(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [values, diagonal] = call.bind(1, ["m", "k"])?;
    let (array, is_upper) = (Array::of(parser, &values)?, called_as(&call) == "triu");
    let &[.., height, width] = array.shape() else {
        return Err(values.expected("a matrix"));
    };
    let diagonal = diagonal.given().map_or(Ok(0), Operand::int)?;
    let zero = Scalar::Int(0).cast(DType::I64, array.dtype);
    let element = move |inputs: &[Elements], at: usize| {
        let own = (at % width) as i64 - (at / width % height) as i64;
        if own == diagonal || (own > diagonal) == is_upper {
            inputs[0][at]
        } else {
            zero
        }
    };
    Ok(Recipe::new(array.dtype, array.shape().to_vec(), &[&array])
        .make(parser, element)?
        .into_value())
}

fn concatenate(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [items, axis] = call.bind(1, ["arrays", "axis"])?;
    let axis = if call.operands().count() > 1 {
        axis.int()?
    } else {
        0
    };
    let mut parts = Vec::new();
    for item in parser.iterate(&items)? {
        let part = Array::of(parser, &item)?;
        parts.push(if called_as(&call) == "stack" {
            expanded(&part, axis)?
        } else {
            part
        });
    }
    let dtype = parts
        .iter()
        .map(|part| part.dtype)
        .reduce(promoted)
        .ok_or_else(|| items.expected("some arrays"))?;
    let mut shape = parts[0].shape().to_vec();
    let axis = axis_of(axis, shape.len())?;
    // Where each part starts in a row of the result, which takes in the axis and those after it.
    let (mut starts, mut extent) = (vec![0usize], 0usize);
    for part in &mut parts {
        let own = part.shape();
        if own.len() != shape.len()
            || own[..axis] != shape[..axis]
            || own[axis + 1..] != shape[axis + 1..]
        {
            bail!(
                call.span,
                "arrays of shapes {} and {} cannot be joined",
                tuple(&shape),
                tuple(own)
            );
        }
        extent = extent.saturating_add(own[axis]);
        starts.push(extent.saturating_mul(own[axis + 1..].iter().product()));
        *part = part.cast(parser, dtype)?;
    }
    shape[axis] = extent;
    let element = move |inputs: &[Elements], at: usize| {
        let width = starts[inputs.len()];
        let part = starts.partition_point(|start| *start <= at % width) - 1;
        inputs[part][at / width * (starts[part + 1] - starts[part]) + at % width - starts[part]]
    };
    Ok(Recipe::new(dtype, shape, &Vec::from_iter(&parts))
        .make(parser, element)?
        .into_value())
}

/// Repeats along each axis: the whole of it if `tiles`, and else each element.
fn repeated(
    parser: &mut Parser<'_>,
    array: &Array,
    counts: &[usize],
    tiles: bool,
) -> Result<Value> {
    let (mut layout, mut extents) = (Layout::dense(Vec::new()), Vec::new());
    layout.offset = array.layout.offset;
    for (axis, count) in counts.iter().enumerate() {
        let (own, again) = (
            (array.shape()[axis], array.layout.strides[axis]),
            (*count, 0),
        );
        for (extent, stride) in if tiles { [again, own] } else { [own, again] } {
            layout.shape.push(extent);
            layout.strides.push(stride);
        }
        extents.push(own.0.saturating_mul(*count).min(i64::MAX as usize) as i64);
    }
    check_shape(&layout.shape, array.dtype)?;
    let copy = array.view(layout).cast(parser, array.dtype)?;
    Ok(reshaped(parser, &copy, &extents)?.into_value())
}

fn tile(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [values, counts] = call.bind(2, ["A", "reps"])?;
    let (mut array, mut counts) = (Array::of(parser, &values)?, shape_of(parser, &counts)?);
    while array.shape().len() < counts.len() {
        array = expanded(&array, 0)?;
    }
    counts.splice(0..0, vec![1; array.shape().len() - counts.len()]);
    repeated(parser, &array, &counts, true)
}

fn repeat(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [values, count, axis] = call.bind(2, ["a", "repeats", "axis"])?;
    let mut array = Array::of(parser, &values)?;
    if axis.given().is_none() {
        array = reshaped(parser, &array, &[-1])?;
    }
    let mut counts = vec![1; array.shape().len()];
    let axis = axis_of(axis.given().map_or(Ok(0), Operand::int)?, counts.len())?;
    counts[axis] = usize::try_from(count.int()?).map_err(|_| count.expected("a count"))?;
    repeated(parser, &array, &counts, false)
}

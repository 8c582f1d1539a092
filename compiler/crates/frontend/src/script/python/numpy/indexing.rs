//! Reading and changing parts of arrays.

use super::array::{ARRAY, Array, Elements, Layout, Recipe, check_shape, is_array};
use super::convert::from_python;
use super::{function, method};
use crate::script::dispatch::{Function, Passing};
use crate::script::python::compare::plain_number;
use crate::script::python::lists::{Stride, is_sequence, position};
use crate::script::{Arguments, Dialects, Operand, Parser, Value};
use tirlab_source::{Result, bail, unsupported};

pub(super) fn register(dialects: &mut Dialects) {
    dialects.define_method(
        ARRAY,
        "__setitem__",
        Function::changing(Passing::Live, set_item),
    );
    for name in ["fill", "copyfrom"] {
        let fill = Function::changing(Passing::Live, |parser, mut call| {
            call.positional
                .insert(1, Operand::new(Value::Ellipsis, call.span));
            let array = call.positional[0].value.clone();
            set_item(parser, call).map(|_| array)
        });
        dialects.define_method(ARRAY, name, fill);
    }
    function(dialects, "fill_diagonal", fill_diagonal);
    function(dialects, "shape", |parser, call| {
        super::attribute(parser, &call.bind(1, ["a"])?[0], "shape")
    });
    method(dialects, "__len__", |parser, call| {
        Ok(Value::Int(length(parser, &call.positional[0])? as i128))
    });
    method(dialects, "__iter__", |parser, call| {
        let array = &call.positional[0];
        let length = length(parser, array)?;
        parser.afford(length, call.span)?;
        let rows = (0..length).map(|row| index(parser, array, &array.with(row as i64)));
        Ok(Value::Tuple(rows.collect::<Result<_>>()?))
    });
}

fn length(parser: &mut Parser<'_>, operand: &Operand) -> Result<usize> {
    if !is_array(&operand.value) {
        return Err(operand.expected("a tuple or list"));
    }
    let first = Array::of(parser, operand)?.shape().first().copied();
    first.ok_or_else(|| operand.expected("an array with dimensions"))
}

/// The part of an array that a subscript picks.
enum Part {
    View(Array),
    /// Positions in the row-major order of the whole, which a mask or a list of indices gives, and their shape.
    Picked(Vec<usize>, Vec<usize>),
}

fn part(parser: &mut Parser<'_>, array: &Array, key: &Operand) -> Result<Part> {
    let keys = key.one_or_items();
    let mut is_list = |key: &Operand| {
        is_sequence(&key.value)
            || (is_array(&key.value)
                && Array::of(parser, key).is_ok_and(|it| !it.shape().is_empty()))
    };
    match (&keys[..], keys.iter().any(&mut is_list)) {
        (_, false) => view(parser, array, &keys).map(Part::View),
        ([only], true) => picked(parser, array, only),
        _ => unsupported!(key.span, "an array among several indices, while parsing,"),
    }
}

fn view(parser: &mut Parser<'_>, array: &Array, keys: &[Operand]) -> Result<Array> {
    let own = &array.layout;
    let named = keys
        .iter()
        .filter(|key| !matches!(key.value, Value::None | Value::Ellipsis))
        .count();
    let Some(mut unnamed) = own.shape.len().checked_sub(named) else {
        bail!(
            keys[0].span,
            "there are {named} indices for an array of {} dimensions",
            own.shape.len()
        );
    };
    let (mut axes, mut offset, mut axis) = (Vec::new(), own.offset, 0);
    for key in keys.iter().map(Some).chain([None]) {
        let Some(key) = key.filter(|key| !matches!(key.value, Value::Ellipsis)) else {
            axes.extend((axis..axis + unnamed).map(|axis| (own.shape[axis], own.strides[axis])));
            axis += std::mem::take(&mut unnamed);
            continue;
        };
        match &key.value {
            Value::None => axes.push((1, 0)),
            Value::Bool(_) => unsupported!(key.span, "True or False as an index"),
            Value::Slice(parts) => {
                let stride = Stride::of(parts, own.shape[axis], key.span)?;
                let step = if stride.count > 1 {
                    stride.step as isize
                } else {
                    0
                };
                offset += if stride.count > 0 {
                    stride.start as isize * own.strides[axis]
                } else {
                    0
                };
                axes.push((stride.count, step * own.strides[axis]));
            }
            _ => {
                let index = key.with(plain_number(parser, key)?);
                offset += position(parser, &index, own.shape[axis])? as isize * own.strides[axis];
            }
        }
        axis += usize::from(key.given().is_some());
    }
    let (shape, strides): (Vec<_>, _) = axes.into_iter().unzip();
    check_shape(&shape, array.dtype)?;
    Ok(array.view(Layout {
        shape,
        strides,
        offset,
    }))
}

fn picked(parser: &mut Parser<'_>, array: &Array, key: &Operand) -> Result<Part> {
    let indices = Array::of(parser, key)?;
    let taken = if indices.dtype.is_bool() {
        indices.shape().len()
    } else {
        1
    };
    let fits = !indices.dtype.is_bool() || array.shape().starts_with(indices.shape());
    let Some(rest) = array
        .shape()
        .get(taken..)
        .filter(|_| fits && !indices.dtype.is_float())
    else {
        return Err(key.expected("integers, or a mask of the array's shape"));
    };
    let width: usize = rest.iter().product();
    parser.afford(indices.len().saturating_mul(width.max(1)) / 16, key.span)?;
    let mut rows = Vec::new();
    for (row, index) in indices.elements(parser)?.iter().enumerate() {
        if !indices.dtype.is_bool() {
            rows.push(position(
                parser,
                &key.with(index.to_i64()),
                array.shape()[0],
            )?);
        } else if index.to_i64() != 0 {
            rows.push(row);
        }
    }
    let outer = if indices.dtype.is_bool() {
        vec![rows.len()]
    } else {
        indices.shape().to_vec()
    };
    let positions = rows
        .iter()
        .flat_map(|row| row * width..(row + 1) * width)
        .collect();
    Ok(Part::Picked(positions, [&outer, rest].concat()))
}

/// `owner[key]`.
pub(super) fn index(parser: &mut Parser<'_>, owner: &Operand, key: &Operand) -> Result<Value> {
    let array = Array::of(parser, owner)?;
    match part(parser, &array, key)? {
        Part::View(view) => view.into_result(parser),
        Part::Picked(positions, shape) => {
            let element = move |inputs: &[Elements], at: usize| inputs[0][positions[at]];
            Ok(Recipe::new(array.dtype, shape, &[&array])
                .make(parser, element)?
                .into_value())
        }
    }
}

fn set_item(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [owner, key, values] = call.bind(3, ["self", "key", "value"])?;
    let array = Array::of(parser, &owner)?;
    let (positions, shape) = match part(parser, &array, &key)? {
        Part::View(view) => (view.positions(parser)?, view.layout.shape),
        Part::Picked(picked, shape) => {
            let all = array.positions(parser)?;
            (picked.into_iter().map(|at| all[at]).collect(), shape)
        }
    };
    let values = from_python(parser, &values, Some(array.dtype))?.broadcast(&shape)?;
    array.write(parser, &positions, &values, call.span)?;
    Ok(Value::None)
}

fn fill_diagonal(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [owner, values] = call.bind(2, ["a", "val"])?;
    let array = owner
        .value
        .as_object::<Array>()
        .filter(|array| array.shape().len() >= 2);
    let array = array.ok_or_else(|| owner.expected("a matrix that can be changed"))?;
    let diagonal = array.view(Layout {
        shape: Vec::from_iter(array.shape().iter().min().copied()),
        strides: vec![array.layout.strides.iter().sum()],
        offset: array.layout.offset,
    });
    let (positions, values) = (diagonal.positions(parser)?, Array::of(parser, &values)?);
    array.write(parser, &positions, &values, call.span)?;
    Ok(Value::None)
}

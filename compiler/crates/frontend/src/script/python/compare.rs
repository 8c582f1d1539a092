//! Truth, equality and order. Where the answer rests on something that is not known, it is an error and no guess.

use std::cmp::Ordering;

use super::dicts::{DICT, SET, Table};
use super::operators::{float, integer};
use super::{classes, lists, numpy};
use crate::script::{Operand, Parser, Value};
use tirlab_ir::DType;
use tirlab_source::{Diagnostic, Result};

/// Python's truth value. `None` for a piece of IR, which has one only when its program runs.
pub(in crate::script) fn truth(parser: &mut Parser<'_>, operand: &Operand) -> Result<Option<bool>> {
    operand.check_known()?;
    let value = &operand.value;
    Ok(Some(match value {
        Value::Expr(_) | Value::Atom(_) | Value::Region(_) | Value::TypeVar(_) => return Ok(None),
        Value::Path(name) if !is_known_path(parser, name) => return Err(unknown_path(operand)),
        _ if let Some(holds) = value.truth() => holds,
        _ if let Some(length) = lists::length(value) => length > 0,
        _ if let Some(table) = value.as_object::<Table>() => table.len() > 0,
        _ if numpy::is_array(value) => numpy::item(parser, operand)?.truth() == Some(true),
        _ => classes::truth(parser, operand)?,
    }))
}

/// Whether an `if` on `operand` takes its first branch.
pub(in crate::script) fn holds(parser: &mut Parser<'_>, operand: &Operand) -> Result<bool> {
    truth(parser, operand)?.map_or_else(|| operand.flag(), Ok)
}

/// Whether the dotted name is a function or a type. Any other may be a variable of some module, with any value.
fn is_known_path(parser: &Parser<'_>, name: &str) -> bool {
    parser.dialects.function(name).is_some() || !name.contains('.')
}

fn unknown_path(operand: &Operand) -> Diagnostic {
    let name = operand.value.describe();
    Diagnostic::unsupported(
        operand.span,
        format_args!("using the value of {name} while parsing"),
    )
}

/// Python's `is`.
pub(super) fn identical(parser: &mut Parser<'_>, a: &Operand, b: &Operand) -> Result<bool> {
    match (a.value.identity(), b.value.identity()) {
        (None, None) if a.value.type_name() == b.value.type_name() => equal(parser, a, b),
        (None, None) => Ok(false),
        (a, b) => Ok(a == b),
    }
}

pub(super) fn equal(parser: &mut Parser<'_>, a: &Operand, b: &Operand) -> Result<bool> {
    a.check_known()?;
    b.check_known()?;
    parser.descend(a.span, |parser| equal_known(parser, a, b))
}

fn equal_known(parser: &mut Parser<'_>, left: &Operand, right: &Operand) -> Result<bool> {
    let (a, b) = (&left.value, &right.value);
    let is_table = |value: &Value| matches!(value.type_name(), DICT | SET);
    let as_dtype = |operand: &Operand| -> Option<DType> { operand.dtype().ok() };
    Ok(match (a, b) {
        (Value::None, Value::None) | (Value::Ellipsis, Value::Ellipsis) => true,
        (Value::None, _) | (_, Value::None) => false,
        (Value::Str(a), Value::Str(b)) => {
            parser.spend(a.len().min(b.len()) / 64, left.span)?;
            a == b
        }
        (Value::Path(a), Value::Path(b)) if a == b => true,
        (Value::Path(_), _) | (_, Value::Path(_)) => match (as_dtype(left), as_dtype(right)) {
            (Some(a), Some(b)) => a == b,
            _ => {
                truth(parser, left)?;
                truth(parser, right)?;
                false
            }
        },
        (Value::Expr(a), Value::Expr(b)) => a == b,
        (Value::Expr(expr), Value::Int(value)) | (Value::Int(value), Value::Expr(expr)) => {
            expr.as_int().map(i128::from) == Some(*value)
        }
        (Value::Buffer(a), Value::Buffer(b)) => a == b,
        (Value::Atom(a), Value::Atom(b)) => a == b,
        (Value::Type(a), Value::Type(b)) => a == b,
        _ if numpy::is_array(a) => {
            let item = left.with(numpy::item(parser, left)?);
            equal(parser, &item, right)?
        }
        _ if numpy::is_array(b) => equal(parser, right, left)?,
        _ if a.identity().is_some() && a.identity() == b.identity() => true,
        _ if lists::is_sequence(a) && lists::is_sequence(b) => equal_items(parser, left, right)?,
        _ if is_table(a) && a.type_name() == b.type_name() => equal_entries(parser, left, right)?,
        _ if let Some(answer) = classes::equal(parser, left, right)? => answer,
        _ if is_opaque(a) && a.type_name() == b.type_name() => {
            let what = format_args!("comparing two values of type {}", a.type_name());
            return Err(Diagnostic::unsupported(left.span.join(right.span), what));
        }
        _ => order_of_numbers(a, b) == Some(Ordering::Equal),
    })
}

/// Whether a library defines its equality.
fn is_opaque(value: &Value) -> bool {
    matches!(value, Value::Object(_) | Value::Attr(_)) && value.type_name() != "function"
}

fn equal_items(parser: &mut Parser<'_>, a: &Operand, b: &Operand) -> Result<bool> {
    // Inside a program a list may have been frozen to a tuple.
    let are_alike = parser.is_strict || a.value.type_name() == b.value.type_name();
    if !are_alike || lists::length(&a.value) != lists::length(&b.value) {
        return Ok(false);
    }
    for (a, b) in parser.iterate(a)?.iter().zip(&parser.iterate(b)?) {
        if !equal(parser, a, b)? {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn equal_tables(
    parser: &mut Parser<'_>,
    a: &Table,
    b: &Table,
    at: &Operand,
) -> Result<bool> {
    if a.len() != b.len() {
        return Ok(false);
    }
    parser.spend(a.len(), at.span)?;
    for (key, value) in a.entries() {
        match b.get(&at.with(key))? {
            Some(other) if equal(parser, &at.with(value), &at.with(other.clone()))? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

fn equal_entries(parser: &mut Parser<'_>, a: &Operand, b: &Operand) -> Result<bool> {
    let tables = (Table::of(parser, a)?, Table::of(parser, b)?);
    equal_tables(parser, &tables.0, &tables.1, a)
}

fn order_of_numbers(a: &Value, b: &Value) -> Option<Ordering> {
    match (integer(a), integer(b)) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => float(a)?.partial_cmp(&float(b)?),
    }
}

/// `None` if a NaN decides it.
pub(super) fn order(parser: &mut Parser<'_>, a: &Operand, b: &Operand) -> Result<Option<Ordering>> {
    parser.spend(a.value.extent().size, a.span)?;
    if let (Value::Str(a), Value::Str(b)) = (&a.value, &b.value) {
        return Ok(Some(a.cmp(b)));
    }
    if lists::is_sequence(&a.value) && lists::is_sequence(&b.value) {
        let (left, right) = (parser.iterate(a)?, parser.iterate(b)?);
        for (a, b) in left.iter().zip(&right) {
            if !equal(parser, a, b)? {
                return parser.descend(a.span, |parser| order(parser, a, b));
            }
        }
        return Ok(Some(left.len().cmp(&right.len())));
    }
    let (a, b) = (plain_number(parser, a)?, plain_number(parser, b)?);
    Ok(order_of_numbers(&a, &b))
}

/// A Python number for a number of Python, NumPy or TIR.
pub(super) fn plain_number(parser: &mut Parser<'_>, operand: &Operand) -> Result<Value> {
    match &operand.value {
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => Ok(operand.value.clone()),
        Value::Expr(expr) if let Some(value) = expr.as_int() => Ok(value.into()),
        Value::Expr(expr) if let Some(value) = expr.as_scalar() => {
            Ok(value.to_f64(expr.dtype()).into())
        }
        value if numpy::is_array(value) => numpy::item(parser, operand),
        _ => Err(operand.expected("a number that is known while parsing")),
    }
}

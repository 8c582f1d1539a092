//! Python's own meaning of the operators, for operands that no dialect claims.

use super::compare::{equal, identical, order};
use super::dicts::{self, DICT, SET, Table};
use super::{classes, format, lists, numpy, strings, truth};
use crate::script::{Operand, Operator, Parser, Value};
use tirlab_source::{Diagnostic, Result, Span, unsupported};

pub(in crate::script) fn apply(
    parser: &mut Parser<'_>,
    operator: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let result = match operands {
        [only] if operator == Operator::Not => truth(parser, only)?.map(|holds| (!holds).into()),
        _ if let Some(result) = classes::apply(parser, operator, operands, span)? => Some(result),
        _ if let Some(result) = numpy::apply(parser, operator, operands, span)? => Some(result),
        [only] => unary(operator, &only.value),
        [left, right] => binary(parser, operator, left, right, span)?,
        _ => None,
    };
    result.ok_or_else(|| {
        let described: Vec<_> = operands
            .iter()
            .map(|operand| operand.value.describe())
            .collect();
        Diagnostic::invalid(
            span,
            format!(
                "`{}` does not apply to {}",
                operator.symbol(),
                described.join(" and ")
            ),
        )
    })
}

pub(super) fn integer(value: &Value) -> Option<i128> {
    match value {
        Value::Int(value) => Some(*value),
        Value::Bool(value) => Some(i128::from(*value)),
        _ => None,
    }
}

pub(super) fn float(value: &Value) -> Option<f64> {
    match value {
        Value::Float(value) => Some(*value),
        other => integer(other).map(|value| value as f64),
    }
}

fn unary(operator: Operator, value: &Value) -> Option<Value> {
    Some(match (operator, value) {
        (Operator::Neg, Value::Float(value)) => Value::Float(-value),
        (Operator::Neg, _) => Value::Int(integer(value)?.checked_neg()?),
        (Operator::Invert, _) => Value::Int(!integer(value)?),
        _ => return None,
    })
}

fn binary(
    parser: &mut Parser<'_>,
    operator: Operator,
    left: &Operand,
    right: &Operand,
    span: Span,
) -> Result<Option<Value>> {
    use Operator::*;
    let (a, b) = (&left.value, &right.value);
    let are_sequences = lists::is_sequence(a) && lists::is_sequence(b);
    Ok(Some(match (operator, a, b) {
        (And | Or, ..) => match truth(parser, left)? {
            Some(holds) if holds == (operator == And) => b.clone(),
            Some(_) => a.clone(),
            None => return Ok(None),
        },
        (Is, ..) => identical(parser, left, right)?.into(),
        (Eq | Ne, ..) => (equal(parser, left, right)? == (operator == Eq)).into(),
        (Lt | Le | Gt | Ge, ..) => {
            let holds = order(parser, left, right)?.is_some_and(|order| match operator {
                Lt => order.is_lt(),
                Le => order.is_le(),
                Gt => order.is_gt(),
                _ => order.is_ge(),
            });
            holds.into()
        }
        (In, ..) => contains(parser, right, left)?.into(),
        (Attribute, _, Value::Str(name)) => {
            let message = format!("{} has no attribute `{name}`", a.describe());
            return Err(Diagnostic::invalid(span, message));
        }
        (Index, Value::Str(text), _) => strings::index(parser, text, right)?,
        (Index, ..) if lists::is_sequence(a) => lists::index(parser, left, right)?,
        (Index, ..) if a.type_name() == DICT => dicts::index(parser, left, right)?,
        (Add, Value::Str(x), Value::Str(y)) => {
            parser.afford(a.extent().size + b.extent().size, span)?;
            format!("{x}{y}").into()
        }
        (Add, ..) if are_sequences => {
            let mut values = lists::values_of(parser, left)?;
            values.extend(lists::values_of(parser, right)?);
            lists::of_kind(parser, a, values)
        }
        (Mod, Value::Str(text), _) => format::percent(parser, text, right)?,
        (Mul, ..) if is_repeatable(a) => repeat(parser, left, right.int()?, span)?,
        (Mul, ..) if is_repeatable(b) => repeat(parser, right, left.int()?, span)?,
        (BitOr, ..) if a.type_name() == DICT => {
            let mut entries = dicts::entries(parser, left)?;
            entries.extend(dicts::entries(parser, right)?);
            parser.dict(entries)?
        }
        (BitOr | BitAnd | Sub, ..) if a.type_name() == SET && b.type_name() == SET => {
            combine_sets(parser, operator, left, right)?
        }
        (BitAnd, Value::Bool(a), Value::Bool(b)) => (a & b).into(),
        (BitOr, Value::Bool(a), Value::Bool(b)) => (a | b).into(),
        (BitXor, Value::Bool(a), Value::Bool(b)) => (a ^ b).into(),
        _ => return arithmetic(parser, operator, a, b, span),
    }))
}

fn contains(parser: &mut Parser<'_>, whole: &Operand, part: &Operand) -> Result<bool> {
    if let (Value::Str(text), Value::Str(part)) = (&whole.value, &part.value) {
        parser.spend(whole.value.extent().size, whole.span)?;
        return Ok(text.contains(&**part));
    }
    if matches!(whole.value.type_name(), DICT | SET) {
        return Ok(Table::of(parser, whole)?.get(part)?.is_some());
    }
    for item in parser.iterate(whole)? {
        if equal(parser, part, &item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn combine_sets(
    parser: &mut Parser<'_>,
    operator: Operator,
    a: &Operand,
    b: &Operand,
) -> Result<Value> {
    let mut kept = Vec::new();
    for item in parser.iterate(a)? {
        if operator == Operator::BitOr
            || contains(parser, b, &item)? == (operator == Operator::BitAnd)
        {
            kept.push(item.value);
        }
    }
    if operator == Operator::BitOr {
        kept.extend(lists::values_of(parser, b)?);
    }
    parser.set(kept)
}

fn is_repeatable(value: &Value) -> bool {
    matches!(value, Value::Str(_)) || lists::is_sequence(value)
}

fn repeat(parser: &mut Parser<'_>, operand: &Operand, count: i64, span: Span) -> Result<Value> {
    let count = usize::try_from(count.max(0)).unwrap_or(usize::MAX);
    if let Value::Str(text) = &operand.value {
        parser.afford(operand.value.extent().size.saturating_mul(count), span)?;
        return Ok(text.repeat(count).into());
    }
    let items = lists::values_of(parser, operand)?;
    parser.afford(items.len().max(1).saturating_mul(count), span)?;
    let values = (0..count).flat_map(|_| items.iter().cloned()).collect();
    Ok(lists::of_kind(parser, &operand.value, values))
}

fn arithmetic(
    parser: &mut Parser<'_>,
    operator: Operator,
    a: &Value,
    b: &Value,
    span: Span,
) -> Result<Option<Value>> {
    use Operator::*;
    let (Some(x), Some(y)) = (float(a), float(b)) else {
        return Ok(None);
    };
    let is_division = matches!(operator, Div | FloorDiv | Mod);
    if (is_division && y == 0.0) || (operator == Pow && x == 0.0 && y < 0.0) {
        return Err(parser.raise("ZeroDivisionError", span, "division by zero"));
    }
    if operator == Pow && x < 0.0 && y.is_finite() && y.fract() != 0.0 {
        unsupported!(span, "a complex number");
    }
    if let (Some(a), Some(b)) = (integer(a), integer(b))
        && !matches!(operator, Div | MatMul | Index)
        && !(operator == Pow && b < 0)
    {
        let Some(result) = on_integers(operator, a, b) else {
            unsupported!(
                span,
                "computing {a} {} {b}, which is not a 128-bit integer,",
                operator.symbol()
            );
        };
        return Ok(Some(Value::Int(result)));
    }
    Ok(on_floats(operator, x, y).map(Value::Float))
}

pub(super) fn on_floats(operator: Operator, x: f64, y: f64) -> Option<f64> {
    // The remainder has the sign of the divisor.
    let remainder = || match x % y {
        0.0 => 0f64.copysign(y),
        rest if (rest < 0.0) != (y < 0.0) => rest + y,
        rest => rest,
    };
    Some(match operator {
        Operator::Add => x + y,
        Operator::Sub => x - y,
        Operator::Mul => x * y,
        Operator::Div => x / y,
        Operator::FloorDiv if y == 0.0 => x / y,
        Operator::FloorDiv => match ((x - remainder()) / y).round() {
            0.0 => 0f64.copysign(x / y),
            quotient => quotient,
        },
        Operator::Mod => remainder(),
        Operator::Pow => libm::pow(x, y),
        _ => return None,
    })
}

pub(super) fn on_integers(operator: Operator, a: i128, b: i128) -> Option<i128> {
    let floor_quotient = || Some(a.checked_div(b)? - i128::from(a % b != 0 && (a < 0) != (b < 0)));
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Sub => a.checked_sub(b),
        Operator::Mul => a.checked_mul(b),
        Operator::FloorDiv => floor_quotient(),
        Operator::Mod => a.checked_sub(floor_quotient()?.checked_mul(b)?),
        Operator::Pow => a.checked_pow(b.try_into().ok()?),
        Operator::Shl => a.checked_mul(2i128.checked_pow(b.try_into().ok()?)?),
        Operator::Shr => (b >= 0).then(|| a >> b.min(127)),
        Operator::BitAnd => Some(a & b),
        Operator::BitOr => Some(a | b),
        Operator::BitXor => Some(a ^ b),
        _ => None,
    }
}

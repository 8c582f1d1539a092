//! Python's own meaning of the operators, for operands that no dialect claims.

use std::cmp::Ordering;

use super::strings;
use crate::script::{Operand, Operator, Parser, Value};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

pub(in crate::script) fn apply(
    parser: &mut Parser<'_>,
    operator: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let result = match operands {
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

fn integer(value: &Value) -> Option<i128> {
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
        (Operator::Not, _) => Value::Bool(!value.truth()?),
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
    if !matches!((operator, a, b), (Index, Value::Tuple(_), Value::Int(_))) {
        parser.spend(a.extent().size.saturating_add(b.extent().size), span)?;
    }
    Ok(match (operator, a, b) {
        (And | Or, ..) => a
            .truth()
            .map(|holds| if holds == (operator == And) { b } else { a }.clone()),
        (Is, ..) => Some(Value::Bool(a.type_name() == b.type_name() && equal(a, b))),
        (Eq | Ne, ..) => Some(Value::Bool(equal(a, b) == (operator == Eq))),
        (Lt | Le | Gt | Ge, ..) => order(a, b).map(|order| {
            Value::Bool(match operator {
                Lt => order.is_lt(),
                Le => order.is_le(),
                Gt => order.is_gt(),
                _ => order.is_ge(),
            })
        }),
        (In, Value::Str(part), Value::Str(whole)) => Some(Value::Bool(whole.contains(&**part))),
        (In, ..) => Some(Value::Bool(
            right.items()?.iter().any(|item| equal(a, &item.value)),
        )),
        (Attribute, _, Value::Str(name)) => {
            bail!(span, "{} has no attribute `{name}`", a.describe())
        }
        (Index, ..) => index(left, right)?,
        (Add, Value::Str(a), Value::Str(b)) => Some(format!("{a}{b}").into()),
        (Add, Value::Tuple(a), Value::Tuple(b)) => {
            Some(Value::tuple(a.iter().chain(b.iter()).cloned()))
        }
        (Mod, Value::Str(format), _) => Some(strings::percent_format(parser, format, right)?),
        (Mul, Value::Int(count), repeated) | (Mul, repeated, Value::Int(count))
            if float(repeated).is_none() =>
        {
            repeat(
                parser,
                repeated,
                usize::try_from((*count).max(0)).unwrap_or(usize::MAX),
                span,
            )?
        }
        (_, Value::Bool(a), Value::Bool(b)) if matches!(operator, BitAnd | BitOr | BitXor) => {
            on_integers(operator, (*a).into(), (*b).into()).map(|bits| Value::Bool(bits != 0))
        }
        _ => arithmetic(operator, a, b, span)?,
    })
}

fn repeat(
    parser: &mut Parser<'_>,
    value: &Value,
    count: usize,
    span: Span,
) -> Result<Option<Value>> {
    parser.spend(value.extent().size.saturating_mul(count), span)?;
    Ok(match value {
        Value::Str(text) => Some(text.repeat(count).into()),
        Value::Tuple(items) => Some(Value::tuple((0..count).flat_map(|_| items.iter().cloned()))),
        _ => None,
    })
}

fn arithmetic(operator: Operator, a: &Value, b: &Value, span: Span) -> Result<Option<Value>> {
    use Operator::*;
    let (Some(x), Some(y)) = (float(a), float(b)) else {
        return Ok(None);
    };
    if matches!(operator, Div | FloorDiv | Mod) && y == 0.0 {
        bail!(span, "division by zero");
    }
    if let (Some(a), Some(b)) = (integer(a), integer(b))
        && !matches!(operator, Div | MatMul)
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
    let remainder = || {
        if x % y != 0.0 && (x % y < 0.0) != (y < 0.0) {
            x % y + y
        } else {
            x % y
        }
    };
    Ok(Some(Value::Float(match operator {
        Add => x + y,
        Sub => x - y,
        Mul => x * y,
        Div => x / y,
        FloorDiv => ((x - remainder()) / y).round(),
        Mod => remainder(),
        Pow => libm::pow(x, y),
        _ => return Ok(None),
    })))
}

fn on_integers(operator: Operator, a: i128, b: i128) -> Option<i128> {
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

pub(super) fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Str(a), Value::Str(b)) => Some(a.cmp(b)),
        _ if let (Some(a), Some(b)) = (integer(a), integer(b)) => Some(a.cmp(&b)),
        _ => float(a)?.partial_cmp(&float(b)?),
    }
}

pub(super) fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::None, Value::None) => true,
        (Value::Tuple(a), Value::Tuple(b)) | (Value::Dict(a), Value::Dict(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| equal(a, b))
        }
        (Value::Path(a), Value::Path(b)) => a == b,
        (Value::Expr(a), Value::Expr(b)) => a == b,
        (Value::Expr(expr), Value::Int(value)) | (Value::Int(value), Value::Expr(expr)) => {
            expr.as_int().map(i128::from) == Some(*value)
        }
        (Value::Buffer(a), Value::Buffer(b)) => a == b,
        (Value::Atom(a), Value::Atom(b)) => a == b,
        (Value::Type(a), Value::Type(b)) => a == b,
        _ => order(a, b) == Some(Ordering::Equal),
    }
}

fn index(owner: &Operand, key: &Operand) -> Result<Option<Value>> {
    Ok(Some(match (&owner.value, &key.value) {
        (Value::Dict(entries), _) => match entries
            .pairs()
            .rfind(|(candidate, _)| equal(candidate, &key.value))
        {
            Some((_, value)) => value.clone(),
            None => bail!(
                key.span,
                "the dictionary has no entry for {}",
                key.value.describe()
            ),
        },
        (Value::Tuple(items), Value::Slice(parts)) => {
            Value::tuple(positions(parts, items.len(), key.span)?.map(|at| items[at].clone()))
        }
        (Value::Tuple(items), _) => items[position(key, items.len())?].clone(),
        (Value::Str(text), _) => {
            let letters: Vec<char> = text.chars().collect();
            match &key.value {
                Value::Slice(parts) => positions(parts, letters.len(), key.span)?
                    .map(|at| letters[at])
                    .collect::<String>()
                    .into(),
                _ => letters[position(key, letters.len())?].to_string().into(),
            }
        }
        _ => return Ok(None),
    }))
}

fn position(key: &Operand, length: usize) -> Result<usize> {
    let index = key.int()?;
    match usize::try_from(if index < 0 {
        index + length as i64
    } else {
        index
    }) {
        Ok(position) if position < length => Ok(position),
        _ => bail!(
            key.span,
            "the index {index} is out of range for {length} items"
        ),
    }
}

/// The positions that a slice picks from `length` items.
fn positions(parts: &[Value], length: usize, span: Span) -> Result<impl Iterator<Item = usize>> {
    let part = |at: usize| {
        Operand::new(parts[at].clone(), span)
            .given()
            .map(Operand::int)
            .transpose()
    };
    let (step, length) = (part(2)?.unwrap_or(1), length as i64);
    if step == 0 {
        bail!(span, "the step of a slice cannot be zero");
    }
    let (first, last) = if step > 0 {
        (0, length)
    } else {
        (length - 1, -1)
    };
    let clamp =
        |at: i64| if at < 0 { at + length } else { at }.clamp(first.min(last), first.max(last));
    let (start, stop) = (part(0)?.map_or(first, clamp), part(1)?.map_or(last, clamp));
    let inside = move |at: &i64| if step > 0 { *at < stop } else { *at > stop };
    Ok(
        std::iter::successors(Some(start), move |at| at.checked_add(step))
            .take_while(inside)
            .map(|at| at as usize),
    )
}

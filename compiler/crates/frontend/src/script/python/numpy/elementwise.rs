//! Operators and functions that work element by element, with NumPy 2's rules for types.

use super::array::{Array, Elements, Recipe};
use super::convert::from_python;
use super::{both, called_as, function};
use crate::script::python::library::{REAL_FUNCTIONS, RealFunction};

use crate::script::python::operators::{on_floats, on_integers};
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};
use tirlab_ir::{DType, Scalar, TypeCode};
use tirlab_source::{Diagnostic, Result, Span, bail};

const OPERATORS: [(&str, Operator); 8] = [
    ("add", Operator::Add),
    ("subtract", Operator::Sub),
    ("multiply", Operator::Mul),
    ("divide", Operator::Div),
    ("floor_divide", Operator::FloorDiv),
    ("mod", Operator::Mod),
    ("power", Operator::Pow),
    ("negative", Operator::Neg),
];

/// Functions that keep an integer's type, and whose result on one is exact as a double.
const EXACT_FUNCTIONS: [(&str, RealFunction); 7] = [
    ("abs", f64::abs),
    ("absolute", f64::abs),
    ("floor", f64::floor),
    ("ceil", f64::ceil),
    ("round", f64::round_ties_even),
    ("rint", f64::round_ties_even),
    ("sign", |x| if x == 0.0 { 0.0 } else { x.signum() }),
];

pub(super) fn register(dialects: &mut Dialects) {
    for (name, _) in OPERATORS {
        function(dialects, name, |parser, call| {
            let found = OPERATORS.iter().find(|(name, _)| *name == called_as(&call));
            let operator = found.map_or(Operator::Add, |(_, operator)| *operator);
            let count = if operator == Operator::Neg { 1 } else { 2 };
            if !call.keywords.is_empty() || call.positional.len() != count {
                return Err(output_given(parser, &call));
            }
            operate(parser, operator, &call.positional, call.span)
        });
    }
    for (name, _) in REAL_FUNCTIONS.iter().chain(&EXACT_FUNCTIONS) {
        function(dialects, name, apply_function);
    }
    super::method(dialects, "round", apply_function);
    for name in ["maximum", "minimum"] {
        function(dialects, name, |parser, call| match call.variadic() {
            Ok([a, b]) => extreme(parser, a, b, called_as(&call) == "maximum"),
            _ => Err(output_given(parser, &call)),
        });
    }
    both(dialects, "clip", |parser, call| {
        let [mut values, low, high] = call
            .bind(2, ["a", "a_min", "a_max"])
            .map_err(|_| output_given(parser, &call))?;
        for (bound, is_floor) in [(low, true), (high, false)] {
            if bound.given().is_some() {
                values.value = extreme(parser, &values, &bound, is_floor)?;
            }
        }
        Ok(values.value)
    });
    function(dialects, "where", select);
}

/// The error for a call with more than its inputs, which may be an array to write to.
pub(super) fn output_given(parser: &mut Parser<'_>, call: &Arguments) -> Diagnostic {
    let what = format_args!(
        "calling `{}` with these arguments while parsing",
        call.name()
    );
    let error = Diagnostic::unsupported(call.span, what);
    parser.lend(call, true, &error);
    error
}

/// The smallest type that holds all values of both.
pub(super) fn promoted(a: DType, b: DType) -> DType {
    let float_for = |dtype: DType| {
        if dtype.is_float() {
            dtype.bits
        } else {
            (2 * dtype.bits).min(64)
        }
    };
    match (a.is_float() || b.is_float(), a.is_signed() == b.is_signed()) {
        _ if a == b || b.is_bool() => a,
        _ if a.is_bool() => b,
        (true, _) => DType::scalar(TypeCode::Float, float_for(a).max(float_for(b))),
        (false, true) => DType {
            bits: a.bits.max(b.bits),
            ..a
        },
        (false, false) => {
            let (signed, unsigned) = if a.is_signed() { (a, b) } else { (b, a) };
            match unsigned.bits {
                64 => DType::F64,
                bits => DType {
                    bits: signed.bits.max(2 * bits),
                    ..signed
                },
            }
        }
    }
}

/// The operands, broadcast to one shape, and the type that they are computed in. A Python number has no width of its own.
fn aligned(parser: &mut Parser<'_>, operands: &[&Operand]) -> Result<(Vec<Array>, DType)> {
    let arrays = operands
        .iter()
        .map(|operand| Array::of(parser, operand))
        .collect::<Result<Vec<_>>>()?;
    let typed = || {
        operands
            .iter()
            .zip(&arrays)
            .map(|(operand, array)| (operand.is_number(), array.dtype))
    };
    let strong = typed()
        .filter(|(is_weak, _)| !is_weak)
        .map(|(_, dtype)| dtype)
        .reduce(promoted);
    let kind = |dtype: DType| u8::from(dtype.is_float()) + u8::from(!dtype.is_bool());
    let wider = |common: DType, (is_weak, own)| {
        if is_weak && kind(own) > kind(common) {
            own
        } else {
            common
        }
    };
    let dtype = typed().fold(strong.unwrap_or(DType::BOOL), wider);
    Ok((broadcast_all(&arrays)?, dtype))
}

fn broadcast_all(arrays: &[Array]) -> Result<Vec<Array>> {
    let mut shape = vec![
        1;
        arrays
            .iter()
            .map(|array| array.shape().len())
            .max()
            .unwrap_or(0)
    ];
    for array in arrays {
        for (common, own) in shape.iter_mut().rev().zip(array.shape().iter().rev()) {
            if *common == 1 {
                *common = *own;
            }
        }
    }
    arrays.iter().map(|array| array.broadcast(&shape)).collect()
}

fn wide(value: Scalar, dtype: DType) -> i128 {
    if dtype.is_unsigned() {
        (value.to_i64() as u64).into()
    } else {
        value.to_i64().into()
    }
}

/// One operation on two numbers of type `dtype`.
pub(super) fn compute(operator: Operator, a: Scalar, b: Scalar, dtype: DType) -> Scalar {
    use Operator::*;
    let order = match (a, b) {
        (Scalar::Float(a), Scalar::Float(b)) => a.partial_cmp(&b),
        _ => Some(wide(a, dtype).cmp(&wide(b, dtype))),
    };
    let (x, y) = (a.to_i64(), b.to_i64());
    let whole = match operator {
        Eq | Ne => i64::from(order.is_some_and(|order| order.is_eq()) == (operator == Eq)),
        Lt => order.is_some_and(|order| order.is_lt()).into(),
        Le => order.is_some_and(|order| order.is_le()).into(),
        Gt => order.is_some_and(|order| order.is_gt()).into(),
        Ge => order.is_some_and(|order| order.is_ge()).into(),
        Neg if dtype.is_float() => return Scalar::Float(-a.to_f64(dtype)),
        _ if dtype.is_float() => {
            let result = on_floats(operator, a.to_f64(dtype), b.to_f64(dtype));
            return Scalar::rounded(result.unwrap_or(f64::NAN), dtype);
        }
        Neg => x.wrapping_neg(),
        Invert if dtype.is_bool() => 1 - x,
        Invert => !x,
        Add if dtype.is_bool() => x | y,
        Mul => x.wrapping_mul(y),
        Pow => x.wrapping_pow(y.try_into().unwrap_or(0)),
        Shl => u32::try_from(y)
            .ok()
            .and_then(|count| x.checked_shl(count))
            .unwrap_or(0),
        // NumPy gives zero for a division by zero.
        _ => on_integers(operator, wide(a, dtype), wide(b, dtype)).unwrap_or(0) as i64,
    };
    let is_comparison = matches!(operator, Eq | Ne | Lt | Le | Gt | Ge);
    Scalar::Int(if is_comparison {
        whole
    } else {
        dtype.wrap(whole)
    })
}

pub(super) fn operate(
    parser: &mut Parser<'_>,
    operator: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    use Operator::*;
    let (arrays, mut dtype) = aligned(parser, &[&operands[0], &operands[operands.len() - 1]])?;
    let is_comparison = matches!(operator, Eq | Ne | Lt | Le | Gt | Ge);
    if !dtype.is_float() {
        dtype = match operator {
            Div => DType::F64,
            // A Python integer need not fit the array's type to be compared with it.
            _ if is_comparison && dtype != DType::U64 => DType::I64,
            _ => dtype,
        };
    } else if matches!(operator, Shl | Shr | BitAnd | BitOr | BitXor | Invert) {
        bail!(
            span,
            "`{}` does not apply to arrays of {dtype}",
            operator.symbol()
        );
    }
    let (a, b) = (
        arrays[0].cast(parser, dtype)?,
        arrays[1].cast(parser, dtype)?,
    );
    let result = if is_comparison { DType::BOOL } else { dtype };
    let element = move |inputs: &[Elements], at: usize| {
        compute(operator, inputs[0][at], inputs[1][at], dtype)
    };
    Recipe::new(result, a.shape().to_vec(), &[&a, &b])
        .make(parser, element)?
        .into_result(parser)
}

fn apply_function(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let name = called_as(&call);
    let exact = EXACT_FUNCTIONS.iter().find(|(known, _)| *known == name);
    let found = exact.or_else(|| REAL_FUNCTIONS.iter().find(|(known, _)| *known == name));
    let (Some(&(_, function)), Ok([values])) = (found, call.variadic()) else {
        return Err(output_given(parser, &call));
    };
    let array = Array::of(parser, values)?;
    let from = array.dtype;
    let to = if exact.is_some() {
        from
    } else {
        promoted(from, DType::F16)
    };
    let element = move |inputs: &[Elements], at: usize| match inputs[0][at] {
        // A double would round a large integer, which is its own floor and ceiling.
        Scalar::Int(value) if to == from && function(2.0) == 2.0 => {
            Scalar::Int(if function(-2.0) > 0.0 && from.is_signed() {
                from.wrap(value.wrapping_abs())
            } else {
                value
            })
        }
        value => Scalar::Float(function(value.to_f64(from))).cast(DType::F64, to),
    };
    Recipe::new(to, array.shape().to_vec(), &[&array])
        .make(parser, element)?
        .into_result(parser)
}

/// The greater or the lesser, where a NaN wins.
pub(super) fn pick(a: Scalar, b: Scalar, dtype: DType, is_maximum: bool) -> Scalar {
    let operator = if is_maximum {
        Operator::Ge
    } else {
        Operator::Le
    };
    if a.to_f64(dtype).is_nan() || compute(operator, a, b, dtype).to_i64() != 0 {
        a
    } else {
        b
    }
}

fn extreme(parser: &mut Parser<'_>, a: &Operand, b: &Operand, is_maximum: bool) -> Result<Value> {
    let (arrays, dtype) = aligned(parser, &[a, b])?;
    let (a, b) = (
        arrays[0].cast(parser, dtype)?,
        arrays[1].cast(parser, dtype)?,
    );
    let element =
        move |inputs: &[Elements], at: usize| pick(inputs[0][at], inputs[1][at], dtype, is_maximum);
    Recipe::new(dtype, a.shape().to_vec(), &[&a, &b])
        .make(parser, element)?
        .into_result(parser)
}

fn select(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [condition, a, b] = call.bind(3, ["condition", "x", "y"])?;
    let (choices, dtype) = aligned(parser, &[&a, &b])?;
    let condition = from_python(parser, &condition, Some(DType::BOOL))?;
    let arrays = broadcast_all(&[
        condition,
        choices[0].cast(parser, dtype)?,
        choices[1].cast(parser, dtype)?,
    ])?;
    let element = |inputs: &[Elements], at: usize| {
        inputs[if inputs[0][at].to_i64() != 0 { 1 } else { 2 }][at]
    };
    let inputs = [&arrays[0], &arrays[1], &arrays[2]];
    Ok(Recipe::new(dtype, arrays[0].shape().to_vec(), &inputs)
        .make(parser, element)?
        .into_value())
}

//! The part of NumPy that scripts make their constants with.
//!
//! Most arrays of a script are only inputs to its test, so an array is not computed until a program needs it.

mod array;
mod convert;
mod create;
mod elementwise;
mod indexing;
mod random;
mod reduce;
mod shape;

pub(super) use array::{ARRAY, is_array, is_scalar, item};
pub(in crate::script) use convert::{constant, scalar, tensor};

use self::array::Array;
use crate::script::dispatch::{Function, Passing};
use crate::script::{Dialects, FunctionHandler, Operand, Operator, Parser, Value};
use tirlab_source::{Diagnostic, Result, Span};

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_alias("numpy", "np");
    dialects.register_constant("np.inf", || f64::INFINITY.into());
    dialects.register_constant("np.nan", || f64::NAN.into());
    dialects.register_constant("np.pi", || std::f64::consts::PI.into());
    dialects.register_constant("np.e", || std::f64::consts::E.into());
    dialects.register_constant("np.newaxis", || Value::None);
    convert::register(dialects);
    create::register(dialects);
    elementwise::register(dialects);
    indexing::register(dialects);
    random::register(dialects);
    reduce::register(dialects);
    shape::register(dialects);
}

/// Defines `np.name`.
fn function(dialects: &mut Dialects, name: &str, handler: FunctionHandler) {
    dialects.define_member("np", name, Function::new(Passing::Live, handler));
}

/// Defines a method, of an array and of one that has been frozen.
fn method(dialects: &mut Dialects, name: &str, handler: FunctionHandler) {
    for kind in [ARRAY, "attribute"] {
        dialects.define_method(kind, name, Function::new(Passing::Live, handler));
    }
}

/// Defines `np.name(array, …)` and `array.name(…)`.
fn both(dialects: &mut Dialects, name: &str, handler: FunctionHandler) {
    function(dialects, name, handler);
    method(dialects, name, handler);
}

/// The last part of the name under which a handler was called.
fn called_as(call: &crate::script::Arguments) -> &str {
    call.name().rsplit('.').next().unwrap_or_default()
}

/// An operator with an array among its operands.
pub(super) fn apply(
    parser: &mut Parser<'_>,
    operator: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Option<Value>> {
    use Operator::*;
    let is_first = is_array(&operands[0].value);
    match operator {
        Index if is_first => indexing::index(parser, &operands[0], &operands[1]).map(Some),
        Attribute if is_first => attribute(parser, &operands[0], &operands[1].string()?).map(Some),
        Index | Attribute | And | Or | Is | In | Conditional => Ok(None),
        _ if !operands.iter().any(|operand| is_array(&operand.value)) => Ok(None),
        // Such as `[0] * np.int32(4)` or `"%d" % np.int32(4)`.
        Mul | Mod if matches!(operands[0].value, Value::Str(_)) => Ok(None),
        MatMul => reduce::product(parser, &operands[0], &operands[1], span).map(Some),
        _ => elementwise::operate(parser, operator, operands, span).map(Some),
    }
}

fn attribute(parser: &mut Parser<'_>, owner: &Operand, name: &str) -> Result<Value> {
    let array = Array::of(parser, owner)?;
    let count = |count: usize| Value::Int(count as i128);
    Ok(match name {
        "shape" => Value::tuple(array.shape().iter().copied().map(count)),
        "ndim" => count(array.shape().len()),
        "size" => count(array.len()),
        "itemsize" => count(array.dtype.bytes()),
        "nbytes" => count(array.len().saturating_mul(array.dtype.bytes())),
        "dtype" => array.dtype.to_string().into(),
        "T" => {
            let reversed: Vec<usize> = (0..array.shape().len()).rev().collect();
            array.permuted(&reversed).into_value()
        }
        // These only read the array, so calling them leaves it known. Any other name may give a view or change it.
        "argmax" | "argmin" | "argsort" | "std" | "var" | "all" | "any" | "nonzero" | "cumsum"
        | "cumprod" | "trace" | "tofile" | "dump" | "device" | "strides" | "flags" => {
            Value::Path(format!("np.ndarray.{name}").into())
        }
        _ => {
            let what = format_args!("`{name}` of an array, while parsing,");
            let cause = Diagnostic::unsupported(owner.span, what);
            parser.escape(&owner.value, &cause);
            return Err(cause);
        }
    })
}

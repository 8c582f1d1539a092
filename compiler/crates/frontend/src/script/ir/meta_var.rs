//! `T.meta_var`: a value that is named while parsing, with no variable in the IR.

use crate::script::{Arguments, Operand, Parser, Value};
use tirlab_source::Result;

/// Marks a value that an assignment names as it is.
struct MetaVar(Value);

pub(in crate::script) fn meta_var(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [value] = call.bind(1, ["value"])?;
    Ok(as_meta(value.value))
}

/// A tuple stays one, so that it can be unpacked.
pub(in crate::script) fn as_meta(value: Value) -> Value {
    match value {
        Value::Tuple(items) => Value::tuple(items.iter().cloned().map(as_meta)),
        Value::Object(_) => value,
        _ => Value::object("meta_var", MetaVar(value)),
    }
}

pub(in crate::script) fn is_meta(value: &Value) -> bool {
    match value {
        Value::Tuple(items) => items.iter().any(is_meta),
        _ => value.as_object::<MetaVar>().is_some(),
    }
}

pub(in crate::script) fn unwrap_meta(operand: Operand) -> Operand {
    fn unwrap(value: &Value) -> Value {
        match value {
            Value::Tuple(items) => Value::tuple(items.iter().map(unwrap)),
            _ => value
                .as_object::<MetaVar>()
                .map_or(value, |meta| &meta.0)
                .clone(),
        }
    }
    if is_meta(&operand.value) {
        Operand::new(unwrap(&operand.value), operand.span)
    } else {
        operand
    }
}

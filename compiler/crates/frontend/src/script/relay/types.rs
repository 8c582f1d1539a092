//! Relay's types.

use tirlab_ir::DType;
use tirlab_ir::graph::Type;
use tirlab_ir::tir::{Expr, Var};
use tirlab_source::Result;

use crate::script::te::shape_of;
use crate::script::{Dialects, Operand, Value};

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_function(
        "relay.TensorType",
        "The type of a tensor: (shape, dtype).",
        |_, call| {
            let [shape, dtype] = call.bind(1, ["shape", "dtype"])?;
            Ok(tensor(&shape, &dtype)?.into())
        },
    );
    dialects.register_function(
        "relay.scalar_type",
        "The type of a tensor of rank 0.",
        |_, call| Ok(Type::tensor(Vec::new(), call.bind(1, ["dtype"])?[0].dtype()?).into()),
    );
    dialects.register_function("relay.TupleType", "The type of a tuple.", |_, call| {
        let fields = call.bind(1, ["fields"])?[0].items()?;
        Ok(Type::Tuple(fields.iter().map(type_of).collect::<Result<_>>()?).into())
    });
    dialects.register_function(
        "relay.Any",
        "A size that is known only while running.",
        |_, _| Ok(Value::Path(ANY.into())),
    );
    dialects.register_alias("T.Any", "relay.Any");
}

/// Each `Any` is a size of its own, even where Python uses one object twice.
const ANY: &str = "relay.Any";

pub(super) fn tensor(shape: &Operand, dtype: &Operand) -> Result<Type> {
    let size = |size: Operand| match size.value.as_path() {
        Some(ANY) => Var::new("n", DType::I64).expr().into(),
        _ => size.value,
    };
    let sizes = shape.with(Value::tuple(shape.one_or_items().into_iter().map(size)));
    let extents = shape_of(&sizes)?
        .into_iter()
        .map(|extent: Expr| extent.cast(DType::I64));
    Ok(Type::tensor(extents.collect(), dtype.dtype_or(DType::F32)?))
}

/// A type, or the name of an element type, which means a scalar.
pub(super) fn type_of(annotation: &Operand) -> Result<Type> {
    match &annotation.value {
        Value::Type(ty) => Ok(Type::clone(ty)),
        Value::Str(_) => Ok(Type::tensor(Vec::new(), annotation.dtype()?)),
        _ => Err(annotation.expected("a type such as `relay.TensorType((4,), \"float32\")`")),
    }
}

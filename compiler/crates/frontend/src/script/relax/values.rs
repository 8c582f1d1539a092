//! The values that need no computing: constants, shapes, scalars and tuples.

use super::bindings::{atom, emit};
use super::types;
use crate::script::dispatch::{Function, Passing};
use crate::script::{Dialects, Operand, Value, python};
use tirlab_ir::DType;
use tirlab_ir::graph::{self, Atom};
use tirlab_ir::tir::Expr;
use tirlab_source::Result;

pub(super) fn register(dialects: &mut Dialects) {
    let constant = Function::new(Passing::Live, |parser, call| {
        let [value, dtype] = call.bind(1, ["value", "dtype"])?;
        let dtype = match &dtype.value {
            // Early releases also took the constant's whole type.
            Value::Type(ty) => ty.as_tensor().map(|tensor| tensor.dtype),
            _ => dtype.given().map(Operand::dtype).transpose()?,
        };
        Ok(Atom::from(python::constant(parser, &value, dtype)?).into())
    });
    for name in ["R.const", "R.Constant"] {
        let help = "A constant tensor: (value, dtype).";
        dialects.define_function(name, Function { help, ..constant });
    }
    dialects.register_family(
        "R",
        ["shape", "ShapeExpr"],
        "A shape value: ([extents]).",
        |parser, call| {
            let [extents] = call.bind(1, ["value"])?;
            Ok(Atom::Shape(types::extents(parser, &extents)?).into())
        },
    );
    dialects.register_family(
        "R",
        ["prim_value", "PrimValue"],
        "A number that is not a tensor.",
        |_, call| {
            let [value] = call.bind(1, ["value"])?;
            Ok(if let Value::Atom(_) = value.value {
                value.value
            } else {
                Atom::Prim(prim(&value)?).into()
            })
        },
    );
    dialects.register_family("R", ["str", "StringImm"], "A string.", |_, call| {
        Ok(Atom::Str(call.bind(1, ["value"])?[0].string()?).into())
    });
    dialects.register_family("R", ["dtype", "DataTypeImm"], "A data type.", |_, call| {
        Ok(Atom::DType(call.bind(1, ["value"])?[0].dtype()?).into())
    });
    dialects.register_family(
        "R",
        ["ExternFunc", "extern"],
        "A function outside the module.",
        |_, call| {
            Ok(
                Atom::Extern(call.bind(1, ["global_symbol", "struct_info", "ty"])?[0].string()?)
                    .into(),
            )
        },
    );
    dialects.register_family(
        "R",
        ["device", "device_mesh", "cpu", "cuda"],
        "A device, which is only printed again.",
        |_, call| call.carried(),
    );
    dialects.register_alias("tvm.cpu", "R.cpu");
    dialects.register_alias("tvm.cuda", "R.cuda");
    dialects.register_alias("tvm.device", "R.device");
    dialects.register_function("R.null_value", "No value.", |_, _| Ok(Atom::None.into()));
    dialects.register_function("R.tuple", "A tuple of its arguments.", |_, call| {
        Ok(Value::tuple(
            call.variadic()?.iter().map(|field| field.value.clone()),
        ))
    });
    dialects.register_function("R.emit", "Binds a value to a variable.", |parser, call| {
        let [value, _] = call.bind(1, ["value", "annotate_struct_info"])?;
        match atom(parser, &value)? {
            bound @ Atom::Var(_) => Ok(bound.into()),
            other => emit(parser, graph::Value::Atom(other), call.span),
        }
    });
}

/// A scalar in the graph, where a Python number has 64 bits.
pub(super) fn prim(operand: &Operand) -> Result<Expr> {
    match operand.value {
        Value::Int(_) => operand.literal(DType::I64),
        Value::Float(_) => operand.literal(DType::F64),
        _ => operand.expr(),
    }
}

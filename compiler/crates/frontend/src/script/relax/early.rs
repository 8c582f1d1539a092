//! Relax as it was written in 2022, before it had `struct_info`: in the first MLC course, and in reports of that time.

use ruff_python_ast as ast;

use tirlab_ir::DType;
use tirlab_ir::graph::{self, Atom, Type};
use tirlab_source::Result;

use super::bindings::{atom, emit};
use super::{inferred_type, types};
use crate::script::{Arguments, Dialects, Operand, Parser, Value, last_name};

/// What `_` means in a type.
pub(super) const ANY_SIZE: &str = "R._";

pub(super) fn register(dialects: &mut Dialects) {
    let renamed = [
        ("Tensor", "R.Tensor"),
        ("Shape", "R.Shape"),
        ("Object", "R.Object"),
        ("R.relu", "R.nn.relu"),
        ("R.softmax", "R.nn.softmax"),
        ("R.dense", "R.nn.dense"),
        ("R.nn.matmul", "R.matmul"),
        ("R.transpose", "R.permute_dims"),
        ("R.concatenate", "R.concat"),
        ("R.cast", "R.astype"),
        ("R.vm.build", "R.build"),
        ("R.vm_build.build", "R.build"),
    ];
    for (old, new) in renamed {
        dialects.register_alias(old, new);
    }
    dialects.register_function("R.nn.dense", "", |parser, call| {
        let [data, weight, _, dtype] = call.bind(2, ["data", "weight", "units", "out_dtype"])?;
        let arguments = vec![data, weight, dtype.with(Value::None), dtype];
        parser.call_named("R.linear", Arguments::new(arguments, call.span))
    });
    dialects.register_function("R.match_shape", "", |parser, call| {
        let [value, pattern] = call.bind(2, ["value", "pattern"])?;
        let (value, extents) = (atom(parser, &value)?, types::extents(parser, &pattern)?);
        let ty = match inferred_type(parser, &value)? {
            Type::Tensor(tensor) => Type::tensor(extents, tensor.dtype),
            _ => Type::Shape(graph::Dims::Known(extents)),
        };
        emit(parser, graph::Value::MatchCast(value, ty), call.span)
    });
}

/// A size used to be declared by its first use, without quotes, in a bare `Tensor(…)` or in `match_shape`.
pub(super) fn declare_sizes(parser: &mut Parser<'_>, expr: &ast::Expr) {
    let Some(call) = expr.as_call_expr() else {
        return;
    };
    let sizes = match (last_name(&call.func), &call.arguments.args[..]) {
        (Some("Tensor"), [sizes, ..]) if call.func.is_name_expr() => sizes,
        (Some("match_shape"), [_, sizes]) => sizes,
        _ => return,
    };
    let names = crate::script::node::elements(sizes).unwrap_or(std::slice::from_ref(sizes));
    for name in names
        .iter()
        .filter_map(ast::Expr::as_name_expr)
        .map(|name| name.id.as_str())
    {
        if name == "_" {
            parser.define(name, Value::Path(ANY_SIZE.into()));
        } else if parser.variables.get(name).is_none() && !sizes.is_name_expr() {
            let size = parser.symbol(name, DType::I64);
            parser.define(name, size.expr());
        }
    }
}

/// Rewrites `R.call_tir(kernel, args, shape, dtype=…)` as today's call.
///
/// With a string for its kernel, that is `R.call_dps_packed`, whose value this gives.
pub(super) fn call_tir(parser: &mut Parser<'_>, call: &mut Arguments) -> Result<Option<Value>> {
    let is_dtype = |operand: &mut Operand| matches!(operand.value, Value::Str(_));
    let dtype = match call.take("dtype") {
        None if call.positional.len() == 4 => call.positional.pop_if(is_dtype),
        given => given,
    };
    if let Some(dtype) = dtype
        && let Some(shape) = call.take("shape").or_else(|| call.positional.pop())
    {
        let mut tensor = |shape: &Operand, dtype: &Operand| {
            parser.call_named(
                "R.Tensor",
                Arguments::new(vec![shape.clone(), dtype.clone()], shape.span),
            )
        };
        let result = match &dtype.value {
            Value::Tuple(_) => {
                let (shapes, dtypes) = (shape.items()?, dtype.items()?);
                Value::tuple(
                    shapes
                        .iter()
                        .zip(&dtypes)
                        .map(|(shape, dtype)| tensor(shape, dtype))
                        .collect::<Result<Vec<_>>>()?,
                )
            }
            _ => tensor(&shape, &dtype)?,
        };
        call.keywords.push(("out_ty".into(), shape.with(result)));
    }
    let is_external = call
        .positional
        .first()
        .is_some_and(|kernel| match &kernel.value {
            Value::Atom(atom) => matches!(**atom, Atom::Extern(_)),
            other => matches!(other, Value::Str(_)),
        });
    if !is_external {
        return Ok(None);
    }
    parser
        .call_named("R.call_dps_packed", call.clone())
        .map(Some)
}

//! Relax's classes as Python uses them outside TVMScript: `relax.Var`, `relax.Function` and the like.

use tirlab_ir::graph::{self, Atom, Dims, Param, TensorType, Type, Var};
use tirlab_ir::{Attr, Attrs, DType};
use tirlab_source::{Result, Span, unsupported};

use super::bindings::{atom, builder, emit};
use super::block_builder::{Header, parameters};
use super::types;
use crate::script::unbound::{Bindings, unbound_body};
use crate::script::{Arguments, Dialects, Operand, Parser, Value, program};

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_family(
        "R",
        ["Var", "DataflowVar"],
        "A parameter for a `BlockBuilder`: (name, type).",
        variable,
    );
    dialects.register_function(
        "R.DynTensorType",
        "The type of a tensor, in early releases: (ndim, dtype).",
        |_, call| {
            let [rank, dtype] = call.bind(0, ["ndim", "dtype"])?;
            let rank = rank.int().ok().and_then(|rank| usize::try_from(rank).ok());
            let dims = rank
                .filter(|rank| *rank <= tirlab_source::limits::RANK)
                .map_or(Dims::Unknown, Dims::Rank);
            Ok(Type::from(TensorType::new(dims, dtype.dtype_or(DType::F32)?)).into())
        },
    );
    dialects.register_function(
        "R.Call",
        "A call of an operator or a function: (op, args).",
        generic_call,
    );
    dialects.register_function(
        "R.If",
        "One of two expressions: (cond, true_branch, false_branch).",
        |parser, call| {
            let [condition, then, otherwise] =
                call.bind(3, ["cond", "true_branch", "false_branch"])?;
            let (then, otherwise) = (
                unbound_body(atom(parser, &then)?),
                unbound_body(atom(parser, &otherwise)?),
            );
            let condition = atom(parser, &condition)?;
            emit(
                parser,
                graph::Value::If {
                    condition,
                    then,
                    otherwise,
                },
                call.span,
            )
        },
    );
    dialects.register_function(
        "R.Function",
        "A function that gives an expression: (params, body).",
        |parser, mut call| {
            call.ignore(&["ret_struct_info", "ret_ty"]);
            let [params, body, _, pure, attrs] =
                call.bind(2, ["params", "body", "ret_ty", "is_pure", "attrs"])?;
            let header = Header {
                name: "main".into(),
                params: Some(parameters(parser, &params)?),
                attrs: attrs.attrs().unwrap_or_else(|_| Attrs::new()),
                pure: pure.given().is_none() || pure.flag()?,
                private: false,
                span: call.span,
            };
            let result = atom(parser, &body)?;
            let function = header.function(parser, &result, Bindings::default())?;
            Ok(program::function(
                parser,
                "main",
                function.into(),
                call.span,
            ))
        },
    );
}

/// `relax.Call(Op.get("relax.exp"), [x])`. Attributes would be objects of TVM's own, so there can be none.
fn generic_call(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [callee, args, attrs, types] = call.bind(2, ["op", "args", "attrs", "sinfo_args"])?;
    if let Some(extra) = attrs.given().or(types.given()) {
        unsupported!(extra.span, "`relax.Call` with attributes or types");
    }
    let arguments = Arguments::new(args.items()?, call.span);
    if let Ok(Attr::Call { name, args, .. }) = callee.attr()
        && &*name == "I.Op.get"
        && let Some(operator) = args
            .first()
            .and_then(|it| it.as_str()?.strip_prefix("relax."))
    {
        return parser.call_named(&format!("R.{operator}"), arguments);
    }
    parser.call(&callee, arguments)
}

/// A variable of this type, which can be a function's parameter.
pub(super) fn new_parameter(parser: &mut Parser<'_>, name: &str, ty: Type, span: Span) -> Param {
    let param = Param {
        var: Var::new(name),
        declared: Some(ty.clone()),
        span,
    };
    builder(parser).declared.insert(param.var.clone(), ty);
    builder(parser)
        .variables
        .insert(param.var.clone(), param.clone());
    param
}

/// `relax.Var(name, type)`, which early releases wrote as `relax.Var(name, shape, DynTensorType(…))`.
fn variable(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    for (keyword, _) in &mut call.keywords {
        if matches!(&**keyword, "struct_info" | "shape_annotation") {
            *keyword = "ty".into();
        }
    }
    let [name, ty, early] = call.bind(1, ["name_hint", "ty", "type_annotation"])?;
    let ty = match early
        .given()
        .map(|early| types::type_of(parser, early))
        .transpose()?
    {
        Some(Type::Tensor(tensor)) if ty.given().is_some() => {
            Type::tensor(types::extents(parser, &ty)?, tensor.dtype)
        }
        Some(other) => other,
        None => ty
            .given()
            .map_or(Ok(Type::Any), |ty: &Operand| types::type_of(parser, ty))?,
    };
    Ok(Atom::from(new_parameter(parser, &name.string()?, ty, call.span).var).into())
}

//! Scalar parameters that serve as symbolic sizes: `n: T.int64`, and formerly `x: R.Prim(value="n")`.
//!
//! In the graph only a shape binds a size. So where a function needs it, the scalar is stored in a tensor, made
//! into a shape and matched.

use super::bindings::builder;
use crate::script::{Parser, ir};
use tirlab_ir::graph::{Atom, Binding, Call, CallTir, Dims, Function, Type, Value, Var};
use tirlab_ir::tir::{self, Buffer, Expr, PrimFunc, Stmt};
use tirlab_ir::{Attrs, DType, Name, Set};
use tirlab_source::Span;

pub(super) struct ScalarSize {
    parameter: Var,
    size: tir::Var,
    span: Span,
}

/// Gives a parameter, whose type has just been read, its symbolic size if it has one.
pub(super) fn declare(
    parser: &mut Parser<'_>,
    parameter: &Var,
    ty: &Type,
    span: Span,
) -> Option<ScalarSize> {
    let stated = builder(parser).stated_value.take();
    if *ty != Type::Prim(DType::I64) {
        return None;
    }
    let size = match stated {
        Some(value) => value.as_var()?.clone(),
        None => parser.symbol(parameter.name(), DType::I64),
    };
    if size.name() == parameter.name() {
        parser.define(size.name(), size.expr());
        builder(parser)
            .scalars
            .insert(size.clone(), parameter.clone());
    }
    Some(ScalarSize {
        parameter: parameter.clone(),
        size,
        span,
    })
}

/// Starts the body by binding each of the sizes that it uses.
pub(super) fn bind_used(
    parser: &mut Parser<'_>,
    function: &mut Function,
    scalars: Vec<ScalarSize>,
) {
    if scalars.is_empty() {
        return;
    }
    let (used, mut prologue) = (used_sizes(function), Vec::new());
    for ScalarSize {
        parameter,
        size,
        span,
    } in scalars
        .into_iter()
        .filter(|scalar| used.contains(&scalar.size))
    {
        let kernel = store_kernel(parser, span);
        let mut push = |suffix: &str, value: Value| {
            let var = Var::new(format!("{}_{suffix}", size.name()));
            prologue.push(Binding {
                dataflow: false,
                ..Binding::new(var.clone(), value, span)
            });
            Atom::from(var)
        };
        let stored = CallTir::new(
            kernel,
            vec![parameter.into()],
            Type::tensor(vec![Expr::i64(1)], DType::I64),
        );
        let tensor = push("tensor", stored.into());
        let shape = push(
            "shape",
            Call::relax("tensor_to_shape", vec![tensor], Attrs::new()).into(),
        );
        push(
            "bound",
            Value::MatchCast(shape, Type::Shape(Dims::Known(vec![size.expr()]))),
        );
    }
    function.body.bindings.splice(..0, prologue);
}

fn used_sizes(function: &Function) -> Set<tir::Var> {
    let mut used: Set<tir::Var> = function.returns.iter().flat_map(Type::symbols).collect();
    function.body.for_each_atom(&mut |atom| match atom {
        Atom::Shape(extents) => used.extend(extents.iter().flat_map(Expr::vars)),
        Atom::Prim(value) => used.extend(value.vars()),
        _ => {}
    });
    function.body.walk(&mut |binding| {
        let stated = match &binding.value {
            Value::MatchCast(_, ty) | Value::CallTir(CallTir { result: ty, .. }) => {
                std::slice::from_ref(ty)
            }
            Value::Call(call) => &call.type_args,
            _ => &[],
        };
        used.extend(
            stated
                .iter()
                .chain(&binding.declared)
                .flat_map(Type::symbols),
        );
    });
    // What the shape of a tensor binds needs nothing more.
    let declared = function
        .params
        .iter()
        .filter_map(|param| param.declared.as_ref());
    for size in declared.flat_map(Type::extents).filter_map(Expr::as_var) {
        used.remove(size);
    }
    used
}

fn store_kernel(parser: &mut Parser<'_>, span: Span) -> Name {
    let (value, out) = (
        tir::Var::new("value", DType::I64),
        Buffer::new("out", DType::I64, vec![Expr::i64(1)]),
    );
    let body = Stmt::store(&out, vec![Expr::i64(0)], value.expr(), span);
    let kernel = PrimFunc::new(
        vec![tir::Param::Scalar(value), tir::Param::Buffer(out)],
        body,
        span,
    );
    ir::add_helper(
        parser,
        "scalar_to_tensor",
        PrimFunc {
            private: true,
            ..kernel
        }
        .into(),
    )
}

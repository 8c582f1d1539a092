//! The `relax` dialect: `@R.function` and the names under `R.`.

mod bindings;
mod block_builder;
mod calls;
mod classic;
mod early;
mod expressions;
mod function;
mod inference;
mod link;
mod nn;
mod operators;
mod sizes;
mod statements;
mod types;
mod values;

use super::dispatch::{Function, Passing};
use super::{Dialects, closure};
use tirlab_ops as ops;

pub(super) use inference::inferred_type;

const TOKEN: &str = "relax";

pub(super) fn register(dialects: &mut Dialects) {
    let modules = [
        "tvm.script.relax",
        "tvm.script.parser.relax",
        "tvm.script.ir_builder.relax",
        "tvm.relax",
        "R.op",
        "R.expr",
        "relax",
    ];
    modules
        .into_iter()
        .for_each(|alias| dialects.register_alias(alias, "R"));
    dialects.register_namespace("R", Some(calls::call_operator));
    // These hold no operators.
    for module in ["R.analysis", "R.backend", "R.frontend", "R.testing"] {
        let unknown = Function::new(Passing::Unknown, |parser, call| {
            Err(parser.unknown_function(&call))
        });
        dialects.define_namespace(module, Some(unknown));
    }
    dialects.register_decorator("R.function", TOKEN);
    dialects.register_decorator("R.macro", closure::MACRO_TOKEN);

    function::register(dialects);
    statements::register(dialects);
    types::register(dialects);
    values::register(dialects);
    calls::register(dialects);
    operators::register(dialects);
    early::register(dialects);
    expressions::register(dialects);
    block_builder::register(dialects);
    nn::register(dialects);
}

pub(super) fn operator_names() -> impl Iterator<Item = (String, &'static str)> {
    ops::all().map(|op| {
        (
            format!("R.{}", op.name),
            op.doc.lines().next().unwrap_or_default(),
        )
    })
}

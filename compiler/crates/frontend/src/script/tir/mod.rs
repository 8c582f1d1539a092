//! The `tir` dialect: `@T.prim_func` and the names under `T.`.

mod assignment;
mod blocks;
mod buffers;
mod control;
mod descriptions;
mod frames;
mod function;
mod gpu;
mod indexing;
mod loops;
mod math;
mod opaque;
mod operators;
mod scalars;

pub(super) use descriptions::target_named;
pub(super) use indexing::vector_load;
pub(crate) use math::{fixed_point_product, round_ties_away};
pub(super) use opaque::index_map;
pub(super) use scalars::converted;

use super::{Dialects, closure, ir};

const TOKEN: &str = "tir";

pub(super) fn register(dialects: &mut Dialects) {
    let modules = [
        "tvm.script.tir",
        "tvm.script.tirx",
        "tvm.script.parser.tir",
        "tvm.script.parser.tirx",
        "tvm.script.ir_builder.tir",
        "tvm.script.ir_builder.tirx",
        "tvm.tir",
        "tvm.tirx",
        "T.op",
        "T.expr",
        "T.generic",
        "Tx",
        "tir",
        "tirx",
    ];
    modules
        .into_iter()
        .for_each(|alias| dialects.register_alias(alias, "T"));
    dialects.register_namespace("T", Some(scalars::call_unlisted));
    dialects.register_decorator("T.prim_func", TOKEN);
    dialects.register_decorator("T.macro", closure::MACRO_TOKEN);
    dialects.register_decorator("T.inline", closure::INLINE_TOKEN);
    dialects.register_function(
        "T.meta_var",
        "Names a value while parsing, with no variable in the IR.",
        ir::meta_var,
    );

    function::register(dialects);
    assignment::register(dialects);
    control::register(dialects);
    loops::register(dialects);
    blocks::register(dialects);
    buffers::register(dialects);
    indexing::register(dialects);
    operators::register(dialects);
    scalars::register(dialects);
    math::register(dialects);
    gpu::register(dialects);
    opaque::register(dialects);
    descriptions::register(dialects);
}

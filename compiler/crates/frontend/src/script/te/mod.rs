//! The `te` dialect: tensor expressions, their schedules, and `te.create_prim_func`.

mod compute;
mod intrinsic;
mod ir_builder;
mod kernel;
mod reduce;
mod schedule;
mod stage;
mod tensor;
mod tuning;

use tirlab_ir::Map;
use tirlab_ir::tir::{Range, Var};

pub(super) use self::kernel::{TeCall, call_te};
pub(super) use self::reduce::reduce_call;
pub(super) use self::tensor::{
    TENSOR, add_operation, note_latest, shape_of, tensor_of, tensor_value,
};
use super::{Dialects, Parser};
use crate::te::Graph;

#[derive(Default)]
pub(super) struct State {
    pub(super) graph: Graph,
    /// The range of each axis that a script can name. An axis is its variable, so formulas can use it as it is.
    ranges: Map<Var, Range>,
    reduce_axes: tirlab_ir::Set<Var>,
    /// The tag of each thread axis, such as `threadIdx.x`.
    threads: Map<Var, tirlab_ir::Name>,
}

pub(super) fn state<'p>(parser: &'p mut Parser<'_>) -> &'p mut State {
    parser.state()
}

pub(super) fn register(dialects: &mut Dialects) {
    for alias in ["tvm.te", "te.operation", "te.tensor", "te.schedule"] {
        dialects.register_alias(alias, "te");
    }
    dialects.register_alias("tvm.runtime.const", "T.const");
    dialects.register_function("tvm.runtime.convert", "", |_, call| {
        let [value] = call.bind(1, ["value"])?;
        if value.is_number() {
            return Ok(value.expr()?.into());
        }
        Ok(value.value)
    });
    // The rest of `te` is the same as `tir`'s: `te.exp`, `te.var`, `te.if_then_else`.
    dialects.register_namespace(
        "te",
        Some(|parser, call| {
            let name = format!("T.{}", call.member());
            parser.call_named(&name, call)
        }),
    );
    tensor::register(dialects);
    compute::register(dialects);
    reduce::register(dialects);
    kernel::register(dialects);
    schedule::register(dialects);
    stage::register(dialects);
    intrinsic::register(dialects);
    ir_builder::register(dialects);
    tuning::register(dialects);
}

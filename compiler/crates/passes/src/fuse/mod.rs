//! Fusion: [`FuseOps`](group) chooses the groups, and [`FuseTIR`](merge) makes one kernel of each.
//!
//! Both judge a kernel by its [stages](stage) alone, as the automatic scheduler does.

mod chain;
mod estimate;
mod group;
mod merge;
mod outline;
mod primitive;
mod role;
mod stage;
mod weights;

pub(crate) use estimate::{LONG_AXIS, likely_bytes, likely_shape};
pub(crate) use outline::{Outline, is_left_as_written, stages};
pub(crate) use role::{ANCHOR_PATTERN, PATTERN_KEY, bind_sizes};
pub(crate) use stage::{Access, Axis, Stage, perfect_nest};
pub(crate) use weights::computed_from_constants;

use super::Pass;

/// The passes that fuse kernels, in order.
pub const PASSES: &[Pass] = &[
    Pass::on_module(
        "FuseOps",
        "Groups the kernels that can share one pass over memory",
        group::fuse_ops,
    )
    .looking_for("a `call_tir` whose result only feeds other unscheduled kernels"),
    Pass::on_module(
        "FuseTIR",
        "Merges each group into one kernel",
        merge::fuse_tir,
    )
    .looking_for("`Primitive` functions, which `FuseOps` makes"),
];

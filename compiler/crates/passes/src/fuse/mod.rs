//! Fusion: [`FuseOps`](group) chooses the groups, and [`FuseTIR`](merge) makes one kernel of each.

mod chain;
mod group;
mod merge;
mod role;
mod stage;

pub(crate) use role::{ANCHOR_PATTERN, PATTERN_KEY};
pub(crate) use stage::{Access, Axis, innermost, is_left_as_written, likely_bytes};
pub use stage::{Outline, Stage, stages};

use super::Pass;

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

//! Tensor expressions: graphs of formulas, and the two ways to turn one into a kernel.
//!
//! [`Graph::prim_func`] gives blocks, for TensorIR's schedules. A [`Schedule`] gives plain loops, as TVM's `te`
//! schedules did up to 0.19. Nothing here knows Python: `script::te` is the layer that does.

mod blocks;
mod graph;
mod lower;
mod nest;
mod operators;
mod rewrite;
mod schedule;
mod tensorize;

pub(crate) use graph::{
    Axis, Body, Compute, Graph, Operation, Reducer, Reduction, Scan, unraveled,
};
pub(crate) use schedule::{Factor, Place, Schedule, Stage};
pub(crate) use tensorize::Intrinsic;

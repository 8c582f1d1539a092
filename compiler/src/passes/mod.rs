//! The passes. Each is a documented function, and a [`Pass`] that names it.

pub(crate) mod autoschedule;
mod context;
pub(crate) mod front;
pub(crate) mod fuse;
pub(crate) mod graph;
pub(crate) mod layout;
pub(crate) mod partition;
mod pass;
pub(crate) mod tir;

pub use context::{Context, Machine, Remark};
pub use pass::Pass;

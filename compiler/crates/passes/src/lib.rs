//! The passes. Each is a documented function, and a [`Pass`] that names it.

pub mod autoschedule;
mod context;
pub mod front;
pub mod fuse;
pub mod graph;
pub mod layout;
pub mod partition;
mod pass;
pub mod tir;

pub use context::{Context, Remark};
pub use pass::Pass;
pub use tirlab_ir::Machine;

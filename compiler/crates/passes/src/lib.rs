//! The passes. Each is a documented function, and a [`Pass`] that names it.

#![warn(missing_docs)]

mod arguments;
pub mod autoschedule;
pub mod catalogue;
mod context;
pub mod front;
pub mod fuse;
pub mod gpu;
pub mod graph;
pub mod layout;
pub mod partition;
mod pass;
mod reference;
pub mod tir;
pub mod tvm;

pub use arguments::{Parameter, ParameterKind, settings};
pub use context::{Context, Remark};
pub use pass::{Fidelity, Pass};
pub use reference::reference;
pub use tirlab_ir::Machine;

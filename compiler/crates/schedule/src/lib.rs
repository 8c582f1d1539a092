//! Schedule primitives, with TVM's names and meaning: rewrites of a kernel's loops that keep its answer.
//!
//! Each primitive checks its preconditions from accesses derived from the body. One that is refused
//! names the rule and leaves the kernel as it was. The order of a floating-point reduction may change.
//!
//! A [`Schedule`] works on one kernel from Rust. A [`Trace`] is a schedule as text gave it, and applies to a module.

#![warn(missing_docs)]

mod blockize;
mod cache;
mod declared;
mod dependence;
mod epilogue;
mod index_map;
mod inline;
mod instances;
mod layout;
mod local_caches;
mod loops;
mod marks;
mod merge;
mod motion;
mod pad;
mod queries;
mod reduction;
mod reindex;
mod replay;
mod retype;
mod reverse_motion;
mod rfactor;
mod rolling;
mod scope;
mod split_padding;
mod state;
mod tensorize;
mod tile;
mod trace;
mod tree;
mod wmma;

pub use index_map::IndexMap;
pub use layout::BufferIndex;
pub use replay::Replay;
pub use replay::signatures::primitives;
pub use state::{BlockRef, LoopRef, NodeRef, Schedule};
pub use tensorize::TensorIntrin;
pub use trace::{Argument, Call, Instruction, Step, Trace};

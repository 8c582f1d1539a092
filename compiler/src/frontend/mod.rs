//! Front ends: from the bytes that a user gave to a module, and whatever stood beside it.

pub(crate) mod backend;
pub(crate) mod metadata;
pub(crate) mod onnx;
mod paste;
mod read;
mod reading;
pub(crate) mod relay;
pub mod script;
pub(crate) mod trace;
mod tree;

pub use read::read;
pub use reading::{Candidate, ExternalData, Language, Program, ReadOptions, Reading};
pub use tree::SyntaxNode;

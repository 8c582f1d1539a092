//! Front ends: from the bytes that a user gave to a module, and whatever stood beside it.

#![warn(missing_docs)]

pub mod backend;
mod database;
mod decode;
pub mod metadata;
mod notebook;
pub mod onnx;
mod pass_call;
mod paste;
mod primfn;
mod read;
mod reading;
pub mod relay;
pub mod script;
mod te;
mod text;
mod tree;

pub use database::is_database;
pub use decode::decode;
pub use notebook::notebook_script;
pub use pass_call::read_pass_call;
pub use read::read;
pub use reading::{
    Candidate, ExternalData, Language, Parameter, ParameterOrigin, Prepare, Program, ReadOptions,
    Reading, ScriptStep,
};
pub use tree::SyntaxNode;

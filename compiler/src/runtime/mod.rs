//! Running generated code in this process, and writing it out as libraries.

pub(crate) mod aot;
mod c_compiler;
mod code_memory;
pub(crate) mod native;
pub(crate) mod processor;
#[cfg(feature = "wasm-engine")]
pub(crate) mod wasm_engine;

//! Running generated code in this process, and writing it out as libraries.

pub(crate) mod aot;
pub(crate) mod native;
#[cfg(feature = "wasm-engine")]
pub(crate) mod wasm_engine;

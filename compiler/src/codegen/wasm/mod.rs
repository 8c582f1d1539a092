//! The wasm code generator.

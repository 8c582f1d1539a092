//! wasm_engine.

//! Code generation: graph functions and TIR become one low-level IR, which each back end emits.

pub mod c;
pub mod lir;
pub mod lower;
pub mod wasm;
pub mod wide;
pub mod x86;

//! Code generation: graph functions and TIR become one low-level IR, which each back end emits.

pub(crate) mod c;
pub(crate) mod lir;
pub(crate) mod lower;
pub(crate) mod wasm;
pub(crate) mod wide;
pub(crate) mod x86;

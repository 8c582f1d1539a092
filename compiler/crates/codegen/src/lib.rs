//! Code generation: graph functions and TIR become one low-level IR, which each generator emits.

pub mod c;
pub mod cranelift;
pub mod gpu;
mod instruction_set;
mod line;
pub mod lir;
pub mod lower;
pub mod wasm;
mod wide;

pub use instruction_set::{Architecture, InstructionSet};
pub use line::Line;

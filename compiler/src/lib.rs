//! tirlab reads TVMScript, Relay text and ONNX, keeps every stage of compiling them, and runs the result.
//!
//! The modules follow the compiler's flow, and each imports only from those before it:
//! `source`, `ir`, `arith`, `infer`, `ops`, `interp`, `pattern`, `schedule`, `frontend`, `passes`,
//! `codegen`, `target`, `runtime`, `pipeline`, `exchange`, `triage`, `view`, `cli`.

// Parts that only the command or the native runtime call are unused without them. The full build finds real dead code.
#![cfg_attr(
    not(all(feature = "cli", feature = "wasm-engine")),
    allow(dead_code, unused_imports)
)]

mod arith;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod codegen;
pub mod exchange;
pub mod frontend;
pub mod infer;
mod interp;
pub mod ir;
pub mod ops;
pub mod passes;
pub mod pattern;
pub mod pipeline;
#[cfg(feature = "native")]
mod runtime;
pub mod schedule;
pub mod source;
pub mod target;
pub mod triage;
#[doc(hidden)]
pub mod view;

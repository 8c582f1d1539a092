//! The playground: a Yew page, and the worker that runs the compiler for it.

#![cfg(target_arch = "wasm32")]

pub mod page;
pub mod protocol;
pub mod worker;

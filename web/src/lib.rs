//! The playground: a Yew page, and the workers that run the compiler for it.

#![cfg(target_arch = "wasm32")]

pub mod page;
pub mod protocol;
pub mod worker;

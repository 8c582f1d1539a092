//! Backends that plug in, after TVM's Universal Modular Accelerator interface. `docs/backends.md` is the tutorial.

mod backend;
mod builtin;
mod declared;
mod registry;
mod resolved;

pub use backend::{Backend, CodeGenerator, Phase};
#[cfg(feature = "cli")]
pub(crate) use builtin::WIDEST;
pub(crate) use builtin::{WASM, WIDE, X86_64};
pub use registry::Registry;
pub(crate) use resolved::Target;

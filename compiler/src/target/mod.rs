//! Backends that plug in, after TVM's Universal Modular Accelerator interface. `docs/backends.md` is the tutorial.

mod artifact;
mod backend;
mod builtin;
mod declared;
mod generator;
mod registry;
mod resolved;

pub use artifact::{Artifact, BuiltFile};
pub(crate) use artifact::{Callable, Code, MachineCode};
pub use backend::{Backend, Phase};
pub use builtin::target_for_listing;
pub(crate) use builtin::{LIR, WASM, portable, target_for};
pub use generator::{CodeGenerator, CodeKind, Generator, Purpose, Request};
pub use registry::Registry;
pub(crate) use resolved::Target;
pub use tirlab_codegen::{Architecture, Line};

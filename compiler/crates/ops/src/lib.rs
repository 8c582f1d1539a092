//! The operators. Each is defined once, in `relax`, by one function that gives both its type and its kernel.

#![warn(missing_docs)]

mod arguments;
mod builder;
mod compute;
mod context;
mod definition;
mod legalize;
mod reference;
mod relax;
pub mod relay;
mod rule;
mod typing;

pub use arguments::{Argument, bind_arguments};
pub use builder::Builder;
pub use context::decide;
pub use definition::{all, attribute, find};
pub use legalize::legalize;
pub use reference::reference;
pub use rule::RelaxRule;
pub use typing::infer_call;

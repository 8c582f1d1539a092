//! The operators. Each is defined once, in `relax`, by one function that gives both its type and its kernel.

mod arguments;
mod builder;
mod compute;
mod context;
mod definition;
mod legalize;
mod reference;
mod relax;
pub(crate) mod relay;
mod rule;
mod typing;

pub(crate) use arguments::{Argument, bind_arguments};
pub(crate) use builder::Builder;
pub(crate) use context::decide;
pub(crate) use definition::{all, attribute, find};
pub(crate) use legalize::legalize;
pub use reference::reference;
pub use rule::RelaxRule;
pub(crate) use typing::infer_call;

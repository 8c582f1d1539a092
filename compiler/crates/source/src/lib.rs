//! Where things come from and what went wrong with them: spans, diagnostics and limits.

#![warn(missing_docs)]

mod cancellation;
mod diagnostic;
mod file;
mod host;
pub mod limits;
mod span;
mod stack;
mod suggest;

pub use cancellation::Cancellation;
pub use diagnostic::{Diagnostic, DiagnosticKind, Diagnostics, Result, Setting};
pub use file::{Position, SourceFile};
pub use host::{Host, SerialHost, parallel_map};
pub use span::Span;
pub use stack::{STACK_BYTES, with_deep_stack, with_room_for_a_level};
pub(crate) use suggest::closest;

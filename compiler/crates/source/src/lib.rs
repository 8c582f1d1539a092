//! Where things come from and what went wrong with them: spans, diagnostics and limits.

mod diagnostic;
mod file;
mod host;
pub mod limits;
mod span;
mod suggest;

pub use diagnostic::{Diagnostic, DiagnosticKind, Diagnostics, Result};
pub use file::{Position, SourceFile};
pub use host::parallel_map;
pub use host::{Host, SerialHost};
pub use span::Span;
pub(crate) use suggest::closest;

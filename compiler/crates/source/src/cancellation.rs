use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Diagnostic, DiagnosticKind, Result, Span};

/// A flag by which one thread stops the work of another. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// A flag that is not yet set.
    pub fn new() -> Cancellation {
        Cancellation::default()
    }

    /// Makes work that watches this flag end soon, with an error of the kind [`DiagnosticKind::Cancelled`].
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Clears the flag, so that what watches it can be used again.
    pub fn reset(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    /// Whether the flag is set.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Fails if the flag is set.
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled() {
            return Err(Diagnostic::new(
                DiagnosticKind::Cancelled,
                Span::NONE,
                "the work was cancelled",
            ));
        }
        Ok(())
    }

    /// The flag itself, for generated code to read.
    #[doc(hidden)]
    pub fn flag(&self) -> &AtomicBool {
        &self.0
    }
}

//! tirlab's diagnostics as Python's exceptions and warnings.

use pyo3::prelude::*;
use tirlab::pipeline::Compilation;
use tirlab::source::{Diagnostic, DiagnosticKind, Setting, SourceFile};

pub(crate) type Outcome<T> = Result<T, Failure>;

/// An error, with the text that it points into.
pub(crate) struct Failure {
    source: SourceFile,
    error: Diagnostic,
}

impl Failure {
    pub(crate) fn is_cancellation(&self) -> bool {
        self.error.kind() == DiagnosticKind::Cancelled
    }

    fn to_exception(&self, py: Python<'_>) -> PyResult<PyErr> {
        let span = self.error.span();
        let place = (!span.is_none()).then(|| self.source.position(span.start));
        let arguments = (
            self.source.render(&with_argument(&self.error), false),
            self.error.kind().name(),
            self.error.message(),
            place.map(|place| (self.source.name(), place.line, place.column)),
        );
        let class = py.import("tirlab._errors")?.getattr("Error")?;
        Ok(PyErr::from_value(class.call1(arguments)?))
    }
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Failure {
        let source = SourceFile::default();
        Failure { source, error }
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        Python::attach(|py| failure.to_exception(py).unwrap_or_else(|error| error))
    }
}

/// Gives an error the text that its span points into.
pub(crate) trait Locate<T> {
    fn within(self, source: &SourceFile) -> Outcome<T>;
}

impl<T> Locate<T> for Result<T, Diagnostic> {
    fn within(self, source: &SourceFile) -> Outcome<T> {
        self.map_err(|error| Failure {
            source: source.clone(),
            error,
        })
    }
}

/// The diagnostic, with the keyword argument that gets past it.
fn with_argument(diagnostic: &Diagnostic) -> Diagnostic {
    let help = match diagnostic.setting() {
        Some(Setting::Define) => "`define={name: value}` gives it a value",
        Some(Setting::Entry) => "`entry=` names the function to run",
        Some(Setting::MaxMemory) => "`max_memory=` raises the limit",
        Some(Setting::RandomConstants) => {
            "`random_constants=True` runs the program with seeded values"
        }
        _ => return diagnostic.clone(),
    };
    diagnostic.clone().with_help(help)
}

/// The compilation's warnings, as the command shows them.
pub(crate) fn warnings(compilation: &Compilation) -> Vec<String> {
    let warnings = compilation
        .diagnostics()
        .iter()
        .filter(|found| !found.is_error());
    warnings
        .map(|warning| compilation.source().render(warning, false))
        .collect()
}

use std::fmt;

use super::{Span, closest};

/// A value, or the problem that stood in its way.
pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Who is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DiagnosticKind {
    /// The program or its inputs break a rule.
    Invalid,
    /// The program is valid, but tirlab lacks the construct.
    Unsupported,
    /// The program is past one of the stated [`limits`](super::limits).
    Limit,
    /// The program stopped while running.
    Trap,
    /// tirlab itself is at fault.
    Bug,
    /// Work goes on, but the user should know.
    Warning,
    /// A [`Cancellation`](super::Cancellation) stopped the work.
    Cancelled,
}

impl DiagnosticKind {
    /// Its name in lower case, as JSON and Python give it.
    pub fn name(self) -> &'static str {
        match self {
            DiagnosticKind::Invalid => "invalid",
            DiagnosticKind::Unsupported => "unsupported",
            DiagnosticKind::Limit => "limit",
            DiagnosticKind::Trap => "trap",
            DiagnosticKind::Bug => "bug",
            DiagnosticKind::Warning => "warning",
            DiagnosticKind::Cancelled => "cancelled",
        }
    }
}

/// A choice of the user's that gets past an error. The command and the page each have their own name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    /// The values of a kernel factory's parameters, and of names that the text leaves undefined.
    Define,
    /// Which function runs.
    Entry,
    /// The arrays that the entry function is given, or the sizes of generated ones.
    Inputs,
    /// The memory that a program may hold.
    MaxMemory,
    /// Which passes run.
    Passes,
    /// Whether omitted constants get seeded values.
    RandomConstants,
}

/// One problem: its place, the values that disagree and, where there is one, a way out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diagnostic(Box<Details>);

// Boxed so that a `Result` on a hot path stays small.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Details {
    kind: DiagnosticKind,
    span: Span,
    message: String,
    labels: Vec<(Span, String)>,
    help: Vec<String>,
    setting: Option<Setting>,
}

impl Diagnostic {
    /// A diagnostic of any kind.
    pub fn new(kind: DiagnosticKind, span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic(Box::new(Details {
            kind,
            span,
            message: message.into(),
            labels: Vec::new(),
            help: Vec::new(),
            setting: None,
        }))
    }

    /// The program or its inputs break a rule.
    pub fn invalid(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(DiagnosticKind::Invalid, span, message)
    }

    /// Reads "`what` is not supported".
    pub fn unsupported(span: Span, what: impl fmt::Display) -> Diagnostic {
        Diagnostic::new(
            DiagnosticKind::Unsupported,
            span,
            format!("{what} is not supported"),
        )
    }

    /// The program is past a limit.
    pub fn limit(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(DiagnosticKind::Limit, span, message)
    }

    /// The program stopped while running.
    pub fn trap(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(DiagnosticKind::Trap, span, message)
    }

    /// tirlab itself is at fault.
    pub fn bug(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(DiagnosticKind::Bug, span, message)
    }

    /// Work goes on, but the user should know.
    pub fn warning(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(DiagnosticKind::Warning, span, message)
    }

    /// Writes `text` under `span`, which may be the diagnostic's own or a second place.
    pub fn with_label(mut self, span: Span, text: impl Into<String>) -> Diagnostic {
        if !span.is_none() {
            self.0.labels.push((span, text.into()));
        }
        self
    }

    /// Adds a line that says what to do.
    pub fn with_help(mut self, text: impl Into<String>) -> Diagnostic {
        self.0.help.push(text.into());
        self
    }

    /// Adds "did you mean" if one of `known` is close to `given`.
    pub fn with_suggestion<S: AsRef<str>>(
        self,
        given: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Diagnostic {
        match closest(given, known) {
            Some(name) => self.with_help(format!("did you mean `{}`?", name.as_ref())),
            None => self,
        }
    }

    /// Places a diagnostic that has no place yet.
    pub fn or_at(mut self, span: Span) -> Diagnostic {
        self.0.span = self.0.span.or(span);
        self
    }

    /// Says which setting gets past it.
    pub fn with_setting(mut self, setting: Setting) -> Diagnostic {
        self.0.setting = Some(setting);
        self
    }

    /// The same diagnostic, of another kind.
    pub fn with_kind(mut self, kind: DiagnosticKind) -> Diagnostic {
        self.0.kind = kind;
        self
    }

    /// Moves every span, for text that was cut out of a wrapper.
    pub fn map_spans(mut self, map: impl Fn(Span) -> Span) -> Diagnostic {
        self.0.span = map(self.0.span);
        for (span, _) in &mut self.0.labels {
            *span = map(*span);
        }
        self
    }

    /// Who is at fault.
    pub fn kind(&self) -> DiagnosticKind {
        self.0.kind
    }

    /// Its place in the text, or [`Span::NONE`].
    pub fn span(&self) -> Span {
        self.0.span
    }

    /// What went wrong, in one sentence.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Remarks on its own place or on others.
    pub fn labels(&self) -> &[(Span, String)] {
        &self.0.labels
    }

    /// What to do about it.
    pub fn help(&self) -> &[String] {
        &self.0.help
    }

    /// The setting that gets past it, if one does.
    pub fn setting(&self) -> Option<Setting> {
        self.0.setting
    }

    /// Whether it is anything but a warning.
    pub fn is_error(&self) -> bool {
        self.0.kind != DiagnosticKind::Warning
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Diagnostic {}

/// The errors and warnings found so far, without repeats.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    found: Vec<Diagnostic>,
}

impl Diagnostics {
    /// Past [`limits::DIAGNOSTICS`](super::limits::DIAGNOSTICS) of its severity, a diagnostic is dropped.
    pub fn push(&mut self, diagnostic: Diagnostic) {
        let alike = self
            .found
            .iter()
            .filter(|found| found.is_error() == diagnostic.is_error())
            .count();
        if alike < super::limits::DIAGNOSTICS && !self.found.contains(&diagnostic) {
            self.found.push(diagnostic);
        }
    }

    /// Keeps the error, if there is one, so that the caller can go on and find more.
    pub fn recover<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.push(error)).ok()
    }

    /// Each diagnostic, in the order that it was found.
    pub fn iter(&self) -> std::slice::Iter<'_, Diagnostic> {
        self.found.iter()
    }

    /// The first that is no warning.
    pub fn first_error(&self) -> Option<&Diagnostic> {
        self.iter().find(|found| found.is_error())
    }

    /// Whether any is no warning.
    pub fn has_errors(&self) -> bool {
        self.first_error().is_some()
    }

    /// Whether there are neither errors nor warnings.
    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    /// The first error, for callers that report only one.
    pub fn into_result(self) -> Result<()> {
        self.into_iter()
            .find(Diagnostic::is_error)
            .map_or(Ok(()), Err)
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Diagnostics {
        Diagnostics {
            found: vec![diagnostic],
        }
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, more: I) {
        more.into_iter()
            .for_each(|diagnostic| self.push(diagnostic));
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.found.into_iter()
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .iter()
                .map(Diagnostic::message)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

impl std::error::Error for Diagnostics {}

/// Returns an [`Invalid`](DiagnosticKind::Invalid) error: `bail!(span, "got {a} and {b}")`.
#[macro_export]
macro_rules! bail {
    ($span:expr, $($message:tt)+) => {
        return Err($crate::Diagnostic::invalid($span, format!($($message)+)).into())
    };
}

/// Returns "… is not supported": `unsupported!(span, "the layout {layout}")`.
#[macro_export]
macro_rules! unsupported {
    ($span:expr, $($what:tt)+) => {
        return Err($crate::Diagnostic::unsupported($span, format!($($what)+)).into())
    };
}

use tirlab_ir::Name;
use tirlab_source::Span;

/// One line of a listing, and where it came from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Line {
    /// Without a line break.
    pub text: String,
    /// The source that it was generated from.
    pub span: Span,
    /// The module's function that it was generated from.
    pub function: Option<Name>,
}

impl Line {
    /// A line that belongs to no function.
    pub fn new(text: impl Into<String>, span: Span) -> Line {
        Line {
            text: text.into(),
            span,
            function: None,
        }
    }

    /// The same line, as a part of the module's `function`.
    pub fn within(self, function: &Name) -> Line {
        Line {
            function: Some(function.clone()),
            ..self
        }
    }
}

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Diagnostic, DiagnosticKind, Span};

/// A place in a text. Both numbers start at 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

/// The text that spans point into. For an ONNX model it is a listing with one line for each node.
#[derive(Clone, Debug, Default)]
pub struct SourceFile {
    name: String,
    text: Arc<str>,
    line_starts: OnceLock<Vec<usize>>,
    /// The lines of the file that come before `text`.
    lines_before: usize,
}

impl SourceFile {
    /// A text, with the name that errors show.
    pub fn new(name: impl Into<String>, text: impl Into<Arc<str>>) -> SourceFile {
        SourceFile {
            name: name.into(),
            text: text.into(),
            line_starts: OnceLock::new(),
            lines_before: 0,
        }
    }

    /// For a text that is one part of a log: errors are shown with the log's line numbers.
    pub fn starting_after_line(self, lines_before: usize) -> SourceFile {
        SourceFile {
            lines_before,
            ..self
        }
    }

    /// The name that errors show.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            std::iter::once(0)
                .chain(self.text.match_indices('\n').map(|(offset, _)| offset + 1))
                .collect()
        })
    }

    /// The line and column of a byte offset.
    pub fn position(&self, offset: u32) -> Position {
        let offset = self.text.floor_char_boundary(offset as usize);
        let line = self.line_starts().partition_point(|start| *start <= offset);
        Position {
            line,
            column: self.text[self.line_starts()[line - 1]..offset]
                .chars()
                .count()
                + 1,
        }
    }

    /// The diagnostic as a terminal shows it: `FILE:LINE:COLUMN` and the underlined source.
    pub fn render(&self, diagnostic: &Diagnostic, colour: bool) -> String {
        let level = match diagnostic.kind() {
            DiagnosticKind::Warning => Level::WARNING,
            DiagnosticKind::Bug => Level::ERROR.with_name("bug in tirlab"),
            _ => Level::ERROR,
        };
        let mut group = Group::with_title(level.primary_title(diagnostic.message()));
        if !diagnostic.span().is_none() && !self.text.is_empty() {
            group = group.element(self.snippet(diagnostic));
        } else if !self.name.is_empty() {
            group = group.element(Origin::path(self.name.as_str()));
        }
        let group = group.elements(
            diagnostic
                .help()
                .iter()
                .map(|help| Level::HELP.message(help.as_str())),
        );
        let renderer = if colour {
            Renderer::styled()
        } else {
            Renderer::plain()
        };
        renderer.render(&[group])
    }

    fn snippet<'a>(
        &'a self,
        diagnostic: &'a Diagnostic,
    ) -> Snippet<'a, annotate_snippets::Annotation<'a>> {
        let span = diagnostic.span();
        let mut marks = vec![(self.first_line_of(span), AnnotationKind::Primary, None)];
        for (place, text) in diagnostic.labels() {
            if *place == span && marks[0].2.is_none() {
                marks[0].2 = Some(text.as_str());
            } else {
                marks.push((
                    self.first_line_of(*place),
                    AnnotationKind::Context,
                    Some(text.as_str()),
                ));
            }
        }
        // Only the marked lines go to the renderer: a text may hold megabytes of constants.
        let first = marks
            .iter()
            .map(|(range, ..)| range.start)
            .min()
            .unwrap_or(0);
        let last = marks.iter().map(|(range, ..)| range.end).max().unwrap_or(0);
        let line = self.position(first as u32).line;
        let start = self.line_starts()[line - 1];
        let end = self.text[last..]
            .find('\n')
            .map_or(self.text.len(), |length| last + length);
        let marks = marks.into_iter().map(|(range, kind, text)| {
            kind.span(range.start - start..range.end - start)
                .label(text)
        });
        Snippet::source(&self.text[start..end])
            .line_start(self.lines_before + line)
            .path(self.name.as_str())
            .annotations(marks)
    }

    /// A loop or a function is underlined at its head, not through its whole body.
    fn first_line_of(&self, span: Span) -> Range<usize> {
        let start = self.text.floor_char_boundary(span.start as usize);
        let end = self.text.floor_char_boundary(span.end as usize).max(start);
        start
            ..self.text[start..end]
                .find(['\r', '\n'])
                .map_or(end, |length| start + length)
    }
}

//! The printed lines, each with its origin, until they are joined into one text.

use std::ops::Range;

use super::Printed;
use super::wrap::{Row, wrap};
use crate::Name;
use crate::graph::Var;
use tirlab_source::Span;

struct Line {
    depth: usize,
    text: String,
    span: Span,
    /// Where the operations on the line came from.
    operations: Vec<Span>,
    nodes: Vec<Var>,
}

impl Line {
    fn write(mut self, indent: usize, room: Option<usize>, printed: &mut Printed) {
        let rows = match room {
            Some(room) => wrap(&self.text, room),
            None => vec![Row {
                indent: 0,
                text: self.text,
            }],
        };
        self.operations.sort_unstable();
        self.operations.dedup();
        self.operations.retain(|span| *span != self.span);
        for row in rows {
            if !row.text.is_empty() {
                printed
                    .text
                    .extend(std::iter::repeat_n(' ', indent + row.indent));
            }
            let range = printed.text.len()..printed.text.len() + row.text.len();
            printed.text.push_str(&row.text);
            printed.text.push('\n');
            printed
                .nodes
                .extend(self.nodes.drain(..).map(|node| (range.clone(), node)));
            if !self.span.is_none() {
                printed.origins.push((range.clone(), self.span));
                let operations = self.operations.iter().take(OPERATIONS_PER_ROW);
                printed
                    .origins
                    .extend(operations.map(|span| (range.clone(), *span)));
            }
        }
    }
}

/// The places that a row names besides its statement's. With no bound, a long line that is broken into many rows
/// would take memory that grows with the square of its length.
const OPERATIONS_PER_ROW: usize = 256;

/// The columns that a line keeps for its text, however deep it is nested.
const LEAST_ROOM: usize = 32;

#[derive(Default)]
pub(super) struct Lines {
    /// Text that goes before the lines, and is known only after them.
    pub(super) preamble: String,
    /// Whether a level is two spaces, as in Relay text, and not four.
    pub(super) narrow: bool,
    /// The column at which lines are broken, if they are.
    pub(super) width: Option<usize>,
    lines: Vec<Line>,
    /// Where the operations of the line that is being put together came from.
    operations: Vec<Span>,
    depth: usize,
    functions: Vec<(Range<usize>, Name)>,
}

impl Lines {
    pub(super) fn push(&mut self, text: impl Into<String>, span: Span) {
        self.lines.push(Line {
            depth: self.depth,
            text: text.into(),
            span,
            operations: std::mem::take(&mut self.operations),
            nodes: Vec::new(),
        });
    }

    /// Records that the next line holds an operation from `span`.
    pub(super) fn mention(&mut self, span: Span) {
        if !span.is_none() {
            self.operations.push(span);
        }
    }

    /// Writes a line that no source stands for.
    pub(super) fn plain(&mut self, text: impl Into<String>) {
        self.push(text, Span::NONE);
    }

    /// Records that the last line defines `var`.
    pub(super) fn defines(&mut self, var: &Var) {
        if let Some(line) = self.lines.last_mut() {
            line.nodes.push(var.clone());
        }
    }

    /// Puts `texts` before line number `at`, at the present depth.
    pub(super) fn insert(&mut self, at: usize, texts: Vec<String>) {
        let depth = self.depth;
        self.lines.splice(
            at..at,
            texts.into_iter().map(|text| Line {
                depth,
                text,
                span: Span::NONE,
                operations: Vec::new(),
                nodes: Vec::new(),
            }),
        );
    }

    pub(super) fn count(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn indent(&mut self) {
        self.depth += 1;
    }

    pub(super) fn dedent(&mut self) {
        self.depth -= 1;
    }

    /// Records that the lines from number `first` on are the function `name`.
    pub(super) fn end_function(&mut self, first: usize, name: &Name) {
        self.functions.push((first..self.count(), name.clone()));
    }

    pub(super) fn finish(self) -> Printed {
        let mut printed = Printed {
            text: self.preamble,
            ..Printed::default()
        };
        let level = if self.narrow { 2 } else { 4 };
        let mut starts = Vec::with_capacity(self.lines.len() + 1);
        for line in self.lines {
            starts.push(printed.text.len());
            let indent = level * line.depth;
            let room = self
                .width
                .map(|width| width.saturating_sub(indent).max(LEAST_ROOM));
            line.write(indent, room, &mut printed);
        }
        starts.push(printed.text.len());
        let functions = self.functions.into_iter();
        printed.functions = functions
            .map(|(lines, name)| (starts[lines.start]..starts[lines.end], name))
            .collect();
        printed
    }
}

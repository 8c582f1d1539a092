//! The printed lines, each with its origin, until they are joined into one text.

use std::ops::Range;

use super::Printed;
use crate::Name;
use crate::graph::Var;
use tirlab_source::Span;

struct Line {
    depth: usize,
    text: String,
    span: Span,
    nodes: Vec<Var>,
}

#[derive(Default)]
pub(super) struct Lines {
    /// Text that goes before the lines, and is known only after them.
    pub(super) preamble: String,
    /// Whether a level is two spaces, as in Relay text, and not four.
    pub(super) narrow: bool,
    lines: Vec<Line>,
    depth: usize,
    functions: Vec<(Range<usize>, Name)>,
}

impl Lines {
    pub(super) fn push(&mut self, text: impl Into<String>, span: Span) {
        self.lines.push(Line {
            depth: self.depth,
            text: text.into(),
            span,
            nodes: Vec::new(),
        });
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
                nodes: vec![],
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
        let level = if self.narrow { "  " } else { "    " };
        let mut starts = Vec::with_capacity(self.lines.len() + 1);
        for line in self.lines {
            starts.push(printed.text.len());
            if !line.text.is_empty() {
                printed.text.extend(std::iter::repeat_n(level, line.depth));
            }
            let range = printed.text.len()..printed.text.len() + line.text.len();
            printed.text.push_str(&line.text);
            printed.text.push('\n');
            printed
                .nodes
                .extend(line.nodes.into_iter().map(|node| (range.clone(), node)));
            if !line.span.is_none() {
                printed.origins.push((range, line.span));
            }
        }
        starts.push(printed.text.len());
        let functions = self.functions.into_iter();
        printed.functions = functions
            .map(|(lines, name)| (starts[lines.start]..starts[lines.end], name))
            .collect();
        printed
    }
}

//! The lines of a stretch of text, without the quote marks of a reply.

use std::ops::Range;

use super::{python, relay};

#[derive(Clone)]
pub(super) struct Region {
    pub(super) range: Range<usize>,
    /// Whether it is the inside of a Python string that is not raw, so that backslashes escape.
    pub(super) escaped: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    /// The offset of the whole line.
    pub(super) line_start: usize,
    /// The offset of `text`.
    pub(super) start: usize,
    pub(super) indent: &'a str,
    /// Without white space at either end.
    pub(super) text: &'a str,
}

impl Line<'_> {
    pub(super) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub(super) fn depth(&self) -> usize {
        self.indent.chars().count()
    }
}

impl Region {
    pub(super) fn plain(range: Range<usize>) -> Region {
        Region {
            range,
            escaped: false,
        }
    }

    pub(super) fn lines<'a>(&self, text: &'a str) -> Vec<Line<'a>> {
        let pieces = self.pieces(text);
        let is_quoted_program = |piece: &Range<usize>| {
            let (marks, rest) = text[piece.clone()].split_at(quote_length(&text[piece.clone()]));
            !marks.is_empty()
                && (python::starts_program(rest.trim()) || relay::starts_program(rest.trim()))
        };
        // Otherwise a `>` that starts a line is an operator.
        let is_quoted = pieces.iter().any(is_quoted_program);
        let line = |piece: Range<usize>| {
            let whole = &text[piece.clone()];
            let unquoted = &whole[if is_quoted { quote_length(whole) } else { 0 }..];
            let (indent, rest) = unquoted.split_at(unquoted.len() - unquoted.trim_start().len());
            Line {
                line_start: piece.start,
                start: piece.end - rest.len(),
                indent,
                text: rest.trim_end(),
            }
        };
        pieces.into_iter().map(line).collect()
    }

    /// The ranges between line breaks, which in a string may be written `\n`.
    fn pieces(&self, text: &str) -> Vec<Range<usize>> {
        let (bytes, mut pieces) = (&text.as_bytes()[..self.range.end], Vec::new());
        let (mut start, mut at) = (self.range.start, self.range.start);
        while at < bytes.len() {
            let (is_break, length) = match bytes[at..] {
                [b'\r', b'\n', ..] => (true, 2),
                [b'\n' | b'\r', ..] => (true, 1),
                [b'\\', b'\r', ..] => (false, 1),
                [b'\\', next, ..] if self.escaped => (next == b'n' || next == b'\n', 2),
                _ => (false, 1),
            };
            if is_break {
                pieces.push(start..at);
                start = at + length;
            }
            at += length;
        }
        pieces.push(start..bytes.len());
        pieces
    }
}

/// The bytes of `> `, `> > ` or a Python prompt at the start of `line`.
fn quote_length(line: &str) -> usize {
    if line.starts_with("... ") || line == "..." {
        return line.len().min(4);
    }
    let prefix = &line[..line.len() - line.trim_start_matches(['>', ' ']).len()];
    prefix
        .rfind('>')
        .map_or(0, |last| (last + 2).min(prefix.len()))
}

//! The lines of a stretch of text, without their [prefixes](Prefix).

use std::ops::Range;

use super::prefix::Prefix;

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
        let wholes: Vec<&str> = pieces.iter().map(|piece| &text[piece.clone()]).collect();
        let prefix = Prefix::of(&wholes);
        // pytest lists the test's own source first, at an indentation of its own.
        let first = match prefix {
            Prefix::Failure => wholes
                .iter()
                .position(|whole| prefix.length(whole).is_some()),
            _ => None,
        };
        let line = |piece: Range<usize>| {
            let whole = &text[piece.clone()];
            let unquoted = &whole[prefix.length(whole).unwrap_or(0)..];
            let (indent, rest) = unquoted.split_at(unquoted.len() - unquoted.trim_start().len());
            Line {
                line_start: piece.start,
                start: piece.end - rest.len(),
                indent,
                text: rest.trim_end(),
            }
        };
        pieces
            .into_iter()
            .skip(first.unwrap_or(0))
            .map(line)
            .collect()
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

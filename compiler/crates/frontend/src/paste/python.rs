//! Gets Python out of a region that may be indented, or have prose around it.

use std::ops::Range;

use ruff_python_ast::ModModule;

use super::lines::{Line, Region};
use super::mask::mask;
use crate::script;
use tirlab_source::{Diagnostic, Span};

pub(crate) struct Script {
    /// The masked text, which the syntax tree's ranges point into.
    pub text: String,
    pub syntax: ModModule,
    /// What was left out because it is not Python.
    pub(crate) prose: Vec<Span>,
}

/// Whether the line is the decorator of a module or of a function.
pub(super) fn starts_program(line: &str) -> bool {
    let name = line
        .strip_prefix('@')
        .and_then(|rest| rest.split(['(', ' ', '#']).next());
    name.and_then(|name| name.rsplit('.').next())
        .is_some_and(|last| matches!(last, "ir_module" | "prim_func" | "function"))
}

fn is_surely_code(line: &str) -> bool {
    let is_import =
        line.starts_with("import ") || (line.starts_with("from ") && line.contains(" import "));
    let is_definition = (line.starts_with("def ") && line.contains('('))
        || (line.starts_with("class ") && line.ends_with(':'));
    is_import || is_definition || line.starts_with("metadata = ")
}

pub(super) fn parse(text: &str, region: &Region) -> Result<Script, Vec<Diagnostic>> {
    let lines = region.lines(text);
    let strings = if region.escaped {
        Vec::new()
    } else {
        strings(text, region.range.clone())
    };
    // Decorators do not count: a selection often starts at the `@`, and so loses its first indentation.
    let code = lines
        .iter()
        .filter(|line| is_surely_code(line.text) && !is_inside(&strings, line.line_start));
    let margin = code.map(Line::depth).min().unwrap_or(0);
    let attempt = |lines: &[Line], prose| {
        let text = mask(lines, margin, region.escaped);
        Ok(Script {
            syntax: script::parse_python(&text)?,
            text,
            prose,
        })
    };
    attempt(&lines, Vec::new()).or_else(|errors| {
        let (mut kept, mut prose) = (Vec::new(), Vec::new());
        for chunk in statements(&lines, &strings, margin) {
            if is_code(chunk, margin, region.escaped) {
                kept.extend_from_slice(chunk);
            } else {
                prose.extend(chunk.first().map(|line| Span::new(line.start..line.end())));
            }
        }
        if prose.is_empty() {
            Err(errors)
        } else {
            attempt(&kept, prose)
        }
    })
}

/// Whether a top-level statement stays. A program stays even with an error in it, for that to be reported.
fn is_code(chunk: &[Line], margin: usize, escaped: bool) -> bool {
    let Some(first) = chunk.first() else {
        return false;
    };
    if first.text.starts_with("metadata = ") || chunk.iter().any(|line| starts_program(line.text)) {
        return true;
    }
    // Prose in a function's place is likelier to be a line of that function that lost its indentation.
    if chunk
        .iter()
        .skip(1)
        .any(|line| line.depth() > margin && (line.text.contains("T.") || line.text.contains("R.")))
    {
        return true;
    }
    let moved = |line: &Line<'_>| {
        (
            line.start - first.line_start,
            line.line_start - first.line_start,
        )
    };
    let alone: Vec<_> = chunk
        .iter()
        .map(|line| Line {
            start: moved(line).0,
            line_start: moved(line).1,
            ..*line
        })
        .collect();
    first.depth() >= margin && script::parse_python(&mask(&alone, margin, escaped)).is_ok()
}

/// Cuts `lines` before each line that looks like the start of a top-level statement.
fn statements<'a, 'b>(
    lines: &'a [Line<'b>],
    strings: &[Region],
    margin: usize,
) -> Vec<&'a [Line<'b>]> {
    const CONTINUATIONS: &[&str] = &[")", "]", "}", "else", "elif", "except", "finally"];
    let (mut chunks, mut start, mut before) = (Vec::new(), 0, "");
    for (number, line) in lines
        .iter()
        .enumerate()
        .filter(|(_, line)| !line.text.is_empty())
    {
        let is_comment = line.text.starts_with('#');
        let continues = (before.starts_with('@') && before.contains('.'))
            || (before.ends_with(['(', '[', '{', ',', '\\']) && !starts_program(line.text))
            || CONTINUATIONS.iter().any(|word| line.text.starts_with(word))
            || is_inside(strings, line.line_start);
        let ends_prose =
            lines[start].depth() < margin && line.depth() == margin && !before.starts_with('@');
        if line.depth() <= margin && !is_comment && (!continues || ends_prose) {
            chunks.push(&lines[start..number]);
            start = number;
        }
        if !is_comment {
            before = line.text;
        }
    }
    chunks.push(&lines[start..]);
    chunks.retain(|chunk| {
        chunk
            .iter()
            .any(|line| !line.text.is_empty() && !line.text.starts_with('#'))
    });
    chunks
}

/// The insides of the string literals in `range`. It is lenient, since the range may be prose.
pub(super) fn strings(text: &str, range: Range<usize>) -> Vec<Region> {
    let bytes = &text.as_bytes()[..range.end];
    let (mut found, mut at) = (Vec::new(), range.start);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'#' => {
                at += bytes[at..]
                    .iter()
                    .position(|byte| *byte == b'\n')
                    .unwrap_or(bytes.len())
            }
            b'"' | b'\'' => {
                let length = if bytes[at..].starts_with(&[*byte; 3]) {
                    3
                } else {
                    1
                };
                let (start, escaped) = (
                    at + length,
                    at == 0 || !bytes[at - 1].eq_ignore_ascii_case(&b'r'),
                );
                let end = string_end(bytes, start, &bytes[at..start]);
                found.push(Region {
                    range: start..end,
                    escaped,
                });
                at = end + length;
            }
            _ => at += 1,
        }
    }
    found
}

fn string_end(bytes: &[u8], mut at: usize, quotes: &[u8]) -> usize {
    while let Some(byte) = bytes.get(at) {
        if (*byte == quotes[0] && bytes[at..].starts_with(quotes))
            || (*byte == b'\n' && quotes.len() == 1)
        {
            return at;
        }
        at += if *byte == b'\\' { 2 } else { 1 };
    }
    bytes.len()
}

pub(super) fn is_inside(strings: &[Region], offset: usize) -> bool {
    let next = strings.partition_point(|string| string.range.end < offset);
    strings
        .get(next)
        .is_some_and(|string| string.range.start <= offset)
}

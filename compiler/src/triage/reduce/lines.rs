//! Edits of the text: removing lines together with what is indented under them, and bypassing assignments.

use std::ops::Range;

use super::runs;

/// Nesting in real programs is far shallower; it only bounds the recursion on odd text.
const LEVELS: usize = 64;

struct Line {
    bytes: Range<usize>,
    indent: usize,
}

/// The byte ranges to try removing, outermost and largest first.
pub(super) fn cuts(text: &str) -> Vec<Range<usize>> {
    let mut lines: Vec<Line> = Vec::new();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let end = start + line.len();
        match lines.last_mut() {
            // A blank line goes with the one above it.
            Some(last) if line.trim().is_empty() => last.bytes.end = end,
            _ => lines.push(Line {
                bytes: start..end,
                indent: line.len() - line.trim_start().len(),
            }),
        }
        start = end;
    }
    let (mut cuts, mut level) = (Vec::new(), vec![&lines[..]]);
    for _ in 0..LEVELS {
        let mut deeper = Vec::new();
        for suite in level {
            let statements = statements(suite, text);
            let bytes = |run: Range<usize>| {
                let last = statements[run.end - 1];
                statements[run.start][0].bytes.start..last[last.len() - 1].bytes.end
            };
            cuts.extend(runs(statements.len()).into_iter().map(bytes));
            deeper.extend(statements.iter().filter_map(|lines| {
                Some(
                    &lines[lines
                        .iter()
                        .position(|line| line.indent > lines[0].indent)?..],
                )
            }));
        }
        level = deeper;
    }
    cuts
}

/// Groups each line with its decorators, the lines indented under it and the bracket that closes it.
fn statements<'a>(suite: &'a [Line], text: &str) -> Vec<&'a [Line]> {
    let starts_with =
        |line: &Line, marks: &[char]| text[line.bytes.clone()].trim_start().starts_with(marks);
    let margin = suite.first().map_or(0, |line| line.indent);
    suite
        .chunk_by(|above, line| {
            line.indent > margin
                || starts_with(line, &[')', ']', '}'])
                || above.indent == margin && starts_with(above, &['@'])
        })
        .collect()
}

/// One assignment to remove, with the name that takes the place of its variable from there on.
pub(super) struct Bypass<'t> {
    line: Range<usize>,
    variable: &'t str,
    operand: &'t str,
}

impl Bypass<'_> {
    pub(super) fn apply(&self, text: &str) -> String {
        let (mut edited, rest) = (text[..self.line.start].to_owned(), &text[self.line.end..]);
        let mut copied = 0;
        for (start, _) in variables(rest).filter(|(_, name)| *name == self.variable) {
            edited += &rest[copied..start];
            edited += self.operand;
            copied = start + self.variable.len();
        }
        edited + &rest[copied..]
    }
}

/// For a program that cannot be read into a graph, where removing a line alone leaves its variable undefined.
pub(super) fn bypasses(text: &str) -> Vec<Bypass<'_>> {
    let (mut found, mut end) = (Vec::new(), 0);
    for line in text.split_inclusive('\n') {
        let start = end;
        end += line.len();
        let Some((left, right)) = line.split_once(" = ") else {
            continue;
        };
        let left = left.trim_start().trim_start_matches("let ");
        let variable = left.split(':').next().unwrap_or(left).trim();
        if !variable.is_empty() && variable.chars().all(is_in_name) {
            // Operators take their data first.
            found.extend(variables(right).take(2).map(|(_, operand)| Bypass {
                line: start..end,
                variable,
                operand,
            }));
        }
    }
    found
}

/// Relay's variables start with `%`.
fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '%'
}

/// The names in `text` that are no number, string, attribute, callee or keyword, with their offsets.
fn variables(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    text.split_inclusive(|c| !is_in_name(c))
        .filter_map(move |piece| {
            let (start, name) = (end, piece.trim_end_matches(|c| !is_in_name(c)));
            end += piece.len();
            let is_variable = name.starts_with(|c: char| !c.is_ascii_digit())
                && !text[..start].ends_with(['.', '"', '\''])
                && (name.starts_with('%') || !piece.ends_with(['.', '(', '=']));
            is_variable.then_some((start, name))
        })
}

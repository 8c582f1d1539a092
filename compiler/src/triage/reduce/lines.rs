//! Edits of the text: removing lines together with what is indented under them.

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

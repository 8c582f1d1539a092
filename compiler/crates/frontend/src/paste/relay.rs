//! Finds where Relay text starts and ends among other lines.

use std::ops::Range;

use super::lines::Line;

pub(super) fn starts_program(line: &str) -> bool {
    const OPENINGS: &[&str] = &[
        "#[version",
        "v0.0.",
        "def @",
        "extern type ",
        "free_var %",
        "let %",
        "%0 = ",
        "fn (",
        "fn(%",
    ];
    let is_data_type = line.starts_with("type ") && line.contains('{');
    is_data_type || OPENINGS.iter().any(|opening| line.starts_with(opening))
}

/// The range of each program. A second version header or a second `@main` starts another.
pub(super) fn programs(mut lines: &[Line]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    while let Some(first) = lines.iter().position(|line| starts_program(line.text)) {
        let (program, rest) = lines[first..].split_at(length(&lines[first..]));
        found.extend(
            program
                .last()
                .map(|last| lines[first].line_start..last.end()),
        );
        lines = rest;
    }
    found
}

/// How many lines the program has that starts at the first.
fn length(lines: &[Line]) -> usize {
    let (mut depth, mut has_body, mut has_main, mut has_table, mut in_comment) =
        (0isize, false, false, false, false);
    for (number, line) in lines.iter().enumerate() {
        let text = line.text;
        let is_main = text.starts_with("def @main(");
        let is_between_items = depth <= 0 && has_body && !in_comment && !text.is_empty();
        if is_between_items
            && (text.starts_with("#[version")
                || (is_main && has_main)
                || (!has_table && is_prose(text)))
        {
            return number;
        }
        let code = text
            .split("//")
            .next()
            .filter(|_| !has_table)
            .unwrap_or(text);
        let opened = code.matches(['{', '(']).count() as isize;
        let closed = code.matches(['}', ')']).count() as isize;
        depth += opened - closed;
        if has_table && closed > 0 && depth <= 0 {
            return number + 1;
        }
        in_comment = code
            .rfind("/*")
            .max(code.rfind("*/"))
            .map_or(in_comment, |last| code[last..].starts_with('/'));
        has_body |= text.starts_with("def @") || text.starts_with("fn ");
        has_main |= is_main;
        has_table |= text.starts_with("#[metadata]");
    }
    lines.len()
}

fn is_prose(line: &str) -> bool {
    let is_code = line.contains(['{', '}']) || line.ends_with(';') || line.starts_with(['%', '/']);
    !is_code && !line.starts_with("#[") && !line.starts_with("->") && !starts_program(line)
}

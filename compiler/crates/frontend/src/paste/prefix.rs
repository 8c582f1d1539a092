//! What mail, prompts, test runners, logs, listings and diffs put at the start of each line.

use super::{python, relay};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Prefix {
    None,
    /// `> `, `> > `, `>>> ` or `... `.
    Quote,
    /// pytest's `E`.
    Failure,
    Timestamp,
    LineNumber,
    /// `In [3]: ` or `   ...: `.
    Prompt,
    Diff,
}

const MARKS: [Prefix; 5] = [
    Prefix::Failure,
    Prefix::Timestamp,
    Prefix::LineNumber,
    Prefix::Prompt,
    Prefix::Diff,
];

fn starts_program(line: &str) -> bool {
    python::starts_program(line.trim()) || relay::starts_program(line.trim())
}

impl Prefix {
    /// The kind that hides the start of a program, or of a script, in these lines.
    pub(super) fn of(lines: &[&str]) -> Prefix {
        let hides = |prefix: Prefix, is_start: fn(&str) -> bool| {
            lines.iter().any(|line| {
                prefix
                    .length(line)
                    .is_some_and(|length| is_start(&line[length..]))
            })
        };
        // A line that starts with `>` or `+` may also go on with an expression, so more than that is needed.
        let first = lines.iter().find(|line| !line.trim().is_empty());
        if hides(Prefix::Quote, starts_program)
            || first.is_some_and(|line| line.starts_with(">>> "))
        {
            return Prefix::Quote;
        }
        let is_import = |line: &str| python::is_import(line.trim());
        for is_start in [starts_program, is_import] {
            // In a diff, an unchanged line has only a space before it.
            if hides(Prefix::Diff, is_start) && lines.iter().any(|line| line.starts_with("@@ ")) {
                return Prefix::Diff;
            }
            if lines.iter().any(|line| is_start(line)) {
                return Prefix::None;
            }
            let mut prefixes = MARKS.into_iter().chain([Prefix::Quote]);
            if let Some(prefix) = prefixes.find(|prefix| hides(*prefix, is_start)) {
                return prefix;
            }
        }
        if first.is_some_and(|line| Prefix::Prompt.length(line).is_some()) {
            Prefix::Prompt
        } else {
            Prefix::None
        }
    }

    /// The bytes of it that `line` starts with, if it has it.
    pub(super) fn length(self, line: &str) -> Option<usize> {
        let rest = match self {
            Prefix::None => line,
            Prefix::Quote if line == "..." => "",
            Prefix::Quote if let Some(rest) = line.strip_prefix("... ") => rest,
            Prefix::Quote => {
                let marks = &line[..line.len() - line.trim_start_matches(['>', ' ']).len()];
                let rest = &line[marks.rfind('>')? + 1..];
                rest.strip_prefix(' ').unwrap_or(rest)
            }
            Prefix::Failure => line
                .strip_prefix('E')
                .filter(|rest| rest.is_empty() || rest.starts_with(' '))?,
            Prefix::Timestamp => after_timestamp(line)?,
            Prefix::LineNumber => after_line_number(line)?,
            Prefix::Prompt => {
                let (prompt, rest) = line.split_once(':')?;
                let is_prompt = prompt.trim_start() == "..."
                    || (prompt.starts_with("In [") && prompt.ends_with(']'));
                is_prompt.then_some(rest.strip_prefix(' ').unwrap_or(rest))?
            }
            // The text as it is after the change: a removed line is all prefix.
            Prefix::Diff
                if line.starts_with("+++ ") || line.starts_with('-') || line.starts_with('\\') =>
            {
                ""
            }
            Prefix::Diff => line.strip_prefix(['+', ' '])?,
        };
        Some(line.len() - rest.len())
    }
}

/// After `12:00:01`, `[12:00:01]`, `2024-05-01 12:00:01,250` or `[2024-05-01T12:00:01.25Z]`, and one space.
fn after_timestamp(line: &str) -> Option<&str> {
    let is_stamp = |word: &str| {
        word.bytes()
            .all(|byte| byte.is_ascii_digit() || b"[]-+/:.,TZ".contains(&byte))
    };
    let mut rest = line;
    // The date may be a word of its own.
    for _ in 0..2 {
        let word;
        (word, rest) = rest.split_once(' ').unwrap_or((rest, ""));
        if !is_stamp(word) {
            return None;
        }
        if word.matches(':').count() >= 2 {
            return Some(rest);
        }
    }
    None
}

/// After `12 `, `  12\t`, `12: ` or `12 | `.
fn after_line_number(line: &str) -> Option<&str> {
    let number = line.trim_start();
    let rest = number.trim_start_matches(|letter: char| letter.is_ascii_digit());
    if rest.len() == number.len() {
        return None;
    }
    let bar = rest
        .trim_start()
        .strip_prefix(['|', '\u{2502}'])
        .or_else(|| rest.strip_prefix([':', '.']));
    let rest = bar.unwrap_or(rest);
    rest.strip_prefix([' ', '\t'])
        .or((bar.is_some() || rest.is_empty()).then_some(rest))
}

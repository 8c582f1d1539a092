//! Finds lines that have got into a program, or out of it, in a way that would cut it short with no syntax error.

use super::lines::Line;
use crate::script::parse_python;
use tirlab_source::{Diagnostic, Result, Span};

/// A top-level statement, or a stretch of prose.
pub(super) struct Chunk<'a, 'b> {
    pub(super) lines: &'a [Line<'b>],
    pub(super) is_code: bool,
}

impl<'a, 'b> Chunk<'a, 'b> {
    /// Its lines, but for blank ones and comments.
    fn filled(&self) -> impl DoubleEndedIterator<Item = &'a Line<'b>> + use<'a, 'b> {
        self.lines
            .iter()
            .filter(|line| !line.text.is_empty() && !line.text.starts_with('#'))
    }
}

/// Fails at the first line that is the end of the one before it, or that stands inside an indented block.
pub(super) fn check(chunks: &[Chunk], margin: usize) -> Result<()> {
    let mut block: Option<&Chunk> = None;
    let mut intruder: Option<&Line> = None;
    let mut is_unbroken = false;
    for (position, chunk) in chunks.iter().enumerate() {
        let Some(first) = chunk.filled().next() else {
            continue;
        };
        let before = position.checked_sub(1).map(|before| &chunks[before]);
        let is_adjacent = before
            .and_then(|before| before.lines.last())
            .is_some_and(|last| !last.text.is_empty());
        if let Some(before) = before.filter(|before| before.is_code && is_adjacent)
            && is_wrapped(before, first, margin)
        {
            let error = Diagnostic::invalid(
                span(first),
                "this looks like the end of the line before it, which was wrapped",
            );
            return Err(error.with_help("join the two lines, or put a blank line between them"));
        }
        if chunk.is_code && is_block(chunk, margin) {
            (block, intruder, is_unbroken) = (Some(chunk), None, true);
            continue;
        }
        is_unbroken &= is_adjacent;
        let intruder = *intruder.get_or_insert(first);
        if !chunk.is_code
            && let Some(block) = block
            && let Some(rest) = resumption(block, chunk, margin, is_unbroken)
        {
            let error =
                Diagnostic::invalid(span(intruder), "this line interrupts the code around it")
                    .with_label(span(rest), "the code seems to go on here");
            return Err(error.with_help(
                "delete the line, or join it to the one before it if that was wrapped",
            ));
        }
    }
    Ok(())
}

fn span(line: &Line) -> Span {
    Span::new(line.start..line.end())
}

/// Whether it is a statement with an indented body.
fn is_block(chunk: &Chunk, margin: usize) -> bool {
    let opens_body = |line: &Line| {
        line.text
            .split('#')
            .next()
            .is_some_and(|code| code.trim_end().ends_with(':'))
    };
    chunk.filled().any(opens_body) && chunk.filled().any(|line| line.depth() > margin)
}

/// Whether `line` goes on with the expression that `before` ends in, and means nothing as a statement of its own.
fn is_wrapped(before: &Chunk, line: &Line, margin: usize) -> bool {
    let text = line.text;
    let is_operator = text.starts_with([
        '+', '-', '*', '/', '%', '&', '|', '^', '<', '>', '.', ',', '=',
    ]);
    let is_keyword = ["if ", "and ", "or ", "in ", "not in ", "is "]
        .iter()
        .any(|word| text.starts_with(word));
    // After a plain statement, a notebook's cell may well end by showing `(a, b)` or `[x]`.
    let is_operand = is_block(before, margin)
        && text.starts_with(|it: char| it.is_ascii_digit() || "([".contains(it));
    if !(is_operator || is_keyword || is_operand) || super::python::is_magic(text) {
        return false;
    }
    if text.starts_with('=') && !text.starts_with("==") {
        return parse_python(&format!("x {text}")).is_ok();
    }
    let head = if text.starts_with(|it: char| it.is_ascii_digit()) {
        "1"
    } else {
        "x "
    };
    // In brackets it must be an expression, which an assignment is not.
    parse_python(&format!("({head}{text}\n)")).is_ok()
}

/// The line of `prose` at which the body of `block` goes on, if there is one.
fn resumption<'a, 'b>(
    block: &Chunk,
    prose: &Chunk<'a, 'b>,
    margin: usize,
    is_unbroken: bool,
) -> Option<&'a Line<'b>> {
    let deepest = block.filled().map(Line::depth).max()?;
    let shallowest = block
        .filled()
        .map(Line::depth)
        .filter(|depth| *depth > margin)
        .min()?;
    let (mut is_quoted, mut is_next) = (false, is_unbroken);
    for line in prose.filled().filter(|line| line.depth() > margin) {
        // A traceback quotes a line of code under each file's name.
        let follows_file = std::mem::replace(&mut is_quoted, line.text.starts_with("File "));
        let is_level = (shallowest..=2 * deepest).contains(&line.depth());
        if is_level
            && !follows_file
            && is_statement(line.text)
            && (is_next || is_of_kernel(line.text))
        {
            return Some(line);
        }
        is_next = false;
    }
    None
}

fn is_statement(text: &str) -> bool {
    let does_something = text.contains(['=', '(', ':']) || text.starts_with("return");
    let endings = ["", "\n pass", ")", "]"];
    does_something
        && endings
            .iter()
            .any(|ending| parse_python(&format!("{text}\n{ending}")).is_ok())
}

/// Whether it is a line that programs have, and the scripts around them seldom do.
fn is_of_kernel(text: &str) -> bool {
    let is_store = text
        .split_once('=')
        .is_some_and(|(target, _)| target.contains(']'));
    is_store
        || text.starts_with("return")
        || ["T.", "R.", "cls."]
            .iter()
            .any(|prefix| text.contains(prefix))
}

//! Gets Python out of a region that may be indented, or have prose around it.

use std::ops::Range;

use ruff_python_ast::ModModule;

use super::lines::{Line, Region};
use super::mask::{append, mask_alone};
use super::strays::{self, Chunk};
use crate::script::{self, Script};
use tirlab_source::{Diagnostic, Span};

/// IPython's commands that go on to run the rest of their line or cell as Python.
const TIMERS: [&str; 4] = ["time", "timeit", "capture", "prun"];

/// Its other common commands. Outside a notebook, any other `%name` may be the end of a wrapped line.
const MAGICS: [&str; 12] = [
    "pip",
    "conda",
    "matplotlib",
    "load_ext",
    "autoreload",
    "cd",
    "env",
    "pwd",
    "ls",
    "reset",
    "run",
    "config",
];

/// The Python of one fence or cell.
pub(super) struct Cell<'a> {
    span: Span,
    lines: Vec<Line<'a>>,
    margin: usize,
    escaped: bool,
    /// The first line of each stretch that was left out because it is not Python.
    prose: Vec<Line<'a>>,
}

impl Cell<'_> {
    /// Whether it has a statement, or a line that was meant to be one.
    pub(super) fn has_code(&self) -> bool {
        let is_call = |line: &Line| {
            line.text
                .split_once('(')
                .is_some_and(|(head, _)| head.contains('.'))
        };
        self.lines
            .iter()
            .any(|line| line.text.contains(['(', '=', ' ']))
            || self.prose.iter().any(is_call)
    }
}

/// Whether the line is the decorator of a module or of a function.
pub(super) fn starts_program(line: &str) -> bool {
    let name = line
        .strip_prefix('@')
        .and_then(|rest| rest.split(['(', ' ', '#']).next());
    name.and_then(|name| name.rsplit('.').next())
        .is_some_and(|last| matches!(last, "ir_module" | "prim_func" | "function"))
}

pub(super) fn is_import(line: &str) -> bool {
    line.starts_with("import ") || (line.starts_with("from ") && line.contains(" import "))
}

/// The name and the rest of a command of IPython's, such as `%time f()` or `%%capture`.
fn magic(line: &str) -> Option<(&str, &str)> {
    let command = line.strip_prefix('%')?.trim_start_matches('%');
    let (name, rest) = command.split_once(' ').unwrap_or((command, ""));
    let is_known = TIMERS.contains(&name) || MAGICS.contains(&name) || line.starts_with("%%");
    is_known.then_some((name, rest.trim_start()))
}

/// Whether the line is for IPython or the shell.
pub(super) fn is_magic(line: &str) -> bool {
    magic(line).is_some() || (line.starts_with('!') && !line.starts_with("!="))
}

/// Takes IPython's commands out. What one of them times is kept.
fn without_magics<'a>(
    mut lines: Vec<Line<'a>>,
    strings: &[Region],
    is_notebook: bool,
) -> Vec<Line<'a>> {
    let first = lines.iter().find(|line| !line.text.is_empty());
    // The cell is for another program, as after `%%bash`.
    let is_foreign = |line: &Line| {
        line.text.starts_with("%%")
            && magic(line.text).is_some_and(|(name, _)| !TIMERS.contains(&name))
    };
    if is_notebook && first.is_some_and(is_foreign) {
        return Vec::new();
    }
    let mut goes_on = false;
    for line in &mut lines {
        let is_command =
            is_magic(line.text) || (is_notebook && line.depth() == 0 && line.text.starts_with('%'));
        if !goes_on && (!is_command || is_inside(strings, line.line_start)) {
            continue;
        }
        goes_on = line.text.ends_with('\\');
        match magic(line.text) {
            Some(("time" | "timeit", rest)) if !rest.starts_with('-') && line.depth() == 0 => {
                (line.start, line.text) = (line.end() - rest.len(), rest);
            }
            // It may be all that a block has.
            _ if line.depth() > 0 && is_command && line.text.len() >= "pass".len() => {
                line.text = "pass"
            }
            _ => line.text = "",
        }
    }
    lines
}

fn is_surely_code(line: &str) -> bool {
    let is_definition = (line.starts_with("def ") && line.contains('('))
        || (line.starts_with("class ") && line.ends_with(':'));
    is_import(line) || is_definition || line.starts_with("metadata = ")
}

/// The Python of a region, without the prose around it. Fails with the syntax errors of a program.
pub(super) fn read<'a>(
    text: &'a str,
    region: &Region,
    is_notebook: bool,
) -> Result<Cell<'a>, Vec<Diagnostic>> {
    let strings = if region.escaped {
        Vec::new()
    } else {
        strings(text, region.range.clone())
    };
    let lines = without_magics(region.lines(text), &strings, is_notebook);
    // Decorators do not count: a selection often starts at the `@`, and so loses its first indentation.
    let code = lines
        .iter()
        .filter(|line| is_surely_code(line.text) && !is_inside(&strings, line.line_start));
    let filled = lines.iter().filter(|line| !line.text.is_empty());
    let margin = code
        .map(Line::depth)
        .min()
        .or_else(|| filled.map(Line::depth).min())
        .unwrap_or(0);
    let whole = parse(&lines, margin, region.escaped);
    let chunks: Vec<Chunk> = match &whole {
        Ok(syntax) => parsed_statements(&lines, syntax),
        Err(_) => {
            let chunk = |lines| Chunk {
                lines,
                is_code: is_code(lines, margin, region.escaped),
            };
            statements(&lines, &strings, margin)
                .into_iter()
                .map(chunk)
                .collect()
        }
    };
    strays::check(&chunks, margin).map_err(|error| vec![error])?;
    let mut cell = Cell {
        span: Span::new(region.range.clone()),
        lines: Vec::new(),
        margin,
        escaped: region.escaped,
        prose: Vec::new(),
    };
    for chunk in chunks {
        if chunk.is_code {
            cell.lines.extend_from_slice(chunk.lines);
        } else {
            cell.prose
                .extend(chunk.lines.iter().find(|line| !line.text.is_empty()));
        }
    }
    match whole {
        Ok(_) => Ok(cell),
        Err(errors) if cell.prose.is_empty() => Err(errors),
        Err(_) => parse(&cell.lines, margin, region.escaped).map(|_| cell),
    }
}

/// Parses the lines alone, so that it takes no longer for a cell that comes late. The tree's ranges start at the first.
fn parse(lines: &[Line], margin: usize, escaped: bool) -> Result<ModModule, Vec<Diagnostic>> {
    let (alone, offset) = mask_alone(lines, margin, escaped);
    let moved = |span: Span| Span::new(span.range().start + offset..span.range().end + offset);
    script::parse_python(&alone).map_err(|errors| {
        errors
            .into_iter()
            .map(|error| error.map_spans(moved))
            .collect()
    })
}

/// Cuts `lines`, of which `syntax` is the tree, before each top-level statement that starts a line.
fn parsed_statements<'a, 'b>(lines: &'a [Line<'b>], syntax: &ModModule) -> Vec<Chunk<'a, 'b>> {
    let offset = lines.first().map_or(0, |first| first.line_start);
    let (mut chunks, mut rest) = (Vec::new(), lines);
    for statement in syntax.body.iter().skip(1) {
        let start = script::span_of(statement).range().start + offset;
        let before;
        (before, rest) = rest.split_at(rest.partition_point(|line| line.end() <= start));
        chunks.push(before);
    }
    chunks.push(rest);
    chunks.retain(|lines| !lines.is_empty());
    chunks
        .into_iter()
        .map(|lines| Chunk {
            lines,
            is_code: true,
        })
        .collect()
}

/// One script of all the cells.
pub(super) fn join(cells: Vec<Cell>, is_notebook: bool) -> Result<Script, Vec<Diagnostic>> {
    let mut text = String::new();
    for cell in &cells {
        append(&mut text, &cell.lines, cell.margin, cell.escaped);
    }
    let prose = cells.iter().flat_map(|cell| &cell.prose);
    Ok(Script {
        syntax: Some(script::parse_python(&text)?),
        text,
        cells: cells.iter().map(|cell| cell.span).collect(),
        prose: prose
            .map(|line| (Span::new(line.start..line.end()), line.text.to_owned()))
            .collect(),
        is_notebook,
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
    let is_indented_code = |line: &Line| {
        line.depth() > margin && (line.text.contains("T.") || line.text.contains("R."))
    };
    // A function that holds lines of a kernel, or builds a program, is no prose either.
    let builds = |line: &Line| is_indented_code(line) || super::missing::is_tvm_code(line.text);
    let opens_block = ["def ", "class ", "with ", "for ", "if ", "@"]
        .iter()
        .any(|word| first.text.starts_with(word));
    first.depth() >= margin
        && ((opens_block && chunk.iter().skip(1).any(builds))
            || parse(chunk, margin, escaped).is_ok())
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

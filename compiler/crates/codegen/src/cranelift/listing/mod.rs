//! CLIF and assembly as lines that know their source.

mod aarch64;
mod x86;

use cranelift_codegen::ir;

use crate::lir::Function;
use crate::{Architecture, Line};
use tirlab_ir::{Map, Name, Set};
use tirlab_source::Span;

/// The instructions of a function or of a wide nest.
pub(super) struct Section {
    pub(super) name: String,
    /// The module's function that it was lowered from.
    pub(super) origin: Name,
    /// Within the code that holds it.
    pub(super) start: usize,
    /// The instructions end at the first return or jump from here on. Constants follow.
    pub(super) length: usize,
    /// The source of the bytes from each offset on, in order.
    pub(super) spans: Vec<(usize, Span)>,
}

/// One decoded instruction.
struct Instruction {
    address: usize,
    /// Without the target of a branch, which gets a label.
    text: String,
    target: Option<usize>,
}

/// Each source location in `clif` is an index into `spans`.
pub(super) fn clif(function: &Function, clif: &ir::Function, spans: &[Span]) -> Vec<Line> {
    let title = Line::new(format!("; {}", function.name.escape_debug()), function.span);
    let text = clif.display().to_string();
    let lines = text.lines().chain([""]).map(|text| clif_line(text, spans));
    [title]
        .into_iter()
        .chain(lines)
        .map(|line| line.within(&function.origin))
        .collect()
}

/// Cranelift writes a location as `@` and a hexadecimal number, in a wide margin.
fn clif_line(text: &str, spans: &[Span]) -> Line {
    let located = || {
        let (number, rest) = text.strip_prefix('@')?.split_once(' ')?;
        Some((rest, *spans.get(usize::from_str_radix(number, 16).ok()?)?))
    };
    let (text, span) = located().unwrap_or((text, Span::NONE));
    let words = text.trim_start();
    if text.starts_with(' ') && !words.starts_with("block") {
        Line::new(format!("    {words}"), span)
    } else {
        Line::new(words, span)
    }
}

/// Disassembles the `sections` of `bytes`.
pub(super) fn assembly(
    architecture: Architecture,
    bytes: &[u8],
    sections: &[Section],
) -> Vec<Line> {
    let names: Map<usize, &str> = sections
        .iter()
        .map(|section| (section.start, &*section.name))
        .collect();
    let label = |address: usize| match names.get(&address) {
        Some(name) => name.escape_debug().to_string(),
        None => format!(".L{address:x}"),
    };
    let mut lines = Vec::new();
    for section in sections {
        let instructions = match architecture {
            Architecture::X86_64 => x86::decode(bytes, section),
            Architecture::Aarch64 => aarch64::decode(bytes, section),
        };
        let targets: Set<usize> = instructions
            .iter()
            .filter_map(|found| found.target)
            .collect();
        for Instruction {
            address,
            text,
            target,
        } in instructions
        {
            let passed = section
                .spans
                .partition_point(|(offset, _)| section.start + offset <= address);
            let span = section.spans[..passed]
                .last()
                .map_or(Span::NONE, |(_, span)| *span);
            let mut push = |text: String| lines.push(Line::new(text, span).within(&section.origin));
            if address == section.start || targets.contains(&address) {
                push(format!("{}:", label(address)));
            }
            match target {
                Some(target) => push(format!("    {text} {}", label(target))),
                None => push(format!("    {text}")),
            }
        }
        lines.push(Line::new("", Span::NONE));
    }
    lines
}

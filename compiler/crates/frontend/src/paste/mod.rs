//! Finds the programs in what people paste: bug reports, e-mails, scripts and strings.
//!
//! A program is never cut out of its text. Everything around it is [blanked](mask) instead, so that
//! each token keeps its offset and no span needs mapping back.

mod fences;
mod harness;
mod lines;
mod mask;
mod python;
mod relay;

use std::ops::Range;

pub(super) use self::harness::Harness;
use self::lines::Region;
pub(super) use self::python::Script;
use super::Language;
use tirlab_source::{Diagnostic, Span};

/// More programs than a report could sensibly hold. Each costs time in proportion to the whole text.
const EXCERPTS: usize = 32;

/// A stretch of the text that holds one or more programs in one language.
pub(super) struct Excerpt {
    pub(super) language: Language,
    region: Region,
    /// Python that stands apart from the program and may apply passes or a schedule to it.
    harness: Option<Region>,
}

impl Excerpt {
    pub(super) fn span(&self) -> Span {
        Span::new(self.region.range.clone())
    }

    /// The Relay text, with all else blanked.
    pub(super) fn relay(&self, text: &str) -> String {
        mask::mask(&self.region.lines(text), 0, self.region.escaped)
    }

    /// The Python, with all else blanked.
    pub(super) fn script(&self, text: &str) -> Result<Script, Vec<Diagnostic>> {
        python::parse(text, &self.region)
    }

    pub(super) fn harness(&self, text: &str) -> Option<Script> {
        python::parse(text, self.harness.as_ref()?).ok()
    }
}

/// The stretches of `text` that hold programs, in order. Failing those, the whole text as Python.
pub(super) fn find(text: &str) -> Vec<Excerpt> {
    let mut found: Vec<Excerpt> = Vec::new();
    for block in fences::code_blocks(text) {
        let inside = in_region(text, block.clone());
        // A report may give the module in one block, and what it does with it in the next.
        if let Some(last) = found
            .last_mut()
            .filter(|last| inside.is_empty() && last.harness.is_none())
        {
            last.harness = Some(Region::plain(block));
        }
        found.extend(inside);
    }
    if found.is_empty() {
        found = in_region(text, 0..text.len());
    }
    if found.is_empty() {
        found.push(Excerpt {
            language: Language::TvmScript,
            region: Region::plain(0..text.len()),
            harness: None,
        });
    }
    found.truncate(EXCERPTS);
    found
}

/// The programs in `range` itself, or else those in its string literals.
fn in_region(text: &str, range: Range<usize>) -> Vec<Excerpt> {
    let region = Region::plain(range);
    let strings = python::strings(text, region.range.clone());
    let direct = written_in(text, &region, &strings);
    if !direct.is_empty() {
        return direct;
    }
    let quoted = strings
        .iter()
        .flat_map(|string| written_in(text, string, &[]));
    quoted
        .map(|excerpt| Excerpt {
            harness: Some(region.clone()),
            ..excerpt
        })
        .collect()
}

fn written_in(text: &str, region: &Region, strings: &[Region]) -> Vec<Excerpt> {
    let mut lines = region.lines(text);
    lines.retain(|line| !python::is_inside(strings, line.start));
    let excerpt = |language, range| Excerpt {
        language,
        region: Region { range, ..*region },
        harness: None,
    };
    if lines.iter().any(|line| python::starts_program(line.text)) {
        return vec![excerpt(Language::TvmScript, region.range.clone())];
    }
    relay::programs(&lines)
        .into_iter()
        .map(|range| excerpt(Language::Relay, range))
        .collect()
}

/// Whether the text has any sign of TVMScript, so that a syntax error in it is worth reporting.
pub(super) fn mentions_script(text: &str) -> bool {
    ["prim_func", "ir_module", "R.function"]
        .iter()
        .any(|word| text.contains(word))
}

/// The error for a text with no program, with the way to get one out of what it has.
pub(super) fn no_program(text: &str) -> Diagnostic {
    const PRINT_SCRIPT: &str = "print(mod.script(show_meta=True))";
    const BUILDERS: &[(&str, &str)] = &[
        ("BlockBuilder", PRINT_SCRIPT),
        ("te.compute", PRINT_SCRIPT),
        ("te.placeholder", PRINT_SCRIPT),
        ("relay.var", "print(mod.astext(show_meta_data=True))"),
        ("relay.frontend", "print(mod.astext(show_meta_data=True))"),
        ("from_onnx", PRINT_SCRIPT),
        ("from_exported_program", PRINT_SCRIPT),
    ];
    let builder = BUILDERS
        .iter()
        .find_map(|(name, line)| Some((text.find(name)?, *name, *line)));
    match builder {
        Some((start, name, line)) => {
            let message =
                format!("no program found: this script builds one with `{name}`, and tirlab never runs Python");
            Diagnostic::invalid(Span::new(start..start + name.len()), message)
                .with_help(format!("run it with TVM, and paste what this prints: {line}"))
        }
        None => Diagnostic::invalid(Span::NONE, "no program found: expected TVMScript, Relay text or an ONNX model")
            .with_help(
                "TVMScript starts with `@I.ir_module`, `@T.prim_func` or `@R.function`, and Relay with `def @main`",
            )
            .with_help(format!("in TVM, this prints a module: {PRINT_SCRIPT}")),
    }
}

//! Finds the programs in what people paste: bug reports, e-mails, scripts, notebooks and strings.
//!
//! A program is never cut out of its text. Everything around it is [blanked](mask) instead, so that
//! each token keeps its offset and no span needs mapping back.

mod clean;
mod fences;
mod lines;
mod mask;
mod missing;
mod prefix;
mod primfn;
mod python;
mod relay;
mod strays;

use std::ops::Range;

pub(crate) use self::clean::clean;
use self::lines::Region;
pub(super) use self::missing::{foreign_dialect, no_program};
use self::python::Cell;
use super::script::Script;
use super::{Language, notebook};
use tirlab_source::{Diagnostic, Span};

/// A text, taken apart.
pub(super) struct Document {
    /// The Python of all its fences or cells.
    pub(super) script: Script,
    /// The programs that are not part of that.
    pub(super) excerpts: Vec<Excerpt>,
    /// The stretches that hold a program and have syntax errors.
    pub(super) broken: Vec<(Span, Vec<Diagnostic>)>,
}

/// A program in another language, in a string or in a notebook's output.
pub(super) struct Excerpt {
    pub(super) language: Language,
    pub(super) is_output: bool,
    /// Where the fence or the cell that it stands in starts.
    pub(super) block: usize,
    region: Region,
}

impl Excerpt {
    pub(super) fn span(&self) -> Span {
        Span::new(self.region.range.clone())
    }

    /// Text that is not Python, with all else blanked.
    pub(super) fn masked(&self, text: &str) -> String {
        mask::mask(&self.region.lines(text), 0, self.region.escaped)
    }

    /// The Python, with all else blanked.
    pub(super) fn script(&self, text: &str) -> Result<Script, Vec<Diagnostic>> {
        python::join(vec![python::read(text, &self.region, false)?], false)
    }
}

/// Takes `text` apart.
pub(super) fn find(text: &str) -> Document {
    let sections = notebook::sections(text);
    let is_notebook = sections.is_some();
    let sections = sections.unwrap_or_else(|| {
        let is_output = false;
        blocks(text)
            .into_iter()
            .map(|range| notebook::Section { range, is_output })
            .collect()
    });
    let is_whole = sections.len() == 1;
    let (mut cells, mut excerpts, mut broken) = (Vec::<Cell>::new(), Vec::new(), Vec::new());
    for notebook::Section { range, is_output } in sections {
        let (region, block) = (Region::plain(range.clone()), range.start);
        let strings = python::strings(text, range.clone());
        let excerpt = |(language, region)| Excerpt {
            language,
            is_output,
            block,
            region,
        };
        let mut found = written_in(text, &region, &strings);
        let is_script = found
            .iter()
            .any(|(language, _)| *language == Language::TvmScript);
        let is_python = !is_output && (is_script || found.is_empty());
        if is_python {
            found.clear();
        }
        if is_python && !is_script {
            found.extend(
                strings
                    .iter()
                    .flat_map(|string| written_in(text, string, &[])),
            );
        }
        excerpts.extend(found.into_iter().map(excerpt));
        match is_python.then(|| python::read(text, &region, is_notebook)) {
            Some(Ok(cell)) => cells.push(cell),
            Some(Err(errors)) if is_script || missing::is_tvm_code(&text[range.clone()]) => {
                broken.push((Span::new(range), errors));
            }
            _ => {}
        }
    }
    // A fence with no statement in it is a log or another language, and nobody takes it for part of the script.
    cells.retain(|cell| is_whole || cell.has_code());
    let script = python::join(cells, is_notebook).unwrap_or_else(|errors| {
        broken.push((Span::new(0..text.len()), errors));
        Script::default()
    });
    Document {
        script,
        excerpts,
        broken,
    }
}

/// The fenced blocks of `text`, or else all of it.
fn blocks(text: &str) -> Vec<Range<usize>> {
    let (fences, whole) = (fences::code_blocks(text), 0..text.len());
    let has_program = |range: &Range<usize>| holds_program(&text[range.clone()]);
    let is_in_string = |fence: &Range<usize>| {
        python::is_inside(&python::strings(text, whole.clone()), fence.start)
    };
    // A docstring may have fences too.
    let is_script =
        fences.first().is_some_and(is_in_string) && super::script::parse_python(text).is_ok();
    if fences.is_empty() || is_script || (!fences.iter().any(has_program) && has_program(&whole)) {
        return vec![whole];
    }
    fences
}

/// Whether a line of `text` starts a program.
pub(crate) fn holds_program(text: &str) -> bool {
    let region = Region::plain(0..text.len());
    let in_string = |string: &Region| !written_in(text, string, &[]).is_empty();
    !written_in(text, &region, &[]).is_empty()
        || python::strings(text, region.range).iter().any(in_string)
}

/// The programs of `region` that are outside its `strings`.
fn written_in(text: &str, region: &Region, strings: &[Region]) -> Vec<(Language, Region)> {
    let mut lines = region.lines(text);
    lines.retain(|line| !python::is_inside(strings, line.start));
    if lines.iter().any(|line| python::starts_program(line.text)) {
        return vec![(Language::TvmScript, region.clone())];
    }
    let (language, ranges) = match primfn::programs(&lines, region.escaped) {
        ranges if ranges.is_empty() => (Language::Relay, relay::programs(&lines)),
        ranges => (Language::PrimFn, ranges),
    };
    ranges
        .into_iter()
        .map(|range| (language, Region { range, ..*region }))
        .collect()
}

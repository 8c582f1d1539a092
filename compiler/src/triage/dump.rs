//! The stages that real TVM printed: a `DumpIR` folder, or a `PrintAfterAll` or `PrintBeforeAll` log.

use std::borrow::Cow;
use std::sync::Arc;

use tirlab_source::{Diagnostic, Result, Span, bail};

use crate::exchange::link::SharedFile;
use crate::exchange::recording::{self, Constants};

const AFTER: &str = "After Running Pass:";
const BEFORE: &str = "Before Running Pass:";

/// The module as TVM printed it after one pass.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DumpedStage {
    /// A file's stem, such as `022_tirx.VectorizeLoop`. A log's stages are named in the same way.
    pub name: String,
    /// The module's text.
    pub text: Arc<str>,
    /// The lines of the log that come before `text`, or 0 for a file.
    pub lines_before: usize,
}

/// The stages of one compilation by TVM, in order. There is one at least.
#[derive(Clone, Debug)]
pub struct Dump {
    stages: Vec<DumpedStage>,
    constants: Constants,
}

impl DumpedStage {
    /// The text with the same offsets, and without metadata whose constants are stored apart.
    pub fn text_alone(&self) -> Cow<'_, str> {
        recording::with_constants(&self.text, &Constants::new())
    }
}

impl Dump {
    /// Where, within its folder, a recorded trace keeps its constants.
    pub const CONSTANTS_FOLDER: &'static str = "constants";

    /// Takes each stage's name and text, in order. A name should end in TVM's name for the pass.
    pub fn from_stages<N: Into<String>, T: Into<Arc<str>>>(
        stages: impl IntoIterator<Item = (N, T)>,
    ) -> Result<Dump> {
        let stage = |(name, text): (N, T)| DumpedStage {
            name: name.into(),
            text: text.into(),
            lines_before: 0,
        };
        let stages: Vec<DumpedStage> = stages.into_iter().map(stage).collect();
        if stages.is_empty() {
            bail!(Span::NONE, "there are no stages");
        }
        for stage in &stages {
            recording::starts_a_program(&stage.text)?;
        }
        let constants = Constants::new();
        Ok(Dump { stages, constants })
    }

    /// Adds the base64 text that `@constant:HASH` stands for in the stages, by each hash.
    pub fn with_constants<H: Into<String>, T: Into<Arc<str>>>(
        mut self,
        constants: impl IntoIterator<Item = (H, T)>,
    ) -> Dump {
        let constants = constants.into_iter();
        self.constants
            .extend(constants.map(|(hash, text)| (hash.into(), text.into())));
        self
    }

    /// Whether [`from_files`](Self::from_files) has a use for the file at `path`.
    pub fn takes_file(path: &str) -> bool {
        numbered_stem(path).is_some() || recording::hash_in_path(path).is_some()
    }

    /// A stage's text as TVM printed it, with any constants that are stored apart.
    pub fn whole_text<'s>(&self, stage: &'s DumpedStage) -> Cow<'s, str> {
        recording::with_constants(&stage.text, &self.constants)
    }

    /// The dump without the stages after the first `count`.
    pub(super) fn truncated(&self, count: usize) -> Dump {
        let mut dump = self.clone();
        dump.stages.truncate(count.max(1));
        dump
    }

    /// Takes the files named like `007_Name.py`, in the order of their numbers, and a trace's constants.
    pub fn from_files(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Result<Dump> {
        let (mut stages, mut constants) = (Vec::new(), Vec::new());
        for (path, bytes) in files {
            let text = || Arc::<str>::from(tirlab_frontend::decode(&bytes).unwrap_or_default());
            if let Some((number, name)) = numbered_stem(&path) {
                stages.push((number, name.to_owned(), text()));
            } else if let Some(hash) = recording::hash_in_path(&path) {
                constants.push((hash.to_owned(), text()));
            }
        }
        stages.sort();
        if let Some(pair) = stages.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let (first, second) = (&pair[0].1, &pair[1].1);
            let message =
                format!("`{first}` and `{second}` have one number, so the folder holds two dumps");
            return Err(Diagnostic::invalid(Span::NONE, message)
                .with_help("dump again with `DumpIR(folder, refresh=True)`"));
        }
        if stages.is_empty() {
            bail!(
                Span::NONE,
                "the folder has no files named like `000_PassName.py`, as TVM's `DumpIR` writes them"
            );
        }
        let dump = Dump::from_stages(stages.into_iter().map(|(_, name, text)| (name, text)))?;
        Ok(dump.with_constants(constants))
    }

    /// The stem of a path that `DumpIR` could have written.
    pub fn stage_name(path: &str) -> Option<&str> {
        Some(numbered_stem(path)?.1)
    }

    /// `None` unless `text` is a log. One with both kinds of heading is read by its "After" ones.
    pub fn from_log(text: &str) -> Option<Dump> {
        let lines: Vec<&str> = text.lines().collect();
        let is_heading =
            |at: &usize| lines[*at].starts_with(AFTER) || lines[*at].starts_with(BEFORE);
        let headings: Vec<usize> = (0..lines.len()).filter(is_heading).collect();
        let is_after = headings.iter().any(|at| lines[*at].starts_with(AFTER));
        let (mut stages, mut previous) = (Vec::new(), "input");
        for (position, heading) in headings.iter().enumerate() {
            // The first "Before" is the input, which no "After" shows.
            if is_after && lines[*heading].starts_with(BEFORE) && position > 0 {
                continue;
            }
            // What is printed before a pass is the work of the one before it.
            let pass = pass_name(lines[*heading]);
            let author = if lines[*heading].starts_with(AFTER) {
                pass
            } else {
                std::mem::replace(&mut previous, pass)
            };
            let end = headings.get(position + 1).copied().unwrap_or(lines.len());
            stages.push(DumpedStage {
                name: format!("{:03}_{author}", stages.len()),
                text: without_trailer(&lines[heading + 1..end]).join("\n").into(),
                lines_before: heading + 1,
            });
        }
        let constants = Constants::new();
        (!stages.is_empty()).then_some(Dump { stages, constants })
    }

    /// The stages, in order.
    pub fn stages(&self) -> &[DumpedStage] {
        &self.stages
    }

    /// The files that [`from_files`](Self::from_files) reads back. Stages get numbers unless theirs are in order.
    pub fn to_files(&self) -> Vec<SharedFile> {
        let number = |stage: &DumpedStage| Some(numbered_stem(&format!("{}.py", stage.name))?.0);
        let numbers: Option<Vec<u64>> = self.stages.iter().map(number).collect();
        let is_numbered = numbers.is_some_and(|numbers| numbers.is_sorted_by(|a, b| a < b));
        let file = |(position, stage): (usize, &DumpedStage)| SharedFile {
            name: if is_numbered {
                format!("{}.py", stage.name)
            } else {
                format!("{position:03}_{}.py", stage.name)
            },
            bytes: stage.text.as_bytes().to_vec(),
        };
        let constants = self.constants.iter().map(|(hash, text)| SharedFile {
            name: format!("{}/{hash}.b64", Dump::CONSTANTS_FOLDER),
            bytes: text.as_bytes().to_vec(),
        });
        let stages = self.stages.iter().enumerate().map(file);
        stages.chain(constants).collect()
    }
}

fn numbered_stem(path: &str) -> Option<(u64, &str)> {
    let stem = path.rsplit(['/', '\\']).next()?.strip_suffix(".py")?;
    let (number, _) = stem.split_once('_')?;
    Some((number.parse().ok()?, stem))
}

/// Reads `… pass name: X, opt_level: …` and the newer `PassInfo(… name="X" …)`.
fn pass_name(heading: &str) -> &str {
    let rest = ["pass name: ", "name=\"", "Running Pass: "]
        .iter()
        .find_map(|marker| Some(heading.split_once(marker)?.1));
    rest.unwrap_or(heading)
        .split([',', '"'])
        .next()
        .unwrap_or(heading)
        .trim()
}

/// Cuts off what the program printed after a module: the first line at the margin that follows an indented one.
fn without_trailer<'a>(section: &'a [&'a str]) -> &'a [&'a str] {
    let start = section
        .iter()
        .position(|line| line.starts_with("class ") || line.starts_with("def "))
        .unwrap_or(section.len());
    let goes_on = |line: &&str| {
        line.is_empty() || line.starts_with([' ', '\t', '#', '@', '}']) || line.starts_with("def ")
    };
    &section[..(start + 1..section.len())
        .find(|at| !goes_on(&section[*at]))
        .unwrap_or(section.len())]
}

//! The stages that real TVM printed: a `DumpIR` folder, or a `PrintAfterAll` or `PrintBeforeAll` log.

use std::hash::BuildHasher;

use super::{Fault, Outcome, Verdicts};
use crate::pipeline::{Compilation, Compiler, Input, Options, Signature};
use tirlab_ir::graph::Atom;
use tirlab_ir::{self as ir, Func, Module, Name, Tensor};
use tirlab_passes::graph;
use tirlab_source::{Diagnostic, DiagnosticKind, Result, Span, bail};

const AFTER: &str = "After Running Pass:";
const BEFORE: &str = "Before Running Pass:";

/// TVM's passes that compute new constants from old ones. With the values omitted, that cannot be followed.
const CONSTANT_MAKERS: [&str; 4] = [
    "FoldConstant",
    "BindParams",
    "FoldBatchnormToConv2D",
    "LiftTransformParams",
];

#[derive(Clone, Debug)]
pub(crate) struct DumpedStage {
    /// A file's stem, such as `022_tirx.VectorizeLoop`. A log's stages are named in the same way.
    pub(crate) name: String,
    pub(crate) text: String,
    /// The lines of the log that come before `text`.
    pub(crate) lines_before: usize,
}

impl DumpedStage {
    /// Reads and types the stage. Its spans point into its own text.
    pub(crate) fn open(&self, compiler: &Compiler, options: &Options) -> Compilation {
        let mut plain = Options::default();
        plain.entry.clone_from(&options.entry);
        compiler.check(Input::new(&self.name, self.text.as_str()), &plain)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Dump {
    pub(crate) stages: Vec<DumpedStage>,
}

impl Dump {
    /// Takes the files named like `007_Name.py`, in the order of their numbers, and ignores the rest.
    pub(crate) fn from_files(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Result<Dump> {
        let stage = |(path, bytes): (String, Vec<u8>)| {
            let (name, text) = (
                Dump::stage_name(&path)?.to_owned(),
                encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
            );
            Some((
                name.split_once('_')?.0.parse::<u64>().ok()?,
                DumpedStage {
                    name,
                    text,
                    lines_before: 0,
                },
            ))
        };
        let mut stages: Vec<_> = files.into_iter().filter_map(stage).collect();
        stages.sort_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
        if let Some(pair) = stages.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let message = format!(
                "`{}` and `{}` have one number, so the folder holds two dumps",
                pair[0].1.name, pair[1].1.name
            );
            return Err(Diagnostic::invalid(Span::NONE, message)
                .with_help("dump again with `DumpIR(folder, refresh=True)`"));
        }
        if stages.is_empty() {
            bail!(
                Span::NONE,
                "the folder has no files named like `000_PassName.py`, as TVM's `DumpIR` writes them"
            );
        }
        Ok(Dump {
            stages: stages.into_iter().map(|(_, stage)| stage).collect(),
        })
    }

    /// The stem of a path that `DumpIR` could have written.
    pub(crate) fn stage_name(path: &str) -> Option<&str> {
        let stem = path.rsplit(['/', '\\']).next()?.strip_suffix(".py")?;
        stem.split_once('_')?
            .0
            .parse::<u64>()
            .is_ok()
            .then_some(stem)
    }

    /// `None` unless `text` is a log. One with both kinds of heading is read by its "After" ones.
    pub(crate) fn from_log(text: &str) -> Option<Dump> {
        let lines: Vec<&str> = text.lines().collect();
        let headings: Vec<usize> = (0..lines.len())
            .filter(|at| {
                [AFTER, BEFORE]
                    .iter()
                    .any(|start| lines[*at].starts_with(start))
            })
            .collect();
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
            let section =
                &lines[heading + 1..headings.get(position + 1).copied().unwrap_or(lines.len())];
            let name = format!("{:03}_{author}", stages.len());
            stages.push(DumpedStage {
                name,
                text: without_trailer(section).join("\n"),
                lines_before: heading + 1,
            });
        }
        (!stages.is_empty()).then_some(Dump { stages })
    }

    /// Interprets each stage, on the inputs that `inputs` makes for the first one that can run.
    pub(crate) fn check(
        &self,
        compiler: &Compiler,
        options: &Options,
        inputs: &dyn Fn(&Signature) -> Result<Vec<Tensor>>,
    ) -> Result<Verdicts> {
        let mut checker = Checker {
            compiler,
            options,
            make_inputs: inputs,
            subject: None,
            verdicts: Verdicts::default(),
        };
        for (index, stage) in self.stages.iter().enumerate() {
            let is_repeat = index > 0 && self.stages[index - 1].text == stage.text;
            let outcome = match checker.verdicts.repeated().filter(|_| is_repeat) {
                Some(outcome) => outcome,
                None => checker.stage(stage)?,
            };
            checker.verdicts.push(&stage.name, outcome);
            if checker.verdicts.first_bad().is_some() {
                break;
            }
        }
        Ok(checker.verdicts)
    }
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

/// The program under test, as the newest stage that ran had it.
struct Subject {
    entry: Name,
    inputs: Vec<Tensor>,
    module: Module,
    omitted_constants: Vec<String>,
}

struct Checker<'a> {
    compiler: &'a Compiler,
    options: &'a Options,
    make_inputs: &'a dyn Fn(&Signature) -> Result<Vec<Tensor>>,
    subject: Option<Subject>,
    verdicts: Verdicts,
}

impl Checker<'_> {
    fn stage(&mut self, stage: &DumpedStage) -> Result<Outcome> {
        if stage.text.contains("\"calling_conv\": 1") {
            return Ok(Outcome::Skipped(
                "`MakePackedAPI` has changed how it is called".to_owned(),
            ));
        }
        let compilation = stage.open(self.compiler, self.options);
        let module = match (compilation.checked(), compilation.stages().last()) {
            (Ok(module), _) => module,
            // Only the verifier's word counts against a stage. Text that tirlab cannot read or type may be sound.
            (Err(error), Some(read))
                if error.kind() == DiagnosticKind::Invalid
                    && ir::verify(&read.module).iter().any(|found| *found == error) =>
            {
                return Ok(Outcome::Failed(Fault::of("it is ill-formed", &error)));
            }
            (Err(error), _) => {
                return Ok(Outcome::Skipped(format!("tirlab cannot read it: {error}")));
            }
        };
        match self.runnable(module) {
            Ok((module, entry, signature)) => self.run(stage, module, entry, &signature),
            Err(reason) => Ok(Outcome::Skipped(reason.to_string())),
        }
    }

    /// Once TVM has set the graph aside, its stages hold only kernels. Those go back into the last graph that ran.
    fn runnable(&self, module: &Module) -> Result<(Module, Name, Signature)> {
        let mut module = module.clone();
        if let Some(subject) = self
            .subject
            .as_ref()
            .filter(|subject| module.get(&subject.entry).is_none())
        {
            let replaces = |(name, kernel): (&Name, &Func)| match (subject.module.get(name), kernel)
            {
                (Some(Func::Prim(old)), Func::Prim(new)) => old.params.len() == new.params.len(),
                _ => false,
            };
            if module.functions().len() == 0 || !module.functions().all(replaces) {
                bail!(Span::NONE, "it has no function `{}`", subject.entry);
            }
            let kernels = std::mem::replace(&mut module, subject.module.clone());
            kernels
                .functions()
                .for_each(|(name, kernel)| module.set(name.clone(), kernel.clone()));
        }
        let (entry, function) = module.entry(
            self.subject
                .as_ref()
                .map(|subject| &*subject.entry)
                .or(self.options.entry.as_deref()),
        )?;
        let (entry, signature) = (entry.clone(), Signature::of(function)?);
        self.subject
            .iter()
            .try_for_each(|subject| signature.check(&subject.inputs))?;
        Ok((module, entry, signature))
    }

    fn run(
        &mut self,
        stage: &DumpedStage,
        module: Module,
        entry: Name,
        signature: &Signature,
    ) -> Result<Outcome> {
        let max_memory = self.compiler.max_memory();
        // Passes renumber constants, so each takes its seed from its type alone.
        let seed_of = |constant: &ir::graph::Constant| {
            rustc_hash::FxBuildHasher.hash_one((constant.ty().to_string(), self.options.seed))
        };
        let filled = match graph::randomize_constants(&module, max_memory, seed_of) {
            Ok(filled) => filled,
            Err(reason) => return Ok(Outcome::Skipped(reason.to_string())),
        };
        let omitted_constants = omitted_types(&module);
        let is_reference = self.subject.as_ref().is_none_or(|subject| {
            let makes_constants = CONSTANT_MAKERS
                .iter()
                .any(|maker| stage.name.ends_with(maker));
            let has_new = omitted_constants
                .iter()
                .any(|ty| !subject.omitted_constants.contains(ty));
            has_new || makes_constants && !subject.omitted_constants.is_empty()
        });
        let inputs = match &self.subject {
            Some(subject) => subject.inputs.clone(),
            None => {
                (self.make_inputs)(signature).map_err(|error| error.map_spans(|_| Span::NONE))?
            }
        };
        Ok(
            match self
                .verdicts
                .interpret(&filled, &entry, &inputs, max_memory, is_reference)
            {
                Outcome::Failed(fault) if is_reference && !omitted_constants.is_empty() => {
                    Outcome::Skipped(format!("with made-up constants, {}", fault.message))
                }
                outcome @ (Outcome::Skipped(_) | Outcome::Failed(_)) => outcome,
                outcome => {
                    self.subject = Some(Subject {
                        entry,
                        inputs,
                        module,
                        omitted_constants,
                    });
                    outcome
                }
            },
        )
    }
}

fn omitted_types(module: &Module) -> Vec<String> {
    let mut types = std::collections::BTreeSet::new();
    for (_, function) in module.graph_functions() {
        function.body.for_each_atom(&mut |atom| match atom {
            Atom::Constant(constant) if constant.value().is_none() => {
                types.insert(constant.ty().to_string());
            }
            _ => {}
        });
    }
    types.into_iter().collect()
}

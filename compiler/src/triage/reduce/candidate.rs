//! A program that the reducer considers, and how small and how sound it is.

use tirlab_frontend::Language;
use tirlab_ir::print::{self, PrintOptions};
use tirlab_ir::{Func, Module, Name};
use tirlab_source::{DiagnosticKind, Result};

use crate::pipeline::{Compilation, Compiler, Input, Options};
use crate::triage::Checker;

/// The share of a check's limits that a candidate may use: under a second for each kernel.
const PATIENCE: f64 = 1e-3;

/// A program's text, with the options that it needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// TVMScript, Relay text, or a script that holds one of them.
    pub text: String,
    /// If these list passes, the reducer drops those that it can.
    pub options: Options,
}

impl Candidate {
    /// A program to start from.
    pub fn new(text: impl Into<String>, options: Options) -> Candidate {
        let text = text.into();
        Candidate { text, options }
    }

    /// The program that `compilation` has read. A model becomes TVMScript, and fails if it has errors.
    pub fn of(compilation: &Compilation) -> Result<Candidate> {
        let options = compilation.options();
        Ok(match compilation.language() {
            Language::Onnx => Candidate::printed(compilation.checked()?, options),
            _ => Candidate::new(compilation.source().text(), options.clone()),
        })
    }

    /// Reads and types it.
    pub fn check(&self, compiler: &Compiler) -> Compilation {
        compiler.check(Input::new("candidate.py", &*self.text), &self.options)
    }

    pub(super) fn printed(module: &Module, options: &Options) -> Candidate {
        let with_constants = PrintOptions {
            constants: true,
            ..PrintOptions::default()
        };
        let text = print::script(module, &with_constants).text;
        // The comments that stand for imports say nothing in a small report.
        let says_something =
            |line: &&str| !line.trim().is_empty() && !line.trim().starts_with("# ");
        let lines = text.lines().filter(says_something);
        Candidate {
            text: lines.flat_map(|line| [line, "\n"]).collect(),
            options: Options {
                program: 0,
                ..options.clone()
            },
        }
    }
}

/// How a program fares on seeded inputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Soundness {
    HasErrors,
    Traps,
    /// It may never end.
    RunsTooLong,
    Sound,
}

/// A candidate that has been read.
#[derive(Clone)]
pub(super) struct Examined {
    pub(super) candidate: Candidate,
    /// Its functions, bindings and statements, before any schedule.
    parts: usize,
    /// Its module, typed as far as its errors allow, and the entry's name.
    pub(super) module: Option<(Module, Name)>,
    has_errors: bool,
}

impl Examined {
    pub(super) fn new(candidate: Candidate, compiler: &Compiler) -> Examined {
        let compilation = candidate.check(compiler);
        let stages = compilation.stages();
        let module = stages.last().and_then(|stage| {
            let (entry, _) = stage
                .module
                .entry(candidate.options.entry.as_deref())
                .ok()?;
            Some((stage.module.clone(), entry.clone()))
        });
        Examined {
            parts: stages
                .first()
                .map_or(usize::MAX, |read| parts(&read.module)),
            has_errors: compilation.checked().is_err() || module.is_none(),
            module,
            candidate,
        }
    }

    /// Every accepted candidate is smaller by this measure, so the search ends. Parts count before bytes, since
    /// one binding as tirlab prints it can be longer than four as someone wrote them.
    pub(super) fn size(&self) -> (usize, usize, usize, &str) {
        let Candidate { text, options } = &self.candidate;
        let passes = options.passes.as_ref().map_or(usize::MAX, Vec::len);
        (passes, self.parts, text.len(), text)
    }

    pub(super) fn soundness(&self, compiler: &Compiler) -> Soundness {
        let (Some((module, entry)), false) = (&self.module, self.has_errors) else {
            return Soundness::HasErrors;
        };
        let (checker, options) = (Checker::new(compiler), &self.candidate.options);
        let mut bench = checker.bench(compiler, options);
        bench.executor.patience = PATIENCE;
        match bench
            .run_seeded(module, entry)
            .map_err(|error| error.kind())
        {
            Err(DiagnosticKind::Trap) => Soundness::Traps,
            Err(DiagnosticKind::Limit) => Soundness::RunsTooLong,
            _ => Soundness::Sound,
        }
    }
}

fn parts(module: &Module) -> usize {
    let mut count = module.functions().len();
    for (_, function) in module.functions() {
        match function {
            Func::Graph(graph) => graph.body.walk(&mut |_| count += 1),
            Func::Prim(kernel) => kernel.body.walk(&mut |_| count += 1),
        }
    }
    count
}

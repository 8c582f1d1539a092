//! Checking passes, reducing and reporting, for a program and for TVM's dumps alike.

use serde::{Deserialize, Serialize};

use super::run::Loaded;
use super::{Problem, Subject, WasmHost};
use crate::exchange::npz;
use crate::pipeline::{Engine, Options, Signature};
use crate::triage::{self, Candidate, Goal, Outcome};
use tirlab_frontend::Language;
use tirlab_ir::print::{self, PrintOptions};
use tirlab_source::{Diagnostic, Result, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Passed,
    Failed,
    Skipped(String),
}

/// What checking the passes found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdicts {
    /// By the keys of the steps.
    pub steps: Vec<(String, Verdict)>,
    /// The key of the step at fault. `None` also if that is the code generator.
    pub first_bad: Option<String>,
    pub summary: String,
    pub fault: Option<Problem>,
    pub can_reduce: bool,
    pub can_report: bool,
}

/// The smallest program so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reduction {
    pub text: String,
    pub options: Options,
    /// What every candidate has had to keep.
    pub kept: String,
    pub tests: usize,
}

impl Subject {
    /// Interprets every stage on the inputs in `npz`, or on seeded ones. tirlab's own stages end with its Wasm.
    pub fn check(&mut self, npz: Option<&[u8]>, host: &dyn WasmHost) -> Result<Verdicts> {
        let found = self.find(npz, host)?;
        let keys: Vec<String> = match self {
            Subject::Program(explorer) => {
                let steps = explorer.steps().into_iter();
                steps
                    .filter(|step| {
                        step.milliseconds.is_some() || step.state == super::StepState::Failed
                    })
                    .map(|step| step.key)
                    .collect()
            }
            Subject::Dumps(dumps) => dumps
                .dump
                .stages
                .iter()
                .map(|stage| stage.name.clone())
                .collect(),
        };
        let verdict = |stage: &triage::Checked| match &stage.outcome {
            Outcome::Reference | Outcome::Passed => Verdict::Passed,
            Outcome::Skipped(reason) => Verdict::Skipped(reason.clone()),
            Outcome::Failed(_) => Verdict::Failed,
        };
        let steps: Vec<_> = keys
            .into_iter()
            .zip(found.stages.iter().map(verdict))
            .collect();
        let first_bad = steps
            .iter()
            .find(|(_, verdict)| *verdict == Verdict::Failed)
            .map(|(key, _)| key.clone());
        let fault = found.first_bad().map(|(_, fault)| {
            let error = Diagnostic::invalid(fault.span, &fault.message);
            let help = fault
                .statement
                .iter()
                .map(|statement| format!("that element was written by `{statement}`"));
            self.explorer(first_bad.as_deref())
                .problem(&help.fold(error, Diagnostic::with_help))
        });
        let can_reduce = first_bad.is_some() && self.goal(first_bad.as_deref()).is_ok();
        Ok(Verdicts {
            steps,
            first_bad,
            summary: summary(&found),
            fault,
            can_reduce,
            can_report: found.has_reference(),
        })
    }

    /// Markdown. `base` is the page's address.
    pub fn report(
        &mut self,
        npz: Option<&[u8]>,
        host: &dyn WasmHost,
        base: &str,
    ) -> Result<String> {
        triage::bug_report(&self.find(npz, host)?, base)
    }

    /// Shrinks the program, or the dumped stage with this key, while it goes wrong in the same way.
    pub fn reduce(
        &mut self,
        stage: Option<&str>,
        progress: &dyn Fn(Reduction),
    ) -> Result<Reduction> {
        let (start, goal) = self.goal(stage)?;
        let compiler = self.explorer(stage).compilation.compiler();
        let kept = match &goal {
            Goal::SameError(_) => "the same error".to_owned(),
            Goal::SameBadPass(pass) => format!("{pass} at fault"),
        };
        let reduction = |best: &Candidate, tests| Reduction {
            text: best.text.clone(),
            options: best.options.clone(),
            kept: kept.clone(),
            tests,
        };
        let mut tests = 0;
        let mut listen = |now: triage::Progress| {
            tests = now.tests;
            if now.improved || tests.is_multiple_of(16) {
                progress(reduction(now.best, tests));
            }
            true
        };
        let best = triage::reduce(
            compiler,
            start,
            &mut |candidate| goal.holds(candidate, compiler, Engine::Interp),
            &mut listen,
        )?;
        Ok(reduction(&best, tests))
    }

    fn find(&mut self, file: Option<&[u8]>, host: &dyn WasmHost) -> Result<triage::Verdicts> {
        match self {
            Subject::Program(explorer) => {
                let inputs = explorer.inputs(file)?;
                let compilation = &explorer.compilation;
                let mut found = triage::check_passes(compilation, &inputs, Engine::Interp)?;
                if found.first_bad().is_none() && found.has_reference() {
                    let outcome = found.judge_results(
                        Loaded::new(compilation, host).and_then(|mut code| code.run(&inputs)),
                    );
                    found.push(triage::GENERATED_CODE, outcome);
                }
                Ok(found)
            }
            Subject::Dumps(dumps) => {
                let (Options { dims, seed, .. }, max_memory) =
                    (&dumps.options, dumps.compiler.max_memory());
                let inputs = |signature: &Signature| match file {
                    Some(file) => {
                        signature.bind_inputs(npz::read(file, max_memory)?, dims, max_memory)
                    }
                    None => signature.seeded_inputs(dims, *seed, max_memory),
                };
                dumps.dump.check(&dumps.compiler, &dumps.options, &inputs)
            }
        }
    }

    fn goal(&mut self, stage: Option<&str>) -> Result<(Candidate, Goal)> {
        let compilation = &self.explorer(stage).compilation;
        let text = match compilation.language() {
            Language::Onnx => {
                print::script(
                    compilation.checked()?,
                    &PrintOptions {
                        constants: true,
                        ..PrintOptions::default()
                    },
                )
                .text
            }
            _ => compilation.source().text().to_owned(),
        };
        let (mut start, compiler) = (
            Candidate {
                text,
                options: compilation.options().clone(),
            },
            compilation.compiler(),
        );
        let goal = Goal::error_of(&start, compiler, Engine::Interp).or_else(|| {
            start.options.passes.get_or_insert_with(|| {
                compilation
                    .passes()
                    .iter()
                    .map(|pass| pass.name().to_owned())
                    .collect()
            });
            Goal::bad_pass_of(&start, compiler, Engine::Interp)
        });
        let nothing = || {
            Diagnostic::invalid(
                Span::NONE,
                "on seeded inputs nothing goes wrong, so there is nothing to keep",
            )
        };
        Ok((start, goal.ok_or_else(nothing)?))
    }
}

fn summary(found: &triage::Verdicts) -> String {
    let count = |test: fn(&Outcome) -> bool| {
        found
            .stages
            .iter()
            .filter(|stage| test(&stage.outcome))
            .count()
    };
    let skipped = match count(|outcome| matches!(outcome, Outcome::Skipped(_))) {
        0 => String::new(),
        count => format!(", and {count} could not be compared"),
    };
    let passed = count(|outcome| matches!(outcome, Outcome::Passed | Outcome::Reference));
    match found.stages.last().map(|last| (&last.name, &last.outcome)) {
        _ if found.fails_as_written => {
            "No pass is at fault: the program fails as it was written.".to_owned()
        }
        Some((name, Outcome::Failed(_))) => format!("The first bad stage is `{name}`."),
        Some((_, Outcome::Skipped(reason))) if !found.has_reference() => {
            format!("No stage could be run: {reason}.")
        }
        Some((name, Outcome::Passed)) if name == triage::GENERATED_CODE => {
            format!(
                "{} stages and the generated Wasm agree on these inputs{skipped}. That is a test, not a proof.",
                passed - 1
            )
        }
        _ => {
            format!("{passed} stages agree on these inputs{skipped}. That is a test, not a proof.")
        }
    }
}

//! What checking a list of stages finds, and the check of one stage against the reference.

use super::compare::first_difference;
use tirlab_interp::{self as interp, Limits};
use tirlab_ir::{self as ir, Module, Tensor};
use tirlab_source::{Diagnostic, DiagnosticKind, Span};

/// About a minute of interpreting.
const STEPS_PER_STAGE: u64 = 300_000_000;

/// What is wrong with a stage.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// Says that it is ill-formed, that it traps, or which element differs and both values.
    pub message: String,
    pub span: Span,
    /// The store that wrote the differing element, as that stage prints it.
    pub statement: Option<String>,
}

impl Fault {
    pub(super) fn of(how: &str, error: &Diagnostic) -> Fault {
        Fault {
            message: format!("{how}: {error}"),
            span: error.span(),
            statement: None,
        }
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// Its results are what later stages are compared with.
    Reference,
    Passed,
    /// It cannot be compared, for this reason. That is neither a pass nor a failure.
    Skipped(String),
    Failed(Fault),
}

impl Outcome {
    /// One word, and the reason for a skip or a failure.
    pub(crate) fn describe(&self) -> (&'static str, Option<&str>) {
        match self {
            Outcome::Reference => ("reference", None),
            Outcome::Passed => ("passed", None),
            Outcome::Skipped(reason) => ("skipped", Some(reason)),
            Outcome::Failed(fault) => ("failed", Some(&fault.message)),
        }
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checked {
    pub name: String,
    pub outcome: Outcome,
}

/// One entry for each stage, in order, up to the first that fails. It is a test on these inputs, not a proof.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verdicts {
    pub stages: Vec<Checked>,
    /// The reference's results.
    pub expected: Vec<Tensor>,
    /// The results of the stage that failed, if it gave any.
    pub actual: Vec<Tensor>,
    /// What the reference ran: the module, its entry and the inputs.
    pub(super) reference: Option<(Module, String, Vec<Tensor>)>,
    /// Whether the stage that failed is the program as it was written, so that no pass is at fault.
    pub(crate) fails_as_written: bool,
}

impl Verdicts {
    /// The name of the first bad stage, and its fault.
    pub fn first_bad(&self) -> Option<(&str, &Fault)> {
        match self.stages.last()? {
            Checked {
                name,
                outcome: Outcome::Failed(fault),
            } => Some((name, fault)),
            _ => None,
        }
    }

    pub(crate) fn push(&mut self, name: &str, outcome: Outcome) {
        self.stages.push(Checked {
            name: name.to_owned(),
            outcome,
        });
    }

    pub(crate) fn has_reference(&self) -> bool {
        self.reference.is_some()
    }

    /// The outcome of a stage that is the same as the one before.
    pub(super) fn repeated(&self) -> Option<Outcome> {
        Some(match &self.stages.last()?.outcome {
            Outcome::Reference => Outcome::Passed,
            other => other.clone(),
        })
    }

    /// Judges what generated code gave, against the reference.
    pub(crate) fn judge_results(&mut self, results: Result<Vec<Tensor>, Diagnostic>) -> Outcome {
        self.judge(results, false, |_| None)
    }

    /// Interprets `module`. It becomes the reference if `is_reference`, and is otherwise compared with that.
    pub(super) fn interpret(
        &mut self,
        module: &Module,
        entry: &str,
        inputs: &[Tensor],
        max_memory: u64,
        is_reference: bool,
    ) -> Outcome {
        if let Err(error) = ir::verify(module).into_result() {
            return Outcome::Failed(Fault::of("it is ill-formed", &error));
        }
        let limits = Limits {
            memory_bytes: max_memory,
            steps: STEPS_PER_STAGE,
        };
        let results = interp::run(module, entry, inputs, &limits);
        if is_reference && results.is_ok() {
            self.reference = Some((module.clone(), entry.to_owned(), inputs.to_vec()));
        }
        self.judge(results, is_reference, |place| {
            interp::last_writer(module, entry, inputs, &limits, place)
        })
    }

    fn judge(
        &mut self,
        results: Result<Vec<Tensor>, Diagnostic>,
        is_reference: bool,
        writer_of: impl FnOnce((usize, usize)) -> Option<ir::tir::Stmt>,
    ) -> Outcome {
        let results = match results {
            Ok(results) => results,
            Err(error)
                if matches!(
                    error.kind(),
                    DiagnosticKind::Unsupported | DiagnosticKind::Limit
                ) =>
            {
                return Outcome::Skipped(error.to_string());
            }
            Err(error) if error.kind() == DiagnosticKind::Trap => {
                return Outcome::Failed(Fault::of("it traps", &error));
            }
            Err(error) => return Outcome::Failed(Fault::of("it cannot run", &error)),
        };
        if is_reference {
            self.expected = results;
            return Outcome::Reference;
        }
        let Some(difference) = first_difference(&results, &self.expected) else {
            return Outcome::Passed;
        };
        self.actual = results;
        let writer = difference
            .element
            .and_then(|element| writer_of((difference.result, element)));
        let span = writer.as_ref().map_or(Span::NONE, ir::tir::Stmt::span);
        Outcome::Failed(Fault {
            message: difference.message,
            span,
            statement: writer.map(|writer| writer.to_string()),
        })
    }
}

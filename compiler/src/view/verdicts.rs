//! Checking passes, reducing and reporting, for a program and for TVM's dumps alike.

use serde::{Deserialize, Serialize};
use tirlab_ir::Tensor;
use tirlab_source::{Diagnostic, Result, Span};

use super::run::Loaded;
use super::{Problem, StepState, Subject, WasmHost};
use crate::exchange::link::{SharedStage, SharedVerdict};
use crate::exchange::npz;
use crate::pipeline::{Compilation, Compiler, Engine, Options};
use crate::triage::{self, Candidate, Checker, Goal};

/// Progress is posted to the page at each improvement, and otherwise after this many tests.
const TESTS_PER_POST: usize = 16;

const REDUCING_A_DUMP: &str = "Only TVM can run its passes on a smaller program, so the page cannot reduce this. \
    The command `tirlab reduce` can, with a script that calls TVM: see \"Shrink the program\" in the manual. \
    A bug report is already cut down to the kernel at fault, where that alone shows it.";

const REDUCING_ON_OTHER_ENGINES: &str = "The page reduces with the interpreter and made-up inputs, which do not show \
    this fault. The command `tirlab reduce` takes any test: see \"Shrink the program\" in the manual.";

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
    /// The key of the step that failed. `None` also if that is the code generator.
    pub first_bad: Option<String>,
    /// The keys of the steps that may be to blame, if some before the one that failed could not be compared.
    pub suspects: Vec<String>,
    /// The first function to go wrong.
    pub function: Option<String>,
    /// False if the check could say nothing.
    pub is_conclusive: bool,
    pub summary: String,
    pub fault: Option<Problem>,
    pub can_reduce: bool,
    /// What to do about a fault that the page cannot reduce.
    pub how_to_reduce: Option<String>,
    pub can_report: bool,
    /// What a link keeps of this.
    pub shared: SharedVerdict,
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

/// Lends `work` a checker that runs generated code in `host`, and has the inputs in `file`.
pub(super) fn with_checker<T>(
    compiler: &Compiler,
    file: Option<&[u8]>,
    host: &dyn WasmHost,
    work: impl FnOnce(&Checker) -> Result<T>,
) -> Result<T> {
    let run =
        |compilation: &Compilation, inputs: &[Tensor]| Loaded::new(compilation, host)?.run(inputs);
    let mut checker = Checker::new(compiler).with_runner(&run);
    if let Some(file) = file {
        checker = checker.with_inputs(npz::read(file, compiler.max_memory())?);
    }
    work(&checker)
}

impl Subject {
    /// Compares the stages on the inputs in `npz` and on made-up ones. tirlab's own stages end with its Wasm.
    pub fn check(&mut self, npz: Option<&[u8]>, host: &dyn WasmHost) -> Result<Verdicts> {
        let compiler = self.compiler();
        let found = with_checker(&compiler, npz, host, |checker| self.find(checker))?;
        let mut verdicts = self.recall(&found.to_shared());
        verdicts.can_report = !found.expected.is_empty();
        if let Some((_, fault)) = found.failure() {
            let stage = verdicts.first_bad.as_deref();
            verdicts.fault = Some(self.explorer(stage).problem(&fault.to_diagnostic("")));
            verdicts.can_reduce = stage.is_some() && self.goal(stage).is_ok();
        }
        verdicts.how_to_reduce = match self {
            _ if verdicts.can_reduce || verdicts.fault.is_none() => None,
            Subject::Dumps(_) => Some(REDUCING_A_DUMP.to_owned()),
            Subject::Program(_) => Some(REDUCING_ON_OTHER_ENGINES.to_owned()),
        };
        Ok(verdicts)
    }

    /// Shows what an earlier check found, and runs nothing.
    pub fn recall(&mut self, shared: &SharedVerdict) -> Verdicts {
        let keys = self.keys_of_stages();
        let verdict = |stage: &SharedStage| match &*stage.outcome {
            "reference" | "passed" => Verdict::Passed,
            "failed" => Verdict::Failed,
            _ => Verdict::Skipped(stage.reason.clone().unwrap_or_default()),
        };
        let stages = || keys.iter().zip(&shared.stages);
        let failed = shared
            .stages
            .last()
            .filter(|stage| stage.outcome == "failed");
        let fault = failed.map(|stage| {
            let mut error =
                Diagnostic::invalid(Span::NONE, stage.reason.clone().unwrap_or_default());
            if let Some(statement) = &shared.statement {
                error =
                    error.with_help(format!("the first wrong value was written by: {statement}"));
            }
            Problem::unplaced(&error)
        });
        let first_bad = stages().find(|(_, stage)| stage.outcome == "failed");
        let suspects = stages().filter(|(_, stage)| shared.suspects.contains(&stage.name));
        Verdicts {
            steps: stages()
                .map(|(key, stage)| (key.clone(), verdict(stage)))
                .collect(),
            first_bad: first_bad.map(|(key, _)| key.clone()),
            suspects: suspects.map(|(key, _)| key.clone()).collect(),
            function: shared.function.clone(),
            is_conclusive: shared.is_conclusive,
            summary: shared.summary.clone(),
            can_report: fault.is_some(),
            fault,
            can_reduce: false,
            how_to_reduce: None,
            shared: shared.clone(),
        }
    }

    /// The key of the step that made each stage, in order.
    fn keys_of_stages(&mut self) -> Vec<String> {
        match self {
            Subject::Program(explorer) => {
                explorer.compilation.finish();
                let mut steps = explorer.steps();
                steps.retain(|step| step.milliseconds.is_some() || step.state == StepState::Failed);
                steps.into_iter().map(|step| step.key).collect()
            }
            Subject::Dumps(dumps) => {
                let stages = dumps.dump.stages().iter();
                stages.map(|stage| stage.name.clone()).collect()
            }
        }
    }

    /// Markdown, on the smallest program that is found to show the fault. `base` is the page's address.
    pub fn report(
        &mut self,
        npz: Option<&[u8]>,
        host: &dyn WasmHost,
        base: &str,
    ) -> Result<String> {
        with_checker(&self.compiler(), npz, host, |checker| {
            let found = self.find(checker)?;
            match self {
                Subject::Program(explorer) => {
                    checker.report_passes(&explorer.compilation, &found, base)
                }
                Subject::Dumps(dumps) => {
                    checker.report_dump(&dumps.dump, &dumps.options, &found, base)
                }
            }
        })
    }

    /// Shrinks the program, or the dumped stage with this key, while it goes wrong in the same way.
    pub fn reduce(
        &mut self,
        stage: Option<&str>,
        progress: &dyn Fn(Reduction),
    ) -> Result<Reduction> {
        let (start, goal) = self.goal(stage)?;
        let compiler = self.compiler();
        let checker = Checker::new(&compiler).with_engine(Engine::Interp);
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
            if now.improved || tests.is_multiple_of(TESTS_PER_POST) {
                progress(reduction(now.best, tests));
            }
            true
        };
        let mut judge = |candidate: &Candidate| goal.holds(candidate, &checker);
        let best = triage::reduce(&compiler, start, &mut judge, &mut listen)?;
        Ok(reduction(&best, tests))
    }

    fn compiler(&self) -> Compiler {
        match self {
            Subject::Program(explorer) => explorer.compilation.compiler().clone(),
            Subject::Dumps(dumps) => dumps.compiler.clone(),
        }
    }

    fn find(&mut self, checker: &Checker) -> Result<triage::Verdicts> {
        match self {
            Subject::Program(explorer) => checker.check_passes(&mut explorer.compilation),
            Subject::Dumps(dumps) => checker.check_dump(&dumps.dump, &dumps.options),
        }
    }

    fn goal(&mut self, stage: Option<&str>) -> Result<(Candidate, Goal)> {
        let compiler = self.compiler();
        let checker = Checker::new(&compiler).with_engine(Engine::Interp);
        let mut start = Candidate::of(&self.explorer(stage).compilation)?;
        let goal = Goal::same_error(&start, &checker)
            .or_else(|| Goal::same_bad_pass(&mut start, &checker));
        let message = "on seeded inputs nothing goes wrong, so there is nothing to keep";
        let goal = goal.ok_or_else(|| Diagnostic::invalid(Span::NONE, message))?;
        Ok((start, goal))
    }
}

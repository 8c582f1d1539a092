//! What checking a list of stages finds.

use tirlab_ir::tir::Stmt;
use tirlab_ir::{Func, Module, Name, Tensor};
use tirlab_source::{Diagnostic, Span};

use crate::exchange::link::{SharedStage, SharedVerdict};

/// What is wrong with a stage.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// Says that it is ill-formed, that it traps, or which element differs and both values.
    pub message: String,
    /// The place in a dumped stage's own text, or else in the program's.
    pub span: Span,
    /// The first function whose results differ on equal arguments.
    pub function: Option<String>,
    /// The store that wrote the first wrong value, as that stage prints it.
    pub statement: Option<String>,
    /// Which inputs showed it, such as "seeded inputs with n = 13".
    pub inputs: Option<String>,
}

impl Fault {
    pub(super) fn new(message: String, span: Span) -> Fault {
        Fault {
            message,
            span,
            function: None,
            statement: None,
            inputs: None,
        }
    }

    pub(super) fn of(how: &str, error: &Diagnostic) -> Fault {
        Fault::new(format!("{how}: {error}"), error.span())
    }

    pub(super) fn in_function(
        message: String,
        module: &Module,
        function: &Name,
        writer: Option<Stmt>,
    ) -> Fault {
        let whole = module.get(function).map_or(Span::NONE, Func::span);
        let span = writer
            .as_ref()
            .map_or(whole, |store| store.span().or(whole));
        Fault {
            function: Some(function.to_string()),
            statement: writer.map(|store| store.to_string()),
            ..Fault::new(message, span)
        }
    }

    /// The fault as an error at its place, with `lead` before its message.
    pub fn to_diagnostic(&self, lead: &str) -> Diagnostic {
        let mut error = Diagnostic::invalid(self.span, format!("{lead}{}", self.message));
        if let Some(function) = &self.function {
            error = error.with_help(format!("the first function to go wrong is `{function}`"));
        }
        if let Some(statement) = &self.statement {
            error = error.with_help(format!("the first wrong value was written by: {statement}"));
        }
        if let Some(inputs) = &self.inputs {
            error = error.with_help(format!("it shows on {inputs}"));
        }
        error
    }
}

/// What came of one stage.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// Its results are what later stages are compared with.
    Reference,
    /// It cannot be compared with the stages before it, for this reason. Later ones are compared with it.
    NewReference(String),
    /// It gives the same results, within the tolerance.
    Passed,
    /// It cannot be compared, for this reason. That is neither a pass nor a failure.
    Skipped(String),
    /// It is ill-formed, traps, or gives other results.
    Failed(Fault),
}

impl Outcome {
    /// `reference`, `passed`, `skipped` or `failed`.
    pub fn word(&self) -> &'static str {
        match self {
            Outcome::Reference | Outcome::NewReference(_) => "reference",
            Outcome::Passed => "passed",
            Outcome::Skipped(_) => "skipped",
            Outcome::Failed(_) => "failed",
        }
    }

    /// Why it is a new reference, was skipped or failed.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Outcome::Reference | Outcome::Passed => None,
            Outcome::NewReference(reason) | Outcome::Skipped(reason) => Some(reason),
            Outcome::Failed(fault) => Some(&fault.message),
        }
    }
}

/// One stage, and what came of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checked {
    /// The stage's name.
    pub name: String,
    /// What came of it.
    pub outcome: Outcome,
}

/// What the stages come to, taken together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Conclusion {
    /// The stages that were compared agree, on inputs that would have shown a fault.
    #[default]
    Agree,
    /// The last stage is the first bad one.
    FirstBad,
    /// The last stage is bad, but stages before it could not be compared. The fault came with one of these.
    Suspects(Vec<String>),
    /// The first stage that could run is bad already, so no pass can be blamed.
    FailsAsWritten,
    /// Nothing can be said, for this reason.
    NoVerdict(String),
}

/// A program with inputs, and its right results.
#[derive(Clone, Debug)]
pub(super) struct Reference {
    pub(super) module: Module,
    pub(super) entry: Name,
    pub(super) inputs: Vec<Tensor>,
}

/// One entry for each stage, in order, up to the first that fails. It is a test on some inputs, not a proof.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verdicts {
    /// The stages.
    pub stages: Vec<Checked>,
    /// What they come to.
    pub conclusion: Conclusion,
    /// The reference's results, for the inputs that showed a fault or else for the first.
    pub expected: Vec<Tensor>,
    /// The results of the stage that failed, if it ran as a whole.
    pub actual: Vec<Tensor>,
    /// A unified diff of the function at fault, from the last sound stage to the one that failed.
    pub diff: Option<String>,
    /// Words for each set of inputs that the program ran on.
    pub inputs: Vec<String>,
    /// The stages that changed the program, and whose faults no comparison would have shown.
    pub unchecked: Vec<String>,
    pub(super) reference: Option<Reference>,
}

impl Verdicts {
    /// The stage that failed and its fault, whether or not that stage is to blame.
    pub fn failure(&self) -> Option<(&str, &Fault)> {
        let Checked { name, outcome } = self.stages.last()?;
        match outcome {
            Outcome::Failed(fault) => Some((name, fault)),
            _ => None,
        }
    }

    /// The name of the first bad stage, and its fault, if one stage can be blamed.
    pub fn first_bad(&self) -> Option<(&str, &Fault)> {
        match self.conclusion {
            Conclusion::FirstBad => self.failure(),
            _ => None,
        }
    }

    /// How many stages were compared with a reference, the one that failed included.
    pub fn compared(&self) -> usize {
        let is_compared = |stage: &&Checked| match stage.outcome {
            Outcome::Passed => true,
            Outcome::Failed(_) => self.conclusion != Conclusion::FailsAsWritten,
            _ => false,
        };
        self.stages.iter().filter(is_compared).count()
    }

    /// The conclusion in plain words, with how many stages it rests on.
    pub fn summary(&self) -> String {
        let last = self.stages.last().map_or("", |stage| &stage.name);
        let counts = format!(
            "{} of {} stages were compared",
            self.compared(),
            self.stages.len()
        );
        match &self.conclusion {
            Conclusion::Agree => {
                let inputs = match &self.inputs[..] {
                    [only] => only.clone(),
                    several => format!("{} sets of inputs", several.len()),
                };
                let caveat = match &self.unchecked[..] {
                    [] => "That is a test, not a proof.".to_owned(),
                    [only] => format!("A fault in `{only}` would go unseen."),
                    all @ [first, .., last] => format!(
                        "A fault in {} others, from `{first}` to `{last}`, would go unseen.",
                        all.len()
                    ),
                };
                format!("{counts}, on {inputs}, and none of those changes the result. {caveat}")
            }
            Conclusion::FirstBad => format!("The first bad stage is `{last}`. Up to it, {counts}."),
            Conclusion::Suspects(names) => format!(
                "The fault came with one of the stages from `{}` to `{last}`: those before the last could not be compared. Up to there, {counts}.",
                names.first().map_or(last, String::as_str)
            ),
            Conclusion::FailsAsWritten => {
                "No pass is at fault: the program fails as it was written.".to_owned()
            }
            Conclusion::NoVerdict(reason) => format!("No verdict: {reason}. {counts}."),
        }
    }

    /// What a link keeps of the verdicts.
    pub fn to_shared(&self) -> SharedVerdict {
        let stage = |stage: &Checked| SharedStage {
            name: stage.name.clone(),
            outcome: stage.outcome.word().to_owned(),
            reason: stage.outcome.reason().map(str::to_owned),
        };
        let fault = self.failure().map(|(_, fault)| fault);
        SharedVerdict {
            summary: self.summary(),
            is_conclusive: !matches!(self.conclusion, Conclusion::NoVerdict(_)),
            first_bad: self.first_bad().map(|(name, _)| name.to_owned()),
            suspects: match &self.conclusion {
                Conclusion::Suspects(names) => names.clone(),
                _ => Vec::new(),
            },
            function: fault.and_then(|fault| fault.function.clone()),
            statement: fault.and_then(|fault| fault.statement.clone()),
            stages: self.stages.iter().map(stage).collect(),
        }
    }
}

//! A schedule as a script made it: a flat list of calls.

use super::IndexMap;
use super::replay::Replay;
use tirlab_ir::tir::PrimFunc;
use tirlab_ir::{Attr, Module, Name};
use tirlab_source::{Diagnostic, Result, Span};

/// The calls of primitives that a script made, in order.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    instructions: Vec<Instruction>,
}

/// One entry of a [`Trace`].
#[derive(Clone, Debug)]
pub enum Instruction {
    /// `sch.name(…)`.
    Call(Call),
    /// `TensorIntrin.register(name, description, implementation)`.
    Intrinsic(Name, Box<[PrimFunc; 2]>),
    /// A step whose result is already known, as those of `te.create_schedule` are.
    Finished(Box<Step>),
    /// The place from which the schedule could not be followed.
    Failure(Diagnostic),
}

/// The call of a primitive or a query.
#[derive(Clone, Debug)]
pub struct Call {
    /// The method, such as `split`.
    pub name: Name,
    /// Those given by position.
    pub arguments: Vec<Argument>,
    /// Those given by name.
    pub keywords: Vec<(Name, Argument)>,
    /// The call as it was written.
    pub text: Name,
    /// Where it was written.
    pub span: Span,
}

/// What a primitive takes or gives.
#[derive(Clone, Debug)]
pub enum Argument {
    /// A number, a string or `None`.
    Literal(Attr),
    /// A list or a tuple.
    List(Vec<Argument>),
    /// A block or a loop, by its position among all that the trace's calls have given.
    Handle(usize),
    /// A function of indices, once for each number of indices that it can take.
    Function(Vec<IndexMap>),
}

/// The module just after one primitive.
#[derive(Clone, Debug)]
pub struct Step {
    /// The primitive, such as `split`.
    pub name: Name,
    /// The call as it was written.
    pub text: Name,
    /// Where it was written.
    pub span: Span,
    /// The result.
    pub module: Module,
}

impl Trace {
    /// The trace that has these entries.
    pub fn new(instructions: Vec<Instruction>) -> Trace {
        Trace { instructions }
    }

    /// Why the schedule could not be followed to its end, if it could not.
    pub fn failure(&self) -> Option<&Diagnostic> {
        match self.instructions.last()? {
            Instruction::Failure(cause) => Some(cause),
            _ => None,
        }
    }

    /// Applies the primitives to `module` in order, and reports each one that is not a mere query.
    /// Kernels that they touch are marked as scheduled. A refusal stops there, and points at its call.
    pub fn apply(&self, module: &Module, mut report: impl FnMut(Step)) -> Result<Module> {
        let mut replay = Replay::new(module.clone());
        for instruction in &self.instructions {
            if let (_, Some(step)) = replay.run(instruction)? {
                report(step);
            }
        }
        Ok(replay.module().clone())
    }
}

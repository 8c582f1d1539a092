//! A schedule as it was written: a small program whose only effects are calls of primitives.

use tirlab_ir::tir::{BinaryOp, PrimFunc};
use tirlab_ir::{Attr, Module, Name};
use tirlab_source::{Diagnostic, Result, Span};

/// The calls of primitives that a text makes. Nothing in it is ever run as Python.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub(super) instructions: Vec<Instruction>,
    pub(super) intrinsics: Vec<IntrinsicNames>,
    /// The functions that `intrinsics` name, once [`Trace::find_intrinsics`] has looked.
    pub(super) functions: Vec<(Name, PrimFunc)>,
}

/// `TensorIntrin.register(name, description, implementation)`, where the last two name functions of the text.
#[derive(Clone, Debug)]
pub struct IntrinsicNames {
    pub name: Term,
    pub functions: [Name; 2],
}

#[derive(Clone, Debug)]
pub enum Instruction {
    Assign {
        target: Pattern,
        value: Term,
        span: Span,
    },
    For {
        target: Pattern,
        items: Term,
        body: Vec<Instruction>,
        span: Span,
    },
    /// A helper's body, with names of its own. Only `result` outlives it.
    Call {
        params: Vec<Name>,
        args: Vec<Term>,
        body: Vec<Instruction>,
        result: Name,
    },
}

#[derive(Clone, Debug)]
pub enum Pattern {
    Ignore,
    Name(Name),
    Tuple(Vec<Pattern>),
    /// `*rest`, within a tuple.
    Rest(Box<Pattern>),
}

#[derive(Clone, Debug)]
pub enum Term {
    Literal(Attr),
    Name(Name, Span),
    List(Vec<Term>),
    /// `*items`, within a list or the arguments of a call.
    Spread(Box<Term>),
    Index(Box<Term>, Box<Term>),
    /// The items, and where the slice starts, stops and steps.
    Slice(Box<[Term; 4]>),
    Binary(BinaryOp, Box<Term>, Box<Term>),
    /// A last parameter that is `variadic` takes the remaining indices.
    Lambda {
        params: Vec<Name>,
        variadic: bool,
        body: Box<Term>,
    },
    /// `[value for target in items]`.
    Each {
        target: Pattern,
        items: Box<Term>,
        value: Box<Term>,
    },
    /// One of Python's `len`, `range`, `list`, `tuple` and `reversed`.
    Builtin(Name, Vec<Term>),
    /// `sch.name(…)`.
    Primitive {
        name: Name,
        args: Vec<Term>,
        keywords: Vec<(Name, Term)>,
        text: Name,
        span: Span,
    },
    /// What cannot be worked out. It is an error only if a primitive needs it.
    Unknown(Diagnostic),
}

/// The module just after one primitive.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step {
    /// The primitive, such as `split`.
    pub name: Name,
    /// The call as it was written.
    pub text: Name,
    pub span: Span,
    pub module: Module,
}

impl Trace {
    pub fn new(instructions: Vec<Instruction>, intrinsics: Vec<IntrinsicNames>) -> Trace {
        Trace {
            instructions,
            intrinsics,
            functions: Vec::new(),
        }
    }

    /// Applies the primitives to `module` in order, and reports each one that is not a mere query.
    /// Kernels that they touch are marked as scheduled. A refusal stops there, and points at its call.
    pub fn apply(&self, module: &Module, mut report: impl FnMut(Step)) -> Result<Module> {
        super::replay::replay(self, module, &mut report)
    }

    /// Whether a tensor intrinsic is made from the function `name`, which then is not a program to run.
    pub fn uses_function(&self, name: &str) -> bool {
        self.intrinsics.iter().any(|intrinsic| {
            intrinsic
                .functions
                .iter()
                .any(|function| **function == *name)
        })
    }

    /// Takes the functions that the tensor intrinsics are made from, if `module` has them.
    pub fn find_intrinsics(&mut self, module: &Module) {
        let found = module
            .prim_funcs()
            .filter(|(name, _)| self.uses_function(name));
        let found: Vec<_> = found
            .map(|(name, func)| (name.clone(), PrimFunc::clone(func)))
            .collect();
        self.functions.extend(found);
    }
}

use std::fmt;
use std::sync::Arc;

use super::{Atom, Body, Function, Type, Var};
use crate::{Attrs, Name};
use tirlab_source::Span;

/// An operator's name within its dialect, such as `nn.relu` in `relax`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Op {
    /// The dialect whose rule types it.
    pub dialect: Name,
    /// Its name in that dialect, such as `nn.relu`.
    pub name: Name,
}

impl Op {
    /// The canonical dialect.
    pub const RELAX: &str = "relax";
    /// The dialect of Relay text.
    pub const RELAY: &str = "relay";

    /// An operator of any dialect.
    pub fn new(dialect: impl Into<Name>, name: impl Into<Name>) -> Op {
        Op {
            dialect: dialect.into(),
            name: name.into(),
        }
    }

    /// An operator of Relax.
    pub fn relax(name: impl Into<Name>) -> Op {
        Op::new(Op::RELAX, name)
    }

    /// The name, if this is an operator of the canonical dialect.
    pub fn as_relax(&self) -> Option<&str> {
        (&*self.dialect == Op::RELAX).then_some(&*self.name)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.dialect, self.name)
    }
}

/// An operator applied to atoms. It prints as `R.name(args…, key=attr…)`, so `attrs` are its Python keywords.
#[derive(Clone, Debug)]
pub struct Call {
    /// The operator.
    pub op: Op,
    /// Its operands.
    pub args: Vec<Atom>,
    /// An attribute that is left out has its operator's default.
    pub attrs: Attrs,
    /// The result types that calls such as `R.call_packed` state, or Relay's type arguments.
    pub type_args: Vec<Type>,
    /// Where each argument was written. Empty if that is not known.
    pub arg_spans: Vec<Span>,
}

impl Call {
    /// A call of `op`.
    pub fn new(op: Op, args: Vec<Atom>, attrs: Attrs) -> Call {
        Call {
            op,
            args,
            attrs,
            type_args: Vec::new(),
            arg_spans: Vec::new(),
        }
    }

    /// A call of the Relax operator `name`.
    pub fn relax(name: &str, args: Vec<Atom>, attrs: Attrs) -> Call {
        Call::new(Op::relax(name), args, attrs)
    }

    /// Where an operand was written, if that is known.
    pub fn arg_span(&self, index: usize) -> Span {
        self.arg_spans.get(index).copied().unwrap_or(Span::NONE)
    }
}

/// `R.call_tir`: allocates the results and calls `kernel(args…, results…)`.
#[derive(Clone, Debug)]
pub struct CallTir {
    /// The TIR function of the module that is called.
    pub kernel: Name,
    /// Tensors, and `Prim` atoms for scalar parameters. Front ends move the older `tir_vars` here.
    pub args: Vec<Atom>,
    /// A tensor, or a tuple of them, each with a known shape.
    pub result: Type,
    /// For `R.call_tir_inplace`, the argument that each result overwrites; `None` for one that is allocated.
    /// Empty for an ordinary call.
    pub inplace: Vec<Option<usize>>,
}

impl CallTir {
    /// A call that allocates its results.
    pub fn new(kernel: Name, args: Vec<Atom>, result: Type) -> CallTir {
        CallTir {
            kernel,
            args,
            result,
            inplace: Vec::new(),
        }
    }
}

/// A pattern of Relay's `match`.
#[derive(Clone, Debug)]
pub enum Pattern {
    /// `_`, which matches anything.
    Wildcard,
    /// Matches anything, and names it.
    Var(Var, Option<Type>),
    /// Matches a value made by this constructor.
    Constructor(Name, Vec<Pattern>),
    /// Matches a tuple, field by field.
    Tuple(Vec<Pattern>),
}

/// One case of a Relay `match`.
#[derive(Clone, Debug)]
pub struct Arm {
    /// What the subject must look like.
    pub pattern: Pattern,
    /// What the case gives.
    pub body: Body,
    /// Where it was written.
    pub span: Span,
}

/// What a binding computes.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Value {
    /// Another name for an atom.
    Atom(Atom),
    /// A call of an operator.
    Call(Call),
    /// A call of a kernel.
    CallTir(CallTir),
    /// Calls a function of the module or a closure. A TIR function is given its outputs as arguments.
    Apply { callee: Atom, args: Vec<Atom> },
    /// One field of a tuple.
    GetItem(Atom, usize),
    /// Checks the type while running, and binds the symbolic sizes that first appear in it.
    MatchCast(Atom, Type),
    /// Runs `then` if `condition` holds, else `otherwise`.
    If {
        condition: Atom,
        then: Body,
        otherwise: Body,
    },
    /// A function inside a function, which may use the variable that it is bound to.
    /// Its variables are annotated on the outermost function.
    Closure(Arc<Function>),
    /// A constructor of one of Relay's data types.
    Construct { constructor: Name, args: Vec<Atom> },
    /// Relay's `match`, or `match?` if it need not be complete.
    Match {
        subject: Atom,
        arms: Vec<Arm>,
        complete: bool,
    },
}

impl Value {
    /// The call, if it applies the canonical operator `name`.
    pub fn as_op(&self, name: &str) -> Option<&Call> {
        match self {
            Value::Call(call) if call.op.as_relax() == Some(name) => Some(call),
            _ => None,
        }
    }

    /// Its own operands, not those inside its bodies.
    pub fn operands(&self) -> impl Iterator<Item = &Atom> {
        let (first, rest): (Option<&Atom>, &[Atom]) = match self {
            Value::Atom(atom)
            | Value::GetItem(atom, _)
            | Value::MatchCast(atom, _)
            | Value::If {
                condition: atom, ..
            }
            | Value::Match { subject: atom, .. } => (Some(atom), &[]),
            Value::Call(Call { args, .. })
            | Value::CallTir(CallTir { args, .. })
            | Value::Construct { args, .. } => (None, args),
            Value::Apply { callee, args } => (Some(callee), args),
            Value::Closure(_) => (None, &[]),
        };
        first.into_iter().chain(rest)
    }

    /// As [`Value::operands`], for changing them.
    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Atom> {
        let (first, rest): (Option<&mut Atom>, &mut [Atom]) = match self {
            Value::Atom(atom)
            | Value::GetItem(atom, _)
            | Value::MatchCast(atom, _)
            | Value::If {
                condition: atom, ..
            }
            | Value::Match { subject: atom, .. } => (Some(atom), &mut []),
            Value::Call(Call { args, .. })
            | Value::CallTir(CallTir { args, .. })
            | Value::Construct { args, .. } => (None, args),
            Value::Apply { callee, args } => (Some(callee), args),
            Value::Closure(_) => (None, &mut []),
        };
        first.into_iter().chain(rest)
    }

    /// The bodies directly inside it.
    pub fn bodies(&self) -> Vec<&Body> {
        match self {
            Value::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            Value::Closure(function) => vec![&function.body],
            Value::Match { arms, .. } => arms.iter().map(|arm| &arm.body).collect(),
            _ => Vec::new(),
        }
    }

    /// As [`Value::bodies`], for changing them.
    pub fn bodies_mut(&mut self) -> Vec<&mut Body> {
        match self {
            Value::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            Value::Closure(function) => vec![&mut Arc::make_mut(function).body],
            Value::Match { arms, .. } => arms.iter_mut().map(|arm| &mut arm.body).collect(),
            _ => Vec::new(),
        }
    }

    /// Visits every leaf atom that it uses, those inside its bodies included.
    pub fn for_each_atom<'a>(&'a self, visit: &mut impl FnMut(&'a Atom)) {
        self.operands()
            .for_each(|operand| operand.for_each_leaf(visit));
        self.bodies()
            .into_iter()
            .for_each(|body| body.for_each_atom(visit));
    }

    /// Visits its operands, and the atoms of its nested bodies.
    pub fn for_each_atom_mut(&mut self, visit: &mut impl FnMut(&mut Atom)) {
        self.operands_mut()
            .for_each(|operand| operand.for_each_leaf_mut(visit));
        self.bodies_mut()
            .into_iter()
            .for_each(|body| body.for_each_atom_mut(visit));
    }
}

impl From<Call> for Value {
    fn from(call: Call) -> Value {
        Value::Call(call)
    }
}

impl From<CallTir> for Value {
    fn from(call: CallTir) -> Value {
        Value::CallTir(call)
    }
}

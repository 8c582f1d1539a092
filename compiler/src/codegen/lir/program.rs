//! Functions, and what a runtime needs to know to call them.

use super::{Inst, Reg, Type};
use crate::ir::graph::Dims;
use crate::ir::{DType, Name, Tensor};
use crate::source::{Diagnostic, DiagnosticKind, Span};

/// An index into [`Program::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FuncId(pub(crate) u32);

impl FuncId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub(crate) functions: Vec<Function>,
    pub(crate) entry: FuncId,
    pub(crate) signature: Signature,
    /// Shared with the module, so their data need not be aligned.
    pub(crate) constants: Vec<Tensor>,
    pub(crate) traps: Vec<TrapSite>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FunctionKind {
    /// The entry, or a graph function.
    Host,
    /// A TIR function. Profiles time the calls that hosts make to these.
    Kernel,
    /// The body of a parallel loop.
    Task,
}

#[derive(Clone, Debug)]
pub(crate) struct Function {
    /// For people: it may hold any character, and need not be unique.
    pub(crate) name: Name,
    pub(crate) kind: FunctionKind,
    /// The first this many registers are the parameters, which are scalars and are never set.
    pub(crate) params: usize,
    pub(crate) regs: Vec<Type>,
    pub(crate) body: Vec<Inst>,
    /// The size of a kernel's buffer parameters, if their shapes are literal.
    pub(crate) buffer_bytes: Option<u64>,
    pub(crate) span: Span,
}

impl Function {
    pub(crate) fn ty(&self, reg: Reg) -> Type {
        self.regs[reg.index()]
    }
}

/// The entry's inputs and outputs, with tuples flattened. A shape value is a 1-D int64 array, a scalar is 0-D.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    pub(crate) name: Name,
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    pub(crate) slots: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Port {
    pub(crate) name: Name,
    pub(crate) dtype: DType,
    pub(crate) rank: usize,
    /// The extents as declared, for headers and wrappers. Generated code checks the real ones itself.
    pub(crate) dims: Dims,
    /// An input's address goes in this slot. The `rank` slots after it hold the extents, as `I64`s.
    pub(crate) slot: usize,
    /// For an output of a TIR entry, the input that it starts as. A caller that wants the update in place
    /// answers `Op::Output` with that input's address.
    pub(crate) input: Option<usize>,
    /// For such an output, that the entry never writes it: it is the input, and `Op::Output` is not asked.
    pub(crate) unchanged: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct TrapSite {
    pub(crate) kind: DiagnosticKind,
    pub(crate) span: Span,
    /// The message's text, with the trap's first value after the first piece and its second after the second,
    /// as long as another piece follows.
    pub(crate) pieces: Vec<String>,
}

impl TrapSite {
    pub(crate) fn diagnostic(&self, values: [i64; 2]) -> Diagnostic {
        let mut message = self.pieces.first().cloned().unwrap_or_default();
        for (value, piece) in values.iter().zip(self.pieces.iter().skip(1)) {
            message += &format!("{value}{piece}");
        }
        Diagnostic::new(self.kind, self.span, message)
    }
}

//! Functions, and what a runtime needs to know to call them.

use super::{Inst, Reg, Type};
use tirlab_ir::graph::Dims;
use tirlab_ir::{DType, Name, Tensor};
use tirlab_source::{Diagnostic, DiagnosticKind, Setting, Span};

/// An index into [`Program::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FuncId(pub u32);

impl FuncId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct Program {
    pub functions: Vec<Function>,
    pub entry: FuncId,
    pub signature: Signature,
    /// Shared with the module, so their data need not be aligned.
    pub constants: Vec<Tensor>,
    pub traps: Vec<TrapSite>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// The entry, or a graph function.
    Host,
    /// A TIR function. Profiles time the calls that hosts make to these.
    Kernel,
    /// The body of a parallel loop.
    Task,
}

#[derive(Clone, Debug)]
pub struct Function {
    /// For people: it may hold any character, and need not be unique.
    pub name: Name,
    /// The module's function that it was lowered from.
    pub origin: Name,
    pub kind: FunctionKind,
    /// The first this many registers are the parameters, which are scalars and are never set.
    pub params: usize,
    pub regs: Vec<Type>,
    pub body: Vec<Inst>,
    /// The size of a kernel's buffer parameters, if their shapes are literal.
    pub buffer_bytes: Option<u64>,
    pub span: Span,
}

impl Function {
    pub fn ty(&self, reg: Reg) -> Type {
        self.regs[reg.index()]
    }
}

/// The entry's inputs and outputs, with tuples flattened. A shape value is a 1-D int64 array, a scalar is 0-D.
#[derive(Clone, Debug)]
pub struct Signature {
    pub name: Name,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub slots: usize,
}

#[derive(Clone, Debug)]
pub struct Port {
    pub name: Name,
    pub dtype: DType,
    pub rank: usize,
    /// The extents as declared, for headers and wrappers. Generated code checks the real ones itself.
    pub dims: Dims,
    /// An input's address goes in this slot. The `rank` slots after it hold the extents, as `I64`s.
    pub slot: usize,
    /// For an output of a TIR entry, the input that it starts as. A caller that wants the update in place
    /// answers `Op::Output` with that input's address.
    pub input: Option<usize>,
    /// For such an output, that the entry never writes it: it is the input, and `Op::Output` is not asked.
    pub unchanged: bool,
}

#[derive(Clone, Debug)]
pub struct TrapSite {
    pub kind: DiagnosticKind,
    pub setting: Option<Setting>,
    pub span: Span,
    /// The message's text, with the trap's first value after the first piece and its second after the second,
    /// as long as another piece follows.
    pub(crate) pieces: Vec<String>,
}

impl TrapSite {
    pub(super) fn message(&self, values: [impl std::fmt::Display; 2]) -> String {
        let mut message = self.pieces.first().cloned().unwrap_or_default();
        for (value, piece) in values.iter().zip(self.pieces.iter().skip(1)) {
            message += &format!("{value}{piece}");
        }
        message
    }

    pub fn diagnostic(&self, values: [i64; 2]) -> Diagnostic {
        let error = Diagnostic::new(self.kind, self.span, self.message(values));
        match self.setting {
            Some(setting) => error.with_setting(setting),
            None => error,
        }
    }
}

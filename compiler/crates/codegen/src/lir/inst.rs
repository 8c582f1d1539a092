//! Types, operations and instructions.

use super::FuncId;
use tirlab_ir::Name;
use tirlab_source::Span;

/// A local of one function. It may be set more than once, and is always set before it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(pub u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    I32,
    I64,
    F32,
    F64,
    /// An address of the target's own width. In memory it has a slot of 8 bytes, and is only read back as an address.
    Ptr,
}

/// A scalar, or a vector of 16, 32 or 64 bytes, as far as the machine's registers hold them.
///
/// A vector of 64-bit lanes is only loaded, stored, built, taken apart and used in plain arithmetic: it is not
/// compared, selected, converted, shifted or shuffled, and its integers have no `Min` or `Max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub lane: Lane,
    pub lanes: u8,
}

impl Type {
    pub const I32: Type = Type {
        lane: Lane::I32,
        lanes: 1,
    };
    pub const I64: Type = Type {
        lane: Lane::I64,
        lanes: 1,
    };
    pub const F32: Type = Type {
        lane: Lane::F32,
        lanes: 1,
    };
    pub const F64: Type = Type {
        lane: Lane::F64,
        lanes: 1,
    };
    pub(crate) const PTR: Type = Type {
        lane: Lane::Ptr,
        lanes: 1,
    };

    pub fn with_lanes(self, lanes: u8) -> Type {
        Type { lanes, ..self }
    }

    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }

    pub fn is_float(self) -> bool {
        matches!(self.lane, Lane::F32 | Lane::F64)
    }

    pub(crate) fn bytes(self) -> u32 {
        self.lane_bits() / 8 * u32::from(self.lanes)
    }

    /// Whether it is a vector of `I64` or `F64`.
    pub(crate) fn has_long_lanes(self) -> bool {
        self.is_vector() && self.lane_bits() == 64
    }

    /// The lanes that fit in 128 bits.
    pub(crate) fn lanes_in_quad(self) -> u8 {
        (128 / self.lane_bits()) as u8
    }

    /// The bits of one lane in memory.
    pub(crate) fn lane_bits(self) -> u32 {
        if matches!(self.lane, Lane::I32 | Lane::F32) {
            32
        } else {
            64
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    // For floats, scalar or vector.
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    /// Ties go to even.
    Nearest,
    /// Rounds an `F32` to the nearest float16. Only for a machine that converts those.
    RoundToHalf,
    // For scalar integers.
    /// Zero gives the width.
    Clz,
    Popcount,
}

/// Integer arithmetic wraps. Operands have the result's type, except for a vector's shift count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// For floats, and truncating for signed scalar integers, whose divisor is never 0 or -1.
    Div,
    /// Like `Rem` and `RemU`, only for scalar integers.
    DivU,
    Rem,
    RemU,
    /// `a < b ? a : b`, for floats and signed integers.
    Min,
    /// `a > b ? a : b`, for floats and signed integers.
    Max,
    // For integers, scalar or vector.
    And,
    Or,
    Xor,
    /// A count is below the width. A vector's count is a scalar `I32` constant.
    Shl,
    Shr,
    ShrU,
}

/// False if either side is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    /// Only for integers.
    Ne,
    Lt,
    Le,
    /// Like `LeU`, only for scalar integers.
    LtU,
    LeU,
}

/// How a register is laid out in memory. A load extends a narrow integer to `I32` lanes, and a store wraps them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    Whole,
    I8,
    U8,
    I16,
    U16,
    /// float16, for `F32` lanes, which a store rounds. Only for a machine that converts those.
    F16,
}

impl Storage {
    /// The bytes that each lane of `ty` takes.
    pub(crate) fn lane_bytes(self, ty: Type) -> u32 {
        match self {
            Storage::Whole => ty.lane_bits() / 8,
            Storage::I8 | Storage::U8 => 1,
            Storage::I16 | Storage::U16 | Storage::F16 => 2,
        }
    }
}

/// How the two factors of a dot product are packed in `I32` lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Packing {
    /// Two signed 16-bit integers in each.
    Pairs,
    /// Four unsigned bytes in the first, and four signed ones in the second. Only for a machine that multiplies those.
    Bytes,
}

/// `base + offset` bytes, which need not be aligned. The offset may be negative, and `base` alone may lie
/// outside any buffer, so the sum must wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Reg,
    pub offset: i32,
}

/// What a register is set to. The result's type is that register's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// These bits in every lane, zero-extended from the lane's width.
    Const(u64),
    Copy(Reg),
    Unary(UnaryOp, Reg),
    Binary(BinaryOp, Reg, Reg),
    /// `a * b + c` on floats, rounded once or twice as the back end likes.
    MulAdd(Reg, Reg, Reg),
    /// `(packing, a, b, c)` on vectors of `I32`: in each lane, `c` plus the products of the parts of `a` and `b`.
    DotAdd(Packing, Reg, Reg, Reg),
    /// Scalars give an `I32` that is 0 or 1. Vectors give `I32` lanes that are 0 or -1. Addresses take `Eq`.
    Compare(Comparison, Reg, Reg),
    /// `(condition, a, b)`. The condition is what comparing `a` with `b` would give: a scalar, or a mask.
    Select(Reg, Reg, Reg),
    /// Between two different number types; `signed` tells how to read the integer side, or the narrower integer.
    /// A narrower integer wraps. Float to integer truncates and saturates, and NaN gives 0. Vectors are signed.
    Convert {
        value: Reg,
        signed: bool,
    },
    /// Between an integer and a float of one shape.
    Bitcast(Reg),
    Splat(Reg),
    Extract(Reg, u8),
    /// `(vector, lane, scalar)`.
    Insert(Reg, u8, Reg),
    /// Lane `i` is lane `picks[i]` of the two laid end to end. They have one type, whose lanes may be
    /// more or fewer than the result's.
    Shuffle(Reg, Reg, [u8; 16]),
    /// An address plus an `I64` number of bytes, wrapping.
    Offset(Reg, Reg),
    Load(Address, Storage),
    /// The 32-bit lanes that a mask sets, and zeros in the others, whose memory is not touched. Like
    /// [`MaskedStore`](InstKind::MaskedStore), only for a machine that masks memory.
    MaskedLoad(Address, Reg),
    /// The address of [`Program::constants`](super::Program::constants)`[i]`, which is never written.
    Constant(u32),
    /// An `I64` number of bytes, possibly zero, from this thread's stack of allocations. Null (0) if that
    /// is past the memory limit, as a count that is huge when read as unsigned always is.
    Allocate(Reg),
    /// `(i, bytes)`: memory for output `i` of the entry that outlives the call, or null as for `Allocate`.
    /// Each output is asked for once. No `Release` reaches back past this, so it may simply allocate.
    Output(u32, Reg),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum InstKind {
    Set(Reg, Op),
    Store(Address, Storage, Reg),
    /// `(address, mask, value)`: stores the 32-bit lanes that the mask sets.
    MaskedStore(Address, Reg, Reg),
    /// A hint that this address, which need not be in any buffer, will be used soon.
    Prefetch(Address),
    /// C's `memmove`, with an `I64` count. `to` may equal `from`.
    CopyBytes {
        to: Reg,
        from: Reg,
        bytes: Reg,
    },
    /// Frees this result of `Allocate` and every later one of this thread. The runtime frees what is left
    /// when the entry returns.
    Release(Reg),
    /// The condition is a scalar `I32`.
    If {
        condition: Reg,
        then: Vec<Inst>,
        otherwise: Vec<Inst>,
    },
    /// `for (counter = start; counter < end; counter++)`, on signed `I64`s. The body sets none of the three.
    For {
        counter: Reg,
        start: Reg,
        end: Reg,
        body: Vec<Inst>,
    },
    /// Repeats until a `Break`.
    Loop(Vec<Inst>),
    /// Leaves the innermost `For` or `Loop`. Like `Continue` and `Return`, it is the last of its list.
    Break,
    Continue,
    /// Returns the status zero, as does reaching the end of the function.
    Return,
    Call(FuncId, Vec<Reg>),
    /// Calls a C function that a backend provides, which may use any memory that it is given. Only C has these.
    Extern {
        name: Name,
        args: Vec<Reg>,
        result: Option<Reg>,
    },
    /// Calls `task(captures: Ptr, start: I64, end: I64)` on ranges that together make up `0..count`, on any
    /// threads. One call of `task(captures, 0, count)` will do. `count` may be zero or negative.
    Parallel {
        task: FuncId,
        captures: Reg,
        count: Reg,
    },
    /// If the scalar `I32` condition is nonzero, tells the runtime of [`Program::traps`](super::Program::traps)`[site]`
    /// and the two `I64` values, and returns nonzero.
    Trap {
        condition: Reg,
        site: u32,
        values: [Reg; 2],
    },
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub kind: InstKind,
    pub span: Span,
}

/// Instructions are the same code wherever they came from.
impl PartialEq for Inst {
    fn eq(&self, other: &Inst) -> bool {
        self.kind == other.kind
    }
}

impl Eq for Inst {}

impl std::hash::Hash for Inst {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.kind.hash(state);
    }
}

impl Op {
    pub(crate) fn for_each_operand_mut(&mut self, mut visit: impl FnMut(&mut Reg)) {
        match self {
            Op::Const(_) | Op::Constant(_) => {}
            Op::Copy(a)
            | Op::Unary(_, a)
            | Op::Convert { value: a, .. }
            | Op::Bitcast(a)
            | Op::Splat(a)
            | Op::Extract(a, _)
            | Op::Load(Address { base: a, .. }, _)
            | Op::Allocate(a)
            | Op::Output(_, a) => visit(a),
            Op::Binary(_, a, b)
            | Op::Compare(_, a, b)
            | Op::Insert(a, _, b)
            | Op::Shuffle(a, b, _)
            | Op::MaskedLoad(Address { base: a, .. }, b)
            | Op::Offset(a, b) => {
                [a, b].into_iter().for_each(visit);
            }
            Op::MulAdd(a, b, c) | Op::DotAdd(_, a, b, c) | Op::Select(a, b, c) => {
                [a, b, c].into_iter().for_each(visit)
            }
        }
    }

    pub(crate) fn for_each_operand(mut self, mut visit: impl FnMut(Reg)) {
        self.for_each_operand_mut(|reg| visit(*reg));
    }
}

macro_rules! visit_operands {
    ($kind:expr, $visit:ident, $each:ident, $by_value:expr) => {
        match $kind {
            InstKind::Set(_, op) => op.$each($by_value),
            InstKind::Store(Address { base, .. }, _, value) => {
                [base, value].into_iter().for_each($visit)
            }
            InstKind::MaskedStore(Address { base, .. }, mask, value) => {
                [base, mask, value].into_iter().for_each($visit)
            }
            InstKind::CopyBytes { to, from, bytes } => {
                [to, from, bytes].into_iter().for_each($visit)
            }
            InstKind::Release(a)
            | InstKind::Prefetch(Address { base: a, .. })
            | InstKind::If { condition: a, .. } => $visit(a),
            InstKind::For {
                start: a, end: b, ..
            }
            | InstKind::Parallel {
                captures: a,
                count: b,
                ..
            } => {
                [a, b].into_iter().for_each($visit);
            }
            InstKind::Call(_, args) | InstKind::Extern { args, .. } => {
                args.into_iter().for_each($visit)
            }
            InstKind::Trap {
                condition,
                values: [a, b],
                ..
            } => [condition, a, b].into_iter().for_each($visit),
            InstKind::Loop(_) | InstKind::Break | InstKind::Continue | InstKind::Return => {}
        }
    };
}

impl Inst {
    /// Visits the registers that this instruction itself reads, not those read in its bodies.
    pub(crate) fn for_each_operand(&self, mut visit: impl FnMut(Reg)) {
        let mut by_reference = |reg: &Reg| visit(*reg);
        visit_operands!(&self.kind, by_reference, for_each_operand, |reg| {
            by_reference(&reg)
        });
    }

    pub(crate) fn for_each_operand_mut(&mut self, mut visit: impl FnMut(&mut Reg)) {
        visit_operands!(&mut self.kind, visit, for_each_operand_mut, visit);
    }

    /// The register that this instruction itself sets.
    pub fn result(&self) -> Option<Reg> {
        match self.kind {
            InstKind::Set(reg, _) | InstKind::For { counter: reg, .. } => Some(reg),
            InstKind::Extern { result, .. } => result,
            _ => None,
        }
    }

    /// The lists directly inside it.
    pub fn bodies(&self) -> impl Iterator<Item = &Vec<Inst>> {
        let bodies = match &self.kind {
            InstKind::If {
                then, otherwise, ..
            } => [Some(then), Some(otherwise)],
            InstKind::For { body, .. } | InstKind::Loop(body) => [Some(body), None],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }

    pub(crate) fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Vec<Inst>> {
        let bodies = match &mut self.kind {
            InstKind::If {
                then, otherwise, ..
            } => [Some(then), Some(otherwise)],
            InstKind::For { body, .. } | InstKind::Loop(body) => [Some(body), None],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }
}

/// Visits every instruction in order, each before those inside it.
pub fn walk<'a>(body: &'a [Inst], visit: &mut impl FnMut(&'a Inst)) {
    for inst in body {
        visit(inst);
        inst.bodies().for_each(|body| walk(body, visit));
    }
}

pub fn walk_mut(body: &mut [Inst], visit: &mut impl FnMut(&mut Inst)) {
    for inst in body {
        visit(inst);
        inst.bodies_mut().for_each(|body| walk_mut(body, visit));
    }
}

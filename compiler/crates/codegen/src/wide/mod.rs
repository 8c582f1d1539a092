//! AVX2 or AVX-512 code for the loop nests that hold vectors. Cranelift's code calls it.
//!
//! Cranelift stops at 128 bits, and spills the accumulators of a matrix tile. This back end takes a whole nest
//! of counted loops and branches, and emits it in one pass. It declines a nest with calls, allocations, early
//! exits or a few rare conversions. Cranelift then compiles the outer loop, and offers the inner ones again.
//!
//! A nest is `int nest(struct context *, void *record)`, and returns a status. The record, aligned to
//! [`SLOT_BYTES`], starts with a slot for each [`Shared`] register. The nest spills to the rest of it.

mod assembler;
mod control;
mod evex;
mod induction;
mod liveness;
mod long_lanes;
mod masks;
mod narrow;
mod registers;
mod scalar;
mod shuffle;
mod vector;

use self::liveness::Liveness;
use self::registers::Emitter;
use super::lir::{Function, Inst, InstKind, Lane, Op, Reg, Type, walk};
use crate::InstructionSet;
use tirlab_source::Span;

/// Room for the widest register.
pub(crate) const SLOT_BYTES: usize = 64;

/// How each register of a function is used.
pub(crate) struct Summary {
    sets: Vec<u32>,
    reads: Vec<u32>,
    constants: Vec<Option<u64>>,
}

impl Summary {
    pub fn of(function: &Function) -> Summary {
        let count = function.regs.len();
        let mut summary = Summary {
            sets: vec![0; count],
            reads: vec![0; count],
            constants: vec![None; count],
        };
        walk(&function.body, &mut |inst| {
            inst.for_each_operand(|reg| summary.reads[reg.index()] += 1);
            let Some(reg) = inst.result() else { return };
            summary.sets[reg.index()] += 1;
            summary.constants[reg.index()] = match inst.kind {
                InstKind::Set(_, Op::Const(bits)) if summary.sets[reg.index()] == 1 => Some(bits),
                _ => None,
            };
        });
        summary
    }

    pub(crate) fn is_variable(&self, reg: Reg) -> bool {
        self.sets.get(reg.index()).is_some_and(|sets| *sets > 1)
    }

    pub(crate) fn constant(&self, reg: Reg) -> Option<u64> {
        self.constants.get(reg.index()).copied().flatten()
    }
}

/// A register that the nest reads from its caller, and gives back if it `is_set`.
pub struct Shared {
    pub reg: Reg,
    pub is_set: bool,
}

pub(crate) struct WideLoop {
    /// Constants and then code, to be placed at a multiple of 64 bytes.
    pub bytes: Vec<u8>,
    pub entry: usize,
    /// The source of the code from each offset on, counted from `entry`.
    pub(crate) spans: Vec<(usize, Span)>,
    pub shared: Vec<Shared>,
    pub(crate) record_bytes: usize,
}

/// The types of a function's registers, and of those that were added for one nest.
struct Types<'a> {
    function: &'a Function,
    added: Vec<Type>,
}

impl Types<'_> {
    fn of(&self, reg: Reg) -> Type {
        let own = &self.function.regs;
        own.get(reg.index())
            .copied()
            .unwrap_or_else(|| self.added[reg.index() - own.len()])
    }

    fn add(&mut self, ty: Type) -> Reg {
        self.added.push(ty);
        Reg((self.function.regs.len() + self.added.len() - 1) as u32)
    }
}

fn reads_vector(function: &Function, inst: &Inst) -> bool {
    let mut found = false;
    inst.for_each_operand(|reg| found |= function.ty(reg).is_vector());
    found
}

/// Whether `nest` computes on vectors, at any depth.
pub(crate) fn has_vectors(function: &Function, nest: &Inst) -> bool {
    reads_vector(function, nest)
        || nest
            .bodies()
            .flatten()
            .any(|inst| has_vectors(function, inst))
}

/// Whether `nest` computes on vectors outside its inner counted loops.
pub(crate) fn has_own_vectors(function: &Function, nest: &Inst) -> bool {
    let mut inside = nest
        .bodies()
        .flatten()
        .filter(|inst| !matches!(inst.kind, InstKind::For { .. }));
    reads_vector(function, nest) || inside.any(|inst| has_own_vectors(function, inst))
}

/// Compiles the loop `nest` of `function`, or says why it is declined.
pub(crate) fn compile(
    function: &Function,
    summary: &Summary,
    nest: &Inst,
    instruction_set: InstructionSet,
) -> Result<WideLoop, &'static str> {
    let mut reason = None;
    walk(std::slice::from_ref(nest), &mut |inst| {
        reason = reason.or_else(|| obstacle(function, inst))
    });
    if let Some(reason) = reason {
        return Err(reason);
    }
    let avx512 = instruction_set.includes(InstructionSet::Avx512);
    let shared = liveness::shared_registers(nest, summary);
    let (mut body, mut types) = (
        vec![nest.clone()],
        Types {
            function,
            added: Vec::new(),
        },
    );
    induction::step_pointers(&mut body, summary, &mut types);
    let liveness = Liveness::of(&body, function, summary, &shared, avx512);
    let mut emitter = Emitter::new(&types, summary, &liveness, &shared, instruction_set);
    emitter.function(&body, nest.span);
    let record_bytes = emitter.record_bytes();
    let (bytes, entry, spans) = emitter
        .asm
        .finish()
        .ok_or("an instruction could not be encoded, which is a bug in tirlab")?;
    Ok(WideLoop {
        bytes,
        entry,
        spans,
        shared,
        record_bytes,
    })
}

/// Why a nest cannot hold `inst`, if it cannot.
fn obstacle(function: &Function, inst: &Inst) -> Option<&'static str> {
    match inst.kind {
        InstKind::Set(_, Op::Constant(_) | Op::Allocate(_) | Op::Output(..))
        | InstKind::Release(_) => Some("it allocates memory"),
        InstKind::Set(result, Op::Convert { value, signed }) => {
            let (from, to) = (function.ty(value), function.ty(result));
            match (from.is_float(), to.is_float()) {
                (true, false) if !from.is_vector() => {
                    Some("it converts a scalar from float to integer")
                }
                (false, true) if !signed && from.lane == Lane::I64 => {
                    Some("it converts a uint64 to a float")
                }
                _ => None,
            }
        }
        InstKind::Call(..) | InstKind::Extern { .. } | InstKind::CopyBytes { .. } => {
            Some("it calls a function")
        }
        InstKind::Parallel { .. } => Some("it holds a parallel loop"),
        InstKind::Loop(_) => Some("it holds a `while`, or a math function that loops"),
        InstKind::Break | InstKind::Continue | InstKind::Return => {
            Some("it has a `break`, `continue` or `return`")
        }
        InstKind::Set(..)
        | InstKind::Store(..)
        | InstKind::MaskedStore(..)
        | InstKind::Prefetch(_)
        | InstKind::If { .. }
        | InstKind::For { .. }
        | InstKind::Trap { .. } => None,
    }
}

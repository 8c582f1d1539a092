//! Lowers TIR: kernels, and the shape expressions and kernel calls of host functions.

mod expr;
mod extents;
mod hoist;
mod index;
mod kernel;
mod masked;
mod memory;
mod prefetch;
mod registers;
mod stmt;

pub(crate) use extents::Extent;
pub(crate) use kernel::Argument;

use self::memory::{Memory, Pointer};
use super::bounds::{Checker, Poly, message};
use super::builder::Builder;
use super::part::Part;
use super::value::Value;
use super::{Instance, ProgramContext, Unit, cleanup};
use crate::lir::{FuncId, Function, FunctionKind, Inst, Reg, Type};
use tirlab_ir::tir::{Expr, Var};
use tirlab_ir::{Map, Name};
use tirlab_source::{DiagnosticKind, Result, limits};

/// What a TIR variable stands for.
#[derive(Clone)]
pub(crate) enum Bound<'a> {
    /// A scalar int32 or int64, up to wrapping.
    Index(Poly),
    Lanes(Vec<(Part, Value<'a>)>),
    Pointer(Pointer<'a>),
}

/// The state of lowering one function.
pub(crate) struct TirLowerer<'a> {
    builder: &'a Builder,
    program: &'a ProgramContext<'a>,
    pub(crate) name: Name,
    pub(crate) unit: Unit,
    pub(crate) checks: Checker<'a>,
    pub(crate) vars: Map<Var, Bound<'a>>,
    /// How many calls are under way, as an `I64`.
    pub(crate) call_depth: Value<'a>,
    memory: Memory<'a>,
    params: Vec<Reg>,
    /// Where a kernel stores the number that it returns.
    result: Option<Value<'a>>,
    /// Whether a task is being lowered, in which parallel loops run serially.
    in_task: bool,
    /// While the first arm of a choice is tried outside its branch: the condition of that choice.
    chosen_where: Option<Expr>,
    /// The expression nodes that have been lowered.
    steps: usize,
}

impl<'a> TirLowerer<'a> {
    pub(crate) fn new(
        builder: &'a Builder,
        program: &'a ProgramContext<'a>,
        name: &Name,
    ) -> TirLowerer<'a> {
        TirLowerer {
            builder,
            program,
            name: name.clone(),
            unit: Unit::default(),
            checks: Checker::new(builder),
            vars: Map::default(),
            call_depth: builder.i64(0),
            memory: Memory::new(builder),
            params: Vec::new(),
            result: None,
            in_task: false,
            chosen_where: None,
            steps: 0,
        }
    }

    pub(crate) fn param(&mut self, ty: Type) -> Value<'a> {
        let value = self.builder.declare(ty);
        self.params.push(value.reg);
        value
    }

    /// The number, within this unit, of a function that it calls.
    pub(crate) fn callee(&mut self, instance: Instance) -> FuncId {
        FuncId(self.unit.callees.insert_full(instance).0 as u32)
    }

    /// The depth to give a callee, which is checked against the limit.
    pub(crate) fn deeper(&mut self) -> Value<'a> {
        let (depth, limit) = (self.call_depth + 1, limits::CALL_DEPTH);
        let message = message!("calls are nested more than {limit} deep");
        self.checks.trap_if(
            depth.above(limit as i64),
            DiagnosticKind::Limit,
            &[],
            message,
        );
        depth
    }

    /// Collects what `emit` emits in a list of its own, and then forgets what was learnt there.
    fn nested<T>(
        &mut self,
        repeats: bool,
        emit: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Vec<Inst>, T)> {
        let mark = self.checks.facts.mark();
        self.builder.open(repeats);
        if repeats {
            self.memory.versions.change_all();
        }
        let result = emit(self)?;
        self.checks.facts.forget_since(mark);
        Ok((self.builder.close(), result))
    }

    pub(crate) fn finish(mut self, kind: FunctionKind, buffer_bytes: Option<u64>) -> Unit {
        let prologue = self.frame_prologue();
        let mut body = prologue.into_iter().chain(self.builder.close()).collect();
        cleanup::simplify(&mut body);
        let regs = cleanup::renumber(self.builder, &self.params, &mut body);
        let (params, span) = (self.params.len(), self.builder.span());
        let mut function = Function {
            origin: self.name.clone(),
            name: self.name,
            kind,
            params,
            regs,
            body,
            buffer_bytes,
            span,
        };
        if kind == FunctionKind::Host {
            crate::lir::spill_long_ranges(&mut function, &mut self.checks.traps);
        }
        self.unit.functions.push(function);
        self.unit.traps = self.checks.traps;
        self.unit
    }
}

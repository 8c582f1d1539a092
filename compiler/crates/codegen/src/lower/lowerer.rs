//! The state of lowering one function, graph or TIR.

use super::builder::Builder;
use super::checks::LoopScope;
use super::datum::{Datum, Layout};
use super::facts::Facts;
use super::memory::{BufferLayout, Frame, Pointer, Versions};
use super::part::Part;
use super::poly::Poly;
use super::registers::Promoted;
use super::value::Value;
use super::{Unit, cleanup};
use crate::lir::{FuncId, Function, FunctionKind, Inst, Reg, Type};
use tirlab_ir::tir::{Buffer, Var};
use tirlab_ir::{Map, Module, Name, graph};
use tirlab_source::{Diagnostic, Result};

/// What all functions of one program are lowered with.
pub(super) struct Target<'a> {
    pub(super) module: &'a Module,
    /// The 32-bit lanes of a vector register.
    pub(super) register_lanes: u8,
    pub(super) prefetches: bool,
    /// The C functions that a backend provides.
    pub(super) externs: &'a [Name],
    /// For each TIR function, whether it may write through each parameter.
    pub(super) writes: Map<Name, Vec<bool>>,
    /// Whether some kernel writes to a tensor that was not made for it. Inputs and constants are then copied first.
    pub(super) writes_arguments: bool,
}

/// A function of the module. A graph function is lowered once for each layout of its arguments.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Instance {
    pub(super) name: Name,
    pub(super) arguments: Vec<Layout>,
}

/// What a TIR variable stands for.
#[derive(Clone)]
pub(super) enum Bound<'a> {
    /// A scalar int32 or int64, up to wrapping.
    Index(Poly),
    Lanes(Vec<(Part, Value<'a>)>),
    Pointer(Pointer<'a>),
}

pub(super) struct Lowerer<'a> {
    pub(super) builder: &'a Builder,
    pub(super) target: &'a Target<'a>,
    pub(super) name: Name,
    pub(super) unit: Unit,
    pub(super) params: Vec<Reg>,
    /// The memory of a kernel's parameters, by their position.
    pub(super) param_pointers: Map<usize, Pointer<'a>>,
    /// How many calls are under way, as an `I64`.
    pub(super) call_depth: Value<'a>,
    pub(super) facts: Facts,
    pub(super) vars: Map<Var, Bound<'a>>,
    pub(super) layouts: Map<Buffer, std::rc::Rc<BufferLayout>>,
    pub(super) promoted: Promoted<'a>,
    pub(super) versions: Versions,
    pub(super) frame: Frame<'a>,
    pub(super) loops: Vec<LoopScope>,
    /// Whether a task is being lowered, in which parallel loops run serially.
    pub(super) in_task: bool,
    /// While an arm is tried outside its branch: whether it has needed no check so far.
    pub(super) speculation: Option<bool>,
    /// The buffer whose index is being computed, for the messages of traps.
    pub(super) indexed: Option<Name>,
    /// Where a TIR function stores the number that it returns.
    pub(super) result: Option<Value<'a>>,
    /// The values of a graph function's variables.
    pub(super) data: Map<graph::Var, Datum<'a>>,
    /// The size of each allocation that holds just one tensor, and so could be an output's memory.
    pub(super) whole_allocations: Map<Reg, Poly>,
    /// The expression nodes that have been lowered.
    pub(super) steps: usize,
    callee_numbers: Map<Instance, FuncId>,
}

impl<'a> Lowerer<'a> {
    pub(super) fn new(builder: &'a Builder, target: &'a Target<'a>, name: &Name) -> Lowerer<'a> {
        Lowerer {
            builder,
            target,
            name: name.clone(),
            unit: Unit::default(),
            params: Vec::new(),
            param_pointers: Map::default(),
            call_depth: builder.i64(0),
            facts: Facts::default(),
            vars: Map::default(),
            layouts: Map::default(),
            promoted: Promoted::default(),
            versions: Versions::default(),
            frame: Frame::new(builder),
            loops: Vec::new(),
            in_task: false,
            speculation: None,
            indexed: None,
            result: None,
            data: Map::default(),
            whole_allocations: Map::default(),
            steps: 0,
            callee_numbers: Map::default(),
        }
    }

    pub(super) fn param(&mut self, ty: Type) -> Value<'a> {
        let value = self.builder.declare(ty);
        self.params.push(value.reg);
        value
    }

    /// The number, within this unit, of a function that it calls.
    pub(super) fn callee(&mut self, instance: Instance) -> FuncId {
        *self
            .callee_numbers
            .entry(instance)
            .or_insert_with_key(|instance| {
                self.unit.callees.push(instance.clone());
                FuncId(self.unit.callees.len() as u32 - 1)
            })
    }

    pub(super) fn unsupported(&self, what: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::unsupported(self.builder.span(), what)
    }

    pub(super) fn invalid(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::invalid(self.builder.span(), message)
    }

    /// Collects what `emit` emits in a list of its own, and then forgets what was learnt there.
    pub(super) fn nested<T>(
        &mut self,
        repeats: bool,
        emit: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Vec<Inst>, T)> {
        let mark = self.facts.mark();
        self.builder.open(repeats);
        if repeats {
            self.versions.change_all();
        }
        let result = emit(self)?;
        self.facts.forget_since(mark);
        Ok((self.builder.close(), result))
    }

    pub(super) fn finish(mut self, kind: FunctionKind, buffer_bytes: Option<u64>) -> Unit {
        let prologue = self.frame_prologue();
        let mut body = prologue.into_iter().chain(self.builder.close()).collect();
        cleanup::simplify(&mut body);
        let regs = cleanup::renumber(self.builder, &self.params, &mut body);
        let (params, span) = (self.params.len(), self.builder.span());
        self.unit.functions.push(Function {
            name: self.name,
            kind,
            params,
            regs,
            body,
            buffer_bytes,
            span,
        });
        self.unit
    }
}

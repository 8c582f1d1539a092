//! Emits instructions. An operation that was already computed is reused, and one that does not depend on a
//! loop is placed before it.

use std::cell::{Cell, RefCell};

use super::value::Value;
use crate::lir::{Inst, InstKind, Op, Reg, Type};
use tirlab_ir::{Machine, Map};
use tirlab_source::{Diagnostic, Span};

/// Methods take `&self`, so that [`Value`]s can hold the builder and be combined with operators.
pub(crate) struct Builder {
    /// Decides which operations are emitted whole, and which as several simpler ones.
    pub(super) machine: Machine,
    regs: RefCell<Vec<RegInfo>>,
    /// The lists that are still open, outermost first.
    blocks: RefCell<Vec<Block>>,
    computed: RefCell<Map<(Op, Type, u32), Reg>>,
    opened: Cell<u32>,
    span: Cell<Span>,
}

#[derive(Clone, Copy)]
struct RegInfo {
    ty: Type,
    op: Option<Op>,
    depth: u32,
    block: u32,
}

struct Block {
    insts: Vec<Inst>,
    number: u32,
    repeats: bool,
}

/// A register that is set more than once. Reading it makes a copy, so that every [`Value`] is immutable.
#[derive(Clone, Copy)]
pub(crate) struct Variable<'a>(Value<'a>);

impl<'a> Variable<'a> {
    pub(super) fn get(self) -> Value<'a> {
        self.0.builder.fresh(Op::Copy(self.0.reg), self.0.ty())
    }

    pub(super) fn set(self, value: Value<'a>) {
        self.0
            .builder
            .push(InstKind::Set(self.0.reg, Op::Copy(value.reg)));
    }
}

impl Builder {
    pub(super) fn new(machine: Machine, span: Span) -> Builder {
        Builder {
            machine,
            regs: RefCell::default(),
            blocks: RefCell::new(vec![Block {
                insts: Vec::new(),
                number: 0,
                repeats: false,
            }]),
            computed: RefCell::default(),
            opened: Cell::new(0),
            span: Cell::new(span),
        }
    }

    pub(super) fn span(&self) -> Span {
        self.span.get()
    }

    pub(super) fn unsupported(&self, what: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::unsupported(self.span(), what)
    }

    pub(super) fn invalid(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::invalid(self.span(), message)
    }

    /// Moves to `span`, if it is a place, and returns the span before.
    pub(super) fn enter_span(&self, span: Span) -> Span {
        self.span.replace(span.or(self.span()))
    }

    pub(super) fn value(&self, reg: Reg) -> Value<'_> {
        Value { builder: self, reg }
    }

    pub(super) fn ty(&self, reg: Reg) -> Type {
        self.regs.borrow()[reg.index()].ty
    }

    /// The operation that made `reg`, unless it is a parameter, a counter or a variable.
    pub(super) fn definition(&self, reg: Reg) -> Option<Op> {
        self.regs.borrow()[reg.index()].op
    }

    /// How many lists enclose the one that sets `reg`.
    pub(super) fn depth_of(&self, reg: Reg) -> usize {
        self.regs.borrow()[reg.index()].depth as usize
    }

    pub(super) fn depth(&self) -> usize {
        self.blocks.borrow().len() - 1
    }

    fn define(&self, ty: Type, op: Option<Op>, depth: usize) -> Value<'_> {
        let mut regs = self.regs.borrow_mut();
        regs.push(RegInfo {
            ty,
            op,
            depth: depth as u32,
            block: self.blocks.borrow()[depth].number,
        });
        self.value(Reg(regs.len() as u32 - 1))
    }

    /// A register that the caller arranges to be set in the current list.
    pub(super) fn declare(&self, ty: Type) -> Value<'_> {
        self.define(ty, None, self.depth())
    }

    /// A variable that must be set before it is read.
    pub(super) fn unset_variable(&self, ty: Type) -> Variable<'_> {
        Variable(self.declare(ty))
    }

    pub(super) fn variable<'a>(&'a self, initial: Value<'a>) -> Variable<'a> {
        let variable = self.unset_variable(initial.ty());
        variable.set(initial);
        variable
    }

    pub(super) fn push(&self, kind: InstKind) {
        self.push_at(self.depth(), kind);
    }

    /// Adds to an enclosing list, and so before everything that is open inside it.
    pub(super) fn push_at(&self, depth: usize, kind: InstKind) {
        self.blocks.borrow_mut()[depth].insts.push(Inst {
            kind,
            span: self.span(),
        });
    }

    /// Changes instructions that are already in the current list.
    pub(super) fn edit_current(&self, edit: impl FnOnce(&mut Vec<Inst>)) {
        if let Some(block) = self.blocks.borrow_mut().last_mut() {
            edit(&mut block.insts);
        }
    }

    /// How many instructions the current list has.
    pub(super) fn position(&self) -> usize {
        self.blocks
            .borrow()
            .last()
            .map_or(0, |block| block.insts.len())
    }

    fn emit_at(&self, depth: usize, op: Op, ty: Type) -> Value<'_> {
        let value = self.define(ty, Some(op), depth);
        self.push_at(depth, InstKind::Set(value.reg, op));
        value
    }

    /// Computes `op` here and now.
    pub(super) fn fresh(&self, op: Op, ty: Type) -> Value<'_> {
        self.emit_at(self.depth(), op, ty)
    }

    fn reuse_or_emit(&self, key: (Op, Type, u32), depth: impl FnOnce() -> usize) -> Value<'_> {
        if let Some(reg) = self.computed.borrow().get(&key) {
            let info = self.regs.borrow()[reg.index()];
            if self
                .blocks
                .borrow()
                .get(info.depth as usize)
                .is_some_and(|block| block.number == info.block)
            {
                return self.value(*reg);
            }
        }
        let value = self.emit_at(depth(), key.0, key.1);
        self.computed.borrow_mut().insert(key, value.reg);
        value
    }

    /// Computes an operation that depends on its operands alone, outside every loop that they are outside of.
    pub(super) fn pure(&self, op: Op, ty: Type) -> Value<'_> {
        self.reuse_or_emit((op, ty, 0), || {
            let mut deepest = 0;
            op.for_each_operand(|operand| deepest = deepest.max(self.depth_of(operand)));
            let blocks = self.blocks.borrow();
            (deepest + 1..blocks.len())
                .find(|depth| blocks[*depth].repeats)
                .unwrap_or(blocks.len())
                - 1
        })
    }

    /// Computes a load here, unless it was already made from the same `version` of its memory.
    pub(super) fn versioned(&self, op: Op, ty: Type, version: u32) -> Value<'_> {
        self.reuse_or_emit((op, ty, version), || self.depth())
    }

    pub(super) fn open(&self, repeats: bool) {
        self.opened.set(self.opened.get() + 1);
        self.blocks.borrow_mut().push(Block {
            insts: Vec::new(),
            number: self.opened.get(),
            repeats,
        });
    }

    pub(super) fn close(&self) -> Vec<Inst> {
        self.blocks
            .borrow_mut()
            .pop()
            .map(|block| block.insts)
            .unwrap_or_default()
    }

    /// Runs what `then` emits only if the scalar `condition` holds.
    pub(super) fn when(&self, condition: Value<'_>, then: impl FnOnce()) {
        self.open(false);
        then();
        let then = self.close();
        self.push(InstKind::If {
            condition: condition.reg,
            then,
            otherwise: Vec::new(),
        });
    }

    /// Runs what `body` emits for each `I64` from `start` up to `end`.
    pub(super) fn count<'a>(
        &'a self,
        start: Value<'a>,
        end: Value<'a>,
        body: impl FnOnce(Value<'a>),
    ) {
        self.open(true);
        let counter = self.declare(Type::I64);
        body(counter);
        let body = self.close();
        self.push(InstKind::For {
            counter: counter.reg,
            start: start.reg,
            end: end.reg,
            body,
        });
    }

    pub(super) fn repeat_while<'a>(
        &'a self,
        condition: impl FnOnce() -> Value<'a>,
        body: impl FnOnce(),
    ) {
        self.open(true);
        self.when(condition().negated(), || self.push(InstKind::Break));
        body();
        let body = self.close();
        self.push(InstKind::Loop(body));
    }
}

//! Broadcasting of symbolic sizes that turn out to be 1.
//!
//! In Relax only a literal 1 stretches. Stretching every symbolic size would put a clamp into the
//! indices of kernels whose sizes are merely not provably equal. So a size stretches here if it is one
//! that the model's inputs name, and what it meets does not depend on it.

use tirlab_infer::relation::simplified;
use tirlab_ir::graph::Atom;
use tirlab_ir::tir::{Expr, Var};
use tirlab_source::Result;

use super::node::{Node, op};

impl Node<'_> {
    /// The operands, ready for Relax's broadcasting. Their last `kept` axes take no part.
    pub(super) fn aligned(&self, mut operands: Vec<Atom>, kept: usize) -> Result<Vec<Atom>> {
        let mut shapes = Vec::new();
        for operand in &operands {
            shapes.push(self.type_of(operand)?.0);
        }
        let mut stretched = shapes.clone();
        let rank = shapes.iter().map(Vec::len).max().unwrap_or(0);
        for from_end in kept..rank {
            let sizes = shapes
                .iter()
                .filter_map(|shape| shape.iter().nth_back(from_end));
            let target = sizes.fold(Expr::i64(1), |target, size| self.meet(&target, size));
            for size in stretched
                .iter_mut()
                .filter_map(|shape| shape.iter_mut().nth_back(from_end))
            {
                if self.stretches(size, &target) {
                    *size = target.clone();
                }
            }
        }
        for ((operand, before), after) in operands.iter_mut().zip(shapes).zip(stretched) {
            if before != after {
                *operand = op!(self, "_stretch", operand, Atom::Shape(after));
            }
        }
        Ok(operands)
    }

    /// Emits an operator that broadcasts all of its operands.
    pub(super) fn elementwise(&self, name: &str, operands: Vec<Atom>) -> Result<Atom> {
        self.emit(name, self.aligned(operands, 0)?, tirlab_ir::Attrs::new())
    }

    /// Whether `size` is symbolic, and may be a 1 that has to become `target`.
    pub(super) fn stretches(&self, size: &Expr, target: &Expr) -> bool {
        let Some(symbols) = self.input_symbols(size) else {
            return false;
        };
        let is_independent = symbols.iter().all(|symbol| !target.uses(symbol));
        size != target && (is_independent || self.input_symbols(target).is_some())
    }

    fn input_symbols(&self, size: &Expr) -> Option<Vec<Var>> {
        self.emitter.stretchable.borrow().get(size).cloned()
    }

    /// The size that two broadcast to.
    pub(super) fn meet(&self, a: &Expr, b: &Expr) -> Expr {
        if a == b || b.is_int(1) {
            return a.clone();
        }
        if a.is_int(1) {
            return b.clone();
        }
        match (self.input_symbols(a), self.input_symbols(b)) {
            (Some(first), Some(second)) => self.broadcast_of([first, second].concat()),
            (Some(_), None) => b.clone(),
            (None, _) => a.clone(),
        }
    }

    /// The first of the symbols that is not 1. One set of symbols always gives the same expression.
    fn broadcast_of(&self, mut symbols: Vec<Var>) -> Expr {
        symbols.sort();
        symbols.dedup();
        let sizes = symbols.iter().rev().map(Var::expr);
        let size = sizes.reduce(|rest, size| Expr::select(size.clone().equals(1), rest, size));
        let size = simplified(size.unwrap_or(Expr::i64(1)));
        self.emitter
            .stretchable
            .borrow_mut()
            .insert(size.clone(), symbols);
        size
    }
}

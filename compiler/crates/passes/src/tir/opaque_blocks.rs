use super::scoped::is_inlinable;
use crate::Context;
use tirlab_ir::tir::{
    Block, Buffer, Expr, Mutator, PrimFunc, Stmt, StmtKind, Substitution, mutate_stmt_children,
};
use tirlab_source::Result;

/// Replaces each block's iterators with the values that they are bound to.
///
/// A block that still has an init keeps its iterators, which say when the init runs.
pub(crate) fn convert_blocks_to_opaque(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    Ok(without_iterators(&kernel.body))
}

pub(crate) fn without_iterators(body: &Stmt) -> Stmt {
    Converter::default().stmt(body)
}

#[derive(Default)]
struct Converter {
    values: Substitution,
}

impl Mutator for Converter {
    fn expr(&mut self, expr: &Expr) -> Expr {
        self.values.expr(expr)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let Some(block) = stmt
            .as_block()
            .filter(|block| block.init.is_none() && !block.iters.is_empty())
        else {
            return mutate_stmt_children(self, stmt);
        };
        let mut bindings = Vec::new();
        for iter in &block.iters {
            let value = self.expr(&iter.value);
            if is_inlinable(&value) {
                self.values.set_var(&iter.var, value);
            } else {
                bindings.push(Stmt::bind(
                    iter.var.clone(),
                    value.cast(iter.var.dtype()),
                    stmt.span(),
                ));
            }
        }
        let mut opaque = Block {
            iters: Vec::new(),
            reads: None,
            writes: None,
            ..block.clone()
        };
        if bindings.is_empty() {
            return mutate_stmt_children(self, &stmt.with_kind(StmtKind::Block(opaque)));
        }
        // The bindings go under the predicate, and before the block's buffers, whose layouts may use them.
        let predicate = opaque
            .predicate
            .take()
            .map(|predicate| self.expr(&predicate));
        bindings.push(mutate_stmt_children(
            self,
            &stmt.with_kind(StmtKind::Block(opaque)),
        ));
        let outer = Block::new(format!("{}_o", block.name), Vec::new(), Stmt::seq(bindings));
        stmt.with_kind(StmtKind::Block(Block { predicate, ..outer }))
    }

    fn define_buffer(&mut self, buffer: &Buffer, owns_data: bool) -> Buffer {
        self.values.define_buffer(buffer, owns_data)
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.values.buffer(buffer)
    }
}

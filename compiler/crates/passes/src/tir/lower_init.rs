use crate::Context;
use tirlab_ir::tir::{Block, Expr, IterKind, PrimFunc, Stmt, StmtKind};
use tirlab_source::Result;

/// Moves each block's init to the front of its body, under the condition that makes it run.
pub(crate) fn lower_init_blocks(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    Ok(kernel.body.rewrite(|stmt| {
        let block = stmt.as_block()?;
        let init = block.init.as_ref()?;
        let first = Stmt::guarded(
            init_condition(block),
            init.clone(),
            init.span().or(stmt.span()),
        );
        let body = Stmt::seq([first, block.body.clone()]);
        Some(stmt.with_kind(StmtKind::Block(Block {
            init: None,
            reads: None,
            writes: None,
            body,
            ..block.clone()
        })))
    }))
}

/// Every reduce iterator is at the start of its domain.
pub(super) fn init_condition(block: &Block) -> Expr {
    let reductions = block
        .iters
        .iter()
        .filter(|iter| iter.kind == IterKind::Reduce);
    Expr::all(reductions.map(|iter| iter.var.expr().equals(&iter.domain.min)))
}

use crate::Context;
use tirlab_ir::Attr;
use tirlab_ir::tir::{Block, Expr, PrimFunc, Stmt, StmtKind};
use tirlab_source::Result;

/// Replaces each block with its allocations and its body, under its predicate.
///
/// A function is left whole if any of its blocks still has iterators, an init or a matched buffer.
pub(super) fn lower_opaque_blocks(kernel: &PrimFunc, context: &Context) -> Result<Stmt> {
    let is_opaque =
        |block: &Block| block.iters.is_empty() && block.init.is_none() && block.matches.is_empty();
    if kernel
        .body
        .any(&mut |stmt| stmt.as_block().is_some_and(|block| !is_opaque(block)))
    {
        let text = "blocks kept: LowerInitBlock, LowerMatchBuffer and ConvertBlocksToOpaque must run first";
        context.remark(None, kernel.span, text);
        return Ok(kernel.body.clone());
    }
    Ok(kernel.body.rewrite(|stmt| {
        let block = stmt.as_block()?;
        let allocations = block
            .allocs
            .iter()
            .map(|buffer| Stmt::allocate(buffer.clone(), buffer.span.or(stmt.span())));
        let mut body = Stmt::seq(allocations.chain([block.body.clone()]));
        for (key, value) in block
            .annotations
            .iter()
            .filter(|(key, _)| key.starts_with("pragma_"))
        {
            if let Some(value) = value.as_int().and_then(|value| i32::try_from(value).ok()) {
                body = stmt.with_kind(StmtKind::Attr {
                    node: Attr::Int(0),
                    key: key.clone(),
                    value: Expr::i32(value),
                    body,
                });
            }
        }
        Some(match &block.predicate {
            Some(predicate) => Stmt::guarded(predicate.clone(), body, stmt.span()),
            None => body,
        })
    }))
}

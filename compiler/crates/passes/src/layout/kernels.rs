//! Writes the kernels that these passes add, in the form that fusion and the scheduler read as stages.

use tirlab_ir::DType;
use tirlab_ir::tir::{
    Block, BlockIter, Buffer, Expr, IterKind, Param, PrimFunc, Range, Stmt, StmtKind, Var,
};
use tirlab_source::Span;

/// A kernel's own form of one of its caller's extents: the literal, or a new symbol.
pub(super) fn own_extent(extent: &Expr, name: &str) -> Expr {
    match extent.as_int() {
        Some(literal) => Expr::i64(literal),
        None => Var::new(name, DType::I64).expr(),
    }
}

pub(super) fn f32_buffer(name: &str, shape: Vec<Expr>) -> Buffer {
    Buffer::new(name, DType::F32, shape)
}

/// The stage `output[i…] = element(i…)`.
pub(super) fn stage(output: &Buffer, span: Span, element: impl FnOnce(&[Expr]) -> Expr) -> Stmt {
    let iters = spatial_iters(output);
    let indices: Vec<Expr> = iters.iter().map(|iter| iter.var.expr()).collect();
    let value = element(&indices);
    let store = Stmt::store(output, indices, value, span);
    loops_around(Block::new(output.name.clone(), iters, store), span)
}

/// The stage that makes `output[i…]` the sum of `term(i…, k…)` for each `k` in the box of `depths`.
pub(super) fn sum(
    output: &Buffer,
    depths: &[Expr],
    span: Span,
    term: impl FnOnce(&[Expr], &[Expr]) -> Expr,
) -> Stmt {
    let mut iters = spatial_iters(output);
    let indices: Vec<Expr> = iters.iter().map(|iter| iter.var.expr()).collect();
    let mut steps = Vec::new();
    for (axis, depth) in depths.iter().enumerate() {
        let step = Var::new(format!("v_k{axis}"), DType::I64);
        steps.push(step.expr());
        iters.push(block_iter(step, IterKind::Reduce, depth.clone()));
    }
    let total = output.at(indices.clone()) + term(&indices, &steps);
    let store = |value| Stmt::store(output, indices.clone(), value, span);
    let mut block = Block::new(output.name.clone(), iters, store(total));
    block.init = Some(store(Expr::int(0, output.dtype)));
    loops_around(block, span)
}

fn spatial_iters(output: &Buffer) -> Vec<BlockIter> {
    let iter = |(axis, extent): (usize, &Expr)| {
        let var = Var::new(format!("v_i{axis}"), DType::I64);
        block_iter(var, IterKind::Spatial, extent.clone())
    };
    output.shape.iter().enumerate().map(iter).collect()
}

/// An iterator that is bound to a new variable, for which [`loops_around`] makes a loop.
pub(crate) fn block_iter(var: Var, kind: IterKind, extent: Expr) -> BlockIter {
    let counter = var.fresh(var.name().trim_start_matches("v_"));
    BlockIter {
        var,
        kind,
        domain: Range::up_to(extent),
        value: counter.expr(),
    }
}

/// The block, in one loop for each iterator that is bound to a variable.
pub(crate) fn loops_around(block: Block, span: Span) -> Stmt {
    let iters = block.iters.clone();
    let mut nest = Stmt::new(StmtKind::Block(block), span);
    for iter in iters.into_iter().rev() {
        if let Some(counter) = iter.value.as_var() {
            nest = Stmt::serial(counter.clone(), iter.domain.extent, nest, span);
        }
    }
    nest
}

/// A private kernel of `stages`, which may write the temporaries `allocs`.
pub(super) fn kernel(
    params: Vec<Buffer>,
    allocs: Vec<Buffer>,
    stages: impl IntoIterator<Item = Stmt>,
    span: Span,
) -> PrimFunc {
    let mut root = Block::new("root", Vec::new(), Stmt::seq(stages));
    root.allocs = allocs;
    private_kernel(params, Stmt::new(StmtKind::Block(root), span), span)
}

pub(super) fn private_kernel(params: Vec<Buffer>, body: Stmt, span: Span) -> PrimFunc {
    let mut kernel = PrimFunc::new(params.into_iter().map(Param::Buffer).collect(), body, span);
    kernel.private = true;
    kernel.attrs.set(PrimFunc::NO_ALIAS, true);
    kernel
}

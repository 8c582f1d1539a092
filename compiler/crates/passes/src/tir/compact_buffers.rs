use super::accesses::{Accesses, Frame, Usage};
use super::linear::Linear;
use super::scoped::{entry_facts, proves_within};
use crate::Context;
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{
    Block, Buffer, Expr, ExprKind, Mutator, PrimFunc, Stmt, StmtKind, Var, mutate_expr_children,
    mutate_stmt_children,
};
use tirlab_ir::{DType, Map, Set};
use tirlab_source::Result;

/// A larger constant bound on part of a symbolic dimension is likely to be far more than the whole of it.
const LARGEST_SYMBOLIC_WINDOW: i64 = 1024;

/// Shrinks each buffer that a block allocates to the box that one run of the block touches.
///
/// A dimension keeps its size unless every index is provably within it, so that a stray index still traps.
pub(super) fn compact_buffers(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    let Some(all) = Accesses::of(&kernel.body) else {
        return Ok(kernel.body.clone());
    };
    let analyzer = &mut entry_facts(kernel);
    let symbols: Set<Var> = kernel.symbols().into_iter().collect();
    let mut compactor = Compactor::default();
    for (buffer, usage) in &all.buffers {
        if usage.escapes || !buffer.strides.is_empty() || !buffer.layout_exprs().all(Expr::is_pure)
        {
            continue;
        }
        let mut decl = buffer.decl();
        let mut origin = Vec::new();
        for (axis, extent) in decl.shape.iter_mut().enumerate() {
            let window = window(&all, usage, axis, extent, &symbols, analyzer);
            origin.push(window.map(|(start, size)| {
                *extent = Expr::int(size, extent.dtype());
                start
            }));
        }
        if origin.iter().any(Option::is_some) {
            compactor
                .compacted
                .insert(buffer.clone(), (decl.build(), origin));
        }
    }
    Ok(if compactor.compacted.is_empty() {
        kernel.body.clone()
    } else {
        compactor.stmt(&kernel.body)
    })
}

/// The start and the constant size of the part of `axis` that is touched, if that is less than all of it.
fn window(
    all: &Accesses,
    usage: &Usage,
    axis: usize,
    extent: &Expr,
    symbols: &Set<Var>,
    analyzer: &mut Analyzer,
) -> Option<(Expr, i64)> {
    let is_fixed = |var: &Var| {
        symbols.contains(var)
            || usage
                .outside
                .iter()
                .any(|&frame| matches!(&all.frames[frame], Frame::Loop { var: outer, .. } if outer == var))
    };
    let mut start: Option<Linear> = None;
    let (mut least, mut greatest) = (i128::MAX, i128::MIN);
    for access in &usage.accesses {
        let index = &access.indices[axis];
        let (moving, mut fixed) = Linear::of(index).partition(|atom| {
            !atom.is_pure() || atom.may_trap() || !atom.vars().iter().all(is_fixed)
        });
        let shift = i128::from(std::mem::take(&mut fixed.constant));
        if *start.get_or_insert_with(|| fixed.clone()) != fixed {
            return None;
        }
        let frames = [&usage.outside[..], &access.path].concat();
        let bounds = all.within(&frames, analyzer, |analyzer| {
            let bounds = analyzer.bounds(&moving.to_expr(DType::I64));
            let size = i128::from(bounds.max).saturating_sub(bounds.min.into()) + 1;
            let is_smaller = size < extent.as_int().unwrap_or(LARGEST_SYMBOLIC_WINDOW).into();
            (is_smaller && proves_within(analyzer, index, extent)).then_some(bounds)
        })?;
        least = least.min(i128::from(bounds.min) + shift);
        greatest = greatest.max(i128::from(bounds.max) + shift);
    }
    let mut start = start?;
    start.constant = least.try_into().ok()?;
    let size = i64::from(i32::try_from(greatest - least + 1).ok()?).max(1);
    (size < extent.as_int().unwrap_or(LARGEST_SYMBOLIC_WINDOW))
        .then(|| (start.to_expr(DType::I64), size))
}

#[derive(Default)]
struct Compactor {
    /// The new buffer, and where each dimension that shrank starts in the old one.
    compacted: Map<Buffer, (Buffer, Vec<Option<Expr>>)>,
}

impl Compactor {
    fn indices(&mut self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        let (compact, origin) = self.compacted.get(buffer)?.clone();
        let shifted = indices.iter().zip(origin).map(|(index, start)| {
            let index = self.expr(index);
            let Some(start) = start else { return index };
            let dtype = if index.dtype() == DType::I32 {
                DType::I32
            } else {
                DType::I64
            };
            Linear::of(&(index.cast(DType::I64) - start)).to_expr(dtype)
        });
        Some((compact, shifted.collect()))
    }
}

impl Mutator for Compactor {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match expr
            .as_load()
            .and_then(|(buffer, indices)| self.indices(buffer, indices))
        {
            Some((buffer, indices)) => Expr::spanned(
                ExprKind::Load {
                    buffer,
                    indices,
                    predicate: None,
                },
                expr.dtype(),
                expr.span(),
            ),
            None => mutate_expr_children(self, expr),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        if let Some((buffer, indices, value)) = stmt.as_store()
            && let Some((buffer, indices)) = self.indices(buffer, indices)
        {
            return Stmt::store(&buffer, indices, self.expr(value), stmt.span());
        }
        match stmt
            .as_block()
            .filter(|block| block.reads.is_some() || block.writes.is_some())
        {
            Some(block) => {
                let undeclared = Block {
                    reads: None,
                    writes: None,
                    ..block.clone()
                };
                mutate_stmt_children(self, &stmt.with_kind(StmtKind::Block(undeclared)))
            }
            None => mutate_stmt_children(self, stmt),
        }
    }

    fn define_buffer(&mut self, buffer: &Buffer, _: bool) -> Buffer {
        self.compacted
            .get(buffer)
            .map_or(buffer, |(compact, _)| compact)
            .clone()
    }
}

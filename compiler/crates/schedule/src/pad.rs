//! Rounding the extents of an einsum up, so that tiles divide them.

use super::cache::buffer_like;
use super::reduction::Update;
use super::scope::{Scope, distinct};
use super::state::refuse;
use super::tree::{BufferSwap, elementwise, undeclared, with_allocs, wrapped};
use super::{BlockRef, Schedule};
use tirlab_arith::Access;
use tirlab_ir::tir::{
    BinaryOp, Buffer, Expr, ExprKind, IterKind, Loop, Mutator, Range, Stmt, StmtKind, Var,
};
use tirlab_ir::{Map, join};
use tirlab_source::Result;

/// Whether `term` is zero wherever the loads at `var` give zero.
fn vanishes_with(term: &Expr, var: &Var) -> bool {
    match term.kind() {
        ExprKind::Load { indices, .. } => indices.iter().any(|index| index.as_var() == Some(var)),
        ExprKind::Cast(inner) => vanishes_with(inner, var),
        // Zero times an infinity is not zero, so with floats both factors must be padded.
        ExprKind::Binary(BinaryOp::Mul, a, b) if term.dtype().is_float() => {
            let is_tame = |factor: &Expr| {
                vanishes_with(factor, var) || factor.as_float().is_some_and(f64::is_finite)
            };
            is_tame(a) && is_tame(b) && (vanishes_with(a, var) || vanishes_with(b, var))
        }
        ExprKind::Binary(BinaryOp::Mul, a, b) => vanishes_with(a, var) || vanishes_with(b, var),
        _ => false,
    }
}

impl Schedule {
    /// Rounds the extent of each iterator up to a multiple of its `padding`. Inputs are copied into
    /// buffers padded with zeros, and the output is copied out of a padded one.
    pub fn pad_einsum(&mut self, target: BlockRef, padding: &[i64]) -> Result<()> {
        let (site, mut block) = self.block_site(target)?;
        let scope = Scope::around(&site, &block)?;
        let name = block.name.clone();
        scope.check_self_contained(self)?;
        if padding.len() != block.iters.len()
            || padding
                .iter()
                .any(|multiple| !(1..1 << 20).contains(multiple))
        {
            refuse!(
                "block `{name}` needs one positive multiple for each of its {} iterators, but got [{}]",
                block.iters.len(),
                join(padding)
            );
        }
        let (nest, mut loops) = (
            site.own_nest(),
            site.loops().into_iter().cloned().collect::<Vec<Loop>>(),
        );
        let is_plain = block.predicate.is_none()
            && block.matches.is_empty()
            && block
                .body
                .as_store()
                .is_some_and(|(.., value)| !value.may_trap());
        if loops.len() != block.iters.len()
            || loops.len() + nest.path().len() != site.path().len()
            || !is_plain
        {
            refuse!(
                "block `{name}` must be one store that cannot trap, alone in one loop for each iterator"
            );
        }
        let analyzer = self.analyzer(&scope.site);
        let mut extents: Map<Var, (Expr, Expr)> = Map::default();
        for (iter, multiple) in block.iters.iter().zip(padding) {
            let padded =
                analyzer.simplify(&(iter.domain.extent.clone().ceil_div(*multiple) * *multiple));
            let Some(found) = loops
                .iter_mut()
                .find(|found| iter.value.as_var() == Some(&found.var) && found.min.is_int(0))
            else {
                refuse!(
                    "iterator `{}` of block `{name}` must be bound to a loop of its own that starts at zero",
                    iter.var.name()
                );
            };
            if analyzer.can_prove_equal(&padded, &iter.domain.extent) {
                continue;
            }
            if iter.kind == IterKind::Reduce
                && !Update::of(&block).is_ok_and(|update| {
                    update.op == BinaryOp::Add && vanishes_with(update.term, &iter.var)
                })
            {
                refuse!(
                    "padding reduction iterator `{}` with zeros needs block `{name}` to be a sum of products of loads at it",
                    iter.var.name()
                );
            }
            let selects = |write: &Access| write.indices.contains(&Some(iter.var.expr()));
            if iter.kind == IterKind::Spatial && !scope.leaf().accesses.writes().all(selects) {
                refuse!(
                    "spatial iterator `{}` of block `{name}` must be an index of its output",
                    iter.var.name()
                );
            }
            found.extent = padded.clone().cast(found.var.dtype());
            extents.insert(iter.var.clone(), (iter.domain.extent.clone(), padded));
        }
        for iter in &mut block.iters {
            iter.domain = extents
                .get(&iter.var)
                .map_or(iter.domain.clone(), |(_, padded)| {
                    Range::up_to(padded.clone())
                });
        }
        let (span, leaf) = (site.stmt().span(), scope.leaf());
        let mut core = site.stmt().with_kind(StmtKind::Block(undeclared(block)));
        let (mut before, mut after, mut allocs) = (Vec::new(), Vec::new(), Vec::<Buffer>::new());
        for buffer in distinct(leaf.accesses.list.iter()) {
            let mut accesses = leaf
                .accesses
                .list
                .iter()
                .filter(|access| access.buffer == *buffer)
                .map(|access| &access.indices);
            let Some(indices) = accesses.next() else {
                continue;
            };
            let is_padded = |index: &Option<Expr>| {
                index
                    .as_ref()
                    .is_none_or(|index| extents.keys().any(|var| index.uses(var)))
            };
            let others: Vec<_> = accesses.filter(|other| *other != indices).collect();
            if !indices
                .iter()
                .chain(others.iter().copied().flatten())
                .any(is_padded)
            {
                continue;
            }
            let mut shape = buffer.shape.clone();
            for (index, extent) in indices
                .iter()
                .zip(&mut shape)
                .filter(|(index, _)| is_padded(index) || leaf.writes(buffer))
            {
                match index
                    .as_ref()
                    .and_then(|index| extents.get(index.as_var()?))
                {
                    Some((old, padded)) if analyzer.can_prove_equal(old, extent) => {
                        *extent = padded.clone()
                    }
                    None if !is_padded(index) && self.fills(leaf, buffer) => {}
                    _ => refuse!(
                        "block `{name}` must index buffer `{}` by plain iterators that span its axes",
                        buffer.name
                    ),
                }
            }
            if !others.is_empty() {
                refuse!(
                    "block `{name}` must use buffer `{}` at the same indices throughout",
                    buffer.name
                );
            }
            let padded = buffer_like(buffer, format!("{}_pad", buffer.name), shape, &buffer.scope);
            let copy_name = self.free_name(&padded.name);
            if leaf.writes(buffer) {
                after.push(elementwise(copy_name, &buffer.shape, span, |at| {
                    Stmt::store(buffer, at.clone(), padded.at(at), span)
                }));
            } else {
                let is_argument = self.func.buffers().any(|param| param == buffer);
                if !is_argument
                    && !scope
                        .before()
                        .iter()
                        .any(|writer| self.fills(writer, buffer))
                {
                    refuse!(
                        "no block writes all of buffer `{}`, so it cannot be copied whole",
                        buffer.name
                    );
                }
                before.push(elementwise(copy_name, &padded.shape, span, |at| {
                    let axes = at
                        .iter()
                        .zip(&buffer.shape)
                        .zip(&padded.shape)
                        .filter(|((_, old), new)| old != new);
                    let inside = Expr::all(axes.map(|((index, old), _)| index.clone().lt(old)));
                    Stmt::store(
                        &padded,
                        at.clone(),
                        Expr::if_then_else(inside, buffer.at(at), Expr::int(0, buffer.dtype)),
                        span,
                    )
                }));
            }
            core = BufferSwap {
                old: buffer,
                new: &padded,
            }
            .stmt(&core);
            allocs.push(padded);
        }
        let body = nest.replaced(Stmt::seq(
            before
                .into_iter()
                .chain([wrapped(loops.iter(), core)])
                .chain(after),
        ));
        self.commit(with_allocs(&body, &scope.site, |all| all.extend(allocs)))?;
        self.record(format_args!(
            "pad_einsum(block={target}, padding=[{}])",
            join(padding)
        ));
        Ok(())
    }
}

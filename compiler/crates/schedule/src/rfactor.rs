//! Splitting a reduction into partial results and their total.

use super::cache::buffer_like;
use super::dependence::{binds, reduces_over};
use super::reduction::{Update, copied, spatial_iters};
use super::scope::{Scope, leaves};
use super::state::refuse;
use super::tree::{Site, predicate, undeclared, with_allocs, wrapped};
use super::{BlockRef, LoopRef, Schedule};
use tirlab_arith::conjuncts;
use tirlab_ir::tir::{
    BinaryOp, Block, BlockIter, Expr, IterKind, Loop, LoopKind, Mutator, Stmt, StmtKind,
    Substitution,
};
use tirlab_source::Result;

impl Schedule {
    /// Keeps a partial result for each iteration of a reduction loop, along a new axis of a new buffer,
    /// and then reduces those. Returns the block that makes the partial results.
    pub fn rfactor(&mut self, target: LoopRef, factor_axis: i64) -> Result<BlockRef> {
        let (at, factored) = self.loop_site(target)?;
        let name = factored.var.name();
        let inside = leaves(&at);
        let [leaf] = &inside[..] else {
            refuse!(
                "loop `{name}` must hold exactly one block, but it holds {} statements",
                inside.len()
            )
        };
        let Some(block) = leaf.block() else {
            refuse!("loop `{name}` must hold a block")
        };
        let scope = Scope::around(&leaf.site, block)?;
        let (nest, all) = (leaf.site.own_nest(), leaf.site.loops());
        let (outer, loops) = all.split_at(all.len() - (leaf.site.path().len() - nest.path().len()));
        if let Some(found) = outer
            .iter()
            .find(|found| reduces_over(block, found) || found.var == factored.var)
        {
            refuse!(
                "reduction loop `{}` of block `{}` also holds other statements",
                found.var.name(),
                block.name
            );
        }
        if !binds(block, &factored, IterKind::Reduce) || factored.kind != LoopKind::Serial {
            refuse!(
                "loop `{name}` must be serial and bound to a reduction iterator of block `{}`",
                block.name
            );
        }
        if let Some(found) = loops.iter().find(|found| {
            binds(block, found, IterKind::Reduce) && binds(block, found, IterKind::Spatial)
        }) {
            refuse!(
                "loop `{}` is bound to both spatial and reduction iterators of block `{}`",
                found.var.name(),
                block.name
            );
        }
        let init = self.check_reduction(&scope, &nest, block)?;
        let update = Update::of(block)?;
        let rank = update.buffer.rank() as i64;
        if !(-rank - 1..=rank).contains(&factor_axis) {
            refuse!(
                "buffer `{}` has {rank} axes, so the factor axis must be from {} to {rank}, but it is {factor_axis}",
                update.buffer.name,
                -rank - 1
            );
        }
        if !block.matches.is_empty()
            || !block.allocs.is_empty()
            || !factored.min.is_int(0)
            || outer.iter().any(|found| factored.extent.uses(&found.var))
        {
            refuse!(
                "loop `{name}` must start at zero and have a fixed extent, and block `{}` may not define buffers",
                block.name
            );
        }
        let axis = factor_axis.rem_euclid(rank + 1) as usize;
        let (steps, kept): (Vec<&Loop>, Vec<&Loop>) = loops
            .iter()
            .partition(|found| found.var != factored.var && binds(block, found, IterKind::Reduce));
        let mut shape = update.buffer.shape.clone();
        shape.insert(axis, factored.extent.clone());
        let partials = buffer_like(
            update.buffer,
            format!("{}.rf", update.buffer.name),
            shape,
            &update.buffer.scope,
        );
        let iter_for = |found: &Loop, kind| BlockIter {
            var: found.var.fresh(format!("v{}", found.var.name())),
            kind,
            domain: found.range(),
            value: found.var.expr(),
        };
        let partial_at = |lane: &BlockIter| {
            let mut indices = update.indices.to_vec();
            indices.insert(axis, lane.var.expr());
            indices
        };
        let span = block.body.span();

        // A guard of the reduction loops goes around the step, so that every partial result still gets its init.
        let is_stepping = |guard: &Expr| {
            guard.uses(&factored.var) || steps.iter().any(|found| guard.uses(&found.var))
        };
        let (step_guards, guards): (Vec<Expr>, Vec<Expr>) = block
            .predicate
            .iter()
            .flat_map(conjuncts)
            .partition(is_stepping);
        let lane = iter_for(&factored, IterKind::Spatial);
        let iters = [
            vec![lane.clone()],
            spatial_iters(block),
            steps
                .iter()
                .map(|found| iter_for(found, IterKind::Reduce))
                .collect(),
        ]
        .concat();
        let mut inner: Substitution = iters
            .iter()
            .filter(|iter| !block.iters.iter().any(|old| old.var == iter.var))
            .filter_map(|iter| Some((iter.value.as_var()?, iter.var.expr())))
            .collect();
        let analyzer = self.analyzer(&leaf.site);
        for iter in block
            .iters
            .iter()
            .filter(|iter| iter.kind == IterKind::Reduce)
        {
            let value = if iter.domain.extent.is_int(1) {
                iter.domain.min.clone()
            } else {
                inner.expr(&iter.value)
            };
            inner.set_var(&iter.var, value);
        }
        let identity = match (update.op, init.as_store()) {
            (BinaryOp::Add | BinaryOp::BitXor, _) => Expr::int(0, partials.dtype),
            (BinaryOp::Mul, _) => Expr::int(1, partials.dtype),
            // The rest are idempotent, so the init may be counted many times.
            (_, Some((_, _, value))) => inner.expr(value),
            _ => refuse!("the init of block `{}` must be a single store", block.name),
        };
        let (indices, step_guard) = (partial_at(&lane), inner.expr(&Expr::all(step_guards)));
        if all.iter().any(|found| step_guard.uses(&found.var)) {
            refuse!(
                "the predicate of block `{}` ties its reduction loops to other loops",
                block.name
            );
        }
        let mut term = inner.expr(update.term);
        if !analyzer.can_prove(&step_guard) {
            term = Expr::if_then_else(step_guard, term, identity.clone());
        }
        let indices: Vec<Expr> = indices.iter().map(|index| inner.expr(index)).collect();
        let (init, value) = match steps[..] {
            [] => (None, term),
            _ => (
                Some(Stmt::store(&partials, indices.clone(), identity, span)),
                update
                    .value
                    .updated(update.op, partials.at(indices.clone()), term),
            ),
        };
        let (partial_name, body) = (
            self.free_name(&format!("{}_rf", block.name)),
            Stmt::store(&partials, indices, value, span),
        );
        let first = Block {
            name: partial_name.clone(),
            iters,
            predicate: predicate(guards.clone()),
            init,
            body,
            ..block.clone()
        };
        // As in TVM, the partial results get copies of the shared loops too, unless those make their inputs.
        let outermost = leaf.site.prefix(
            leaf.site
                .path()
                .iter()
                .rposition(|stmt| stmt.as_loop().is_some_and(|found| found.var == all[0].var))
                .unwrap_or(0)
                + 1,
        );
        let is_fed = scope
            .producers()
            .iter()
            .any(|producer| outermost.contains(&producer.site));
        let leaves_loops = !is_fed && self.distinguishes(&outermost, leaf).len() == all.len();
        let mut renamed = Substitution::renewing();
        let copies = copied(
            if leaves_loops { &all[..] } else { loops }.iter().copied(),
            "",
            &mut renamed,
        );
        let first = wrapped(
            copies.iter(),
            renamed.stmt(
                &leaf
                    .site
                    .stmt()
                    .with_kind(StmtKind::Block(undeclared(first))),
            ),
        );

        let lane = iter_for(&factored, IterKind::Reduce);
        let total = update.value.updated(
            update.op,
            update.buffer.at(update.indices),
            partials.at(partial_at(&lane)),
        );
        let mut at_start: Substitution = block
            .iters
            .iter()
            .filter(|iter| iter.kind == IterKind::Reduce)
            .map(|iter| (&iter.var, iter.domain.min.clone()))
            .collect();
        let second = Block {
            iters: [vec![lane], spatial_iters(block)].concat(),
            predicate: predicate(guards),
            body: Stmt::store(update.buffer, update.indices.to_vec(), total, span),
            ..block.clone()
        };
        let second = wrapped(
            kept.into_iter(),
            at_start.stmt(
                &leaf
                    .site
                    .stmt()
                    .with_kind(StmtKind::Block(undeclared(second))),
            ),
        );
        let body = match Site::of_loop(&nest.replaced(second.clone()), &all[0].var)
            .filter(|_| leaves_loops && !outer.is_empty())
        {
            Some((site, _)) => site.replaced(Stmt::seq([first, site.stmt().clone()])),
            None => nest.replaced(Stmt::seq([first, second])),
        };
        self.commit(with_allocs(&body, &scope.site, |allocs| {
            allocs.push(partials)
        }))?;
        let handle = self.block_handle(&partial_name);
        Ok(self.record_one(
            handle,
            format_args!("rfactor(loop={target}, factor_axis={factor_axis})"),
        ))
    }
}

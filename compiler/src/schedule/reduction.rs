//! Primitives that take a reduction apart.

use super::cache::buffer_like;
use super::dependence::{binds, check_init_first, reduces_over};
use super::scope::Scope;
use super::state::refuse;
use super::tree::{Site, predicate, undeclared, with_allocs, wrapped};
use super::{BlockRef, LoopRef, Schedule};
use crate::arith::conjuncts;
use crate::ir::tir::{
    BinaryOp, Block, BlockIter, Buffer, Expr, ExprKind, IterKind, Loop, LoopKind, Mutator, Stmt, StmtKind, Substitution,
};
use crate::source::Result;

/// `buffer[indices] = buffer[indices] op term`, where `op` is commutative and associative.
pub(super) struct Update<'a> {
    pub(super) buffer: &'a Buffer,
    pub(super) indices: &'a [Expr],
    pub(super) op: BinaryOp,
    pub(super) term: &'a Expr,
}

impl Update<'_> {
    pub(super) fn of(block: &Block) -> Result<Update<'_>> {
        use BinaryOp::*;
        let update = block.body.as_store().and_then(|(buffer, indices, value)| {
            let ExprKind::Binary(op @ (Add | Mul | Min | Max | And | Or | BitAnd | BitOr | BitXor), a, b) =
                value.kind()
            else {
                return None;
            };
            let (_, term) = [(a, b), (b, a)].into_iter().find(|(own, _)| own.as_load() == Some((buffer, indices)))?;
            let reads_own = term.any(&mut |part| part.as_load().is_some_and(|(found, _)| found == buffer));
            (!reads_own).then_some(Update { buffer, indices, op: *op, term })
        });
        match update {
            Some(update) => Ok(update),
            None => refuse!(
                "the steps of block `{}` must keep their order, since its body is not `out = out op x` with a commutative op",
                block.name
            ),
        }
    }
}

/// Copies of `loops` with new variables, which `renamed` learns.
fn copied<'a>(loops: impl Iterator<Item = &'a Loop>, suffix: &str, renamed: &mut Substitution) -> Vec<Loop> {
    let copy = |old: &Loop| {
        let var = old.var.fresh(format!("{}{suffix}", old.var.name()));
        renamed.set_var(&old.var, var.expr());
        Loop { var, min: renamed.expr(&old.min), extent: renamed.expr(&old.extent), ..old.clone() }
    };
    loops.map(copy).collect()
}

/// The conditions of a block's predicate in the first iteration of the `dropped` loops.
fn at_first(block: &Block, dropped: &[&Loop]) -> Vec<Expr> {
    let first = |condition: Expr| {
        dropped.iter().rev().fold(condition, |condition, found| condition.substitute(&found.var, &found.min))
    };
    block.predicate.iter().flat_map(conjuncts).map(first).collect()
}

fn spatial_iters(block: &Block) -> Vec<BlockIter> {
    block.iters.iter().filter(|iter| iter.kind == IterKind::Spatial).cloned().collect()
}

impl Schedule {
    /// Checks that the loops from `site` down run each step of a reduction once, and gives the block's init.
    fn check_reduction(&self, scope: &Scope, site: &Site, block: &Block) -> Result<Stmt> {
        let Some(init) = block.init.clone() else {
            refuse!("block `{}` has no init, so it is not a whole reduction", block.name)
        };
        let leaf = scope.leaf();
        self.check_regular(leaf)?;
        self.check_own_elements(leaf)?;
        let loops: Vec<&Loop> = site.stmt().as_loop().into_iter().chain(leaf.site.loops_below(site)).collect();
        let distinguished = self.distinguishes(site, leaf);
        if let Some(found) = loops.iter().find(|found| !distinguished.contains(&found.var)) {
            refuse!(
                "loop `{}` runs instances of block `{}` more than once, and each run needs the init",
                found.var.name(),
                block.name
            );
        }
        if let Some(found) = loops
            .iter()
            .find(|found| loops.iter().any(|outer| found.extent.uses(&outer.var) || found.min.uses(&outer.var)))
        {
            refuse!("the bounds of loop `{}` depend on another loop of block `{}`", found.var.name(), block.name);
        }
        for buffer in leaf.outputs() {
            let others = scope
                .before()
                .iter()
                .filter(|other| other.touches(buffer))
                .chain(scope.after().iter().filter(|other| other.writes(buffer)));
            if let Some(other) = others.into_iter().find(|other| site.contains(&other.site)) {
                refuse!(
                    "{} also uses buffer `{}` inside the loop, before the init would",
                    other.describe(),
                    buffer.name
                );
            }
        }
        check_init_first(&self.analyzer(&leaf.site), &leaf.site.loops(), block)?;
        Ok(init)
    }

    /// Moves a reduction's init to a block of its own, just before `target`. Returns that block.
    pub fn decompose_reduction(&mut self, block: BlockRef, target: LoopRef) -> Result<BlockRef> {
        let ((site, old), (above, top)) = (self.block_site(block)?, self.loop_site(target)?);
        let scope = Scope::around(&site, &old)?;
        let loops = site.loops();
        let Some(start) = loops.iter().position(|found| found.var == top.var) else {
            refuse!("loop `{}` is not around block `{}`", top.var.name(), old.name);
        };
        if let Some(found) = loops[..start].iter().find(|found| reduces_over(&old, found)) {
            refuse!(
                "loop `{}` is inside loop `{}`, which steps through the reduction of block `{}`, so the init would run again",
                top.var.name(),
                found.var.name(),
                old.name
            );
        }
        let init = self.check_reduction(&scope, &above, &old)?;
        let init_accesses = crate::arith::Accesses::of(&init);
        let made_inside =
            |buffer: &Buffer| scope.leaves.iter().any(|leaf| above.contains(&leaf.site) && leaf.writes(buffer));
        if let Some(read) = init_accesses.reads().find(|read| made_inside(&read.buffer)) {
            refuse!(
                "the init of block `{}` reads buffer `{}`, which is written inside loop `{}`",
                old.name,
                read.buffer.name,
                top.var.name()
            );
        }
        let (kept, dropped): (Vec<&Loop>, Vec<&Loop>) =
            loops[start..].iter().partition(|found| binds(&old, found, IterKind::Spatial));
        let mut renamed = Substitution::renewing();
        let copies = copied(kept.into_iter(), "_init", &mut renamed);
        old.iters
            .iter()
            .filter(|iter| iter.kind == IterKind::Reduce)
            .for_each(|iter| renamed.set_var(&iter.var, iter.domain.min.clone()));
        let analyzer = self.analyzer(&site);
        let guards = at_first(&old, &dropped).into_iter().filter(|guard| !analyzer.can_prove(guard));
        let (init_name, update_name) =
            (self.free_name(&format!("{}_init", old.name)), self.free_name(&format!("{}_update", old.name)));
        let first = Block {
            name: init_name.clone(),
            iters: spatial_iters(&old),
            predicate: predicate(guards),
            init: None,
            body: init,
            ..old.clone()
        };
        let nest = wrapped(copies.iter(), renamed.stmt(&site.stmt().with_kind(StmtKind::Block(undeclared(first)))));
        let updated = site.with_block(undeclared(Block { name: update_name.clone(), init: None, ..old.clone() }));
        let body = Site::of_loop(&updated, &top.var)
            .map_or(updated, |(site, _)| site.replaced(Stmt::seq([nest, site.stmt().clone()])));
        self.commit(body)?;
        self.rename_block(&old.name, &update_name);
        self.inherit(&old.name, &init_name);
        let handle = self.block_handle(&init_name);
        Ok(self.record_one(handle, format_args!("decompose_reduction(block={block}, loop={target})")))
    }

    /// Keeps a partial result for each iteration of a reduction loop, along a new axis of a new buffer,
    /// and then reduces those. Returns the block that makes the partial results.
    pub fn rfactor(&mut self, target: LoopRef, factor_axis: i64) -> Result<BlockRef> {
        let (at, factored) = self.loop_site(target)?;
        let name = factored.var.name();
        let inside = super::scope::leaves(&at);
        let [leaf] = &inside[..] else {
            refuse!("loop `{name}` must hold exactly one block, but it holds {} statements", inside.len())
        };
        let Some(block) = leaf.block() else { refuse!("loop `{name}` must hold a block") };
        let scope = Scope::around(&leaf.site, block)?;
        let (nest, all) = (leaf.site.own_nest(), leaf.site.loops());
        let (outer, loops) = all.split_at(all.len() - (leaf.site.path().len() - nest.path().len()));
        if let Some(found) = outer.iter().find(|found| reduces_over(block, found) || found.var == factored.var) {
            refuse!("reduction loop `{}` of block `{}` also holds other statements", found.var.name(), block.name);
        }
        if !binds(block, &factored, IterKind::Reduce) || factored.kind != LoopKind::Serial {
            refuse!("loop `{name}` must be serial and bound to a reduction iterator of block `{}`", block.name);
        }
        if let Some(found) =
            loops.iter().find(|found| binds(block, found, IterKind::Reduce) && binds(block, found, IterKind::Spatial))
        {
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
        let (steps, kept): (Vec<&Loop>, Vec<&Loop>) =
            loops.iter().partition(|found| found.var != factored.var && binds(block, found, IterKind::Reduce));
        let mut shape = update.buffer.shape.clone();
        shape.insert(axis, factored.extent.clone());
        let partials = buffer_like(update.buffer, format!("{}_rf", update.buffer.name), shape, &update.buffer.scope);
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
        let is_stepping = |guard: &Expr| guard.uses(&factored.var) || steps.iter().any(|found| guard.uses(&found.var));
        let (step_guards, guards): (Vec<Expr>, Vec<Expr>) =
            block.predicate.iter().flat_map(conjuncts).partition(is_stepping);
        let lane = iter_for(&factored, IterKind::Spatial);
        let iters = [
            vec![lane.clone()],
            spatial_iters(block),
            steps.iter().map(|found| iter_for(found, IterKind::Reduce)).collect(),
        ]
        .concat();
        let mut inner: Substitution = iters
            .iter()
            .filter(|iter| !block.iters.iter().any(|old| old.var == iter.var))
            .filter_map(|iter| Some((iter.value.as_var()?, iter.var.expr())))
            .collect();
        let analyzer = self.analyzer(&leaf.site);
        for iter in block.iters.iter().filter(|iter| iter.kind == IterKind::Reduce) {
            let value = if iter.domain.extent.is_int(1) { iter.domain.min.clone() } else { inner.expr(&iter.value) };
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
            refuse!("the predicate of block `{}` ties its reduction loops to other loops", block.name);
        }
        let mut term = inner.expr(update.term);
        if !analyzer.can_prove(&step_guard) {
            term = Expr::if_then_else(step_guard, term, identity.clone());
        }
        let indices: Vec<Expr> = indices.iter().map(|index| inner.expr(index)).collect();
        let step =
            Stmt::store(&partials, indices.clone(), Expr::binary(update.op, partials.at(indices.clone()), term), span);
        let partial_name = self.free_name(&format!("{}_rf", block.name));
        let first = Block {
            name: partial_name.clone(),
            iters,
            predicate: predicate(guards.clone()),
            init: Some(Stmt::store(&partials, indices, identity, span)),
            body: step,
            ..block.clone()
        };
        let first = wrapped(loops.iter().copied(), leaf.site.stmt().with_kind(StmtKind::Block(undeclared(first))));

        let lane = iter_for(&factored, IterKind::Reduce);
        let total = Expr::binary(update.op, update.buffer.at(update.indices), partials.at(partial_at(&lane)));
        let mut renamed = Substitution::renewing();
        let copies = copied(kept.into_iter(), "", &mut renamed);
        block
            .iters
            .iter()
            .filter(|iter| iter.kind == IterKind::Reduce)
            .for_each(|iter| renamed.set_var(&iter.var, iter.domain.min.clone()));
        let second = Block {
            iters: [vec![lane], spatial_iters(block)].concat(),
            predicate: predicate(guards),
            body: Stmt::store(update.buffer, update.indices.to_vec(), total, span),
            ..block.clone()
        };
        let second =
            wrapped(copies.iter(), renamed.stmt(&leaf.site.stmt().with_kind(StmtKind::Block(undeclared(second)))));
        self.commit(with_allocs(&nest.replaced(Stmt::seq([first, second])), &scope.site, |allocs| {
            allocs.push(partials)
        }))?;
        let handle = self.block_handle(&partial_name);
        Ok(self.record_one(handle, format_args!("rfactor(loop={target}, factor_axis={factor_axis})")))
    }
}

//! The form of a reduction, and moving its init out of it.

use super::dependence::{binds, check_init_first, reduces_over};
use super::scope::Scope;
use super::state::refuse;
use super::tree::{Site, predicate, undeclared, wrapped};
use super::{BlockRef, LoopRef, Schedule};
use tirlab_arith::conjuncts;
use tirlab_ir::tir::{
    BinaryOp, Block, BlockIter, Buffer, Expr, IterKind, Loop, Mutator, Stmt, StmtKind, Substitution,
};
use tirlab_source::Result;

/// `buffer[indices] = buffer[indices] op term`, where `op` is commutative and associative.
pub(super) struct Update<'a> {
    pub(super) buffer: &'a Buffer,
    pub(super) indices: &'a [Expr],
    pub(super) op: BinaryOp,
    /// All that is stored.
    pub(super) value: &'a Expr,
    pub(super) term: &'a Expr,
}

impl Update<'_> {
    pub(super) fn of(block: &Block) -> Result<Update<'_>> {
        use BinaryOp::*;
        let update = block.body.as_store().and_then(|(buffer, indices, value)| {
            let Some((op @ (Add | Mul | Min | Max | And | Or | BitAnd | BitOr | BitXor), a, b)) =
                value.as_update()
            else {
                return None;
            };
            let (_, term) = [(a, b), (b, a)]
                .into_iter()
                .find(|(own, _)| own.as_load() == Some((buffer, indices)))?;
            let reads_own =
                term.any(&mut |part| part.as_load().is_some_and(|(found, _)| found == buffer));
            (!reads_own).then_some(Update {
                buffer,
                indices,
                op,
                value,
                term,
            })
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
pub(super) fn copied<'a>(
    loops: impl Iterator<Item = &'a Loop>,
    suffix: &str,
    renamed: &mut Substitution,
) -> Vec<Loop> {
    let copy = |old: &Loop| {
        let var = old.var.fresh(format!("{}{suffix}", old.var.name()));
        renamed.set_var(&old.var, var.expr());
        Loop {
            var,
            min: renamed.expr(&old.min),
            extent: renamed.expr(&old.extent),
            ..old.clone()
        }
    };
    loops.map(copy).collect()
}

/// The conditions of a block's predicate in the first iteration of the `dropped` loops.
fn at_first(block: &Block, dropped: &[&Loop]) -> Vec<Expr> {
    let first = |condition: Expr| {
        dropped.iter().rev().fold(condition, |condition, found| {
            condition.substitute(&found.var, &found.min)
        })
    };
    block
        .predicate
        .iter()
        .flat_map(conjuncts)
        .map(first)
        .collect()
}

pub(super) fn spatial_iters(block: &Block) -> Vec<BlockIter> {
    block
        .iters
        .iter()
        .filter(|iter| iter.kind == IterKind::Spatial)
        .cloned()
        .collect()
}

impl Schedule {
    /// Checks that the loops from `site` down run each step of a reduction once, and gives the block's init.
    pub(super) fn check_reduction(
        &self,
        scope: &Scope,
        site: &Site,
        block: &Block,
    ) -> Result<Stmt> {
        let Some(init) = block.init.clone() else {
            refuse!(
                "block `{}` has no init, so it is not a whole reduction",
                block.name
            )
        };
        let leaf = scope.leaf();
        self.check_regular(leaf)?;
        self.check_own_elements(leaf)?;
        let loops: Vec<&Loop> = site
            .stmt()
            .as_loop()
            .into_iter()
            .chain(leaf.site.loops_below(site))
            .collect();
        let distinguished = self.distinguishes(site, leaf);
        if let Some(found) = loops
            .iter()
            .find(|found| !distinguished.contains(&found.var))
        {
            refuse!(
                "loop `{}` runs instances of block `{}` more than once, and each run needs the init",
                found.var.name(),
                block.name
            );
        }
        if let Some(found) = loops.iter().find(|found| {
            loops
                .iter()
                .any(|outer| found.extent.uses(&outer.var) || found.min.uses(&outer.var))
        }) {
            refuse!(
                "the bounds of loop `{}` depend on another loop of block `{}`",
                found.var.name(),
                block.name
            );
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
            refuse!(
                "loop `{}` is not around block `{}`",
                top.var.name(),
                old.name
            );
        };
        if let Some(found) = loops[..start]
            .iter()
            .find(|found| reduces_over(&old, found))
        {
            refuse!(
                "loop `{}` is inside loop `{}`, which steps through the reduction of block `{}`, so the init would run again",
                top.var.name(),
                found.var.name(),
                old.name
            );
        }
        let init = self.check_reduction(&scope, &above, &old)?;
        let init_accesses = tirlab_arith::Accesses::of(&init);
        let made_inside = |buffer: &Buffer| {
            scope
                .leaves
                .iter()
                .any(|leaf| above.contains(&leaf.site) && leaf.writes(buffer))
        };
        if let Some(read) = init_accesses.reads().find(|read| made_inside(&read.buffer)) {
            refuse!(
                "the init of block `{}` reads buffer `{}`, which is written inside loop `{}`",
                old.name,
                read.buffer.name,
                top.var.name()
            );
        }
        let (kept, dropped): (Vec<&Loop>, Vec<&Loop>) = loops[start..]
            .iter()
            .partition(|found| binds(&old, found, IterKind::Spatial));
        let mut renamed = Substitution::renewing();
        let copies = copied(kept.into_iter(), "_init", &mut renamed);
        old.iters
            .iter()
            .filter(|iter| iter.kind == IterKind::Reduce)
            .for_each(|iter| renamed.set_var(&iter.var, iter.domain.min.clone()));
        let analyzer = self.analyzer(&site);
        let guards = at_first(&old, &dropped)
            .into_iter()
            .filter(|guard| !analyzer.can_prove(guard));
        let (init_name, update_name) = (
            self.free_name(&format!("{}_init", old.name)),
            self.free_name(&format!("{}_update", old.name)),
        );
        let first = Block {
            name: init_name.clone(),
            iters: spatial_iters(&old),
            predicate: predicate(guards),
            init: None,
            body: init,
            ..old.clone()
        };
        let nest = wrapped(
            copies.iter(),
            renamed.stmt(&site.stmt().with_kind(StmtKind::Block(undeclared(first)))),
        );
        let updated = site.with_block(undeclared(Block {
            name: update_name.clone(),
            init: None,
            ..old.clone()
        }));
        let body = Site::of_loop(&updated, &top.var).map_or(updated, |(site, _)| {
            site.replaced(Stmt::seq([nest, site.stmt().clone()]))
        });
        self.commit(body)?;
        self.rename_block(&old.name, &update_name);
        self.inherit(&old.name, &init_name);
        let handle = self.block_handle(&init_name);
        Ok(self.record_one(
            handle,
            format_args!("decompose_reduction(block={block}, loop={target})"),
        ))
    }
}

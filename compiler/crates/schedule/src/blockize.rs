//! Wrapping a nest of loops in a block, so that a tile counts as one instance.

use super::dependence::{binds, check_init_first};
use super::instances::determined;
use super::scope::{Scope, leaves};
use super::state::refuse;
use super::tile::Tile;
use super::tree::{predicate, ranges_of, undeclared, wrapped};
use super::{BlockRef, LoopRef, Schedule};
use tirlab_arith::{Analyzer, conjuncts};
use tirlab_ir::tir::{
    Block, BlockIter, Expr, IterKind, Loop, Mutator, Range, Stmt, StmtKind, Substitution,
};
use tirlab_source::Result;

impl Schedule {
    /// Puts a new block around a loop that holds one block. Each iterator of the old block is split
    /// into the part outside the loop, which the new block takes, and the part inside. Returns the new block.
    pub fn blockize(&mut self, target: LoopRef) -> Result<BlockRef> {
        let (site, top) = self.loop_site(target)?;
        let name = top.var.name();
        let inside = leaves(&site);
        let [leaf] = &inside[..] else {
            refuse!(
                "loop `{name}` must hold exactly one block, but it holds {} statements",
                inside.len()
            )
        };
        let Some(block) = leaf.block() else {
            refuse!("loop `{name}` must hold a block")
        };
        Scope::around(&leaf.site, block)?;
        self.check_regular(leaf)?;
        self.check_own_elements(leaf)?;
        let loops: Vec<&Loop> = [&top]
            .into_iter()
            .chain(leaf.site.loops_below(&site))
            .collect();
        let (ranges, outer_loops) = (ranges_of(&loops), site.loops());
        let uses_outer = |expr: &Expr| {
            outer_loops
                .iter()
                .any(|found| found.var != top.var && expr.uses(&found.var))
        };
        let uses_inner = |expr: &Expr| loops.iter().any(|found| expr.uses(&found.var));
        let (inner_guards, outer_guards): (Vec<Expr>, Vec<Expr>) = block
            .predicate
            .iter()
            .flat_map(conjuncts)
            .partition(uses_inner);
        let mut analyzer = self.analyzer(&leaf.site);
        let values: Vec<Expr> = block.iters.iter().map(|iter| iter.value.clone()).collect();
        let is_rigid = !inner_guards.iter().any(uses_outer)
            && !loops
                .iter()
                .any(|found| uses_outer(&found.min) || uses_outer(&found.extent));
        let tile = Tile::new(&mut analyzer, &values, &ranges, &inner_guards).filter(|_| is_rigid);
        let is_full = |tile: &Tile| !inner_guards.is_empty() || tile.is_full();
        let Some(tile) = tile.filter(is_full).filter(|_| {
            determined(&mut analyzer, &values, &ranges, &inner_guards).len() == loops.len()
        }) else {
            refuse!(
                "the loops from `{name}` down must run block `{}` once over a box of fixed size, with no ragged edge",
                block.name
            );
        };
        let keeping = self.informed(Analyzer::keeping_unit_loops(), &leaf.site);
        let (mut outer_iters, mut inner_iters, mut joined) =
            (Vec::new(), Vec::new(), Substitution::default());
        for (iter, range) in block.iters.iter().zip(&tile.ranges) {
            let (dtype, offset) = (
                iter.var.dtype(),
                analyzer.simplify(&(&iter.value - &range.min)),
            );
            let size = if uses_outer(&iter.value) && !range.min.is_int(0) {
                range.extent.clone()
            } else {
                iter.domain.extent.clone()
            };
            let is_whole = analyzer.can_prove_equal(&size, &range.extent)
                || !inner_guards.is_empty() && range.min.is_int(0);
            if uses_outer(&offset)
                || !is_whole
                || !iter.domain.min.is_int(0)
                || !analyzer.simplify(&(&range.min % &size)).is_int(0)
            {
                refuse!(
                    "iterator `{}` of block `{}` is not `outer * size + inner`, with only `inner` from the loops inside `{name}`",
                    iter.var.name(),
                    block.name
                );
            }
            let part = |suffix: &str, extent: Expr, value: Expr| BlockIter {
                var: iter.var.fresh(format!("{}_{suffix}", iter.var.name())),
                kind: iter.kind,
                domain: Range::up_to(extent.cast(dtype)),
                value: value.cast(dtype),
            };
            let outer = part(
                "o",
                analyzer.simplify(&iter.domain.extent.clone().ceil_div(&size)),
                analyzer.simplify(&(&range.min / &size)),
            );
            let mut value = if outer.domain.extent.is_int(1) {
                Expr::int(0, dtype)
            } else {
                outer.var.expr() * &size
            };
            if uses_inner(&iter.value) {
                let own = outer_loops
                    .iter()
                    .filter(|found| found.var != top.var)
                    .fold(iter.value.clone(), |value, found| {
                        value.substitute(&found.var, &found.min)
                    });
                let own = keeping.simplify(&own);
                let inner = part(
                    "i",
                    size,
                    if analyzer.can_prove_equal(&own, &offset) {
                        own
                    } else {
                        offset
                    },
                );
                value = value + inner.var.expr();
                inner_iters.push(inner);
            }
            joined.set_var(&iter.var, value);
            outer_iters.push(outer);
        }
        let rebound = Block {
            iters: Vec::new(),
            predicate: None,
            ..undeclared(block.clone())
        };
        let Some(rebound) = joined
            .stmt(&leaf.site.stmt().with_kind(StmtKind::Block(rebound)))
            .as_block()
            .cloned()
        else {
            refuse!("the block was lost")
        };
        let mut inner = Block {
            iters: inner_iters,
            predicate: predicate(inner_guards),
            ..rebound
        };
        let in_place = |block: Block| leaf.site.stmt().with_kind(StmtKind::Block(block));
        let init_name = self.free_name(&format!("{}_init", block.name));
        let init = inner.init.take().map(|init| {
            check_init_first(&analyzer, &leaf.site.loops(), block)?;
            let (kept, dropped): (Vec<&Loop>, Vec<&Loop>) = loops
                .iter()
                .partition(|found| binds(&inner, found, IterKind::Spatial));
            let mut first = Substitution::renewing();
            dropped
                .iter()
                .for_each(|found| first.set_var(&found.var, found.min.clone()));
            inner
                .iters
                .iter()
                .filter(|iter| iter.kind == IterKind::Reduce)
                .for_each(|iter| first.set_var(&iter.var, iter.domain.min.clone()));
            let iters = inner
                .iters
                .iter()
                .filter(|iter| iter.kind == IterKind::Spatial)
                .cloned()
                .collect();
            let start = in_place(Block {
                name: init_name,
                iters,
                body: init,
                ..inner.clone()
            });
            Ok(first.stmt(&wrapped(kept.into_iter(), start)))
        });
        let outer_name = self.free_name(&format!("{}_o", block.name));
        let body: Stmt = wrapped(loops.iter().copied(), in_place(inner));
        let outer = Block {
            predicate: predicate(outer_guards),
            init: init.transpose()?,
            ..Block::new(outer_name.clone(), outer_iters, body)
        };
        self.commit(site.replaced(in_place(outer)))?;
        let handle = self.block_handle(&outer_name);
        Ok(self.record_one(handle, format_args!("blockize(target={target})")))
    }
}

//! Whether the iterations of loops may run at once, or in another order.

use super::Schedule;
use super::instances::determined;
use super::reduction::Update;
use super::scope::{Leaf, distinct, leaves};
use super::state::refuse;
use super::tree::{Site, domains_of, ranges_of};
use tirlab_arith::{Access, Accesses, Analyzer};
use tirlab_ir::tir::{
    BinaryOp, Block, Buffer, Expr, IterKind, Loop, LoopKind, Stmt, StmtKind, ThreadAxis, Var,
};
use tirlab_source::Result;

pub(super) fn binds(block: &Block, found: &Loop, kind: IterKind) -> bool {
    block
        .iters
        .iter()
        .any(|iter| iter.kind == kind && iter.value.uses(&found.var))
}

/// Whether the loop steps through a reduction of the block.
pub(super) fn reduces_over(block: &Block, found: &Loop) -> bool {
    !found.extent.is_int(1) && binds(block, found, IterKind::Reduce)
}

pub(super) fn check_no_jumps(found: &Loop) -> Result<()> {
    if found.body.any(&mut |stmt| {
        matches!(
            stmt.kind(),
            StmtKind::Break | StmtKind::Continue | StmtKind::Return(_)
        )
    }) {
        refuse!(
            "loop `{}` has a `break`, `continue` or `return` inside it",
            found.var.name()
        );
    }
    Ok(())
}

fn known_indices(access: &Access) -> Vec<Expr> {
    access.indices.iter().flatten().cloned().collect()
}

impl Schedule {
    /// Checks that each point of a block's spatial iterators has elements of the outputs to itself.
    pub(super) fn check_own_elements(&self, leaf: &Leaf) -> Result<()> {
        let Some(block) = leaf.block() else {
            return Ok(());
        };
        if let Some(iter) = block
            .iters
            .iter()
            .find(|iter| matches!(iter.kind, IterKind::Scan | IterKind::Opaque))
        {
            refuse!(
                "iterator `{}` of block `{}` is neither spatial nor a reduction, so its order is fixed",
                iter.var.name(),
                block.name
            );
        }
        let mut analyzer = self.analyzer(&leaf.site.scope());
        for buffer in leaf.outputs() {
            let accesses: Vec<&Access> = leaf
                .accesses
                .list
                .iter()
                .filter(|access| access.buffer == *buffer)
                .collect();
            let Some(write) = accesses.iter().rfind(|access| access.is_write) else {
                continue;
            };
            let loops = [domains_of(block), write.loops.clone()].concat();
            let fixed = determined(&mut analyzer, &known_indices(write), &loops, &write.guards);
            for iter in &block.iters {
                let is_used = || {
                    write.indices.iter().any(|index| {
                        index
                            .as_ref()
                            .is_none_or(|index| index.uses(&iter.var) || !index.is_pure())
                    })
                };
                if iter.kind == IterKind::Spatial && !fixed.contains(&iter.var) {
                    refuse!(
                        "block `{}` may write one element of buffer `{}` for several values of its spatial iterator `{}`",
                        block.name,
                        buffer.name,
                        iter.var.name()
                    );
                }
                if iter.kind == IterKind::Reduce && !iter.domain.extent.is_int(1) && is_used() {
                    refuse!(
                        "block `{}` indexes its output `{}` by its reduction iterator `{}`",
                        block.name,
                        buffer.name,
                        iter.var.name()
                    );
                }
            }
            let is_same = |other: &&Access| {
                other.indices == write.indices
                    || !write.loops.is_empty()
                        && other.region(&analyzer, &[]) == write.region(&analyzer, &[])
            };
            if !accesses.iter().all(is_same) {
                refuse!(
                    "block `{}` uses elements of buffer `{}` that other instances of it write",
                    block.name,
                    buffer.name
                );
            }
        }
        Ok(())
    }

    /// The variables of the loop at `site`, and of those inside, for which no two values touch one element of `buffer`.
    pub(super) fn separating(&self, site: &Site, accesses: &Accesses, buffer: &Buffer) -> Vec<Var> {
        let accesses: Vec<&Access> = accesses
            .list
            .iter()
            .filter(|access| access.buffer.data == buffer.data)
            .collect();
        let Some(first) = accesses.first() else {
            return Vec::new();
        };
        let is_shared = |axis: usize| {
            accesses.iter().all(|other| {
                other.buffer == first.buffer && other.indices[axis] == first.indices[axis]
            })
        };
        let indices: Vec<Expr> = (0..first.indices.len())
            .filter(|axis| is_shared(*axis))
            .filter_map(|axis| first.indices[axis].clone())
            .collect();
        let mut guards = first.guards.clone();
        guards.retain(|guard| accesses.iter().all(|other| other.guards.contains(guard)));
        determined(&mut self.analyzer(site), &indices, &first.loops, &guards)
    }

    fn transparent_accesses(site: &Site, found: &Loop) -> Result<Accesses> {
        check_no_jumps(found)?;
        let accesses = Accesses::of(site.stmt());
        if let Some(pointer) = accesses.escaped.first() {
            refuse!(
                "the storage of `{}` is used through a pointer inside loop `{}`, so its accesses are not known",
                pointer.name(),
                found.var.name()
            );
        }
        Ok(accesses)
    }

    /// The threads of a GPU block can reduce together and fill buffers together, but cannot take turns.
    /// What this lets through is checked for races when it runs.
    fn check_across_threads(&self, site: &Site, found: &Loop) -> Result<()> {
        if found.extent.is_int(1) {
            return Ok(());
        }
        for leaf in leaves(site) {
            let Some(block) = leaf.block() else { continue };
            let is_ordered = [IterKind::Scan, IterKind::Opaque]
                .into_iter()
                .any(|kind| binds(block, found, kind));
            let is_recurrent = leaf.accesses.writes().any(|write| {
                let mut reads = leaf.accesses.reads();
                reads.any(|read| {
                    read.buffer == write.buffer
                        && read.indices != write.indices
                        && read.loops.is_empty()
                })
            });
            if is_ordered || is_recurrent {
                self.check_own_elements(&leaf)?;
            }
        }
        Ok(())
    }

    /// Checks that the iterations of a loop may run at once.
    pub(super) fn check_parallel(&self, site: &Site, found: &Loop) -> Result<()> {
        if matches!(found.kind.axis(), Some(ThreadAxis::Thread(_))) {
            return self.check_across_threads(site, found);
        }
        let accesses = if matches!(found.kind.axis(), Some(ThreadAxis::Block(_))) {
            check_no_jumps(found)?;
            Accesses::of(site.stmt())
        } else {
            Schedule::transparent_accesses(site, found)?
        };
        if found.extent.is_int(1) {
            return Ok(());
        }
        let name = found.var.name();
        let inside = leaves(site);
        if let Some(block) = inside
            .iter()
            .filter_map(Leaf::block)
            .find(|block| reduces_over(block, found))
        {
            refuse!(
                "loop `{name}` is bound to a reduction iterator of block `{}`, so its iterations depend on each other",
                block.name
            );
        }
        // What a GPU's blocks do through pointers, as after `tensorize`, is checked for races when it runs.
        if !accesses.escaped.is_empty() {
            return Ok(());
        }
        for buffer in distinct(accesses.writes()) {
            // Threads that share a buffer fill it together, and meet at a barrier before they read it.
            if found.kind.shares(buffer)
                || self
                    .separating(site, &accesses, buffer)
                    .contains(&found.var)
            {
                continue;
            }
            for leaf in inside.iter().filter(|leaf| leaf.touches(buffer)) {
                if self.check_regular(leaf).is_err() {
                    refuse!(
                        "iterations of loop `{name}` may touch the same element of buffer `{}`, which one of them writes",
                        buffer.name
                    );
                }
                if !leaf.writes(buffer) {
                    continue;
                }
                self.check_own_elements(leaf)?;
                // Iterations that only repeat a store, of a value that does not change meanwhile, do no harm.
                let is_repeated = inside.iter().all(|other| {
                    !other.reads(buffer) && leaf.inputs().iter().all(|input| !other.writes(input))
                }) && accesses
                    .writes()
                    .filter(|write| write.buffer == *buffer)
                    .count()
                    == 1;
                if !is_repeated
                    && !self.distinguishes(site, leaf).contains(&found.var)
                    && !is_private(site, &inside, buffer)
                {
                    refuse!(
                        "several iterations of loop `{name}` have {} write the same element of buffer `{}`",
                        leaf.describe(),
                        buffer.name
                    );
                }
            }
        }
        Ok(())
    }

    /// Checks again each loop around the block `name` that is not serial, in a body that is about to be taken.
    pub(super) fn check_kinds_around(&self, body: &Stmt, name: &str) -> Result<()> {
        let Some((site, _)) = Site::of_block(body, name) else {
            return Ok(());
        };
        for (at, stmt) in site.path().iter().enumerate() {
            if let Some(found) = stmt
                .as_loop()
                .filter(|found| !matches!(found.kind, LoopKind::Serial | LoopKind::Unrolled))
            {
                self.check_parallel(&site.prefix(at + 1), found)?;
            }
        }
        Ok(())
    }

    /// The variables of the loop at `site`, and of those inside, whose values never give one instance of a block twice.
    pub(super) fn distinguishes(&self, site: &Site, leaf: &Leaf) -> Vec<Var> {
        let Some(block) = leaf.block() else {
            return Vec::new();
        };
        let loops: Vec<&Loop> = site
            .stmt()
            .as_loop()
            .into_iter()
            .chain(leaf.site.loops_below(site))
            .collect();
        let values: Vec<Expr> = block.iters.iter().map(|iter| iter.value.clone()).collect();
        determined(
            &mut self.analyzer(site),
            &values,
            &ranges_of(&loops),
            block.predicate.as_slice(),
        )
    }

    /// Checks that a chain of loops, of which `site` is the first, may be nested in the order `new`.
    pub(super) fn check_reorder(&self, site: &Site, old: &[&Loop], new: &[&Loop]) -> Result<()> {
        let keeps_order = |test: &dyn Fn(&Loop) -> bool| {
            let order = |loops: &[&Loop]| -> Vec<Var> {
                loops
                    .iter()
                    .filter(|found| !found.extent.is_int(1) && test(found))
                    .map(|found| found.var.clone())
                    .collect()
            };
            order(old) == order(new)
        };
        if keeps_order(&|_| true) {
            return Ok(());
        }
        let Some(first) = old.first() else {
            return Ok(());
        };
        let accesses = Schedule::transparent_accesses(site, first)?;
        let inside = leaves(site);
        for buffer in distinct(accesses.writes()) {
            let separating = self.separating(site, &accesses, buffer);
            if keeps_order(&|found| !separating.contains(&found.var)) {
                continue;
            }
            for leaf in inside.iter().filter(|leaf| leaf.touches(buffer)) {
                let (Some(block), Ok(_)) = (leaf.block(), self.check_regular(leaf)) else {
                    refuse!(
                        "the new order would change the order in which {} touches an element of buffer `{}`",
                        leaf.describe(),
                        buffer.name
                    );
                };
                if !leaf.writes(buffer) {
                    continue;
                }
                self.check_own_elements(leaf)?;
                let accumulates = old.iter().any(|found| reduces_over(block, found))
                    || !starts_afresh(&inside, buffer);
                let distinguished = if accumulates {
                    self.distinguishes(site, leaf)
                } else {
                    Vec::new()
                };
                if accumulates
                    && !keeps_order(&|found| {
                        !distinguished.contains(&found.var) || reduces_over(block, found)
                    })
                {
                    if let Some(found) =
                        old.iter().find(|found| !distinguished.contains(&found.var))
                    {
                        refuse!(
                            "block `{}` accumulates into buffer `{}`, and loop `{}` runs its instances more than once",
                            block.name,
                            buffer.name,
                            found.var.name()
                        );
                    }
                    self.check_reduction_order(leaf, block, old, keeps_order)?;
                }
            }
        }
        Ok(())
    }

    /// Checks that the steps of a reduction may run in any order of `loops`.
    fn check_reduction_order(
        &self,
        leaf: &Leaf,
        block: &Block,
        loops: &[&Loop],
        keeps_order: impl Fn(&dyn Fn(&Loop) -> bool) -> bool,
    ) -> Result<()> {
        // A blockized reduction has its update in the innermost block.
        let mut innermost = block;
        block
            .body
            .walk(&mut |stmt| innermost = stmt.as_block().unwrap_or(innermost));
        Update::of(innermost)?;
        if block.init.is_none() {
            return Ok(());
        }
        // The digits of a fused loop that was split again count up only while its parts keep their order.
        let mut wholes = Vec::new();
        for iter in block
            .iters
            .iter()
            .filter(|iter| iter.kind == IterKind::Reduce)
        {
            iter.value.walk(&mut |part| {
                let digit = part
                    .as_binary(BinaryOp::FloorMod)
                    .or(part.as_binary(BinaryOp::FloorDiv));
                wholes.extend(digit.map(|(whole, _)| whole));
            });
        }
        let is_mixed = |whole: &Expr| {
            loops
                .iter()
                .any(|found| whole.uses(&found.var) && binds(block, found, IterKind::Spatial))
        };
        if let Some(whole) = wholes
            .iter()
            .find(|whole| is_mixed(whole) && !keeps_order(&|found| whole.uses(&found.var)))
        {
            refuse!(
                "`{whole}` counts both spatial and reduction iterators of block `{}`, so in another order the init might not come first",
                block.name
            );
        }
        check_init_first(&self.analyzer(&leaf.site), &leaf.site.loops(), block)
    }
}

/// Checks that a reduction starts in the first iteration of each of its loops.
pub(super) fn check_init_first(analyzer: &Analyzer, loops: &[&Loop], block: &Block) -> Result<()> {
    for iter in block
        .iters
        .iter()
        .filter(|iter| iter.kind == IterKind::Reduce)
    {
        let first = loops.iter().rev().fold(iter.value.clone(), |value, found| {
            value.substitute(&found.var, &found.min)
        });
        if !analyzer.can_prove_equal(&first, &iter.domain.min) {
            refuse!(
                "reduction iterator `{}` of block `{}` does not start where its loops do",
                iter.var.name(),
                block.name
            );
        }
    }
    Ok(())
}

/// Whether the first of `leaves` to touch `buffer` does not depend on what it held.
fn starts_afresh(leaves: &[Leaf], buffer: &Buffer) -> bool {
    let mut users = leaves.iter().filter(|leaf| leaf.touches(buffer));
    users.next().is_some_and(|first| {
        !first.reads(buffer) || first.block().is_some_and(|block| block.init.is_some())
    })
}

/// Whether each iteration of the loop could have a copy of `buffer` to itself.
fn is_private(site: &Site, inside: &[Leaf], buffer: &Buffer) -> bool {
    let scope = site.scope();
    scope
        .stmt()
        .as_block()
        .is_some_and(|block| block.allocs.contains(buffer))
        && starts_afresh(inside, buffer)
        && leaves(&scope)
            .iter()
            .all(|leaf| !leaf.touches(buffer) || site.contains(&leaf.site))
}

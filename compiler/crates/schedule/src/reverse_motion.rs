//! Moving a block under a loop of its producers.

use super::dependence::{binds, check_init_first, reduces_over};
use super::instances::determined;
use super::motion::{LAST, Move, solve};
use super::reduction::Update;
use super::scope::Leaf;
use super::state::{python_bool, refuse};
use super::tile::Tile;
use super::tree::{predicate, ranges_of};
use super::{BlockRef, LoopRef, Schedule};
use tirlab_arith::Access;
use tirlab_ir::Map;
use tirlab_ir::tir::{Block, Buffer, Expr, IterKind, Loop, Range, Var};
use tirlab_source::Result;

/// What one iteration of the target loop makes of one buffer that the moved block reads.
struct Supply {
    buffer: Buffer,
    tile: Tile,
    /// For each axis, the one index at which an instance reads it, if there is just one.
    indices: Vec<Option<Expr>>,
    /// For the axes that could not be solved for an iterator, that the index lies in the tile.
    conditions: Vec<Expr>,
}

/// Which instances of the moved block run in one iteration of the target loop.
#[derive(Default)]
struct Narrowing {
    ranges: Map<Var, Range>,
    /// The first buffer of which an iteration makes only a part.
    partial: Option<Buffer>,
    /// Whether each iteration tries every instance, and runs those whose element it made.
    searches: bool,
}

impl Supply {
    /// Adds what keeps the `moved` block from reading outside the tile, unless `guards` imply it.
    fn add_guards(&self, plan: &mut Move, moved: &Block, guards: &mut Vec<Expr>) -> Result<()> {
        let in_loops = |index: &Expr| {
            moved.iters.iter().fold(index.clone(), |index, iter| {
                index.substitute(&iter.var, &iter.value)
            })
        };
        // Where the block reads at several indices, the tile must have the whole axis.
        let (mut point, mut anywhere) = (Vec::new(), Vec::new());
        for (index, extent) in self.indices.iter().zip(&self.buffer.shape) {
            let var = Var::new("index", extent.dtype());
            plan.analyzer
                .bind_range(&var, &Range::up_to(extent.clone()));
            point.push(index.as_ref().map_or_else(|| var.expr(), in_loops));
            anywhere.push(var);
        }
        for guard in self
            .conditions
            .iter()
            .map(in_loops)
            .chain(self.tile.guards_at(&point))
        {
            let known = Expr::all(guards.clone());
            if plan
                .analyzer
                .with_assumption(&known, |analyzer| analyzer.can_prove(&guard))
            {
                continue;
            }
            if anywhere.iter().any(|var| guard.uses(var)) {
                refuse!(
                    "one iteration of loop `{}` leaves out a part of buffer `{}` that block `{}` may read",
                    plan.target.var.name(),
                    self.buffer.name,
                    plan.block.name
                );
            }
            guards.push(plan.analyzer.simplify(&guard));
        }
        Ok(())
    }
}

impl Schedule {
    /// Moves a block under a loop of its producers, where it consumes what one iteration made.
    pub fn reverse_compute_at(
        &mut self,
        block: BlockRef,
        target: LoopRef,
        preserve_unit_loops: bool,
    ) -> Result<()> {
        self.reverse_compute_at_index(block, target, preserve_unit_loops, LAST)
    }

    pub(super) fn reverse_compute_at_index(
        &mut self,
        block: BlockRef,
        target: LoopRef,
        preserve_unit_loops: bool,
        index: i64,
    ) -> Result<()> {
        let mut plan = self.plan_move(block, target)?;
        let mut narrowing = Narrowing::default();
        let mut supplies = Vec::new();
        for buffer in plan.scope.leaf().inputs() {
            let writer = plan.scope.before().iter().rfind(|leaf| leaf.writes(buffer));
            if let Some(writer) = writer.filter(|writer| plan.site.contains(&writer.site)) {
                supplies.push(self.supply(&plan, writer, buffer, &mut narrowing)?);
            }
        }
        if supplies.is_empty() {
            refuse!(
                "block `{}` has no producer inside loop `{}`",
                plan.block.name,
                plan.target.var.name()
            );
        }
        let (loops, mut moved) = plan.nest(&narrowing.ranges, preserve_unit_loops);
        let mut guards: Vec<Expr> = moved.predicate.iter().cloned().collect();
        for supply in supplies {
            supply.add_guards(&mut plan, &moved, &mut guards)?;
        }
        moved.predicate = predicate(guards);
        plan.check_inputs_finished(&moved)?;
        self.check_partial_reduction(&mut plan, &loops, &moved)?;
        self.finish_move(&plan, &loops, moved, index)?;
        let preserve = python_bool(preserve_unit_loops);
        self.record(format_args!(
            "reverse_compute_at(block={block}, loop={target}, preserve_unit_loops={preserve}, index={index})"
        ));
        Ok(())
    }

    /// Narrows the moved block to the instances that read what `writer` makes of `buffer` in one iteration.
    fn supply(
        &self,
        plan: &Move,
        writer: &Leaf,
        buffer: &Buffer,
        narrowing: &mut Narrowing,
    ) -> Result<Supply> {
        let (name, loop_name, analyzer) =
            (&plan.block.name, plan.target.var.name(), &plan.analyzer);
        let tile = self.produced(plan, writer, buffer)?;
        let reads = plan.scope.leaf().accesses.reads();
        let reads: Vec<&Access> = reads.filter(|read| read.buffer == *buffer).collect();
        let is_spatial = |index: &Expr| {
            plan.block
                .iters
                .iter()
                .all(|iter| iter.kind == IterKind::Spatial || !index.uses(&iter.var))
        };
        let (mut indices, mut conditions) = (Vec::new(), Vec::new());
        for (axis, range) in tile.ranges.iter().enumerate() {
            let index = self.sole_index(plan, writer, &reads, axis);
            indices.push(index.clone());
            if analyzer.can_prove_within(&Range::up_to(buffer.shape[axis].clone()), range) {
                continue;
            }
            let is_first = narrowing.partial.get_or_insert_with(|| buffer.clone()) == buffer;
            let solved = index
                .as_ref()
                .and_then(|index| solve(analyzer, &plan.block, index, range));
            match (
                solved.map(|(var, solved)| (var, analyzer.simplify_range(&solved))),
                index,
            ) {
                (Some((var, solved)), _)
                    if narrowing.ranges.get(&var).is_none_or(|old| *old == solved) =>
                {
                    narrowing.ranges.insert(var, solved);
                }
                (_, Some(index)) if is_spatial(&index) && is_first => {
                    conditions.extend([range.min.clone().le(&index), index.lt(range.end())]);
                    narrowing.searches = true;
                }
                _ => refuse!(
                    "one iteration of loop `{loop_name}` makes only a part of axis {axis} of buffer `{}`, so each instance of block `{name}` must always read that axis at one index",
                    buffer.name
                ),
            }
            if !is_first && narrowing.searches {
                refuse!(
                    "block `{name}` reads parts of two buffers, which one iteration of loop `{loop_name}` need not make together"
                );
            }
        }
        Ok(Supply {
            buffer: buffer.clone(),
            tile,
            indices,
            conditions,
        })
    }

    /// The index at which each instance of the block reads `axis`, if there is just one and `writer` makes that element.
    fn sole_index(
        &self,
        plan: &Move,
        writer: &Leaf,
        reads: &[&Access],
        axis: usize,
    ) -> Option<Expr> {
        let first = reads.first()?;
        let index = first.indices[axis]
            .clone()
            .filter(|index| index.is_pure() && !index.dtype().is_vector())?;
        let is_sole = reads
            .iter()
            .all(|read| read.indices[axis] == first.indices[axis])
            && first.loops.iter().all(|(var, _)| !index.uses(var));
        let is_made = || {
            reads
                .iter()
                .any(|read| read.guards.is_empty() && !read.is_uncertain)
                || self
                    .analyzer(&plan.scope.leaf().site)
                    .can_prove_in_range(&index, &first.buffer.shape[axis])
                    && self.fills(writer, &first.buffer)
        };
        (is_sole && is_made()).then_some(index)
    }

    /// What `writer` makes of `buffer` in one iteration of the target loop.
    fn produced(&self, plan: &Move, writer: &Leaf, buffer: &Buffer) -> Result<Tile> {
        self.check_regular(writer)?;
        let mut analyzer = plan.analyzer.clone();
        let writes = writer.accesses_below(&plan.site, buffer);
        let last = writes.iter().rfind(|access| access.is_write);
        let write = writer.typical_write(buffer).and(last);
        let Some(tile) = write.and_then(|write| {
            Tile::of(&mut analyzer, write)
                .or_else(|| Tile::by_inverse(&mut analyzer, write, &ranges_of(&plan.site.loops())))
        }) else {
            refuse!(
                "what {} writes of buffer `{}` in one iteration of loop `{}` cannot be told exactly",
                writer.describe(),
                buffer.name,
                plan.target.var.name()
            );
        };
        // A temporary has no other elements that could be read.
        let is_only_source = plan.scope.owns(buffer)
            && plan
                .scope
                .before()
                .iter()
                .filter(|leaf| leaf.writes(buffer))
                .count()
                == 1;
        if !is_only_source && !self.fills(writer, buffer) {
            refuse!(
                "{} does not write all of buffer `{}`, so its consumer would miss the rest",
                writer.describe(),
                buffer.name
            );
        }
        Ok(tile)
    }

    /// A reduction that is spread over the producer's loops must see each step once, the first one first.
    fn check_partial_reduction(
        &self,
        plan: &mut Move,
        loops: &[Loop],
        moved: &Block,
    ) -> Result<()> {
        let outer = plan.site.loops();
        // Loops further out may repeat the whole reduction.
        let Some(first) = outer.iter().position(|found| reduces_over(moved, found)) else {
            return Ok(());
        };
        let outer = &outer[first..];
        let all: Vec<&Loop> = outer.iter().copied().chain(loops).collect();
        let values: Vec<Expr> = moved.iters.iter().map(|iter| iter.value.clone()).collect();
        let distinct = determined(
            &mut plan.analyzer,
            &values,
            &ranges_of(&all),
            moved.predicate.as_slice(),
        );
        if let Some(found) = outer.iter().find(|found| !distinct.contains(&found.var)) {
            refuse!(
                "loop `{}` would repeat steps of the reduction in block `{}`",
                found.var.name(),
                moved.name
            );
        }
        // With one such loop, the steps for each output still come in order.
        let stepping: Vec<_> = outer
            .iter()
            .filter(|found| reduces_over(moved, found))
            .collect();
        if let Some(found) = stepping
            .iter()
            .find(|found| stepping.len() > 1 && binds(moved, found, IterKind::Spatial))
        {
            refuse!(
                "loop `{}` would mix spatial and reduction iterators of block `{}`",
                found.var.name(),
                moved.name
            );
        }
        check_init_first(
            &plan.analyzer,
            &[plan.site.loops(), loops.iter().collect()].concat(),
            moved,
        )?;
        Update::of(moved).map(drop)
    }
}

impl Move {
    /// An input that a loop is still reducing is only right in its last iteration, so another
    /// producer must not have that loop choose among the block's instances.
    fn check_inputs_finished(&self, moved: &Block) -> Result<()> {
        for (at, stmt) in self.site.path().iter().enumerate() {
            let Some(found) = stmt.as_loop() else {
                continue;
            };
            let site = self.site.prefix(at + 1);
            let inside = |leaf: &&Leaf| site.contains(&leaf.site);
            let producers: Vec<&Block> = self
                .scope
                .producers()
                .into_iter()
                .filter(inside)
                .filter_map(Leaf::block)
                .collect();
            let is_chosen_by = |block: &&Block| binds(block, found, IterKind::Spatial);
            let is_reduced = self
                .scope
                .before()
                .iter()
                .filter(inside)
                .filter_map(Leaf::block)
                .any(|block| reduces_over(block, found));
            let chooses = moved
                .iters
                .iter()
                .map(|iter| &iter.value)
                .chain(&moved.predicate)
                .any(|expr| expr.uses(&found.var));
            if is_reduced
                && chooses
                && producers.len() > 1
                && producers.iter().any(is_chosen_by)
                && let Some(early) = producers
                    .iter()
                    .find(|block| reduces_over(block, found) || !is_chosen_by(block))
            {
                refuse!(
                    "block `{}` would read what block `{}` makes before loop `{}` has finished it",
                    moved.name,
                    early.name,
                    found.var.name()
                );
            }
        }
        Ok(())
    }
}

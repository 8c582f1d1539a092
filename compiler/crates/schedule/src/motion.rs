//! Moving a block under a loop, and `compute_at`, which does so for a producer.

use super::instances::uses_any;
use super::scope::{Leaf, Scope};
use super::state::{python_bool, refuse};
use super::tree::{Site, body_of, new_loop, predicate, ranges_of, wrapped};
use super::{BlockRef, LoopRef, Schedule};
use tirlab_arith::{Access, Analyzer};
use tirlab_ir::Map;
use tirlab_ir::tir::{BinaryOp, Block, Expr, Loop, Range, Stmt, StmtKind, Var};
use tirlab_source::Result;

/// TVM's `index` argument for the last position that is allowed, and for the first.
pub(super) const LAST: i64 = -1;
const FIRST: i64 = -2;

/// A block, and the loop that it is to go under.
pub(super) struct Move {
    pub(super) scope: Scope,
    pub(super) block: Block,
    pub(super) site: Site,
    pub(super) target: Loop,
    pub(super) analyzer: Analyzer,
}

/// The iterator that `index` follows, and the range of it that takes `index` through `range`.
pub(super) fn solve(
    analyzer: &Analyzer,
    block: &Block,
    index: &Expr,
    range: &Range,
) -> Option<(Var, Range)> {
    let mut used = block.iters.iter().filter(|iter| index.uses(&iter.var));
    let (var, None) = (&used.next()?.var, used.next()) else {
        return None;
    };
    if let Some((dividend, divisor)) = index.as_binary(BinaryOp::FloorDiv) {
        divisor.as_int().filter(|divisor| *divisor > 0)?;
        return solve(
            analyzer,
            block,
            dividend,
            &Range {
                min: &range.min * divisor,
                extent: &range.extent * divisor,
            },
        );
    }
    let (step, offset) = analyzer.linear(index, var)?;
    let min = match step.as_int()? {
        1 => &range.min - offset,
        -1 => offset - range.end() + 1,
        _ => return None,
    };
    Some((
        var.clone(),
        Range {
            min,
            extent: range.extent.clone(),
        },
    ))
}

impl Move {
    fn position(&self, index: i64) -> Result<usize> {
        let positions = |leaves: Vec<&Leaf>| {
            leaves
                .iter()
                .filter_map(|leaf| self.site.position_of(&leaf.site))
                .collect::<Vec<_>>()
        };
        let first = positions(self.scope.producers())
            .into_iter()
            .max()
            .map_or(0, |last| last + 1);
        let last = positions(self.scope.consumers())
            .into_iter()
            .min()
            .unwrap_or(body_of(self.site.stmt()).as_slice().len());
        if first > last {
            refuse!(
                "no place in loop `{}` is after the producers of block `{}` and before its consumers",
                self.target.var.name(),
                self.block.name
            );
        }
        match index {
            LAST => Ok(last),
            FIRST => Ok(first),
            _ => match usize::try_from(index) {
                Ok(index) if (first..=last).contains(&index) => Ok(index),
                _ => {
                    refuse!("the index must be -1, -2 or from {first} to {last}, but it is {index}")
                }
            },
        }
    }

    /// Loops that take each iterator through its range, or its whole domain, and the block bound to them.
    pub(super) fn nest(
        &mut self,
        ranges: &Map<Var, Range>,
        preserve_unit_loops: bool,
    ) -> (Vec<Loop>, Block) {
        let (mut loops, mut guards, mut block) = (Vec::new(), Vec::new(), self.block.clone());
        for iter in &mut block.iters {
            let analyzer = &mut self.analyzer;
            let mut range = ranges.get(&iter.var).map_or_else(
                || iter.domain.clone(),
                |range| analyzer.simplify_range(range),
            );
            let (min, end) = (
                range.min.clone().max(&iter.domain.min),
                range.end().min(iter.domain.end()),
            );
            let clipped = analyzer.simplify_range(&Range {
                extent: end - &min,
                min,
            });
            if clipped.min.as_int().is_some() && clipped.extent.as_int().is_some() {
                range = clipped;
            } else if analyzer.can_prove_within(&iter.domain, &range) {
                range = iter.domain.clone();
            }
            let dtype = iter.var.dtype();
            iter.value = range.min.cast(dtype);
            if preserve_unit_loops || !range.extent.is_int(1) {
                let found = new_loop(format!("ax{}", loops.len()), &range.extent.cast(dtype));
                analyzer.bind_range(&found.var, &found.range());
                iter.value = (&iter.value + found.var.expr()).cast(dtype);
                loops.push(found);
            }
            guards.extend([
                iter.domain.min.clone().le(&iter.value),
                iter.value.clone().lt(iter.domain.end()),
            ]);
        }
        guards.retain(|guard| !self.analyzer.can_prove(guard));
        block.predicate = predicate(guards);
        (loops, block)
    }
}

impl Schedule {
    pub(super) fn plan_move(&self, block: BlockRef, target: LoopRef) -> Result<Move> {
        let ((old, block), (site, target)) = (self.block_site(block)?, self.loop_site(target)?);
        let scope = Scope::around(&old, &block)?;
        if site.contains(&old) {
            refuse!(
                "block `{}` already is inside loop `{}`",
                block.name,
                target.var.name()
            );
        }
        if !site.scope().stmt().same(scope.site.stmt())
            || !scope.leaves.iter().any(|leaf| site.contains(&leaf.site))
        {
            refuse!(
                "block `{}` and loop `{}` must be directly inside the same block",
                block.name,
                target.var.name()
            );
        }
        scope.check_self_contained(self)?;
        Ok(Move {
            analyzer: self.analyzer(&site),
            scope,
            block,
            site,
            target,
        })
    }

    pub(super) fn finish_move(
        &mut self,
        plan: &Move,
        loops: &[Loop],
        block: Block,
        index: i64,
    ) -> Result<()> {
        let position = plan.position(index)?;
        let old = plan.scope.leaf().site.clone();
        let nest = wrapped(loops.iter(), old.stmt().with_kind(StmtKind::Block(block)));
        // The old nest is not in the target loop, so taking it out leaves the positions there as they were.
        let emptied = old.own_nest().replaced(Stmt::nop());
        let Some((site, _)) = Site::of_loop(&emptied, &plan.target.var) else {
            refuse!("the loop holds nothing but the block")
        };
        let body = site.inserted(position, nest);
        self.check_flow(&body, &plan.block.name)?;
        self.check_kinds_around(&body, &plan.block.name)?;
        self.commit(body)
    }

    /// Moves a block under a loop of its consumers, where it computes what one iteration needs.
    pub fn compute_at(
        &mut self,
        block: BlockRef,
        target: LoopRef,
        preserve_unit_loops: bool,
    ) -> Result<()> {
        self.compute_at_index(block, target, preserve_unit_loops, LAST)
    }

    pub(super) fn compute_at_index(
        &mut self,
        block: BlockRef,
        target: LoopRef,
        preserve_unit_loops: bool,
        index: i64,
    ) -> Result<()> {
        let mut plan = self.plan_move(block, target)?;
        let (leaf, consumers) = (plan.scope.leaf(), plan.scope.consumers());
        let (name, loop_name) = (&plan.block.name, plan.target.var.name());
        for buffer in leaf.outputs() {
            plan.scope
                .check_owns(buffer, &format!("block `{name}` must compute all of it"))?;
        }
        if let Some(outside) = consumers
            .iter()
            .find(|consumer| !plan.site.contains(&consumer.site))
        {
            refuse!(
                "every consumer of block `{name}` must be inside loop `{loop_name}`, but {} is not",
                outside.describe()
            );
        }
        if consumers.is_empty() {
            refuse!("block `{name}` has no consumer inside loop `{loop_name}`");
        }
        let mut needs = Vec::new();
        for buffer in leaf.outputs() {
            if consumers
                .iter()
                .any(|consumer| consumer.accesses.escaped.contains(&buffer.data))
            {
                refuse!(
                    "buffer `{}` is read through a pointer, so what is needed of it is not known",
                    buffer.name
                );
            }
            let reads = consumers
                .iter()
                .flat_map(|consumer| consumer.accesses_below(&plan.site, buffer));
            let union = |all: Vec<Range>, one: Vec<Range>| {
                all.iter()
                    .zip(&one)
                    .map(|(a, b)| plan.analyzer.union(a, b))
                    .collect()
            };
            // A buffer that threads share must hold what all of them need.
            let mut sharing = plan.site.loops();
            sharing.retain(|found| found.kind.shares(buffer));
            let needed = reads
                .map(|read| read.region(&plan.analyzer, &ranges_of(&sharing)))
                .reduce(union);
            let write = leaf.typical_write(buffer);
            needs.extend(needed.map(|needed| {
                write
                    .map(|write| needed_ranges(&plan, write, &needed))
                    .unwrap_or_default()
            }));
        }
        let ranges = needs.into_iter().reduce(|all, one| {
            all.into_iter()
                .filter_map(|(var, range)| {
                    Some((var.clone(), plan.analyzer.union(&range, one.get(&var)?)))
                })
                .collect()
        });
        let (loops, moved) = plan.nest(&ranges.unwrap_or_default(), preserve_unit_loops);
        self.finish_move(&plan, &loops, moved, index)?;
        let preserve = python_bool(preserve_unit_loops);
        self.record(format_args!(
            "compute_at(block={block}, loop={target}, preserve_unit_loops={preserve}, index={index})"
        ));
        Ok(())
    }
}

/// The ranges of a producer's iterators that write `needed`. One that is left out runs over its whole domain.
fn needed_ranges(plan: &Move, write: &Access, needed: &[Range]) -> Map<Var, Range> {
    let mut ranges = Map::default();
    for (index, needed) in write.indices.iter().zip(needed) {
        let Some(index) = index else { continue };
        let solved = match plan.analyzer.cover(index, &write.loops) {
            Some(own) if own.extent.is_int(1) => {
                // The block's own loops mean nothing outside it.
                let index = if uses_any(index, &write.loops) {
                    &own.min
                } else {
                    index
                };
                solve(&plan.analyzer, &plan.block, index, needed)
            }
            // A blockized producer writes a tile for each value of its iterator.
            Some(own) => own.extent.as_int().and_then(|size| {
                let (first, last) = (&needed.min / size, (needed.end() - 1) / size);
                let tile = plan.analyzer.simplify(&(&own.min / size));
                let is_aligned = plan.analyzer.simplify(&(&own.min % size)).is_int(0);
                solve(
                    &plan.analyzer,
                    &plan.block,
                    &tile,
                    &Range {
                        extent: last - &first + 1,
                        min: first,
                    },
                )
                .filter(|_| is_aligned)
            }),
            None => None,
        };
        if let Some((var, range)) = solved {
            ranges.entry(var).or_insert(range);
        }
    }
    ranges
}

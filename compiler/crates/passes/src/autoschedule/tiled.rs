//! Nests around a register tile: matrix products, convolutions, pooling, sums down columns.
//!
//! ```text
//! for batch, block of panels:         parallel; an operand that is not packed yet is packed here
//!   for rows, tile of rows:
//!     for panel in the block:
//!       accumulators = init
//!       for each reduce axis:  accumulators += operands     unrolled and vectorized
//!       output = epilogue(accumulators)
//! ```
//!
//! A block of panels stays in the second-level cache while every row passes over it. The reduction is never
//! cut, so the accumulators leave their registers only through the epilogue.

use std::ops::RangeInclusive;

use super::loops::{Piece, TASKS, count, is_cheap, unexpected};
use super::streams::Wish;
use super::tile::{Tile, Walk, panel_dimensions, reduce_order};
use super::{Plan, Scheduler};
use crate::fuse::{Access, Axis, Stage, likely_bytes};
use tirlab_ir::tir::Buffer;
use tirlab_schedule::{BlockRef, BufferIndex, IndexMap};
use tirlab_source::Result;

/// A reduce loop this short costs more to enter than to run.
const MAX_UNROLLED_DEPTH: i64 = 4;
/// Operations in an epilogue that is still repeated for each row of the tile.
const MAX_UNROLLED_EPILOGUE: usize = 12;
/// Multiply-adds that take about as long as one elementwise operation through memory.
const OPERATIONS_PER_ELEMENT: i64 = 8;
/// Bytes of new weights for each step of a tile. Below, waits are too rare to matter; above, the hardware keeps up.
const PREFETCHED_PACE: RangeInclusive<i64> = 1..=48;

/// The tiled stage that `last` is, or that `last` is the epilogue of.
pub(super) fn anchor_of(plan: &Plan, last: usize) -> Option<usize> {
    let stage = &plan.stages[last];
    if stage.is_reduction() {
        return plan.tiles[last].as_ref().map(|_| last);
    }
    plan.own_producers(last)
        .filter(|at| plan.tiles[*at].is_some())
        .find(|at| {
            let mut reads = stage.reads_of(&plan.stages[*at].output.buffer);
            // The epilogue's other operands must be complete before the first tile.
            let waits =
                (at + 1..last).any(|other| plan.consumers(other).any(|consumer| consumer == last));
            reads.next().is_some_and(|read| stage.is_one_to_one(read))
                && reads.next().is_none()
                && !waits
        })
}

impl Scheduler {
    /// Gives the stages that it scheduled.
    pub(super) fn tiled(&mut self, plan: &Plan, anchor: usize, last: usize) -> Result<Vec<usize>> {
        let stage = &plan.stages[anchor];
        let tile = plan.tiles[anchor]
            .as_ref()
            .ok_or_else(|| unexpected("an anchor has no tile"))?;
        let panel = tile.panel.map(|at| &stage.reads[at]);
        let mut covered = vec![anchor];
        // A producer can only follow its consumer into a strip.
        if let Some(strips) = self
            .within
            .clone()
            .filter(|strips| last != anchor && strips.holds(last))
        {
            self.attach(&plan.stages[last], strips.each_strip())?;
        }
        let (block, loops) = self.own_loops(stage)?;
        let pack = match panel.filter(|_| tile.packs) {
            Some(read) => {
                let buffers =
                    (0..).map_while(|index| self.sch.buffer(block, BufferIndex::Read(index)).ok());
                let index = buffers.take_while(|buffer| *buffer != read.buffer).count();
                Some(self.sch.cache_read_for(block, index, "global", &[block])?)
            }
            None => None,
        };
        // A long epilogue is compiled once, not once for each row, and so reads the tile from memory.
        let consumer = (last != anchor).then(|| &plan.stages[last]);
        let is_long = consumer.is_some_and(|consumer| {
            tile.row_axis.is_some() && !is_cheap(&consumer.value, MAX_UNROLLED_EPILOGUE)
        });
        let mut epilogues = Vec::new();
        if consumer.is_none() || is_long {
            epilogues.push((self.sch.cache_write(block, 0, "local")?, None));
        }
        if let Some(consumer) = consumer {
            epilogues.push((self.sch.get_block(&consumer.name)?, Some(consumer)));
        }

        let is_tiled = |at: usize| at == tile.vector_axis || Some(at) == tile.row_axis;
        let others = (0..loops.len()).filter(|at| !stage.axes[*at].is_reduce && !is_tiled(*at));
        let (batch, repeated): (Vec<usize>, Vec<usize>) = others.partition(|at| {
            stage.axes[*at].is_unit() || panel.is_some_and(|read| read.uses(&stage.axes[*at]))
        });
        let pieces = |axes: &[usize]| axes.iter().map(|at| loops[*at]).collect::<Vec<Piece>>();
        let (mut outer, mut middle) = (pieces(&batch), pieces(&repeated));
        let (panels, vector) = self.split(loops[tile.vector_axis], tile.width)?;
        let per_block = self.panels_per_block(stage, tile, &outer, panels);
        let is_one_block = panels.extent == Some(per_block);
        let (blocks, panels) = match per_block {
            _ if is_one_block => (None, Some(panels)),
            1 => (Some(panels), None),
            _ => self
                .split(panels, per_block)
                .map(|(blocks, panels)| (Some(blocks), Some(panels)))?,
        };
        outer.extend(blocks);

        // With no panel to keep, the cache holds a band of the padded input in place of one.
        let padding = plan.own_producers(anchor).find(|at| {
            let source = &plan.stages[*at];
            let is_streamed = stage
                .reads_of(&source.output.buffer)
                .all(|read| stage.spatial_axes().all(|a| read.uses(a)));
            !source.is_reduction()
                && is_streamed
                && stage.is_windowed()
                && pack.is_none()
                && anchor_of(plan, *at).is_none()
        });
        let mut band = None;
        if let Some(source) = padding
            .map(|at| &plan.stages[at])
            .filter(|_| is_one_block && self.within.is_none())
        {
            band = self.cut_bands(stage, source, &repeated, &mut outer, &mut middle)?;
        }
        let mut inside = Vec::new();
        if let Some(at) = tile.row_axis {
            let (tiles, rows) = self.split(loops[at], tile.rows)?;
            middle.push(tiles);
            inside.push(rows);
        }
        middle.extend(panels);
        let reduce = pieces(&reduce_order(stage, tile));
        self.reorder(&[&outer[..], &middle, &reduce, &inside, &[vector]].concat())?;

        let each_tile = middle
            .last()
            .or(outer.last())
            .ok_or_else(|| unexpected("no loop is around a tile"))?;
        epilogues.iter().try_for_each(|(block, _)| {
            self.sch.reverse_compute_at(*block, each_tile.handle, true)
        })?;
        let packs_inside = match &self.within {
            Some(strips) => strips.packs_at,
            None => outer
                .last()
                .copied()
                .filter(|_| self.has_enough_tasks(stage, &outer)),
        };
        if let (Some(pack), Some(read)) = (pack, panel) {
            // Packing stands outside the strips, where it may have threads of its own.
            let strips = self.within.take();
            let packed = self.pack(stage, tile, read, pack, packs_inside);
            self.within = strips;
            packed?;
        }
        if let (Some(band), Some(at)) = (band, padding) {
            let source = &plan.stages[at];
            let loops = self.attach_nest(source, band)?;
            self.shape_inner(source, &loops)?;
            covered.push(at);
        }
        for (block, consumer) in epilogues {
            self.shape_epilogue(stage, tile, block, consumer, consumer.is_none() || !is_long)?;
        }

        let vector_dimension = stage.output.dimension_of(&stage.axes[tile.vector_axis]);
        if let Some(dimension) = vector_dimension
            .filter(|_| Walk::of(&stage.output, &stage.axes[tile.vector_axis]) != Walk::Contiguous)
        {
            let map = IndexMap::new(stage.output.indices.len(), |indices| {
                [
                    &indices[..dimension],
                    &indices[dimension + 1..],
                    &indices[dimension..=dimension],
                ]
                .concat()
            });
            self.sch
                .transform_layout(block, BufferIndex::Write(0), &map)?;
        }
        let innermost = reduce.iter().rfind(|piece| !piece.is_unit());
        let short = innermost.filter(|piece| {
            piece
                .extent
                .is_some_and(|extent| extent <= MAX_UNROLLED_DEPTH)
        });
        short
            .into_iter()
            .chain(&inside)
            .try_for_each(|piece| self.sch.unroll(piece.handle))?;
        self.sch.vectorize(vector.handle)?;
        self.sch.decompose_reduction(block, reduce[0].handle)?;
        let is_rolled = |piece: &&Piece| {
            !piece.is_unit() && short.is_none_or(|short| short.handle != piece.handle)
        };
        if let Some(step) = reduce
            .iter()
            .rfind(is_rolled)
            .filter(|_| self.within.is_none())
        {
            let rolled: Vec<Piece> = reduce.iter().filter(is_rolled).copied().collect();
            let steps = count(&[&outer[..], &middle, &rolled].concat());
            let weights = panel.filter(|read| {
                matches!(
                    Walk::of(read, &stage.axes[tile.vector_axis]),
                    Walk::Packed(_)
                )
            });
            let wish = weights.and_then(|read| next_block(&read.buffer, count(&outer), steps));
            self.prefetch(*step, wish.as_slice())?;
        }

        if band.is_none() && (pack.is_none() || packs_inside.is_none()) {
            outer.extend(middle);
        }
        self.parallelize(&outer, work(stage))?;
        Ok(covered)
    }

    fn has_enough_tasks(&self, stage: &Stage, outer: &[Piece]) -> bool {
        !self.is_worth_threads(work(stage)) || count(outer) >= TASKS / 2
    }

    /// A divisor of the number of panels, so that no block is ragged.
    fn panels_per_block(&self, stage: &Stage, tile: &Tile, batch: &[Piece], panels: Piece) -> i64 {
        let Some(total) = panels.extent else { return 1 };
        let is_reused = |read: &Access| stage.spatial_axes().any(|axis| !read.uses(axis));
        if !tile.panel.is_some_and(|at| is_reused(&stage.reads[at])) {
            return total;
        }
        let depth = stage
            .reduce_axes()
            .map(Axis::likely_extent)
            .fold(1, i64::saturating_mul);
        let mut most = self.choices.cache_bytes
            / depth
                .saturating_mul(tile.width * stage.output.buffer.dtype.bytes() as i64)
                .max(1);
        if tile.packs
            && self.is_worth_threads(work(stage))
            && total.saturating_mul(count(batch)) >= TASKS / 2
        {
            most = most.min(total.saturating_mul(count(batch)) / (TASKS / 2));
        }
        (1..=most.min(total))
            .rfind(|size| total % size == 0)
            .unwrap_or(1)
    }

    /// Moves to `outer` those loops of `middle` that a band of `source` is computed for, and gives the last.
    fn cut_bands(
        &mut self,
        stage: &Stage,
        source: &Stage,
        axes: &[usize],
        outer: &mut Vec<Piece>,
        middle: &mut Vec<Piece>,
    ) -> Result<Option<Piece>> {
        let mut bytes = likely_bytes(&source.output.buffer) / count(outer).max(1);
        for axis in axes.iter().map(|at| &stage.axes[*at]) {
            bytes /= axis.likely_extent().max(1);
            if stage
                .reads_of(&source.output.buffer)
                .all(|read| read.dimension_of(axis).is_some())
            {
                outer.push(middle.remove(0));
                continue;
            }
            // Neighbouring bands overlap, so each is as tall as the cache allows.
            let extent = axis.likely_extent();
            let most = (self.choices.cache_bytes / bytes.max(1))
                .min(extent / (TASKS / 2 / count(outer).max(1)).max(1))
                .max(2);
            let height = (most / 2 + 1..=most)
                .rfind(|height| extent % height == 0)
                .unwrap_or(most);
            let bands;
            (bands, middle[0]) = self.split(middle[0], height)?;
            outer.push(bands);
            break;
        }
        Ok(outer.last().copied().filter(|_| count(outer) > 1))
    }

    /// Shapes the block that copies `read` into panels, under `at` if that is given.
    fn pack(
        &mut self,
        stage: &Stage,
        tile: &Tile,
        read: &Access,
        pack: BlockRef,
        at: Option<Piece>,
    ) -> Result<()> {
        let axis = &stage.axes[tile.vector_axis];
        if let Some(at) = at {
            self.sch.compute_at(pack, at.handle, true)?;
        }
        let loops = self.moved_loops(pack, read.indices.len())?;
        let (outside, inside) = panel_dimensions(stage, tile, read);
        let column = read
            .dimension_of(axis)
            .ok_or_else(|| unexpected("a panel has no vector dimension"))?;
        let map = IndexMap::new(read.indices.len(), |indices| {
            let pick = |dimensions: &[usize]| {
                dimensions
                    .iter()
                    .map(|at| indices[*at].clone())
                    .collect::<Vec<_>>()
            };
            [
                pick(&outside),
                vec![&indices[column] / tile.width],
                pick(&inside),
                vec![&indices[column] % tile.width],
            ]
            .concat()
        });
        self.sch
            .transform_layout(pack, BufferIndex::Write(0), &map)?;
        let (panels, vector) = self.split(loops[column], tile.width)?;
        let pick =
            |dimensions: &[usize]| dimensions.iter().map(|at| loops[*at]).collect::<Vec<_>>();
        let (mut outer, depth) = (pick(&outside), pick(&inside));
        // Either order reads the source along its rows.
        let order = match Walk::of(read, axis) == Walk::Contiguous && at.is_some() {
            true => [&outer[..], &depth, &[panels, vector]].concat(),
            false => [&outer[..], &[panels], &depth, &[vector]].concat(),
        };
        self.reorder(&order)?;
        self.sch.vectorize(vector.handle)?;
        outer.push(panels);
        self.parallelize(
            &outer,
            if at.is_none() {
                likely_bytes(&read.buffer) / 4
            } else {
                0
            },
        )
    }

    /// Gives the block that empties the accumulators the shape of the tile. `consumer` is `None` for a plain copy.
    fn shape_epilogue(
        &mut self,
        stage: &Stage,
        tile: &Tile,
        block: BlockRef,
        consumer: Option<&Stage>,
        unrolls: bool,
    ) -> Result<()> {
        let loops = self.moved_loops(
            block,
            consumer.map_or(stage.output.indices.len(), |stage| stage.iterators),
        )?;
        let loop_of = |axis: usize| {
            let dimension = stage.output.dimension_of(&stage.axes[axis]);
            let iter = consumer.map_or(dimension, |consumer| {
                let var =
                    consumer.reads_of(&stage.output.buffer).next()?.indices[dimension?].as_var()?;
                Some(consumer.axes[consumer.position(var)?].iter)
            });
            iter.map(|iter| (iter, loops[iter]))
                .ok_or_else(|| unexpected("an epilogue has no loop for an axis of the tile"))
        };
        let (vector_at, vector) = loop_of(tile.vector_axis)?;
        let rows = tile.row_axis.map(loop_of).transpose()?;
        if vector_at + 1 < loops.len() {
            self.reorder(&[&loops[..vector_at], &loops[vector_at + 1..], &[vector]].concat())?;
        }
        if let Some((_, rows)) = rows.filter(|_| unrolls) {
            self.sch.unroll(rows.handle)?;
        }
        self.sch.vectorize(vector.handle)
    }
}

/// Fetches the next of `blocks` while one is in use.
fn next_block(weights: &Buffer, blocks: i64, steps: i64) -> Option<Wish<'_>> {
    let each_step = likely_bytes(weights) / steps.max(1);
    let is_worthwhile = blocks > 1 && PREFETCHED_PACE.contains(&each_step);
    is_worthwhile.then_some(Wish {
        buffer: weights,
        distance: likely_bytes(weights) / blocks,
        each_step,
    })
}

pub(super) fn work(stage: &Stage) -> i64 {
    stage.iterations() / OPERATIONS_PER_ELEMENT
}

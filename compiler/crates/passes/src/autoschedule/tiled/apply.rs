//! The primitives that make a [`TiledNest`].

use std::ops::RangeInclusive;

use tirlab_schedule::{BlockRef, BufferIndex, IndexMap};
use tirlab_source::Result;

use super::{TiledNest, work};
use crate::autoschedule::access::Stride;
use crate::autoschedule::loops::{SizedLoop, iterations};
use crate::autoschedule::prefetch::Prefetch;
use crate::autoschedule::scheduler::{Scheduler, bug};
use crate::autoschedule::tile::{PanelLayout, Tile, picked, reduce_order};
use crate::fuse::{Access, Stage, likely_bytes};

/// A reduce loop this short costs more to enter than to run.
const MAX_UNROLLED_DEPTH: i64 = 4;
/// Bytes of new weights for each step of a tile. Below, waits are too rare to matter; above, the hardware keeps up.
const PREFETCHED_PACE: RangeInclusive<i64> = 1..=48;

/// The loops of a tiled stage, outermost first.
struct TileLoops {
    /// Those in which a block of panels, or a band, is made.
    outer: Vec<SizedLoop>,
    /// Those that use it.
    middle: Vec<SizedLoop>,
    reduce: Vec<SizedLoop>,
    rows: Option<SizedLoop>,
    vector: SizedLoop,
}

/// A block that empties the accumulators.
struct Epilogue<'a> {
    block: BlockRef,
    /// `None` for a plain copy.
    consumer: Option<&'a Stage>,
    is_unrolled: bool,
}

impl Scheduler {
    pub(in crate::autoschedule) fn tiled(
        &mut self,
        nest: &TiledNest,
        stages: &[Stage],
    ) -> Result<()> {
        let (stage, tile) = (&stages[nest.stage], &nest.tile);
        let consumer = nest.epilogue.map(|at| &stages[at]);
        // A producer can only follow its consumer into a strip.
        if let (Some(strips), Some(consumer)) = (self.within.clone(), consumer)
            && strips.anchor != stage.name
        {
            self.attach(consumer, strips.each_strip)?;
        }
        let (block, own) = self.own_loops(stage)?;
        let packing = match tile.panel {
            Some(at) if tile.packs => Some(self.copy_operand(block, &stage.reads[at])?),
            _ => None,
        };
        if let Some(decoder) = nest.decoder {
            let decoder = self.sch.get_block(&stages[decoder].name)?;
            self.sch.compute_inline(decoder)?;
        }
        let epilogues = self.epilogues(nest, block, consumer)?;
        let loops = self.tile_loops(nest, stage, &own)?;

        let each_tile = loops.middle.last().or(loops.outer.last());
        let each_tile = each_tile.ok_or_else(|| bug("no loop is around a tile"))?;
        for epilogue in &epilogues {
            self.sch
                .reverse_compute_at(epilogue.block, each_tile.handle, true)?;
        }
        let packs_at = match &self.within {
            Some(strips) => strips.packs_at,
            None if nest.packs_by_block => loops.outer.last().copied(),
            None => None,
        };
        if let Some((copy, read)) = packing {
            // Packing stands outside the strips, where it may have threads of its own.
            let strips = self.within.take();
            self.pack(stage, tile, read, copy, packs_at)?;
            self.within = strips;
        }
        if let (Some(band), Some(each_band)) = (&nest.band, loops.outer.last()) {
            let producer = &stages[band.producer];
            let inner = self.attach_nest(producer, *each_band)?;
            self.shape_inner(producer, &inner)?;
        }
        for epilogue in &epilogues {
            self.shape_epilogue(stage, tile, epilogue)?;
        }
        self.keep_in_registers(stage, tile, block, &loops)?;

        let fills_in_outer = nest.band.is_some() || (packing.is_some() && packs_at.is_some());
        let middle = if fills_in_outer {
            &[]
        } else {
            &loops.middle[..]
        };
        let innermost = self.parallelize(&[&loops.outer[..], middle].concat(), work(stage))?;
        match (&nest.band, innermost) {
            (Some(_), Some(each_band)) => self.keep_one_copy(each_band),
            _ => Ok(()),
        }
    }

    /// Has `block` take `read` from a copy, and gives the block that makes the copy.
    fn copy_operand<'a>(
        &mut self,
        block: BlockRef,
        read: &'a Access,
    ) -> Result<(BlockRef, &'a Access)> {
        let buffers =
            (0..).map_while(|index| self.sch.buffer(block, BufferIndex::Read(index)).ok());
        let index = buffers.take_while(|buffer| *buffer != read.buffer).count();
        let copy = self.sch.cache_read_for(block, index, "global", &[block])?;
        Ok((copy, read))
    }

    /// The blocks that a finished tile goes through, in order.
    fn epilogues<'a>(
        &mut self,
        nest: &TiledNest,
        block: BlockRef,
        consumer: Option<&'a Stage>,
    ) -> Result<Vec<Epilogue<'a>>> {
        let mut epilogues = Vec::new();
        if consumer.is_none() || nest.is_epilogue_rolled {
            epilogues.push(Epilogue {
                block: self.sch.cache_write(block, 0, "local")?,
                consumer: None,
                is_unrolled: true,
            });
        }
        if let Some(stage) = consumer {
            epilogues.push(Epilogue {
                block: self.sch.get_block(&stage.name)?,
                consumer,
                is_unrolled: !nest.is_epilogue_rolled,
            });
        }
        Ok(epilogues)
    }

    /// Splits and orders `own`, which has one loop for each axis of the stage.
    fn tile_loops(
        &mut self,
        nest: &TiledNest,
        stage: &Stage,
        own: &[SizedLoop],
    ) -> Result<TileLoops> {
        let tile = &nest.tile;
        let mut outer = picked(own, &nest.batch_axes);
        let mut middle = picked(own, &nest.reuse_axes);
        let (all_panels, vector) = self.split(own[tile.vector_axis], tile.width)?;
        let (blocks, panels) = match nest.panels_per_block {
            None => (None, Some(all_panels)),
            Some(1) => (Some(all_panels), None),
            Some(count) => {
                let (blocks, panels) = self.split(all_panels, count)?;
                (Some(blocks), Some(panels))
            }
        };
        outer.extend(blocks);
        if let Some(band) = &nest.band {
            outer.extend(middle.drain(..band.fixed_axes));
            if let Some(height) = band.height {
                let bands;
                (bands, middle[0]) = self.split(middle[0], height)?;
                outer.push(bands);
            }
        }
        let mut rows = None;
        if let Some(at) = tile.row_axis {
            let (tiles, within) = self.split(own[at], tile.rows)?;
            middle.push(tiles);
            rows = Some(within);
        }
        middle.extend(panels);
        let reduce = picked(own, &reduce_order(stage, tile));
        self.reorder(&[&outer[..], &middle, &reduce, rows.as_slice(), &[vector]].concat())?;
        Ok(TileLoops {
            outer,
            middle,
            reduce,
            rows,
            vector,
        })
    }

    /// Shapes the block that copies `read` into panels, under `at` if that is given.
    fn pack(
        &mut self,
        stage: &Stage,
        tile: &Tile,
        read: &Access,
        copy: BlockRef,
        at: Option<SizedLoop>,
    ) -> Result<()> {
        if let Some(at) = at {
            self.sch.compute_at(copy, at.handle, true)?;
        }
        let loops = self.moved_loops(copy, read.indices.len())?;
        let layout = PanelLayout::of(stage, tile, read)
            .ok_or_else(|| bug("a panel has no vector dimension"))?;
        let map = IndexMap::new(read.indices.len(), |indices| {
            let column = &indices[layout.column];
            layout.arrange(indices, column / tile.width, column % tile.width)
        });
        self.sch
            .transform_layout(copy, BufferIndex::Write(0), &map)?;
        let (panels, vector) = self.split(loops[layout.column], tile.width)?;
        let mut outer = picked(&loops, &layout.outside);
        // Either order reads the source along its rows.
        let is_contiguous = Stride::of(read, &stage.axes[tile.vector_axis]) == Stride::Unit;
        let order = if is_contiguous && at.is_some() {
            [
                &outer[..],
                &picked(&loops, &layout.inside),
                &[panels, vector],
            ]
            .concat()
        } else {
            layout.arrange(&loops, panels, vector)
        };
        self.reorder(&order)?;
        self.sch.vectorize(vector.handle)?;
        if at.is_some() {
            return Ok(());
        }
        outer.push(panels);
        let elements = likely_bytes(&read.buffer) / read.buffer.dtype.bytes() as i64;
        self.parallelize(&outer, elements).map(drop)
    }

    /// Gives a block that empties the accumulators the shape of the tile.
    fn shape_epilogue(&mut self, stage: &Stage, tile: &Tile, epilogue: &Epilogue) -> Result<()> {
        let rank = stage.output.indices.len();
        let iterators = epilogue.consumer.map_or(rank, |stage| stage.iterators);
        let mut loops = self.moved_loops(epilogue.block, iterators)?;
        let position = |axis: usize| {
            iterator_for(stage, axis, epilogue.consumer)
                .ok_or_else(|| bug("an epilogue has no loop for an axis of the tile"))
        };
        let vector_at = position(tile.vector_axis)?;
        let rows = tile.row_axis.map(position).transpose()?.map(|at| loops[at]);
        let vector = loops.remove(vector_at);
        if vector_at < loops.len() {
            loops.push(vector);
            self.reorder(&loops)?;
        }
        if let (Some(rows), true) = (rows, epilogue.is_unrolled) {
            self.sch.unroll(rows.handle)?;
        }
        self.sch.vectorize(vector.handle)
    }

    /// Unrolls and vectorizes the tile, so that each accumulator has a literal index and so a register.
    fn keep_in_registers(
        &mut self,
        stage: &Stage,
        tile: &Tile,
        block: BlockRef,
        loops: &TileLoops,
    ) -> Result<()> {
        let vector_axis = &stage.axes[tile.vector_axis];
        if let Some(dimension) = stage.output.dimension_of(vector_axis)
            && Stride::of(&stage.output, vector_axis) != Stride::Unit
        {
            let vectors_last = IndexMap::new(stage.output.indices.len(), |indices| {
                let mut indices = indices.to_vec();
                indices[dimension..].rotate_left(1);
                indices
            });
            self.sch
                .transform_layout(block, BufferIndex::Write(0), &vectors_last)?;
        }
        let mut rolled = loops.reduce.clone();
        rolled.retain(|each| !each.is_unit());
        let short = rolled.pop_if(|each| each.extent.is_some_and(|n| n <= MAX_UNROLLED_DEPTH));
        for each in short.iter().chain(&loops.rows) {
            self.sch.unroll(each.handle)?;
        }
        self.sch.vectorize(loops.vector.handle)?;
        self.sch
            .decompose_reduction(block, loops.reduce[0].handle)?;
        match tile.panel.map(|at| &stage.reads[at]) {
            Some(read) if matches!(Stride::of(read, vector_axis), Stride::Packed(_)) => {
                self.prefetch_next_block(read, loops, &rolled)
            }
            _ => Ok(()),
        }
    }

    /// Has the innermost of the `rolled` reduce loops fetch the next block of `weights` while one is in use.
    fn prefetch_next_block(
        &mut self,
        weights: &Access,
        loops: &TileLoops,
        rolled: &[SizedLoop],
    ) -> Result<()> {
        let (Some(step), None) = (rolled.last(), &self.within) else {
            return Ok(());
        };
        let (bytes, blocks) = (likely_bytes(&weights.buffer), iterations(&loops.outer));
        let steps = iterations(&[&loops.outer[..], &loops.middle, rolled].concat());
        let bytes_per_step = bytes / steps.max(1);
        if blocks <= 1 || !PREFETCHED_PACE.contains(&bytes_per_step) {
            return Ok(());
        }
        let next_block = Prefetch {
            buffer: &weights.buffer,
            distance: bytes / blocks,
            bytes_per_step,
        };
        self.prefetch(*step, &[next_block])
    }
}

/// The position of the iterator with which `consumer`, or else a plain copy, goes along `axis` of `stage`.
fn iterator_for(stage: &Stage, axis: usize, consumer: Option<&Stage>) -> Option<usize> {
    let dimension = stage.output.dimension_of(&stage.axes[axis])?;
    let Some(consumer) = consumer else {
        return Some(dimension);
    };
    let read = consumer.reads_of(&stage.output.buffer).next()?;
    let position = consumer.position(read.indices[dimension].as_var()?)?;
    Some(consumer.axes[position].iter)
}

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
//! cut, so the accumulators leave their registers only through the epilogue. This file plans such a nest.

mod apply;

use super::access::Stride;
use super::inner::is_cheap;
use super::loops::{ENOUGH_TASKS, parts_in};
use super::plan::Planner;
use super::strips::Strips;
use super::tile::Tile;
use crate::fuse::{Access, Stage, likely_bytes};

/// Operations in an epilogue that is still repeated for each row of the tile: a bias, a scale and a clamp or two.
const MAX_UNROLLED_EPILOGUE: usize = 12;
/// Multiply-adds on registers that take about as long as one elementwise operation through memory.
const OPERATIONS_PER_ELEMENT: i64 = 8;

/// A reduction with its register tile, and the loops around that. Axes are positions in the stage.
pub(super) struct TiledNest {
    pub(super) stage: usize,
    /// The stage that takes each tile as it is finished.
    pub(super) epilogue: Option<usize>,
    /// Whether the epilogue is compiled once for all rows, and so reads the tile from memory.
    is_epilogue_rolled: bool,
    tile: Tile,
    /// The other spatial axes along which the panels differ. Their loops are outermost.
    batch_axes: Vec<usize>,
    /// Those along which they do not. Their loops pass over each block of panels.
    reuse_axes: Vec<usize>,
    /// `None` if one block has all the panels.
    panels_per_block: Option<i64>,
    /// Whether an operand is packed just before each block is used, or else all of it beforehand.
    packs_by_block: bool,
    /// The stage that is computed as its result is packed.
    pub(super) decoder: Option<usize>,
    pub(super) band: Option<Band>,
}

/// The part of a window's padded input that is made at a time. With no panel to keep, the cache holds that.
pub(super) struct Band {
    pub(super) producer: usize,
    /// How many of the reuse axes a band has just one step of.
    fixed_axes: usize,
    /// The steps that it has of the next one, if there is a next.
    height: Option<i64>,
}

impl TiledNest {
    pub(super) fn describe(&self, stages: &[Stage]) -> String {
        let (stage, tile) = (&stages[self.stage], &self.tile);
        let axis = |at: usize| stage.axes[at].var.name();
        let mut text = format!(
            "`{}` in tiles of {}×{} along ",
            stage.name, tile.rows, tile.width
        );
        if let Some(rows) = tile.row_axis {
            text += &format!("{} and ", axis(rows));
        }
        text += axis(tile.vector_axis);
        if let Some(count) = self.panels_per_block {
            text += &format!(", in blocks of {} columns", count * tile.width);
        }
        if let (true, Some(panel)) = (tile.packs, tile.panel) {
            text += &format!(", packing `{}`", stage.reads[panel].buffer.name);
        }
        if self.decoder.is_some() {
            text += " as it is computed";
        }
        if let Some(band) = &self.band {
            let (name, height) = (&stages[band.producer].name, band.height.unwrap_or(1));
            text += &format!(", after bands of `{name}` for {height} rows");
        }
        if let Some(epilogue) = self.epilogue {
            text += &format!(", then `{}`", stages[epilogue].name);
        }
        text
    }
}

/// The likely work of a tiled stage, in elementwise operations.
pub(super) fn work(stage: &Stage) -> i64 {
    stage.likely_iterations() / OPERATIONS_PER_ELEMENT
}

/// The product of the likely extents of `axes`.
fn steps(stage: &Stage, axes: &[usize]) -> i64 {
    let extents = axes.iter().map(|at| stage.axes[*at].likely);
    extents.fold(1, i64::saturating_mul)
}

impl Planner<'_> {
    /// The tiled stage that `last` is, or that `last` is the epilogue of.
    pub(super) fn anchor_of(&self, last: usize) -> Option<usize> {
        let stage = &self.stages[last];
        if stage.is_reduction() {
            return self.tiles[last].is_some().then_some(last);
        }
        let mut tiled = self
            .own_producers(last)
            .filter(|at| self.tiles[*at].is_some());
        tiled.find(|at| {
            let reads: Vec<_> = stage.reads_of(&self.stages[*at].output.buffer).collect();
            // The epilogue's other operands must be complete before the first tile.
            let waits = (at + 1..last).any(|other| self.consumers(other).any(|by| by == last));
            matches!(reads[..], [read] if stage.is_one_to_one(read)) && !waits
        })
    }

    /// `None` unless `last` is a tiled stage or the epilogue of one.
    pub(super) fn tiled_nest(&self, last: usize, strips: Option<&Strips>) -> Option<TiledNest> {
        let anchor = self.anchor_of(last)?;
        let tile = self.tiles[anchor].clone()?;
        let narrowed = strips.and_then(|strips| strips.narrowed(anchor, &self.stages[anchor]));
        let stage = narrowed.as_ref().unwrap_or(&self.stages[anchor]);
        let has_threads = narrowed.is_none() && self.choices.is_worth_threads(work(stage));

        let panel = tile.panel.map(|at| &stage.reads[at]);
        let is_tiled = |at: usize| at == tile.vector_axis || Some(at) == tile.row_axis;
        let others =
            (0..stage.axes.len()).filter(|at| !stage.axes[*at].is_reduce && !is_tiled(*at));
        let (batch_axes, reuse_axes): (Vec<usize>, Vec<usize>) = others.partition(|at| {
            let axis = &stage.axes[*at];
            axis.is_unit() || panel.is_some_and(|read| read.uses(axis))
        });
        let batches = steps(stage, &batch_axes);
        let panels_per_block = self.panels_per_block(stage, &tile, batches, has_threads);
        let panels = parts_in(stage.axes[tile.vector_axis].likely, tile.width);
        let blocks = panels_per_block.map_or(1, |count| panels / count);
        let epilogue = (last != anchor).then_some(last);
        let is_long = !is_cheap(&self.stages[last].value, MAX_UNROLLED_EPILOGUE);
        let is_along_rows =
            |read: &&Access| Stride::of(read, &stage.axes[tile.vector_axis]) == Stride::Unit;
        let decoder = match panel.filter(is_along_rows) {
            Some(read) if tile.packs && narrowed.is_none() => self.decoder_of(&read.buffer),
            _ => None,
        };
        let mut nest = TiledNest {
            stage: anchor,
            epilogue,
            is_epilogue_rolled: epilogue.is_some() && tile.row_axis.is_some() && is_long,
            packs_by_block: !has_threads || batches.saturating_mul(blocks) >= ENOUGH_TASKS,
            tile,
            batch_axes,
            reuse_axes,
            panels_per_block,
            decoder,
            band: None,
        };
        if narrowed.is_none() && panels_per_block.is_none() && !nest.tile.packs {
            nest.band = self.band(&nest);
        }
        Some(nest)
    }

    /// The most that fit the cache and divide the number of panels, so that no block is ragged.
    fn panels_per_block(
        &self,
        stage: &Stage,
        tile: &Tile,
        batches: i64,
        has_threads: bool,
    ) -> Option<i64> {
        let Some(columns) = stage.axes[tile.vector_axis].extent.as_int() else {
            return Some(1);
        };
        if !stage.reuses(&stage.reads[tile.panel?]) && !tile.packs {
            return None;
        }
        let total = parts_in(columns, tile.width);
        let row_bytes = tile.width * stage.output.buffer.dtype.bytes() as i64;
        let depths = stage.reduce_axes().map(|axis| axis.likely);
        let panel_bytes = depths.fold(row_bytes, i64::saturating_mul);
        let mut most = self.choices.cache_bytes / panel_bytes.max(1);
        // A task packs its own block, so there must be enough blocks to go round.
        let most_for_tasks = total.saturating_mul(batches) / ENOUGH_TASKS;
        if tile.packs && has_threads && most_for_tasks > 0 {
            most = most.min(most_for_tasks);
        }
        let count = (1..=most.min(total)).rfind(|count| total % count == 0);
        Some(count.unwrap_or(1)).filter(|count| *count != total)
    }

    /// Bands of the stage that pads the input of a window, if there is such a stage and it makes more than one.
    fn band(&self, nest: &TiledNest) -> Option<Band> {
        let stage = &self.stages[nest.stage];
        if !stage.is_windowed() {
            return None;
        }
        let reads_of = |at: usize| stage.reads_of(&self.stages[at].output.buffer);
        let producer = self.own_producers(nest.stage).find(|at| {
            !self.stages[*at].is_reduction()
                && reads_of(*at).all(|read| !stage.reuses(read))
                && self.anchor_of(*at).is_none()
        })?;
        // Along an axis that the window does not slide on, bands do not overlap.
        let is_fixed = |at: &&usize| {
            reads_of(producer).all(|read| read.dimension_of(&stage.axes[**at]).is_some())
        };
        let fixed_axes = nest.reuse_axes.iter().take_while(is_fixed).count();
        let outside = [&nest.batch_axes[..], &nest.reuse_axes[..fixed_axes]].concat();
        let mut bands = steps(stage, &outside).max(1);
        let mut height = None;
        if let Some(sliding) = nest.reuse_axes.get(fixed_axes) {
            let extent = stage.axes[*sliding].likely.max(1);
            let row_bytes = likely_bytes(&self.stages[producer].output.buffer) / bands / extent;
            let rows = self.band_height(extent, row_bytes, bands);
            bands = bands.saturating_mul(parts_in(extent, rows));
            height = Some(rows);
        }
        (bands > 1).then_some(Band {
            producer,
            fixed_axes,
            height,
        })
    }

    /// Neighbouring bands overlap, so each is as tall as the cache and the number of tasks allow.
    fn band_height(&self, extent: i64, row_bytes: i64, tasks_outside: i64) -> i64 {
        let fitting = self.choices.cache_bytes / row_bytes.max(1);
        let bands_wanted = (ENOUGH_TASKS / tasks_outside).max(1);
        let most = fitting.min(extent / bands_wanted).max(2);
        let divisor = (most / 2 + 1..=most).rfind(|height| extent % height == 0);
        divisor.unwrap_or(most)
    }
}

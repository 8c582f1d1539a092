//! The register tiles that a reduction can have, and the order in which a tile reads its operands.

use tirlab_ir::tir::Buffer;

use super::access::Stride;
use super::cost::{CostModel, untiled_cycles};
use crate::Machine;
use crate::fuse::{Access, Stage};

/// Below this many iterations a reduction runs in less time than tiling it would take to compile.
const SMALLEST_TILED: i64 = 2048;
/// The innermost axes that are tried for a tile: the channels and three sides of a volume.
const AXES_TRIED: usize = 4;

/// `rows` by `width` results, held in registers while the reduce loops run. Axes are positions in the stage.
#[derive(Clone, Debug, Default)]
pub(super) struct Tile {
    pub(super) vector_axis: usize,
    pub(super) width: i64,
    pub(super) row_axis: Option<usize>,
    pub(super) rows: i64,
    /// The read whose vectors serve every row. The part of it that one tile reads is a panel.
    pub(super) panel: Option<usize>,
    /// Whether that operand should be copied into panels first.
    pub(super) packs: bool,
    /// What the cost model expects the whole stage to take.
    pub(super) cycles: f64,
}

/// The tiles that beat a plain loop along the reduce axis, best first.
pub(super) fn tiles(
    stage: &Stage,
    machine: Machine,
    is_constant: &dyn Fn(&Buffer) -> bool,
) -> Vec<Tile> {
    if stage.reduce_axes().next().is_none() || stage.iterations() < SMALLEST_TILED {
        return Vec::new();
    }
    // Of equal choices the first wins, so the innermost axes come first.
    let spatial: Vec<usize> = stage
        .spatial_axes()
        .rev()
        .take(AXES_TRIED)
        .filter_map(|axis| stage.position(&axis.var))
        .collect();
    let mut found = Vec::new();
    for &vector_axis in &spatial {
        let stride = |read| Stride::of(read, &stage.axes[vector_axis]);
        let strides: Vec<Stride> = stage.reads.iter().map(stride).collect();
        let others = spatial.iter().copied().filter(|axis| *axis != vector_axis);
        for row_axis in others.map(Some).chain([None]) {
            let axes = (vector_axis, row_axis);
            CostModel::new(stage, machine, axes, &strides, is_constant).offer(&mut found);
        }
    }
    let untiled = untiled_cycles(stage, machine);
    found.retain(|tile| tile.cycles < untiled);
    found.sort_by(|a, b| a.cycles.total_cmp(&b.cycles));
    found
}

/// The reduce axes, outermost first: in the order of a packed operand, or else of the one that is not the panel.
pub(super) fn reduce_order(stage: &Stage, tile: &Tile) -> Vec<usize> {
    let panel = tile.panel.map(|at| &stage.reads[at]);
    let packed = panel.filter(|read| !read.is_plain());
    let other = stage.reads.iter().find(|read| Some(*read) != panel);
    let mut order: Vec<usize> = (0..stage.axes.len())
        .filter(|at| stage.axes[*at].is_reduce)
        .collect();
    if let Some(read) = packed.or(other) {
        order.sort_by_key(|at| {
            let var = &stage.axes[*at].var;
            read.indices.iter().rposition(|index| index.uses(var))
        });
    }
    order
}

/// Where the dimensions of an operand go when it is packed: `[outside…, column // width, inside…, column % width]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct PanelLayout {
    pub(super) outside: Vec<usize>,
    pub(super) column: usize,
    /// The reduce dimensions, in the order of the tile's loops.
    pub(super) inside: Vec<usize>,
}

impl PanelLayout {
    /// `None` unless the tile's vector axis is a dimension of `read`.
    pub(super) fn of(stage: &Stage, tile: &Tile, read: &Access) -> Option<PanelLayout> {
        let column = read.dimension_of(&stage.axes[tile.vector_axis])?;
        let inside: Vec<usize> = reduce_order(stage, tile)
            .iter()
            .filter_map(|at| read.dimension_of(&stage.axes[*at]))
            .collect();
        let outside = (0..read.indices.len())
            .filter(|at| *at != column && !inside.contains(at))
            .collect();
        Some(PanelLayout {
            outside,
            column,
            inside,
        })
    }

    /// Puts one item for each dimension in the packed order, with `panel` and `lane` in place of the column's.
    pub(super) fn arrange<T: Clone>(&self, items: &[T], panel: T, lane: T) -> Vec<T> {
        let mut arranged = picked(items, &self.outside);
        arranged.push(panel);
        arranged.extend(picked(items, &self.inside));
        arranged.push(lane);
        arranged
    }
}

/// The items at `positions`, in that order.
pub(super) fn picked<T: Clone>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|at| items[*at].clone()).collect()
}

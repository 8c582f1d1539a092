//! Chooses the register tile of a reduction, by a model of the cycles that each choice takes.

use std::ops::Range;

use crate::Machine;
use crate::fuse::{Access, Axis, Stage};
use crate::tir::MAX_LANES;
use tirlab_ir::DType;
use tirlab_ir::tir::{BinaryOp, Buffer, Expr};

/// Cycles before an accumulator can be updated again, with a margin for the loop around it.
const LATENCY: f64 = 4.4;
/// Recent x86 and ARM cores start two loads and two multiply-adds in a cycle.
const PORTS: f64 = 2.0;
/// Cycles to enter a tile, or to add up the lanes of a vector.
const SETUP: f64 = 20.0;
/// Cycles that a 512-bit broadcast takes from the multiply-adds, as measured on Ice Lake.
const WIDE_BROADCAST: f64 = 0.3;
/// Over this range of bytes, a panel goes from staying in the second-level cache to missing it on every pass.
const PANEL_OUTGROWS_CACHE: Range<f64> = 400e3..1000e3;
/// Cycles that a vector costs when it misses that cache.
const MISS: f64 = 2.0;
/// A tile that does not divide its axis needs a second copy of the code.
const REMAINDER_PENALTY: f64 = 1.01;
/// Below this many iterations a reduction runs in less time than tiling it would take to compile.
const SMALLEST_TILED: i64 = 2048;

/// The lanes of one register. Generated code has vectors of 32-bit elements only.
pub(super) fn lanes(dtype: DType, machine: Machine) -> i64 {
    if dtype == DType::F32 || dtype == DType::I32 {
        machine.lanes()
    } else {
        1
    }
}

/// How an access moves as an axis advances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Walk {
    Still,
    /// Still within each run of this many steps, as the input of a grouped convolution is.
    Grouped(i64),
    Contiguous,
    /// Contiguous within panels of this width: `B[j // w, k, j % w]`.
    Packed(i64),
    Strided,
}

impl Walk {
    pub(super) fn of(access: &Access, axis: &Axis) -> Walk {
        let divisor = |index: &Expr, op| {
            index
                .as_binary(op)
                .filter(|(a, _)| a.as_var() == Some(&axis.var))?
                .1
                .as_int()
        };
        let using: Vec<&Expr> = access
            .indices
            .iter()
            .filter(|index| index.uses(&axis.var))
            .collect();
        let is_fastest = using.last().copied() == access.fastest_index();
        match using[..] {
            [] => Walk::Still,
            [index] if is_fastest && advances_by_one(index, axis) => Walk::Contiguous,
            [index] => {
                let mut group = None;
                let rest = index.rewrite(|part| {
                    group = Some(divisor(part, BinaryOp::FloorDiv)?);
                    Some(Expr::int(0, part.dtype()))
                });
                group
                    .filter(|size| *size > 0 && !rest.uses(&axis.var))
                    .map_or(Walk::Strided, Walk::Grouped)
            }
            [panel, lane] if is_fastest => divisor(lane, BinaryOp::FloorMod)
                .filter(|width| {
                    (2..=MAX_LANES).contains(width)
                        && divisor(panel, BinaryOp::FloorDiv) == Some(*width)
                })
                .map_or(Walk::Strided, Walk::Packed),
            _ => Walk::Strided,
        }
    }
}

fn advances_by_one(index: &Expr, axis: &Axis) -> bool {
    let only =
        |moving: &Expr, still: &Expr| !still.uses(&axis.var) && advances_by_one(moving, axis);
    index.as_var() == Some(&axis.var)
        || index
            .as_binary(BinaryOp::Add)
            .is_some_and(|(a, b)| only(a, b) || only(b, a))
        || index
            .as_binary(BinaryOp::Sub)
            .is_some_and(|(a, b)| only(a, b))
}

/// `rows` by `width` results, held in registers while the reduce loops run. Axes are positions in the stage.
#[derive(Clone, Debug)]
pub(super) struct Tile {
    pub(super) vector_axis: usize,
    pub(super) width: i64,
    pub(super) row_axis: Option<usize>,
    pub(super) rows: i64,
    /// The read whose vectors serve every row.
    pub(super) panel: Option<usize>,
    /// Whether that operand should be copied into panels first.
    pub(super) packs: bool,
    cycles: f64,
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
    let lanes = lanes(stage.output.buffer.dtype, machine);
    let spatial: Vec<usize> = stage
        .spatial_axes()
        .filter_map(|axis| stage.position(&axis.var))
        .collect();
    let mut found = Vec::new();
    // Of equal choices the first wins, so the innermost axes come first.
    for &vector_axis in spatial.iter().rev().take(4) {
        let walks: Vec<Walk> = stage
            .reads
            .iter()
            .map(|read| Walk::of(read, &stage.axes[vector_axis]))
            .collect();
        let row_axes = spatial
            .iter()
            .rev()
            .filter(|axis| **axis != vector_axis)
            .take(3)
            .copied()
            .map(Some);
        for row_axis in row_axes.chain([None]) {
            Model::new(stage, lanes, vector_axis, row_axis, &walks, is_constant)
                .offer(machine, &mut found);
        }
    }
    let plain = plain_cycles(stage, lanes);
    found.retain(|tile| tile.cycles < plain);
    found.sort_by(|a, b| a.cycles.total_cmp(&b.cycles));
    found
}

/// The cost of one result after another, with vectors along the last reduce axis where that is contiguous.
fn plain_cycles(stage: &Stage, lanes: i64) -> f64 {
    let iterations = stage.iterations() as f64;
    match lane_axis(stage) {
        Some(_) if lanes > 1 => {
            let results: f64 = stage
                .spatial_axes()
                .map(|axis| axis.likely_extent() as f64)
                .product();
            iterations / lanes as f64 * (stage.reads.len() as f64 / PORTS).max(1.0)
                + results * SETUP
        }
        _ => iterations * LATENCY,
    }
}

/// The innermost reduce axis, if every read is contiguous along it or does not move.
pub(super) fn lane_axis(stage: &Stage) -> Option<&Axis> {
    let axis = stage.reduce_axes().next_back()?;
    stage
        .reads
        .iter()
        .all(|read| matches!(Walk::of(read, axis), Walk::Still | Walk::Contiguous))
        .then_some(axis)
}

/// One choice of axes, for which tiles of each size are priced.
struct Model {
    /// A tile with these axes, and no size yet.
    blank: Tile,
    lanes: i64,
    /// For each read, how it walks the vector axis and whether it differs between rows.
    reads: Vec<(Walk, bool)>,
    columns: i64,
    rows: i64,
    /// The product of the other spatial extents, and that of the reduce extents.
    repeats: f64,
    depth: f64,
    store_cycles: f64,
    packing_cycles: f64,
}

impl Model {
    fn new(
        stage: &Stage,
        lanes: i64,
        vector_axis: usize,
        row_axis: Option<usize>,
        walks: &[Walk],
        is_constant: &dyn Fn(&Buffer) -> bool,
    ) -> Model {
        let (vector, row) = (&stage.axes[vector_axis], row_axis.map(|at| &stage.axes[at]));
        let volume = |keep: &dyn Fn(&Axis) -> bool| -> f64 {
            stage
                .axes
                .iter()
                .filter(|axis| keep(axis))
                .map(|axis| axis.likely_extent() as f64)
                .product()
        };
        let by_row = stage
            .reads
            .iter()
            .map(|read| row.is_some_and(|row| read.uses(row)));
        let mut reads: Vec<(Walk, bool)> = walks.iter().copied().zip(by_row).collect();
        let panel = stage
            .reads
            .iter()
            .zip(&reads)
            .position(|(read, (walk, by_row))| {
                let is_whole = read.is_plain() && read.dimension_of(vector).is_some();
                let is_alone = stage.reads_of(&read.buffer).count() == 1;
                let is_deep = stage.reduce_axes().any(|axis| read.uses(axis));
                stage.is_contraction()
                    && !by_row
                    && is_deep
                    && is_alone
                    && (is_whole || matches!(walk, Walk::Packed(_)))
            });
        let (mut packs, mut packing_cycles) = (false, 0.0);
        if let Some(panel) = panel {
            let (read, walk) = (&stage.reads[panel], reads[panel].0);
            let reuse = volume(&|axis| !read.uses(axis));
            // A contiguous operand still has rows far apart, which evict each other from the cache.
            packs = match walk {
                Walk::Packed(_) => false,
                Walk::Contiguous if is_constant(&read.buffer) => vector.likely_extent() > 2 * lanes,
                Walk::Contiguous => vector.likely_extent() > 4 * lanes && reuse >= 24.0,
                _ => true,
            };
            if packs && !is_constant(&read.buffer) {
                let each = if walk == Walk::Contiguous {
                    1.0 / lanes as f64
                } else {
                    1.5
                };
                packing_cycles = volume(&|axis| read.uses(axis)) * each;
            }
            if packs {
                reads[panel].0 = Walk::Contiguous;
            }
        }
        let is_tiled =
            |axis: &Axis| axis.var == vector.var || row.is_some_and(|row| row.var == axis.var);
        Model {
            blank: Tile {
                vector_axis,
                width: 0,
                row_axis,
                rows: 0,
                panel,
                packs,
                cycles: 0.0,
            },
            lanes,
            reads,
            columns: vector.likely_extent(),
            rows: row.map_or(1, Axis::likely_extent),
            repeats: volume(&|axis| !axis.is_reduce && !is_tiled(axis)),
            depth: volume(&|axis| axis.is_reduce),
            store_cycles: if Walk::of(&stage.output, vector) == Walk::Contiguous {
                2.0
            } else {
                2.0 * lanes as f64
            },
            packing_cycles,
        }
    }

    fn offer(&self, machine: Machine, found: &mut Vec<Tile>) {
        let packed = self.reads.iter().find_map(|(walk, _)| {
            if let Walk::Packed(w) = walk {
                Some(*w)
            } else {
                None
            }
        });
        let whole = [2, 3, 4, 1, 8]
            .map(|count| count * self.lanes)
            .into_iter()
            .filter(|width| *width <= MAX_LANES);
        let half = Some(machine.least_lanes()).filter(|least| *least < self.lanes);
        let widths = packed.map_or_else(|| whole.chain(half).collect(), |width| vec![width]);
        for width in widths {
            let vectors = vectors_in(width, self.lanes);
            if packed.is_none() && vectors > vectors_in(self.columns, self.lanes) {
                continue;
            }
            let heights = if self.blank.row_axis.is_some() {
                2..=self.rows.min(8)
            } else {
                1..=1
            };
            for rows in heights.rev().filter(|rows| fits(*rows, vectors, machine)) {
                let mut cycles = 0.0;
                for (height, down) in pieces(self.rows, rows) {
                    for (breadth, across) in pieces(self.columns, width) {
                        cycles += down * across * self.tile_cycles(height, breadth, width);
                    }
                }
                let remainders =
                    i32::from(self.rows % rows != 0) + i32::from(self.columns % width != 0);
                cycles = (cycles * self.repeats + self.packing_cycles)
                    * REMAINDER_PENALTY.powi(remainders);
                found.push(Tile {
                    width,
                    rows,
                    cycles,
                    ..self.blank.clone()
                });
            }
        }
    }

    fn tile_cycles(&self, rows: i64, columns: i64, width: i64) -> f64 {
        // The odd lanes of a last vector go in smaller pieces.
        let odd = columns % self.lanes;
        let vectors = (columns / self.lanes + odd / 8 + odd % 8 / 4 + odd % 4) as f64;
        let accumulators = rows as f64 * vectors;
        let (mut loads, mut streamed) = (0.0, 0.0);
        for (walk, by_row) in &self.reads {
            let each = match walk {
                Walk::Still => 1.0,
                Walk::Grouped(size) if size % width == 0 => 1.0,
                Walk::Contiguous | Walk::Packed(_) => vectors,
                Walk::Grouped(_) | Walk::Strided => 3.0 * columns as f64,
            };
            loads += each * if *by_row { rows as f64 } else { 1.0 };
            streamed += if *by_row { 0.0 } else { each };
        }
        // Shared vectors come from the second-level cache, so of two tiles at the peak the taller is safer.
        let step = (accumulators.max(loads) / PORTS).max(LATENCY) + 0.03 * loads + 0.1 * streamed;
        let broadcasts = if self.lanes > Machine::AVX2.lanes() {
            WIDE_BROADCAST * (loads - streamed)
        } else {
            0.0
        };
        let misses = MISS * streamed * self.missed_share(width);
        self.depth * (step + broadcasts + misses) + accumulators * self.store_cycles + SETUP
    }

    /// How much of a panel this wide has left the cache when the next rows come to it.
    fn missed_share(&self, width: i64) -> f64 {
        if self.blank.panel.is_none() || self.blank.row_axis.is_none() {
            return 0.0;
        }
        let Range { start, end } = PANEL_OUTGROWS_CACHE;
        let bytes = self.depth * (width * size_of::<f32>() as i64) as f64;
        ((bytes - start) / (end - start)).clamp(0.0, 1.0)
    }
}

fn vectors_in(width: i64, lanes: i64) -> i64 {
    (width - 1) / lanes + 1
}

/// The sizes that `extent` is cut into, each with its count.
fn pieces(extent: i64, size: i64) -> impl Iterator<Item = (i64, f64)> {
    [(size, (extent / size) as f64), (extent % size, 1.0)]
        .into_iter()
        .filter(|(size, _)| *size > 0)
}

/// Whether the accumulators and their operands all have registers.
fn fits(rows: i64, vectors: i64, machine: Machine) -> bool {
    let operands = match rows {
        1 => 2,
        // Cranelift and the Wasm engines load a step's operands before its first multiply, and keep scratch registers.
        _ if !machine.is_wide() => vectors + rows + 2,
        _ => vectors + 1,
    };
    rows * vectors + operands <= machine.vector_registers as i64
}

/// The reduce axes, outermost first, in the order that walks the operand outside the panel through memory.
pub(super) fn reduce_order(stage: &Stage, tile: &Tile) -> Vec<usize> {
    let streamed = stage
        .reads
        .iter()
        .enumerate()
        .find(|(at, _)| Some(*at) != tile.panel)
        .map(|(_, read)| read);
    let packed = tile
        .panel
        .map(|at| &stage.reads[at])
        .filter(|read| !read.is_plain());
    let mut order: Vec<usize> = (0..stage.axes.len())
        .filter(|at| stage.axes[*at].is_reduce)
        .collect();
    if let Some(read) = packed.or(streamed) {
        order.sort_by_key(|at| {
            read.indices
                .iter()
                .rposition(|index| index.uses(&stage.axes[*at].var))
        });
    }
    order
}

/// The dimensions of the panel operand but the vector one: those outside a panel, and those inside it.
pub(super) fn panel_dimensions(
    stage: &Stage,
    tile: &Tile,
    read: &Access,
) -> (Vec<usize>, Vec<usize>) {
    let inside: Vec<usize> = reduce_order(stage, tile)
        .iter()
        .filter_map(|at| read.dimension_of(&stage.axes[*at]))
        .collect();
    let vector = read.dimension_of(&stage.axes[tile.vector_axis]);
    (
        (0..read.indices.len())
            .filter(|at| Some(*at) != vector && !inside.contains(at))
            .collect(),
        inside,
    )
}

/// The panel width that suits a product of `rows` by `depth` with constant `depth` by `columns`.
pub(crate) fn panel_width(rows: i64, depth: i64, columns: i64, machine: Machine) -> i64 {
    let lanes = lanes(DType::F32, machine);
    let row_axis = (rows > 1).then_some(1);
    let model = Model {
        blank: Tile {
            vector_axis: 0,
            width: 0,
            row_axis,
            rows: 0,
            panel: Some(1),
            packs: false,
            cycles: 0.0,
        },
        lanes,
        reads: vec![(Walk::Still, true), (Walk::Contiguous, false)],
        columns,
        rows,
        repeats: 1.0,
        depth: depth as f64,
        store_cycles: 2.0,
        packing_cycles: 0.0,
    };
    let mut found = Vec::new();
    model.offer(machine, &mut found);
    found
        .iter()
        .min_by(|a, b| a.cycles.total_cmp(&b.cycles))
        .map_or(lanes, |tile| tile.width)
}

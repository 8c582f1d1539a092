//! A model of the cycles that a reduction takes with each register tile.

use std::ops::Range;

use tirlab_ir::tir::Buffer;

use super::access::{Stride, lane_axis};
use super::tile::Tile;
use crate::Machine;
use crate::fuse::{Access, Axis, Stage};
use crate::tir::MAX_LANES;

/// The widths of a tile, in vectors. Of equal choices the first wins, so those that need the fewest loads for each
/// multiply-add come first. Eight serve a tile of one row, which needs as many accumulators to hide their latency.
const WIDTHS: [i64; 5] = [2, 3, 4, 1, 8];
/// Each row holds an address register, and x86 has about eight to spare.
const MAX_ROWS: i64 = 8;
/// Masked code is long, so a tile that needs it has only the accumulators that hide four cycles on two ports.
const MOST_MASKED_ACCUMULATORS: i64 = 8;
/// The lanes of the shortest vector, which has 128 bits.
const SHORTEST_VECTOR: i64 = 4;
/// As a panel grows over this part of the second-level cache, it goes from staying there to missing on every pass.
const PANEL_OUTGROWS_CACHE: Range<f64> = 0.38..0.95;
/// A tile that does not divide its axis needs a second copy of the code, so it has to be this much faster.
const REMAINDER_PENALTY: f64 = 1.01;
/// Cycles added to a step for each load, and again for each load of a vector that all rows share. Both are far below
/// the half cycle of a multiply-add, so they only rank tiles that run at the peak: fewer loads are safer, and
/// above all fewer of the shared ones, which come from the second-level cache.
const LOAD_RISK: f64 = 0.03;
const SHARED_LOAD_RISK: f64 = 0.1;
/// Gathering one lane takes an address, a load and an insertion.
const LOADS_PER_GATHERED_LANE: f64 = 3.0;
/// Cycles to pass one vector, or one scattered lane, through the epilogue and store it.
const STORE_CYCLES: f64 = 2.0;
/// Cycles to pack one element that has to be gathered: its three instructions on two ports.
const GATHERED_PACKING_CYCLES: f64 = 1.5;
/// Packing while running reads and writes the operand once more. That is as much traffic as two passes of a tile
/// of six rows, and pays from about twice as many.
const LEAST_REUSE_TO_PACK: f64 = 24.0;

/// The cost of one result after another, with vectors along the last reduce axis where that is contiguous.
pub(super) fn untiled_cycles(stage: &Stage, machine: Machine) -> f64 {
    let lanes = machine.lanes_of(stage.output.buffer.dtype);
    let (iterations, costs) = (stage.likely_iterations() as f64, machine.costs);
    if lanes == 1 || lane_axis(stage).is_none() {
        return iterations * costs.multiply_add_latency;
    }
    let step = (stage.reads.len() as f64 / costs.ports).max(1.0);
    let results = volume(stage, |axis| !axis.is_reduce);
    iterations / lanes as f64 * step + results * costs.tile_setup
}

/// The panel width that suits a float32 product of `rows` by `depth` with a constant `depth` by `columns`.
pub(crate) fn panel_width(rows: i64, depth: i64, columns: i64, machine: Machine) -> i64 {
    let operand = |stride, differs_by_row| Operand {
        stride,
        differs_by_row,
    };
    let model = CostModel {
        blank: Tile {
            row_axis: (rows > 1).then_some(1),
            panel: Some(1),
            ..Tile::default()
        },
        machine,
        lanes: machine.lanes(),
        element_bytes: size_of::<f32>() as i64,
        operands: vec![operand(Stride::Zero, true), operand(Stride::Unit, false)],
        columns,
        needs_whole_panels: false,
        masks_loads: false,
        holds_products: false,
        rows,
        repeats: 1.0,
        depth: depth as f64,
        store_cycles: STORE_CYCLES,
        packing_cycles: 0.0,
    };
    let mut found = Vec::new();
    model.offer(&mut found);
    let best = found.iter().min_by(|a, b| a.cycles.total_cmp(&b.cycles));
    best.map_or(model.lanes, |tile| tile.width)
}

/// The product of the likely extents of the axes that `keeps` accepts.
fn volume(stage: &Stage, keeps: impl Fn(&Axis) -> bool) -> f64 {
    let axes = stage.axes.iter().filter(|axis| keeps(axis));
    axes.map(|axis| axis.likely as f64).product()
}

/// A read, as a tile sees it.
#[derive(Clone, Copy)]
struct Operand {
    /// Along the vector axis.
    stride: Stride,
    differs_by_row: bool,
}

impl Operand {
    /// Whether `read` is a matrix whose vectors serve every row, and is packed or could be.
    fn is_panel(self, stage: &Stage, read: &Access, vector: &Axis) -> bool {
        let is_packable = read.is_plain() && read.dimension_of(vector).is_some();
        !self.differs_by_row
            && (is_packable || matches!(self.stride, Stride::Packed(_)))
            && stage.reduce_axes().any(|axis| read.uses(axis))
            && stage.reads_of(&read.buffer).count() == 1
            && stage.is_contraction()
    }
}

/// One choice of axes, for which tiles of each size are priced.
pub(super) struct CostModel {
    /// A tile with these axes, and no size yet.
    blank: Tile,
    machine: Machine,
    lanes: i64,
    element_bytes: i64,
    operands: Vec<Operand>,
    columns: i64,
    /// A small window has a copy of its tile for each edge of the image, and a last, narrower panel would double them.
    needs_whole_panels: bool,
    /// Whether the last tile along a symbolic vector axis has to mask what it loads, lane by lane.
    masks_loads: bool,
    /// Whether a product takes a register until it is added, as it does where no instruction does both.
    holds_products: bool,
    rows: i64,
    /// The product of the other spatial extents.
    repeats: f64,
    /// The product of the reduce extents.
    depth: f64,
    store_cycles: f64,
    packing_cycles: f64,
}

impl CostModel {
    /// `strides` are those of the stage's reads along the vector axis.
    pub(super) fn new(
        stage: &Stage,
        machine: Machine,
        (vector_axis, row_axis): (usize, Option<usize>),
        strides: &[Stride],
        is_constant: &dyn Fn(&Buffer) -> bool,
    ) -> CostModel {
        let (vector, row) = (&stage.axes[vector_axis], row_axis.map(|at| &stage.axes[at]));
        let operand = |(read, stride): (&Access, &Stride)| Operand {
            stride: *stride,
            differs_by_row: row.is_some_and(|row| read.uses(row)),
        };
        let operands: Vec<Operand> = stage.reads.iter().zip(strides).map(operand).collect();
        let mut reads = stage.reads.iter().zip(&operands);
        let panel = reads.position(|(read, operand)| operand.is_panel(stage, read, vector));
        let is_tiled =
            |axis: &Axis| axis.var == vector.var || row.is_some_and(|row| row.var == axis.var);
        let dtype = stage.output.buffer.dtype;
        let lanes = machine.lanes_of(dtype);
        let stores = match Stride::of(&stage.output, vector) {
            Stride::Unit => 1,
            _ => lanes,
        };
        let mut model = CostModel {
            blank: Tile {
                vector_axis,
                row_axis,
                panel,
                ..Tile::default()
            },
            machine,
            lanes,
            element_bytes: dtype.bytes() as i64,
            operands,
            columns: vector.likely,
            needs_whole_panels: stores == 1
                && stage
                    .reads
                    .iter()
                    .any(|read| stage.is_small_window_over(read)),
            masks_loads: false,
            holds_products: dtype.is_integer()
                && !machine.multiplies_bytes
                && !machine.loads_operands_early,
            rows: row.map_or(1, |row| row.likely),
            repeats: volume(stage, |axis| !axis.is_reduce && !is_tiled(axis)),
            depth: volume(stage, |axis| axis.is_reduce),
            store_cycles: STORE_CYCLES * stores as f64,
            packing_cycles: 0.0,
        };
        if let Some(panel) = panel {
            model.choose_packing(stage, panel, is_constant(&stage.reads[panel].buffer));
        }
        model.masks_loads = vector.extent.as_int().is_none() && !model.blank.packs;
        model
    }

    fn choose_packing(&mut self, stage: &Stage, panel: usize, is_constant: bool) {
        let (read, stride) = (&stage.reads[panel], self.operands[panel].stride);
        let reuse = volume(stage, |axis| !read.uses(axis));
        // A contiguous operand that is wider than a tile has its rows far apart, where they evict each other.
        self.blank.packs = match stride {
            Stride::Packed(_) => false,
            Stride::Unit if is_constant => self.columns > 2 * self.lanes,
            Stride::Unit => self.columns > 4 * self.lanes && reuse >= LEAST_REUSE_TO_PACK,
            _ => true,
        };
        if !self.blank.packs {
            return;
        }
        self.operands[panel].stride = Stride::Unit;
        let each = match stride {
            _ if is_constant => 0.0,
            Stride::Unit => 1.0 / self.lanes as f64,
            _ => GATHERED_PACKING_CYCLES,
        };
        self.packing_cycles = volume(stage, |axis| read.uses(axis)) * each;
    }

    /// Adds every tile that fits the registers, with its cost.
    pub(super) fn offer(&self, found: &mut Vec<Tile>) {
        let heights = match self.blank.row_axis {
            Some(_) => 2..=self.rows.min(MAX_ROWS),
            None => 1..=1,
        };
        for width in self.widths() {
            for rows in heights.clone().rev().filter(|rows| self.fits(*rows, width)) {
                found.push(Tile {
                    width,
                    rows,
                    cycles: self.stage_cycles(rows, width),
                    ..self.blank.clone()
                });
            }
        }
    }

    fn widths(&self) -> Vec<i64> {
        for operand in &self.operands {
            if let Stride::Packed(width) = operand.stride {
                return vec![width];
            }
        }
        // A panel of a few columns is no wider than the shortest vector that holds them.
        if self.lanes > SHORTEST_VECTOR && self.columns <= SHORTEST_VECTOR {
            return vec![SHORTEST_VECTOR];
        }
        let most = MAX_LANES.min(self.vectors_in(self.columns).saturating_mul(self.lanes));
        let mut widths = WIDTHS.map(|count| count * self.lanes).to_vec();
        widths.retain(|width| *width <= most);
        if self.machine.least_lanes() < self.lanes {
            widths.push(self.machine.least_lanes());
        }
        if self.needs_whole_panels {
            widths.push(3 * self.machine.least_lanes());
            widths.retain(|width| self.columns % width == 0);
        }
        widths
    }

    fn vectors_in(&self, width: i64) -> i64 {
        (width - 1) / self.lanes + 1
    }

    /// Whether the accumulators and their operands all have registers.
    fn fits(&self, rows: i64, width: i64) -> bool {
        /// What a generator that loads early keeps for itself.
        const SCRATCH_REGISTERS: i64 = 2;
        let vectors = self.vectors_in(width);
        let operands = match rows {
            // One broadcast element, and one vector at a time.
            1 => 2,
            _ if self.machine.loads_operands_early => vectors + rows + SCRATCH_REGISTERS,
            _ => vectors + 1,
        };
        let operands = operands + i64::from(self.holds_products);
        let registers = self.machine.vector_registers as i64;
        let is_short = !self.masks_loads || rows * vectors <= MOST_MASKED_ACCUMULATORS;
        is_short && rows * vectors + operands <= registers
    }

    fn stage_cycles(&self, rows: i64, width: i64) -> f64 {
        let mut cycles = 0.0;
        for (height, down) in parts(self.rows, rows) {
            for (columns, across) in parts(self.columns, width) {
                cycles += down * across * self.tile_cycles(height, columns, width);
            }
        }
        let remainders = i32::from(self.rows % rows != 0) + i32::from(self.columns % width != 0);
        (cycles * self.repeats + self.packing_cycles) * REMAINDER_PENALTY.powi(remainders)
    }

    /// One tile of `rows` by `columns`, which is less than `width` at the edge.
    fn tile_cycles(&self, rows: i64, columns: i64, width: i64) -> f64 {
        let costs = self.machine.costs;
        let vectors = self.loads_for(columns) as f64;
        let accumulators = rows as f64 * vectors;
        let (mut own_loads, mut shared_loads) = (0.0, 0.0);
        for operand in &self.operands {
            let each = match operand.stride {
                Stride::Zero => 1.0,
                Stride::Grouped(size) if size % width == 0 => 1.0,
                Stride::Unit | Stride::Packed(_) => vectors,
                Stride::Grouped(_) | Stride::Other => LOADS_PER_GATHERED_LANE * columns as f64,
            };
            if operand.differs_by_row {
                own_loads += each * rows as f64;
            } else {
                shared_loads += each;
            }
        }
        let loads = own_loads + shared_loads;
        let issue = (accumulators.max(loads) / costs.ports).max(costs.multiply_add_latency);
        let step = issue + LOAD_RISK * loads + SHARED_LOAD_RISK * shared_loads;
        let broadcasts = costs.broadcast * own_loads;
        let misses = costs.cache_miss * shared_loads * self.missed_share(width);
        let epilogue = accumulators * self.store_cycles;
        self.depth * (step + broadcasts + misses) + epilogue + costs.tile_setup
    }

    /// What is left after whole vectors is loaded in shorter ones, and then lane by lane.
    fn loads_for(&self, columns: i64) -> i64 {
        let (mut loads, mut left) = (0, columns);
        for lanes in [self.lanes, 2 * SHORTEST_VECTOR, SHORTEST_VECTOR, 1] {
            loads += left / lanes;
            left %= lanes;
        }
        loads
    }

    /// How much of a panel this wide has left the cache when the next rows come to it.
    fn missed_share(&self, width: i64) -> f64 {
        if self.blank.panel.is_none() || self.blank.row_axis.is_none() {
            return 0.0;
        }
        let Range { start, end } = PANEL_OUTGROWS_CACHE;
        let bytes = self.depth * (width * self.element_bytes) as f64;
        let filled = bytes / self.machine.caches.level2_bytes as f64;
        ((filled - start) / (end - start)).clamp(0.0, 1.0)
    }
}

/// The sizes that `extent` is cut into, each with its count.
fn parts(extent: i64, size: i64) -> impl Iterator<Item = (i64, f64)> {
    [(size, (extent / size) as f64), (extent % size, 1.0)]
        .into_iter()
        .filter(|(size, _)| *size > 0)
}

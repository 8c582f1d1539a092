//! Shapes the innermost loops of a stage that has no register tile: vectors, unrolled choices and cache lines.

use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Intrinsic};
use tirlab_source::Result;

use super::access::{Stride, divisor, lane_axis};
use super::lanes::LANES_KEY;
use super::loops::{AxisLoop, SizedLoop};
use super::scheduler::Scheduler;
use crate::fuse::{Access, Axis, Stage};
use crate::tir::MAX_LANES;

/// Iterations below which one vector at a time is fast enough: they take about a microsecond.
const SMALLEST_WIDENED: i64 = 1 << 12;
/// Operations of a formula that is still computed on several vectors at once. Three math functions fill the registers.
const MAX_WIDENED_OPERATIONS: usize = 3 * FUNCTION_COST;
/// Operations that take less time than the four cycles between two updates of one accumulator.
pub(super) const LIGHT_OPERATIONS: usize = 4;
/// The most alternatives of a formula that are unrolled. Winograd's largest matrix has six rows.
const MAX_SELECTOR: i64 = 8;
/// The lanes of the shortest vector.
const SHORTEST_VECTOR: i64 = 4;
/// From this many vectors on, the part of one at the end of a row costs too little to join rows for.
const LONG_ROW_VECTORS: i64 = 16;
/// What a division and a math function take, in additions.
const DIVISION_COST: usize = 8;
const FUNCTION_COST: usize = 16;

impl Scheduler {
    /// Shapes `loops`, which are the innermost loops of a stage, in order. Gives the spatial loops that are left
    /// plain, outermost first.
    pub(super) fn shape_inner(
        &mut self,
        stage: &Stage,
        loops: &[AxisLoop],
    ) -> Result<Vec<SizedLoop>> {
        let units = loops.iter().rev().take_while(|(each, _)| each.is_unit());
        let mut loops = loops[..loops.len() - units.count()].to_vec();
        if self.lanes(stage) == 1 {
            return Ok(spatial(&loops));
        }
        if stage.is_reduction() {
            self.reduce_in_lanes(stage, &mut loops)?;
            return Ok(spatial(&loops));
        }
        let is_fastest = |(_, axis): &AxisLoop| Stride::of(&stage.output, axis) == Stride::Unit;
        match loops.iter().position(is_fastest) {
            Some(position) => self.vectorize_elementwise(stage, loops, position),
            None => Ok(spatial(&loops)),
        }
    }

    fn lanes(&self, stage: &Stage) -> i64 {
        self.machine.lanes_of(stage.output.buffer.dtype)
    }

    /// Asks for a partial result in each lane, if the last of `loops` is contiguous and long enough.
    fn reduce_in_lanes(&mut self, stage: &Stage, loops: &mut Vec<AxisLoop>) -> Result<()> {
        let innermost = loops.last().map(|(_, axis)| &axis.var);
        if lane_axis(stage).is_none_or(|axis| Some(&axis.var) != innermost) {
            return Ok(());
        }
        let along = self.fuse_contiguous(stage, loops)?;
        let extent = along.extent.unwrap_or(i64::MAX);
        if extent < 2 * self.machine.least_lanes() {
            return Ok(());
        }
        let vectors = if is_cheap(&stage.value, LIGHT_OPERATIONS) {
            self.choices.vectors
        } else {
            1
        };
        // Each lane should take in two elements or more.
        let most = MAX_LANES.min(1 << (extent / 2).ilog2());
        let count = most.min(vectors * self.lanes(stage));
        self.sch.annotate(along.handle, LANES_KEY, count.into())
    }

    /// Makes vectors of `loops[position]`, and unrolls the loops that choose among formulas just outside them.
    fn vectorize_elementwise(
        &mut self,
        stage: &Stage,
        mut loops: Vec<AxisLoop>,
        position: usize,
    ) -> Result<Vec<SizedLoop>> {
        let vector_axis = loops[position].1;
        let is_unrolled = |(each, axis): &AxisLoop| {
            axis.var != vector_axis.var
                && selector(stage, axis).is_some()
                && each.extent.is_some_and(|extent| extent <= MAX_SELECTOR)
        };
        let is_in_order = position + 1 == loops.len() && !loops.iter().any(is_unrolled);
        let along = if is_in_order {
            self.fuse_contiguous(stage, &mut loops)?
        } else {
            loops.remove(position).0
        };
        let (unrolled, loops): (Vec<AxisLoop>, Vec<AxisLoop>) =
            loops.into_iter().partition(is_unrolled);
        let (unrolled, mut outer) = (spatial(&unrolled), spatial(&loops));
        if along.extent.is_some_and(|extent| extent < SHORTEST_VECTOR) {
            outer.push(along);
            return Ok(if is_in_order { outer } else { Vec::new() });
        }

        let is_gathered = |read: &&Access| Stride::of(read, vector_axis) == Stride::Other;
        let gathered: Vec<&Access> = stage.reads.iter().filter(is_gathered).collect();
        let line = self.split_off_line(&gathered, &loops, &mut outer)?;
        let is_simple = unrolled.is_empty() && gathered.is_empty() && along.extent.is_some();
        let width = self.step_width(stage, is_simple);
        let mut vector = along;
        if along.extent.is_none_or(|extent| extent > width) {
            let steps;
            (steps, vector) = self.split(along, width)?;
            outer.push(steps);
        }
        if !is_in_order || line.is_some() {
            self.reorder(&[&outer[..], line.as_slice(), &unrolled, &[vector]].concat())?;
        }
        for each in unrolled {
            self.sch.unroll(each.handle)?;
        }
        self.sch.vectorize(vector.handle)?;
        Ok(outer)
    }

    /// The elements in one step. Several vectors hide each other's latency, at the price of more code.
    fn step_width(&self, stage: &Stage, is_simple: bool) -> i64 {
        let is_wide = is_simple
            && stage.iterations() >= SMALLEST_WIDENED
            && is_cheap(&stage.value, MAX_WIDENED_OPERATIONS);
        let lanes = self.lanes(stage);
        if is_wide {
            lanes * self.choices.vectors.min(MAX_LANES / lanes)
        } else {
            lanes
        }
    }

    /// Splits a cache line's worth off the loop along which a `gathered` read is contiguous.
    ///
    /// With that just outside the vectors, a transposed read uses its lines whole.
    fn split_off_line(
        &mut self,
        gathered: &[&Access],
        loops: &[AxisLoop],
        outer: &mut [SizedLoop],
    ) -> Result<Option<SizedLoop>> {
        let across = gathered.iter().find_map(|read| {
            let mut strides = loops.iter().map(|(_, axis)| Stride::of(read, axis));
            Some((strides.position(|stride| stride == Stride::Unit)?, read))
        });
        let Some((at, read)) = across.filter(|(at, _)| !outer[*at].is_unit()) else {
            return Ok(None);
        };
        let elements = self.machine.caches.line_bytes / read.buffer.dtype.bytes() as i64;
        let line;
        (outer[at], line) = self.split(outer[at], elements)?;
        Ok(Some(line))
    }

    /// Takes the last loop off `loops`. While it is short and ends in part of a vector, the loops before it that
    /// continue it in memory are fused in.
    fn fuse_contiguous(&mut self, stage: &Stage, loops: &mut Vec<AxisLoop>) -> Result<SizedLoop> {
        let lanes = self.lanes(stage);
        let is_ragged = |size: i64| size < LONG_ROW_VECTORS * lanes && size % lanes != 0;
        let mut first = loops.len() - 1;
        let mut size = loops[first].0.extent;
        while let Some(short) = size
            && is_ragged(short)
            && first > 0
            && continues(stage, loops[first - 1], loops[first])
        {
            first -= 1;
            let extent = loops[first].0.extent;
            size = extent.and_then(|extent| extent.checked_mul(short));
        }
        let fused: Vec<SizedLoop> = loops.drain(first..).map(|(each, _)| each).collect();
        self.fuse(&fused)
    }
}

/// The loops before the first that reduces.
fn spatial(loops: &[AxisLoop]) -> Vec<SizedLoop> {
    let before = loops.iter().take_while(|(_, axis)| !axis.is_reduce);
    before.map(|(each, _)| *each).collect()
}

/// Whether the two loops together go through each buffer as one loop would.
fn continues(stage: &Stage, (outer, outer_axis): AxisLoop, (inner, inner_axis): AxisLoop) -> bool {
    let is_adjacent = |access: &Access| {
        let dimensions = [outer_axis, inner_axis].map(|axis| access.dimension_of(axis));
        match dimensions {
            [Some(a), Some(b)] => a + 1 == b && access.buffer.shape[b].as_int() == inner.extent,
            _ => !access.uses(outer_axis) && !access.uses(inner_axis),
        }
    };
    let is_whole = outer.extent.is_some() && outer.extent == outer_axis.extent.as_int();
    is_whole
        && outer_axis.is_reduce == inner_axis.is_reduce
        && stage.reads.iter().chain([&stage.output]).all(is_adjacent)
        && !uses_as_value(&stage.value, inner_axis)
        && !uses_as_value(&stage.value, outer_axis)
}

/// Whether the axis appears outside the indices of loads.
fn uses_as_value(value: &Expr, axis: &Axis) -> bool {
    let mut found = value.as_var() == Some(&axis.var);
    if value.as_load().is_none() {
        value
            .kind()
            .for_each_child(|child| found = found || uses_as_value(child, axis));
    }
    found
}

/// The number of alternatives, if the stage picks its formula by comparing `axis` or `axis % count` with literals.
pub(super) fn selector(stage: &Stage, axis: &Axis) -> Option<i64> {
    let mut count = None;
    stage.value.walk(&mut |expr| {
        if let ExprKind::Select(condition, ..) = expr.kind()
            && let Some((subject, literal)) = condition.as_binary(BinaryOp::Eq)
            && literal.as_int().is_some()
        {
            let (var, period) = subject
                .as_binary(BinaryOp::FloorMod)
                .unwrap_or((subject, &axis.extent));
            if var.as_var() == Some(&axis.var) {
                count = period.as_int();
            }
        }
    });
    count.filter(|count| (2..=MAX_SELECTOR).contains(count))
}

/// The small `m` of an index `axis // m`.
pub(super) fn period(stage: &Stage, axis: &Axis) -> Option<i64> {
    let indices = stage.reads.iter().flat_map(|read| &read.indices);
    let mut divisors = indices.filter_map(|index| divisor(index, BinaryOp::FloorDiv, axis));
    divisors.find(|divisor| (2..=MAX_SELECTOR).contains(divisor))
}

/// Whether the value takes no longer than this many additions. Indices are not counted.
pub(super) fn is_cheap(value: &Expr, operations: usize) -> bool {
    cost(value) <= operations
}

fn cost(expr: &Expr) -> usize {
    let mut total = match (expr.kind(), expr.as_intrinsic()) {
        (ExprKind::Load { .. } | ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Var(_), _) => {
            return 0;
        }
        (ExprKind::Binary(op, ..), _) if op.is_division() => DIVISION_COST,
        (_, Some((Intrinsic::Abs | Intrinsic::IfThenElse, _))) => 1,
        (ExprKind::Call { .. }, _) => FUNCTION_COST,
        _ => 1,
    };
    expr.kind().for_each_child(|child| total += cost(child));
    total
}

//! Nests over rows: elementwise chains, transposes, softmax, normalisation. What a row needs is computed just
//! before it, so the data crosses the memory bus once and the rest happens in the first-level cache.

use tirlab_ir::tir::{BinaryOp, Block, Expr, IterKind, Stmt, Var};
use tirlab_ir::{DType, join};
use tirlab_source::Result;

use super::access::Stride;
use super::inner::{LIGHT_OPERATIONS, is_cheap, period, selector};
use super::loops::{AxisLoop, SizedLoop, TASKS, handles, iterations};
use super::plan::Planner;
use super::prefetch::Prefetch;
use super::scheduler::Scheduler;
use crate::fuse::{Access, Axis, Stage, perfect_nest};
use crate::tir::MAX_LANES;

/// Elements of a row of which the few copies that a nest makes fill half of a 32 KB first-level cache.
const LONG_ROW: i64 = 1024;
/// Rows that go through a stage together. Eight chains hide the latency of four cycles on two ports.
const MAX_ROWS_TOGETHER: i64 = 8;
/// Fewer elements than two short vectors are left as scalars.
const SMALLEST_SCHEDULED: i64 = 8;
/// Vector steps in a task that is cut from one long row, which makes its call cheap beside its work.
const STEPS_PER_TASK: i64 = 64;
/// How many times as long as a light formula any other is taken to be.
const HEAVY_WORK: i64 = 4;

/// A stage, and the producers that are computed under its outer loops.
pub(super) struct RowNest {
    pub(super) last: usize,
    /// The axes of `last` that become those loops, outermost first.
    outer: Vec<RowAxis>,
    /// Consumers first, each with the number of outer loops that it stands in.
    pub(super) producers: Vec<(usize, usize)>,
}

/// The axis of a stage that one outer loop fixes, as `var // period`.
#[derive(Clone, PartialEq)]
struct RowAxis {
    var: Var,
    period: i64,
}

impl RowAxis {
    fn is(&self, index: &Expr) -> bool {
        match index.as_binary(BinaryOp::FloorDiv) {
            Some((a, b)) => a.as_var() == Some(&self.var) && b.is_int(self.period),
            None => self.period == 1 && index.as_var() == Some(&self.var),
        }
    }
}

impl RowNest {
    pub(super) fn describe(&self, stages: &[Stage]) -> String {
        let members = self.producers.iter().rev().map(|(stage, _)| *stage);
        let names = members
            .chain([self.last])
            .map(|at| format!("`{}`", stages[at].name));
        let axes = self.outer.iter().map(|axis| match axis.period {
            1 => axis.var.name().to_string(),
            period => format!("{} // {period}", axis.var.name()),
        });
        format!("{} together for each {}", join(names), join(axes))
    }
}

impl Planner<'_> {
    /// `None` if no producer fits under the outer loops of `last`.
    pub(super) fn row_nest(&self, last: usize) -> Option<RowNest> {
        let mut members = vec![(last, row_axes(&self.stages[last]))];
        for at in (0..last).rev() {
            // A tiled stage and its epilogue have a nest of their own.
            if !self.is_movable(at) || self.anchor_of(at).is_some() {
                continue;
            }
            let axes = self.shared_axes(at, &members);
            if !axes.is_empty() {
                members.push((at, axes));
            }
        }
        let (_, mut outer) = members.remove(0);
        let producers = members.into_iter().map(|(at, axes)| (at, axes.len()));
        let producers: Vec<(usize, usize)> = producers.collect();
        outer.truncate(producers.iter().map(|(_, depth)| *depth).max()?);
        Some(RowNest {
            last,
            outer,
            producers,
        })
    }

    /// The axes of `producer` that the outer loops fix alike for every read of it by `members`.
    fn shared_axes(&self, producer: usize, members: &[(usize, Vec<RowAxis>)]) -> Vec<RowAxis> {
        let stage = &self.stages[producer];
        let mut common: Option<Vec<RowAxis>> = None;
        for consumer in self.consumers(producer) {
            let Some((_, outer)) = members.iter().find(|(member, _)| *member == consumer) else {
                return Vec::new();
            };
            for read in self.stages[consumer].reads_of(&stage.output.buffer) {
                let fixed = fixed_axes(stage, read, outer);
                let common = common.get_or_insert_with(|| fixed.clone());
                let alike = common.iter().zip(&fixed).take_while(|(a, b)| a == b);
                common.truncate(alike.count());
            }
        }
        common.unwrap_or_default()
    }
}

/// The axes that can be outer loops: all but those that become vectors or are unrolled.
fn row_axes(stage: &Stage) -> Vec<RowAxis> {
    let row_axis = |axis: &Axis| {
        let period = period(stage, axis);
        let is_unrolled = period.is_none() && selector(stage, axis).is_some();
        if is_vector_axis(stage, axis) || is_unrolled {
            return None;
        }
        Some(RowAxis {
            var: axis.var.clone(),
            period: period.unwrap_or(1),
        })
    };
    stage.spatial_axes().filter_map(row_axis).collect()
}

fn is_vector_axis(stage: &Stage, axis: &Axis) -> bool {
    !stage.is_reduction() && Stride::of(&stage.output, axis) == Stride::Unit
}

/// The axes of `producer` that the first few of a consumer's `outer` axes fix through `read`.
fn fixed_axes(producer: &Stage, read: &Access, outer: &[RowAxis]) -> Vec<RowAxis> {
    let fixed = |(depth, row_axis): (usize, &RowAxis)| {
        let dimension = read.indices.iter().position(|index| row_axis.is(index))?;
        let var = producer.output.indices[dimension].as_var()?;
        let axis = &producer.axes[producer.position(var)?];
        // A stage with one element for each row has no vectors to lose.
        let has_vectors = producer.spatial_axes().count() > depth + 1;
        if (has_vectors && is_vector_axis(producer, axis)) || selector(producer, axis).is_some() {
            return None;
        }
        Some(RowAxis {
            var: var.clone(),
            period: 1,
        })
    };
    outer.iter().enumerate().map_while(fixed).collect()
}

/// The loops of the last stage of a [`RowNest`].
struct RowLoops<'a> {
    outer: Vec<SizedLoop>,
    inner: Vec<AxisLoop<'a>>,
    /// The axis of the last outer loop, if that runs over all of it.
    row_axis: Option<&'a Axis>,
}

impl Scheduler {
    pub(super) fn rows(&mut self, nest: &RowNest, stages: &[Stage]) -> Result<()> {
        let last = &stages[nest.last];
        let mut loops = self.row_loops(nest, last)?;
        let depths = nest.producers.iter().map(|(_, depth)| *depth);
        let shared_depth = depths.min().unwrap_or(0);
        let mut members = nest.producers.iter().map(|(at, _)| &stages[*at]);
        let has_reduction = last.is_reduction() || members.any(Stage::is_reduction);
        if has_reduction && shared_depth == loops.outer.len() {
            self.group_short_rows(&mut loops)?;
        }

        let inner: Vec<SizedLoop> = loops.inner.iter().map(|(each, _)| *each).collect();
        let row_bytes = iterations(&inner).saturating_mul(last.output.buffer.dtype.bytes() as i64);
        let mut members = vec![(last, loops.inner)];
        for (at, depth) in &nest.producers {
            let stage = &stages[*at];
            members.push((stage, self.attach_nest(stage, loops.outer[depth - 1])?));
        }
        // The other stages wait for memory, unless the one that computes most fetches for them.
        let busiest = members.iter().position(|(stage, _)| {
            !stage.is_reduction() && work(stage) > 2 * last.likely_iterations()
        });
        let member_stages: Vec<&Stage> = members.iter().map(|(stage, _)| *stage).collect();
        for (position, (stage, inner)) in members.iter().enumerate() {
            let plain = self.shape_inner(stage, inner)?;
            if busiest == Some(position) && self.within.is_none() {
                self.prefetch_rows(&member_stages, &plain, row_bytes)?;
            }
        }
        let total = member_stages.into_iter().map(work);
        let total = total.fold(0, i64::saturating_add);
        self.parallelize(&loops.outer[..shared_depth], total)
            .map(drop)
    }

    /// Puts the loops of the nest's outer axes first.
    fn row_loops<'a>(&mut self, nest: &RowNest, stage: &'a Stage) -> Result<RowLoops<'a>> {
        let (_, own) = self.own_loops(stage)?;
        let mut loops = RowLoops {
            outer: Vec::new(),
            inner: Vec::new(),
            row_axis: None,
        };
        let mut leading_units = Vec::new();
        for (each, axis) in own.iter().copied().zip(&stage.axes) {
            let is_leading = loops.outer.is_empty() && loops.inner.is_empty();
            match nest.outer.iter().find(|outer| outer.var == axis.var) {
                Some(RowAxis { period: 1, .. }) => {
                    loops.outer.push(each);
                    loops.row_axis = Some(axis);
                }
                Some(RowAxis { period, .. }) => {
                    let (tiles, within) = self.split(each, *period)?;
                    loops.outer.push(tiles);
                    loops.inner.push((within, axis));
                    loops.row_axis = None;
                }
                None if is_leading && each.is_unit() && !axis.is_reduce => leading_units.push(each),
                None => loops.inner.push((each, axis)),
            }
        }
        let mut order = [&leading_units[..], &loops.outer].concat();
        order.extend(loops.inner.iter().map(|(each, _)| *each));
        if handles(&order) != handles(&own) {
            self.reorder(&order)?;
        }
        Ok(loops)
    }

    /// A row's stages each wait for the one before. The processor overlaps short rows only if they stand side by side.
    fn group_short_rows(&mut self, loops: &mut RowLoops) -> Result<()> {
        let (Some(axis), Some(rows)) = (loops.row_axis, loops.outer.last_mut()) else {
            return Ok(());
        };
        let extents = loops.inner.iter().map(|(each, _)| each.extent);
        let length = extents.fold(1i64, |length, extent| {
            length.saturating_mul(extent.unwrap_or(LONG_ROW))
        });
        if let Some(together) = rows_together(rows.extent, length) {
            let within;
            (*rows, within) = self.split(*rows, together)?;
            loops.inner.insert(0, (within, axis));
        }
        Ok(())
    }

    /// Has the last of the `plain` loops fetch the next row of what `stages` read, and this row of the first's result.
    fn prefetch_rows(
        &mut self,
        stages: &[&Stage],
        plain: &[SizedLoop],
        row_bytes: i64,
    ) -> Result<()> {
        let Some(steps) = plain.last() else {
            return Ok(());
        };
        let bytes_per_step = row_bytes / iterations(plain).max(1);
        let reads = stages
            .iter()
            .flat_map(|stage| stage.reads.iter().map(|read| (*stage, read, row_bytes)));
        let result = stages.first().map(|last| (*last, &last.output, 0));
        let mut prefetches: Vec<Prefetch> = reads
            .chain(result)
            .filter(|(stage, access, _)| stage.is_one_to_one(access) && stage.is_in_order(access))
            .map(|(_, access, distance)| Prefetch {
                buffer: &access.buffer,
                distance,
                bytes_per_step,
            })
            .collect();
        prefetches.dedup_by_key(|prefetch| prefetch.buffer);
        self.prefetch(*steps, &prefetches)
    }

    /// Schedules a stage in loops of its own.
    pub(super) fn lone_stage(&mut self, stage: &Stage) -> Result<()> {
        if stage.iterations() < SMALLEST_SCHEDULED {
            return Ok(());
        }
        let (_, loops) = self.own_loops(stage)?;
        let loops: Vec<AxisLoop> = loops.into_iter().zip(&stage.axes).collect();
        let mut outer = self.shape_inner(stage, &loops)?;
        outer.drain(..outer.iter().take_while(|each| each.is_unit()).count());
        // The loop of single vectors must stay inside the tasks.
        if !stage.is_reduction()
            && let Some(steps) = outer.pop()
        {
            let is_long = steps.extent.is_none_or(|count| count >= 4 * STEPS_PER_TASK);
            if is_long && iterations(&outer) < TASKS && self.is_worth_threads(work(stage)) {
                outer.push(self.split(steps, STEPS_PER_TASK)?.0);
            }
        }
        self.parallelize(&outer, work(stage)).map(drop)
    }

    /// For a kernel that is not all stages, such as a scatter. Its nests keep their order.
    pub(super) fn lone_nest(&mut self, nest: &Stmt) -> Result<()> {
        if let Some(stage) = Stage::of(nest) {
            return self.lone_stage(&stage);
        }
        let Some(block) = perfect_nest(nest).1.as_block() else {
            return Ok(());
        };
        let Some((dtype, extent)) = stored_slice(block) else {
            return Ok(());
        };
        let lanes = self.machine.lanes_of(dtype);
        if lanes == 1 || extent.is_some_and(|extent| extent < self.machine.least_lanes()) {
            return Ok(());
        }
        let block = self.sch.get_block(&block.name)?;
        let Some(&handle) = self.sch.get_loops(block)?.last() else {
            return Ok(());
        };
        // The index of a slice is computed once for each step, so a step is as long as is known to fit.
        let width = match extent {
            Some(_) => MAX_LANES.min(2 * self.choices.vectors * lanes),
            None => lanes,
        };
        let (_, vector) = self.split(SizedLoop::new(handle, extent), width)?;
        self.sch.vectorize(vector.handle)
    }
}

/// The type and the literal length of the slice that the block's last iterator stores, if its elements are independent.
fn stored_slice(block: &Block) -> Option<(DType, Option<i64>)> {
    let iter = block.iters.last()?;
    let (buffer, indices, value) = block.body.as_slice().last()?.as_store()?;
    let (last, others) = indices.split_last()?;
    let is_slice =
        last.as_var() == Some(&iter.var) && others.iter().all(|index| !index.uses(&iter.var));
    let reads_elsewhere = value.any(&mut |expr| {
        expr.as_load()
            .is_some_and(|(read, at)| read.data == buffer.data && at != indices)
    });
    if block.init.is_some() || iter.kind != IterKind::Spatial || !is_slice || reads_elsewhere {
        return None;
    }
    Some((buffer.dtype, iter.domain.extent.as_int()))
}

/// How many of `rows` of this length go through each stage together, if more than one.
fn rows_together(rows: Option<i64>, length: i64) -> Option<i64> {
    /// With fewer groups, the threads would have too few tasks.
    const LEAST_GROUPS: i64 = 4;
    let most = (LONG_ROW / length.max(1)).min(MAX_ROWS_TOGETHER);
    let divides = |size: &i64| *size > 1 && rows.is_some_and(|rows| rows % size == 0);
    let size = (most / 2..=most).rfind(divides).unwrap_or(most);
    if size <= 1 || rows.is_some_and(|rows| rows < LEAST_GROUPS * size) {
        return None;
    }
    Some(size)
}

/// In units of one light operation on one element.
fn work(stage: &Stage) -> i64 {
    let each = if is_cheap(&stage.value, LIGHT_OPERATIONS) {
        1
    } else {
        HEAVY_WORK
    };
    stage.likely_iterations().saturating_mul(each)
}

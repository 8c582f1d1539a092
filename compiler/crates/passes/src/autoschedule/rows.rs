//! Nests over rows: elementwise chains, transposes, softmax, normalisation. What a row needs is computed just
//! before it, so the data crosses the memory bus once and the rest happens in the first-level cache.

use super::loops::{Piece, TASKS, count, is_cheap, period, selector};
use super::streams::Wish;
use super::tile::{Walk, lanes};
use super::{Plan, Scheduler};
use crate::fuse::{Access, Axis, Stage, innermost};
use crate::tir::MAX_LANES;
use tirlab_ir::tir::{BinaryOp, Expr, IterKind, Stmt, Var};
use tirlab_source::Result;

/// Elements of which a few copies fit in the first-level cache.
const LONG_ROW: i64 = 1024;

/// A stage with its innermost loops, each with its axis.
type Nest<'a> = (&'a Stage, Vec<(Piece, &'a Axis)>);

/// The axis of a stage that one outer loop fixes, as `var // period`.
#[derive(Clone, PartialEq)]
struct Shared {
    var: Var,
    period: i64,
}

impl Shared {
    fn is(&self, index: &Expr) -> bool {
        match index.as_binary(BinaryOp::FloorDiv) {
            Some((a, b)) => a.as_var() == Some(&self.var) && b.is_int(self.period),
            None => self.period == 1 && index.as_var() == Some(&self.var),
        }
    }
}

impl Scheduler {
    /// Schedules `last`, with the producers that fit under its outer loops. Gives those.
    pub(super) fn rows(&mut self, plan: &Plan, last: usize) -> Result<Vec<usize>> {
        let stage = &plan.stages[last];
        let is_row = |axis: &&Axis| {
            let is_vector =
                !stage.is_reduction() && Walk::of(&stage.output, axis) == Walk::Contiguous;
            !is_vector && (period(stage, axis).is_some() || selector(stage, axis).is_none())
        };
        let shared = |axis: &Axis| Shared {
            var: axis.var.clone(),
            period: period(stage, axis).unwrap_or(1),
        };
        let members = members(
            plan,
            last,
            stage.spatial_axes().filter(is_row).map(shared).collect(),
        );
        let Some((_, keys)) = members.iter().skip(1).max_by_key(|(_, keys)| keys.len()) else {
            return self.lone_stage(stage).map(|()| Vec::new());
        };

        let (_, loops) = self.own_loops(stage)?;
        let (mut units, mut outer, mut inner, mut last_row) =
            (Vec::new(), Vec::new(), Vec::new(), None);
        for (piece, axis) in loops.iter().copied().zip(&stage.axes) {
            match members[0].1[..keys.len()]
                .iter()
                .find(|key| key.var == axis.var)
            {
                Some(Shared { period: 1, .. }) => {
                    outer.push(piece);
                    last_row = Some((piece, axis));
                }
                Some(key) => {
                    let (tiles, within) = self.split(piece, key.period)?;
                    outer.push(tiles);
                    last_row = None;
                    inner.push((within, axis));
                }
                None if piece.is_unit()
                    && !axis.is_reduce
                    && inner.is_empty()
                    && outer.is_empty() =>
                {
                    units.push(piece)
                }
                None => inner.push((piece, axis)),
            }
        }
        let order: Vec<Piece> = units
            .iter()
            .chain(&outer)
            .chain(inner.iter().map(|(piece, _)| piece))
            .copied()
            .collect();
        if !order
            .iter()
            .map(|piece| piece.handle)
            .eq(loops.iter().map(|piece| piece.handle))
        {
            self.reorder(&order)?;
        }

        let depth = members
            .iter()
            .map(|(_, keys)| keys.len())
            .min()
            .unwrap_or(0);
        let stages = || members.iter().map(|(member, _)| &plan.stages[*member]);
        let row = inner
            .iter()
            .map(|(piece, _)| piece.extent.unwrap_or(LONG_ROW))
            .fold(1, i64::saturating_mul);
        if let Some((rows, axis)) =
            last_row.filter(|_| depth == outer.len() && stages().any(Stage::is_reduction))
            && let Some(together) = rows_together(rows, row)
        {
            let within;
            (outer[depth - 1], within) = self.split(rows, together)?;
            inner.insert(0, (within, axis));
        }

        let step_bytes =
            count(&inner.iter().map(|(piece, _)| *piece).collect::<Vec<_>>()).saturating_mul(4);
        let mut nests = vec![(stage, inner)];
        for (member, keys) in &members[1..] {
            let stage = &plan.stages[*member];
            nests.push((stage, self.attach_nest(stage, outer[keys.len() - 1])?));
        }
        self.shape_nests(&nests, step_bytes)?;
        self.parallelize(
            &outer[..depth],
            nests
                .iter()
                .map(|(stage, _)| work(stage))
                .fold(0, i64::saturating_add),
        )?;
        Ok(members[1..].iter().map(|(member, _)| *member).collect())
    }

    /// Shapes the innermost loops of the stages that share a step of `step_bytes`, the last stage first.
    fn shape_nests(&mut self, nests: &[Nest], step_bytes: i64) -> Result<()> {
        let last = nests[0].0;
        let slowest = nests
            .iter()
            .position(|(stage, _)| !stage.is_reduction() && work(stage) > 2 * last.iterations());
        for (at, (stage, loops)) in nests.iter().enumerate() {
            let plain = self.shape_inner(stage, loops)?;
            // The other stages wait for memory, unless the one that computes most fetches for them.
            if let Some(steps) = plain
                .last()
                .filter(|_| slowest == Some(at) && self.within.is_none())
            {
                let each_step = step_bytes / count(&plain).max(1);
                let is_stream = |stage: &Stage, access: &Access| {
                    stage.is_one_to_one(access) && stage.is_in_order(access)
                };
                let reads = nests.iter().flat_map(|(stage, _)| {
                    stage.reads.iter().filter(|read| is_stream(stage, read))
                });
                let mut wishes: Vec<Wish> = reads
                    .map(|read| Wish {
                        buffer: &read.buffer,
                        distance: step_bytes,
                        each_step,
                    })
                    .collect();
                wishes.dedup_by_key(|wish| wish.buffer);
                if is_stream(last, &last.output) {
                    wishes.push(Wish {
                        buffer: &last.output.buffer,
                        distance: 0,
                        each_step,
                    });
                }
                self.prefetch(*steps, &wishes)?;
            }
        }
        Ok(())
    }

    /// Schedules a stage in loops of its own.
    pub(super) fn lone_stage(&mut self, stage: &Stage) -> Result<()> {
        if stage.iterations() < 8 {
            return Ok(());
        }
        let loops: Vec<_> = self
            .own_loops(stage)?
            .1
            .into_iter()
            .zip(&stage.axes)
            .collect();
        let mut outer = self.shape_inner(stage, &loops)?;
        outer.drain(..outer.iter().take_while(|piece| piece.is_unit()).count());
        // The loop of single vectors must stay inside the tasks.
        if let Some(steps) = outer.pop_if(|_| !stage.is_reduction()) {
            let needs_tasks = count(&outer) < TASKS && self.is_worth_threads(work(stage));
            if needs_tasks && steps.extent.is_none_or(|count| count >= 256) {
                outer.push(self.split(steps, 64)?.0);
            }
        }
        self.parallelize(&outer, work(stage))
    }

    /// For a kernel that is not all stages, such as a scatter. Its nests keep their order.
    pub(super) fn lone_nest(&mut self, nest: &Stmt) -> Result<()> {
        if let Some(stage) = Stage::of(nest) {
            return self.lone_stage(&stage);
        }
        let Some(block) = innermost(nest)
            .as_block()
            .filter(|block| block.init.is_none())
        else {
            return Ok(());
        };
        let Some(iter) = block
            .iters
            .last()
            .filter(|iter| iter.kind == IterKind::Spatial)
        else {
            return Ok(());
        };
        let Some((buffer, indices, value)) = block.body.as_slice().last().and_then(Stmt::as_store)
        else {
            return Ok(());
        };
        let lanes = lanes(buffer.dtype, self.machine);
        let is_slice = indices.split_last().is_some_and(|(last, rest)| {
            last.as_var() == Some(&iter.var) && rest.iter().all(|index| !index.uses(&iter.var))
        });
        let reads_elsewhere = value.any(&mut |expr| {
            expr.as_load()
                .is_some_and(|(read, at)| read.data == buffer.data && at != indices)
        });
        let extent = iter.domain.extent.as_int();
        if lanes == 1
            || !is_slice
            || reads_elsewhere
            || extent.is_some_and(|extent| extent < self.machine.least_lanes())
        {
            return Ok(());
        }
        let block = self.sch.get_block(&block.name)?;
        let Some(&handle) = self.sch.get_loops(block)?.last() else {
            return Ok(());
        };
        let (_, vector) = self.split(
            Piece { handle, extent },
            if extent.is_some() {
                MAX_LANES.min(8 * lanes)
            } else {
                lanes
            },
        )?;
        self.sch.vectorize(vector.handle)
    }
}

/// How many rows of this length go through each stage together, if more than one.
///
/// A row's stages each wait for the one before. The processor overlaps short rows only if they stand side by side.
fn rows_together(rows: Piece, length: i64) -> Option<i64> {
    let most = (LONG_ROW / length.max(1)).min(8);
    let divisor = (most / 2..=most)
        .rfind(|size| *size > 1 && rows.extent.is_some_and(|rows| rows % size == 0));
    Some(divisor.unwrap_or(most))
        .filter(|size| *size > 1 && rows.extent.is_none_or(|rows| rows >= 4 * size))
}

/// In units of one cheap operation on one element.
fn work(stage: &Stage) -> i64 {
    stage
        .iterations()
        .saturating_mul(if is_cheap(&stage.value, 4) { 1 } else { 4 })
}

/// `last` and then its producers, consumers first, each with the outer loops of `last` that it can stand under.
fn members(plan: &Plan, last: usize, keys: Vec<Shared>) -> Vec<(usize, Vec<Shared>)> {
    let mut members = vec![(last, keys)];
    for at in (0..last)
        .rev()
        .filter(|at| plan.is_movable(*at) && plan.tiles[*at].is_none())
    {
        let producer = &plan.stages[at];
        let mut common: Option<Vec<Shared>> = None;
        for consumer in plan.consumers(at) {
            let keys = members
                .iter()
                .find(|(member, _)| *member == consumer)
                .map_or(&[][..], |(_, keys)| keys);
            for read in plan.stages[consumer].reads_of(&producer.output.buffer) {
                let fixed = keys.iter().enumerate().map_while(|(depth, key)| {
                    let var = producer.output.indices
                        [read.indices.iter().position(|index| key.is(index))?]
                    .as_var()?;
                    let axis = &producer.axes[producer.position(var)?];
                    // A row's scalars have no vectors to lose.
                    let is_vector = !producer.is_reduction()
                        && Walk::of(&producer.output, axis) == Walk::Contiguous
                        && producer.spatial_axes().count() > depth + 1;
                    (!is_vector && selector(producer, axis).is_none()).then(|| Shared {
                        var: var.clone(),
                        period: 1,
                    })
                });
                common = Some(match common {
                    Some(common) => fixed
                        .zip(common)
                        .take_while(|(a, b)| a == b)
                        .map(|(a, _)| a)
                        .collect(),
                    None => fixed.collect(),
                });
            }
        }
        // An epilogue belongs with its contraction.
        let is_epilogue = super::tiled::anchor_of(plan, at).is_some();
        members.extend(
            common
                .filter(|keys| !keys.is_empty() && !is_epilogue)
                .map(|keys| (at, keys)),
        );
    }
    members
}

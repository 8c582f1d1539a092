//! What the schedules share: handles with their extents, and the shaping of a stage's innermost loops.

use super::Scheduler;
use super::lanes::LANES_KEY;
use super::tile::{Walk, lane_axis, lanes};
use crate::fuse::{Axis, Stage};
use crate::tir::MAX_LANES;
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Intrinsic};
use tirlab_schedule::{BlockRef, LoopRef};
use tirlab_source::{Diagnostic, Result, Span};

/// Pieces of work that let threads of uneven speed finish together.
pub(super) const TASKS: i64 = 16;
/// Iterations that take as long as waking the other threads and waiting for them.
const SMALLEST_PARALLEL: i64 = 1 << 15;
/// Iterations below which one vector at a time is fast enough.
const SMALLEST_WIDENED: i64 = 1 << 12;
/// The most rows of a matrix of constants that are unrolled.
const MAX_SELECTOR: i64 = 8;

#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) handle: LoopRef,
    /// `None` if it is symbolic.
    pub(super) extent: Option<i64>,
}

impl Piece {
    pub(super) fn is_unit(&self) -> bool {
        self.extent == Some(1)
    }
}

impl Scheduler {
    /// One loop for each axis of a stage that has no nest yet, in order. Within strips, it is moved into one first.
    pub(super) fn own_loops(&mut self, stage: &Stage) -> Result<(BlockRef, Vec<Piece>)> {
        let block = self.sch.get_block(&stage.name)?;
        let loops = match self.within.clone() {
            Some(strips) if strips.anchor == stage.name => strips.inner.clone(),
            Some(strips) => {
                let loops = self.attach(stage, strips.each_strip())?;
                if !stage.axes.is_sorted_by_key(|axis| axis.iter) {
                    self.reorder(&loops)?;
                }
                loops
            }
            None => {
                let loops = self.sch.get_loops(block)?.into_iter().zip(&stage.axes);
                loops
                    .map(|(handle, axis)| Piece {
                        handle,
                        extent: axis.extent.as_int(),
                    })
                    .collect()
            }
        };
        Ok((block, loops))
    }

    /// One loop for each of `iterators`, of a block that was just moved under another loop.
    pub(super) fn moved_loops(&mut self, block: BlockRef, iterators: usize) -> Result<Vec<Piece>> {
        let loops = self.sch.get_loops(block)?;
        let own = loops
            .len()
            .checked_sub(iterators)
            .ok_or_else(|| unexpected("a moved block has too few loops"))?;
        loops[own..]
            .iter()
            .map(|&handle| {
                Ok(Piece {
                    handle,
                    extent: self.sch.loop_(handle)?.extent.as_int(),
                })
            })
            .collect()
    }

    /// Moves a producer under `at`, and gives one loop for each of its axes.
    pub(super) fn attach(&mut self, stage: &Stage, at: Piece) -> Result<Vec<Piece>> {
        let block = self.sch.get_block(&stage.name)?;
        self.sch.compute_at(block, at.handle, true)?;
        let loops = self.moved_loops(block, stage.iterators)?;
        Ok(stage.axes.iter().map(|axis| loops[axis.iter]).collect())
    }

    /// As [`attach`](Self::attach), with the loops in the order that they stand in, each with its axis.
    pub(super) fn attach_nest<'a>(
        &mut self,
        stage: &'a Stage,
        at: Piece,
    ) -> Result<Vec<(Piece, &'a Axis)>> {
        let mut loops: Vec<_> = self
            .attach(stage, at)?
            .into_iter()
            .zip(&stage.axes)
            .collect();
        loops.sort_by_key(|(_, axis)| axis.iter);
        Ok(loops)
    }

    pub(super) fn split(&mut self, piece: Piece, factor: i64) -> Result<(Piece, Piece)> {
        let factor = piece
            .extent
            .map_or(factor, |extent| factor.min(extent))
            .max(1);
        let [outer, inner] = self.sch.split(piece.handle, &[None, Some(factor)])?[..] else {
            return Err(unexpected("a split in two gave another number of loops"));
        };
        let extent = piece
            .extent
            .map(|extent| (extent - 1).div_euclid(factor) + 1);
        Ok((
            Piece {
                handle: outer,
                extent,
            },
            Piece {
                handle: inner,
                extent: Some(factor),
            },
        ))
    }

    fn fuse(&mut self, pieces: &[Piece]) -> Result<Piece> {
        if let [only] = pieces {
            return Ok(*only);
        }
        let handle = self
            .sch
            .fuse(&pieces.iter().map(|piece| piece.handle).collect::<Vec<_>>())?;
        Ok(Piece {
            handle,
            extent: pieces
                .iter()
                .try_fold(1i64, |size, piece| size.checked_mul(piece.extent?)),
        })
    }

    pub(super) fn reorder(&mut self, order: &[Piece]) -> Result<()> {
        if order.len() < 2 {
            return Ok(());
        }
        self.sch
            .reorder(&order.iter().map(|piece| piece.handle).collect::<Vec<_>>())
    }

    pub(super) fn is_worth_threads(&self, work: i64) -> bool {
        self.choices.parallel && self.within.is_none() && work >= SMALLEST_PARALLEL
    }

    /// Runs in parallel as few of the adjacent loops `outer` as give every thread work.
    pub(super) fn parallelize(&mut self, outer: &[Piece], work: i64) -> Result<()> {
        let outer = &outer[outer.iter().take_while(|piece| piece.is_unit()).count()..];
        if outer.is_empty() || !self.is_worth_threads(work) {
            return Ok(());
        }
        // A symbolic extent may be one, and of two the outer is more often a small batch. Fusing one on the
        // inside would make every index a run-time division.
        let is_batch =
            outer[0].extent.is_none() && outer.get(1).is_some_and(|piece| piece.extent.is_none());
        let outer = &outer[usize::from(is_batch)..];
        let (mut taken, mut tasks) = (1, outer[0].extent.unwrap_or(1));
        while let Some(extent) = outer
            .get(taken)
            .and_then(|piece| piece.extent)
            .filter(|_| tasks < TASKS)
        {
            (taken, tasks) = (taken + 1, tasks.saturating_mul(extent));
        }
        let taken = taken
            - outer[..taken]
                .iter()
                .rev()
                .take_while(|piece| piece.is_unit())
                .count();
        let fused = self.fuse(&outer[..taken])?;
        self.sch.parallel(fused.handle)
    }

    /// Shapes `loops`, which are the innermost loops of a stage, in order, each with its axis. Gives the plain
    /// loops that are left, outermost first.
    pub(super) fn shape_inner(
        &mut self,
        stage: &Stage,
        loops: &[(Piece, &Axis)],
    ) -> Result<Vec<Piece>> {
        let lanes = lanes(stage.output.buffer.dtype, self.machine);
        let mut loops = loops.to_vec();
        loops.truncate(
            loops
                .iter()
                .rposition(|(piece, _)| !piece.is_unit())
                .map_or(0, |last| last + 1),
        );
        let plain = |loops: &[(Piece, &Axis)]| {
            loops
                .iter()
                .take_while(|(_, a)| !a.is_reduce)
                .map(|l| l.0)
                .collect()
        };
        if lanes == 1 || loops.is_empty() {
            return Ok(plain(&loops));
        }
        if stage.is_reduction() {
            if lane_axis(stage)
                .is_some_and(|axis| loops.last().is_some_and(|(_, last)| last.var == axis.var))
            {
                let along = self.fuse_contiguous(stage, &mut loops, lanes)?;
                let extent = along.extent.unwrap_or(i64::MAX);
                let vectors = if is_cheap(&stage.value, 4) {
                    self.choices.vectors
                } else {
                    1
                };
                if extent >= 2 * self.machine.least_lanes() {
                    let count = (vectors * lanes)
                        .min(MAX_LANES)
                        .min(1 << (extent / 2).ilog2());
                    self.sch.annotate(along.handle, LANES_KEY, count.into())?;
                }
            }
            return Ok(plain(&loops));
        }

        let is_fastest = |axis: &Axis| Walk::of(&stage.output, axis) == Walk::Contiguous;
        let Some(vector_at) = loops.iter().position(|(_, axis)| is_fastest(axis)) else {
            return Ok(plain(&loops));
        };
        let vector_axis = loops[vector_at].1;
        let is_unrolled = |(piece, axis): &(Piece, &Axis)| {
            axis.var != vector_axis.var
                && selector(stage, axis).is_some()
                && piece.extent.is_some_and(|n| n <= MAX_SELECTOR)
        };
        let unrolled: Vec<Piece> = loops
            .iter()
            .filter(|item| is_unrolled(item))
            .map(|(piece, _)| *piece)
            .collect();
        let mut is_in_order = unrolled.is_empty() && vector_at + 1 == loops.len();
        let along = if is_in_order {
            self.fuse_contiguous(stage, &mut loops, lanes)?
        } else {
            loops.remove(vector_at).0
        };
        loops.retain(|item| !is_unrolled(item));
        let mut order: Vec<Piece> = plain(&loops);
        if along.extent.is_some_and(|extent| extent < 4) {
            return Ok(if is_in_order {
                [order, vec![along]].concat()
            } else {
                Vec::new()
            });
        }

        // A transposed read uses its cache lines whole if the axis that it is contiguous along runs just outside.
        let mut gathered = stage
            .reads
            .iter()
            .filter(|read| Walk::of(read, vector_axis) == Walk::Strided);
        let has_gather = gathered.clone().next().is_some();
        let across = gathered.find_map(|read| {
            loops
                .iter()
                .position(|(_, axis)| Walk::of(read, axis) == Walk::Contiguous)
        });
        let mut inner = Vec::new();
        if let Some(at) = across.filter(|at| !order[*at].is_unit()) {
            let (outer, line) = self.split(order[at], 16)?;
            (order[at], is_in_order) = (outer, false);
            inner.push(line);
        }
        // Several vectors hide each other's latency, at the price of more code.
        let is_wide = unrolled.is_empty()
            && !has_gather
            && stage.iterations() >= SMALLEST_WIDENED
            && is_cheap(&stage.value, 48);
        let vectors = if is_wide && along.extent.is_some() {
            self.choices.vectors.min(MAX_LANES / lanes)
        } else {
            1
        };
        let vector = if along.extent.is_some_and(|extent| extent <= vectors * lanes) {
            along
        } else {
            let (steps, vector) = self.split(along, vectors * lanes)?;
            order.push(steps);
            vector
        };
        if !is_in_order {
            self.reorder(&[&order[..], &inner, &unrolled, &[vector]].concat())?;
        }
        unrolled
            .iter()
            .try_for_each(|piece| self.sch.unroll(piece.handle))?;
        self.sch.vectorize(vector.handle)?;
        Ok(order)
    }

    /// Takes the last loop off `loops`. While it is short, those before it that continue it in memory are fused in.
    fn fuse_contiguous(
        &mut self,
        stage: &Stage,
        loops: &mut Vec<(Piece, &Axis)>,
        lanes: i64,
    ) -> Result<Piece> {
        let (mut first, mut size) = (loops.len() - 1, loops[loops.len() - 1].0.extent);
        while let (Some(short), Some(before)) =
            (size.filter(|size| *size < 16 * lanes), first.checked_sub(1))
        {
            let ((outer, outer_axis), (inner, inner_axis)) = (loops[before], loops[first]);
            let continues = stage.reads.iter().chain([&stage.output]).all(|access| {
                match (
                    access.dimension_of(outer_axis),
                    access.dimension_of(inner_axis),
                ) {
                    (Some(a), Some(b)) => {
                        a + 1 == b && access.buffer.shape[b].as_int() == inner.extent
                    }
                    _ => !access.uses(outer_axis) && !access.uses(inner_axis),
                }
            });
            let is_whole = outer.extent.is_some() && outer.extent == outer_axis.extent.as_int();
            let is_index_only = !uses_as_value(&stage.value, inner_axis)
                && !uses_as_value(&stage.value, outer_axis);
            if !continues
                || !is_whole
                || !is_index_only
                || outer_axis.is_reduce != inner_axis.is_reduce
                || short % lanes == 0
            {
                break;
            }
            (first, size) = (
                before,
                outer.extent.and_then(|extent| extent.checked_mul(short)),
            );
        }
        let fused: Vec<Piece> = loops.drain(first..).map(|(piece, _)| piece).collect();
        self.fuse(&fused)
    }
}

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
        let ExprKind::Select(condition, ..) = expr.kind() else {
            return;
        };
        let Some((subject, _)) = condition
            .as_binary(BinaryOp::Eq)
            .filter(|(_, b)| b.as_int().is_some())
        else {
            return;
        };
        let (var, period) = subject
            .as_binary(BinaryOp::FloorMod)
            .unwrap_or((subject, &axis.extent));
        if var.as_var() == Some(&axis.var) {
            count = period.as_int();
        }
    });
    count.filter(|count| (2..=MAX_SELECTOR).contains(count))
}

/// The small `m` of an index `axis // m`.
pub(super) fn period(stage: &Stage, axis: &Axis) -> Option<i64> {
    let quotients = stage
        .reads
        .iter()
        .flat_map(|read| &read.indices)
        .filter_map(|index| index.as_binary(BinaryOp::FloorDiv));
    let mut divisors = quotients
        .filter(|(a, _)| a.as_var() == Some(&axis.var))
        .filter_map(|(_, b)| b.as_int());
    divisors.find(|divisor| (2..=MAX_SELECTOR).contains(divisor))
}

/// Whether the value takes at most `operations` instructions, none of them slow. Indices are not counted.
pub(super) fn is_cheap(value: &Expr, operations: usize) -> bool {
    fn cost(expr: &Expr) -> usize {
        let mut total = match expr.kind() {
            ExprKind::Load { .. } | ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Var(_) => {
                return 0;
            }
            ExprKind::Binary(op, ..) if op.is_division() => 8,
            ExprKind::Call { .. }
                if !matches!(
                    expr.as_intrinsic(),
                    Some((Intrinsic::Abs | Intrinsic::IfThenElse, _))
                ) =>
            {
                16
            }
            _ => 1,
        };
        expr.kind().for_each_child(|child| total += cost(child));
        total
    }
    cost(value) <= operations
}

/// The iterations of some loops, taking a symbolic extent to be large.
pub(super) fn count(loops: &[Piece]) -> i64 {
    loops.iter().fold(1, |count, piece| {
        count.saturating_mul(piece.extent.unwrap_or(TASKS))
    })
}

pub(super) fn unexpected(what: &str) -> Diagnostic {
    Diagnostic::bug(Span::NONE, what.to_owned())
}

//! The steps that all nests share, on loop handles that know their extents.

use std::ops::Range;

use tirlab_schedule::{BlockRef, LoopRef};
use tirlab_source::Result;

use super::plan::Choices;
use super::scheduler::{Scheduler, bug};
use crate::fuse::{Axis, LONG_AXIS, Stage};
use crate::tir::UNPARTITIONED_KEY;

/// Tasks that let a few threads of uneven speed finish together.
pub(super) const TASKS: i64 = 16;
/// Tasks that are too many to be worth losing locality for more.
pub(super) const ENOUGH_TASKS: i64 = TASKS / 2;
/// Elementwise operations that take as long as waking the other threads and waiting for them: a few microseconds.
const SMALLEST_PARALLEL: i64 = 1 << 15;

/// A loop of the schedule, with its extent.
#[derive(Clone, Copy)]
pub(super) struct SizedLoop {
    pub(super) handle: LoopRef,
    /// `None` if it is symbolic.
    pub(super) extent: Option<i64>,
    /// The extent, or an estimate of it.
    pub(super) likely: i64,
}

impl SizedLoop {
    pub(super) fn new(handle: LoopRef, extent: Option<i64>) -> SizedLoop {
        SizedLoop {
            handle,
            extent,
            likely: extent.unwrap_or(LONG_AXIS),
        }
    }

    /// Takes the estimate for a symbolic extent from the axis that the loop runs over.
    fn over(self, axis: &Axis) -> SizedLoop {
        SizedLoop {
            likely: self.extent.unwrap_or(axis.likely),
            ..self
        }
    }

    pub(super) fn is_unit(&self) -> bool {
        self.extent == Some(1)
    }
}

/// A loop, and the axis of a stage that it runs over.
pub(super) type AxisLoop<'a> = (SizedLoop, &'a Axis);

/// The likely iterations of a nest of loops.
pub(super) fn iterations(loops: &[SizedLoop]) -> i64 {
    let extents = loops.iter().map(|each| each.likely);
    extents.fold(1, i64::saturating_mul)
}

/// How many parts of `size` cover `extent`.
pub(super) fn parts_in(extent: i64, size: i64) -> i64 {
    (extent - 1).div_euclid(size) + 1
}

impl Choices {
    /// Whether this many elementwise operations should be shared among threads.
    pub(super) fn is_worth_threads(&self, work: i64) -> bool {
        self.parallel && work >= SMALLEST_PARALLEL
    }
}

impl Scheduler {
    /// One loop for each axis of a stage that has no nest yet, in order. Within strips, it is moved into one first.
    pub(super) fn own_loops(&mut self, stage: &Stage) -> Result<(BlockRef, Vec<SizedLoop>)> {
        let block = self.sch.get_block(&stage.name)?;
        let loops = match self.within.clone() {
            Some(strips) if strips.anchor == stage.name => strips.inner.clone(),
            Some(strips) => {
                let loops = self.attach(stage, strips.each_strip)?;
                if !stage.axes.is_sorted_by_key(|axis| axis.iter) {
                    self.reorder(&loops)?;
                }
                loops
            }
            None => {
                let loops = self.sch.get_loops(block)?.into_iter().zip(&stage.axes);
                loops
                    .map(|(handle, axis)| SizedLoop::new(handle, axis.extent.as_int()).over(axis))
                    .collect()
            }
        };
        Ok((block, loops))
    }

    /// One loop for each of the `iterators` of a block that was just moved under another loop.
    pub(super) fn moved_loops(
        &mut self,
        block: BlockRef,
        iterators: usize,
    ) -> Result<Vec<SizedLoop>> {
        let handles = self.sch.get_loops(block)?;
        let Some(first) = handles.len().checked_sub(iterators) else {
            return Err(bug("a moved block has too few loops"));
        };
        let sized = |handle: &LoopRef| {
            let extent = self.sch.loop_(*handle)?.extent.as_int();
            Ok(SizedLoop::new(*handle, extent))
        };
        handles[first..].iter().map(sized).collect()
    }

    /// Moves a producer under `at`, and gives one loop for each of its axes.
    pub(super) fn attach(&mut self, stage: &Stage, at: SizedLoop) -> Result<Vec<SizedLoop>> {
        let block = self.sch.get_block(&stage.name)?;
        self.sch.compute_at(block, at.handle, true)?;
        let loops = self.moved_loops(block, stage.iterators)?;
        let of_axis = |axis: &Axis| loops[axis.iter].over(axis);
        Ok(stage.axes.iter().map(of_axis).collect())
    }

    /// As [`attach`](Self::attach), with the loops in the order that they stand in, each with its axis.
    pub(super) fn attach_nest<'a>(
        &mut self,
        stage: &'a Stage,
        at: SizedLoop,
    ) -> Result<Vec<AxisLoop<'a>>> {
        let loops = self.attach(stage, at)?.into_iter();
        let mut loops: Vec<AxisLoop> = loops.zip(&stage.axes).collect();
        loops.sort_by_key(|(_, axis)| axis.iter);
        Ok(loops)
    }

    /// Gives the outer loop, and the inner one of at most `factor` iterations.
    pub(super) fn split(
        &mut self,
        whole: SizedLoop,
        factor: i64,
    ) -> Result<(SizedLoop, SizedLoop)> {
        let factor = factor.min(whole.extent.unwrap_or(factor)).max(1);
        let [outer, inner] = self.sch.split(whole.handle, &[None, Some(factor)])?[..] else {
            return Err(bug("a split in two gave another number of loops"));
        };
        let outer = SizedLoop {
            handle: outer,
            extent: whole.extent.map(|extent| parts_in(extent, factor)),
            likely: parts_in(whole.likely, factor),
        };
        Ok((outer, SizedLoop::new(inner, Some(factor))))
    }

    pub(super) fn fuse(&mut self, loops: &[SizedLoop]) -> Result<SizedLoop> {
        if let [only] = loops {
            return Ok(*only);
        }
        let mut extents = loops.iter().map(|each| each.extent);
        Ok(SizedLoop {
            handle: self.sch.fuse(&handles(loops))?,
            extent: extents.try_fold(1i64, |size, extent| size.checked_mul(extent?)),
            likely: iterations(loops),
        })
    }

    pub(super) fn reorder(&mut self, order: &[SizedLoop]) -> Result<()> {
        if order.len() < 2 {
            return Ok(());
        }
        self.sch.reorder(&handles(order))
    }

    /// Keeps one copy of the loop's body.
    ///
    /// In a band or a strip, each stage's own loops can skip their guards, with far less code than a copy of all
    /// stages for each edge. It is the last step, since an annotated loop cannot be fused.
    pub(super) fn keep_one_copy(&mut self, outer: SizedLoop) -> Result<()> {
        self.sch.annotate(outer.handle, UNPARTITIONED_KEY, 1.into())
    }

    /// Within strips nothing is, since the strips themselves are shared out.
    pub(super) fn is_worth_threads(&self, work: i64) -> bool {
        self.within.is_none() && self.choices.is_worth_threads(work)
    }

    /// Runs in parallel as few of the adjacent loops `outer` as give every thread some of the likely `work`.
    ///
    /// Gives the innermost of those loops, or the loop that it was fused into.
    pub(super) fn parallelize(
        &mut self,
        outer: &[SizedLoop],
        work: i64,
    ) -> Result<Option<SizedLoop>> {
        let mut innermost = outer.last().copied();
        let outer = &outer[outer.iter().take_while(|each| each.is_unit()).count()..];
        let Some(first) = outer.first() else {
            return Ok(innermost);
        };
        // One sample may be too little work, where a batch of them is not.
        let is_batch = first.extent.is_none() && first.likely == 1;
        if self.is_worth_threads(work) {
            let fused = parallel_loops(outer);
            let tasks = self.fuse(&outer[fused.clone()])?;
            self.sch.parallel(tasks.handle)?;
            if fused.end == outer.len() {
                innermost = Some(tasks);
            }
        } else if is_batch && self.is_worth_threads(work.saturating_mul(LONG_AXIS)) {
            self.sch.parallel(first.handle)?;
        }
        Ok(innermost)
    }
}

pub(super) fn handles(loops: &[SizedLoop]) -> Vec<LoopRef> {
    loops.iter().map(|each| each.handle).collect()
}

/// The outermost run of loops that makes enough tasks, or else the run that makes the most.
///
/// A symbolic loop always starts a run: fusing it on the inside would make every index a run-time division.
fn parallel_loops(outer: &[SizedLoop]) -> Range<usize> {
    let (mut best, mut start) = (0..1, 0);
    while start < outer.len() && iterations(&outer[best.clone()]) < TASKS {
        let mut end = start + 1;
        while outer.get(end).is_some_and(|next| next.extent.is_some())
            && iterations(&outer[start..end]) < TASKS
        {
            end += 1;
        }
        let units = outer[start + 1..end].iter().rev();
        let run = start..end - units.take_while(|each| each.is_unit()).count();
        let (tasks, most) = (
            iterations(&outer[run.clone()]),
            iterations(&outer[best.clone()]),
        );
        if start == 0 || (tasks > most && most < ENOUGH_TASKS) {
            best = run;
        }
        start = end;
    }
    best
}

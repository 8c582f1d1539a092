//! Decides which stages are cheaper to compute where they are read than to store.

use super::Scheduler;
use super::loops::{is_cheap, selector};
use crate::fuse::{self, Stage};
use tirlab_ir::Set;
use tirlab_ir::tir::Buffer;

/// Nodes that inlining may grow an expression to. A value that is used twice doubles at each step.
const MAX_NODES: usize = 600;

impl Scheduler {
    /// Goes from consumers to producers, so that both branches of a diamond are one stage when its top is judged.
    pub(super) fn inline_stages(
        &mut self,
        mut stages: Vec<Stage>,
        params: &Set<Buffer>,
    ) -> Vec<Stage> {
        for at in (0..stages.len()).rev() {
            let stage = &stages[at];
            let buffer = &stage.output.buffer;
            let consumers: Vec<&Stage> = stages
                .iter()
                .filter(|other| other.reads_of(buffer).next().is_some())
                .collect();
            if params.contains(buffer) || !should_inline(stage, &consumers) {
                continue;
            }
            let inlined = self.attempt(|scheduler| {
                let block = scheduler.sch.get_block(&stage.name)?;
                scheduler.sch.compute_inline(block)
            });
            if inlined.is_some() {
                let Some(left) = fuse::stages(self.sch.func()) else {
                    return Vec::new();
                };
                stages = left;
            }
        }
        stages
    }
}

fn should_inline(stage: &Stage, consumers: &[&Stage]) -> bool {
    if stage.is_reduction() || consumers.is_empty() {
        return false;
    }
    let buffer = &stage.output.buffer;
    let streams = stage
        .reads
        .iter()
        .filter(|read| stage.spatial_axes().all(|axis| read.uses(axis)))
        .count();
    let is_free_to_repeat = streams <= 1 && is_cheap(&stage.value, 2);
    let has_selector = stage
        .axes
        .iter()
        .any(|axis| selector(stage, axis).is_some());
    consumers.iter().all(|consumer| {
        let mut uses = 0;
        consumer.value.walk(&mut |expr| {
            uses += usize::from(expr.as_load().is_some_and(|(read, _)| read == buffer))
        });
        let mut reads = consumer.reads_of(buffer);
        let (Some(read), is_only_read) = (reads.next(), reads.next().is_none()) else {
            return false;
        };
        if consumer.value.size() + uses * stage.value.size() > MAX_NODES {
            false
        } else if stage.is_padding() && consumer.is_small_window_over(read) {
            // Only the tiles at the edges keep the condition.
            true
        } else if consumer.is_contraction() {
            // An operand that serves many results is packed or read one element at a time, in any layout.
            stage.as_transpose().is_some() && consumer.spatial_axes().any(|axis| !read.uses(axis))
        } else if consumer.is_windowed() {
            false
        } else if has_selector {
            // Its rows have to stay unrolled, and its vectors whole.
            consumers.len() == 1
                && is_only_read
                && *read.indices == consumer.output.indices
                && !consumer.is_reduction()
        } else if stage.as_transpose().is_some()
            && is_only_read
            && consumers.len() == 1
            && !consumer.is_reduction()
        {
            // Padding around it adds a few elements, and saves a pass.
            consumer.iterations() / 2 <= stage.iterations()
        } else {
            let is_repeated =
                !is_only_read || consumers.len() > 1 || consumer.iterations() > stage.iterations();
            let is_reindexing = stage.reads.iter().any(|read| !read.is_plain());
            stage.reads.is_empty() && is_cheap(&stage.value, 2)
                || !(is_repeated || is_reindexing && consumer.is_reduction())
                || is_only_read
                    && is_free_to_repeat
                    && !is_reindexing
                    && consumer.is_one_to_one(read)
        }
    })
}

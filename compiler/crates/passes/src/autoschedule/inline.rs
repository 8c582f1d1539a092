//! Decides which stages are cheaper to compute where they are read than to store.

use tirlab_ir::tir::Buffer;
use tirlab_ir::{Name, Set};
use tirlab_source::Result;

use super::inner::{is_cheap, selector};
use super::scheduler::{Scheduler, bug};
use crate::fuse::{self, Access, Stage};

/// Nodes that inlining may grow an expression to. A value that is used twice doubles at each step.
const MAX_NODES: usize = 600;
/// Operations that cost no more than the store and the load that they save.
const FREE_OPERATIONS: usize = 2;

impl Scheduler {
    /// Gives the stages that are left, and the names of the others.
    ///
    /// It goes from consumers to producers, so that both branches of a diamond are one stage when its top is judged.
    pub(super) fn inline_stages(
        &mut self,
        mut stages: Vec<Stage>,
        params: &Set<Buffer>,
    ) -> Result<(Vec<Stage>, Vec<Name>)> {
        let mut inlined = Vec::new();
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
            let is_inlined = self.attempt(|scheduler| {
                let block = scheduler.sch.get_block(&stage.name)?;
                scheduler.sch.compute_inline(block)
            })?;
            if is_inlined {
                inlined.push(stage.name.clone());
                stages = fuse::stages(self.sch.func())
                    .ok_or_else(|| bug("inlining left a nest that is not a stage"))?;
            }
        }
        Ok((stages, inlined))
    }
}

fn should_inline(stage: &Stage, consumers: &[&Stage]) -> bool {
    if stage.is_reduction() || stage.rounds_on_store() || consumers.is_empty() {
        return false;
    }
    let buffer = &stage.output.buffer;
    let reads = consumers.iter().flat_map(|other| other.reads_of(buffer));
    let is_read_once = reads.count() == 1;
    consumers.iter().all(|consumer| {
        let read = consumer.reads_of(buffer).next();
        stays_small(stage, consumer)
            && read.is_some_and(|read| gains(stage, consumer, read, is_read_once))
    })
}

fn stays_small(stage: &Stage, consumer: &Stage) -> bool {
    let mut uses = 0;
    consumer.value.walk(&mut |expr| {
        let loaded = expr.as_load().map(|(buffer, _)| buffer);
        uses += usize::from(loaded == Some(&stage.output.buffer));
    });
    consumer.value.size() + uses * stage.value.size() <= MAX_NODES
}

/// Whether `consumer` is better off computing `stage` in the place of `read`.
fn gains(stage: &Stage, consumer: &Stage, read: &Access, is_read_once: bool) -> bool {
    let is_transpose = stage.as_transpose().is_some();
    if stage.is_padding() && consumer.is_small_window_over(read) {
        // Only the tiles at the edges keep the condition.
        return true;
    }
    if consumer.is_contraction() {
        // An operand that serves many results is packed or read one element at a time, in any layout.
        return is_transpose && consumer.reuses(read);
    }
    if consumer.is_windowed() {
        return false;
    }
    let is_elementwise_use = is_read_once && !consumer.is_reduction();
    if stage
        .axes
        .iter()
        .any(|axis| selector(stage, axis).is_some())
    {
        // Its rows have to stay unrolled, and its vectors whole.
        return is_elementwise_use && read.indices == consumer.output.indices;
    }
    if is_transpose && is_elementwise_use {
        // Padding around it adds a few elements, and saves a pass.
        return consumer.iterations() / 2 <= stage.iterations();
    }
    let is_cheap = is_cheap(&stage.value, FREE_OPERATIONS);
    if is_cheap && stage.reads.is_empty() {
        return true;
    }
    let is_repeated = !is_read_once || consumer.iterations() > stage.iterations();
    let is_reindexing = stage.reads.iter().any(|read| !read.is_plain());
    if !is_repeated {
        // Computed indices would cost a reduction its vectors.
        return !(is_reindexing && consumer.is_reduction());
    }
    // Each consumer may repeat a cheap stage if it then loads no more than it did.
    let streams = stage.reads.iter().filter(|read| !stage.reuses(read));
    is_cheap
        && streams.count() <= 1
        && !is_reindexing
        && consumer.reads_of(&read.buffer).count() == 1
        && consumer.is_one_to_one(read)
}

//! Joins groups whose large result feeds a matrix product row by row, as in attention.
//!
//! The scheduler computes such a chain one strip of rows at a time where it can, so that result stays in the cache.

use tirlab_ir::graph::{Atom, Body, CallTir, Value, Var};
use tirlab_ir::tir::Param;
use tirlab_ir::{Map, Name};

use super::group::{Group, MAX_STAGES};
use super::role::{Kind, Role};
use super::stage::{Access, Axis, Stage};

/// The widest head of attention in common use.
const WIDEST_HEAD: i64 = 256;
/// How many times as large as its keys the scores of a head must be, for it to pay to read the keys for each strip.
const SCORES_PER_KEY: i64 = 8;

/// What a kernel can be in a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ChainRole {
    /// Makes each element from a few others, in their order.
    Map,
    /// Reduces only along its last axis, and gives whole rows, as softmax does.
    Rows,
    /// A small window that keeps its channels apart.
    Window,
    /// A product of the rows of one argument with a matrix, or with one for each batch.
    Product {
        rows: usize,
        /// What every strip reads again and so wants in the cache. Zero if the rows are far larger, as the scores of
        /// a long sequence are beside its keys: it is then better to read the matrix from farther away than the rows.
        shared_bytes: i64,
    },
}

impl ChainRole {
    pub(super) fn of(stages: &[Stage], inputs: &[Param]) -> Option<ChainRole> {
        let last = stages.last()?;
        if last.is_windowed() {
            let is_small = |read| last.is_small_window_over(read);
            return last.reads.iter().any(is_small).then_some(ChainRole::Window);
        }
        if let Some(rows) = last.row_operand() {
            if stages.len() > 1 {
                return None;
            }
            let mut buffers = inputs.iter().map(Param::as_buffer);
            return Some(ChainRole::Product {
                rows: buffers.position(|input| input == Some(&rows.buffer))?,
                shared_bytes: shared_bytes(last, rows),
            });
        }
        if last.is_reduction() || !stages.iter().all(goes_along_rows) {
            None
        } else if stages.iter().any(Stage::is_reduction) {
            Some(ChainRole::Rows)
        } else {
            Some(ChainRole::Map)
        }
    }
}

/// See [`ChainRole::Product`].
fn shared_bytes(product: &Stage, rows: &Access) -> i64 {
    let size = |keeps: &dyn Fn(&Axis) -> bool| {
        let axes = product.axes.iter().filter(|axis| keeps(axis));
        axes.fold(1i64, |size, axis| size.saturating_mul(axis.likely))
    };
    let is_batch = |axis: &Axis| product.reads.iter().all(|read| read.uses(axis));
    let height = size(&|axis| !axis.is_reduce && rows.uses(axis) && !is_batch(axis));
    let (depth, columns) = (size(&|axis| axis.is_reduce), size(&|axis| !rows.uses(axis)));
    let head = depth.min(columns);
    if head <= WIDEST_HEAD && height >= SCORES_PER_KEY * head {
        return 0;
    }
    let elements = depth.saturating_mul(columns);
    elements.saturating_mul(rows.buffer.dtype.bytes() as i64)
}

/// Whether the stage reads its operands in order, and reduces over their last dimension if at all.
fn goes_along_rows(stage: &Stage) -> bool {
    let is_in_order = |read: &Access| read.is_plain() && stage.is_in_order(read);
    let is_fastest = |axis: &Axis| {
        let mut reads = stage.reads.iter();
        reads.any(|read| read.fastest_index() == Some(&axis.var.expr()))
    };
    stage.reads.iter().all(is_in_order)
        && stage.reduce_axes().count() <= 1
        && stage.reduce_axes().all(is_fastest)
}

/// Finds the chains among the groups of one body.
pub(super) struct Chains<'a> {
    pub(super) body: &'a Body,
    pub(super) roles: &'a Map<Name, Role>,
    pub(super) use_counts: &'a Map<Var, usize>,
    /// What stays in the second-level cache beside the other data of a kernel.
    pub(super) cached_bytes: i64,
}

impl<'a> Chains<'a> {
    /// Gives each product the groups that make its rows: a window, or reductions along them and the product before.
    pub(super) fn join(&self, groups: &mut [Group]) {
        let result = |group: &Group| &self.body.bindings[group.members[0]].var;
        let producers: Map<&Var, usize> = groups.iter().map(result).zip(0..).collect();
        for last in 0..groups.len() {
            let Some((call, ChainRole::Product { rows, .. })) = self.role(&groups[last]) else {
                continue;
            };
            let feeder = |groups: &[Group], input: &Atom| {
                let producer = *producers.get(input.as_var()?)?;
                let (_, role) = self.role(&groups[producer])?;
                let can_feed = self.can_feed(&groups[producer], input, &groups[last]);
                can_feed.then_some((producer, role))
            };
            let Some((middle, role @ (ChainRole::Rows | ChainRole::Window))) =
                feeder(groups, &call.args[rows])
            else {
                continue;
            };
            let calls = self.calls(&groups[middle].members);
            let inputs: Vec<&Atom> = calls.flat_map(|(call, _)| &call.args).collect();
            prepend(groups, middle, last);
            let first = inputs
                .iter()
                .filter_map(|input| feeder(groups, input))
                .find(|(_, role)| matches!(role, ChainRole::Product { .. }));
            if let (Some((first, _)), ChainRole::Rows) = (first, role) {
                prepend(groups, first, last);
            }
        }
    }

    fn calls(&self, members: &[usize]) -> impl Iterator<Item = (&'a CallTir, &'a Role)> {
        members.iter().filter_map(|at| {
            let Value::CallTir(call) = &self.body.bindings[*at].value else {
                return None;
            };
            Some((call, self.roles.get(&call.kernel)?))
        })
    }

    /// The one member that is not elementwise says what the whole group can be.
    fn role(&self, group: &Group) -> Option<(&'a CallTir, ChainRole)> {
        let calls = self.calls(&group.members);
        let mut heavy = calls.filter(|(_, role)| role.kind >= Kind::Reduce);
        let (call, role) = heavy.next()?;
        if heavy.any(|(_, other)| other.in_chain != Some(ChainRole::Rows)) {
            return None;
        }
        match role.in_chain? {
            ChainRole::Product { shared_bytes, .. } if shared_bytes > self.cached_bytes => None,
            role => Some((call, role)),
        }
    }

    /// Whether `producer`, which computes `result`, can go before the first group that `chain` has so far.
    fn can_feed(&self, producer: &Group, result: &Atom, chain: &Group) -> bool {
        let consumer = chain.chained.last().unwrap_or(&chain.members);
        let args = self.calls(consumer).flat_map(|(call, _)| &call.args);
        let uses = args.filter(|arg| *arg == result).count();
        let is_only_consumer =
            result.as_var().and_then(|var| self.use_counts.get(var)) == Some(&uses);
        // A product's epilogue that read the result too would keep all of it alive.
        let is_read_by_rows = uses == 1 || !chain.chained.is_empty();
        let roles = || self.calls(&producer.members).map(|(_, role)| role);
        let outgrows_cache = roles()
            .next()
            .is_some_and(|role| role.chained_bytes >= self.cached_bytes);
        let mut epilogue = roles().take_while(|role| role.kind != Kind::Anchor);
        is_only_consumer
            && is_read_by_rows
            && outgrows_cache
            && epilogue.all(|role| role.in_chain.is_some())
            && producer.epoch == chain.epoch
            && producer.stages + chain.stages <= MAX_STAGES
    }
}

/// Makes the group at `producer` the first of the chain that ends in the group at `last`.
fn prepend(groups: &mut [Group], producer: usize, last: usize) {
    let joined = std::mem::take(&mut groups[producer]);
    groups[last].stages += joined.stages;
    groups[last].chained.push(joined.members);
}

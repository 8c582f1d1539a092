//! Joins groups whose tall result feeds a matrix product row by row, as in attention.
//!
//! The scheduler computes such a chain one strip of rows at a time where it can, so the tall result stays in the cache.

use super::group::{Group, MAX_STAGES};
use super::role::{Kind, Role};
use super::stage::{Axis, Stage, likely_bytes};
use tirlab_ir::graph::{Atom, Body, CallTir, Value, Var};
use tirlab_ir::tir::Buffer;
use tirlab_ir::{DType, Map, Name};

/// A smaller result stays in the second-level cache anyway.
const SMALLEST_HANDED: i64 = 512 << 10;
/// Every strip reads the whole of an operand that has no rows, so that must stay in the cache too.
const LARGEST_SHARED: i64 = 512 << 10;

/// What a kernel can be in a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Link {
    /// Makes each element from a few others, in their order.
    Map,
    /// Reduces only along its last axis, and gives whole rows, as softmax does.
    Rows,
    /// A small window that keeps its channels apart.
    Window,
    /// A product of the rows of this input with a small matrix, or one for each batch.
    Product(usize),
}

pub(super) fn is_tall(buffer: &Buffer) -> bool {
    buffer.dtype == DType::F32 && likely_bytes(buffer) >= SMALLEST_HANDED
}

impl Link {
    pub(super) fn of(stages: &[Stage], inputs: &[&Buffer]) -> Option<Link> {
        let last = stages.last()?;
        if last.is_windowed() {
            return last
                .reads
                .iter()
                .any(|read| last.is_small_window_over(read))
                .then_some(Link::Window);
        }
        if let Some(rows) = last.row_operand() {
            let is_row = |axis: &&Axis| !axis.is_reduce && rows.uses(axis);
            let shared = last
                .axes
                .iter()
                .filter(|axis| !is_row(axis))
                .map(Axis::likely_extent);
            let input = inputs
                .iter()
                .position(|input| **input == rows.buffer)
                .filter(|_| stages.len() == 1)?;
            return (shared.fold(rows.buffer.dtype.bytes() as i64, i64::saturating_mul)
                <= LARGEST_SHARED)
                .then_some(Link::Product(input));
        }
        let is_in_order = |stage: &Stage| {
            stage
                .reads
                .iter()
                .all(|read| read.is_plain() && stage.is_in_order(read))
        };
        let is_along_rows = |stage: &Stage| {
            let mut along = stage.reduce_axes();
            let (axis, None) = (along.next(), along.next()) else {
                return false;
            };
            axis.is_none_or(|axis| {
                stage
                    .reads
                    .iter()
                    .any(|read| read.fastest_index() == Some(&axis.var.expr()))
            })
        };
        let link = if stages.iter().any(Stage::is_reduction) {
            Link::Rows
        } else {
            Link::Map
        };
        (!last.is_reduction()
            && stages
                .iter()
                .all(|stage| is_in_order(stage) && is_along_rows(stage)))
        .then_some(link)
    }
}

/// Finds the chains among the groups of one body.
pub(super) struct Chains<'a> {
    pub(super) body: &'a Body,
    pub(super) roles: &'a Map<Name, Role>,
    pub(super) use_counts: &'a Map<Var, usize>,
}

impl<'a> Chains<'a> {
    /// Gives each product the groups that make its rows: a window, or reductions along them and the product before.
    pub(super) fn join(&self, groups: &mut [Group]) {
        let result = |group: &Group| &self.body.bindings[group.members[0]].var;
        let makers: Map<&Var, usize> = groups
            .iter()
            .enumerate()
            .map(|(at, group)| (result(group), at))
            .collect();
        for last in 0..groups.len() {
            let Some((call, Link::Product(rows))) = self.link(&groups[last].members) else {
                continue;
            };
            let feeder = |groups: &[Group], input: &Atom, is_wanted: fn(Link) -> bool| {
                let maker = *makers.get(input.as_var()?)?;
                let link = self.link(&groups[maker].members)?.1;
                (is_wanted(link) && self.can_feed(&groups[maker], input, &groups[last]))
                    .then_some((maker, link))
            };
            let chain = |groups: &mut [Group], maker: usize| {
                let joined = std::mem::take(&mut groups[maker]);
                groups[last].stages += joined.stages;
                groups[last].chained.push(joined.members);
            };
            let is_middle = |link| matches!(link, Link::Rows | Link::Window);
            let Some((middle, link)) = feeder(groups, &call.args[rows], is_middle) else {
                continue;
            };
            let inputs: Vec<&Atom> = self
                .calls(&groups[middle].members)
                .flat_map(|(call, _)| &call.args)
                .collect();
            chain(groups, middle);
            let is_product = |link| matches!(link, Link::Product(_));
            let first = inputs
                .iter()
                .find_map(|input| feeder(groups, input, is_product));
            if let Some((first, _)) = first.filter(|_| link == Link::Rows) {
                chain(groups, first);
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

    /// The one member that is not elementwise says what the whole group is.
    fn link(&self, members: &[usize]) -> Option<(&'a CallTir, Link)> {
        let mut heavy = self
            .calls(members)
            .filter(|(_, role)| role.kind >= Kind::Reduce);
        let (call, role) = heavy.next()?;
        heavy
            .all(|(_, other)| other.link == Some(Link::Rows))
            .then_some((call, role.link?))
    }

    /// Whether `maker`, which computes `result`, can go before the first link that `chain` has so far.
    fn can_feed(&self, maker: &Group, result: &Atom, chain: &Group) -> bool {
        let taker = chain.chained.last().unwrap_or(&chain.members);
        let uses = self
            .calls(taker)
            .flat_map(|(call, _)| &call.args)
            .filter(|arg| *arg == result)
            .count();
        let mut after_anchor = self
            .calls(&maker.members)
            .take_while(|(_, role)| role.kind != Kind::Anchor);
        let keeps_rows_in_order = after_anchor.all(|(_, role)| role.link.is_some());
        result.as_var().and_then(|var| self.use_counts.get(var)) == Some(&uses)
            // A product's epilogue that read the result too would keep all of it alive.
            && (uses == 1 || !chain.chained.is_empty())
            && self.calls(&maker.members).next().is_some_and(|(_, role)| role.is_tall)
            && keeps_rows_in_order
            && maker.epoch == chain.epoch
            && maker.stages + chain.stages <= MAX_STAGES
    }
}

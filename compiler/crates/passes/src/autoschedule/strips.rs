//! Chains that end in a contraction, such as attention, computed one strip of rows at a time.
//!
//! ```text
//! for batch:                 parallel; operands that are not constant are packed here
//!   for strip of rows:
//!     scores = q @ k         each stage has its usual nest, over the strip alone
//!     weights = softmax(scores)
//!     result = weights @ v
//! ```
//!
//! What one stage hands to the next then never leaves the second-level cache.

use super::loops::{Piece, TASKS, count};
use super::{Plan, Scheduler, tiled};
use crate::fuse::{Access, Stage, likely_bytes};
use tirlab_ir::tir::{Expr, Var};
use tirlab_ir::{Map, Name};
use tirlab_source::Result;

/// With fewer rows, a panel is used too few times for each trip from the cache.
const LEAST_ROWS: i64 = 16;
/// Tiles of three, four and six rows all divide it.
const ROW_MULTIPLE: i64 = 12;
/// With fewer strips, each stage's own nest keeps the threads busier.
const LEAST_STRIPS: i64 = 4;

pub(super) struct Strips {
    /// The loops around a strip, outermost first.
    loops: Vec<Piece>,
    /// The last of those that no operand's panels change within, if it leaves work for every thread.
    pub(super) packs_at: Option<Piece>,
    /// The stages that are computed strip by strip, each with the extents that a strip gives its axes.
    members: Map<usize, Vec<(Var, i64)>>,
    /// The contraction whose loops were cut, and its loops within a strip.
    pub(super) anchor: Name,
    pub(super) inner: Vec<Piece>,
    work: i64,
}

impl Strips {
    pub(super) fn holds(&self, stage: usize) -> bool {
        self.members.contains_key(&stage)
    }

    pub(super) fn each_strip(&self) -> Piece {
        self.loops[self.loops.len() - 1]
    }

    /// The stage as one strip sees it, to choose a tile by.
    pub(super) fn narrowed(&self, at: usize, stage: &Stage) -> Stage {
        let mut narrowed = stage.clone();
        for (var, extent) in self.members.get(&at).into_iter().flatten() {
            narrowed
                .axes
                .iter_mut()
                .filter(|axis| axis.var == *var)
                .for_each(|axis| axis.extent = Expr::i64(*extent));
        }
        narrowed
    }
}

/// The stages that can follow the axes `keys` of `anchor`, each with its own axes for them.
fn followers(plan: &Plan, anchor: usize, keys: &[Var]) -> Map<usize, Vec<Var>> {
    let mut members = Map::from_iter([(anchor, keys.to_vec())]);
    for at in (0..anchor).rev().filter(|at| plan.is_movable(*at)) {
        let producer = &plan.stages[at];
        let through = |read: &Access, keys: &[Var]| -> Option<Vec<Var>> {
            let own = |key: &Var| {
                producer.output.indices[read.indices.iter().position(|index| index.uses(key))?]
                    .as_var()
                    .cloned()
            };
            keys.iter().map(own).collect()
        };
        let mut found = plan.consumers(at).flat_map(|consumer| {
            let keys = members.get(&consumer);
            plan.stages[consumer]
                .reads_of(&producer.output.buffer)
                .map(move |read| through(read, keys?))
        });
        let keys = found
            .next()
            .flatten()
            .filter(|first| found.all(|other| other.as_ref() == Some(first)));
        drop(found);
        members.extend(keys.map(|keys| (at, keys)));
    }
    members
}

/// The height nearest to `wanted` that divides the axis, or the whole axis. In a ragged strip, every tile is guarded.
fn height(extent: i64, wanted: i64) -> i64 {
    let wanted = wanted.max(3 * LEAST_ROWS);
    let cost = |rows: &i64| {
        let ratio = 100 * (*rows).max(wanted) / (*rows).min(wanted);
        if rows % ROW_MULTIPLE == 0 {
            ratio
        } else {
            ratio * 3 / 2
        }
    };
    (LEAST_ROWS..=extent.min(8 * wanted))
        .filter(|rows| extent % rows == 0)
        .min_by_key(cost)
        .unwrap_or(extent)
}

impl Scheduler {
    /// Cuts the kernel's last contraction into strips, if the rows that it reads come from another reduction.
    pub(super) fn cut_into_strips(&mut self, plan: &Plan) -> Result<Option<Strips>> {
        let Some(anchor) = plan
            .stages
            .len()
            .checked_sub(1)
            .and_then(|last| tiled::anchor_of(plan, last))
        else {
            return Ok(None);
        };
        let stage = &plan.stages[anchor];
        let Some(rows) = stage.row_operand() else {
            return Ok(None);
        };
        let keys: Vec<Var> = stage
            .spatial_axes()
            .filter(|axis| rows.uses(axis))
            .map(|axis| axis.var.clone())
            .collect();
        let members = followers(plan, anchor, &keys);
        let others = || {
            members
                .keys()
                .filter(|at| **at != anchor)
                .map(|at| &plan.stages[*at])
        };
        if keys.is_empty() || !others().any(Stage::is_reduction) {
            return Ok(None);
        }

        let mut held = others()
            .map(|stage| likely_bytes(&stage.output.buffer))
            .max()
            .unwrap_or(0);
        // A part of a matrix whose rows have a symbolic length gets no buffer of its own, so threads would share one.
        let has_open_rows = members.iter().any(|(at, keys)| {
            plan.stages[*at]
                .spatial_axes()
                .any(|axis| axis.extent.as_int().is_none() && !keys.contains(&axis.var))
        });
        let (mut cuts, mut strips) = (Vec::new(), 1i64);
        for at in keys.iter().filter_map(|key| stage.position(key)) {
            let (axis, is_last) = (&stage.axes[at], cuts.len() + 1 == keys.len());
            held /= axis.likely_extent().max(1);
            let wanted = self.choices.cache_bytes / 2 / held.max(1);
            let is_batch = stage.reads.iter().all(|read| read.uses(axis));
            let size = match axis.extent.as_int() {
                _ if !is_batch && has_open_rows => break,
                _ if !is_last => 1,
                Some(extent) => height(extent, wanted).max(1),
                None => break,
            };
            cuts.push((at, size, is_batch));
            strips = strips.saturating_mul(axis.likely_extent() / size);
            if !is_last && !is_batch && wanted >= 1 {
                break;
            }
        }
        if strips < LEAST_STRIPS {
            return Ok(None);
        }

        let (_, mut inner) = self.own_loops(stage)?;
        let (mut loops, mut packs_at) = (Vec::new(), None);
        for &(at, size, is_batch) in &cuts {
            let strips;
            (strips, inner[at]) = self.split(inner[at], size)?;
            loops.push(strips);
            if is_batch {
                packs_at =
                    Some(strips).filter(|_| count(&loops) >= TASKS / 2 || !self.choices.parallel);
            }
        }
        self.reorder(&[&loops[..], &inner].concat())?;
        let work = members
            .keys()
            .map(|at| tiled::work(&plan.stages[*at]))
            .fold(0, i64::saturating_add);
        let sizes = || cuts.iter().map(|(_, size, _)| *size);
        let members = members
            .into_iter()
            .map(|(at, keys)| (at, keys.into_iter().zip(sizes()).collect()));
        Ok(Some(Strips {
            loops,
            packs_at,
            members: members.collect(),
            anchor: stage.name.clone(),
            inner,
            work,
        }))
    }

    /// The last step, since fusing the loops ends their handles.
    pub(super) fn parallelize_strips(&mut self, strips: &Strips) -> Result<()> {
        let last = strips.packs_at.and_then(|at| {
            strips
                .loops
                .iter()
                .position(|piece| piece.handle == at.handle)
        });
        self.parallelize(
            &strips.loops[..last.map_or(strips.loops.len(), |last| last + 1)],
            strips.work,
        )
    }
}

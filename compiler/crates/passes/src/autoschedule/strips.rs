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

use tirlab_ir::tir::{Expr, Var};
use tirlab_ir::{Map, Name, join};
use tirlab_source::Result;

use super::loops::{ENOUGH_TASKS, SizedLoop};
use super::plan::Planner;
use super::scheduler::{Scheduler, bug};
use super::tiled;
use crate::fuse::{Access, Stage, likely_bytes};

/// With fewer rows, a panel is used too few times for each trip from the cache.
const LEAST_ROWS: i64 = 16;
/// Tiles of three, four and six rows all divide it.
const ROW_MULTIPLE: i64 = 12;
/// Rows that a strip should have even if they outgrow their share of the cache: eight tiles' use of each panel.
const WANTED_ROWS: i64 = 4 * ROW_MULTIPLE;
/// With fewer strips, each stage's own nest keeps the threads busier.
const LEAST_STRIPS: i64 = 4;

/// How a chain is cut into strips.
pub(super) struct Strips {
    /// The contraction whose loops are cut.
    anchor: usize,
    /// Outermost first.
    cuts: Vec<Cut>,
    /// The stages that are computed strip by strip, each with its own axis for each cut.
    members: Map<usize, Vec<Var>>,
    /// How many of the cuts stand outside the packing of operands, if that is not done once for all.
    packing_depth: Option<usize>,
}

/// An axis of the anchor, of which each strip takes `size` steps.
struct Cut {
    axis: usize,
    size: i64,
    /// Whether every operand differs along it, so that the strips on either side share no panel.
    is_batch: bool,
}

impl Strips {
    pub(super) fn holds(&self, stage: usize) -> bool {
        self.members.contains_key(&stage)
    }

    /// The stage at position `at` as one strip sees it, if it is computed strip by strip.
    pub(super) fn narrowed(&self, at: usize, stage: &Stage) -> Option<Stage> {
        let vars = self.members.get(&at)?;
        let mut narrowed = stage.clone();
        for (var, cut) in vars.iter().zip(&self.cuts) {
            let axis = &mut narrowed.axes[stage.position(var)?];
            (axis.extent, axis.likely) = (Expr::i64(cut.size), cut.size);
        }
        Some(narrowed)
    }

    pub(super) fn describe(&self, stages: &[Stage]) -> String {
        let anchor = &stages[self.anchor];
        let cut = |cut: &Cut| format!("{} of {}", cut.size, anchor.axes[cut.axis].var.name());
        let cuts = join(self.cuts.iter().map(cut));
        let count = self.members.len();
        format!("{count} stages up to `{}` in strips ({cuts})", anchor.name)
    }
}

impl Planner<'_> {
    /// Strips for the kernel's last contraction, if the rows that it reads come from another reduction.
    pub(super) fn strips(&self) -> Option<Strips> {
        if !self.choices.strips {
            return None;
        }
        let last = self.stages.len().checked_sub(1)?;
        let anchor = self.anchor_of(last)?;
        let stage = &self.stages[anchor];
        let rows = stage.row_operand()?;
        let row_axes = stage.spatial_axes().filter(|axis| rows.uses(axis));
        let row_vars: Vec<Var> = row_axes.map(|axis| axis.var.clone()).collect();
        let members = self.followers(anchor, &row_vars);
        let producers = members.keys().filter(|at| **at != anchor);
        let producers: Vec<&Stage> = producers.map(|at| &self.stages[*at]).collect();
        if !producers.iter().any(|stage| stage.is_reduction()) {
            return None;
        }
        let results = producers.iter().map(|stage| &stage.output.buffer);
        let held_bytes = results.map(likely_bytes).max()?;
        let cuts = self.cuts(stage, &row_vars, held_bytes);
        let count = |cuts: &[Cut]| {
            let counts = cuts
                .iter()
                .map(|cut| stage.axes[cut.axis].likely / cut.size);
            counts.fold(1, i64::saturating_mul)
        };
        if count(&cuts) < LEAST_STRIPS {
            return None;
        }
        // Packing for each batch keeps the panels in the cache, but only if the batches can occupy the threads.
        let batch_depth = cuts.iter().rposition(|cut| cut.is_batch).map(|at| at + 1);
        let packing_depth = batch_depth
            .filter(|depth| !self.choices.parallel || count(&cuts[..*depth]) >= ENOUGH_TASKS);
        Some(Strips {
            anchor,
            cuts,
            members,
            packing_depth,
        })
    }

    /// Cuts the axes `row_vars` of `stage`, outermost first, until a strip's part of `held_bytes` fits the cache.
    fn cuts(&self, stage: &Stage, row_vars: &[Var], mut held_bytes: i64) -> Vec<Cut> {
        let mut cuts = Vec::new();
        for at in row_vars.iter().filter_map(|var| stage.position(var)) {
            let (axis, is_last) = (&stage.axes[at], cuts.len() + 1 == row_vars.len());
            held_bytes /= axis.likely.max(1);
            // A stage reads one such result while it writes the next.
            let fitting = self.choices.cache_bytes / 2 / held_bytes.max(1);
            let is_batch = stage.reads.iter().all(|read| read.uses(axis));
            let size = match axis.extent.as_int() {
                _ if !is_last => 1,
                Some(extent) => height(extent, fitting).max(1),
                None => WANTED_ROWS,
            };
            cuts.push(Cut {
                axis: at,
                size,
                is_batch,
            });
            if !is_batch && !axis.is_batch() && fitting >= 1 {
                break;
            }
        }
        cuts
    }

    /// The stages that can follow the axes `vars` of `anchor`, each with its own axes for them.
    fn followers(&self, anchor: usize, vars: &[Var]) -> Map<usize, Vec<Var>> {
        let mut members = Map::from_iter([(anchor, vars.to_vec())]);
        for at in (0..anchor).rev().filter(|at| self.is_movable(*at)) {
            if let Some(vars) = self.followed_axes(at, &members) {
                members.insert(at, vars);
            }
        }
        members
    }

    /// The axes of `producer` that the strips cut, if all who read it are `members` and agree on them.
    fn followed_axes(&self, producer: usize, members: &Map<usize, Vec<Var>>) -> Option<Vec<Var>> {
        let output = &self.stages[producer].output;
        let own_axis = |read: &Access, var: &Var| {
            let dimension = read.indices.iter().position(|index| index.uses(var))?;
            output.indices[dimension].as_var().cloned()
        };
        let mut agreed = None;
        for consumer in self.consumers(producer) {
            let vars = members.get(&consumer)?;
            for read in self.stages[consumer].reads_of(&output.buffer) {
                let own = vars.iter().map(|var| own_axis(read, var));
                let own: Vec<Var> = own.collect::<Option<_>>()?;
                if *agreed.get_or_insert_with(|| own.clone()) != own {
                    return None;
                }
            }
        }
        agreed
    }
}

/// The divisor of `extent` that is nearest to `fitting` rows. With any other height, the last strip needs guards.
fn height(extent: i64, fitting: i64) -> i64 {
    /// Past this many times the wanted height, cutting saves too little.
    const FARTHEST: i64 = 8;
    let wanted = fitting.max(WANTED_ROWS);
    let distance = |rows: &i64| {
        let percent = 100 * (*rows).max(wanted) / (*rows).min(wanted);
        // A height that tiles do not divide needs a second copy of each.
        if rows % ROW_MULTIPLE == 0 {
            percent
        } else {
            percent * 3 / 2
        }
    };
    let divisors = (LEAST_ROWS..=extent.min(FARTHEST * wanted)).filter(|rows| extent % rows == 0);
    divisors
        .min_by_key(distance)
        .unwrap_or(extent.min(WANTED_ROWS))
}

/// The loops that [`Strips`] became.
pub(super) struct StripLoops {
    /// The loop whose iterations are the strips.
    pub(super) each_strip: SizedLoop,
    /// The loop that operands are packed in, unless that is done before all.
    pub(super) packs_at: Option<SizedLoop>,
    /// The contraction whose loops were cut, and its loops within a strip.
    pub(super) anchor: Name,
    pub(super) inner: Vec<SizedLoop>,
    /// The loops that threads may share out, outermost first.
    parallel: Vec<SizedLoop>,
    /// Whether the last strip may be shorter than the others.
    is_ragged: bool,
    work: i64,
}

impl Scheduler {
    pub(super) fn cut_into_strips(
        &mut self,
        strips: &Strips,
        stages: &[Stage],
    ) -> Result<StripLoops> {
        let stage = &stages[strips.anchor];
        let (_, mut inner) = self.own_loops(stage)?;
        let mut outer = Vec::new();
        for cut in &strips.cuts {
            let each;
            (each, inner[cut.axis]) = self.split(inner[cut.axis], cut.size)?;
            outer.push(each);
        }
        self.reorder(&[&outer[..], &inner].concat())?;
        let each_strip = *outer.last().ok_or_else(|| bug("strips have no cut"))?;
        outer.truncate(strips.packing_depth.unwrap_or(outer.len()));
        let is_ragged = |cut: &Cut| {
            let extent = stage.axes[cut.axis].extent.as_int();
            cut.size > 1 && extent.is_none_or(|extent| extent % cut.size != 0)
        };
        let work = strips.members.keys().map(|at| tiled::work(&stages[*at]));
        Ok(StripLoops {
            each_strip,
            packs_at: strips.packing_depth.and(outer.last().copied()),
            anchor: stage.name.clone(),
            inner,
            parallel: outer,
            is_ragged: strips.cuts.iter().any(is_ragged),
            work: work.fold(0, i64::saturating_add),
        })
    }

    /// The last step, since fusing the loops ends their handles.
    pub(super) fn parallelize_strips(&mut self, strips: &StripLoops) -> Result<()> {
        let innermost = self.parallelize(&strips.parallel, strips.work)?;
        let each_strip = match (strips.parallel.last(), innermost) {
            (Some(last), Some(fused)) if last.handle == strips.each_strip.handle => fused,
            _ => strips.each_strip,
        };
        if strips.is_ragged {
            self.keep_one_copy(each_strip)?;
        }
        Ok(())
    }
}

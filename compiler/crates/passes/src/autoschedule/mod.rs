//! Automatic schedules, written with the same primitives that users call.
//!
//! Cheap stages are [inlined](inline) first. Then, from the last stage back, a reduction that can keep a
//! [tile] of results in registers becomes a [tiled](tiled) nest with its epilogue, and any other stage becomes a
//! nest over [rows] that also holds the producers of each row. In a chain such as attention, all of those
//! nests stand in one loop over [strips] of rows.

mod exponents;
mod inline;
mod lanes;
mod loops;
mod pack;
mod rows;
mod streams;
mod strips;
mod tile;
mod tiled;

pub(crate) use tile::panel_width;

use std::rc::Rc;

use self::strips::Strips;
use super::fuse::{Outline, Stage, is_left_as_written, stages};
use super::{Context, Machine, Pass};
use tirlab_ir::tir::{Block, Buffer, Expr, Mutator, PrimFunc, Stmt, StmtKind, Substitution};
use tirlab_ir::{Module, Name, Set};
use tirlab_schedule::Schedule;
use tirlab_source::{Result, parallel_map};

pub const PACK_WEIGHTS: Pass = Pass::on_module(
    "PackWeights",
    "Stores constant operands in the order that tiles read them",
    pack::pack_weights,
)
.looking_for("contractions with a constant operand");

pub const PASSES: &[Pass] = &[
    Pass::on_kernels(
        "CapExponents",
        "Marks the exponents that cannot be positive, as in softmax",
        exponents::cap_exponents,
    )
    .looking_for("`exp(x - m)`, where `m` is the maximum of `x`"),
    PACK_WEIGHTS,
    Pass::on_module(
        "AutoSchedule",
        "Tiles, vectorizes and parallelizes the kernels that have no schedule",
        auto_schedule,
    )
    .looking_for("kernels with blocks and no schedule"),
    Pass::on_kernels(
        "LowerLaneReduction",
        "Keeps a partial result of a row's reduction in each vector lane",
        lanes::lower_lane_reductions,
    )
    .looking_for("reductions that `AutoSchedule` spread over vector lanes"),
];

/// A primitive takes time in proportion to its kernel, so a longer one is compiled as it stands.
const MAX_STAGES: usize = 128;

/// The decisions that the cost model makes, and that tuning may overrule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Choices {
    /// Which tile to take, counting from the one that the model likes best.
    tile_rank: usize,
    /// Bytes that a block of work may keep in the second-level cache.
    cache_bytes: i64,
    /// Vectors in one step of an elementwise loop, and partial vectors in a row's reduction.
    vectors: i64,
    parallel: bool,
    prefetches: bool,
    strips: bool,
}

impl Default for Choices {
    fn default() -> Choices {
        Choices {
            tile_rank: 0,
            cache_bytes: 160 << 10,
            vectors: 4,
            parallel: true,
            prefetches: true,
            strips: true,
        }
    }
}

fn auto_schedule(module: &Module, context: &Context) -> Result<Module> {
    let kernels: Vec<_> = module
        .prim_funcs()
        .filter(|(_, kernel)| !is_left_as_written(kernel))
        .collect();
    let scheduled = parallel_map(context.host, &kernels, |(name, kernel)| {
        schedule(name, kernel, context.machine, Choices::default())
    });
    let mut result = module.clone();
    for ((name, kernel), outcome) in kernels.into_iter().zip(scheduled) {
        for refusal in outcome.refusals {
            context.remark(
                None,
                kernel.span,
                format!("`{name}` has a simpler schedule: {refusal}"),
            );
        }
        if let Some(kernel) = outcome.kernel {
            context.report().traces.push((name.clone(), outcome.trace));
            result.set(name.clone(), kernel);
        }
    }
    Ok(result)
}

/// The traces that are worth timing for a kernel, all different, with the automatic schedule first.
pub fn candidate_traces(name: &Name, kernel: &PrimFunc, machine: Machine) -> Vec<String> {
    let usual = Choices::default();
    let choices = [
        usual,
        Choices {
            parallel: false,
            ..usual
        },
        Choices {
            prefetches: false,
            ..usual
        },
        Choices {
            strips: false,
            ..usual
        },
    ]
    .into_iter();
    let choices = choices
        .chain([1, 2, 8].map(|vectors| Choices { vectors, ..usual }))
        .chain((0..8).flat_map(|tile_rank| {
            [160, 24, 400].map(|kilobytes| Choices {
                tile_rank,
                cache_bytes: kilobytes << 10,
                ..usual
            })
        }));
    let mut traces = Vec::new();
    for choices in choices.filter(|_| !is_left_as_written(kernel)) {
        let outcome = schedule(name, kernel, machine, choices);
        if outcome.kernel.is_some() && !traces.contains(&outcome.trace) {
            traces.push(outcome.trace);
        }
    }
    traces
}

#[derive(Default)]
struct Outcome {
    /// `None` if no primitive applied.
    kernel: Option<PrimFunc>,
    trace: String,
    refusals: Vec<String>,
}

fn schedule(name: &Name, kernel: &PrimFunc, machine: Machine, choices: Choices) -> Outcome {
    let outline = Outline::of(kernel);
    let Some(root) = kernel
        .body
        .as_block()
        .filter(|_| outline.nests.len() <= MAX_STAGES)
    else {
        return Outcome::default();
    };
    let with_body = |block: &Block, body: Stmt| {
        let mut block = block.clone();
        block.body = body;
        kernel.body.with_kind(StmtKind::Block(block))
    };
    let bare = kernel.with_body(with_body(root, Stmt::seq(outline.nests.iter().cloned())));
    let mut scheduler = Scheduler {
        sch: Schedule::new(name.clone(), bare),
        machine,
        choices,
        within: None,
        refusals: Vec::new(),
    };
    let bare = scheduler.sch.func().clone();
    scheduler.run(&bare, &outline.nests);
    let Scheduler { sch, refusals, .. } = scheduler;
    let mut scheduled = sch.func().clone();
    let Some(root) = scheduled
        .body
        .as_block()
        .filter(|_| !scheduled.body.same(&bare.body))
    else {
        return Outcome {
            refusals,
            ..Outcome::default()
        };
    };
    if !outline.nonempty.is_empty() {
        let nested = |block: &Block, name: &str| {
            let mut block = block.clone();
            block.name = name.into();
            kernel.body.with_kind(StmtKind::Block(block))
        };
        let otherwise = Substitution::renewing()
            .stmt(&kernel.body)
            .as_block()
            .map(|plain| nested(plain, "if_empty"));
        let mut seen = Set::default();
        let extents = outline
            .nonempty
            .iter()
            .filter(|extent| seen.insert(*extent));
        let condition = Expr::all(extents.map(|extent| extent.clone().gt(0)));
        let either = kernel.body.with_kind(StmtKind::If {
            condition,
            then: nested(root, "unless_empty"),
            otherwise,
        });
        let body = Stmt::seq(outline.checks.into_iter().chain([either]));
        scheduled.body =
            kernel
                .body
                .with_kind(StmtKind::Block(Block::new("root", Vec::new(), body)));
    } else if !outline.checks.is_empty() {
        scheduled.body = with_body(
            root,
            Stmt::seq(outline.checks.into_iter().chain([root.body.clone()])),
        );
    }
    scheduled.attrs.set(PrimFunc::IS_SCHEDULED, true);
    Outcome {
        kernel: Some(scheduled),
        trace: sch.trace_text(),
        refusals,
    }
}

struct Scheduler {
    sch: Schedule,
    machine: Machine,
    choices: Choices,
    /// The strips that the stage being scheduled is computed in.
    within: Option<Rc<Strips>>,
    refusals: Vec<String>,
}

/// The stages that are left after inlining, and which of them have their loops already.
#[derive(Clone)]
struct Plan {
    stages: Vec<Stage>,
    tiles: Vec<Option<tile::Tile>>,
    is_done: Vec<bool>,
    /// The buffers that the caller sees.
    params: Set<Buffer>,
}

impl Plan {
    fn consumers(&self, producer: usize) -> impl Iterator<Item = usize> {
        let buffer = &self.stages[producer].output.buffer;
        (producer + 1..self.stages.len())
            .filter(move |at| self.stages[*at].reads_of(buffer).next().is_some())
    }

    /// Whether the stage may still be moved into the loops of those that read it.
    fn is_movable(&self, stage: usize) -> bool {
        !self.is_done[stage] && !self.params.contains(&self.stages[stage].output.buffer)
    }

    /// The movable stages that only `consumer` reads.
    fn own_producers(&self, consumer: usize) -> impl Iterator<Item = usize> {
        (0..consumer)
            .rev()
            .filter(move |at| self.is_movable(*at) && self.consumers(*at).eq([consumer]))
    }
}

impl Scheduler {
    fn run(&mut self, kernel: &PrimFunc, nests: &[Stmt]) {
        let Some(stages) = stages(kernel) else {
            for nest in nests {
                self.attempt(|scheduler| scheduler.lone_nest(nest));
            }
            return;
        };
        let params: Set<Buffer> = kernel.buffers().cloned().collect();
        let stages = self.inline_stages(stages, &params);
        let tiles = stages
            .iter()
            .map(|stage| self.tile_of(stage, None))
            .collect();
        let plan = Plan {
            is_done: vec![false; stages.len()],
            stages,
            tiles,
            params,
        };
        let (before, refusals) = (self.sch.clone(), self.refusals.len());
        let cuts = self.choices.strips;
        if let Some(strips) = cuts
            .then(|| self.attempt(|scheduler| scheduler.cut_into_strips(&plan)))
            .flatten()
            .flatten()
        {
            self.nests(plan.clone(), Some(Rc::new(strips)));
            if self.refusals.len() == refusals {
                return;
            }
            // One stage that cannot follow into the strips leaves all before it without a nest.
            self.sch = before;
            self.refusals.truncate(refusals);
        }
        self.nests(plan, None);
    }

    fn nests(&mut self, mut plan: Plan, strips: Option<Rc<Strips>>) {
        let strips_of = |at: usize| strips.clone().filter(|strips| strips.holds(at));
        for at in 0..plan.stages.len() {
            if let (Some(strips), Some(tile)) = (strips_of(at), &mut plan.tiles[at]) {
                // Panels along a strip's rows would be packed again for every strip.
                let narrowed = self.tile_of(
                    &strips.narrowed(at, &plan.stages[at]),
                    Some(tile.vector_axis),
                );
                *tile = narrowed.unwrap_or(tile.clone());
            }
        }
        for last in (0..plan.stages.len()).rev() {
            if !plan.is_done[last] {
                let anchor = tiled::anchor_of(&plan, last);
                self.within = strips_of(anchor.unwrap_or(last));
                let covered = self.nest(&plan, anchor, last);
                covered
                    .into_iter()
                    .chain([last])
                    .for_each(|stage| plan.is_done[stage] = true);
            }
        }
        self.within = None;
        if let Some(strips) = strips {
            self.attempt(|scheduler| scheduler.parallelize_strips(&strips));
        }
    }

    fn tile_of(&self, stage: &Stage, vector_axis: Option<usize>) -> Option<tile::Tile> {
        let mut tiles = tile::tiles(stage, self.machine, &|_| false);
        tiles.retain(|tile| vector_axis.is_none_or(|axis| axis == tile.vector_axis));
        tiles.get(self.choices.tile_rank).or(tiles.first()).cloned()
    }

    /// Gives `last` the best nest that is not refused, and returns the other stages that went into it.
    fn nest(&mut self, plan: &Plan, anchor: Option<usize>, last: usize) -> Vec<usize> {
        anchor
            .and_then(|anchor| self.attempt(|scheduler| scheduler.tiled(plan, anchor, last)))
            .or_else(|| self.attempt(|scheduler| scheduler.rows(plan, last)))
            .or_else(|| {
                self.attempt(|scheduler| {
                    scheduler
                        .lone_stage(&plan.stages[last])
                        .map(|()| Vec::new())
                })
            })
            .unwrap_or_default()
    }

    /// Applies all of `steps`, or none of them if one is refused.
    fn attempt<T>(&mut self, steps: impl FnOnce(&mut Scheduler) -> Result<T>) -> Option<T> {
        let before = self.sch.clone();
        let outcome = steps(self);
        if let Err(refusal) = &outcome {
            self.refusals.push(refusal.message().to_owned());
            self.sch = before;
        }
        outcome.ok()
    }
}

//! Automatic schedules, written with the same primitives that users call.
//!
//! Cheap stages are [inlined](inline) first. The [`Plan`] for the rest is data, chosen from the last stage back. A
//! reduction that can keep a [tile] of results in registers gets a [tiled] nest with its epilogue. Any other stage
//! gets a nest over [rows] that also holds the producers of each row. In a chain such as attention, all of those nests
//! stand in one loop over [strips] of rows. The [scheduler] then applies the plan.

mod access;
mod cost;
mod exponents;
mod inline;
mod inner;
mod lanes;
mod loops;
mod pack;
mod plan;
mod prefetch;
mod rows;
mod scheduler;
mod shapes;
mod strips;
mod tile;
mod tiled;

pub(crate) use cost::panel_width;

use tirlab_ir::tir::PrimFunc;
use tirlab_ir::{Module, Name};
use tirlab_source::{Result, parallel_map};

use self::plan::Choices;
use self::scheduler::schedule;
use super::fuse::is_left_as_written;
use super::{Context, Machine, Pass};

/// The pass after which kernels have their final parameters.
pub const PACK_WEIGHTS: Pass = Pass::on_module(
    "PackWeights",
    "Stores constant operands in the order that tiles read them",
    pack::pack_weights,
)
.looking_for("contractions with a constant operand");

/// The passes that schedule kernels, in order.
pub const PASSES: &[Pass] = &[
    Pass::on_module(
        "NormalizeShapes",
        "Gives kernels the axes that tiles want, and a symbol for each computed size",
        shapes::normalize_shapes,
    )
    .looking_for("grouped convolutions, products with several symbolic leading axes, and sizes such as `n // 2`"),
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

/// Schedules each kernel that its author did not, and remarks on its plan and on whatever was refused.
fn auto_schedule(module: &Module, context: &Context) -> Result<Module> {
    let kernels: Vec<_> = module
        .prim_funcs()
        .filter(|(_, kernel)| !is_left_as_written(kernel))
        .collect();
    let choices = Choices::for_machine(context.machine);
    let outcomes = parallel_map(context.host, &kernels, |(name, kernel)| {
        schedule(name, kernel, context.machine, choices)
    });
    let mut result = module.clone();
    for ((name, kernel), outcome) in kernels.into_iter().zip(outcomes) {
        let outcome = outcome.map_err(|bug| bug.or_at(kernel.span))?;
        for refusal in outcome.refusals {
            let text = format!("`{name}` has a simpler schedule: {refusal}");
            context.remark(None, kernel.span, text);
        }
        let Some(scheduled) = outcome.scheduled else {
            continue;
        };
        if let Some(plan) = scheduled.plan {
            context.remark(None, kernel.span, format!("`{name}`: {plan}"));
        }
        let trace = (name.clone(), scheduled.trace);
        context.report().traces.push(trace);
        result.set(name.clone(), scheduled.kernel);
    }
    Ok(result)
}

/// The traces that are worth timing for a kernel, all different, with the automatic schedule first.
pub fn candidate_traces(name: &Name, kernel: &PrimFunc, machine: Machine) -> Result<Vec<String>> {
    let mut traces = Vec::new();
    if is_left_as_written(kernel) {
        return Ok(traces);
    }
    for choices in Choices::for_machine(machine).alternatives() {
        if let Some(scheduled) = schedule(name, kernel, machine, choices)?.scheduled
            && !traces.contains(&scheduled.trace)
        {
            traces.push(scheduled.trace);
        }
    }
    Ok(traces)
}

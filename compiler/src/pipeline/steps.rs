//! The order of the passes.

use tirlab_frontend::{Program, ScriptStep, read_pass_call};
use tirlab_ir::PassCall;
use tirlab_passes::catalogue::{self, Found};
use tirlab_passes::{Pass, autoschedule, front, fuse, gpu, graph, layout, tir, tvm};
use tirlab_schedule::Trace;
use tirlab_source::{Diagnostic, DiagnosticKind, Diagnostics, Result, Setting, Span};

use super::Options;
use crate::target::{Phase, Target};

/// What the runner does to get from one stage to the next.
#[derive(Clone)]
pub(super) enum Step {
    Pass(Pass),
    /// A pass that the pasted script applies.
    Pasted(Pass),
    /// A pass of the script that tirlab lacks and that may change the answer. Nothing runs without it.
    Lacking(PassCall),
    /// Verifies the typed program. Until here a fault is the user's; from here on it is a pass's.
    Check,
    /// The schedule that stands in the text. Each of its primitives makes a stage.
    Schedule(Trace),
}

impl Step {
    pub(super) fn name(&self) -> &str {
        match self {
            Step::Pass(pass) | Step::Pasted(pass) => pass.title(),
            Step::Lacking(call) => &call.name,
            Step::Check => "Verify",
            Step::Schedule(_) => "Schedule",
        }
    }

    /// Whether the user's program is whole only after this step.
    pub(super) fn defines_program(&self) -> bool {
        match self {
            Step::Pass(pass) | Step::Pasted(pass) => !pass.keeps_meaning(),
            Step::Lacking(_) => false,
            Step::Check | Step::Schedule(_) => true,
        }
    }
}

/// The error for running a program without the pass that `call` asks for.
pub(super) fn lacking(call: &PassCall) -> Diagnostic {
    let message = format!(
        "tirlab lacks the script's pass `{}`, which may change the answer",
        call.name
    );
    Diagnostic::new(DiagnosticKind::Unsupported, call.span, message).with_help(
        "apply it in TVM and paste the module that it prints, or take it out of the script",
    )
}

/// The whole pipeline, with the passes of `target`'s backend in their phases.
pub(super) fn passes_for(target: Option<&Target>) -> Vec<Pass> {
    let backend = |phase| target.map_or(Vec::new(), |target| target.kernel_passes(phase));
    let mut lowering = Vec::new();
    for pass in tir::PASSES {
        lowering.push(pass.clone());
        if *pass == tir::FLATTEN_BUFFER {
            lowering.extend(backend(Phase::Flattened));
        } else if *pass == tir::UNROLL_LOOP {
            lowering.extend(backend(Phase::Unrolled));
        }
    }
    [
        front::PASSES,
        &[
            graph::INLINE_FUNCTIONS,
            graph::CANONICALIZE_BINDINGS,
            graph::DEAD_CODE_ELIMINATION,
        ],
        // A backend takes its share before anything is rewritten to suit the CPU.
        &target.map_or(Vec::new(), Target::graph_passes),
        // Layouts are chosen while operators still say what they are.
        layout::PASSES,
        &[
            graph::SPLIT_WIDE_CALLS,
            graph::LEGALIZE_OPS,
            graph::FOLD_CONSTANT,
        ],
        &[gpu::SIMULATE_THREADS],
        fuse::PASSES,
        autoschedule::PASSES,
        // Scheduling packs weights and so changes calls, which must still be `call_tir`.
        &[graph::CALL_TIR_REWRITE, graph::STATIC_PLAN_BLOCK_MEMORY],
        &backend(Phase::Blocks),
        &lowering,
        &backend(Phase::Final),
    ]
    .concat()
}

/// The pipeline of a target whose backend adds nothing.
pub(crate) fn standard_passes() -> Vec<Pass> {
    passes_for(None)
}

fn is_front(pass: &Pass) -> bool {
    front::PASSES.contains(pass)
}

/// The pass that one entry of a pass list asks for.
pub(super) fn listed(pipeline: &[Pass], entry: &str) -> Result<Pass> {
    let call = read_pass_call(entry)?;
    let Found::Pass(pass) = catalogue::find_listed(pipeline, &call) else {
        let names = pipeline
            .iter()
            .chain(tvm::passes())
            .flat_map(|pass| [pass.name(), pass.short_name()]);
        return Err(
            Diagnostic::invalid(Span::NONE, format!("there is no pass `{}`", call.name))
                .with_suggestion(&call.name, names)
                .with_setting(Setting::Passes),
        );
    };
    for (setting, _) in tirlab_passes::settings(&call.config) {
        if !pass.settings().contains(&setting.as_str()) {
            let message = format!("`{}` has no setting `{setting}`", pass.name());
            return Err(
                Diagnostic::invalid(Span::NONE, message).with_suggestion(&setting, pass.settings())
            );
        }
    }
    pass.requested(entry.trim(), &call)
}

/// The passes that `entries` ask for. A list that names no front-end pass gets them all, since nothing works without.
fn chosen(pipeline: &[Pass], entries: &[String]) -> Result<Vec<Pass>> {
    let passes = entries.iter().map(|entry| listed(pipeline, entry));
    let passes: Vec<Pass> = passes.collect::<Result<_>>()?;
    if passes.iter().any(is_front) {
        return Ok(passes);
    }
    Ok([front::PASSES, &passes].concat())
}

/// The steps for the passes that a script applies. What is left out is reported in `warnings`.
fn scripted(pipeline: &[Pass], script: &[ScriptStep], warnings: &mut Diagnostics) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut followed = Vec::new();
    let mut calls = Vec::new();
    for step in script {
        let call = match step {
            ScriptStep::Pass(call) => call,
            ScriptStep::Schedule(trace) => {
                steps.push(Step::Schedule(trace.clone()));
                continue;
            }
        };
        calls.push(call);
        let reason = match catalogue::find_scripted(pipeline, call) {
            Found::Pass(pass) if is_front(pass) => continue,
            Found::Pass(pass) => match pass.requested(pass.name(), call) {
                Ok(requested) => {
                    followed.extend(pass.settings());
                    steps.push(Step::Pasted(requested));
                    continue;
                }
                Err(error) => {
                    if !pass.keeps_meaning() {
                        steps.push(Step::Lacking(call.clone()));
                    }
                    format!(": {error}")
                }
            },
            Found::Dispensable => ", which tirlab lacks".to_owned(),
            Found::Unknown => {
                steps.push(Step::Lacking(call.clone()));
                ", which tirlab lacks".to_owned()
            }
        };
        let message = format!("skipped the script's pass `{}`{reason}", call.name);
        warnings.push(Diagnostic::warning(call.span, message));
    }
    let mut reported = Vec::new();
    for call in calls {
        for (setting, _) in tirlab_passes::settings(&call.config) {
            if !followed.contains(&setting.as_str()) && !reported.contains(&setting) {
                let message = format!(
                    "none of the script's passes follows the setting `{setting}` in tirlab"
                );
                warnings.push(Diagnostic::warning(call.span, message));
                reported.push(setting);
            }
        }
    }
    steps
}

/// The steps for `program`: the front end, the passes that its script applies, then the rest of the pipeline.
pub(super) fn plan(
    pipeline: &[Pass],
    program: &Program,
    options: &Options,
    warnings: &mut Diagnostics,
) -> Result<Vec<Step>> {
    // An explicit pass list replaces the script's as well as the standard one.
    let mut script = program.steps.clone();
    script.retain(|step| match step {
        ScriptStep::Pass(_) => options.passes.is_none(),
        ScriptStep::Schedule(_) => !options.no_schedule,
    });
    let script = scripted(pipeline, &script, warnings);
    let mut passes = match &options.passes {
        Some(entries) => chosen(pipeline, entries)?,
        None => pipeline.to_vec(),
    };
    if options.no_auto_schedule {
        passes
            .retain(|pass| !layout::PASSES.contains(pass) && !autoschedule::PASSES.contains(pass));
    }
    let rest = passes.split_off(passes.iter().take_while(|pass| is_front(pass)).count());
    let mut steps: Vec<Step> = passes.into_iter().map(Step::Pass).collect();
    steps.push(Step::Check);
    steps.extend(script);
    steps.extend(rest.into_iter().map(Step::Pass));
    Ok(steps)
}

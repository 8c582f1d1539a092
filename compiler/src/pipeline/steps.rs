//! The order of the passes.

use super::Options;
use crate::target::{Phase, Target};
use tirlab_frontend::Program;
use tirlab_passes::{Pass, autoschedule, front, fuse, graph, layout, tir};
use tirlab_schedule::Trace;
use tirlab_source::{Diagnostic, Diagnostics, Result, Span};

/// What the runner does to get from one stage to the next.
#[derive(Clone)]
pub(super) enum Step {
    Pass(Pass),
    /// A pass that the pasted script applies.
    Pasted(Pass),
    /// Verifies the typed program. Until here a fault is the user's; from here on it is a pass's.
    Check,
    /// The schedule that stands in the text. Each of its primitives makes a stage.
    Schedule(Trace),
}

impl Step {
    pub(super) fn name(&self) -> &str {
        match self {
            Step::Pass(pass) | Step::Pasted(pass) => pass.name(),
            Step::Check => "Verify",
            Step::Schedule(_) => "Schedule",
        }
    }
}

/// The whole pipeline, with the passes of `target`'s backend in their phases.
pub(super) fn passes_for(target: Option<&Target>) -> Vec<Pass> {
    let backend = |phase| target.map_or(Vec::new(), |target| target.kernel_passes(phase));
    let lowering = tir::PASSES.iter().flat_map(|pass| {
        let after = match pass.name() {
            "FlattenBuffer" => backend(Phase::Flattened),
            "UnrollLoop" => backend(Phase::Unrolled),
            _ => Vec::new(),
        };
        std::iter::once(pass.clone()).chain(after)
    });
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
        &[graph::LEGALIZE_OPS, graph::FOLD_CONSTANT],
        fuse::PASSES,
        autoschedule::PASSES,
        // Scheduling packs weights and so changes calls, which must still be `call_tir`.
        &[graph::CALL_TIR_REWRITE, graph::STATIC_PLAN_BLOCK_MEMORY],
        &backend(Phase::Blocks),
        &lowering.collect::<Vec<_>>(),
        &backend(Phase::Final),
    ]
    .concat()
}

fn is_front(pass: &Pass) -> bool {
    front::PASSES
        .iter()
        .any(|front| front.name() == pass.name())
}

/// Finds a pass by its name, with or without TVM's namespace.
fn find<'a>(known: &'a [Pass], name: &str) -> Option<&'a Pass> {
    let name = match name.trim().rsplit('.').next().unwrap_or(name) {
        "Simplify" => "StmtSimplify",
        other => other,
    };
    known.iter().find(|pass| pass.name() == name)
}

/// The passes that `names` asks for. A list that names no front-end pass gets them all, since nothing works without.
fn chosen(known: &[Pass], names: &[String]) -> Result<Vec<Pass>> {
    let pass = |name: &String| {
        find(known, name).cloned().ok_or_else(|| {
            Diagnostic::invalid(Span::NONE, format!("there is no pass `{name}`"))
                .with_suggestion(name, known.iter().map(Pass::name))
                .with_help("`tirlab opt --list` lists the passes")
        })
    };
    let passes: Vec<Pass> = names.iter().map(pass).collect::<Result<_>>()?;
    Ok(if passes.iter().any(is_front) {
        passes
    } else {
        [front::PASSES, &passes].concat()
    })
}

/// The steps for `program`: the front end, the passes that its script applies, then the rest of the pipeline.
pub(super) fn plan(
    known: &[Pass],
    program: &Program,
    options: &Options,
    warnings: &mut Diagnostics,
) -> Result<Vec<Step>> {
    let mut passes = options
        .passes
        .as_deref()
        .map_or_else(|| Ok(known.to_vec()), |names| chosen(known, names))?;
    if options.no_auto_schedule {
        passes.retain(|pass| {
            !layout::PASSES
                .iter()
                .chain(autoschedule::PASSES)
                .any(|automatic| automatic.name() == pass.name())
        });
    }
    let rest = passes.split_off(passes.iter().take_while(|pass| is_front(pass)).count());
    let mut steps: Vec<Step> = passes
        .into_iter()
        .map(Step::Pass)
        .chain([Step::Check])
        .collect();
    for name in program
        .passes
        .iter()
        .flatten()
        .filter(|_| options.passes.is_none())
    {
        match find(known, name) {
            Some(pass) if is_front(pass) => {}
            Some(pass) => steps.push(Step::Pasted(pass.clone())),
            // `FuseOps` works out for itself what this pass would record.
            None if name.ends_with("AnnotateTIROpPattern") => {}
            None => warnings.push(Diagnostic::warning(
                Span::NONE,
                format!("skipped the script's pass `{name}`, which tirlab lacks"),
            )),
        }
    }
    if let Some(trace) = program.schedule.as_ref().filter(|_| !options.no_schedule) {
        // A script that legalizes does so to get the kernels that it schedules.
        let legalizes = steps
            .iter()
            .any(|step| step.name() == graph::LEGALIZE_OPS.name());
        let first_pasted = steps
            .iter()
            .position(|step| matches!(step, Step::Pasted(_)))
            .filter(|_| !legalizes);
        steps.insert(
            first_pasted.unwrap_or(steps.len()),
            Step::Schedule(trace.clone()),
        );
    }
    steps.extend(rest.into_iter().map(Step::Pass));
    Ok(steps)
}

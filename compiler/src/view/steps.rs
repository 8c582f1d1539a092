//! The pass list: the stages that ran, merged with the passes that are switched off or were not reached.

use serde::{Deserialize, Serialize};
use tirlab_passes::{Fidelity, Pass, autoschedule, front, fuse, graph, tir};
use tirlab_source::Span;

use super::base_pipeline::short_name;
use super::pass_changes::numbered;
use super::{Settings, Slot};
use crate::pipeline::{Compilation, Stage, StageKind};

/// What a step did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepState {
    Changed,
    Unchanged,
    Off,
    Failed,
    #[default]
    NotReached,
}

/// An entry of the pass list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The name, with a number after it if it is not the first of that name. Links store it.
    pub key: String,
    pub name: String,
    pub summary: String,
    /// The heading of the run of steps that it belongs to.
    pub group: String,
    pub state: StepState,
    /// `None` if it did not run.
    pub milliseconds: Option<f64>,
    /// The key of its [`Slot`], if it can be moved and switched off.
    pub slot: Option<String>,
    /// For a schedule primitive, its call.
    pub call: Option<Span>,
    /// The newest stage at this point.
    pub stage: usize,
}

const READING: &str = "Reading";
const SCRIPT: &str = "The script's steps";
const GRAPH: &str = "Graph";

/// The passes that begin a group. Any other stays in the group before it.
const GROUPS: [(&str, &[Pass]); 6] = [
    (READING, front::PASSES),
    ("Kernels", &[graph::LEGALIZE_OPS]),
    ("Kernels", fuse::PASSES),
    ("Scheduling", autoschedule::PASSES),
    ("Memory", &[graph::CALL_TIR_REWRITE]),
    ("Lowering", tir::PASSES),
];

pub(super) fn steps(compilation: &Compilation, settings: &Settings) -> Vec<Step> {
    let Some(last) = compilation.stages().len().checked_sub(1) else {
        return Vec::new();
    };
    let standard = settings.pipeline.passes(compilation);
    let slots = settings.pass_changes.apply(&standard);
    let (mut steps, mut waiting) = (Vec::new(), &slots[..]);
    for (index, stage) in compilation.stages().iter().enumerate() {
        let mut step = Step::of_stage(stage, index);
        if let Some(place) = waiting
            .iter()
            .position(|slot| made(slot, stage, compilation))
        {
            let skipped = waiting[..place].iter();
            steps
                .extend(skipped.map(|slot| Step::idle(slot, compilation, index.saturating_sub(1))));
            step.slot = Some(waiting[place].key.clone());
            waiting = &waiting[place + 1..];
        }
        steps.push(step);
    }
    let reached = steps.len();
    steps.extend(
        waiting
            .iter()
            .map(|slot| Step::idle(slot, compilation, last)),
    );
    if let Some((name, error)) = compilation.failed_step() {
        // A pass that left an ill-formed program has a stage, one that refused has its slot, and a primitive has neither.
        let is_it = |step: &Step| step.stage == last && step.name == name && step.call.is_none();
        match steps.iter().position(is_it) {
            Some(index) => steps[index].state = StepState::Failed,
            None => steps.insert(reached, Step::refused(name, error.message(), last)),
        }
    }
    let keys = numbered(steps.iter().map(|step| &step.name));
    for (step, key) in steps.iter_mut().zip(keys) {
        step.key = key;
    }
    group(&mut steps);
    steps
}

/// Whether the pass in `slot` could have made `stage`. A link may spell a name in several ways.
fn made(slot: &Slot, stage: &Stage, compilation: &Compilation) -> bool {
    let is_its_pass = || compilation.find_pass(&slot.name).ok() == stage.pass;
    slot.on && stage.kind == StageKind::Pass && (slot.name == stage.name || is_its_pass())
}

fn group(steps: &mut [Step]) {
    let mut group = READING;
    for step in steps {
        if step.group == SCRIPT {
            continue;
        }
        let name = short_name(&step.name);
        let holds_it = |passes: &[Pass]| passes.iter().any(|pass| pass.name() == name);
        match GROUPS.iter().find(|(_, passes)| holds_it(passes)) {
            Some((begun, _)) => group = begun,
            None if group == READING && step.slot.is_some() => group = GRAPH,
            None => {}
        }
        step.group = group.to_owned();
    }
}

/// What a pass does, how near it is to TVM's, and why it may have done nothing.
fn summary(pass: &Pass, changed: bool) -> String {
    let mut text = pass.summary().to_owned();
    match pass.fidelity() {
        Fidelity::Own => {}
        Fidelity::CloseToTvm(how) => text += &format!(" (close to TVM: {how})"),
        fidelity => text += &format!(" ({})", fidelity.label()),
    }
    if !changed && !pass.looks_for().is_empty() {
        text += &format!(". It changed nothing: it looks for {}", pass.looks_for());
    }
    text
}

impl Step {
    fn of_stage(stage: &Stage, index: usize) -> Step {
        let mut step = Step {
            name: stage.name.clone(),
            summary: stage.summary.clone(),
            state: StepState::Unchanged,
            milliseconds: Some(stage.time.as_secs_f64() * 1e3),
            stage: index,
            ..Step::default()
        };
        if stage.changed {
            step.state = StepState::Changed;
        }
        if let Some(pass) = &stage.pass {
            step.summary = summary(pass, stage.changed);
        }
        if matches!(stage.kind, StageKind::PastedPass | StageKind::ScheduleStep) {
            step.group = SCRIPT.to_owned();
        }
        if stage.kind == StageKind::ScheduleStep {
            step.call = Some(stage.span);
        }
        step
    }

    /// A pass that did not run.
    fn idle(slot: &Slot, compilation: &Compilation, stage: usize) -> Step {
        let pass = compilation.find_pass(&slot.name).ok();
        Step {
            name: slot.name.clone(),
            summary: pass.as_ref().map_or("", Pass::summary).to_owned(),
            state: if slot.on {
                StepState::NotReached
            } else {
                StepState::Off
            },
            slot: Some(slot.key.clone()),
            stage,
            ..Step::default()
        }
    }

    fn refused(name: &str, reason: &str, stage: usize) -> Step {
        Step {
            name: name.to_owned(),
            summary: reason.to_owned(),
            state: StepState::Failed,
            stage,
            ..Step::default()
        }
    }
}

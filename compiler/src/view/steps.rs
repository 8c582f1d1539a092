//! The pass list: the stages that ran, merged with the passes that are switched off or were not reached.

use serde::{Deserialize, Serialize};

use crate::pipeline::{Compilation, Stage, StageKind};
use tirlab_ir::Map;
use tirlab_source::Span;

/// A pass in the order that the user has arranged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    pub on: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepState {
    Changed,
    Unchanged,
    Off,
    Failed,
    NotReached,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The name, with a number after it if it is not the first of that name. Links store it.
    pub key: String,
    pub name: String,
    pub summary: String,
    pub state: StepState,
    pub milliseconds: Option<f64>,
    /// Its place among the [`Slot`]s, if it can be moved and switched off.
    pub slot: Option<usize>,
    /// For a schedule primitive, its call.
    pub call: Option<Span>,
    /// The newest stage at this point.
    pub stage: usize,
}

pub(super) fn steps(compilation: &Compilation, arranged: Option<&[Slot]>) -> Vec<Step> {
    let passes = compilation.passes();
    let standard = || {
        passes
            .iter()
            .map(|pass| Slot {
                name: pass.name().to_owned(),
                on: true,
            })
            .collect()
    };
    let slots: Vec<Slot> = arranged.map_or_else(standard, <[Slot]>::to_vec);
    let idle = |slot: usize, stage: usize| {
        let Slot { name, on } = &slots[slot];
        let summary = passes
            .iter()
            .find(|pass| pass.name() == name)
            .map_or("", |pass| pass.summary())
            .to_owned();
        let state = if *on {
            StepState::NotReached
        } else {
            StepState::Off
        };
        Step {
            key: String::new(),
            name: name.clone(),
            summary,
            state,
            milliseconds: None,
            slot: Some(slot),
            call: None,
            stage,
        }
    };

    let (mut steps, mut next) = (Vec::new(), 0);
    for (index, stage) in compilation.stages().iter().enumerate() {
        let is_its_slot = |slot: &usize| {
            stage.kind == StageKind::Pass && slots[*slot].on && slots[*slot].name == stage.name
        };
        let slot = (next..slots.len()).find(is_its_slot);
        if let Some(slot) = slot {
            steps.extend((next..slot).map(|skipped| idle(skipped, index.saturating_sub(1))));
            next = slot + 1;
        }
        steps.push(Step {
            slot,
            ..Step::of(stage, index)
        });
    }
    let Some(last) = compilation.stages().len().checked_sub(1) else {
        return steps;
    };
    steps.extend((next..slots.len()).map(|slot| idle(slot, last)));

    if let Some((name, error)) = compilation.failed_step() {
        let (stage, passes) = (
            &compilation.stages()[last],
            steps.len() - (slots.len() - next),
        );
        // A pass that left an ill-formed program has a stage, one that refused has its slot, and a primitive has neither.
        match steps
            .iter_mut()
            .find(|step| step.stage == last && step.name == name && step.call.is_none())
        {
            Some(step) => step.state = StepState::Failed,
            None => {
                let (name, summary, state) = (
                    name.to_owned(),
                    error.message().to_owned(),
                    StepState::Failed,
                );
                steps.insert(
                    passes,
                    Step {
                        name,
                        summary,
                        state,
                        milliseconds: None,
                        call: None,
                        ..Step::of(stage, last)
                    },
                );
            }
        }
    }
    give_keys(&mut steps);
    steps
}

impl Step {
    fn of(stage: &Stage, index: usize) -> Step {
        Step {
            key: String::new(),
            name: stage.name.clone(),
            summary: stage.summary.clone(),
            state: if stage.changed {
                StepState::Changed
            } else {
                StepState::Unchanged
            },
            milliseconds: Some(stage.time.as_secs_f64() * 1e3),
            slot: None,
            call: (stage.kind == StageKind::ScheduleStep).then_some(stage.span),
            stage: index,
        }
    }
}

fn give_keys(steps: &mut [Step]) {
    let mut seen: Map<String, usize> = Map::default();
    for step in steps {
        let count = seen.entry(step.name.clone()).or_default();
        *count += 1;
        step.key = if *count == 1 {
            step.name.clone()
        } else {
            format!("{} {count}", step.name)
        };
    }
}

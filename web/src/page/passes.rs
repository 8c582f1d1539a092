//! The pass list.

use gloo::utils::document;
use tirlab::view::{Focus, Slot, Step, StepState, Tab};
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;
use yew::prelude::*;

use super::App;
use super::controls::{Choice, checkbox, duration, prose, toggle};
use super::selection::Pointed;

impl App {
    fn picked(&self) -> Option<&Step> {
        self.outline
            .steps
            .iter()
            .find(|step| Some(&step.key) == self.document.view.focus.stage.as_ref())
    }

    fn listed_steps(&self) -> Vec<&Step> {
        let is_listed = |step: &&Step| {
            !self.document.view.changed_only
                || step.state != StepState::Unchanged
                || self.picked() == Some(step)
        };
        self.outline.steps.iter().filter(is_listed).collect()
    }

    /// With `compare`, the stage that was picked before becomes the other side of a diff.
    pub(super) fn pick(&mut self, key: Option<String>, compare: bool) {
        self.node = None;
        if let Some(span) = self
            .outline
            .steps
            .iter()
            .find(|step| Some(&step.key) == key.as_ref())
            .and_then(|step| step.call)
        {
            self.point(Pointed { span, from: None }, true);
        }
        self.change(|document| {
            let focus = &mut document.view.focus;
            let before = std::mem::replace(&mut focus.stage, key);
            focus.base = if compare {
                focus.base.take().or(before)
            } else {
                None
            };
            focus.diff = focus.stage.is_some() && (focus.diff || focus.base.is_some());
            // The other tabs show the end of the pipeline, whatever is picked.
            if matches!(focus.tab, Tab::Clif | Tab::X86 | Tab::Wasm) && focus.stage.is_some() {
                focus.tab = Tab::Tir;
            }
        });
    }

    fn rearrange(&mut self, change: impl FnOnce(&mut Vec<Slot>)) {
        let mut slots = self.document.settings.passes.clone().unwrap_or_else(|| {
            let passes = self.outline.steps.iter().filter(|step| step.slot.is_some());
            passes
                .map(|step| Slot {
                    name: step.name.clone(),
                    on: true,
                })
                .collect()
        });
        change(&mut slots);
        self.change(|document| document.settings.passes = Some(slots));
    }

    fn switch(&mut self, slot: Option<usize>) {
        if let Some(slot) = slot {
            self.rearrange(|slots| {
                slots
                    .get_mut(slot)
                    .into_iter()
                    .for_each(|slot| slot.on = !slot.on)
            });
        }
    }

    fn move_picked(&mut self, by: isize) {
        let Some(from) = self.picked().and_then(|step| step.slot) else {
            return;
        };
        self.rearrange(|slots| {
            if let Some(to) = from
                .checked_add_signed(by)
                .filter(|to| from.max(*to) < slots.len())
            {
                slots.swap(from, to);
            }
        });
    }

    fn press_in_passes(&mut self, event: KeyboardEvent) {
        let steps = self.listed_steps();
        // Place 0 is the overview.
        let place = steps
            .iter()
            .position(|step| Some(*step) == self.picked())
            .map_or(0, |index| index + 1);
        let to = match event.key().as_str() {
            "ArrowLeft" | "ArrowUp" => place.saturating_sub(1),
            "ArrowRight" | "ArrowDown" => steps.len().min(place + 1),
            "Home" | "Escape" => 0,
            "End" => steps.len(),
            " " => place,
            _ => return,
        };
        let key = to.checked_sub(1).map(|index| steps[index].key.clone());
        event.prevent_default();
        if event.key() == " " {
            self.switch(self.picked().and_then(|step| step.slot));
        } else if event.alt_key() {
            self.move_picked(if to < place { -1 } else { 1 });
        } else {
            self.pick(key, event.shift_key());
            let chip = document().get_element_by_id(&format!("step-{to}"));
            chip.and_then(|chip| chip.dyn_into::<HtmlElement>().ok())
                .into_iter()
                .for_each(|chip| chip.scroll_into_view_with_bool(false));
        }
    }

    pub(super) fn passes(&self) -> Html {
        let (steps, view) = (self.listed_steps(), &self.document.view);
        let place = steps
            .iter()
            .position(|step| Some(*step) == self.picked())
            .map_or(0, |index| index + 1);
        let changed_only = self.on_change(|document, on| document.view.changed_only = on);
        html! {
            <section class="passes" aria-label="Passes">
                <header>
                    <h2>{if self.outline.is_dump { "TVM's stages" } else { "Passes" }}</h2>
                    {self.picked().map_or_else(|| html! { <p class="summary">{OVERVIEW}</p> }, |step| self.step_tools(step))}
                    if self.document.settings.passes.is_some() {
                        <button onclick={self.on_change(|document, _| document.settings.passes = None)}>{"Reset passes"}</button>
                    }
                    {checkbox("Changed only", view.changed_only, changed_only)}
                </header>
                <div
                    class="steps"
                    role="listbox"
                    tabindex="0"
                    aria-label="Stages"
                    aria-orientation="horizontal"
                    aria-activedescendant={format!("step-{place}")}
                    onkeydown={self.on(App::press_in_passes)}
                >
                    <div id="step-0" role="option" class="step" aria-selected={(place == 0).to_string()} onclick={self.on(|app, _| app.pick(None, false))}>
                        {"Overview"}
                    </div>
                    {for (1..).zip(&steps).map(|(index, step)| self.chip(index, step, index == place))}
                </div>
            </section>
        }
    }

    fn chip(&self, index: usize, step: &Step, picked: bool) -> Html {
        let (state, note) = match step.state {
            StepState::Changed => ("changed", pass_time(step)),
            StepState::Unchanged => ("unchanged", pass_time(step)),
            StepState::Off => ("off", "off".to_owned()),
            StepState::Failed => ("failed", "failed".to_owned()),
            StepState::NotReached => ("unreached", String::new()),
        };
        let is_base = self.document.view.focus.base.as_ref() == Some(&step.key);
        let (key, slot) = (step.key.clone(), step.slot);
        let onclick =
            self.on(move |app, event: MouseEvent| app.pick(Some(key.clone()), event.shift_key()));
        let switch = self
            .on(move |app, ()| app.switch(slot))
            .reform(|event: MouseEvent| event.stop_propagation());
        html! {
            <div
                id={format!("step-{index}")}
                role="option"
                class={classes!("step", state, is_base.then_some("base"), step.call.is_some().then_some("primitive"))}
                aria-selected={picked.to_string()}
                title={step.summary.clone()}
                {onclick}
            >
                if slot.is_some() {
                    <span class="switch" title="Switch on or off" onclick={switch} />
                }
                <span class="name">{&step.name}</span>
                {" "}<span class="time">{note}</span>
                {self.verdict_mark(&step.key)}
            </div>
        }
    }

    fn step_tools(&self, step: &Step) -> Html {
        let Focus { diff, base, .. } = &self.document.view.focus;
        let others: Vec<String> = self
            .outline
            .steps
            .iter()
            .map(|step| step.key.clone())
            .collect();
        let chosen = others
            .iter()
            .position(|key| Some(key) == base.as_ref())
            .map_or(0, |index| index + 1);
        let options = std::iter::once("the stage before").chain(others.iter().map(String::as_str));
        let options: Vec<_> = options.map(|name| format!("with {name}")).collect();
        let on_change = self.on_change(move |document, index: usize| {
            document.view.focus.base = index
                .checked_sub(1)
                .and_then(|index| others.get(index).cloned());
        });
        let show_diff = self.on_change(|document, _| {
            let focus = &mut document.view.focus;
            (focus.diff, focus.base) = (!focus.diff, None);
            focus.tab = if focus.tab == Tab::Module {
                Tab::Module
            } else {
                Tab::Tir
            };
        });
        let slot = step.slot;
        // The step still has its old state while the compiler works.
        let arranged = self
            .document
            .settings
            .passes
            .as_ref()
            .zip(slot)
            .and_then(|(slots, slot)| slots.get(slot));
        let is_on = arranged.is_none_or(|slot| slot.on);
        html! {
            <>
                <p class="summary" title={step.summary.clone()}><b>{&step.name}</b>{" "}{prose(&step.summary)}</p>
                {toggle("Diff", *diff, show_diff)}
                if *diff {
                    <Choice label="Compare with" {options} {chosen} {on_change} />
                }
                if slot.is_some() {
                    {checkbox("On", is_on, self.on(move |app, _| app.switch(slot)))}
                    <button title="Alt+←" onclick={self.on(|app, _| app.move_picked(-1))}>{"Earlier"}</button>
                    <button title="Alt+→" onclick={self.on(|app, _| app.move_picked(1))}>{"Later"}</button>
                }
            </>
        }
    }
}

const OVERVIEW: &str = "Pick a pass to see the program after it. Shift-click a second to compare them. A dot switches its pass off.";

/// Browsers round their clock to a tenth of a millisecond, or more coarsely.
fn pass_time(step: &Step) -> String {
    match step.milliseconds {
        None => String::new(),
        Some(..0.05) => "<0.1 ms".to_owned(),
        Some(time @ ..1.0) => format!("{time:.1} ms"),
        Some(time) => duration(time),
    }
}

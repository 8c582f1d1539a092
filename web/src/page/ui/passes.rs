//! The pass list: one row of groups, in which a pass that changed nothing is only a dot.

use tirlab::view::{Pipeline, Step, StepState};
use yew::prelude::*;

use super::controls::{Choice, checkbox, duration, filtered, prose};
use super::{Layout, check};
use crate::page::app::App;
use crate::page::catalogue::CatalogueEvent;
use crate::page::document::{Pane, Setting, ViewChange};
use crate::page::glue;
use crate::page::message::Message;

const OVERVIEW: &str = "Pick a pass to see the program after it, and Shift-click a second to compare. A dot changed nothing.";

const PIPELINES: [(Pipeline, &str); 3] = [
    (Pipeline::Tirlab, "tirlab's"),
    (Pipeline::Tvm, "TVM's"),
    (Pipeline::Empty, "None"),
];

pub(super) fn passes(app: &App, layout: &Layout) -> Html {
    let outline = &app.display.outline;
    let place = place(app);
    let class = classes!(
        "steps",
        app.work.document.view.all_passes.then_some("all"),
        outline.is_dump.then_some("dumped")
    );
    let numbered: Vec<(usize, &Step)> = (1..).zip(&outline.steps).collect();
    let groups = numbered.chunk_by(|(_, a), (_, b)| a.group == b.group);
    let group = |steps: &[(usize, &Step)]| {
        let name = &steps[0].1.group;
        html! {
            <div class="group" role="group" aria-label={name.clone()}>
                <span class="caption" aria-hidden="true">{name}</span>
                <div>{for steps.iter().map(|(number, step)| chip(app, step, *number, place))}</div>
            </div>
        }
    };
    html! {
        <section class="passes" aria-label={Pane::Passes.name()} hidden={!layout.shows(Pane::Passes)}>
            {header(app)}
            <div
                {class}
                role="listbox"
                tabindex="0"
                aria-label="Stages"
                aria-orientation="horizontal"
                aria-activedescendant={format!("step-{place}")}
                onkeydown={keys(app)}
            >
                <Chip number=0 class="overview" title="" is_picked={place == 0} onclick={app.sender.always(ViewChange::Pick(None))}>
                    {"Overview"}
                </Chip>
                {for groups.map(group)}
            </div>
        </section>
    }
}

/// The picked step's place in the list. Place 0 is the overview.
fn place(app: &App) -> usize {
    let key = app.work.document.view.focus.stage.as_ref();
    let mut steps = app.display.outline.steps.iter();
    steps
        .position(|step| Some(&step.key) == key)
        .map_or(0, |index| index + 1)
}

/// Whatever comes and goes stands next to the summary, so that no other control moves from under the pointer.
fn header(app: &App) -> Html {
    let (sender, document) = (&app.sender, &app.work.document);
    let (picked, settings) = (app.picked(), &document.settings);
    let is_diff = document.view.focus.diff && picked.is_some();
    let slot = picked.and_then(|step| step.slot.clone());
    let (is_fixed, key) = (slot.is_none(), slot.unwrap_or_default());
    let shift = |later| {
        sender.always(Setting::MovePass {
            key: key.clone(),
            later,
        })
    };
    let options = &settings.options;
    let is_standard = settings.pass_changes.is_empty()
        && settings.pipeline == Pipeline::default()
        && options.passes.is_none()
        && !options.no_auto_schedule
        && !options.no_schedule;
    html! {
        <header>
            <h2>{if app.display.outline.is_dump { "TVM's stages" } else { "Passes" }}</h2>
            <div class="arranging" hidden={app.display.outline.is_dump}>
                {choice_of_pipeline(app)}
                <button onclick={sender.on(|_| CatalogueEvent::Open)} title="Search all passes, add one, or see it at work">{"Add a pass"}</button>
            </div>
            {summary(app)}
            <button
                hidden={!settings.pass_changes.is_added(&key)}
                onclick={sender.always(Setting::RemovePass(key.clone()))}
            >{"Remove"}</button>
            <span>{for is_diff.then(|| choice_of_base(app))}</span>
            <button
                aria-pressed={is_diff.to_string()}
                disabled={picked.is_none()}
                onclick={sender.always(ViewChange::Diff(!is_diff))}
            >{"Diff"}</button>
            <div class="arranging" hidden={app.display.outline.is_dump}>
                <label>
                    <input
                        type="checkbox"
                        checked={settings.pass_changes.is_on(&key)}
                        disabled={is_fixed}
                        onchange={sender.always(Setting::SwitchPass(key.clone()))}
                    />
                    {"On"}
                </label>
                <button title="Alt+←" disabled={is_fixed} onclick={shift(false)}>{"Earlier"}</button>
                <button title="Alt+→" disabled={is_fixed} onclick={shift(true)}>{"Later"}</button>
                <button disabled={is_standard} onclick={sender.always(Setting::ResetPasses)}>{"Reset passes"}</button>
            </div>
            {checkbox("Show all", document.view.all_passes, sender.on(ViewChange::AllPasses))}
        </header>
    }
}

fn choice_of_pipeline(app: &App) -> Html {
    let is_chosen =
        |(pipeline, _): &(Pipeline, &str)| *pipeline == app.work.document.settings.pipeline;
    let chosen = PIPELINES.iter().position(is_chosen).unwrap_or(0);
    let options = PIPELINES.map(|(_, name)| name.to_owned()).to_vec();
    let on_change = app
        .sender
        .on(|index: usize| Setting::Pipeline(PIPELINES[index].0));
    html! { <Choice label="Pipeline" {options} {chosen} {on_change} /> }
}

fn summary(app: &App) -> Html {
    let options = &app.work.document.settings.options;
    let Some(step) = app.picked() else {
        let text = if options.no_schedule {
            "The link asked to ignore the text's schedule. Reset passes applies it."
        } else if options.no_auto_schedule {
            "The link asked for no automatic schedule. Reset passes brings it back."
        } else {
            OVERVIEW
        };
        return html! { <p class="summary" title={text}>{text}</p> };
    };
    html! {
        <p class="summary" title={step.summary.clone()}>
            <b>{&step.name}</b>{" "}<span class="time">{note(step)}</span>{" "}{prose(&step.summary)}
        </p>
    }
}

fn choice_of_base(app: &App) -> Html {
    let steps = app.display.outline.steps.iter();
    let keys: Vec<_> = std::iter::once(None)
        .chain(steps.map(|step| Some(step.key.clone())))
        .collect();
    let base = &app.work.document.view.focus.base;
    let chosen = keys.iter().position(|key| key == base).unwrap_or(0);
    let label =
        |key: &Option<String>| format!("with {}", key.as_deref().unwrap_or("the stage before"));
    let options: Vec<_> = keys.iter().map(label).collect();
    let on_change = app
        .sender
        .on(move |index: usize| ViewChange::Base(keys[index].clone()));
    html! { <Choice label="Compare with" {options} {chosen} {on_change} /> }
}

fn keys(app: &App) -> Callback<KeyboardEvent> {
    let steps = app.display.outline.steps.iter();
    let keys: Vec<String> = steps.map(|step| step.key.clone()).collect();
    let (place, slot) = (place(app), app.picked().and_then(|step| step.slot.clone()));
    filtered(&app.sender.0, move |event: KeyboardEvent| {
        let (to, later) = match event.key().as_str() {
            "ArrowLeft" | "ArrowUp" => (place.saturating_sub(1), false),
            "ArrowRight" | "ArrowDown" => (keys.len().min(place + 1), true),
            "Home" | "Escape" => (0, false),
            "End" => (keys.len(), true),
            " " => (place, false),
            _ => return None,
        };
        event.prevent_default();
        Some(if event.key() == " " {
            Setting::SwitchPass(slot.clone()?).into()
        } else if event.alt_key() {
            let key = slot.clone()?;
            Setting::MovePass { key, later }.into()
        } else {
            pick(keys[..to].last().cloned(), event.shift_key())
        })
    })
}

fn pick(key: Option<String>, compare: bool) -> Message {
    if compare {
        ViewChange::PickAndCompare(key).into()
    } else {
        ViewChange::Pick(key).into()
    }
}

fn chip(app: &App, step: &Step, number: usize, place: usize) -> Html {
    let state = match step.state {
        StepState::Changed => "changed",
        StepState::Unchanged => "unchanged",
        StepState::Off => "off",
        StepState::Failed => "failed",
        StepState::NotReached => "unreached",
    };
    let is_base = app.work.document.view.focus.base.as_ref() == Some(&step.key);
    let class = classes!(
        state,
        is_base.then_some("base"),
        step.call.is_some().then_some("primitive")
    );
    let key = step.key.clone();
    let onclick = app
        .sender
        .on(move |event: MouseEvent| pick(Some(key.clone()), event.shift_key()));
    let before_arguments = step.name.split('(').next().unwrap_or_default();
    let namespace_length = before_arguments.rfind('.').map_or(0, |dot| dot + 1);
    let (namespace, name) = step.name.split_at(namespace_length);
    let title = format!("{} {}\n{}", step.name, note(step), step.summary);
    html! {
        <Chip {number} {class} {title} is_picked={number == place} {onclick}>
            <span class="name"><span class="namespace">{namespace}</span>{name}</span>
            <span class="time">{" "}{note(step)}</span>
            {check::mark(app, &step.key)}
        </Chip>
    }
}

#[derive(PartialEq, Properties)]
struct ChipProps {
    number: usize,
    class: Classes,
    title: AttrValue,
    is_picked: bool,
    onclick: Callback<MouseEvent>,
    children: Html,
}

/// An entry of the list, which comes into view when it is picked.
#[function_component]
fn Chip(props: &ChipProps) -> Html {
    let element = use_node_ref();
    use_effect_with(props.is_picked, {
        let element = element.clone();
        move |is_picked| {
            if *is_picked {
                glue::reveal_step(&element.get().into());
            }
        }
    });
    html! {
        <div
            ref={element}
            id={format!("step-{}", props.number)}
            role="option"
            class={classes!("step", props.class.clone())}
            aria-selected={props.is_picked.to_string()}
            title={&props.title}
            onclick={&props.onclick}
        >{props.children.clone()}</div>
    }
}

/// A step's time, or why it has none. Browsers round their clock to a tenth of a millisecond, or more coarsely.
fn note(step: &Step) -> String {
    match (step.state, step.milliseconds) {
        (StepState::Off, _) => "off".to_owned(),
        (StepState::Failed, _) => "failed".to_owned(),
        (_, None) => String::new(),
        (_, Some(..0.05)) => "<0.1 ms".to_owned(),
        (_, Some(time @ ..1.0)) => format!("{time:.1} ms"),
        (_, Some(time)) => duration(time),
    }
}

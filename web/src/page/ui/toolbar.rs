//! The bar at the top: what to open, what to compile it for, and what to do with it.

use yew::prelude::*;

use super::controls::{Choice, icon_button};
use crate::page::app::App;
use crate::page::document::{Setting, ViewChange};
use crate::page::examples::EXAMPLES;
use crate::page::jobs::JobEvent;
use crate::page::library::LibraryEvent;
use crate::page::opening::{Opening, file_events};
use crate::page::sharing::ShareEvent;
use crate::page::{address, glue, theme};
use crate::protocol::{Form, Job};

pub(super) fn toolbar(app: &App) -> Html {
    if app.embedded.is_some() {
        return embedded(app);
    }
    let sender = &app.sender;
    let pick = |folder| {
        let sender = sender.clone();
        move |_| glue::pick_files(folder, &file_events(&sender))
    };
    let comparing = app.work.document.view.comparing;
    html! {
        <header class="toolbar">
            <h1><span>{"tirlab"}</span></h1>
            {examples(app)}
            <button onclick={sender.on(|_| LibraryEvent::List)}>{"My work"}</button>
            <button onclick={pick(false)} title="A script, Relay text, an ONNX model, a TVM log, a shared file or .npz inputs">{"Open"}</button>
            <button class="wide-only" onclick={pick(true)} title="The folder that TVM's DumpIR wrote">{"Open dumps"}</button>
            {targets(app)}
            {functions(app)}
            <div class="actions">
                {run_or_stop(app)}
                <button onclick={sender.on(|_| JobEvent::Start(Job::Check))} title="Run every stage, and find the first that changes the answer">
                    {"Check passes"}
                </button>
                <button aria-pressed={comparing.to_string()} onclick={sender.always(ViewChange::Comparing(!comparing))} title="Show a second program beside this one">
                    {"Compare"}
                </button>
                <button onclick={sender.on(|_| ShareEvent::Ask(Form::Link))}>{"Share"}</button>
                {icon_button("Switch between light and dark", "◐", Callback::from(|_| theme::switch()))}
            </div>
        </header>
    }
}

fn embedded(app: &App) -> Html {
    let href = address::fragment().map(|fragment| address::base() + &fragment);
    html! {
        <header class="toolbar embedded">
            <h1><span>{"tirlab"}</span></h1>
            {functions(app)}
            <div class="actions">
                {run_or_stop(app)}
                if let Some(href) = href {
                    <a {href} target="_blank" rel="noopener">{"Open in tirlab"}</a>
                }
            </div>
        </header>
    }
}

fn run_or_stop(app: &App) -> Html {
    if app.jobs.running.is_some() {
        html! { <button class="primary" onclick={app.sender.on(|_| JobEvent::Stop)}>{"Stop"}</button> }
    } else {
        html! { <button class="primary" onclick={app.sender.on(|_| JobEvent::Run)} title="Ctrl+Enter">{"Run"}</button> }
    }
}

fn examples(app: &App) -> Html {
    let onchange = app.sender.on(|event: Event| {
        let select: web_sys::HtmlSelectElement = event.target_unchecked_into();
        // The first option is the menu's title.
        let index = (select.selected_index() - 1).max(0) as usize;
        select.set_selected_index(0);
        Opening::Example(index)
    });
    html! {
        <select class="examples" aria-label="Examples" {onchange}>
            <option selected=true hidden=true>{"Examples"}</option>
            {for EXAMPLES.iter().map(|(title, _)| html! { <option>{*title}</option> })}
        </select>
    }
}

fn targets(app: &App) -> Html {
    let outline = &app.display.outline;
    let target = &outline.settings.options.target;
    let named = outline.targets.iter().cloned().map(Some);
    let mut targets: Vec<_> = std::iter::once(None).chain(named).collect();
    // A link may name a target with attributes.
    if !targets.contains(target) {
        targets.push(target.clone());
    }
    let chosen = targets
        .iter()
        .position(|other| other == target)
        .unwrap_or(0);
    let label = |name: &Option<String>| format!("Target: {}", name.as_deref().unwrap_or("default"));
    let options: Vec<_> = targets.iter().map(label).collect();
    let choose = move |index: usize| Setting::Target(targets[index].clone());
    html! { <Choice label="Target" {options} {chosen} on_change={app.sender.on(choose)} /> }
}

fn functions(app: &App) -> Html {
    let outline = &app.display.outline;
    let names = outline.functions.clone();
    if names.len() < 2 {
        return Html::default();
    }
    let chosen = names
        .iter()
        .position(|name| *name == outline.entry)
        .unwrap_or(0);
    let options: Vec<_> = names
        .iter()
        .map(|name| format!("Function: {name}"))
        .collect();
    let choose = move |index: usize| Setting::Entry(names[index].clone());
    html! { <Choice label="Function" {options} {chosen} on_change={app.sender.on(choose)} /> }
}

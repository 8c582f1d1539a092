//! The dialog that lists every pass.

use tirlab::view::{CatalogueEntry, PassParameter};
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::controls::{Choice, Modal, TextInput, hint, prose};
use crate::page::app::App;
use crate::page::catalogue::{Catalogue, CatalogueEvent, slots};

pub(super) fn dialog(app: &App) -> Html {
    let Some(catalogue) = &app.catalogue else {
        return Html::default();
    };
    let oninput = app.sender.on(|event: InputEvent| {
        CatalogueEvent::Search(event.target_unchecked_into::<HtmlInputElement>().value())
    });
    let found = matching(catalogue);
    let remark = match (catalogue.passes.is_empty(), found.is_empty()) {
        (true, _) => "Loading…",
        (_, true) => "No pass matches.",
        _ => "",
    };
    html! {
        <Modal title="All passes" on_close={app.sender.on(|()| CatalogueEvent::Close)}>
            <header class="catalogue-tools">
                <input type="search" autofocus=true placeholder="Search the passes" aria-label="Search the passes" {oninput} />
                {choice_of_place(app, catalogue)}
            </header>
            <ul class="catalogue">{for found.into_iter().map(|pass| row(app, catalogue, pass))}</ul>
            {hint(remark)}
        </Modal>
    }
}

/// The passes that the search finds. Those that it finds by name come first.
fn matching(catalogue: &Catalogue) -> Vec<usize> {
    let entry = |pass: &usize| &catalogue.passes[*pass].0;
    let query = catalogue.query.trim().to_lowercase();
    let found = (0..catalogue.passes.len()).filter(|pass| entry(pass).matches(&query));
    let (named, described): (Vec<_>, Vec<_>) =
        found.partition(|pass| entry(pass).name.to_lowercase().contains(&query));
    [named, described].concat()
}

fn choice_of_place(app: &App, catalogue: &Catalogue) -> Html {
    let keys: Vec<String> = slots(app).into_iter().map(|slot| slot.key).collect();
    let is_chosen = |key: &String| Some(key) == catalogue.after.as_ref();
    let chosen = keys.iter().position(is_chosen).unwrap_or(0);
    let options: Vec<_> = keys.iter().map(|key| format!("Add after {key}")).collect();
    let on_change = app
        .sender
        .on(move |index: usize| CatalogueEvent::After(keys[index].clone()));
    html! { <Choice label="Where to add it" {options} {chosen} {on_change} /> }
}

fn row(app: &App, catalogue: &Catalogue, pass: usize) -> Html {
    let (entry, arguments) = &catalogue.passes[pass];
    let fields = entry.parameters.iter().zip(arguments).enumerate();
    let field = |(parameter, (about, value)): (usize, (&PassParameter, &String))| {
        let on_change = app.sender.on(move |value| CatalogueEvent::Argument {
            pass,
            parameter,
            value,
        });
        let placeholder = about.default.as_ref().unwrap_or(&about.takes).clone();
        html! {
            <label title={about.takes.clone()}>
                {&about.name}<TextInput value={value.clone()} {placeholder} {on_change} />
            </label>
        }
    };
    let refusal = catalogue.refusal.iter().filter(|_| catalogue.tried == pass);
    html! {
        <li key={pass} aria-label={entry.name.clone()}>
            <header>
                <h3>{&entry.name}{" "}<span class="caption">{&entry.label}</span></h3>
                <button onclick={app.sender.on(move |_| CatalogueEvent::Example(pass))}>{"Example"}</button>
                <button onclick={app.sender.on(move |_| CatalogueEvent::Insert(pass))}>{"Add"}</button>
            </header>
            <p>{prose(&description(entry))}</p>
            <div class="arguments">{for fields.map(field)}</div>
            {for refusal.map(|problem| html! { <p class="error" role="alert">{prose(&problem.message)}</p> })}
        </li>
    }
}

fn description(entry: &CatalogueEntry) -> String {
    match &entry.difference {
        Some(difference) => format!("{} {difference}", entry.description),
        None => entry.description.clone(),
    }
}

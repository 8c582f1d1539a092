use gloo::utils::{document_element, window};
use web_sys::HtmlSelectElement;
use yew::prelude::*;

use super::controls::{Choice, icon_button};
use super::document::{Document, save_theme};
use super::examples::EXAMPLES;
use super::{App, glue};

/// `None` follows the system.
pub(super) fn apply_theme(theme: Option<&str>) {
    if let Some(theme) = theme {
        let _ = document_element().set_attribute("data-theme", theme);
    }
}

fn switch_theme() {
    let system_is_dark = || {
        window()
            .match_media("(prefers-color-scheme: dark)")
            .is_ok_and(|query| query.is_some_and(|query| query.matches()))
    };
    let is_dark = document_element()
        .get_attribute("data-theme")
        .map_or_else(system_is_dark, |theme| theme == "dark");
    let theme = if is_dark { "light" } else { "dark" };
    apply_theme(Some(theme));
    save_theme(theme);
}

impl App {
    pub(super) fn toolbar(&self) -> Html {
        let pick = |folder| self.on(move |app, _| glue::pick_files(folder, app.on_files()));
        html! {
            <header class="toolbar">
                <h1><img src="icon.svg" alt="" />{"tirlab"}</h1>
                {self.examples()}
                <button onclick={pick(false)} title="A script, Relay text, an ONNX model, a TVM log or .npz inputs">{"Open"}</button>
                <button class="wide-only" onclick={pick(true)} title="The folder that TVM's DumpIR wrote">{"Open dumps"}</button>
                {self.targets()}
                <span class="gap" />
                if self.jobs.running.is_some() {
                    <button class="primary" onclick={self.on(|app, _| app.stop())}>{"Stop"}</button>
                } else {
                    <button class="primary" onclick={self.on(|app, _| app.run())} title="Ctrl+Enter">{"Run"}</button>
                }
                <button onclick={self.on(|app, _| app.check())} title="Run every stage, and find the first that changes the answer">
                    {"Check passes"}
                </button>
                <button onclick={self.on(|app, _| app.share())}>{"Share"}</button>
                {icon_button("Switch between light and dark", "◐", Callback::from(|_| switch_theme()))}
            </header>
        }
    }

    fn examples(&self) -> Html {
        let onchange = self.on(|app, event: Event| {
            let select: HtmlSelectElement = event.target_unchecked_into();
            let index = usize::try_from(select.selected_index() - 1).unwrap_or(usize::MAX);
            select.set_selected_index(0);
            match EXAMPLES.get(index) {
                Some((_, text)) => app.open_text((*text).to_owned()),
                None => Document::earlier()
                    .into_iter()
                    .nth(index - EXAMPLES.len())
                    .into_iter()
                    .for_each(|work| app.open(work)),
            }
        });
        html! {
            <select class="examples" aria-label="Examples" {onchange}>
                <option selected=true hidden=true>{"Examples"}</option>
                {for EXAMPLES.iter().map(|(title, _)| html! { <option>{*title}</option> })}
                if !self.earlier.is_empty() {
                    <optgroup label="Your earlier work">
                        {for self.earlier.iter().map(|title| html! { <option>{title}</option> })}
                    </optgroup>
                }
            </select>
        }
    }

    fn targets(&self) -> Html {
        let mut targets = self.outline.targets.clone();
        let target = self.document.settings.options.target.as_ref();
        // A link may name a target with attributes, or one that the text no longer declares.
        targets.extend(
            target
                .filter(|target| !self.outline.targets.contains(target))
                .cloned(),
        );
        let chosen = targets
            .iter()
            .position(|name| Some(name) == target)
            .map_or(0, |index| index + 1);
        let names = std::iter::once("default").chain(targets.iter().map(String::as_str));
        let options: Vec<_> = names.map(|name| format!("Target: {name}")).collect();
        let on_change = self.on_change(move |document, index: usize| {
            document.settings.options.target = index
                .checked_sub(1)
                .and_then(|index| targets.get(index).cloned());
            document.settings.passes = None;
        });
        html! { <Choice label="Target" {options} {chosen} {on_change} /> }
    }
}

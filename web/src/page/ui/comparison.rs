//! The two panes that stand beside the source while it is compared with a second program.

use tirlab::view::Agreement;
use yew::prelude::*;

use super::controls::{Choice, hint, prose};
use super::dock::latest;
use super::panes::{Parts, exact_switch};
use crate::page::app::App;
use crate::page::document::ViewChange;
use crate::page::jobs::JobEvent;
use crate::page::sharing::ShareEvent;
use crate::protocol::Second;

pub(super) fn second(app: &App) -> Parts {
    let outline = app.display.difference.as_ref().map(|found| &found.second);
    let tools = match outline {
        Some(outline) if outline.candidates.len() > 1 => {
            let text = app.work.document.view.second.text.clone();
            let on_change = app.sender.on(move |program| {
                let text = text.clone();
                ViewChange::Second(Second { text, program })
            });
            let (options, chosen) = (outline.candidates.clone(), outline.settings.options.program);
            html! { <Choice label="Program of the second text" {options} {chosen} {on_change} /> }
        }
        _ => Html::default(),
    };
    let content = html! {
        <>
            <div class="code" ref={&app.display.hosts.second} />
            <footer><span class="caption">{outline.map_or("", |outline| &outline.language)}</span></footer>
        </>
    };
    Parts { tools, content }
}

pub(super) fn difference(app: &App) -> Parts {
    let unified = app.display.difference.as_ref().map(|found| &found.unified);
    let unified = unified.cloned().unwrap_or_default();
    let is_empty = unified.is_empty();
    let copy = app
        .sender
        .on(move |_| ShareEvent::Copy("The diff", unified.clone()));
    let content = html! {
        <>
            <div class="agreement" role="status">{verdict(app)}</div>
            <div class="side-by-side" ref={&app.display.hosts.difference} />
            <footer>
                <span class="caption">{"both printed alike"}</span>
                {exact_switch(app)}
                <button onclick={copy} disabled={is_empty} aria-label="Copy the diff">{"Copy"}</button>
            </footer>
        </>
    };
    Parts {
        tools: choice_of_second(app),
        content,
    }
}

/// Offers the first text's other programs, if it has any.
fn choice_of_second(app: &App) -> Html {
    let second = &app.work.document.view.second;
    let titles = &app.display.outline.candidates;
    let count = titles.len();
    if count < 2 && second.text.is_some() {
        return Html::default();
    }
    let titles = titles.iter().map(String::as_str).chain(["another text"]);
    let options: Vec<_> = titles.map(|title| format!("with {title}")).collect();
    let chosen = match second.text {
        None if second.program < count => second.program,
        None => 0,
        Some(_) => count,
    };
    let on_change = app.sender.on(move |index| {
        ViewChange::Second(if index < count {
            Second {
                text: None,
                program: index,
            }
        } else {
            Second {
                text: Some(String::new()),
                program: 0,
            }
        })
    });
    html! { <Choice label="Second program" {options} {chosen} {on_change} /> }
}

fn verdict(app: &App) -> Html {
    let second = &app.work.document.view.second;
    let Some(difference) = &app.display.difference else {
        return Html::default();
    };
    if second
        .text
        .as_ref()
        .is_some_and(|text| text.trim().is_empty())
    {
        return hint("Paste a second program, in any language, or choose one under My work.");
    }
    if let Some(problem) = difference
        .second
        .problems
        .iter()
        .find(|problem| problem.error)
    {
        return html! { <p class="error">{"The second program has an error: "}{prose(&problem.message)}</p> };
    }
    if difference.listing.is_undefined() {
        return html! { <p class="error">{"The first program has an error."}</p> };
    }
    let results = latest(
        app,
        &app.jobs.comparison,
        ["", "Running both…"],
        |found: &Agreement| {
            html! { <p class={if found.agree { "good" } else { "error" }}>{prose(&found.summary)}</p> }
        },
    );
    html! {
        <>
            <p>{if difference.is_same { "The texts are the same." } else { "The texts differ." }}</p>
            <button onclick={app.sender.on(|_| JobEvent::Run)}>{"Compare results"}</button>
            {results}
        </>
    }
}

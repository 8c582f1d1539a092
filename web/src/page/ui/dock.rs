//! The dock under the panes, and its list of problems.

use gloo::utils::body;
use tirlab::source::Span;
use tirlab::view::Problem;
use yew::prelude::*;

use super::controls::{hint, prose, toggle};
use super::splitter::Splitter;
use super::{Layout, check, memory, panes, results, threads};
use crate::page::app::App;
use crate::page::display::DisplayEvent;
use crate::page::document::{Dock, LOWEST_DOCK, Pane, ViewChange};
use crate::page::jobs::{JobEvent, Latest, Progress};
use crate::page::selection::Pointed;
use crate::protocol::Job;

const TABS: [(Dock, &str); 6] = [
    (Dock::Problems, "Problems"),
    (Dock::Results, "Results"),
    (Dock::Profile, "Profile"),
    (Dock::Memory, "Memory"),
    (Dock::Threads, "Threads"),
    (Dock::Check, "Check"),
];

/// The most of the window's height that the dock takes, as in the style sheet.
const HIGHEST: f64 = 0.6;

pub(super) fn dock(app: &App, layout: &Layout) -> Html {
    let (view, outline) = (&app.work.document.view, &app.display.outline);
    let height = view.dock_height.max(LOWEST_DOCK);
    let window = f64::from(body().client_height()).max(1.0);
    let on_move = app.sender.on(move |pixels: f64| ViewChange::RaiseDock {
        by: -pixels,
        highest: window * HIGHEST,
    });
    let content = match view.dock {
        Dock::Problems if !outline.problems.is_empty() => problems(app, &outline.problems),
        Dock::Problems if outline.language.is_empty() => hint("Compiling…"),
        Dock::Problems => hint("No problems."),
        Dock::Results => results::results(app),
        Dock::Profile => results::profile(app),
        Dock::Memory => memory::memory(app),
        Dock::Threads => threads::threads(app),
        Dock::Check => check::check(app),
    };
    let is_placed_error = |problem: &Problem| problem.error && !problem.span.is_none();
    let can_reduce = view.dock == Dock::Problems && outline.problems.iter().any(is_placed_error);
    let hidden = !layout.shows(Pane::Output);
    html! {
        <>
            <Splitter
                label="Height of the output"
                upright=false
                hidden={hidden || layout.maximised.is_some()}
                position={(100.0 * height / window).min(100.0)}
                {on_move}
            />
            <section class="dock" aria-label={Pane::Output.name()} style={format!("--height:{height}px")} {hidden}>
                <header>
                    {for TABS.map(|(dock, name)| tab(app, dock, name))}
                    <span class="gap" />
                    if can_reduce {
                        <button onclick={app.sender.on(|_| JobEvent::Start(Job::Reduce))} title="Shrink the program while it gives the same error">{"Reduce"}</button>
                    }
                    {panes::maximise(app, layout, Pane::Output)}
                </header>
                <div class="content" tabindex="0">{content}</div>
            </section>
        </>
    }
}

fn tab(app: &App, dock: Dock, name: &'static str) -> Html {
    let problems = &app.display.outline.problems;
    let has_error = problems.iter().any(|problem| problem.error);
    let label = html! {
        <>
            {name}
            if dock == Dock::Problems && !problems.is_empty() {
                <span class={classes!("count", has_error.then_some("error"))}>{problems.len()}</span>
            }
        </>
    };
    let is_shown = app.work.document.view.dock == dock;
    if dock == Dock::Threads && !is_shown && !app.display.outline.has_threads {
        return Html::default();
    }
    toggle(label, is_shown, app.sender.always(ViewChange::Dock(dock)))
}

pub(super) fn problems(app: &App, problems: &[Problem]) -> Html {
    let problem = |problem: &Problem| {
        let (sender, start) = (app.sender.clone(), problem.span.start);
        let onclick = move |_| {
            sender.send(ViewChange::Front(Pane::Source));
            sender.send(DisplayEvent::GoTo(start));
        };
        let kind = if problem.error { "error" } else { "warning" };
        html! {
            <li>
                <b class={kind}>{kind}</b>
                if !problem.place.is_empty() {
                    <button class="place" {onclick}>{&problem.place}</button>
                }
                <div>
                    {prose(&problem.message)}
                    {for problem.help.iter().map(|help| html! { <p class="help">{prose(help)}</p> })}
                </div>
            </li>
        }
    };
    html! { <ul class="problems">{for problems.iter().map(problem)}</ul> }
}

/// What a job gave, or else what to say before it starts and while it runs.
pub(super) fn latest<T>(
    app: &App,
    job: &Latest<T>,
    [idle, running]: [&'static str; 2],
    show: impl FnOnce(&T) -> Html,
) -> Html {
    let result = match &job.progress {
        Progress::NotStarted => return hint(idle),
        Progress::Running => return hint(running),
        Progress::Stopped => return hint("Stopped."),
        Progress::Failed(problem) => problems(app, std::slice::from_ref(problem)),
        Progress::Done(result) => show(result),
    };
    html! {
        <>
            if job.is_outdated {
                {hint("The program or its inputs have changed since.")}
            }
            {result}
        </>
    }
}

/// A click that selects `span` in every pane.
pub(super) fn point_at(app: &App, span: Span) -> Callback<MouseEvent> {
    app.sender.on(move |_| {
        DisplayEvent::Choose(Pointed {
            spans: vec![span],
            from: None,
        })
    })
}

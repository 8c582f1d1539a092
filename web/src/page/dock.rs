//! The dock under the panes, and its list of problems.

use gloo::utils::body;
use tirlab::view::Problem;
use yew::prelude::*;

use super::controls::{hint, prose, toggle};
use super::document::Dock;
use super::splitter::Splitter;
use super::{App, Pane};

const TABS: [(Dock, &str); 5] = [
    (Dock::Problems, "Problems"),
    (Dock::Results, "Results"),
    (Dock::Profile, "Profile"),
    (Dock::Memory, "Memory"),
    (Dock::Check, "Check"),
];

/// Heights in pixels: of the tabs alone, and of a dock with room for results.
const LOWEST: f64 = 32.0;
const ROOMY: f64 = 250.0;

impl App {
    pub(super) fn show_in_dock(&mut self, dock: Dock) {
        let view = &mut self.document.view;
        view.dock = dock;
        view.dock_height = view.dock_height.max(if dock == Dock::Problems {
            ROOMY / 2.0
        } else {
            ROOMY
        });
    }

    pub(super) fn dock(&self) -> Html {
        let (shown, height) = (
            self.document.view.dock,
            self.document.view.dock_height.max(LOWEST),
        );
        let problems = &self.outline.problems;
        let tab = |(dock, name): (Dock, &'static str)| {
            let class = classes!(
                "count",
                problems
                    .iter()
                    .any(|problem| problem.error)
                    .then_some("error")
            );
            let count = (dock == Dock::Problems && !problems.is_empty())
                .then(|| html! { <span {class}>{problems.len()}</span> });
            toggle(
                html! { <>{name}{for count}</> },
                shown == dock,
                self.on(move |app, _| app.show_in_dock(dock)),
            )
        };
        let on_move = self.on_change(|document, pixels: f64| {
            let highest = f64::from(body().client_height()) * 0.6;
            document.view.dock_height = (document.view.dock_height - pixels)
                .min(highest)
                .max(LOWEST);
        });
        let content = match shown {
            Dock::Problems if problems.is_empty() => hint(if self.outline.language.is_empty() {
                "Compiling…"
            } else {
                "No problems."
            }),
            Dock::Problems => self.problems(problems),
            Dock::Results => self.results(),
            Dock::Profile => self.profile(),
            Dock::Memory => self.memory(),
            Dock::Check => self.check_results(),
        };
        html! {
            <>
                <Splitter label="Height of the output" upright=false position={(height / 8.0).min(100.0)} {on_move} />
                <section class="dock" aria-label="Output" style={format!("--height:{height}px")}>
                    <header>
                        {for TABS.map(tab)}
                        <span class="gap" />
                        if shown == Dock::Problems && problems.iter().any(|problem| problem.error && !problem.span.is_none()) {
                            <button onclick={self.on(|app, _| app.reduce())} title="Shrink the program while it gives the same error">{"Reduce"}</button>
                        }
                    </header>
                    <div class="content" tabindex="0">{content}</div>
                </section>
            </>
        }
    }

    pub(super) fn problems(&self, problems: &[Problem]) -> Html {
        let problem = |problem: &Problem| {
            let start = problem.span.start;
            let onclick = self.on(move |app, _| {
                app.front = Pane::Source;
                app.widgets
                    .iter()
                    .for_each(|widgets| widgets.editor.go_to(start));
            });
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
}

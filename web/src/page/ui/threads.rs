//! Which of a GPU's threads touches which element, and the two threads of a race.

use tirlab::source::Span;
use tirlab::view::{AccessPicture, RacePicture, ThreadView};
use yew::prelude::*;

use super::controls::{hint, prose, toggle};
use super::dock::{latest, point_at, problems};
use crate::page::app::App;
use crate::page::jobs::JobEvent;
use crate::protocol::Job;

const ABOUT: &str =
    "It runs the program, and shows which thread touches which element in each load and store.";

pub(super) fn threads(app: &App) -> Html {
    if !app.display.outline.has_threads {
        return hint("This program has no GPU threads.");
    }
    let watch = app.sender.on(|_| JobEvent::Start(Job::Threads));
    html! {
        <>
            <p class="timing"><button onclick={watch}>{"Watch the threads"}</button></p>
            {latest(app, &app.jobs.threads, [ABOUT, "Watching…"], |view| watched(app, view))}
        </>
    }
}

fn watched(app: &App, view: &ThreadView) -> Html {
    let (accesses, race) = (&view.pictures.accesses, &view.pictures.race);
    let picked = app.jobs.picked_access.or(race.is_none().then_some(0));
    let picture = match picked {
        Some(position) => accesses.get(position).map(AccessPicture::svg),
        None => race.as_ref().map(RacePicture::svg),
    };
    let rows = accesses.iter().zip(&view.spans).enumerate();
    let rows = rows.map(|(position, (access, span))| {
        row(app, position, access, *span, picked == Some(position))
    });
    html! {
        <>
            {problems(app, &view.problems)}
            <div class="threads">
                <ul aria-label="Loads and stores">
                    if race.is_some() {
                        <li>{toggle("The race", picked.is_none(), app.sender.on(|_| JobEvent::PickAccess(None)))}</li>
                    }
                    {for rows}
                </ul>
                if let Some(svg) = picture {
                    // The picture escapes the program's names.
                    <figure>{Html::from_html_unchecked(svg.into())}</figure>
                }
            </div>
        </>
    }
}

fn row(app: &App, position: usize, access: &AccessPicture, span: Span, is_picked: bool) -> Html {
    let (sender, light) = (app.sender.clone(), point_at(app, span));
    let onclick = move |event| {
        sender.send(JobEvent::PickAccess(Some(position)));
        light.emit(event);
    };
    html! {
        <li>
            <button class="toggle" aria-pressed={is_picked.to_string()} title={access.verdict()} {onclick}>
                {prose(&access.title())}
            </button>
        </li>
    }
}

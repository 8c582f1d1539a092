//! The catalogue of passes, from which one is added to the list or shown at work.

use tirlab::view::{CatalogueEntry, PassExample, Problem, Slot};
use wasm_bindgen_futures::JsFuture;

use super::app::App;
use super::document::{Setting, ViewChange};
use super::glue;
use super::message::Message;
use super::notice::Notice;
use super::opening::Opening;
use crate::protocol::{Reply, Request};

pub(super) enum CatalogueEvent {
    Open,
    Close,
    Search(String),
    /// Chooses the pass that an added one will follow, by its key.
    After(String),
    /// Gives a value to one of a pass's parameters.
    Argument {
        pass: usize,
        parameter: usize,
        value: String,
    },
    Insert(usize),
    Example(usize),
    Answered(Reply),
}

/// The open dialog.
#[derive(Default)]
pub(super) struct Catalogue {
    /// Each pass, with what was typed for each of its parameters.
    pub(super) passes: Vec<(CatalogueEntry, Vec<String>)>,
    pub(super) query: String,
    /// The key of the pass that an added one will follow.
    pub(super) after: Option<String>,
    /// The pass that was last to be added.
    pub(super) tried: usize,
    /// What was wrong with its arguments.
    pub(super) refusal: Option<Problem>,
}

pub(super) fn update(app: &mut App, event: CatalogueEvent) {
    let Some(catalogue) = &mut app.catalogue else {
        if let CatalogueEvent::Open = event {
            open(app);
        }
        return;
    };
    match event {
        CatalogueEvent::Open => {}
        CatalogueEvent::Search(query) => catalogue.query = query,
        CatalogueEvent::After(key) => catalogue.after = Some(key),
        CatalogueEvent::Argument {
            pass,
            parameter,
            value,
        } => catalogue.passes[pass].1[parameter] = value,
        CatalogueEvent::Insert(pass) => {
            (catalogue.tried, catalogue.refusal) = (pass, None);
            let (entry, arguments) = &catalogue.passes[pass];
            let request = Request::CheckPass(entry.call(arguments));
            ask(app, request);
        }
        CatalogueEvent::Example(pass) => {
            let file = catalogue.passes[pass].0.example_file.clone();
            app.catalogue = None;
            app.sender.later(fetch_example(file));
        }
        CatalogueEvent::Answered(Reply::Catalogue(entries)) => {
            let with_blanks = |entry: CatalogueEntry| {
                let blanks = vec![String::new(); entry.parameters.len()];
                (entry, blanks)
            };
            catalogue.passes = entries.into_iter().map(with_blanks).collect();
        }
        CatalogueEvent::Answered(Reply::Pass(entry)) => {
            let after = catalogue.after.take();
            app.catalogue = None;
            insert(app, entry, after);
        }
        CatalogueEvent::Answered(Reply::Failed(problem)) => catalogue.refusal = Some(problem),
        CatalogueEvent::Answered(_) | CatalogueEvent::Close => app.catalogue = None,
    }
}

/// The pass list as it stands.
pub(super) fn slots(app: &App) -> Vec<Slot> {
    let changes = &app.work.document.settings.pass_changes;
    changes.apply(&app.display.outline.standard_passes)
}

/// The key of the step that the last of `names` makes, if the others come before it.
pub(super) fn key_of_last(names: &[String]) -> Option<String> {
    tirlab::view::numbered(names).pop()
}

/// An added pass follows the picked one. If none is picked, it gets the program as it was read.
fn open(app: &mut App) {
    let steps = &app.display.outline.steps;
    let reading = steps.iter().take_while(|step| step.group == steps[0].group);
    let picked = app.picked().and_then(|step| step.slot.clone());
    app.catalogue = Some(Catalogue {
        after: picked.or_else(|| reading.last()?.slot.clone()),
        ..Catalogue::default()
    });
    ask(app, Request::Catalogue);
}

fn ask(app: &App, request: Request) {
    let on_reply = app.sender.on(CatalogueEvent::Answered);
    app.display.viewer.ask(&app.work, request, on_reply);
}

/// Adds the pass, and shows what it changes.
fn insert(app: &mut App, entry: String, after: Option<String>) {
    let slots = slots(app);
    let followed = slots
        .iter()
        .position(|slot| Some(&slot.key) == after.as_ref());
    let before = &slots[..followed.map_or(0, |index| index + 1)];
    let mut names: Vec<String> = before.iter().map(|slot| slot.name.clone()).collect();
    names.push(entry.clone());
    app.change_setting(Setting::InsertPass { entry, after });
    app.change_view(ViewChange::PickWithDiff(key_of_last(&names)));
}

async fn fetch_example(file: String) -> Message {
    let fetched = JsFuture::from(glue::pass_example(&file)).await;
    match fetched.ok().and_then(|text| text.as_string()) {
        Some(text) => Opening::PassExample(Box::new(PassExample::read(&text))).into(),
        None => Notice::new("The example could not be fetched.").into(),
    }
}

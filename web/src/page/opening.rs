//! Opening examples, files, links and saved work. None of them loses the work that was open.

use tirlab::exchange::link::Link;
use tirlab::view::{PassExample, Reduction};
use wasm_bindgen::JsValue;

use super::address;
use super::app::App;
use super::catalogue::key_of_last;
use super::document::{Dock, Document, ViewChange};
use super::examples::EXAMPLES;
use super::glue::{self, Events};
use super::jobs::JobEvent;
use super::library::Stored;
use super::message::Sender;
use super::notice::Notice;
use super::work::Work;
use crate::protocol::{File, Opened, Reply, Request, Second, Source};

pub(super) enum Opening {
    /// What the tab starts with.
    Restored(Option<Stored>),
    Stored(Option<Stored>),
    StoredAsSecond(Option<Stored>),
    Example(usize),
    PassExample(Box<PassExample>),
    Reduced(Box<Reduction>),
    /// The address has another fragment.
    Address,
    /// A link, or a text that was pasted over a listing that cannot be edited.
    Pasted(String),
    Files(Vec<File>),
    NoInputs,
    /// A new version of the file that the page follows.
    Version(File),
    /// A worker has read a link or a file.
    Read(Reply, Reading),
}

/// What a worker was given to read.
#[derive(Clone)]
pub(super) enum Reading {
    Link,
    /// A file, and the inputs that were opened with it.
    File(File, Option<File>),
    Version,
}

/// What the glue calls when files are dropped or picked.
pub(super) fn file_events(sender: &Sender) -> Events {
    let refuse = |reason: String| Notice::new(format!("The files cannot be opened: {reason}."));
    Events::new()
        .on("files", sender.on(Opening::Files))
        .on("version", sender.on(Opening::Version))
        .on("failure", sender.on(refuse))
}

pub(super) fn open(app: &mut App, opening: Opening) {
    if !matches!(
        opening,
        Opening::Restored(_) | Opening::Address | Opening::Read(..)
    ) {
        app.forget_link();
    }
    match opening {
        Opening::Restored(stored) => restore(app, stored),
        Opening::Stored(stored) => match stored.and_then(work_of) {
            Some((work, piece)) => _ = replace(app, work, Some(piece)),
            None => app.notice = Some(Notice::new("That work is no longer stored.")),
        },
        Opening::StoredAsSecond(stored) => compare_with(app, stored),
        Opening::Example(index) => {
            let work = Work::new(document(app, EXAMPLES[index].1), None);
            replace(app, work, None);
        }
        Opening::PassExample(example) => open_pass_example(app, *example),
        Opening::Reduced(best) => {
            let mut work = kept(app, Source::Text(best.text));
            work.document.settings = best.options.into();
            replace(app, work, None);
        }
        Opening::Address => follow_address(app),
        Opening::Pasted(text) if Link::looks_like(&text) => {
            read(app, Request::OpenLink(text), Reading::Link);
        }
        Opening::Pasted(text) => _ = replace(app, kept(app, Source::Text(text)), None),
        Opening::Files(files) => open_files(app, files),
        Opening::NoInputs => app.set_inputs(None),
        Opening::Version(file) => read(app, Request::OpenFile(file), Reading::Version),
        Opening::Read(reply, reading) => finish_reading(app, reply, reading),
    }
}

fn restore(app: &mut App, stored: Option<Stored>) {
    let (work, piece) = match stored.and_then(work_of) {
        Some((work, piece)) => (work, Some(piece)),
        None => (Work::new(document(app, EXAMPLES[0].1), None), None),
    };
    app.work = work;
    app.library.begin(&app.work, piece);
    let events = file_events(&app.sender);
    glue::watch_drops(&events);
    glue::watch_host(&events);
    // The link's program takes its place, or else the link's failure shows it.
    follow_address(app);
    if app.reading == 0 {
        app.display.open(&app.work);
    }
}

/// Opens on the diff of the example's last pass, which is the one that it is about.
fn open_pass_example(app: &mut App, example: PassExample) {
    let mut document = document(app, &example.text);
    let last = example.options.passes.as_deref().and_then(key_of_last);
    ViewChange::PickWithDiff(last).apply(&mut document.view);
    document.settings = example.options.into();
    replace(app, Work::new(document, None), None);
}

fn follow_address(app: &mut App) {
    if let Some(fragment) = address::fragment() {
        read(app, Request::OpenLink(fragment), Reading::Link);
    }
}

fn open_files(app: &mut App, files: Vec<File>) {
    let is_array = |file: &File| file.name.ends_with(".npz");
    let (arrays, files): (Vec<_>, Vec<_>) = files.into_iter().partition(is_array);
    let inputs = arrays
        .into_iter()
        .min_by_key(|file| !file.name.contains("input"));
    match &files[..] {
        [] if inputs.is_none() => app.notice = Some(Notice::new("There was no file to open.")),
        [] => {
            app.set_inputs(inputs);
            app.change_view(ViewChange::Dock(Dock::Results));
        }
        [only] if !only.name.ends_with(".onnx") => {
            let reading = Reading::File(only.clone(), inputs);
            read(app, Request::OpenFile(only.clone()), reading);
        }
        _ => replace_with_files(app, files, inputs),
    }
}

fn read(app: &mut App, request: Request, reading: Reading) {
    app.reading += 1;
    let on_reply = app
        .sender
        .on(move |reply| Opening::Read(reply, reading.clone()));
    app.display.viewer.ask(&app.work, request, on_reply);
}

fn finish_reading(app: &mut App, reply: Reply, reading: Reading) {
    app.reading -= 1;
    match (reply, reading) {
        (Reply::Opened(opened), Reading::Link) => _ = open_shared(app, *opened, None),
        (Reply::Opened(opened), Reading::File(_, inputs)) => _ = open_shared(app, *opened, inputs),
        (Reply::Opened(opened), Reading::Version) => open_version(app, *opened),
        (Reply::NotText, Reading::File(file, inputs)) => {
            replace_with_files(app, vec![file], inputs)
        }
        (Reply::Failed(problem), reading) => {
            let what = if matches!(reading, Reading::Link) {
                "link"
            } else {
                "file"
            };
            let what = format!("This {what} cannot be opened, and your work is as you left it");
            app.notice = Some(Notice::failure(&what, &problem));
        }
        _ => {}
    }
    if app.display.opened == 0 {
        app.display.open(&app.work);
    }
}

/// Takes the place of the version before, unless the user has since edited that or opened something else.
fn open_version(app: &mut App, opened: Opened) {
    if !app.work.is_followed {
        app.work.is_followed = open_shared(app, opened, None);
        return;
    }
    let mut work = kept(app, opened.source);
    work.document.settings = app.work.document.settings.clone();
    work.document.view = app.work.document.view.clone();
    (work.inputs, work.is_followed) = (opened.inputs.or(app.work.inputs.take()), true);
    app.work = work;
    app.library.attach(&app.work);
    app.library.save_soon();
    app.jobs.outdate();
    app.display.open(&app.work);
}

/// False if the user would rather not.
fn open_shared(app: &mut App, opened: Opened, inputs: Option<File>) -> bool {
    let mut work = kept(app, opened.source);
    work.inputs = inputs.or(opened.inputs);
    work.document.settings = opened.settings;
    if let Some(view) = opened
        .view
        .and_then(|json| serde_json::from_str(&json).ok())
    {
        work.document.view = view;
    }
    if !replace(app, work, None) {
        return false;
    }
    if let Some(verdict) = opened.verdict {
        let on_reply = app.sender.on(JobEvent::Recalled);
        let request = Request::Recall(verdict);
        app.display.viewer.ask(&app.work, request, on_reply);
    }
    if !opened.left_out.is_empty() {
        let said = format!("This was shared without {}.", opened.left_out.join(" and "));
        match &mut app.notice {
            Some(notice) => notice.text = format!("{said} {}", notice.text),
            None => app.notice = Some(Notice::new(said)),
        }
    }
    true
}

fn compare_with(app: &mut App, stored: Option<Stored>) {
    app.library.entries = None;
    if let Some((work, _)) = stored.and_then(work_of) {
        app.change_view(ViewChange::Second(Second {
            text: Some(work.document.text),
            program: work.document.settings.options.program,
        }));
        app.change_view(ViewChange::Comparing(true));
    }
}

fn replace_with_files(app: &mut App, files: Vec<File>, inputs: Option<File>) {
    let mut work = kept(app, Source::Files(files));
    work.inputs = inputs;
    replace(app, work, None);
}

/// Opens `work`, as the stored `piece` or else as a new one. False if the user would rather not.
fn replace(app: &mut App, work: Work, piece: Option<JsValue>) -> bool {
    const UNSAVED: &str = "The browser could not store your present work. Replace it anyway?";
    if app.library.is_unsaved && !gloo::dialogs::confirm(UNSAVED) {
        return false;
    }
    app.library.save(&app.work);
    let is_set_aside = app.work.is_worth_keeping() && app.work.source != work.source;
    app.notice = None;
    if is_set_aside && piece.is_none() && app.embedded.is_none() {
        let mut notice = Notice::new("What was open is kept under My work.");
        notice.offers_way_back = true;
        app.notice = Some(notice);
    }
    app.work = work;
    app.library.begin(&app.work, piece);
    app.jobs.clear();
    app.display.open(&app.work);
    true
}

fn document(app: &App, text: &str) -> Document {
    Document {
        text: text.to_owned(),
        view: app.work.document.view.for_another_program(),
        ..Document::default()
    }
}

/// Work that is kept from the start, since it came from outside the page.
fn kept(app: &App, source: Source) -> Work {
    let mut work = match source {
        Source::Text(text) => Work::new(document(app, &text), None),
        Source::Files(files) => Work::new(document(app, ""), Some(files)),
    };
    work.document.edited = true;
    work
}

fn work_of(stored: Stored) -> Option<(Work, JsValue)> {
    let mut work = Work::new(serde_json::from_str(&stored.document).ok()?, stored.files);
    work.inputs = stored.inputs.into_iter().flatten().next();
    Some((work, stored.piece))
}

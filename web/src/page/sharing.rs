//! Handing a program out: as a link, as a file, or through the clipboard.

use gloo::utils::window;
use tirlab::view::{Problem, Syntax, Verdicts};
use wasm_bindgen_futures::JsFuture;

use super::client::Client;
use super::glue;
use super::message::Sender;
use super::notice::Notice;
use super::work::Work;
use crate::protocol::{Form, Offer, Reply, Request, Second, Sharing};

pub(super) enum ShareEvent {
    Ask(Form),
    Answered(Reply),
    Close,
    SaveText(Syntax),
    /// Copies a text. The first field says what it is.
    Copy(&'static str, String),
    CopyReply(&'static str, Reply),
}

/// What the Share dialog shows.
#[derive(Default)]
pub(super) enum Dialog {
    #[default]
    Closed,
    Waiting,
    Offering(Offer),
    Failed(Problem),
}

/// What sharing needs of the rest of the page.
pub(super) struct Context<'a> {
    pub(super) work: &'a Work,
    pub(super) verdicts: Option<&'a Verdicts>,
    pub(super) worker: &'a Client,
    pub(super) sender: &'a Sender,
}

impl Dialog {
    pub(super) fn update(&mut self, event: ShareEvent, context: Context) {
        match event {
            ShareEvent::Ask(form) => {
                if form != Form::File {
                    *self = Dialog::Waiting;
                }
                ask(form, context);
            }
            ShareEvent::Answered(Reply::File(bytes)) => glue::download("program.tirlab", &bytes),
            ShareEvent::Answered(_) if matches!(self, Dialog::Closed) => {}
            ShareEvent::Answered(Reply::Link(offer)) => *self = Dialog::Offering(offer),
            ShareEvent::Answered(Reply::Failed(problem)) => *self = Dialog::Failed(problem),
            ShareEvent::Answered(_) | ShareEvent::Close => *self = Dialog::Closed,
            ShareEvent::SaveText(syntax) => {
                let name = match syntax {
                    Syntax::Relay => "program.relay",
                    _ => "program.py",
                };
                glue::download(name, context.work.document.text.as_bytes());
            }
            ShareEvent::Copy(what, text) | ShareEvent::CopyReply(what, Reply::Text(text)) => {
                *self = Dialog::Closed;
                copy(what, text, context.sender);
            }
            ShareEvent::CopyReply(what, Reply::Failed(problem)) => {
                let what = format!("{what} could not be made");
                context.sender.send(Notice::failure(&what, &problem));
            }
            ShareEvent::CopyReply(..) => {}
        }
    }
}

fn ask(form: Form, context: Context) {
    let mut view = context.work.document.view.clone();
    // A text that is out of sight must not leave with the link.
    if !view.comparing {
        view.second = Second::default();
    }
    let verdict = context.verdicts.map(|verdicts| &verdicts.shared);
    let request = Request::Share(Sharing {
        form,
        view: serde_json::to_string(&view).unwrap_or_default(),
        verdict: verdict.and_then(|verdict| serde_json::to_string(verdict).ok()),
        inputs: context.work.inputs.clone(),
    });
    let on_reply = context.sender.on(ShareEvent::Answered);
    context.worker.ask(context.work, request, on_reply);
}

fn copy(what: &'static str, text: String, sender: &Sender) {
    let fader = sender.clone();
    sender.later(async move {
        let clipboard = window().navigator().clipboard();
        // Pages that are not served securely have no clipboard.
        if !clipboard.is_undefined() && JsFuture::from(clipboard.write_text(&text)).await.is_ok() {
            return Notice::passing(format!("{what} is copied."), &fader);
        }
        glue::download("tirlab.txt", text.as_bytes());
        Notice::new(format!(
            "{what} is saved as a file, since the browser would not copy it."
        ))
    });
}

/// The program in a fence that nothing in it can close, and the link.
pub fn markdown(text: &str, language: &str, link: &str) -> String {
    let link = format!("[Open in tirlab](<{link}>)\n");
    if text.is_empty() {
        return link;
    }
    let runs = text.split(|character| character != '`').map(str::len);
    let fence = "`".repeat(runs.fold(2, usize::max) + 1);
    format!("{fence}{language}\n{}\n{fence}\n\n{link}", text.trim_end())
}

/// A command on the link, for a POSIX shell.
pub fn command(verb: &str, link: &str) -> String {
    format!("tirlab {verb} '{}'", link.replace('\'', r"'\''"))
}

/// HTML that embeds the page at `address`.
pub fn iframe(address: &str) -> String {
    let address = address.replace('&', "&amp;").replace('"', "&quot;");
    format!(
        r#"<iframe src="{address}" title="tirlab" width="100%" height="520" allow="clipboard-write"></iframe>"#
    )
}

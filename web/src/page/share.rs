//! Links, and the dialog that hands them out.

use gloo::utils::window;
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;
use web_sys::{HtmlDialogElement, HtmlInputElement};
use yew::prelude::*;

use super::controls::{hint, icon_button};
use super::{App, glue};
use crate::protocol::{Reply, Request, Source};

#[derive(Default)]
pub(super) struct Sharing {
    dialog: NodeRef,
    /// The link, or why there is none. `None` while it is being made.
    link: Option<Result<String, String>>,
}

/// The address of the page, without its fragment.
pub(super) fn base_address() -> String {
    let address = window().location().href().unwrap_or_default();
    address.split('#').next().unwrap_or_default().to_owned()
}

/// Once the work differs from the link in the address bar, a reload must bring back the work.
pub(super) fn forget_fragment() {
    if window()
        .location()
        .hash()
        .is_ok_and(|fragment| !fragment.is_empty())
    {
        set_address(&base_address());
    }
}

fn set_address(address: &str) {
    let _ = window()
        .history()
        .and_then(|history| history.replace_state_with_url(&JsValue::NULL, "", Some(address)));
}

/// The program in a fence that nothing in it can close, and the link.
pub fn markdown(text: &str, language: &str, link: &str) -> String {
    let longest_run = text
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!(
        "{fence}{language}\n{}\n{fence}\n\n[Open in tirlab](<{link}>)\n",
        text.trim_end()
    )
}

/// For a POSIX shell.
pub fn command(link: &str) -> String {
    format!("tirlab run '{}'", link.replace('\'', r"'\''"))
}

impl App {
    pub(super) fn share(&mut self) {
        self.notice = None;
        self.sharing.link = None;
        let _ = self
            .sharing
            .dialog
            .cast::<HtmlDialogElement>()
            .map(|dialog| dialog.show_modal());
        let view = serde_json::to_string(&self.document.view).unwrap_or_default();
        self.ask(&self.compiler, Request::MakeLink { view }, |app, reply| {
            app.sharing.link = Some(match reply {
                Reply::Link(fragment) => Ok(format!("{}#{fragment}", base_address())),
                Reply::Failed(problems) => Err(problems
                    .into_iter()
                    .map(|problem| problem.message)
                    .collect()),
                _ => Err("the compiler stopped".to_owned()),
            });
        });
    }

    pub(super) fn copy(&mut self, what: &'static str, text: &str) {
        let clipboard = window().navigator().clipboard();
        // Pages that are not served securely have no clipboard.
        let writing =
            (!clipboard.is_undefined()).then(|| JsFuture::from(clipboard.write_text(text)));
        let text = text.to_owned();
        let done = self.on(move |app, copied| {
            app.close_dialog();
            if copied {
                app.mention(format!("{what} is copied."));
            } else {
                glue::download("tirlab.txt", text.as_bytes());
                app.tell(format!(
                    "{what} is saved as a file, since the browser would not copy it."
                ));
            }
        });
        wasm_bindgen_futures::spawn_local(async move {
            done.emit(if let Some(writing) = writing {
                writing.await.is_ok()
            } else {
                false
            });
        });
    }

    fn close_dialog(&self) {
        self.sharing
            .dialog
            .cast::<HtmlDialogElement>()
            .iter()
            .for_each(HtmlDialogElement::close);
    }

    pub(super) fn share_dialog(&self) -> Html {
        let is_relay = self.outline.syntax == tirlab::view::Syntax::Relay;
        let (language, file) = if is_relay {
            ("", "program.relay")
        } else {
            ("python", "program.py")
        };
        let content = match &self.sharing.link {
            None => hint("Making the link…"),
            Some(Err(reason)) => hint(format!("There is no link, because {reason}.")),
            Some(Ok(link)) => {
                let copy = |what, make: fn(&App, &str, &str) -> String| {
                    let link = link.clone();
                    self.on(move |app, _| app.copy(what, &make(app, language, &link)))
                };
                let onfocus =
                    |event: FocusEvent| event.target_unchecked_into::<HtmlInputElement>().select();
                html! {
                    <>
                        {hint("The link holds the program, its options, its passes and this view. Nothing is uploaded.")}
                        <input readonly=true aria-label="Link" value={link.clone()} {onfocus} />
                        <button class="primary" onclick={copy("The link", |_, _, link| link.to_owned())}>{"Copy link"}</button>
                        <button onclick={copy("The Markdown", |app, language, link| markdown(&app.document.text, language, link))}>
                            {"Copy as Markdown"}
                        </button>
                        <button onclick={copy("The command", |_, _, link| command(link))}>{"Copy as a command"}</button>
                    </>
                }
            }
        };
        html! {
            <dialog ref={&self.sharing.dialog} aria-label="Share">
                <h2>{"Share"}{icon_button("Close", "×", self.on(|app, _| app.close_dialog()))}</h2>
                <div>
                    {content}
                    if matches!(*self.source, Source::Text(_)) {
                        <button onclick={self.on(move |app, _| glue::download(file, app.document.text.as_bytes()))}>{"Save as a file"}</button>
                    }
                </div>
            </dialog>
        }
    }
}

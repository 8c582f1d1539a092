//! The dialog that hands out links and files.

use tirlab::view::Syntax;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::controls::{Modal, hint};
use crate::page::address;
use crate::page::app::App;
use crate::page::document::Pane;
use crate::page::sharing::{Dialog, ShareEvent, command, iframe, markdown};
use crate::protocol::{Form, Offer};

pub(super) fn dialog(app: &App) -> Html {
    let sender = &app.sender;
    let content = match &app.sharing {
        Dialog::Closed => return Html::default(),
        Dialog::Waiting => hint("Making the link…"),
        Dialog::Failed(problem) => hint(format!("There is no link: {}.", problem.message)),
        Dialog::Offering(Offer::Link { fragment, left_out }) => link(app, fragment, left_out),
        Dialog::Offering(Offer::TooLarge {
            fits_without_weights,
        }) => html! {
            <>
                <p>{"This is too large for a link. One file can hold all of it, and both the page and the command open that file."}</p>
                if *fits_without_weights {
                    <button class="primary" onclick={sender.on(|_| ShareEvent::Ask(Form::LinkWithoutWeights))}>
                        {"Make a link without the weights"}
                    </button>
                }
            </>
        },
    };
    let syntax = app.display.outline.syntax;
    html! {
        <Modal title="Share" on_close={sender.on(|()| ShareEvent::Close)}>
            <div>
                {content}
                <button onclick={sender.on(|_| ShareEvent::Ask(Form::File))}>{"Save as a file"}</button>
                if app.work.files().is_none() {
                    <button onclick={sender.on(move |_| ShareEvent::SaveText(syntax))}>{"Save the text"}</button>
                }
            </div>
        </Modal>
    }
}

fn link(app: &App, fragment: &str, left_out: &[String]) -> Html {
    let outline = &app.display.outline;
    let link = format!("{}#{fragment}", address::base());
    let copy = |what, text: String| app.sender.on(move |_| ShareEvent::Copy(what, text.clone()));
    let language = if outline.syntax == Syntax::Relay {
        ""
    } else {
        "python"
    };
    let markdown = markdown(&app.work.document.text, language, &link);
    let command = command(if outline.is_dump { "bisect" } else { "run" }, &link);
    let iframe = iframe(&address::embedding(&open_panes(app), fragment));
    let onfocus = |event: FocusEvent| event.target_unchecked_into::<HtmlInputElement>().select();
    html! {
        <>
            {hint(format!("The link holds {}. Nothing is uploaded.", contents(app, left_out)))}
            if !left_out.is_empty() {
                <p class="warning">{format!("Left out: {}. A file holds everything.", left_out.join(" and "))}</p>
            }
            <input readonly=true aria-label="Link" value={link.clone()} {onfocus} />
            <button class="primary" onclick={copy("The link", link)}>{"Copy link"}</button>
            <button onclick={copy("The Markdown", markdown)}>{"Copy as Markdown"}</button>
            <button onclick={copy("The command", command)}>{"Copy as a command"}</button>
            <button onclick={copy("The iframe", iframe)} title="Embeds the panes that are open now">{"Copy as an iframe"}</button>
        </>
    }
}

/// What the link holds, in words.
fn contents(app: &App, left_out: &[String]) -> String {
    let mut parts = vec![match app.work.files() {
        _ if app.display.outline.is_dump => "every stage",
        Some(_) => "the model",
        None => "the program",
    }];
    if app.work.document.view.comparing {
        parts.push("the second program");
    }
    if app.jobs.check.current().is_some() {
        parts.push("the verdict");
    }
    if app.work.inputs.is_some() && !left_out.iter().any(|part| part == "the inputs") {
        parts.push("the inputs");
    }
    format!(
        "{}, the options, the passes and this view",
        parts.join(", ")
    )
}

fn open_panes(app: &App) -> Vec<Pane> {
    let view = &app.work.document.view;
    let is_open = |pane: &Pane| match (pane.index(), view.maximised) {
        (Some(_), Some(maximised)) => *pane == maximised,
        (Some(index), None) => !view.collapsed[index],
        (None, _) => *pane == Pane::Passes && view.focus.stage.is_some(),
    };
    Pane::EMBEDDABLE.into_iter().filter(is_open).collect()
}

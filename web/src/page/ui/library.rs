//! The list of saved work.

use yew::prelude::*;

use super::controls::{Modal, hint};
use crate::page::app::App;
use crate::page::library::{Entry, LibraryEvent};
use crate::page::message::Sender;

pub(super) fn dialog(app: &App) -> Html {
    let Some(entries) = &app.library.entries else {
        return Html::default();
    };
    html! {
        <Modal title="My work" on_close={app.sender.on(|()| LibraryEvent::Close)}>
            {hint("Whatever you write or open is kept in this browser until you delete it.")}
            <ul class="library">{for entries.iter().map(|entry| row(entry, &app.sender))}</ul>
        </Modal>
    }
}

fn row(entry: &Entry, sender: &Sender) -> Html {
    let with_id = |event: fn(String) -> LibraryEvent| {
        let id = entry.id.clone();
        sender.on(move |_: MouseEvent| event(id.clone()))
    };
    let (delete, question) = (
        with_id(LibraryEvent::Delete),
        format!("Delete “{}” for good?", entry.title),
    );
    let delete = move |event| {
        if gloo::dialogs::confirm(&question) {
            delete.emit(event);
        }
    };
    html! {
        <li key={entry.id.clone()} aria-current={entry.is_open.to_string()}>
            <header>
                <h3 title={entry.title.clone()}>{&entry.title}</h3>
                <time class="caption">{&entry.when}{if entry.is_open { " · open now" } else { "" }}</time>
                <button onclick={with_id(LibraryEvent::Open)}>{"Open"}</button>
                <button onclick={with_id(LibraryEvent::Compare)} disabled={!entry.is_text}>{"Compare"}</button>
                <button onclick={delete}>{"Delete"}</button>
            </header>
            <pre tabindex="0">{&entry.preview}</pre>
        </li>
    }
}

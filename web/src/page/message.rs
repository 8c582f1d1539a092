//! Everything that can happen to the page.

use yew::Callback;

use super::catalogue::CatalogueEvent;
use super::display::DisplayEvent;
use super::document::{Setting, ViewChange};
use super::jobs::JobEvent;
use super::library::LibraryEvent;
use super::notice::Notice;
use super::opening::Opening;
use super::sharing::ShareEvent;

/// An event, for the part of the state that handles it.
pub(super) enum Message {
    /// The panes' elements are in the document.
    Mounted,
    Edit {
        text: String,
        /// Whether nothing of the text before is left, so that this is another piece of work.
        is_new: bool,
    },
    Setting(Setting),
    View(ViewChange),
    Open(Opening),
    Display(DisplayEvent),
    Job(JobEvent),
    Share(ShareEvent),
    Library(LibraryEvent),
    Catalogue(CatalogueEvent),
    Notice(Notice),
    Dismiss,
}

macro_rules! messages_from {
    ($($variant:ident($event:ty)),*) => {$(
        impl From<$event> for Message {
            fn from(event: $event) -> Message {
                Message::$variant(event)
            }
        }
    )*};
}

messages_from!(
    Setting(Setting),
    View(ViewChange),
    Open(Opening),
    Display(DisplayEvent),
    Job(JobEvent),
    Share(ShareEvent),
    Library(LibraryEvent),
    Catalogue(CatalogueEvent),
    Notice(Notice)
);

/// Sends messages to the page.
#[derive(Clone)]
pub(super) struct Sender(pub(super) Callback<Message>);

impl Sender {
    pub(super) fn send(&self, message: impl Into<Message>) {
        self.0.emit(message.into());
    }

    /// A callback that sends what `make` makes of its event.
    pub(super) fn on<E, M: Into<Message>>(&self, make: impl Fn(E) -> M + 'static) -> Callback<E> {
        self.0.reform(move |event| make(event).into())
    }

    /// A callback that sends the same change whatever its event.
    pub(super) fn always<E>(&self, change: impl Into<Message> + Clone + 'static) -> Callback<E> {
        self.on(move |_| change.clone())
    }

    /// Sends what `future` gives, once it is ready.
    pub(super) fn later<M: Into<Message>>(&self, future: impl Future<Output = M> + 'static) {
        let sender = self.clone();
        wasm_bindgen_futures::spawn_local(async move { sender.send(future.await) });
    }
}

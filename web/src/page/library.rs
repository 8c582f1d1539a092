//! The user's saved work. static/glue/library.ts stores it.

use gloo::timers::callback::Timeout;
use js_sys::Promise;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;

use super::glue::{self, Events};
use super::message::Sender;
use super::notice::Notice;
use super::opening::Opening;
use super::work::Work;
use crate::protocol::{File, to_js};

/// How long after a change the work is saved, in milliseconds, so that a burst of keys is one write.
const SAVE_DELAY: u32 = 300;

pub(super) enum LibraryEvent {
    Save,
    /// Whether the browser stored the work.
    Saved(bool),
    List,
    Listed(Vec<Entry>),
    Close,
    Open(String),
    Compare(String),
    Delete(String),
    /// Opens the work that was last replaced.
    Back,
}

/// A piece of work, as the list shows it.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub(super) id: String,
    pub(super) title: String,
    /// When it was last changed, as the user's locale writes it.
    pub(super) when: String,
    pub(super) preview: String,
    pub(super) is_text: bool,
    pub(super) is_open: bool,
}

/// A piece of work, read back.
#[derive(Deserialize)]
pub(super) struct Stored {
    /// Its identity, which only the glue reads.
    #[serde(with = "serde_wasm_bindgen::preserve")]
    pub(super) piece: JsValue,
    /// JSON.
    pub(super) document: String,
    pub(super) files: Option<Vec<File>>,
    pub(super) inputs: Option<Vec<File>>,
}

pub(super) struct Library {
    sender: Sender,
    /// `None` in an embedded page, which never touches saved work.
    store: Option<glue::Library>,
    saving: Option<Timeout>,
    /// Whether the browser refused the last save.
    pub(super) is_unsaved: bool,
    /// The list, while its dialog is open.
    pub(super) entries: Option<Vec<Entry>>,
}

impl Library {
    pub(super) fn new(sender: &Sender, is_embedded: bool) -> Library {
        let events = Events::new().on("saved", sender.on(LibraryEvent::Saved));
        Library {
            sender: sender.clone(),
            store: (!is_embedded).then(|| glue::Library::new(&events)),
            saving: None,
            is_unsaved: false,
            entries: None,
        }
    }

    /// Asks for this tab's work or, in a new tab, for the work that was last changed in any.
    pub(super) fn restore(&self) {
        match &self.store {
            Some(store) => self.read(store.restore(), Opening::Restored),
            None => self.sender.send(Opening::Restored(None)),
        }
    }

    pub(super) fn update(&mut self, event: LibraryEvent, work: &Work) {
        let Some(store) = &self.store else { return };
        match event {
            LibraryEvent::Save => self.save(work),
            LibraryEvent::Saved(is_saved) => self.saved(is_saved),
            LibraryEvent::List => {
                self.save(work);
                self.list();
            }
            LibraryEvent::Listed(entries) => self.entries = Some(entries),
            LibraryEvent::Close => self.entries = None,
            LibraryEvent::Open(id) => self.read(store.load(&id), Opening::Stored),
            LibraryEvent::Compare(id) => self.read(store.load(&id), Opening::StoredAsSecond),
            LibraryEvent::Delete(id) => {
                store.remove(&id);
                self.list();
            }
            LibraryEvent::Back => self.read(store.previous(), Opening::Stored),
        }
    }

    pub(super) fn save_soon(&mut self) {
        let sender = self.sender.clone();
        let save = move || sender.send(LibraryEvent::Save);
        self.saving = Some(Timeout::new(SAVE_DELAY, save));
    }

    pub(super) fn save(&mut self, work: &Work) {
        self.saving = None;
        if let (Some(store), Ok(json)) = (&self.store, serde_json::to_string(&work.document)) {
            store.save(&json, work.is_worth_keeping());
        }
    }

    /// From now on `work` is what is saved: as the stored `piece`, or else as a new one.
    pub(super) fn begin(&mut self, work: &Work, piece: Option<JsValue>) {
        let Some(store) = &self.store else { return };
        self.entries = None;
        self.is_unsaved = false;
        store.begin(piece.as_ref().unwrap_or(&JsValue::UNDEFINED));
        if piece.is_none() {
            self.attach(work);
        }
        self.save(work);
    }

    /// Tells the store of the work's files and inputs, which saving leaves alone.
    pub(super) fn attach(&self, work: &Work) {
        if let Some(store) = &self.store {
            let inputs = work.inputs.as_ref().map(std::slice::from_ref);
            store.attach("files", to_js(&work.files()));
            store.attach("inputs", to_js(&inputs));
        }
    }

    fn saved(&mut self, is_saved: bool) {
        if !is_saved && !self.is_unsaved {
            self.sender.send(Notice::new(
                "The browser would not store this work, so closing the tab would lose it. Share can save it as a file.",
            ));
        }
        self.is_unsaved = !is_saved;
    }

    fn list(&self) {
        if let Some(store) = &self.store {
            let listing = settled(store.list());
            let listed = async { LibraryEvent::Listed(listing.await.unwrap_or_default()) };
            self.sender.later(listed);
        }
    }

    fn read(&self, reading: Promise, then: fn(Option<Stored>) -> Opening) {
        self.sender
            .later(async move { then(settled(reading).await) });
    }
}

/// What `promise` gives. `None` if it fails or gives nothing.
async fn settled<T: DeserializeOwned>(promise: Promise) -> Option<T> {
    serde_wasm_bindgen::from_value(JsFuture::from(promise).await.ok()?).ok()
}

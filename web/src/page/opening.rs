//! Opening examples, files and links, none of which may lose the user's work.

use std::rc::Rc;

use gloo::utils::window;
use tirlab::view::Focus;
use wasm_bindgen::JsValue;
use wasm_bindgen::closure::Closure;

use super::document::{Dock, Document, View};
use super::{App, Notice};
use crate::protocol::{File, Reply, Request, Source};

impl App {
    pub(super) fn open_text(&mut self, text: String) {
        self.open(self.fresh_document(text));
    }

    pub(super) fn open(&mut self, document: Document) {
        if self.replace(document, None) {
            self.changed();
            self.save();
        }
    }

    /// With the panes as the user has arranged them.
    pub(super) fn fresh_document(&self, text: String) -> Document {
        let view = View {
            focus: Focus::default(),
            dock: Dock::Problems,
            ..self.document.view.clone()
        };
        Document {
            text,
            view,
            ..Document::default()
        }
    }

    /// False if the user would rather keep the present work.
    fn replace(&mut self, mut document: Document, files: Option<Vec<File>>) -> bool {
        const NO_ROOM: &str =
            "The browser has no room to keep your present work. Replace it anyway?";
        let at_risk = self.document.edited && self.document.text != document.text;
        if at_risk && !self.document.set_aside() && !gloo::dialogs::confirm(NO_ROOM) {
            return false;
        }
        document.edited |= self.document.edited && !at_risk;
        // The editor has one kind of line break, and offsets must agree with it.
        document.text = document.text.replace("\r\n", "\n").replace('\r', "\n");
        self.widgets
            .iter()
            .for_each(|widgets| widgets.editor.open(&document.text, files.is_some()));
        self.source =
            Rc::new(files.map_or_else(|| Source::Text(document.text.clone()), Source::Files));
        let before = std::mem::replace(&mut self.document, document);
        let text = "Your edits are kept under Examples, as earlier work.".to_owned();
        self.notice = at_risk.then_some(Notice {
            text,
            undo: Some(before),
            _fading: None,
        });
        self.earlier = Document::earlier().iter().map(Document::title).collect();
        (self.inputs, self.selection, self.node, self.outline) = Default::default();
        self.jobs.clear();
        self.show_afresh();
        true
    }

    pub(super) fn follow_link(&mut self) {
        let fragment = window().location().hash().unwrap_or_default();
        if fragment.len() <= 1 {
            return;
        }
        self.ask(
            &self.compiler,
            Request::OpenLink(fragment),
            |app, reply| match reply {
                Reply::Opened {
                    text,
                    settings,
                    view,
                } => {
                    let document = Document {
                        text,
                        settings,
                        view: serde_json::from_str(&view).unwrap_or_default(),
                        edited: false,
                    };
                    app.replace(document, None);
                }
                Reply::Failed(problems) => {
                    let reasons = problems
                        .iter()
                        .flat_map(|problem| std::iter::once(&problem.message).chain(&problem.help));
                    let reasons: Vec<&str> = reasons.map(String::as_str).collect();
                    app.tell(format!(
                        "This link cannot be opened, and your work is as you left it: {}.",
                        reasons.join("; ")
                    ));
                }
                _ => {}
            },
        );
    }

    pub(super) fn on_files(&self) -> JsValue {
        let open = self.on(|app, files: Result<Vec<File>, String>| match files {
            Ok(files) => app.open_files(files),
            Err(reason) => app.tell(format!("The files cannot be opened: {reason}.")),
        });
        let on_files = move |files, failure: Option<String>| {
            open.emit(failure.map_or_else(
                || serde_wasm_bindgen::from_value(files).map_err(|error| error.to_string()),
                Err,
            ));
        };
        Closure::<dyn Fn(JsValue, Option<String>)>::new(on_files).into_js_value()
    }

    fn open_files(&mut self, files: Vec<File>) {
        let (arrays, files): (Vec<_>, Vec<_>) = files
            .into_iter()
            .partition(|file| file.name.ends_with(".npz"));
        let opened = match (&files[..], files.first().and_then(as_text)) {
            ([], _) if arrays.is_empty() => return self.tell("There was no file to open."),
            ([], _) => {
                self.document.view.dock = Dock::Results;
                true
            }
            ([_], Some(text)) => self.replace(self.fresh_document(text.to_owned()), None),
            _ => self.replace(self.fresh_document(String::new()), Some(files)),
        };
        if opened {
            self.inputs = arrays
                .into_iter()
                .min_by_key(|file| !file.name.contains("input"));
            self.jobs.outdate();
            self.changed();
        }
    }
}

fn as_text(file: &File) -> Option<&str> {
    let text = std::str::from_utf8(&file.bytes)
        .ok()
        .filter(|text| !text.contains('\0') && !file.name.ends_with(".onnx"))?;
    Some(text.trim_start_matches('\u{feff}'))
}

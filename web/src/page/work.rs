//! The piece of work that is open.

use std::rc::Rc;

use super::document::Document;
use crate::protocol::{File, Source};

pub(super) struct Work {
    pub(super) document: Document,
    /// The document's text, or the files that are open in its place. A worker is sent it only when it is another.
    pub(super) source: Rc<Source>,
    /// An `.npz` file.
    pub(super) inputs: Option<File>,
    /// Whether it is, unedited, the file whose new versions the page opens.
    pub(super) is_followed: bool,
}

impl Work {
    pub(super) fn new(mut document: Document, files: Option<Vec<File>>) -> Work {
        // The editor has one kind of line break, and offsets must agree with it.
        document.text = document.text.replace("\r\n", "\n").replace('\r', "\n");
        let source = files.map_or_else(|| Source::Text(document.text.clone()), Source::Files);
        Work {
            document,
            source: Rc::new(source),
            inputs: None,
            is_followed: false,
        }
    }

    pub(super) fn edit(&mut self, text: String) {
        self.source = Rc::new(Source::Text(text.clone()));
        self.document.text = text;
        self.document.edited = true;
        self.is_followed = false;
    }

    pub(super) fn files(&self) -> Option<&[File]> {
        match &*self.source {
            Source::Text(_) => None,
            Source::Files(files) => Some(files),
        }
    }

    /// Whether it holds anything that the page could not make again.
    pub(super) fn is_worth_keeping(&self) -> bool {
        let is_blank = |text: &str| text.trim().is_empty();
        let second = self.document.view.second.text.as_deref();
        let has_text = !is_blank(&self.document.text) || !second.is_none_or(is_blank);
        self.files().is_some() || (self.document.edited && has_text)
    }
}

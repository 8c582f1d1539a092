//! Keeps the panes up to date.
//!
//! An edit goes first to a worker that runs only the passes that the panes need. The whole pipeline follows in
//! another worker once the typing pauses, so a slow pass never holds up a keystroke.

use std::rc::Rc;

use gloo::timers::callback::Timeout;
use tirlab::view::{Focus, Outline, Problem};
use wasm_bindgen::JsValue;

use super::App;
use super::client::Client;
use crate::protocol::{Reply, Request, Shown, to_js};

/// The pause in typing after which the whole pipeline runs, in milliseconds.
const PAUSE: u32 = 200;

#[derive(Default)]
pub(super) struct Showing {
    /// How many have been opened. A pane that is keyed by it starts each at the top.
    pub(super) documents: u32,
    previewer: Client,
    pause: Option<Timeout>,
    /// Counts requests. A reply is dropped if a later one is already on the screen.
    asked: u32,
    shown: u32,
    settled: u32,
    /// The request that first had the present text, and the one that the tree is from.
    text_since: u32,
    tree_from: u32,
    /// What the graph and the listing last showed of this document.
    focus: Option<Focus>,
    /// The text that stands in the editor for open files.
    stand_in: Option<String>,
    /// Which panes still show an older program, because this one has an error.
    pub(super) stale: [bool; 4],
}

impl Showing {
    pub(super) fn is_busy(&self) -> bool {
        self.pause.is_some() || self.settled < self.asked || self.asked == 0
    }
}

impl App {
    /// For a document that has nothing to do with the last.
    pub(super) fn show_afresh(&mut self) {
        let showing = &mut self.showing;
        (showing.focus, showing.stand_in) = (None, None);
        showing.documents += 1;
        (showing.shown, showing.text_since) = (showing.asked + 1, showing.asked + 1);
        self.show();
    }

    pub(super) fn show_edit(&mut self) {
        self.showing.text_since = self.showing.asked + 1;
        self.request(true);
        let show = self.on(|app, ()| app.show());
        self.showing.pause = Some(Timeout::new(PAUSE, move || show.emit(())));
    }

    pub(super) fn show(&mut self) {
        self.showing.pause = None;
        self.request(false);
    }

    /// Starts the second worker, so that the first keystroke does not wait for it.
    pub(super) fn fetch_completions(&self) {
        self.ask(
            &self.showing.previewer,
            Request::Completions,
            |app, reply| {
                if let (Reply::Completions(completions), Some(widgets)) = (reply, &app.widgets) {
                    widgets.editor.set_completions(to_js(&completions));
                }
            },
        );
    }

    fn request(&mut self, quick: bool) {
        self.showing.asked += 1;
        let (number, focus) = (self.showing.asked, self.document.view.focus.clone());
        let with_tree = self.showing.tree_from < self.showing.text_since;
        let client = if quick {
            &self.showing.previewer
        } else {
            &self.compiler
        };
        self.ask(
            client,
            Request::Show {
                focus: focus.clone(),
                quick,
                with_tree,
            },
            move |app, reply| {
                app.showing.settled = app.showing.settled.max(number);
                if number >= app.showing.shown {
                    app.showing.shown = number;
                    match reply {
                        Reply::Shown(shown) => app.present(*shown, &focus, number),
                        Reply::Failed(problems) => app.show_nothing(problems),
                        _ => app.showing.stale = [false, true, true, true],
                    }
                }
            },
        );
    }

    fn show_nothing(&mut self, problems: Vec<Problem>) {
        (self.outline, self.tree) = (
            Outline {
                problems,
                ..Outline::default()
            },
            Rc::default(),
        );
        if let Some(widgets) = &self.widgets {
            widgets.graph.show(&JsValue::UNDEFINED, false);
            widgets.listing.show(&JsValue::UNDEFINED, false);
        }
    }

    pub(super) fn choose_candidate(&mut self, candidate: usize) {
        self.showing.text_since = self.showing.asked + 1;
        self.change(|document| {
            (
                document.settings.options.program,
                document.settings.options.entry,
            ) = (candidate, None)
        });
    }

    fn present(&mut self, shown: Shown, focus: &Focus, number: u32) {
        let Some(widgets) = &self.widgets else { return };
        let Shown {
            outline,
            complete,
            text,
            tree,
            drawing,
            listing,
        } = shown;
        let showing = &mut self.showing;
        if let Some(text) = text.filter(|text| showing.stand_in.as_ref() != Some(text)) {
            widgets.editor.open(&text, true);
            showing.stand_in = Some(text);
            self.selection = Default::default();
        }
        // The places of an older text would be wrong in the editor.
        if number >= showing.text_since {
            widgets.editor.set_syntax(to_js(&outline.syntax));
            widgets.editor.set_problems(to_js(&outline.problems));
        }
        if let Some(tree) = tree {
            showing.stale[1] = tree.is_empty();
            showing.tree_from = number;
            if !tree.is_empty() || showing.focus.is_none() {
                self.tree = Rc::new(tree);
            }
        }
        let before = showing.focus.replace(focus.clone());
        // What another document left behind is no "last good result".
        if !drawing.is_undefined() || before.is_none() {
            widgets.graph.show(&drawing, before.is_some());
        }
        if !listing.is_undefined() || before.is_none() {
            let same_kind = |before: &Focus| before.tab == focus.tab && !before.diff && !focus.diff;
            widgets.listing.show(
                &listing,
                before.is_some_and(|before| before == *focus || same_kind(&before)),
            );
        }
        [showing.stale[2], showing.stale[3]] = [drawing.is_undefined(), listing.is_undefined()];
        self.outline = if complete && !outline.steps.is_empty() {
            outline
        } else {
            let Outline { steps, storage, .. } = std::mem::take(&mut self.outline);
            Outline {
                steps,
                storage,
                ..outline
            }
        };
        self.light(true, true);
    }
}

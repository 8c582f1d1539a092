//! Keeps the panes up to date.
//!
//! An edit goes first to a worker that runs only the passes that the panes need. The whole pipeline follows in
//! another worker once the typing pauses, so a slow pass never holds up a keystroke.

use std::rc::Rc;

use gloo::timers::callback::Timeout;
use js_sys::Function;
use tirlab::view::{Focus, Node, Outline, Problem, Tree};
use wasm_bindgen::JsValue;

use super::client::{Client, RUNNER, VIEWER};
use super::document::Pane;
use super::message::Sender;
use super::selection::{Pointed, Selection};
use super::sharing::ShareEvent;
use super::widgets::{Hosts, Widgets};
use super::work::Work;
use crate::protocol::{Difference, Reply, Request, Shown, to_js};

/// The pause in typing after which the whole pipeline runs, in milliseconds: a little over the gap between two keys.
const PAUSE: u32 = 200;

pub(super) enum DisplayEvent {
    /// The typing has paused.
    Paused,
    Answered(Asked, Reply),
    Compared(Reply),
    Completions(Reply),
    /// A listing has another width.
    Resized,
    Choose(Pointed),
    Hover(Pointed),
    Node(Option<Node>),
    CloseNode,
    /// Searches the graph. With `true`, goes on to the next match.
    Find(String, bool),
    /// How many nodes match, while there is a search.
    Found(Option<u32>),
    Zoom(f64),
    Fit,
    SaveGraph,
    CopyListing,
    /// Puts the editor's cursor at this offset.
    GoTo(u32),
    /// Asks for the type at an offset, on behalf of a promise.
    TypeAt(u32, Function),
}

impl DisplayEvent {
    pub(super) fn point(pointed: Pointed, chosen: bool) -> DisplayEvent {
        if chosen {
            DisplayEvent::Choose(pointed)
        } else {
            DisplayEvent::Hover(pointed)
        }
    }
}

/// A request to show.
#[derive(Clone)]
pub(super) struct Asked {
    number: u32,
    focus: Focus,
    quick: bool,
}

/// Requests are numbered, since two workers answer them in any order.
#[derive(Default)]
struct Numbers {
    asked: u32,
    answered: u32,
    /// An answer to an earlier request than this is dropped.
    shown: u32,
    /// The first request that had the present program.
    program_since: u32,
    tree_from: u32,
    /// How many comparisons are unanswered.
    comparing: u32,
}

pub(super) struct Display {
    sender: Sender,
    previewer: Client,
    /// Runs the whole pipeline. It also answers for hovers, links and files.
    pub(super) viewer: Client,
    /// Takes the viewer's place while generated code is shown.
    generator: Client,
    pause: Option<Timeout>,
    numbers: Numbers,
    has_completions: bool,
    /// What the graph and the listing last showed of this work.
    last_focus: Option<Focus>,
    /// The text that the editor shows for open files.
    text_of_files: Option<String>,
    /// The panes that still show an older program.
    stale: Vec<Pane>,
    widgets: Option<Widgets>,

    pub(super) hosts: Hosts,
    /// How many pieces of work have been opened. A pane that is keyed by it starts each at the top.
    pub(super) opened: u32,
    pub(super) outline: Outline,
    pub(super) tree: Rc<Tree>,
    pub(super) difference: Option<Box<Difference>>,
    pub(super) selection: Selection,
    /// The graph node whose details are open.
    pub(super) node: Option<Node>,
    pub(super) found: Option<u32>,
}

impl Display {
    pub(super) fn new(sender: &Sender) -> Display {
        Display {
            sender: sender.clone(),
            previewer: Client::new(VIEWER, sender),
            viewer: Client::new(VIEWER, sender),
            generator: Client::new(RUNNER, sender),
            pause: None,
            numbers: Numbers::default(),
            has_completions: false,
            last_focus: None,
            text_of_files: None,
            stale: Vec::new(),
            widgets: None,
            hosts: Hosts::default(),
            opened: 0,
            outline: Outline::default(),
            tree: Rc::default(),
            difference: None,
            selection: Selection::default(),
            node: None,
            found: None,
        }
    }

    pub(super) fn mount(&mut self) {
        self.widgets = Some(Widgets::new(&self.hosts, &self.sender));
    }

    pub(super) fn is_busy(&self) -> bool {
        let numbers = &self.numbers;
        let is_waiting = numbers.answered < numbers.asked || numbers.comparing > 0;
        self.pause.is_some() || is_waiting || numbers.asked == 0
    }

    pub(super) fn is_stale(&self, pane: Pane) -> bool {
        self.stale.contains(&pane)
    }

    /// Shows work that has nothing to do with the last.
    pub(super) fn open(&mut self, work: &Work) {
        if let Some(widgets) = &self.widgets {
            widgets.editor.open(&work.document.text, false);
        }
        self.open_second(work);
        self.opened += 1;
        self.last_focus = None;
        self.outline = Outline::default();
        self.difference = None;
        self.program_changed();
        self.numbers.shown = self.numbers.program_since;
        // The other panes need not wait for the code generators to be fetched.
        if work.document.view.focus.tab.is_generated() {
            self.request(work, true);
        }
        self.refresh(work);
    }

    /// Gives the second editor its text.
    pub(super) fn open_second(&self, work: &Work) {
        let text = work.document.view.second.text.as_deref();
        if let Some(widgets) = &self.widgets {
            widgets.second.open(text.unwrap_or_default(), false);
        }
    }

    /// Forgets whatever points into the program as it was.
    pub(super) fn program_changed(&mut self) {
        self.numbers.program_since = self.numbers.asked + 1;
        self.selection = Selection::default();
        self.node = None;
        self.text_of_files = None;
        self.light(true, false);
        self.light(false, false);
    }

    pub(super) fn edited(&mut self, work: &Work) {
        self.program_changed();
        self.request(work, true);
        self.refresh_after_pause();
    }

    pub(super) fn refresh_after_pause(&mut self) {
        let sender = self.sender.clone();
        let paused = move || sender.send(DisplayEvent::Paused);
        self.pause = Some(Timeout::new(PAUSE, paused));
    }

    pub(super) fn refresh(&mut self, work: &Work) {
        self.pause = None;
        self.request(work, false);
        let view = &work.document.view;
        if view.comparing {
            self.numbers.comparing += 1;
            let request = Request::Difference(view.second.clone(), self.focus(work));
            let on_reply = self.sender.on(DisplayEvent::Compared);
            self.viewer.ask(work, request, on_reply);
        }
    }

    /// Whether the page must be drawn again.
    pub(super) fn update(&mut self, event: DisplayEvent, work: &Work) -> bool {
        match event {
            DisplayEvent::Paused => self.refresh(work),
            DisplayEvent::Answered(asked, reply) => self.answered(asked, reply, work),
            DisplayEvent::Compared(reply) => self.compared(reply),
            DisplayEvent::Resized => return self.resized(work),
            DisplayEvent::Choose(pointed) => self.choose(pointed),
            DisplayEvent::Hover(pointed) => return self.hover(pointed),
            DisplayEvent::Node(node) => self.choose_node(node),
            DisplayEvent::CloseNode => self.node = None,
            DisplayEvent::Found(found) => self.found = found,
            command => {
                self.command(command, work);
                return false;
            }
        }
        true
    }

    /// Handles the events that change only a widget.
    fn command(&self, command: DisplayEvent, work: &Work) {
        let Some(widgets) = &self.widgets else { return };
        match command {
            DisplayEvent::Completions(Reply::Completions(names)) => {
                widgets.editor.set_completions(to_js(&names));
                widgets.second.set_completions(to_js(&names));
            }
            DisplayEvent::Find(query, again) => widgets.graph.find(&query, again),
            DisplayEvent::Zoom(factor) => widgets.graph.zoom(factor),
            DisplayEvent::Fit => widgets.graph.fit(),
            DisplayEvent::SaveGraph => widgets.graph.save(),
            DisplayEvent::GoTo(offset) => widgets.editor.go_to(offset),
            DisplayEvent::CopyListing => self.copy_listing(widgets, work),
            DisplayEvent::TypeAt(offset, resolve) => {
                let on_reply = move |reply| {
                    if let Reply::Type(text) = reply {
                        let _ = resolve.call1(&JsValue::NULL, &text.into());
                    }
                };
                self.viewer
                    .ask(work, Request::TypeAt(offset), on_reply.into());
            }
            _ => {}
        }
    }

    /// Underlines what went wrong in a run.
    pub(super) fn underline(&self, problem: &Problem) {
        if let Some(widgets) = &self.widgets {
            widgets.editor.set_problems(to_js(&[problem]));
        }
    }

    /// A script is copied as TVM's exact text, whichever form is shown.
    fn copy_listing(&self, widgets: &Widgets, work: &Work) {
        const WHAT: &str = "The listing";
        let mut focus = work.document.view.focus.clone();
        if !focus.tab.is_script() {
            return self
                .sender
                .send(ShareEvent::Copy(WHAT, widgets.listing.text()));
        }
        focus.exact = true;
        let on_reply = self.sender.on(|reply| ShareEvent::CopyReply(WHAT, reply));
        self.viewer.ask(work, Request::Copy(focus), on_reply);
    }

    /// What the work asks for, at the width that the page has for it.
    fn focus(&self, work: &Work) -> Focus {
        let view = &work.document.view;
        let columns = |widgets: &Widgets| {
            if view.comparing {
                widgets.difference.columns()
            } else {
                widgets.listing.columns()
            }
        };
        Focus {
            columns: self.widgets.as_ref().map(columns),
            ..view.focus.clone()
        }
    }

    fn resized(&mut self, work: &Work) -> bool {
        let focus = self.focus(work);
        let is_wrapped = work.document.view.comparing || focus.tab.is_script();
        let last_columns = self.last_focus.as_ref().map(|last| last.columns);
        let is_due = is_wrapped && last_columns.is_some_and(|last| last != focus.columns);
        if is_due {
            self.refresh_after_pause();
        }
        is_due
    }

    fn request(&mut self, work: &Work, quick: bool) {
        self.numbers.asked += 1;
        let focus = self.focus(work);
        let client = if quick {
            &self.previewer
        } else if focus.tab.is_generated() {
            &self.generator
        } else {
            &self.viewer
        };
        let request = Request::Show {
            focus: focus.clone(),
            quick,
            with_tree: self.numbers.tree_from < self.numbers.program_since,
        };
        let asked = Asked {
            number: self.numbers.asked,
            focus,
            quick,
        };
        let on_reply = move |reply| DisplayEvent::Answered(asked.clone(), reply);
        client.ask(work, request, self.sender.on(on_reply));
    }

    fn answered(&mut self, asked: Asked, reply: Reply, work: &Work) {
        self.numbers.answered = self.numbers.answered.max(asked.number);
        if asked.number < self.numbers.shown {
            return;
        }
        self.numbers.shown = asked.number;
        match reply {
            Reply::Shown(shown) => self.present(*shown, asked),
            Reply::Failed(problem) => self.present_nothing(problem),
            _ => self.stale = vec![Pane::Tree, Pane::Graph, Pane::Listing],
        }
        self.light(true, true);
        if !self.is_busy() {
            self.resized(work);
        }
        // This starts the previewer, from the browser's cache, before the first keystroke needs it.
        if !std::mem::replace(&mut self.has_completions, true) {
            let on_reply = self.sender.on(DisplayEvent::Completions);
            self.previewer.ask(work, Request::Completions, on_reply);
        }
    }

    fn present(&mut self, mut shown: Shown, asked: Asked) {
        // The places of an older text would be wrong in the editor.
        if asked.number >= self.numbers.program_since {
            self.present_in_editor(&mut shown);
        }
        if let Some(tree) = shown.tree {
            self.set_stale(Pane::Tree, tree.is_empty());
            self.numbers.tree_from = asked.number;
            if !tree.is_empty() || self.last_focus.is_none() {
                self.tree = Rc::new(tree);
            }
        }
        self.present_code(&shown.drawing, &shown.listing, asked.focus);
        // The pass list would flicker if it followed every keystroke and every error.
        if asked.quick || shown.outline.steps.is_empty() {
            shown.outline.steps = std::mem::take(&mut self.outline.steps);
            shown.outline.storage = std::mem::take(&mut self.outline.storage);
        }
        if shown.outline.listings.is_empty() {
            shown.outline.listings = std::mem::take(&mut self.outline.listings);
        }
        self.outline = shown.outline;
    }

    fn present_in_editor(&mut self, shown: &mut Shown) {
        let Some(widgets) = &self.widgets else { return };
        if let Some(text) = shown.text.take()
            && self.text_of_files.as_ref() != Some(&text)
        {
            // Where a damaged model leaves nothing to read, the editor is free for another program.
            widgets.editor.open(&text, !text.trim().is_empty());
            self.text_of_files = Some(text);
            self.selection = Selection::default();
        }
        widgets.editor.set_syntax(to_js(&shown.outline.syntax));
        widgets.editor.set_problems(to_js(&shown.outline.problems));
    }

    /// After an error a pane keeps its last good result, unless that is of other work.
    fn present_code(&mut self, drawing: &JsValue, listing: &JsValue, focus: Focus) {
        self.set_stale(Pane::Graph, drawing.is_undefined());
        self.set_stale(Pane::Listing, listing.is_undefined());
        let Some(widgets) = &self.widgets else { return };
        let before = self.last_focus.as_ref();
        if !drawing.is_undefined() || before.is_none() {
            widgets.graph.show(drawing, before.is_some());
        }
        if !listing.is_undefined() || before.is_none() {
            let is_alike = |before: &Focus| before.tab == focus.tab && !before.diff && !focus.diff;
            let in_place = before.is_some_and(|before| *before == focus || is_alike(before));
            widgets.listing.show(listing, in_place);
        }
        self.last_focus = Some(focus);
    }

    fn present_nothing(&mut self, problem: Problem) {
        self.outline = Outline::default();
        self.outline.problems.push(problem);
        self.tree = Rc::default();
        if let Some(widgets) = &self.widgets {
            widgets.graph.show(&JsValue::UNDEFINED, false);
            widgets.listing.show(&JsValue::UNDEFINED, false);
        }
    }

    fn compared(&mut self, reply: Reply) {
        self.numbers.comparing -= 1;
        let (Reply::Difference(difference), Some(widgets)) = (reply, &self.widgets) else {
            return;
        };
        widgets.difference.show(&difference.listing);
        widgets.second.set_syntax(to_js(&difference.second.syntax));
        widgets
            .second
            .set_problems(to_js(&difference.second.problems));
        self.difference = Some(difference);
    }

    fn set_stale(&mut self, pane: Pane, is_stale: bool) {
        self.stale.retain(|other| *other != pane);
        if is_stale {
            self.stale.push(pane);
        }
    }

    pub(super) fn choose(&mut self, pointed: Pointed) {
        if pointed.from.is_some_and(|pane| self.is_stale(pane)) {
            return;
        }
        self.node = None;
        self.selection.chosen = pointed;
        self.light(true, true);
    }

    fn choose_node(&mut self, node: Option<Node>) {
        self.choose(Pointed {
            spans: node.iter().flat_map(|node| node.origins.clone()).collect(),
            from: Some(Pane::Graph),
        });
        self.node = node.filter(|node| !node.facts.is_empty());
    }

    fn hover(&mut self, pointed: Pointed) -> bool {
        let is_stale = pointed.from.is_some_and(|pane| self.is_stale(pane));
        if is_stale || self.selection.hovered == pointed {
            return false;
        }
        self.selection.hovered = pointed;
        self.light(false, false);
        true
    }

    /// Marks the selection in the widgets. The pane that it came from does not scroll.
    fn light(&self, chosen: bool, scroll: bool) {
        let Some(widgets) = &self.widgets else { return };
        let pointed = if chosen {
            &self.selection.chosen
        } else {
            &self.selection.hovered
        };
        let wanted = pointed.wanted(&self.outline.operators);
        // A stale pane's origins are offsets into an older text, and the editor has its own cursor.
        let wanted_in = |pane| {
            let has_cursor = pane == Pane::Source && pointed.from == Some(pane);
            let is_lit = !self.is_stale(pane) && !has_cursor;
            to_js(&if is_lit { &wanted[..] } else { &[] })
        };
        let scrolls = |pane| scroll && pointed.from != Some(pane);
        let Widgets {
            editor,
            graph,
            listing,
            ..
        } = widgets;
        editor.mark(wanted_in(Pane::Source), chosen, scrolls(Pane::Source));
        graph.mark(wanted_in(Pane::Graph), chosen, scrolls(Pane::Graph));
        listing.mark(wanted_in(Pane::Listing), chosen, scrolls(Pane::Listing));
    }
}

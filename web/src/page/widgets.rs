//! The parts of the panes that the glue draws, and the messages that their events become.

use js_sys::Promise;
use serde::Deserialize;
use tirlab::exchange::link::Link;
use tirlab::source::Span;
use wasm_bindgen::JsValue;
use yew::{Callback, NodeRef};

use super::display::DisplayEvent;
use super::document::{Pane, ViewChange};
use super::glue::{Editor, Events, Graph, Listing, SideBySide};
use super::message::{Message, Sender};
use super::opening::Opening;
use super::selection::Pointed;

/// The elements that the glue fills. They stay in the document for as long as the page does.
#[derive(Default)]
pub(super) struct Hosts {
    pub(super) editor: NodeRef,
    pub(super) graph: NodeRef,
    pub(super) listing: NodeRef,
    pub(super) second: NodeRef,
    pub(super) difference: NodeRef,
}

pub(super) struct Widgets {
    pub(super) editor: Editor,
    pub(super) graph: Graph,
    pub(super) listing: Listing,
    pub(super) second: Editor,
    pub(super) difference: SideBySide,
}

#[derive(Deserialize)]
struct Edit {
    text: String,
    whole: bool,
}

#[derive(Deserialize)]
struct Point {
    spans: Vec<Span>,
    chosen: bool,
}

impl Widgets {
    pub(super) fn new(hosts: &Hosts, sender: &Sender) -> Widgets {
        let element = |host: &NodeRef| JsValue::from(host.get());
        let resize = sender.on(|()| DisplayEvent::Resized);
        let graph = Events::new()
            .on("point", point(Pane::Graph, sender))
            .on("choose", sender.on(DisplayEvent::Node))
            .on("fold", sender.on(ViewChange::Fold))
            .on("found", sender.on(DisplayEvent::Found));
        let listing = Events::new()
            .on("point", point(Pane::Listing, sender))
            .on("resize", resize.clone());
        let edit_second = sender.on(|edit: Edit| ViewChange::SecondText(edit.text));
        let second = Events::new().on("edit", edit_second);
        let difference = Events::new().on("resize", resize);
        Widgets {
            editor: Editor::new(
                &element(&hosts.editor),
                "Program text",
                &editor_events(sender),
            ),
            graph: Graph::new(&element(&hosts.graph), &graph),
            listing: Listing::new(&element(&hosts.listing), "Listing", &listing),
            second: Editor::new(&element(&hosts.second), "Second program's text", &second),
            difference: SideBySide::new(&element(&hosts.difference), &difference),
        }
    }
}

fn editor_events(sender: &Sender) -> Events {
    let edit = sender.on(|Edit { text, whole }| Message::Edit {
        text,
        is_new: whole,
    });
    let is_link = |text: JsValue| Link::looks_like(&text.as_string().unwrap_or_default()).into();
    let asker = sender.clone();
    let type_at = move |offset: JsValue| {
        let offset = offset.as_f64().unwrap_or(0.0) as u32;
        Promise::new(&mut |resolve, _| asker.send(DisplayEvent::TypeAt(offset, resolve))).into()
    };
    Events::new()
        .on("edit", edit)
        .on("point", point(Pane::Source, sender))
        .on("open", sender.on(Opening::Pasted))
        .with("isLink", is_link)
        .with("typeAt", type_at)
}

fn point(from: Pane, sender: &Sender) -> Callback<Point> {
    sender.on(move |Point { spans, chosen }| {
        let from = Some(from);
        DisplayEvent::point(Pointed { spans, from }, chosen)
    })
}

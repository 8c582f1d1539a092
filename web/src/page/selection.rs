//! The one selection. It is a span of the source, and each pane finds its own counterparts.

use tirlab::source::Span;
use wasm_bindgen::JsValue;
use wasm_bindgen::closure::Closure;
use yew::Callback;

use super::{App, Message, Pane};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Pointed {
    pub(super) span: Span,
    /// `None` for the dock.
    pub(super) from: Option<Pane>,
}

#[derive(Default)]
pub(super) struct Selection {
    pub(super) chosen: Pointed,
    pub(super) hovered: Pointed,
}

impl App {
    /// Takes a span, and whether it was chosen or only hovered over.
    pub(super) fn on_point(&self, from: Option<Pane>) -> Callback<(Span, bool)> {
        self.link.callback(move |(span, chosen)| {
            Box::new(move |app: &mut App| app.point(Pointed { span, from }, chosen)) as Message
        })
    }

    pub(super) fn on_point_for_glue(&self, from: Pane) -> JsValue {
        let point = self.on_point(Some(from));
        Closure::<dyn Fn(u32, u32, bool)>::new(move |start, end, chosen| {
            point.emit((Span { start, end }, chosen))
        })
        .into_js_value()
    }

    pub(super) fn point(&mut self, pointed: Pointed, chosen: bool) -> bool {
        let is_stale = pointed
            .from
            .is_some_and(|pane| self.showing.stale[pane as usize]);
        if is_stale || (!chosen && self.selection.hovered == pointed) {
            return false;
        }
        if chosen {
            self.selection.chosen = pointed;
            self.node.take_if(|_| pointed.from != Some(Pane::Graph));
        } else {
            self.selection.hovered = pointed;
        }
        self.light(chosen, chosen);
        true
    }

    /// Marks the selection in the widgets. The pane that it came from does not scroll.
    pub(super) fn light(&self, chosen: bool, scroll: bool) {
        let Some(widgets) = &self.widgets else { return };
        let Pointed { span, from } = if chosen {
            self.selection.chosen
        } else {
            self.selection.hovered
        };
        let scrolls = |pane| scroll && from != Some(pane);
        let in_editor = if from == Some(Pane::Source) {
            Span::NONE
        } else {
            span
        };
        widgets.editor.mark(
            in_editor.start,
            in_editor.end,
            chosen,
            scrolls(Pane::Source),
        );
        widgets
            .graph
            .mark(span.start, span.end, chosen, scrolls(Pane::Graph));
        widgets
            .listing
            .mark(span.start, span.end, chosen, scrolls(Pane::Listing));
    }
}

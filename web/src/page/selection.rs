//! The one selection. It is a set of spans of the source, and each pane finds its own counterparts.

use serde::Serialize;
use tirlab::source::Span;

use super::document::Pane;

/// What was clicked, or what the pointer is over.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Pointed {
    /// A fused node or instruction has several. The first is the main one.
    pub(super) spans: Vec<Span>,
    /// `None` for the dock and the pass list.
    pub(super) from: Option<Pane>,
}

/// What a pane looks for among its things' origins.
#[derive(Serialize)]
pub(super) struct Wanted {
    span: Span,
    /// An operator's span also covers its nested arguments, whose code is not its own. So only that very span counts.
    exact: bool,
}

impl Pointed {
    pub(super) fn main_span(&self) -> Span {
        self.spans.first().copied().unwrap_or(Span::NONE)
    }

    /// A span inside one of `operators` stands for the smallest of them around it.
    pub(super) fn wanted(&self, operators: &[Span]) -> Vec<Wanted> {
        let wanted = |span: &Span| {
            let around = operators.iter().filter(|operator| operator.contains(*span));
            let smallest = around.min_by_key(|operator| operator.end - operator.start);
            Wanted {
                span: *smallest.unwrap_or(span),
                exact: smallest.is_some(),
            }
        };
        self.spans.iter().map(wanted).collect()
    }
}

#[derive(Default)]
pub(super) struct Selection {
    pub(super) chosen: Pointed,
    pub(super) hovered: Pointed,
}

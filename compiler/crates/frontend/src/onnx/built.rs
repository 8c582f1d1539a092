//! Models that a script has built. Its own lines serve as their listing.

use bytes::Bytes;
use prost::Message;

use tirlab_ir::Module;
use tirlab_source::{Diagnostic, Diagnostics, Span};

use super::listing::Listing;
use super::{graph, proto};
use crate::ReadOptions;

/// Where the script made the graph, and each item of its lists.
pub(crate) struct Places {
    pub header: Span,
    pub inputs: Vec<Span>,
    pub initializers: Vec<Span>,
    pub nodes: Vec<Span>,
    pub outputs: Vec<Span>,
}

/// `None` if there were errors.
pub(crate) fn import_built(
    bytes: Bytes,
    places: Places,
    diagnostics: &mut Diagnostics,
) -> Option<Module> {
    let invalid = |error| {
        Diagnostic::invalid(
            places.header,
            format!("this is not a valid ONNX model: {error}"),
        )
    };
    let model = diagnostics.recover(proto::Model::decode(bytes).map_err(invalid))?;
    let mut listing = Listing::default();
    listing.header = places.header;
    (listing.inputs, listing.initializers) = (places.inputs, places.initializers);
    (listing.nodes, listing.outputs) = (places.nodes, places.outputs);
    let main = model.graph.as_ref()?;
    graph::import(&model, main, &listing, &ReadOptions::default(), diagnostics)
}

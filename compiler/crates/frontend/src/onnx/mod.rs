//! ONNX models, imported as Relax.
//!
//! A model has no text, so a listing with one line for each input and node stands in for it, and spans point there.

mod graph;
mod listing;
mod node;
mod operators;
mod proto;
mod sizes;
mod tensor;

use bytes::Bytes;
use prost::Message;

use super::SyntaxNode;
use tirlab_ir::Module;
use tirlab_source::{Diagnostic, Diagnostics, Result, Span};

/// Loads a file of external data, by its path from the model's folder.
type External<'a> = Option<&'a dyn Fn(&str) -> Result<Bytes>>;

pub struct Imported {
    pub listing: String,
    /// `None` if there were errors.
    pub module: Option<Module>,
    pub tree: Vec<SyntaxNode>,
}

/// A model starts with its IR version, as field 1. No text starts with that byte.
pub fn looks_like(bytes: &[u8]) -> bool {
    matches!(bytes, [0x08, 1..=0x7f, ..])
}

/// Weights stay slices of `bytes`.
pub fn import(
    bytes: Bytes,
    external: External<'_>,
    want_tree: bool,
    diagnostics: &mut Diagnostics,
) -> Imported {
    let damaged = |why: String| {
        Diagnostic::invalid(Span::NONE, format!("this is not a valid ONNX model: {why}"))
    };
    let model = proto::Model::decode(bytes).map_err(|error| damaged(error.to_string()));
    let parts = model.and_then(|model| {
        Ok((
            model.opset(),
            model
                .graph
                .ok_or_else(|| damaged("it has no graph".into()))?,
        ))
    });
    let Some((opset, graph)) = diagnostics.recover(parts) else {
        return Imported {
            listing: String::new(),
            module: None,
            tree: Vec::new(),
        };
    };
    let listing = listing::Listing::of(&graph, opset, want_tree);
    let module = graph::import(&graph, opset, &listing, external, diagnostics).map(|main| {
        let mut module = Module::default();
        module.set("main", main);
        module
    });
    Imported {
        listing: listing.text,
        module,
        tree: listing.tree,
    }
}

//! ONNX models, imported as Relax.
//!
//! A model has no text, so a listing with one line for each input and node stands in for it, and
//! spans point there.

mod broadcast;
mod built;
mod constants;
mod control;
mod emitter;
mod graph;
mod listing;
mod loops;
mod node;
mod operators;
mod proto;
mod schema;
mod sizes;
mod survey;
mod tensor;

use bytes::Bytes;
use prost::Message;
use tirlab_ir::Module;
use tirlab_source::{Diagnostic, Diagnostics, Span};

pub(crate) use self::built::{Places, import_built};
use crate::{ReadOptions, SyntaxNode};

#[derive(Default)]
pub(crate) struct Imported {
    /// The text that spans point into.
    pub listing: String,
    /// `None` if there were errors.
    pub module: Option<Module>,
    /// The model's parts, as a parse tree.
    pub tree: Vec<SyntaxNode>,
}

/// A model starts with its IR version, as field 1. No text starts with that byte.
pub fn looks_like(bytes: &[u8]) -> bool {
    matches!(bytes, [0x08, 1..=0x7f, ..])
}

/// The operators that can be imported. One outside the default domain is named as in
/// `com.microsoft.FusedConv`.
pub fn operator_names() -> impl Iterator<Item = &'static str> {
    operators::names().chain(control::OPERATORS)
}

/// Weights stay slices of `bytes`.
pub(crate) fn import(
    bytes: Bytes,
    options: &ReadOptions,
    diagnostics: &mut Diagnostics,
) -> Imported {
    let damaged = |why: &str| {
        Diagnostic::invalid(Span::NONE, format!("this is not a valid ONNX model: {why}"))
    };
    let decoded = proto::Model::decode(bytes).map_err(|error| damaged(&error.to_string()));
    let Some(model) = diagnostics.recover(decoded) else {
        return Imported::default();
    };
    let Some(graph) = &model.graph else {
        diagnostics.push(damaged("it has no graph"));
        return Imported::default();
    };
    let opset = proto::version_of(&model.opset_import, "").unwrap_or(1);
    let listing = listing::Listing::of(graph, opset, options.tree);
    let module = graph::import(&model, graph, &listing, options, diagnostics);
    Imported {
        listing: listing.text,
        module,
        tree: listing.tree,
    }
}

//! The table that TVM prints beside a program: a graph of nodes in JSON, whose root maps keys to arrays.
//!
//! Through 0.21 every field is a string and tensors stand in a list of their own. From 0.22 nodes are typed.

mod nodes;
mod tensor;

use serde_json::Value as Json;

use tirlab_ir::{Attr, MetaTable};
use tirlab_source::{Diagnostic, Result, Span, bail};

/// Reads either layout. Errors are placed at `span`.
///
/// A constant becomes [`Attr::Tensor`], an attributes node [`Attr::Map`], a number or a string itself, and Relay's
/// `?` dimension [`Attr::None`]. Any other node becomes an [`Attr::Call`] that holds only its type's name.
pub fn parse(json: &str, span: Span) -> Result<MetaTable> {
    let damaged = |reason: &dyn std::fmt::Display| {
        Diagnostic::invalid(span, format!("the metadata is damaged: {reason}"))
    };
    let document: Json = serde_json::from_str(json).map_err(|error| damaged(&error))?;
    let root = nodes::read_root(&document, json.len())
        .map_err(|error| damaged(&error).with_kind(error.kind()))?;
    let entries = match root {
        Attr::Map(entries) => entries,
        Attr::None => return Ok(MetaTable::new()),
        _ => bail!(
            span,
            "the root of the metadata must be a map from keys to arrays"
        ),
    };
    let arrays = entries.iter().map(|(key, entry)| match entry {
        Attr::List(items) => Ok((key.clone(), items.clone())),
        _ => bail!(span, "the metadata's entry `{key}` must be an array"),
    });
    arrays.collect()
}

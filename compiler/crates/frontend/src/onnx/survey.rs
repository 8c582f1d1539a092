//! Checks every node before any is imported, so that one error does not hide those after it.

use tirlab_ir::Set;
use tirlab_source::{Diagnostic, Span};

use super::{proto, schema};

/// The first error of each wording, at the span of the outermost node that holds it.
pub(super) fn survey(
    model: &proto::Model,
    functions: &proto::Functions,
    nodes: &[proto::Node],
    spans: &[Span],
) -> Vec<Diagnostic> {
    let (mut errors, mut messages) = (Vec::new(), Set::default());
    let mut visited = Set::default();
    for (outermost, span) in nodes.iter().zip(spans) {
        let mut pending = vec![(outermost, &model.opset_import)];
        while let Some((node, sets)) = pending.pop() {
            let graphs = node
                .attribute
                .iter()
                .filter_map(|attribute| attribute.g.as_deref());
            let nested = graphs.flat_map(|graph| &graph.node);
            pending.extend(nested.rev().map(|inner| (inner, sets)));
            if let Some(function) = functions.get(&node.callee()) {
                if visited.insert(node.callee()) {
                    let body = function.node.iter().rev();
                    pending.extend(body.map(|inner| (inner, &function.opset_import)));
                }
            } else if let Err(error) = schema::check(node, sets, *span)
                && messages.insert(error.message().to_owned())
            {
                errors.push(error);
            }
        }
    }
    errors
}

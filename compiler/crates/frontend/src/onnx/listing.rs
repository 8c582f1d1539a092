//! The text that stands for a model, and its tree.

use super::{proto, tensor};
use crate::SyntaxNode;
use tirlab_ir::join;
use tirlab_source::Span;

/// Items of a list that a line shows.
const SHOWN: usize = 16;

#[derive(Default)]
pub(super) struct Listing {
    pub(super) text: String,
    pub(super) tree: Vec<SyntaxNode>,
    pub(super) header: Span,
    pub(super) inputs: Vec<Span>,
    pub(super) initializers: Vec<Span>,
    pub(super) nodes: Vec<Span>,
    pub(super) outputs: Vec<Span>,
    want_tree: bool,
}

impl Listing {
    pub(super) fn of(graph: &proto::Graph, opset: i64, want_tree: bool) -> Listing {
        let mut listing = Listing {
            want_tree,
            ..Listing::default()
        };
        listing.header = listing.line(
            0,
            "",
            "Graph",
            &graph.name,
            format!("graph {} (opset {opset})", name(&graph.name)),
        );
        for input in &graph.input {
            let span = listing.line(
                1,
                "input",
                "ValueInfo",
                &input.name,
                format!("input {}", value(input)),
            );
            listing.inputs.push(span);
        }
        for tensor in &graph.initializer {
            let span = listing.line(
                1,
                "initializer",
                "Tensor",
                &tensor.name,
                format!("weight {}: {}", name(&tensor.name), stored(tensor)),
            );
            listing.initializers.push(span);
        }
        for node in &graph.node {
            let attributes: Vec<_> = node.attribute.iter().map(attribute).collect();
            let arguments = join(
                node.input
                    .iter()
                    .map(|input| name(input))
                    .chain(attributes.iter().cloned()),
            );
            let line = format!(
                "{} = {}({arguments})",
                join(node.output.iter().map(|output| name(output))),
                name(&node.op_type)
            );
            let span = listing.line(1, "node", "Node", &node.op_type, line);
            for (role, kind, details) in [
                ("input", "Name", &node.input),
                ("attribute", "Attribute", &attributes),
                ("output", "Name", &node.output),
            ] {
                details
                    .iter()
                    .for_each(|detail| listing.leaf(2, role, kind, detail, span));
            }
            listing.nodes.push(span);
        }
        for output in &graph.output {
            let span = listing.line(
                1,
                "output",
                "ValueInfo",
                &output.name,
                format!("output {}", value(output)),
            );
            listing.outputs.push(span);
        }
        if let Some(root) = listing.tree.first_mut() {
            root.span = Span::new(0..listing.text.len());
        }
        listing
    }

    fn line(
        &mut self,
        depth: u32,
        role: &'static str,
        kind: &'static str,
        detail: &str,
        line: String,
    ) -> Span {
        self.text.push_str(if depth == 0 { "" } else { "  " });
        let span = Span::new(self.text.len()..self.text.len() + line.len());
        self.text.extend([&line, "\n"]);
        self.leaf(depth, role, kind, detail, span);
        span
    }

    fn leaf(
        &mut self,
        depth: u32,
        role: &'static str,
        kind: &'static str,
        detail: &str,
        span: Span,
    ) {
        if self.want_tree {
            self.tree.push(SyntaxNode {
                depth,
                role,
                kind,
                detail: name(detail),
                span,
            });
        }
    }
}

/// A name as one line of text. An input that is left out shows as `_`.
pub(super) fn name(text: &str) -> String {
    if text.is_empty() {
        "_".to_owned()
    } else {
        text.replace(char::is_control, "\u{fffd}")
    }
}

pub(super) fn list<T: std::fmt::Debug>(items: &[T]) -> String {
    let shown = join(items.iter().take(SHOWN).map(|item| format!("{item:?}")));
    format!("[{shown}{}]", if items.len() > SHOWN { ", …" } else { "" })
}

fn element(code: i32) -> String {
    tensor::dtype(code.into()).map_or_else(|_| format!("type{code}"), |dtype| dtype.to_string())
}

fn stored(tensor: &proto::Tensor) -> String {
    format!("{}{}", element(tensor.data_type), list(&tensor.dims))
}

fn value(info: &proto::ValueInfo) -> String {
    let size = |dim: &proto::Dimension| {
        dim.dim_value
            .map_or_else(|| name(&dim.dim_param), |size| size.to_string())
    };
    let Some(ty) = info.tensor_type() else {
        return name(&info.name);
    };
    let shape = ty
        .shape
        .as_ref()
        .map_or("…".to_owned(), |shape| join(shape.dim.iter().map(size)));
    format!("{}: {}[{shape}]", name(&info.name), element(ty.elem_type))
}

fn attribute(attribute: &proto::Attribute) -> String {
    let text = match attribute {
        proto::Attribute {
            t: Some(tensor), ..
        } => stored(tensor),
        proto::Attribute { g: Some(graph), .. } => format!("graph of {} nodes", graph.node.len()),
        proto::Attribute { s: Some(text), .. } => format!("{:?}", String::from_utf8_lossy(text)),
        proto::Attribute { i: Some(value), .. } => value.to_string(),
        proto::Attribute { f: Some(value), .. } => format!("{value:?}"),
        proto::Attribute { floats, .. } if !floats.is_empty() => list(floats),
        proto::Attribute { strings, .. } if !strings.is_empty() => list(&Vec::from_iter(
            strings.iter().map(|text| String::from_utf8_lossy(text)),
        )),
        proto::Attribute { ints, .. } => list(ints),
    };
    format!("{}={text}", name(&attribute.name))
}

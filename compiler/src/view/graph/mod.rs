//! The drawn graph: a function becomes a scene, which is laid out in layers and written as SVG or DOT.

mod dot;
mod function;
mod kernel;
mod layers;
mod scene;
mod svg;

use serde::{Deserialize, Serialize};

use super::Places;
use super::origins::Origins;
pub(super) use kernel::type_of as buffer_type;
use scene::Scene;
pub(super) use svg::escape_whole;
use tirlab_ir::{Func, Module};
use tirlab_passes::Remark;
use tirlab_source::{Result, Span};

/// A laid-out graph, in pieces, so that a viewer can render only those in sight.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Drawing {
    pub width: f32,
    pub height: f32,
    /// The opening of a standalone SVG file.
    pub head: String,
    /// From back to front.
    pub shapes: Vec<Shape>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Shape {
    pub bounds: Rect,
    pub svg: String,
    pub node: Option<Node>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Rect {
    pub x: f32,
    pub y: f32,
    pub width: f32,
    pub height: f32,
}

/// What is told of a node when it is chosen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub title: String,
    pub span: Span,
    /// The operators that it stands for, its own place first.
    pub origins: Vec<Span>,
    /// For a box, the key that folds and unfolds it.
    pub fold: Option<String>,
    /// For a folded box, the titles and names of the nodes in it, one to a line, so that a search finds them.
    pub hidden: String,
    /// One to a line, as `label: text`.
    pub facts: String,
}

/// Draws the entry function. Boxes whose keys are in `toggled` are folded if they start open, and the reverse.
pub(super) fn draw(
    module: &Module,
    entry: Option<&str>,
    remarks: &[&Remark],
    toggled: &[String],
    origins: &Origins,
    places: &Places,
) -> Result<Drawing> {
    let mut drawing = svg::draw(scene(module, entry, remarks, toggled)?);
    for node in drawing
        .shapes
        .iter_mut()
        .filter_map(|shape| shape.node.as_mut())
    {
        let is_member = origins.has_groups() && node.fold.is_none();
        let mut spans = origins.of_binding(node.span, is_member);
        spans.sort_by_key(|span| *span != node.span);
        node.origins = places.all_in_page(&spans);
        node.span = places.in_page(node.span);
    }
    Ok(drawing)
}

/// The entry function as a standalone SVG file.
pub fn graph_svg(module: &Module, entry: Option<&str>) -> Result<String> {
    let Drawing { head, shapes, .. } = svg::draw(scene(module, entry, &[], &[])?);
    Ok(shapes
        .iter()
        .fold(head, |text, shape| text + &shape.svg + "\n")
        + "</svg>\n")
}

/// The entry function in Graphviz's language.
pub fn graph_dot(module: &Module, entry: Option<&str>) -> Result<String> {
    Ok(dot::write(&scene(module, entry, &[], &[])?))
}

fn scene(
    module: &Module,
    entry: Option<&str>,
    remarks: &[&Remark],
    toggled: &[String],
) -> Result<Scene> {
    // A module with no one entry cannot run, but it can be drawn.
    let first = module
        .functions()
        .min_by_key(|(_, function)| (function.as_graph().is_none(), function.is_private()));
    let (_, function) = match (module.entry(entry), first) {
        (Err(_), Some(first)) if entry.is_none() => first,
        (found, _) => found?,
    };
    Ok(match function {
        Func::Graph(function) => function::scene(module, function, remarks, toggled),
        Func::Prim(kernel) => kernel::scene(kernel),
    })
}

//! What is drawn, before it has a place.

use super::Node;
use tirlab_source::Span;

/// Each cell comes after its inputs.
pub(super) type Scene = Vec<Cell>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Input,
    Output,
    Operator,
    Kernel,
    /// Fused operators, a composite, a called function or a branch.
    Group,
    /// What a backend has claimed.
    Region,
    /// Where the box's input of this number comes in.
    Port(usize),
    /// Where a box's result leaves.
    Exit,
    /// Stands for a value from far above, in place of a long edge.
    Reference,
}

#[derive(Debug)]
pub(super) struct Cell {
    pub(super) kind: Kind,
    pub(super) node: Node,
    /// Operands that are not edges, such as constants.
    pub(super) rows: Vec<String>,
    /// The type of the result, which is written on the edges that leave.
    pub(super) ty: String,
    pub(super) inputs: Vec<usize>,
    /// What an open box holds.
    pub(super) inside: Option<Scene>,
}

impl Cell {
    pub(super) fn new(kind: Kind, title: &str, name: &str, span: Span) -> Cell {
        let node = Node {
            name: name.to_owned(),
            title: title.to_owned(),
            span,
            ..Node::default()
        };
        Cell {
            kind,
            node,
            rows: Vec::new(),
            ty: String::new(),
            inputs: Vec::new(),
            inside: None,
        }
    }

    pub(super) fn typed(mut self, ty: String) -> Cell {
        self.tell("type", &ty);
        Cell { ty, ..self }
    }

    pub(super) fn tell(&mut self, label: &str, text: &str) {
        self.node
            .facts
            .extend([label, ": ", &text.replace('\n', " "), "\n"]);
    }
}

/// Adds `cell`, and gives its number.
pub(super) fn add(scene: &mut Scene, cell: Cell) -> usize {
    scene.push(cell);
    scene.len() - 1
}

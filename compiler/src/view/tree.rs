use serde::{Deserialize, Serialize};

use super::Places;
use tirlab_frontend::SyntaxNode;
use tirlab_source::Span;

/// A parse tree, parents first. It is two flat columns, because thousands of small objects leave a worker slowly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    /// Each node's role, kind and detail, with tabs between them.
    labels: String,
    /// Each node's depth, the two ends of its span, and the end of its label.
    numbers: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TreeRow<'a> {
    pub role: &'a str,
    pub kind: &'a str,
    pub detail: &'a str,
}

impl Tree {
    pub(super) fn new(nodes: &[SyntaxNode], places: &Places) -> Tree {
        let mut tree = Tree::default();
        for node in nodes {
            let span = places.in_page(node.span);
            tree.labels
                .extend([node.role, "\t", node.kind, "\t", &node.detail]);
            tree.numbers
                .extend([node.depth, span.start, span.end, tree.labels.len() as u32]);
        }
        tree
    }

    pub fn len(&self) -> usize {
        self.numbers.len() / 4
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    pub fn depth(&self, node: usize) -> u32 {
        self.numbers[4 * node]
    }

    pub fn span(&self, node: usize) -> Span {
        Span {
            start: self.numbers[4 * node + 1],
            end: self.numbers[4 * node + 2],
        }
    }

    pub fn row(&self, node: usize) -> TreeRow<'_> {
        let start = if node == 0 {
            0
        } else {
            self.numbers[4 * node - 1] as usize
        };
        let mut parts = self.labels[start..self.numbers[4 * node + 3] as usize].splitn(3, '\t');
        let mut next = || parts.next().unwrap_or_default();
        TreeRow {
            role: next(),
            kind: next(),
            detail: next(),
        }
    }

    pub fn has_children(&self, node: usize) -> bool {
        node + 1 < self.len() && self.depth(node + 1) > self.depth(node)
    }

    pub fn parent(&self, node: usize) -> Option<usize> {
        (0..node)
            .rev()
            .find(|above| self.depth(*above) < self.depth(node))
    }

    /// The smallest node that covers `span`.
    pub fn covering(&self, span: Span) -> Option<usize> {
        let covering = (0..self.len()).filter(|node| self.span(*node).contains(span));
        covering.min_by_key(|node| self.span(*node).range().len())
    }
}

/// The tree as indented lines.
pub fn tree_text(nodes: &[SyntaxNode]) -> String {
    let mut text = String::new();
    for node in nodes {
        text.extend(std::iter::repeat_n("  ", node.depth as usize));
        text.extend([
            node.role,
            if node.role.is_empty() { "" } else { ": " },
            node.kind,
        ]);
        text.extend((!node.detail.is_empty()).then_some(' '));
        text.extend(node.detail.chars().map(|character| {
            if character.is_control() {
                ' '
            } else {
                character
            }
        }));
        text.push('\n');
    }
    text
}

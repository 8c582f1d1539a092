//! A scene in Graphviz's language. Boxes are clusters, and edges go straight to the nodes inside them.

use std::fmt::Write;

use super::scene::{Kind, Scene};

/// A node's number, and the type on the edges that leave it.
type End<'a> = (usize, &'a str);

pub(super) fn write(scene: &Scene) -> String {
    let mut writer = Writer::default();
    writer.scene(scene, &[]);
    let style =
        "  node [shape=box, fontname=monospace];\n  edge [fontname=monospace, fontsize=11];";
    format!("digraph {{\n{style}\n{}{}}}\n", writer.nodes, writer.edges)
}

#[derive(Default)]
struct Writer {
    nodes: String,
    edges: String,
    count: usize,
}

impl Writer {
    /// Gives the ends that reach the scene's exit.
    fn scene<'a>(&mut self, scene: &'a Scene, ports: &[Vec<End<'a>>]) -> Vec<End<'a>> {
        let mut ends: Vec<Vec<End>> = Vec::with_capacity(scene.len());
        for cell in scene {
            let inputs: Vec<_> = cell
                .inputs
                .iter()
                .map(|input| ends[*input].clone())
                .collect();
            let number = self.count;
            self.count += 1;
            let label = std::iter::once(&cell.node.title)
                .chain(&cell.rows)
                .map(|line| escape(line));
            let label = label.collect::<Vec<_>>().join("\\n");
            ends.push(match (cell.kind, &cell.inside) {
                (Kind::Port(port), _) => ports[port].clone(),
                (Kind::Exit, _) => return inputs.concat(),
                (_, Some(inside)) => {
                    let _ = writeln!(
                        self.nodes,
                        "  subgraph cluster{number} {{\n  label=\"{label}\";"
                    );
                    let results = self.scene(inside, &inputs);
                    self.nodes.push_str("  }\n");
                    results
                }
                (kind, None) => {
                    let style = if matches!(kind, Kind::Input | Kind::Output) {
                        ", style=rounded"
                    } else {
                        ""
                    };
                    let _ = writeln!(self.nodes, "  n{number} [label=\"{label}\"{style}];");
                    for (source, ty) in inputs.concat() {
                        let _ = writeln!(
                            self.edges,
                            "  n{source} -> n{number} [label=\"{}\"];",
                            escape(ty)
                        );
                    }
                    vec![(number, &*cell.ty)]
                }
            });
        }
        Vec::new()
    }
}

/// Graphviz reads both backslash escapes and HTML entities in a quoted label.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
        .replace(char::is_control, " ")
}

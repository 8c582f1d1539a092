//! The scene of a TIR function: the flow of data from buffer to buffer.

use super::scene::{Cell, Kind, Scene, add};
use tirlab_ir::tir::{Buffer, ExprKind, PrimFunc, Stmt, StmtKind, Var};
use tirlab_ir::{Map, join};
use tirlab_source::Span;

pub(super) fn scene(kernel: &PrimFunc) -> Scene {
    let mut flow = Flow::default();
    flow.visit(&kernel.body, None);
    for buffer in kernel.buffers() {
        if let Some(writer) = flow
            .latest
            .get(&buffer.data)
            .filter(|cell| flow.scene[**cell].kind != Kind::Input)
        {
            let cell = Cell {
                inputs: vec![*writer],
                ..Cell::new(Kind::Output, &buffer.name, "", buffer.span)
            };
            flow.scene.push(cell);
        }
    }
    flow.scene
}

#[derive(Default)]
struct Flow<'a> {
    scene: Scene,
    /// The cell that last wrote each storage.
    latest: Map<&'a Var, usize>,
    /// What was read since the last store.
    read: Vec<&'a Buffer>,
    /// For each view that `T.match_buffer` makes, the storage behind it.
    views: Map<&'a Var, &'a Var>,
}

impl<'a> Flow<'a> {
    fn visit(&mut self, stmt: &'a Stmt, mut block: Option<(&'a str, Span)>) {
        stmt.for_each_expr(|expr| {
            expr.walk(&mut |part| {
                if let ExprKind::Load { buffer, .. } = part.kind() {
                    self.read.push(buffer);
                }
            });
        });
        match stmt.kind() {
            StmtKind::Block(found) => {
                block = (!found.iters.is_empty())
                    .then_some((&*found.name, stmt.span()))
                    .or(block);
                for view in &found.matches {
                    self.views
                        .insert(&view.buffer.data, self.storage(&view.source.buffer));
                }
            }
            StmtKind::Store { buffer, .. } => {
                self.store(buffer, block.unwrap_or((&buffer.name, stmt.span())))
            }
            _ => {}
        }
        stmt.for_each_child(|child| self.visit(child, block));
    }

    fn storage(&self, buffer: &'a Buffer) -> &'a Var {
        self.views
            .get(&buffer.data)
            .copied()
            .unwrap_or(&buffer.data)
    }

    fn store(&mut self, buffer: &'a Buffer, (title, span): (&str, Span)) {
        let storage = self.storage(buffer);
        // An init and its update, or the stores of an unrolled loop, are one node.
        let merged = self.latest.get(storage).copied().filter(|cell| {
            *cell + 1 == self.scene.len()
                && self.scene[*cell].kind != Kind::Input
                && self.scene[*cell].node.title == title
        });
        let fresh = || Cell::new(Kind::Kernel, title, &buffer.name, span).typed(type_of(buffer));
        let mut cell = merged.and_then(|_| self.scene.pop()).unwrap_or_else(fresh);
        for read in std::mem::take(&mut self.read) {
            let from = self.storage(read);
            if merged.is_some() && from == storage {
                continue;
            }
            let input = || {
                add(
                    &mut self.scene,
                    Cell::new(Kind::Input, &read.name, "", read.span).typed(type_of(read)),
                )
            };
            let source = *self.latest.entry(from).or_insert_with(input);
            if !cell.inputs.contains(&source) {
                cell.inputs.push(source);
            }
        }
        self.latest.insert(storage, add(&mut self.scene, cell));
    }
}

pub(in crate::view) fn type_of(buffer: &Buffer) -> String {
    format!("{}[{}]", buffer.dtype, join(&buffer.shape))
}

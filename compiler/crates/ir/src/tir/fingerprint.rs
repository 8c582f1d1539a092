use std::hash::{Hash, Hasher};

use super::{Buffer, Expr, ExprKind, Param, PrimFunc, Stmt, StmtKind, Var};
use crate::{Attr, Attrs, Map};

/// A function with its names, spans and declared regions left out. Equal fingerprints compute the same thing.
///
/// It is the whole encoding, not a digest of it, so two different kernels never collide.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(Vec<u8>);

impl Fingerprint {
    /// The fingerprint of `function`.
    pub fn of(function: &PrimFunc) -> Fingerprint {
        let mut encoder = Encoder::default();
        (function.params.len(), function.returns).hash(&mut encoder);
        encoder.attrs(&function.attrs);
        for param in &function.params {
            std::mem::discriminant(param).hash(&mut encoder);
            match param {
                Param::Buffer(buffer) => encoder.buffer(buffer),
                Param::Scalar(var) => encoder.var(var),
            }
        }
        encoder.stmt(&function.body);
        Fingerprint(encoder.bytes)
    }
}

/// Numbers variables and buffers by first appearance.
#[derive(Default)]
struct Encoder {
    bytes: Vec<u8>,
    vars: Map<Var, u32>,
    buffers: Map<Buffer, u32>,
}

impl Hasher for Encoder {
    fn write(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    // Discriminants and lengths are small.
    fn write_usize(&mut self, value: usize) {
        self.write_u32(value as u32);
    }

    fn finish(&self) -> u64 {
        self.bytes.len() as u64
    }
}

impl Encoder {
    fn var(&mut self, var: &Var) {
        let next = self.vars.len() as u32;
        (*self.vars.entry(var.clone()).or_insert(next), var.dtype()).hash(self);
    }

    fn buffer(&mut self, buffer: &Buffer) {
        let next = self.buffers.len() as u32;
        let number = *self.buffers.entry(buffer.clone()).or_insert(next);
        number.hash(self);
        if number == next {
            (
                buffer.dtype,
                buffer.rank(),
                buffer.strides.len(),
                buffer.elem_offset.is_some(),
                &buffer.scope,
            )
                .hash(self);
            self.var(&buffer.data);
            buffer.layout_exprs().for_each(|expr| self.expr(expr));
        }
    }

    fn attrs(&mut self, attrs: &Attrs) {
        attrs.len().hash(self);
        for (key, value) in attrs.iter() {
            (key, format!("{value:?}")).hash(self);
        }
    }

    fn expr(&mut self, expr: &Expr) {
        expr.walk(&mut |part| {
            (std::mem::discriminant(part.kind()), part.dtype()).hash(self);
            match part.kind() {
                ExprKind::Int(value) => value.hash(self),
                ExprKind::Float(value) => value.to_bits().hash(self),
                ExprKind::Str(text) | ExprKind::Verbatim(text) => text.hash(self),
                ExprKind::Var(var) | ExprKind::Let { var, .. } => self.var(var),
                ExprKind::Binary(op, ..) => op.hash(self),
                ExprKind::Load {
                    buffer, predicate, ..
                } => {
                    self.buffer(buffer);
                    predicate.is_some().hash(self);
                }
                ExprKind::Shuffle { vectors, indices } => (vectors.len(), indices).hash(self),
                ExprKind::Call { callee, args } => (callee, args.len()).hash(self),
                ExprKind::Cast(_)
                | ExprKind::Not(_)
                | ExprKind::Select(..)
                | ExprKind::Ramp { .. }
                | ExprKind::Broadcast(_) => {}
            }
        });
    }

    fn stmt(&mut self, stmt: &Stmt) {
        std::mem::discriminant(stmt.kind()).hash(self);
        match stmt.kind() {
            StmtKind::Store {
                buffer, predicate, ..
            } => {
                self.buffer(buffer);
                predicate.is_some().hash(self);
            }
            StmtKind::Seq(items) => items.len().hash(self),
            StmtKind::For(found) => {
                self.var(&found.var);
                found.kind.hash(self);
                self.attrs(&found.annotations);
            }
            StmtKind::If { otherwise, .. } => otherwise.is_some().hash(self),
            StmtKind::Block(block) => {
                (block.iters.len(), block.allocs.len(), block.matches.len()).hash(self);
                (block.predicate.is_some(), block.init.is_some()).hash(self);
                for iter in &block.iters {
                    self.var(&iter.var);
                    iter.kind.hash(self);
                }
                let matched = block
                    .matches
                    .iter()
                    .flat_map(|found| [&found.buffer, &found.source.buffer]);
                block
                    .allocs
                    .iter()
                    .chain(matched)
                    .for_each(|buffer| self.buffer(buffer));
                self.attrs(&block.annotations);
            }
            StmtKind::Bind { var, .. } => self.var(var),
            StmtKind::Allocate { buffer, .. } | StmtKind::Declare(buffer) => self.buffer(buffer),
            StmtKind::Attr { node, key, .. } => {
                key.hash(self);
                if let Attr::Reducer(reducer) = node {
                    let parameters = reducer.left.iter().chain(&reducer.right);
                    parameters.for_each(|var| self.var(var));
                    let values = reducer.results.iter().chain(&reducer.identities);
                    values.for_each(|value| self.expr(value));
                }
            }
            StmtKind::Assert { message, .. } => message.hash(self),
            StmtKind::While { .. }
            | StmtKind::Evaluate(_)
            | StmtKind::Return(_)
            | StmtKind::Break
            | StmtKind::Continue => {}
        }
        stmt.for_each_expr(|expr| self.expr(expr));
        stmt.for_each_child(|child| self.stmt(child));
    }
}

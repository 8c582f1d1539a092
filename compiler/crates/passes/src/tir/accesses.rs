//! Every access to the buffers that blocks allocate, read from the body, with the loops and conditions around it.

use indexmap::IndexMap;

use super::lower_init::init_condition;
use super::scoped::is_inlinable;
use tirlab_arith::{Analyzer, conjuncts};
use tirlab_ir::tir::{
    BinaryOp, Buffer, Expr, ExprKind, Intrinsic, LoopKind, Mutator, Range, Stmt, StmtKind,
    Substitution, Var,
};
use tirlab_ir::{Attr, Map, Set};

/// Something that encloses an access. Block iterators and pure bindings are replaced by their values.
pub(super) enum Frame {
    Loop {
        var: Var,
        range: Range,
        kind: LoopKind,
    },
    Guard(Expr),
    /// A `while`, or a loop or condition that depends on memory.
    Unknown,
}

pub(super) type FrameId = usize;

pub struct Access {
    pub(super) indices: Vec<Expr>,
    pub(super) is_write: bool,
    /// The frames between the allocation and the access, outermost first.
    pub(super) path: Vec<FrameId>,
}

#[derive(Default)]
pub(super) struct Usage {
    /// The frames around the allocation.
    pub(super) outside: Vec<FrameId>,
    /// In the order of the text, with a store after the loads that it is made of.
    pub(super) accesses: Vec<Access>,
    /// Whether it is reached through a pointer, a view or a vector. Such a use is listed with no indices.
    pub(super) escapes: bool,
}

#[derive(Default)]
pub(super) struct Accesses {
    pub(super) frames: Vec<Frame>,
    pub(super) buffers: IndexMap<Buffer, Usage, rustc_hash::FxBuildHasher>,
    /// Whether the function has a `break` or a `continue`, so that a loop may not do all that it says.
    pub(super) has_jumps: bool,
    /// Bound variables that stay as they are, and may differ from one iteration to the next.
    pub(super) opaque: Set<Var>,
    follows_allocations: bool,
    owners: Map<Var, Buffer>,
    path: Vec<FrameId>,
    values: Substitution,
    ranges: Analyzer,
}

impl Accesses {
    /// `None` if no block allocates anything.
    pub(super) fn of(body: &Stmt) -> Option<Accesses> {
        let allocates = |stmt: &Stmt| {
            stmt.as_block()
                .is_some_and(|block| !block.allocs.is_empty())
        };
        if !body.any(&mut |stmt| allocates(stmt)) {
            return None;
        }
        let mut accesses = Accesses::default();
        accesses.stmt(body);
        Some(accesses)
    }

    /// Also follows the buffers of `T.alloc_buffer`.
    pub(super) fn of_all(body: &Stmt) -> Accesses {
        let mut accesses = Accesses {
            follows_allocations: true,
            ..Accesses::default()
        };
        accesses.stmt(body);
        accesses
    }

    fn allocate(&mut self, buffer: &Buffer) {
        self.owners.insert(buffer.data.clone(), buffer.clone());
        self.buffers.insert(
            buffer.clone(),
            Usage {
                outside: self.path.clone(),
                ..Usage::default()
            },
        );
    }

    /// Runs `inside` knowing what holds within `frames`.
    pub(super) fn within<T>(
        &self,
        frames: &[FrameId],
        analyzer: &mut Analyzer,
        inside: impl FnOnce(&mut Analyzer) -> T,
    ) -> T {
        let mut facts = Expr::bool(true);
        for &frame in frames {
            match &self.frames[frame] {
                Frame::Loop { var, range, .. } => analyzer.bind_range(var, range),
                Frame::Guard(condition) => facts = facts.and(condition),
                Frame::Unknown => {}
            }
        }
        analyzer.with_assumption(&facts, inside)
    }

    fn inside(&mut self, frame: Frame, visit: impl FnOnce(&mut Accesses)) {
        self.path.push(self.frames.len());
        self.frames.push(frame);
        visit(self);
        self.path.pop();
    }

    fn guarded(&mut self, condition: &Expr, visit: impl FnOnce(&mut Accesses)) {
        let depth = self.path.len();
        for part in &conjuncts(&self.values.expr(condition)) {
            self.path.push(self.frames.len());
            let is_known = part.is_pure() && !part.dtype().is_vector();
            self.frames.push(if is_known {
                Frame::Guard(part.clone())
            } else {
                Frame::Unknown
            });
        }
        visit(self);
        self.path.truncate(depth);
    }

    fn record(&mut self, buffer: &Buffer, indices: &[Expr], is_write: bool, is_plain: bool) {
        let Some(usage) = self.buffers.get_mut(buffer) else {
            return;
        };
        let is_plain = is_plain && indices.iter().all(|index| !index.dtype().is_vector());
        usage.escapes |= !is_plain;
        let indices = indices
            .iter()
            .map(|index| undivided(self.values.expr(index), &self.ranges))
            .collect();
        usage.accesses.push(Access {
            indices,
            is_write,
            path: self.path[usage.outside.len()..].to_vec(),
        });
    }

    fn escape(&mut self, data: &Var) {
        if let Some(buffer) = self.owners.get(data).cloned() {
            self.record(&buffer, &[], true, false);
        }
    }

    fn bind(&mut self, var: &Var, value: &Expr) {
        let value = self.values.expr(value);
        if var.dtype().is_integer() && is_inlinable(&value) {
            self.values.set_var(var, value);
        } else {
            self.opaque.insert(var.clone());
        }
    }

    fn expr(&mut self, expr: &Expr) {
        match (expr.kind(), expr.as_intrinsic()) {
            (_, Some((Intrinsic::IfThenElse, [condition, a, b])))
            | (ExprKind::Select(condition, a, b), _) => {
                self.expr(condition);
                self.guarded(condition, |this| this.expr(a));
                self.guarded(&!condition.clone(), |this| this.expr(b));
            }
            (ExprKind::Binary(BinaryOp::And, a, b), _) if !b.is_pure() => {
                self.expr(a);
                self.guarded(a, |this| this.expr(b));
            }
            (_, Some((Intrinsic::AddressOf, [element]))) => {
                self.expr(element);
                if let Some((buffer, _)) = element.as_load() {
                    self.escape(&buffer.data);
                }
            }
            (ExprKind::Var(var), _) if var.dtype().is_handle() => self.escape(var),
            (kind, _) => {
                kind.for_each_child(|child| self.expr(child));
                if let ExprKind::Load {
                    buffer,
                    indices,
                    predicate,
                } = kind
                {
                    self.record(buffer, indices, false, predicate.is_none());
                }
            }
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if !matches!(stmt.kind(), StmtKind::While { .. }) {
            stmt.for_each_expr(|expr| self.expr(expr));
        }
        match stmt.kind() {
            StmtKind::Store {
                buffer,
                indices,
                predicate,
                ..
            } => self.record(buffer, indices, true, predicate.is_none()),
            StmtKind::For(found) => {
                let range = Range {
                    min: self.values.expr(&found.min),
                    extent: self.values.expr(&found.extent),
                };
                let frame = if range.min.is_pure() && range.extent.is_pure() {
                    self.ranges.bind_range(&found.var, &range);
                    if range.extent.is_int(1) {
                        self.bind(&found.var, &found.min);
                    }
                    Frame::Loop {
                        var: found.var.clone(),
                        range,
                        kind: found.kind.clone(),
                    }
                } else {
                    Frame::Unknown
                };
                self.inside(frame, |this| this.stmt(&found.body));
            }
            StmtKind::While { condition, body } => self.inside(Frame::Unknown, |this| {
                this.expr(condition);
                this.stmt(body);
            }),
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                self.guarded(condition, |this| this.stmt(then));
                if let Some(otherwise) = otherwise {
                    self.guarded(&!condition.clone(), |this| this.stmt(otherwise));
                }
            }
            StmtKind::Block(block) => self.guarded(
                block.predicate.as_ref().unwrap_or(&Expr::bool(true)),
                |this| {
                    block
                        .iters
                        .iter()
                        .for_each(|iter| this.bind(&iter.var, &iter.value));
                    block.allocs.iter().for_each(|buffer| this.allocate(buffer));
                    block
                        .matches
                        .iter()
                        .for_each(|found| this.escape(&found.source.buffer.data));
                    if let Some(init) = &block.init {
                        this.guarded(&init_condition(block), |this| this.stmt(init));
                    }
                    this.stmt(&block.body);
                },
            ),
            StmtKind::Bind { var, value } => self.bind(var, value),
            StmtKind::Allocate { buffer, .. } if self.follows_allocations => self.allocate(buffer),
            StmtKind::Declare(view) => self.escape(&view.data),
            StmtKind::Break | StmtKind::Continue => self.has_jumps = true,
            StmtKind::Attr { node, body, .. } => {
                match node {
                    Attr::Buffer(buffer) => self.escape(&buffer.data),
                    Attr::Expr(node) => self.expr(node),
                    _ => {}
                }
                self.stmt(body);
            }
            _ => stmt.for_each_child(|child| self.stmt(child)),
        }
    }
}

/// `index` without the divisions that the ranges of the loops remove, as in `(f % 3 * 16 + b) // 16`.
/// If simplifying would make new ones, it keeps the form that fusing gave it, which is the one that can be solved.
fn undivided(index: Expr, ranges: &Analyzer) -> Expr {
    let is_division =
        |expr: &Expr| matches!(expr.kind(), ExprKind::Binary(op, ..) if op.is_division());
    if !index.any(&mut |part| is_division(part)) {
        return index;
    }
    let simpler = ranges.simplify(&index);
    let has_new_division =
        simpler.any(&mut |part| is_division(part) && !index.any(&mut |old| old == part));
    if has_new_division { index } else { simpler }
}

/// How many frames the two paths share.
pub(super) fn shared_depth(a: &[FrameId], b: &[FrameId]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

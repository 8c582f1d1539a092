//! Rewriting traversals. A subtree that does not change keeps its identity, and a rebuilt node keeps its span.

use super::{
    Block, BlockIter, Buffer, BufferRegion, Expr, ExprKind, Loop, MatchBuffer, Range, Stmt,
    StmtKind, Var,
};
use crate::Attr;

/// A rewrite of TIR. Override the nodes that matter, and hand the rest to [`mutate_expr_children`]
/// and [`mutate_stmt_children`].
pub trait Mutator: Sized {
    /// Rewrites one expression. By default, its operands.
    fn expr(&mut self, expr: &Expr) -> Expr {
        mutate_expr_children(self, expr)
    }

    /// Rewrites one statement. By default, what it holds.
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        mutate_stmt_children(self, stmt)
    }

    /// Called where a variable is defined, before any use.
    fn define_var(&mut self, var: &Var) -> Var {
        var.clone()
    }

    /// Called where a buffer is defined, before any use. `owns_data` is false for another view of existing storage.
    fn define_buffer(&mut self, buffer: &Buffer, _owns_data: bool) -> Buffer {
        buffer.clone()
    }

    /// Called wherever a buffer is used.
    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        buffer.clone()
    }
}

/// Runs a mutator over the parts of one node and notes whether any changed.
struct Parts<'a, M> {
    mutator: &'a mut M,
    changed: bool,
}

impl<M: Mutator> Parts<'_, M> {
    fn noted<T>(&mut self, new: T, same: impl FnOnce(&T) -> bool) -> T {
        self.changed |= !same(&new);
        new
    }

    fn expr(&mut self, old: &Expr) -> Expr {
        let new = self.mutator.expr(old);
        self.noted(new, |new| new.same(old))
    }

    fn exprs(&mut self, old: &[Expr]) -> Vec<Expr> {
        old.iter().map(|expr| self.expr(expr)).collect()
    }

    fn stmt(&mut self, old: &Stmt) -> Stmt {
        let new = self.mutator.stmt(old);
        self.noted(new, |new| new.same(old))
    }

    fn define_var(&mut self, old: &Var) -> Var {
        let new = self.mutator.define_var(old);
        self.noted(new, |new| new == old)
    }

    fn define_buffer(&mut self, old: &Buffer, owns_data: bool) -> Buffer {
        let new = self.mutator.define_buffer(old, owns_data);
        self.noted(new, |new| new == old)
    }

    fn buffer(&mut self, old: &Buffer) -> Buffer {
        let new = self.mutator.buffer(old);
        self.noted(new, |new| new == old)
    }

    fn range(&mut self, old: &Range) -> Range {
        Range {
            min: self.expr(&old.min),
            extent: self.expr(&old.extent),
        }
    }

    fn region(&mut self, old: &BufferRegion) -> BufferRegion {
        BufferRegion {
            buffer: self.buffer(&old.buffer),
            ranges: old.ranges.iter().map(|range| self.range(range)).collect(),
        }
    }

    fn regions(&mut self, old: &Option<Vec<BufferRegion>>) -> Option<Vec<BufferRegion>> {
        old.as_ref()
            .map(|regions| regions.iter().map(|region| self.region(region)).collect())
    }

    fn block(&mut self, old: &Block) -> Block {
        let predicate = old.predicate.as_ref().map(|predicate| self.expr(predicate));
        let mut iters = Vec::with_capacity(old.iters.len());
        for iter in &old.iters {
            let (value, domain) = (self.expr(&iter.value), self.range(&iter.domain));
            iters.push(BlockIter {
                var: self.define_var(&iter.var),
                kind: iter.kind,
                domain,
                value,
            });
        }
        let allocs = old
            .allocs
            .iter()
            .map(|buffer| self.define_buffer(buffer, true))
            .collect();
        let mut matches = Vec::new();
        for found in &old.matches {
            let source = self.region(&found.source);
            matches.push(MatchBuffer {
                buffer: self.define_buffer(&found.buffer, true),
                source,
            });
        }
        Block {
            name: old.name.clone(),
            iters,
            predicate,
            allocs,
            matches,
            reads: self.regions(&old.reads),
            writes: self.regions(&old.writes),
            annotations: old.annotations.clone(),
            init: old.init.as_ref().map(|init| self.stmt(init)),
            body: self.stmt(&old.body),
        }
    }
}

/// Rewrites the operands of `expr`. If one changes its type, the node is typed afresh, with TVM's promotion.
pub fn mutate_expr_children(mutator: &mut impl Mutator, expr: &Expr) -> Expr {
    let parts = &mut Parts {
        mutator,
        changed: false,
    };
    let kind = match expr.kind() {
        ExprKind::Int(_)
        | ExprKind::Float(_)
        | ExprKind::Str(_)
        | ExprKind::Verbatim(_)
        | ExprKind::Var(_) => {
            return expr.clone();
        }
        ExprKind::Cast(value) => ExprKind::Cast(parts.expr(value)),
        ExprKind::Binary(op, a, b) => ExprKind::Binary(*op, parts.expr(a), parts.expr(b)),
        ExprKind::Not(value) => ExprKind::Not(parts.expr(value)),
        ExprKind::Select(condition, a, b) => {
            ExprKind::Select(parts.expr(condition), parts.expr(a), parts.expr(b))
        }
        ExprKind::Load {
            buffer,
            indices,
            predicate,
        } => ExprKind::Load {
            buffer: parts.buffer(buffer),
            indices: parts.exprs(indices),
            predicate: predicate.as_ref().map(|predicate| parts.expr(predicate)),
        },
        ExprKind::Ramp { base, stride } => ExprKind::Ramp {
            base: parts.expr(base),
            stride: parts.expr(stride),
        },
        ExprKind::Broadcast(value) => ExprKind::Broadcast(parts.expr(value)),
        ExprKind::Shuffle { vectors, indices } => ExprKind::Shuffle {
            vectors: parts.exprs(vectors),
            indices: indices.clone(),
        },
        ExprKind::Let { var, value, body } => ExprKind::Let {
            value: parts.expr(value),
            var: parts.define_var(var),
            body: parts.expr(body),
        },
        ExprKind::Call { callee, args } => ExprKind::Call {
            callee: callee.clone(),
            args: parts.exprs(args),
        },
    };
    if parts.changed {
        rebuild(expr, kind)
    } else {
        expr.clone()
    }
}

/// Goes through the folding constructors, so that substituting a literal leaves no `0 * 4` behind.
fn rebuild(old: &Expr, kind: ExprKind) -> Expr {
    let (dtype, span) = (old.dtype(), old.span());
    let folded = match kind {
        ExprKind::Cast(value) => value.cast(dtype),
        ExprKind::Binary(op, a, b) => Expr::binary(op, a, b),
        ExprKind::Not(value) => !value,
        ExprKind::Select(condition, a, b) => Expr::select(condition, a, b),
        ExprKind::Ramp { base, stride } => Expr::ramp(base, stride, dtype.lanes),
        ExprKind::Broadcast(value) => value.broadcast(dtype.lanes),
        ExprKind::Let { var, value, body } => Expr::let_in(var, value, body),
        ExprKind::Load {
            ref buffer,
            ref indices,
            ..
        } => {
            let dtype = buffer.access_dtype(indices);
            return Expr::spanned(kind, dtype, span);
        }
        kind => return Expr::spanned(kind, dtype, span),
    };
    folded.or_at(span)
}

/// Rewrites the expressions, buffers and statements directly inside `stmt`, in the order that they run.
pub fn mutate_stmt_children(mutator: &mut impl Mutator, stmt: &Stmt) -> Stmt {
    let parts = &mut Parts {
        mutator,
        changed: false,
    };
    let kind = match stmt.kind() {
        StmtKind::Store {
            buffer,
            indices,
            value,
            predicate,
        } => StmtKind::Store {
            value: parts.expr(value),
            buffer: parts.buffer(buffer),
            indices: parts.exprs(indices),
            predicate: predicate.as_ref().map(|predicate| parts.expr(predicate)),
        },
        StmtKind::Seq(items) => {
            let items: Vec<Stmt> = items.iter().map(|item| parts.stmt(item)).collect();
            return if parts.changed {
                Stmt::seq(items)
            } else {
                stmt.clone()
            };
        }
        StmtKind::For(old) => StmtKind::For(Loop {
            min: parts.expr(&old.min),
            extent: parts.expr(&old.extent),
            var: parts.define_var(&old.var),
            kind: old.kind.clone(),
            annotations: old.annotations.clone(),
            body: parts.stmt(&old.body),
        }),
        StmtKind::While { condition, body } => StmtKind::While {
            condition: parts.expr(condition),
            body: parts.stmt(body),
        },
        StmtKind::If {
            condition,
            then,
            otherwise,
        } => StmtKind::If {
            condition: parts.expr(condition),
            then: parts.stmt(then),
            otherwise: otherwise.as_ref().map(|otherwise| parts.stmt(otherwise)),
        },
        StmtKind::Block(block) => StmtKind::Block(parts.block(block)),
        StmtKind::Bind { var, value } => StmtKind::Bind {
            value: parts.expr(value),
            var: parts.define_var(var),
        },
        StmtKind::Allocate {
            buffer,
            annotations,
        } => StmtKind::Allocate {
            buffer: parts.define_buffer(buffer, true),
            annotations: annotations.clone(),
        },
        StmtKind::Declare(buffer) => StmtKind::Declare(parts.define_buffer(buffer, false)),
        StmtKind::Attr {
            node,
            key,
            value,
            body,
        } => StmtKind::Attr {
            node: match node {
                Attr::Expr(expr) => Attr::Expr(parts.expr(expr)),
                Attr::Buffer(buffer) => Attr::Buffer(parts.buffer(buffer)),
                other => other.clone(),
            },
            key: key.clone(),
            value: parts.expr(value),
            body: parts.stmt(body),
        },
        StmtKind::Assert {
            condition,
            error,
            message,
        } => StmtKind::Assert {
            condition: parts.expr(condition),
            error: error.clone(),
            message: message.clone(),
        },
        StmtKind::Evaluate(value) => StmtKind::Evaluate(parts.expr(value)),
        StmtKind::Return(value) => StmtKind::Return(parts.expr(value)),
        StmtKind::Break | StmtKind::Continue => return stmt.clone(),
    };
    if parts.changed {
        stmt.with_kind(kind)
    } else {
        stmt.clone()
    }
}

struct BottomUp<F>(F);

impl<F: FnMut(&Expr) -> Option<Expr>> Mutator for BottomUp<F> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let expr = mutate_expr_children(self, expr);
        (self.0)(&expr).unwrap_or(expr)
    }
}

struct StatementsBottomUp<F>(F);

impl<F: FnMut(&Stmt) -> Option<Stmt>> Mutator for StatementsBottomUp<F> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = mutate_stmt_children(self, stmt);
        (self.0)(&stmt).unwrap_or(stmt)
    }
}

impl Expr {
    /// Offers every part to `replace`, children first. `None` keeps the part.
    pub fn rewrite(&self, replace: impl FnMut(&Expr) -> Option<Expr>) -> Expr {
        BottomUp(replace).expr(self)
    }
}

impl Stmt {
    /// Offers every statement to `replace`, children first. `None` keeps the statement.
    pub fn rewrite(&self, replace: impl FnMut(&Stmt) -> Option<Stmt>) -> Stmt {
        StatementsBottomUp(replace).stmt(self)
    }

    /// Offers every expression to `replace`, children first. The layouts of buffers are left alone.
    pub fn rewrite_exprs(&self, replace: impl FnMut(&Expr) -> Option<Expr>) -> Stmt {
        BottomUp(replace).stmt(self)
    }
}

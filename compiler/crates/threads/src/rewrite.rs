//! Small tools for rewriting statements.

use tirlab_ir::tir::{
    Barrier, Buffer, BufferDecl, Expr, ExprKind, MemoryScope, Mutator, Stmt, StmtKind, Var,
    mutate_stmt_children,
};
use tirlab_ir::{DType, Name};
use tirlab_source::Result;

struct Children<F> {
    rewrite: F,
    outcome: Result<()>,
}

impl<F: FnMut(&Stmt) -> Result<Stmt>> Mutator for Children<F> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        if self.outcome.is_ok() {
            match (self.rewrite)(stmt) {
                Ok(rewritten) => return rewritten,
                Err(error) => self.outcome = Err(error),
            }
        }
        stmt.clone()
    }
}

/// Rewrites the statements directly inside `stmt`, up to the first error.
pub(crate) fn map_children(
    stmt: &Stmt,
    rewrite: impl FnMut(&Stmt) -> Result<Stmt>,
) -> Result<Stmt> {
    let outcome = Ok(());
    let mut children = Children { rewrite, outcome };
    let rewritten = mutate_stmt_children(&mut children, stmt);
    children.outcome.map(|()| rewritten)
}

/// Whether a `break` or `continue` in `stmt` belongs to a loop around it.
pub(crate) fn jumps_out(stmt: &Stmt) -> bool {
    match stmt.kind() {
        StmtKind::Break | StmtKind::Continue => true,
        StmtKind::For(_) | StmtKind::While { .. } => false,
        _ => {
            let mut found = false;
            stmt.for_each_child(|child| found = found || jumps_out(child));
            found
        }
    }
}

/// Whether `stmt` is a loop that a `break` or `continue` cuts short.
pub(crate) fn is_loop_with_jumps(stmt: &Stmt) -> bool {
    match stmt.kind() {
        StmtKind::For(found) => jumps_out(&found.body),
        StmtKind::While { body, .. } => jumps_out(body),
        _ => false,
    }
}

/// Whether `stmt` holds a barrier of a kind that `counts`.
pub(crate) fn has_barrier(stmt: &Stmt, counts: impl Fn(Barrier) -> bool) -> bool {
    stmt.any(&mut |inner| inner.as_barrier().is_some_and(&counts))
}

/// Whether `value` may be copied to each use of a variable that is bound to it.
pub(crate) fn is_inlinable(value: &Expr) -> bool {
    // A chain of bindings that each use the last one twice would otherwise grow exponentially.
    const NODES: usize = 128;
    value.is_pure() && value.size() <= NODES
}

/// The variable that `expr` is, perhaps in a wider type.
pub(crate) fn as_counter(expr: &Expr) -> Option<&Var> {
    match expr.kind() {
        ExprKind::Cast(value) if expr.dtype().bits >= 32 => value.as_var(),
        _ => expr.as_var(),
    }
}

/// A local buffer of one element.
pub(crate) fn register(name: impl Into<Name>, dtype: DType) -> Buffer {
    BufferDecl::new(name, dtype, vec![Expr::i32(1)], MemoryScope::Local).build()
}

/// The index of a [`register`]'s element.
pub(crate) fn first() -> Vec<Expr> {
    vec![Expr::i32(0)]
}

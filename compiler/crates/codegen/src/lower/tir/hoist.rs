//! Moves allocations of symbolic size out of a loop. Each is a call of the runtime, and `wide` takes no loop with one.

use tirlab_ir::tir::{Buffer, Expr, Loop, Stmt, StmtKind};

/// The loop `stmt` with the buffers that are the same in every iteration allocated once, if it has any.
///
/// An iteration then finds what the last one left, so the kernel must write its temporaries before it reads them.
pub(super) fn with_allocations_hoisted(stmt: &Stmt, found: &Loop) -> Option<Stmt> {
    let body = found.body.as_slice();
    let is_hoisted = |stmt: &Stmt| match stmt.kind() {
        StmtKind::Allocate { buffer, .. } => has_one_symbolic_size(buffer, found),
        _ => false,
    };
    if !body.iter().any(is_hoisted) || !is_harmless(&found.extent) {
        return None;
    }
    let (allocations, rest): (Vec<Stmt>, Vec<Stmt>) = body.iter().cloned().partition(is_hoisted);
    let emptied = stmt.with_kind(StmtKind::For(Loop {
        body: Stmt::seq(rest),
        ..found.clone()
    }));
    // A loop that never runs must not trap for a size.
    let runs = found.extent.clone().gt(0);
    let hoisted = Stmt::seq(allocations.into_iter().chain([emptied]));
    Some(Stmt::guarded(runs, hoisted, stmt.span()))
}

fn is_harmless(expr: &Expr) -> bool {
    expr.is_pure() && !expr.may_trap()
}

/// Whether the size of `buffer`, which the loop's body allocates, is symbolic and known before the loop.
fn has_one_symbolic_size(buffer: &Buffer, found: &Loop) -> bool {
    let is_known_before = |extent: &Expr| {
        let binds_its_variable =
            |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Bind { var, .. } if extent.uses(var));
        is_harmless(extent)
            && !extent.uses(&found.var)
            && !found.body.as_slice().iter().any(binds_its_variable)
    };
    let is_dense = buffer.strides.is_empty() && buffer.elem_offset.is_none();
    is_dense && buffer.static_shape().is_none() && buffer.shape.iter().all(is_known_before)
}

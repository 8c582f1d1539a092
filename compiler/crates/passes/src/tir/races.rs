//! Finds parallel loops whose iterations plainly update the same element of a parameter.

use tirlab_ir::tir::{Buffer, Expr, IterKind, Loop, LoopKind, PrimFunc, StmtKind, Var};
use tirlab_ir::{Map, Set};

/// Each such loop, with the parameter. Of the others, the program's word is taken.
pub(super) fn racing_loops(kernel: &PrimFunc) -> Map<Var, Buffer> {
    let mut racing = Map::default();
    kernel.body.walk(&mut |stmt| {
        let found = stmt
            .as_loop()
            .filter(|found| found.kind == LoopKind::Parallel && !found.extent.is_int(1));
        racing.extend(
            found.and_then(|found| Some((found.var.clone(), shared_update(kernel, found)?))),
        );
    });
    racing
}

/// A parameter that is updated at an index which does not follow the loop: a sum over it, or a histogram.
fn shared_update(kernel: &PrimFunc, parallel: &Loop) -> Option<Buffer> {
    let (mut following, mut reduces, mut shared) =
        (Set::from_iter([parallel.var.clone()]), false, None);
    parallel.body.walk(&mut |stmt| match stmt.kind() {
        StmtKind::Bind { var, value } if follows(value, &following) => {
            _ = following.insert(var.clone())
        }
        // Bounds that are read from memory are taken to part the elements, as a sparse matrix's rows do.
        StmtKind::For(inner) if inner.min.vars().iter().any(|var| following.contains(var)) => {
            _ = following.insert(inner.var.clone())
        }
        StmtKind::Block(block) => {
            let moving: Vec<_> = block
                .iters
                .iter()
                .filter(|iter| follows(&iter.value, &following))
                .collect();
            reduces = moving
                .iter()
                .any(|iter| iter.kind == IterKind::Reduce && !iter.domain.extent.is_int(1));
            following.extend(moving.iter().map(|iter| iter.var.clone()));
        }
        _ => {
            let Some((buffer, indices, value)) = stmt.as_store() else {
                return;
            };
            let is_apart = !reduces && indices.iter().any(|index| follows(index, &following));
            let is_update =
                || value.any(&mut |expr| expr.as_load().is_some_and(|(read, _)| read == buffer));
            if !is_apart && kernel.buffers().any(|param| param == buffer) && is_update() {
                shared = Some(buffer.clone());
            }
        }
    });
    shared
}

/// Whether `expr` uses one of `vars`, other than to look up a value that may repeat.
fn follows(expr: &Expr, vars: &Set<Var>) -> bool {
    let mut found = expr.as_var().is_some_and(|var| vars.contains(var));
    if expr.as_load().is_none() {
        expr.kind()
            .for_each_child(|child| found = found || follows(child, vars));
    }
    found
}

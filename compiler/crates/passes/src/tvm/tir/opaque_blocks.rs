//! `LowerOpaqueBlock`, which in TVM also turns the loops that are bound to threads into launches.

use tirlab_ir::tir::{Loop, LoopKind, PrimFunc, Stmt, StmtKind};
use tirlab_ir::{Attr, Module};
use tirlab_source::Result;

use crate::Context;
use crate::gpu::{IMPLIED_BARRIERS, SYNCHRONIZED_SCOPES};
use crate::pass::map_kernels;
use crate::tir::{Style, lower_blocks};

pub(super) fn lower_opaque_blocks(module: &Module, context: &Context) -> Result<Module> {
    let lowered = map_kernels(module, context, |kernel| {
        let body = lower_blocks(kernel, Style::Tvm, context);
        let has_blocks = body.any(&mut |stmt| stmt.as_block().is_some());
        Ok(if has_blocks { body } else { launched(&body) })
    })?;
    let mut result = lowered.clone();
    for ((name, after), (_, before)) in lowered.prim_funcs().zip(module.prim_funcs()) {
        // TVM places the barriers much later. Until then the function says that it still needs them.
        if implies_barriers(before) && !implies_barriers(after) && shares_memory(after) {
            let scopes = SYNCHRONIZED_SCOPES.map(|scope| Attr::from(&*scope));
            let mut kernel = PrimFunc::clone(after);
            kernel.attrs.set(IMPLIED_BARRIERS, Vec::from(scopes));
            result.set(name.clone(), kernel);
        }
    }
    Ok(result)
}

fn as_bound(stmt: &Stmt) -> Option<&Loop> {
    let is_bound = |found: &&Loop| matches!(&found.kind, LoopKind::Thread(it) if !it.is_launched);
    stmt.as_loop().filter(is_bound)
}

/// A launch cannot spell a loop's start or its annotations, so a loop that has those stays bound.
fn launched(body: &Stmt) -> Stmt {
    body.rewrite(|stmt| {
        let found = as_bound(stmt).filter(|it| it.min.is_int(0) && it.annotations.is_empty())?;
        Some(stmt.with_kind(StmtKind::For(Loop {
            kind: LoopKind::launched(found.kind.axis()?.clone()),
            ..found.clone()
        })))
    })
}

fn implies_barriers(kernel: &PrimFunc) -> bool {
    kernel.has_blocks() || kernel.body.any(&mut |stmt| as_bound(stmt).is_some())
}

fn shares_memory(kernel: &PrimFunc) -> bool {
    let stores_shared = |stmt: &Stmt| {
        matches!(stmt.kind(), StmtKind::Store { buffer, .. } | StmtKind::Allocate { buffer, .. }
        if SYNCHRONIZED_SCOPES.contains(&buffer.scope))
    };
    kernel.body.has_threads() && kernel.body.any(&mut |stmt| stores_shared(stmt))
}

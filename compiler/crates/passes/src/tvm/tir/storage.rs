//! `StorageRewrite`: allocations move out of serial loops, and those that are never alive together share storage.

use tirlab_ir::tir::{
    Buffer, Expr, ExprKind, Intrinsic, Loop, LoopKind, Mutator, PrimFunc, Stmt, StmtKind,
    Substitution, Var, mutate_stmt_children,
};
use tirlab_ir::{Map, Set};
use tirlab_source::Result;

use crate::Context;
use crate::tvm::pool::Pool;

/// TVM leaves a buffer of at most this many bits to the registers.
const REGISTER_BITS: usize = 32;

pub(super) fn rewrite_storage(kernel: &PrimFunc, context: &Context) -> Result<Stmt> {
    if kernel.has_blocks() {
        let text = "storage not rewritten: LowerOpaqueBlock must run first";
        context.remark(None, kernel.span, text);
        return Ok(kernel.body.clone());
    }
    // Iterations that may run at once keep their own allocations.
    let body = kernel.body.rewrite(|stmt| {
        let found = stmt.as_loop().filter(|found| !runs_in_order(found))?;
        let body = planned(&found.body)?;
        Some(stmt.with_kind(StmtKind::For(Loop {
            body,
            ..found.clone()
        })))
    });
    Ok(planned(&body).unwrap_or(body))
}

fn runs_in_order(found: &Loop) -> bool {
    matches!(found.kind, LoopKind::Serial | LoopKind::Unrolled)
}

/// An allocation of a constant size, and when it is in use. Times count statements in the order of the text.
struct Lifetime {
    buffer: Buffer,
    elements: usize,
    first: usize,
    last: usize,
}

impl Lifetime {
    /// Threads may still be reading memory that they share, so it is not reused without a barrier.
    fn can_share(&self) -> bool {
        let bits = self.elements.saturating_mul(self.buffer.dtype.bytes() * 8);
        bits > REGISTER_BITS && matches!(&*self.buffer.scope, "global" | "local")
    }
}

#[derive(Default)]
struct Survey {
    clock: usize,
    lifetimes: Vec<Lifetime>,
}

impl Survey {
    /// A buffer is in use for the whole of each statement, beside its allocation, that touches it.
    fn sequence(&mut self, body: &Stmt) {
        let mut own: Map<Var, usize> = Map::default();
        let mut escaped = Vec::new();
        for item in body.as_slice() {
            self.clock += 1;
            let start = self.clock;
            if item.as_loop().is_none_or(runs_in_order) {
                item.for_each_child(|child| self.sequence(child));
            }
            if let StmtKind::Allocate { buffer, .. } = item.kind()
                && let Some(elements) = element_count(buffer)
            {
                own.insert(buffer.data.clone(), self.lifetimes.len());
                self.lifetimes.push(Lifetime {
                    buffer: buffer.clone(),
                    elements,
                    first: usize::MAX,
                    last: 0,
                });
            }
            if own.is_empty() {
                continue;
            }
            for (data, escapes) in uses(item) {
                let Some(&position) = own.get(data) else {
                    continue;
                };
                let lifetime = &mut self.lifetimes[position];
                lifetime.first = lifetime.first.min(start);
                lifetime.last = self.clock;
                if escapes {
                    escaped.push(position);
                }
            }
        }
        for position in escaped {
            self.lifetimes[position].last = self.clock;
        }
    }
}

fn element_count(buffer: &Buffer) -> Option<usize> {
    match buffer.shape[..] {
        [ref extent] if buffer.is_dense() => extent.as_int()?.try_into().ok(),
        _ => None,
    }
}

/// The storage that `stmt` touches, and whether it does so through a pointer that something may keep.
fn uses(stmt: &Stmt) -> Vec<(&Var, bool)> {
    let mut found = Vec::new();
    stmt.walk(&mut |inner| {
        if let StmtKind::Store { buffer, .. } = inner.kind() {
            found.push((&buffer.data, false));
        }
    });
    stmt.walk_exprs(&mut |expr| match (expr.kind(), expr.as_intrinsic()) {
        (ExprKind::Load { buffer, .. }, _) => found.push((&buffer.data, false)),
        (ExprKind::Var(var), _) if var.dtype().is_handle() => found.push((var, true)),
        (_, Some((Intrinsic::AddressOf, [element]))) => {
            found.extend(element.as_load().map(|(buffer, _)| (&buffer.data, true)));
        }
        _ => {}
    });
    found
}

/// The buffers that share each storage, and its size.
fn assign(mut lifetimes: Vec<Lifetime>) -> Vec<(Vec<Buffer>, usize)> {
    lifetimes.sort_by_key(|lifetime| lifetime.first);
    let mut by_end: Vec<usize> = (0..lifetimes.len()).collect();
    by_end.retain(|position| lifetimes[*position].first != usize::MAX);
    by_end.sort_by_key(|position| lifetimes[*position].last);
    let mut ending = by_end.into_iter().peekable();
    let (mut pool, mut homes) = (Pool::default(), Vec::new());
    let mut tenants: Vec<Vec<Buffer>> = Vec::new();
    for lifetime in &lifetimes {
        while let Some(dead) = ending.next_if(|other| lifetimes[*other].last < lifetime.first) {
            if lifetimes[dead].can_share() {
                pool.release(homes[dead]);
            }
        }
        let buffer = &lifetime.buffer;
        let kind = (buffer.dtype, String::from(&*buffer.scope));
        let home = if lifetime.can_share() && lifetime.first != usize::MAX {
            pool.take(kind, lifetime.elements)
        } else {
            pool.add(kind, lifetime.elements)
        };
        homes.push(home);
        tenants.resize(tenants.len().max(home + 1), Vec::new());
        tenants[home].push(buffer.clone());
    }
    let sized = tenants.into_iter().enumerate();
    sized.map(|(home, all)| (all, pool.size(home))).collect()
}

/// `body` with its storages allocated first. `None` if they are already.
fn planned(body: &Stmt) -> Option<Stmt> {
    let mut survey = Survey::default();
    survey.sequence(body);
    let storages = assign(survey.lifetimes);
    let is_alone = |(tenants, _): &(Vec<Buffer>, usize)| tenants.len() == 1;
    let leading = body.as_slice().iter().map_while(|item| match item.kind() {
        StmtKind::Allocate { buffer, .. } => Some(usize::from(element_count(buffer).is_some())),
        StmtKind::Declare(_) => Some(0),
        _ => None,
    });
    if storages.iter().all(is_alone) && leading.sum::<usize>() == storages.len() {
        return None;
    }
    let mut mover = Mover::default();
    let mut views = Substitution::default();
    let mut allocations = Vec::new();
    for (tenants, size) in storages {
        let mut storage = tenants[0].clone();
        if tenants.len() == 1 {
            mover.hoisted.insert(storage.clone());
        } else {
            let mut decl = storage.decl();
            decl.shape = vec![Expr::i64(size as i64).cast(decl.shape[0].dtype())];
            storage = decl.build();
            for tenant in tenants {
                let mut view = tenant.decl();
                view.data = storage.data.clone();
                views.set_buffer(&tenant, view.build());
                mover.viewed.insert(tenant);
            }
        }
        allocations.push(storage);
    }
    let rest = views.stmt(&mover.stmt(body));
    let allocations = allocations.into_iter().map(|storage| {
        let original = mover.originals.remove(&storage);
        original.unwrap_or_else(|| Stmt::allocate(storage.clone(), storage.span))
    });
    Some(Stmt::seq(allocations.chain([rest])))
}

/// Takes out the allocations that move as they are, and turns those that share storage into views.
#[derive(Default)]
struct Mover {
    hoisted: Set<Buffer>,
    viewed: Set<Buffer>,
    originals: Map<Buffer, Stmt>,
}

impl Mutator for Mover {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::Allocate { buffer, .. } if self.hoisted.contains(buffer) => {
                self.originals.insert(buffer.clone(), stmt.clone());
                Stmt::nop()
            }
            StmtKind::Allocate { buffer, .. } if self.viewed.contains(buffer) => {
                stmt.with_kind(StmtKind::Declare(buffer.clone()))
            }
            _ => mutate_stmt_children(self, stmt),
        }
    }
}

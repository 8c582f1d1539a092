//! `StorageRewrite`: allocations move out of serial loops, and those that are never alive together share storage.

use tirlab_arith::Analyzer;
use tirlab_ir::tir::{
    Buffer, Expr, ExprKind, Intrinsic, Loop, LoopKind, Mutator, PrimFunc, Stmt, StmtKind,
    Substitution, Var,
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
    /// The buffers that it can be computed in the place of, by the first statement that uses it.
    sources: Vec<Var>,
    /// When the last statement that uses it starts.
    last_start: usize,
}

impl Lifetime {
    /// Threads may still be reading memory that they share, so it is not reused without a barrier.
    fn can_share(&self) -> bool {
        let bits = self.elements.saturating_mul(self.buffer.dtype.bytes() * 8);
        let is_used = self.first != usize::MAX;
        let memory = self.buffer.scope.split('.').next();
        is_used && bits > REGISTER_BITS && matches!(memory, Some("global" | "local"))
    }

    /// Whether `source`, which is one of its sources, is of its size and ends where it begins.
    fn can_overwrite(&self, source: &Lifetime) -> bool {
        let is_alike = source.elements == self.elements && source.buffer.scope == self.buffer.scope;
        is_alike && source.last_start == self.first && source.buffer.dtype == self.buffer.dtype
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
                    sources: Vec::new(),
                    last_start: 0,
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
                if lifetime.first == usize::MAX {
                    lifetime.first = start;
                    lifetime.sources = overwritable(item, &lifetime.buffer).unwrap_or_default();
                }
                (lifetime.last_start, lifetime.last) = (start, self.clock);
                if escapes {
                    escaped.push(position);
                }
            }
        }
        for position in escaped {
            let lifetime = &mut self.lifetimes[position];
            (lifetime.last_start, lifetime.last) = (usize::MAX, self.clock);
        }
    }
}

fn element_count(buffer: &Buffer) -> Option<usize> {
    match buffer.shape[..] {
        [ref extent] if buffer.is_dense() => extent.as_int()?.try_into().ok(),
        _ => None,
    }
}

/// If `nest` stores each element of `output` at most once, the storage that it reads only at the index of that store.
fn overwritable(nest: &Stmt, output: &Buffer) -> Option<Vec<Var>> {
    let (mut loops, mut body) = (Vec::new(), nest);
    while let Some(found) = body.as_loop() {
        found.min.as_int()?;
        loops.push((&found.var, found.extent.as_int()?));
        body = &found.body;
    }
    let (buffer, [index], _) = body.as_store()? else {
        return None;
    };
    let (mut terms, _) = Analyzer::new().terms(index);
    terms.sort_by_key(|(stride, _)| *stride);
    let mut span = 1;
    for (stride, term) in terms {
        let position = loops
            .iter()
            .position(|(var, _)| term.as_var() == Some(var))?;
        if stride < span {
            return None;
        }
        span = stride.checked_mul(loops.swap_remove(position).1)?;
    }
    if buffer != output || !loops.is_empty() {
        return None;
    }
    let (mut aligned, mut stray) = (Vec::new(), Set::default());
    body.walk_exprs(&mut |expr| match expr.as_load() {
        Some((source, [at]))
            if at == index && source.is_dense() && source.dtype == output.dtype =>
        {
            aligned.push(source.data.clone());
        }
        Some((source, _)) => {
            stray.insert(source.data.clone());
        }
        None => {}
    });
    aligned.retain(|data| !stray.contains(data));
    Some(aligned)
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
    let (mut pool, mut homes) = (Pool::default(), Vec::<usize>::new());
    let mut tenants: Vec<Vec<Buffer>> = Vec::new();
    // The buffers that are in use, and whose storage another may take.
    let mut holders: Map<&Var, usize> = Map::default();
    for (position, lifetime) in lifetimes.iter().enumerate() {
        while let Some(dead) = ending.next_if(|other| lifetimes[*other].last < lifetime.first) {
            if holders.remove(&lifetimes[dead].buffer.data).is_some() {
                pool.release(homes[dead]);
            }
        }
        let buffer = &lifetime.buffer;
        let kind = (buffer.dtype, String::from(&*buffer.scope));
        let mut sources = lifetime.sources.iter().filter_map(|it| holders.get(it));
        let source = sources.find(|source| lifetime.can_overwrite(&lifetimes[**source]));
        let home = match source.copied() {
            _ if !lifetime.can_share() => pool.add(kind, lifetime.elements),
            Some(source) => {
                holders.remove(&lifetimes[source].buffer.data);
                homes[source]
            }
            None => pool.take(kind, lifetime.elements),
        };
        if lifetime.can_share() {
            holders.insert(&buffer.data, position);
        }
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
    let (mut storages, mut views) = (Vec::new(), Substitution::default());
    let mut replacements: Map<Buffer, Stmt> = Map::default();
    for (tenants, size) in assign(survey.lifetimes) {
        let mut storage = tenants[0].clone();
        if element_count(&storage) != Some(size) {
            let mut decl = storage.decl();
            decl.shape = vec![Expr::i64(size as i64).cast(decl.shape[0].dtype())];
            storage = decl.build();
        }
        for tenant in tenants {
            let mut replacement = Stmt::nop();
            if tenant != storage {
                let mut view = tenant.decl();
                view.data = storage.data.clone();
                views.set_buffer(&tenant, view.build());
                replacement = Stmt::new(StmtKind::Declare(tenant.clone()), tenant.span);
            }
            replacements.insert(tenant, replacement);
        }
        storages.push(storage);
    }
    let is_in_place = |item: &&Stmt| {
        matches!(item.kind(), StmtKind::Allocate { buffer, annotations }
            if annotations.is_empty() && replacements.contains_key(buffer))
    };
    let in_place = body.as_slice().iter().take_while(is_in_place).count();
    if in_place == replacements.len() && in_place == storages.len() {
        return None;
    }
    let rest = body.rewrite(|stmt| match stmt.kind() {
        StmtKind::Allocate { buffer, .. } => replacements.get(buffer).cloned(),
        _ => None,
    });
    let allocations = storages
        .iter()
        .map(|it| Stmt::allocate(it.clone(), it.span));
    Some(Stmt::seq(allocations.chain([views.stmt(&rest)])))
}

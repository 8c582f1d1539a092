//! `UnifyThreadBinding` and `InjectVirtualThread`.

use tirlab_arith::Analyzer;
use tirlab_ir::tir::{
    Buffer, Expr, ExprKind, Loop, LoopKind, Mutator, PrimFunc, Stmt, StmtKind, Substitution,
    ThreadAxis, Var, mutate_stmt_children,
};
use tirlab_ir::{DType, Map};
use tirlab_source::{Result, bail};

use super::lanes::distribute;
use crate::Context;
use crate::tir::{
    ScopedMutator, entry_facts, has_aliases, iterations, lane_obstacle, offset_by, stmt_children,
    unroll_obstacle, without_iterators,
};

/// TVM writes out a virtual thread of fewer iterations than this, and makes a loop of a longer one.
const UNROLLED_THREADS: i64 = 16;

fn axis_of(stmt: &Stmt) -> Option<(&ThreadAxis, &Loop)> {
    let found = stmt.as_loop()?;
    Some((found.kind.axis()?, found))
}

/// Why the iterations of `found` may not run in another order, if there is a reason.
fn dependence(kernel: &PrimFunc, found: &Loop, analyzer: &mut Analyzer) -> Option<String> {
    let Some(count) = found
        .extent
        .as_int()
        .and_then(|count| u16::try_from(count).ok())
    else {
        return Some("its extent is not a small constant".to_owned());
    };
    let plain = Loop {
        body: without_iterators(&found.body),
        ..found.clone()
    };
    if plain.body.any(&mut |stmt| {
        stmt.as_block()
            .is_some_and(|block| !block.iters.is_empty() || !block.matches.is_empty())
    }) {
        return Some("LowerInitBlock and LowerMatchBuffer must run first".to_owned());
    }
    plain.body.walk(&mut |stmt| {
        stmt.as_loop()
            .into_iter()
            .for_each(|inner| analyzer.bind_range(&inner.var, &inner.range()))
    });
    lane_obstacle(&plain, count, has_aliases(kernel), analyzer)
}

/// Within one launch, all the loops that are bound to an axis stand for one thread index.
pub(super) fn unify_thread_bindings(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    let mut unifier = Unifier { outcome: Ok(()) };
    let body = unifier.stmt(&kernel.body);
    unifier.outcome.map(|()| body)
}

struct Unifier {
    outcome: Result<()>,
}

impl Mutator for Unifier {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        if axis_of(stmt).is_none() {
            return mutate_stmt_children(self, stmt);
        }
        unify(stmt).unwrap_or_else(|error| {
            self.outcome = Err(error);
            stmt.clone()
        })
    }
}

fn unify(launch: &Stmt) -> Result<Stmt> {
    let (mut axes, mut values, mut bound) =
        (Vec::<Loop>::new(), Substitution::default(), Vec::new());
    launch.walk(&mut |stmt| {
        bound.extend(axis_of(stmt).map(|(axis, found)| (axis, found, stmt.span())))
    });
    for (axis, found, span) in bound {
        let position = axes
            .iter()
            .position(|known| known.kind.axis() == Some(axis))
            .unwrap_or_else(|| {
                let var = found.var.fresh(axis.to_string().replace('.', "_"));
                axes.push(Loop {
                    kind: LoopKind::bound(axis.clone()),
                    ..Loop::new(var, found.extent.clone(), Stmt::nop())
                });
                axes.len() - 1
            });
        let first = &axes[position].extent;
        if !tirlab_arith::equal(first, &found.extent.clone().cast(first.dtype())) {
            bail!(
                span,
                "the loops bound to `{axis}` must have one extent, but have {first} and {}",
                found.extent
            );
        }
        values.set_var(&found.var, &found.min + axes[position].var.expr());
    }
    let body = values.stmt(launch).rewrite(|stmt| {
        let (_, found) = axis_of(stmt)?;
        if found.annotations.is_empty() {
            return Some(found.body.clone());
        }
        // A loop of one iteration keeps the annotations in their place.
        let unit = Loop::new(
            Var::new("var", DType::I32),
            Expr::i32(1),
            found.body.clone(),
        );
        Some(stmt.with_kind(StmtKind::For(Loop {
            annotations: found.annotations.clone(),
            ..unit
        })))
    });
    Ok(axes.into_iter().rev().fold(body, |body, axis| {
        launch.with_kind(StmtKind::For(Loop { body, ..axis }))
    }))
}

pub(super) fn inject_virtual_threads(kernel: &PrimFunc, context: &Context) -> Result<Stmt> {
    Ok(Injector { kernel, context }.stmt(&kernel.body, &mut entry_facts(kernel)))
}

struct Injector<'a> {
    kernel: &'a PrimFunc,
    context: &'a Context<'a>,
}

impl ScopedMutator for Injector<'_> {
    fn expr(&mut self, expr: &Expr, _: &mut Analyzer) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        let stmt = stmt_children(self, stmt, analyzer);
        let Some((_, found)) =
            axis_of(&stmt).filter(|(axis, _)| matches!(axis, ThreadAxis::Virtual(_)))
        else {
            return stmt;
        };
        let serial = Loop {
            kind: LoopKind::Serial,
            ..found.clone()
        };
        let repeat = |part: &Stmt| {
            let repeated = Loop {
                body: part.clone(),
                ..serial.clone()
            };
            let is_short = found
                .extent
                .as_int()
                .is_some_and(|count| count < UNROLLED_THREADS);
            if is_short && unroll_obstacle(&repeated).is_none() {
                return Stmt::seq(iterations(&repeated));
            }
            Substitution::renewing().stmt(&stmt.with_kind(StmtKind::For(repeated)))
        };
        let Some((mut parts, body)) = self.with_own_parts(&stmt, &serial, analyzer) else {
            return stmt.with_kind(StmtKind::For(serial));
        };
        parts.push(distribute(
            &body,
            &|expr| expr.uses(&found.var) || !expr.is_pure(),
            &mut |part| repeat(part),
        ));
        Stmt::seq(parts)
    }
}

impl Injector<'_> {
    /// The allocations that start the body, each with a part for every thread, and the rest, which uses those parts.
    fn with_own_parts(
        &self,
        stmt: &Stmt,
        found: &Loop,
        analyzer: &mut Analyzer,
    ) -> Option<(Vec<Stmt>, Stmt)> {
        if let Some(reason) = dependence(self.kernel, found, analyzer) {
            self.context.remark(
                None,
                stmt.span(),
                format!("`{}` became a serial loop: {reason}", found.var.name()),
            );
            return None;
        }
        let (mut allocations, mut rest) = (Vec::new(), found.body.as_slice());
        let mut parts = Parts {
            thread: (found.var.expr() - &found.min),
            buffers: Map::default(),
        };
        while let [first, others @ ..] = rest
            && let StmtKind::Allocate {
                buffer,
                annotations,
            } = first.kind()
            && is_only_indexed(buffer, &found.body)
        {
            let mut decl = buffer.decl();
            decl.shape[0] = &decl.shape[0] * found.extent.clone().cast(decl.shape[0].dtype());
            let whole = decl.build();
            parts.buffers.insert(buffer.clone(), whole.clone());
            allocations.push(first.with_kind(StmtKind::Allocate {
                buffer: whole,
                annotations: annotations.clone(),
            }));
            rest = others;
        }
        Some((allocations, parts.stmt(&Stmt::seq(rest.iter().cloned()))))
    }
}

/// Whether a buffer is flat, of a constant size, and never reached through its pointer.
fn is_only_indexed(buffer: &Buffer, body: &Stmt) -> bool {
    let is_viewed = body.any(
        &mut |stmt| matches!(stmt.kind(), StmtKind::Declare(view) if view.data == buffer.data),
    );
    buffer.rank() == 1
        && buffer.is_dense()
        && buffer.static_shape().is_some()
        && !is_viewed
        && !body.uses(&buffer.data)
}

/// Sends each access to the part of its buffer that belongs to `thread`.
struct Parts {
    thread: Expr,
    buffers: Map<Buffer, Buffer>,
}

impl Parts {
    fn shift(&self, old: &Buffer, indices: &mut [Expr]) {
        if let [index] = indices
            && self.buffers.contains_key(old)
        {
            let start = (&self.thread * &old.shape[0]).cast(index.dtype().element());
            *index = offset_by(index.clone(), &start);
        }
    }
}

impl Mutator for Parts {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let new = tirlab_ir::tir::mutate_expr_children(self, expr);
        let (Some((old, _)), mut kind) = (expr.as_load(), new.kind().clone()) else {
            return new;
        };
        if let ExprKind::Load { indices, .. } = &mut kind {
            self.shift(old, indices);
        }
        Expr::spanned(kind, new.dtype(), new.span())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let new = mutate_stmt_children(self, stmt);
        let StmtKind::Store { buffer: old, .. } = stmt.kind() else {
            return new;
        };
        let mut kind = new.kind().clone();
        if let StmtKind::Store { indices, .. } = &mut kind {
            self.shift(old, indices);
        }
        new.with_kind(kind)
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }
}

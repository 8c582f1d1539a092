//! `LowerLaneReduction`: a reduction along a contiguous axis, with one partial result in each vector lane.

use crate::Context;
use tirlab_ir::tir::{
    BinaryOp, Block, Buffer, BufferDecl, Expr, IterKind, Loop, LoopKind, Mutator, PrimFunc,
};
use tirlab_ir::tir::{Stmt, StmtKind, Substitution, Var};
use tirlab_source::{Result, Span};

/// The annotation of a reduce loop that asks for this many partial results, a power of two.
pub(super) const LANES_KEY: &str = "tirlab.reduce_lanes";

/// Rewrites each annotated loop around a sum, maximum or minimum, and leaves any other loop alone.
///
/// It is `rfactor` and `vectorize` in one step, with a tree in place of the serial loop over the lanes.
pub(super) fn lower_lane_reductions(kernel: &PrimFunc, context: &Context) -> Result<Stmt> {
    Ok(kernel
        .body
        .rewrite(|stmt| lower(stmt.as_loop()?, stmt.span(), context)))
}

fn lower(found: &Loop, span: Span, context: &Context) -> Option<Stmt> {
    let lanes = found
        .annotations
        .get(LANES_KEY)?
        .as_int()
        .filter(|n| (4..=64).contains(n) && n.count_ones() == 1)?;
    let block = found
        .body
        .as_block()
        .filter(|block| block.allocs.is_empty() && block.matches.is_empty())?;
    let mut bindings: Substitution = block
        .iters
        .iter()
        .map(|iter| (&iter.var, iter.value.clone()))
        .collect();
    let update = bindings.stmt(&block.body);
    let (output, indices, value) = update.as_store()?;
    let result = output.at(indices);
    let (op, a, b) = value.as_update()?;
    let term = [(a, b), (b, a)]
        .into_iter()
        .find(|(partial, _)| **partial == result)?
        .1;
    let identity = identity(op, value)?;
    let guard = block.predicate.clone().unwrap_or_else(|| Expr::bool(true));
    let reads_output = term.any(&mut |expr| {
        expr.as_load()
            .is_some_and(|(buffer, _)| buffer.data == output.data)
    });
    let (moving, still): (Vec<_>, Vec<_>) = block
        .iters
        .iter()
        .partition(|iter| iter.value.uses(&found.var));
    if reads_output || !found.min.is_int(0) || guard.uses(&found.var) {
        return None;
    }
    if result.uses(&found.var) || moving.iter().any(|iter| iter.kind != IterKind::Reduce) {
        return None;
    }

    let index = |value: i64| Expr::int(value, found.var.dtype());
    let local = |name: &str, size: i64| {
        BufferDecl::new(
            format!("{}_{name}", block.name),
            value.dtype(),
            vec![index(size)],
            "local",
        )
        .build()
    };
    // Each width has a buffer of its own, so that no store changes a part of a register.
    let (partial, quad, total) = (local("lanes", lanes), local("quad", 4), local("total", 1));
    let fill = |buffer: &Buffer, count: i64, element: &dyn Fn(Expr) -> Expr| {
        let store = |lane: Expr| Stmt::store(buffer, vec![lane.clone()], element(lane), span);
        let lane = Var::new("lane", found.var.dtype());
        let mut each = Loop::new(lane.clone(), index(count), store(lane.expr()));
        each.kind = LoopKind::Vectorized;
        if count == 1 {
            store(index(0))
        } else {
            Stmt::new(StmtKind::For(each), span)
        }
    };
    let join = |a: Expr, b: Expr| value.updated(op, a, b);
    // Takes in whole vectors of `width`, from the one numbered `first`. Counted so, each is plainly in bounds.
    let take = |buffer: &Buffer, width: i64, first: Expr| {
        let step = found.var.fresh(found.var.name().clone());
        let at = |lane: Expr| term.substitute(&found.var, &(step.expr() * width + lane));
        let body = fill(buffer, width, &|lane| {
            join(buffer.at([lane.clone()]), at(lane))
        });
        let mut steps = Loop::new(step.clone(), &found.extent / width - &first, body);
        steps.min = first.cast(step.dtype());
        if width == 1 && steps.extent.as_int().is_none() {
            // Less than a quad is left. Only a guard shows later passes that a symbolic end is kept to.
            steps.extent = index(3);
            steps.body = Stmt::guarded(step.expr().lt(&found.extent), steps.body, span);
        }
        if steps.extent.is_int(0) {
            Stmt::nop()
        } else {
            Stmt::new(StmtKind::For(steps), span)
        }
    };
    let rest = |buffer: &Buffer, width: i64, taken: i64| match taken / width {
        1 => Stmt::nop(),
        ratio => take(buffer, width, &found.extent / taken * ratio),
    };
    let mut body = vec![
        fill(&partial, lanes, &|_| identity.clone()),
        take(&partial, lanes, index(0)),
    ];
    let register = lanes.min(context.machine.lanes()).max(4);
    for half in (register.ilog2()..lanes.ilog2())
        .rev()
        .map(|level| 1 << level)
    {
        body.push(fill(&partial, half, &|lane| {
            join(partial.at([lane.clone()]), partial.at([lane + half]))
        }));
    }
    let quarters = |lane: Expr| {
        (0..register)
            .step_by(4)
            .map(|first| partial.at([&lane + first]))
            .reduce(join)
    };
    let [a, b, c, d] = [0, 1, 2, 3].map(|lane| quad.at([index(lane)]));
    body.extend([
        rest(&partial, register, lanes),
        fill(&quad, 4, &|lane| {
            quarters(lane).unwrap_or_else(|| identity.clone())
        }),
        rest(&quad, 4, register),
        Stmt::store(&total, vec![index(0)], join(join(a, b), join(c, d)), span),
        rest(&total, 1, 4),
    ]);

    // The loop may be one of several that reduce, and an empty one never reaches the init.
    let mut first = Substitution::from_iter([(&found.var, index(0))]);
    let starts = moving
        .iter()
        .chain(&still)
        .filter(|iter| iter.kind == IterKind::Reduce);
    let starts = Expr::all(starts.map(|iter| first.expr(&iter.value).equals(&iter.domain.min)));
    if let Some(init) = &block.init {
        body.push(Stmt::guarded(
            tirlab_arith::simplify(&starts),
            first.stmt(&bindings.stmt(init)),
            span,
        ));
    }
    body.push(Stmt::store(
        output,
        indices.to_vec(),
        join(result, total.at([index(0)])),
        span,
    ));
    let mut lowered = Block::new(block.name.clone(), Vec::new(), Stmt::seq(body));
    lowered.allocs = vec![partial, quad, total];
    lowered.predicate =
        Some(guard.and(found.extent.clone().gt(0))).filter(|guard| !guard.is_int(1));
    Some(Stmt::new(StmtKind::Block(lowered), span))
}

fn identity(op: BinaryOp, value: &Expr) -> Option<Expr> {
    let dtype = value.dtype();
    match op {
        // A sum of half floats rounds so coarsely that its order decides the answer.
        BinaryOp::Add if dtype.is_float() && dtype.bits == 16 => None,
        BinaryOp::Add => Some(Expr::int(0, dtype)),
        BinaryOp::Max if dtype.is_float() => Some(Expr::float(f64::NEG_INFINITY, dtype)),
        BinaryOp::Min if dtype.is_float() => Some(Expr::float(f64::INFINITY, dtype)),
        BinaryOp::Max => Some(Expr::lowest(dtype)),
        BinaryOp::Min => Some(Expr::highest(dtype)),
        _ => None,
    }
}

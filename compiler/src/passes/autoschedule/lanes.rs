//! `LowerLaneReduction`: a reduction along a contiguous axis, with one partial result in each vector lane.

use crate::ir::tir::{BinaryOp, Block, BufferDecl, Expr, ExprKind, IterKind, Loop, LoopKind, Mutator, PrimFunc};
use crate::ir::tir::{Stmt, StmtKind, Substitution, Var};
use crate::passes::Context;
use crate::source::{Result, Span};

/// The annotation of a reduce loop that asks for this many partial results, a power of two.
pub(super) const LANES_KEY: &str = "tirlab.reduce_lanes";

/// Rewrites each annotated loop around a sum, maximum or minimum, and leaves any other loop alone.
///
/// It is `rfactor` and `vectorize` in one step, with a tree in place of the serial loop over the lanes.
pub(super) fn lower_lane_reductions(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    Ok(kernel.body.rewrite(|stmt| lower(stmt.as_loop()?, stmt.span())))
}

fn lower(found: &Loop, span: Span) -> Option<Stmt> {
    let lanes = found.annotations.get(LANES_KEY)?.as_int().filter(|n| (2..=64).contains(n) && n.count_ones() == 1)?;
    let block = found.body.as_block().filter(|block| block.allocs.is_empty() && block.matches.is_empty())?;
    let mut bindings: Substitution = block.iters.iter().map(|iter| (&iter.var, iter.value.clone())).collect();
    let update = bindings.stmt(&block.body);
    let (output, indices, value) = update.as_store()?;
    let result = output.at(indices);
    let ExprKind::Binary(op, a, b) = value.kind() else { return None };
    let term = [(a, b), (b, a)].into_iter().find(|(partial, _)| **partial == result)?.1;
    let identity = identity(*op, value)?;
    let guard = block.predicate.clone().unwrap_or_else(|| Expr::bool(true));
    let reads_output = term.any(&mut |expr| expr.as_load().is_some_and(|(buffer, _)| buffer.data == output.data));
    let (moving, still): (Vec<_>, Vec<_>) = block.iters.iter().partition(|iter| iter.value.uses(&found.var));
    if reads_output || !found.min.is_int(0) || guard.uses(&found.var) {
        return None;
    }
    if result.uses(&found.var) || moving.iter().any(|iter| iter.kind != IterKind::Reduce) {
        return None;
    }

    let index = |value: i64| Expr::int(value, found.var.dtype());
    let partial = BufferDecl::new(format!("{}_lanes", block.name), value.dtype(), vec![index(lanes)], "local").build();
    let across = |count: i64, body: &dyn Fn(Expr) -> Stmt| {
        let lane = Var::new("lane", found.var.dtype());
        let mut each = Loop::new(lane.clone(), index(count), body(lane.expr()));
        each.kind = LoopKind::Vectorized;
        if count == 1 { body(index(0)) } else { Stmt::new(StmtKind::For(each), span) }
    };
    let combine = |lane: Expr, other: Expr| {
        Stmt::store(&partial, vec![lane.clone()], Expr::binary(*op, partial.at([lane]), other), span)
    };
    let step = found.var.fresh(found.var.name().clone());
    let whole = &found.extent / lanes;
    let accumulate = |lane: Expr, position: Expr| combine(lane, term.substitute(&found.var, &position));
    let steps = across(lanes, &|lane| accumulate(lane.clone(), step.expr() * lanes + lane));
    let mut body = vec![
        across(lanes, &|lane| Stmt::store(&partial, vec![lane], identity.clone(), span)),
        Stmt::serial(step, whole.clone(), steps, span),
    ];
    let rest = &found.extent % lanes;
    if let Some(count) = rest.as_int().filter(|count| *count >= 4) {
        body.push(across(count / 4 * 4, &|lane| accumulate(lane.clone(), &whole * lanes + lane)));
    }
    for half in (0..lanes.ilog2()).rev().map(|level| 1 << level) {
        body.push(across(half, &|lane| combine(lane.clone(), partial.at([lane + half]))));
    }
    let left = if rest.as_int().is_some() { rest % 4 } else { rest };
    if !left.is_int(0) {
        let last = Var::new("rest", found.var.dtype());
        let one = accumulate(index(0), &found.extent - &left + last.expr());
        body.push(Stmt::serial(last, left, one, span));
    }

    // The loop may be one of several that reduce, and an empty one never reaches the init.
    let mut first = Substitution::from_iter([(&found.var, index(0))]);
    let starts = moving.iter().chain(&still).filter(|iter| iter.kind == IterKind::Reduce);
    let starts = Expr::all(starts.map(|iter| first.expr(&iter.value).equals(&iter.domain.min)));
    if let Some(init) = &block.init {
        body.push(Stmt::guarded(crate::arith::simplify(&starts), first.stmt(&bindings.stmt(init)), span));
    }
    body.push(Stmt::store(output, indices.to_vec(), Expr::binary(*op, result, partial.at([index(0)])), span));
    let mut lowered = Block::new(block.name.clone(), Vec::new(), Stmt::seq(body));
    lowered.allocs.push(partial);
    lowered.predicate = Some(guard.and(found.extent.clone().gt(0))).filter(|guard| !guard.is_int(1));
    Some(Stmt::new(StmtKind::Block(lowered), span))
}

fn identity(op: BinaryOp, value: &Expr) -> Option<Expr> {
    let dtype = value.dtype();
    match op {
        BinaryOp::Add => Some(Expr::int(0, dtype)),
        BinaryOp::Max if dtype.is_float() => Some(Expr::float(f64::NEG_INFINITY, dtype)),
        BinaryOp::Min if dtype.is_float() => Some(Expr::float(f64::INFINITY, dtype)),
        BinaryOp::Max => Some(Expr::lowest(dtype)),
        BinaryOp::Min => Some(Expr::highest(dtype)),
        _ => None,
    }
}

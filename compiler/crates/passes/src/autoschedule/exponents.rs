//! `CapExponents`: writes softmax's `exp(x - max(x))` as `exp(min(0, x - max(x)))`, which has cheaper code.

use crate::Context;
use crate::fuse::{Stage, is_left_as_written, stages};
use tirlab_ir::tir::{BinaryOp, Expr, Intrinsic, PrimFunc, Stmt, StmtKind};
use tirlab_source::Result;

pub(super) fn cap_exponents(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    let has_exp = kernel.body.any(&mut |stmt| {
        stmt.as_store()
            .is_some_and(|(_, _, value)| value.any(&mut |expr| exponent(expr).is_some()))
    });
    let Some(stages) = (has_exp && !is_left_as_written(kernel))
        .then(|| stages(kernel))
        .flatten()
    else {
        return Ok(kernel.body.clone());
    };
    Ok(kernel.body.rewrite(|stmt| {
        let mut block = stmt
            .as_block()
            .filter(|block| block.body.as_store().is_some())?
            .clone();
        let capped = block.body.rewrite_exprs(|expr| {
            let power = exponent(expr).filter(|power| is_less_its_maximum(power, &stages))?;
            let capped = Expr::binary(
                BinaryOp::Min,
                Expr::float(0.0, power.dtype()),
                power.clone(),
            );
            Some(Expr::intrinsic(Intrinsic::Exp, vec![capped]))
        });
        (!capped.same(&block.body)).then(|| {
            block.body = capped;
            stmt.with_kind(StmtKind::Block(block))
        })
    }))
}

fn exponent(expr: &Expr) -> Option<&Expr> {
    let (Intrinsic::Exp, [power]) = expr.as_intrinsic()? else {
        return None;
    };
    Some(power)
}

/// Whether `power` is `x[i, j] - m[i]`, and a stage made `m[i]` the greatest of all `x[i, …]`.
fn is_less_its_maximum(power: &Expr, stages: &[Stage]) -> bool {
    // Written out as operators, the difference is a stage of its own.
    let stored = power
        .as_load()
        .and_then(|(buffer, _)| stages.iter().find(|stage| stage.output.buffer == *buffer));
    let power = stored
        .filter(|stage| !stage.is_reduction())
        .map_or(power, |stage| &stage.value);
    let loads = power
        .as_binary(BinaryOp::Sub)
        .and_then(|(x, most)| x.as_load().zip(most.as_load()));
    let Some(((x, at), (most, row))) = loads else {
        return false;
    };
    let Some(stage) = stages.iter().find(|stage| stage.output.buffer == *most) else {
        return false;
    };
    let [read] = &stage.reads[..] else {
        return false;
    };
    let is_same_row = |axis| match (read.dimension_of(axis), stage.output.dimension_of(axis)) {
        (Some(of_x), Some(of_most)) => at[of_x] == row[of_most],
        _ => false,
    };
    let buffers = stage
        .value
        .as_update()
        .filter(|(op, ..)| *op == BinaryOp::Max)
        .and_then(|(_, a, b)| Some([a.as_load()?.0, b.as_load()?.0]));
    buffers.is_some_and(|buffers| buffers.contains(&x) && buffers.contains(&most))
        && read.buffer == *x
        && stage.is_one_to_one(read)
        && stage.spatial_axes().all(is_same_row)
}

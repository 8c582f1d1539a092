//! Reductions and running totals.

use super::math::in_floats;
use super::prelude::*;
use crate::onnx::loops::{Count, Iteration};

pub(super) fn define(t: &mut Table) {
    for (name, relax) in [("ReduceMax", "max"), ("ReduceMin", "min")] {
        t.one(name, move |n| reduce(n, relax, &n.input(0)?));
    }
    t.one("ReduceMean", mean);
    for (name, relax) in [("ReduceSum", "sum"), ("ReduceProd", "prod")] {
        t.composite(name, move |n| reduce(n, relax, &n.input(0)?));
    }
    t.composite("ReduceL1", |n| {
        reduce(n, "sum", &op!(n, "abs", n.input(0)?))
    });
    t.composite("ReduceSumSquare", |n| sum_of_squares(n, &n.input(0)?));
    t.composite("ReduceL2", |n| {
        in_floats(n, &n.input(0)?, |x| {
            Ok(op!(n, "sqrt", sum_of_squares(n, x)?))
        })
    });
    t.composite("ReduceLogSum", |n| {
        in_floats(n, &n.input(0)?, |x| Ok(op!(n, "log", reduce(n, "sum", x)?)))
    });
    t.composite("ReduceLogSumExp", |n| {
        in_floats(n, &n.input(0)?, |x| log_sum_exp(n, x))
    });
    t.one("ArgMax", |n| place_of_extreme(n, "argmax"));
    t.one("ArgMin", |n| place_of_extreme(n, "argmin"));
    t.composite("CumSum", |n| running(n, "cumsum"));
    t.composite("CumProd", |n| running(n, "cumprod"));
    t.composite("LogCumSumExp", running_log_sum_exp);
}

fn reduced_axes(n: &Node) -> Result<Attr> {
    let is_empty = n.has(1) && n.shape(1)? == [Expr::i64(0)];
    let mut axes = Vec::new();
    if !is_empty {
        axes = n.ints_or_input("axes", 1)?.unwrap_or_default();
    }
    if axes.is_empty() && !n.flag("noop_with_empty_axes", false) {
        return Ok(Attr::None);
    }
    Ok(Attr::ints(axes))
}

fn reduce(n: &Node, name: &str, x: &Atom) -> Result<Atom> {
    Ok(op!(n, name, x; axis = reduced_axes(n)?, keepdims = n.flag("keepdims", true)))
}

fn mean(n: &Node) -> Result<Atom> {
    let (x, dtype) = (n.input(0)?, n.dtype(0)?);
    if dtype.is_float() || dtype.bits == 64 {
        return reduce(n, "mean", &x);
    }
    // The mean fits its type even where the sum does not.
    n.cast(&reduce(n, "mean", &n.cast(&x, DType::I64)?)?, dtype)
}

fn sum_of_squares(n: &Node, x: &Atom) -> Result<Atom> {
    reduce(n, "sum", &op!(n, "square", x))
}

fn log_sum_exp(n: &Node, x: &Atom) -> Result<Atom> {
    let peak = op!(n, "max", x; axis = reduced_axes(n)?, keepdims = true);
    let peak = op!(
        n,
        "where",
        op!(n, "isfinite", peak),
        peak,
        n.number(0.0, x)?
    );
    let total = reduce(n, "sum", &op!(n, "exp", op!(n, "subtract", x, peak)))?;
    let log = op!(n, "log", total);
    Ok(op!(n, "add", log, n.reshape(&peak, n.type_of(&log)?.0)?))
}

fn place_of_extreme(n: &Node, name: &str) -> Result<Atom> {
    let (x, axis, keepdims) = (n.input(0)?, n.axis(0)?, n.flag("keepdims", true));
    let first = |x: Atom| Ok(op!(n, name, x; axis = axis as i64, keepdims = keepdims));
    if !n.flag("select_last_index", false) {
        return first(x);
    }
    let from_end = first(op!(n, "flip", x; axis = axis as i64))?;
    Ok(op!(
        n,
        "subtract",
        n.size_tensor(&n.shape(0)?[axis] - 1)?,
        from_end
    ))
}

fn running(n: &Node, name: &str) -> Result<Atom> {
    let axis = n.constant_int(1)?;
    let turned = |x: Atom| {
        if !n.flag("reverse", false) {
            return Ok(x);
        }
        Ok(op!(n, "flip", x; axis = axis))
    };
    turned(op!(n, name, turned(n.input(0)?)?; axis = axis, exclusive = n.flag("exclusive", false)))
}

fn running_log_sum_exp(n: &Node) -> Result<Atom> {
    let (x, axis, mut shape) = (n.input(0)?, n.axis(0)?, n.shape(0)?);
    let (rank, count) = (shape.len(), Count::Exactly(shape.remove(axis)));
    let nothing = op!(
        n,
        "full",
        Atom::Shape(shape),
        n.number(f64::NEG_INFINITY, &x)?
    );
    let outputs = n.repeat(count, &[nothing], &mut |step,
                                                     states|
     -> Result<Iteration> {
        let total = op!(n, "log_add_exp", states[0], n.pick(&x, axis, step.clone())?);
        Ok(Iteration::of(vec![total.clone()], vec![total]))
    })?;
    n.permute(&outputs[1], (1..=axis).chain([0]).chain(axis + 1..rank))
}

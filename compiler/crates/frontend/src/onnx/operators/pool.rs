//! Pooling.

use super::normalize::lp_norm;
use super::prelude::*;
use super::window::Window;

pub(super) fn define(t: &mut Table) {
    t.many("MaxPool", max_pool);
    t.one("AveragePool", average_pool);
    t.composite("LpPool", |n| {
        lp_norm(n, &n.input(0)?, |powers| sum_pool(n, powers))
    });
    t.one("GlobalAveragePool", |n| match n.shape(0)?.len() {
        4 => Ok(op!(n, "nn.adaptive_avg_pool2d", n.input(0)?; output_size = vec![1i64, 1])),
        _ => globally(n, "mean", n.input(0)?),
    });
    t.one("GlobalMaxPool", |n| globally(n, "max", n.input(0)?));
    t.composite("GlobalLpPool", |n| {
        lp_norm(n, &n.input(0)?, |powers| globally(n, "sum", powers))
    });
    t.one("MaxUnpool", unpool);
}

fn pool(n: &Node, kind: &str, window: &Window, x: Atom) -> Result<Atom> {
    let attrs = window
        .attrs()
        .with("ceil_mode", n.flag("ceil_mode", false))
        .with("count_include_pad", n.flag("count_include_pad", false))
        .with("pool_size", window.taps.clone());
    n.emit(&format!("nn.{kind}_pool{}d", window.rank), vec![x], attrs)
}

fn max_pool(n: &Node) -> Result<Vec<Atom>> {
    let (x, dtype, mut window) = (n.input(0)?, n.dtype(0)?, Window::of_pool(n)?);
    let lowest = match dtype.integer_range() {
        Some((least, _)) => Scalar::Int(least as i64),
        None => Scalar::Float(f64::NEG_INFINITY),
    };
    let padded = window.pad_as_asked(n, &x, &Tensor::scalar(dtype, lowest).into())?;
    let maxima = pool(n, "max", &window, padded.clone())?;
    if !n.wants(1) {
        return Ok(vec![maxima]);
    }
    if padded != x {
        return Err(n.unsupported("indices, `auto_pad`, strides and symbolic sizes"));
    }
    let attrs = window
        .attrs()
        .with("pool_size", window.taps)
        .with("column_major", n.flag("storage_order", false));
    let indices = n.emit("_max_pool_indices", vec![x, maxima.clone()], attrs)?;
    Ok(vec![maxima, indices])
}

fn average_pool(n: &Node) -> Result<Atom> {
    let (x, mut window) = (n.input(0)?, Window::of_pool(n)?);
    let padded = window.pad_as_asked(n, &x, &n.number(0.0, &x)?)?;
    if padded == x || n.flag("count_include_pad", false) {
        return pool(n, "avg", &window, padded);
    }
    // The zeros that were added count in the mean. A mean of ones tells how much of each window they are.
    let means = pool(n, "avg", &window, n.widen(&padded)?)?;
    let mut shape = n.shape(0)?;
    shape[..2].fill(Expr::i64(1));
    let ones = op!(n, "full", Atom::Shape(shape), n.number(1.0, &means)?);
    let ones = window.pad_as_asked(n, &ones, &n.number(0.0, &means)?)?;
    let shares = pool(n, "avg", &window, ones)?;
    n.cast(&op!(n, "divide", means, shares), n.dtype(0)?)
}

/// The mean times the number of taps is the sum, once the padding covers every window.
fn sum_pool(n: &Node, x: Atom) -> Result<Atom> {
    let mut window = Window::of_pool(n)?;
    let x = window.pad_as_asked(n, &x, &n.number(0.0, &x)?)?;
    let mut places = Vec::new();
    if n.flag("ceil_mode", false) {
        places = n.type_of(&pool(n, "max", &window, x.clone())?)?.0;
        for (after, stride) in window.pads[window.rank..].iter_mut().zip(&window.strides) {
            *after += stride - 1;
        }
    }
    let attrs = window
        .attrs()
        .with("pool_size", window.taps.clone())
        .with("count_include_pad", true);
    let mut means = n.emit(&format!("nn.avg_pool{}d", window.rank), vec![x], attrs)?;
    // A last window that starts in the padding is dropped.
    for (axis, count) in places.into_iter().enumerate().skip(2) {
        means = n.slice(&means, axis, Expr::i64(0), count)?;
    }
    n.scaled(
        &means,
        window.taps.iter().map(|taps| *taps as f64).product(),
    )
}

fn globally(n: &Node, name: &str, x: Atom) -> Result<Atom> {
    Ok(op!(n, name, x; axis = axes(2..n.shape(0)?.len()), keepdims = true))
}

fn unpool(n: &Node) -> Result<Atom> {
    let (x, mut shape) = (n.input(0)?, n.shape_of_rank(0, 3)?);
    let window = Window::stated(n, shape.len() - 2, Vec::new())?;
    for (axis, size) in shape[2..].iter_mut().enumerate() {
        let padding = window.pads[axis] + window.pads[axis + window.rank];
        *size = (&*size - 1) * window.strides[axis] + (window.taps[axis] - padding);
    }
    if n.has(2) {
        shape = n.sizes(2)?;
    }
    let zeros = n.zeros(vec![Expr::product(shape.clone())], n.dtype(0)?)?;
    let (places, values) = (op!(n, "flatten", n.input(1)?), op!(n, "flatten", x));
    n.reshape(&op!(n, "scatter_elements", zeros, places, values), shape)
}

//! Pooling.

use super::normalize::lp_norm;
use super::prelude::*;
use super::window::Window;

pub(super) fn define(t: &mut Table) {
    t.many("MaxPool", |n| {
        let maxima = pool(n, "max", n.input(0)?)?;
        if !n.wants(1) {
            return Ok(vec![maxima]);
        }
        let indices = indices_of_maxima(n, &maxima)?;
        Ok(vec![maxima, indices])
    });
    t.one("AveragePool", |n| pool(n, "avg", n.input(0)?));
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

fn pool(n: &Node, kind: &str, x: Atom) -> Result<Atom> {
    let window = Window::of_pool(n)?;
    let attrs = window
        .attrs()
        .with("ceil_mode", n.flag("ceil_mode", false))
        .with("count_include_pad", n.flag("count_include_pad", false))
        .with("pool_size", window.taps);
    n.emit(&format!("nn.{kind}_pool{}d", window.rank), vec![x], attrs)
}

/// The mean times the number of taps is the sum, once the padding covers every window.
fn sum_pool(n: &Node, x: Atom) -> Result<Atom> {
    let mut window = Window::of_pool(n)?;
    if n.flag("ceil_mode", false) {
        let (places, sizes) = (n.type_of(&pool(n, "max", x.clone())?)?.0, n.shape(0)?);
        for axis in 0..window.rank {
            let end = (&places[axis + 2] - 1) * window.strides[axis] + window.reach(axis);
            let Some(needed) = (end - &sizes[axis + 2] - window.pads[axis]).as_int() else {
                return Err(n.unsupported("`ceil_mode` and symbolic sizes"));
            };
            window.pads[axis + window.rank] = needed.max(0);
        }
    }
    let attrs = window
        .attrs()
        .with("pool_size", window.taps.clone())
        .with("count_include_pad", true);
    let mean = n.emit(&format!("nn.avg_pool{}d", window.rank), vec![x], attrs)?;
    n.scaled(&mean, window.taps.iter().map(|taps| *taps as f64).product())
}

fn globally(n: &Node, name: &str, x: Atom) -> Result<Atom> {
    Ok(op!(n, name, x; axis = axes(2..n.shape(0)?.len()), keepdims = true))
}

fn indices_of_maxima(n: &Node, maxima: &Atom) -> Result<Atom> {
    let window = Window::of_pool(n)?;
    let attrs = window.attrs().with("pool_size", window.taps);
    let attrs = attrs.with("column_major", n.flag("storage_order", false));
    n.emit(
        "_max_pool_indices",
        vec![n.input(0)?, maxima.clone()],
        attrs,
    )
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

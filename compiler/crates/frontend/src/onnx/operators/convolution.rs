//! Convolutions. Those of 16-bit floats keep their operands, and sum in float32.

use super::activation::swish;
use super::linear::accumulating;
use super::prelude::*;
use super::window::{LARGEST, Window, list, same_padding};

pub(super) fn define(t: &mut Table) {
    t.one("Conv", |n| {
        n.cast(&with_bias(n, convolve(n)?)?, n.dtype(0)?)
    });
    t.one("ConvTranspose", |n| {
        n.cast(&with_bias(n, convolve_transposed(n)?)?, n.dtype(0)?)
    });
    t.composite_many("CausalConvWithState", causal_convolution);
    t.composite("Col2Im", columns_to_image);
}

/// Adds input 2, which has one value for each channel.
pub(super) fn with_bias(n: &Node, y: Atom) -> Result<Atom> {
    let Some(bias) = n.optional(2)? else {
        return Ok(y);
    };
    Ok(op!(
        n,
        "add",
        y,
        n.along(&n.widen(&bias)?, 1, n.shape(0)?.len())?
    ))
}

/// Convolves input 0 with input 1, in their accumulator's type.
pub(super) fn convolve(n: &Node) -> Result<Atom> {
    let (x, weight, mut window) = (n.input(0)?, n.input(1)?, Window::of_weight(n)?);
    let x = window.pad_as_asked(n, &x, &n.number(0.0, &x)?)?;
    let attrs = accumulating(
        n,
        &x,
        &weight,
        window.attrs().with("groups", n.int("group", 1)),
    )?;
    n.emit(&format!("nn.conv{}d", window.rank), vec![x, weight], attrs)
}

fn convolve_transposed(n: &Node) -> Result<Atom> {
    let (x, weight, mut window) = (n.input(0)?, n.input(1)?, Window::of_weight(n)?);
    let rank = window.rank;
    let extra = list(n, "output_padding", vec![0; rank], rank, 0)?;
    let beyond = fit_to_output_shape(n, &mut window, &extra)?;
    let attrs = window
        .attrs()
        .with("groups", n.int("group", 1))
        .with("output_padding", extra);
    let attrs = accumulating(n, &x, &weight, attrs)?;
    let y = n.emit(&format!("nn.conv{rank}d_transpose"), vec![x, weight], attrs)?;
    if beyond.iter().all(|cells| *cells == 0) {
        return Ok(y);
    }
    let widths = [0, 0]
        .into_iter()
        .chain(beyond)
        .flat_map(|after| [0, after]);
    Ok(op!(n, "nn.pad", y; pad_width = Attr::ints(widths)))
}

/// Sets the padding that `output_shape` or `auto_pad` implies. Gives, for each axis, the cells of that
/// shape that lie beyond the last window.
fn fit_to_output_shape(n: &Node, window: &mut Window, extra: &[i64]) -> Result<Vec<i64>> {
    let (same, mut beyond) = (same_padding(n)?, vec![0; window.rank]);
    let mut wanted = None;
    if n.attribute("output_shape").is_some() {
        wanted = Some(list(n, "output_shape", Vec::new(), window.rank, 0)?);
    } else if same.is_none() {
        return Ok(beyond);
    }
    for (axis, size) in n.shape(0)?[2..].iter().enumerate() {
        let overhang = window.reach(axis) + extra[axis] - window.strides[axis];
        let total = match &wanted {
            Some(wanted) => size * window.strides[axis] + (overhang - wanted[axis]),
            None => Expr::i64(overhang),
        };
        let Some(total) = total
            .as_int()
            .filter(|total| (-LARGEST..LARGEST).contains(total))
        else {
            return Err(n.unsupported("an `output_shape` and symbolic sizes"));
        };
        window.share(axis, total.max(0), same == Some(true));
        beyond[axis] = (-total).max(0);
    }
    Ok(beyond)
}

fn causal_convolution(n: &Node) -> Result<Vec<Atom>> {
    let (x, weight, dilation) = (n.input(0)?, n.input(1)?, n.positive("dilation", 1)?);
    let ([batch, channels, length], [_, _, taps]) = (n.dims(&x)?, n.dims(&weight)?);
    let groups = channels
        .as_int()
        .ok_or_else(|| n.unsupported("a symbolic number of channels"))?;
    let history = (taps - 1) * dilation;
    let past = match n.optional(3)? {
        Some(past) => n.with_size(&past, 2, &history)?,
        None => n.zeros(vec![batch, channels, history.clone()], n.dtype(0)?)?,
    };
    let whole = n.concat(vec![past, x], 2)?;
    let mut y = with_bias(
        n,
        op!(n, "nn.conv1d", whole, weight; dilation = dilation, groups = groups),
    )?;
    if n.choice(
        "activation",
        &[("none", false), ("silu", true), ("swish", true)],
    )? {
        y = swish(n, &y, 1.0)?;
    }
    Ok(vec![
        y,
        n.slice(&whole, 2, length.clone(), length + history)?,
    ])
}

/// Adds each element of each block into its place in the padded image, and then drops the padding.
fn columns_to_image(n: &Node) -> Result<Atom> {
    let (x, image, block) = (
        n.input(0)?,
        n.constant(1)?.to_i64s(),
        n.constant(2)?.to_i64s(),
    );
    let rank = image.len();
    if rank == 0
        || 2 * rank > tirlab_source::limits::RANK
        || image.iter().any(|size| !(0..LARGEST).contains(size))
    {
        return Err(n.error("needs an image shape of 1 to 32 sizes below 2³⁰"));
    }
    let (window, [batch, rows, columns]) = (Window::stated(n, rank, block)?, n.dims(&x)?);
    let padded: Vec<i64> = (0..rank)
        .map(|axis| image[axis] + window.pads[axis] + window.pads[axis + rank])
        .collect();
    // Its axes are the taps and then the blocks' places.
    let mut cells = n.size_tensor(Expr::i64(0))?;
    for (axis, size) in padded.iter().enumerate() {
        let blocks = (size - window.reach(axis)).div_euclid(window.strides[axis]) + 1;
        let offsets = |count: i64, step: i64, at: usize| {
            n.along(
                &n.scaled(&n.arange(&Expr::i64(count))?, step as f64)?,
                at,
                2 * rank,
            )
        };
        let tap = offsets(window.taps[axis], window.dilations[axis], axis)?;
        let place = offsets(blocks, window.strides[axis], axis + rank)?;
        cells = op!(
            n,
            "add",
            n.scaled(&cells, *size as f64)?,
            op!(n, "add", tap, place)
        );
    }
    let product = |sizes: &[i64]| Expr::product(sizes.iter().copied().map(Expr::i64));
    let (taps, count) = (product(&window.taps), Expr::product(n.type_of(&cells)?.0));
    let leading = vec![batch, rows / &taps];
    let with_leading = |sizes: Vec<Expr>| [leading.clone(), sizes].concat();
    let updates = n.reshape(&x, with_leading(vec![taps * columns]))?;
    let cells = op!(
        n,
        "broadcast_to",
        n.reshape(&cells, vec![count.clone()])?,
        Atom::Shape(with_leading(vec![count]))
    );
    let zeros = n.zeros(with_leading(vec![product(&padded)]), n.dtype(0)?)?;
    let sums = op!(n, "scatter_elements", zeros, cells, updates; axis = 2, reduction = "add");
    let mut y = n.reshape(
        &sums,
        with_leading(padded.iter().copied().map(Expr::i64).collect()),
    )?;
    for (axis, (size, before)) in image.iter().zip(&window.pads).enumerate() {
        y = n.slice(&y, axis + 2, Expr::i64(*before), Expr::i64(before + size))?;
    }
    Ok(y)
}

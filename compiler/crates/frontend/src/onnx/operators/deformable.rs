//! `DeformConv`: every tap is sampled at its own offset, and a pointwise convolution weighs the samples.

use super::prelude::*;
use super::window::Window;

// The positions of the inputs after the data and the weight.
const OFFSETS: usize = 2;
const BIAS: usize = 3;
const MASK: usize = 4;

pub(super) fn define(t: &mut Table) {
    t.composite("DeformConv", convolve);
}

fn convolve(n: &Node) -> Result<Atom> {
    let window = Window::of_weight(n)?;
    if window.rank != 2 {
        return Err(n.unsupported(format_args!("{} spatial axes", window.rank)));
    }
    let [batch, channels, height, width] = n.dims(&n.input(0)?)?;
    let [_, _, rows, columns] = n.dims(&n.input(OFFSETS)?)?;
    let (groups, taps) = (
        n.positive("offset_group", 1)?,
        window.taps[0] * window.taps[1],
    );
    // The channels that share their offsets are sampled as one image.
    let images = &batch * groups;
    let x = vec![images.clone(), &channels / groups, height, width];
    let x = n.reshape(&n.input(0)?, x)?;
    let planes = |count: i64| {
        vec![
            images.clone(),
            Expr::i64(count),
            &rows * taps,
            columns.clone(),
        ]
    };
    let grid = vec![
        n.reshape(&coordinates(n, &window, &images, 1)?, planes(1))?,
        n.reshape(&coordinates(n, &window, &images, 0)?, planes(1))?,
    ];
    let mut samples = op!(n, "image.grid_sample", x, n.concat(grid, 1)?; align_corners = false);
    if let Some(mask) = n.optional(MASK)? {
        samples = op!(n, "multiply", samples, n.reshape(&mask, planes(1))?);
    }
    let samples = n.reshape(&samples, vec![batch, channels * taps, rows, columns])?;
    let [filters, depth, _, _] = n.dims(&n.input(1)?)?;
    let weight = vec![filters, depth * taps, Expr::i64(1), Expr::i64(1)];
    let weight = n.reshape(&n.input(1)?, weight)?;
    let y = op!(n, "nn.conv2d", samples, weight; groups = n.int("group", 1));
    match n.optional(BIAS)? {
        Some(bias) => Ok(op!(n, "add", y, n.along(&bias, 1, 4)?)),
        None => Ok(y),
    }
}

/// Where each tap falls along one spatial axis, from -1 to 1. The axes are the image, the tap and the result's place.
fn coordinates(n: &Node, window: &Window, images: &Expr, axis: usize) -> Result<Atom> {
    let (places, size) = (n.shape(OFFSETS)?.split_off(2), n.shape(0)?.remove(axis + 2));
    let taps = [window.taps[0], window.taps[1], 2].map(Expr::i64);
    let shape = [vec![images.clone()], taps.to_vec(), places.clone()].concat();
    let offsets = n.reshape(&n.input(OFFSETS)?, shape)?;
    let offsets = n.pick(&offsets, 3, Expr::i64(axis as i64))?;
    let steps = |count: &Expr, step: i64, at: usize| {
        n.along(&n.scaled(&n.arange(count)?, step as f64)?, at, 5)
    };
    let tap = steps(&taps[axis], window.dilations[axis], axis + 1)?;
    let place = steps(&places[axis], window.strides[axis], axis + 3)?;
    let dtype = n.dtype(0)?;
    let cells = op!(
        n,
        "add",
        offsets,
        n.cast(&op!(n, "add", tap, place), dtype)?
    );
    let centres = n.with_number("add", &cells, 0.5 - window.pads[axis] as f64)?;
    let shares = op!(n, "divide", centres, n.cast(&n.size_tensor(size)?, dtype)?);
    n.with_number("subtract", &n.scaled(&shares, 2.0)?, 1.0)
}

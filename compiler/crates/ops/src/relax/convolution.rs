//! Convolution and its transpose, over one to three spatial axes, in any layout.

use super::layout::{Layout, standard};
use super::prelude::*;
use super::window::{Window, taps_at};

macro_rules! signature {
    ($extra:literal, $data:literal, $kernel:literal) => {
        concat!(
            "data, weight; strides=1, padding=0, ",
            $extra,
            "dilation=1, groups=1, data_layout='",
            $data,
            "', kernel_layout='",
            $kernel,
            "', out_layout=None, out_dtype=None"
        )
    };
}

pub(super) fn define(t: &mut Table) {
    t.family("Convolution");
    for (rank, name, signature) in [
        (1, "nn.conv1d", signature!("", "NCW", "OIW")),
        (2, "nn.conv2d", signature!("", "NCHW", "OIHW")),
        (3, "nn.conv3d", signature!("", "NCDHW", "OIDHW")),
    ] {
        t.kernel(
            name,
            signature,
            "Cross-correlation with `weight`, summed over the channels of each group.",
            move |c| convolve(c, rank),
        );
    }
    for (rank, name, signature) in [
        (
            1,
            "nn.conv1d_transpose",
            signature!("output_padding=0, ", "NCW", "IOW"),
        ),
        (
            2,
            "nn.conv2d_transpose",
            signature!("output_padding=0, ", "NCHW", "IOHW"),
        ),
        (
            3,
            "nn.conv3d_transpose",
            signature!("output_padding=0, ", "NCDHW", "IODHW"),
        ),
    ] {
        t.kernel(
            name,
            signature,
            "The gradient of a convolution with respect to its data.",
            move |c| convolve_transposed(c, rank),
        );
    }
}

fn result_dtype(c: &Context, x: &Array, weight: &Array) -> Result<DType> {
    if c.is_set("out_dtype") {
        c.dtype("out_dtype", x.dtype)
    } else {
        c.common_dtype(&[x, weight])
    }
}

fn per_group(c: &Context, channels: &Expr, groups: i64, what: &str) -> Result<Expr> {
    c.require((channels % groups).equals(0), || {
        format!("cannot share {channels} {what} channels among {groups} groups")
    })?;
    Ok(channels / groups)
}

fn convolve(c: &Context, rank: usize) -> Result<Array> {
    let (layout, kernel) = (
        Layout::of(c, "data_layout", &standard("NC", rank))?,
        Layout::of(c, "kernel_layout", &standard("OI", rank))?,
    );
    let result = Layout::of_result(c, "data_layout", &standard("NC", rank))?;
    let ((x, sizes), (weight, filter)) = (layout.operand(c, 0)?, kernel.operand(c, 1)?);
    let (dtype, groups) = (result_dtype(c, x, weight)?, c.positive("groups")?);
    c.equal(
        &sizes[1],
        &(&filter[1] * groups),
        "as many channels in the data as the weight takes in all groups",
    )?;
    let outputs_per_group = per_group(c, &filter[0], groups, "output")?;
    let windows = Window::all(c, &filter[2..])?;
    let mut shape = vec![sizes[0].clone(), filter[0].clone()];
    for (window, size) in windows.iter().zip(&sizes[2..]) {
        shape.push(window.places(c, size, false)?);
    }
    let widths: Vec<_> = windows
        .iter()
        .map(|window| (Expr::i64(window.before), Expr::i64(window.after)))
        .collect();
    let padded = layout.pad(c, x, &widths, Expr::i64(0))?;
    // The channel is the innermost reduction if it is the data's innermost axis.
    let channel_at = if c.text("data_layout")?.ends_with(['C', 'c']) {
        rank
    } else {
        0
    };
    let over = inserted(&filter[2..], channel_at, filter[1].clone());
    Ok(c.reduce(
        c.stem(),
        (&result.shape(c, &shape)?, dtype),
        Reducer::Sum,
        &over,
        |i, r| {
            let (i, taps) = (result.standard(i), spliced(r, channel_at, &[]));
            let within = if filter[1].is_int(1) {
                Expr::i64(0)
            } else {
                r[channel_at].clone()
            };
            let channel = if groups == 1 {
                r[channel_at].clone()
            } else {
                &i[1] / &outputs_per_group * &filter[1] + within
            };
            let element = padded.at(&layout.indices(&taps_at(
                &windows,
                [i[0].clone(), channel],
                &i[2..],
                &taps,
            )));
            element.cast(dtype)
                * weight
                    .at(&kernel
                        .indices(&[&[i[1].clone(), r[channel_at].clone()], &taps[..]].concat()))
                    .cast(dtype)
        },
    ))
}

/// Spreads the data out by its strides, and convolves that with the mirrored weight.
fn convolve_transposed(c: &Context, rank: usize) -> Result<Array> {
    let (layout, kernel) = (
        Layout::of(c, "data_layout", &standard("NC", rank))?,
        Layout::of(c, "kernel_layout", &standard("IO", rank))?,
    );
    let result = Layout::of_result(c, "data_layout", &standard("NC", rank))?;
    let ((x, sizes), (weight, filter)) = (layout.operand(c, 0)?, kernel.operand(c, 1)?);
    let (dtype, groups) = (result_dtype(c, x, weight)?, c.positive("groups")?);
    c.equal(
        &sizes[1],
        &filter[0],
        "as many channels in the data as the weight takes",
    )?;
    let inputs_per_group = per_group(c, &filter[0], groups, "input")?;
    let windows = Window::all(c, &filter[2..])?;
    let (mut shape, mut spread_shape) = (
        vec![sizes[0].clone(), &filter[1] * groups],
        sizes[..2].to_vec(),
    );
    for ((window, size), extra) in
        windows
            .iter()
            .zip(&sizes[2..])
            .zip(c.per_axis("output_padding", rank, 0)?)
    {
        let limit = window.stride.max(window.dilation);
        ensure!(
            c,
            extra < limit,
            "needs an `output_padding` below the stride or the dilation, got {extra} and {limit}"
        );
        let places =
            (size - 1) * window.stride + window.reach() + (extra - window.before - window.after);
        spread_shape.push(&places + window.reach() - 1);
        shape.push(places);
    }
    let spread = c.stage("data_spread", &spread_shape, x.dtype, |i| {
        let (mut indices, mut inside) = (i[..2].to_vec(), Vec::new());
        for ((window, size), i) in windows.iter().zip(&sizes[2..]).zip(&i[2..]) {
            let offset = i + (Expr::i64(window.before + 1) - window.reach());
            inside.extend([
                offset.clone().ge(0),
                offset.clone().lt(size * window.stride),
                (&offset % window.stride).equals(0),
            ]);
            indices.push(offset / window.stride);
        }
        Expr::if_then_else(
            Expr::all(inside),
            x.at(&layout.indices(&indices)),
            Expr::int(0, x.dtype),
        )
    });
    let over = inserted(&filter[2..], 0, inputs_per_group.clone());
    Ok(c.reduce(
        c.stem(),
        (&result.shape(c, &shape)?, dtype),
        Reducer::Sum,
        &over,
        |i, r| {
            let i = result.standard(i);
            let (group, output) = if groups == 1 {
                (Expr::i64(0), i[1].clone())
            } else {
                (&i[1] / &filter[1], &i[1] % &filter[1])
            };
            let channel = group * &inputs_per_group + &r[0];
            let (mut at, mut mirrored) =
                (vec![i[0].clone(), channel.clone()], vec![channel, output]);
            for ((window, place), tap) in windows.iter().zip(&i[2..]).zip(&r[1..]) {
                at.push(place + tap * window.dilation);
                mirrored.push(&window.taps - 1 - tap);
            }
            spread.at(&at).cast(dtype) * weight.at(&kernel.indices(&mirrored)).cast(dtype)
        },
    ))
}

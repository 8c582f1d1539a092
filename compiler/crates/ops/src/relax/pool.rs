//! Pooling over one to three spatial axes, in any layout.

use super::layout::{Layout, standard};
use super::prelude::*;
use super::reduce::wide;
use super::window::{Window, taps_at};

macro_rules! signature {
    ($count_padding:literal, $layout:literal) => {
        concat!(
            "data; pool_size=1, strides=1, padding=0, dilation=1, ceil_mode=False, count_include_pad=",
            $count_padding,
            ", layout='",
            $layout,
            "', out_layout=None"
        )
    };
}

pub(super) fn define(t: &mut Table) {
    t.family("Pooling");
    for (rank, name, signature) in [
        (1, "nn.max_pool1d", signature!("False", "NCW")),
        (2, "nn.max_pool2d", signature!("False", "NCHW")),
        (3, "nn.max_pool3d", signature!("False", "NCDHW")),
    ] {
        t.kernel(
            name,
            signature,
            "The greatest element of each window.",
            move |c| pool(c, rank, Reducer::Max),
        );
    }
    t.kernel(
        "_max_pool_indices",
        "data, maxima; pool_size, strides, padding, dilation, column_major",
        "Where in the flattened data each window's maximum is.",
        indices_of_maxima,
    );
    for (rank, name, signature) in [
        (1, "nn.avg_pool1d", signature!("True", "NCW")),
        (2, "nn.avg_pool2d", signature!("False", "NCHW")),
        (3, "nn.avg_pool3d", signature!("True", "NCDHW")),
    ] {
        t.kernel(name, signature, "The mean of each window.", move |c| {
            pool(c, rank, Reducer::Sum)
        });
    }
    for (rank, name, signature) in [
        (
            1,
            "nn.adaptive_avg_pool1d",
            "data; output_size=None, layout='NCW', out_layout=None",
        ),
        (
            2,
            "nn.adaptive_avg_pool2d",
            "data; output_size=None, layout='NCHW', out_layout=None",
        ),
        (
            3,
            "nn.adaptive_avg_pool3d",
            "data; output_size=None, layout='NCDHW', out_layout=None",
        ),
    ] {
        t.kernel(
            name,
            signature,
            "The means of `output_size` windows that cover each axis.",
            move |c| adaptive(c, rank),
        );
    }
}

/// For each window, the flat index in the data of the first element that equals its maximum.
fn indices_of_maxima(c: &Context) -> Result<Array> {
    let x = c.tensor(0)?;
    ensure!(c, x.rank() > 2, "needs spatial axes, got {}", x.ty());
    let (maxima, sizes) = (c.ranked(1, x.rank())?, &x.shape[2..]);
    let taps: Vec<_> = c
        .per_axis("pool_size", sizes.len(), 1)?
        .into_iter()
        .map(Expr::i64)
        .collect();
    let (windows, is_column_major) = (Window::all(c, &taps)?, c.flag("column_major")?);
    let first = c.reduce(
        "T_first",
        (&maxima.shape, DType::I64),
        Reducer::Min,
        &taps,
        |i, r| {
            let mut at = taps_at(&windows, [i[0].clone(), i[1].clone()], &i[2..], r);
            let mut inside = Expr::bool(true);
            for ((at, window), size) in at[2..].iter_mut().zip(&windows).zip(sizes) {
                *at = &*at - window.before;
                inside = inside.and(at.clone().ge(0)).and(at.clone().lt(size));
            }
            let mut is_maximum = x.at(&at).equals(maxima.at(i));
            if x.dtype.is_float() {
                is_maximum = is_maximum.or(x.at(&at).apply(Intrinsic::IsNan));
            }
            let found = Expr::if_then_else(inside, is_maximum, Expr::bool(false));
            Expr::select(found, ravel(&at, &x.shape), Expr::highest(DType::I64))
        },
    );
    if !is_column_major {
        return Ok(first);
    }
    Ok(c.compute(&first.shape, DType::I64, |i| {
        let (mut at, mut shape) = (unravel(&first.at(i), &x.shape), x.shape.clone());
        at[2..].reverse();
        shape[2..].reverse();
        ravel(&at, &shape)
    }))
}

fn layouts(c: &Context, rank: usize) -> Result<(Layout, Layout)> {
    Ok((
        Layout::of(c, "layout", &standard("NC", rank))?,
        Layout::of_result(c, "layout", &standard("NC", rank))?,
    ))
}

fn average(total: Expr, count: Expr) -> Expr {
    let dtype = total.dtype();
    if dtype.is_float() {
        total / count.cast(dtype)
    } else {
        total.trunc_div(count)
    }
}

fn pool(c: &Context, rank: usize, reducer: Reducer) -> Result<Array> {
    let (layout, result) = layouts(c, rank)?;
    let (x, sizes) = layout.operand(c, 0)?;
    let taps: Vec<_> = c
        .per_axis("pool_size", rank, 1)?
        .into_iter()
        .map(Expr::i64)
        .collect();
    let (windows, ceil_mode) = (Window::all(c, &taps)?, c.flag("ceil_mode")?);
    let (mut shape, mut widths) = (sizes[..2].to_vec(), Vec::new());
    for (window, size) in windows.iter().zip(&sizes[2..]) {
        let places = window.places(c, size, ceil_mode)?;
        let needed = (&places - 1) * window.stride + window.reach() - size - window.before;
        let most = window.after + if ceil_mode { window.stride - 1 } else { 0 };
        widths.push((
            Expr::i64(window.before),
            Expr::i64(needed.as_int().map_or(most, |needed| needed.max(0))),
        ));
        shape.push(places);
    }
    let (shape, padded) = (
        result.shape(c, &shape)?,
        layout.pad(c, x, &widths, reducer.identity(x.dtype))?,
    );
    let (name, dtype) = if reducer == Reducer::Max {
        ("pool_max", x.dtype)
    } else {
        ("pool_sum", wide(x.dtype))
    };
    let reduced = c.reduce(
        name,
        (&shape, dtype),
        c.by_nan_rule(reducer, dtype),
        &taps,
        |i, r| {
            let i = result.standard(i);
            padded.at(&layout.indices(&taps_at(&windows, [i[0].clone(), i[1].clone()], &i[2..], r)))
        },
    );
    if reducer == Reducer::Max {
        return Ok(reduced);
    }
    let count_padding = c.flag("count_include_pad")?;
    Ok(c.stage("pool_avg", &shape, x.dtype, |i| {
        let place = result.standard(i);
        let counts = windows
            .iter()
            .zip(&sizes[2..])
            .zip(&place[2..])
            .zip(&widths)
            .map(|(((window, size), place), (_, after))| {
                // The taps from `first` up to `end` fall on the part of the padded axis that counts.
                let (low, slack) = if count_padding {
                    (0, window.after)
                } else {
                    (window.before, 0)
                };
                let taps_below =
                    |bound: Expr| (bound - place * window.stride).ceil_div(window.dilation);
                let first = if low == 0 {
                    Expr::i64(0)
                } else {
                    taps_below(Expr::i64(low)).max(0)
                };
                let is_whole = after.as_int().is_some_and(|after| after <= slack);
                let end = if is_whole {
                    window.taps.clone()
                } else {
                    taps_below(size + (window.before + slack)).min(&window.taps)
                };
                (end - first).max(1)
            });
        average(reduced.at(i), Expr::product(counts))
    }))
}

fn adaptive(c: &Context, rank: usize) -> Result<Array> {
    let (layout, result) = layouts(c, rank)?;
    let (x, sizes) = layout.operand(c, 0)?;
    let counts = match c.is_set("output_size") {
        true => c
            .per_axis("output_size", rank, 1)?
            .into_iter()
            .map(Expr::i64)
            .collect(),
        false => sizes[2..].to_vec(),
    };
    let shape = result.shape(c, &[&sizes[..2], &counts].concat())?;
    // The start and length of the window at `place`, and a length that none exceeds.
    let window = |axis: usize, place: &Expr| {
        let (size, count) = (&sizes[axis + 2], &counts[axis]);
        let width = simplified(size / count);
        if size == count {
            return (place.clone(), Expr::i64(1), Expr::i64(1));
        } else if (size % count).is_int(0) {
            return (
                if count.is_int(1) {
                    Expr::i64(0)
                } else {
                    place * &width
                },
                width.clone(),
                width,
            );
        }
        let start = place * size / count;
        (
            start.clone(),
            ((place + 1) * size).ceil_div(count) - start,
            width + 2,
        )
    };
    let longest: Vec<_> = (0..rank)
        .map(|axis| window(axis, &Expr::i64(0)).2)
        .collect();
    let total = c.reduce(
        "adaptive_pool_sum",
        (&shape, wide(x.dtype)),
        Reducer::Sum,
        &longest,
        |i, r| {
            let (mut at, mut inside) = (result.standard(i), Vec::new());
            for (axis, tap) in r.iter().enumerate() {
                let (start, length, longest) = window(axis, &at[axis + 2]);
                inside.extend((length != longest).then(|| tap.clone().lt(length)));
                at[axis + 2] = start + tap;
            }
            Expr::if_then_else(
                Expr::all(inside),
                x.at(&layout.indices(&at)),
                Expr::int(0, x.dtype),
            )
        },
    );
    Ok(c.stage("adaptive_pool_avg", &shape, x.dtype, |i| {
        let place = result.standard(i);
        average(
            total.at(i),
            Expr::product((0..rank).map(|axis| window(axis, &place[axis + 2]).1)).max(1),
        )
    }))
}

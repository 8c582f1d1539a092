//! Slicing and padding.

use super::manipulate::placed;
use super::prelude::*;

/// Exporters write "to the end" as a huge bound, and no symbolic size is taken to be larger than this one.
const FAR: i64 = i32::MAX as i64;

pub(super) fn define(t: &mut Table) {
    t.family("Slicing and padding");
    t.kernel(
        "strided_slice",
        "x, axes: tuple, begin: tuple, end: tuple, strides: tuple=None; assume_inbound=False",
        "`x[begin:end:strides]` on each of `axes`, as in Python.",
        strided_slice,
    );
    t.expansion(
        "dynamic_strided_slice",
        "x, begin, end, strides",
        "A slice whose bounds are tensors with one value for each axis.",
        |c, b| {
            let sizes = b.call(
                "_slice_sizes",
                &[&c.arg(0), &c.arg(1), &c.arg(2), &c.arg(3)],
            )?;
            let shape = Atom::Shape(b.bind_sizes(&sizes, c.tensor(0)?.rank())?);
            b.call("_slice_from", &[&c.arg(0), &c.arg(1), &c.arg(3), &shape])
        },
    );
    t.kernel(
        "_slice_sizes",
        "x, begin, end, strides",
        "The shape of a slice.",
        |c| {
            let (x, bounds) = (
                c.tensor(0)?,
                [c.integers(1)?, c.integers(2)?, c.integers(3)?],
            );
            let rank = [Expr::i64(x.rank() as i64)];
            bounds.iter().try_for_each(|bound| {
                c.equal_shapes(&bound.shape, &rank, "one bound for each axis")
            })?;
            let sizes = c.allocate("sizes", &rank, DType::I64);
            c.block("sizes", &[], |_| {
                Stmt::seq(x.shape.iter().zip(0..).flat_map(|(size, axis)| {
                    let [begin, end, step] =
                        bounds.map(|bound| bound.at(&[Expr::i64(axis)]).cast(DType::I64));
                    let distance = clamped(&end, &step, size) - clamped(&begin, &step, size);
                    let count = Expr::select(
                        step.clone().gt(0),
                        (&distance - 1) / &step,
                        (&distance + 1) / &step,
                    ) + 1;
                    [
                        c.assert(step.differs(0), "needs strides that are not 0".into()),
                        c.store(&sizes, &[Expr::i64(axis)], count.max(0)),
                    ]
                }))
            });
            Ok(sizes)
        },
    );
    t.kernel(
        "_slice_from",
        "x, begin, strides, shape",
        "A slice of a known shape.",
        |c| {
            let (x, bounds) = (c.tensor(0)?, [c.ranked(1, 1)?, c.ranked(2, 1)?]);
            c.ranked(0, c.shape(3)?.len())?;
            Ok(c.compute(&c.shape(3)?, x.dtype, |i| {
                let indices = x.shape.iter().zip(i).zip(0..).map(|((size, i), axis)| {
                    let [begin, step] =
                        bounds.map(|bound| bound.at(&[Expr::i64(axis)]).cast(DType::I64));
                    clamped(&begin, &step, size) + i * step
                });
                x.at(&indices.collect::<Vec<_>>())
            }))
        },
    );
    t.kernel(
        "slice_scatter",
        "input_tensor, src, start, end, step; axis=0",
        "A copy with `src` in place of a slice.",
        |c| {
            let (x, source, step) = (c.tensor(0)?, c.tensor(1)?, c.size(4)?);
            let axis = c.axis("axis", x.rank())?;
            c.require(step.clone().gt(0), || {
                format!("needs a positive step, got {step}")
            })?;
            let (start, end) = (
                clamped(&c.size(2)?, &step, &x.shape[axis]),
                clamped(&c.size(3)?, &step, &x.shape[axis]),
            );
            c.equal_shapes(
                &source.shape,
                &replaced(&x.shape, axis, steps(&end - &start, &step)),
                "`src` in the shape of the slice",
            )?;
            Ok(c.compute(&x.shape, c.common_dtype(&[x, source])?, |i| {
                let offset = &i[axis] - &start;
                let inside = offset
                    .clone()
                    .ge(0)
                    .and(i[axis].clone().lt(end))
                    .and((&offset % &step).equals(0));
                Expr::if_then_else(
                    inside,
                    source.at(&replaced(i, axis, offset / step)),
                    x.at(i),
                )
            }))
        },
    );
    t.kernel(
        "nn.pad",
        "data; pad_width, pad_mode='constant', pad_value=0.0",
        "Pads each axis before and after, with a constant or by `reflect`, `replicate` or `circular`.",
        pad,
    );
}

pub(super) fn least(a: Expr, b: Expr) -> Expr {
    match decide(&a.clone().le(&b)) {
        Some(true) => a,
        Some(false) => b,
        None => a.min(b),
    }
}

fn greatest(a: Expr, b: Expr) -> Expr {
    match decide(&a.clone().ge(&b)) {
        Some(true) => a,
        Some(false) => b,
        None => a.max(b),
    }
}

/// How many positive steps start within `distance`.
pub(super) fn steps(distance: Expr, step: &Expr) -> Expr {
    greatest(simplified((distance - 1) / step + 1), Expr::i64(0))
}

/// A bound of a slice: wrapped if it is negative, then moved to just around the axis.
fn clamped(bound: &Expr, step: &Expr, size: &Expr) -> Expr {
    let low = Expr::select(step.clone().lt(0), Expr::i64(-1), Expr::i64(0));
    let high = simplified(size + &low);
    if !(bound.is_pure() && step.is_pure()) {
        return Expr::select(bound.clone().lt(0), bound + size, bound.clone())
            .max(low)
            .min(high);
    }
    match (
        bound.as_int().filter(|_| size.as_int().is_none()),
        decide(&bound.clone().lt(0)),
    ) {
        (Some(FAR..), _) => high,
        (Some(far), _) if far <= -FAR => low,
        (_, Some(false)) => least(bound.clone(), high),
        (_, Some(true)) => greatest(bound + size, low),
        (_, None) => Expr::select(
            bound.clone().lt(0),
            (bound + size).max(low),
            bound.clone().min(high),
        ),
    }
}

fn strided_slice(c: &Context) -> Result<Array> {
    let (x, axes, begins, ends) = (c.tensor(0)?, c.shape(1)?, c.shape(2)?, c.shape(3)?);
    let strides = if c.has(4) {
        c.shape(4)?
    } else {
        vec![Expr::i64(1); axes.len()]
    };
    for (name, values) in [("begin", &begins), ("end", &ends), ("strides", &strides)] {
        ensure!(
            c,
            values.len() == axes.len(),
            "needs a value in `{name}` for each of {} axes, got {}",
            axes.len(),
            values.len()
        );
    }
    let axes = axes
        .iter()
        .map(Expr::as_int)
        .collect::<Option<Vec<_>>>()
        .ok_or_else(|| c.error("needs literal axes"))?;
    let axes = c.positions(&axes, x.rank())?;
    let (mut shape, mut starts) = (x.shape.clone(), Vec::new());
    for (((axis, begin), end), step) in axes.iter().zip(&begins).zip(&ends).zip(&strides) {
        c.require(step.clone().differs(0), || {
            "needs strides that are not 0".into()
        })?;
        let size = &x.shape[*axis];
        let trusted = c.flag("assume_inbound")?
            && [size, begin, end]
                .iter()
                .any(|value| value.as_int().is_none());
        let bound = |bound: &Expr| match bound.as_int() {
            Some(value) if trusted && (-FAR + 1..0).contains(&value) => bound + size,
            None | Some(0..FAR) if trusted => bound.clone(),
            _ => clamped(bound, step, size),
        };
        let (begin, end) = (bound(begin), bound(end));
        shape[*axis] = match step.as_int() {
            Some(step @ ..0) => steps(&begin - end, &Expr::i64(step.saturating_neg())),
            Some(_) if trusted => (end - &begin).ceil_div(step),
            Some(_) => steps(end - &begin, step),
            None => {
                Expr::select(
                    step.clone().gt(0),
                    (&end - &begin - 1) / step,
                    (&end - &begin + 1) / step,
                )
                .max(-1)
                    + 1
            }
        };
        starts.push(begin);
    }
    Ok(c.compute(&shape, x.dtype, |i| {
        let moved = axes
            .iter()
            .zip(starts)
            .zip(&strides)
            .map(|((axis, start), step)| &i[*axis] * step + start);
        x.at(&placed(i, &axes, &moved.collect::<Vec<_>>()))
    }))
}

/// The stage that surrounds `x` with `value`. `widths` has the amounts before and after each axis.
pub(super) fn pad_with(
    c: &Context,
    name: &str,
    x: &Array,
    widths: &[(Expr, Expr)],
    value: Expr,
) -> Array {
    let shape: Vec<_> = x
        .shape
        .iter()
        .zip(widths)
        .map(|(size, (before, after))| size + before + after)
        .collect();
    c.stage(name, &shape, x.dtype, |i| {
        let (mut inside, mut indices) = (Vec::new(), Vec::new());
        for ((i, size), (before, after)) in i.iter().zip(&x.shape).zip(widths) {
            inside.extend((!before.is_int(0)).then(|| before.clone().le(i)));
            inside.extend((!after.is_int(0)).then(|| i.clone().lt(size + before)));
            indices.push(i - before);
        }
        Expr::if_then_else(Expr::all(inside), x.at(&indices), value.cast(x.dtype))
    })
}

fn pad(c: &Context) -> Result<Array> {
    let x = c.tensor(0)?;
    let count = c.ints("pad_width")?.len();
    ensure!(
        c,
        count == 2 * x.rank(),
        "needs two widths for each axis of {}, got {count}",
        x.ty()
    );
    let widths = c.per_axis("pad_width", count, -FAR)?;
    let widths: Vec<_> = widths
        .chunks_exact(2)
        .map(|pair| (Expr::i64(pair[0]), Expr::i64(pair[1])))
        .collect();
    let mode = c.choice(
        "pad_mode",
        &["constant", "reflect", "replicate", "edge", "circular"],
    )?;
    if mode == "constant" {
        let value = c.attr("pad_value").as_int().map(Expr::i64);
        return Ok(pad_with(
            c,
            "T_pad",
            x,
            &widths,
            value.unwrap_or(Expr::float(c.float("pad_value")?, DType::F64)),
        ));
    }
    let shape: Vec<_> = x
        .shape
        .iter()
        .zip(&widths)
        .map(|(size, (before, after))| size + before + after)
        .collect();
    for (size, _) in x
        .shape
        .iter()
        .zip(&shape)
        .filter(|(size, padded)| size != padded)
    {
        c.require(size.clone().gt(0), || {
            format!("cannot pad an empty axis in `{mode}` mode")
        })?;
    }
    Ok(c.compute(&shape, x.dtype, |i| {
        let indices = i
            .iter()
            .zip(&x.shape)
            .zip(&widths)
            .map(|((i, size), (before, after))| {
                let (index, last) = (i - before, size - 1);
                match mode {
                    _ if before.is_int(0) && after.is_int(0) => index,
                    "circular" => index % size,
                    "reflect" => reflected(index, &last),
                    _ => index.min(last).max(0),
                }
            });
        x.at(&indices.collect::<Vec<_>>())
    }))
}

/// Folds an index back into `0..=last`, without repeating the ends.
fn reflected(index: Expr, last: &Expr) -> Expr {
    let period = (last * 2).max(1);
    let within = index % &period;
    within.clone().min(period - within)
}

//! Softmax, the normalisations and the losses. Half-precision data is reduced in float32.

use super::gather::checked;
use super::prelude::*;
use super::reduce::{Reduction, wide};

pub(super) fn define(t: &mut Table) {
    t.family("Normalisation and losses");
    t.kernel(
        "nn.softmax",
        "data; axis=-1",
        "Exponentials that sum to 1 along `axis`.",
        |c| {
            let (x, over, peak) = peaks(c)?;
            let dtype = wide(x.dtype);
            let exp = c.stage("T_softmax_exp", &x.shape, dtype, |i| {
                (x.at(i).cast(dtype) - peak.at(&over.result(i))).apply(Intrinsic::Exp)
            });
            let total = over.reduce(c, "T_softmax_expsum", dtype, Reducer::Sum, |i| exp.at(i));
            // The sum is at least 1, so one division for each row loses nothing.
            let share = c.stage("T_softmax_scale", &over.shape, dtype, |i| {
                Expr::int(1, dtype) / total.at(i)
            });
            Ok(c.stage("T_softmax_norm", &x.shape, x.dtype, |i| {
                exp.at(i) * share.at(&over.result(i))
            }))
        },
    );
    t.kernel(
        "nn.log_softmax",
        "data; axis=-1",
        "The logarithm of the softmax.",
        |c| {
            let (x, over, peak) = peaks(c)?;
            let shifted = |i: &[Expr]| x.at(i).cast(wide(x.dtype)) - peak.at(&over.result(i));
            let total = over.reduce(c, "T_softmax_expsum", wide(x.dtype), Reducer::Sum, |i| {
                shifted(i).apply(Intrinsic::Exp)
            });
            let log = c.stage("T_log", &over.shape, total.dtype, |i| {
                total.at(i).apply(Intrinsic::Log)
            });
            Ok(c.compute(&x.shape, x.dtype, |i| shifted(i) - log.at(&over.result(i))))
        },
    );
    t.kernel(
        "nn.layer_norm",
        "data, gamma, beta; axes, epsilon=1e-05, center=True, scale=True",
        "Gives `axes` mean 0 and variance 1, then applies `gamma` and `beta`.",
        |c| {
            let axes = c.axes("axes", c.tensor(0)?.rank())?;
            normalize(c, &axes, &axes)
        },
    );
    t.kernel(
        "nn.instance_norm",
        "data, gamma, beta; channel_axis, axes, epsilon=1e-05, center=True, scale=True",
        "Normalises over `axes`, with one `gamma` and `beta` for each channel.",
        |c| {
            normalize(
                c,
                &c.axes("axes", c.tensor(0)?.rank())?,
                &[c.axis("channel_axis", c.tensor(0)?.rank())?],
            )
        },
    );
    t.kernel(
        "nn.group_norm",
        "data, gamma, beta; num_groups, channel_axis, axes, epsilon=1e-05, center=True, scale=True",
        "Normalises over `axes` and over each group of channels.",
        group_norm,
    );
    t.kernel(
        "nn.rms_norm",
        "data, weight; axes=-1, epsilon=1e-05",
        "Divides by the root mean square over `axes`, then applies `weight`.",
        |c| {
            let (x, epsilon) = (c.floats(0)?, c.float("epsilon")?);
            let (axes, dtype) = (c.axes("axes", x.rank())?, wide(x.dtype));
            let (weight, over) = (
                parameter(c, 1, &axes)?,
                Reduction::new(&x.shape, axes.clone(), false),
            );
            let squares = over.reduce(c, "T_squares", dtype, Reducer::Sum, |i| {
                x.at(i).cast(dtype) * x.at(i).cast(dtype)
            });
            let scale = inverse_deviation(c, &over, &squares, epsilon);
            Ok(c.compute(&x.shape, x.dtype, |i| {
                x.at(i) * scale.at(&over.result(i)) * weight.at(&picked(i, &axes))
            }))
        },
    );
    t.expansion(
        "nn.batch_norm",
        "data, gamma, beta, moving_mean, moving_var; axis, epsilon=1e-05, center=True, scale=True, \
         momentum=0.1, training=True",
        "Normalises each channel, by the batch's statistics if `training`. Gives the result and the moving statistics.",
        batch_norm,
    );
    t.expansion(
        "nn.cross_entropy_with_logits",
        "predictions, labels",
        "`-sum(predictions * labels)`, divided by the batch size.",
        |c, b| {
            let x = c.floats(0)?;
            c.equal_shapes(
                &x.shape,
                &c.tensor(1)?.shape,
                "predictions and labels of one shape",
            )?;
            let products = b.call("multiply", &[&c.arg(0), &c.arg(1)])?;
            let (total, batch) = (
                b.call("sum", &[&products])?,
                if x.rank() > 1 {
                    x.shape[0].clone()
                } else {
                    Expr::i64(1)
                },
            );
            b.call("divide", &[&total, &Atom::Prim((-batch).cast(x.dtype))])
        },
    );
    t.kernel(
        "nn.nll_loss",
        "predictions, targets, weights=None; reduction='mean', ignore_index=-100",
        "The negative log likelihood of the target classes.",
        nll_loss,
    );
}

fn peaks<'a>(c: &'a Context) -> Result<(&'a Array, Reduction, Array)> {
    let x = c.floats(0)?;
    let over = Reduction::new(&x.shape, vec![c.axis("axis", x.rank())?], false);
    let peak = over.reduce(c, "T_softmax_maxelem", x.dtype, Reducer::Max, |i| x.at(i));
    Ok((x, over, peak))
}

/// An operand with one value for each index of some axes of the data.
fn parameter<'a>(c: &'a Context, index: usize, axes: &[usize]) -> Result<&'a Array> {
    let (x, values) = (c.tensor(0)?, c.floats(index)?);
    c.equal_shapes(
        &values.shape,
        &picked(&x.shape, axes),
        &format!(
            "`{}` in the shape of the axes that it applies to",
            values.name
        ),
    )?;
    Ok(values)
}

/// Applies `gamma` if `scale` is set and `beta` if `center` is.
fn affine<'a>(c: &'a Context, axes: &'a [usize]) -> Result<impl Fn(Expr, &[Expr]) -> Expr + 'a> {
    let (gamma, beta, scale, center) = (
        parameter(c, 1, axes)?,
        parameter(c, 2, axes)?,
        c.flag("scale")?,
        c.flag("center")?,
    );
    Ok(move |value: Expr, i: &[Expr]| {
        let value = if scale {
            value * gamma.at(&picked(i, axes))
        } else {
            value
        };
        if center {
            value + beta.at(&picked(i, axes))
        } else {
            value
        }
    })
}

fn inverse_deviation(c: &Context, over: &Reduction, squares: &Array, epsilon: f64) -> Array {
    c.stage("T_scale", &over.shape, squares.dtype, |i| {
        (over.average(squares.at(i)) + epsilon).apply(Intrinsic::Rsqrt)
    })
}

fn normalize(c: &Context, axes: &[usize], parameter_axes: &[usize]) -> Result<Array> {
    let (x, affine) = (c.floats(0)?, affine(c, parameter_axes)?);
    let over = Reduction::new(&x.shape, axes.to_vec(), false);
    let (mean, squares) = over.moments(c, wide(x.dtype), |i| x.at(i));
    let scale = inverse_deviation(c, &over, &squares, c.float("epsilon")?);
    Ok(c.compute(&x.shape, x.dtype, |i| {
        affine(
            (x.at(i) - mean.at(&over.result(i))) * scale.at(&over.result(i)),
            i,
        )
    }))
}

fn group_norm(c: &Context) -> Result<Array> {
    let (x, groups) = (c.floats(0)?, c.positive("num_groups")?);
    let (channel, axes) = (c.axis("channel_axis", x.rank())?, c.axes("axes", x.rank())?);
    ensure!(
        c,
        !axes.contains(&channel),
        "got its channel axis {channel} among `axes`"
    );
    let (channels, parameter_axes) = (&x.shape[channel], [channel]);
    c.require((channels % groups).equals(0), || {
        format!("cannot share {channels} channels among {groups} groups")
    })?;
    let (size, affine) = (channels / groups, affine(c, &parameter_axes)?);
    let grouped_axes = axes
        .iter()
        .map(|axis| axis + usize::from(*axis > channel))
        .chain([channel + 1])
        .collect();
    let over = Reduction::new(
        &spliced(&x.shape, channel, &[Expr::i64(groups), size.clone()]),
        grouped_axes,
        false,
    );
    let (mean, squares) = over.moments(c, wide(x.dtype), |i| {
        x.at(&replaced(
            &spliced(i, channel, &[]),
            channel,
            &i[channel] * &size + &i[channel + 1],
        ))
    });
    let scale = inverse_deviation(c, &over, &squares, c.float("epsilon")?);
    Ok(c.compute(&x.shape, x.dtype, |i| {
        let group = over.result(&inserted(i, channel, &i[channel] / &size));
        affine((x.at(i) - mean.at(&group)) * scale.at(&group), i)
    }))
}

/// Becomes one multiplication and one addition, whose factors fold when the statistics are constants.
fn batch_norm(c: &Context, b: &mut Builder) -> Result<Atom> {
    let x = c.floats(0)?;
    let axis = c.axis("axis", x.rank())?;
    (1..5).try_for_each(|index| parameter(c, index, &[axis]).map(drop))?;
    let number = |value: f64| Atom::Prim(Expr::float(value, DType::F64).cast(x.dtype));
    let (mut statistics, mut moving) = ([c.arg(3), c.arg(4)], [c.arg(3), c.arg(4)]);
    if c.flag("training")? {
        let others = Attr::ints((0..x.rank() as i64).filter(|other| *other != axis as i64));
        let momentum = c.float("momentum")?;
        for ((name, statistic), moving) in ["mean", "variance"]
            .into_iter()
            .zip(&mut statistics)
            .zip(&mut moving)
        {
            *statistic = b.op(name, [c.arg(0)], Attrs::new().with("axis", others.clone()))?;
            let old = b.call("multiply", &[moving, &number(1.0 - momentum)])?;
            let new = b.call("multiply", &[statistic, &number(momentum)])?;
            *moving = b.call("add", &[&old, &new])?;
        }
    }
    let variance = b.call("add", &[&statistics[1], &number(c.float("epsilon")?)])?;
    let mut factor = b.call("rsqrt", &[&variance])?;
    if c.flag("scale")? {
        factor = b.call("multiply", &[&factor, &c.arg(1)])?;
    }
    let scaled_mean = b.call("multiply", &[&statistics[0], &factor])?;
    let shift = if c.flag("center")? {
        b.call("subtract", &[&c.arg(2), &scaled_mean])?
    } else {
        b.call("negative", &[&scaled_mean])?
    };
    let column = replaced(
        &vec![Expr::i64(1); x.rank() - axis],
        0,
        x.shape[axis].clone(),
    );
    let (factor, shift) = (
        b.reshape(&factor, column.clone())?,
        b.reshape(&shift, column)?,
    );
    let scaled = b.call("multiply", &[&c.arg(0), &factor])?;
    Ok(Atom::Tuple(
        [b.call("add", &[&scaled, &shift])?]
            .into_iter()
            .chain(moving)
            .collect(),
    ))
}

fn nll_loss(c: &Context) -> Result<Array> {
    let (x, targets, ignored) = (c.floats(0)?, c.integers(1)?, c.int("ignore_index")?);
    ensure!(
        c,
        x.rank() > 0,
        "needs predictions with an axis of classes, got {}",
        x.ty()
    );
    let axis = usize::from(x.rank() > 1);
    c.equal_shapes(
        &targets.shape,
        &spliced(&x.shape, axis, &[]),
        "one target for each set of predictions",
    )?;
    let weights = c.has(2).then(|| parameter(c, 2, &[axis])).transpose()?;
    let counts = |i: &[Expr]| targets.at(i).cast(DType::I64).differs(ignored);
    let classes = c.stage("T_classes", &targets.shape, DType::I64, |i| {
        Expr::select(counts(i), targets.at(i), Expr::i64(0))
    });
    let class = checked(c, &classes, &[(axis, &x.shape[axis])])?;
    let counted = |i: &[Expr], value: Expr| Expr::select(counts(i), value, Expr::int(0, x.dtype));
    let weight =
        |i: &[Expr]| weights.map_or(Expr::int(1, x.dtype), |weights| weights.at(&[class(i, 0)]));
    let loss = |i: &[Expr]| counted(i, -x.at(&inserted(i, axis, class(i, 0))) * weight(i));
    let sum = |name, term: &dyn Fn(&[Expr]) -> Expr| {
        c.reduce(
            name,
            (&[], x.dtype),
            Reducer::Sum,
            &targets.shape,
            |_, r| term(r),
        )
    };
    Ok(match c.choice("reduction", &["mean", "sum", "none"])? {
        "none" => c.compute(&targets.shape, x.dtype, loss),
        "sum" => sum("T_loss", &loss),
        _ => {
            let (total, weight) = (
                sum("T_loss", &loss),
                sum("T_weight", &|i| counted(i, weight(i))),
            );
            c.compute(&[], x.dtype, |_| total.at(&[]) / weight.at(&[]))
        }
    })
}

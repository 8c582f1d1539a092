//! Reductions, scans and normalisations.

use super::prelude::*;

type Reduce<'a> = &'a dyn Fn(&str, &Atom) -> Result<Atom>;

pub(super) fn define(t: &mut Table) {
    reduction(t, "ReduceSum", |_, x, reduce| reduce("sum", x));
    reduction(t, "ReduceProd", |_, x, reduce| reduce("prod", x));
    reduction(t, "ReduceMax", |_, x, reduce| reduce("max", x));
    reduction(t, "ReduceMin", |_, x, reduce| reduce("min", x));
    reduction(t, "ReduceMean", |_, x, reduce| reduce("mean", x));
    reduction(t, "ReduceL1", |n, x, reduce| {
        reduce("sum", &op!(n, "abs", x))
    });
    reduction(t, "ReduceSumSquare", |n, x, reduce| {
        reduce("sum", &op!(n, "square", x))
    });
    reduction(t, "ReduceL2", |n, x, reduce| {
        in_floats(n, x, |x| {
            Ok(op!(n, "sqrt", reduce("sum", &op!(n, "square", x))?))
        })
    });
    reduction(t, "ReduceLogSum", |n, x, reduce| {
        in_floats(n, x, |x| Ok(op!(n, "log", reduce("sum", x)?)))
    });
    reduction(t, "ReduceLogSumExp", |n, x, reduce| {
        in_floats(n, x, |x| {
            let peak = op!(n, "max", x; axis = reduced_axes(n)?, keepdims = true);
            let peak = op!(
                n,
                "where",
                op!(n, "isfinite", peak),
                peak,
                n.number(0.0, x)?
            );
            let log = op!(
                n,
                "log",
                reduce("sum", &op!(n, "exp", op!(n, "subtract", x, peak)))?
            );
            Ok(op!(n, "add", log, n.reshape(&peak, n.type_of(&log)?.0)?))
        })
    });
    t.one("ArgMax", |n| extreme(n, "argmax"));
    t.one("ArgMin", |n| extreme(n, "argmin"));
    t.one("CumSum", |n| scan(n, "cumsum"));
    t.one("CumProd", |n| scan(n, "cumprod"));
    t.one("Softmax", |n| {
        along_rows(n, |x, axis| Ok(op!(n, "nn.softmax", x; axis = axis)))
    });
    t.one("LogSoftmax", |n| {
        along_rows(n, |x, axis| Ok(op!(n, "nn.log_softmax", x; axis = axis)))
    });
    t.one("Hardmax", |n| {
        along_rows(n, |x, axis| {
            let (mut shape, dtype) = n.type_of(x)?;
            let rank = shape.len();
            let places = n.along(
                &op!(n, "arange", Atom::Prim(shape.remove(axis as usize))),
                axis as usize,
                rank,
            )?;
            n.cast(
                &op!(
                    n,
                    "equal",
                    places,
                    op!(n, "argmax", x; axis = axis, keepdims = true)
                ),
                dtype,
            )
        })
    });
    normalizations(t);
}

fn normalizations(t: &mut Table) {
    t.many("LayerNormalization", |n| {
        let (x, axis, shape, epsilon) = (
            n.input(0)?,
            n.axis(-1)?,
            n.shape(0)?,
            n.float("epsilon", 1e-5),
        );
        let (over, inner) = (axes(axis..shape.len()), &shape[axis..]);
        // Parameters that broadcast in some other way are applied afterwards.
        let fused = fits(n, 1, inner)? && fits(n, 2, inner)?;
        let (gamma, beta) = (
            parameter(n, fused.then_some(1), inner, 1.0)?,
            parameter(n, fused.then_some(2), inner, 0.0)?,
        );
        let mut y = op!(n, "nn.layer_norm", x, gamma, beta; axes = over.clone(), epsilon = epsilon);
        for (index, name) in [(1, "multiply"), (2, "add")]
            .into_iter()
            .filter(|(index, _)| !fused && n.has(*index))
        {
            y = op!(n, name, y, n.input(index)?);
        }
        if !n.wants(1) && !n.wants(2) {
            return Ok(vec![y]);
        }
        let x = n.cast(&x, DType::F32)?;
        let variance = op!(
            n,
            "add",
            op!(n, "variance", x; axis = over.clone(), keepdims = true),
            n.number(epsilon, &x)?
        );
        Ok(vec![
            y,
            op!(n, "mean", x; axis = over, keepdims = true),
            op!(n, "rsqrt", variance),
        ])
    });
    t.one("RMSNormalization", |n| {
        let (axis, shape) = (n.axis(-1)?, n.shape(0)?);
        let fused = fits(n, 1, &shape[axis..])?;
        let weight = parameter(n, fused.then_some(1), &shape[axis..], 1.0)?;
        let y = n.emit(
            "nn.rms_norm",
            vec![n.input(0)?, weight],
            from_axis(n, axis)?,
        )?;
        Ok(if fused {
            y
        } else {
            op!(n, "multiply", y, n.input(1)?)
        })
    });
    t.many("BatchNormalization", |n| {
        let (training, momentum) = (
            n.flag("training_mode", false),
            1.0 - n.float("momentum", 0.9),
        );
        let attrs = Attrs::new()
            .with("axis", 1)
            .with("epsilon", n.float("epsilon", 1e-5))
            .with("training", training)
            .with("momentum", momentum);
        let all = n.emit("nn.batch_norm", n.all_inputs()?, attrs)?;
        (0..if training { 3 } else { 1 })
            .map(|index| n.field(&all, index))
            .collect()
    });
    t.one("InstanceNormalization", |n| {
        n.emit(
            "nn.instance_norm",
            n.all_inputs()?,
            from_axis(n, 2)?.with("channel_axis", 1),
        )
    });
    t.one("GroupNormalization", |n| {
        let (shape, groups) = (n.shape_of_rank(0, 2)?, n.int("num_groups", 1));
        // Operator set 18 has one scale and bias for each group.
        let per_channel =
            |index: usize| match shape[1].as_int().filter(|_| n.opset < 21 && groups > 0) {
                Some(channels) if n.shape(index)? != shape[1..2] => n.emit(
                    "repeat",
                    vec![n.input(index)?],
                    Attrs::new().with("repeats", channels / groups),
                ),
                _ => n.input(index),
            };
        let attrs = from_axis(n, 2)?
            .with("num_groups", groups)
            .with("channel_axis", 1);
        n.emit(
            "nn.group_norm",
            vec![n.input(0)?, per_channel(1)?, per_channel(2)?],
            attrs,
        )
    });
    t.one("MeanVarianceNormalization", |n| {
        let (x, over) = (n.input(0)?, n.ints("axes").unwrap_or(vec![0, 2, 3]));
        let deviation = op!(
            n,
            "add",
            op!(n, "std", x; axis = over.clone(), keepdims = true),
            n.number(n.float("epsilon", 1e-9), &x)?
        );
        Ok(op!(
            n,
            "divide",
            op!(
                n,
                "subtract",
                x,
                op!(n, "mean", x; axis = over, keepdims = true)
            ),
            deviation
        ))
    });
    t.one("LpNormalization", |n| {
        let x = n.input(0)?;
        let norm = lp_norm(n, &x, |powers| {
            Ok(op!(n, "sum", powers; axis = n.int("axis", -1), keepdims = true))
        })?;
        Ok(op!(
            n,
            "where",
            op!(n, "equal", norm, n.number(0.0, &x)?),
            norm,
            op!(n, "divide", x, norm)
        ))
    });
    t.one("LRN", |n| {
        in_floats(n, &n.input(0)?, |x| local_response(n, x))
    });
    t.one("NegativeLogLikelihoodLoss", |n| {
        likelihood_loss(n, n.input(0)?)
    });
    t.many("SoftmaxCrossEntropyLoss", |n| {
        let logs = op!(n, "nn.log_softmax", n.input(0)?; axis = 1);
        Ok(vec![likelihood_loss(n, logs.clone())?, logs])
    });
}

/// The attributes of a normalisation over every axis from `first` on.
fn from_axis(n: &Node, first: usize) -> Result<Attrs> {
    Ok(Attrs::new()
        .with("axes", axes(first..n.shape(0)?.len()))
        .with("epsilon", n.float("epsilon", 1e-5)))
}

fn likelihood_loss(n: &Node, logs: Atom) -> Result<Atom> {
    let attrs = Attrs::new()
        .with("reduction", n.text("reduction", "mean"))
        .with("ignore_index", n.int("ignore_index", -100));
    n.emit(
        "nn.nll_loss",
        [logs, n.input(1)?]
            .into_iter()
            .chain(n.optional(2)?)
            .collect(),
        attrs,
    )
}

fn fits(n: &Node, index: usize, shape: &[Expr]) -> Result<bool> {
    Ok(!n.has(index) || n.shape(index)? == shape)
}

/// The input at `index`, or else a neutral value in `shape`.
fn parameter(n: &Node, index: Option<usize>, shape: &[Expr], neutral: f64) -> Result<Atom> {
    match index.filter(|index| n.has(*index)) {
        Some(index) => n.input(index),
        None => Ok(op!(
            n,
            "full",
            Atom::Shape(shape.to_vec()),
            n.number(neutral, &n.input(0)?)?
        )),
    }
}

/// The `p`th root of what `sum` makes of the `p`th powers of the magnitudes.
pub(super) fn lp_norm(n: &Node, x: &Atom, sum: impl FnOnce(Atom) -> Result<Atom>) -> Result<Atom> {
    let p = n.int("p", 2) as f64;
    let total = sum(op!(n, "power", op!(n, "abs", x), n.number(p, x)?))?;
    Ok(if p == 2.0 {
        op!(n, "sqrt", total)
    } else {
        op!(n, "power", total, n.number(p.recip(), x)?)
    })
}

fn reduced_axes(n: &Node) -> Result<Attr> {
    let axes = if n.has(1) && n.shape(1)? == [Expr::i64(0)] {
        Vec::new()
    } else {
        n.ints_or_input("axes", 1)?.unwrap_or_default()
    };
    Ok(
        if axes.is_empty() && !n.flag("noop_with_empty_axes", false) {
            Attr::None
        } else {
            Attr::ints(axes)
        },
    )
}

fn reduction(t: &mut Table, name: &'static str, f: fn(&Node, &Atom, Reduce) -> Result<Atom>) {
    t.one(name, move |n| {
        f(n, &n.input(0)?, &|name, x| {
            Ok(op!(n, name, x; axis = reduced_axes(n)?, keepdims = n.flag("keepdims", true)))
        })
    });
}

/// Computes in at least float32, and converts back.
fn in_floats(n: &Node, x: &Atom, f: impl FnOnce(&Atom) -> Result<Atom>) -> Result<Atom> {
    let dtype = n.type_of(x)?.1;
    let wide = if dtype.is_float() && dtype.bits <= 32 {
        DType::F32
    } else {
        DType::F64
    };
    n.cast(&f(&n.cast(x, wide)?)?, dtype)
}

fn extreme(n: &Node, name: &str) -> Result<Atom> {
    let (x, axis, keepdims) = (n.input(0)?, n.axis(0)?, n.flag("keepdims", true));
    if !n.flag("select_last_index", false) {
        return Ok(op!(n, name, x; axis = axis as i64, keepdims = keepdims));
    }
    let from_end = op!(n, name, op!(n, "flip", x; axis = axis as i64); axis = axis as i64, keepdims = keepdims);
    Ok(op!(
        n,
        "subtract",
        n.tensor_of(vec![&n.shape(0)?[axis] - 1], false, DType::I64)?,
        from_end
    ))
}

fn scan(n: &Node, name: &str) -> Result<Atom> {
    let axis = n.constant_number(1)?.cast(DType::I64).as_int().unwrap_or(0);
    let turned = |x: Atom| {
        if n.flag("reverse", false) {
            n.emit("flip", vec![x], Attrs::new().with("axis", axis))
        } else {
            Ok(x)
        }
    };
    turned(op!(n, name, turned(n.input(0)?)?; axis = axis, exclusive = n.flag("exclusive", false)))
}

/// Before operator set 13, these operators take everything from `axis` on as one row.
fn along_rows(n: &Node, f: impl FnOnce(&Atom, i64) -> Result<Atom>) -> Result<Atom> {
    let (x, shape, axis) = (
        n.input(0)?,
        n.shape(0)?,
        n.axis(if n.opset < 13 { 1 } else { -1 })?,
    );
    if n.opset >= 13 {
        return f(&x, axis as i64);
    }
    let rows = n.reshape(
        &x,
        [&shape[..axis], &[Expr::product(shape[axis..].to_vec())]].concat(),
    )?;
    n.reshape(&f(&rows, axis as i64)?, shape)
}

fn local_response(n: &Node, x: &Atom) -> Result<Atom> {
    let (shape, size) = (n.shape_of_rank(0, 2)?, n.int("size", 1).max(0));
    let squares = n.reshape(
        &op!(n, "square", x),
        vec![
            shape[0].clone(),
            shape[1].clone(),
            Expr::product(shape[2..].to_vec()),
        ],
    )?;
    let mean = op!(n, "nn.avg_pool1d", squares; pool_size = size, padding = vec![(size - 1) / 2, size / 2], layout = "NWC");
    let scaled = op!(
        n,
        "multiply",
        n.reshape(&mean, shape)?,
        n.number(n.float("alpha", 1e-4), x)?
    );
    let base = op!(n, "add", scaled, n.number(n.float("bias", 1.0), x)?);
    Ok(op!(
        n,
        "divide",
        x,
        op!(n, "power", base, n.number(n.float("beta", 0.75), x)?)
    ))
}

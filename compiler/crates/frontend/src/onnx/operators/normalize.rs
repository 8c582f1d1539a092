//! Softmax and its kin, the normalisations and the losses.

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.one("Softmax", |n| {
        along_rows(n, |x, axis| Ok(op!(n, "nn.softmax", x; axis = axis as i64)))
    });
    t.one("LogSoftmax", |n| {
        along_rows(n, |x, axis| {
            Ok(op!(n, "nn.log_softmax", x; axis = axis as i64))
        })
    });
    t.one("Hardmax", |n| along_rows(n, |x, axis| hardmax(n, x, axis)));
    t.many("LayerNormalization", layer_normalization);
    t.one("RMSNormalization", rms_normalization);
    t.one("SimplifiedLayerNormalization", rms_normalization);
    t.many("BatchNormalization", batch_normalization);
    t.composite("InstanceNormalization", |n| {
        n.emit(
            "nn.instance_norm",
            n.all_inputs()?,
            from_axis(n, 2)?.with("channel_axis", 1),
        )
    });
    t.composite("GroupNormalization", group_normalization);
    t.composite("MeanVarianceNormalization", standardize);
    t.composite("LpNormalization", |n| {
        let (x, axis) = (n.input(0)?, n.int("axis", -1));
        let norm = lp_norm(n, &x, |powers| {
            Ok(op!(n, "sum", powers; axis = axis, keepdims = true))
        })?;
        Ok(op!(
            n,
            "where",
            n.with_number("equal", &norm, 0.0)?,
            norm,
            op!(n, "divide", x, norm)
        ))
    });
    t.composite("LRN", local_response);
    t.composite("NegativeLogLikelihoodLoss", |n| {
        likelihood_loss(n, n.input(0)?)
    });
    t.composite_many("SoftmaxCrossEntropyLoss", |n| {
        let logs = op!(n, "nn.log_softmax", n.input(0)?; axis = 1);
        Ok(vec![likelihood_loss(n, logs.clone())?, logs])
    });
}

/// Before operator set 13, these operators take everything from `axis` on as one row.
fn along_rows(n: &Node, f: impl FnOnce(&Atom, usize) -> Result<Atom>) -> Result<Atom> {
    let (x, shape) = (n.input(0)?, n.shape(0)?);
    if n.opset >= 13 {
        return f(&x, n.axis(-1)?);
    }
    let axis = n.axis(1)?;
    let rows = [&shape[..axis], &[Expr::product(shape[axis..].to_vec())]].concat();
    n.reshape(&f(&n.reshape(&x, rows)?, axis)?, shape)
}

fn hardmax(n: &Node, x: &Atom, axis: usize) -> Result<Atom> {
    let (shape, dtype) = n.type_of(x)?;
    let places = n.along(&n.arange(&shape[axis])?, axis, shape.len())?;
    let greatest = op!(n, "argmax", x; axis = axis as i64, keepdims = true);
    n.cast(&op!(n, "equal", places, greatest), dtype)
}

/// The attributes of a normalisation over every axis from `first` on.
fn from_axis(n: &Node, first: usize) -> Result<Attrs> {
    let over = axes(first..n.shape(0)?.len());
    Ok(Attrs::new()
        .with("axes", over)
        .with("epsilon", n.float("epsilon", 1e-5)))
}

/// Normalises input 0 from `axis` on by Relax's `name`, with the next inputs as scale and bias.
fn normalized(n: &Node, name: &str, parameters: &[(&str, f64)]) -> Result<Atom> {
    let (x, axis, dtype) = (n.input(0)?, n.axis(-1)?, n.dtype(0)?);
    let inner = n.shape(0)?.split_off(axis);
    let mut fit = true;
    for index in 1..=parameters.len() {
        fit &= !n.has(index) || n.shape(index)? == inner;
    }
    let (mut args, mut later) = (vec![x.clone()], Vec::new());
    for ((operation, neutral), index) in parameters.iter().zip(1..) {
        let given = n
            .optional(index)?
            .map(|given| n.cast(&given, dtype))
            .transpose()?;
        match given {
            Some(given) if fit => args.push(given),
            // Parameters that broadcast in some other way are applied afterwards.
            given => {
                args.push(op!(
                    n,
                    "full",
                    Atom::Shape(inner.clone()),
                    n.number(*neutral, &x)?
                ));
                later.extend(given.map(|given| (operation, given)));
            }
        }
    }
    let mut y = n.emit(name, args, from_axis(n, axis)?)?;
    for (operation, parameter) in later {
        y = n.elementwise(operation, vec![y, parameter])?;
    }
    Ok(y)
}

fn layer_normalization(node: &Node) -> Result<Vec<Atom>> {
    let n = &node.widened()?;
    let y = normalized(n, "nn.layer_norm", &[("multiply", 1.0), ("add", 0.0)])?;
    let y = n.cast(&y, node.dtype(0)?)?;
    if !n.wants(1) && !n.wants(2) {
        return Ok(vec![y]);
    }
    let (x, over) = (n.input(0)?, axes(n.axis(-1)?..n.shape(0)?.len()));
    let mean = op!(n, "mean", x; axis = over.clone(), keepdims = true);
    let variance = op!(n, "variance", x; axis = over, keepdims = true);
    let inverse_deviation = op!(
        n,
        "rsqrt",
        n.with_number("add", &variance, n.float("epsilon", 1e-5))?
    );
    let stash = n.dtype_or("stash_type", DType::F32)?;
    Ok(vec![
        y,
        n.cast(&mean, stash)?,
        n.cast(&inverse_deviation, stash)?,
    ])
}

/// The result has the element type of the scale.
fn rms_normalization(n: &Node) -> Result<Atom> {
    n.cast(
        &normalized(&n.widened()?, "nn.rms_norm", &[("multiply", 1.0)])?,
        n.dtype(1)?,
    )
}

/// The data, the parameters and the statistics may each have an element type of their own.
fn batch_normalization(n: &Node) -> Result<Vec<Atom>> {
    let (training, dtype) = (n.flag("training_mode", false), accumulator(n.dtype(0)?));
    let attrs = Attrs::new()
        .with("axis", 1)
        .with("epsilon", n.float("epsilon", 1e-5))
        .with("training", training)
        .with("momentum", 1.0 - n.float("momentum", 0.9));
    let inputs = n.widened()?.all_inputs()?;
    let inputs = inputs.iter().map(|input| n.cast(input, dtype));
    let all = n.emit("nn.batch_norm", inputs.collect::<Result<_>>()?, attrs)?;
    let like_inputs: &[usize] = if training { &[0, 3, 4] } else { &[0] };
    let outputs = like_inputs.iter().enumerate();
    outputs
        .map(|(output, input)| n.cast(&n.field(&all, output)?, n.dtype(*input)?))
        .collect()
}

fn group_normalization(n: &Node) -> Result<Atom> {
    let (shape, groups) = (n.shape_of_rank(0, 2)?, n.positive("num_groups", 1)?);
    // Operator set 18 has one scale and bias for each group.
    let per_channel = |index: usize| match shape[1].as_int() {
        Some(channels) if n.opset < 21 && n.shape(index)? != shape[1..2] => {
            Ok(op!(n, "repeat", n.input(index)?; repeats = channels / groups))
        }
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
}

fn standardize(n: &Node) -> Result<Atom> {
    let (x, over) = (n.input(0)?, n.ints("axes").unwrap_or(vec![0, 2, 3]));
    let deviation = op!(n, "std", x; axis = over.clone(), keepdims = true);
    let centred = op!(
        n,
        "subtract",
        x,
        op!(n, "mean", x; axis = over, keepdims = true)
    );
    Ok(op!(
        n,
        "divide",
        centred,
        n.with_number("add", &deviation, n.float("epsilon", 1e-9))?
    ))
}

/// The `p`th root of what `sum` makes of the `p`th powers of the magnitudes.
pub(super) fn lp_norm(n: &Node, x: &Atom, sum: impl FnOnce(Atom) -> Result<Atom>) -> Result<Atom> {
    // Operator set 1 gives the pools a float.
    let p = n
        .attribute("p")
        .and_then(|p| p.f)
        .map_or(n.int("p", 2) as f64, f64::from);
    let total = sum(n.with_number("power", &op!(n, "abs", x), p)?)?;
    if p == 2.0 {
        return Ok(op!(n, "sqrt", total));
    }
    n.with_number("power", &total, p.recip())
}

fn local_response(n: &Node) -> Result<Atom> {
    let (x, shape, size) = (n.input(0)?, n.shape_of_rank(0, 2)?, n.positive("size", 1)?);
    let flat = [&shape[..2], &[Expr::product(shape[2..].to_vec())]].concat();
    let (squares, padding) = (
        n.reshape(&op!(n, "square", x), flat)?,
        vec![(size - 1) / 2, size / 2],
    );
    let mean =
        op!(n, "nn.avg_pool1d", squares; pool_size = size, padding = padding, layout = "NWC");
    let scaled = n.scaled(&n.reshape(&mean, shape)?, n.float("alpha", 1e-4))?;
    let base = n.with_number("add", &scaled, n.float("bias", 1.0))?;
    Ok(op!(
        n,
        "divide",
        x,
        n.with_number("power", &base, n.float("beta", 0.75))?
    ))
}

fn likelihood_loss(n: &Node, logs: Atom) -> Result<Atom> {
    let attrs = Attrs::new()
        .with("reduction", n.text("reduction", "mean"))
        .with("ignore_index", n.int("ignore_index", -100));
    let args = [logs, n.input(1)?].into_iter().chain(n.optional(2)?);
    n.emit("nn.nll_loss", args.collect(), attrs)
}

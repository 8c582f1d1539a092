//! `DecomposeOpsForInference` and `DecomposeOpsForTraining`.

use tirlab_ir::graph::{Atom, Call, Dims, Type, Value};
use tirlab_ir::{Attr, Attrs, DType, Module, Scalar, Tensor};
use tirlab_ops::{Builder, attribute};
use tirlab_source::{Result, Span, bail, unsupported};

use super::rewrite::{axis_of, rewrite_bindings};
use crate::Context;
use crate::arguments::Arguments;

/// Batch normalisation uses its moving statistics, whatever its `training` says.
pub(super) fn for_inference(module: &Module, arguments: &Arguments, _: &Context) -> Result<Module> {
    decompose(module, arguments, false)
}

/// Batch normalisation uses the statistics of the batch, and layer normalisation is written out too.
pub(super) fn for_training(module: &Module, arguments: &Arguments, _: &Context) -> Result<Module> {
    decompose(module, arguments, true)
}

fn decompose(module: &Module, arguments: &Arguments, is_training: bool) -> Result<Module> {
    let only = arguments.text("func_name");
    if let Some(name) = only
        && module.get(name).is_none()
    {
        bail!(
            Span::NONE,
            "the module has no function `{name}` to decompose"
        );
    }
    let mut result = module.clone();
    for (name, function) in module.graph_functions() {
        if only.is_some_and(|only| only != &**name) {
            continue;
        }
        let decomposed = rewrite_bindings(function, |binding, rewriter| {
            let (Value::Call(call), builder) = (&binding.value, &mut rewriter.builder) else {
                return Ok(None);
            };
            Ok(match call.op.as_relax() {
                Some("nn.batch_norm") => Some(batch_norm(call, is_training, builder)?),
                Some("nn.layer_norm") if is_training => Some(layer_norm(call, builder)?),
                Some("tensor_to_shape") => tensor_to_shape(call, builder)?,
                _ => None,
            })
        })?;
        if let Some(decomposed) = decomposed {
            result.set(name.clone(), decomposed);
        }
    }
    Ok(result)
}

fn rank_and_dtype(call: &Call, builder: &Builder) -> Result<(usize, DType)> {
    match builder.type_of(&call.args[0]) {
        Type::Tensor(data)
            if let Some(rank) = data.dims.rank()
                && !data.dtype.is_void() =>
        {
            Ok((rank, data.dtype))
        }
        other => unsupported!(builder.span(), "decomposing `{}` of {other}", call.op.name),
    }
}

fn constant(value: f64, dtype: DType) -> Atom {
    Tensor::scalar(dtype, Scalar::Float(value)).into()
}

fn batch_norm(call: &Call, is_training: bool, builder: &mut Builder) -> Result<Value> {
    let (rank, dtype) = rank_and_dtype(call, builder)?;
    let ([data, _, _, moving_mean, moving_variance], Some(axis)) =
        (&call.args[..], axis_of(attribute(call, "axis"), rank))
    else {
        bail!(
            builder.span(),
            "`nn.batch_norm` needs five operands and an axis"
        );
    };
    let others = Attr::ints(
        (0..rank)
            .filter(|other| *other != axis)
            .map(|other| other as i64),
    );
    let along_others = |name: &str, x: &Atom, builder: &mut Builder| {
        builder.op(name, [x.clone()], Attrs::new().with("axis", others.clone()))
    };
    let mut statistics = [moving_mean.clone(), moving_variance.clone()];
    let mean = if is_training {
        statistics[0] = along_others("mean", data, builder)?;
        along_others("expand_dims", &statistics[0], builder)?
    } else {
        along_others("expand_dims", moving_mean, builder)?
    };
    let centered = builder.call("subtract", &[data, &mean])?;
    if is_training {
        statistics[1] = along_others("variance", data, builder)?;
    }
    let variance = along_others("expand_dims", &statistics[1], builder)?;
    let spread = |x: &Atom, builder: &mut Builder| along_others("expand_dims", x, builder);
    let mut results = vec![normalize(
        call, &centered, &variance, dtype, spread, builder,
    )?];
    for (moving, statistic) in [moving_mean, moving_variance].into_iter().zip(&statistics) {
        if !is_training {
            results.push(moving.clone());
            continue;
        }
        let momentum = attribute(call, "momentum").as_float().unwrap_or_default();
        let old = builder.call("multiply", &[&constant(1.0 - momentum, dtype), moving])?;
        let new = builder.call("multiply", &[&constant(momentum, dtype), statistic])?;
        results.push(builder.call("add", &[&old, &new])?);
    }
    Ok(Value::Atom(Atom::Tuple(results)))
}

fn layer_norm(call: &Call, builder: &mut Builder) -> Result<Value> {
    let (_, dtype) = rank_and_dtype(call, builder)?;
    let data = &call.args[0];
    let over = Attrs::new()
        .with("axis", attribute(call, "axes").clone())
        .with("keepdims", true);
    let mean = builder.op("mean", [data.clone()], over.clone())?;
    let centered = builder.call("subtract", &[data, &mean])?;
    let variance = builder.op("variance", [data.clone()], over)?;
    let result = normalize(
        call,
        &centered,
        &variance,
        dtype,
        |x, _| Ok(x.clone()),
        builder,
    )?;
    // The last step is the value of the binding itself.
    Ok(builder
        .bindings
        .pop()
        .map_or(Value::Atom(result), |last| last.value))
}

/// `centered / sqrt(variance + epsilon) * gamma + beta`. `spread` lines `gamma` and `beta` up with the data.
fn normalize(
    call: &Call,
    centered: &Atom,
    variance: &Atom,
    dtype: DType,
    spread: impl Fn(&Atom, &mut Builder) -> Result<Atom>,
    builder: &mut Builder,
) -> Result<Atom> {
    let epsilon = constant(
        attribute(call, "epsilon").as_float().unwrap_or_default(),
        dtype,
    );
    let padded = builder.call("add", &[variance, &epsilon])?;
    let deviation = builder.call("sqrt", &[&padded])?;
    let mut result = builder.call("divide", &[centered, &deviation])?;
    for ((flag, op), operand) in [("scale", "multiply"), ("center", "add")]
        .into_iter()
        .zip(&call.args[1..])
    {
        if attribute(call, flag).as_bool() == Some(true) {
            let operand = spread(operand, builder)?;
            result = builder.call(op, &[&result, &operand])?;
        }
    }
    Ok(result)
}

/// Gives each extent a name, so that later operators can compute with it.
fn tensor_to_shape(call: &Call, builder: &mut Builder) -> Result<Option<Value>> {
    let ty = tirlab_ops::infer_call(call, &[builder.type_of(&call.args[0])], builder.span())?;
    if !matches!(ty, Type::Shape(Dims::Rank(_))) {
        return Ok(None);
    }
    let function = Atom::Extern("vm.builtin.tensor_to_shape".into());
    let mut packed = Call::relax(
        "call_pure_packed",
        vec![function, call.args[0].clone()],
        Attrs::new(),
    );
    packed.type_args.push(ty);
    let shape = builder.emit(packed)?;
    let named = builder.name_sizes(&shape)?;
    let extents = builder.type_of(&named).extents().cloned().collect();
    Ok(Some(Value::Atom(Atom::Shape(extents))))
}

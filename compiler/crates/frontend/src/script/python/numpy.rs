//! The little of NumPy that programs write their constants with.

use super::builtins::{fold, number, range};
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};
use tirlab_ir::{Attr, DType, Scalar, Tensor, tuple};
use tirlab_source::{Diagnostic, Result, Span, bail, limits, unsupported};

pub(super) fn register(dialects: &mut Dialects) {
    const HELP: &str = "NumPy's function of this name.";
    dialects.register_alias("numpy", "np");
    dialects.register_constant("np.inf", || f64::INFINITY.into());
    dialects.register_constant("np.nan", || f64::NAN.into());
    dialects.register_constant("np.pi", || std::f64::consts::PI.into());
    dialects.register_function("np.prod", HELP, |parser, call| {
        fold(parser, &call, Operator::Mul, Value::Int(1))
    });
    dialects.register_family("np", ["array", "asarray"], HELP, array);
    dialects.register_family("np", ["zeros", "ones", "full"], HELP, filled);
    dialects.register_function("np.arange", HELP, |parser, mut call| {
        let (dtype, span) = (
            call.take("dtype")
                .map_or(Ok(DType::I64), |dtype| dtype.dtype())?,
            call.span,
        );
        Ok(Attr::Tensor(tensor(
            &Operand::new(range(parser, call)?, span),
            Some(dtype),
        )?)
        .into())
    });
    for alias in ["tvm.nd.array", "tvm.runtime.tensor"] {
        dialects.register_alias(alias, "np.array");
    }
    dialects.register_method("attribute", "astype", array);
    dialects.register_method("attribute", "reshape", |_, mut call| {
        let array = tensor(&call.positional.remove(0), None)?;
        Ok(Attr::Tensor(array.reshaped(shape(&call.spread()?, call.span)?)?).into())
    });
}

fn array(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [values, dtype] = call.bind(1, ["object", "dtype"])?;
    let dtype = match (dtype.given(), &values.value) {
        (Some(dtype), _) => Some(dtype.dtype()?),
        (None, Value::Attr(_)) => None,
        (None, _) => Some(tensor(&values, None)?.dtype()).map(|own| {
            if own.is_bool() {
                own
            } else {
                DType { bits: 64, ..own }
            }
        }),
    };
    let array = tensor(&values, dtype)?;
    parser.spend(array.len(), call.span)?;
    Ok(Attr::Tensor(array).into())
}

fn shape(extents: &[Operand], span: Span) -> Result<Vec<usize>> {
    if extents.len() > limits::RANK {
        return Err(Diagnostic::limit(
            span,
            format!("a tensor may have {} dimensions", limits::RANK),
        ));
    }
    extents
        .iter()
        .map(|extent| usize::try_from(extent.int()?).map_err(|_| extent.expected("a size")))
        .collect()
}

fn filled(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    if call.member() != "full" {
        let value = Operand::new(f64::from(call.member() == "ones"), call.span);
        match call.positional.len() {
            0 => call.keywords.push(("fill_value".into(), value)),
            _ => call.positional.insert(1, value),
        }
    }
    let [extents, value, dtype] = call.bind(2, ["shape", "fill_value", "dtype"])?;
    let dtype = dtype.dtype_or(if matches!(value.value, Value::Int(_)) {
        DType::I64
    } else {
        DType::F64
    })?;
    let (shape, element) = (
        shape(&extents.one_or_items(), call.span)?,
        tensor(&value, Some(dtype))?.get(0),
    );
    let element = element.ok_or_else(|| value.expected("a number"))?;
    parser.spend(Tensor::size_in_bytes(dtype, &shape)? / 8, call.span)?;
    Ok(Attr::Tensor(Tensor::from_fn(dtype, shape, |_| element)?).into())
}

/// A number, nested lists of numbers or an array, as a tensor. Without `dtype`, numbers are float32, int32 or bool.
pub(in crate::script) fn tensor(values: &Operand, dtype: Option<DType>) -> Result<Tensor> {
    if let Some(dtype) = dtype.filter(|dtype| !dtype.is_runnable() || dtype.is_vector()) {
        unsupported!(values.span, "a constant of type {dtype}");
    }
    if let Value::Attr(attr) = &values.value
        && let Attr::Tensor(array) = &**attr
    {
        let (from, to) = (array.dtype(), dtype.unwrap_or(array.dtype()));
        let element = |index| array.get(index).unwrap_or(Scalar::Int(0)).cast(from, to);
        return if from == to {
            Ok(array.clone())
        } else {
            Tensor::from_fn(to, array.shape().to_vec(), element)
        };
    }
    let (mut shape, mut level) = (Vec::new(), vec![values.clone()]);
    while let Some(Value::Tuple(first)) = level.first().map(|first| &first.value) {
        shape.push(first.len());
        let rows = level
            .iter()
            .map(Operand::items)
            .collect::<Result<Vec<_>>>()?;
        if let Some(row) = rows.iter().find(|row| Some(&row.len()) != shape.last()) {
            bail!(
                values.span,
                "the rows of a constant of shape {} must be alike, but one has {}",
                tuple(&shape),
                row.len()
            );
        }
        level = rows.concat();
    }
    let dtype = dtype.unwrap_or_else(|| {
        let own = level
            .iter()
            .filter_map(|element| Some(element.expr().ok()?.dtype()));
        own.reduce(|a, b| a.promote(b).unwrap_or(a))
            .filter(|own| own.is_runnable())
            .unwrap_or(DType::F32)
            .element()
    });
    let scalars = level.iter().map(|element| match element.value {
        Value::Int(value) if dtype.is_integer() => Ok(Scalar::Int(value as i64)),
        _ if dtype.is_integer()
            && let Ok(value) = element.int() =>
        {
            Ok(Scalar::Int(value))
        }
        _ => Ok(Scalar::Float(number(element)?).cast(DType::F64, dtype)),
    });
    let scalars = scalars.collect::<Result<Vec<_>>>()?;
    Tensor::from_fn(dtype, shape, |index| scalars[index])
}

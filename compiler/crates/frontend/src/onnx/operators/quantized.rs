//! Operators on quantized integers. Products are summed exactly, as int32, and then rescaled.

use super::convolution::convolve;
use super::linear::{matmul, transposed_if};
use super::prelude::*;
use super::quantize::{centred, quantize_dynamically, zero_point};

pub(super) fn define(t: &mut Table) {
    t.one("MatMulInteger", |n| integer_matmul(n, [0, 2], [1, 3]));
    t.one("ConvInteger", |n| integer_convolution(n, [0, 2], [1, 3]));
    t.one("QLinearMatMul", |n| {
        let scale = op!(
            n,
            "multiply",
            per_row(n, n.widen(&n.input(1)?)?)?,
            n.widen(&n.input(4)?)?
        );
        requantized(n, &integer_matmul(n, [0, 2], [3, 5])?, &scale, 6)
    });
    t.one("QLinearConv", quantized_convolution);
    t.one("com.microsoft.QLinearConv", |n| {
        channels_first(n, quantized_convolution)
    });
    t.one("com.microsoft.NhwcMaxPool", |n| {
        from_channels_last(n, |n| delegate("MaxPool", n))
    });
    t.one("com.microsoft.QGemm", quantized_gemm);
    t.one("com.microsoft.MatMulIntegerToFloat", |n| {
        let scale = op!(
            n,
            "multiply",
            n.widen(&n.input(2)?)?,
            n.widen(&n.input(3)?)?
        );
        let product = rescaled(n, &integer_matmul(n, [0, 4], [1, 5])?, &scale)?;
        n.cast(&n.plus_input(product, 6)?, n.dtype(2)?)
    });
    t.one("com.microsoft.DynamicQuantizeMatMul", |n| {
        let weight = centred(n, &n.input(1)?, n.optional(3)?)?;
        n.plus_input(dynamic_matmul(n, &n.input(0)?, weight, &n.input(2)?)?, 4)
    });
    through_floats(t);
}

/// Operators that dequantize their operands, compute, and quantize the result.
fn through_floats(t: &mut Table) {
    for (name, relax) in [
        ("com.microsoft.QLinearAdd", "add"),
        ("com.microsoft.QLinearMul", "multiply"),
    ] {
        t.one(name, move |n| {
            let result = n.elementwise(relax, vec![dequantized(n, 0)?, dequantized(n, 3)?])?;
            quantized(n, &result, 6, n.dtype(0)?)
        });
    }
    for (name, operator) in [
        ("com.microsoft.QLinearSigmoid", "Sigmoid"),
        ("com.microsoft.QLinearLeakyRelu", "LeakyRelu"),
        ("com.microsoft.QLinearSoftmax", "Softmax"),
        ("com.microsoft.QLinearAveragePool", "AveragePool"),
        (
            "com.microsoft.QLinearGlobalAveragePool",
            "GlobalAveragePool",
        ),
    ] {
        t.one(name, move |n| {
            channels_first(n, |n| {
                let real = Node {
                    opset: n.int("opset", n.opset),
                    ..n.with_tensors([dequantized(n, 0)?])
                };
                quantized(n, &delegate(operator, &real)?, 3, n.dtype(0)?)
            })
        });
    }
    t.one("com.microsoft.QLinearWhere", |n| {
        let chosen = n.elementwise(
            "where",
            vec![n.input(0)?, dequantized(n, 1)?, dequantized(n, 4)?],
        )?;
        quantized(n, &chosen, 7, n.dtype(1)?)
    });
    t.one("com.microsoft.QLinearConcat", |n| {
        let parts = (2..n.inputs.len())
            .step_by(3)
            .map(|index| quantized(n, &dequantized(n, index)?, 0, n.dtype(1)?));
        n.concat(parts.collect::<Result<_>>()?, n.int("axis", 0))
    });
}

/// The input at `index`, whose scale and zero point follow it.
fn dequantized(n: &Node, index: usize) -> Result<Atom> {
    let (scale, zero) = (n.input(index + 1)?, zero_point(n, index + 2)?);
    Ok(op!(n, "dequantize", n.input(index)?, scale, zero; out_dtype = DType::F32))
}

/// Quantizes by the scale at `index` and the zero point after it.
fn quantized(n: &Node, x: &Atom, index: usize, dtype: DType) -> Result<Atom> {
    Ok(op!(n, "quantize", x, n.input(index)?, zero_point(n, index + 1)?; out_dtype = dtype))
}

pub(super) fn rescaled(n: &Node, sums: &Atom, scale: &Atom) -> Result<Atom> {
    Ok(op!(n, "multiply", n.cast(sums, DType::F32)?, scale))
}

/// Quantizes `x` to its own range, and multiplies it by a centred `weight` in units of `scale`.
pub(super) fn dynamic_matmul(n: &Node, x: &Atom, weight: Atom, scale: &Atom) -> Result<Atom> {
    let [levels, own_scale, zero] = quantize_dynamically(n, x)?;
    let product = matmul(n, centred(n, &levels, Some(zero))?, weight)?;
    rescaled(n, &product, &op!(n, "multiply", own_scale, scale))
}

/// Takes sums in units of `scale` to the scale at `index`, with one multiplication for each.
fn requantized(n: &Node, sums: &Atom, scale: &Atom, index: usize) -> Result<Atom> {
    let levels = rescaled(
        n,
        sums,
        &op!(n, "divide", scale, n.widen(&n.input(index)?)?),
    )?;
    let (one, zero) = (n.number(1.0, &levels)?, n.input(index + 1)?);
    Ok(op!(n, "quantize", levels, one, zero; out_dtype = n.dtype(index + 1)?))
}

/// A vector that goes with a left operand has one value for each row.
fn per_row(n: &Node, values: Atom) -> Result<Atom> {
    match &n.type_of(&values)?.0[..] {
        [count] if !count.is_int(1) => n.along(&values, 0, 2),
        _ => Ok(values),
    }
}

/// Each pair is the position of an operand and that of its zero point.
pub(super) fn integer_matmul(n: &Node, left: [usize; 2], right: [usize; 2]) -> Result<Atom> {
    let zero = n
        .optional(left[1])?
        .map(|zero| per_row(n, zero))
        .transpose()?;
    let a = centred(n, &transposed_if(n, "transA", n.input(left[0])?)?, zero)?;
    let b = centred(
        n,
        &transposed_if(n, "transB", n.input(right[0])?)?,
        n.optional(right[1])?,
    )?;
    matmul(n, a, b)
}

fn integer_convolution(n: &Node, data: [usize; 2], weight: [usize; 2]) -> Result<Atom> {
    let rank = n.shape(weight[0])?.len();
    let per_filter = n
        .optional(weight[1])?
        .map(|zero| n.along(&zero, 0, rank))
        .transpose()?;
    let x = centred(n, &n.input(data[0])?, n.optional(data[1])?)?;
    convolve(&n.with_tensors([x, centred(n, &n.input(weight[0])?, per_filter)?]))
}

fn quantized_convolution(n: &Node) -> Result<Atom> {
    let (mut sums, rank) = (integer_convolution(n, [0, 2], [3, 5])?, n.shape(0)?.len());
    if let Some(bias) = n.optional(8)? {
        sums = op!(n, "add", sums, n.along(&bias, 1, rank)?);
    }
    requantized(
        n,
        &sums,
        &op!(n, "multiply", n.input(1)?, n.along(&n.input(4)?, 1, rank)?),
        6,
    )
}

fn quantized_gemm(n: &Node) -> Result<Atom> {
    let sums = n.plus_input(integer_matmul(n, [0, 2], [3, 5])?, 6)?;
    let scale = op!(
        n,
        "multiply",
        n.scaled(&n.input(1)?, n.float("alpha", 1.0))?,
        n.input(4)?
    );
    if n.has(7) {
        return requantized(n, &sums, &scale, 7);
    }
    rescaled(n, &sums, &scale)
}

/// Runs `import` on data whose channels come first, even if the node has them last.
fn channels_first(n: &Node, import: impl FnOnce(&Node) -> Result<Atom>) -> Result<Atom> {
    if !n.flag("channels_last", false) {
        return import(n);
    }
    from_channels_last(n, import)
}

fn from_channels_last(n: &Node, import: impl FnOnce(&Node) -> Result<Atom>) -> Result<Atom> {
    let last = n.shape_of_rank(0, 3)?.len() - 1;
    let mut moved = n.clone();
    moved.inputs[0] = crate::onnx::node::Known::Atom(
        n.permute(&n.input(0)?, [0, last].into_iter().chain(1..last))?,
    );
    n.permute(&import(&moved)?, [0].into_iter().chain(2..=last).chain([1]))
}

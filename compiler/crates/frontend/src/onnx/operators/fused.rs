//! The operators into which ONNX Runtime's optimiser fuses several of ONNX's.

use super::activation::{Activation, swish};
use super::convolution::{convolve, with_bias};
use super::linear::{gemm, matmul, transposed_if};
use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.one("com.microsoft.FusedConv", |n| {
        let sum = n.plus_input(with_bias(n, convolve(n)?)?, 3)?;
        let mut parameters = n.floats("activation_params").iter().copied();
        activated(n, &sum, |_| parameters.next())
    });
    t.one("com.microsoft.FusedGemm", |n| {
        activated(n, &gemm(n)?, |key| {
            Some(n.attribute(&format!("activation_{key}"))?.f.unwrap_or(0.0))
        })
    });
    for name in ["com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul"] {
        t.one(name, scaled_matmul);
    }
    for (name, relax) in [
        ("com.microsoft.Gelu", "nn.gelu"),
        ("com.microsoft.BiasGelu", "nn.gelu"),
        ("com.microsoft.FastGelu", "nn.gelu_tanh"),
    ] {
        t.composite(name, move |n| {
            Ok(op!(n, relax, n.plus_input(n.input(0)?, 1)?))
        });
    }
    t.composite("com.microsoft.QuickGelu", |n| {
        swish(n, &n.input(0)?, n.float("alpha", 1.702))
    });
    t.composite_many("com.microsoft.SkipLayerNormalization", |n| {
        let sum = n.plus_input(n.plus_input(n.input(0)?, 1)?, 4)?;
        with_sum(n, layer_norm(n, &sum, 2)?, sum)
    });
    t.composite_many("com.microsoft.SkipSimplifiedLayerNormalization", |n| {
        let sum = n.plus_input(n.plus_input(n.input(0)?, 1)?, 3)?;
        with_sum(
            n,
            op!(n, "nn.rms_norm", sum, n.input(2)?; axes = -1, epsilon = epsilon(n)),
            sum,
        )
    });
    t.many("com.microsoft.EmbedLayerNormalization", embed);
    t.many("com.microsoft.QEmbedLayerNormalization", embed_quantized);
}

fn scaled_matmul(n: &Node) -> Result<Atom> {
    let a = transposed_if(n, "transA", batch_first(n, 0, "transBatchA")?)?;
    let b = transposed_if(n, "transB", batch_first(n, 1, "transBatchB")?)?;
    let product = n.scaled(&matmul(n, a, b)?, n.float("alpha", 1.0))?;
    n.cast(&product, n.dtype(0)?)
}

/// Applies the node's `activation`, if it has one, and rounds to the type of its data.
fn activated(n: &Node, x: &Atom, parameter: impl FnMut(&str) -> Option<f32>) -> Result<Atom> {
    let activated = match n.text("activation", "") {
        "" => x.clone(),
        name => Activation::named(n, name, parameter)?.apply(n, x)?,
    };
    n.cast(&activated, n.dtype(0)?)
}

/// With the attribute `key`, an operand's first axis belongs after its batch axes.
fn batch_first(n: &Node, index: usize, key: &str) -> Result<Atom> {
    if !n.flag(key, false) {
        return n.input(index);
    }
    let last = n.shape_of_rank(index, 3)?.len() - 1;
    n.permute(&n.input(index)?, (1..last).chain([0, last]))
}

fn epsilon(n: &Node) -> f64 {
    n.float("epsilon", 1e-12)
}

/// Normalises the last axis, with the scale at `index` and any bias after it.
fn layer_norm(n: &Node, x: &Atom, index: usize) -> Result<Atom> {
    let scale = n.input(index)?;
    let bias = match n.optional(index + 1)? {
        Some(bias) => bias,
        None => op!(n, "zeros_like", scale),
    };
    Ok(op!(n, "nn.layer_norm", x, scale, bias; axes = -1, epsilon = epsilon(n)))
}

/// Outputs 1 and 2 are statistics for training, which ONNX Runtime does not compute either.
fn with_sum(n: &Node, normalized: Atom, sum: Atom) -> Result<Vec<Atom>> {
    if n.wants(1) || n.wants(2) {
        return Err(n.unsupported("its statistics as outputs"));
    }
    Ok(vec![normalized, sum.clone(), sum.clone(), sum])
}

/// Inputs 2 to 6 are quantized. Their scales follow the mask, and their zero points follow those.
fn embed_quantized(n: &Node) -> Result<Vec<Atom>> {
    let mut inputs = Vec::new();
    for index in 0..8 {
        inputs.push(match n.optional(index)? {
            Some(levels) if (2..=6).contains(&index) => {
                let (scale, zero) = (n.input(index + 6)?, n.input(index + 11)?);
                op!(n, "dequantize", levels, scale, zero; out_dtype = DType::F32)
            }
            other => other.unwrap_or(Atom::None),
        });
    }
    embed(&n.with_tensors(inputs))
}

fn embed(n: &Node) -> Result<Vec<Atom>> {
    let [batch, length] = n.dims(&n.input(0)?)?;
    let rows =
        |table: usize, indices: Atom| n.widen(&op!(n, "take", n.input(table)?, indices; axis = 0));
    let positions = match n.optional(8)? {
        Some(positions) => positions,
        None => n.arange(&length)?,
    };
    let mut sum = n.elementwise("add", vec![rows(2, n.input(0)?)?, rows(3, positions)?])?;
    if let Some(segments) = n.optional(1)? {
        sum = n.elementwise("add", vec![sum, rows(4, segments)?])?;
    }
    let lengths = match n.optional(7)? {
        Some(mask) => {
            op!(n, "sum", n.cast(&n.with_number("equal", &mask, 1.0)?, DType::I32)?; axis = 1)
        }
        None => n.zeros(vec![batch], DType::I32)?,
    };
    let parameters = n.with_tensors([n.widen(&n.input(5)?)?, n.widen(&n.input(6)?)?]);
    let dtype = n.dtype(2)?;
    Ok(vec![
        n.cast(&layer_norm(&parameters, &sum, 0)?, dtype)?,
        lengths,
        n.cast(&sum, dtype)?,
    ])
}

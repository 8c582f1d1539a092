//! ONNX Runtime's forms of attention.

use super::attention::{
    Bias, after_past, attend, distances, merge_heads, rotate, rotate_input, split_heads,
};
use super::prelude::*;
use super::quantized::{integer_matmul, rescaled};

pub(super) fn define(t: &mut Table) {
    t.composite_many("com.microsoft.Attention", |n| {
        let projected = n.plus_input(op!(n, "matmul", n.input(0)?, n.input(1)?), 2)?;
        n.refuse([6], &[])?;
        self_attention(
            n,
            &projected,
            Masks {
                padding: 3,
                bias: Some(5),
            },
            4,
        )
    });
    t.many("com.microsoft.QAttention", |node| {
        let n = &node.widened()?;
        let scale = op!(n, "multiply", n.input(3)?, n.input(4)?);
        let projected =
            n.plus_input(rescaled(n, &integer_matmul(n, [0, 6], [1, 7])?, &scale)?, 2)?;
        let outputs = self_attention(
            n,
            &projected,
            Masks {
                padding: 5,
                bias: None,
            },
            8,
        )?;
        outputs
            .iter()
            .map(|output| n.cast(output, node.dtype(3)?))
            .collect()
    });
    t.composite_many("com.microsoft.MultiHeadAttention", multi_head);
    t.composite_many("com.microsoft.GroupQueryAttention", grouped_query);
    t.composite("com.microsoft.RotaryEmbedding", rotary_embedding);
}

/// The positions of the inputs that change the scores.
struct Masks {
    padding: usize,
    bias: Option<usize>,
}

impl Masks {
    fn bias(&self, n: &Node, query: &Atom, key: &Atom) -> Result<Bias> {
        let ([_, _, queries, _], [_, _, keys, _]) = (n.dims(query)?, n.dims(key)?);
        let mut bias = Bias::default();
        if n.has(self.padding) {
            let penalty = n.number(n.float("mask_filter_value", -10_000.0), query)?;
            bias.hide(n, &self.unpadded(n, &keys)?, &penalty)?;
        }
        if n.flag("unidirectional", false) {
            let distances = distances(n, &queries, &keys, &n.size_tensor(&keys - &queries)?)?;
            let is_seen = n.with_number("greater_equal", &distances, 0.0)?;
            bias.hide(n, &is_seen, &n.number(f64::NEG_INFINITY, query)?)?;
        }
        if let Some(index) = self.bias.filter(|index| n.has(*index)) {
            bias.add(n, n.input(index)?)?;
        }
        Ok(bias)
    }

    /// The mask is a length for each sequence, a flag for each key, or one for each query and key.
    fn unpadded(&self, n: &Node, keys: &Expr) -> Result<Atom> {
        let (mask, batch) = (n.input(self.padding)?, n.shape_of_rank(0, 3)?.remove(0));
        let added: Vec<i64> = match n.shape(self.padding)?.len() {
            1 => {
                let lengths = n.along(&n.with_size(&mask, 0, &batch)?, 0, 4)?;
                return Ok(op!(
                    n,
                    "less",
                    n.arange(keys)?,
                    n.cast(&lengths, DType::I64)?
                ));
            }
            2 => vec![1, 2],
            3 => vec![1],
            rank => return Err(n.unsupported(format_args!("a mask of rank {rank}"))),
        };
        let flags = op!(n, "expand_dims", n.with_number("greater", &mask, 0.0)?; axis = added);
        n.with_size(&flags, 3, keys)
    }
}

/// Cuts the last axis into three, of the given widths.
fn thirds(n: &Node, x: &Atom, [first, second, third]: [Expr; 3]) -> Result<[Atom; 3]> {
    let (middle, end) = (&first + &second, &first + second + third);
    let x = n.with_size(
        x,
        n.type_of(x)?.0.len().saturating_sub(1),
        &simplified(end.clone()),
    )?;
    let axis = n.type_of(&x)?.0.len() - 1;
    let part = |start: &Expr, end: &Expr| n.slice(&x, axis, start.clone(), end.clone());
    Ok([
        part(&Expr::i64(0), &first)?,
        part(&first, &middle)?,
        part(&middle, &end)?,
    ])
}

/// Attention on queries, keys and values that lie side by side. The input `past` stacks both caches.
fn self_attention(n: &Node, projected: &Atom, masks: Masks, past: usize) -> Result<Vec<Atom>> {
    n.refuse([], &["do_rotary", "past_present_share_buffer"])?;
    let ([_, _, total], heads) = (n.dims(projected)?, n.positive("num_heads", 0)?);
    let widths = match n.ints("qkv_hidden_sizes").as_deref() {
        Some(&[query, key, value]) => [query, key, value].map(Expr::i64),
        Some([]) | None => [0; 3].map(|_| &total / 3),
        Some(_) => return Err(n.error("needs three `qkv_hidden_sizes`")),
    };
    let [query, key, value] =
        thirds(n, projected, widths)?.map(|part| split_heads(n, &part, heads));
    let (query, mut key, mut value) = (query?, key?, value?);
    if let Some(past) = n.optional(past)? {
        key = n.concat(vec![n.pick(&past, 0, Expr::i64(0))?, key], 2)?;
        value = n.concat(vec![n.pick(&past, 0, Expr::i64(1))?, value], 2)?;
    }
    let attended = attend(n, [&query, &key, &value], masks.bias(n, &query, &key)?)?;
    let mut outputs = vec![merge_heads(n, &attended.output)?];
    if n.wants(1) {
        outputs.push(op!(n, "stack", Atom::Tuple(vec![key, value]); axis = 0));
    }
    Ok(outputs)
}

fn multi_head(n: &Node) -> Result<Vec<Atom>> {
    n.refuse([8, 9], &[])?;
    if n.shape(0)?.len() != 3 || !n.has(2) {
        return Err(n.unsupported("packed queries, keys or values"));
    }
    let (mut parts, heads) = (
        [n.input(0)?, n.input(1)?, n.input(2)?],
        n.positive("num_heads", 0)?,
    );
    if let Some(bias) = n.optional(3)? {
        let (width, total) = (n.shape(0)?.remove(2), Expr::product(n.shape(3)?));
        let biases = thirds(n, &bias, [width.clone(), width.clone(), total - width * 2])?;
        for (part, bias) in parts.iter_mut().zip(biases) {
            // Keys and values whose heads are split come from a cache, and have their bias already.
            if n.type_of(part)?.0.len() == 3 {
                *part = op!(n, "add", part, bias);
            }
        }
    }
    let [query, key, value] = parts.map(|part| split_heads(n, &part, heads));
    let (query, key, value) = (query?, after_past(n, 6, key?)?, after_past(n, 7, value?)?);
    let bias = Masks {
        padding: 4,
        bias: Some(5),
    }
    .bias(n, &query, &key)?;
    let attended = attend(n, [&query, &key, &value], bias)?;
    Ok(vec![merge_heads(n, &attended.output)?, key, value])
}

fn rotary_embedding(n: &Node) -> Result<Atom> {
    n.refuse([], &["is_packed_batching"])?;
    let (shape, mut positions) = (n.shape_of_rank(0, 3)?, n.input(1)?);
    // A lone position is that of the first token.
    if n.shape(1)?.len() < 2 {
        let counted = op!(
            n,
            "add",
            n.arange(&shape[shape.len() - 2])?,
            n.reshape(&positions, Vec::new())?
        );
        positions = op!(n, "expand_dims", counted; axis = 0);
    }
    let [_, pairs] = n.dims(&n.input(2)?)?;
    let implied = (&shape[2] / (pairs * 2).max(1)).as_int().unwrap_or(0);
    let heads = if n.int("num_heads", 0) > 0 {
        n.int("num_heads", 0)
    } else {
        implied
    };
    let table =
        |index: usize| -> Result<Atom> { Ok(op!(n, "take", n.input(index)?, positions; axis = 0)) };
    rotate_input(n, &table(2)?, &table(3)?, heads)
}

/// Each sequence has its own length in the caches, which may have room to spare.
fn grouped_query(n: &Node) -> Result<Vec<Atom>> {
    n.refuse(
        11..17,
        &["qk_output", "sliding_window_cache", "kv_cache_bit_width"],
    )?;
    if n.int("smooth_softmax", 0) == 1 || !n.flag("causal", true) {
        return Err(n.unsupported("`smooth_softmax`, or without `causal`,"));
    }
    let [mut query, mut key, value] = grouped_heads(n)?;
    let ([_, _, queries, _], total) = (n.dims(&query)?, n.size(6)?);
    let lengths = n.along(
        &n.with_number("add", &n.cast(&n.input(5)?, DType::I64)?, 1.0)?,
        0,
        2,
    )?;
    // In a first prompt, a sequence that is shorter than the others is padded at its end.
    let before = op!(
        n,
        "nn.relu",
        op!(n, "subtract", lengths, n.size_tensor(queries.clone())?)
    );
    if n.flag("do_rotary", false) {
        let positions = match n.optional(9)? {
            Some(positions) => positions,
            None => op!(n, "add", before, n.arange(&queries)?),
        };
        let table = |index: usize| -> Result<Atom> {
            Ok(op!(n, "take", n.input(index)?, positions; axis = 0))
        };
        let (cosines, sines, is_interleaved) =
            (table(7)?, table(8)?, n.flag("rotary_interleaved", false));
        query = rotate(n, &query, [&cosines, &sines], is_interleaved)?;
        key = rotate(n, &key, [&cosines, &sines], is_interleaved)?;
    }
    let before = n.along(&before, 0, 4)?;
    let (key, value) = (
        cached(n, 3, &key, &before, &total)?,
        cached(n, 4, &value, &before, &total)?,
    );
    let bias = grouped_bias(n, &query, &key, &before)?;
    let attended = attend(n, [&query, &key, &value], bias)?;
    Ok(vec![merge_heads(n, &attended.output)?, key, value])
}

fn grouped_heads(n: &Node) -> Result<[Atom; 3]> {
    let (heads, shared) = (n.positive("num_heads", 0)?, n.positive("kv_num_heads", 0)?);
    let [query, key, value] = if n.has(1) {
        [n.input(0)?, n.input(1)?, n.input(2)?]
    } else {
        let features = n.shape_of_rank(0, 3)?.remove(2) / (heads + 2 * shared);
        thirds(
            n,
            &n.input(0)?,
            [heads, shared, shared].map(|heads| &features * heads),
        )?
    };
    Ok([
        split_heads(n, &query, heads)?,
        split_heads(n, &key, shared)?,
        split_heads(n, &value, shared)?,
    ])
}

/// The cache in input `past`, grown to `total` if it is shorter, with `new` after each sequence's `before`.
fn cached(n: &Node, past: usize, new: &Atom, before: &Atom, total: &Expr) -> Result<Atom> {
    let ([batch, heads, count, features], dtype) = (n.dims(new)?, n.type_of(new)?.1);
    let shape = |length: Expr| vec![batch.clone(), heads.clone(), length, features.clone()];
    let held = if n.has(past) {
        n.shape_of_rank(past, 4)?.remove(2)
    } else {
        Expr::i64(0)
    };
    let room = n.zeros(shape((total - held).max(0)), dtype)?;
    let places = op!(n, "add", before, n.along(&n.arange(&count)?, 2, 4)?);
    let places = op!(n, "broadcast_to", places, Atom::Shape(shape(count)));
    Ok(op!(n, "scatter_elements", after_past(n, past, room)?, places, new; axis = 2))
}

fn grouped_bias(n: &Node, query: &Atom, key: &Atom, before: &Atom) -> Result<Bias> {
    let ([_, _, queries, _], [_, _, keys, _]) = (n.dims(query)?, n.dims(key)?);
    let (mut bias, hidden) = (Bias::default(), n.number(f64::NEG_INFINITY, query)?);
    let distances = distances(n, &queries, &keys, before)?;
    bias.hide(
        n,
        &n.with_number("greater_equal", &distances, 0.0)?,
        &hidden,
    )?;
    let window = n.int("local_window_size", -1);
    if window >= 0 {
        bias.hide(
            n,
            &n.with_number("less", &distances, window as f64)?,
            &hidden,
        )?;
    }
    if let Some(term) = n.optional(10)? {
        bias.add(n, n.with_size(&term, 3, &keys)?)?;
    }
    Ok(bias)
}

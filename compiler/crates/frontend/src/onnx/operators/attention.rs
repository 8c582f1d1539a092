//! Attention and rotary embeddings. Tensors are laid out as batch, head, position, feature.

use super::pad::pad_axis_with;
use super::prelude::*;
use crate::onnx::loops::{Count, Iteration};

pub(super) fn define(t: &mut Table) {
    t.many("Attention", attention);
    t.composite("RotaryEmbedding", |n| {
        let table = |index: usize| match n.optional(3)? {
            Some(positions) => Ok(op!(n, "take", n.input(index)?, positions; axis = 0)),
            None => n.input(index),
        };
        rotate_input(n, &table(1)?, &table(2)?, n.int("num_heads", 0))
    });
    t.many("LinearAttention", linear_attention);
}

/// From batch, position, and heads side by side. A tensor of rank 4 has its heads already.
pub(super) fn split_heads(n: &Node, x: &Atom, heads: i64) -> Result<Atom> {
    if n.type_of(x)?.0.len() == 4 {
        return Ok(x.clone());
    }
    let [batch, length, features] = n.dims(x)?;
    if heads < 1 {
        return Err(n.error("needs its number of heads for an input of rank 3"));
    }
    n.permute(
        &n.reshape(x, vec![batch, length, Expr::i64(heads), features / heads])?,
        [0, 2, 1, 3],
    )
}

pub(super) fn merge_heads(n: &Node, x: &Atom) -> Result<Atom> {
    let [batch, heads, length, features] = n.dims(x)?;
    n.reshape(
        &n.permute(x, [0, 2, 1, 3])?,
        vec![batch, length, heads * features],
    )
}

/// Repeats each head for the neighbouring heads that share it.
fn share_heads(n: &Node, x: &Atom, heads: &Expr) -> Result<Atom> {
    let [_, own, ..] = n.dims::<4>(x)?;
    match (own.as_int(), heads.as_int()) {
        (Some(own @ 1..), Some(heads)) if heads > own && heads % own == 0 => {
            Ok(op!(n, "repeat", x; repeats = heads / own, axis = 1))
        }
        _ => n.with_size(x, 1, heads),
    }
}

/// Multiplies by the attribute `scale`, or by `1 / sqrt(features)` if it is left out or 0.
fn scale_scores(n: &Node, scores: &Atom, features: &Expr) -> Result<Atom> {
    let stated = n.float("scale", 0.0);
    if stated != 0.0 {
        return n.scaled(scores, stated);
    }
    if let Some(features) = features.as_int() {
        return n.scaled(scores, (features as f64).sqrt().recip());
    }
    let features = n.cast(&n.size_tensor(features.clone())?, n.type_of(scores)?.1)?;
    Ok(op!(n, "multiply", scores, op!(n, "rsqrt", features)))
}

/// What is added to the scores before the softmax.
#[derive(Default)]
pub(super) struct Bias {
    total: Option<Atom>,
    /// Whether a query may have every key hidden by minus infinity. It then attends to nothing.
    pub(super) may_hide_all: bool,
}

impl Bias {
    pub(super) fn add(&mut self, n: &Node, term: Atom) -> Result<()> {
        self.total = Some(match self.total.take() {
            Some(total) => n.elementwise("add", vec![total, term])?,
            None => term,
        });
        Ok(())
    }

    /// Adds `penalty`, a tensor of rank 0, wherever `is_seen` is false.
    pub(super) fn hide(&mut self, n: &Node, is_seen: &Atom, penalty: &Atom) -> Result<()> {
        self.add(
            n,
            op!(n, "where", is_seen, n.number(0.0, penalty)?, penalty),
        )
    }
}

/// How many positions each key lies behind each query. The first query is at `offset`.
pub(super) fn distances(n: &Node, queries: &Expr, keys: &Expr, offset: &Atom) -> Result<Atom> {
    let positions = op!(n, "add", n.along(&n.arange(queries)?, 0, 2)?, offset);
    Ok(op!(n, "subtract", positions, n.arange(keys)?))
}

pub(super) struct Attended {
    pub(super) output: Atom,
    /// The scores: scaled, capped, biased, and after the softmax.
    stages: [Atom; 4],
    /// Which queries have every key hidden.
    is_blind: Option<Atom>,
}

impl Attended {
    /// The softmax of a row that is all minus infinity is NaN, where ONNX wants zeros.
    fn zero_where_blind(&self, n: &Node, x: &Atom) -> Result<Atom> {
        match &self.is_blind {
            Some(is_blind) => n.elementwise(
                "where",
                vec![is_blind.clone(), n.number(0.0, x)?, x.clone()],
            ),
            None => Ok(x.clone()),
        }
    }
}

/// `softmax(scale * QKᵀ + bias) V`, with the node's `scale` and `softcap`.
pub(super) fn attend(n: &Node, [query, key, value]: [&Atom; 3], bias: Bias) -> Result<Attended> {
    let [batch, heads, _, features] = n.dims(query)?;
    let shared = |x: &Atom| share_heads(n, &n.with_size(x, 0, &batch)?, &heads);
    let products = op!(n, "matmul", query, n.permute(&shared(key)?, [0, 1, 3, 2])?);
    let scaled = scale_scores(n, &products, &features)?;
    let (cap, mut capped) = (n.float("softcap", 0.0), scaled.clone());
    if cap > 0.0 {
        capped = n.scaled(&op!(n, "tanh", n.with_number("divide", &scaled, cap)?), cap)?;
    }
    let (mut biased, mut is_blind) = (capped.clone(), None);
    if let Some(total) = bias.total {
        biased = n.elementwise("add", vec![biased, total.clone()])?;
        if bias.may_hide_all {
            let greatest = op!(n, "max", total; axis = -1, keepdims = true);
            is_blind = Some(n.with_number("equal", &greatest, f64::NEG_INFINITY)?);
        }
    }
    let weights = op!(n, "nn.softmax", biased);
    let output = op!(n, "matmul", weights, shared(value)?);
    let mut attended = Attended {
        output,
        stages: [scaled, capped, biased, weights],
        is_blind,
    };
    attended.output = attended.zero_where_blind(n, &attended.output)?;
    Ok(attended)
}

/// The cache in input `past`, if there is one, followed by `x`.
pub(super) fn after_past(n: &Node, past: usize, x: Atom) -> Result<Atom> {
    n.concat(n.optional(past)?.into_iter().chain([x]).collect(), 2)
}

fn attention(n: &Node) -> Result<Vec<Atom>> {
    if n.has(4) != n.has(5) || n.has(4) && n.has(6) {
        return Err(n.error("needs both pasts or neither, and no `nonpad_kv_seqlen` with them"));
    }
    let (dtype, shared_heads) = (n.dtype(0)?, n.int("kv_num_heads", 0));
    let query = n.widen(&split_heads(n, &n.input(0)?, n.int("q_num_heads", 0))?)?;
    let key = after_past(n, 4, split_heads(n, &n.input(1)?, shared_heads)?)?;
    let value = after_past(n, 5, split_heads(n, &n.input(2)?, shared_heads)?)?;
    let bias = attention_bias(n, &query, &key)?;
    let real = |x: &Atom| n.cast(x, accumulator(dtype));
    let attended = attend(n, [&query, &real(&key)?, &real(&value)?], bias)?;
    let mut output = attended.output.clone();
    if n.shape(0)?.len() == 3 {
        output = merge_heads(n, &output)?;
    }
    let mut outputs = vec![n.cast(&output, dtype)?, key, value];
    if n.wants(3) {
        let scores = match n.int("qk_matmul_output_mode", 0) {
            mode @ 0..3 => attended.stages[mode as usize].clone(),
            3 => attended.zero_where_blind(n, &attended.stages[3])?,
            mode => return Err(n.error(format!("has no `qk_matmul_output_mode` {mode}"))),
        };
        outputs.push(n.cast(&scores, dtype)?);
    }
    Ok(outputs)
}

fn attention_bias(n: &Node, query: &Atom, key: &Atom) -> Result<Bias> {
    let ([_, _, queries, _], [_, _, keys, _]) = (n.dims(query)?, n.dims(key)?);
    let (mut bias, hidden) = (Bias::default(), n.number(f64::NEG_INFINITY, query)?);
    if let Some(mask) = n.optional(3)? {
        let term = if n.dtype(3)?.is_bool() {
            op!(n, "where", mask, n.number(0.0, query)?, hidden)
        } else {
            n.cast(&mask, n.type_of(query)?.1)?
        };
        // Keys past the end of a short mask are hidden.
        let shape = n.shape_of_rank(3, 1)?;
        let (last, missing) = (shape.len() - 1, simplified(&keys - &shape[shape.len() - 1]));
        let padded = pad_axis_with(n, &term, last, [Expr::i64(0), missing], &hidden)?;
        bias.add(n, n.with_size(&padded, last, &keys)?)?;
    }
    let past = if n.has(4) {
        n.shape_of_rank(4, 4)?.remove(2)
    } else {
        Expr::i64(0)
    };
    let mut offset = n.size_tensor(past)?;
    if let Some(lengths) = n.optional(6)? {
        let lengths = n.along(&lengths, 0, 4)?;
        bias.hide(n, &op!(n, "less", n.arange(&keys)?, lengths), &hidden)?;
        offset = op!(n, "subtract", lengths, n.size_tensor(queries.clone())?);
    }
    let behind = n.int("left_window_size", -1);
    let ahead = if n.flag("is_causal", false) {
        0
    } else {
        n.int("right_window_size", -1)
    };
    for (reach, test, bound) in [
        (behind, "less_equal", behind),
        (ahead, "greater_equal", ahead.saturating_neg()),
    ] {
        if reach >= 0 {
            let distances = distances(n, &queries, &keys, &offset)?;
            bias.hide(n, &n.with_number(test, &distances, bound as f64)?, &hidden)?;
        }
    }
    bias.may_hide_all = n.has(3) || n.has(6) || behind >= 0;
    Ok(bias)
}

/// Rotates input 0, which has its heads split or side by side.
pub(super) fn rotate_input(n: &Node, cosines: &Atom, sines: &Atom, heads: i64) -> Result<Atom> {
    let x = split_heads(n, &n.input(0)?, heads)?;
    let [_, _, _, features] = n.dims(&x)?;
    let stated = n.int("rotary_embedding_dim", 0);
    let pairs = if stated > 0 {
        Expr::i64(stated / 2)
    } else {
        features / 2
    };
    let [cosines, sines] = [cosines, sines].map(|table| n.with_size(table, 2, &pairs));
    let rotated = rotate(n, &x, [&cosines?, &sines?], n.flag("interleaved", false))?;
    if n.shape(0)?.len() == 3 {
        return merge_heads(n, &rotated);
    }
    Ok(rotated)
}

/// Turns the leading pairs of features by angles that are laid out as batch, position, pair.
pub(super) fn rotate(n: &Node, x: &Atom, angles: [&Atom; 2], is_interleaved: bool) -> Result<Atom> {
    let ([batch, heads, length, features], [_, _, pairs]) = (n.dims(x)?, n.dims(angles[0])?);
    let turned = simplified(&pairs * 2);
    let half = |which: i64| {
        if !is_interleaved {
            return n.slice(x, 3, &pairs * which, &pairs * (which + 1));
        }
        let [axis, start, step] = [3, which, 2].map(|value| prims([Expr::i64(value)]));
        Ok(op!(
            n,
            "strided_slice",
            x,
            axis,
            start,
            prims([turned.clone()]),
            step
        ))
    };
    let (real, imaginary) = (half(0)?, half(1)?);
    let times = |part: &Atom, table: &Atom| {
        n.elementwise(
            "multiply",
            vec![part.clone(), op!(n, "expand_dims", table; axis = 1)],
        )
    };
    let [cosines, sines] = angles;
    let mut parts = vec![
        op!(
            n,
            "subtract",
            times(&real, cosines)?,
            times(&imaginary, sines)?
        ),
        op!(n, "add", times(&real, sines)?, times(&imaginary, cosines)?),
    ];
    if is_interleaved {
        let stacked = op!(n, "stack", Atom::Tuple(parts); axis = 4);
        parts = vec![n.reshape(&stacked, vec![batch, heads, length, turned.clone()])?];
    }
    if turned != features {
        parts.push(n.slice(x, 3, turned, features)?);
    }
    n.concat(parts, 3)
}

/// Each head's state is a matrix that every position decays, corrects and reads.
fn linear_attention(node: &Node) -> Result<Vec<Atom>> {
    let n = &node.widened()?;
    let rules = [
        ("gated_delta", [true, true]),
        ("linear", [false, false]),
        ("gated", [true, false]),
        ("delta", [false, true]),
    ];
    if n.choice("update_rule", &rules)? != [n.has(4), n.has(5)] {
        return Err(n.error("needs `decay` and `beta` exactly where its `update_rule` uses them"));
    }
    let (query_heads, key_heads) = (
        n.positive("q_num_heads", 0)?,
        n.positive("kv_num_heads", 0)?,
    );
    let heads = if n.int("v_num_heads", 0) == 0 {
        key_heads
    } else {
        n.positive("v_num_heads", 0)?
    };
    let read_heads = Expr::i64(heads.max(query_heads));
    let query = share_heads(n, &split_heads(n, &n.input(0)?, query_heads)?, &read_heads)?;
    let key = share_heads(
        n,
        &split_heads(n, &n.input(1)?, key_heads)?,
        &Expr::i64(heads),
    )?;
    let value = split_heads(n, &n.input(2)?, heads)?;
    let ([batch, _, length, key_width], [_, _, _, value_width]) = (n.dims(&key)?, n.dims(&value)?);
    let decay = n
        .optional(4)?
        .map(|decay| split_heads(n, &op!(n, "exp", decay), heads))
        .transpose()?;
    let rate = n
        .optional(5)?
        .map(|rate| n.permute(&op!(n, "expand_dims", rate; axis = 3), [0, 2, 1, 3]))
        .transpose()?;
    let empty = || {
        n.zeros(
            vec![batch, Expr::i64(heads), key_width.clone(), value_width],
            n.dtype(0)?,
        )
    };
    let initial = n.optional(3)?.map_or_else(empty, Ok)?;
    let outputs = n.repeat(Count::Exactly(length), &[initial], &mut |step,
                                                                      states|
     -> Result<
        Iteration,
    > {
        // One position, as a row if `axis` is 2 and as a column if it is 3.
        let now = |x: &Atom, axis: i64| -> Result<Atom> {
            Ok(op!(n, "expand_dims", n.pick(x, 2, step.clone())?; axis = axis))
        };
        let (mut state, mut update) = (states[0].clone(), now(&value, 2)?);
        if let Some(decay) = &decay {
            state = op!(n, "multiply", state, now(decay, 3)?);
        }
        if let Some(rate) = &rate {
            let error = op!(
                n,
                "subtract",
                update,
                op!(n, "matmul", now(&key, 2)?, state)
            );
            update = op!(n, "multiply", error, now(rate, 2)?);
        }
        state = op!(n, "add", state, op!(n, "multiply", now(&key, 3)?, update));
        let read = op!(
            n,
            "matmul",
            now(&query, 2)?,
            share_heads(n, &state, &read_heads)?
        );
        let mut rows = vec![scale_scores(
            n,
            &op!(n, "squeeze", read; axis = vec![2i64]),
            &key_width,
        )?];
        if n.wants(2) {
            rows.push(state.clone());
        }
        Ok(Iteration::of(vec![state], rows))
    })?;
    let state_type = node.dtype(if n.has(3) { 3 } else { 0 })?;
    let output = merge_heads(n, &n.permute(&outputs[1], [1, 2, 0, 3])?)?;
    let mut results = vec![
        n.cast(&output, node.dtype(0)?)?,
        n.cast(&outputs[0], state_type)?,
    ];
    if let Some(trajectory) = outputs.get(2) {
        results.push(n.cast(&n.permute(trajectory, [1, 0, 2, 3, 4])?, state_type)?);
    }
    Ok(results)
}

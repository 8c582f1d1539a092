//! Matrix products and what is made of them.

use super::elementwise::broadcast;
use super::prelude::*;
use crate::compute::broadcast_indices;

pub(super) fn define(t: &mut Table) {
    t.family("Linear algebra");
    t.kernel(
        "matmul",
        "x1, x2; out_dtype=None",
        "The matrix product, with NumPy's rules for vectors and batches.",
        matmul,
    );
    t.expansion(
        "linear",
        "data, weight, bias=None; out_dtype=None",
        "`data` times the transpose of `weight`, plus `bias`.",
        |c, b| {
            let weight = b.call("permute_dims", &[&c.arg(1)])?;
            let product = b.op("matmul", [c.arg(0), weight], c.call.attrs.clone())?;
            if c.has(2) {
                b.call("add", &[&product, &c.arg(2)])
            } else {
                Ok(product)
            }
        },
    );
    t.kernel(
        "outer",
        "x1, x2",
        "The outer product of two vectors.",
        |c| {
            let (a, b) = (c.ranked(0, 1)?, c.ranked(1, 1)?);
            Ok(
                c.compute(&[a.count(), b.count()], c.common_dtype(&[a, b])?, |i| {
                    a.at(&i[..1]) * b.at(&i[1..])
                }),
            )
        },
    );
    t.kernel(
        "einsum",
        "operands: tuple; subscripts",
        "A sum of products in Einstein's notation, as in NumPy.",
        einsum,
    );
    for name in ["nn.attention", "nn.attention_bias"] {
        let signature =
            "query, key, value, bias=None; scale=None, causal_mask=None, window_size=None";
        t.expansion(
            name,
            signature,
            "`softmax(scale * QKᵀ + bias) V`, on tensors laid out as batch, sequence, head, feature.",
            attention,
        );
    }
    let signature = "queries, keys, values, seqstart_q, max_seqlen_q, seqstart_k=None, max_seqlen_k=None; \
                     scale=None, causal_mask=None, window_size=None";
    t.typed(
        "nn.attention_var_len",
        signature,
        "Attention over sequences laid end to end.",
        |c| {
            let query = c.ranked(0, 4)?;
            Ok(Type::tensor(
                replaced(&query.shape, 3, c.ranked(2, 4)?.shape[3].clone()),
                query.dtype,
            ))
        },
    );
    t.kernel(
        "_causal_mask",
        "scores, offset, window=None",
        "Hides the keys after each query, and those before its window.",
        |c| {
            let (x, offset) = (c.ranked(0, 4)?, c.size(1)?);
            let window = c.has(2).then(|| c.size(2)).transpose()?;
            Ok(c.compute(&x.shape, x.dtype, |i| {
                let behind = &i[2] + offset - &i[3];
                let seen = Expr::all(
                    [behind.clone().ge(0)]
                        .into_iter()
                        .chain(window.map(|window| behind.lt(window))),
                );
                Expr::select(seen, x.at(i), Expr::lowest(x.dtype))
            }))
        },
    );
}

fn matmul(c: &Context) -> Result<Array> {
    let (a, b) = (c.tensor(0)?, c.tensor(1)?);
    ensure!(
        c,
        a.rank() > 0 && b.rank() > 0,
        "needs vectors or matrices, got {} and {}",
        a.ty(),
        b.ty()
    );
    let dtype = if c.is_set("out_dtype") {
        c.dtype("out_dtype", a.dtype)?
    } else {
        c.common_dtype(&[a, b])?
    };
    let (a_batch, a_matrix) = a.shape.split_at(a.rank().saturating_sub(2));
    let (b_batch, b_matrix) = b.shape.split_at(b.rank().saturating_sub(2));
    let ((rows, inner), columns) = (a_matrix.split_at(a_matrix.len() - 1), &b_matrix[1..]);
    c.equal(&inner[0], &b_matrix[0], "equal inner sizes")?;
    let batch = broadcast(c, a_batch, b_batch)?;
    Ok(c.reduce(
        "matmul",
        (&[&batch, rows, columns].concat(), dtype),
        Reducer::Sum,
        inner,
        |i, k| {
            let (outer, (row, column)) = (&i[..batch.len()], i[batch.len()..].split_at(rows.len()));
            let left = a.at(&[&broadcast_indices(a_batch, outer), row, k].concat());
            let right = b.at(&[&broadcast_indices(b_batch, outer), k, column].concat());
            Reducer::Product.combine(left.cast(dtype), right.cast(dtype))
        },
    ))
}

/// A letter, or one of the axes that `...` stands for, counted from the last. Those sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Elided(std::cmp::Reverse<usize>),
    Letter(char),
}

fn labels(c: &Context, term: &str, elided: usize) -> Result<Vec<Label>> {
    let (before, after) = term
        .split_once("...")
        .map_or((term, None), |(before, after)| (before, Some(after)));
    let mut letters = before.chars().chain(after.unwrap_or_default().chars());
    ensure!(
        c,
        letters.all(|letter| letter.is_ascii_alphabetic()),
        "needs letters and one `...` at most, got \"{term}\""
    );
    let middle_axes = if after.is_some() { elided } else { 0 };
    let middle = (0..middle_axes)
        .rev()
        .map(|axis| Label::Elided(std::cmp::Reverse(axis)));
    Ok(before
        .chars()
        .map(Label::Letter)
        .chain(middle)
        .chain(after.unwrap_or_default().chars().map(Label::Letter))
        .collect())
}

fn einsum(c: &Context) -> Result<Array> {
    let (operands, text) = (c.tensors(0)?, c.text("subscripts")?.replace(' ', ""));
    let (inputs, output) = text
        .split_once("->")
        .map_or((&*text, None), |(inputs, output)| (inputs, Some(output)));
    let terms: Vec<_> = inputs.split(',').collect();
    ensure!(
        c,
        terms.len() == operands.len(),
        "has {} terms in \"{text}\" for {} operands",
        terms.len(),
        operands.len()
    );
    ensure!(
        c,
        terms.len() <= 64,
        "takes at most 64 operands, got {}",
        terms.len()
    );
    let (mut sizes, mut named) = (
        std::collections::BTreeMap::<Label, (Expr, usize)>::new(),
        Vec::new(),
    );
    for (term, x) in terms.iter().zip(&operands) {
        let labels = labels(c, term, (x.rank() + 3).saturating_sub(term.len()))?;
        ensure!(
            c,
            labels.len() == x.rank(),
            "got the term \"{term}\" for {}",
            x.ty()
        );
        for (label, size) in labels.iter().zip(&x.shape) {
            let (known, uses) = sizes.entry(*label).or_insert((size.clone(), 0));
            *known =
                broadcast(c, std::slice::from_ref(known), std::slice::from_ref(size))?.remove(0);
            *uses += 1;
        }
        named.push(labels);
    }
    let is_elided = |label: &Label| matches!(label, Label::Elided(_));
    let kept = match output {
        Some(term) => labels(
            c,
            term,
            sizes.keys().filter(|label| is_elided(label)).count(),
        )?,
        None => sizes
            .iter()
            .filter(|(label, (_, uses))| is_elided(label) || *uses == 1)
            .map(|(label, _)| *label)
            .collect(),
    };
    let distinct = kept
        .iter()
        .enumerate()
        .all(|(at, label)| sizes.contains_key(label) && !kept[..at].contains(label));
    ensure!(
        c,
        distinct,
        "needs a result of distinct letters that its operands have, got \"{text}\""
    );
    let order: Vec<_> = kept
        .iter()
        .chain(sizes.keys().filter(|label| !kept.contains(label)))
        .collect();
    let extents: Vec<_> = order.iter().map(|label| sizes[label].0.clone()).collect();
    let (shape, summed) = extents.split_at(kept.len());
    Ok(c.reduce(
        "T_einsum",
        (shape, c.common_dtype(&operands)?),
        Reducer::Sum,
        summed,
        |i, r| {
            let index = |label: &Label| {
                order
                    .iter()
                    .zip(i.iter().chain(r))
                    .find(|(known, _)| **known == label)
                    .map(|(_, i)| i.clone())
            };
            Expr::product(operands.iter().zip(&named).map(|(x, labels)| {
                x.broadcast_at(&labels.iter().filter_map(index).collect::<Vec<_>>())
            }))
        },
    ))
}

fn attention(c: &Context, b: &mut Builder) -> Result<Atom> {
    let (query, key, _) = (c.ranked(0, 4)?, c.ranked(1, 4)?, c.ranked(2, 4)?);
    let mut arranged = |index: usize, axes: [i64; 4]| {
        let moved = b.op(
            "permute_dims",
            [c.arg(index)],
            Attrs::new().with("axes", Attr::ints(axes)),
        )?;
        // Fewer heads of keys and values are each shared by a group of query heads.
        match (query.shape[2].as_int(), c.tensor(index)?.shape[2].as_int()) {
            (Some(heads), Some(shared)) if shared > 0 && heads > shared => b.op(
                "repeat",
                [moved],
                Attrs::new().with("repeats", heads / shared).with("axis", 1),
            ),
            _ => Ok(moved),
        }
    };
    let (q, k, v) = (
        arranged(0, [0, 2, 1, 3])?,
        arranged(1, [0, 2, 3, 1])?,
        arranged(2, [0, 2, 1, 3])?,
    );
    let scale = match query.shape[3].as_int() {
        _ if c.is_set("scale") => Expr::float(c.float("scale")?, DType::F64),
        Some(features) => Expr::float((features as f64).sqrt().recip(), DType::F64),
        None => query.shape[3]
            .clone()
            .cast(DType::F64)
            .apply(Intrinsic::Rsqrt),
    };
    let scores = b.call("matmul", &[&q, &k])?;
    let mut scores = b.call("multiply", &[&scores, &Atom::Prim(scale.cast(query.dtype))])?;
    if c.has(3) {
        scores = b.call("add", &[&scores, &c.arg(3)])?;
    }
    if c.is_set("causal_mask") {
        let from_end = c.choice("causal_mask", &["TopLeft", "BottomRight"])? == "BottomRight";
        let offset = Atom::Prim(if from_end {
            &key.shape[1] - &query.shape[1]
        } else {
            Expr::i64(0)
        });
        let window = if c.is_set("window_size") {
            Atom::Prim(Expr::i64(c.positive("window_size")?))
        } else {
            Atom::None
        };
        scores = b.call("_causal_mask", &[&scores, &offset, &window])?;
    }
    let weights = b.call("nn.softmax", &[&scores])?;
    let mixed = b.call("matmul", &[&weights, &v])?;
    b.op(
        "permute_dims",
        [mixed],
        Attrs::new().with("axes", Attr::ints([0, 2, 1, 3])),
    )
}

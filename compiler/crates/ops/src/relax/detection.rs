//! Decoding, filtering and suppressing the boxes that a detection network proposes.

use super::prelude::*;
use super::search::merge_sort;

pub(super) fn define(t: &mut Table) {
    let signature = "cls_pred, loc_pred, anchor; clip=False, threshold=0.0, variances=1.0, keep_background=True, \
                     apply_softmax=True";
    t.expansion(
        "vision.multibox_transform_loc",
        signature,
        "Decodes boxes from offsets to anchors, and scores them.",
        |c, b| {
            c.ranked(0, 3)?;
            let softmax = c.flag("apply_softmax")?;
            let scores = if softmax {
                b.op("nn.softmax", [c.arg(0)], Attrs::new().with("axis", 1))?
            } else {
                c.arg(0)
            };
            b.op(
                "_decode_boxes",
                [scores, c.arg(1), c.arg(2)],
                c.call.attrs.clone(),
            )
        },
    );
    t.kernel(
        "_decode_boxes",
        signature,
        "Decodes boxes, and zeroes the scores that do not count.",
        decode,
    );
    let signature = "data; score_threshold=0, id_index=0, score_index=1";
    t.kernel(
        "vision.get_valid_counts",
        signature,
        "Counts the boxes that score enough, and moves them to the front.",
        valid_counts,
    );
    let signature = "data, valid_count, indices; max_output_size=-1, iou_threshold=0.5, force_suppress=False, \
                     top_k=-1, coord_start=2, score_index=1, id_index=0, return_indices=True, \
                     invalid_to_bottom=False, soft_nms_sigma=0.0, score_threshold=0.0";
    let doc =
        "Drops the boxes that overlap a better one. Soft suppression is typed, but does not run.";
    t.kernel("vision.non_max_suppression", signature, doc, suppression);
    let signature = "boxes, scores, max_output_boxes_per_class, iou_threshold, score_threshold; output_format='onnx'";
    let doc = "Rows of batch, class and box for the boxes kept, and their count. Only the `onnx` format runs.";
    t.kernel(
        "vision.all_class_non_max_suppression",
        signature,
        doc,
        suppression_by_class,
    );
}

/// The entry at `column` of box `index` in image `batch`.
fn entry(boxes: &Array, batch: &Expr, index: &Expr, column: i64) -> Expr {
    boxes.at(&[batch.clone(), index.clone(), Expr::i64(column)])
}

/// A column of each box, and the `width - 1` after it.
fn column(c: &Context, boxes: &Array, key: &str, width: i64) -> Result<i64> {
    let (column, size) = (
        c.per_axis(key, 1, -i64::from(key == "id_index"))?[0],
        &boxes.shape[2],
    );
    c.require(size.clone().ge(column + width), || {
        format!("got {column} for `{key}`, but a box has {size} entries")
    })?;
    Ok(column)
}

fn decode(c: &Context) -> Result<Vec<Array>> {
    let (scores, offsets, anchors) = (c.ranked(0, 3)?, c.ranked(1, 2)?, c.ranked(2, 3)?);
    let (batch, count, dtype) = (&scores.shape[0], &scores.shape[2], c.floats(0)?.dtype);
    c.equal_shapes(
        &offsets.shape,
        &[batch.clone(), count * 4],
        "four offsets for each anchor",
    )?;
    c.equal_shapes(
        &anchors.shape,
        &[Expr::i64(1), count.clone(), Expr::i64(4)],
        "four edges for each anchor",
    )?;
    let variances = c.attr("variances");
    let variance = |k: i64| {
        variances
            .as_list()
            .map_or(Some(variances), |list| list.get(k as usize))?
            .as_float()
    };
    let variances: Vec<_> = (0..4)
        .map(variance)
        .collect::<Option<_>>()
        .ok_or_else(|| c.error("needs four `variances`"))?;
    let (clip, threshold, background) = (
        c.flag("clip")?,
        c.float("threshold")?,
        c.flag("keep_background")?,
    );
    // Anchors and offsets have x first, and the result has y first.
    let boxes = c.stage(
        "T_boxes",
        &[batch.clone(), count.clone(), Expr::i64(4)],
        dtype,
        |i| {
            let edge = |axis: i64| {
                let [low, high] = [axis, axis + 2]
                    .map(|column| entry(anchors, &Expr::i64(0), &i[1], column).cast(dtype));
                let offset = |k: i64| {
                    offsets.at(&[i[0].clone(), &i[1] * 4 + k]).cast(dtype) * variances[k as usize]
                };
                let half = offset(axis + 2).apply(Intrinsic::Exp) * (&high - &low) * 0.5;
                offset(axis) * (&high - &low)
                    + (low + high) * 0.5
                    + Expr::select(i[2].clone().lt(2), -half.clone(), half)
            };
            let edge = Expr::select((&i[2] % 2).equals(0), edge(1), edge(0));
            if clip { edge.min(1).max(0) } else { edge }
        },
    );
    let scores = c.stage("T_scores", &scores.shape, dtype, |i| {
        let counts = scores
            .at(i)
            .ge(threshold)
            .and(Expr::bool(background).or(i[1].clone().differs(0)));
        Expr::select(counts, scores.at(i), Expr::int(0, dtype))
    });
    Ok(vec![boxes, scores])
}

fn valid_counts(c: &Context) -> Result<Vec<Array>> {
    let (x, threshold) = (c.ranked(0, 3)?, c.float("score_threshold")?);
    let (id, score) = (
        column(c, x, "id_index", 1)?,
        column(c, x, "score_index", 1)?,
    );
    let valid = |i: &[Expr], k: &Expr| {
        let has_class = (id >= 0).then(|| entry(x, &i[0], k, id).ge(0));
        Expr::all(
            [entry(x, &i[0], k, score).gt(threshold)]
                .into_iter()
                .chain(has_class),
        )
    };
    let chosen = choose(
        c,
        &x.shape[..2],
        valid,
        None::<fn(&[Expr], &Expr, &Expr) -> Expr>,
    );
    let counts = c.stage("T_counts", &x.shape[..1], DType::I32, |i| {
        chosen.count.at(i)
    });
    let boxes = c.stage("T_boxes", &x.shape, x.dtype, |i| {
        chosen.or_absent(&i[..2], |k| x.at(&replaced(i, 1, k)))
    });
    Ok(vec![
        counts,
        boxes,
        c.stage("T_indices", &x.shape[..2], DType::I32, |i| {
            chosen.or_absent(i, |k| k)
        }),
    ])
}

/// For each row, the places that were chosen, in order, and how many there are.
struct Chosen {
    places: Array,
    count: Array,
    /// Whether each place was chosen.
    mask: Array,
}

impl Chosen {
    /// `value` of the `i`th place chosen, or -1 past the last.
    fn or_absent(&self, i: &[Expr], value: impl FnOnce(Expr) -> Expr) -> Expr {
        or_absent(self.places.at(i).ge(0), value(self.places.at(i)))
    }
}

fn or_absent(present: Expr, value: Expr) -> Expr {
    Expr::if_then_else(present, value.clone(), Expr::int(-1, value.dtype()))
}

/// Walks the last axis of `shape`, choosing each eligible place that clashes with none chosen before it.
fn choose(
    c: &Context,
    shape: &[Expr],
    eligible: impl FnOnce(&[Expr], &Expr) -> Expr,
    clashes: Option<impl FnOnce(&[Expr], &Expr, &Expr) -> Expr>,
) -> Chosen {
    let (rows, length) = shape.split_at(shape.len() - 1);
    let places = c.stage("places", shape, DType::I64, |_| Expr::i64(-1));
    let (count, mask) = (
        c.stage("count", rows, DType::I64, |_| Expr::i64(0)),
        c.allocate("mask", shape, DType::BOOL),
    );
    c.block("choose", &[(IterKind::Spatial, rows)], |i| {
        let at = |k: Expr| [i, &[k]].concat();
        c.repeat("k", &length[0], |k| {
            let own = at(k.clone());
            let compare = clashes.map_or(Stmt::nop(), |clashes| {
                let drop = c.store(&mask, &own, Expr::bool(false));
                c.repeat("j", &count.at(i), |j| {
                    c.when(clashes(i, &places.at(&at(j.clone())), k), [drop])
                })
            });
            let keep = [
                c.store(&places, &at(count.at(i)), k.clone()),
                c.store(&count, i, count.at(i) + 1),
            ];
            Stmt::seq([
                c.store(&mask, &own, eligible(i, k)),
                c.when(mask.at(&own), [compare]),
                c.when(mask.at(&own), keep),
            ])
        })
    });
    Chosen {
        places,
        count,
        mask,
    }
}

/// The intersection over the union of two boxes, each given by opposite corners from column `start` on.
fn overlap(boxes: &Array, batch: &Expr, pair: [Expr; 2], start: i64) -> Expr {
    let span = |index: &Expr, axis: i64| {
        let [a, b] = [axis, axis + 2].map(|column| entry(boxes, batch, index, start + column));
        (a.clone().min(&b), a.max(b))
    };
    let area = |index: &Expr| {
        Expr::product(
            [0, 1]
                .map(|axis| span(index, axis))
                .map(|(low, high)| high - low),
        )
    };
    let shared = Expr::product([0, 1].map(|axis| {
        let (a, b) = (span(&pair[0], axis), span(&pair[1], axis));
        (a.1.min(b.1) - a.0.max(b.0)).max(0)
    }));
    let union = area(&pair[0]) + area(&pair[1]) - &shared;
    Expr::select(
        union.clone().gt(0),
        shared / union,
        Expr::int(0, boxes.dtype),
    )
}

fn suppression(c: &Context) -> Result<Outputs> {
    let (x, valid, indices) = (
        c.floats(0).and(c.ranked(0, 3))?,
        c.integers(1)?,
        c.integers(2)?,
    );
    c.equal_shapes(&valid.shape, &x.shape[..1], "one count for each image")?;
    c.equal_shapes(&indices.shape, &x.shape[..2], "one index for each box")?;
    let (id, score, start) = (
        column(c, x, "id_index", 1)?,
        column(c, x, "score_index", 1)?,
        column(c, x, "coord_start", 4)?,
    );
    let (threshold, soft, forced) = (
        c.float("iou_threshold")?,
        c.float("soft_nms_sigma")? > 0.0,
        c.flag("force_suppress")?,
    );
    let [top, most] = [c.int("top_k")?, c.int("max_output_size")?]
        .map(|limit| if limit > 0 { limit } else { i64::MAX });
    if soft {
        c.refuse_to_run("soft suppression")?;
    }
    let order = merge_sort(c, &x.shape[..1], &x.shape[1], |i, a, b| {
        let (is_valid, better) = (
            |k: &Expr| k.clone().lt(valid.at(i)),
            entry(x, &i[0], &a, score).gt(entry(x, &i[0], &b, score)),
        );
        (Stmt::nop(), is_valid(&a).and(better.or(!is_valid(&b))))
    });
    let source = |i: &[Expr], k: &Expr| order.at(&[i[0].clone(), k.clone()]);
    let eligible = |i: &[Expr], k: &Expr| {
        k.clone()
            .lt(valid.at(i).cast(DType::I64).min(top))
            .and(entry(x, &i[0], &source(i, k), score).gt(0))
    };
    let clashes = |i: &[Expr], a: &Expr, b: &Expr| {
        let pair = [source(i, a), source(i, b)];
        let same_class = (id >= 0 && !forced)
            .then(|| entry(x, &i[0], &pair[0], id).equals(entry(x, &i[0], &pair[1], id)));
        Expr::all(same_class).and(overlap(x, &i[0], pair, start).ge(threshold))
    };
    let chosen = choose(c, &x.shape[..2], eligible, Some(clashes));
    let kept = |i: &[Expr], value: Expr| {
        or_absent(i[1].clone().lt(chosen.count.at(&i[..1]).min(most)), value)
    };
    let nth = |i: &[Expr]| source(i, &chosen.places.at(&i[..2]));
    let (compact, by_index) = (c.flag("invalid_to_bottom")?, c.flag("return_indices")?);
    let boxes = || {
        c.stage("T_boxes", &x.shape, x.dtype, |i| {
            if compact {
                return kept(i, x.at(&replaced(i, 1, nth(i))));
            }
            let last = chosen.places.at(&[
                i[0].clone(),
                (chosen.count.at(&i[..1]).min(most) - 1).max(0),
            ]);
            or_absent(
                chosen.mask.at(&i[..2]).and(i[1].clone().le(last)),
                x.at(&replaced(i, 1, source(i, &i[1]))),
            )
        })
    };
    if !by_index {
        return Ok(boxes().into());
    }
    let found = c.stage("T_indices", &indices.shape, DType::I32, |i| {
        kept(i, indices.at(&[i[0].clone(), nth(i)]).cast(DType::I32))
    });
    let counts = c.stage(
        "T_counts",
        &[x.shape[0].clone(), Expr::i64(1)],
        DType::I32,
        |i| chosen.count.at(&i[..1]).min(most),
    );
    Ok(Outputs::Tuple(
        soft.then(boxes)
            .into_iter()
            .chain([found, counts])
            .collect(),
    ))
}

fn suppression_by_class(c: &Context) -> Result<Vec<Array>> {
    let (boxes, scores) = (c.floats(0).and(c.ranked(0, 3))?, c.ranked(1, 3)?);
    let expected = [
        scores.shape[0].clone(),
        scores.shape[2].clone(),
        Expr::i64(4),
    ];
    c.equal_shapes(
        &boxes.shape,
        &expected,
        "four corners for each box that is scored",
    )?;
    let single = |index: usize| c.array(index).map(|array| array.flat_at(&Expr::i64(0)));
    let (most, threshold, least) = (single(2)?.cast(DType::I64), single(3)?, single(4)?);
    if c.choice("output_format", &["onnx", "tensorflow"])? == "tensorflow" {
        c.refuse_to_run("the `tensorflow` format")?;
        let shape = [
            scores.shape[0].clone(),
            &scores.shape[1] * &scores.shape[2],
            Expr::i64(2),
        ];
        return Ok([(3, DType::I64), (2, DType::F32), (1, DType::I64)]
            .map(|(rank, dtype)| c.allocate("result", &shape[..rank], dtype))
            .into());
    }
    let score = |i: &[Expr], index: Expr| scores.at(&inserted(i, 2, index));
    let order = merge_sort(c, &scores.shape[..2], &scores.shape[2], |i, a, b| {
        (Stmt::nop(), score(i, a).gt(score(i, b)))
    });
    let source = |i: &[Expr], k: &Expr| order.at(&inserted(&i[..2], 2, k.clone()));
    let clashes = |i: &[Expr], a: &Expr, b: &Expr| {
        overlap(boxes, &i[0], [source(i, a), source(i, b)], 0).gt(threshold)
    };
    let chosen = choose(
        c,
        &scores.shape,
        |i, k| score(i, source(i, k)).gt(least),
        Some(clashes),
    );
    let rows = c.stage(
        "T_rows",
        &[scores.count(), Expr::i64(3)],
        DType::I64,
        |_| Expr::i64(0),
    );
    let (total, first) = (
        c.stage("T_total", &[Expr::i64(1)], DType::I64, |_| Expr::i64(0)),
        [Expr::i64(0)],
    );
    c.block("collect", &[(IterKind::Opaque, &scores.shape)], |i| {
        let row = [i[0].clone(), i[1].clone(), source(i, &chosen.places.at(i))];
        let stores = row
            .into_iter()
            .zip(0..)
            .map(|(value, k)| c.store(&rows, &[total.at(&first), Expr::i64(k)], value));
        let is_kept = i[2].clone().lt(chosen.count.at(&i[..2]).min(most));
        c.when(
            is_kept,
            stores.chain([c.store(&total, &first, total.at(&first) + 1)]),
        )
    });
    Ok(vec![rows, total])
}

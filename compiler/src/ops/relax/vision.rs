//! Operators of detection networks.

use super::image::{blend, interpolation};
use super::layout::Layout;
use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.kernel(
        "vision.roi_align",
        "data, rois; pooled_size, spatial_scale, sample_ratio=-1, aligned=False, layout='NCHW', mode='avg'",
        "Pools interpolated samples of each region, a row of batch index, left, top, right and bottom.",
        roi_align,
    );
    t.kernel(
        "vision.roi_pool",
        "data, rois; pooled_size, spatial_scale, layout='NCHW'",
        "The greatest element in each bin of each region.",
        roi_pool,
    );

    t.family("Detection operators that are typed but do not run");
    let signature = "data; score_threshold=0, id_index=0, score_index=1";
    t.typed("vision.get_valid_counts", signature, "Moves the boxes that score enough to the front.", |c| {
        let x = c.ranked(0, 3)?;
        Ok(Type::Tuple(vec![int32(&x.shape[..1]), x.ty(), int32(&x.shape[..2])]))
    });
    let signature = "data, valid_count, indices; max_output_size=-1, iou_threshold=0.5, force_suppress=False, \
                     top_k=-1, coord_start=2, score_index=1, id_index=0, return_indices=True, \
                     invalid_to_bottom=False, soft_nms_sigma=0.0, score_threshold=0.0";
    t.typed("vision.non_max_suppression", signature, "Drops the boxes that overlap a better one.", |c| {
        let x = c.ranked(0, 3)?;
        let boxes = (c.float("soft_nms_sigma")? > 0.0).then(|| x.ty());
        let kept = [int32(&x.shape[..2]), int32(&[x.shape[0].clone(), Expr::i64(1)])];
        Ok(if c.flag("return_indices")? { Type::Tuple(boxes.into_iter().chain(kept).collect()) } else { x.ty() })
    });
    let signature = "boxes, scores, max_output_boxes_per_class, iou_threshold, score_threshold; output_format='onnx'";
    t.typed("vision.all_class_non_max_suppression", signature, "Suppresses boxes within each class.", |c| {
        let scores = c.ranked(1, 3)?;
        let (batch, boxes) = (scores.shape[0].clone(), &scores.shape[1] * &scores.shape[2]);
        let int64 = |shape| Type::tensor(shape, DType::I64);
        Ok(Type::Tuple(match c.choice("output_format", &["onnx", "tensorflow"])? {
            "onnx" => vec![int64(vec![simplified(batch * boxes), Expr::i64(3)]), int64(vec![Expr::i64(1)])],
            _ => vec![
                int64(vec![batch.clone(), boxes.clone(), Expr::i64(2)]),
                Type::tensor(vec![batch.clone(), boxes], DType::F32),
                int64(vec![batch]),
            ],
        }))
    });
    let signature = "cls_pred, loc_pred, anchor; clip=False, threshold=0.0, variances=None, keep_background=True, \
                     apply_softmax=True";
    t.typed("vision.multibox_transform_loc", signature, "Decodes boxes from their offsets to anchors.", |c| {
        let x = c.ranked(0, 3)?;
        let boxes = Type::tensor(vec![x.shape[0].clone(), x.shape[2].clone(), Expr::i64(4)], x.dtype);
        Ok(Type::Tuple(vec![boxes, x.ty()]))
    });
}

fn int32(shape: &[Expr]) -> Type {
    Type::tensor(shape.to_vec(), DType::I32)
}

/// An image, and the regions of it that are each cut into bins.
struct Regions<'a> {
    layout: Layout,
    x: &'a Array,
    sizes: Vec<Expr>,
    rois: &'a Array,
    bins: Vec<i64>,
    scale: f64,
    result: Array,
}

impl<'a> Regions<'a> {
    fn of(c: &'a Context) -> Result<Regions<'a>> {
        let layout = Layout::of(c, "layout", "NCHW")?;
        let ((x, sizes), rois) = (layout.operand(c, 0)?, c.floats(1).and(c.ranked(1, 2))?);
        c.equal(&rois.shape[1], &Expr::i64(5), "five numbers for each region")?;
        let bins = c.per_axis("pooled_size", 2, 1)?;
        let shape = [rois.shape[0].clone(), sizes[1].clone(), Expr::i64(bins[0]), Expr::i64(bins[1])];
        let result = c.allocate(&format!("T_{}", c.stem()), &layout.shape(c, &shape)?, x.dtype);
        Ok(Regions { layout, x, sizes, rois, bins, scale: c.float("spatial_scale")?, result })
    }

    /// Where region `i[0]` starts and ends in the image, along y if `axis` is 0 and else along x.
    fn edges(&self, i: &[Expr], axis: usize) -> [Expr; 2] {
        [2, 4].map(|column| self.rois.at(&[i[0].clone(), Expr::i64(column - axis as i64)]) * self.scale)
    }

    fn element(&self, i: &[Expr], at: &[Expr]) -> Expr {
        let batch = self.rois.at(&[i[0].clone(), Expr::i64(0)]).cast(DType::I64);
        self.x.at(&self.layout.indices(&[&[batch, i[1].clone()], at].concat()))
    }
}

fn roi_align(c: &Context) -> Result<Array> {
    let (regions, ratio, aligned) = (Regions::of(c)?, c.int("sample_ratio")?, c.flag("aligned")?);
    let reducer = if c.choice("mode", &["avg", "max"])? == "avg" { Reducer::Sum } else { Reducer::Max };
    let (result, real) = (&regions.result, regions.rois.dtype);
    c.block(&result.name, &[(IterKind::Spatial, &result.shape)], |own| {
        let i = regions.layout.standard(own);
        let axes = [0, 1].map(|axis| {
            let [start, end] = regions.edges(&i, axis);
            let bin = if aligned { end - &start } else { (end - &start).max(1) } / regions.bins[axis];
            let samples =
                if ratio > 0 { Expr::i64(ratio) } else { bin.clone().apply(Intrinsic::Ceil).cast(DType::I64) };
            (start + i[axis + 2].clone().cast(real) * &bin, bin, samples)
        });
        let sample = |k: [&Expr; 2]| {
            let (mut inside, mut taps) = (Vec::new(), Vec::new());
            for (((start, bin, samples), k), size) in axes.iter().zip(k).zip(&regions.sizes[2..]) {
                let at = start + (k.clone().cast(real) + 0.5) * bin / samples.clone().cast(real);
                inside.push(at.clone().ge(-1).and(at.clone().le(size.clone().cast(real))));
                let around = interpolation(&at.max(0).min((size - 1).cast(real)), None).into_iter();
                taps.push(around.map(|(index, weight)| (index.min(size - 1), weight)).collect());
            }
            let value = blend(&taps, &|at| regions.element(&i, at)).cast(result.dtype);
            Expr::if_then_else(Expr::all(inside), value, Expr::int(0, result.dtype))
        };
        let update = |y: &Expr, x: &Expr| c.store(result, own, reducer.combine(result.at(own), sample([y, x])));
        let count = if reducer == Reducer::Sum { (&axes[0].2 * &axes[1].2).max(1) } else { Expr::i64(1) };
        Stmt::seq([
            c.store(result, own, reducer.identity(result.dtype)),
            c.repeat("y", &axes[0].2, |y| c.repeat("x", &axes[1].2, |x| update(y, x))),
            c.store(result, own, result.at(own) / count),
        ])
    });
    Ok(regions.result)
}

fn roi_pool(c: &Context) -> Result<Array> {
    let regions = Regions::of(c)?;
    let (result, real) = (&regions.result, regions.rois.dtype);
    c.block(&result.name, &[(IterKind::Spatial, &result.shape)], |own| {
        let i = regions.layout.standard(own);
        let [(top, height), (left, width)] = [0, 1].map(|axis| {
            let [start, end] = regions.edges(&i, axis).map(|edge| (edge + 0.5).apply(Intrinsic::Floor));
            let bin = (end - &start + 1.0).max(1) / regions.bins[axis];
            let edge = |place: Expr, rounding| {
                ((place.cast(real) * &bin).apply(rounding) + &start)
                    .cast(DType::I64)
                    .max(0)
                    .min(&regions.sizes[axis + 2])
            };
            let first = edge(i[axis + 2].clone(), Intrinsic::Floor);
            (first.clone(), edge(&i[axis + 2] + 1, Intrinsic::Ceil) - first)
        });
        let empty = height.clone().le(0).or(width.clone().le(0));
        let update =
            |y: &Expr, x: &Expr| c.store(result, own, result.at(own).max(regions.element(&i, &[&top + y, &left + x])));
        Stmt::seq([
            c.store(result, own, Expr::select(empty, Expr::int(0, result.dtype), Reducer::Max.identity(result.dtype))),
            c.repeat("y", &height, |y| c.repeat("x", &width, |x| update(y, x))),
        ])
    });
    Ok(regions.result)
}

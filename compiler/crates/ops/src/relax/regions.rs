//! Pooling over regions of an image.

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
        c.equal(
            &rois.shape[1],
            &Expr::i64(5),
            "five numbers for each region",
        )?;
        let bins = c.per_axis("pooled_size", 2, 1)?;
        let shape = [
            rois.shape[0].clone(),
            sizes[1].clone(),
            Expr::i64(bins[0]),
            Expr::i64(bins[1]),
        ];
        let result = c.allocate(
            &format!("T_{}", c.stem()),
            &layout.shape(c, &shape)?,
            x.dtype,
        );
        Ok(Regions {
            layout,
            x,
            sizes,
            rois,
            bins,
            scale: c.float("spatial_scale")?,
            result,
        })
    }

    /// Where region `i[0]` starts and ends in the image, along y if `axis` is 0 and else along x.
    fn edges(&self, i: &[Expr], axis: usize) -> [Expr; 2] {
        [2, 4].map(|column| {
            self.rois
                .at(&[i[0].clone(), Expr::i64(column - axis as i64)])
                * self.scale
        })
    }

    fn element(&self, i: &[Expr], at: &[Expr]) -> Expr {
        let batch = self.rois.at(&[i[0].clone(), Expr::i64(0)]).cast(DType::I64);
        self.x
            .at(&self.layout.indices(&[&[batch, i[1].clone()], at].concat()))
    }
}

fn roi_align(c: &Context) -> Result<Array> {
    let (regions, ratio, aligned) = (Regions::of(c)?, c.int("sample_ratio")?, c.flag("aligned")?);
    let reducer = if c.choice("mode", &["avg", "max"])? == "avg" {
        Reducer::Sum
    } else {
        Reducer::Max
    };
    let (result, real) = (&regions.result, regions.rois.dtype);
    c.block(&result.name, &[(IterKind::Spatial, &result.shape)], |own| {
        let i = regions.layout.standard(own);
        let axes = [0, 1].map(|axis| {
            let [start, end] = regions.edges(&i, axis);
            let bin = if aligned {
                end - &start
            } else {
                (end - &start).max(1)
            } / regions.bins[axis];
            let samples = if ratio > 0 {
                Expr::i64(ratio)
            } else {
                bin.clone().apply(Intrinsic::Ceil).cast(DType::I64)
            };
            (start + i[axis + 2].clone().cast(real) * &bin, bin, samples)
        });
        let sample = |k: [&Expr; 2]| {
            let (mut inside, mut taps) = (Vec::new(), Vec::new());
            for (((start, bin, samples), k), size) in axes.iter().zip(k).zip(&regions.sizes[2..]) {
                let at = start + (k.clone().cast(real) + 0.5) * bin / samples.clone().cast(real);
                inside.push(
                    at.clone()
                        .ge(-1)
                        .and(at.clone().le(size.clone().cast(real))),
                );
                let around = interpolation(&at.max(0).min((size - 1).cast(real)), None).into_iter();
                taps.push(
                    around
                        .map(|(index, weight)| (index.min(size - 1), weight))
                        .collect(),
                );
            }
            let value = blend(&taps, &|at| regions.element(&i, at)).cast(result.dtype);
            Expr::if_then_else(Expr::all(inside), value, Expr::int(0, result.dtype))
        };
        let update = |y: &Expr, x: &Expr| {
            c.store(result, own, reducer.combine(result.at(own), sample([y, x])))
        };
        let count = if reducer == Reducer::Sum {
            (&axes[0].2 * &axes[1].2).max(1)
        } else {
            Expr::i64(1)
        };
        Stmt::seq([
            c.store(result, own, reducer.identity(result.dtype)),
            c.repeat("y", &axes[0].2, |y| {
                c.repeat("x", &axes[1].2, |x| update(y, x))
            }),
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
            let [start, end] = regions
                .edges(&i, axis)
                .map(|edge| (edge + 0.5).apply(Intrinsic::Floor));
            let bin = (end - &start + 1.0).max(1) / regions.bins[axis];
            let edge = |place: Expr, rounding| {
                ((place.cast(real) * &bin).apply(rounding) + &start)
                    .cast(DType::I64)
                    .max(0)
                    .min(&regions.sizes[axis + 2])
            };
            let first = edge(i[axis + 2].clone(), Intrinsic::Floor);
            (
                first.clone(),
                edge(&i[axis + 2] + 1, Intrinsic::Ceil) - first,
            )
        });
        let empty = height.clone().le(0).or(width.clone().le(0));
        let update = |y: &Expr, x: &Expr| {
            c.store(
                result,
                own,
                c.maximum(result.at(own), regions.element(&i, &[&top + y, &left + x])),
            )
        };
        Stmt::seq([
            c.store(
                result,
                own,
                Expr::select(
                    empty,
                    Expr::int(0, result.dtype),
                    Reducer::Max.identity(result.dtype),
                ),
            ),
            c.repeat("y", &height, |y| c.repeat("x", &width, |x| update(y, x))),
        ])
    });
    Ok(regions.result)
}

//! Resampling images: each result is a weighted sum of a few taps along each spatial axis.

use super::layout::{Layout, standard};
use super::prelude::*;
use super::reduce::wide;

macro_rules! resize_signature {
    ($layout:literal) => {
        concat!(
            "data, size: shape; roi=None, layout='",
            $layout,
            "', method='linear', ",
            "coordinate_transformation_mode='half_pixel', rounding_method='round', cubic_alpha=-0.75, ",
            "cubic_exclude=0, extrapolation_value=0.0, out_dtype=None"
        )
    };
}

pub(super) fn define(t: &mut Table) {
    t.family("Images and detection");
    for (rank, name, signature) in [
        (2, "image.resize2d", resize_signature!("NCHW")),
        (3, "image.resize3d", resize_signature!("NCDHW")),
    ] {
        t.kernel(
            name,
            signature,
            "Resamples the spatial axes to `size`, by `nearest_neighbor`, `linear` or `cubic`.",
            move |c| resize(c, rank),
        );
    }
    t.kernel(
        "_resize_axis",
        "data, size, scale=None; axis, roi, method, coordinate_transformation_mode, rounding_method, \
         cubic_alpha, cubic_exclude, extrapolation_value, antialias=False",
        "Resamples one axis, with a `scale` that may differ from the ratio of the sizes.",
        resize_axis,
    );
    t.kernel(
        "image.grid_sample",
        "data, grid; method='bilinear', layout='NCHW', padding_mode='zeros', align_corners=False",
        "Samples at the coordinates on axis 1 of `grid`: x, then y, then z, each from -1 to 1.",
        grid_sample,
    );
    t.kernel(
        "image.affine_grid",
        "data, size: shape; align_corners=True",
        "The sampling grid of a batch of affine maps.",
        |c| {
            let (maps, mut size, corners) =
                (c.ranked(0, 3)?, c.shape(1)?, c.flag("align_corners")?);
            if size.len() == 1 {
                size.push(size[0].clone());
            }
            let rank = Expr::i64(size.len() as i64);
            c.equal_shapes(
                &maps.shape[1..],
                &[rank.clone(), &rank + 1],
                "one row for each axis, and one more column",
            )?;
            Ok(
                c.compute(&[&maps.shape[..2], &size].concat(), maps.dtype, |i| {
                    let entry = |column: Expr| maps.at(&[i[0].clone(), i[1].clone(), column]);
                    i[2..].iter().zip(&size).rev().zip(0..).fold(
                        entry(rank),
                        |sum, ((i, size), column)| {
                            let span = if corners {
                                (size - 1).max(1)
                            } else {
                                size.clone()
                            };
                            sum + entry(Expr::i64(column))
                                * ((i * 2 + 1 - size).cast(maps.dtype) / span.cast(maps.dtype))
                        },
                    )
                }),
            )
        },
    );
}

/// An index along one axis, and its weight if there is more than one.
type Tap = (Expr, Option<Expr>);

/// The weighted sum over every combination of one tap from each axis.
pub(super) fn blend(axes: &[Vec<Tap>], element: &dyn Fn(&[Expr]) -> Expr) -> Expr {
    let Some((taps, rest)) = axes.split_first() else {
        return element(&[]);
    };
    let terms = taps.iter().map(|(index, weight)| {
        let inner = blend(rest, &|at| element(&inserted(at, 0, index.clone())));
        weight
            .as_ref()
            .map_or(inner.clone(), |weight| weight * inner.cast(weight.dtype()))
    });
    terms.reduce(|a, b| a + b).unwrap_or(Expr::i64(0))
}

/// The two taps around `x`, or with `cubic` the four of Keys's kernel with that parameter.
pub(super) fn interpolation(x: &Expr, cubic: Option<f64>) -> Vec<Tap> {
    let floor = x.clone().apply(Intrinsic::Floor);
    let (t, base, one) = (x - &floor, floor.cast(DType::I64), Expr::int(1, x.dtype()));
    let Some(a) = cubic else {
        return vec![(base.clone(), Some(&one - &t)), (base + 1, Some(t))];
    };
    let near = |d: Expr| Some((&d * (a + 2.0) - (a + 3.0)) * &d * &d + 1.0);
    let far = |d: Expr| Some((((&d - 5.0) * &d + 8.0) * &d - 4.0) * a);
    vec![
        (&base - 1, far(&t + 1.0)),
        (base.clone(), near(t.clone())),
        (&base + 1, near(&one - &t)),
        (base + 2, far(&one * 2.0 - t)),
    ]
}

/// How a resize finds its taps along one axis.
struct Sampler<'a> {
    method: &'a str,
    mode: &'a str,
    rounding: &'a str,
    alpha: f64,
    exclude_outside: bool,
    region: (f64, f64),
    outside: f64,
    scale: Option<Expr>,
    dtype: DType,
}

impl<'a> Sampler<'a> {
    fn new(
        c: &Context<'a>,
        dtype: DType,
        axis: usize,
        rank: usize,
        scale: Option<Expr>,
    ) -> Result<Sampler<'a>> {
        let modes = [
            "half_pixel",
            "align_corners",
            "asymmetric",
            "pytorch_half_pixel",
            "tf_half_pixel_for_nn",
            "tf_crop_and_resize",
            "half_pixel_symmetric",
        ];
        let bound = |index: usize| {
            c.attr("roi")
                .as_list()
                .and_then(|roi| roi.get(index)?.as_float())
                .unwrap_or(0.0)
        };
        Ok(Sampler {
            method: c.choice("method", &["nearest_neighbor", "linear", "cubic"])?,
            mode: c.choice("coordinate_transformation_mode", &modes)?,
            rounding: c.choice(
                "rounding_method",
                &[
                    "round",
                    "round_prefer_floor",
                    "round_prefer_ceil",
                    "floor",
                    "ceil",
                    "ceil_if_shrinking",
                    "",
                ],
            )?,
            alpha: c.float("cubic_alpha")?,
            exclude_outside: c.flag("cubic_exclude")?,
            region: (bound(axis), bound(axis + rank)),
            outside: c.float("extrapolation_value")?,
            scale,
            dtype: if dtype.is_float() {
                wide(dtype)
            } else {
                DType::F32
            },
        })
    }

    /// The length of the result before it was rounded to `to`.
    fn length(&self, from: &Expr, to: &Expr) -> Expr {
        match &self.scale {
            Some(scale) => from.clone().cast(self.dtype) * scale.clone().cast(self.dtype),
            None => to.clone().cast(self.dtype),
        }
    }

    /// Where result `index` of an axis that goes `from` one size `to` another lies in the source.
    fn coordinate(&self, index: &Expr, from: &Expr, to: &Expr) -> Expr {
        let real = |value: &Expr| value.clone().cast(self.dtype);
        let number = |value: f64| Expr::float(value, self.dtype);
        let (i, last) = (real(index), real(&(from - 1)));
        let unscaled = |x: Expr| match &self.scale {
            Some(scale) => x / real(scale),
            None => x * real(from) / real(&to.clone().max(1)),
        };
        let spread = |otherwise: Expr, x: Expr| Expr::if_then_else(to.clone().gt(1), x, otherwise);
        let ((start, end), steps) = (self.region, real(&(to - 1).max(1)));
        match self.mode {
            "align_corners" => spread(number(0.0), &i * &last / steps),
            "asymmetric" => unscaled(i),
            "tf_half_pixel_for_nn" => unscaled(i + 0.5),
            "pytorch_half_pixel" => spread(number(0.0), unscaled(i + 0.5) - 0.5),
            "half_pixel_symmetric" => {
                let cut_off = number(1.0) - real(to) / self.length(from, to);
                unscaled(i + 0.5) - 0.5 + real(from) * 0.5 * cut_off
            }
            "tf_crop_and_resize" => spread(
                &last * (0.5 * (start + end)),
                &last * start + &i * &last * (end - start) / steps,
            ),
            _ => unscaled(i + 0.5) - 0.5,
        }
    }

    /// Whether a coordinate is sampled. A crop gives its `extrapolation_value` outside the source.
    fn is_within(&self, x: &Expr, from: &Expr) -> Expr {
        if self.mode != "tf_crop_and_resize" {
            return Expr::bool(true);
        }
        x.clone()
            .ge(0)
            .and(x.clone().le((from - 1).cast(self.dtype)))
    }

    /// Result `index` of an axis that goes `from` one size `to` another.
    fn sample(
        &self,
        index: &Expr,
        from: &Expr,
        to: &Expr,
        element: &dyn Fn(&[Expr]) -> Expr,
    ) -> Expr {
        let number = |value: f64| Expr::float(value, self.dtype);
        let x = self.coordinate(index, from, to);
        let within = self.is_within(&x, from);
        let mut taps = match (self.method, self.rounding) {
            ("linear", _) => interpolation(&x, None),
            ("cubic", _) => interpolation(&x, Some(self.alpha)),
            (_, "round_prefer_floor") => vec![((x - 0.5).apply(Intrinsic::Ceil), None)],
            (_, "round_prefer_ceil") => vec![((x + 0.5).apply(Intrinsic::Floor), None)],
            (_, "ceil_if_shrinking") => {
                let [up, down] =
                    [Intrinsic::Ceil, Intrinsic::Floor].map(|way| x.clone().apply(way));
                vec![(Expr::select(to.clone().lt(from), up, down), None)]
            }
            (_, "ceil") => vec![(x.apply(Intrinsic::Ceil), None)],
            (_, "round") => vec![(x.apply(Intrinsic::Round), None)],
            _ => vec![(
                x.apply(
                    if self.rounding.is_empty() && self.mode == "align_corners" {
                        Intrinsic::Round
                    } else {
                        Intrinsic::Floor
                    },
                ),
                None,
            )],
        };
        if self.exclude_outside && self.method == "cubic" {
            for (index, weight) in &mut taps {
                *weight = weight.take().map(|weight| {
                    Expr::select(
                        index.clone().ge(0).and(index.clone().lt(from)),
                        weight,
                        number(0.0),
                    )
                });
            }
            let total = taps
                .iter()
                .filter_map(|(_, weight)| weight.clone())
                .fold(number(0.0), |a, b| a + b);
            taps.iter_mut()
                .for_each(|(_, weight)| *weight = weight.take().map(|weight| weight / &total));
        }
        let taps = taps
            .into_iter()
            .map(|(index, weight)| (index.cast(DType::I64).min(from - 1).max(0), weight));
        let value = blend(&[taps.collect()], element);
        Expr::if_then_else(
            within,
            value.clone(),
            Expr::float(self.outside, value.dtype()),
        )
    }
}

fn resize_axis(c: &Context) -> Result<Array> {
    let (x, size) = (c.tensor(0)?, c.size(1)?);
    let axis = c.axis("axis", x.rank())?;
    let scale = c.has(2).then(|| c.number(2)).transpose()?;
    let sampler = Sampler::new(c, x.dtype, 0, 1, scale)?;
    if c.flag("antialias")? {
        return Ok(antialiased(c, &sampler, x, axis, &size));
    }
    Ok(
        c.compute(&replaced(&x.shape, axis, size.clone()), x.dtype, |i| {
            let element = |at: &[Expr]| x.at(&replaced(i, axis, at[0].clone()));
            sampler.sample(&i[axis], &x.shape[axis], &size, &element)
        }),
    )
}

/// The weight of a tap at `distance`: a triangle, or with `cubic` Keys's kernel with that parameter.
fn filter(distance: Expr, cubic: Option<f64>) -> Expr {
    let (d, zero) = (&distance, Expr::int(0, distance.dtype()));
    let Some(a) = cubic else {
        return (-distance + 1.0).max(zero);
    };
    let near = (d * (a + 2.0) - (a + 3.0)) * d * d + 1.0;
    let far = (((d - 5.0) * d + 8.0) * d - 4.0) * a;
    Expr::select(
        d.clone().le(1),
        near,
        Expr::select(d.clone().lt(2), far, zero),
    )
}

/// When an axis shrinks, the filter widens by as much, so that every element counts.
fn antialiased(c: &Context, sampler: &Sampler, x: &Array, axis: usize, to: &Expr) -> Array {
    let (from, real) = (&x.shape[axis], sampler.dtype);
    let cubic = (sampler.method == "cubic").then_some(sampler.alpha);
    let support = if cubic.is_some() { 2 } else { 1 };
    // The exact length is at least `to - 1/2`, which bounds how far the filter widens.
    let reach = simplified(
        (from * (2 * support))
            .ceil_div((to * 2 - 1).max(1))
            .max(support),
    );
    let taps = [&reach * 2];
    let centres = c.stage("T_centres", std::slice::from_ref(to), real, |i| {
        sampler.coordinate(&i[0], from, to)
    });
    let place = |i: &Expr, tap: &Expr| {
        centres
            .at(std::slice::from_ref(i))
            .apply(Intrinsic::Floor)
            .cast(DType::I64)
            + 1
            + tap
            - &reach
    };
    let weights = c.stage("T_weights", &[to.clone(), taps[0].clone()], real, |i| {
        let (place, scale) = (
            place(&i[0], &i[1]),
            sampler.length(from, to) / from.clone().cast(real),
        );
        let distance = (place.clone().cast(real) - centres.at(&i[..1])).apply(Intrinsic::Abs);
        let counts = place
            .clone()
            .ge(0)
            .and(place.lt(from))
            .or(Expr::bool(!sampler.exclude_outside));
        Expr::select(
            counts,
            filter(distance * scale.min(1), cubic),
            Expr::int(0, real),
        )
    });
    let weight = |i: &Expr, tap: &Expr| weights.at(&[i.clone(), tap.clone()]);
    let totals = c.reduce(
        "T_totals",
        (&centres.shape, real),
        Reducer::Sum,
        &taps,
        |i, r| weight(&i[0], &r[0]),
    );
    let shape = replaced(&x.shape, axis, to.clone());
    let sums = c.reduce("T_sums", (&shape, real), Reducer::Sum, &taps, |i, r| {
        let source = place(&i[axis], &r[0]).min(from - 1).max(0);
        let (weight, element) = (weight(&i[axis], &r[0]), x.at(&replaced(i, axis, source)));
        // A tap outside the filter must not bring in its NaN.
        Expr::select(
            weight.clone().equals(0),
            Expr::int(0, real),
            weight * element,
        )
    });
    c.compute(&shape, x.dtype, |i| {
        let within = sampler.is_within(&centres.at(&i[axis..=axis]), from);
        Expr::select(
            within,
            sums.at(i) / totals.at(&i[axis..=axis]),
            Expr::float(sampler.outside, real),
        )
    })
}

/// Interpolates one axis after another, which takes fewer taps than all at once.
fn resize(c: &Context, rank: usize) -> Result<Array> {
    let layout = Layout::of(c, "layout", &standard("NC", rank))?;
    let ((x, mut sizes), wanted) = (layout.operand(c, 0)?, c.shape(1)?);
    ensure!(
        c,
        [1, rank].contains(&wanted.len()),
        "needs {rank} sizes, got {}",
        tuple(&wanted)
    );
    let dtype = c.dtype("out_dtype", x.dtype)?;
    let mut image = x.clone();
    for axis in (0..rank).rev() {
        let (sampler, to) = (
            Sampler::new(c, x.dtype, axis, rank, None)?,
            &wanted[axis % wanted.len()],
        );
        let from = std::mem::replace(&mut sizes[axis + 2], to.clone());
        let kept = if sampler.method == "nearest_neighbor" {
            x.dtype
        } else {
            sampler.dtype
        };
        image = c.stage(
            &format!("T_resize_{axis}"),
            &layout.shape(c, &sizes)?,
            if axis == 0 { dtype } else { kept },
            |i| {
                let i = layout.standard(i);
                sampler.sample(&i[axis + 2], &from, to, &|at| {
                    image.at(&layout.indices(&replaced(&i, axis + 2, at[0].clone())))
                })
            },
        );
    }
    Ok(image)
}

fn grid_sample(c: &Context) -> Result<Array> {
    let rank = if c.text("layout")?.contains('D') {
        3
    } else {
        2
    };
    let layout = Layout::of(c, "layout", &standard("NC", rank))?;
    let ((x, sizes), grid) = (layout.operand(c, 0)?, c.ranked(1, rank + 2)?);
    let (method, corners) = (
        c.choice("method", &["bilinear", "nearest", "bicubic"])?,
        c.flag("align_corners")?,
    );
    let padding = c.choice("padding_mode", &["zeros", "border", "reflection"])?;
    c.equal_shapes(
        &grid.shape[..2],
        &[sizes[0].clone(), Expr::i64(rank as i64)],
        "a grid of one coordinate for each spatial axis",
    )?;
    let dtype = wide(c.floats(1)?.dtype);
    // Moves a coordinate into the image, as the padding mode says.
    let confine = |x: Expr, size: &Expr| {
        let last = (size - 1).cast(dtype);
        let (low, span) = if corners {
            (0.0, (size - 1).max(1).cast(dtype))
        } else {
            (-0.5, size.clone().cast(dtype))
        };
        let within = (&x - low).apply(Intrinsic::Abs) % (&span * 2.0);
        let x = if padding == "reflection" {
            within.clone().min(span * 2.0 - within) + low
        } else {
            x
        };
        if padding == "zeros" {
            x.min(last + 4.0).max(-4.0)
        } else {
            x.min(last).max(0)
        }
    };
    Ok(c.compute(
        &layout.shape(c, &[&sizes[..2], &grid.shape[2..]].concat())?,
        x.dtype,
        |i| {
            let i = layout.standard(i);
            let axes = sizes[2..]
                .iter()
                .zip((0..rank as i64).rev())
                .map(|(size, coordinate)| {
                    let unit = grid.at(&replaced(&i, 1, Expr::i64(coordinate))).cast(dtype) + 1.0;
                    let x = if corners {
                        unit * (size - 1).cast(dtype) * 0.5
                    } else {
                        (unit * size.clone().cast(dtype) - 1.0) * 0.5
                    };
                    match method {
                        "nearest" => vec![(
                            confine(x, size).apply(Intrinsic::Round).cast(DType::I64),
                            None,
                        )],
                        "bilinear" => interpolation(&confine(x, size), None),
                        _ => {
                            let taps = interpolation(&x, Some(-0.75)).into_iter();
                            taps.map(|(index, weight)| {
                                (confine(index.cast(dtype), size).cast(DType::I64), weight)
                            })
                            .collect()
                        }
                    }
                });
            blend(&axes.collect::<Vec<_>>(), &|at| {
                let inside = Expr::all(
                    at.iter()
                        .zip(&sizes[2..])
                        .map(|(at, size)| at.clone().ge(0).and(at.clone().lt(size))),
                );
                Expr::if_then_else(
                    inside,
                    x.at(&layout.indices(&[&i[..2], at].concat())),
                    Expr::int(0, x.dtype),
                )
            })
        },
    ))
}

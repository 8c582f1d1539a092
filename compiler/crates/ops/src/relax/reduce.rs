//! Reductions and running totals.

use super::manipulate::{placed, stretches};
use super::prelude::*;

const SIGNATURE: &str = "x; axis=None, keepdims=False";

pub(super) fn define(t: &mut Table) {
    t.family("Reductions");
    for (name, reducer, doc) in [
        (
            "sum",
            Reducer::Sum,
            "The sum over `axis`. `None` means every axis, and `[]` none.",
        ),
        ("prod", Reducer::Product, "The product over `axis`."),
        ("max", Reducer::Max, "The greatest element over `axis`."),
        ("min", Reducer::Min, "The least element over `axis`."),
    ] {
        t.kernel(name, SIGNATURE, doc, move |c| {
            let (x, over) = Reduction::of(c)?;
            let reducer = c.by_nan_rule(reducer, x.dtype);
            Ok(over.reduce(c, &format!("T_{name}"), x.dtype, reducer, |i| x.at(i)))
        });
    }
    t.kernel("mean", SIGNATURE, "The mean over `axis`.", |c| {
        let (x, over) = Reduction::of(c)?;
        let total = over.reduce(c, "T_sum", wide(x.dtype), Reducer::Sum, |i| x.at(i));
        Ok(c.compute(&over.shape, x.dtype, |i| over.average(total.at(i))))
    });
    t.kernel(
        "variance",
        SIGNATURE,
        "The mean squared distance from the mean.",
        |c| variance(c, |value| value),
    );
    t.kernel("std", SIGNATURE, "The square root of the variance.", |c| {
        c.floats(0)?;
        variance(c, |value| value.apply(Intrinsic::Sqrt))
    });
    t.kernel(
        "argmax",
        SIGNATURE,
        "The index of the first greatest element.",
        |c| arg_extreme(c, Expr::gt),
    );
    t.kernel(
        "argmin",
        SIGNATURE,
        "The index of the first least element.",
        |c| arg_extreme(c, Expr::lt),
    );
    let scan_signature = "data; axis=None, dtype=None, exclusive=False";
    t.kernel(
        "cumsum",
        scan_signature,
        "Running sums along an axis, or of the flattened tensor.",
        |c| scan(c, Reducer::Sum),
    );
    t.kernel(
        "cumprod",
        scan_signature,
        "Running products along an axis, or of the flattened tensor.",
        |c| scan(c, Reducer::Product),
    );
    t.kernel(
        "collapse_sum_to",
        "data, shape: shape",
        "Sums over the axes along which `shape` would broadcast.",
        |c| collapse(c, &c.shape(1)?),
    );
    t.kernel(
        "collapse_sum_like",
        "data, collapse_target",
        "`collapse_sum_to` the shape of another tensor.",
        |c| collapse(c, &c.tensor(1)?.shape),
    );
}

/// The type in which to add up many elements of `dtype`.
pub(super) fn wide(dtype: DType) -> DType {
    if dtype.is_float() && dtype.bits < 32 {
        DType::F32.with_lanes(dtype.lanes)
    } else {
        dtype
    }
}

/// Which axes of a shape are reduced, and the shape that is left.
pub(super) struct Reduction {
    axes: Vec<usize>,
    kept: Vec<usize>,
    keepdims: bool,
    pub(super) extents: Vec<Expr>,
    pub(super) shape: Vec<Expr>,
}

impl Reduction {
    pub(super) fn new(source: &[Expr], mut axes: Vec<usize>, keepdims: bool) -> Reduction {
        axes.sort_unstable();
        let kept: Vec<_> = (0..source.len())
            .filter(|axis| !axes.contains(axis))
            .collect();
        let shape = if keepdims {
            placed(source, &axes, &vec![Expr::i64(1); axes.len()])
        } else {
            picked(source, &kept)
        };
        Reduction {
            extents: picked(source, &axes),
            shape,
            axes,
            kept,
            keepdims,
        }
    }

    fn of<'a>(c: &'a Context) -> Result<(&'a Array, Reduction)> {
        let x = c.tensor(0)?;
        Ok((
            x,
            Reduction::new(&x.shape, c.axes("axis", x.rank())?, c.flag("keepdims")?),
        ))
    }

    /// The source's indices, given the result's and those of the reduced axes.
    fn source(&self, i: &[Expr], r: &[Expr]) -> Vec<Expr> {
        let whole = if self.keepdims {
            i.to_vec()
        } else {
            placed(&[i, r].concat(), &self.kept, i)
        };
        placed(&whole, &self.axes, r)
    }

    /// The result's indices, given the source's.
    pub(super) fn result(&self, i: &[Expr]) -> Vec<Expr> {
        if self.keepdims {
            placed(i, &self.axes, &vec![Expr::i64(0); self.axes.len()])
        } else {
            picked(i, &self.kept)
        }
    }

    /// `element` takes the source's indices.
    pub(super) fn reduce(
        &self,
        c: &Context,
        name: &str,
        dtype: DType,
        reducer: Reducer,
        element: impl FnOnce(&[Expr]) -> Expr,
    ) -> Array {
        c.reduce(
            name,
            (&self.shape, dtype),
            reducer,
            &self.extents,
            |i, r| element(&self.source(i, r)),
        )
    }

    pub(super) fn average(&self, total: Expr) -> Expr {
        let (count, dtype) = (Expr::product(self.extents.iter().cloned()), total.dtype());
        match count.as_int() {
            Some(0) => Expr::float(f64::NAN, dtype),
            _ if dtype.is_float() => total / count.cast(dtype),
            _ => total.trunc_div(count).cast(dtype),
        }
    }

    /// The mean and the variance, in two passes so that a large mean does not swamp the variance.
    pub(super) fn moments(
        &self,
        c: &Context,
        dtype: DType,
        x: impl Fn(&[Expr]) -> Expr,
    ) -> (Array, Array) {
        let total = self.reduce(c, "T_sum", dtype, Reducer::Sum, &x);
        let mean = c.stage("T_mean", &self.shape, dtype, |i| self.average(total.at(i)));
        let squares = self.reduce(c, "T_squares", dtype, Reducer::Sum, |i| {
            let distance = x(i).cast(dtype) - mean.at(&self.result(i));
            &distance * &distance
        });
        (mean, squares)
    }
}

fn variance(c: &Context, finish: fn(Expr) -> Expr) -> Result<Array> {
    let (x, over) = Reduction::of(c)?;
    let (_, squares) = over.moments(c, wide(x.dtype), |i| x.at(i));
    Ok(c.compute(&over.shape, x.dtype, |i| {
        finish(over.average(squares.at(i)))
    }))
}

fn arg_extreme(c: &Context, beats: fn(Expr, Expr) -> Expr) -> Result<Array> {
    let (x, over) = Reduction::of(c)?;
    ensure!(
        c,
        !c.is_set("axis") || over.axes.len() == 1,
        "needs one axis, got {}",
        over.axes.len()
    );
    let count = Expr::product(over.extents.iter().cloned());
    c.require(count.clone().gt(0), || {
        "cannot choose from an empty axis".into()
    })?;
    let best = c.allocate(&format!("T_{}", c.stem()), &over.shape, DType::I64);
    c.block(&best.name, &[(IterKind::Spatial, &over.shape)], |i| {
        let element = |k: &Expr| x.at(&over.source(i, &unravel(k, &over.extents)));
        let search = c.repeat("k", &count, |k| {
            let (new, old) = (element(k), element(&best.at(i)));
            let mut wins = beats(new.clone(), old.clone());
            if c.keeps_nan && x.dtype.is_float() {
                wins = wins.or(new
                    .apply(Intrinsic::IsNan)
                    .and(!old.apply(Intrinsic::IsNan)));
            }
            c.when(wins, [c.store(&best, i, k.clone())])
        });
        Stmt::seq([c.store(&best, i, Expr::i64(0)), search])
    });
    Ok(best)
}

fn scan(c: &Context, reducer: Reducer) -> Result<Array> {
    let (x, flat, exclusive) = (c.tensor(0)?, !c.is_set("axis"), c.flag("exclusive")?);
    let (axis, shape) = if flat {
        (0, vec![x.count()])
    } else {
        (c.axis("axis", x.rank())?, x.shape.clone())
    };
    let result = c.allocate(
        &format!("T_{}", c.stem()),
        &shape,
        c.dtype("dtype", x.dtype)?,
    );
    c.block(
        &result.name,
        &[(IterKind::Spatial, &spliced(&shape, axis, &[]))],
        |i| {
            c.repeat("k", &shape[axis], |k| {
                let at = |k: Expr| inserted(i, axis, k);
                let element =
                    |k: Expr| if flat { x.flat_at(&k) } else { x.at(&at(k)) }.cast(result.dtype);
                let first = if exclusive {
                    reducer.identity(result.dtype)
                } else {
                    element(k.clone())
                };
                let later =
                    reducer.combine(result.at(&at(k - 1)), element(k - i64::from(exclusive)));
                c.store(
                    &result,
                    &at(k.clone()),
                    Expr::if_then_else(k.clone().equals(0), first, later),
                )
            })
        },
    );
    Ok(result)
}

fn collapse(c: &Context, shape: &[Expr]) -> Result<Array> {
    let x = c.tensor(0)?;
    stretches(c, shape, &x.shape)?;
    let added = x.rank() - shape.len();
    let axes: Vec<_> = (0..x.rank())
        .filter(|axis| *axis < added || shape[axis - added].is_int(1))
        .collect();
    Ok(c.reduce(
        "T_sum",
        (shape, x.dtype),
        Reducer::Sum,
        &picked(&x.shape, &axes),
        |i, r| x.at(&placed(&[&x.shape[..added], i].concat(), &axes, r)),
    ))
}

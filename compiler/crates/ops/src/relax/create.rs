//! Operators that make a tensor from a shape or from a few numbers.

use std::f64::consts::TAU;

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.family("Creating tensors");
    t.kernel(
        "full",
        "shape: shape, fill_value; dtype=None",
        "A tensor of one value.",
        |c| {
            let value = c.number(1)?;
            Ok(c.compute(&c.shape(0)?, c.dtype("dtype", value.dtype())?, |_| value))
        },
    );
    t.kernel(
        "full_like",
        "x, fill_value; dtype=None",
        "One value, in the shape of `x`.",
        |c| like(c, c.number(1)?),
    );
    t.kernel("zeros", "shape: shape; dtype", "A tensor of zeros.", |c| {
        filled(c, 0)
    });
    t.kernel("ones", "shape: shape; dtype", "A tensor of ones.", |c| {
        filled(c, 1)
    });
    t.kernel(
        "zeros_like",
        "x; dtype=None",
        "Zeros, in the shape of `x`.",
        |c| like(c, Expr::i64(0)),
    );
    t.kernel(
        "ones_like",
        "x; dtype=None",
        "Ones, in the shape of `x`.",
        |c| like(c, Expr::i64(1)),
    );
    t.kernel(
        "eye",
        "n, m=None, k=0; dtype='float32'",
        "An `n` by `m` matrix with ones on diagonal `k`.",
        |c| {
            let (shape, k) = ([c.size(0)?, c.size(usize::from(c.has(1)))?], c.number(2)?);
            Ok(c.compute(&shape, c.dtype("dtype", DType::F32)?, |i| {
                (&i[1] - &i[0]).equals(k)
            }))
        },
    );
    t.kernel(
        "eye_like",
        "x, k=0; dtype=None",
        "Ones on diagonal `k`, in the shape of the matrix `x`.",
        |c| {
            let (x, k) = (c.ranked(0, 2)?, c.number(1)?);
            Ok(c.compute(&x.shape, c.dtype("dtype", x.dtype)?, |i| {
                (&i[1] - &i[0]).equals(k)
            }))
        },
    );
    t.kernel(
        "tril",
        "x, k=0",
        "Zeroes what lies above diagonal `k` of the last two axes.",
        |c| triangle(c, Expr::le),
    );
    t.kernel(
        "triu",
        "x, k=0",
        "Zeroes what lies below diagonal `k` of the last two axes.",
        |c| triangle(c, Expr::ge),
    );
    t.kernel(
        "arange",
        "start, end=None, step=1; dtype=None",
        "The numbers from `start` up to `end`, `step` apart.",
        arange,
    );
    t.kernel(
        "one_hot",
        "indices, on_value, off_value; depth, axis=-1",
        "Adds an axis of size `depth` that holds `on_value` at each index.",
        |c| {
            let (indices, on, off) = (c.integers(0)?, c.number(1)?, c.number(2)?);
            ensure!(
                c,
                on.dtype() == off.dtype(),
                "needs two values of one type, got {} and {}",
                on.dtype(),
                off.dtype()
            );
            let axis = c.axis("axis", indices.rank() + 1)?;
            Ok(c.compute(
                &inserted(&indices.shape, axis, Expr::i64(c.positive("depth")?)),
                on.dtype(),
                |i| {
                    Expr::select(
                        indices
                            .at(&spliced(i, axis, &[]))
                            .cast(DType::I64)
                            .equals(&i[axis]),
                        on,
                        off,
                    )
                },
            ))
        },
    );
    t.kernel(
        "hamming_window",
        "window_size, periodic, alpha, beta; dtype",
        "`alpha - beta * cos(2πi / n)`.",
        |c| {
            let (size, periodic, alpha, beta) =
                (c.size(0)?, c.number(1)?, c.number(2)?, c.number(3)?);
            let period = (&size - (!periodic.cast(DType::BOOL)).cast(DType::I64)).cast(DType::F64);
            Ok(c.compute(
                std::slice::from_ref(&size),
                c.dtype("dtype", DType::F32)?,
                |i| {
                    let value = alpha
                        - beta
                            * (i[0].clone().cast(DType::F64) * TAU / period).apply(Intrinsic::Cos);
                    Expr::select(size.clone().equals(1), Expr::float(1.0, DType::F64), value)
                },
            ))
        },
    );
    t.kernel(
        "meshgrid",
        "tensors; indexing='ij'",
        "Spreads each vector along its own axis of a common grid.",
        |c| {
            let vectors = c.tensors(0)?;
            ensure!(
                c,
                vectors.iter().all(|vector| vector.rank() == 1),
                "needs vectors, got {}",
                c.types[0]
            );
            ensure!(
                c,
                vectors.len() <= tirlab_source::limits::RANK,
                "got too many vectors"
            );
            let mut axes: Vec<usize> = (0..vectors.len()).collect();
            if c.choice("indexing", &["ij", "xy"])? == "xy" && axes.len() > 1 {
                axes.swap(0, 1);
            }
            let shape: Vec<_> = axes.iter().map(|axis| vectors[*axis].count()).collect();
            let grids = vectors
                .iter()
                .zip(axes)
                .map(|(x, axis)| c.compute(&shape, x.dtype, |i| x.at(&i[axis..=axis])));
            Ok(grids.collect::<Vec<_>>())
        },
    );
    t.kernel(
        "size",
        "expr",
        "The number of elements, as an int64 tensor of rank 0.",
        |c| {
            let count = c.tensor(0)?.count();
            Ok(c.compute(&[], DType::I64, |_| count))
        },
    );
}

fn filled(c: &Context, value: i64) -> Result<Array> {
    Ok(c.compute(&c.shape(0)?, c.dtype("dtype", DType::F32)?, |_| {
        Expr::i64(value)
    }))
}

fn like(c: &Context, value: Expr) -> Result<Array> {
    let x = c.tensor(0)?;
    Ok(c.compute(&x.shape, c.dtype("dtype", x.dtype)?, |_| value))
}

fn triangle(c: &Context, keeps: fn(Expr, Expr) -> Expr) -> Result<Array> {
    let (x, k, rank) = (c.tensor(0)?, c.number(1)?, c.tensor(0)?.rank());
    ensure!(
        c,
        rank >= 2,
        "needs a tensor of rank 2 or more, got {}",
        x.ty()
    );
    Ok(c.compute(&x.shape, x.dtype, |i| {
        Expr::select(
            keeps(&i[rank - 1] - &i[rank - 2], k.cast(DType::I64)),
            x.at(i),
            Expr::int(0, x.dtype),
        )
    }))
}

fn arange(c: &Context) -> Result<Array> {
    let (start, end) = if c.has(1) {
        (c.number(0)?, c.number(1)?)
    } else {
        (Expr::i64(0), c.number(0)?)
    };
    let step = c.number(2)?;
    let literal = |value: &Expr| {
        value
            .as_float()
            .or(value.as_int().map(|value| value as f64))
    };
    ensure!(c, literal(&step) != Some(0.0), "needs a step that is not 0");
    let integral = [&start, &end, &step]
        .iter()
        .all(|value| value.dtype().is_integer());
    let count = match (literal(&start), literal(&end), literal(&step)) {
        (_, _, Some(direction)) if integral && start.is_pure() && end.is_pure() => {
            let [start, end, step] =
                [&start, &end, &step].map(|value| value.clone().cast(DType::I64));
            super::slice::steps(
                if direction > 0.0 {
                    end - start
                } else {
                    start - end
                },
                &(step * direction.signum() as i64),
            )
        }
        (Some(start), Some(end), Some(step)) => {
            Expr::i64(((end - start) / step).ceil().max(0.0) as i64)
        }
        _ => {
            return Err(
                c.unsupported("a step, or bounds that are not integers, only known while running")
            );
        }
    };
    let dtype = c.dtype("dtype", if integral { DType::I64 } else { DType::F32 })?;
    let exact = if integral { DType::I64 } else { DType::F64 };
    Ok(c.compute(&[count], dtype, |i| {
        start.cast(exact) + i[0].clone().cast(exact) * step.cast(exact)
    }))
}

//! Kernels that ONNX needs, and that no operators of TVM's add up to.

use super::prelude::*;
use crate::compute::broadcast_indices;

pub(super) fn define(t: &mut Table) {
    t.kernel("_log1p", "x", "`log(1 + x)`, accurate near 0.", |c| {
        let x = c.floats(0)?;
        Ok(c.compute(&x.shape, x.dtype, |i| x.at(i).apply(Intrinsic::Log1p)))
    });
    t.kernel("_expm1", "x", "`exp(x) - 1`, accurate near 0.", |c| {
        let x = c.floats(0)?;
        Ok(c.compute(&x.shape, x.dtype, |i| exp_minus_one(x.at(i))))
    });
    t.kernel(
        "_bitcast",
        "x; dtype",
        "The same bits as another element type.",
        |c| {
            let (x, dtype) = (c.tensor(0)?, c.dtype("dtype", DType::VOID)?);
            ensure!(
                c,
                x.dtype.bytes() == dtype.bytes(),
                "needs types of one width, got {} and {dtype}",
                x.dtype
            );
            // A bool is stored as a byte, and so has its bits by a plain conversion.
            let is_plain = x.dtype.is_bool() || dtype.is_bool();
            Ok(c.compute(&x.shape, dtype, |i| {
                if is_plain {
                    x.at(i)
                } else {
                    x.at(i).reinterpret(dtype)
                }
            }))
        },
    );
    t.kernel(
        "_stretch",
        "x, shape: shape",
        "A broadcast in which a symbolic size may be 1.",
        stretch,
    );
    t.kernel(
        "_uniform",
        "shape: shape, counters: shape; seed",
        "float32 values between 0 and 1, which depend only on the seed, the counters and their position.",
        uniform,
    );
}

/// Near 0 it is `2t / (1 - t)` with `t = tanh(x / 2)`, which subtracts no two close numbers.
fn exp_minus_one(x: Expr) -> Expr {
    let t = (&x * 0.5).apply(Intrinsic::Tanh);
    let near_zero = &t * 2.0 / (Expr::int(1, x.dtype()) - &t);
    let is_near = x.clone().apply(Intrinsic::Abs).lt(1.0);
    Expr::select(is_near, near_zero, x.apply(Intrinsic::Exp) - 1.0)
}

fn stretch(c: &Context) -> Result<Array> {
    let (x, shape) = (c.tensor(0)?, c.shape(1)?);
    let message = || format!("cannot broadcast {} to {}", tuple(&x.shape), tuple(&shape));
    ensure!(c, x.rank() <= shape.len(), "{}", message());
    let targets = &shape[shape.len() - x.rank()..];
    for (size, target) in x.shape.iter().zip(targets) {
        if size != target {
            c.require(
                size.clone().equals(target).or(size.clone().equals(1)),
                message,
            )?;
        }
    }
    Ok(c.compute(&shape, x.dtype, |i| {
        let mut indices = broadcast_indices(&x.shape, i);
        for ((index, size), target) in indices.iter_mut().zip(&x.shape).zip(targets) {
            if size != target && size.as_int().is_none() {
                *index = index.clone().min(size - 1);
            }
        }
        x.at(&indices)
    }))
}

/// SplitMix64, by Steele, Lea and Flood: number `position` of the sequence that starts at `state`.
fn split_mix(state: Expr, position: Expr) -> Expr {
    let constant = |bits: u64| Expr::int(bits as i64, DType::U64);
    let mut bits = state + (position.cast(DType::U64) + 1) * constant(0x9e37_79b9_7f4a_7c15);
    for (shift, factor) in [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb)] {
        bits = (&bits ^ (&bits >> shift)) * constant(factor);
    }
    &bits ^ (&bits >> 31)
}

fn uniform(c: &Context) -> Result<Array> {
    /// A float32 holds these, and the half that keeps the result from being 0.
    const BITS: i64 = f32::MANTISSA_DIGITS as i64 - 1;
    let (shape, mut state) = (c.shape(0)?, Expr::int(c.int("seed")?, DType::U64));
    for counter in c.shape(1)? {
        state = c
            .stage("T_state", &[], DType::U64, |_| split_mix(state, counter))
            .at(&[]);
    }
    Ok(c.compute(&shape, DType::F32, |i| {
        let bits = split_mix(state, ravel(i, &shape)) >> (64 - BITS);
        (bits.cast(DType::I32).cast(DType::F32) + 0.5) / f64::from(1 << BITS)
    }))
}

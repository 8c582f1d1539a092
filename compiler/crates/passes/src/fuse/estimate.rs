//! Estimates of symbolic sizes, for the choices that only change speed.
//!
//! A size is judged by its place in a shape, since models agree on those: a batch comes first, and is often one.

use tirlab_ir::tir::{Buffer, Expr};

/// A sequence or a number of rows. It is long enough to fill tiles and threads, as real ones that take any time are.
pub(crate) const LONG_AXIS: i64 = 256;
/// The height or width of an image. A network halves a side of a few hundred some five times, so this is the middle.
const IMAGE_SIDE: i64 = 64;

/// The shape, with an estimate for each symbolic extent.
pub(crate) fn likely_shape(shape: &[Expr]) -> Vec<i64> {
    let is_symbolic = |extent: &Expr| extent.as_int().is_none();
    let (has_batch, is_image) = match shape {
        [_, middle @ .., last] => (
            middle.iter().any(|extent| !extent.is_int(1)),
            !is_symbolic(last) && middle.iter().filter(|extent| is_symbolic(extent)).count() > 1,
        ),
        _ => (false, false),
    };
    let likely = |(dimension, extent): (usize, &Expr)| match extent.as_int() {
        Some(literal) => literal,
        None if dimension == 0 && has_batch => for_one_sample(extent),
        None if is_image => IMAGE_SIDE,
        None => LONG_AXIS,
    };
    shape.iter().enumerate().map(likely).collect()
}

/// The size of a buffer, by the same estimates.
pub(crate) fn likely_bytes(buffer: &Buffer) -> i64 {
    let extents = likely_shape(&buffer.shape).into_iter();
    extents.fold(buffer.dtype.bytes() as i64, i64::saturating_mul)
}

/// The value of an extent such as `batch * 12` for a batch of one.
fn for_one_sample(extent: &Expr) -> i64 {
    if extent.as_var().is_some() {
        return 1;
    }
    let one = extent.rewrite(|part| Some(Expr::int(1, part.as_var()?.dtype())));
    tirlab_arith::simplify(&one).as_int().unwrap_or(1).max(1)
}

//! When two results count as the same.

use tirlab_ir::{DType, Tensor, TypeCode};

/// The first place where two lists of results disagree.
#[derive(Clone, Debug)]
pub(crate) struct Difference {
    pub(crate) result: usize,
    /// In row-major order. `None` if the two differ in count, dtype or shape.
    pub(crate) element: Option<usize>,
    pub(crate) message: String,
}

/// The relative and the absolute tolerance. Integers have none.
///
/// Reordering a sum changes it by a fraction of its terms, not of its value, which may be near zero.
/// So the absolute part is scaled by the largest finite magnitude in the expected array, if that is above 1.
pub(super) fn tolerance(dtype: DType) -> (f64, f64) {
    match (dtype.code, dtype.bits) {
        (TypeCode::BFloat, _) => (5e-2, 5e-2),
        (TypeCode::Float, 16) => (1e-2, 1e-2),
        (TypeCode::Float, 32) => (1e-3, 1e-4),
        (TypeCode::Float, _) => (1e-6, 1e-9),
        _ => (0.0, 0.0),
    }
}

/// Values near the end of a type's range are masks and initial values, which must not widen the tolerance.
const LARGEST_SCALE: f64 = 1e4;

pub(super) fn scale(expected: &Tensor) -> f64 {
    let magnitudes = expected
        .scalars()
        .map(|value| value.to_f64(expected.dtype()).abs());
    magnitudes
        .filter(|magnitude| *magnitude <= LARGEST_SCALE)
        .fold(1.0, f64::max)
}

pub(crate) fn first_difference(actual: &[Tensor], expected: &[Tensor]) -> Option<Difference> {
    if actual.len() != expected.len() {
        let message = format!(
            "it gives {} results, expected {}",
            actual.len(),
            expected.len()
        );
        return Some(Difference {
            result: 0,
            element: None,
            message,
        });
    }
    actual
        .iter()
        .zip(expected)
        .enumerate()
        .find_map(|(result, (actual, expected))| {
            let dtype = expected.dtype();
            if (actual.dtype(), actual.shape()) != (dtype, expected.shape()) {
                let message = format!(
                    "result {result} is {}{:?}, expected {dtype}{:?}",
                    actual.dtype(),
                    actual.shape(),
                    expected.shape()
                );
                return Some(Difference {
                    result,
                    element: None,
                    message,
                });
            }
            let (relative, absolute) = tolerance(dtype);
            let absolute = absolute * scale(expected);
            let (element, (got, wanted)) = actual
                .scalars()
                .zip(expected.scalars())
                .enumerate()
                .find(|(_, (got, wanted))| {
                    let (a, b) = (got.to_f64(dtype), wanted.to_f64(dtype));
                    let is_close = b.is_finite() && (a - b).abs() <= absolute + relative * b.abs()
                        || a.is_nan() && b.is_nan();
                    got != wanted && !(dtype.is_float() && is_close)
                })?;
            let place = expected.coordinates(element / usize::from(dtype.lanes));
            let message = format!(
                "element {place:?} of result {result} is {}, expected {}",
                got.display(dtype),
                wanted.display(dtype)
            );
            Some(Difference {
                result,
                element: Some(element),
                message,
            })
        })
}

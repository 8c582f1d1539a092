//! When two results count as the same.

use tirlab_ir::{DType, Scalar, Tensor, TypeCode};

/// Enough elements to find a typical magnitude, and few enough to sort at every comparison.
const SAMPLE: usize = 4_096;

/// Runs with nudged inputs. With three, a single result's noise is underestimated eightfold once in 2,000 times.
const PROBES: u64 = 3;

/// How many times the measured noise a difference may be. One run's rounding error is itself a draw of that noise.
const NOISE_MARGIN: f64 = 8.0;

/// The same for the largest noise among a result's elements, which is already the greatest of many draws.
const SHARED_NOISE_MARGIN: f64 = 2.0;

/// Values above this are masks and initial values, which must not widen a tolerance.
const LARGEST_SCALE: f64 = 1e4;

/// The first place where two lists of results disagree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// The result's position.
    pub result: usize,
    /// In row-major order. `None` if the two differ in count, dtype or shape.
    pub element: Option<usize>,
    /// Names the place and both values.
    pub message: String,
}

/// A way to learn how far rounding alone moves a program's results: run it again with inputs that differ in
/// their last bit. It is used only once a difference has been found.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    /// The program's inputs.
    pub inputs: &'a [Tensor],
    /// What `run` gives for `inputs`.
    pub results: &'a [Tensor],
    /// Whether someone chose the inputs. Those may sit on a tie on purpose, so a jump is then never excused.
    pub are_chosen: bool,
    /// Runs the program.
    pub run: &'a dyn Fn(&[Tensor]) -> Option<Vec<Tensor>>,
}

/// An element passes if it is within `relative × |expected| + absolute`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tolerance {
    pub(super) relative: f64,
    pub(super) absolute: f64,
}

/// What is assumed of a type's arithmetic. All are zero for integers.
#[derive(Default)]
struct Precision {
    relative: f64,
    /// The share of the typical magnitude that any element may be off by.
    of_typical: f64,
    /// The gap between 1 and the next number.
    epsilon: f64,
    /// Differences below this come from underflow.
    underflow: f64,
}

fn precision(dtype: DType) -> Precision {
    let (relative, of_typical, epsilon, underflow) = match (dtype.code, dtype.bits) {
        (TypeCode::BFloat, _) => (5e-2, 5e-2, 2f64.powi(-7), f32::MIN_POSITIVE.into()),
        (TypeCode::Float, 16) => (1e-2, 1e-2, 2f64.powi(-10), 2f64.powi(-24)),
        (TypeCode::Float, 32) => (1e-3, 1e-4, f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        (TypeCode::Float, _) => (1e-6, 1e-9, f64::EPSILON, f64::MIN_POSITIVE),
        _ => return Precision::default(),
    };
    Precision {
        relative,
        of_typical,
        epsilon,
        underflow,
    }
}

impl Tolerance {
    /// Reordering a sum changes it by a share of its terms, not of its value, which may be near zero.
    /// The other elements show how large such terms are.
    pub(super) fn of(expected: &Tensor) -> Tolerance {
        let precision = precision(expected.dtype());
        Tolerance {
            relative: precision.relative,
            absolute: precision.of_typical * typical_magnitude(expected) + precision.underflow,
        }
    }

    /// The first element that is off by more than the tolerance and its `allowance`. The two have one length.
    pub(super) fn first_mismatch(
        &self,
        actual: &Tensor,
        expected: &Tensor,
        allowance: impl Fn(usize) -> f64,
    ) -> Option<usize> {
        if actual.bytes() == expected.bytes() {
            return None;
        }
        let dtype = expected.dtype();
        let mut pairs = actual.scalars().zip(expected.scalars()).enumerate();
        pairs.position(|(index, (got, wanted))| {
            let (a, b) = (got.to_f64(dtype), wanted.to_f64(dtype));
            let limit = self.absolute + self.relative * b.abs() + allowance(index);
            // Strictly less, since two large integers can differ and still be one double.
            let is_close = b.is_finite() && (a - b).abs() < limit;
            !(got == wanted || is_close || a.is_nan() && b.is_nan())
        })
    }
}

/// The median of the distinct magnitudes other than zero. A mask's huge value counts once, however often it stands.
fn typical_magnitude(tensor: &Tensor) -> f64 {
    // An odd stride does not stay in one column of the usual power-of-two widths.
    let stride = (tensor.len() / SAMPLE) | 1;
    let sample = (0..tensor.len()).step_by(stride);
    let mut magnitudes: Vec<f64> = sample
        .filter_map(|index| Some(tensor.get(index)?.to_f64(tensor.dtype()).abs()))
        .filter(|magnitude| magnitude.is_finite() && *magnitude > 0.0)
        .collect();
    magnitudes.sort_by(f64::total_cmp);
    magnitudes.dedup();
    match magnitudes.len() {
        0 => 0.0,
        count => magnitudes[(count - 1) / 2],
    }
}

/// The first element that differs by more than the tolerance, which follows the size of the expected values.
///
/// NaN equals NaN, and integers must be equal.
pub fn first_difference(actual: &[Tensor], expected: &[Tensor]) -> Option<Difference> {
    find(actual, expected, &[])
}

/// As [`first_difference`], but lets pass what `probe` shows to be rounding, as when large terms cancel.
pub fn first_difference_beyond_rounding(
    actual: &[Tensor],
    expected: &[Tensor],
    probe: Probe,
) -> Option<Difference> {
    let difference = first_difference(actual, expected)?;
    let can_be_rounding =
        difference.element.is_some() && probe.inputs.iter().any(|input| input.dtype().is_float());
    if !can_be_rounding {
        return Some(difference);
    }
    find(actual, expected, &probe.allowances())
}

fn find(actual: &[Tensor], expected: &[Tensor], allowances: &[Vec<f64>]) -> Option<Difference> {
    if actual.len() != expected.len() {
        let (got, wanted) = (actual.len(), expected.len());
        return Some(Difference {
            result: 0,
            element: None,
            message: format!("it gives {got} results, expected {wanted}"),
        });
    }
    for (result, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        if actual == expected {
            continue;
        }
        let mut element = None;
        if (actual.dtype(), actual.shape()) == (expected.dtype(), expected.shape()) {
            let allowances = allowances.get(result).map_or(&[][..], Vec::as_slice);
            let allowance = |index: usize| allowances.get(index).copied().unwrap_or(0.0);
            element = Tolerance::of(expected).first_mismatch(actual, expected, allowance);
            if element.is_none() {
                continue;
            }
        }
        let message = describe(&format!("result {result}"), actual, expected, element);
        return Some(Difference {
            result,
            element,
            message,
        });
    }
    None
}

/// Words for a difference at `element`, or in type, of the tensor called `name`.
pub(super) fn describe(
    name: &str,
    actual: &Tensor,
    expected: &Tensor,
    element: Option<usize>,
) -> String {
    let dtype = expected.dtype();
    let found = element.and_then(|index| Some((index, actual.get(index)?, expected.get(index)?)));
    match found {
        Some((index, got, wanted)) => format!(
            "element {:?} of {name} is {}, expected {}",
            expected.coordinates(index / usize::from(dtype.lanes)),
            got.display(dtype),
            wanted.display(dtype)
        ),
        None => format!(
            "{name} is {}{:?}, expected {dtype}{:?}",
            actual.dtype(),
            actual.shape(),
            expected.shape()
        ),
    }
}

impl Probe<'_> {
    /// For each element of each result, how much of a difference rounding explains.
    fn allowances(&self) -> Vec<Vec<f64>> {
        let centres: Vec<Vec<f64>> = self.results.iter().map(Tensor::to_f64s).collect();
        let mut noise: Vec<Vec<f64>> = centres.iter().map(|all| vec![0.0; all.len()]).collect();
        for seed in 0..PROBES {
            let inputs: Option<Vec<Tensor>> = (self.inputs.iter().zip(0..))
                .map(|(input, position)| nudged(input, seed << 32 | position))
                .collect();
            let results = inputs.and_then(|inputs| (self.run)(&inputs));
            for ((result, centre), noise) in results.iter().flatten().zip(&centres).zip(&mut noise)
            {
                for ((value, centre), noise) in result.to_f64s().iter().zip(centre).zip(noise) {
                    let moved = (value - centre).abs();
                    if moved.is_finite() {
                        *noise = noise.max(moved);
                    }
                }
            }
        }
        let results = self.results.iter().zip(noise);
        results
            .map(|(result, noise)| self.allowance(result, noise))
            .collect()
    }

    fn allowance(&self, result: &Tensor, noise: Vec<f64>) -> Vec<f64> {
        // The largest noise may be a jump, as of `floor`. Rounding proper is a small share of the terms.
        let tensors = self.inputs.iter().chain([result]);
        let terms = tensors.map(largest_magnitude).fold(1.0, f64::max);
        let most = precision(result.dtype()).of_typical * terms;
        let largest = noise.iter().copied().fold(0.0, f64::max);
        let shared = (SHARED_NOISE_MARGIN * largest).min(most);
        let most_of_own = if self.are_chosen { most } else { f64::INFINITY };
        let allowance = |own: f64| shared.max((NOISE_MARGIN * own).min(most_of_own));
        noise.into_iter().map(allowance).collect()
    }
}

fn largest_magnitude(tensor: &Tensor) -> f64 {
    let dtype = tensor.dtype();
    if !dtype.is_float() {
        return 0.0;
    }
    let magnitudes = tensor.scalars().map(|value| value.to_f64(dtype).abs());
    magnitudes
        .filter(|magnitude| *magnitude <= LARGEST_SCALE)
        .fold(0.0, f64::max)
}

/// Moves each float by about one unit in its last place, up or down.
fn nudged(input: &Tensor, seed: u64) -> Option<Tensor> {
    let dtype = input.dtype();
    if !dtype.is_float() {
        return Some(input.clone());
    }
    let (values, epsilon) = (input.to_f64s(), precision(dtype).epsilon);
    let mut random = fastrand::Rng::with_seed(seed);
    let nudge = |index: usize| {
        let step = if random.u64(..) >> 63 == 0 {
            epsilon
        } else {
            -epsilon
        };
        Scalar::Float(values[index] * (1.0 + step))
    };
    Tensor::from_fn(dtype, input.shape().to_vec(), nudge).ok()
}

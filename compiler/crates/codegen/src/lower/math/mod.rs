//! The math functions, generated in the low-level IR so that every engine has the same ones and needs no libm.
//!
//! `exp`, `log`, `tanh`, `erf` and `sigmoid` of float32 are branch-free and work on vectors. The others are
//! computed in float64, one lane at a time. `docs/codegen.md` states the error bounds.

mod circular;
mod exponential;

pub(super) use exponential::decaying_exp;

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};

use self::exponential::{exp, exp_minus_one, exp2, log, log_parts, log_plus_one};
use super::numbers;
use super::value::Value;
use crate::lir::{Lane, UnaryOp};
use tirlab_ir::DType;
use tirlab_ir::tir::Intrinsic;

/// `None` for what is not a function of floats. `y` is ignored by a function of one argument.
pub(super) fn apply<'a>(intrinsic: Intrinsic, x: Value<'a>, y: Value<'a>) -> Option<Value<'a>> {
    use Intrinsic::*;
    let is_single = x.ty().lane == Lane::F32;
    let in_double: for<'v> fn(Value<'v>, Value<'v>) -> Value<'v> = match intrinsic {
        Abs => return Some(x.abs()),
        Floor => return Some(x.unary(UnaryOp::Floor)),
        Ceil => return Some(x.unary(UnaryOp::Ceil)),
        Trunc => return Some(x.unary(UnaryOp::Trunc)),
        Round => return Some(x.unary(UnaryOp::Nearest)),
        Sqrt => return Some(x.sqrt()),
        Rsqrt => return Some(x.like(1.0) / x.sqrt()),
        CopySign => return Some(with_sign_of(x.abs(), y)),
        Exp => return Some(exp(x)),
        Exp2 => return Some(exp2(x)),
        Log => return Some(log(x)),
        Sigmoid => return Some(x.like(1.0) / (exp(-x) + 1.0)),
        Tanh if is_single => {
            return Some(saturating_ratio(
                x,
                9.02,
                &TANH_NUMERATOR,
                &TANH_DENOMINATOR,
            ));
        }
        Erf if is_single => {
            return Some(saturating_ratio(x, 3.92, &ERF_NUMERATOR, &ERF_DENOMINATOR));
        }
        Pow if y.as_float() == Some(1.0) => return Some(x),
        Pow if y.as_float() == Some(2.0) => return Some(x * x),
        Pow if y.as_float() == Some(3.0) => return Some(x * x * x),
        Pow if is_single && let Some(power) = y.as_float().and_then(|y| power_by_roots(x, y)) => {
            return Some(power);
        }
        Pow => pow,
        Exp10 => |x, _| pow(x.like(10.0), x),
        Log2 => |x, _| log_parts(x, |power, rest| rest.mul_add(LOG2_E, power)),
        Log10 => |x, _| log10(x),
        Log1p => |x, _| log_plus_one(x),
        Tanh => |x, _| tanh(x),
        Erf => |x, _| erf(x),
        Sinh => |x, _| sinh(x),
        Cosh => |x, _| cosh(x),
        Asinh => |x, _| with_sign_of(asinh(x.abs()), x),
        Acosh => |x, _| acosh(x),
        Atanh => |x, _| {
            with_sign_of(
                log_plus_one(x.abs() * 2.0 / (x.like(1.0) - x.abs())) * 0.5,
                x,
            )
        },
        Sin => |x, _| circular::sin_cos(x).0,
        Cos => |x, _| circular::sin_cos(x).1,
        Tan => |x, _| circular::tan(x),
        Asin => |x, _| circular::atan2(x, circular::other_leg(x)),
        Acos => |x, _| circular::atan2(circular::other_leg(x), x),
        Atan => |x, _| circular::atan2(x, x.like(1.0)),
        Atan2 => circular::atan2,
        Hypot => hypot,
        _ => return None,
    };
    let lane = |lane: u8| {
        let [x_double, y_double] = [x, y].map(|value| value.lane(lane).convert(Lane::F64, true));
        in_double(x_double, y_double).convert(x.ty().lane, true)
    };
    Some(x.builder.pack(
        &(0..x.ty().lanes).map(lane).collect::<Vec<_>>(),
        x.ty().lanes,
    ))
}

/// `x` to a power of one to four quarters, of either sign, as norms and local response normalisation take it.
fn power_by_roots(x: Value<'_>, exponent: f64) -> Option<Value<'_>> {
    // Unlike a root, a fractional power is positive for -0 and for -∞.
    let root = || {
        (x + 0.0)
            .unless(x.equals(f64::NEG_INFINITY), f64::INFINITY)
            .sqrt()
    };
    let power = match exponent.abs() * 4.0 {
        1.0 => root().sqrt(),
        2.0 => root(),
        3.0 => root() * root().sqrt(),
        4.0 => x,
        _ => return None,
    };
    Some(if exponent < 0.0 {
        x.like(1.0) / power
    } else {
        power
    })
}

/// `coefficients` start with the constant term.
fn polynomial<'a>(x: Value<'a>, coefficients: &[f64]) -> Value<'a> {
    let mut descending = coefficients.iter().rev();
    let leading = x.like(descending.next().copied().unwrap_or(0.0));
    descending.fold(leading, |sum, coefficient| sum.mul_add(x, *coefficient))
}

fn sign_bit(x: Value<'_>) -> Value<'_> {
    x.bitcast() & (1i64 << (x.ty().lane_bits() - 1))
}

/// Negates `value` if the sign bit of `x` is set.
pub(super) fn with_sign_of<'a>(value: Value<'a>, x: Value<'a>) -> Value<'a> {
    (value.bitcast() ^ sign_bit(x)).bitcast()
}

// Minimax fits of f(x) / x in x², up to where f rounds to 1. Their relative error is below 2.2e-8.
const TANH_NUMERATOR: [f64; 5] = [
    1.0,
    0.133797185,
    0.00349403518,
    2.05834904e-05,
    1.33190823e-08,
];
const TANH_DENOMINATOR: [f64; 5] = [
    1.0,
    0.467130337,
    0.0258710756,
    0.000328309381,
    7.76202418e-07,
];
const ERF_NUMERATOR: [f64; 6] = [
    FRAC_2_SQRT_PI,
    0.190407163,
    0.0527488183,
    0.00376564771,
    0.000284883565,
    2.05008379e-06,
];
const ERF_DENOMINATOR: [f64; 6] = [
    1.0,
    0.502076695,
    0.114109402,
    0.014969278,
    0.00116254325,
    3.8091723e-05,
];

/// An odd function that is a ratio of polynomials up to `limit`, and exactly 1 from there on.
fn saturating_ratio<'a>(
    x: Value<'a>,
    limit: f64,
    numerator: &[f64],
    denominator: &[f64],
) -> Value<'a> {
    let (size, square) = (x.abs(), x * x);
    let ratio = size * polynomial(square, numerator) / polynomial(square, denominator);
    with_sign_of(ratio.at_most(1.0).unless(size.is_at_least(limit), 1.0), x)
}

fn tanh(x: Value<'_>) -> Value<'_> {
    let grown = exp_minus_one(x.abs().at_most(40.0) * 2.0);
    with_sign_of(grown / (grown + 2.0), x)
}

/// e^|x| / 2, which stays finite a little longer than e^|x|.
fn half_exp(x: Value<'_>) -> Value<'_> {
    let root = exp(x.abs() * 0.5);
    root * 0.5 * root
}

fn sinh(x: Value<'_>) -> Value<'_> {
    let grown = exp_minus_one(x.abs());
    with_sign_of(
        ((grown + grown / (grown + 1.0)) * 0.5).unless(x.abs().above(40.0), half_exp(x)),
        x,
    )
}

fn cosh(x: Value<'_>) -> Value<'_> {
    half_exp(x) + x.like(0.25) / half_exp(x)
}

/// Past this, x² + 1 is x².
const LARGE: f64 = 1e10;

fn asinh(size: Value<'_>) -> Value<'_> {
    let (is_large, square) = (size.above(LARGE), size * size);
    let logarithm =
        log_plus_one((size + square / ((square + 1.0).sqrt() + 1.0)).unless(is_large, size - 1.0));
    logarithm.unless(is_large, logarithm + LN_2)
}

fn acosh(x: Value<'_>) -> Value<'_> {
    let (is_large, excess) = (x.above(LARGE), x - 1.0);
    let logarithm = log_plus_one((excess + (excess * (x + 1.0)).sqrt()).unless(is_large, excess));
    logarithm
        .unless(is_large, logarithm + LN_2)
        .unless(x.below(1.0), f64::NAN)
}

/// Exact for powers of ten, since digits are counted with it.
fn log10(x: Value<'_>) -> Value<'_> {
    let estimate = log(x) * LOG10_E;
    let whole = estimate.unary(UnaryOp::Nearest).at_least(0.0).at_most(22.0);
    estimate.unless(power_by_squaring(x.like(10.0), whole).equals(x), whole)
}

/// 2/√π · e^(-x²) · Σ 2ⁿ x^(2n+1) / (2n+1)!!, whose terms are all positive.
fn erf(x: Value<'_>) -> Value<'_> {
    let (builder, size) = (x.builder, x.abs().at_most(6.0));
    let (term, sum, odd) = (
        builder.variable(size),
        builder.variable(size),
        builder.variable(x.like(1.0)),
    );
    builder.repeat_while(
        || term.get().above(sum.get() * 1e-17),
        || {
            odd.set(odd.get() + 2.0);
            term.set(term.get() * (size * size * 2.0) / odd.get());
            sum.set(sum.get() + term.get());
        },
    );
    with_sign_of(
        (sum.get() * exp(-(size * size)) * FRAC_2_SQRT_PI)
            .at_most(1.0)
            .unless(size.is_at_least(6.0), 1.0),
        x,
    )
}

/// `count` is a whole number that is not negative, or NaN.
fn power_by_squaring<'a>(base: Value<'a>, count: Value<'a>) -> Value<'a> {
    let builder = base.builder;
    let left = builder.variable(count.convert(Lane::I32, true));
    let (square, product) = (builder.variable(base), builder.variable(base.like(1.0)));
    builder.repeat_while(
        || left.get().above(0),
        || {
            product.set((left.get() & 1).select(product.get() * square.get(), product.get()));
            square.set(square.get() * square.get());
            left.set(left.get() >> 1);
        },
    );
    product.get()
}

/// C's `pow`. A small whole exponent multiplies, so that a result that can be exact is.
fn pow<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let is_whole = |value: Value<'a>| value.unary(UnaryOp::Floor).equals(value);
    let (size, is_odd) = (x.abs(), is_whole(y) & is_whole(y * 0.5).negated());
    let is_small = is_whole(y) & y.abs().below(128.0);
    let product = power_by_squaring(size, is_small.select(y.abs(), 0.0));
    let is_normal = product.is_at_least(f64::MIN_POSITIVE) & product.below(f64::INFINITY);
    let general = exp(y * log(size)).unless(y.equals(0.5), size.sqrt());
    let magnitude = general.unless(
        is_small & is_normal,
        product.unless(y.below(0.0), x.like(1.0) / product),
    );
    let is_complex = x.below(0.0) & size.below(f64::INFINITY) & is_whole(y).negated();
    let magnitude = magnitude.unless(size.equals(1.0), 1.0);
    magnitude
        .unless(is_odd, with_sign_of(magnitude, x))
        .unless(is_complex, f64::NAN)
}

fn hypot<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let larger = x.abs().at_least(y.abs());
    let scale = x
        .like(1.0)
        .unless(larger.above(1e150), 2f64.powi(-600))
        .unless(larger.below(1e-150), 2f64.powi(600));
    let (a, b) = (x * scale, y * scale);
    ((a * a + b * b).sqrt() / scale).unless(
        x.abs().equals(f64::INFINITY) | y.abs().equals(f64::INFINITY),
        f64::INFINITY,
    )
}

/// C's `fmod` of scalars, by long division, every step of which is exact.
pub(super) fn remainder<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let (builder, divisor) = (x.builder, y.abs());
    let is_defined = x.abs().below(f64::INFINITY) & divisor.above(0.0);
    let (rest, step) = (
        builder.variable(is_defined.select(x.abs(), f64::NAN)),
        builder.variable(divisor),
    );
    builder.repeat_while(
        || rest.get().is_at_least(step.get() * 2.0),
        || step.set(step.get() * 2.0),
    );
    builder.repeat_while(
        || rest.get().is_at_least(divisor),
        || {
            rest.set(
                rest.get()
                    .is_at_least(step.get())
                    .select(rest.get() - step.get(), rest.get()),
            );
            step.set(step.get() * 0.5);
        },
    );
    with_sign_of(rest.get(), x)
}

pub(super) fn next_after<'a>(x: Value<'a>, y: Value<'a>, dtype: DType) -> Value<'a> {
    let bits = numbers::to_bits(x, dtype);
    let moves_inward = x.below(y) ^ x.above(0.0);
    let stepped = numbers::from_bits(moves_inward.select(bits - 1, bits + 1), dtype);
    let least = with_sign_of(numbers::from_bits(bits.like(1), dtype), y);
    stepped
        .unless(x.equals(0.0), least)
        .unless(x.equals(y), y)
        .unless(x.is_nan() | y.is_nan(), f64::NAN)
}

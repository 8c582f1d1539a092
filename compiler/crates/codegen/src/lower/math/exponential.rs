//! Exponentials and logarithms, for float32 vectors and for float64.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::polynomial;
use crate::lir::Lane;
use crate::lower::value::Value;

struct Format {
    fraction_bits: i64,
    bias: i64,
    /// Past this either way, 2^x is zero or infinite.
    widest_power: f64,
    /// ln 2 as a sum. The first part is short, so that its multiples are exact.
    ln_2: [f64; 2],
    /// How many terms of atanh's series a logarithm needs.
    log_terms: u32,
}

const SINGLE: Format = Format {
    fraction_bits: 23,
    bias: 127,
    widest_power: 152.0,
    ln_2: [0.693115234375, 3.1946184945309415e-05],
    log_terms: 4,
};
const DOUBLE: Format = Format {
    fraction_bits: 52,
    bias: 1023,
    widest_power: 1077.0,
    ln_2: [0.6931471803691238, 1.9082149292705877e-10],
    log_terms: 10,
};

fn format_of(x: Value<'_>) -> &'static Format {
    if x.ty().lane == Lane::F32 {
        &SINGLE
    } else {
        &DOUBLE
    }
}

/// `scale` · (e^r - 1) / r for |r| up to ln 2 / 2: a minimax fit in float32, and Taylor's series in float64.
fn growth_rate(r: Value<'_>, scale: f64) -> Value<'_> {
    if r.ty().lane == Lane::F32 {
        let fit = [
            1.0,
            0.5,
            0.166665772,
            0.0416668525,
            0.00836316053,
            0.00139014116,
        ];
        return polynomial(r, &fit.map(|coefficient| coefficient * scale));
    }
    let inverse_factorials = (1..=13).scan(scale, |term, n| {
        *term /= f64::from(n);
        Some(*term)
    });
    polynomial(r, &inverse_factorials.collect::<Vec<_>>())
}

/// Adding this rounds to a whole number n, and leaves n + 2 · bias in the low bits.
fn shifter(format: &Format) -> f64 {
    ((3 << (format.fraction_bits - 1)) + 2 * format.bias) as f64
}

/// e^r · 2^n, where `shifted` is n + [`shifter`]. Scaling in two halves overflows and underflows as it should.
fn scaled_exp<'a>(r: Value<'a>, shifted: Value<'a>) -> Value<'a> {
    let (bits, half) = (shifted.bitcast(), shifted.bitcast().shr_unsigned(1));
    let power = |biased: Value<'a>| (biased << format_of(r).fraction_bits).bitcast();
    growth_rate(r, 1.0).mul_add(r, 1.0) * power(half) * power(bits - half)
}

pub(super) fn exp(x: Value<'_>) -> Value<'_> {
    let format = format_of(x);
    let x = x
        .at_least(-format.widest_power * LN_2)
        .at_most(format.widest_power * LN_2);
    let (r, shifted) = reduced(x, shifter(format));
    scaled_exp(r, shifted)
}

/// e^x for an x that is not positive. Nothing overflows, so one scaling does, by a power that is lifted clear of
/// the subnormal numbers.
pub(in crate::lower) fn decaying_exp(x: Value<'_>) -> Value<'_> {
    let format = format_of(x);
    let lift = format.fraction_bits + 9;
    let lowered = 0.5f64.powi(lift as i32);
    let (r, shifted) = reduced(
        x.at_least(-format.widest_power * LN_2),
        shifter(format) + (lift - format.bias) as f64,
    );
    growth_rate(r, lowered).mul_add(r, lowered)
        * (shifted.bitcast() << format.fraction_bits).bitcast()
}

/// Writes x as r + n · ln 2, and gives r and n + `shifter`.
fn reduced(x: Value<'_>, shifter: f64) -> (Value<'_>, Value<'_>) {
    let [high, low] = format_of(x).ln_2;
    let shifted = x.mul_add(LOG2_E, shifter);
    let n = shifted - shifter;
    (n.mul_add(-low, n.mul_add(-high, x)), shifted)
}

pub(super) fn exp2(x: Value<'_>) -> Value<'_> {
    let format = format_of(x);
    let x = x
        .at_least(-format.widest_power)
        .at_most(format.widest_power);
    let shifted = x + shifter(format);
    scaled_exp((x - (shifted - shifter(format))) * LN_2, shifted)
}

pub(super) fn exp_minus_one(x: Value<'_>) -> Value<'_> {
    x.abs()
        .below(LN_2 / 2.0)
        .select(growth_rate(x, 1.0) * x, exp(x) - 1.0)
}

/// Writes x as m · 2^n with m near 1, and returns `combine(n, ln m)`, or what any logarithm gives at the edges.
pub(super) fn log_parts<'a>(
    x: Value<'a>,
    combine: impl FnOnce(Value<'a>, Value<'a>) -> Value<'a>,
) -> Value<'a> {
    let format = format_of(x);
    let is_subnormal = x.below(2f64.powi(1 - format.bias as i32));
    let bits = x.unless(is_subnormal, x * 2f64.powi(64)).bitcast();
    let power = (bits - x.like(FRAC_1_SQRT_2).bitcast()) >> format.fraction_bits;
    let excess = (bits - (power << format.fraction_bits)).bitcast() - 1.0;
    // ln m = 2 atanh s = 2s + s · series, and 2s = excess - s · excess keeps the leading term exact.
    let s = excess / (excess + 2.0);
    let coefficients: Vec<f64> = (1..=format.log_terms)
        .map(|n| 2.0 / f64::from(2 * n + 1))
        .collect();
    let rest = s.mul_add(
        polynomial(s * s, &coefficients).mul_add(s * s, -excess),
        excess,
    );
    let result = combine(
        power
            .unless(is_subnormal, power - 64)
            .convert(x.ty().lane, true),
        rest,
    );
    x.below(f64::INFINITY)
        .select(result, x)
        .unless(x.equals(0.0), f64::NEG_INFINITY)
        .unless(x.below(0.0), f64::NAN)
}

pub(super) fn log(x: Value<'_>) -> Value<'_> {
    let [high, low] = format_of(x).ln_2;
    log_parts(x, |power, rest| {
        power.mul_add(high, power.mul_add(low, rest))
    })
}

/// The error of rounding 1 + x cancels in x / (sum - 1).
pub(super) fn log_plus_one(x: Value<'_>) -> Value<'_> {
    let sum = x + 1.0;
    (log(sum) * (x / (sum - 1.0))).unless(sum.equals(1.0) | x.equals(f64::INFINITY), x)
}

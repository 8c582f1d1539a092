//! The trigonometric functions and their inverses, in float64.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use super::{polynomial, sign_bit, with_sign_of};
use crate::lir::{Comparison, Lane, UnaryOp};
use crate::lower::value::Value;

/// π/2 as a sum. The first two parts have 33 bits, so their multiples by up to 2^20 are exact.
const QUARTER_TURN: [f64; 3] = [
    1.5707963267341256,
    6.077100506303966e-11,
    2.0222662487959506e-21,
];

/// The binary digits of 2/π, from 64 places before the point.
#[rustfmt::skip]
const TURN_DIGITS: [u64; 20] = [
    0, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
];

/// The nearest number of quarter turns to `size`, right in its last two bits, and the angle that is left.
fn reduce(size: Value<'_>) -> (Value<'_>, Value<'_>) {
    let builder = size.builder;
    let whole = (size * FRAC_2_PI).unary(UnaryOp::Nearest);
    let angle = builder.variable(
        QUARTER_TURN
            .iter()
            .fold(size, |rest, part| whole.mul_add(-part, rest)),
    );
    let quarters = builder.variable(whole.convert(Lane::I64, true));
    builder.when(size.above(1e6) & size.below(f64::INFINITY), || {
        let (high, low) = large_turns(size);
        quarters.set((high + (1 << 61)).shr_unsigned(62));
        let [high, low] =
            [high << 2, low.shr_unsigned(1)].map(|part| part.convert(Lane::F64, true));
        angle.set(low.mul_add(2f64.powi(-61), high) * (FRAC_PI_2 / 2f64.powi(64)));
    });
    (quarters.get(), angle.get())
}

/// Payne and Hanek's reduction: `size` in quarter turns modulo 4, in two words with 126 bits after the point.
fn large_turns(size: Value<'_>) -> (Value<'_>, Value<'_>) {
    let bits = size.bitcast();
    let mantissa = (bits & ((1 << 52) - 1)) | (1 << 52);
    // With size = mantissa · 2^e, the digits before place e - 1 only add whole turns.
    let skipped = bits.shr_unsigned(52) - (1075 + 2 - 64);
    let (index, shift) = (skipped.shr_unsigned(6), skipped & 63);
    let word = |ahead: usize| {
        let words = TURN_DIGITS[ahead..].iter().zip(0i64..17);
        words.fold(bits.like(0), |found, (word, at)| {
            found.unless(index.equals(at), *word as i64)
        })
    };
    let window = |ahead: usize| {
        (word(ahead) << shift) | word(ahead + 1).shr_unsigned(1).shr_unsigned(shift ^ 63)
    };
    let low = mantissa * window(1) + high_product(mantissa, window(2));
    let carry = low
        .compare(Comparison::LtU, mantissa * window(1))
        .convert(Lane::I64, false);
    (
        mantissa * window(0) + high_product(mantissa, window(1)) + carry,
        low,
    )
}

/// The upper 64 bits of an unsigned product.
fn high_product<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let halves = |value: Value<'a>| (value.shr_unsigned(32), value & 0xffff_ffff);
    let ((a, b), (c, d)) = (halves(x), halves(y));
    let (carried, middle) = halves(a * d + (b * d).shr_unsigned(32));
    a * c + carried + (middle + b * c).shr_unsigned(32)
}

pub(super) fn sin_cos(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    let (quarters, angle) = reduce(x.abs());
    // Taylor's series, from the term of degree `first`.
    let series = |first: u32| {
        let terms = (0..9).scan(1.0, |next: &mut f64, n| {
            let (term, degree) = (*next, f64::from(first + 2 * n));
            *next /= -(degree + 1.0) * (degree + 2.0);
            Some(term)
        });
        polynomial(angle * angle, &terms.collect::<Vec<_>>())
    };
    let (sine, cosine) = (series(1) * angle, series(0));
    let [sine, cosine] = [quarters, quarters + 1].map(|quarters| {
        let value = (quarters & 1).differs(0).select(cosine, sine);
        value.unless((quarters & 2).differs(0), -value)
    });
    (with_sign_of(sine, x), cosine)
}

pub(super) fn tan(x: Value<'_>) -> Value<'_> {
    let (sine, cosine) = sin_cos(x);
    sine / cosine
}

/// √(1 - x²), without cancellation near 1.
pub(super) fn other_leg(x: Value<'_>) -> Value<'_> {
    ((x.like(1.0) - x) * (x + 1.0)).sqrt()
}

pub(super) fn atan2<'a>(y: Value<'a>, x: Value<'a>) -> Value<'a> {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise.above(run);
    let slope = is_steep
        .select(run / rise, rise / run)
        .unless(rise.equals(run), rise.equals(0.0).select(x.like(0.0), 1.0));
    // Halving the angle twice brings the slope below 0.2, where 12 terms of the series are enough.
    let quarter = (0..2).fold(slope, |slope, _| {
        slope / (slope.mul_add(slope, 1.0).sqrt() + 1.0)
    });
    let coefficients: Vec<f64> = (0..12)
        .map(|n| f64::from(4 - n % 2 * 8) / f64::from(2 * n + 1))
        .collect();
    let angle =
        (polynomial(quarter * quarter, &coefficients) * quarter).unless(slope.below(1e-9), slope);
    let angle = angle.unless(is_steep, x.like(FRAC_PI_2) - angle);
    with_sign_of(angle.unless(sign_bit(x).differs(0), x.like(PI) - angle), y)
}

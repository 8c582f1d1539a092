//! TIR's number types and operations, in terms of the four lane types of the low-level IR.
//!
//! A narrow integer is held extended to 32 bits. A bool is a condition: 0 or 1, or a mask in a vector.
//! float16 and bfloat16 are held as float32, the first rounded after every operation. No step in converting a
//! float16 makes a subnormal float32, so a host that flushes those to zero gets the same values.

use super::math;
use super::value::Value;
use crate::lir::{self, Comparison, Lane, Op, Packing, Type};
use tirlab_ir::tir::BinaryOp;
use tirlab_ir::{DType, TypeCode};

const F32_EXPONENT: i64 = 0x7f80_0000;
const F32_SIGN: i64 = 0x8000_0000;

/// The difference between the exponent biases of float32 and float16, in a float32's exponent field.
const HALF_BIAS: i64 = (127 - 15) << 23;
const LEAST_NORMAL_HALF: f64 = 1.0 / 16384.0;

/// The scalar register that holds a lane of `dtype`.
pub(super) fn register_type(dtype: DType) -> Type {
    match (dtype.is_float(), dtype.bits == 64) {
        (true, true) => Type::F64,
        (true, false) => Type::F32,
        (false, true) => Type::I64,
        (false, false) => Type::I32,
    }
}

/// Rounds or wraps the result of an operation to `dtype`.
pub(super) fn normalize(value: Value<'_>, dtype: DType) -> Value<'_> {
    let spare = 32 - i64::from(dtype.bits);
    match dtype.code {
        _ if spare <= 0 => value,
        TypeCode::Int => (value << spare) >> spare,
        TypeCode::UInt => value & ((1 << dtype.bits) - 1),
        TypeCode::Float if value.builder.machine.converts_halves => {
            value.unary(lir::UnaryOp::RoundToHalf)
        }
        TypeCode::Float => round_to_half(value),
        _ => value,
    }
}

/// Adding and subtracting 2^13 times the leading bit leaves 11 significant bits, rounded to even.
fn round_to_half(x: Value<'_>) -> Value<'_> {
    let size = x.abs();
    let leading = (x.bitcast() & F32_EXPONENT)
        .at_least(113 << 23)
        .at_most(143 << 23);
    let shifter = (leading + (13 << 23)).bitcast();
    math::with_sign_of(
        (size + shifter - shifter).unless(size.is_at_least(65520.0), f64::INFINITY),
        x,
    )
}

/// The bits that stand for `value` in memory, in the low end of an integer register.
pub(super) fn to_bits(value: Value<'_>, dtype: DType) -> Value<'_> {
    match (dtype.code, dtype.bits) {
        (TypeCode::Bool, _) if value.ty().is_vector() => value & 1,
        (TypeCode::Float, 16) => {
            let size = value.abs();
            let normal = (size.bitcast() - HALF_BIAS)
                .shr_unsigned(13)
                .at_most(0x7c00);
            // The last place of 0.5 is 2^-24, which is that of a subnormal float16.
            let subnormal = (size + 0.5).bitcast() - size.like(0.5).bitcast();
            let finite = normal.unless(size.below(LEAST_NORMAL_HALF), subnormal);
            finite.unless(value.is_nan(), 0x7e00) | (value.bitcast() & F32_SIGN).shr_unsigned(16)
        }
        (TypeCode::BFloat, _) => {
            let bits = value.bitcast();
            (bits + 0x7fff + (bits.shr_unsigned(16) & 1))
                .unless(value.is_nan(), bits | 0x40_0000)
                .shr_unsigned(16)
        }
        (TypeCode::Float, _) => value.bitcast(),
        _ => value,
    }
}

/// The value that the low end of `bits` stands for.
pub(super) fn from_bits(bits: Value<'_>, dtype: DType) -> Value<'_> {
    match (dtype.code, dtype.bits) {
        (TypeCode::Bool, _) => (bits & 0xff).differs(0),
        (TypeCode::Float, 16) => {
            let shifted = (bits & 0x7fff) << 13;
            // A subnormal is given the least normal exponent, and the leading one that this implies is taken away.
            let subnormal = (shifted + (HALF_BIAS + (1 << 23))).bitcast() - LEAST_NORMAL_HALF;
            let finite = (shifted + HALF_BIAS).unless(shifted.below(1 << 23), subnormal.bitcast());
            (finite.unless(shifted.is_at_least(0x7c00 << 13), shifted | F32_EXPONENT)
                | ((bits & 0x8000) << 16))
                .bitcast()
        }
        (TypeCode::BFloat, _) => (bits << 16).bitcast(),
        (TypeCode::Float, _) => bits.bitcast(),
        _ => normalize(bits, dtype),
    }
}

/// Whether [`cast`] takes vectors between the two, which are at most 32 bits wide.
pub(super) fn casts_vectors(from: DType, to: DType) -> bool {
    let is_u32 = |dtype: DType| dtype.element() == DType::U32;
    !(is_u32(from) && to.is_float() || from.is_float() && is_u32(to))
}

/// Agrees with `Scalar::cast`.
pub(super) fn cast(value: Value<'_>, from: DType, to: DType) -> Value<'_> {
    let lane = register_type(to).lane;
    let is_signed_side = |dtype: DType| dtype.is_signed() || dtype.bits < 32;
    match (from.is_float(), to.is_float()) {
        _ if from.element() == to.element() => value,
        (true, _) if to.is_bool() => value.equals(0.0).negated(),
        (false, _) if to.is_bool() => value.differs(0),
        _ if from.is_bool() => cast(to_bits(value, from), DType::U8, to),
        // Widening is exact.
        (true, true) if from.bits < to.bits => value.convert(lane, true),
        (true, false) => normalize(value.convert(lane, is_signed_side(to)), to),
        _ => normalize(
            value.convert(lane, from.is_float() || is_signed_side(from)),
            to,
        ),
    }
}

/// Whether [`binary`] takes vectors for `op`, given whether the right operand is a constant.
pub(super) fn takes_vectors(op: BinaryOp, dtype: DType, right_is_constant: bool) -> bool {
    match op {
        BinaryOp::Div => dtype.is_float(),
        BinaryOp::Shl | BinaryOp::Shr => right_is_constant && !dtype.is_bool(),
        _ => !op.is_division(),
    }
}

/// Agrees with `apply_binary`. An integer divisor of zero, which the caller has checked for, gives any value.
pub(super) fn binary<'a>(
    op: BinaryOp,
    dtype: DType,
    a: Value<'a>,
    b: Value<'a>,
) -> Option<Value<'a>> {
    use BinaryOp::*;
    let result = match op {
        And | BitAnd | Or | BitOr | BitXor | Shl | Shr | FloorDiv | FloorMod
            if dtype.is_float() =>
        {
            return None;
        }
        And | BitAnd => return Some(a & b),
        Or | BitOr => return Some(a | b),
        BitXor => return Some(a ^ b),
        _ if dtype.is_bool() => {
            let result = binary(op, DType::U8, to_bits(a, dtype), to_bits(b, dtype))?;
            return Some(if op.is_comparison() {
                result
            } else {
                result.differs(0)
            });
        }
        Eq | Ne | Lt | Le | Gt | Ge => return Some(compare(op, dtype, a, b)),
        Min if is_wide_unsigned(dtype) => return Some(compare(Lt, dtype, a, b).select(a, b)),
        Max if is_wide_unsigned(dtype) => return Some(compare(Gt, dtype, a, b).select(a, b)),
        Min => return Some(a.binary(lir::BinaryOp::Min, b)),
        Max => return Some(a.binary(lir::BinaryOp::Max, b)),
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div if dtype.is_float() => a / b,
        Mod if dtype.is_float() => math::remainder(a, b),
        Div | Mod | FloorDiv | FloorMod => divide(op, dtype.is_signed(), a, b),
        Shl | Shr => shift(op, dtype, a, b),
    };
    Some(normalize(result, dtype))
}

fn is_wide_unsigned(dtype: DType) -> bool {
    dtype.is_unsigned() && dtype.bits >= 32
}

fn compare<'a>(op: BinaryOp, dtype: DType, a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let is_strict = matches!(op, BinaryOp::Lt | BinaryOp::Gt);
    let (low, high) = if matches!(op, BinaryOp::Gt | BinaryOp::Ge) {
        (b, a)
    } else {
        (a, b)
    };
    let signed = if is_strict {
        Comparison::Lt
    } else {
        Comparison::Le
    };
    match op {
        BinaryOp::Eq => a.equals(b),
        BinaryOp::Ne if dtype.is_float() => a.below(b) | b.below(a),
        BinaryOp::Ne => a.differs(b),
        _ if !is_wide_unsigned(dtype) => low.compare(signed, high),
        _ if a.ty().is_vector() => (low ^ F32_SIGN).compare(signed, high ^ F32_SIGN),
        _ => low.compare(
            if is_strict {
                Comparison::LtU
            } else {
                Comparison::LeU
            },
            high,
        ),
    }
}

fn shift<'a>(op: BinaryOp, dtype: DType, value: Value<'a>, count: Value<'a>) -> Value<'a> {
    let last = i64::from(dtype.bits) - 1;
    let (in_range, safe_count) = match count.as_int() {
        Some(count) if (0..=last).contains(&count) => {
            (value.builder.int(1, Type::I32), value.like(count))
        }
        Some(_) => (value.builder.int(0, Type::I32), value.like(last)),
        None => {
            let in_range = count.compare(Comparison::LeU, last);
            (in_range, in_range.select(count, last))
        }
    };
    match op {
        BinaryOp::Shr if dtype.is_signed() => value >> safe_count,
        BinaryOp::Shr => in_range.select(value.shr_unsigned(safe_count), 0),
        _ => in_range.select(value << safe_count, 0),
    }
}

/// Divides scalar integers without ever faulting, so that the result may be computed before its check.
pub(super) fn divide<'a>(op: BinaryOp, signed: bool, a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let wants_quotient = matches!(op, BinaryOp::Div | BinaryOp::FloorDiv);
    if !signed {
        return a.binary(
            if wants_quotient {
                lir::BinaryOp::DivU
            } else {
                lir::BinaryOp::RemU
            },
            b.unless(b.equals(0), 1),
        );
    }
    let negates = b.equals(-1);
    let divisor = b.unless(negates | b.equals(0), 1);
    let truncated = a / divisor;
    let (quotient, remainder) = (truncated.unless(negates, -a), a - truncated * divisor);
    let rounds_down = remainder.differs(0) & (remainder ^ divisor).below(0);
    match op {
        BinaryOp::Div => quotient,
        BinaryOp::Mod => a.binary(lir::BinaryOp::Rem, divisor),
        BinaryOp::FloorDiv => quotient.unless(rounds_down, quotient - 1),
        _ => remainder.unless(rounds_down, remainder + divisor),
    }
}

/// Divides an `I64` from zero to `most` by a positive one, with a multiplication where that is exact.
pub(super) fn divide_small<'a>(
    wants_quotient: bool,
    a: Value<'a>,
    b: Value<'a>,
    most: i128,
) -> Value<'a> {
    let quotient = match b.as_int() {
        // With s = 31 + ceil(log2 b), the error of ceil(2^s / b) is below b / 2^s, so times a it is below 1 / b.
        Some(divisor @ 1..0x8000_0000) if most < 1 << 31 => {
            let shift = 31 + (divisor as u64).next_power_of_two().trailing_zeros();
            (a * (1u64 << shift).div_ceil(divisor as u64) as i64).shr_unsigned(i64::from(shift))
        }
        _ => divide(BinaryOp::Div, false, a, b),
    };
    if wants_quotient {
        quotient
    } else {
        a - quotient * b
    }
}

/// How many leading zeros an integer of `dtype` has, as an `I32`.
pub(super) fn leading_zeros(value: Value<'_>, dtype: DType) -> Value<'_> {
    let spare = i64::from(value.ty().lane_bits()) - i64::from(dtype.bits);
    (unsigned(value, dtype).unary(lir::UnaryOp::Clz) - spare).convert(Lane::I32, true)
}

/// The bits of an integer of `dtype`, with zeros above them.
pub(super) fn unsigned(value: Value<'_>, dtype: DType) -> Value<'_> {
    normalize(
        value,
        DType {
            code: TypeCode::UInt,
            ..dtype
        },
    )
}

/// `addend` plus the products of the parts of the int32s `a` and `b`.
pub(super) fn dot_add<'a>(
    packing: Packing,
    a: Value<'a>,
    b: Value<'a>,
    addend: Value<'a>,
) -> Value<'a> {
    const EVEN_BYTES: i64 = 0x00ff_00ff;
    const EVEN_SIGNS: i64 = 0x0080_0080;
    let (builder, is_vector) = (a.builder, a.ty().is_vector());
    match packing {
        Packing::Pairs if !is_vector => {
            addend + ((a << 16) >> 16) * ((b << 16) >> 16) + (a >> 16) * (b >> 16)
        }
        Packing::Bytes if !is_vector || !builder.machine.multiplies_bytes => {
            let signed_pairs = |bytes: Value<'a>| {
                // For each sign bit, 0x80 * (512 - 2) sets the byte above it.
                let signs = bytes & EVEN_SIGNS;
                (bytes & EVEN_BYTES) | ((signs << 9) - (signs << 1))
            };
            let even = dot_add(Packing::Pairs, a & EVEN_BYTES, signed_pairs(b), addend);
            dot_add(
                Packing::Pairs,
                (a >> 8) & EVEN_BYTES,
                signed_pairs(b >> 8),
                even,
            )
        }
        _ => builder.pure(Op::DotAdd(packing, a.reg, b.reg, addend.reg), a.ty()),
    }
}

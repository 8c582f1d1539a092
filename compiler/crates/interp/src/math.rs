//! The math intrinsics, computed in double precision and rounded once.

use tirlab_ir::tir::Intrinsic;
use tirlab_ir::{DType, Scalar};
use tirlab_source::{Result, Span, unsupported};

/// `b` is ignored by a function of one argument.
pub(super) fn apply(intrinsic: Intrinsic, dtype: DType, a: Scalar, b: Scalar) -> Result<Scalar> {
    let result = match a {
        Scalar::Int(a) => match (intrinsic, b) {
            (Intrinsic::Dot2 | Intrinsic::Dot4, Scalar::Int(b)) if dtype == DType::I32 => {
                Some(Scalar::Int(dot(intrinsic, a as i32, b as i32).into()))
            }
            _ => on_integer(intrinsic, dtype, a).map(Scalar::Int),
        },
        Scalar::Float(a) if intrinsic == Intrinsic::IsNan => Some(Scalar::Int(a.is_nan().into())),
        Scalar::Float(a) => on_floats(intrinsic, dtype, a, b.to_f64(dtype))
            .map(|value| Scalar::rounded(value, dtype)),
    };
    match result {
        Some(value) => Ok(value),
        None => unsupported!(Span::NONE, "`T.{}` on {dtype}", intrinsic.name()),
    }
}

fn dot(intrinsic: Intrinsic, a: i32, b: i32) -> i32 {
    if intrinsic == Intrinsic::Dot2 {
        let low = i32::from(a as i16) * i32::from(b as i16);
        return low.wrapping_add((a >> 16) * (b >> 16));
    }
    let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    pairs.map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum()
}

fn on_integer(intrinsic: Intrinsic, dtype: DType, a: i64) -> Option<i64> {
    let own_bits = a as u64 & (u64::MAX >> (64 - dtype.bits.clamp(1, 64)));
    Some(match intrinsic {
        Intrinsic::Abs if dtype.is_signed() => dtype.wrap(a.wrapping_abs()),
        Intrinsic::Abs
        | Intrinsic::Floor
        | Intrinsic::Ceil
        | Intrinsic::Trunc
        | Intrinsic::Round => a,
        Intrinsic::IsNan => 0,
        Intrinsic::Popcount => own_bits.count_ones().into(),
        Intrinsic::Clz => i64::from(own_bits.leading_zeros()) - (64 - i64::from(dtype.bits)),
        Intrinsic::BitNot if dtype.is_bool() => 1 - a,
        Intrinsic::BitNot => dtype.wrap(!a),
        _ => return None,
    })
}

fn on_floats(intrinsic: Intrinsic, dtype: DType, a: f64, b: f64) -> Option<f64> {
    Some(match intrinsic {
        Intrinsic::Exp => libm::exp(a),
        Intrinsic::Exp2 => libm::exp2(a),
        Intrinsic::Exp10 => libm::exp10(a),
        Intrinsic::Log => libm::log(a),
        Intrinsic::Log2 => libm::log2(a),
        Intrinsic::Log10 => libm::log10(a),
        Intrinsic::Log1p => libm::log1p(a),
        Intrinsic::Sqrt => a.sqrt(),
        Intrinsic::Rsqrt => 1.0 / a.sqrt(),
        Intrinsic::Sigmoid => 1.0 / (1.0 + libm::exp(-a)),
        Intrinsic::Erf => libm::erf(a),
        Intrinsic::Sin => libm::sin(a),
        Intrinsic::Cos => libm::cos(a),
        Intrinsic::Tan => libm::tan(a),
        Intrinsic::Asin => libm::asin(a),
        Intrinsic::Acos => libm::acos(a),
        Intrinsic::Atan => libm::atan(a),
        Intrinsic::Atan2 => libm::atan2(a, b),
        Intrinsic::Sinh => libm::sinh(a),
        Intrinsic::Cosh => libm::cosh(a),
        Intrinsic::Tanh => libm::tanh(a),
        Intrinsic::Asinh => libm::asinh(a),
        // libm ignores the sign of a large argument.
        Intrinsic::Acosh => {
            if a < 1.0 {
                f64::NAN
            } else {
                libm::acosh(a)
            }
        }
        Intrinsic::Atanh => libm::atanh(a),
        Intrinsic::Pow => libm::pow(a, b),
        Intrinsic::Hypot => libm::hypot(a, b),
        Intrinsic::CopySign => a.copysign(b),
        Intrinsic::NextAfter if dtype == DType::F64 => libm::nextafter(a, b),
        Intrinsic::NextAfter if dtype == DType::F32 => libm::nextafterf(a as f32, b as f32).into(),
        Intrinsic::Abs => a.abs(),
        Intrinsic::Floor => a.floor(),
        Intrinsic::Ceil => a.ceil(),
        Intrinsic::Trunc => a.trunc(),
        Intrinsic::Round => a.round_ties_even(),
        _ => return None,
    })
}

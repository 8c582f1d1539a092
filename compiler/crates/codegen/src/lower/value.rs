//! Registers that combine with Rust's operators, folding what is already known.

use super::builder::Builder;
use crate::lir::{BinaryOp, Comparison, Lane, Op, Reg, Type, UnaryOp};

#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    pub(super) builder: &'a Builder,
    pub(super) reg: Reg,
}

/// A value, or a number that takes the type of the value beside it.
pub(crate) trait Operand<'a> {
    fn beside(self, other: Value<'a>) -> Value<'a>;
}

impl<'a> Operand<'a> for Value<'a> {
    fn beside(self, _: Value<'a>) -> Value<'a> {
        self
    }
}

impl<'a> Operand<'a> for i64 {
    fn beside(self, other: Value<'a>) -> Value<'a> {
        other.builder.int(self, other.ty())
    }
}

impl<'a> Operand<'a> for f64 {
    fn beside(self, other: Value<'a>) -> Value<'a> {
        other.builder.float(self, other.ty())
    }
}

impl Builder {
    /// These bits in every lane.
    pub(super) fn int(&self, value: i64, ty: Type) -> Value<'_> {
        self.pure(
            Op::Const(value as u64 & (u64::MAX >> (64 - ty.lane_bits()))),
            ty,
        )
    }

    pub(super) fn i64(&self, value: i64) -> Value<'_> {
        self.int(value, Type::I64)
    }

    pub(super) fn float(&self, value: f64, ty: Type) -> Value<'_> {
        self.pure(
            Op::Const(if ty.lane == Lane::F32 {
                (value as f32).to_bits().into()
            } else {
                value.to_bits()
            }),
            ty,
        )
    }

    /// A vector of `width` lanes that starts with `scalars`. Lanes of other vectors are moved by one shuffle.
    pub(super) fn pack<'a>(&'a self, scalars: &[Value<'a>], width: u8) -> Value<'a> {
        let first = scalars[0];
        if scalars.iter().all(|scalar| scalar.reg == first.reg) {
            return first.splat(width);
        }
        self.as_shuffle(scalars, width).unwrap_or_else(|| {
            let insert = |vector: Value<'a>, (scalar, lane): (&Value<'a>, u8)| {
                self.pure(Op::Insert(vector.reg, lane, scalar.reg), vector.ty())
            };
            scalars
                .iter()
                .zip(0..)
                .skip(1)
                .fold(first.splat(width), insert)
        })
    }

    fn as_shuffle<'a>(&'a self, scalars: &[Value<'a>], width: u8) -> Option<Value<'a>> {
        let mut sources: Vec<Reg> = Vec::new();
        let in_order = std::array::from_fn(|lane| lane as u8);
        let mut picks = in_order;
        for (scalar, pick) in scalars.iter().zip(&mut picks) {
            let Op::Extract(source, lane) = self.definition(scalar.reg)? else {
                return None;
            };
            if !sources.contains(&source) {
                sources.push(source);
            }
            *pick = lane
                + if source == sources[0] {
                    0
                } else {
                    self.ty(source).lanes
                };
        }
        let (first, last, ty) = (sources[0], sources[sources.len() - 1], self.ty(sources[0]));
        if ty.lanes == width && picks == in_order {
            return Some(self.value(first));
        }
        if sources.len() > 2 || ty != self.ty(last) || ty.has_long_lanes() {
            return None;
        }
        Some(self.pure(Op::Shuffle(first, last, picks), ty.with_lanes(width)))
    }
}

impl<'a> Value<'a> {
    pub(super) fn ty(self) -> Type {
        self.builder.ty(self.reg)
    }

    fn definition(self) -> Option<Op> {
        self.builder.definition(self.reg)
    }

    /// What every lane holds, sign-extended, if this is an integer constant.
    pub(super) fn as_int(self) -> Option<i64> {
        match (self.definition()?, self.ty().lane) {
            (Op::Const(bits), Lane::I32) => Some((bits as i32).into()),
            (Op::Const(bits), Lane::I64) => Some(bits as i64),
            _ => None,
        }
    }

    /// What every lane holds, if this is a float constant.
    pub(super) fn as_float(self) -> Option<f64> {
        match (self.definition()?, self.ty().lane) {
            (Op::Const(bits), Lane::F32) => Some(f32::from_bits(bits as u32).into()),
            (Op::Const(bits), Lane::F64) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// The number `value` in this value's type.
    pub(super) fn like(self, value: impl Operand<'a>) -> Value<'a> {
        value.beside(self)
    }

    pub(super) fn unary(self, op: UnaryOp) -> Value<'a> {
        self.builder.pure(Op::Unary(op, self.reg), self.ty())
    }

    pub(super) fn abs(self) -> Value<'a> {
        self.unary(UnaryOp::Abs)
    }

    pub(super) fn sqrt(self) -> Value<'a> {
        self.unary(UnaryOp::Sqrt)
    }

    pub(super) fn binary(self, op: BinaryOp, other: impl Operand<'a>) -> Value<'a> {
        use BinaryOp::*;
        let other = other.beside(self);
        match (op, self.as_int(), other.as_int()) {
            (Add, Some(a), Some(b)) => self.like(a.wrapping_add(b)),
            (Sub, Some(a), Some(b)) => self.like(a.wrapping_sub(b)),
            (Mul, Some(a), Some(b)) => self.like(a.wrapping_mul(b)),
            (And, Some(a), Some(b)) => self.like(a & b),
            (Or, Some(a), Some(b)) => self.like(a | b),
            (Xor, Some(a), Some(b)) => self.like(a ^ b),
            (Add | Mul | And | Or | Xor, Some(_), None) => other.binary(op, self),
            (Add | Sub | Or | Xor | Shl | Shr | ShrU, _, Some(0))
            | (Mul | Div | DivU, _, Some(1)) => self,
            (Mul | And, _, Some(0)) => other,
            (Shl | Shr | ShrU, _, Some(count)) if self.ty().is_vector() => self.builder.pure(
                Op::Binary(op, self.reg, self.builder.int(count, Type::I32).reg),
                self.ty(),
            ),
            _ => self
                .builder
                .pure(Op::Binary(op, self.reg, other.reg), self.ty()),
        }
    }

    /// The lesser. A NaN in `self` is kept.
    pub(super) fn at_most(self, limit: impl Operand<'a>) -> Value<'a> {
        self.like(limit).binary(BinaryOp::Min, self)
    }

    /// The greater. A NaN in `self` is kept.
    pub(super) fn at_least(self, limit: impl Operand<'a>) -> Value<'a> {
        self.like(limit).binary(BinaryOp::Max, self)
    }

    pub(super) fn shr_unsigned(self, count: impl Operand<'a>) -> Value<'a> {
        self.binary(BinaryOp::ShrU, count)
    }

    pub(super) fn mul_add(self, factor: impl Operand<'a>, addend: impl Operand<'a>) -> Value<'a> {
        self.builder.pure(
            Op::MulAdd(self.reg, self.like(factor).reg, self.like(addend).reg),
            self.ty(),
        )
    }

    pub(super) fn compare(self, comparison: Comparison, other: impl Operand<'a>) -> Value<'a> {
        let (other, ty) = (other.beside(self), Type::I32.with_lanes(self.ty().lanes));
        let (Some(a), Some(b)) = (self.as_int(), other.as_int()) else {
            return self
                .builder
                .pure(Op::Compare(comparison, self.reg, other.reg), ty);
        };
        let holds = match comparison {
            Comparison::Eq => a == b,
            Comparison::Ne => a != b,
            Comparison::Lt => a < b,
            Comparison::Le => a <= b,
            Comparison::LtU => (a as u64) < b as u64,
            Comparison::LeU => a as u64 <= b as u64,
        };
        self.builder
            .int(i64::from(holds) * if ty.is_vector() { -1 } else { 1 }, ty)
    }

    pub(super) fn equals(self, other: impl Operand<'a>) -> Value<'a> {
        self.compare(Comparison::Eq, other)
    }

    /// For integers.
    pub(super) fn differs(self, other: impl Operand<'a>) -> Value<'a> {
        self.compare(Comparison::Ne, other)
    }

    pub(super) fn below(self, other: impl Operand<'a>) -> Value<'a> {
        self.compare(Comparison::Lt, other)
    }

    pub(super) fn above(self, other: impl Operand<'a>) -> Value<'a> {
        self.like(other).below(self)
    }

    pub(super) fn is_at_least(self, other: impl Operand<'a>) -> Value<'a> {
        self.like(other).compare(Comparison::Le, self)
    }

    pub(super) fn is_nan(self) -> Value<'a> {
        self.equals(self).negated()
    }

    /// The opposite of a condition.
    pub(super) fn negated(self) -> Value<'a> {
        self ^ if self.ty().is_vector() { -1 } else { 1 }
    }

    pub(super) fn select(self, chosen: Value<'a>, otherwise: impl Operand<'a>) -> Value<'a> {
        let otherwise = otherwise.beside(chosen);
        match self.as_int() {
            Some(0) => otherwise,
            Some(_) => chosen,
            None if chosen.reg == otherwise.reg => chosen,
            None => self
                .builder
                .pure(Op::Select(self.reg, chosen.reg, otherwise.reg), chosen.ty()),
        }
    }

    /// `value` where `condition` holds, and this elsewhere.
    pub(super) fn unless(self, condition: Value<'a>, value: impl Operand<'a>) -> Value<'a> {
        condition.select(self.like(value), self)
    }

    pub(super) fn convert(self, lane: Lane, signed: bool) -> Value<'a> {
        let (from, to) = (self.ty(), Type { lane, ..self.ty() });
        match (self.definition(), self.as_int()) {
            _ if from == to => self,
            (_, Some(value)) if !to.is_float() => self.builder.int(
                if signed || lane == Lane::I32 {
                    value
                } else {
                    value & 0xffff_ffff
                },
                to,
            ),
            (Some(Op::Convert { value, .. }), _)
                if (from, to) == (Type::I64, Type::I32) && self.builder.ty(value) == Type::I32 =>
            {
                self.builder.value(value)
            }
            _ => self.builder.pure(
                Op::Convert {
                    value: self.reg,
                    signed,
                },
                to,
            ),
        }
    }

    /// The same bits as an integer if this is a float, and as a float if it is an integer.
    pub(super) fn bitcast(self) -> Value<'a> {
        let lane = match self.ty().lane {
            Lane::I32 => Lane::F32,
            Lane::F32 => Lane::I32,
            Lane::I64 => Lane::F64,
            Lane::F64 | Lane::Ptr => Lane::I64,
        };
        let ty = Type { lane, ..self.ty() };
        match self.definition() {
            Some(Op::Bitcast(original)) => self.builder.value(original),
            Some(constant @ Op::Const(_)) => self.builder.pure(constant, ty),
            _ => self.builder.pure(Op::Bitcast(self.reg), ty),
        }
    }

    pub(super) fn splat(self, lanes: u8) -> Value<'a> {
        match self.definition() {
            _ if lanes == 1 => self,
            Some(constant @ Op::Const(_)) => {
                self.builder.pure(constant, self.ty().with_lanes(lanes))
            }
            _ => self
                .builder
                .pure(Op::Splat(self.reg), self.ty().with_lanes(lanes)),
        }
    }

    pub(super) fn lane(self, lane: u8) -> Value<'a> {
        let (builder, scalar) = (self.builder, self.ty().with_lanes(1));
        match self.definition() {
            _ if !self.ty().is_vector() => self,
            Some(constant @ Op::Const(_)) => builder.pure(constant, scalar),
            Some(Op::Splat(value)) => builder.value(value),
            Some(Op::Insert(_, at, value)) if at == lane => builder.value(value),
            _ => builder.pure(Op::Extract(self.reg, lane), scalar),
        }
    }

    /// This address, moved by `bytes`.
    pub(super) fn offset(self, bytes: Value<'a>) -> Value<'a> {
        if bytes.as_int() == Some(0) {
            self
        } else {
            self.builder
                .pure(Op::Offset(self.reg, bytes.reg), Type::PTR)
        }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident,)*) => {$(
        impl<'a, T: Operand<'a>> std::ops::$name<T> for Value<'a> {
            type Output = Value<'a>;

            fn $method(self, other: T) -> Value<'a> {
                self.binary(BinaryOp::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Sub,
    Mul mul Mul,
    Div div Div,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
    Shl shl Shl,
    Shr shr Shr,
}

impl<'a> std::ops::Neg for Value<'a> {
    type Output = Value<'a>;

    fn neg(self) -> Value<'a> {
        if self.ty().is_float() {
            self.unary(UnaryOp::Neg)
        } else {
            self.like(0) - self
        }
    }
}

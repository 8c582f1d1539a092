//! Integer operations that a polynomial cannot express. Each gives an atom, and records its range.

use super::{Checker, Poly};
use crate::lir::{self, Lane};
use crate::lower::numbers;
use crate::lower::value::Value;
use tirlab_ir::DType;
use tirlab_ir::tir::BinaryOp;

impl<'a> Checker<'a> {
    /// A scalar integer or bool of `dtype` as a polynomial.
    pub(crate) fn atom_of(&mut self, value: Value<'a>, dtype: DType) -> Poly {
        let wide = value.convert(Lane::I64, dtype.is_signed());
        if dtype.bits < 64
            && let Some((low, high)) = dtype.integer_range()
        {
            self.facts.restrict(wide.reg, low, high);
        }
        self.builder.atom(wide)
    }

    /// `poly` reduced to the signed `dtype`.
    pub(crate) fn wrapped(&mut self, poly: Poly, dtype: DType) -> Poly {
        let most = i64::MAX >> (64 - dtype.bits);
        let (low, high) = self.facts.range(&poly);
        if (low >= (!most).into() || self.facts.proves_at_most(&(!most).into(), &poly))
            && (high <= most.into() || self.facts.proves_at_most(&poly, &most.into()))
        {
            return poly;
        }
        self.atom_of(self.builder.emit_as(&poly, dtype), dtype.element())
    }

    /// The lesser of the two if `least`, and else the greater.
    pub(crate) fn extreme(&mut self, least: bool, a: Poly, b: Poly) -> Poly {
        let ((a_low, a_high), (b_low, b_high)) = (self.facts.range(&a), self.facts.range(&b));
        if a_high <= b_low || b_high <= a_low {
            return if (a_high <= b_low) == least { a } else { b };
        }
        let op = if least {
            lir::BinaryOp::Min
        } else {
            lir::BinaryOp::Max
        };
        let value = self.builder.emit(&a).binary(op, self.builder.emit(&b));
        let (result, pick): (Poly, fn(i128, i128) -> i128) = (
            self.builder.atom(value),
            if least { i128::min } else { i128::max },
        );
        self.facts
            .restrict(value.reg, pick(a_low, b_low), pick(a_high, b_high));
        for operand in [&a, &b] {
            if least {
                self.facts.assume_at_most(&result, operand)
            } else {
                self.facts.assume_at_most(operand, &result)
            }
        }
        result
    }

    /// The quotient or remainder that `op` asks for, after trapping if `b` is zero.
    pub(crate) fn divide(&mut self, op: BinaryOp, dtype: DType, a: &Poly, b: &Poly) -> Poly {
        let wants_quotient = matches!(op, BinaryOp::Div | BinaryOp::FloorDiv);
        let nonnegative = self.facts.proves(a);
        let floors = nonnegative || matches!(op, BinaryOp::FloorDiv | BinaryOp::FloorMod);
        if !self.facts.proves_below(&0.into(), b) {
            self.check_divisor(self.builder.emit(b));
        }
        if !floors || !self.facts.proves(b) {
            let result = self.builder.atom(numbers::divide(
                op,
                true,
                self.builder.emit(a),
                self.builder.emit(b),
            ));
            return self.wrapped(result, dtype);
        }
        if let Some(divisor @ 1..) = b.as_constant() {
            let (whole, rest) = a.split_multiples(divisor);
            if self.facts.proves(&rest) && self.facts.proves_below(&rest, b) {
                return if wants_quotient { whole } else { rest };
            }
        }
        let (x, y) = (self.builder.emit(a), self.builder.emit(b));
        let value = match b.as_constant().filter(|divisor| divisor.count_ones() == 1) {
            Some(divisor) if wants_quotient => x >> i64::from(divisor.trailing_zeros()),
            Some(divisor) => x & (divisor - 1),
            None if nonnegative => {
                numbers::divide_small(wants_quotient, x, y, self.facts.range(a).1)
            }
            None => numbers::divide(op, true, x, y),
        };
        let result = self.builder.atom(value);
        if wants_quotient {
            self.note_quotient(value, a, b, nonnegative);
        } else {
            self.facts.restrict(value.reg, 0, self.facts.range(b).1 - 1);
            self.facts.assume_below(&result, b);
        }
        result
    }

    /// Records bounds on the floor of `a / b`, where `b` is positive.
    fn note_quotient(&mut self, quotient: Value<'a>, a: &Poly, b: &Poly, nonnegative: bool) {
        let ((low, high), least_divisor) = (self.facts.range(a), self.facts.range(b).0.max(1));
        let low = match b.as_constant() {
            Some(divisor @ 1..) => low.div_euclid(divisor.into()),
            _ => low.min(0),
        };
        self.facts.restrict(
            quotient.reg,
            if nonnegative { low.max(0) } else { low },
            high.max(0) / least_divisor,
        );
        let result = self.builder.atom(quotient);
        // A fused loop's counter is below a product of extents, and so its quotient is below the others' product.
        let limit = a.as_atom().and_then(|atom| {
            self.facts
                .limits(atom)
                .find_map(|limit| limit.divided_exactly(b))
        });
        if let Some(limit) = limit {
            self.facts.assume_below(&result, &limit);
        } else if let Some(remainder) = b
            .as_constant()
            .and_then(|divisor| a.add_scaled(&result, -divisor))
        {
            self.facts.assume_below(&remainder, b);
            self.facts.assume(Some(remainder));
        }
    }
}

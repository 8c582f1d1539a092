//! Integer expressions as polynomials, and conditions as facts.

use super::lowerer::{Bound, Lowerer};
use super::numbers;
use super::part::Part;
use super::poly::Poly;
use super::value::Value;
use crate::lir::{self, Lane};
use tirlab_ir::DType;
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Intrinsic};
use tirlab_source::Result;

/// Whether arithmetic in `dtype` is followed. Narrower and unsigned types wrap on purpose too often.
pub(super) fn is_index_type(dtype: DType) -> bool {
    dtype.is_signed() && dtype.bits >= 32
}

impl<'a> Lowerer<'a> {
    /// An `I64` register as a polynomial.
    pub(super) fn atom(&self, value: Value<'a>) -> Poly {
        value.as_int().map_or_else(|| value.reg.into(), Poly::from)
    }

    /// A scalar integer or bool of `dtype` as a polynomial.
    pub(super) fn atom_of(&mut self, value: Value<'a>, dtype: DType) -> Poly {
        let wide = value.convert(Lane::I64, dtype.is_signed());
        if let Some((low, high)) = dtype.integer_range().filter(|_| dtype.bits < 64) {
            self.facts.restrict(wide.reg, low, high);
        }
        self.atom(wide)
    }

    /// The terms of `poly`, the outermost first, so that as much as possible is computed outside loops.
    pub(super) fn emit_terms(&self, poly: &Poly) -> Vec<Value<'a>> {
        let builder = self.builder;
        let mut terms: Vec<Value<'a>> = Vec::with_capacity(poly.terms().len());
        for (monomial, coefficient) in poly.terms() {
            let mut factors = monomial.factors().to_vec();
            factors.sort_by_key(|factor| builder.depth_of(*factor));
            terms.push(
                factors
                    .iter()
                    .fold(builder.i64(*coefficient), |product, factor| {
                        product * builder.value(*factor)
                    }),
            );
        }
        terms.sort_by_key(|term| builder.depth_of(term.reg));
        terms
    }

    pub(super) fn emit(&self, poly: &Poly) -> Value<'a> {
        self.emit_terms(poly)
            .into_iter()
            .reduce(|sum, term| sum + term)
            .unwrap_or(self.builder.i64(0))
            + poly.constant
    }

    /// `a + b * factor`. What is too large to follow is computed, wrapping, and becomes an atom.
    pub(super) fn add_scaled(&self, a: &Poly, b: &Poly, factor: i64) -> Poly {
        a.add_scaled(b, factor)
            .unwrap_or_else(|| self.atom(self.emit(a) + self.emit(b) * factor))
    }

    pub(super) fn multiply(&self, a: &Poly, b: &Poly) -> Poly {
        a.times(b)
            .unwrap_or_else(|| self.atom(self.emit(a) * self.emit(b)))
    }

    /// One lane of an integer expression, as if its outermost sums and products never wrapped.
    pub(super) fn poly(&mut self, expr: &Expr, lane: u16) -> Result<Poly> {
        use BinaryOp::*;
        let dtype = expr.dtype();
        match expr.kind() {
            ExprKind::Int(value) => return Ok((*value).into()),
            ExprKind::Broadcast(scalar) => return self.poly(scalar, 0),
            _ if !is_index_type(dtype) => {}
            ExprKind::Var(var) => {
                if let Some(Bound::Index(poly)) = self.vars.get(var) {
                    return Ok(poly.clone());
                }
            }
            ExprKind::Cast(inner) if !inner.dtype().is_float() => {
                return if inner.dtype().bits < dtype.bits {
                    self.exact(inner, lane)
                } else {
                    self.narrowed(inner, lane, dtype)
                };
            }
            ExprKind::Ramp { base, stride } => {
                let (base, stride) = (self.poly(base, 0)?, self.poly(stride, 0)?);
                return Ok(self.add_scaled(&base, &stride, lane.into()));
            }
            ExprKind::Binary(op @ (Add | Sub | Mul), a, b) => {
                let (a, b) = (self.poly(a, lane)?, self.poly(b, lane)?);
                return Ok(if *op == Mul {
                    self.multiply(&a, &b)
                } else {
                    self.add_scaled(&a, &b, if *op == Add { 1 } else { -1 })
                });
            }
            ExprKind::Binary(op @ (Div | Mod | FloorDiv | FloorMod | Min | Max), a, b) => {
                let (a, b) = (self.exact(a, lane)?, self.exact(b, lane)?);
                let outer = self.builder.enter_span(expr.span());
                let result = if op.is_division() {
                    self.divide(*op, dtype, &a, &b)
                } else {
                    self.extreme(*op == Min, a, b)
                };
                self.builder.enter_span(outer);
                return Ok(result);
            }
            _ => {
                if let Some((Intrinsic::CheckedIndex, [index, extent])) = expr.as_intrinsic() {
                    return self.checked_index(index, extent, lane, expr.span());
                }
            }
        }
        let value = self.expr(expr, Part::lane(lane))?;
        if dtype.is_float() {
            return Err(self.unsupported(format!("an index or size of type {dtype}")));
        }
        Ok(self.atom_of(value, dtype.element()))
    }

    /// One lane of an integer expression, with the very value that it has in its type.
    pub(super) fn exact(&mut self, expr: &Expr, lane: u16) -> Result<Poly> {
        let poly = self.poly(expr, lane)?;
        Ok(if is_index_type(expr.dtype()) {
            self.wrapped(poly, expr.dtype())
        } else {
            poly
        })
    }

    fn narrowed(&mut self, expr: &Expr, lane: u16, dtype: DType) -> Result<Poly> {
        let poly = self.poly(expr, lane)?;
        Ok(self.wrapped(poly, dtype))
    }

    /// `poly` reduced to the signed `dtype`.
    pub(super) fn wrapped(&mut self, poly: Poly, dtype: DType) -> Poly {
        let most = i64::MAX >> (64 - dtype.bits);
        let (low, high) = self.facts.range(&poly);
        if (low >= (!most).into() || self.facts.proves_at_most(&(!most).into(), &poly))
            && (high <= most.into() || self.facts.proves_at_most(&poly, &most.into()))
        {
            return poly;
        }
        self.atom_of(self.emit_as(&poly, dtype), dtype.element())
    }

    /// The value of `poly` in a register of the integer `dtype`.
    pub(super) fn emit_as(&self, poly: &Poly, dtype: DType) -> Value<'a> {
        numbers::cast(self.emit(poly), DType::I64, dtype.element())
    }

    fn extreme(&mut self, least: bool, a: Poly, b: Poly) -> Poly {
        let ((a_low, a_high), (b_low, b_high)) = (self.facts.range(&a), self.facts.range(&b));
        if a_high <= b_low || b_high <= a_low {
            return if (a_high <= b_low) == least { a } else { b };
        }
        let op = if least {
            lir::BinaryOp::Min
        } else {
            lir::BinaryOp::Max
        };
        let value = self.emit(&a).binary(op, self.emit(&b));
        let (result, pick): (Poly, fn(i128, i128) -> i128) =
            (self.atom(value), if least { i128::min } else { i128::max });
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

    fn divide(&mut self, op: BinaryOp, dtype: DType, a: &Poly, b: &Poly) -> Poly {
        let wants_quotient = matches!(op, BinaryOp::Div | BinaryOp::FloorDiv);
        let nonnegative = self.facts.proves(a);
        let floors = nonnegative || matches!(op, BinaryOp::FloorDiv | BinaryOp::FloorMod);
        if !self.facts.proves_below(&0.into(), b) {
            self.check_divisor(self.emit(b));
        }
        if !floors || !self.facts.proves(b) {
            let result = self.atom(numbers::divide(op, true, self.emit(a), self.emit(b)));
            return self.wrapped(result, dtype);
        }
        if let Some(divisor @ 1..) = b.as_constant() {
            let (whole, rest) = a.split_multiples(divisor);
            if self.facts.proves(&rest) && self.facts.proves_below(&rest, b) {
                return if wants_quotient { whole } else { rest };
            }
        }
        let (x, y) = (self.emit(a), self.emit(b));
        let value = match b.as_constant().filter(|divisor| divisor.count_ones() == 1) {
            Some(divisor) if wants_quotient => x >> i64::from(divisor.trailing_zeros()),
            Some(divisor) => x & (divisor - 1),
            None if nonnegative => {
                numbers::divide_small(wants_quotient, x, y, self.facts.range(a).1)
            }
            None => numbers::divide(op, true, x, y),
        };
        let result = self.atom(value);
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
        let result = self.atom(quotient);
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

    /// `(base, stride)` of a vector whose lanes are evenly spaced.
    pub(super) fn ramp(&mut self, expr: &Expr) -> Result<Option<(Poly, Poly)>> {
        Ok(match expr.kind() {
            _ if !expr.dtype().is_vector() => Some((self.poly(expr, 0)?, 0.into())),
            ExprKind::Broadcast(scalar) => self.ramp(scalar)?,
            _ if !is_index_type(expr.dtype()) => None,
            ExprKind::Ramp { base, stride } => Some((self.poly(base, 0)?, self.poly(stride, 0)?)),
            ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul), a, b)
                if expr.is_pure() && !expr.may_trap() =>
            {
                let (Some(a), Some(b)) = (self.ramp(a)?, self.ramp(b)?) else {
                    return Ok(None);
                };
                let sign = if *op == BinaryOp::Add { 1 } else { -1 };
                match (op, a.1.as_constant(), b.1.as_constant()) {
                    (BinaryOp::Mul, Some(0), _) => {
                        Some((self.multiply(&a.0, &b.0), self.multiply(&a.0, &b.1)))
                    }
                    (BinaryOp::Mul, _, Some(0)) => {
                        Some((self.multiply(&a.0, &b.0), self.multiply(&a.1, &b.0)))
                    }
                    (BinaryOp::Mul, ..) => None,
                    _ => Some((
                        self.add_scaled(&a.0, &b.0, sign),
                        self.add_scaled(&a.1, &b.1, sign),
                    )),
                }
            }
            _ => None,
        })
    }

    /// Records what follows from one lane of `condition` having been found to be `holds`.
    pub(super) fn assume(&mut self, condition: &Expr, lane: u16, holds: bool) -> Result<()> {
        use BinaryOp::*;
        match condition.kind() {
            ExprKind::Not(inner) => self.assume(inner, lane, !holds)?,
            ExprKind::Broadcast(inner) => self.assume(inner, 0, holds)?,
            ExprKind::Binary(op @ (And | Or), a, b) if (*op == And) == holds => {
                self.assume(a, lane, holds)?;
                self.assume(b, lane, holds)?;
            }
            ExprKind::Binary(op, a, b)
                if op.is_comparison() && is_index_type(a.dtype()) && condition.is_pure() =>
            {
                let (a, b) = (self.exact(a, lane)?, self.exact(b, lane)?);
                match (op, holds) {
                    (Lt, true) | (Ge, false) => self.facts.assume_below(&a, &b),
                    (Le, true) | (Gt, false) => self.facts.assume_at_most(&a, &b),
                    (Gt, true) | (Le, false) => self.facts.assume_below(&b, &a),
                    (Ge, true) | (Lt, false) => self.facts.assume_at_most(&b, &a),
                    (Eq, true) | (Ne, false) => {
                        self.facts.assume_at_most(&a, &b);
                        self.facts.assume_at_most(&b, &a);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(())
    }
}

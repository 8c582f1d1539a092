//! Integer expressions as polynomials, and conditions as facts.

use super::{Bound, TirLowerer};
use crate::lower::bounds::{Poly, message};
use crate::lower::part::Part;
use tirlab_ir::DType;
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Intrinsic};
use tirlab_source::{Result, Span};

/// Whether arithmetic in `dtype` is followed. Narrower and unsigned types wrap on purpose too often.
pub(crate) fn is_index_type(dtype: DType) -> bool {
    dtype.is_signed() && dtype.bits >= 32
}

impl<'a> TirLowerer<'a> {
    /// One lane of `index`, after trapping unless it is within `extent`.
    pub(crate) fn checked_index(
        &mut self,
        index: &Expr,
        extent: &Expr,
        lane: u16,
        span: Span,
    ) -> Result<Poly> {
        let (index, extent) = (self.poly(index, lane)?, self.poly(extent, lane)?);
        let outer = self.builder.enter_span(span);
        let of = self
            .memory
            .indexed
            .as_ref()
            .map(|name| format!(" of `{name}`"))
            .unwrap_or_default();
        self.checks.check_range(
            &index,
            &index,
            &extent,
            &message!(
                "index ",
                " is out of bounds for a dimension{of} with extent ",
                ""
            ),
        );
        self.builder.enter_span(outer);
        Ok(index)
    }

    /// One lane of an integer expression, as if its outermost sums and products never wrapped.
    pub(crate) fn poly(&mut self, expr: &Expr, lane: u16) -> Result<Poly> {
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
                return Ok(self.builder.add_scaled(&base, &stride, lane.into()));
            }
            ExprKind::Binary(op @ (Add | Sub | Mul), a, b) => {
                let (a, b) = (self.poly(a, lane)?, self.poly(b, lane)?);
                return Ok(if *op == Mul {
                    self.builder.multiply(&a, &b)
                } else {
                    self.builder
                        .add_scaled(&a, &b, if *op == Add { 1 } else { -1 })
                });
            }
            ExprKind::Binary(op @ (Div | Mod | FloorDiv | FloorMod | Min | Max), a, b) => {
                let (a, b) = (self.exact(a, lane)?, self.exact(b, lane)?);
                let outer = self.builder.enter_span(expr.span());
                let result = if op.is_division() {
                    self.checks.divide(*op, dtype, &a, &b)
                } else {
                    self.checks.extreme(*op == Min, a, b)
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
            return Err(self
                .builder
                .unsupported(format!("an index or size of type {dtype}")));
        }
        Ok(self.checks.atom_of(value, dtype.element()))
    }

    /// One lane of an integer expression, with the very value that it has in its type.
    pub(crate) fn exact(&mut self, expr: &Expr, lane: u16) -> Result<Poly> {
        let poly = self.poly(expr, lane)?;
        Ok(if is_index_type(expr.dtype()) {
            self.checks.wrapped(poly, expr.dtype())
        } else {
            poly
        })
    }

    fn narrowed(&mut self, expr: &Expr, lane: u16, dtype: DType) -> Result<Poly> {
        let poly = self.poly(expr, lane)?;
        Ok(self.checks.wrapped(poly, dtype))
    }

    /// `(base, stride)` of a vector whose lanes are evenly spaced.
    pub(crate) fn ramp(&mut self, expr: &Expr) -> Result<Option<(Poly, Poly)>> {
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
                    (BinaryOp::Mul, Some(0), _) => Some((
                        self.builder.multiply(&a.0, &b.0),
                        self.builder.multiply(&a.0, &b.1),
                    )),
                    (BinaryOp::Mul, _, Some(0)) => Some((
                        self.builder.multiply(&a.0, &b.0),
                        self.builder.multiply(&a.1, &b.0),
                    )),
                    (BinaryOp::Mul, ..) => None,
                    _ => Some((
                        self.builder.add_scaled(&a.0, &b.0, sign),
                        self.builder.add_scaled(&a.1, &b.1, sign),
                    )),
                }
            }
            _ => None,
        })
    }

    /// Records what follows from one lane of `condition` having been found to be `holds`.
    pub(crate) fn assume(&mut self, condition: &Expr, lane: u16, holds: bool) -> Result<()> {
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
                    (Lt, true) | (Ge, false) => self.checks.facts.assume_below(&a, &b),
                    (Le, true) | (Gt, false) => self.checks.facts.assume_at_most(&a, &b),
                    (Gt, true) | (Le, false) => self.checks.facts.assume_below(&b, &a),
                    (Ge, true) | (Lt, false) => self.checks.facts.assume_at_most(&b, &a),
                    (Eq, true) | (Ne, false) => {
                        self.checks.facts.assume_at_most(&a, &b);
                        self.checks.facts.assume_at_most(&b, &a);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(())
    }
}

//! Turns integer expressions into polynomials.

use std::rc::Rc;

use super::poly::{Atom, AtomKind, Poly};
use super::{Analyzer, Interval};
use tirlab_ir::DType;
use tirlab_ir::tir::{BinaryOp, Callee, Expr, ExprKind, Intrinsic, Var};

/// Nodes that multiplying out may always make. Past them, a product may be no larger than its two operands.
const LARGEST_EXPANSION: usize = 128;

/// Whether values of `dtype` have polynomials. A uint64 does not fit their coefficients.
pub(super) fn is_polynomial(dtype: DType) -> bool {
    dtype.is_integer() && !dtype.is_vector() && dtype != DType::U64
}

impl Analyzer {
    /// A polynomial that is congruent to `expr`, and not invalid. The type must have polynomials.
    pub(super) fn poly(&self, expr: &Expr) -> Poly {
        match expr.kind() {
            ExprKind::Int(value) => (*value).into(),
            ExprKind::Var(var) => self.variable(var, expr),
            ExprKind::Binary(op, a, b)
                if a.dtype() == expr.dtype() && b.dtype() == expr.dtype() =>
            {
                let (a, b) = (self.poly(a), self.poly(b));
                self.combine(*op, a, b, expr)
            }
            _ => self.other_poly(expr),
        }
    }

    /// A polynomial that equals `expr`.
    pub(super) fn exact(&self, expr: &Expr) -> Poly {
        self.made_exact(self.poly(expr), expr.dtype())
    }

    pub(super) fn made_exact(&self, poly: Poly, dtype: DType) -> Poly {
        let poly = self.recombined(poly);
        match poly.as_constant() {
            Some(value) => dtype.wrap(value).into(),
            None if poly.fits(dtype) => poly,
            None => self.opaque(poly.build(dtype), Interval::EVERYTHING),
        }
    }

    fn variable(&self, var: &Var, expr: &Expr) -> Poly {
        let known = self.vars.borrow().get(var).cloned();
        let poly =
            known.unwrap_or_else(|| self.size(expr.clone(), Interval::of(var.dtype())).into());
        match poly.as_atom() {
            Some(atom)
                if atom.bounds.as_constant().is_some() || !self.facts.borrow().is_empty() =>
            {
                self.narrowed(atom.clone())
            }
            _ => poly,
        }
    }

    /// The atom with the bounds that the assumptions give it, or its value if they leave only one.
    fn narrowed(&self, mut atom: Rc<Atom>) -> Poly {
        let mut bounds = atom.bounds;
        for fact in self.facts.borrow().iter() {
            let [term] = &fact.terms[..] else { continue };
            if term.as_atom() == Some(&atom) {
                let limit = fact.constant.div_euclid(term.coefficient.abs());
                let (min, max) = if term.coefficient > 0 {
                    (limit.saturating_neg(), i64::MAX)
                } else {
                    (i64::MIN, limit)
                };
                bounds = bounds.intersect(Interval::new(min, max));
            }
        }
        if bounds != atom.bounds {
            let atom = Rc::make_mut(&mut atom);
            (atom.bounds, atom.nominal) = (bounds, atom.nominal.intersect(bounds));
        }
        match bounds.as_constant() {
            Some(value) if !(self.keeps_unit_loops && atom.expr.as_var().is_some()) => value.into(),
            _ => atom.into(),
        }
    }

    /// An atom of which only `bounds` are known.
    pub(super) fn opaque(&self, expr: Expr, bounds: Interval) -> Poly {
        if let Some(value) = expr.as_int() {
            return value.into();
        }
        let bounds = Interval::of(expr.dtype()).intersect(bounds);
        let pure = expr.is_pure();
        self.narrowed(Rc::new(Atom {
            expr,
            kind: AtomKind::Opaque,
            bounds,
            nominal: bounds,
            symbolic: false,
            pure,
        }))
    }

    /// The atom `a op b`, for a floor division or remainder, a minimum or a maximum.
    pub(super) fn compound(&self, op: BinaryOp, a: Poly, b: Poly, dtype: DType) -> Poly {
        if a.is_invalid || b.is_invalid {
            return a.plus(&b);
        }
        let expr = Expr::new(ExprKind::Binary(op, a.build(dtype), b.build(dtype)), dtype);
        let (left, right) = (self.poly_bounds(&a), self.poly_bounds(&b));
        let combine = match op {
            BinaryOp::Min => Interval::least,
            BinaryOp::Max => Interval::greatest,
            BinaryOp::FloorDiv => Interval::floor_div,
            _ => Interval::floor_mod,
        };
        let whole = Interval::of(dtype);
        let (bounds, nominal) = match op {
            BinaryOp::FloorDiv | BinaryOp::FloorMod if right.min < 0 => {
                // Neither is larger than the larger operand.
                let both = a.nominal().union(b.nominal());
                (
                    whole,
                    whole.intersect(both.union(both.times(Interval::point(-1)))),
                )
            }
            _ => (
                whole.intersect(combine(left, right)),
                combine(a.nominal(), b.nominal()),
            ),
        };
        let symbolic = !op.is_division() || a.is_symbolic() || !b.terms.is_empty();
        let pure = a.is_pure() && b.is_pure();
        let kind = match op {
            BinaryOp::Min => AtomKind::Min(a, b),
            BinaryOp::Max => AtomKind::Max(a, b),
            BinaryOp::FloorDiv => AtomKind::Div(a, b),
            _ => AtomKind::Mod(a, b),
        };
        self.narrowed(Rc::new(Atom {
            expr,
            kind,
            bounds,
            nominal: bounds.intersect(nominal),
            symbolic,
            pure,
        }))
    }

    // Kept out of `poly`, whose frame is on the stack once for each level of a long sum.
    #[inline(never)]
    fn combine(&self, op: BinaryOp, a: Poly, b: Poly, expr: &Expr) -> Poly {
        let dtype = expr.dtype();
        let result = match op {
            BinaryOp::Add => a.plus(&b),
            BinaryOp::Sub => a.minus(&b),
            // Multiplying out would repeat the loads.
            BinaryOp::Mul
                if !(a.terms.is_empty() || b.terms.is_empty() || a.is_pure() && b.is_pure()) =>
            {
                return self.unexpanded(op, a, b, dtype);
            }
            BinaryOp::Mul => a.times(&b),
            _ => {
                return self.nonlinear(
                    op,
                    self.made_exact(a, dtype),
                    self.made_exact(b, dtype),
                    expr,
                );
            }
        };
        // Multiplying out copies atoms, and a large one copied at every level would grow exponentially.
        let has_swollen =
            op == BinaryOp::Mul && result.size() > (a.size() + b.size()).max(LARGEST_EXPANSION);
        if result.is_invalid || has_swollen {
            self.unexpanded(op, a, b, dtype)
        } else {
            result
        }
    }

    fn unexpanded(&self, op: BinaryOp, a: Poly, b: Poly, dtype: DType) -> Poly {
        let (a, b) = (self.recombined(a), self.recombined(b));
        let product = a.bounds().times(b.bounds());
        let is_bounded =
            op == BinaryOp::Mul && product.is_finite() && Interval::of(dtype).contains(product);
        self.opaque(
            Expr::binary(op, a.build(dtype), b.build(dtype)),
            if is_bounded {
                product
            } else {
                Interval::EVERYTHING
            },
        )
    }

    /// `expr`, which is `a op b` for exact polynomials and an operator other than a sum or a product.
    fn nonlinear(&self, op: BinaryOp, a: Poly, b: Poly, expr: &Expr) -> Poly {
        let dtype = expr.dtype();
        if matches!(op, BinaryOp::Min | BinaryOp::Max) {
            return self.extreme(op, a, b, dtype);
        }
        if op.is_division()
            && let Some(divided) = self.division(op, &a, &b, expr)
        {
            return divided;
        }
        let bounds = bounds_of(op, self.poly_bounds(&a), self.poly_bounds(&b), dtype);
        self.opaque(rebuilt(op, &a, &b, expr), bounds)
    }

    /// A division that may trap, or that floors. `None` for any other.
    fn division(&self, op: BinaryOp, a: &Poly, b: &Poly, expr: &Expr) -> Option<Poly> {
        use BinaryOp::{Div, FloorDiv, FloorMod};
        let divisor = self.poly_bounds(b);
        let is_size =
            !b.terms.is_empty() && b.atoms().all(|atom| matches!(atom.kind, AtomKind::Size));
        let can_be_zero = divisor.contains(Interval::point(0))
            && !self.proves_nonnegative(&b.clone().shifted(-1));
        if can_be_zero && !is_size {
            let kept = rebuilt(op, a, b, expr);
            self.traps.borrow_mut().push(kept.clone());
            let bounds = match op {
                FloorMod if divisor.min >= 0 => self.poly_bounds(a).floor_mod(divisor),
                FloorDiv if divisor.min >= 0 => self.poly_bounds(a).floor_div(divisor),
                _ => Interval::EVERYTHING,
            };
            return Some(self.opaque(kept, bounds));
        }
        let floors =
            matches!(op, FloorDiv | FloorMod) || (divisor.min >= 0 && self.proves_nonnegative(a));
        if !floors || (divisor.max <= 0 && !is_size) {
            return None;
        }
        let divided = match op {
            FloorDiv | Div => self.quotient(a, b, expr.dtype()),
            _ => self.remainder(a, b, expr.dtype()),
        };
        (!divided.is_invalid).then_some(divided)
    }

    /// The minimum or maximum of two exact polynomials.
    pub(super) fn extreme(&self, op: BinaryOp, a: Poly, b: Poly, dtype: DType) -> Poly {
        let surplus = if op == BinaryOp::Min {
            b.minus(&a)
        } else {
            a.minus(&b)
        };
        if self.proves_nonnegative(&surplus) {
            a
        } else if self.proves_nonnegative(&surplus.scaled(-1)) {
            b
        } else if a.terms.is_empty() {
            self.compound(op, b, a, dtype)
        } else {
            self.compound(op, a, b, dtype)
        }
    }

    #[inline(never)]
    fn other_poly(&self, expr: &Expr) -> Poly {
        let dtype = expr.dtype();
        match expr.kind() {
            ExprKind::Cast(value) if is_polynomial(value.dtype()) => {
                let poly = self.recombined(self.poly(value));
                let is_exact = poly.fits(value.dtype());
                if poly.is_pure() && is_exact && poly.fits(dtype)
                    || is_exact && poly.as_atom().is_some()
                {
                    return poly;
                }
                let bounds = if is_exact {
                    poly.bounds()
                } else {
                    Interval::of(value.dtype())
                };
                let is_kept = Interval::of(dtype).contains(bounds);
                self.opaque(
                    poly.build(value.dtype()).cast(dtype),
                    if is_kept {
                        bounds
                    } else {
                        Interval::EVERYTHING
                    },
                )
            }
            ExprKind::Cast(value) if value.dtype().is_bool() => {
                self.opaque(self.rewrite(value).cast(dtype), Interval::new(0, 1))
            }
            ExprKind::Select(condition, a, b) => self.choice(condition, a, b, false),
            ExprKind::Call {
                callee: Callee::Intrinsic(intrinsic),
                args,
            } => match (intrinsic, &args[..]) {
                (Intrinsic::IfThenElse, [condition, a, b]) => self.choice(condition, a, b, true),
                (Intrinsic::CheckedIndex, [index, extent])
                    if index.dtype() == dtype && is_polynomial(extent.dtype()) =>
                {
                    self.checked_index(index, extent, expr)
                }
                _ => self.opaque(self.rewrite_parts(expr), Interval::EVERYTHING),
            },
            _ => self.opaque(self.rewrite_parts(expr), Interval::EVERYTHING),
        }
    }

    fn choice(&self, condition: &Expr, a: &Expr, b: &Expr, is_lazy: bool) -> Poly {
        let dtype = a.dtype();
        let condition = self.rewrite(condition);
        if let Some(value) = condition.as_int() {
            return self.poly(if value != 0 { a } else { b });
        }
        let arm = |arm: &Expr, holds: bool| {
            self.in_arm(&condition, holds, is_lazy, || {
                let poly = self.exact(arm);
                (poly.build(dtype), self.poly_bounds(&poly), poly.nominal())
            })
        };
        let ((a, a_bounds, a_nominal), (b, b_bounds, b_nominal)) = (arm(a, true), arm(b, false));
        let expr = if is_lazy {
            Expr::if_then_else(condition, a, b)
        } else {
            Expr::select(condition, a, b)
        };
        let (bounds, pure) = (
            Interval::of(dtype).intersect(a_bounds.union(b_bounds)),
            expr.is_pure(),
        );
        let nominal = bounds.intersect(a_nominal.union(b_nominal));
        self.narrowed(Rc::new(Atom {
            expr,
            kind: AtomKind::Opaque,
            bounds,
            nominal,
            symbolic: false,
            pure,
        }))
    }

    fn checked_index(&self, index: &Expr, extent: &Expr, expr: &Expr) -> Poly {
        let (value, end) = (self.exact(index), self.exact(extent));
        if self.proves_below(&value, &end) {
            return value;
        }
        let args = vec![value.build(index.dtype()), end.build(extent.dtype())];
        let expr = Expr::intrinsic(Intrinsic::CheckedIndex, args).at(expr.span());
        self.traps.borrow_mut().push(expr.clone());
        let below = |end: Interval| {
            Interval::of(expr.dtype()).intersect(Interval::EVERYTHING.floor_mod(end))
        };
        let (bounds, nominal, pure) = (
            below(end.bounds()),
            below(end.nominal()),
            value.is_pure() && end.is_pure(),
        );
        Rc::new(Atom {
            expr,
            bounds,
            nominal,
            symbolic: !end.terms.is_empty(),
            kind: AtomKind::Below(end),
            pure,
        })
        .into()
    }
}

/// `a op b`, with the type and the place of `original`.
fn rebuilt(op: BinaryOp, a: &Poly, b: &Poly, original: &Expr) -> Expr {
    let dtype = original.dtype();
    Expr::binary(op, a.build(dtype), b.build(dtype)).at(original.span())
}

/// The bounds of a truncating division or of an operation on bits.
fn bounds_of(op: BinaryOp, left: Interval, right: Interval, dtype: DType) -> Interval {
    use BinaryOp::*;
    match (op, right.as_constant()) {
        (Div, Some(divisor @ 1..)) => left
            .floor_div(Interval::point(divisor))
            .plus(Interval::new(0, 1)),
        (Mod, Some(divisor @ 1..)) => Interval::new(1 - divisor, divisor - 1),
        (Shr, Some(count @ 0..63)) => left.floor_div(Interval::point(1 << count)),
        (Shl, Some(count @ 0..62)) => {
            let shifted = left.times(Interval::point(1 << count));
            if shifted.is_finite() && Interval::of(dtype).contains(shifted) {
                shifted
            } else {
                Interval::EVERYTHING
            }
        }
        (BitAnd, _) if left.min >= 0 && right.min >= 0 => Interval::new(0, left.max.min(right.max)),
        (BitAnd, _) if left.min >= 0 => Interval::new(0, left.max),
        (BitAnd, _) if right.min >= 0 => Interval::new(0, right.max),
        (BitOr | BitXor, _) if left.min >= 0 && right.min >= 0 => {
            Interval::new(0, left.plus(right).max)
        }
        _ => Interval::EVERYTHING,
    }
}

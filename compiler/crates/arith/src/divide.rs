//! Floor division and remainder: splitting them over sums, and putting the pieces together again.
//!
//! A run of digits has one form, `x % high // low`. Operands are exact, and each rule checks that
//! the operands that it makes still fit the type.

use std::rc::Rc;

use super::Analyzer;
use super::poly::{Atom, AtomKind, Poly, Term};
use tirlab_ir::DType;
use tirlab_ir::tir::BinaryOp;

pub(super) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 {
        a.saturating_abs()
    } else {
        gcd(b, a.wrapping_rem(b))
    }
}

impl Analyzer {
    /// `a // b`, where `b` is not zero.
    pub(super) fn quotient(&self, a: &Poly, b: &Poly, dtype: DType) -> Poly {
        match b.as_constant() {
            Some(divisor @ 1..) => self.quotient_by(a, divisor, dtype),
            _ => self.symbolic_division(BinaryOp::FloorDiv, a, b, dtype),
        }
    }

    /// `a % b`, where `b` is not zero.
    pub(super) fn remainder(&self, a: &Poly, b: &Poly, dtype: DType) -> Poly {
        match b.as_constant() {
            Some(divisor @ 1..) => self.remainder_by(a, divisor, dtype),
            _ => self.symbolic_division(BinaryOp::FloorMod, a, b, dtype),
        }
    }

    fn symbolic_division(&self, op: BinaryOp, a: &Poly, b: &Poly, dtype: DType) -> Poly {
        let (quotient, rest) = a.long_division(b);
        let is_div = op == BinaryOp::FloorDiv;
        if rest.is_zero() || self.proves_below(&rest, b) {
            return if is_div { quotient } else { rest };
        }
        if !quotient.is_zero() && self.proves_below(a, b) {
            return if is_div { Poly::default() } else { a.clone() };
        }
        if let Some(AtomKind::Mod(inner, modulus)) = a.as_atom().map(|atom| &atom.kind)
            && !is_div
            && modulus.exact_quotient(b).is_some()
            && inner.fits(dtype)
        {
            return self.remainder(inner, b, dtype);
        }
        if b.terms.len() > 1 || b.constant != 0 || !rest.fits(dtype) {
            return self.compound(op, a.clone(), b.clone(), dtype);
        }
        let part = self.compound(op, rest, b.clone(), dtype);
        if is_div { quotient.plus(&part) } else { part }
    }

    /// The value of `a // divisor`, if bounds leave it only one.
    fn fixed_quotient(&self, a: &Poly, divisor: i64) -> Option<i64> {
        let bounds = self.poly_bounds(a);
        let quotient = bounds.min.div_euclid(divisor);
        (bounds.is_finite() && quotient == bounds.max.div_euclid(divisor)).then_some(quotient)
    }

    /// `(unit, high, low)` with `a = unit * high + low` and `0 <= low < unit`, for the largest unit that divides `within`.
    pub(super) fn digits(&self, a: &Poly, within: i64) -> Option<(i64, Poly, Poly)> {
        let mut units: Vec<i64> = a
            .terms
            .iter()
            .map(|term| gcd(term.coefficient, within))
            .collect();
        units.push(units.iter().fold(within, |all, unit| gcd(all, *unit)));
        units.sort_unstable();
        units.dedup();
        units
            .into_iter()
            .rev()
            .take_while(|unit| *unit > 1)
            .find_map(|unit| {
                let (high, low) = a.split(unit);
                let carry = self.fixed_quotient(&low, unit)?;
                Some((
                    unit,
                    high.shifted(carry),
                    low.shifted(carry.checked_mul(-unit)?),
                ))
            })
    }

    fn quotient_by(&self, a: &Poly, divisor: i64, dtype: DType) -> Poly {
        let (whole, rest) = a.split(divisor);
        if let Some(value) = self.fixed_quotient(&rest, divisor) {
            return whole.shifted(value);
        }
        if !rest.fits(dtype) {
            return self.compound(BinaryOp::FloorDiv, a.clone(), divisor.into(), dtype);
        }
        if let Some((unit, high, _)) = self.digits(&rest, divisor) {
            return whole.plus(&self.quotient_by(&high, divisor / unit, dtype));
        }
        if let Some(AtomKind::Div(inner, first)) = rest.as_shifted_atom().map(|atom| &atom.kind)
            && let Some(both @ 1..) = first.scaled(divisor).as_constant()
            && let moved = inner.add_scaled(first, rest.constant)
            && moved.fits(dtype)
            && Poly::from(both).fits(dtype)
        {
            return whole.plus(&self.quotient_by(&moved, both, dtype));
        }
        whole.plus(&self.compound(BinaryOp::FloorDiv, rest, divisor.into(), dtype))
    }

    fn remainder_by(&self, a: &Poly, divisor: i64, dtype: DType) -> Poly {
        let (_, rest) = a.split(divisor);
        if let Some(value) = self.fixed_quotient(&rest, divisor) {
            return rest.add_scaled(&divisor.into(), value.saturating_neg());
        }
        if !rest.fits(dtype) {
            return self.compound(BinaryOp::FloorMod, a.clone(), divisor.into(), dtype);
        }
        if let Some((unit, high, low)) = self.digits(&rest, divisor) {
            return low.add_scaled(&self.remainder_by(&high, divisor / unit, dtype), unit);
        }
        // An inner remainder only takes away multiples of its modulus.
        for term in &rest.terms {
            if let Some(AtomKind::Mod(inner, modulus)) = term.as_atom().map(|atom| &atom.kind)
                && modulus
                    .scaled(term.coefficient)
                    .as_constant()
                    .is_some_and(|period| period % divisor == 0)
                && let widened = rest.minus(&term.poly()).add_scaled(inner, term.coefficient)
                && widened.fits(dtype)
            {
                return self.remainder_by(&widened, divisor, dtype);
            }
        }
        if let Some(AtomKind::Div(inner, low)) = rest.as_atom().map(|atom| &atom.kind)
            && let (Some(low @ 1..), Some(high)) =
                (low.as_constant(), low.scaled(divisor).as_constant())
            && inner.fits(dtype)
            && Poly::from(high).fits(dtype)
        {
            return self.quotient_by(&self.remainder_by(inner, high, dtype), low, dtype);
        }
        self.compound(BinaryOp::FloorMod, rest, divisor.into(), dtype)
    }

    /// Joins neighbouring digits, so that `x // 4 * 4 + x % 4` is `x` again.
    pub(super) fn recombined(&self, mut sum: Poly) -> Poly {
        for _ in 0..sum.terms.len() {
            if sum.terms.len() < 2 {
                break;
            }
            let Some(joined) = sum
                .terms
                .iter()
                .find_map(|term| self.join_digit(&sum, term))
            else {
                break;
            };
            sum = joined;
        }
        sum
    }

    /// Joins a quotient in `term` with the digits below it, if `sum` has them.
    fn join_digit(&self, sum: &Poly, term: &Term) -> Option<Poly> {
        term.factors.iter().find_map(|atom| {
            let AtomKind::Div(whole, divisor) = &atom.kind else {
                return None;
            };
            let quotient = Quotient {
                sum,
                term,
                atom,
                whole,
                divisor,
                weight: term.poly().split_by(1, std::slice::from_ref(atom)).0,
            };
            self.join_remainder(&quotient)
                .or_else(|| self.join_middle_digits(&quotient))
        })
    }

    /// `x // d * d + x % d` is `x`, and `x // d * d - x` is `-(x % d)`.
    fn join_remainder(&self, quotient: &Quotient) -> Option<Poly> {
        let scale = quotient.weight.exact_quotient(quotient.divisor)?;
        let whole = quotient.whole.times(&scale);
        let is_digit = |atom: &Rc<Atom>| matches!(atom.kind, AtomKind::Mod(..) | AtomKind::Div(..));
        if !quotient.other_atoms().any(is_digit) && !quotient.sum.includes(&whole.scaled(-1)) {
            return None;
        }
        let dtype = quotient.atom.expr.dtype();
        let low = self
            .remainder(quotient.whole, quotient.divisor, dtype)
            .times(&scale);
        let joined = quotient.exchanged(&low, &whole);
        joined.or_else(|| quotient.exchanged(&whole.scaled(-1), &low.scaled(-1)))
    }

    /// `x // 16 * 4 + x % 16 // 4` is `x // 4`.
    fn join_middle_digits(&self, quotient: &Quotient) -> Option<Poly> {
        let high = quotient.divisor.as_constant().filter(|high| *high > 0)?;
        let (whole, dtype) = (quotient.whole, quotient.atom.expr.dtype());
        quotient.other_atoms().find_map(|other| {
            let AtomKind::Div(_, low) = &other.kind else {
                return None;
            };
            let low = low.as_constant()?;
            if !(1..high).contains(&low) || high % low != 0 {
                return None;
            }
            let scale = quotient.weight.exact_quotient(&(high / low).into())?;
            let middle = self.quotient_by(&self.remainder_by(whole, high, dtype), low, dtype);
            let joined = self.quotient_by(whole, low, dtype);
            quotient.exchanged(&middle.times(&scale), &joined.times(&scale))
        })
    }
}

/// A term of a sum that is `weight * (whole // divisor)`.
struct Quotient<'a> {
    sum: &'a Poly,
    term: &'a Term,
    /// `whole // divisor`.
    atom: &'a Rc<Atom>,
    whole: &'a Poly,
    divisor: &'a Poly,
    weight: Poly,
}

impl Quotient<'_> {
    fn other_atoms(&self) -> impl Iterator<Item = &Rc<Atom>> {
        self.sum.atoms().filter(|other| *other != self.atom)
    }

    /// The sum with `new` in the place of this term and of `old`, if it has `old`.
    fn exchanged(&self, old: &Poly, new: &Poly) -> Option<Poly> {
        if !self.sum.includes(old) {
            return None;
        }
        let sum = self.sum.minus(&self.term.poly()).minus(old).plus(new);
        (!sum.is_invalid).then_some(sum)
    }
}

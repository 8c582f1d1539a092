//! Proves that a polynomial is never negative, by putting bounds in the place of its atoms, innermost first.

use std::rc::Rc;

use super::poly::{Atom, AtomKind, Poly};
use super::{Analyzer, Interval};

/// The substitutions that one proof may try: a few for each of the dozen loops around a tile's index.
const STEPS: u32 = 48;

impl Analyzer {
    /// Constant bounds, narrowed by each assumption that is a part of `poly`.
    pub(super) fn poly_bounds(&self, poly: &Poly) -> Interval {
        let mut bounds = poly.bounds();
        for fact in self
            .facts
            .borrow()
            .iter()
            .filter(|fact| fact.terms.len() <= poly.terms.len())
        {
            let Some(first) = fact.terms.first() else {
                continue;
            };
            let scale = poly.coefficient(&first.factors) / first.coefficient;
            if scale != 0 {
                let rest = poly.add_scaled(fact, -scale).bounds();
                bounds = bounds.intersect(if scale > 0 {
                    Interval {
                        max: i64::MAX,
                        ..rest
                    }
                } else {
                    Interval {
                        min: i64::MIN,
                        ..rest
                    }
                });
            }
        }
        bounds
    }

    pub(super) fn proves_nonnegative(&self, poly: &Poly) -> bool {
        self.search(poly, &mut { STEPS })
    }

    pub(super) fn proves_zero(&self, poly: &Poly) -> bool {
        poly.is_zero() || self.proves_nonnegative(poly) && self.proves_nonnegative(&poly.scaled(-1))
    }

    /// Whether `0 <= value < end`.
    pub(super) fn proves_below(&self, value: &Poly, end: &Poly) -> bool {
        self.proves_nonnegative(value) && self.proves_nonnegative(&end.minus(value).shifted(-1))
    }

    /// Whether `poly` is proved nonnegative within the `steps` that are left.
    fn search(&self, poly: &Poly, steps: &mut u32) -> bool {
        let bounds = self.poly_bounds(poly);
        if bounds.min >= 0 {
            return true;
        }
        let is_assumed = |atom: &Rc<Atom>| {
            self.facts
                .borrow()
                .iter()
                .any(|fact| fact.atoms().any(|found| found == atom))
        };
        if bounds.max < 0
            || *steps == 0
            || !poly.atoms().any(|atom| atom.symbolic || is_assumed(atom))
        {
            return false;
        }
        *steps -= 1;
        let Some(atom) = poly.atoms().max_by_key(|atom| nesting(atom)) else {
            return false;
        };
        let (slope, rest) = poly.split_by(1, std::slice::from_ref(atom));
        let rises = match slope.bounds() {
            Interval { min: 0.., .. } => true,
            Interval { max: ..=0, .. } => false,
            _ if self.search(&slope, steps) => true,
            _ if self.search(&slope.scaled(-1), steps) => false,
            _ => return false,
        };
        if self.search_by_definition(atom, [&slope, &rest], rises, steps) {
            return true;
        }
        let steepness = if rises {
            slope.clone()
        } else {
            slope.scaled(-1)
        };
        self.limits(atom, rises).iter().any(|(weight, limit)| {
            // `weight * poly` is a multiple of `weight`, so it may fall short of zero by less than that.
            self.search(
                &poly
                    .scaled(*weight)
                    .minus(&steepness.times(limit))
                    .shifted(weight - 1),
                steps,
            )
        })
    }

    /// Proves `slope * atom + rest >= 0` from what the atom is, where its bounds alone would lose too much.
    fn search_by_definition(
        &self,
        atom: &Atom,
        [slope, rest]: [&Poly; 2],
        rises: bool,
        steps: &mut u32,
    ) -> bool {
        let at = |value: &Poly| slope.times(value).plus(rest);
        match (&atom.kind, rises) {
            (AtomKind::Min(a, b), true) | (AtomKind::Max(a, b), false) => {
                self.search(&at(a), steps) && self.search(&at(b), steps)
            }
            // Multiplying through by the divisor is exact for a slope of one.
            (AtomKind::Div(a, b), _) if !b.terms.is_empty() && b.bounds().min >= 0 => {
                let cleared = match slope.as_constant() {
                    Some(1) => a.plus(&rest.times(b)),
                    Some(-1) => rest.clone().shifted(1).times(b).minus(a).shifted(-1),
                    _ => return false,
                };
                self.search(&cleared, steps)
            }
            _ => false,
        }
    }

    /// Nonnegative polynomials that bound `atom` from below or above, each with the size of its coefficient there.
    fn limits(&self, atom: &Rc<Atom>, from_below: bool) -> Vec<(i64, Poly)> {
        let own = Poly::from(atom.clone());
        let sign = if from_below { 1 } else { -1 };
        let mut limits = Vec::new();
        for fact in self.facts.borrow().iter() {
            let weight = fact.coefficient(&own.terms[0].factors) * sign;
            if weight > 0 {
                limits.push((weight, fact.clone()));
            }
        }
        let limit = |bound: &Poly| (1, own.minus(bound).scaled(sign));
        match (&atom.kind, from_below) {
            (AtomKind::Ranged { first, .. }, true) if !first.terms.is_empty() => {
                limits.push(limit(first))
            }
            (AtomKind::Max(a, b), true) | (AtomKind::Min(a, b), false) => {
                limits.extend([limit(a), limit(b)])
            }
            (AtomKind::Div(a, b), _) if b.as_constant().is_some_and(|divisor| divisor > 0) => {
                let excess = a.add_scaled(&own, -b.constant);
                limits.push((
                    b.constant,
                    if from_below {
                        excess.scaled(-1).shifted(b.constant - 1)
                    } else {
                        excess
                    },
                ));
            }
            (_, false) => limits.extend(last_value(atom).as_ref().map(limit)),
            _ => {}
        }
        if let (AtomKind::Mod(a, b), false) = (&atom.kind, from_below)
            && a.bounds().min >= 0
            && b.bounds().min >= 0
        {
            limits.push(limit(a));
        }
        let constant = if from_below {
            atom.bounds.min
        } else {
            atom.bounds.max
        };
        let whole = Interval::of(atom.expr.dtype());
        if constant == 0 || (constant != whole.min && constant != whole.max) {
            limits.push(limit(&constant.into()));
        }
        limits
    }
}

/// Atoms that are defined in terms of others come later.
fn nesting(atom: &Atom) -> (usize, usize) {
    match atom.kind {
        AtomKind::Size => (0, 0),
        AtomKind::Ranged { order, .. } => (1, order),
        // A function of sizes alone, such as the extent of a split loop, bounds the loops and not the reverse.
        AtomKind::Div(ref a, ref b)
        | AtomKind::Mod(ref a, ref b)
        | AtomKind::Min(ref a, ref b)
        | AtomKind::Max(ref a, ref b)
            if a.atoms()
                .chain(b.atoms())
                .all(|inner| nesting(inner).0 == 0) =>
        {
            (0, atom.expr.depth())
        }
        _ => (2, atom.expr.depth()),
    }
}

/// A symbolic upper bound.
fn last_value(atom: &Atom) -> Option<Poly> {
    match &atom.kind {
        AtomKind::Ranged { last, .. } if !last.terms.is_empty() => Some(last.clone()),
        AtomKind::Below(end) => Some(end.clone().shifted(-1)),
        AtomKind::Mod(_, end) if !end.terms.is_empty() && end.bounds().min >= 0 => {
            Some(end.clone().shifted(-1))
        }
        AtomKind::Div(a, b) if b.bounds().min >= 0 => Some(
            last_value(a.as_atom()?)?
                .shifted(1)
                .exact_quotient(b)?
                .shifted(-1),
        ),
        _ => None,
    }
}

//! The range of values that an index takes while some loops run.

use std::rc::Rc;

use super::normalize::is_polynomial;
use super::poly::{Atom, AtomKind, Poly};
use super::{Analyzer, Interval};
use tirlab_ir::DType;
use tirlab_ir::tir::{BinaryOp, Expr, Range, Var};

/// Constant bounds beyond these come from a type, and say nothing of an index.
const LIKELY_INDICES: Interval = Interval {
    min: -(1 << 24),
    max: 1 << 24,
};

/// The polynomials whose ends one question may ask for. Each atom asks for two, so nested ones double the count.
const MOST_STEPS: u32 = 1_000;

/// The least and the greatest value.
type Ends = (Poly, Poly);

/// Finds the ends of polynomials while the `relaxed` variables run over their ranges.
struct Relaxation<'a> {
    analyzer: &'a Analyzer,
    relaxed: &'a [(Var, Range)],
    dtype: DType,
    steps: u32,
}

impl Analyzer {
    /// A range that holds every value of `expr`, in every lane, while the `relaxed` variables run over their
    /// ranges, which are given outermost first. It mentions none of them, and reads no memory.
    pub fn cover(&self, expr: &Expr, relaxed: &[(Var, Range)]) -> Option<Range> {
        self.cover_range(&Range::point(expr.clone()), relaxed)
    }

    /// As [`Analyzer::cover`], for every element of a range.
    pub(crate) fn cover_range(&self, range: &Range, relaxed: &[(Var, Range)]) -> Option<Range> {
        let dtype = range.min.dtype().element();
        if !is_polynomial(dtype) || !is_polynomial(range.extent.dtype()) {
            return None;
        }
        let before: Vec<_> = relaxed
            .iter()
            .map(|(var, range)| (var, self.set_range(var, range)))
            .collect();
        let first = self.exact(&self.one_lane(&range.min));
        let mut relaxation = Relaxation {
            analyzer: self,
            relaxed,
            dtype,
            steps: MOST_STEPS,
        };
        let ends = if range.extent.is_int(1) {
            relaxation.ends(&first)
        } else {
            let last = first.plus(&self.exact(&range.extent)).shifted(-1);
            relaxation
                .ends(&first)
                .zip(relaxation.ends(&last))
                .map(|(first, last)| (first.0, last.1))
        };
        for (var, known) in before.into_iter().rev() {
            let mut vars = self.vars.borrow_mut();
            match known {
                Some(known) => vars.insert(var.clone(), known),
                None => vars.remove(var),
            };
        }
        let (first, last) = ends?;
        let extent = self.recombined(last.minus(&first).shifted(1));
        (first.fits(dtype) && extent.fits(dtype)).then(|| Range {
            min: self.recombined(first).build(dtype),
            extent: extent.build(dtype),
        })
    }

    /// A range that holds both.
    pub fn union(&self, a: &Range, b: &Range) -> Range {
        if a == b {
            return a.clone();
        }
        let min = self.simplify(&a.min.clone().min(&b.min));
        Range {
            extent: self.simplify(&(a.end().max(b.end()) - &min)),
            min,
        }
    }

    /// Whether `outer` holds all of `inner`.
    pub fn can_prove_within(&self, inner: &Range, outer: &Range) -> bool {
        inner == outer
            || self.can_prove(&inner.min.clone().ge(&outer.min))
                && self.can_prove(&inner.end().le(outer.end()))
    }
}

impl Relaxation<'_> {
    fn varies(&self, atom: &Atom) -> bool {
        let is_relaxed = |var: &Var| {
            self.analyzer.lane.get() == Some(var)
                || self.relaxed.iter().any(|(found, _)| found == var)
        };
        let mut varies =
            |part: &Expr| part.dtype().is_vector() || part.as_var().is_some_and(is_relaxed);
        !atom.pure || atom.expr.any(&mut varies)
    }

    fn ends(&mut self, poly: &Poly) -> Option<Ends> {
        if poly.is_invalid {
            return None;
        }
        self.steps = self.steps.checked_sub(1)?;
        let (mut least, mut greatest) = (Poly::from(poly.constant), Poly::from(poly.constant));
        for term in &poly.terms {
            let (varying, fixed): (Vec<_>, Vec<_>) = term
                .factors
                .iter()
                .cloned()
                .partition(|atom| self.varies(atom));
            let scale = Poly::product(term.coefficient, fixed);
            let (mut low, mut high) = (Poly::from(1), Poly::from(1));
            for atom in &varying {
                let (first, last) = self.atom_ends(atom)?;
                if varying.len() > 1 && first.bounds().min < 0 {
                    return None;
                }
                (low, high) = (low.times(&first), high.times(&last));
            }
            if !varying.is_empty() && !self.analyzer.proves_nonnegative(&scale) {
                if !self.analyzer.proves_nonnegative(&scale.scaled(-1)) {
                    return None;
                }
                (low, high) = (high, low);
            }
            (least, greatest) = (
                least.plus(&low.times(&scale)),
                greatest.plus(&high.times(&scale)),
            );
        }
        (!least.is_invalid && !greatest.is_invalid).then_some((least, greatest))
    }

    fn atom_ends(&mut self, atom: &Rc<Atom>) -> Option<Ends> {
        self.symbolic_ends(atom).or_else(|| {
            let is_known = LIKELY_INDICES.contains(atom.bounds);
            is_known.then(|| (atom.bounds.min.into(), atom.bounds.max.into()))
        })
    }

    fn symbolic_ends(&mut self, atom: &Rc<Atom>) -> Option<Ends> {
        let (analyzer, dtype) = (self.analyzer, self.dtype);
        match &atom.kind {
            AtomKind::Ranged { first, last, .. } => Some((self.ends(first)?.0, self.ends(last)?.1)),
            AtomKind::Below(end) => Some((Poly::default(), self.ends(end)?.1.shifted(-1))),
            AtomKind::Div(a, b) | AtomKind::Mod(a, b) => {
                if b.bounds().min < 0 || b.atoms().any(|atom| self.varies(atom)) || !b.fits(dtype) {
                    return None;
                }
                let ends = self.fitting_ends(a);
                let quotients = ends.as_ref().map(|(low, high)| {
                    (
                        analyzer.quotient(low, b, dtype),
                        analyzer.quotient(high, b, dtype),
                    )
                });
                if matches!(atom.kind, AtomKind::Div(..)) {
                    return quotients;
                }
                Some(match ends.zip(quotients) {
                    Some(((low, high), (first, last))) if first == last => {
                        let start = analyzer.remainder(&low, b, dtype);
                        (start.clone(), start.plus(&high).minus(&low))
                    }
                    _ => (Poly::default(), b.clone().shifted(-1)),
                })
            }
            AtomKind::Min(a, b) | AtomKind::Max(a, b) => {
                let op = if matches!(atom.kind, AtomKind::Min(..)) {
                    BinaryOp::Min
                } else {
                    BinaryOp::Max
                };
                let (a, b) = (self.fitting_ends(a)?, self.fitting_ends(b)?);
                Some((
                    analyzer.extreme(op, a.0, b.0, dtype),
                    analyzer.extreme(op, a.1, b.1, dtype),
                ))
            }
            AtomKind::Size | AtomKind::Opaque => None,
        }
    }

    fn fitting_ends(&mut self, poly: &Poly) -> Option<Ends> {
        self.ends(poly)
            .filter(|(low, high)| low.fits(self.dtype) && high.fits(self.dtype))
    }
}

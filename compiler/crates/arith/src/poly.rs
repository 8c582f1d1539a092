//! The canonical form of integer expressions: a sum of products of atoms.
//!
//! The polynomial of an expression is congruent to its value modulo the size of its type. Each atom
//! has its exact value, so the two are equal wherever the polynomial's bounds fit the type.

use std::cmp::Ordering;
use std::rc::Rc;

use super::Interval;
use tirlab_ir::DType;
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind};

/// Past these a polynomial is invalid, which keeps products of sums from growing without bound. The index of a tiled
/// convolution over symbolic sizes has about a dozen terms, of at most four factors.
const MOST_TERMS: usize = 48;
const MOST_FACTORS: usize = 8;

/// A part of an expression that is not a sum or a product.
#[derive(Clone)]
pub(super) struct Atom {
    pub(super) expr: Expr,
    pub(super) kind: AtomKind,
    pub(super) bounds: Interval,
    /// The bounds when every symbolic size is small, by which overflow is judged.
    pub(super) nominal: Interval,
    /// Whether a proof can learn more of it than its constant bounds.
    pub(super) symbolic: bool,
    /// Whether it reads no memory.
    pub(super) pure: bool,
}

#[derive(Clone)]
pub(super) enum AtomKind {
    /// A variable that nothing defines.
    Size,
    /// A variable from `first` to `last`, both included. Later bindings have a greater `order`.
    Ranged {
        first: Poly,
        last: Poly,
        order: usize,
    },
    Div(Poly, Poly),
    Mod(Poly, Poly),
    Min(Poly, Poly),
    Max(Poly, Poly),
    /// Known only to be from zero to below the polynomial.
    Below(Poly),
    Opaque,
}

impl PartialEq for Atom {
    fn eq(&self, other: &Atom) -> bool {
        self.expr == other.expr
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Term {
    pub(super) coefficient: i64,
    /// Sorted, and never empty in a polynomial.
    pub(super) factors: Factors,
}

/// Shared, since sums copy their terms far more often than products make new ones.
pub(super) type Factors = Rc<[Rc<Atom>]>;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Poly {
    /// Sorted by their factors, with no zero coefficient.
    pub(super) terms: Vec<Term>,
    pub(super) constant: i64,
    /// A coefficient overflowed or there were too many terms, so that it stands for nothing.
    pub(super) is_invalid: bool,
}

/// A total order that does not depend on addresses or hashes, so that output is reproducible.
fn order(a: &Expr, b: &Expr) -> Ordering {
    if a.same(b) {
        return Ordering::Equal;
    }
    let head = match (a.kind(), b.kind()) {
        (ExprKind::Var(a), ExprKind::Var(b)) => return a.cmp(b),
        (ExprKind::Int(a), ExprKind::Int(b)) => a.cmp(b),
        (ExprKind::Float(a), ExprKind::Float(b)) => a.total_cmp(b),
        (ExprKind::Binary(a, ..), ExprKind::Binary(b, ..)) => a.cmp(b),
        (ExprKind::Load { buffer: a, .. }, ExprKind::Load { buffer: b, .. }) => a.cmp(b),
        _ => Ordering::Equal,
    };
    let rank = |expr: &Expr| match expr.kind() {
        ExprKind::Load { .. } => 0,
        ExprKind::Binary(..) => 1,
        ExprKind::Var(_) => 2,
        ExprKind::Int(_) => 3,
        ExprKind::Float(_) => 4,
        _ => 5,
    };
    rank(a)
        .cmp(&rank(b))
        .then(head)
        .then(a.dtype().cmp(&b.dtype()))
        .then_with(|| {
            if a == b {
                return Ordering::Equal;
            }
            let (mut left, mut right) = (Vec::new(), Vec::new());
            a.kind().for_each_child(|child| left.push(child));
            b.kind().for_each_child(|child| right.push(child));
            let differing = left.iter().zip(&right).find(|(a, b)| a != b);
            // Unequal expressions never tie, or their terms would merge.
            differing
                .map_or(left.len().cmp(&right.len()), |(a, b)| order(a, b))
                .then(Ordering::Less)
        })
}

fn order_factors(a: &[Rc<Atom>], b: &[Rc<Atom>]) -> Ordering {
    let mut orders = a.iter().zip(b).map(|(a, b)| order(&a.expr, &b.expr));
    orders
        .find(|order| order.is_ne())
        .unwrap_or(a.len().cmp(&b.len()))
}

impl Term {
    /// The quotient, if it is exact.
    fn divided(&self, coefficient: i64, factors: &[Rc<Atom>]) -> Option<Poly> {
        if self.coefficient.checked_rem(coefficient)? != 0 {
            return None;
        }
        let mut left = self.factors.to_vec();
        for factor in factors {
            left.remove(left.iter().position(|found| found == factor)?);
        }
        Some(Poly::product(self.coefficient / coefficient, left))
    }

    pub(super) fn poly(&self) -> Poly {
        Poly {
            terms: vec![self.clone()],
            ..Poly::default()
        }
    }

    pub(super) fn as_atom(&self) -> Option<&Rc<Atom>> {
        if let [only] = &*self.factors {
            Some(only)
        } else {
            None
        }
    }
}

impl From<i64> for Poly {
    fn from(constant: i64) -> Poly {
        Poly {
            constant,
            ..Poly::default()
        }
    }
}

impl From<Rc<Atom>> for Poly {
    fn from(atom: Rc<Atom>) -> Poly {
        Poly {
            terms: vec![Term {
                coefficient: 1,
                factors: Rc::new([atom]),
            }],
            ..Poly::default()
        }
    }
}

impl Poly {
    fn invalid() -> Poly {
        Poly {
            is_invalid: true,
            ..Poly::default()
        }
    }

    pub(super) fn product(coefficient: i64, mut factors: Vec<Rc<Atom>>) -> Poly {
        if factors.is_empty() {
            return coefficient.into();
        }
        // An insertion sort, which unlike the library's accepts the ties that `order` breaks one-sidedly.
        for end in 1..factors.len() {
            for at in (0..end).rev() {
                if order(&factors[at].expr, &factors[at + 1].expr).is_gt() {
                    factors.swap(at, at + 1);
                }
            }
        }
        Poly {
            terms: vec![Term {
                coefficient,
                factors: factors.into(),
            }],
            ..Poly::default()
        }
    }

    pub(super) fn as_constant(&self) -> Option<i64> {
        (self.terms.is_empty() && !self.is_invalid).then_some(self.constant)
    }

    pub(super) fn is_zero(&self) -> bool {
        self.as_constant() == Some(0)
    }

    /// The atom, if this is one atom plus a constant.
    pub(super) fn as_shifted_atom(&self) -> Option<&Rc<Atom>> {
        match &self.terms[..] {
            [term] if term.coefficient == 1 && !self.is_invalid => term.as_atom(),
            _ => None,
        }
    }

    pub(super) fn as_atom(&self) -> Option<&Rc<Atom>> {
        if self.constant != 0 {
            return None;
        }
        self.as_shifted_atom()
    }

    pub(super) fn atoms(&self) -> impl Iterator<Item = &Rc<Atom>> {
        self.terms.iter().flat_map(|term| term.factors.iter())
    }

    /// The nodes of all its atoms.
    pub(super) fn size(&self) -> usize {
        self.atoms()
            .fold(0, |size, atom| size.saturating_add(atom.expr.size()))
    }

    pub(super) fn is_pure(&self) -> bool {
        self.atoms().all(|atom| atom.pure)
    }

    pub(super) fn is_symbolic(&self) -> bool {
        self.atoms().any(|atom| atom.symbolic)
    }

    /// The coefficient of the product of `factors`.
    pub(super) fn coefficient(&self, factors: &Factors) -> i64 {
        self.terms
            .iter()
            .find(|term| term.factors == *factors)
            .map_or(0, |term| term.coefficient)
    }

    /// Whether `part` has terms, and each is here with the same coefficient.
    pub(super) fn includes(&self, part: &Poly) -> bool {
        !part.terms.is_empty()
            && part
                .terms
                .iter()
                .all(|term| self.coefficient(&term.factors) == term.coefficient)
    }

    /// `self + scale * other`.
    pub(super) fn add_scaled(&self, other: &Poly, scale: i64) -> Poly {
        let merge = || {
            let mut terms = Vec::with_capacity(self.terms.len() + other.terms.len());
            let mut own = self.terms.iter().peekable();
            for term in &other.terms {
                let mut coefficient = term.coefficient.checked_mul(scale)?;
                while let Some(next) = own.peek() {
                    match order_factors(&next.factors, &term.factors) {
                        Ordering::Less => terms.push((*next).clone()),
                        Ordering::Equal => {
                            coefficient = coefficient.checked_add(next.coefficient)?
                        }
                        Ordering::Greater => break,
                    }
                    own.next();
                }
                // The least value has no negation.
                if coefficient.checked_abs()? != 0 {
                    terms.push(Term {
                        coefficient,
                        factors: term.factors.clone(),
                    });
                }
            }
            terms.extend(own.cloned());
            let constant = self
                .constant
                .checked_add(other.constant.checked_mul(scale)?)?;
            (terms.len() <= MOST_TERMS && !self.is_invalid && !other.is_invalid).then_some(Poly {
                terms,
                constant,
                is_invalid: false,
            })
        };
        merge().unwrap_or_else(Poly::invalid)
    }

    pub(super) fn plus(&self, other: &Poly) -> Poly {
        self.add_scaled(other, 1)
    }

    pub(super) fn minus(&self, other: &Poly) -> Poly {
        self.add_scaled(other, -1)
    }

    pub(super) fn scaled(&self, scale: i64) -> Poly {
        Poly::default().add_scaled(self, scale)
    }

    pub(super) fn shifted(self, offset: i64) -> Poly {
        self.constant
            .checked_add(offset)
            .map_or_else(Poly::invalid, |constant| Poly { constant, ..self })
    }

    pub(super) fn times(&self, other: &Poly) -> Poly {
        if self.is_invalid || other.is_invalid || self.terms.len() * other.terms.len() > MOST_TERMS
        {
            return Poly::invalid();
        }
        let mut sum = self.scaled(other.constant);
        for right in &other.terms {
            sum = sum.add_scaled(&right.poly(), self.constant);
            for left in &self.terms {
                if left.factors.len() + right.factors.len() > MOST_FACTORS {
                    return Poly::invalid();
                }
                let factors = left
                    .factors
                    .iter()
                    .chain(right.factors.iter())
                    .cloned()
                    .collect();
                sum = sum.add_scaled(&Poly::product(left.coefficient, factors), right.coefficient);
            }
        }
        sum
    }

    /// `(quotient, rest)` with `self = quotient * divisor + rest`, for a positive divisor. The quotient
    /// takes the terms that divide exactly, and the rest's constant is from zero to below the divisor.
    pub(super) fn split(&self, divisor: i64) -> (Poly, Poly) {
        let mut quotient = Poly {
            is_invalid: self.is_invalid,
            ..self.constant.div_euclid(divisor).into()
        };
        let mut rest = Poly {
            is_invalid: self.is_invalid,
            ..self.constant.rem_euclid(divisor).into()
        };
        for term in &self.terms {
            match term.coefficient % divisor {
                0 => quotient.terms.push(Term {
                    coefficient: term.coefficient / divisor,
                    ..term.clone()
                }),
                _ => rest.terms.push(term.clone()),
            }
        }
        (quotient, rest)
    }

    /// As [`Poly::split`], by the product of `coefficient` and at least one factor.
    pub(super) fn split_by(&self, coefficient: i64, factors: &[Rc<Atom>]) -> (Poly, Poly) {
        let (mut quotient, mut rest) = (
            Poly::default(),
            Poly {
                is_invalid: self.is_invalid,
                ..self.constant.into()
            },
        );
        for term in &self.terms {
            match term.divided(coefficient, factors) {
                Some(part) => quotient = quotient.plus(&part),
                None => rest.terms.push(term.clone()),
            }
        }
        (quotient, rest)
    }

    /// `(quotient, rest)` after one step of long division by the divisor's term of the highest degree.
    pub(super) fn long_division(&self, divisor: &Poly) -> (Poly, Poly) {
        let quotient = match divisor.terms.iter().max_by_key(|term| term.factors.len()) {
            Some(lead) => self.split_by(lead.coefficient, &lead.factors).0,
            None if divisor.constant > 0 => return self.split(divisor.constant),
            None => Poly::default(),
        };
        let rest = self.minus(&quotient.times(divisor));
        (quotient, rest)
    }

    pub(super) fn exact_quotient(&self, divisor: &Poly) -> Option<Poly> {
        let (quotient, rest) = self.long_division(divisor);
        rest.is_zero().then_some(quotient)
    }

    fn interval(&self, of: impl Fn(&Atom) -> Interval) -> Interval {
        if self.is_invalid {
            return Interval::EVERYTHING;
        }
        self.terms
            .iter()
            .fold(Interval::point(self.constant), |sum, term| {
                sum.plus(
                    term.factors
                        .iter()
                        .fold(Interval::point(term.coefficient), |product, atom| {
                            product.times(of(atom))
                        }),
                )
            })
    }

    /// The bounds that follow from those of the atoms alone.
    pub(super) fn bounds(&self) -> Interval {
        self.interval(|atom| atom.bounds)
    }

    pub(super) fn nominal(&self) -> Interval {
        self.interval(|atom| atom.nominal)
    }

    /// Whether computing it in `dtype` gives its true value.
    pub(super) fn fits(&self, dtype: DType) -> bool {
        if self.as_constant().is_some() && dtype == DType::I64 {
            return true;
        }
        let nominal = self.nominal();
        (nominal.is_finite() && Interval::of(dtype).contains(nominal))
            || self
                .as_atom()
                .is_some_and(|atom| Interval::of(dtype).contains(Interval::of(atom.expr.dtype())))
    }

    /// The expression, with the largest strides first as people write indices. It must not be invalid.
    pub(super) fn build(&self, dtype: DType) -> Expr {
        let mut terms: Vec<&Term> = self.terms.iter().collect();
        terms.sort_by_key(|term| {
            (
                term.coefficient < 0,
                std::cmp::Reverse((term.factors.len(), term.coefficient.abs())),
            )
        });
        let leads_with_constant = terms.first().is_none_or(|term| term.coefficient < 0);
        let literal = |value: i64| Expr::int(value, dtype);
        let mut sum = leads_with_constant.then(|| literal(self.constant));
        for term in terms {
            let mut product = Expr::product(
                term.factors
                    .iter()
                    .map(|atom| atom.expr.clone().cast(dtype)),
            );
            if term.coefficient.abs() != 1 {
                product = product * term.coefficient.abs();
            }
            sum = Some(match sum {
                Some(sum) => Expr::binary(
                    if term.coefficient < 0 {
                        BinaryOp::Sub
                    } else {
                        BinaryOp::Add
                    },
                    sum,
                    product,
                ),
                None => product,
            });
        }
        let sum = sum.unwrap_or_else(|| literal(0));
        match self.constant {
            constant if leads_with_constant || constant == 0 => sum,
            constant if constant < 0 => sum - constant.wrapping_neg(),
            constant => sum + constant,
        }
    }
}

//! Polynomials over `I64` registers: the form in which indices and sizes are compared and emitted.
//!
//! Coefficients are exact. Computing one in wrapping arithmetic gives its exact value whenever that fits,
//! whatever overflows on the way.

use crate::lir::Reg;

const MAX_DEGREE: usize = 6;
const MAX_TERMS: usize = 48;

/// A product of registers, in ascending order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Monomial {
    degree: u8,
    factors: [Reg; MAX_DEGREE],
}

impl Monomial {
    fn of(factors: impl Iterator<Item = Reg>) -> Option<Monomial> {
        let mut product = Monomial {
            degree: 0,
            factors: [Reg(0); MAX_DEGREE],
        };
        for factor in factors {
            *product.factors.get_mut(usize::from(product.degree))? = factor;
            product.degree += 1;
        }
        product.factors[..usize::from(product.degree)].sort_unstable();
        Some(product)
    }

    pub(crate) fn factors(&self) -> &[Reg] {
        &self.factors[..usize::from(self.degree)]
    }

    fn without(&self, factor: Reg) -> Option<Monomial> {
        let at = self.factors().iter().position(|found| *found == factor)?;
        Monomial::of(
            self.factors()[..at]
                .iter()
                .chain(&self.factors()[at + 1..])
                .copied(),
        )
    }
}

/// Operations give `None` when a coefficient would overflow or the result would grow too large.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Poly {
    /// Sorted, with no zero coefficient and no empty monomial.
    terms: Vec<(Monomial, i64)>,
    pub(crate) constant: i64,
}

impl From<i64> for Poly {
    fn from(constant: i64) -> Poly {
        Poly {
            terms: Vec::new(),
            constant,
        }
    }
}

impl From<Reg> for Poly {
    fn from(atom: Reg) -> Poly {
        let mut factors = [Reg(0); MAX_DEGREE];
        factors[0] = atom;
        Poly {
            terms: vec![(Monomial { degree: 1, factors }, 1)],
            constant: 0,
        }
    }
}

impl Poly {
    fn collect(mut loose: Vec<(Monomial, i64)>, constant: i64) -> Option<Poly> {
        loose.sort_unstable_by_key(|term| term.0);
        let mut sum = Poly {
            terms: Vec::with_capacity(loose.len()),
            constant,
        };
        for (monomial, coefficient) in loose {
            match sum.terms.last_mut() {
                _ if monomial.degree == 0 => {
                    sum.constant = sum.constant.checked_add(coefficient)?
                }
                Some(last) if last.0 == monomial => last.1 = last.1.checked_add(coefficient)?,
                _ => sum.terms.push((monomial, coefficient)),
            }
        }
        sum.terms.retain(|term| term.1 != 0);
        (sum.terms.len() <= MAX_TERMS).then_some(sum)
    }

    pub(crate) fn terms(&self) -> &[(Monomial, i64)] {
        &self.terms
    }

    pub(crate) fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub(crate) fn as_atom(&self) -> Option<Reg> {
        match (&self.terms[..], self.constant) {
            ([(monomial, 1)], 0) if monomial.degree == 1 => Some(monomial.factors[0]),
            _ => None,
        }
    }

    pub(crate) fn atoms(&self) -> impl Iterator<Item = Reg> + '_ {
        self.terms.iter().flat_map(|term| term.0.factors()).copied()
    }

    pub(crate) fn plus(&self, constant: i64) -> Option<Poly> {
        Some(Poly {
            terms: self.terms.clone(),
            constant: self.constant.checked_add(constant)?,
        })
    }

    /// `self + other * factor`.
    pub(crate) fn add_scaled(&self, other: &Poly, factor: i64) -> Option<Poly> {
        let mut terms = Vec::with_capacity(self.terms.len() + other.terms.len());
        terms.extend_from_slice(&self.terms);
        for (monomial, coefficient) in &other.terms {
            terms.push((*monomial, coefficient.checked_mul(factor)?));
        }
        Poly::collect(
            terms,
            self.constant
                .checked_add(other.constant.checked_mul(factor)?)?,
        )
    }

    pub(crate) fn minus(&self, other: &Poly) -> Option<Poly> {
        self.add_scaled(other, -1)
    }

    pub(crate) fn times(&self, other: &Poly) -> Option<Poly> {
        let mut terms = Vec::new();
        for (left, a) in &self.terms {
            terms.push((*left, a.checked_mul(other.constant)?));
            for (right, b) in &other.terms {
                terms.push((
                    Monomial::of(left.factors().iter().chain(right.factors()).copied())?,
                    a.checked_mul(*b)?,
                ));
            }
        }
        for (right, b) in &other.terms {
            terms.push((*right, b.checked_mul(self.constant)?));
        }
        Poly::collect(terms, self.constant.checked_mul(other.constant)?)
    }

    /// `(slope, rest)` such that this is `slope * atom + rest`, if neither of them then holds `atom`.
    pub(crate) fn linear_in(&self, atom: Reg) -> Option<(Poly, Poly)> {
        let (mut slope, mut rest) = (Vec::new(), Vec::new());
        for (monomial, coefficient) in &self.terms {
            match monomial.without(atom) {
                Some(others) if others.factors().contains(&atom) => return None,
                Some(others) => slope.push((others, *coefficient)),
                None => rest.push((*monomial, *coefficient)),
            }
        }
        Some((
            Poly::collect(slope, 0)?,
            Poly {
                terms: rest,
                constant: self.constant,
            },
        ))
    }

    /// `(quotient, rest)` such that this is `quotient * divisor + rest`, for a positive divisor.
    pub(crate) fn split_multiples(&self, divisor: i64) -> (Poly, Poly) {
        let (mut whole, rest): (Vec<_>, Vec<_>) =
            self.terms.iter().partition(|term| term.1 % divisor == 0);
        whole
            .iter_mut()
            .for_each(|term: &mut (Monomial, i64)| term.1 /= divisor);
        (
            Poly {
                terms: whole,
                constant: self.constant.div_euclid(divisor),
            },
            Poly {
                terms: rest,
                constant: self.constant.rem_euclid(divisor),
            },
        )
    }

    /// The quotient by a single positive term that divides every term.
    pub(crate) fn divided_exactly(&self, divisor: &Poly) -> Option<Poly> {
        let (factors, coefficient) = match (&divisor.terms[..], divisor.constant) {
            ([], constant @ 1..) => (&[][..], constant),
            ([(monomial, coefficient @ 1..)], 0) => (monomial.factors(), *coefficient),
            _ => return None,
        };
        let (mut quotient, mut rest) = self.split_multiples(coefficient);
        for factor in factors {
            if rest.as_constant() != Some(0) {
                return None;
            }
            (quotient, rest) = quotient.linear_in(*factor)?;
        }
        (rest.as_constant() == Some(0)).then_some(quotient)
    }
}

//! What is known of integer registers at the current point, and proofs from it.
//!
//! Memory safety rests on this file, so it reasons about the registers that the code really computes,
//! and takes nothing from the passes before it.

use super::poly::Poly;
use crate::lir::Reg;
use tirlab_ir::Map;

/// Stands for "no bound". It is far past any `i64`, and sums of it still fit an `i128`.
const UNBOUNDED: i128 = 1 << 100;

/// Eliminations that one proof may try.
const PROOF_STEPS: u32 = 64;

/// The latest facts about one register that a proof looks at.
const FACTS_TRIED: usize = 8;

#[derive(Default)]
pub(crate) struct Facts {
    ranges: Map<Reg, (i64, i64)>,
    /// Polynomials that are not negative, each under its latest register.
    nonnegative: Map<Reg, Vec<Poly>>,
    undo: Vec<Undo>,
}

enum Undo {
    Range(Reg, (i64, i64)),
    Fact(Reg),
}

impl Facts {
    /// A point that [`Facts::forget_since`] can go back to.
    pub(crate) fn mark(&self) -> usize {
        self.undo.len()
    }

    pub(crate) fn forget_since(&mut self, mark: usize) {
        for undo in self.undo.drain(mark..).rev() {
            match undo {
                Undo::Range(atom, range) => drop(self.ranges.insert(atom, range)),
                Undo::Fact(atom) => drop(self.nonnegative.entry(atom).or_default().pop()),
            }
        }
    }

    fn range_of(&self, atom: Reg) -> (i64, i64) {
        self.ranges
            .get(&atom)
            .copied()
            .unwrap_or((i64::MIN, i64::MAX))
    }

    pub(crate) fn restrict(&mut self, atom: Reg, low: i128, high: i128) {
        let old = self.range_of(atom);
        let narrow = |bound: i128| bound.clamp(old.0.into(), old.1.into()) as i64;
        let new = (narrow(low), narrow(high.max(low)));
        if new != old {
            self.ranges.insert(atom, new);
            self.undo.push(Undo::Range(atom, old));
        }
    }

    /// Records that `poly` is not negative.
    pub(crate) fn assume(&mut self, poly: Option<Poly>) {
        let Some(poly) = poly else { return };
        let Some(atom) = poly.atoms().max() else {
            return;
        };
        if let [(monomial, coefficient)] = poly.terms()
            && monomial.factors().len() == 1
        {
            let bound = i128::from(poly.constant).div_euclid(i128::from(*coefficient).abs());
            let (low, high) = if *coefficient > 0 {
                (-bound, UNBOUNDED)
            } else {
                (-UNBOUNDED, bound)
            };
            return self.restrict(atom, low, high);
        }
        let facts = self.nonnegative.entry(atom).or_default();
        if !facts
            .iter()
            .rev()
            .take(FACTS_TRIED)
            .any(|fact| *fact == poly)
        {
            facts.push(poly);
            self.undo.push(Undo::Fact(atom));
        }
    }

    pub(crate) fn assume_at_most(&mut self, low: &Poly, high: &Poly) {
        self.assume(high.minus(low));
    }

    pub(crate) fn assume_below(&mut self, low: &Poly, high: &Poly) {
        self.assume(high.minus(low).and_then(|gap| gap.plus(-1)));
    }

    /// Polynomials that `atom` is known to be below.
    pub(crate) fn limits(&self, atom: Reg) -> impl Iterator<Item = Poly> + '_ {
        self.nonnegative
            .get(&atom)
            .into_iter()
            .flatten()
            .take(FACTS_TRIED)
            .filter_map(move |fact| {
                let (slope, rest) = fact.linear_in(atom)?;
                if slope.as_constant() == Some(-1) {
                    rest.plus(1)
                } else {
                    None
                }
            })
    }

    /// Bounds on the exact value, from the ranges of its registers alone.
    pub(crate) fn range(&self, poly: &Poly) -> (i128, i128) {
        let (mut low, mut high) = (i128::from(poly.constant), i128::from(poly.constant));
        let (mut has_low, mut has_high) = (true, true);
        for (monomial, coefficient) in poly.terms() {
            let mut term = (i128::from(*coefficient), i128::from(*coefficient));
            for factor in monomial.factors() {
                let (a, b) = self.range_of(*factor);
                let corners = [(term.0, a), (term.0, b), (term.1, a), (term.1, b)]
                    .map(|(x, y)| x.saturating_mul(y.into()).clamp(-UNBOUNDED, UNBOUNDED));
                term = corners
                    .iter()
                    .fold((UNBOUNDED, -UNBOUNDED), |(least, most), x| {
                        (least.min(*x), most.max(*x))
                    });
            }
            (low, high) = (low + term.0, high + term.1);
            (has_low, has_high) = (
                has_low && term.0 > -UNBOUNDED,
                has_high && term.1 < UNBOUNDED,
            );
        }
        (
            if has_low { low } else { -UNBOUNDED },
            if has_high { high } else { UNBOUNDED },
        )
    }

    /// Whether computing `poly` in a register gives its exact value.
    pub(crate) fn fits_register(&self, poly: &Poly) -> bool {
        let (low, high) = self.range(poly);
        low >= i64::MIN.into() && high <= i64::MAX.into()
    }

    pub(crate) fn proves_at_most(&self, low: &Poly, high: &Poly) -> bool {
        high.minus(low).is_some_and(|gap| self.proves(&gap))
    }

    pub(crate) fn proves_below(&self, low: &Poly, high: &Poly) -> bool {
        high.minus(low)
            .and_then(|gap| gap.plus(-1))
            .is_some_and(|gap| self.proves(&gap))
    }

    /// Whether `goal` is surely not negative.
    pub(crate) fn proves(&self, goal: &Poly) -> bool {
        self.search(goal, &mut { PROOF_STEPS }).is_some()
    }

    /// Fourier-Motzkin elimination, depth first: replaces the latest register by one of its bounds.
    fn search(&self, goal: &Poly, steps: &mut u32) -> Option<()> {
        match self.range(goal) {
            (0.., _) => return Some(()),
            (_, ..0) => return None,
            _ => *steps = steps.checked_sub(1)?,
        }
        let atom = goal.atoms().max()?;
        let (slope, rest) = goal.linear_in(atom)?;
        let rises = self.search(&slope, steps).is_some();
        if !rises {
            self.search(&Poly::default().minus(&slope)?, steps)?;
        }
        for fact in self
            .nonnegative
            .get(&atom)
            .into_iter()
            .flatten()
            .rev()
            .take(FACTS_TRIED)
        {
            let smaller = eliminate(&slope, &rest, rises, fact.linear_in(atom));
            if smaller.is_some_and(|smaller| self.search(&smaller, steps).is_some()) {
                return Some(());
            }
        }
        let (low, high) = self.range_of(atom);
        self.search(
            &rest.add_scaled(&slope, if rises { low } else { high })?,
            steps,
        )
    }
}

/// A goal without `x` that implies `slope * x + rest >= 0`, given the fact `c * x + d >= 0`.
fn eliminate(slope: &Poly, rest: &Poly, rises: bool, fact: Option<(Poly, Poly)>) -> Option<Poly> {
    let (c, d) = fact?;
    let c = c.as_constant().filter(|c| (*c > 0) == rises)?;
    let scale = c.checked_abs()?;
    // The goal is an integer, so `scale * goal > -scale` is enough.
    let sum = Poly::from(scale - 1)
        .add_scaled(rest, scale)?
        .add_scaled(&slope.times(&d)?, -c.signum())?;
    let common = sum
        .terms()
        .iter()
        .fold(0, |common, term| gcd(common, term.1.unsigned_abs()));
    Some(sum.split_multiples(i64::try_from(common).ok()?.max(1)).0)
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

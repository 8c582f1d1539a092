//! Comparisons, boolean connectives and assumptions.

use super::Analyzer;
use super::normalize::is_polynomial;
use super::poly::Poly;
use tirlab_ir::DType;
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind};

/// Every question looks through the assumptions, so further ones are ignored.
const MOST_ASSUMPTIONS: usize = 32;

/// Assuming a condition simplifies it once more, which adds up when conditions nest.
const LARGEST_ASSUMPTION: usize = 96;

/// The operands of a chain of `and`s, in order.
pub fn conjuncts(condition: &Expr) -> Vec<Expr> {
    operands(BinaryOp::And, condition)
}

fn operands(op: BinaryOp, chain: &Expr) -> Vec<Expr> {
    let (mut found, mut pending) = (Vec::new(), vec![chain]);
    while let Some(expr) = pending.pop() {
        match expr.as_binary(op) {
            Some((a, b)) => pending.extend([b, a]),
            None => found.push(expr.clone()),
        }
    }
    found
}

/// `not condition`, with the negation moved into a comparison of integers. A NaN fails a comparison both ways.
pub(super) fn negated(condition: &Expr) -> Expr {
    use BinaryOp::*;
    match condition.kind() {
        ExprKind::Not(inner) => inner.clone(),
        ExprKind::Binary(op, a, b) if op.is_comparison() && !a.dtype().is_float() => {
            let opposite = match op {
                Eq => Ne,
                Ne => Eq,
                Lt => Ge,
                Le => Gt,
                Gt => Le,
                _ => Lt,
            };
            Expr::binary(opposite, a.clone(), b.clone())
        }
        _ => !condition.clone(),
    }
}

/// For an inequality, a polynomial that is nonnegative exactly when `a op b`. For `==` and `!=`, the difference.
fn margin(op: BinaryOp, a: &Poly, b: &Poly) -> Poly {
    match op {
        BinaryOp::Lt => b.minus(a).shifted(-1),
        BinaryOp::Le => b.minus(a),
        BinaryOp::Gt => a.minus(b).shifted(-1),
        _ => a.minus(b),
    }
}

impl Analyzer {
    /// Takes `condition` to hold until [`Analyzer::rewind`]. Its parts that read memory are ignored.
    pub fn assume(&self, condition: &Expr) {
        // Assuming simplifies the condition again, which must not assume in its turn.
        if condition.dtype() != DType::BOOL || self.is_assuming.replace(true) {
            return;
        }
        let traps = self.traps.borrow().len();
        let mut pending = vec![condition.clone()];
        while self.truths.borrow().len() < MOST_ASSUMPTIONS
            && let Some(part) = pending.pop()
        {
            match part.kind() {
                ExprKind::Binary(BinaryOp::And, a, b) => pending.extend([b.clone(), a.clone()]),
                ExprKind::Not(inner) => match (inner.as_binary(BinaryOp::Or), negated(inner)) {
                    (Some((a, b)), _) => pending.extend([negated(b), negated(a)]),
                    (None, opposite) if opposite != part => pending.push(opposite),
                    _ => self.assume_part(part),
                },
                _ => self.assume_part(part),
            }
        }
        self.traps.borrow_mut().truncate(traps);
        self.is_assuming.set(false);
    }

    fn assume_part(&self, part: Expr) {
        if part.size() > LARGEST_ASSUMPTION || !part.is_pure() {
            return;
        }
        if let ExprKind::Binary(op, a, b) = part.kind()
            && op.is_comparison()
            && is_polynomial(a.dtype())
            && is_polynomial(b.dtype())
        {
            let margin = margin(*op, &self.exact(a), &self.exact(b));
            let facts = match op {
                BinaryOp::Eq => vec![margin.scaled(-1), margin],
                BinaryOp::Ne => {
                    let sides = [margin.scaled(-1), margin];
                    sides
                        .into_iter()
                        .filter(|side| side.bounds().min == 0)
                        .map(|side| side.shifted(-1))
                        .collect()
                }
                _ => vec![margin],
            };
            self.facts
                .borrow_mut()
                .extend(facts.into_iter().filter(|fact| !fact.terms.is_empty()));
        }
        self.truths.borrow_mut().push(part);
    }

    /// Runs `inside` for the arm that is chosen when `condition` is `holds`. Only a lazy arm may rely on that.
    pub(super) fn in_arm<T>(
        &self,
        condition: &Expr,
        holds: bool,
        is_lazy: bool,
        inside: impl FnOnce() -> T,
    ) -> T {
        let mark = self.mark();
        if is_lazy {
            self.assume(&if holds {
                condition.clone()
            } else {
                negated(condition)
            });
        }
        let result = inside();
        self.rewind(mark);
        result
    }

    /// Decides a condition that was assumed, or whose opposite was.
    pub(super) fn decided_by_assumption(&self, condition: Expr) -> Expr {
        let truths = self.truths.borrow();
        if truths.contains(&condition) {
            Expr::bool(true)
        } else if !truths.is_empty() && truths.contains(&negated(&condition)) {
            Expr::bool(false)
        } else {
            condition
        }
    }

    /// A chain of `and`s or of `or`s. Each operand is simplified knowing that those before it did not decide.
    pub(super) fn connective(&self, op: BinaryOp, chain: &Expr) -> Expr {
        let neutral = op == BinaryOp::And;
        let mark = self.mark();
        let mut result = Expr::bool(neutral);
        let mut parts = operands(op, chain).into_iter().peekable();
        let is_short = parts.len() <= MOST_ASSUMPTIONS;
        while let Some(part) = parts.next() {
            let part = self.rewrite(&part);
            result = Expr::binary(op, result, part.clone());
            if result.is_int(i64::from(!neutral)) {
                break;
            }
            if is_short && parts.peek().is_some() && part.as_int().is_none() {
                self.assume(&if neutral { part } else { negated(&part) });
            }
        }
        self.rewind(mark);
        result
    }

    /// A comparison of two integers of one type.
    pub(super) fn comparison(&self, op: BinaryOp, a: &Expr, b: &Expr) -> Expr {
        use BinaryOp::*;
        let dtype = a.dtype();
        let (a, b) = (self.exact(a), self.exact(b));
        let mut margin = self.recombined(margin(op, &a, &b));
        let is_negative = |poly: &Poly| self.proves_nonnegative(&poly.scaled(-1).shifted(-1));
        let mut is_reduced = margin.terms.len() < a.terms.len() + b.terms.len()
            || a.constant != 0 && b.constant != 0;
        if matches!(op, Eq | Ne) {
            if self.proves_zero(&margin) {
                return Expr::bool(op == Eq);
            }
            if is_negative(&margin) || self.proves_nonnegative(&margin.clone().shifted(-1)) {
                return Expr::bool(op == Ne);
            }
        } else if self.proves_nonnegative(&margin) {
            return Expr::bool(true);
        } else if is_negative(&margin) {
            return Expr::bool(false);
        } else if let Some((_, high, low)) = self.digits(&margin, 0)
            && !low.terms.is_empty()
        {
            // `i * 4 + j < 12` does not depend on a `j` below 4.
            (margin, is_reduced) = (high, true);
        }
        if is_reduced && let Some([left, right]) = sides(op, margin, dtype) {
            return Expr::binary(op, left, right);
        }
        Expr::binary(op, a.build(dtype), b.build(dtype))
    }
}

/// The two sides of the comparison `op` that has this [`margin`], with no negative term on either.
fn sides(op: BinaryOp, margin: Poly, dtype: DType) -> Option<[Expr; 2]> {
    let difference = match op {
        BinaryOp::Lt => margin.scaled(-1).shifted(-1),
        BinaryOp::Le => margin.scaled(-1),
        BinaryOp::Gt => margin.shifted(1),
        _ => margin,
    };
    let mut left = difference.clone();
    left.terms.retain(|term| term.coefficient > 0);
    if !left.terms.is_empty() {
        left.constant = 0;
    }
    let right = left.minus(&difference);
    if difference.is_invalid || !left.fits(dtype) || !right.fits(dtype) {
        return None;
    }
    Some([left.build(dtype), right.build(dtype)])
}

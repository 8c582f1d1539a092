//! Finds the inequalities that guard code inside a loop, and says in which of its iterations they always hold.

use super::linear::Linear;
use tirlab_arith::{Analyzer, conjuncts};
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Intrinsic, Loop, Stmt, StmtKind, Var};
use tirlab_ir::{DType, Set};

/// An expression in a loop's body that equals `settled` throughout an iteration in which `excess <= 0`.
pub(super) struct Guard {
    pub(super) expr: Expr,
    pub(super) settled: Expr,
    /// Written in the loop's own variable and those outside it.
    pub(super) excess: Linear,
    /// `excess <= 0`.
    pub(super) test: Expr,
    /// Whether it also depends on a loop inside, so that one test here saves many there.
    pub(super) spans_inner_loops: bool,
}

/// The guards in the body of `found` that hold in some of its iterations. `analyzer` knows its range.
pub(super) fn guards_in(found: &Loop, analyzer: &mut Analyzer) -> Vec<Guard> {
    /// More than a padded convolution of three dimensions has.
    const MOST: usize = 24;
    let mut inner: Set<Var> = Set::default();
    // Each expression, what it settles to, and the condition for that.
    let mut candidates: Vec<(Expr, Expr, Expr)> = Vec::new();
    let mut offer = |expr: &Expr, settled: Expr, condition: Expr| {
        if candidates.len() < MOST
            && expr.uses(&found.var)
            && !candidates.iter().any(|known| known.0 == *expr)
        {
            candidates.push((expr.clone(), settled, condition));
        }
    };
    let mut conditions = Vec::new();
    found.body.walk(&mut |stmt| match stmt.kind() {
        StmtKind::If { condition, .. } => conditions.push(condition),
        StmtKind::Bind { var, .. } => drop(inner.insert(var.clone())),
        StmtKind::For(nested) => {
            inner.insert(nested.var.clone());
            analyzer.bind_range(&nested.var, &nested.range());
            if let Some((a, b)) = nested.extent.as_binary(BinaryOp::Min) {
                let (full, rest) = if a.as_int().is_some() { (a, b) } else { (b, a) };
                offer(&nested.extent, full.clone(), full.clone().le(rest));
            }
        }
        _ => {}
    });
    found
        .body
        .walk_exprs(&mut |expr| match (expr.kind(), expr.as_intrinsic()) {
            (ExprKind::Let { var, .. }, _) => drop(inner.insert(var.clone())),
            (ExprKind::Select(condition, ..), _)
            | (_, Some((Intrinsic::IfThenElse, [condition, ..]))) => conditions.push(condition),
            _ => {}
        });
    for part in conditions.into_iter().flat_map(conjuncts) {
        offer(&part, Expr::bool(true), part.clone());
    }

    let relax = |(expr, settled, condition): (Expr, Expr, Expr)| {
        let (moving, mut excess) = excess_of(&condition)?
            .partition(|atom| atom.vars().iter().any(|var| inner.contains(var)));
        let most = i32::try_from(analyzer.bounds(&moving.to_expr(DType::I64)).max).ok()?;
        excess.constant = excess.constant.checked_add(most.into())?;
        let is_useful = excess.terms.iter().any(|term| term.0.uses(&found.var))
            && analyzer.bounds(&excess.to_expr(DType::I64)).min <= 0;
        let spans_inner_loops = !moving.terms.is_empty() || settled.dtype().is_integer();
        is_useful.then(|| Guard {
            test: analyzer.simplify(&at_most_zero(&excess)),
            expr,
            settled,
            excess,
            spans_inner_loops,
        })
    };
    candidates.into_iter().filter_map(relax).collect()
}

/// `sum <= 0`, with the negative terms on the right.
fn at_most_zero(sum: &Linear) -> Expr {
    let side = |sign: i64| {
        let terms = sum.terms.iter().filter(|term| term.1.signum() == sign);
        let terms = terms
            .map(|(atom, factor)| (atom.clone(), factor.wrapping_mul(sign)))
            .collect();
        let constant = if sum.constant.signum() == sign {
            sum.constant.wrapping_mul(sign)
        } else {
            0
        };
        Linear { terms, constant }.to_expr(DType::I64)
    };
    side(1).le(side(-1))
}

/// A sum that is at most zero exactly when the inequality holds.
pub(super) fn excess_of(condition: &Expr) -> Option<Linear> {
    let (low, high, gap) = match condition.kind() {
        ExprKind::Binary(BinaryOp::Lt, a, b) | ExprKind::Binary(BinaryOp::Gt, b, a) => (a, b, 1),
        ExprKind::Binary(BinaryOp::Le, a, b) | ExprKind::Binary(BinaryOp::Ge, b, a) => (a, b, 0),
        _ => return None,
    };
    let is_index = low.dtype() == DType::I32 || low.dtype() == DType::I64;
    (is_index && condition.is_pure() && !condition.may_trap())
        .then(|| Linear::of(&(low.clone().cast(DType::I64) - high.clone().cast(DType::I64) + gap)))
}

/// The iterations `start..end` of a loop.
pub(super) struct Iterations {
    pub(super) start: Expr,
    pub(super) end: Expr,
}

impl Iterations {
    pub(super) fn of(found: &Loop) -> Iterations {
        Iterations {
            start: found.min.clone().cast(DType::I64),
            end: found.range().end().cast(DType::I64),
        }
    }

    /// `found` with this range and that body.
    pub(super) fn applied_to(self, found: &Loop, body: Stmt, analyzer: &Analyzer) -> Loop {
        let [min, extent] = [self.start.clone(), (self.end - self.start).max(0)].map(|value| {
            let literal = analyzer.bounds(&value).as_constant().map(Expr::i64);
            analyzer.simplify(&literal.unwrap_or(value).cast(found.var.dtype()))
        });
        Loop {
            min,
            extent,
            body,
            ..found.clone()
        }
    }

    /// Keeps those in which `excess <= 0`. Fails, with no change, unless `excess` is linear in `var`.
    pub(super) fn restrict(&mut self, var: &Var, excess: &Linear) -> bool {
        let (moving, rest) = excess.partition(|atom| atom.uses(var));
        let rest = rest.to_expr(DType::I64);
        match moving.terms[..] {
            [(ref atom, step @ 1..)] if atom.as_var().is_some() => {
                self.end = self.end.clone().min(-rest / step + 1)
            }
            [(ref atom, step)] if atom.as_var().is_some() && step > i64::MIN => {
                self.start = self.start.clone().max(rest.ceil_div(-step));
            }
            _ => return false,
        }
        true
    }
}

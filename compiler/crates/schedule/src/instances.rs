//! Which points a nest of loops visits: whether it visits any twice, and whether they fill a box.

use super::Schedule;
use super::scope::{Leaf, bypasses_iters};
use super::tile::Tile;
use super::tree::ranges_of;
use tirlab_arith::{Access, Analyzer, conjuncts};
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Range, Stmt, StmtKind, Var};

pub(super) fn uses_any(expr: &Expr, loops: &[(Var, Range)]) -> bool {
    expr.any(&mut |part| {
        part.as_var()
            .is_some_and(|var| loops.iter().any(|(found, _)| found == var))
    })
}

pub(super) fn sum(terms: &[(i64, Expr)], like: &Expr) -> Expr {
    terms
        .iter()
        .fold(Expr::int(0, like.dtype()), |sum, (coefficient, term)| {
            sum + term * *coefficient
        })
}

/// The terms of `expr` that use one of `loops`, smallest stride first.
pub(super) fn varying_terms(
    analyzer: &Analyzer,
    expr: &Expr,
    loops: &[(Var, Range)],
) -> Vec<(i64, Expr)> {
    let mut terms = analyzer.terms(expr).0;
    terms.retain(|(_, term)| uses_any(term, loops));
    terms.sort_by_key(|(coefficient, _)| coefficient.unsigned_abs());
    terms
}

/// Runs `inside` knowing `loops` and `guards`.
pub(super) fn knowing<T>(
    analyzer: &mut Analyzer,
    loops: &[(Var, Range)],
    guards: &[Expr],
    inside: impl FnOnce(&mut Analyzer) -> T,
) -> T {
    loops
        .iter()
        .for_each(|(var, range)| analyzer.bind_range(var, range));
    analyzer.with_assumption(&Expr::all(guards.iter().cloned()), inside)
}

/// The variables of `loops` that the values of `indices` determine, while all other variables stand still.
pub(super) fn determined(
    analyzer: &mut Analyzer,
    indices: &[Expr],
    loops: &[(Var, Range)],
    guards: &[Expr],
) -> Vec<Var> {
    let is_plain = |(var, range): &(Var, Range)| {
        range.extent.is_int(1) || indices.iter().any(|index| index.as_var() == Some(var))
    };
    if loops.iter().all(is_plain) {
        return loops.iter().map(|(var, _)| var.clone()).collect();
    }
    knowing(analyzer, loops, guards, |analyzer| {
        let mut solver = Solver {
            analyzer,
            loops,
            known: Vec::new(),
            sums: Vec::new(),
        };
        indices
            .iter()
            .filter(|index| index.is_pure())
            .for_each(|index| solver.learn(index));
        for _ in 0..=2 * loops.len() {
            let before = solver.known.len();
            std::mem::take(&mut solver.sums)
                .iter()
                .for_each(|sum| solver.learn(sum));
            solver.join_digits();
            if solver.known.len() == before {
                break;
            }
        }
        loops
            .iter()
            .map(|(var, _)| var)
            .filter(|var| solver.knows(&var.expr()))
            .cloned()
            .collect()
    })
}

struct Solver<'a> {
    analyzer: &'a Analyzer,
    loops: &'a [(Var, Range)],
    /// Products whose values are determined.
    known: Vec<Expr>,
    /// Sums whose values are determined, though those of their terms are not.
    sums: Vec<Expr>,
}

impl Solver<'_> {
    fn unknown_terms(&self, expr: &Expr) -> Vec<(i64, Expr)> {
        let mut terms = varying_terms(self.analyzer, expr, self.loops);
        let is_known = |term: &Expr| self.known.contains(uncast(term));
        terms.retain(|(_, term)| {
            !is_known(term)
                && !term
                    .vars()
                    .iter()
                    .all(|var| is_known(&var.expr()) || !uses_any(&var.expr(), self.loops))
        });
        terms
    }

    fn knows(&self, expr: &Expr) -> bool {
        self.unknown_terms(expr).is_empty()
    }

    fn learn(&mut self, expr: &Expr) {
        let terms = self.unknown_terms(expr);
        // The low terms can be told from the high ones if they never span a step of those.
        let cut = (1..terms.len()).rev().find(|cut| {
            let step = terms[*cut..]
                .iter()
                .map(|(coefficient, _)| coefficient.unsigned_abs())
                .min()
                .unwrap_or(0);
            let bounds = self.analyzer.bounds(&sum(&terms[..*cut], expr));
            terms[*cut..]
                .iter()
                .all(|(coefficient, _)| coefficient.unsigned_abs() % step == 0)
                && bounds.is_finite()
                && bounds.max.abs_diff(bounds.min) < step
        });
        match (&terms[..], cut) {
            ([], _) => {}
            ([(_, term)], _) => self.known.push(uncast(term).clone()),
            (_, Some(cut)) => [&terms[..cut], &terms[cut..]]
                .into_iter()
                .for_each(|part| self.learn(&sum(part, expr))),
            _ => self.learn_symbolic(sum(&terms, expr)),
        }
    }

    /// As `learn`, for `outer * n + inner` with `inner` below `n`.
    fn learn_symbolic(&mut self, expr: Expr) {
        for (var, _) in self.loops.iter().filter(|(var, _)| expr.uses(var)) {
            if let Some((step, rest)) = self.analyzer.linear(&expr, var)
                && !uses_any(&step, self.loops)
                && self.analyzer.can_prove_in_range(&rest, &step)
            {
                self.known.push(var.expr());
                return self.learn(&rest);
            }
        }
        self.sums.push(expr);
    }

    /// A quotient and its remainder determine the dividend.
    fn join_digits(&mut self) {
        let mut joined = Vec::new();
        for term in &self.known {
            let ExprKind::Binary(op @ (BinaryOp::FloorDiv | BinaryOp::FloorMod), whole, divisor) =
                term.kind()
            else {
                continue;
            };
            let other = if *op == BinaryOp::FloorDiv {
                whole % divisor
            } else {
                whole / divisor
            };
            if !uses_any(divisor, self.loops) && !self.knows(whole) && self.knows(&other) {
                joined.push(whole.clone());
            }
        }
        joined.iter().for_each(|whole| self.learn(whole));
    }
}

pub(super) fn uncast(expr: &Expr) -> &Expr {
    match expr.kind() {
        ExprKind::Cast(inner) if inner.dtype().bits <= expr.dtype().bits => inner,
        _ => expr,
    }
}

/// The box of an access, less what its guards cut from the end of each axis.
fn guarded_region(analyzer: &mut Analyzer, access: &Access) -> Vec<Range> {
    let mut region = access.region(analyzer, &[]);
    if !access.guards.is_empty() {
        knowing(analyzer, &access.loops, &access.guards, |analyzer| {
            for (range, index) in region.iter_mut().zip(&access.indices) {
                let most = index
                    .as_ref()
                    .map_or(i64::MAX, |index| analyzer.bounds(&(index - &range.min)).max);
                if range
                    .extent
                    .as_int()
                    .is_some_and(|extent| most < extent - 1)
                {
                    range.extent = Expr::int(most + 1, range.extent.dtype());
                }
            }
        });
    }
    region
}

/// Whether the part of `inner`'s box that lies in the buffer is within `outer`'s.
pub(super) fn region_within(analyzer: &mut Analyzer, inner: &Access, outer: &Access) -> bool {
    let (small, large) = (
        guarded_region(analyzer, inner),
        guarded_region(analyzer, outer),
    );
    knowing(analyzer, &inner.loops, &inner.guards, |analyzer| {
        small
            .iter()
            .zip(&large)
            .zip(&inner.buffer.shape)
            .zip(&inner.indices)
            .all(|(((small, large), extent), index)| {
                let proves = |test: &dyn Fn(&Expr) -> Expr| {
                    index
                        .as_ref()
                        .is_some_and(|index| analyzer.can_prove(&test(index)))
                };
                small == large
                    || (analyzer.can_prove(&large.min.clone().le(small.min.clone().max(0)))
                        || proves(&|index| large.min.clone().le(index)))
                        && (analyzer.can_prove(&small.end().min(extent).le(large.end()))
                            || proves(&|index| large.end().gt(index)))
            })
    })
}

impl Schedule {
    /// Whether a block's loops take it through the whole of its domain.
    pub(super) fn runs_over_domain(&self, leaf: &Leaf) -> bool {
        let Some(block) = leaf.block() else {
            return false;
        };
        let binds = |stmt: &Stmt| {
            stmt.as_slice()
                .iter()
                .any(|item| matches!(item.kind(), StmtKind::Bind { .. }))
        };
        let is_bound_above = |expr: &Expr| {
            leaf.site.path().iter().any(binds) && expr.as_int().is_none() && expr.as_var().is_none()
        };
        let values: Vec<Expr> = block.iters.iter().map(|iter| iter.value.clone()).collect();
        let leaves_loops = block.body.any(&mut |stmt| {
            matches!(
                stmt.kind(),
                StmtKind::Break | StmtKind::Continue | StmtKind::Return(_)
            )
        });
        if leaves_loops
            || bypasses_iters(&leaf.site, block)
            || values
                .iter()
                .chain(&block.predicate)
                .any(|value| !value.is_pure() || is_bound_above(value))
        {
            return false;
        }
        let loops = ranges_of(&leaf.site.loops());
        let is_one_to_one = block.iters.iter().enumerate().all(|(at, iter)| {
            !values[..at].contains(&iter.value)
                && loops
                    .iter()
                    .any(|(var, range)| iter.value.as_var() == Some(var) && *range == iter.domain)
        });
        if is_one_to_one && block.predicate.is_none() {
            return true;
        }
        let mut analyzer = self.analyzer(&leaf.site);
        let guards: Vec<Expr> = block.predicate.iter().cloned().collect();
        let Some(tile) = Tile::new(&mut analyzer, &values, &loops, &guards) else {
            return counts_match(&mut analyzer, leaf, &values, &loops, &guards);
        };
        let point: Vec<_> = block.iters.iter().map(|iter| iter.var.expr()).collect();
        block
            .iters
            .iter()
            .zip(&tile.ranges)
            .all(|(iter, range)| analyzer.can_prove_within(&iter.domain, range))
            && tile
                .guards_at(&point)
                .iter()
                .all(|guard| analyzer.can_prove(guard))
    }
}

/// Whether the loops visit no point twice, and as many as the domain has: the case of a fused loop that was then split.
fn counts_match(
    analyzer: &mut Analyzer,
    leaf: &Leaf,
    values: &[Expr],
    loops: &[(Var, Range)],
    guards: &[Expr],
) -> bool {
    let Some(block) = leaf.block() else {
        return false;
    };
    let mut left = loops.to_vec();
    let mut count = Expr::i64(1);
    for guard in guards.iter().flat_map(conjuncts) {
        let Some((value, limit)) = guard.as_binary(BinaryOp::Lt) else {
            return false;
        };
        let tile = Tile::new(analyzer, std::slice::from_ref(value), &left, &[]);
        if !tile.is_some_and(|tile| {
            analyzer.can_prove_within(&Range::up_to(limit.clone()), &tile.ranges[0])
        }) || uses_any(limit, loops)
        {
            return false;
        }
        left.retain(|(var, _)| !value.uses(var));
        count = count * limit;
    }
    let count = left
        .iter()
        .fold(count, |count, (_, range)| count * &range.extent);
    let size = block
        .iters
        .iter()
        .fold(Expr::i64(1), |size, iter| size * &iter.domain.extent);
    analyzer.can_prove_equal(&count, &size)
        && determined(analyzer, values, loops, guards).len() == loops.len()
}

//! The exact set of points that some loops visit.

use super::index_map::invert;
use super::instances::{determined, knowing, sum, uncast, uses_any, varying_terms};
use tirlab_arith::{Access, Analyzer, conjuncts};
use tirlab_ir::tir::{BinaryOp, Expr, ExprKind, Mutator, Range, Substitution, Var};

/// The points that some loops visit: those of a box at which the guards hold.
pub(super) struct Tile {
    pub(super) ranges: Vec<Range>,
    /// Each point is `min + offset`.
    offsets: Vec<Var>,
    guards: Vec<Expr>,
}

impl Tile {
    /// The points of `indices` as `loops` run under `guards`, if they can be told exactly.
    pub(super) fn new(
        analyzer: &mut Analyzer,
        indices: &[Expr],
        loops: &[(Var, Range)],
        guards: &[Expr],
    ) -> Option<Tile> {
        let ranges: Vec<Range> = indices
            .iter()
            .map(|index| analyzer.cover(index, loops))
            .collect::<Option<_>>()?;
        if !indices.iter().all(Expr::is_pure)
            || loops
                .iter()
                .any(|(_, range)| uses_any(&range.min, loops) || uses_any(&range.extent, loops))
        {
            return None;
        }
        let offsets: Vec<Var> = indices
            .iter()
            .map(|index| Var::new("offset", index.dtype()))
            .collect();
        let parts = knowing(analyzer, loops, &[], |analyzer| {
            let parts: Vec<_> = indices
                .iter()
                .map(|index| varying_terms(analyzer, index, loops))
                .collect();
            independent(analyzer, &parts, loops).then_some(parts)
        })?;
        let (used, unused): (Vec<_>, Vec<_>) = loops
            .iter()
            .cloned()
            .partition(|(var, _)| parts.iter().flatten().any(|(_, term)| term.uses(var)));
        let (mut kept, mut trims) = (Vec::new(), Vec::new());
        for guard in guards.iter().flat_map(conjuncts) {
            let guard = holds_at_all(analyzer, guard, &unused)?;
            let guard = analyzer.simplify(&guard);
            if !uses_any(&guard, &used) {
                kept.push(guard);
                continue;
            }
            let ExprKind::Binary(op, left, right) = guard.kind() else {
                return None;
            };
            let difference = op.is_comparison().then(|| left - right)?;
            let terms = varying_terms(analyzer, &difference, &used);
            let on_axis = |(axis, part): (usize, &Vec<(i64, Expr)>)| {
                let high = part.get(part.len().checked_sub(terms.len())?..)?;
                let (step, sign) = (high.first()?.0, terms.first()?.0);
                let is_scaled = |((a, x), (b, y)): (&(i64, Expr), &(i64, Expr))| {
                    x == y && i128::from(*a) * i128::from(sign) == i128::from(*b) * i128::from(step)
                };
                let low = analyzer.bounds(&sum(&part[..part.len() - high.len()], left));
                (high.iter().zip(&terms).all(is_scaled)
                    && step > 0
                    && low.min == 0
                    && low.max < step)
                    .then(|| {
                        let offset = (&indices[axis] - sum(part, left)) * -1
                            + &ranges[axis].min
                            + offsets[axis].expr();
                        Expr::binary(
                            *op,
                            analyzer.simplify(
                                &(&difference - sum(&terms, left) + offset / step * sign),
                            ),
                            Expr::int(0, left.dtype()),
                        )
                    })
            };
            match parts.iter().enumerate().find_map(on_axis) {
                Some(moved) => kept.push(moved),
                // It only takes away points that a split with too large factors would visit twice.
                None if *op == BinaryOp::Lt
                    && right.as_int().is_some()
                    && left.vars().iter().all(|var| uses_any(&var.expr(), &used)) =>
                {
                    let within = |part: &Vec<(i64, Expr)>| {
                        terms
                            .iter()
                            .all(|(_, term)| part.iter().any(|(_, found)| found == term))
                    };
                    parts
                        .iter()
                        .any(within)
                        .then(|| trims.push(guard.clone()))?;
                }
                None => return None,
            }
        }
        for ((part, offset), range) in parts.iter().zip(&offsets).zip(&ranges) {
            let mut part = part.clone();
            let count = analyzer.with_assumption(&Expr::all(trims.clone()), |analyzer| {
                dense_count(analyzer, &mut part, loops, &offset.expr())
            })?;
            if !analyzer.can_prove_equal(&count, &range.extent) {
                kept.push(offset.expr().lt(count));
            }
        }
        Some(Tile {
            ranges,
            offsets,
            guards: kept,
        })
    }

    pub(super) fn of(analyzer: &mut Analyzer, access: &Access) -> Option<Tile> {
        let indices: Vec<Expr> = access.indices.iter().cloned().collect::<Option<_>>()?;
        let is_plain =
            !access.is_uncertain && indices.iter().all(|index| !index.dtype().is_vector());
        is_plain.then(|| Tile::new(analyzer, &indices, &access.loops, &access.guards))?
    }

    /// The points of an access for one iteration of the `outer` loops, when they are not a box: those of a
    /// box around them from which that iteration can be worked out again.
    pub(super) fn by_inverse(
        analyzer: &mut Analyzer,
        access: &Access,
        outer: &[(Var, Range)],
    ) -> Option<Tile> {
        if access.is_uncertain {
            return None;
        }
        let indices: Vec<Expr> = access.indices.iter().cloned().collect::<Option<_>>()?;
        let ranges = access.region(analyzer, &[]);
        let offsets: Vec<Var> = indices
            .iter()
            .map(|index| Var::new("offset", index.dtype()))
            .collect();
        let point: Vec<Expr> = ranges
            .iter()
            .zip(&offsets)
            .map(|(range, offset)| &range.min + offset.expr())
            .collect();
        let is_used = |(var, _): &&(Var, Range)| indices.iter().any(|index| index.uses(var));
        let used: Vec<(Var, Range)> = outer
            .iter()
            .chain(&access.loops)
            .filter(is_used)
            .cloned()
            .collect();
        let values = invert(analyzer, &used, &indices, &point)?;
        let mut inner: Substitution = access
            .loops
            .iter()
            .map(|(var, range)| (var, range.min.clone()))
            .collect();
        let mut guards = Vec::new();
        for ((var, range), value) in used.iter().zip(values) {
            if uses_any(&var.expr(), outer) {
                guards.push(var.expr().equals(value));
            } else {
                guards.extend([range.min.clone().le(&value), value.clone().lt(range.end())]);
                inner.set_var(var, value);
            }
        }
        guards.extend(
            indices
                .iter()
                .zip(point)
                .map(|(index, wanted)| inner.expr(index).equals(wanted)),
        );
        let repeats: Vec<(Var, Range)> = access
            .loops
            .iter()
            .filter(|found| !is_used(found))
            .cloned()
            .collect();
        for guard in access.guards.iter().flat_map(conjuncts) {
            guards.push(inner.expr(&holds_at_all(analyzer, guard, &repeats)?));
        }
        guards
            .iter()
            .all(|guard| !uses_any(guard, &access.loops))
            .then_some(Tile {
                ranges,
                offsets,
                guards,
            })
    }

    /// What must hold of `point`, besides being in the box.
    pub(super) fn guards_at(&self, point: &[Expr]) -> Vec<Expr> {
        let axes = self.offsets.iter().zip(&self.ranges).zip(point);
        let mut offsets: Substitution = axes
            .map(|((offset, range), index)| (offset, index - &range.min))
            .collect();
        self.guards
            .iter()
            .map(|guard| offsets.expr(guard))
            .collect()
    }

    /// Whether it has every point of its box.
    pub(super) fn is_full(&self) -> bool {
        self.guards.is_empty()
    }
}

/// Whether `guard` holds in any iteration of `repeats`, which visit the same points each time. It can only be told if
/// the guard is likeliest to hold in the first.
fn holds_at_all(analyzer: &mut Analyzer, guard: Expr, repeats: &[(Var, Range)]) -> Option<Expr> {
    let first = |expr: &Expr| {
        repeats.iter().fold(expr.clone(), |expr, (var, range)| {
            expr.substitute(var, &range.min)
        })
    };
    if repeats
        .iter()
        .all(|(var, range)| range.extent.is_int(1) || !guard.uses(var))
    {
        return Some(first(&guard));
    }
    let excess = match guard.kind() {
        ExprKind::Binary(BinaryOp::Lt | BinaryOp::Le, low, high)
        | ExprKind::Binary(BinaryOp::Gt | BinaryOp::Ge, high, low) => low - high,
        _ => return None,
    };
    knowing(analyzer, repeats, &[], |analyzer| {
        analyzer.can_prove(&first(&excess).le(&excess))
    })
    .then(|| first(&guard))
}

fn is_digit_of(term: &Expr, var: &Var) -> bool {
    match uncast(term).kind() {
        ExprKind::Binary(BinaryOp::FloorDiv | BinaryOp::FloorMod, whole, divisor) => {
            !divisor.uses(var) && is_digit_of(whole, var)
        }
        _ => uncast(term).as_var() == Some(var),
    }
}

/// Whether the terms take their values independently: each is a loop of its own, or a digit of a fused one.
fn independent(analyzer: &Analyzer, parts: &[Vec<(i64, Expr)>], loops: &[(Var, Range)]) -> bool {
    let terms: Vec<&Expr> = parts
        .iter()
        .flatten()
        .map(|(_, term)| uncast(term))
        .collect();
    loops.iter().all(|(var, range)| {
        let users: Vec<Expr> = terms
            .iter()
            .filter(|term| term.uses(var))
            .map(|term| (*term).clone())
            .collect();
        let is_alone = |term: &Expr| {
            loops
                .iter()
                .all(|(other, _)| other == var || !term.uses(other))
        };
        if users.is_empty()
            || users.len() == 1 && is_alone(&users[0]) && analyzer.linear(&users[0], var).is_some()
        {
            return true;
        }
        let own = [(var.clone(), range.clone())];
        let count = |term: &Expr| {
            if !is_digit_of(term, var) || !is_alone(term) {
                return None;
            }
            Some(analyzer.cover(term, &own)?.extent)
        };
        let counts: Option<Vec<Expr>> = users.iter().map(count).collect();
        counts.is_some_and(|counts| {
            users.len() == 1 && range.min.is_int(0)
                || analyzer.can_prove_equal(&Expr::product(counts), &range.extent)
                    && !determined(&mut analyzer.clone(), &users, &own, &[]).is_empty()
        })
    })
}

/// How many values a sum of independent terms takes, if they leave no gaps.
fn dense_count(
    analyzer: &Analyzer,
    terms: &mut Vec<(i64, Expr)>,
    loops: &[(Var, Range)],
    like: &Expr,
) -> Option<Expr> {
    let (mut count, mut taken) = (Expr::int(1, like.dtype()), Vec::new());
    while !terms.is_empty() {
        let step_of = |(coefficient, term): &(i64, Expr)| {
            let stride = loops.iter().find_map(|(var, _)| {
                analyzer
                    .linear(term, var)
                    .filter(|(stride, _)| !stride.is_int(0))
            });
            stride.map_or_else(|| Expr::int(1, like.dtype()), |(stride, _)| stride)
                * coefficient.abs()
        };
        let next = terms
            .iter()
            .position(|term| analyzer.can_prove(&step_of(term).le(&count)))?;
        let term = terms.remove(next);
        count =
            analyzer.simplify(&(count + analyzer.cover(&(&term.1 * term.0), loops)?.extent - 1));
        taken.push(term);
        let bounds = analyzer.bounds(&sum(&taken, like));
        if let (Some(loose), Some(tight)) = (count.as_int(), bounds.max.checked_sub(bounds.min)) {
            count = Expr::int(loose.min(tight.saturating_add(1)), like.dtype());
        }
    }
    Some(count)
}

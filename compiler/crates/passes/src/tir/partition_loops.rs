use super::guards::{Guard, Iterations, excess_of, guards_in};
use super::scoped::{ScopedMutator, entry_facts, jumps_out, stmt_children};
use super::simplify::simplify_in;
use super::unroll::weight;
use crate::Context;
use tirlab_arith::{Analyzer, conjuncts};
use tirlab_ir::tir::{Expr, Loop, LoopKind, Mutator, PrimFunc, Stmt, StmtKind, Substitution, Var};
use tirlab_ir::{Map, Set};
use tirlab_source::Result;

/// Statements, counted as unrolled, that partitioning may add to one function.
const GROWTH: i64 = 2_000;

/// The annotation of a loop that keeps one copy of its body, and leaves the guards to the loops inside.
pub(crate) const UNPARTITIONED_KEY: &str = "tirlab.unpartitioned";

/// Takes guards out of the iterations that do not need them.
///
/// - A loop whose whole body is guarded gets a shorter range.
/// - A serial loop is cut into an interior, where the guards always hold, and its edges.
/// - A parallel or fused loop tests once whether a whole tile fits, and has a copy of the tile for when it does.
/// - What runs only in a loop's first iteration, such as an init, moves in front of it.
pub(crate) fn partition_loops(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    Ok(Partitioner {
        budget: GROWTH,
        may_copy: true,
        pieces: Set::default(),
    }
    .stmt(&kernel.body, &mut entry_facts(kernel)))
}

struct Partitioner {
    budget: i64,
    may_copy: bool,
    /// The loops that cutting made, which are not cut again.
    pieces: Set<Var>,
}

impl ScopedMutator for Partitioner {
    fn expr(&mut self, expr: &Expr, _: &mut Analyzer) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        let Some(found) = stmt.as_loop().filter(|found| has_plain_range(found)) else {
            return stmt_children(self, stmt, analyzer);
        };
        analyzer.bind_range(&found.var, &found.range());
        if let Some(shorter) = shortened(stmt, found, analyzer) {
            return self.stmt(&shorter, analyzer);
        }
        if self.may_copy
            && !self.pieces.contains(&found.var)
            && !found.annotations.flag(UNPARTITIONED_KEY)
            && matches!(found.kind, LoopKind::Serial | LoopKind::Parallel)
        {
            let guards = guards_in(found, analyzer);
            if !guards.is_empty()
                && let Some(partitioned) = self.partition(stmt, found, guards, analyzer)
            {
                return partitioned;
            }
        }
        let stmt = stmt_children(self, stmt, analyzer);
        first_iteration_hoisted(&stmt, analyzer).unwrap_or(stmt)
    }
}

impl Partitioner {
    fn partition(
        &mut self,
        stmt: &Stmt,
        found: &Loop,
        mut guards: Vec<Guard>,
        analyzer: &mut Analyzer,
    ) -> Option<Stmt> {
        let cost = unrolled_weight(&found.body);
        if cost > self.budget || found.body.any(&mut |inner| inner.as_block().is_some()) {
            return None;
        }
        let (all, mut interior) = (Iterations::of(found), Iterations::of(found));
        if found.kind == LoopKind::Serial
            && guards
                .iter()
                .all(|guard| interior.restrict(&found.var, &guard.excess))
        {
            let start = analyzer.simplify(&interior.start.min(all.end.clone().max(&all.start)));
            let end = analyzer.simplify(&interior.end.max(&start));
            if analyzer.can_prove(&end.clone().le(&start)) {
                return None;
            }
            let edges = [(all.start, start.clone()), (end.clone(), all.end)].map(|(start, end)| {
                let edge = without_idle(Iterations { start, end }, found, analyzer);
                self.piece(stmt, found, edge, found.body.clone(), analyzer)
            });
            self.budget -= cost * edges.iter().filter(|edge| !edge.is_nop()).count().max(1) as i64;
            let middle = self.piece(
                stmt,
                found,
                Iterations { start, end },
                settled(&found.body, guards.iter()),
                analyzer,
            );
            let middle = self.stmt(&middle, analyzer);
            let [before, after] = edges.map(|edge| self.edge(&edge, analyzer, Self::stmt));
            return Some(Stmt::seq([before, middle, after]));
        }
        guards.retain(|guard| guard.spans_inner_loops);
        let mut tests: Vec<Expr> = Vec::new();
        for test in guards.iter().map(|guard| guard.test.clone()) {
            if !tests.contains(&test) {
                tests.push(test);
            }
        }
        if tests.is_empty() {
            return None;
        }
        let body = self.versions(&found.body, &guards, &tests, cost, analyzer);
        Some(stmt.with_kind(StmtKind::For(Loop {
            body,
            ..found.clone()
        })))
    }

    /// A copy of `body` for each way that `tests` can turn out. A failed test usually fixes the size of a tail.
    fn versions(
        &mut self,
        body: &Stmt,
        guards: &[Guard],
        tests: &[Expr],
        cost: i64,
        analyzer: &mut Analyzer,
    ) -> Stmt {
        if tests.is_empty() || cost > self.budget || !self.may_copy {
            return self.stmt(
                &simplify_in(&Substitution::renewing().stmt(body), analyzer),
                analyzer,
            );
        }
        // Scalar code gains little from a copy for each edge.
        let (now, later) = tests.split_at(if has_vectors(body) { 1 } else { tests.len() });
        self.budget -= cost;
        let condition = Expr::all(now.iter().cloned());
        let full = settled(
            body,
            guards.iter().filter(|guard| now.contains(&guard.test)),
        );
        let then = analyzer.with_assumption(&condition, |analyzer| {
            self.versions(&full, guards, later, cost, analyzer)
        });
        let otherwise = analyzer.with_assumption(&!condition.clone(), |analyzer| {
            self.edge(body, analyzer, |this, body, analyzer| {
                this.versions(body, guards, later, cost, analyzer)
            })
        });
        body.with_kind(StmtKind::If {
            condition,
            then,
            otherwise: Some(otherwise),
        })
    }

    /// A simplified copy of the loop, over part of its range.
    fn piece(
        &mut self,
        stmt: &Stmt,
        found: &Loop,
        part: Iterations,
        body: Stmt,
        analyzer: &mut Analyzer,
    ) -> Stmt {
        let copy = Substitution::renewing()
            .stmt(&stmt.with_kind(StmtKind::For(part.applied_to(found, body, analyzer))));
        self.pieces
            .extend(copy.as_loop().map(|copy| copy.var.clone()));
        simplify_in(&copy, analyzer)
    }

    /// An edge is a small part of the work, so it is copied further only where a guard would cost it its vectors.
    fn edge(
        &mut self,
        edge: &Stmt,
        analyzer: &mut Analyzer,
        visit: impl FnOnce(&mut Self, &Stmt, &mut Analyzer) -> Stmt,
    ) -> Stmt {
        let outer = std::mem::replace(&mut self.may_copy, has_vectors(edge));
        let edge = visit(self, edge, analyzer);
        self.may_copy = outer;
        edge
    }
}

fn has_plain_range(found: &Loop) -> bool {
    found.var.dtype().is_signed()
        && [&found.min, &found.extent]
            .iter()
            .all(|end| end.is_pure() && !end.may_trap())
        && !matches!(found.kind, LoopKind::Thread(_))
        && !jumps_out(&found.body)
}

fn has_vectors(body: &Stmt) -> bool {
    body.any(&mut |stmt| {
        stmt.as_loop()
            .is_some_and(|found| found.kind == LoopKind::Vectorized)
    })
}

fn unrolled_weight(stmt: &Stmt) -> i64 {
    let (mut total, mut is_leaf) = (0i64, true);
    stmt.for_each_child(|child| {
        (total, is_leaf) = (total.saturating_add(unrolled_weight(child)), false)
    });
    match stmt
        .as_loop()
        .filter(|found| found.kind == LoopKind::Unrolled)
    {
        Some(found) => total.saturating_mul(found.extent.as_int().unwrap_or(1).max(1)),
        None if is_leaf => weight(stmt),
        None => total.saturating_add(1),
    }
}

fn settled<'a>(body: &Stmt, guards: impl Iterator<Item = &'a Guard>) -> Stmt {
    let values: Map<&Expr, &Expr> = guards.map(|guard| (&guard.expr, &guard.settled)).collect();
    body.rewrite_exprs(|expr| values.get(expr).map(|&value| value.clone()))
}

/// Makes of a condition inside a loop one that stands outside it, and holds if the first does in any iteration.
type Lift<'a> = &'a dyn Fn(Expr, &Loop) -> Option<Expr>;

/// The conditions without which `stmt` does nothing. `None` if it does nothing anyway.
fn common_guards(stmt: &Stmt, lift: Lift) -> Option<Vec<Expr>> {
    match stmt.kind() {
        StmtKind::Allocate { .. } => None,
        StmtKind::For(nested) => {
            let guards = common_guards(&nested.body, lift)?.into_iter();
            Some(guards.filter_map(|guard| lift(guard, nested)).collect())
        }
        StmtKind::If {
            condition,
            then,
            otherwise: None,
        } => {
            let inner = common_guards(then, lift).unwrap_or_default();
            Some(conjuncts(condition).into_iter().chain(inner).collect())
        }
        StmtKind::Seq(items) => items
            .iter()
            .filter_map(|item| common_guards(item, lift))
            .reduce(|mut common, own| {
                common.retain(|guard| own.contains(guard));
                common
            }),
        _ => Some(Vec::new()),
    }
}

/// The loop without the iterations in which a guard around every statement of its body fails.
fn shortened(stmt: &Stmt, found: &Loop, analyzer: &mut Analyzer) -> Option<Stmt> {
    let mut kept = Iterations::of(found);
    let invariant = |guard: Expr, nested: &Loop| (!guard.uses(&nested.var)).then_some(guard);
    let mut removed = common_guards(&found.body, &invariant)?;
    removed.retain(|guard| {
        guard.uses(&found.var)
            && excess_of(guard).is_some_and(|excess| kept.restrict(&found.var, &excess))
    });
    if removed.is_empty() {
        return None;
    }
    let body = found
        .body
        .rewrite_exprs(|expr| removed.contains(expr).then(|| Expr::bool(true)));
    let shorter = kept.applied_to(found, body, analyzer);
    let needs_literal = matches!(found.kind, LoopKind::Unrolled | LoopKind::Vectorized)
        && found.extent.as_int().is_some();
    (!needs_literal || shorter.extent.as_int().is_some())
        .then(|| simplify_in(&stmt.with_kind(StmtKind::For(shorter)), analyzer))
}

/// `edge` without the tiles that lie wholly outside, as most of a strip's do when a call has one row.
fn without_idle(mut edge: Iterations, found: &Loop, analyzer: &Analyzer) -> Iterations {
    // A guard that only gets harder to meet as a loop goes on holds at its start, if anywhere.
    let at_start = |guard: Expr, nested: &Loop| {
        if !guard.uses(&nested.var) {
            return Some(guard);
        }
        let (moving, _) = excess_of(&guard)?.partition(|atom| atom.uses(&nested.var));
        let rises = matches!(&moving.terms[..], [(atom, 1..)] if atom.as_var().is_some());
        rises.then(|| analyzer.simplify(&guard.substitute(&nested.var, &nested.min)))
    };
    // A loop that counts its own tiles has no idle one, and a literal edge has its guards decided.
    if found.extent.as_int().is_none() || edge.start.as_int().is_some() {
        return edge;
    }
    for guard in common_guards(&found.body, &at_start).unwrap_or_default() {
        if let Some(excess) = excess_of(&guard) {
            edge.restrict(&found.var, &excess);
        }
    }
    edge
}

/// `for k: (if k == 0: first); rest` as `first; for k: rest`.
fn first_iteration_hoisted(stmt: &Stmt, analyzer: &mut Analyzer) -> Option<Stmt> {
    let found = stmt
        .as_loop()
        .filter(|found| matches!(found.kind, LoopKind::Serial | LoopKind::Unrolled))?;
    let (head, rest) = found.body.as_slice().split_first()?;
    let StmtKind::If {
        condition,
        then,
        otherwise: None,
    } = head.kind()
    else {
        return None;
    };
    if !condition.is_pure() || condition.may_trap() || !condition.uses(&found.var) {
        return None;
    }
    analyzer.bind_range(&found.var, &found.range());
    let later = found.var.expr().gt(&found.min);
    if !analyzer.with_assumption(&later, |analyzer| analyzer.can_prove(&!condition.clone())) {
        return None;
    }
    let runs = found.extent.clone().gt(0).and(condition);
    let first = Stmt::guarded(runs, then.clone(), head.span()).substitute(&found.var, &found.min);
    let remainder = stmt.with_kind(StmtKind::For(Loop {
        body: Stmt::seq(rest.iter().cloned()),
        ..found.clone()
    }));
    Some(Stmt::seq([simplify_in(&first, analyzer), remainder]))
}

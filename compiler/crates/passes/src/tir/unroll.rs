use super::scoped::{ScopedMutator, entry_facts, jumps_out, stmt_children};
use super::simplify::simplify_in;
use crate::Context;
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{Expr, Loop, LoopKind, Mutator, PrimFunc, Stmt, StmtKind, Substitution};
use tirlab_source::{Diagnostic, Result, limits};

/// Asks that serial loops inside be unrolled while they make at most this many statements.
const AUTO_UNROLL: &str = "pragma_auto_unroll_max_step";

/// Replaces each unrolled loop with a copy of its body for each iteration, innermost first.
///
/// A loop that is too long, or whose extent is not a literal, becomes serial, with a warning.
pub(super) fn unroll_loops(kernel: &PrimFunc, context: &Context) -> Result<Stmt> {
    Ok(Unroller {
        context,
        auto_steps: 0,
    }
    .stmt(&kernel.body, &mut entry_facts(kernel)))
}

struct Unroller<'a> {
    context: &'a Context<'a>,
    auto_steps: i64,
}

impl ScopedMutator for Unroller<'_> {
    fn expr(&mut self, expr: &Expr, _: &mut Analyzer) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        let outer_steps = self.auto_steps;
        let requested = match stmt.kind() {
            StmtKind::For(found) => found
                .annotations
                .get(AUTO_UNROLL)
                .and_then(|steps| steps.as_int()),
            StmtKind::Attr { key, value, .. } if &**key == AUTO_UNROLL => value.as_int(),
            _ => None,
        };
        self.auto_steps = requested.unwrap_or(outer_steps);
        let stmt = stmt_children(self, stmt, analyzer);
        let unrolled = stmt
            .as_loop()
            .and_then(|found| self.unroll(&stmt, found, analyzer));
        self.auto_steps = outer_steps;
        unrolled.unwrap_or(stmt)
    }
}

impl Unroller<'_> {
    fn unroll(&self, stmt: &Stmt, found: &Loop, analyzer: &mut Analyzer) -> Option<Stmt> {
        let is_automatic = match found.kind {
            LoopKind::Unrolled => false,
            LoopKind::Serial if self.auto_steps > 0 => true,
            _ => return None,
        };
        let obstacle = unroll_obstacle(found);
        if is_automatic {
            let is_innermost = !found.body.any(&mut |inner| inner.as_loop().is_some());
            if obstacle.is_some() || !is_innermost || steps(found)? > self.auto_steps {
                return None;
            }
        } else if let Some(obstacle) = obstacle {
            return Some(stays_rolled(stmt, found, &obstacle, self.context));
        }
        Some(Stmt::seq(
            iterations(found).map(|body| simplify_in(&body, analyzer)),
        ))
    }
}

/// The statements that unrolling would make.
fn steps(found: &Loop) -> Option<i64> {
    Some(found.extent.as_int()?.saturating_mul(weight(&found.body)))
}

/// Why the loop cannot be written out, if there is a reason.
pub(crate) fn unroll_obstacle(found: &Loop) -> Option<String> {
    let limit = limits::UNROLLED_STATEMENTS;
    Some(match steps(found) {
        None => format!("its extent `{}` is not a constant", found.extent),
        Some(steps) if steps > limit as i64 => {
            format!("it would make {steps} statements, and the limit is {limit}")
        }
        _ if jumps_out(&found.body) => "it has a `break` or a `continue`".to_owned(),
        _ if !found.min.is_pure() => "its start is read from memory".to_owned(),
        _ => return None,
    })
}

/// Warns of the obstacle, and gives the loop as a serial one.
pub(crate) fn stays_rolled(stmt: &Stmt, found: &Loop, obstacle: &str, context: &Context) -> Stmt {
    let message = format!(
        "the loop over `{}` stays rolled: {obstacle}",
        found.var.name()
    );
    context.diagnose(Diagnostic::warning(stmt.span(), message));
    stmt.with_kind(StmtKind::For(Loop {
        kind: LoopKind::Serial,
        ..found.clone()
    }))
}

/// A copy of the body for each iteration of a loop that has no obstacle.
pub(crate) fn iterations(found: &Loop) -> impl Iterator<Item = Stmt> {
    (0..found.extent.as_int().unwrap_or(0)).map(|step| {
        let mut copy = Substitution::renewing();
        copy.set_var(&found.var, &found.min + step);
        copy.stmt(&found.body)
    })
}

/// The statements in `body`, with a very large expression counted as several, and a vector that has no registers
/// counted lane by lane.
pub(crate) fn weight(body: &Stmt) -> i64 {
    const NODES_PER_STATEMENT: usize = 256;
    let mut count = 0;
    body.walk(&mut |stmt| {
        count += match stmt.as_store() {
            Some((_, _, value)) if value.dtype().bits != 32 => usize::from(value.dtype().lanes),
            _ => usize::from(!matches!(stmt.kind(), StmtKind::Seq(_))),
        };
        stmt.for_each_expr(|expr| count += expr.size() / NODES_PER_STATEMENT);
    });
    count.max(1) as i64
}

//! `VectorizeLoop`: each statement becomes a vector operation, or else a serial loop of its own.

use tirlab_arith::Analyzer;
use tirlab_ir::Module;
use tirlab_ir::tir::{Expr, Intrinsic, Loop, LoopKind, Mutator, Stmt, StmtKind, Substitution, Var};
use tirlab_source::Result;

use crate::Context;
use crate::arguments::Arguments;
use crate::pass::map_kernels;
use crate::tir::{ScopedMutator, Widener, entry_facts, has_aliases, lane_obstacle, stmt_children};

/// The widest vector type that TVM's back ends are known to take. A longer loop stays serial.
const MAX_LANES: i64 = 4096;

pub(super) fn vectorize_loops(
    module: &Module,
    arguments: &Arguments,
    context: &Context,
) -> Result<Module> {
    let is_enabled = arguments.flag("enable_vectorize");
    map_kernels(module, context, |kernel| {
        let mut vectorizer = Vectorizer {
            context,
            is_enabled,
            has_aliases: has_aliases(kernel),
        };
        Ok(vectorizer.stmt(&kernel.body, &mut entry_facts(kernel)))
    })
}

struct Vectorizer<'a> {
    context: &'a Context<'a>,
    is_enabled: bool,
    has_aliases: bool,
}

impl ScopedMutator for Vectorizer<'_> {
    fn expr(&mut self, expr: &Expr, _: &mut Analyzer) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        let stmt = stmt_children(self, stmt, analyzer);
        let Some(found) = stmt
            .as_loop()
            .filter(|found| found.kind == LoopKind::Vectorized)
        else {
            return stmt;
        };
        let serial = |body: &Stmt| {
            let serial = Loop {
                kind: LoopKind::Serial,
                body: body.clone(),
                ..found.clone()
            };
            Substitution::renewing().stmt(&stmt.with_kind(StmtKind::For(serial)))
        };
        if !self.is_enabled {
            return serial(&found.body);
        }
        let obstacle = match found.extent.as_int() {
            Some(1) => return found.body.substitute(&found.var, &found.min),
            Some(lanes @ 2..=MAX_LANES) => {
                lane_obstacle(found, lanes as u16, self.has_aliases, analyzer)
            }
            _ => Some(format!(
                "its extent must be a constant of at most {MAX_LANES}"
            )),
        };
        if let Some(obstacle) = obstacle {
            let text = format!("`{}` not vectorized: {obstacle}", found.var.name());
            self.context.remark(None, stmt.span(), text);
            return serial(&found.body);
        }
        distribute(
            &found.body,
            &|expr| expr.uses(&found.var) || !expr.is_pure(),
            &mut |part| widened(part, found, analyzer).unwrap_or_else(|| serial(part)),
        )
    }
}

/// `None` if the lanes would have to branch apart, as TVM decides it.
fn widened(stmt: &Stmt, lane_loop: &Loop, analyzer: &mut Analyzer) -> Option<Stmt> {
    let lane: &Var = &lane_loop.var;
    let branches = stmt.any_expr(&mut |expr| {
        matches!(expr.as_intrinsic(), Some((Intrinsic::IfThenElse, [condition, ..])) if condition.uses(lane))
    });
    let lanes = u16::try_from(lane_loop.extent.as_int()?).ok()?;
    let (vector, assumed) = Widener::new(lane_loop, lanes).widen(stmt, analyzer).ok()?;
    if branches || !assumed.is_int(1) {
        None
    } else {
        Some(vector)
    }
}

/// Moves a loop whose iterations are independent in past the sequences, loops and conditions of its body that do not
/// vary with it. `part` puts it round each of the statements that are left.
pub(super) fn distribute(
    body: &Stmt,
    varies: &impl Fn(&Expr) -> bool,
    part: &mut impl FnMut(&Stmt) -> Stmt,
) -> Stmt {
    let defines = |stmt: &Stmt| {
        matches!(
            stmt.kind(),
            StmtKind::Bind { .. } | StmtKind::Allocate { .. } | StmtKind::Declare(_)
        )
    };
    let kind = match body.kind() {
        StmtKind::Seq(items) => {
            // What follows a definition needs it, and stays with it.
            let (free, bound) =
                items.split_at(items.iter().position(defines).unwrap_or(items.len()));
            let mut parts: Vec<Stmt> = free
                .iter()
                .map(|item| distribute(item, varies, part))
                .collect();
            if !bound.is_empty() {
                parts.push(part(&Stmt::seq(bound.iter().cloned())));
            }
            return Stmt::seq(parts);
        }
        StmtKind::For(inner)
            if !varies(&inner.min)
                && !varies(&inner.extent)
                && !crate::tir::jumps_out(&inner.body) =>
        {
            StmtKind::For(Loop {
                body: distribute(&inner.body, varies, part),
                ..inner.clone()
            })
        }
        StmtKind::If {
            condition,
            then,
            otherwise,
        } if !varies(condition) => StmtKind::If {
            condition: condition.clone(),
            then: distribute(then, varies, part),
            otherwise: otherwise
                .as_ref()
                .map(|otherwise| distribute(otherwise, varies, part)),
        },
        _ => return part(body),
    };
    body.with_kind(kind)
}

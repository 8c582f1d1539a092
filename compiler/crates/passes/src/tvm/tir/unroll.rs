//! `UnrollLoop`, with TVM's rule for the loops that are unrolled without being marked.

use tirlab_ir::Module;
use tirlab_ir::tir::{Expr, Loop, LoopKind, Mutator, Stmt, StmtKind, mutate_stmt_children};
use tirlab_source::Result;

use crate::Context;
use crate::arguments::Arguments;
use crate::pass::map_kernels;
use crate::tir::{iterations, stays_rolled, unroll_obstacle};

const MAX_STEP: &str = "tirx.UnrollLoop.auto_max_step";
const MAX_DEPTH: &str = "tirx.UnrollLoop.auto_max_depth";
const MAX_EXTENT: &str = "tirx.UnrollLoop.auto_max_extent";
const EXPLICIT: &str = "tirx.UnrollLoop.explicit_unroll";
pub(super) const SETTINGS: &[&str] = &[MAX_STEP, MAX_DEPTH, MAX_EXTENT, EXPLICIT];

/// TVM's default for how many unrolled loops may lie inside one that is unrolled unasked.
const DEFAULT_MAX_DEPTH: i64 = 8;

pub(super) fn unroll_loops(
    module: &Module,
    arguments: &Arguments,
    context: &Context,
) -> Result<Module> {
    let rule = Rule {
        max_step: arguments.setting(MAX_STEP).unwrap_or(0),
        max_depth: arguments.setting(MAX_DEPTH).unwrap_or(DEFAULT_MAX_DEPTH),
        max_extent: arguments.setting(MAX_EXTENT).unwrap_or(0),
        is_explicit: arguments.setting(EXPLICIT) != Some(0),
    };
    map_kernels(module, context, |kernel| {
        Ok(Unroller {
            context,
            rule,
            seen: Size::default(),
        }
        .stmt(&kernel.body))
    })
}

#[derive(Clone, Copy)]
struct Rule {
    max_step: i64,
    max_depth: i64,
    max_extent: i64,
    /// Whether a chosen loop is written out, or only marked.
    is_explicit: bool,
}

/// What some code comes to once it is unrolled.
#[derive(Clone, Copy, Default)]
struct Size {
    steps: i64,
    unrolled_depth: i64,
    has_rolled_loop: bool,
}

struct Unroller<'a> {
    context: &'a Context<'a>,
    rule: Rule,
    /// Of the statements so far in the innermost loop.
    seen: Size,
}

impl Mutator for Unroller<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let outer_rule = self.rule;
        let result = match stmt.kind() {
            StmtKind::Attr {
                key, value, body, ..
            } if let Some(value) = value.as_int() => match &**key {
                "pragma_auto_unroll_max_step" => {
                    self.rule.max_step = value;
                    self.stmt(body)
                }
                "pragma_unroll_explicit" => {
                    self.rule.is_explicit = value != 0;
                    self.stmt(body)
                }
                _ => mutate_stmt_children(self, stmt),
            },
            StmtKind::For(_) => {
                let before = std::mem::take(&mut self.seen);
                let stmt = mutate_stmt_children(self, stmt);
                let unrolled = stmt.as_loop().and_then(|found| self.unroll(&stmt, found));
                self.seen.steps = self.seen.steps.saturating_add(before.steps);
                self.seen.unrolled_depth = self.seen.unrolled_depth.max(before.unrolled_depth);
                self.seen.has_rolled_loop |= before.has_rolled_loop;
                unrolled.unwrap_or(stmt)
            }
            StmtKind::Store { .. } | StmtKind::Evaluate(_) => {
                self.seen.steps = self.seen.steps.saturating_add(1);
                stmt.clone()
            }
            _ => mutate_stmt_children(self, stmt),
        };
        self.rule = outer_rule;
        result
    }
}

impl Unroller<'_> {
    fn unroll(&mut self, stmt: &Stmt, found: &Loop) -> Option<Stmt> {
        let (rule, body) = (self.rule, self.seen);
        let extent = found.extent.as_int();
        let is_small = extent.is_some_and(|extent| {
            extent.saturating_mul(body.steps) <= rule.max_step || extent <= rule.max_extent
        });
        let is_chosen = match found.kind {
            LoopKind::Unrolled => true,
            LoopKind::Serial => {
                is_small && !body.has_rolled_loop && body.unrolled_depth <= rule.max_depth
            }
            _ => false,
        };
        let obstacle = if is_chosen {
            unroll_obstacle(found)
        } else {
            None
        };
        if !is_chosen || obstacle.is_some() {
            self.seen.has_rolled_loop = true;
            return match obstacle {
                Some(obstacle) if found.kind == LoopKind::Unrolled => {
                    Some(stays_rolled(stmt, found, &obstacle, self.context))
                }
                _ => None,
            };
        }
        self.seen.steps = body.steps.saturating_mul(extent?);
        self.seen.unrolled_depth += 1;
        if rule.is_explicit {
            return Some(Stmt::seq(iterations(found)));
        }
        if found.kind == LoopKind::Unrolled {
            return None;
        }
        Some(stmt.with_kind(StmtKind::For(Loop {
            kind: LoopKind::Unrolled,
            ..found.clone()
        })))
    }
}

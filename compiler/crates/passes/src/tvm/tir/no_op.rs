//! `RemoveNoOp`. Unlike tirlab's own, it keeps unused definitions, and drops a load whose value is not used.

use tirlab_arith::Analyzer;
use tirlab_ir::tir::{Callee, Expr, ExprKind, Intrinsic, PrimFunc, Stmt, StmtKind};

use crate::tir::{ScopedMutator, entry_facts, stmt_children};

pub(super) fn without_no_ops(kernel: &PrimFunc, body: &Stmt) -> Stmt {
    Remover.stmt(body, &mut entry_facts(kernel))
}

struct Remover;

impl ScopedMutator for Remover {
    fn expr(&mut self, expr: &Expr, _: &mut Analyzer) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        let stmt = stmt_children(self, stmt, analyzer);
        let is_idle = match stmt.kind() {
            StmtKind::For(found) => {
                found.body.is_nop() || analyzer.can_prove(&found.extent.clone().le(0))
            }
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => match otherwise {
                Some(otherwise) if !otherwise.is_nop() && then.is_nop() => {
                    return Stmt::guarded(!condition.clone(), otherwise.clone(), stmt.span());
                }
                Some(otherwise) if otherwise.is_nop() && !then.is_nop() => {
                    return Stmt::guarded(condition.clone(), then.clone(), stmt.span());
                }
                _ => then.is_nop(),
            },
            StmtKind::Attr { body, .. } => body.is_nop(),
            StmtKind::Evaluate(_) => true,
            StmtKind::Store {
                buffer,
                indices,
                value,
                ..
            } => value.as_load() == Some((buffer, &indices[..])),
            _ => false,
        };
        let mut has_effect = false;
        stmt.for_each_expr(|expr| has_effect |= expr.any(&mut is_effect));
        if is_idle && !has_effect {
            Stmt::nop()
        } else {
            stmt
        }
    }
}

fn is_effect(expr: &Expr) -> bool {
    match expr.kind() {
        ExprKind::Call {
            callee: Callee::Intrinsic(intrinsic),
            ..
        } => {
            matches!(intrinsic, Intrinsic::Assume | Intrinsic::CheckedIndex)
        }
        kind => matches!(kind, ExprKind::Call { .. }),
    }
}

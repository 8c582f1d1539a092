//! `HoistIfThenElse`.

use tirlab_ir::Module;
use tirlab_ir::tir::{Expr, Loop, LoopKind, Mutator, Stmt, StmtKind, Substitution, Var};
use tirlab_source::{Result, limits};

use super::no_op::without_no_ops;
use crate::Context;
use crate::arguments::Arguments;
use crate::pass::map_kernels;
use crate::tir::weight;

/// A condition that depends on a thread's index stays where it is, as in TVM.
pub(super) fn hoist_conditions(
    module: &Module,
    _: &Arguments,
    context: &Context,
) -> Result<Module> {
    map_kernels(module, context, |kernel| {
        let mut threads = Vec::new();
        kernel.body.walk(&mut |stmt| {
            if let Some(Loop {
                var,
                kind: LoopKind::Thread(_),
                ..
            }) = stmt.as_loop()
            {
                threads.push(var.clone());
            }
        });
        let hoisted = kernel.body.rewrite(|stmt| unswitch(stmt, &threads));
        Ok(without_no_ops(kernel, &hoisted))
    })
}

/// Turns `for: if c: a else: b` into `if c: (for: a) else: (for: b)`, for each such condition in turn.
fn unswitch(stmt: &Stmt, threads: &[Var]) -> Option<Stmt> {
    let found = stmt
        .as_loop()
        .filter(|found| !matches!(found.kind, LoopKind::Thread(_)))?;
    let is_invariant = |condition: &Expr| {
        let varies =
            condition.uses(&found.var) || threads.iter().any(|thread| condition.uses(thread));
        condition.is_pure() && !condition.may_trap() && !varies
    };
    let condition = first_condition(&found.body, &is_invariant)?;
    // Each condition may double the loop.
    if weight(stmt) > limits::UNROLLED_STATEMENTS as i64 / (1 << conditions(&found.body).min(16)) {
        return None;
    }
    let [then, otherwise] = [true, false].map(|holds| {
        let body = decided(&found.body, condition, holds);
        if body.is_nop() {
            return body;
        }
        let copy = Substitution::renewing().stmt(&stmt.with_kind(StmtKind::For(Loop {
            body,
            ..found.clone()
        })));
        unswitch(&copy, threads).unwrap_or(copy)
    });
    Some(stmt.with_kind(StmtKind::If {
        condition: condition.clone(),
        then,
        otherwise: Some(otherwise),
    }))
}

/// The outermost condition that passes `test`, in a tree of nothing but conditions.
fn first_condition<'a>(stmt: &'a Stmt, test: &impl Fn(&Expr) -> bool) -> Option<&'a Expr> {
    let StmtKind::If {
        condition,
        then,
        otherwise,
    } = stmt.kind()
    else {
        return None;
    };
    if test(condition) {
        return Some(condition);
    }
    first_condition(then, test).or_else(|| first_condition(otherwise.as_ref()?, test))
}

fn conditions(stmt: &Stmt) -> u32 {
    match stmt.kind() {
        StmtKind::If {
            then, otherwise, ..
        } => 1 + conditions(then) + otherwise.as_ref().map_or(0, conditions),
        _ => 0,
    }
}

/// `body` when it is known whether `known` holds.
fn decided(body: &Stmt, known: &Expr, holds: bool) -> Stmt {
    body.rewrite(|stmt| match stmt.kind() {
        StmtKind::If {
            condition, then, ..
        } if condition == known && holds => Some(then.clone()),
        StmtKind::If {
            condition,
            otherwise,
            ..
        } if condition == known => Some(otherwise.clone().unwrap_or_else(Stmt::nop)),
        _ => None,
    })
}

//! Read-only traversals.

use super::{Buffer, Callee, Expr, ExprKind, Intrinsic, Stmt, StmtKind, Var};

impl Expr {
    /// Visits this expression and every one inside it, parents first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        visit(self);
        self.kind().for_each_child(|child| child.walk(visit));
    }

    /// Whether `test` holds for this expression or any inside it.
    pub fn any(&self, test: &mut impl FnMut(&Expr) -> bool) -> bool {
        let mut found = test(self);
        self.kind()
            .for_each_child(|child| found = found || child.any(test));
        found
    }

    /// Whether `var` occurs in it.
    pub fn uses(&self, var: &Var) -> bool {
        self.any(&mut |expr| expr.as_var() == Some(var))
    }

    /// The variables used, each once, in order of appearance.
    pub fn vars(&self) -> Vec<Var> {
        let mut vars = Vec::new();
        self.collect_vars(&mut vars);
        vars
    }

    /// Adds to `vars` those of its variables that are not yet there.
    pub fn collect_vars(&self, vars: &mut Vec<Var>) {
        self.walk(&mut |expr| match expr.as_var() {
            Some(var) if !vars.contains(var) => vars.push(var.clone()),
            _ => {}
        });
    }

    /// Whether the value depends on variables alone: no load, and no call that could have an effect.
    /// It may still trap, by dividing by zero or in a checked index.
    pub fn is_pure(&self) -> bool {
        !self.any(&mut |expr| match expr.kind() {
            ExprKind::Load { .. } => true,
            ExprKind::Call { callee, .. } => !matches!(callee, Callee::Intrinsic(_)),
            _ => false,
        })
    }

    /// Whether computing it could trap, given that its loads are in bounds.
    pub fn may_trap(&self) -> bool {
        self.any(&mut |expr| match expr.kind() {
            ExprKind::Binary(op, _, divisor) if op.is_division() && !divisor.dtype().is_float() => {
                let divisor = if let ExprKind::Broadcast(lane) = divisor.kind() {
                    lane
                } else {
                    divisor
                };
                divisor.as_int().is_none_or(|value| value == 0)
            }
            ExprKind::Call {
                callee: Callee::Intrinsic(intrinsic),
                ..
            } => *intrinsic == Intrinsic::CheckedIndex,
            ExprKind::Call { .. } => true,
            _ => false,
        })
    }
}

impl Stmt {
    /// Visits the statements directly inside this one, in the order that they run.
    pub fn for_each_child<'a>(&'a self, mut visit: impl FnMut(&'a Stmt)) {
        match self.kind() {
            StmtKind::Seq(items) => items.iter().for_each(visit),
            StmtKind::For(found) => visit(&found.body),
            StmtKind::While { body, .. } | StmtKind::Attr { body, .. } => visit(body),
            StmtKind::If {
                then, otherwise, ..
            } => std::iter::once(then).chain(otherwise).for_each(visit),
            StmtKind::Block(block) => block.init.iter().chain([&block.body]).for_each(visit),
            _ => {}
        }
    }

    /// Visits the expressions that this statement itself computes, layouts of the buffers that it defines
    /// included. A block's declared reads and writes are not computed.
    pub fn for_each_expr<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        match self.kind() {
            StmtKind::Store {
                indices,
                value,
                predicate,
                ..
            } => {
                std::iter::once(value)
                    .chain(indices)
                    .chain(predicate)
                    .for_each(visit);
            }
            StmtKind::For(found) => [&found.min, &found.extent].into_iter().for_each(visit),
            StmtKind::While {
                condition: expr, ..
            }
            | StmtKind::If {
                condition: expr, ..
            }
            | StmtKind::Assert {
                condition: expr, ..
            }
            | StmtKind::Bind { value: expr, .. }
            | StmtKind::Attr { value: expr, .. }
            | StmtKind::Evaluate(expr)
            | StmtKind::Return(expr) => visit(expr),
            StmtKind::Allocate { buffer, .. } | StmtKind::Declare(buffer) => {
                buffer.layout_exprs().for_each(visit)
            }
            StmtKind::Block(block) => {
                let iters = block
                    .iters
                    .iter()
                    .flat_map(|iter| [&iter.value, &iter.domain.min, &iter.domain.extent]);
                let allocs = block.allocs.iter().flat_map(Buffer::layout_exprs);
                let matches = block.matches.iter().flat_map(|found| {
                    found
                        .source
                        .ranges
                        .iter()
                        .flat_map(|range| [&range.min, &range.extent])
                        .chain(found.buffer.layout_exprs())
                });
                block
                    .predicate
                    .iter()
                    .chain(iters)
                    .chain(allocs)
                    .chain(matches)
                    .for_each(visit);
            }
            StmtKind::Seq(_) | StmtKind::Break | StmtKind::Continue => {}
        }
    }

    /// Visits this statement and every one inside it, parents first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        visit(self);
        self.for_each_child(|child| child.walk(visit));
    }

    /// Visits every expression computed anywhere inside this statement, and every part of each.
    pub fn walk_exprs<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        self.walk(&mut |stmt| stmt.for_each_expr(|expr| expr.walk(visit)));
    }

    /// Whether `test` holds for this statement or any inside it.
    pub fn any(&self, test: &mut impl FnMut(&Stmt) -> bool) -> bool {
        let mut found = test(self);
        self.for_each_child(|child| found = found || child.any(test));
        found
    }

    /// Whether `test` holds for any expression, or part of one, computed inside this statement.
    pub fn any_expr(&self, test: &mut impl FnMut(&Expr) -> bool) -> bool {
        self.any(&mut |stmt| {
            let mut found = false;
            stmt.for_each_expr(|expr| found = found || expr.any(test));
            found
        })
    }

    /// Whether `var` occurs in it.
    pub fn uses(&self, var: &Var) -> bool {
        self.any_expr(&mut |expr| expr.as_var() == Some(var))
    }
}

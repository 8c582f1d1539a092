//! `CommonSubexprElim`: a repeated expression is bound just before its first use, in the innermost body that holds all.

use indexmap::IndexMap;
use tirlab_ir::Map;
use tirlab_ir::tir::{
    BinaryOp, Block, Expr, ExprKind, Mutator, PrimFunc, Stmt, StmtKind, Var, mutate_expr_children,
    mutate_stmt_children,
};
use tirlab_source::Result;

use crate::Context;

pub(super) fn eliminate_common_subexpressions(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    let mut census = Census::default();
    census.body(&kernel.body);
    let mut rewriter = Rewriter::default();
    for (number, (expr, statement)) in census.worth_binding().into_iter().enumerate() {
        let var = Var::new(format!("cse_v{}", number + 1), expr.dtype());
        let value = mutate_expr_children(&mut rewriter, expr);
        rewriter
            .bindings
            .entry(statement)
            .or_default()
            .push((var.clone(), value));
        rewriter.vars.insert(expr.clone(), var);
    }
    Ok(rewriter.stmt(&kernel.body))
}

/// Whether the statement's own expressions may stand for variables. A block's and a buffer's are left as they are.
fn is_rewritten(stmt: &Stmt) -> bool {
    !matches!(
        stmt.kind(),
        StmtKind::Block(_) | StmtKind::Allocate { .. } | StmtKind::Declare(_)
    )
}

struct Occurrences<'a> {
    count: usize,
    /// The statements around the first, by their numbers, as far in as their bodies hold all the others too.
    path: Vec<Place<'a>>,
    /// Whether the first is computed whenever the last statement of `path` runs.
    is_certain: bool,
}

/// A statement, and the body that it stands in, each numbered in the order of the text.
#[derive(Clone, Copy)]
struct Place<'a> {
    body: usize,
    statement: usize,
    block: Option<&'a Block>,
}

impl Occurrences<'_> {
    fn is_movable(&self, expr: &Expr) -> bool {
        // What a block's init and body share would be bound before the block, where its variables have no value.
        let block = self.path.last().and_then(|place| place.block);
        let needs_block = block.is_some_and(|block| {
            let layouts = block
                .matches
                .iter()
                .flat_map(|matched| matched.buffer.layout_exprs());
            let mut own = block
                .iters
                .iter()
                .map(|iter| &iter.var)
                .chain(layouts.filter_map(Expr::as_var));
            own.any(|var| expr.uses(var))
        });
        // A division may not be moved to where it could trap and did not before.
        !needs_block && (self.is_certain || !expr.may_trap())
    }
}

#[derive(Default)]
struct Census<'a> {
    found: IndexMap<&'a Expr, Occurrences<'a>, rustc_hash::FxBuildHasher>,
    path: Vec<Place<'a>>,
    bodies: usize,
    statements: usize,
}

impl<'a> Census<'a> {
    fn body(&mut self, body: &'a Stmt) {
        self.bodies += 1;
        let number = self.bodies;
        for stmt in body.as_slice() {
            self.statements += 1;
            self.path.push(Place {
                body: number,
                statement: self.statements,
                block: stmt.as_block(),
            });
            if is_rewritten(stmt) {
                stmt.for_each_expr(|expr| _ = self.expr(expr, true));
            }
            stmt.for_each_child(|inner| self.body(inner));
            self.path.pop();
        }
    }

    /// Counts the parts of `expr`, and says whether it is made of arithmetic alone.
    fn expr(&mut self, expr: &'a Expr, is_certain: bool) -> bool {
        use BinaryOp::*;
        if let ExprKind::Let { value, .. } = expr.kind() {
            self.expr(value, is_certain);
            return false;
        }
        let is_lazy = matches!(
            expr.kind(),
            ExprKind::Select(..) | ExprKind::Call { .. } | ExprKind::Binary(And | Or, ..)
        );
        let mut is_arithmetic = match expr.kind() {
            // TVM writes these as calls.
            ExprKind::Binary(BitAnd | BitOr | BitXor | Shl | Shr, ..) => false,
            kind => !matches!(kind, ExprKind::Load { .. } | ExprKind::Call { .. }),
        };
        expr.kind()
            .for_each_child(|child| is_arithmetic &= self.expr(child, is_certain && !is_lazy));
        let is_operation = matches!(
            expr.kind(),
            ExprKind::Binary(..) | ExprKind::Cast(_) | ExprKind::Select(..)
        );
        if is_arithmetic && is_operation && !expr.dtype().is_bool() {
            self.record(expr, is_certain);
        }
        is_arithmetic
    }

    fn record(&mut self, expr: &'a Expr, is_certain: bool) {
        let first = || Occurrences {
            count: 0,
            path: self.path.clone(),
            is_certain,
        };
        let found = self.found.entry(expr).or_insert_with(first);
        let shared = found
            .path
            .iter()
            .zip(&self.path)
            .take_while(|(a, b)| a.body == b.body)
            .count();
        found.is_certain &= shared == found.path.len();
        found.path.truncate(shared);
        found.count += 1;
    }

    /// The expressions that still repeat once those around them are bound, parts first, each with its statement.
    fn worth_binding(&self) -> Vec<(&'a Expr, usize)> {
        let (mut saved, mut depths) = (
            Map::<&Expr, usize>::default(),
            Map::<&Expr, usize>::default(),
        );
        for (expr, found) in &self.found {
            let mut depth = 1;
            expr.kind().for_each_child(|child| {
                depth = depth.max(depths.get(child).map_or(0, |inner| inner + 1));
                if found.is_movable(expr) {
                    *saved.entry(child).or_default() += found.count - 1;
                }
            });
            depths.insert(expr, depth);
        }
        let mut chosen = Vec::new();
        for (expr, found) in &self.found {
            let left = found
                .count
                .saturating_sub(saved.get(expr).copied().unwrap_or(0));
            if left > 1 && found.is_movable(expr) {
                chosen.extend(found.path.last().map(|place| (*expr, place.statement)));
            }
        }
        chosen.sort_by_key(|(expr, _)| depths[expr]);
        chosen
    }
}

#[derive(Default)]
struct Rewriter {
    vars: Map<Expr, Var>,
    /// What is bound before each statement, by its number.
    bindings: Map<usize, Vec<(Var, Expr)>>,
    statements: usize,
    is_paused: bool,
}

impl Mutator for Rewriter {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match (self.vars.get(expr), expr.kind()) {
            _ if self.is_paused => expr.clone(),
            (Some(var), _) => var.expr(),
            (_, ExprKind::Let { var, value, body }) => {
                let replaced = self.expr(value);
                if replaced.same(value) {
                    expr.clone()
                } else {
                    Expr::let_in(var.clone(), replaced, body.clone())
                }
            }
            _ => mutate_expr_children(self, expr),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        if matches!(stmt.kind(), StmtKind::Seq(_)) {
            return mutate_stmt_children(self, stmt);
        }
        self.statements += 1;
        let bindings = self.bindings.remove(&self.statements);
        let was_paused = std::mem::replace(&mut self.is_paused, !is_rewritten(stmt));
        let rewritten = mutate_stmt_children(self, stmt);
        self.is_paused = was_paused;
        let Some(bindings) = bindings else {
            return rewritten;
        };
        let bindings = bindings
            .into_iter()
            .map(|(var, value)| Stmt::bind(var, value, stmt.span()));
        Stmt::seq(bindings.chain([rewritten]))
    }
}

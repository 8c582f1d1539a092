//! A rewriting traversal that knows, at each point, the ranges of the loops and the conditions around it.

use tirlab_arith::Analyzer;
use tirlab_ir::DType;
use tirlab_ir::tir::{
    BinaryOp, Block, Buffer, Callee, Expr, ExprKind, Intrinsic, Loop, Mutator, Param, PrimFunc,
    Stmt, StmtKind, mutate_expr_children, mutate_stmt_children,
};
use tirlab_source::Span;

/// Like [`Mutator`], with an analyzer that holds the facts in force.
pub(crate) trait ScopedMutator: Sized {
    fn expr(&mut self, expr: &Expr, analyzer: &mut Analyzer) -> Expr {
        expr_children(self, expr, analyzer)
    }

    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        stmt_children(self, stmt, analyzer)
    }

    fn define_buffer(&mut self, buffer: &Buffer, _owns_data: bool) -> Buffer {
        buffer.clone()
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        buffer.clone()
    }
}

struct Adapter<'a, M>(&'a mut M, &'a mut Analyzer);

impl<M: ScopedMutator> Mutator for Adapter<'_, M> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        self.0.expr(expr, self.1)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        self.0.stmt(stmt, self.1)
    }

    fn define_buffer(&mut self, buffer: &Buffer, owns_data: bool) -> Buffer {
        self.0.define_buffer(buffer, owns_data)
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.0.buffer(buffer)
    }
}

/// What is known on entry to `kernel`: no dimension of an argument is negative.
pub(crate) fn entry_facts(kernel: &PrimFunc) -> Analyzer {
    let mut analyzer = Analyzer::new();
    for size in kernel
        .buffers()
        .flat_map(|buffer| &buffer.shape)
        .filter_map(Expr::as_var)
    {
        analyzer.assume_nonnegative(size);
    }
    // Sizes are int64. A narrower scalar is data, and may overflow.
    let symbols = kernel.symbols();
    for param in &kernel.params {
        if let Param::Scalar(var) = param
            && var.dtype() != DType::I64
            && !symbols.contains(var)
        {
            analyzer.bind_unknown(var);
        }
    }
    analyzer
}

pub(super) fn expr_children(
    mutator: &mut impl ScopedMutator,
    expr: &Expr,
    analyzer: &mut Analyzer,
) -> Expr {
    match expr.kind() {
        ExprKind::Call {
            callee: Callee::Intrinsic(Intrinsic::IfThenElse),
            args,
        } if args.len() == 3 => {
            let condition = mutator.expr(&args[0], analyzer);
            if let Some(value) = condition.as_int() {
                return mutator.expr(&args[if value == 0 { 2 } else { 1 }], analyzer);
            }
            let a =
                analyzer.with_assumption(&condition, |analyzer| mutator.expr(&args[1], analyzer));
            let b = analyzer.with_assumption(&!condition.clone(), |analyzer| {
                mutator.expr(&args[2], analyzer)
            });
            let same = condition.same(&args[0]) && a.same(&args[1]) && b.same(&args[2]);
            if same {
                expr.clone()
            } else {
                Expr::if_then_else(condition, a, b)
            }
        }
        ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) if !b.is_pure() => {
            let left = mutator.expr(a, analyzer);
            let undecided = if *op == BinaryOp::And {
                left.clone()
            } else {
                !left.clone()
            };
            let right = analyzer.with_assumption(&undecided, |analyzer| mutator.expr(b, analyzer));
            if left.same(a) && right.same(b) {
                expr.clone()
            } else {
                Expr::binary(*op, left, right)
            }
        }
        ExprKind::Let { var, value, body } => {
            let new_value = mutator.expr(value, analyzer);
            analyzer.bind_value(var, &new_value);
            let new_body = mutator.expr(body, analyzer);
            let same = new_value.same(value) && new_body.same(body);
            if same {
                expr.clone()
            } else {
                Expr::let_in(var.clone(), new_value, new_body)
            }
        }
        _ => mutate_expr_children(&mut Adapter(mutator, analyzer), expr),
    }
}

pub(crate) fn stmt_children(
    mutator: &mut impl ScopedMutator,
    stmt: &Stmt,
    analyzer: &mut Analyzer,
) -> Stmt {
    match stmt.kind() {
        StmtKind::For(old) => {
            let (min, extent) = (
                mutator.expr(&old.min, analyzer),
                mutator.expr(&old.extent, analyzer),
            );
            let mut new = Loop {
                min,
                extent,
                ..old.clone()
            };
            analyzer.bind_range(&new.var, &new.range());
            new.body = mutator.stmt(&old.body, analyzer);
            let same =
                new.min.same(&old.min) && new.extent.same(&old.extent) && new.body.same(&old.body);
            if same {
                stmt.clone()
            } else {
                stmt.with_kind(StmtKind::For(new))
            }
        }
        StmtKind::If {
            condition: old,
            then: old_then,
            otherwise: old_otherwise,
        } => {
            let condition = mutator.expr(old, analyzer);
            if let Some(value) = condition.as_int() {
                let taken = if value == 0 {
                    old_otherwise.as_ref()
                } else {
                    Some(old_then)
                };
                return taken.map_or_else(Stmt::nop, |taken| mutator.stmt(taken, analyzer));
            }
            let then =
                analyzer.with_assumption(&condition, |analyzer| mutator.stmt(old_then, analyzer));
            let otherwise = old_otherwise.as_ref().map(|branch| {
                analyzer.with_assumption(&!condition.clone(), |analyzer| {
                    mutator.stmt(branch, analyzer)
                })
            });
            let same = condition.same(old)
                && then.same(old_then)
                && otherwise
                    .iter()
                    .zip(old_otherwise)
                    .all(|(new, old)| new.same(old));
            if same {
                stmt.clone()
            } else {
                stmt.with_kind(StmtKind::If {
                    condition,
                    then,
                    otherwise,
                })
            }
        }
        StmtKind::Block(block) => {
            for iter in &block.iters {
                let value = mutator.expr(&iter.value, analyzer);
                analyzer.bind_value(&iter.var, &value);
            }
            let Some(predicate) = &block.predicate else {
                return mutate_stmt_children(&mut Adapter(mutator, analyzer), stmt);
            };
            // The predicate must not be rewritten while it is assumed.
            let predicate = mutator.expr(predicate, analyzer);
            let mut bare = block.clone();
            bare.predicate = None;
            let bare = stmt.with_kind(StmtKind::Block(bare));
            let new = analyzer.with_assumption(&predicate, |analyzer| {
                mutate_stmt_children(&mut Adapter(mutator, analyzer), &bare)
            });
            let same = new.same(&bare)
                && block
                    .predicate
                    .as_ref()
                    .is_some_and(|old| old.same(&predicate));
            match new.as_block() {
                Some(block) if !same => stmt.with_kind(StmtKind::Block(Block {
                    predicate: Some(predicate),
                    ..block.clone()
                })),
                _ => stmt.clone(),
            }
        }
        _ => {
            let new = mutate_stmt_children(&mut Adapter(mutator, analyzer), stmt);
            if let StmtKind::Bind { var, value } = new.kind() {
                analyzer.bind_value(var, value);
            }
            new
        }
    }
}

/// Whether `value` may stand wherever a variable bound to it is used.
pub(super) fn is_inlinable(value: &Expr) -> bool {
    // Without a cap, a chain of bindings that each use the last one twice would grow exponentially.
    const NODES: usize = 128;
    value.size() <= NODES && value.is_pure()
}

/// Whether every lane of `index` is provably within `0..extent`.
pub(super) fn proves_within(analyzer: &Analyzer, index: &Expr, extent: &Expr) -> bool {
    matches!(index.as_intrinsic(), Some((Intrinsic::CheckedIndex, [_, bound])) if bound == extent)
        || analyzer.can_prove_in_range(index, extent)
}

/// `index`, with a check at `span` unless it is provably within `0..extent`.
pub(super) fn checked_index(analyzer: &Analyzer, index: Expr, extent: &Expr, span: Span) -> Expr {
    if proves_within(analyzer, &index, extent) {
        return index;
    }
    let dtype = index
        .dtype()
        .promote(extent.dtype())
        .unwrap_or(index.dtype());
    Expr::intrinsic(
        Intrinsic::CheckedIndex,
        vec![index.cast(dtype), extent.clone().cast(dtype)],
    )
    .at(span)
}

/// Whether a `break` or `continue` in `body` belongs to the loop around `body`.
pub(crate) fn jumps_out(body: &Stmt) -> bool {
    match body.kind() {
        StmtKind::Break | StmtKind::Continue => true,
        StmtKind::For(_) | StmtKind::While { .. } => false,
        _ => {
            let mut found = false;
            body.for_each_child(|child| found = found || jumps_out(child));
            found
        }
    }
}

use super::scoped::{ScopedMutator, entry_facts, is_inlinable, jumps_out, stmt_children};
use crate::Context;
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{
    BinaryOp, Buffer, Expr, LoopKind, Mutator, PrimFunc, Stmt, StmtKind, Substitution,
};
use tirlab_source::Result;

/// Simplifies integer arithmetic from the ranges of loops and the conditions in force, takes the branches that
/// these decide, inlines bindings of indices, and removes loops of one iteration.
pub(crate) fn simplify(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    Ok(simplify_in(&kernel.body, &mut entry_facts(kernel)))
}

/// As [`simplify`], but a loop of one iteration stays, and a quotient is not compared where its dividend can be.
pub(crate) fn simplify_as_tvm(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    let mut simplifier = Simplifier {
        keeps_unit_loops: true,
        ..Simplifier::default()
    };
    let body = kernel.body.rewrite_exprs(without_quotient);
    Ok(simplifier.stmt(&body, &mut entry_facts(kernel)))
}

/// `x // c < k` as `x < c * k`.
fn without_quotient(comparison: &Expr) -> Option<Expr> {
    let (quotient, bound) = comparison.as_binary(BinaryOp::Lt)?;
    let (dividend, divisor) = quotient.as_binary(BinaryOp::FloorDiv)?;
    let divisor = divisor.as_int().filter(|divisor| *divisor > 0)?;
    let (limit, dtype) = (bound.as_int()?.checked_mul(divisor)?, dividend.dtype());
    let fits = dtype.is_signed() && dtype.wrap(limit) == limit;
    fits.then(|| dividend.clone().lt(Expr::int(limit, dtype)))
}

pub(crate) fn simplify_in(stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
    Simplifier::default().stmt(stmt, analyzer)
}

#[derive(Default)]
struct Simplifier {
    inlined: Substitution,
    keeps_unit_loops: bool,
}

impl ScopedMutator for Simplifier {
    fn expr(&mut self, expr: &Expr, analyzer: &mut Analyzer) -> Expr {
        analyzer.simplify(&self.inlined.expr(expr))
    }

    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        match stmt.kind() {
            StmtKind::For(found)
                if found.annotations.is_empty() && !matches!(found.kind, LoopKind::Thread(_)) =>
            {
                match self.expr(&found.extent, analyzer).as_int() {
                    Some(..=0) if found.min.is_pure() => return Stmt::nop(),
                    Some(1) if !self.keeps_unit_loops && !jumps_out(&found.body) => {
                        let only = Stmt::bind(found.var.clone(), found.min.clone(), stmt.span());
                        return Stmt::seq([
                            self.stmt(&only, analyzer),
                            self.stmt(&found.body, analyzer),
                        ]);
                    }
                    _ => {}
                }
            }
            StmtKind::Bind { var, value }
                if var.dtype().is_integer() && !var.dtype().is_vector() =>
            {
                let value = self.expr(value, analyzer);
                if is_inlinable(&value) && !value.may_trap() {
                    self.inlined.set_var(var, value);
                    return Stmt::nop();
                }
            }
            _ => {}
        }
        stmt_children(self, stmt, analyzer)
    }

    fn define_buffer(&mut self, buffer: &Buffer, owns_data: bool) -> Buffer {
        self.inlined.define_buffer(buffer, owns_data)
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.inlined.buffer(buffer)
    }
}

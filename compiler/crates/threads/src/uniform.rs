//! Moves barriers out of the conditions that only some threads pass, since a GPU needs all of them to arrive.

use tirlab_ir::DType;
use tirlab_ir::tir::{Barrier, Expr, Stmt, StmtKind, Var};
use tirlab_source::{Diagnostic, Result};

use crate::launch::Launch;
use crate::rewrite::{has_barrier, jumps_out, map_children};
use crate::varying::Varying;

impl Launch {
    /// The same launch, which must have no blocks, with every thread reaching each barrier that `must_move`.
    ///
    /// A condition around one is cut in two. `unsure` are further pointers whose memory counts as differing by thread.
    pub fn with_uniform_barriers(
        self,
        must_move: fn(Barrier) -> bool,
        unsure: Vec<Var>,
    ) -> Result<Launch> {
        let varying = Varying::of(&self.body, self.thread_vars().into_iter().chain(unsure));
        let body = Lifter { varying, must_move }.scope(&self.body, None)?;
        Ok(self.with_body(body))
    }
}

struct Lifter {
    varying: Varying,
    must_move: fn(Barrier) -> bool,
}

impl Lifter {
    /// `body` as all threads run it, when only those that pass `guard` are to have an effect.
    fn scope(&mut self, body: &Stmt, guard: Option<&Expr>) -> Result<Stmt> {
        let Some(guard) = guard else {
            return match body.kind() {
                StmtKind::Seq(_) => map_children(body, |item| self.scope(item, None)),
                _ if has_barrier(body, self.must_move) => self.around_barrier(body, None),
                _ => Ok(body.clone()),
            };
        };
        let (mut items, mut run) = (Vec::new(), Vec::new());
        let guarded = |run: Vec<Stmt>| {
            let run = Stmt::seq(run);
            (!run.is_nop()).then(|| Stmt::guarded(guard.clone(), run.clone(), run.span()))
        };
        for item in body.as_slice() {
            let unguarded = match item.kind() {
                StmtKind::Allocate { .. } | StmtKind::Declare(_) => item.clone(),
                StmtKind::Bind { var, value } => self.bind(item, var, value, guard),
                _ if has_barrier(item, self.must_move) => self.around_barrier(item, Some(guard))?,
                _ => {
                    run.push(item.clone());
                    continue;
                }
            };
            items.extend(guarded(std::mem::take(&mut run)));
            items.push(unguarded);
        }
        items.extend(guarded(run));
        Ok(Stmt::seq(items))
    }

    fn bind(&mut self, stmt: &Stmt, var: &Var, value: &Expr, guard: &Expr) -> Stmt {
        let is_harmless = value.is_pure() && !value.may_trap();
        if !is_harmless || self.varying.reaches(value) {
            self.varying.insert(var);
        }
        if is_harmless {
            return stmt.clone();
        }
        let value = Expr::if_then_else(guard.clone(), value.clone(), Expr::int(0, var.dtype()));
        Stmt::bind(var.clone(), value, stmt.span())
    }

    fn around_barrier(&mut self, stmt: &Stmt, guard: Option<&Expr>) -> Result<Stmt> {
        let parts_ways = self.varying.decides(stmt);
        match stmt.kind() {
            StmtKind::If {
                condition,
                then,
                otherwise,
            } if parts_ways || guard.is_some() => {
                let passes = guard.cloned().unwrap_or(Expr::bool(true));
                let taken = Var::new("taken", DType::BOOL);
                let decision =
                    Stmt::bind(taken.clone(), passes.clone().and(condition), stmt.span());
                let mut items = vec![decision, self.scope(then, Some(&taken.expr()))?];
                if let Some(otherwise) = otherwise {
                    items.push(self.scope(otherwise, Some(&passes.and(!taken.expr())))?);
                }
                Ok(Stmt::seq(items))
            }
            StmtKind::For(found)
                if parts_ways
                    || guard.is_some() && (!found.extent.is_pure() || jumps_out(&found.body)) =>
            {
                Err(stuck(stmt))
            }
            StmtKind::While { .. } if parts_ways || guard.is_some() => Err(stuck(stmt)),
            _ => map_children(stmt, |child| self.scope(child, guard)),
        }
    }
}

fn stuck(stmt: &Stmt) -> Diagnostic {
    let what = "a barrier in a loop that some threads may run more often than others";
    Diagnostic::unsupported(stmt.span(), what)
        .with_help("give the loop one extent for the whole block, and put a condition inside it")
}

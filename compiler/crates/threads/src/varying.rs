//! Finds what may differ from one thread to another.

use tirlab_ir::Set;
use tirlab_ir::tir::{Buffer, Expr, ExprKind, GpuOp, MemoryLevel, Stmt, StmtKind, Var};

use crate::rewrite::is_loop_with_jumps;

/// The variables and private buffers whose values depend on some given variables, in code without blocks.
pub struct Varying {
    /// A pointer here stands for what its memory holds.
    vars: Set<Var>,
    /// Views whose place depends on them.
    views: Set<Buffer>,
}

impl Varying {
    /// Follows `seeds` through `body`: into bindings, into private memory, and through the conditions around stores.
    /// A seed that is a pointer stands for what its memory holds.
    pub fn of(body: &Stmt, seeds: impl IntoIterator<Item = Var>) -> Varying {
        let mut varying = Varying {
            vars: seeds.into_iter().collect(),
            views: Set::default(),
        };
        loop {
            let known = varying.vars.len() + varying.views.len();
            varying.spread(body, false);
            if varying.vars.len() + varying.views.len() == known {
                return varying;
            }
        }
    }

    /// Also follows them through the memory that threads share, so that only what they cannot affect is left.
    pub fn through_memory(body: &Stmt, seeds: impl IntoIterator<Item = Var>) -> Varying {
        let mut seeds: Set<Var> = seeds.into_iter().collect();
        loop {
            let (varying, known) = (Varying::of(body, seeds.iter().cloned()), seeds.len());
            body.walk(&mut |stmt| {
                if let StmtKind::Store { buffer, .. } = stmt.kind()
                    && varying.decides(stmt)
                {
                    seeds.insert(buffer.data.clone());
                }
            });
            if seeds.len() == known {
                return varying;
            }
        }
    }

    /// Whether `var` varies, or for a pointer, what its memory holds.
    pub fn has(&self, var: &Var) -> bool {
        self.vars.contains(var)
    }

    pub(crate) fn insert(&mut self, var: &Var) {
        self.vars.insert(var.clone());
    }

    /// Whether the value of `expr` varies.
    pub fn reaches(&self, expr: &Expr) -> bool {
        let mut found = match (expr.kind(), expr.as_gpu_op()) {
            (_, Some(GpuOp::Invariant(_))) => return false,
            (_, Some(GpuOp::ActiveMask | GpuOp::AtomicAdd { .. })) => true,
            (ExprKind::Var(var), _) => self.has(var),
            (ExprKind::Load { buffer, .. }, _) => {
                self.has(&buffer.data) || self.views.contains(buffer)
            }
            _ => false,
        };
        expr.kind()
            .for_each_child(|child| found = found || self.reaches(child));
        found
    }

    /// Whether what `stmt` itself computes varies. For a branch or a loop, threads may then part ways in it.
    pub fn decides(&self, stmt: &Stmt) -> bool {
        let mut found = is_loop_with_jumps(stmt) && stmt.any_expr(&mut |part| self.reaches(part));
        stmt.for_each_expr(|expr| found = found || self.reaches(expr));
        found
    }

    fn spread(&mut self, stmt: &Stmt, is_divergent: bool) {
        let varies = self.decides(stmt);
        match stmt.kind() {
            StmtKind::Bind { var, .. } if varies => self.insert(var),
            StmtKind::For(found) if varies => self.insert(&found.var),
            StmtKind::Declare(view) if varies => _ = self.views.insert(view.clone()),
            StmtKind::Store { buffer, .. }
                if varies || is_divergent || self.views.contains(buffer) =>
            {
                self.store(buffer)
            }
            _ if varies || is_divergent => match stmt.as_gpu_op() {
                Some(GpuOp::AllReduce { destinations, .. }) => {
                    let buffers = destinations.iter().filter_map(Expr::as_load);
                    buffers.for_each(|(buffer, _)| self.store(buffer));
                }
                Some(
                    GpuOp::FillFragment { tile, .. }
                    | GpuOp::LoadMatrix { tile, .. }
                    | GpuOp::MultiplyMatrices([tile, ..]),
                ) => self.insert(tile.fragment),
                _ => {}
            },
            _ => {}
        }
        stmt.for_each_child(|child| self.spread(child, is_divergent || varies));
    }

    fn store(&mut self, buffer: &Buffer) {
        if matches!(
            buffer.scope.level(),
            Some(MemoryLevel::Thread | MemoryLevel::Warp)
        ) {
            self.insert(&buffer.data);
        }
    }
}

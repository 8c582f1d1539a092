use tirlab_ir::Set;
use tirlab_ir::tir::{Buffer, Expr, ExprKind, Stmt, StmtKind, Var};

/// The variables and buffers that some code mentions.
#[derive(Default)]
pub struct Uses {
    /// Also the pointer of each buffer.
    vars: Set<Var>,
    buffers: Set<Buffer>,
}

impl Uses {
    /// Those of `stmt` and all that it holds.
    pub fn of(stmt: &Stmt) -> Uses {
        let mut uses = Uses::default();
        uses.add(stmt);
        uses
    }

    /// Whether `var` is mentioned. A pointer also is through any buffer that shows its memory.
    pub fn has_var(&self, var: &Var) -> bool {
        self.vars.contains(var)
    }

    /// Whether this very view is mentioned.
    pub fn has_buffer(&self, buffer: &Buffer) -> bool {
        self.buffers.contains(buffer)
    }

    /// Whether what `definition` binds or declares is mentioned.
    pub fn needs(&self, definition: &Stmt) -> bool {
        match definition.kind() {
            StmtKind::Bind { var, .. } => self.has_var(var),
            StmtKind::Declare(view) => self.has_buffer(view),
            _ => false,
        }
    }

    /// Adds those of `stmt` and all that it holds.
    pub fn add(&mut self, stmt: &Stmt) {
        stmt.walk(&mut |inner| self.add_head(inner));
    }

    /// Adds those of `stmt`, but not of the statements inside it.
    pub(crate) fn add_head(&mut self, stmt: &Stmt) {
        stmt.for_each_expr(|expr| self.add_expr(expr));
        match stmt.kind() {
            StmtKind::Store { buffer, .. } => self.add_buffer(buffer),
            StmtKind::Declare(view) => _ = self.vars.insert(view.data.clone()),
            StmtKind::Block(block) => {
                for matched in &block.matches {
                    self.add_buffer(&matched.source.buffer);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn add_expr(&mut self, expr: &Expr) {
        expr.walk(&mut |part| match part.kind() {
            ExprKind::Var(var) => _ = self.vars.insert(var.clone()),
            ExprKind::Load { buffer, .. } => self.add_buffer(buffer),
            _ => {}
        });
    }

    fn add_buffer(&mut self, buffer: &Buffer) {
        self.vars.insert(buffer.data.clone());
        self.buffers.insert(buffer.clone());
    }
}

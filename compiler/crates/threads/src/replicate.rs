//! Gives a buffer one copy for each thread, warp or virtual thread, as a new first dimension.

use tirlab_ir::tir::{
    Buffer, Expr, ExprKind, MemoryScope, Mutator, Stmt, StmtKind, Var, mutate_expr_children,
    mutate_stmt_children,
};
use tirlab_ir::{Map, Set};
use tirlab_source::{Result, unsupported};

use crate::storage::elements_reached;

/// How many copies there are, and which one an access goes to.
pub(crate) struct Copies {
    pub(crate) count: Expr,
    pub(crate) index: Expr,
    /// The scope of the whole, if it is not that of one copy.
    pub(crate) scope: Option<MemoryScope>,
}

/// The buffers that `body` allocates and that `is_chosen`.
pub(crate) fn allocated(body: &Stmt, is_chosen: impl Fn(&Buffer) -> bool) -> Vec<Buffer> {
    let mut buffers = Vec::new();
    body.walk(&mut |stmt| match stmt.kind() {
        StmtKind::Allocate { buffer, .. } if is_chosen(buffer) => buffers.push(buffer.clone()),
        _ => {}
    });
    buffers
}

/// Replicates `buffers`, which `body` allocates, with all their views. `body` must have no blocks.
pub(crate) fn replicate(body: &Stmt, buffers: &[Buffer], copies: &Copies) -> Result<Stmt> {
    if buffers.is_empty() {
        return Ok(body.clone());
    }
    let mut pointers = Set::default();
    body.walk_exprs(&mut |expr| pointers.extend(expr.as_var().filter(|it| it.dtype().is_handle())));
    if let Some(escaping) = buffers.iter().find(|it| pointers.contains(&it.data)) {
        let (name, scope) = (&escaping.name, &escaping.scope);
        unsupported!(
            escaping.span,
            "reaching each thread's own `{name}`, in {scope} memory, through its pointer"
        );
    }
    let bytes = |buffer: &Buffer| elements_reached(buffer) * buffer.dtype.bytes() as i64;
    let mut replicator = Replicator {
        copies,
        copy_bytes: buffers
            .iter()
            .map(|it| (it.data.clone(), bytes(it)))
            .collect(),
        buffers: Map::default(),
    };
    Ok(replicator.stmt(body))
}

struct Replicator<'a> {
    copies: &'a Copies,
    copy_bytes: Map<Var, Expr>,
    buffers: Map<Buffer, Buffer>,
}

impl Mutator for Replicator<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let new = mutate_expr_children(self, expr);
        if !expr
            .as_load()
            .is_some_and(|(buffer, _)| self.buffers.contains_key(buffer))
        {
            return new;
        }
        let mut kind = new.kind().clone();
        if let ExprKind::Load { indices, .. } = &mut kind {
            indices.insert(0, self.copies.index.clone());
        }
        Expr::spanned(kind, expr.dtype(), expr.span())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let new = mutate_stmt_children(self, stmt);
        if !matches!(stmt.kind(), StmtKind::Store { buffer, .. } if self.buffers.contains_key(buffer))
        {
            return new;
        }
        let mut kind = new.kind().clone();
        if let StmtKind::Store { indices, .. } = &mut kind {
            indices.insert(0, self.copies.index.clone());
        }
        new.with_kind(kind)
    }

    fn define_buffer(&mut self, buffer: &Buffer, owns_data: bool) -> Buffer {
        let Some(bytes) = self.copy_bytes.get(&buffer.data) else {
            return buffer.clone();
        };
        let mut decl = buffer.decl();
        if !owns_data || !buffer.is_dense() {
            decl.strides = buffer.effective_strides();
            decl.strides.insert(0, bytes / buffer.dtype.bytes() as i64);
        }
        decl.shape.insert(0, self.copies.count.clone());
        decl.scope = self.copies.scope.clone().unwrap_or(decl.scope);
        let whole = decl.build();
        self.buffers.insert(buffer.clone(), whole.clone());
        whole
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }
}

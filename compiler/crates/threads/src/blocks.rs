//! Replaces the blocks of a launch with the plain statements that they stand for.

use tirlab_ir::tir::{
    Block, Buffer, Expr, IterKind, MatchBuffer, Mutator, Stmt, StmtKind, Substitution,
    mutate_stmt_children,
};
use tirlab_source::Span;

use crate::launch::Launch;
use crate::rewrite::is_inlinable;
use crate::uses::Uses;

impl Launch {
    /// The same launch with conditions, allocations and strided views in place of its blocks.
    pub(crate) fn without_blocks(self) -> Launch {
        let body = Opener::default().stmt(&self.body);
        self.with_body(body)
    }
}

#[derive(Default)]
struct Opener {
    values: Substitution,
}

impl Opener {
    fn open(&mut self, block: &Block, span: Span) -> Stmt {
        let predicate = block.predicate.as_ref().map(|it| self.expr(it));
        let (mut items, mut starts) = (Vec::new(), Expr::bool(true));
        for iter in &block.iters {
            let value = self.expr(&iter.value).cast(iter.var.dtype());
            if is_inlinable(&value) {
                self.values.set_var(&iter.var, value);
            } else {
                items.push(Stmt::bind(iter.var.clone(), value, span));
            }
            if iter.kind == IterKind::Reduce {
                starts = starts.and(self.expr(&iter.var.expr().equals(&iter.domain.min)));
            }
        }
        for buffer in &block.allocs {
            items.push(Stmt::allocate(
                self.define_buffer(buffer, true),
                buffer.span.or(span),
            ));
        }
        // A size that a match binds may be a variable of the whole function, which keeps its value outside the block.
        let outside = (!block.matches.is_empty()).then(|| self.values.clone());
        let views: Vec<Buffer> = block.matches.iter().map(|it| self.view(it)).collect();
        let init = block
            .init
            .as_ref()
            .map(|init| Stmt::guarded(starts, self.stmt(init), span));
        let body = Stmt::seq(init.into_iter().chain([self.stmt(&block.body)]));
        if let Some(outside) = outside {
            self.values = outside;
            let uses = Uses::of(&body);
            let used = views.into_iter().filter(|view| uses.has_buffer(view));
            items.extend(used.map(|view| Stmt::new(StmtKind::Declare(view), span)));
        }
        items.push(body);
        Stmt::guarded(
            predicate.unwrap_or(Expr::bool(true)),
            Stmt::seq(items),
            span,
        )
    }

    /// A view of the source's memory that shows the matched region.
    fn view(&mut self, matched: &MatchBuffer) -> Buffer {
        let (old, source) = (&matched.buffer, self.buffer(&matched.source.buffer));
        let strides = source.effective_strides();
        let mut offset = source.elem_offset.clone().unwrap_or(Expr::i32(0));
        let mut shape = Vec::new();
        for (range, stride) in matched.source.ranges.iter().zip(&strides) {
            offset = offset + self.expr(&range.min) * stride;
            shape.push(self.expr(&range.extent));
        }
        let dropped = shape.len() - old.rank();
        let mut decl = old.decl();
        decl.shape = shape[dropped..].to_vec();
        decl.strides = strides[dropped..].to_vec();
        decl.elem_offset = Some(offset);
        decl.data = source.data.clone();
        decl.scope = source.scope.clone();
        let extents = old.shape.iter().zip(&decl.shape);
        let steps = old.strides.iter().zip(&decl.strides);
        let starts = old.elem_offset.iter().zip(&decl.elem_offset);
        for (declared, actual) in extents.chain(steps).chain(starts) {
            if let Some(symbol) = declared.as_var() {
                self.values.set_var(symbol, actual.clone());
            }
        }
        let view = decl.build();
        self.values.set_buffer(old, view.clone());
        view
    }
}

impl Mutator for Opener {
    fn expr(&mut self, expr: &Expr) -> Expr {
        self.values.expr(expr)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.as_block() {
            Some(block) => self.open(block, stmt.span()),
            None => mutate_stmt_children(self, stmt),
        }
    }

    fn define_buffer(&mut self, buffer: &Buffer, owns_data: bool) -> Buffer {
        self.values.define_buffer(buffer, owns_data)
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.values.buffer(buffer)
    }
}

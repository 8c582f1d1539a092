//! Buffers. The text describes one wherever it first appears, and the IR declares it in each scope that uses it.

use tirlab_ir::DType;
use tirlab_ir::tir::{Buffer, BufferDecl, Expr, Stmt, StmtKind};
use tirlab_source::{Result, Span, bail};

use super::function::{Parser, identifier};

/// A way to see the storage behind the pointer of this name.
#[derive(Clone)]
pub(super) struct View<'a> {
    pub(super) pointer: &'a str,
    pub(super) decl: BufferDecl,
}

impl<'a> Parser<'a> {
    /// Whether a buffer's name comes next.
    pub(super) fn is_at_view(&self) -> bool {
        self.views.contains_key(self.tokens.next.text)
            || self.tokens.ahead(1) == ":" && self.tokens.ahead(2) == "Buffer"
    }

    /// `A`, or at its first appearance `A: Buffer(pointer, dtype, [shape], [strides], key=value…)`.
    pub(super) fn view(&mut self) -> Result<View<'a>> {
        let name = self.tokens.word()?;
        let span = self.tokens.last;
        if let Some(view) = self.views.get(name)
            && self.tokens.ahead(1) != "Buffer"
        {
            return Ok(view.clone());
        }
        self.tokens.expect(": Buffer (")?;
        let (pointer, data) = self.variable()?;
        self.tokens.expect(",")?;
        let dtype = self.dtype()?;
        self.tokens.expect(",")?;
        let scope = data
            .pointee()
            .map_or("global".into(), |(_, scope)| scope.clone());
        let mut decl = BufferDecl::new(identifier(name), dtype, self.indices()?, scope);
        self.tokens.expect(",")?;
        (decl.strides, decl.span) = (self.indices()?, span);
        while self.tokens.eat(",") {
            let key = self.tokens.word()?;
            self.tokens.expect("=")?;
            match key {
                "elem_offset" => decl.elem_offset = Some(self.expression()?),
                "scope" => decl.scope = self.tokens.text()?.into(),
                _ => self.tokens.skip_item()?,
            }
        }
        self.tokens.expect(")")?;
        let view = View { pointer, decl };
        self.views.insert(name, view.clone());
        Ok(view)
    }

    /// Makes `view` the buffer that has the storage: a parameter, or an allocation.
    pub(super) fn own(&mut self, view: &View<'a>) -> Buffer {
        let BufferDecl {
            name,
            dtype,
            shape,
            scope,
            ..
        } = view.decl.clone();
        let data = BufferDecl::new(name, dtype, shape, scope).data;
        let buffer = BufferDecl {
            data,
            ..view.decl.clone()
        }
        .build();
        self.vars.insert(view.pointer, buffer.data.clone());
        self.owners.insert(view.pointer, buffer.clone());
        buffer
    }

    /// A buffer in scope that is `view`. If there is none, one is declared before the current statement.
    pub(super) fn buffer(&mut self, view: &View<'a>) -> Result<Buffer> {
        let Some(data) = self.vars.get(view.pointer).cloned() else {
            bail!(view.decl.span, "`{}` is not defined", view.pointer);
        };
        let wanted = BufferDecl {
            data,
            ..view.decl.clone()
        };
        let is_wanted = |buffer: &&Buffer| {
            (&buffer.data, buffer.dtype, &buffer.shape)
                == (&wanted.data, wanted.dtype, &wanted.shape)
                && (&buffer.strides, &buffer.elem_offset) == (&wanted.strides, &wanted.elem_offset)
        };
        let mut in_scope = self
            .owners
            .get(view.pointer)
            .into_iter()
            .chain(self.declared.iter().rev());
        if let Some(buffer) = in_scope.find(is_wanted) {
            return Ok(buffer.clone());
        }
        let buffer = wanted.build();
        self.declared.push(buffer.clone());
        self.pending
            .push(Stmt::new(StmtKind::Declare(buffer.clone()), buffer.span));
        Ok(buffer)
    }

    /// Up to 0.8, code reads and writes through pointers. This is the buffer for a value of `dtype` at `index`.
    pub(super) fn flat_buffer(
        &mut self,
        pointer: &'a str,
        dtype: DType,
        index: &Expr,
        span: Span,
    ) -> Result<Buffer> {
        let Some(owner) = self.owners.get(pointer) else {
            bail!(
                span,
                "`{pointer}` is neither a parameter's pointer nor an allocation"
            );
        };
        let dtype = if index.dtype().is_vector() {
            dtype.element()
        } else {
            dtype
        };
        let mut count = Expr::product(owner.shape.iter().cloned());
        if !owner.strides.is_empty() {
            let reaches = owner
                .shape
                .iter()
                .zip(&owner.strides)
                .map(|(extent, stride)| (extent - 1) * stride);
            count = reaches.fold(Expr::i32(1), |total, reach| total + reach);
        }
        if dtype.bytes() != owner.dtype.bytes() {
            count = count * owner.dtype.bytes() as i64 / dtype.bytes().max(1) as i64;
        }
        if owner.rank() == 1 && owner.dtype == dtype && owner.is_dense() {
            return Ok(owner.clone());
        }
        let decl = BufferDecl::new(identifier(pointer), dtype, vec![count], owner.scope.clone());
        self.buffer(&View {
            pointer,
            decl: BufferDecl { span, ..decl },
        })
    }
}

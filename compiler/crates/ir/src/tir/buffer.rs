use std::sync::Arc;

use super::{Expr, MemoryScope, Var};
use crate::identity::{fresh_id, identified_by_id};
use crate::{DType, Name};
use tirlab_source::Span;

/// A typed, shaped view of the storage that `data` points at. Buffers with one `data` alias each other.
#[derive(Clone)]
pub struct Buffer(Arc<BufferData>);

struct BufferData {
    id: u64,
    decl: BufferDecl,
}

identified_by_id!(Buffer);

/// What a buffer is declared with. To change one, edit a copy from [`Buffer::decl`] and make a new buffer.
#[derive(Clone, Debug)]
pub struct BufferDecl {
    /// The name that it prints under.
    pub name: Name,
    /// The type of one element.
    pub dtype: DType,
    /// The extent of each dimension.
    pub shape: Vec<Expr>,
    /// In elements. Empty means dense and row-major.
    pub strides: Vec<Expr>,
    /// Elements between `data` and the first element. `None` means 0.
    pub elem_offset: Option<Expr>,
    /// The pointer to its memory. Buffers that share one are views of each other.
    pub data: Var,
    /// Where it lives on a GPU.
    pub scope: MemoryScope,
    /// Where it was declared.
    pub span: Span,
}

impl BufferDecl {
    /// A dense buffer with storage of its own.
    pub fn new(
        name: impl Into<Name>,
        dtype: DType,
        shape: Vec<Expr>,
        scope: impl Into<MemoryScope>,
    ) -> BufferDecl {
        let (name, scope) = (name.into(), scope.into());
        let data = Var::pointer(name.clone(), dtype, scope.clone());
        BufferDecl {
            name,
            dtype,
            shape,
            strides: Vec::new(),
            elem_offset: None,
            data,
            scope,
            span: Span::NONE,
        }
    }

    /// A new buffer, distinct from every other.
    pub fn build(self) -> Buffer {
        Buffer(Arc::new(BufferData {
            id: fresh_id(),
            decl: self,
        }))
    }
}

impl std::ops::Deref for Buffer {
    type Target = BufferDecl;

    fn deref(&self) -> &BufferDecl {
        &self.0.decl
    }
}

impl Buffer {
    /// Whether its elements are all of its memory, in row-major order.
    pub fn is_dense(&self) -> bool {
        self.strides.is_empty()
            && self
                .elem_offset
                .as_ref()
                .is_none_or(|offset| offset.is_int(0))
    }

    /// A dense, global buffer with storage of its own.
    pub fn new(name: impl Into<Name>, dtype: DType, shape: Vec<Expr>) -> Buffer {
        BufferDecl::new(name, dtype, shape, "global").build()
    }

    /// A copy of its declaration, to change and [build](BufferDecl::build) again.
    pub fn decl(&self) -> BufferDecl {
        self.0.decl.clone()
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The shape, if every extent is a literal.
    pub fn static_shape(&self) -> Option<Vec<i64>> {
        self.shape.iter().map(Expr::as_int).collect()
    }

    /// The declared strides, or the row-major ones.
    pub fn effective_strides(&self) -> Vec<Expr> {
        if !self.strides.is_empty() {
            return self.strides.clone();
        }
        let mut strides: Vec<Expr> = self
            .shape
            .iter()
            .map(|extent| Expr::int(1, extent.dtype()))
            .collect();
        for axis in (1..self.rank()).rev() {
            strides[axis - 1] = &self.shape[axis] * &strides[axis];
        }
        strides
    }

    /// The type that an access at `indices` reads or writes.
    pub fn access_dtype(&self, indices: &[Expr]) -> DType {
        let index_lanes = indices.last().map_or(1, |index| index.dtype().lanes);
        self.dtype
            .with_lanes(self.dtype.lanes.saturating_mul(index_lanes))
    }

    /// `self[indices]`.
    pub fn at(&self, indices: impl Into<Vec<Expr>>) -> Expr {
        Expr::load(self, indices.into())
    }

    /// The expressions in the declaration.
    pub fn layout_exprs(&self) -> impl Iterator<Item = &Expr> {
        self.shape
            .iter()
            .chain(&self.strides)
            .chain(&self.elem_offset)
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}#{}", self.name, self.0.id)
    }
}

/// The `extent` integers from `min` up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    /// The first value.
    pub min: Expr,
    /// The number of values.
    pub extent: Expr,
}

impl Range {
    /// From 0 up to `extent`.
    pub fn up_to(extent: Expr) -> Range {
        Range {
            min: Expr::int(0, extent.dtype()),
            extent,
        }
    }

    /// The one value `min`.
    pub fn point(min: Expr) -> Range {
        Range {
            extent: Expr::int(1, min.dtype().element()),
            min,
        }
    }

    /// One past the last.
    pub fn end(&self) -> Expr {
        &self.min + &self.extent
    }
}

/// A box within a buffer: `A[i, 0:8]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BufferRegion {
    /// The buffer.
    pub buffer: Buffer,
    /// The indices of each dimension.
    pub ranges: Vec<Range>,
}

impl BufferRegion {
    /// All of `buffer`.
    pub fn whole(buffer: &Buffer) -> BufferRegion {
        BufferRegion {
            buffer: buffer.clone(),
            ranges: buffer.shape.iter().cloned().map(Range::up_to).collect(),
        }
    }

    /// One element of `buffer`.
    pub fn point(buffer: &Buffer, indices: &[Expr]) -> BufferRegion {
        BufferRegion {
            buffer: buffer.clone(),
            ranges: indices.iter().cloned().map(Range::point).collect(),
        }
    }
}

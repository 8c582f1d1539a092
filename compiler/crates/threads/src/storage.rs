//! The memory behind pointers, and the kinds of it that are made of shared memory.

use tirlab_ir::tir::{
    Buffer, BufferDecl, Expr, MemoryLevel, MemoryScope, Mutator, PrimFunc, Stmt, StmtKind,
    Substitution, Thread, Var,
};
use tirlab_ir::{DType, Map};
use tirlab_source::{Result, Span, unsupported};

use crate::launch::{Launch, walk_host};
use crate::replicate::{Copies, allocated, replicate};

/// The elements from a buffer's pointer to just past its last one.
pub(crate) fn elements_reached(buffer: &Buffer) -> Expr {
    let wide = |size: &Expr| size.clone().cast(DType::I64);
    let start = buffer.elem_offset.as_ref().map_or(Expr::i64(0), wide);
    if buffer.strides.is_empty() {
        return start + Expr::product(buffer.shape.iter().map(wide));
    }
    let dimensions = buffer.shape.iter().zip(&buffer.strides);
    dimensions.fold(start + 1, |end, (extent, stride)| {
        end + (wide(extent) - 1) * wide(stride)
    })
}

/// For each pointer, the first buffer that shows its memory.
#[derive(Clone, Default)]
pub struct Storage(Map<Var, Buffer>);

impl Storage {
    /// What `kernel` defines outside its launches.
    pub fn of_host(kernel: &PrimFunc) -> Storage {
        let mut storage = Storage::default();
        kernel.buffers().for_each(|buffer| storage.define(buffer));
        walk_host(&kernel.body, &mut |stmt| storage.note(stmt));
        storage
    }

    /// These, and what `body` defines.
    pub fn with(&self, body: &Stmt) -> Storage {
        let mut storage = self.clone();
        body.walk(&mut |stmt| storage.note(stmt));
        storage
    }

    fn note(&mut self, stmt: &Stmt) {
        match stmt.kind() {
            StmtKind::Allocate { buffer, .. } | StmtKind::Declare(buffer) => self.define(buffer),
            StmtKind::Block(block) => {
                let views = block.matches.iter().map(|matched| &matched.buffer);
                block
                    .allocs
                    .iter()
                    .chain(views)
                    .for_each(|buffer| self.define(buffer));
            }
            _ => {}
        }
    }

    fn define(&mut self, buffer: &Buffer) {
        self.0
            .entry(buffer.data.clone())
            .or_insert_with(|| buffer.clone());
    }

    /// The buffer that says what `data` points at.
    pub fn owner(&self, data: &Var) -> Result<&Buffer> {
        match self.0.get(data) {
            Some(owner) => Ok(owner),
            None => unsupported!(
                Span::NONE,
                "using the pointer `{}`, which no buffer describes,",
                data.name()
            ),
        }
    }

    /// The size of the memory behind `data`, as an int64.
    pub fn bytes(&self, data: &Var) -> Result<Expr> {
        let owner = self.owner(data)?;
        Ok(elements_reached(owner) * owner.dtype.bytes() as i64)
    }

    /// All the memory behind `data`, as one row of `dtype`.
    pub(crate) fn flat_view(&self, data: &Var, dtype: DType) -> Result<Buffer> {
        let owner = self.owner(data)?;
        if !dtype.is_runnable() {
            unsupported!(owner.span, "running with a buffer of {dtype}");
        }
        let length = self.bytes(data)? / dtype.bytes() as i64;
        let decl = BufferDecl {
            dtype,
            shape: vec![length],
            strides: Vec::new(),
            elem_offset: None,
            ..owner.decl()
        };
        Ok(decl.build())
    }
}

impl Launch {
    /// The same launch with nothing but local and shared memory, whose views are as long as the memory behind them.
    /// It must have no wmma operations.
    pub fn with_plain_memory(self) -> Result<Launch> {
        let lanes = self.lanes_of_fragments();
        let launch = self
            .in_shared_memory(MemoryScope::is_fragment, lanes)?
            .without_warp_memory()?;
        let body = Widener::default().stmt(&launch.body);
        Ok(launch.with_body(body))
    }

    /// The same launch, without blocks, and with a part of a shared buffer for each warp's own.
    pub fn without_warp_memory(self) -> Result<Launch> {
        // A row of fewer threads than a warp has counts as one.
        let row = self
            .fastest_axis()
            .map_or(Some(1), |axis| axis.extent.as_int());
        let lanes = row.filter(|row| *row > 0 && Thread::WARP_SIZE % row == 0);
        let is_chosen =
            |scope: &MemoryScope| scope.level() == Some(MemoryLevel::Warp) && !scope.is_fragment();
        self.without_blocks()
            .in_shared_memory(is_chosen, lanes.unwrap_or(Thread::WARP_SIZE))
    }

    /// The threads that share a fragment. A schedule that has not yet bound `threadIdx.x` means a warp by each thread.
    pub(crate) fn lanes_of_fragments(&self) -> i64 {
        self.fastest_axis().map_or(1, |_| Thread::WARP_SIZE)
    }

    fn in_shared_memory(
        self,
        is_chosen: impl Fn(&MemoryScope) -> bool,
        lanes: i64,
    ) -> Result<Launch> {
        let copies = Copies {
            count: self.thread_count().ceil_div(lanes),
            index: self.thread_number() / lanes,
            scope: Some(MemoryScope::Shared),
        };
        let buffers = allocated(&self.body, |buffer| is_chosen(&buffer.scope));
        let body = replicate(&self.body, &buffers, &copies)?;
        Ok(self.with_body(body))
    }
}

/// Once TVM has merged shared buffers into a pool, it indexes their views from the start of that, past their shapes.
#[derive(Default)]
struct Widener {
    pools: Storage,
    views: Substitution,
}

impl Mutator for Widener {
    fn define_buffer(&mut self, buffer: &Buffer, owns_data: bool) -> Buffer {
        if owns_data && buffer.scope.level() == Some(MemoryLevel::Block) {
            self.pools.define(buffer);
        }
        if owns_data || buffer.rank() != 1 || !buffer.is_dense() {
            return buffer.clone();
        }
        let Ok(whole) = self.pools.flat_view(&buffer.data, buffer.dtype) else {
            return buffer.clone();
        };
        if whole.static_shape().is_some() && whole.static_shape() == buffer.static_shape() {
            return buffer.clone();
        }
        let shape = whole.shape.clone();
        let wide = BufferDecl {
            shape,
            ..buffer.decl()
        }
        .build();
        self.views.set_buffer(buffer, wide.clone());
        wide
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.views.buffer(buffer)
    }
}

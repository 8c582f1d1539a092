//! What a device function takes, how it is launched, and how it uses its memory.

use indexmap::IndexMap;
use tirlab_ir::tir::{
    Buffer, Dimension, Expr, GpuOp, Loop, MemoryLevel, MemoryScope, Param, PrimFunc, Stmt,
    StmtKind, ThreadAxis, Var,
};
use tirlab_ir::{DType, Name, join};
use tirlab_source::{Diagnostic, Result, Span, unsupported};

use super::names::Names;

/// What one pointer points at.
pub(super) struct Memory {
    /// Its identifier.
    pub(super) name: String,
    /// The first buffer that shows it.
    pub(super) owner: Buffer,
    pub(super) level: MemoryLevel,
    /// The element types that it is accessed as.
    pub(super) elements: Vec<DType>,
    pub(super) is_read: bool,
    pub(super) is_written: bool,
    pub(super) has_atomics: bool,
}

impl Memory {
    /// The type that it is declared with.
    pub(super) fn element(&self) -> DType {
        match self.elements[..] {
            [only] => only,
            _ => self.owner.dtype.element(),
        }
    }

    /// Its size, which a GPU must know in advance.
    pub(super) fn bytes(&self) -> Result<i64> {
        let owner = &self.owner;
        let steps = owner.shape.iter().zip(owner.effective_strides());
        let last = steps.fold(Expr::i64(0), |last, (extent, stride)| {
            last + (extent - 1).cast(DType::I64) * stride
        });
        match (last + owner.elem_offset.clone().unwrap_or(Expr::i32(0))).as_int() {
            Some(last) => Ok((last.max(0) + 1).saturating_mul(owner.dtype.bytes() as i64)),
            None => unsupported!(
                owner.span,
                "`{}`, a {} buffer whose size is not a constant,",
                owner.name,
                owner.scope
            ),
        }
    }

    /// The number of its elements of `dtype`.
    pub(super) fn length(&self, dtype: DType) -> Result<u64> {
        Ok((self.bytes()? as u64).div_ceil(dtype.bytes() as u64))
    }
}

pub(super) struct Kernel<'a> {
    /// Its identifier.
    pub(super) name: String,
    pub(super) function: &'a PrimFunc,
    /// The parameters that are numbers.
    pub(super) scalars: Vec<&'a Var>,
    /// The parameters' first, in order.
    pub(super) memories: IndexMap<Var, Memory>,
    pub(super) axes: Vec<(&'a ThreadAxis, &'a Loop, Span)>,
    /// What each thread runs.
    pub(super) body: &'a Stmt,
}

impl<'a> Kernel<'a> {
    /// If `has_global_names`, its memories' identifiers are taken from those of the whole file.
    pub(super) fn of(
        name: &str,
        function: &'a PrimFunc,
        names: &mut Names,
        has_global_names: bool,
    ) -> Result<Kernel<'a>> {
        let (mut body, mut axes) = (
            function.body.as_slice().last().unwrap_or(&function.body),
            Vec::new(),
        );
        while let Some((found, axis)) = body.as_loop().and_then(|it| Some((it, it.kind.axis()?))) {
            axes.push((axis, found, body.span()));
            body = &found.body;
        }
        let is_declaration = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Declare(_));
        let is_real =
            |axis: &ThreadAxis| matches!(axis, ThreadAxis::Block(_) | ThreadAxis::Thread(_));
        let is_split = function.buffers().next().is_none()
            && function
                .body
                .as_slice()
                .iter()
                .rev()
                .skip(1)
                .all(is_declaration)
            && axes.iter().all(|(axis, ..)| is_real(axis))
            && !body.has_threads();
        if !is_split {
            let error = Diagnostic::unsupported(
                function.span,
                format!("generating GPU code for `{name}` as it stands"),
            );
            return Err(error.with_help("it needs the GPU target's passes, up to SplitHostDevice"));
        }
        let params = function.params.iter().filter_map(|param| match param {
            Param::Scalar(var) => Some(var),
            Param::Buffer(_) => None,
        });
        let (pointers, scalars): (Vec<&Var>, Vec<&Var>) =
            params.partition(|var| var.dtype().is_handle());
        let name = names.fresh(name);
        let mut own_names = names.clone();
        let names = if has_global_names {
            names
        } else {
            &mut own_names
        };
        let mut kernel = Kernel {
            memories: memories(function, &pointers, names)?,
            name,
            function,
            scalars,
            axes,
            body,
        };
        kernel.note_accesses();
        Ok(kernel)
    }

    fn note_accesses(&mut self) {
        let mut accesses: Vec<(&Var, Option<DType>, Use)> = Vec::new();
        self.body.walk(&mut |stmt| {
            if let StmtKind::Store { buffer, .. } = stmt.kind() {
                accesses.push((&buffer.data, Some(buffer.dtype), Use::Write));
            }
        });
        self.body.walk_exprs(&mut |expr| {
            let address = match expr.as_gpu_op() {
                Some(GpuOp::AtomicAdd { address, .. }) => Some((address, Use::Atomic)),
                Some(GpuOp::StoreMatrix { matrix, .. }) => Some((matrix.address, Use::Write)),
                Some(GpuOp::LoadMatrix { matrix, .. }) => Some((matrix.address, Use::Read)),
                _ => None,
            };
            if let Some((address, how)) = address {
                let element = addressed(address).map(|(buffer, _)| &buffer.data);
                let data = element.or(address.as_access_pointer().map(|(data, ..)| data));
                accesses.extend(data.map(|data| (data, None, how)));
            }
            accesses.extend(
                expr.as_load()
                    .map(|(buffer, _)| (&buffer.data, Some(buffer.dtype), Use::Read)),
            );
        });
        for (data, dtype, how) in accesses {
            let Some(memory) = self.memories.get_mut(data) else {
                continue;
            };
            let new = dtype
                .map(DType::element)
                .filter(|it| !memory.elements.contains(it));
            memory.elements.extend(new);
            memory.is_read |= how != Use::Write;
            memory.is_written |= how != Use::Read;
            memory.has_atomics |= how == Use::Atomic;
        }
    }

    pub(super) fn memory(&self, data: &Var) -> Result<&Memory> {
        match self.memories.get(data) {
            Some(memory) => Ok(memory),
            None => unsupported!(
                Span::NONE,
                "generating GPU code for the computed pointer `{}`",
                data.name()
            ),
        }
    }

    pub(super) fn memories_at(&self, level: MemoryLevel) -> impl Iterator<Item = &Memory> {
        self.memories
            .values()
            .filter(move |memory| memory.level == level)
    }

    /// The extents along x, y and z of the axes that `family` makes.
    pub(super) fn extents(&self, family: fn(Dimension) -> ThreadAxis) -> [Expr; 3] {
        Dimension::ALL.map(|dimension| {
            let found = self
                .axes
                .iter()
                .find(|(axis, ..)| **axis == family(dimension));
            found.map_or(Expr::i32(1), |(_, found, _)| found.extent.clone())
        })
    }

    /// How the host must launch it, for a comment.
    pub(super) fn geometry(&self) -> String {
        let [grid, block] = [ThreadAxis::Block, ThreadAxis::Thread]
            .map(|family| join(self.extents(family).map(size_text)));
        format!("({grid}) blocks of ({block}) threads")
    }
}

/// A size in TVMScript, on one line.
pub(super) fn size_text(size: Expr) -> String {
    let text = size
        .as_int()
        .map_or_else(|| size.to_string(), |it| it.to_string());
    text.replace(|c: char| !c.is_ascii_graphic() || c == '\\', " ")
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Write,
    Atomic,
}

/// The element whose address this is.
pub(super) fn addressed(address: &Expr) -> Option<(&Buffer, &[Expr])> {
    address.as_intrinsic()?.1.first()?.as_load()
}

fn memories(
    function: &PrimFunc,
    pointers: &[&Var],
    names: &mut Names,
) -> Result<IndexMap<Var, Memory>> {
    let mut buffers = Vec::new();
    function.body.walk(&mut |stmt| match stmt.kind() {
        StmtKind::Allocate { buffer, .. } => buffers.push((buffer, true)),
        StmtKind::Declare(view) => buffers.push((view, false)),
        _ => {}
    });
    let mut owners = Vec::new();
    for pointer in pointers {
        let Some((view, _)) = buffers.iter().find(|(view, _)| view.data == **pointer) else {
            unsupported!(
                function.span,
                "generating GPU code for `{}`, which no buffer describes,",
                pointer.name()
            );
        };
        owners.push((pointer.name(), *view, MemoryLevel::Device));
    }
    for (buffer, _) in buffers.iter().filter(|(_, is_allocated)| *is_allocated) {
        match buffer.scope.level() {
            Some(level) if level != MemoryLevel::Device && buffer.scope != MemoryScope::Warp => {
                owners.push((&buffer.name, *buffer, level))
            }
            _ => unsupported!(
                buffer.span,
                "allocating {} memory in GPU code",
                buffer.scope
            ),
        }
    }
    let memory = |(hint, owner, level): (&Name, &Buffer, _)| {
        let memory = Memory {
            name: names.fresh(hint),
            owner: owner.clone(),
            level,
            elements: Vec::new(),
            is_read: false,
            is_written: false,
            has_atomics: false,
        };
        (owner.data.clone(), memory)
    };
    Ok(owners.into_iter().map(memory).collect())
}

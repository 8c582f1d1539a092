//! Loads and stores, each checked against the bounds of its buffer and against the other threads.

use std::cell::OnceCell;
use std::rc::Rc;

use tirlab_ir::tir::{Buffer, Expr, GpuOp, MemoryLevel, Stmt, StmtKind, Var};
use tirlab_ir::{DType, Map, Name, Scalar, join};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

use super::column::Column;
use super::inspect::{AccessSample, Race, RacingAccess, Touch};
use super::scratch::Scratch;
use super::shadow::{Access, Action, Effect, Shadow};
use super::undefined::Sources;
use super::{Device, ThreadId};
use crate::frame::{Frame, Local, row_major};
use crate::memory::{Fault, Pointer};

enum Place {
    /// The start of some of the host's memory.
    Global(Pointer),
    Shared(Scratch),
    Local(Scratch),
}

struct Memory {
    place: Place,
    /// `None` if no two threads can race on it.
    shadow: Option<Shadow>,
}

/// A buffer with its layout worked out. Strides count elements.
pub(super) struct View {
    memory: usize,
    /// For each thread of the block, the bytes from the start of the memory to the first element.
    start: Column,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

/// How a launch uses the memory behind one pointer.
#[derive(Clone, Copy)]
struct Usage {
    /// The smallest element of any view.
    element: DType,
    is_written: bool,
}

impl Usage {
    fn add(&mut self, other: Usage) {
        if other.element.bytes() < self.element.bytes() {
            self.element = other.element;
        }
        self.is_written |= other.is_written;
    }
}

/// The host's memory that a launch uses.
pub(super) struct GlobalMemory {
    pub(super) start: Pointer,
    /// The launch's names for it.
    pub(super) pointers: Vec<Var>,
    usage: Usage,
}

impl GlobalMemory {
    /// The type of its elements, if the launch writes to it.
    pub(super) fn written_type(&self) -> Option<DType> {
        self.usage.is_written.then_some(self.usage.element)
    }
}

/// All the memory of a launch.
pub(super) struct Memories {
    /// The first of `all`.
    pub(super) global: Vec<GlobalMemory>,
    all: Vec<Memory>,
    /// The memory behind each pointer, and the bytes from its start.
    pointers: Map<Var, (usize, i64)>,
    usages: Map<Var, Usage>,
}

fn usages(body: &Stmt) -> Map<Var, Usage> {
    let mut usages: Map<Var, Usage> = Map::default();
    let mut note = |buffer: &Buffer, is_written| {
        let element = buffer.dtype.element();
        let usage = Usage {
            element,
            is_written,
        };
        usages
            .entry(buffer.data.clone())
            .or_insert(usage)
            .add(usage);
    };
    body.walk(&mut |stmt| match stmt.kind() {
        StmtKind::Store { buffer, .. } => note(buffer, true),
        StmtKind::Declare(view) => note(view, false),
        _ => {}
    });
    body.walk_exprs(&mut |expr| match (expr.as_load(), expr.as_gpu_op()) {
        (Some((buffer, _)), _) => note(buffer, false),
        (_, Some(GpuOp::AtomicAdd { address, .. })) => addressed(address)
            .into_iter()
            .for_each(|(buffer, _)| note(buffer, true)),
        _ => {}
    });
    usages
}

/// The element whose address this is.
pub(super) fn addressed(address: &Expr) -> Option<(&Buffer, &[Expr])> {
    address.as_intrinsic()?.1.first()?.as_load()
}

impl Memories {
    pub(super) fn of(host: &Frame, body: &Stmt) -> Memories {
        let (usages, mut pointers) = (usages(body), Map::default());
        let mut global: Vec<GlobalMemory> = Vec::new();
        for (data, usage) in &usages {
            let Some(Local::Pointer(pointer)) = host.locals.get(data) else {
                continue;
            };
            let start = pointer.start();
            let known = global.iter().position(|it| it.start.shares_memory(&start));
            let number = known.unwrap_or(global.len());
            if known.is_none() {
                let (pointers, usage) = (Vec::new(), *usage);
                global.push(GlobalMemory {
                    start,
                    pointers,
                    usage,
                });
            }
            global[number].usage.add(*usage);
            global[number].pointers.push(data.clone());
            pointers.insert(data.clone(), (number, pointer.offset()));
        }
        let memory = |it: &GlobalMemory| Memory {
            place: Place::Global(it.start.clone()),
            shadow: it
                .written_type()
                .map(|element| Shadow::new(element.bytes())),
        };
        Memories {
            all: global.iter().map(memory).collect(),
            global,
            pointers,
            usages,
        }
    }

    /// Each block has shared memory of its own.
    pub(super) fn start_block(&mut self) {
        let own = self.all[self.global.len()..].iter_mut();
        own.filter_map(|memory| memory.shadow.as_mut())
            .for_each(Shadow::clear);
    }

    /// The bytes that the launch holds besides the host's.
    pub(super) fn overhead(&self) -> u64 {
        let footprint = |memory: &Memory| {
            let records = memory.shadow.as_ref().map_or(0, Shadow::footprint);
            match &memory.place {
                Place::Global(_) => records,
                Place::Shared(scratch) | Place::Local(scratch) => records + scratch.footprint(),
            }
        };
        self.all.iter().map(footprint).sum()
    }

    /// A GPU gives an allocation in a loop the same memory each time, so its records stay.
    fn allocate(&mut self, buffer: &Buffer, size: i64, threads: usize) {
        let known = self.pointers.get(&buffer.data).map(|(number, _)| *number);
        let is_shared = buffer.scope.level() == Some(MemoryLevel::Block);
        let place = || match is_shared {
            true => Place::Shared(Scratch::new(size, 1)),
            false => Place::Local(Scratch::new(size, threads)),
        };
        match known.map(|number| &mut self.all[number].place) {
            Some(Place::Shared(scratch) | Place::Local(scratch)) if scratch.size == size => {
                scratch.clear()
            }
            Some(other) => *other = place(),
            None => {
                let usage = if is_shared {
                    self.usages.get(&buffer.data)
                } else {
                    None
                };
                let shadow = usage.map(|usage| Shadow::new(usage.element.bytes()));
                self.pointers
                    .insert(buffer.data.clone(), (self.all.len(), 0));
                self.all.push(Memory {
                    place: place(),
                    shadow,
                });
            }
        }
    }
}

impl Place {
    fn read(&self, thread: ThreadId, offset: i64, dtype: DType) -> Result<Scalar, Fault> {
        let (scratch, copy) = match self {
            Place::Global(start) => return start.read(offset, dtype),
            Place::Shared(scratch) => (scratch, 0),
            Place::Local(scratch) => (scratch, thread.into()),
        };
        if !scratch.holds(offset, dtype) {
            return Err(Fault::Outside);
        }
        scratch.read(copy, offset, dtype).ok_or(Fault::Unwritten)
    }

    fn write(
        &mut self,
        thread: ThreadId,
        (offset, dtype): (i64, DType),
        value: Scalar,
        writer: Option<&Stmt>,
    ) -> Result<(), Fault> {
        let (scratch, copy) = match self {
            Place::Global(start) => return start.write(offset, dtype, value, writer),
            Place::Shared(scratch) => (scratch, 0),
            Place::Local(scratch) => (scratch, thread.into()),
        };
        if !scratch.holds(offset, dtype) {
            return Err(Fault::Outside);
        }
        scratch.write(copy, offset, dtype, Some(value));
        Ok(())
    }
}

/// The elements that some threads access in one lane.
pub(super) struct Elements<'e> {
    buffer: &'e Buffer,
    span: Span,
    memory: usize,
    threads: &'e [ThreadId],
    indices: Vec<Column>,
    /// For each thread, the bytes from the start of the memory.
    offsets: Vec<i64>,
}

impl Elements<'_> {
    fn indices_at(&self, position: usize) -> Vec<i64> {
        self.indices
            .iter()
            .map(|index| index.int_at(position))
            .collect()
    }

    fn name_at(&self, position: usize) -> String {
        format!(
            "`{}[{}]`",
            self.buffer.name,
            join(self.indices_at(position))
        )
    }
}

/// Why one thread's access failed.
enum Failure {
    Fault(Fault),
    Race(Access, Access),
}

impl Device<'_> {
    pub(super) fn allocate(&mut self, buffer: &Buffer, active: &[ThreadId]) -> Result<()> {
        let (shape, strides) = self.layout(buffer, active)?;
        if shape.iter().any(|extent| *extent < 0) {
            return Err(self.trap(
                active[0],
                format!("cannot allocate the negative shape {shape:?}"),
            ));
        }
        let start = self
            .common(buffer.elem_offset.as_slice(), active)?
            .pop()
            .unwrap_or(0);
        let reaches = shape
            .iter()
            .zip(&strides)
            .map(|(extent, stride)| (extent - 1).saturating_mul(*stride));
        let count = reaches
            .fold(start, i64::saturating_add)
            .saturating_add(1)
            .max(0);
        let size = count.saturating_mul(buffer.dtype.bytes() as i64);
        self.memories.allocate(buffer, size, self.everyone.len());
        self.declare(buffer, active)
    }

    pub(super) fn declare(&mut self, buffer: &Buffer, active: &[ThreadId]) -> Result<()> {
        let (shape, strides) = self.layout(buffer, active)?;
        let Some((memory, base)) = self.memories.pointers.get(&buffer.data).copied() else {
            unsupported!(
                buffer.span,
                "a view through a pointer that is computed inside a launch"
            );
        };
        let first = match &buffer.elem_offset {
            Some(offset) => self.lane(offset, 0, active)?,
            None => Column::int(0),
        };
        let bytes = buffer.dtype.bytes() as i64;
        let start = first
            .map(|first| Scalar::Int(first.to_i64().saturating_mul(bytes).saturating_add(base)));
        let view = View {
            memory,
            start: start.scatter(active, self.everyone.len()),
            shape,
            strides,
        };
        self.views.insert(buffer.clone(), Rc::new(view));
        Ok(())
    }

    fn layout(&mut self, buffer: &Buffer, active: &[ThreadId]) -> Result<(Vec<i64>, Vec<i64>)> {
        if !buffer.dtype.is_runnable() {
            unsupported!(buffer.span, "running with a buffer of {}", buffer.dtype);
        }
        let shape = self.common(&buffer.shape, active)?;
        let strides = match &buffer.strides[..] {
            [] => row_major(&shape),
            stated => self.common(stated, active)?,
        };
        Ok((shape, strides))
    }

    fn common(&mut self, sizes: &[Expr], active: &[ThreadId]) -> Result<Vec<i64>> {
        let size = |size: &Expr| match self.lane(size, 0, active)?.common() {
            Some(size) => Ok(size),
            None => unsupported!(
                size.span(),
                "a buffer whose size differs from one thread to another"
            ),
        };
        sizes.iter().map(size).collect()
    }

    fn view(&mut self, buffer: &Buffer) -> Result<Rc<View>> {
        if let Some(view) = self.views.get(buffer) {
            return Ok(view.clone());
        }
        let Some((memory, _)) = self.memories.pointers.get(&buffer.data) else {
            bail!(Span::NONE, "buffer `{}` is not defined here", buffer.name);
        };
        let on_host = self.host.view(buffer)?;
        let view = Rc::new(View {
            memory: *memory,
            start: Column::int(on_host.first.offset()),
            shape: on_host.shape.clone(),
            strides: on_host.strides.clone(),
        });
        self.views.insert(buffer.clone(), view.clone());
        Ok(view)
    }

    /// Finds one lane of `buffer[indices]`, which stands at `span`, for each of the `threads`.
    pub(super) fn locate<'e>(
        &mut self,
        (buffer, indices): (&'e Buffer, &[Expr]),
        span: Span,
        lane: usize,
        threads: &'e [ThreadId],
    ) -> Result<Elements<'e>> {
        let (view, lanes) = (self.view(buffer)?, usize::from(buffer.dtype.lanes));
        let within = (lane % lanes * buffer.dtype.element().bytes()) as i64;
        let start = |thread: &ThreadId| view.start.int_at((*thread).into()).saturating_add(within);
        let mut offsets: Vec<i64> = threads.iter().map(start).collect();
        let mut columns = Vec::with_capacity(indices.len());
        for (axis, index) in indices.iter().enumerate() {
            let column = self.lane(index, lane / lanes, threads)?;
            let (extent, step) = (
                view.shape[axis],
                view.strides[axis].saturating_mul(buffer.dtype.bytes() as i64),
            );
            for (position, offset) in offsets.iter_mut().enumerate() {
                let index = column.int_at(position);
                if index < 0 || index >= extent {
                    let place = if indices.len() == 1 {
                        String::new()
                    } else {
                        format!("axis {axis} of ")
                    };
                    let name = &buffer.name;
                    let message = format!(
                        "index {index} is out of bounds for {place}`{name}`, whose extent is {extent}"
                    );
                    return Err(self.trap(threads[position], message).or_at(span));
                }
                *offset = offset.saturating_add(index.saturating_mul(step));
            }
            columns.push(column);
        }
        Ok(Elements {
            buffer,
            span: span.or(self.span),
            memory: view.memory,
            threads,
            indices: columns,
            offsets,
        })
    }

    pub(super) fn load(&mut self, elements: &Elements) -> Result<Column> {
        let dtype = elements.buffer.dtype.element();
        let (access, clock) = (self.clock.access(elements.span, Action::Read), &self.clock);
        let Memory { place, shadow } = &mut self.memories.all[elements.memory];
        let is_local = matches!(place, Place::Local(_));
        let origin = OnceCell::new();
        let unwritten = || {
            origin.get_or_init(|| {
                Name::from(format!(
                    "an element of `{}` that was never written",
                    elements.buffer.name
                ))
            })
        };
        let mut values = Vec::with_capacity(elements.threads.len());
        let outcome =
            elements
                .threads
                .iter()
                .zip(&elements.offsets)
                .try_for_each(|(thread, offset)| {
                    let value = match place.read(*thread, *offset, dtype) {
                        Err(Fault::Unwritten) if is_local => {
                            self.undefined.current.insert(*thread, unwritten().clone());
                            Scalar::from_bits(dtype, 0)
                        }
                        other => other.map_err(Failure::Fault)?,
                    };
                    if let Some(shadow) = shadow {
                        let access = access.by(*thread);
                        let recorded =
                            shadow.record((*offset, dtype.bytes()), Effect::Read, access, clock);
                        recorded.map_err(|earlier| Failure::Race(earlier, access))?;
                    }
                    values.push(value);
                    Ok(())
                });
        match outcome {
            Ok(()) => Ok(Column::of(values)),
            Err(failure) => Err(self.explain(failure, elements, values.len())),
        }
    }

    pub(super) fn store(
        &mut self,
        elements: &Elements,
        values: &Column,
        stmt: &Stmt,
    ) -> Result<()> {
        let dtype = elements.buffer.dtype.element();
        let writer = self.host.run.heap.tracks_writers.then_some(stmt);
        let access = self.clock.access(elements.span, Action::Write);
        for (position, (thread, offset)) in
            elements.threads.iter().zip(&elements.offsets).enumerate()
        {
            let (Memory { place, shadow }, value) = (
                &mut self.memories.all[elements.memory],
                values.get(position),
            );
            let old = shadow
                .as_ref()
                .and_then(|_| place.read(*thread, *offset, dtype).ok());
            let mut outcome = place
                .write(*thread, (*offset, dtype), value, writer)
                .map_err(Failure::Fault);
            if let (Ok(()), Some(shadow)) = (&outcome, shadow) {
                let is_same = old.is_some_and(|old| old.to_bits(dtype) == value.to_bits(dtype));
                let effect = if is_same {
                    Effect::Repeat
                } else {
                    Effect::Change
                };
                let access = access.by(*thread);
                let recorded = shadow.record((*offset, dtype.bytes()), effect, access, &self.clock);
                outcome = recorded.map_err(|earlier| Failure::Race(earlier, access));
            }
            outcome.map_err(|failure| self.explain(failure, elements, position))?;
        }
        Ok(())
    }

    /// Takes note that what was stored in `elements` is undefined in some threads. Only local memory may hold that.
    pub(super) fn spoil(&mut self, elements: &Elements, sources: &Sources) -> Result<()> {
        if sources.is_empty() {
            return Ok(());
        }
        for (position, thread) in elements.threads.iter().enumerate() {
            let Some(source) = sources.get(thread) else {
                continue;
            };
            let Place::Local(scratch) = &mut self.memories.all[elements.memory].place else {
                let (who, element) = (self.who(*thread), elements.name_at(position));
                let message = format!("{who} computes {element} from {source}");
                let help = "each thread has local memory of its own, which lasts for one launch";
                return Err(Diagnostic::trap(elements.span, message).with_help(help));
            };
            scratch.write(
                (*thread).into(),
                elements.offsets[position],
                elements.buffer.dtype.element(),
                None,
            );
        }
        Ok(())
    }

    /// Applies `update` to each element, one thread after another, and gives what each found there.
    pub(super) fn update_atomically(
        &mut self,
        elements: &Elements,
        update: impl Fn(usize, Scalar) -> Scalar,
    ) -> Result<Column> {
        let dtype = elements.buffer.dtype.element();
        let (access, clock) = (
            self.clock.access(elements.span, Action::Atomic),
            &self.clock,
        );
        let Memory { place, shadow } = &mut self.memories.all[elements.memory];
        let mut found = Vec::with_capacity(elements.threads.len());
        let outcome =
            elements
                .threads
                .iter()
                .zip(&elements.offsets)
                .try_for_each(|(thread, offset)| {
                    let old = place
                        .read(*thread, *offset, dtype)
                        .map_err(Failure::Fault)?;
                    let written =
                        place.write(*thread, (*offset, dtype), update(found.len(), old), None);
                    written.map_err(Failure::Fault)?;
                    if let Some(shadow) = shadow {
                        let access = access.by(*thread);
                        let recorded =
                            shadow.record((*offset, dtype.bytes()), Effect::Atomic, access, clock);
                        recorded.map_err(|earlier| Failure::Race(earlier, access))?;
                    }
                    found.push(old);
                    Ok(())
                });
        match outcome {
            Ok(()) => Ok(Column::of(found)),
            Err(failure) => Err(self.explain(failure, elements, found.len())),
        }
    }

    /// Keeps the access for a picture, if one is wanted. `dtype` is that of all its lanes.
    pub(super) fn sample(&self, elements: &Elements, dtype: DType, is_store: bool) {
        let Some(inspection) = self
            .host
            .run
            .inspection
            .as_ref()
            .filter(|it| it.takes_samples)
        else {
            return;
        };
        let buffer = elements.buffer;
        if !self.clock.is_first_block() || buffer.scope.level() == Some(MemoryLevel::Thread) {
            return;
        }
        let touch = |(position, thread): (usize, &ThreadId)| Touch {
            thread: (*thread).into(),
            indices: elements.indices_at(position),
            offset: elements.offsets[position],
        };
        inspection.offer(
            (elements.span, is_store, &buffer.name),
            elements.threads.len(),
            || AccessSample {
                span: elements.span,
                buffer: buffer.name.clone(),
                is_shared: buffer.scope.level() == Some(MemoryLevel::Block),
                is_store,
                bytes: dtype.bytes(),
                block: self.block,
                touches: elements.threads.iter().enumerate().map(touch).collect(),
            },
        );
    }

    fn explain(&self, failure: Failure, elements: &Elements, position: usize) -> Diagnostic {
        let (thread, element) = (elements.threads[position], elements.name_at(position));
        let is_shared = matches!(self.memories.all[elements.memory].place, Place::Shared(_));
        let error = match failure {
            Failure::Race(earlier, later) => self.race([earlier, later], elements, position),
            Failure::Fault(Fault::Outside) => self.trap(
                thread,
                format!("{element} is out of bounds of the storage behind it"),
            ),
            Failure::Fault(Fault::Unwritten) if is_shared => {
                let message = format!(
                    "{} reads {element}, which no thread of its block has written",
                    self.who(thread)
                );
                Diagnostic::trap(Span::NONE, message).with_help(
                    "each block has shared memory of its own, which starts with no value",
                )
            }
            Failure::Fault(Fault::Unwritten) => {
                self.trap(thread, format!("{element} is read before it is written"))
            }
        };
        error.or_at(elements.span)
    }

    fn race(&self, accesses: [Access; 2], elements: &Elements, position: usize) -> Diagnostic {
        let [(first, first_does), (second, second_does)] = accesses.map(|access| {
            let (span, action, block) = self.clock.describe(access);
            let verb = match action {
                Action::Read => "reads",
                Action::Write => "writes",
                Action::Atomic => "adds to",
            };
            let racing = RacingAccess {
                span,
                thread: access.thread().into(),
                block,
                is_store: action != Action::Read,
            };
            (
                racing,
                format!("{} {verb} it", self.who_in(access.thread(), block)),
            )
        });
        let (separation, help) = match (first.block == second.block, first.span == second.span) {
            (false, _) => (
                "and blocks run in any order",
                "no barrier joins two blocks: give each its own elements, add atomically, or use two launches",
            ),
            (true, true) => (
                "with no barrier between",
                "give each thread its own element, or use an atomic addition or an all-reduce",
            ),
            (true, false) => (
                "with no barrier between",
                "put `T.tvm_storage_sync(\"shared\")` between the two",
            ),
        };
        let element = elements.name_at(position);
        let message = format!("race on {element}: {first_does} and {second_does}, {separation}");
        let error = Diagnostic::trap(second.span, message)
            .with_label(first.span, first_does)
            .with_label(second.span, second_does)
            .with_help(help);
        if let Some(inspection) = &self.host.run.inspection {
            inspection.report.borrow_mut().race = Some(Race {
                buffer: elements.buffer.name.clone(),
                indices: elements.indices_at(position),
                grid: self.grid,
                block: self.block,
                accesses: [first, second],
            });
        }
        error
    }
}

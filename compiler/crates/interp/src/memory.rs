//! Memory that knows its size, and which of its bytes have been written.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tirlab_ir::tir::Stmt;
use tirlab_ir::{DType, Map, Scalar, Tensor};
use tirlab_source::{Diagnostic, Result, Setting, Span};

/// Hands out memory, up to a limit on what is held at once.
pub(super) struct Heap {
    limit: u64,
    held: Rc<Cell<u64>>,
    pub(super) tracks_writers: bool,
    is_zeroed: bool,
}

impl Heap {
    pub(super) fn new(limit: u64, tracks_writers: bool) -> Heap {
        Heap {
            limit,
            held: Rc::default(),
            tracks_writers,
            is_zeroed: false,
        }
    }

    /// The same heap, whose memory reads as zeros until it is written.
    pub(super) fn zeroed(self) -> Heap {
        Heap {
            is_zeroed: true,
            ..self
        }
    }

    pub(super) fn allocate(&self, dtype: DType, shape: &[i64]) -> Result<Pointer> {
        let extents = shape
            .iter()
            .map(|extent| u128::try_from(*extent).ok())
            .collect::<Option<Vec<_>>>();
        let extents = extents.ok_or_else(|| {
            Diagnostic::trap(
                Span::NONE,
                format!("cannot allocate the negative shape {shape:?}"),
            )
        })?;
        let size = extents
            .into_iter()
            .fold(dtype.bytes() as u128, u128::saturating_mul);
        let refusal = || {
            let message = format!(
                "allocating {size} bytes passes the memory limit of {} bytes",
                self.limit
            );
            Diagnostic::limit(Span::NONE, message).with_setting(Setting::MaxMemory)
        };
        if size > u128::from(self.limit.saturating_sub(self.held.get())) {
            return Err(refusal());
        }
        let size = usize::try_from(size).map_err(|_| refusal())?;
        let bytes = bytemuck::try_zeroed_vec(size).map_err(|()| refusal())?;
        let written = bytemuck::try_zeroed_vec(size).map_err(|()| refusal())?;
        self.held.set(self.held.get() + size as u64);
        let pointer = Pointer::to(Contents::Own { bytes, written }, Some(self.held.clone()));
        pointer.memory.borrow_mut().is_zeroed = self.is_zeroed;
        Ok(pointer)
    }
}

enum Contents {
    /// An input or a constant, copied only if the program writes to it.
    Shared(Tensor),
    Own {
        bytes: Vec<u8>,
        written: Vec<bool>,
    },
}

struct Memory {
    contents: Contents,
    writers: Map<usize, Stmt>,
    counted_in: Option<Rc<Cell<u64>>>,
    /// Whether what is not written may be read, as zeros.
    is_zeroed: bool,
}

impl Memory {
    fn bytes(&self) -> &[u8] {
        match &self.contents {
            Contents::Shared(tensor) => tensor.bytes(),
            Contents::Own { bytes, .. } => bytes,
        }
    }

    fn first_unwritten(&self, range: std::ops::Range<usize>) -> Option<usize> {
        match &self.contents {
            Contents::Shared(_) => None,
            Contents::Own { .. } if self.is_zeroed => None,
            Contents::Own { written, .. } => written[range].iter().position(|written| !written),
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(held) = &self.counted_in {
            held.set(held.get() - self.bytes().len() as u64);
        }
    }
}

pub(super) enum Fault {
    Outside,
    Unwritten,
}

#[derive(Clone)]
pub(super) struct Pointer {
    memory: Rc<RefCell<Memory>>,
    offset: i64,
}

impl Pointer {
    fn to(contents: Contents, counted_in: Option<Rc<Cell<u64>>>) -> Pointer {
        Pointer {
            memory: Rc::new(RefCell::new(Memory {
                contents,
                writers: Map::default(),
                counted_in,
                is_zeroed: false,
            })),
            offset: 0,
        }
    }

    pub(super) fn plus(&self, bytes: i64) -> Pointer {
        Pointer {
            memory: self.memory.clone(),
            offset: self.offset.saturating_add(bytes),
        }
    }

    /// The place of `size` bytes at `offset` from here, if they lie within the memory.
    fn range(&self, offset: i64, size: usize) -> Result<std::ops::Range<usize>, Fault> {
        let start = self
            .offset
            .checked_add(offset)
            .and_then(|start| usize::try_from(start).ok());
        let range = start.and_then(|start| Some(start..start.checked_add(size)?));
        range
            .filter(|range| range.end <= self.memory.borrow().bytes().len())
            .ok_or(Fault::Outside)
    }

    pub(super) fn read(&self, offset: i64, dtype: DType) -> Result<Scalar, Fault> {
        let range = self.range(offset, dtype.bytes())?;
        let memory = self.memory.borrow();
        match memory.first_unwritten(range.clone()) {
            Some(_) => Err(Fault::Unwritten),
            None => Ok(Scalar::read(dtype, &memory.bytes()[range])),
        }
    }

    pub(super) fn write(
        &self,
        offset: i64,
        dtype: DType,
        value: Scalar,
        writer: Option<&Stmt>,
    ) -> Result<(), Fault> {
        let range = self.range(offset, dtype.bytes())?;
        let mut memory = self.memory.borrow_mut();
        if let Contents::Shared(tensor) = &memory.contents {
            memory.contents = Contents::Own {
                bytes: tensor.bytes().to_vec(),
                written: vec![true; tensor.bytes().len()],
            };
        }
        if let Some(writer) = writer {
            memory.writers.insert(range.start, writer.clone());
        }
        if let Contents::Own { bytes, written } = &mut memory.contents {
            value.write(dtype, &mut bytes[range.clone()]);
            written[range].fill(true);
        }
        Ok(())
    }

    /// Takes `size` bytes for a new tensor: what an earlier one left there counts as unwritten.
    pub(super) fn claim(&self, size: usize) -> Result<(), Fault> {
        let range = self.range(0, size)?;
        if let Contents::Own { bytes, written } = &mut self.memory.borrow_mut().contents {
            bytes[range.clone()].fill(0);
            written[range].fill(false);
        }
        Ok(())
    }
}

/// A dense tensor in memory.
#[derive(Clone)]
pub(super) struct Array {
    pub(super) data: Pointer,
    pub(super) dtype: DType,
    pub(super) shape: Vec<i64>,
}

impl Array {
    pub(super) fn of(tensor: &Tensor) -> Array {
        let shape = tensor.shape().iter().map(|extent| *extent as i64).collect();
        Array {
            data: Pointer::to(Contents::Shared(tensor.clone()), None),
            dtype: tensor.dtype(),
            shape,
        }
    }

    /// Copies the contents out. `what` names the tensor if part of it was never written.
    pub(super) fn to_tensor(&self, what: &str, span: Span) -> Result<Tensor> {
        let shape: Vec<usize> = self.shape.iter().map(|extent| *extent as usize).collect();
        let range = self
            .data
            .range(0, Tensor::size_in_bytes(self.dtype, &shape)?);
        let range = range
            .map_err(|_| Diagnostic::trap(span, format!("{what} lies outside its storage")))?;
        let memory = self.data.memory.borrow();
        let tensor = match &memory.contents {
            Contents::Shared(tensor)
                if tensor.dtype() == self.dtype && tensor.bytes().len() == range.len() =>
            {
                tensor.reshaped(shape)?
            }
            _ => Tensor::new(self.dtype, shape, memory.bytes()[range.clone()].to_vec())?,
        };
        match memory.first_unwritten(range) {
            Some(byte) => {
                let element = tensor.coordinates(byte / self.dtype.bytes());
                Err(Diagnostic::trap(
                    span,
                    format!("element {element:?} of {what} was never written"),
                ))
            }
            None => Ok(tensor),
        }
    }

    pub(super) fn writer(&self, element: usize) -> Option<Stmt> {
        let offset =
            usize::try_from(self.data.offset).ok()? + element * self.dtype.element().bytes();
        self.data.memory.borrow().writers.get(&offset).cloned()
    }
}

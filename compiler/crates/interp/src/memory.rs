//! Memory that knows its size, and which of its bytes have been written.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Argument, Written};
use tirlab_ir::tir::Stmt;
use tirlab_ir::{DType, Map, Scalar, Tensor};
use tirlab_source::{Diagnostic, Result, Setting, Span};

/// Hands out memory, up to a limit on what is held at once.
pub(super) struct Heap {
    pub(super) limit: u64,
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
    /// Whether it holds arbitrary values, in place of those that an inspection did not compute.
    is_stale: bool,
    /// Its number on a real GPU. Once it has one, the host may neither read nor write it.
    device_buffer: Option<usize>,
}

impl Memory {
    fn bytes(&self) -> &[u8] {
        match &self.contents {
            Contents::Shared(tensor) => tensor.bytes(),
            Contents::Own { bytes, .. } => bytes,
        }
    }

    fn make_writable(&mut self) {
        if let Contents::Shared(tensor) = &self.contents {
            self.contents = Contents::Own {
                bytes: tensor.bytes().to_vec(),
                written: vec![true; tensor.bytes().len()],
            };
        }
    }

    fn first_unwritten(&self, range: std::ops::Range<usize>) -> Option<usize> {
        match &self.contents {
            _ if self.device_buffer.is_some() => Some(0),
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
                is_stale: false,
                device_buffer: None,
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

    /// The bytes from the start of its memory.
    pub(super) fn offset(&self) -> i64 {
        self.offset
    }

    /// The start of its memory.
    pub(super) fn start(&self) -> Pointer {
        self.plus(self.offset.saturating_neg())
    }

    pub(super) fn shares_memory(&self, other: &Pointer) -> bool {
        Rc::ptr_eq(&self.memory, &other.memory)
    }

    pub(super) fn is_stale(&self) -> bool {
        self.memory.borrow().is_stale
    }

    pub(super) fn device_buffer(&self) -> Option<usize> {
        self.memory.borrow().device_buffer
    }

    pub(super) fn move_to_device(&self, buffer: usize) {
        self.memory.borrow_mut().device_buffer = Some(buffer);
    }

    /// A copy of its whole memory.
    pub(super) fn contents(&self) -> Vec<u8> {
        self.memory.borrow().bytes().to_vec()
    }

    /// Fills its memory with small positive values of `dtype`, few of them alike, since equal values hide races.
    pub(super) fn make_stale(&self, dtype: DType) {
        /// A prime, so that no stride of a tile meets one value again and again. It fits an int8.
        const VALUES: usize = 113;
        let mut memory = self.memory.borrow_mut();
        if std::mem::replace(&mut memory.is_stale, true) || !dtype.is_runnable() {
            return;
        }
        memory.make_writable();
        if let Contents::Own { bytes, written } = &mut memory.contents {
            for (position, element) in bytes.chunks_exact_mut(dtype.bytes()).enumerate() {
                let number = position % VALUES + 1;
                let value = match dtype.is_float() {
                    true => Scalar::Float(number as f64 / 128.0),
                    false => Scalar::Int(number as i64),
                };
                value.write(dtype, element);
            }
            written.fill(true);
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
        if memory.device_buffer.is_some() {
            return Err(Fault::Outside);
        }
        memory.make_writable();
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

/// `None` if an extent is negative or the product overflows.
pub(super) fn element_count(shape: &[i64]) -> Option<usize> {
    shape.iter().try_fold(1usize, |count, extent| {
        count.checked_mul(usize::try_from(*extent).ok()?)
    })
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

    /// The same memory under another shape.
    pub(super) fn reshaped(&self, shape: &[i64]) -> Result<Array> {
        if element_count(shape) != element_count(&self.shape) {
            let message = format!("cannot reshape {:?} to {shape:?}", self.shape);
            return Err(Diagnostic::trap(Span::NONE, message));
        }
        Ok(Array {
            shape: shape.to_vec(),
            ..self.clone()
        })
    }

    /// The start of the same memory under another shape and type.
    pub(super) fn viewed(&self, shape: &[i64], dtype: DType) -> Result<Array> {
        let view = Array {
            data: self.data.clone(),
            dtype,
            shape: shape.to_vec(),
        };
        match (view.range(), self.range()) {
            (Some(part), Some(whole)) if part.end <= whole.end => Ok(view),
            _ => {
                let message = format!("a view of {dtype}{shape:?} does not fit in its tensor");
                Err(Diagnostic::trap(Span::NONE, message))
            }
        }
    }

    /// The bytes of its memory that it covers, if it lies within them.
    fn range(&self) -> Option<std::ops::Range<usize>> {
        let size = element_count(&self.shape)?.checked_mul(self.dtype.bytes())?;
        self.data.range(0, size).ok()
    }

    pub(super) fn overlaps(&self, other: &Array) -> bool {
        let ranges = self.range().zip(other.range());
        self.data.shares_memory(&other.data)
            && ranges.is_some_and(|(a, b)| a.start < b.end && b.start < a.end)
    }

    pub(super) fn of_argument(argument: &Argument) -> Array {
        let array = Array::of(&argument.tensor);
        if argument.written != Written::All {
            array.assign(argument);
        }
        array
    }

    pub(super) fn to_argument(&self) -> Option<Argument> {
        let range = self.range()?;
        let memory = self.data.memory.borrow();
        let flags = match &memory.contents {
            Contents::Own { written, .. } if written[range.clone()].contains(&false) => {
                &written[range.clone()]
            }
            _ => return Some(self.to_tensor("", Span::NONE).ok()?.into()),
        };
        let shape = self.shape.iter().map(|extent| *extent as usize).collect();
        if !flags.contains(&true) {
            let tensor = Tensor::zeros(self.dtype, shape).ok()?;
            let written = Written::Nothing;
            return Some(Argument { tensor, written });
        }
        let bytes = memory.bytes()[range].iter().zip(flags);
        let bytes = bytes.map(|(byte, is_written)| byte * u8::from(*is_written));
        Some(Argument {
            tensor: Tensor::new(self.dtype, shape, bytes.collect()).ok()?,
            written: Written::Bytes(flags.into()),
        })
    }

    /// Takes the contents of `argument`, which has this array's type.
    pub(super) fn assign(&self, argument: &Argument) {
        let Some(range) = self.range() else { return };
        let mut memory = self.data.memory.borrow_mut();
        memory.make_writable();
        if let Contents::Own { bytes, written } = &mut memory.contents {
            bytes[range.clone()].copy_from_slice(argument.tensor.bytes());
            match &argument.written {
                Written::All => written[range].fill(true),
                Written::Nothing => written[range].fill(false),
                Written::Bytes(flags) => written[range].copy_from_slice(flags),
            }
        }
    }

    pub(super) fn writer(&self, element: usize) -> Option<Stmt> {
        let offset =
            usize::try_from(self.data.offset).ok()? + element * self.dtype.element().bytes();
        self.data.memory.borrow().writers.get(&offset).cloned()
    }
}

//! Runs only the host's side of a split program, and lists the launches that it makes, for a real GPU to carry out.

use std::cell::RefCell;

use tirlab_ir::{DType, Module, Name, Scalar, Tensor};
use tirlab_source::{Diagnostic, DiagnosticKind, Result, Span, unsupported};

use super::Shape;
use crate::graph::Datum;
use crate::memory::{Heap, Pointer};
use crate::{Limits, Run};

/// What a run asks of the device.
pub struct Recording {
    /// What each of the device's buffers holds at the start.
    pub buffers: Vec<Vec<u8>>,
    /// In order.
    pub launches: Vec<RecordedLaunch>,
    /// The entry function's.
    pub results: Vec<RecordedResult>,
}

/// One call of a device function.
pub struct RecordedLaunch {
    /// The function's name.
    pub function: Name,
    /// Its blocks.
    pub grid: Shape,
    /// For each pointer that it takes, a position in [`Recording::buffers`].
    pub buffers: Vec<usize>,
    /// The numbers that it takes.
    pub scalars: Vec<Scalar>,
}

/// Where a result is once every launch has ended.
pub enum RecordedResult {
    /// No launch touched it.
    OnHost(Tensor),
    /// It starts at the first byte of a buffer.
    OnDevice {
        /// A position in [`Recording::buffers`].
        buffer: usize,
        /// The type of its elements.
        dtype: DType,
        /// Its extents.
        shape: Vec<usize>,
    },
}

#[derive(Default)]
pub(crate) struct Recorder {
    /// The function that the host called last, with its arguments.
    call: RefCell<Option<(Name, Vec<Datum>)>>,
    memories: RefCell<Vec<Pointer>>,
    launches: RefCell<Vec<RecordedLaunch>>,
}

/// Records a run of `entry`, whose launches `SplitHostDevice` has made functions.
///
/// The program must be known to run without a trap on these inputs: here a trap means that the host has touched memory
/// which the device holds.
pub fn record_launches(
    module: &Module,
    entry: &str,
    inputs: &[Tensor],
    limits: &Limits,
) -> Result<Recording> {
    let heap = Heap::new(limits.memory_bytes, false).zeroed();
    let recorder = Recorder::default();
    let run = Run {
        recorder: Some(&recorder),
        ..Run::new(module, limits, heap)
    };
    let results = run.call_entry(entry, inputs).map_err(host_access)?;
    let results = results.iter().enumerate();
    let results = results
        .map(|(index, result)| recorded_result(result, index))
        .collect::<Result<_>>()?;
    let memories = recorder.memories.take();
    Ok(Recording {
        buffers: memories.iter().map(Pointer::contents).collect(),
        launches: recorder.launches.take(),
        results,
    })
}

fn host_access(error: Diagnostic) -> Diagnostic {
    if error.kind() != DiagnosticKind::Trap {
        return error;
    }
    let construct = "launching kernels whose memory the host uses between them";
    Diagnostic::unsupported(error.span(), construct)
}

fn recorded_result(result: &Datum, index: usize) -> Result<RecordedResult> {
    if let Datum::Array(array) = result
        && let Some(buffer) = array.data.device_buffer()
    {
        require_whole(&array.data)?;
        return Ok(RecordedResult::OnDevice {
            buffer,
            dtype: array.dtype,
            shape: array.shape.iter().map(|extent| *extent as usize).collect(),
        });
    }
    let tensor = result.to_tensor(index, Span::NONE)?;
    Ok(RecordedResult::OnHost(tensor))
}

fn require_whole(pointer: &Pointer) -> Result<()> {
    if pointer.offset() != 0 {
        unsupported!(Span::NONE, "giving a device a part of a buffer");
    }
    Ok(())
}

impl Recorder {
    pub(crate) fn note_call(&self, function: &Name, arguments: &[Datum]) {
        let call = (function.clone(), arguments.to_vec());
        self.call.replace(Some(call));
    }

    /// Records the launch that is the body of the function which was called last.
    pub(super) fn note_launch(&self, grid: Shape) -> Result<()> {
        let Some((function, arguments)) = self.call.take() else {
            unsupported!(Span::NONE, "a launch that is not a function of its own");
        };
        let (mut buffers, mut scalars) = (Vec::new(), Vec::new());
        for argument in &arguments {
            match argument {
                Datum::Storage(pointer) => buffers.push(self.buffer_of(pointer)?),
                Datum::Prim(value, _) => scalars.push(*value),
                other => unsupported!(Span::NONE, "giving a device {}", other.describe()),
            }
        }
        self.launches.borrow_mut().push(RecordedLaunch {
            function,
            grid,
            buffers,
            scalars,
        });
        Ok(())
    }

    fn buffer_of(&self, pointer: &Pointer) -> Result<usize> {
        require_whole(pointer)?;
        if let Some(buffer) = pointer.device_buffer() {
            return Ok(buffer);
        }
        let mut memories = self.memories.borrow_mut();
        let buffer = memories.len();
        pointer.move_to_device(buffer);
        memories.push(pointer.clone());
        Ok(buffer)
    }
}

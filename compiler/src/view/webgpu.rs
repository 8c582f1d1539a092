//! A program as work for a WebGPU device, and what to say of that device's answer.

use serde::Serialize;
use serde_bytes::ByteBuf;
use tirlab_codegen::gpu::{EntryPoint, wgsl_with_entry_points};
use tirlab_interp::{self as interp, RecordedLaunch, RecordedResult};
use tirlab_ir::{Scalar, Tensor};
use tirlab_source::{Diagnostic, Result, Span, unsupported};

use crate::pipeline::Compilation;

/// The statements that the host's side may run. It only computes sizes and launches, so more means an endless loop.
const HOST_STEPS: u64 = 10_000_000;

/// What the browser does: it fills the buffers, makes the dispatches in order, and reads some buffers back.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GpuWork {
    pub wgsl: String,
    pub buffers: Vec<ByteBuf>,
    pub dispatches: Vec<Dispatch>,
    /// Positions in `buffers`.
    pub read_back: Vec<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dispatch {
    pub entry_point: String,
    pub workgroups: [u32; 3],
    /// The storage buffers, from binding 0.
    pub bindings: Vec<Binding>,
    /// The words of the uniform buffer, which is the next binding unless there are none.
    pub uniforms: Vec<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    /// A position in [`GpuWork::buffers`].
    pub buffer: usize,
    pub is_written: bool,
}

/// One run of a program on a device.
pub struct GpuRun {
    pub work: GpuWork,
    results: Vec<RecordedResult>,
}

impl GpuRun {
    /// The program must have been simulated on these inputs, since WGSL checks neither bounds nor races.
    pub fn new(compilation: &Compilation, inputs: &[Tensor]) -> Result<GpuRun> {
        let lowered = compilation.for_gpu_listing("wgsl")?;
        let module = lowered.result()?;
        let (lines, entry_points) = wgsl_with_entry_points(module)?;
        let limits = interp::Limits {
            memory_bytes: compilation.compiler().max_memory(),
            steps: HOST_STEPS,
        };
        let recording = interp::record_launches(module, lowered.entry()?.0, inputs, &limits)?;
        let launches = recording.launches.iter();
        let dispatches = launches.map(|launch| Dispatch::of(launch, &entry_points));
        let read_back = recording.results.iter().filter_map(|result| match result {
            RecordedResult::OnDevice { buffer, .. } => Some(*buffer),
            RecordedResult::OnHost(_) => None,
        });
        let work = GpuWork {
            wgsl: lines.into_iter().map(|line| line.text + "\n").collect(),
            buffers: recording.buffers.into_iter().map(ByteBuf::from).collect(),
            dispatches: dispatches.collect::<Result<_>>()?,
            read_back: read_back.collect(),
        };
        let results = recording.results;
        Ok(GpuRun { work, results })
    }

    /// The program's results, from the contents of the buffers that [`GpuWork::read_back`] lists.
    pub fn results(&self, read_back: Vec<ByteBuf>) -> Result<Vec<Tensor>> {
        let mut read_back = read_back.into_iter();
        let tensor = |result: &RecordedResult| match result {
            RecordedResult::OnHost(tensor) => Ok(tensor.clone()),
            RecordedResult::OnDevice { dtype, shape, .. } => {
                let mut bytes = read_back.next().unwrap_or_default().into_vec();
                // A device's buffer is a whole number of words.
                bytes.truncate(Tensor::size_in_bytes(*dtype, shape)?);
                Tensor::new(*dtype, shape.clone(), bytes)
            }
        };
        self.results.iter().map(tensor).collect()
    }
}

impl Dispatch {
    fn of(launch: &RecordedLaunch, entry_points: &[EntryPoint]) -> Result<Dispatch> {
        let is_called = |entry_point: &&EntryPoint| entry_point.function == launch.function;
        let Some(entry_point) = entry_points.iter().find(is_called) else {
            let message = format!("the WGSL lacks `{}`", launch.function);
            return Err(Diagnostic::bug(Span::NONE, message));
        };
        let pointers = launch.buffers.iter().zip(&entry_point.writes);
        let bindings = pointers.map(|(&buffer, &is_written)| Binding { buffer, is_written });
        let [x, y, z] = launch.grid.0.map(|extent| word(&Scalar::Int(extent)));
        Ok(Dispatch {
            entry_point: entry_point.name.clone(),
            workgroups: [x?, y?, z?],
            bindings: bindings.collect(),
            uniforms: launch.scalars.iter().map(word).collect::<Result<_>>()?,
        })
    }
}

/// The bits of a number in the 32-bit type that WGSL computes it in.
fn word(value: &Scalar) -> Result<u32> {
    match *value {
        Scalar::Float(value) => Ok((value as f32).to_bits()),
        Scalar::Int(value) => match i32::try_from(value) {
            Ok(value) => Ok(value.cast_unsigned()),
            Err(_) => unsupported!(Span::NONE, "{value}, which needs 64 bits, in WGSL"),
        },
    }
}

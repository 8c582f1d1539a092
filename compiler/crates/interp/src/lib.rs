//! The reference interpreter: it runs any stage, plainly and slowly.
//!
//! It depends on no pass, so it can check them all. It traps every access outside a dimension and
//! every read of memory that was not written. Parallel loops run in order. The threads of a GPU
//! block run in lockstep, and a race between two is a trap.

mod calls;
mod expr;
mod frame;
mod gpu;
mod graph;
mod graph_loop;
mod math;
mod memory;
mod stmt;
mod vm;

use std::cell::{Cell, RefCell};

pub use self::calls::{Argument, KernelRunner, Written, call_kernel, last_writer, run_delegating};
pub use self::gpu::{
    AccessSample, Race, RacingAccess, RecordedLaunch, RecordedResult, Recording, Shape,
    ThreadReport, Touch, inspect_threads, record_launches,
};
use self::gpu::{Inspection, Recorder};
use self::graph::Datum;
use self::memory::{Array, Heap};
use tirlab_ir::tir::{Param, PrimFunc, Stmt};
use tirlab_ir::{Func, Map, Module, Tensor};
use tirlab_source::{Cancellation, Diagnostic, Result, Span, limits};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory_bytes: u64,
    /// Statements that may run.
    pub steps: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            memory_bytes: limits::DEFAULT_MEMORY_BYTES,
            steps: u64::MAX,
        }
    }
}

/// Runs `entry`. A graph function takes and gives its leaves; a TIR function takes all its
/// parameters and gives all its buffers.
pub fn run(
    module: &Module,
    entry: &str,
    inputs: &[Tensor],
    limits: &Limits,
) -> Result<Vec<Tensor>> {
    let heap = Heap::new(limits.memory_bytes, false);
    run_in(heap, module, entry, inputs, limits, None)
}

/// As [`run`], but memory that was not written holds zeros, as it does in generated code, and it can be cancelled.
pub fn run_on_zeroed_memory(
    module: &Module,
    entry: &str,
    inputs: &[Tensor],
    limits: &Limits,
    cancellation: &Cancellation,
) -> Result<Vec<Tensor>> {
    let heap = Heap::new(limits.memory_bytes, false).zeroed();
    run_in(heap, module, entry, inputs, limits, Some(cancellation))
}

fn run_in(
    heap: Heap,
    module: &Module,
    entry: &str,
    inputs: &[Tensor],
    limits: &Limits,
    cancellation: Option<&Cancellation>,
) -> Result<Vec<Tensor>> {
    let span = module.get(entry).map_or(Span::NONE, Func::span);
    let module = &tirlab_ops::legalize(module)?;
    let run = Run {
        cancellation,
        ..Run::new(module, limits, heap)
    };
    run.call_entry(entry, inputs)?
        .iter()
        .enumerate()
        .map(|(index, result)| result.to_tensor(index, span))
        .collect()
}

/// What all the calls of one run share.
struct Run<'a> {
    module: &'a Module,
    heap: Heap,
    steps_left: Cell<u64>,
    depth: Cell<usize>,
    runner: Option<KernelRunner<'a>>,
    cancellation: Option<&'a Cancellation>,
    /// For each function that has been called, its body with its launches spelt out, if it has any.
    elaborations: RefCell<Map<*const PrimFunc, Option<Stmt>>>,
    /// Present if the run only looks for races, and may leave out what takes too long.
    inspection: Option<Inspection>,
    /// Present if launches are listed, and not carried out.
    recorder: Option<&'a Recorder>,
}

impl<'a> Run<'a> {
    fn new(module: &'a Module, limits: &Limits, heap: Heap) -> Run<'a> {
        Run {
            module,
            heap,
            steps_left: Cell::new(limits.steps),
            depth: Cell::new(0),
            runner: None,
            cancellation: None,
            elaborations: RefCell::default(),
            inspection: None,
            recorder: None,
        }
    }

    fn call_entry(&self, entry: &str, inputs: &[Tensor]) -> Result<Vec<Datum>> {
        let (_, function) = self.module.entry(Some(entry))?;
        match function {
            Func::Graph(function) => self.call_graph_entry(function, inputs),
            Func::Prim(function) => self.call_kernel_entry(function, inputs),
        }
        .map_err(|error| error.or_at(function.span()))
    }

    fn call_kernel_entry(&self, function: &PrimFunc, inputs: &[Tensor]) -> Result<Vec<Datum>> {
        let argument = |(param, input): (&Param, &Tensor)| match (param, input.get(0)) {
            (Param::Scalar(_), Some(value)) if input.shape().is_empty() => {
                Datum::Prim(value, input.dtype())
            }
            _ => Datum::Array(Array::of(input)),
        };
        let args: Vec<Datum> = function.params.iter().zip(inputs).map(argument).collect();
        self.call_kernel(function, &args)?;
        Ok(args
            .into_iter()
            .zip(&function.params)
            .filter(|(_, param)| param.as_buffer().is_some())
            .map(|arg| arg.0)
            .collect())
    }

    fn step(&self, span: Span) -> Result<()> {
        if let Some(cancellation) = self.cancellation {
            cancellation.check()?;
        }
        let left = self.steps_left.get().checked_sub(1);
        self.steps_left.set(left.ok_or_else(|| {
            Diagnostic::limit(span, "the program runs too long for the interpreter")
        })?);
        Ok(())
    }

    fn nested<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.depth.get() >= limits::CALL_DEPTH {
            return Err(Diagnostic::limit(
                Span::NONE,
                format!("calls nest more than {} deep", limits::CALL_DEPTH),
            ));
        }
        self.depth.set(self.depth.get() + 1);
        let result = call();
        self.depth.set(self.depth.get() - 1);
        result
    }
}

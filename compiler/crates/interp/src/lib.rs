//! The reference interpreter: it runs any stage, plainly and slowly.
//!
//! It depends on no pass, so it can check them all. It traps every access outside a dimension and
//! every read of memory that was not written. Parallel loops run in order.

mod expr;
mod frame;
mod graph;
mod math;
mod memory;
mod stmt;

use std::cell::Cell;

use self::graph::Datum;
use self::memory::{Array, Heap};
use tirlab_ir::tir::{Param, PrimFunc, Stmt};
use tirlab_ir::{Func, Module, Tensor};
use tirlab_source::{Diagnostic, Result, Span, limits};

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
    run_in(
        Heap::new(limits.memory_bytes, false),
        module,
        entry,
        inputs,
        limits,
    )
}

/// As [`run`], but memory that was not written holds zeros, as it does in generated code.
pub fn run_on_zeroed_memory(
    module: &Module,
    entry: &str,
    inputs: &[Tensor],
    limits: &Limits,
) -> Result<Vec<Tensor>> {
    run_in(
        Heap::new(limits.memory_bytes, false).zeroed(),
        module,
        entry,
        inputs,
        limits,
    )
}

fn run_in(
    heap: Heap,
    module: &Module,
    entry: &str,
    inputs: &[Tensor],
    limits: &Limits,
) -> Result<Vec<Tensor>> {
    let span = module.get(entry).map_or(Span::NONE, Func::span);
    let results = call_entry(module, entry, inputs, limits, heap)?;
    results
        .iter()
        .enumerate()
        .map(|(index, result)| result.to_tensor(index, span))
        .collect()
}

/// Runs `entry`, and finds the store that last wrote one element of one result.
pub fn last_writer(
    module: &Module,
    entry: &str,
    inputs: &[Tensor],
    limits: &Limits,
    (result, element): (usize, usize),
) -> Option<Stmt> {
    match call_entry(
        module,
        entry,
        inputs,
        limits,
        Heap::new(limits.memory_bytes, true),
    )
    .ok()?
    .get(result)?
    {
        Datum::Array(array) => array.writer(element),
        _ => None,
    }
}

fn call_entry(
    module: &Module,
    entry: &str,
    inputs: &[Tensor],
    limits: &Limits,
    heap: Heap,
) -> Result<Vec<Datum>> {
    let module = &tirlab_ops::legalize(module)?;
    let run = Run {
        module,
        heap,
        steps_left: Cell::new(limits.steps),
        depth: Cell::new(0),
    };
    let (_, function) = module.entry(Some(entry))?;
    match function {
        Func::Graph(function) => run.call_graph_entry(function, inputs),
        Func::Prim(function) => run.call_kernel_entry(function, inputs),
    }
    .map_err(|error| error.or_at(function.span()))
}

/// What all the calls of one run share.
struct Run<'a> {
    module: &'a Module,
    heap: Heap,
    steps_left: Cell<u64>,
    depth: Cell<usize>,
}

impl Run<'_> {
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

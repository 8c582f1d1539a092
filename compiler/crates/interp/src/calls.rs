//! Kernel calls as plain data, so that a checker can record them, replay them, or run them by other means.

use std::sync::Arc;

use tirlab_ir::tir::{Param, PrimFunc, Stmt};
use tirlab_ir::{Module, Name, Tensor};
use tirlab_source::{Diagnostic, Result, Span};

use super::graph::Datum;
use super::memory::{Array, Heap};
use super::{Limits, Run};

/// Which bytes of an argument hold a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Written {
    /// All of them.
    All,
    /// None, as in an output that has just been allocated.
    Nothing,
    /// One flag for each byte.
    Bytes(Arc<[bool]>),
}

/// One argument of a kernel, before or after the call. A number is a tensor of rank 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Argument {
    /// The contents, with zeros where nothing was written.
    pub tensor: Tensor,
    /// Which of them may be read.
    pub written: Written,
}

impl Argument {
    /// Whether the element at `index`, in row-major order, holds a value.
    pub fn holds(&self, index: usize) -> bool {
        match &self.written {
            Written::All => true,
            Written::Nothing => false,
            Written::Bytes(flags) => flags[index * self.tensor.dtype().element().bytes()],
        }
    }
}

impl From<Tensor> for Argument {
    fn from(tensor: Tensor) -> Argument {
        Argument {
            tensor,
            written: Written::All,
        }
    }
}

/// Runs the named kernel of a module, and gives all its arguments as the call leaves them.
pub type KernelRunner<'a> = &'a dyn Fn(&Module, &Name, Vec<Argument>) -> Result<Vec<Argument>>;

/// As [`run`](super::run), but a graph's calls of kernels go to `runner`.
///
/// A kernel that returns a number, or that writes to memory which it is given twice, is still interpreted.
pub fn run_delegating(
    module: &Module,
    entry: &str,
    inputs: &[Tensor],
    limits: &Limits,
    runner: KernelRunner,
) -> Result<Vec<Tensor>> {
    let module = &tirlab_ops::legalize(module)?;
    let run = Run {
        runner: Some(runner),
        ..Run::new(module, limits, Heap::new(limits.memory_bytes, false))
    };
    let span = module.entry(Some(entry))?.1.span();
    let results = run.call_entry(entry, inputs)?;
    let results = results.iter().enumerate();
    results
        .map(|(index, result)| result.to_tensor(index, span))
        .collect()
}

/// Interprets one call of a kernel, and gives all its arguments as the call leaves them.
pub fn call_kernel(
    module: &Module,
    kernel: &PrimFunc,
    arguments: &[Argument],
    limits: &Limits,
) -> Result<Vec<Argument>> {
    let data = call(module, kernel, arguments, limits, false)?;
    let after: Option<Vec<Argument>> = data.iter().map(Datum::to_argument).collect();
    after.ok_or_else(|| Diagnostic::bug(Span::NONE, "a call has changed an argument's type"))
}

/// Interprets one call of a kernel, and finds the store that last wrote one element of one argument.
pub fn last_writer(
    module: &Module,
    kernel: &PrimFunc,
    arguments: &[Argument],
    limits: &Limits,
    (argument, element): (usize, usize),
) -> Option<Stmt> {
    let data = call(module, kernel, arguments, limits, true).ok()?;
    match data.get(argument)? {
        Datum::Array(array) => array.writer(element),
        _ => None,
    }
}

fn call(
    module: &Module,
    kernel: &PrimFunc,
    arguments: &[Argument],
    limits: &Limits,
    tracks_writers: bool,
) -> Result<Vec<Datum>> {
    let datum = |(position, argument): (usize, &Argument)| {
        let tensor = &argument.tensor;
        match (kernel.params.get(position), tensor.get(0)) {
            (Some(Param::Scalar(var)), Some(value))
                if tensor.shape().is_empty() && !var.dtype().is_handle() =>
            {
                Datum::Prim(value, tensor.dtype())
            }
            _ => Datum::Array(Array::of_argument(argument)),
        }
    };
    let data: Vec<Datum> = arguments.iter().enumerate().map(datum).collect();
    let heap = Heap::new(limits.memory_bytes, tracks_writers);
    Run::new(module, limits, heap)
        .call_kernel(kernel, &data)
        .map_err(|error| error.or_at(kernel.span))?;
    Ok(data)
}

impl Datum {
    fn to_argument(&self) -> Option<Argument> {
        match self {
            Datum::Array(array) => array.to_argument(),
            Datum::Prim(value, dtype) => Some(Tensor::scalar(*dtype, *value).into()),
            _ => None,
        }
    }
}

impl Run<'_> {
    /// Hands the call to the runner, and says whether that has carried it out.
    pub(super) fn delegate(&self, name: &Name, kernel: &PrimFunc, data: &[Datum]) -> Result<bool> {
        let (Some(runner), true) = (self.runner, kernel.returns.is_void()) else {
            return Ok(false);
        };
        let before: Option<Vec<Argument>> = data.iter().map(Datum::to_argument).collect();
        let Some(before) = before else {
            return Ok(false);
        };
        let after = runner(self.module, name, before.clone())?;
        let arrays = || {
            let data = data.iter().enumerate();
            data.filter_map(|(position, datum)| match datum {
                Datum::Array(array) => Some((position, array)),
                _ => None,
            })
        };
        let changed: Vec<(usize, &Array)> = arrays()
            .filter(|(position, _)| before[*position] != after[*position])
            .collect();
        for (position, array) in &changed {
            // The runner saw separate copies, so it could not let a store show through another argument.
            if arrays().any(|(at, other)| at != *position && array.overlaps(other)) {
                return Ok(false);
            }
        }
        for (position, array) in changed {
            array.assign(&after[position]);
        }
        Ok(true)
    }
}

//! Running the generated Wasm in a host's engine, and timing it.

use std::cell::RefCell;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Agreement, Explorer, GpuRun, Instance, Values};
use crate::exchange::npz;
use crate::pipeline::{Compilation, Stage, StageKind};
use crate::triage::{Probe, first_difference_beyond_rounding};
use tirlab_codegen::lir::Program;
use tirlab_codegen::wasm::{self, WasmOptions};
use tirlab_ir::tir::PrimFunc;
use tirlab_ir::{Func, Tensor};
use tirlab_passes::Machine;
use tirlab_source::{Diagnostic, Result, Span};

/// A browser's clock ticks every 0.1 ms or more slowly, so calls are timed in batches of at least this long.
const BATCH: f64 = 10.0;
/// Timing goes on for this long, and for [`WARM_CALLS`] calls unless they would take [`PATIENCE`].
const TIMING: f64 = 250.0;
/// An engine optimises a function only after it has been called.
const WARM_CALLS: u32 = 4;
const PATIENCE: f64 = 3_000.0;
/// Results past this many are counted but not shown.
const MOST_SHOWN: usize = 16;

/// A WebAssembly engine.
pub trait WasmHost {
    fn accepts(&self, module: &[u8]) -> bool;

    /// It must provide `tirlab.clock`, which gives the time in milliseconds.
    fn instantiate(&self, module: &[u8]) -> Result<Box<dyn Instance>>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub values: Vec<Values>,
    /// How many results there are to show, of which `values` has the first.
    pub count: usize,
    pub time: f64,
    /// What the text's schedule is measured against, if it has one.
    pub baseline: Option<Baseline>,
    /// The slowest first.
    pub kernels: Vec<KernelTime>,
    /// Whether the program is for a GPU, whose threads were simulated.
    pub is_simulated: bool,
    /// Which of its launches were too large to check whole.
    pub notes: Vec<String>,
}

/// The same program, but with the scheduled kernels as they were written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub kernels: Vec<String>,
    pub time: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelTime {
    pub name: String,
    pub span: Span,
    pub calls: u32,
    pub time: f64,
}

pub(super) struct Loaded {
    module: wasm::Module,
    instance: Box<dyn Instance>,
}

impl Loaded {
    pub(super) fn new(compilation: &Compilation, host: &dyn WasmHost) -> Result<Loaded> {
        Loaded::of(
            compilation.lower(Machine::SIMD128)?.into(),
            compilation,
            host,
            false,
        )
    }

    fn of(
        program: Arc<Program>,
        compilation: &Compilation,
        host: &dyn WasmHost,
        profile: bool,
    ) -> Result<Loaded> {
        let max_memory = compilation.compiler().max_memory();
        let compile = |relaxed_fma| {
            wasm::compile(
                program.clone(),
                &WasmOptions {
                    relaxed_fma,
                    profile,
                    standalone: false,
                    max_memory,
                },
            )
        };
        let module = Some(compile(true)?)
            .filter(|module| host.accepts(&module.bytes))
            .map_or_else(|| compile(false), Ok)?;
        let mut instance = host.instantiate(&module.bytes)?;
        module.load(&mut *instance)?;
        Ok(Loaded { module, instance })
    }

    pub(super) fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.module.run(&mut *self.instance, inputs)
    }

    /// The time of one call in the best batch, and the number of calls.
    fn time(&mut self, inputs: &[Tensor], now: &dyn Fn() -> f64) -> Result<(f64, u32)> {
        let (start, mut best, mut calls) = (now(), f64::INFINITY, 0);
        while now() - start < if calls < WARM_CALLS { PATIENCE } else { TIMING } {
            let (batch_start, before) = (now(), calls);
            while calls == before || now() - batch_start < BATCH {
                self.run(inputs)?;
                calls += 1;
            }
            best = best.min((now() - batch_start) / f64::from(calls - before));
        }
        Ok((best, calls))
    }
}

impl Explorer {
    /// The inputs in an `.npz` file, or seeded ones. It also runs the passes that are left.
    pub(super) fn inputs(&mut self, file: Option<&[u8]>) -> Result<Vec<Tensor>> {
        let compilation = &self.compilation;
        let inputs = match file {
            Some(file) => {
                compilation.bind_inputs(npz::read(file, compilation.compiler().max_memory())?)?
            }
            None => compilation.seeded_inputs()?,
        };
        self.compilation.finish();
        Ok(inputs)
    }

    /// Runs the program on the inputs in an `.npz` file, or on seeded ones. The results also come as such a file.
    pub fn run(&mut self, file: Option<&[u8]>, host: &dyn WasmHost) -> Result<(Outcome, Vec<u8>)> {
        let inputs = &self.inputs(file)?;
        let compilation = &self.compilation;
        compilation.signature()?.check(inputs)?;
        let warnings = compilation.check_threads(inputs)?;
        let now = || compilation.compiler().host().now().as_secs_f64() * 1e3;
        let program = Arc::new(compilation.lower(Machine::SIMD128)?);
        let mut loaded = Loaded::of(program.clone(), compilation, host, false)?;
        let results = loaded.run(inputs)?;
        let (time, _) = loaded.time(inputs, &now)?;
        // A program that needs its schedule in order to run has no time without it.
        let baseline = unscheduled(compilation).and_then(|(plain, kernels)| {
            let (time, _) = Loaded::new(&plain, host).ok()?.time(inputs, &now).ok()?;
            Some(Baseline { kernels, time })
        });

        loaded = Loaded::of(program, compilation, host, true)?;
        loaded.time(inputs, &now)?;
        loaded.module.take_times(&mut *loaded.instance)?;
        let (_, runs) = loaded.time(inputs, &now)?;
        let kernel = |kernel: wasm::KernelTime| KernelTime {
            name: kernel.name.to_string(),
            span: self.places.in_page(kernel.span),
            calls: (kernel.calls / u64::from(runs.max(1))) as u32,
            time: kernel.time.as_secs_f64() * 1e3 / f64::from(runs.max(1)),
        };
        let mut kernels: Vec<_> = loaded
            .module
            .take_times(&mut *loaded.instance)?
            .into_iter()
            .map(kernel)
            .collect();
        kernels.sort_by(|a, b| b.time.total_cmp(&a.time));

        let named = named(compilation.entry()?.1, inputs, &results);
        let values = named
            .iter()
            .take(MOST_SHOWN)
            .map(|(name, tensor)| Values::new(name, tensor))
            .collect();
        let count = named.len();
        Ok((
            Outcome {
                values,
                count,
                time,
                baseline,
                kernels,
                is_simulated: compilation.runs_gpu_threads(),
                notes: warnings
                    .iter()
                    .map(|warning| note(compilation, warning))
                    .collect(),
            },
            npz::write(&results)?,
        ))
    }
}

fn note(compilation: &Compilation, warning: &Diagnostic) -> String {
    let line = compilation.source().position(warning.span().start).line;
    format!("Line {line}: {warning}.")
}

/// A GPU program on the simulator, against which a device's answer is judged.
pub struct Simulation {
    code: RefCell<Loaded>,
    inputs: Vec<Tensor>,
    are_chosen: bool,
    results: Vec<Tensor>,
}

impl Explorer {
    /// What a device must do to repeat [`run`](Self::run), once that has succeeded.
    pub fn gpu_run(
        &mut self,
        file: Option<&[u8]>,
        host: &dyn WasmHost,
    ) -> Result<(GpuRun, Simulation)> {
        let inputs = self.inputs(file)?;
        let run = GpuRun::new(&self.compilation, &inputs)?;
        let mut code = Loaded::new(&self.compilation, host)?;
        let simulation = Simulation {
            results: code.run(&inputs)?,
            code: RefCell::new(code),
            are_chosen: file.is_some(),
            inputs,
        };
        Ok((run, simulation))
    }
}

impl Simulation {
    pub fn judge(&self, results: &[Tensor]) -> Agreement {
        let probe = Probe {
            inputs: &self.inputs,
            results: &self.results,
            are_chosen: self.are_chosen,
            run: &|inputs| self.code.borrow_mut().run(inputs).ok(),
        };
        let difference = first_difference_beyond_rounding(results, &self.results, probe);
        Agreement {
            agree: difference.is_none(),
            summary: match difference {
                None => "Its answer agrees with the simulator's.".to_owned(),
                Some(found) => format!(
                    "Its answer differs from the simulator's: {}.",
                    found.message
                ),
            },
        }
    }
}

/// The program with the kernels that its schedule changes left as they were written, and their names.
fn unscheduled(compilation: &Compilation) -> Option<(Compilation, Vec<String>)> {
    let stages = compilation.stages();
    let is_step = |stage: &Stage| stage.kind == StageKind::ScheduleStep;
    let written = &stages[stages.iter().position(is_step)?.checked_sub(1)?].module;
    let scheduled = &stages.iter().rfind(|stage| is_step(stage))?.module;
    let (mut module, mut names) = (written.clone(), Vec::new());
    for (name, kernel) in written.prim_funcs() {
        let is_kept = |other: &Func| other.same(&Func::Prim(kernel.clone()));
        if !scheduled.get(name).is_some_and(is_kept) {
            // The mark keeps the automatic passes away from it, as they keep away from the scheduled one.
            let mut kernel = PrimFunc::clone(kernel);
            kernel.attrs.set(PrimFunc::IS_SCHEDULED, true);
            module.set(name.clone(), kernel);
            names.push(name.to_string());
        }
    }
    if names.is_empty() {
        return None;
    }
    let compiler = compilation.compiler();
    Some((
        compiler.compile_module(module, compilation.options()),
        names,
    ))
}

/// A TIR function gives back all its buffers, and those that it changed come first.
fn named<'a>(entry: &Func, inputs: &[Tensor], results: &'a [Tensor]) -> Vec<(String, &'a Tensor)> {
    let Func::Prim(kernel) = entry else {
        let name = |index| {
            if results.len() == 1 {
                "result".to_owned()
            } else {
                format!("result {index}")
            }
        };
        return (0..).map(name).zip(results).collect();
    };
    let buffers = kernel
        .params
        .iter()
        .zip(inputs)
        .filter(|(param, _)| param.as_buffer().is_some());
    let (kept, changed): (Vec<_>, Vec<_>) = buffers
        .zip(results)
        .partition(|((_, before), after)| before == after);
    let changed = changed
        .into_iter()
        .map(|((param, _), tensor)| (param.name().to_string(), tensor));
    changed
        .chain(
            kept.into_iter()
                .map(|((param, _), tensor)| (format!("{} (unchanged)", param.name()), tensor)),
        )
        .collect()
}

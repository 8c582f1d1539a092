//! Runs the browser's Wasm module in this process: cranelift-wasm validates it and translates it to x86,
//! with a check on every access to its memory.

mod environment;
mod instance;
mod translate;

use std::sync::{Arc, Mutex, PoisonError};

use crate::codegen::lir::Program;
use crate::codegen::wasm::{self, KernelTime, WasmOptions};
use crate::ir::Tensor;
use crate::source::{Host, Result};
use instance::NativeInstance;

pub(crate) struct WasmExecutable {
    module: wasm::Module,
    instance: Mutex<NativeInstance>,
}

impl WasmExecutable {
    /// `program` was lowered for 128-bit vectors. Only with `profile` does [`WasmExecutable::profile`] see kernels.
    pub(crate) fn new(
        program: Arc<Program>,
        max_memory: u64,
        profile: bool,
        host: &dyn Host,
    ) -> Result<WasmExecutable> {
        let module =
            wasm::compile(program, &WasmOptions { relaxed_fma: true, profile, standalone: false, max_memory })?;
        let mut instance = NativeInstance::new(translate::translate(&module.bytes, host)?)?;
        module.load(&mut instance)?;
        Ok(WasmExecutable { module, instance: Mutex::new(instance) })
    }

    pub(crate) fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.module.run(&mut *self.instance.lock().unwrap_or_else(PoisonError::into_inner), inputs)
    }

    /// Each kernel's calls and time in one run, averaged over `runs`.
    pub(crate) fn profile(&self, inputs: &[Tensor], runs: usize) -> Result<Vec<KernelTime>> {
        let instance = &mut *self.instance.lock().unwrap_or_else(PoisonError::into_inner);
        let runs = u32::try_from(runs).unwrap_or(u32::MAX).max(1);
        self.module.take_times(instance)?;
        for _ in 0..runs {
            self.module.run(instance, inputs)?;
        }
        let per_run =
            |total: KernelTime| KernelTime { calls: total.calls / u64::from(runs), time: total.time / runs, ..total };
        Ok(self.module.take_times(instance)?.into_iter().map(per_run).collect())
    }
}

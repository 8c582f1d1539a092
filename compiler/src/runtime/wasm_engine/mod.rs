//! Runs the browser's Wasm module in this process: cranelift-wasm validates it and translates it to x86,
//! with a check on every access to its memory.

mod environment;
mod instance;
mod translate;

use std::sync::{Arc, Mutex, PoisonError};

use instance::NativeInstance;
use tirlab_codegen::lir::Program;
use tirlab_codegen::wasm::{self, WasmOptions};
use tirlab_ir::Tensor;
use tirlab_source::{Host, Result};

pub(crate) struct WasmExecutable {
    module: wasm::Module,
    instance: Mutex<NativeInstance>,
}

impl WasmExecutable {
    /// `program` was lowered for 128-bit vectors.
    pub(crate) fn new(
        program: Arc<Program>,
        max_memory: u64,
        host: &dyn Host,
    ) -> Result<WasmExecutable> {
        let module = wasm::compile(
            program,
            &WasmOptions {
                relaxed_fma: true,
                profile: false,
                standalone: false,
                max_memory,
            },
        )?;
        let mut instance = NativeInstance::new(translate::translate(&module.bytes, host)?)?;
        module.load(&mut instance)?;
        Ok(WasmExecutable {
            module,
            instance: Mutex::new(instance),
        })
    }

    pub(crate) fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.module.run(
            &mut *self.instance.lock().unwrap_or_else(PoisonError::into_inner),
            inputs,
        )
    }
}

//! Runs the browser's Wasm module in this process: cranelift-wasm validates it and translates it to machine code,
//! with a check on every access to its memory.

mod environment;
mod instance;
mod translate;

use std::sync::{Mutex, PoisonError};

use instance::NativeInstance;

use tirlab_codegen::wasm;
use tirlab_ir::Tensor;
use tirlab_source::{Host, Result};

pub(crate) struct WasmExecutable {
    module: wasm::Module,
    instance: Mutex<NativeInstance>,
}

impl WasmExecutable {
    pub(crate) fn new(module: wasm::Module, host: &dyn Host) -> Result<WasmExecutable> {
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

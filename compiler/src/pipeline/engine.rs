//! From the last stage to something that runs.

use super::{Compilation, Signature};
#[cfg(feature = "native")]
use crate::runtime::native;
use tirlab_codegen::x86::{self, Extensions, X86Options};
use tirlab_codegen::{lir, lower, wasm};
use tirlab_interp as interp;
use tirlab_ir::{Module, Name, Tensor};
use tirlab_passes::{Machine, front, graph};
use tirlab_source::{Diagnostic, Result};

/// What runs a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Engine {
    /// x86 code in this process.
    #[cfg(feature = "native")]
    Native,
    /// The very Wasm module that the browser runs, translated to x86 with memory checks.
    #[cfg(feature = "wasm-engine")]
    Wasm,
    /// The reference interpreter, on the program as it was checked: no optimising pass takes part.
    Interp,
}

enum Code {
    #[cfg(feature = "native")]
    Native(native::Executable),
    #[cfg(feature = "wasm-engine")]
    Wasm(crate::runtime::wasm_engine::WasmExecutable),
    Interpreted {
        module: Module,
        entry: Name,
        limits: interp::Limits,
    },
}

/// A compiled entry function.
pub struct Runnable {
    signature: Signature,
    code: Code,
}

impl Runnable {
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// A graph function gives its results, with tuples flattened. A TIR function gives all its buffers after the call.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.signature.check(inputs)?;
        match &self.code {
            #[cfg(feature = "native")]
            Code::Native(executable) => executable.run(inputs),
            #[cfg(feature = "wasm-engine")]
            Code::Wasm(executable) => executable.run(inputs),
            Code::Interpreted {
                module,
                entry,
                limits,
            } => interp::run(module, entry, inputs, limits),
        }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn as_native(&self) -> Option<&native::Executable> {
        match &self.code {
            Code::Native(executable) => Some(executable),
            _ => None,
        }
    }
}

/// Refuses a program that lacks the values of its constants.
fn require_constants(module: &Module) -> Result<()> {
    let Some(reference) = graph::first_omitted_constant(module) else {
        return Ok(());
    };
    let message = format!(
        "cannot run without the value of constant {} of `{}`, whose metadata was omitted",
        reference.index, reference.key
    );
    Err(Diagnostic::invalid(reference.span, message).with_help(
        "print the module with `mod.script(show_meta=True)`, or run it with --random-constants",
    ))
}

impl Compilation {
    /// What the entry function takes.
    pub fn signature(&self) -> Result<Signature> {
        // No pass changes it, so it is known even if one failed.
        let newest = self
            .stages()
            .last()
            .filter(|_| self.checked_index().is_some());
        Signature::of(
            newest
                .map_or_else(
                    || self.entry(),
                    |stage| stage.module.entry(self.entry_name()),
                )?
                .1,
        )
    }

    /// Random inputs for the entry function, from the seed and sizes in the options.
    pub fn seeded_inputs(&self) -> Result<Vec<Tensor>> {
        self.signature()?.seeded_inputs(
            &self.options.dims,
            self.options.seed,
            self.compiler.max_memory,
        )
    }

    /// The entry function's inputs, from arrays keyed by name or by position.
    pub fn bind_inputs(&self, arrays: Vec<(String, Tensor)>) -> Result<Vec<Tensor>> {
        self.signature()?
            .bind_inputs(arrays, &self.options.dims, self.compiler.max_memory)
    }

    /// Checks that the typed program has its constants, and takes these inputs.
    pub(crate) fn require_runnable(&self, inputs: &[Tensor]) -> Result<()> {
        let (index, entry) = self.typed_entry()?;
        let module = &self.stages()[index].module;
        require_constants(module)?;
        Signature::of(module.entry(Some(entry))?.1)?.check(inputs)
    }

    /// The newest stage in the low-level IR, with vectors as wide as `machine` has.
    pub(crate) fn lower(&self, machine: Machine) -> Result<lir::Program> {
        require_constants(self.result()?)?;
        self.lower_module(self.result()?, machine)
    }

    /// As [`lower`](Self::lower), for code that is only read: omitted constants need no particular values.
    fn lower_for_listing(&self, machine: Machine) -> Result<lir::Program> {
        let module = graph::randomize_constants(self.result()?, self.compiler.max_memory, |_| 0)?;
        self.lower_module(&module, machine)
    }

    fn lower_module(&self, module: &Module, machine: Machine) -> Result<lir::Program> {
        let entry = self.entry()?.0;
        front::require_relax(module, Some(entry))?;
        let externs = self
            .target
            .as_ref()
            .map(|target| target.externs())
            .unwrap_or_default();
        lower::lower_with_externs(module, entry, machine, &externs, self.compiler.host())
    }

    pub(crate) fn x86_options(&self) -> X86Options {
        #[cfg(feature = "native")]
        let available = native::detected_extensions().unwrap_or(Extensions::Sse42);
        #[cfg(not(feature = "native"))]
        let available = Extensions::Avx2;
        let wanted = if self.machine == Machine::AVX512 {
            Extensions::Avx512
        } else {
            Extensions::Avx2
        };
        let options = X86Options::new(wanted.min(available));
        X86Options {
            wide: options.wide && self.machine.is_wide(),
            ..options
        }
    }

    /// A processor with shorter vectors than the target's runs the same tiles in pieces.
    pub(super) fn x86_machine(&self) -> Machine {
        match self.x86_options() {
            X86Options { wide: false, .. } => Machine::SIMD128,
            X86Options {
                extensions: Extensions::Avx512,
                ..
            } => Machine::AVX512,
            _ => Machine::AVX2,
        }
    }

    /// The x86 code of the newest stage, with its CLIF and assembly listings.
    pub(crate) fn x86_listings(&self) -> Result<x86::Code> {
        let options = X86Options {
            listings: true,
            ..self.x86_options()
        };
        x86::compile(
            &self.lower_for_listing(self.x86_machine())?,
            &options,
            self.compiler.host(),
        )
    }

    /// The Wasm module of the newest stage, as text.
    pub(crate) fn wasm_listing(&self) -> Result<Vec<x86::Line>> {
        let max_memory = self.compiler.max_memory;
        let options = wasm::WasmOptions {
            relaxed_fma: true,
            profile: false,
            standalone: false,
            max_memory,
        };
        wasm::compile(self.lower_for_listing(Machine::SIMD128)?.into(), &options)?.listing()
    }

    /// Makes the newest stage callable.
    pub fn load(&self, engine: Engine) -> Result<Runnable> {
        self.require_passes()?;
        let (signature, max_memory) = (self.signature()?, self.compiler.max_memory);
        let code = match engine {
            #[cfg(feature = "native")]
            Engine::Native => {
                let program = self.lower(self.x86_machine())?.into();
                Code::Native(native::Executable::new(
                    program,
                    self.x86_options(),
                    self.compiler.pool(),
                    max_memory,
                )?)
            }
            #[cfg(feature = "wasm-engine")]
            Engine::Wasm => {
                let program = self.lower(Machine::SIMD128)?.into();
                Code::Wasm(crate::runtime::wasm_engine::WasmExecutable::new(
                    program,
                    max_memory,
                    self.compiler.host(),
                )?)
            }
            Engine::Interp => {
                let module = self.checked()?;
                front::require_relax(module, Some(self.entry()?.0))?;
                require_constants(module)?;
                let limits = interp::Limits {
                    memory_bytes: max_memory,
                    ..interp::Limits::default()
                };
                Code::Interpreted {
                    module: tirlab_ops::legalize(module)?,
                    entry: self.entry()?.0.clone(),
                    limits,
                }
            }
        };
        Ok(Runnable { signature, code })
    }
}

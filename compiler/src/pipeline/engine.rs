//! From the last stage to something that runs.

use super::generate::require_constants;
use super::threads::RaceCheck;
use super::{Compilation, Signature};
#[cfg(feature = "native")]
use crate::runtime::native;
#[cfg(feature = "native")]
use crate::target::{Artifact, Code, CodeKind, Purpose};
use crate::target::{Callable, Line};
use tirlab_interp as interp;
use tirlab_ir::{Module, Name, Tensor};
use tirlab_passes::front;
use tirlab_source::{Cancellation, Diagnostic, Result, with_deep_stack};

/// What runs a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Engine {
    /// The target's own code, in this process. C goes through the system's compiler first.
    #[cfg(feature = "native")]
    Native,
    /// The very Wasm module that the browser runs, translated to machine code with memory checks.
    #[cfg(feature = "wasm-engine")]
    Wasm,
    /// The reference interpreter, on the program as it was checked: no optimising pass takes part.
    Interp,
}

enum Loaded {
    #[cfg(feature = "native")]
    Native(native::Executable),
    Callable(Callable),
    Interpreted {
        module: Module,
        entry: Name,
        limits: interp::Limits,
    },
}

/// A compiled entry function. Any number of threads may run it at once.
pub struct Runnable {
    signature: Signature,
    code: Loaded,
    remarks: Vec<Line>,
    cancellation: Cancellation,
    /// `None` if the program has no GPU threads, or the code finds their races itself.
    races: Option<RaceCheck>,
}

impl Runnable {
    /// What it takes and gives.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// What the code generator could not do as well as usual, and why.
    pub fn remarks(&self) -> &[Line] {
        &self.remarks
    }

    /// Says which GPU launches of the last run were too large to check whole for races.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        self.races.as_ref().map_or(Vec::new(), RaceCheck::warnings)
    }

    /// A graph function gives its results, with tuples flattened. A TIR function gives all its buffers after the call.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.run_cancellable(inputs, &self.cancellation)
    }

    /// As [`run`](Self::run), which watches the compiler's flag, but watching this one.
    ///
    /// Machine code and the interpreter stop soon after it is set. Wasm, C and a backend's own code run to their end.
    pub fn run_cancellable(
        &self,
        inputs: &[Tensor],
        cancellation: &Cancellation,
    ) -> Result<Vec<Tensor>> {
        cancellation.check()?;
        self.signature.check(inputs)?;
        self.races
            .iter()
            .try_for_each(|check| check.run(inputs, cancellation))?;
        match &self.code {
            #[cfg(feature = "native")]
            Loaded::Native(executable) => executable.run(inputs, cancellation),
            Loaded::Callable(run) => run(inputs),
            Loaded::Interpreted {
                module,
                entry,
                limits,
            } => with_deep_stack(|| {
                interp::run_on_zeroed_memory(module, entry, inputs, limits, cancellation)
            }),
        }
    }

    /// Its code, if that can be timed kernel by kernel.
    #[cfg(feature = "native")]
    pub(crate) fn as_native(&self) -> Option<&native::Executable> {
        match &self.code {
            Loaded::Native(executable) if executable.has_profile() => Some(executable),
            _ => None,
        }
    }
}

impl Compilation {
    /// What the entry function takes and gives.
    pub fn signature(&self) -> Result<Signature> {
        // No pass changes it, so it is known even if one failed.
        let (_, function) = match self.stages().last() {
            Some(newest) if self.checked_index().is_some() => {
                newest.module.entry(self.entry_name())?
            }
            _ => self.entry()?,
        };
        with_deep_stack(|| Signature::of(function))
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

    /// Checks that the typed program has its constants.
    pub(crate) fn require_constants(&self) -> Result<()> {
        require_constants(&self.stages()[self.typed_entry()?.0].module)
    }

    /// Makes the newest stage callable.
    pub fn load(&self, engine: Engine) -> Result<Runnable> {
        self.require_passes()?;
        let signature = self.signature()?;
        let (code, remarks) = match engine {
            #[cfg(feature = "native")]
            Engine::Native => {
                let can_load = |kind| {
                    kind != CodeKind::Gpu
                        && (kind != CodeKind::Wasm || cfg!(feature = "wasm-engine"))
                };
                self.load_artifact(self.generate(
                    "code that runs here",
                    can_load,
                    Purpose::Run,
                    true,
                )?)?
            }
            #[cfg(feature = "wasm-engine")]
            Engine::Wasm => self.load_artifact(self.generate(
                "Wasm",
                |kind| kind == CodeKind::Wasm,
                Purpose::Run,
                true,
            )?)?,
            Engine::Interp => (self.interpreted()?, Vec::new()),
        };
        let races = if engine == Engine::Interp {
            None
        } else {
            self.race_check(self.checked()?)?
        };
        Ok(Runnable {
            races,
            signature,
            code,
            remarks,
            cancellation: self.compiler.cancellation.clone(),
        })
    }

    #[cfg(feature = "native")]
    fn load_artifact(&self, artifact: Artifact) -> Result<(Loaded, Vec<Line>)> {
        let (pool, max_memory) = (self.compiler.pool(), self.compiler.max_memory);
        let loaded = match artifact.code {
            Code::Machine(machine) => Loaded::Native(native::Executable::of_machine_code(
                machine, pool, max_memory,
            )?),
            Code::C { program, functions } => Loaded::Native(native::Executable::of_c(
                program, &functions, pool, max_memory,
            )?),
            #[cfg(feature = "wasm-engine")]
            Code::Wasm(module) => {
                let executable =
                    crate::runtime::wasm_engine::WasmExecutable::new(module, self.compiler.host())?;
                Loaded::Callable(Box::new(move |inputs| executable.run(inputs)))
            }
            Code::Callable(run) => Loaded::Callable(run),
            _ => tirlab_source::unsupported!(
                tirlab_source::Span::NONE,
                "running this target's code in this process"
            ),
        };
        Ok((loaded, artifact.remarks))
    }

    fn interpreted(&self) -> Result<Loaded> {
        let (module, entry) = (self.checked()?, self.entry()?.0.clone());
        front::require_relax(module, Some(&entry))?;
        require_constants(module)?;
        let module = with_deep_stack(|| tirlab_ops::legalize(module))?;
        let limits = interp::Limits {
            memory_bytes: self.compiler.max_memory,
            ..interp::Limits::default()
        };
        Ok(Loaded::Interpreted {
            module,
            entry,
            limits,
        })
    }
}

use std::sync::Arc;
use std::time::Duration;
use tirlab_ir::Module;

use bytes::Bytes;

use super::{Compilation, Options, steps};
#[cfg(feature = "native")]
use crate::runtime::native::{SystemHost, ThreadPool};
use crate::target::{self, Registry};
use tirlab_frontend::script::Dialects;
use tirlab_frontend::{self as frontend, ReadOptions, Reading};
use tirlab_passes::Pass;
use tirlab_source::{Cancellation, Host, Result, limits, with_deep_stack};

type LoadFile<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>>;

/// A file to compile.
pub struct Input<'a> {
    name: &'a str,
    bytes: Bytes,
    tree: bool,
    external: Option<LoadFile<'a>>,
    arrays: &'a [(String, tirlab_ir::Tensor)],
}

impl<'a> Input<'a> {
    /// `name` only labels errors: the language is told from the contents.
    pub fn new(name: &'a str, contents: impl Into<Vec<u8>>) -> Input<'a> {
        Input::shared(name, contents.into().into())
    }

    pub(crate) fn shared(name: &'a str, bytes: Bytes) -> Input<'a> {
        Input {
            name,
            bytes,
            tree: false,
            external: None,
            arrays: &[],
        }
    }

    /// The arrays that the program will be run on, by name or as `arr_0`, `arr_1`, …. An ONNX model
    /// takes one as a constant where an operator needs its value, as for axes. The compiled model
    /// then ignores what it is passed for that input.
    pub fn for_arrays(self, arrays: &'a [(String, tirlab_ir::Tensor)]) -> Input<'a> {
        Input { arrays, ..self }
    }

    /// Also builds the parse tree.
    pub fn with_tree(self) -> Input<'a> {
        Input { tree: true, ..self }
    }

    /// How to load the files that hold an ONNX model's external data.
    pub fn with_external_data(self, load: LoadFile<'a>) -> Input<'a> {
        Input {
            external: Some(load),
            ..self
        }
    }
}

/// What stays the same from one compilation to the next: the backends, the clock, the threads and the limits.
#[derive(Clone)]
pub struct Compiler {
    pub(super) host: Arc<dyn Host>,
    #[cfg(feature = "native")]
    pub(super) pool: Option<Arc<ThreadPool>>,
    pub(super) registry: Registry,
    default_target: &'static str,
    dialects: Option<Arc<Dialects>>,
    pub(super) max_memory: u64,
    pub(super) keeps_stages: bool,
    pub(super) cancellation: Cancellation,
}

impl Default for Compiler {
    fn default() -> Compiler {
        Compiler::new()
    }
}

impl Compiler {
    /// A compiler as the command has it: the built-in backends, the system's clock and a thread for each core.
    /// Without the `native` feature it has one thread, and its clock stands still.
    pub fn new() -> Compiler {
        Compiler::of_registry(Registry::default())
    }

    /// As [`new`](Self::new), with these backends. Unlike [`with_registry`](Self::with_registry), it links no
    /// generator that `registry` lacks.
    pub fn of_registry(registry: Registry) -> Compiler {
        Compiler {
            #[cfg(feature = "native")]
            host: Arc::new(SystemHost::new()),
            #[cfg(not(feature = "native"))]
            host: Arc::new(tirlab_source::SerialHost),
            #[cfg(feature = "native")]
            pool: None,
            registry,
            default_target: target::target_for(super::generate::this_processor()),
            dialects: None,
            max_memory: limits::DEFAULT_MEMORY_BYTES,
            keeps_stages: true,
            cancellation: Cancellation::new(),
        }
    }

    /// Compiles with the clock and the threads that `host` lends.
    pub fn with_host(self, host: Arc<dyn Host>) -> Compiler {
        Compiler { host, ..self }
    }

    /// Compiles and runs on `threads` threads, and times passes by the system's clock.
    #[cfg(feature = "native")]
    pub fn with_threads(self, threads: usize) -> Compiler {
        let pool = ThreadPool::new(threads);
        Compiler {
            host: pool.clone(),
            pool: Some(pool),
            ..self
        }
    }

    /// The backends that [`Options::target`] can name.
    pub fn with_registry(self, registry: Registry) -> Compiler {
        Compiler { registry, ..self }
    }

    /// Reads TVMScript with these dialects in place of the standard ones.
    pub fn with_dialects(self, dialects: Dialects) -> Compiler {
        Compiler {
            dialects: Some(Arc::new(dialects)),
            ..self
        }
    }

    /// Schedules by default for [`Engine::Wasm`](super::Engine), and for Wasm and C libraries.
    pub fn for_wasm(self) -> Compiler {
        Compiler {
            default_target: target::WASM,
            ..self
        }
    }

    /// Schedules by default for libraries, which must also run on processors without AVX-512.
    /// [`Compilation::build`] then has no need to compile the program again.
    pub fn for_libraries(self) -> Compiler {
        Compiler {
            default_target: target::portable(self.default_target),
            ..self
        }
    }

    /// The bytes that a running program may hold.
    pub fn with_max_memory(self, max_memory: u64) -> Compiler {
        Compiler { max_memory, ..self }
    }

    /// Lets each stage go once the next exists, so that weights which were repacked are not held twice.
    /// Only the newest [`Stage`](super::Stage) then has its module, so the interpreter needs an unfinished compilation.
    /// A checked program with GPU launches stays too.
    pub fn forgetting_stages(self) -> Compiler {
        Compiler {
            keeps_stages: false,
            ..self
        }
    }

    /// Lets another thread stop this compiler's work, and the runs of what it compiled.
    pub fn with_cancellation(self, cancellation: Cancellation) -> Compiler {
        Compiler {
            cancellation,
            ..self
        }
    }

    /// The flag that stops its work.
    pub fn cancellation(&self) -> &Cancellation {
        &self.cancellation
    }

    pub(crate) fn host(&self) -> &dyn Host {
        &*self.host
    }

    #[cfg(feature = "native")]
    pub(crate) fn pool(&self) -> Arc<ThreadPool> {
        self.pool.clone().unwrap_or_else(SystemHost::pool)
    }

    /// The bytes that a running program may hold.
    pub fn max_memory(&self) -> u64 {
        self.max_memory
    }

    /// The backends that [`Options::target`] can name.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The target that is used when neither the options nor the text name one.
    pub fn default_target(&self) -> &str {
        self.default_target
    }

    /// The standard passes, in order. A backend adds its own: see [`Compilation::passes`].
    pub fn passes(&self) -> Vec<Pass> {
        steps::passes_for(None)
    }

    /// Reads the program, infers its types, verifies it and applies its schedule. [`Compilation::finish`] goes on from there.
    pub fn check(&self, input: Input, options: &Options) -> Compilation {
        let started = self.host.now();
        let external = |path: &str| {
            input
                .external
                .map_or(Ok(Vec::new()), |load| load(path))
                .map(Bytes::from)
        };
        let prepare = |program| self.prepare(program);
        let read_options = ReadOptions {
            definitions: Some(&options.definitions),
            prepare: Some(&prepare),
            candidate: options.program,
            tree: input.tree,
            inputs: input.arrays,
            dialects: self.dialects.as_deref(),
            external: input.external.map(|_| &external as frontend::ExternalData),
        };
        let reading = with_deep_stack(|| frontend::read(input.name, input.bytes, &read_options));
        Compilation::start(self, reading, options, self.host.now() - started)
    }

    /// As [`check`](Self::check), for a module that is already in memory, at any stage.
    pub fn check_module(&self, module: Module, options: &Options) -> Compilation {
        Compilation::start(self, Reading::of_module(module), options, Duration::ZERO)
    }

    /// As [`compile`](Self::compile), for a module that is already in memory, at any stage.
    pub fn compile_module(&self, module: Module, options: &Options) -> Compilation {
        let mut compilation = self.check_module(module, options);
        compilation.finish();
        compilation
    }

    /// The module after the steps of its script, which goes on to use it.
    fn prepare(&self, program: frontend::Program) -> Result<Module> {
        let mut reading = Reading::of_module(Module::default());
        reading.program = Some(program);
        let mut compilation =
            Compilation::start(self, reading, &Options::default(), Duration::ZERO);
        compilation.run_pasted_passes();
        compilation.result().cloned()
    }

    /// Runs the whole pipeline. What went wrong is in [`Compilation::diagnostics`].
    pub fn compile(&self, input: Input, options: &Options) -> Compilation {
        let mut compilation = self.check(input, options);
        compilation.finish();
        compilation
    }
}

//! The way in: what a check runs on, and on which inputs.

use tirlab_ir::Tensor;
use tirlab_source::Result;

use super::Checked;
use super::execute::{CodeEngine, CodeRunner, Executor};
use super::search::Search;
use super::trials::Bench;
use super::values::MadeUpConstants;
use crate::pipeline::{Compiler, Engine, Options};

/// Calls what TVM has built. It is given the program's number in the dump, from 0, the entry's name and the inputs.
/// It answers `None` if that program was not built, and an error if the call crashed or raised.
pub type BuiltModule<'a> = &'a dyn Fn(usize, &str, &[Tensor]) -> Option<Result<Vec<Tensor>>>;

/// Compares the stages of a program, or two programs, by running them.
///
/// ```
/// use tirlab::pipeline::{Compiler, Options};
/// use tirlab::triage::{Checker, Dump};
///
/// let stage = |op| format!("@R.function\ndef main(x: R.Tensor((4,), 'float32')):\n    return R.{op}(x)\n");
/// let dump = Dump::from_stages([("input", stage("exp")), ("Sound", stage("exp")), ("Wrong", stage("sin"))])?;
/// let compiler = Compiler::new();
/// let verdicts = Checker::new(&compiler).check_dump(&dump, &Options::default())?;
/// assert_eq!(verdicts.first_bad().map(|(name, _)| name), Some("Wrong"));
/// # Ok::<(), tirlab::source::Diagnostic>(())
/// ```
#[derive(Clone)]
pub struct Checker<'a> {
    pub(super) compiler: &'a Compiler,
    pub(super) engine: CodeEngine<'a>,
    pub(super) arrays: Option<Vec<(String, Tensor)>>,
    adds_inputs: bool,
    pub(super) built_module: Option<BuiltModule<'a>>,
    pub(super) progress: Option<&'a dyn Fn(&Checked)>,
}

impl<'a> Checker<'a> {
    /// A checker that makes up its inputs, and runs long kernels as native code where there is any.
    pub fn new(compiler: &'a Compiler) -> Checker<'a> {
        #[cfg(feature = "native")]
        let engine = Engine::Native;
        #[cfg(not(feature = "native"))]
        let engine = Engine::Interp;
        Checker {
            compiler,
            engine: CodeEngine::Own(engine),
            arrays: None,
            adds_inputs: true,
            built_module: None,
            progress: None,
        }
    }

    /// What runs long kernels and tirlab's generated code. [`Engine::Interp`] generates none.
    pub fn with_engine(self, engine: Engine) -> Checker<'a> {
        let engine = CodeEngine::Own(engine);
        Checker { engine, ..self }
    }

    /// Has `run` run generated code in place of an engine, as a browser does.
    pub fn with_runner(self, run: CodeRunner<'a>) -> Checker<'a> {
        let engine = CodeEngine::Outside(run);
        Checker { engine, ..self }
    }

    /// Inputs to try first, keyed by parameter name or by position. Made-up ones are still tried beside them.
    pub fn with_inputs(self, arrays: Vec<(String, Tensor)>) -> Checker<'a> {
        let arrays = Some(arrays);
        Checker { arrays, ..self }
    }

    /// As [`with_inputs`](Self::with_inputs), for a program that is defined on no others.
    pub fn with_only_inputs(self, arrays: Vec<(String, Tensor)>) -> Checker<'a> {
        Checker {
            adds_inputs: false,
            ..self.with_inputs(arrays)
        }
    }

    /// Also compares what TVM has built from each program of a dump, as a last stage called
    /// [`BUILT_MODULE`](super::BUILT_MODULE). That shows a fault in LLVM or the runtime.
    pub fn with_built_module(self, call: BuiltModule<'a>) -> Checker<'a> {
        Checker {
            built_module: Some(call),
            ..self
        }
    }

    /// Tells `listen` of each stage as soon as it has been checked.
    pub fn with_progress(self, listen: &'a dyn Fn(&Checked)) -> Checker<'a> {
        let progress = Some(listen);
        Checker { progress, ..self }
    }

    /// A checker for a smaller program: it makes up all its inputs, and reports no progress.
    pub(super) fn quiet(&self) -> Checker<'a> {
        Checker {
            progress: None,
            built_module: None,
            arrays: None,
            adds_inputs: true,
            ..self.clone()
        }
    }

    pub(super) fn bench<'b>(&'b self, compiler: &'b Compiler, options: &'b Options) -> Bench<'b> {
        Bench {
            executor: Executor {
                compiler,
                engine: self.engine,
                patience: 1.0,
            },
            options,
            constants: MadeUpConstants::new(options.seed, compiler.max_memory()),
            adds_inputs: self.adds_inputs,
        }
    }

    pub(super) fn search<'b>(&'b self, compiler: &'b Compiler, options: &'b Options) -> Search<'b> {
        Search::new(self.bench(compiler, options), self.arrays.as_deref())
    }

    pub(super) fn report_progress(&self, stage: Option<&Checked>) {
        if let (Some(listen), Some(stage)) = (self.progress, stage) {
            listen(stage);
        }
    }
}

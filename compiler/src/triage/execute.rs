//! Runs a stage exactly as it is written, and records its calls of kernels.
//!
//! The interpreter runs the graph and the short kernels. A long kernel is compiled with its loops as they stand.

use std::cell::RefCell;

use tirlab_interp::{self as interp, Argument, Limits};
use tirlab_ir::tir::{PrimFunc, Stmt};
use tirlab_ir::{Func, Map, Module, Name, Tensor};
use tirlab_source::{Diagnostic, DiagnosticKind, Result, Span, parallel_map};

use super::kernels::{KernelCode, Work, with_callees};
use super::poison;
use crate::pipeline::{Compilation, Compiler, Engine, Options};

/// About 5 ms of interpreting, which is what compiling a kernel takes.
const SHORT_NODES: f64 = 1.5e5;

/// About 3 s of interpreting, which finding a race or the store at fault is worth.
const CAREFUL_NODES: f64 = 1e8;

/// About a minute of interpreting, in nodes and in the statements that the interpreter counts.
const INTERPRETED_NODES: f64 = 2e9;
const INTERPRETED_STEPS: u64 = 300_000_000;

/// About ten minutes of compiled scalar code.
const COMPILED_NODES: f64 = 1e13;

/// The code generator takes no blocks. These passes spell them out, and move no loop, access or buffer.
const BLOCK_PASSES: [&str; 4] = [
    "LowerInitBlock",
    "LowerMatchBuffer",
    "ConvertBlocksToOpaque",
    "LowerOpaqueBlock",
];

/// A program that loops over a kernel would otherwise be recorded without end.
const RECORDED_CALLS: usize = 20_000;

/// Compiles a finished [`Compilation`] and calls it on these inputs, where tirlab has no engine of its own.
pub type CodeRunner<'a> = &'a dyn Fn(&Compilation, &[Tensor]) -> Result<Vec<Tensor>>;

/// What runs generated code.
#[derive(Clone, Copy)]
pub(super) enum CodeEngine<'a> {
    Own(Engine),
    Outside(CodeRunner<'a>),
}

impl CodeEngine<'_> {
    pub(super) fn generates_code(self) -> bool {
        !matches!(self, CodeEngine::Own(Engine::Interp))
    }

    pub(super) fn run(self, compilation: &Compilation, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        match self {
            CodeEngine::Own(engine) => compilation.load(engine)?.run(inputs),
            CodeEngine::Outside(run) => run(compilation, inputs),
        }
    }
}

/// One call of a kernel that ran to its end.
#[derive(Clone)]
pub(super) struct KernelCall {
    pub(super) name: Name,
    pub(super) code: KernelCode,
    pub(super) before: Vec<Argument>,
    pub(super) after: Vec<Argument>,
    /// The estimate of [`Work::nodes`].
    pub(super) nodes: f64,
}

impl KernelCall {
    /// The arguments that the call changed, with their positions.
    pub(super) fn outputs(&self) -> impl Iterator<Item = (usize, &Argument)> {
        let after = self.after.iter().enumerate();
        after.filter(|(position, after)| self.before[*position] != **after)
    }
}

/// One run of an entry function.
#[derive(Clone, Default)]
pub(super) struct Execution {
    pub(super) results: Vec<Tensor>,
    pub(super) calls: Vec<KernelCall>,
}

/// Why a run did not reach its end.
pub(super) struct Stop {
    pub(super) error: Diagnostic,
    /// The kernel that was running.
    pub(super) kernel: Option<Name>,
}

#[derive(Clone, Copy)]
pub(super) struct Executor<'a> {
    pub(super) compiler: &'a Compiler,
    pub(super) engine: CodeEngine<'a>,
    /// The share of the limits on one call's work that applies.
    pub(super) patience: f64,
}

impl Executor<'_> {
    fn limits(&self) -> Limits {
        Limits {
            memory_bytes: self.compiler.max_memory(),
            steps: (INTERPRETED_STEPS as f64 * self.patience) as u64,
        }
    }

    /// Runs `entry`. A call that is among `known`, with the same code and arguments, is not run again.
    pub(super) fn run<'k>(
        &self,
        module: &Module,
        entry: &Name,
        inputs: &[Tensor],
        known: impl IntoIterator<Item = &'k KernelCall>,
    ) -> Result<Execution, Stop> {
        let known: Map<(&KernelCode, &[Argument]), &KernelCall> = known
            .into_iter()
            .map(|call| ((&call.code, &call.before[..]), call))
            .collect();
        let codes: RefCell<Map<Name, KernelCode>> = RefCell::default();
        let (calls, running) = (RefCell::new(Vec::new()), RefCell::new(None));
        let runner = |module: &Module, name: &Name, before: Vec<Argument>| {
            let mut codes = codes.borrow_mut();
            let code = codes
                .entry(name.clone())
                .or_insert_with(|| KernelCode::of(module, name));
            running.replace(Some(name.clone()));
            let mut call = match known.get(&(&*code, &before[..])) {
                Some(call) => (*call).clone(),
                None => self.call(module, name, before.clone())?,
            };
            running.replace(None);
            call.name = name.clone();
            let after = call.after.clone();
            if calls.borrow().len() < RECORDED_CALLS {
                calls.borrow_mut().push(call);
            }
            Ok(after)
        };
        let results = match module.get(entry) {
            Some(Func::Prim(kernel)) => {
                let arguments = inputs.iter().cloned().map(Argument::from).collect();
                runner(module, entry, arguments).map(|after| buffers(kernel, after))
            }
            _ => interp::run_delegating(module, entry, inputs, &self.limits(), &runner),
        };
        let results = results.map_err(|error| Stop {
            error,
            kernel: running.take(),
        })?;
        let calls = calls.take();
        Ok(Execution { results, calls })
    }

    /// Calls the kernels of `module` that `calls` name, on the same arguments, side by side.
    pub(super) fn replay(&self, module: &Module, calls: &[&KernelCall]) -> Vec<Result<KernelCall>> {
        let CodeEngine::Own(engine) = self.engine else {
            let again = |call: &&KernelCall| self.call(module, &call.name, call.before.clone());
            return calls.iter().map(again).collect();
        };
        let (compiler, patience) = (self.compiler, self.patience);
        parallel_map(compiler.host(), calls, |call| {
            let executor = Executor {
                compiler,
                engine: CodeEngine::Own(engine),
                patience,
            };
            executor.call(module, &call.name, call.before.clone())
        })
    }

    /// Calls one kernel, by the means that suits its length.
    pub(super) fn call(
        &self,
        module: &Module,
        name: &Name,
        before: Vec<Argument>,
    ) -> Result<KernelCall> {
        let Some(Func::Prim(kernel)) = module.get(name) else {
            let message = format!("the module has no kernel `{name}`");
            return Err(Diagnostic::invalid(Span::NONE, message));
        };
        let work = Work::of(module, name, &before);
        let interpret = || {
            if work.nodes > INTERPRETED_NODES * self.patience {
                return Err(too_long(name, kernel));
            }
            interp::call_kernel(module, kernel, &before, &self.limits())
        };
        let is_short = work.nodes <= SHORT_NODES;
        let needs_care = work.has_threads && work.nodes <= CAREFUL_NODES * self.patience;
        let after = if !self.engine.generates_code() || work.is_unbounded || is_short || needs_care
        {
            interpret()?
        } else if work.nodes > COMPILED_NODES * self.patience {
            return Err(too_long(name, kernel));
        } else {
            match self.compile_and_call(module, name, kernel, &before) {
                // What the code generator refuses, the interpreter may still run.
                Err(error) if error.kind() != DiagnosticKind::Trap => interpret()?,
                after => after?,
            }
        };
        Ok(KernelCall {
            name: name.clone(),
            code: KernelCode::of(module, name),
            before,
            after,
            nodes: work.nodes,
        })
    }

    fn compile_and_call(
        &self,
        module: &Module,
        name: &Name,
        kernel: &PrimFunc,
        before: &[Argument],
    ) -> Result<Vec<Argument>> {
        let mut alone = Module::default();
        let kernels = with_callees(module, name);
        // Threads need passes to become loops, and the host cannot reach their memory to poison it.
        let has_threads = kernels.iter().any(|(_, kernel)| kernel.body.has_threads());
        for (name, kernel) in kernels {
            let poisoned = (!has_threads).then(|| poison::temporaries(kernel));
            alone.set(name, poisoned.unwrap_or_else(|| PrimFunc::clone(kernel)));
        }
        let options = Options {
            entry: Some(name.to_string()),
            passes: (!has_threads).then(|| BLOCK_PASSES.map(str::to_owned).into()),
            no_auto_schedule: true,
            ..Options::default()
        };
        let compilation = self.compiler.compile_module(alone, &options);
        let inputs: Vec<Tensor> = before.iter().map(poison::argument).collect::<Result<_>>()?;
        let mut buffers = self.engine.run(&compilation, &inputs)?.into_iter();
        let mut after = before.to_vec();
        for ((param, argument), input) in kernel.params.iter().zip(&mut after).zip(&inputs) {
            if param.as_buffer().is_some()
                && let Some(buffer) = buffers.next()
                && buffer != *input
            {
                *argument = buffer.into();
            }
        }
        Ok(after)
    }

    /// The store that wrote an element of an argument, if interpreting the call does not take too long.
    pub(super) fn writer(
        &self,
        module: &Module,
        call: &KernelCall,
        place: (usize, usize),
    ) -> Option<Stmt> {
        if call.nodes > CAREFUL_NODES {
            return None;
        }
        let kernel = module.get(&call.name)?.as_prim()?;
        interp::last_writer(module, kernel, &call.before, &self.limits(), place)
    }
}

fn too_long(name: &str, kernel: &PrimFunc) -> Diagnostic {
    Diagnostic::limit(kernel.span, format!("`{name}` would run too long"))
}

/// What a TIR function gives as an entry.
fn buffers(kernel: &PrimFunc, after: Vec<Argument>) -> Vec<Tensor> {
    let pairs = kernel.params.iter().zip(after);
    pairs
        .filter(|(param, _)| param.as_buffer().is_some())
        .map(|(_, argument)| argument.tensor)
        .collect()
}

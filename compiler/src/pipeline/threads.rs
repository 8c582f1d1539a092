//! Generated code runs a GPU's threads in one order, and would not notice a race. So the interpreter looks first.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use super::{Compilation, Options};
use crate::target::target_for_listing;
use tirlab_interp::{self as interp, ThreadReport};
use tirlab_ir::{Module, Name, Tensor};
use tirlab_source::{Cancellation, Diagnostic, Result, Span, with_deep_stack};

/// The check of one program's launches.
pub(super) struct RaceCheck {
    module: Module,
    entry: Name,
    limits: interp::Limits,
    /// A digest of the inputs that last passed, and the warnings that they gave.
    passed: Mutex<(Option<u64>, Vec<Diagnostic>)>,
}

impl RaceCheck {
    fn inspect(
        &self,
        inputs: &[Tensor],
        takes_samples: bool,
        cancellation: &Cancellation,
    ) -> Result<ThreadReport> {
        with_deep_stack(|| {
            interp::inspect_threads(
                &self.module,
                &self.entry,
                inputs,
                &self.limits,
                takes_samples,
                cancellation,
            )
        })
    }

    /// Fails with the first fault of a launch. Inputs that have just passed are not tried again.
    pub(super) fn run(&self, inputs: &[Tensor], cancellation: &Cancellation) -> Result<()> {
        let mut hasher = DefaultHasher::new();
        inputs.hash(&mut hasher);
        let digest = Some(hasher.finish());
        let mut passed = self.passed.lock().unwrap_or_else(PoisonError::into_inner);
        if passed.0 != digest {
            let report = self.inspect(inputs, false, cancellation)?;
            report.fault.map_or(Ok(()), Err)?;
            *passed = (digest, report.warnings);
        }
        Ok(())
    }

    pub(super) fn warnings(&self) -> Vec<Diagnostic> {
        self.passed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .1
            .clone()
    }
}

pub(super) fn has_threads(module: &Module) -> bool {
    module
        .prim_funcs()
        .any(|(_, kernel)| kernel.body.has_threads())
}

impl Compilation {
    /// Looks for races in the program's GPU launches, as they run on `inputs`. [`Runnable::run`](super::Runnable::run)
    /// does this itself.
    ///
    /// Fails with the first race, barrier that only some threads reach, or other trap in a launch. Otherwise it gives a
    /// warning for each launch that was too large to check whole.
    pub fn check_threads(&self, inputs: &[Tensor]) -> Result<Vec<Diagnostic>> {
        let Some(check) = self.race_check(self.checked()?)? else {
            return Ok(Vec::new());
        };
        self.signature()?.check(inputs)?;
        check
            .run(inputs, &self.compiler.cancellation)
            .map(|()| check.warnings())
    }

    /// Whether the program has launches, as it is written or once its target has bound it.
    pub(crate) fn runs_gpu_threads(&self) -> bool {
        [self.checked(), self.result()]
            .into_iter()
            .flatten()
            .any(has_threads)
    }

    /// `None` if `module`, which is one of the stages, has no launch.
    pub(super) fn race_check(&self, module: &Module) -> Result<Option<RaceCheck>> {
        if !has_threads(module) {
            return Ok(None);
        }
        Ok(Some(RaceCheck {
            module: module.clone(),
            entry: module.entry(self.entry_name())?.0.clone(),
            limits: interp::Limits {
                memory_bytes: self.compiler.max_memory,
                ..interp::Limits::default()
            },
            passed: Mutex::default(),
        }))
    }

    /// The faults of the program as it is written, with the accesses of its CUDA, whose buffers have their final layout.
    pub(crate) fn inspect_threads(&self, inputs: &[Tensor]) -> Result<ThreadReport> {
        self.signature()?.check(inputs)?;
        self.require_constants()?;
        let inspect = |module: &Module| match self.race_check(module)? {
            Some(check) => check.inspect(inputs, true, &self.compiler.cancellation),
            None => Ok(ThreadReport::default()),
        };
        let written = inspect(self.checked()?)?;
        if written.fault.is_some() {
            return Ok(written);
        }
        let lowered = inspect(self.for_gpu_listing("cuda")?.result()?)?;
        Ok(ThreadReport {
            warnings: written.warnings,
            ..lowered
        })
    }

    /// The program compiled again, by the GPU target that has the listing `name`.
    pub(crate) fn for_gpu_listing(&self, name: &str) -> Result<Compilation> {
        let Some(target) = target_for_listing(name) else {
            return Err(Diagnostic::invalid(
                Span::NONE,
                format!("no GPU target has the listing `{name}`"),
            ));
        };
        let options = Options {
            target: Some(target),
            entry: self.entry_name().map(str::to_owned),
            passes: None,
            ..self.options.clone()
        };
        Ok(self
            .compiler
            .compile_module(self.checked()?.clone(), &options))
    }
}

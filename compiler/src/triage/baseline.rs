//! Compares one stage of a program with the stages before it.
//!
//! Where only kernels have changed, each is called on the arguments that it had before, and must give the same
//! values. That names the kernel, sees a fault that later layers would blur, and runs a repeated layer once.
//! Where the graph has changed, the whole program runs, and reuses every call that is as it was.

use std::collections::BTreeSet;

use tirlab_ir::graph::{Atom, Value};
use tirlab_ir::print::{self, Filter, PrintOptions};
use tirlab_ir::{self as ir, DType, Func, Module, Name, Set, Tensor};
use tirlab_source::{Diagnostic, DiagnosticKind, Result};

use super::Fault;
use super::compare::{Difference, Probe, first_difference_beyond_rounding};
use super::execute::{Execution, KernelCall};
use super::kernels::KernelCode;
use super::locate::{self, Change};
use super::replay::replay;
use super::trials::{Bench, Trial, is_cheap_and_uniform};

/// A program as the newest sound stage has it, with the trials that its reference ran.
pub(super) struct Baseline {
    pub(super) reference: Module,
    pub(super) module: Module,
    pub(super) trials: Vec<Trial>,
    /// Why agreeing with the trials proves nothing, if that is so.
    pub(super) doubt: Option<String>,
    /// Kernels that changed along with the graph, so that the results stayed and theirs did not. Nothing says which
    /// version is meant, so their next change is judged by the results alone.
    redefined: Set<Name>,
}

/// For each trial, its calls if it was run as a whole.
type NewCalls = Vec<Option<Vec<KernelCall>>>;

/// Why a stage did not pass.
pub(super) enum Objection {
    /// It could not be compared, for this reason.
    Unknown(String),
    Failed(Box<Failure>),
}

pub(super) struct Failure {
    pub(super) fault: Fault,
    /// The position of the trial that showed it.
    pub(super) trial: usize,
    /// The stage's results, if it ran as a whole.
    pub(super) actual: Vec<Tensor>,
    /// Whether one kernel was shown to differ from its last sound version, whatever the graph does.
    pub(super) is_in_kernel: bool,
}

impl Failure {
    pub(super) fn of(fault: Fault) -> Failure {
        Failure {
            fault,
            trial: 0,
            actual: Vec::new(),
            is_in_kernel: false,
        }
    }

    fn names_a_kernel_of(&self, module: &Module) -> bool {
        let function = self.fault.function.as_deref();
        matches!(
            function.and_then(|name| module.get(name)),
            Some(Func::Prim(_))
        )
    }
}

impl Objection {
    pub(super) fn of(fault: Fault) -> Objection {
        Objection::Failed(Box::new(Failure::of(fault)))
    }

    /// What an error from running a stage says about it.
    pub(super) fn of_error(error: &Diagnostic, function: Option<&Name>) -> Objection {
        let how = match error.kind() {
            DiagnosticKind::Unsupported | DiagnosticKind::Limit | DiagnosticKind::Cancelled => {
                return Objection::Unknown(error.to_string());
            }
            DiagnosticKind::Trap => "it traps",
            _ => "it cannot run",
        };
        Objection::of(Fault {
            function: function.map(Name::to_string),
            ..Fault::of(how, error)
        })
    }

    pub(super) fn edited(mut self, edit: impl FnOnce(&mut Failure)) -> Objection {
        if let Objection::Failed(failure) = &mut self {
            edit(failure);
        }
        self
    }

    pub(super) fn in_trial(self, position: usize, trial: &Trial) -> Objection {
        self.edited(|failure| {
            failure.trial = position;
            failure.fault.inputs = Some(trial.describe());
        })
    }
}

impl Baseline {
    /// Runs `module` as the reference. `given` are inputs for the first entry.
    ///
    /// An entry that cannot run is left out, and the first error is the answer if none can.
    pub(super) fn new(
        bench: &Bench,
        module: &Module,
        entries: &[Name],
        mut given: Option<Vec<Tensor>>,
    ) -> Result<Baseline> {
        let (mut telling, mut doubtful, mut first_error) = (Vec::new(), Vec::new(), None);
        for entry in entries {
            match bench.choose_trials(module, entry, given.take()) {
                Ok(chosen) if chosen.doubt.is_none() => telling.extend(chosen.trials),
                Ok(chosen) => doubtful.push(chosen),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        let mut doubt = None;
        if telling.is_empty() {
            doubt = doubtful.first().and_then(|chosen| chosen.doubt.clone());
        }
        let mut trials = telling;
        trials.extend(doubtful.into_iter().flat_map(|chosen| chosen.trials));
        match first_error {
            Some(error) if trials.is_empty() => Err(error),
            _ => Ok(Baseline {
                reference: module.clone(),
                module: module.clone(),
                trials,
                doubt,
                redefined: Set::default(),
            }),
        }
    }

    /// Makes `module` the reference, on the same inputs, and says whether it ran.
    pub(super) fn rerun(&mut self, bench: &Bench, module: Module) -> bool {
        let rerun = |trial: &Trial| {
            let filled = bench.constants.fill(&module, trial.range).ok()?;
            let (entry, inputs) = (&trial.entry, &trial.inputs);
            let execution = bench.executor.run(&filled, entry, inputs, &trial.calls);
            let mut trial = trial.clone();
            Execution {
                results: trial.expected,
                calls: trial.calls,
            } = execution.ok()?;
            Some(trial)
        };
        let Some(trials) = self.trials.iter().map(rerun).collect() else {
            return false;
        };
        self.trials = trials;
        self.reference = module.clone();
        self.module = module;
        true
    }

    /// Compares `module`, which has the entries of all the trials, and moves on to it if it passes.
    pub(super) fn advance(&mut self, bench: &Bench, module: &Module) -> Result<(), Objection> {
        if let Err(error) = ir::verify_changed(module, &self.module).into_result() {
            let function = locate::function_at(module, error.span());
            return Err(Objection::of(Fault {
                function: function.map(Name::to_string),
                ..Fault::of("it is ill-formed", &error)
            }));
        }
        let changed = self.changed_kernels(module);
        let new_calls = if has_same_graph(&self.module, module) {
            let new_calls = self.compare_kernels(bench, module, &changed)?;
            self.redefined.retain(|name| !changed.contains(name));
            new_calls
        } else {
            self.compare_graphs(bench, module, changed)?
        };
        for (trial, calls) in self.trials.iter_mut().zip(new_calls) {
            if let Some(calls) = calls {
                trial.calls = calls;
            }
        }
        self.module = module.clone();
        Ok(())
    }

    /// For a stage in which only the `changed` kernels are new.
    fn compare_kernels(
        &self,
        bench: &Bench,
        module: &Module,
        changed: &Set<Name>,
    ) -> Result<NewCalls, Objection> {
        let settled: Set<Name> = changed.difference(&self.redefined).cloned().collect();
        let calls = self.trials.iter().flat_map(|trial| &trial.calls);
        let recorded: Set<&Name> = calls.map(|call| &call.name).collect();
        let called = called_by_graph(module);
        let is_replayable = |name: &Name| recorded.contains(name) || !called.contains(name);
        let can_replay = settled == *changed && changed.iter().all(is_replayable);

        let mut new_calls = Vec::new();
        for (position, trial) in self.trials.iter().enumerate() {
            let compare = || {
                let mut replayed = Vec::new();
                if matches!(module.get(&trial.entry), Some(Func::Graph(_))) {
                    replayed = self.replay(bench, module, trial, &settled)?;
                    if can_replay && !trial.is_cheap() {
                        return Ok(None);
                    }
                }
                self.run_whole(bench, module, trial, &replayed).map(Some)
            };
            let calls = compare().map_err(|found: Objection| found.in_trial(position, trial))?;
            new_calls.push(calls);
        }
        for name in self.untested(&settled) {
            self.compare_alone(bench, module, name)?;
        }
        Ok(new_calls)
    }

    /// For a stage whose graph is new. That may make up for a change in a kernel, so only the results count.
    fn compare_graphs(
        &mut self,
        bench: &Bench,
        module: &Module,
        mut changed: Set<Name>,
    ) -> Result<NewCalls, Objection> {
        changed.retain(|name| buffer_types(&self.module, name) == buffer_types(module, name));
        let (mut new_calls, mut differ) = (Vec::new(), false);
        for (position, trial) in self.trials.iter().enumerate() {
            let replayed = self.replay(bench, module, trial, &changed);
            differ |= replayed.is_err();
            let known = replayed.as_deref().unwrap_or_default();
            let objection = match (self.run_whole(bench, module, trial, known), replayed) {
                (Ok(calls), _) => {
                    new_calls.push(Some(calls));
                    continue;
                }
                (Err(Objection::Failed(whole)), Err(in_kernel @ Objection::Failed(_)))
                    if !whole.names_a_kernel_of(module) =>
                {
                    in_kernel.edited(|failure| failure.actual = whole.actual)
                }
                (Err(objection), _) => objection,
            };
            return Err(objection.in_trial(position, trial));
        }
        if differ {
            self.redefined.extend(changed);
        }
        Ok(new_calls)
    }

    /// Those of the `changed` kernels that no trial calls on arguments that would show a fault.
    fn untested<'n>(&self, changed: &'n Set<Name>) -> BTreeSet<&'n Name> {
        let mut untested: BTreeSet<&Name> = changed.iter().collect();
        for trial in &self.trials {
            for call in &trial.calls {
                if untested.contains(&call.name)
                    && (call.name == trial.entry || !is_cheap_and_uniform(call))
                {
                    untested.remove(&call.name);
                }
            }
        }
        untested
    }

    /// The kernels of both stages whose code differs.
    fn changed_kernels(&self, module: &Module) -> Set<Name> {
        let is_changed = |name: &&Name| {
            matches!(self.module.get(name), Some(Func::Prim(_)))
                && KernelCode::of(&self.module, name) != KernelCode::of(module, name)
        };
        let names = module.prim_funcs().map(|(name, _)| name);
        names.filter(is_changed).cloned().collect()
    }

    /// Runs the trial's entry, compares its results with the reference's, and gives its calls.
    fn run_whole(
        &self,
        bench: &Bench,
        module: &Module,
        trial: &Trial,
        replayed: &[KernelCall],
    ) -> Result<Vec<KernelCall>, Objection> {
        let filled = bench.constants.fill(module, trial.range);
        let filled = filled.map_err(|error| Objection::Unknown(error.to_string()))?;
        let change = Change {
            before: &self.module,
            after: module,
            entry: &trial.entry,
        };
        let known = trial.calls.iter().chain(replayed);
        let execution = bench
            .executor
            .run(&filled, &trial.entry, &trial.inputs, known)
            .map_err(|stop| {
                let function = change.function_to_blame(stop.kernel.as_ref());
                Objection::of_error(&stop.error, Some(&function))
            })?;
        let Some(difference) = self.difference(bench, trial, &execution.results) else {
            return Ok(execution.calls);
        };
        let place = change.first_wrong_call(&trial.calls, &execution.calls);
        let writer = place.and_then(|(call, place)| {
            // The kernels of operators exist only in the legalized module.
            let legalized = tirlab_ops::legalize(&filled).ok()?;
            bench.executor.writer(&legalized, call, place)
        });
        let function = change.function_to_blame(place.map(|(call, _)| &call.name));
        let fault = Fault::in_function(difference.message, module, &function, writer);
        let Execution { results, .. } = execution;
        Err(Objection::of(fault).edited(|failure| failure.actual = results))
    }

    /// The first difference of `results` from the reference's, beyond what rounding does to the program.
    pub(super) fn difference(
        &self,
        bench: &Bench,
        trial: &Trial,
        results: &[Tensor],
    ) -> Option<Difference> {
        let run = |inputs: &[Tensor]| {
            let filled = bench.constants.fill(&self.reference, trial.range).ok()?;
            let execution = bench.executor.run(&filled, &trial.entry, inputs, []);
            Some(execution.ok()?.results)
        };
        let probe = Probe {
            inputs: &trial.inputs,
            results: &trial.expected,
            are_chosen: trial.is_given,
            run: &run,
        };
        first_difference_beyond_rounding(results, &trial.expected, probe)
    }

    fn replay(
        &self,
        bench: &Bench,
        module: &Module,
        trial: &Trial,
        changed: &Set<Name>,
    ) -> Result<Vec<KernelCall>, Objection> {
        let change = Change {
            before: &self.module,
            after: module,
            entry: &trial.entry,
        };
        let replayed = replay(bench, &change, trial, changed);
        replayed.map_err(|found| found.edited(|failure| failure.is_in_kernel = true))
    }

    /// Compares a kernel on arguments of its own, as for one in a branch that is not taken.
    fn compare_alone(&self, bench: &Bench, module: &Module, name: &Name) -> Result<(), Objection> {
        // Made-up arguments may not suit it, and then there is nothing to compare with.
        let Ok(chosen) = bench.choose_trials(&self.module, name, None) else {
            return Ok(());
        };
        let changed = Set::from_iter([name.clone()]);
        for trial in &chosen.trials {
            match self.replay(bench, module, trial, &changed) {
                Ok(_) | Err(Objection::Unknown(_)) => {}
                Err(failed) => return Err(failed.in_trial(0, trial)),
            }
        }
        Ok(())
    }
}

/// The element type and, if it is literal, the shape of each of a kernel's buffers.
fn buffer_types(module: &Module, kernel: &str) -> Vec<(DType, Option<Vec<i64>>)> {
    let kernel = module.get(kernel).and_then(Func::as_prim);
    let buffers = kernel.into_iter().flat_map(|kernel| kernel.buffers());
    buffers
        .map(|buffer| (buffer.dtype, buffer.static_shape()))
        .collect()
}

fn has_same_graph(before: &Module, after: &Module) -> bool {
    let is_kept = |(name, function): (&Name, &Func)| match function {
        Func::Graph(_) => before.get(name).is_some_and(|old| old.same(function)),
        Func::Prim(_) => true,
    };
    if after.functions().all(is_kept) {
        return true;
    }
    let options = PrintOptions {
        filter: Filter::Graph,
        ..PrintOptions::default()
    };
    print::script(before, &options).text == print::script(after, &options).text
        && constants(before) == constants(after)
}

/// The values that a print leaves out.
fn constants(module: &Module) -> Vec<&Tensor> {
    let mut values = Vec::new();
    for (_, function) in module.graph_functions() {
        let body = &function.body;
        body.for_each_atom(&mut |atom| values.extend(atom.as_tensor()));
    }
    values
}

fn called_by_graph(module: &Module) -> Set<&Name> {
    let mut called = Set::default();
    for (_, function) in module.graph_functions() {
        function.body.walk(&mut |binding| {
            if let Value::CallTir(call) = &binding.value {
                called.insert(&call.kernel);
            }
        });
        function.body.for_each_atom(&mut |atom| {
            if let Atom::Global(name) = atom {
                called.insert(name);
            }
        });
    }
    called
}

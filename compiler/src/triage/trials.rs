//! Chooses the inputs that stages are compared on, so that a wrong stage would show.

use std::collections::BTreeMap;

use tirlab_interp::Argument;
use tirlab_ir::tir::{Callee, ExprKind, Intrinsic};
use tirlab_ir::{Func, Module, Name, Tensor, join};
use tirlab_source::{Diagnostic, DiagnosticKind, Result};

use super::execute::{Execution, Executor, KernelCall};
use super::values::{MadeUpConstants, Range, Sizes, make_inputs};
use crate::pipeline::{Options, Signature};

/// A run of up to this many nodes takes a tenth of a second at most, so several are made at every stage.
const CHEAP_NODES: f64 = 3e6;

/// Each size as `run` has it.
const DEFAULT_SIZES: Sizes = &[];

/// Tried in order, until the results vary and are finite.
const FIRST_CHOICES: [(Range, Sizes); 8] = [
    (Range::Seeded, DEFAULT_SIZES),
    (Range::Balanced, DEFAULT_SIZES),
    (Range::Positive, DEFAULT_SIZES),
    (Range::AboveOne, DEFAULT_SIZES),
    (Range::Small, DEFAULT_SIZES),
    (Range::Wide, DEFAULT_SIZES),
    (Range::Integers, DEFAULT_SIZES),
    (Range::Seeded, &[64]),
];

/// A second set of sizes: the first that the program takes. Distinct primes tell the axes apart, and leave a tail
/// after any split. The others suit programs whose sizes must be equal, or multiples of something.
const SECOND_SIZES: [Sizes; 4] = [&[13, 5, 3, 7, 11, 2], &[13], &[16], &[32]];

/// For a cheap program: sizes past one tile of 32, and the size that broadcasts.
const EDGE_SIZES: [Sizes; 2] = [&[37, 35, 3], &[1]];

/// What running a stage needs.
pub(super) struct Bench<'a> {
    pub(super) executor: Executor<'a>,
    pub(super) options: &'a Options,
    pub(super) constants: MadeUpConstants,
    /// Whether inputs are made up even where given ones run.
    pub(super) adds_inputs: bool,
}

/// One set of inputs for one entry function, and what the reference gave for it.
#[derive(Clone)]
pub(super) struct Trial {
    pub(super) entry: Name,
    pub(super) inputs: Vec<Tensor>,
    pub(super) is_given: bool,
    /// The range of the inputs, and so of made-up constants.
    pub(super) range: Range,
    sizes: BTreeMap<String, i64>,
    pub(super) expected: Vec<Tensor>,
    /// The calls of the newest stage that was run as a whole.
    pub(super) calls: Vec<KernelCall>,
}

/// The trials of one entry function.
pub(super) struct Trials {
    pub(super) trials: Vec<Trial>,
    /// Why agreeing with them proves nothing, if that is so.
    pub(super) doubt: Option<String>,
}

/// How much a trial's results can show.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Worth {
    MostlyNotFinite,
    Constant,
    /// Some elements are not finite, or nine in ten are the same.
    Partial,
    Full,
}

impl Trial {
    pub(super) fn is_cheap(&self) -> bool {
        self.nodes() <= CHEAP_NODES
    }

    fn nodes(&self) -> f64 {
        self.calls.iter().map(|call| call.nodes).sum()
    }

    /// Such as "positive inputs with n = 13".
    pub(super) fn describe(&self) -> String {
        if self.is_given {
            return "the given inputs".to_owned();
        }
        let range = self.range.describe();
        if self.sizes.is_empty() {
            return range.to_owned();
        }
        let sizes = self.sizes.iter();
        let sizes = join(sizes.map(|(name, size)| format!("{name} = {size}")));
        format!("{range} with {sizes}")
    }

    /// The results, without the buffers that a TIR entry only reads.
    fn outputs(&self) -> Vec<&Tensor> {
        match &self.calls[..] {
            [call] if call.name == self.entry => {
                call.outputs().map(|(_, output)| &output.tensor).collect()
            }
            _ => self.expected.iter().collect(),
        }
    }

    fn worth(&self) -> Worth {
        let worths: Vec<Worth> = self.outputs().into_iter().map(worth).collect();
        if worths.contains(&Worth::MostlyNotFinite) {
            Worth::MostlyNotFinite
        } else if worths.contains(&Worth::Partial) {
            Worth::Partial
        } else if worths.contains(&Worth::Full) {
            Worth::Full
        } else {
            Worth::Constant
        }
    }

    fn is_finite(&self) -> bool {
        let mut values = self.outputs().into_iter().flat_map(Tensor::to_f64s);
        values.all(f64::is_finite)
    }
}

/// Whether a call is cheap, and has an argument too uniform to show a wrong index: made-up indices are all 0.
pub(super) fn is_cheap_and_uniform(call: &KernelCall) -> bool {
    let is_uniform = |argument: &Argument| {
        let tensor = &argument.tensor;
        tensor.len() != 1 && matches!(worth(tensor), Worth::Constant | Worth::MostlyNotFinite)
    };
    call.nodes <= CHEAP_NODES && call.after.iter().any(is_uniform)
}

fn worth(result: &Tensor) -> Worth {
    let mut values = result.to_f64s();
    let count = values.len();
    values.retain(|value| value.is_finite());
    if 2 * values.len() < count {
        return Worth::MostlyNotFinite;
    }
    // A value that nine in ten elements have is also the median.
    let middle = values.len() / 2;
    let usual = match values.len() {
        0 => return Worth::Constant,
        _ => *values.select_nth_unstable_by(middle, f64::total_cmp).1,
    };
    let others = values.iter().filter(|value| **value != usual).count();
    if others == 0 {
        Worth::Constant
    } else if values.len() < count || 10 * others < count {
        Worth::Partial
    } else {
        Worth::Full
    }
}

impl Bench<'_> {
    /// Runs `module` as the reference. Fails with the first error if it runs on no inputs, or not on `given`.
    pub(super) fn choose_trials(
        &self,
        module: &Module,
        entry: &Name,
        given: Option<Vec<Tensor>>,
    ) -> Result<Trials> {
        let mut trials = Vec::new();
        if let Some(inputs) = given {
            let trial = self.run_trial(module, entry, inputs, Range::Seeded)?;
            trials.push(Trial {
                is_given: true,
                ..trial
            });
            if !self.adds_inputs {
                let doubt = None;
                return Ok(Trials { trials, doubt });
            }
        }
        let doubt = self.add_until_telling(module, entry, &mut trials)?;
        // Made-up inputs may break what a program assumes, and a pass may rely on that.
        if doubt.is_none() && !makes_assumptions(module) {
            self.add_variety(module, entry, &mut trials);
        }
        Ok(Trials { trials, doubt })
    }

    /// Adds trials until their results would show a fault. If none do, says why.
    fn add_until_telling(
        &self,
        module: &Module,
        entry: &Name,
        trials: &mut Vec<Trial>,
    ) -> Result<Option<String>> {
        let (mut first_error, mut not_finite) = (None, None);
        for choice in FIRST_CHOICES {
            if has_enough(trials) {
                break;
            }
            match self.make_trial(module, entry, choice) {
                Ok(trial) if trial.worth() == Worth::MostlyNotFinite => {
                    not_finite.get_or_insert(trial);
                }
                Ok(trial) => trials.push(trial),
                Err(error) => {
                    let depends_on_inputs = error.kind() == DiagnosticKind::Trap;
                    first_error.get_or_insert(error);
                    if !depends_on_inputs {
                        break;
                    }
                }
            }
        }
        if are_telling(trials) {
            return Ok(None);
        }
        if trials.is_empty() {
            trials.extend(not_finite);
        }
        trials.truncate(1);
        let how = match (trials.first().map(Trial::worth), first_error) {
            (None, Some(error)) => return Err(error),
            (Some(Worth::MostlyNotFinite), _) => "mostly NaN or infinite",
            _ => "constant",
        };
        Ok(Some(format!(
            "the results of `{entry}` are {how} on all the inputs that were tried, so agreeing with them proves nothing"
        )))
    }

    /// Adds other sizes and, where runs are cheap, other ranges.
    fn add_variety(&self, module: &Module, entry: &Name, trials: &mut Vec<Trial>) {
        let (Some(last), Some(function)) = (trials.last(), module.get(entry)) else {
            return;
        };
        let (range, is_cheap) = (last.range, last.is_cheap());
        let has_integers = last.inputs.iter().any(|input| input.dtype().is_integer());
        let symbols = Signature::of(function).map_or(Vec::new(), |found| found.symbols());
        let mut names = symbols.iter().map(|symbol| &**symbol.name());
        let has_free_sizes = names.any(|name| !self.options.dims.contains_key(name));
        let mut extras = Vec::new();
        if has_free_sizes {
            let mut seconds = SECOND_SIZES
                .into_iter()
                .filter_map(|sizes| self.make_trial(module, entry, (range, sizes)).ok());
            let shapes = |trial: &Trial| -> Vec<Vec<usize>> {
                let inputs = trial.inputs.iter();
                inputs.map(|input| input.shape().to_vec()).collect()
            };
            let second = seconds.find(|trial| {
                let is_new = !last.is_given || shapes(trial) != shapes(last);
                is_new && trial.worth() != Worth::MostlyNotFinite
            });
            trials.extend(second);
            extras.extend(EDGE_SIZES.map(|sizes| (range, sizes)));
        }
        if !is_cheap {
            return;
        }
        extras.push((Range::Wide, DEFAULT_SIZES));
        if has_integers {
            extras.push((Range::Integers, DEFAULT_SIZES));
        }
        for choice in extras {
            // Where a sum overflows depends on its order, so results that overflow are no reference.
            if let Ok(trial) = self.make_trial(module, entry, choice)
                && trial.is_finite()
                && trial.nodes() <= 10.0 * CHEAP_NODES
            {
                trials.push(trial);
            }
        }
    }

    /// Runs `entry` once, on the inputs that `run` would make up.
    pub(super) fn run_seeded(&self, module: &Module, entry: &Name) -> Result<Trial> {
        self.make_trial(module, entry, (Range::Seeded, DEFAULT_SIZES))
    }

    fn make_trial(&self, module: &Module, entry: &Name, choice: (Range, Sizes)) -> Result<Trial> {
        let function: &Func = module.entry(Some(entry))?.1;
        let max_memory = self.executor.compiler.max_memory();
        let (inputs, sizes) = make_inputs(function, choice, self.options, max_memory)?;
        let trial = self.run_trial(module, entry, inputs, choice.0)?;
        Ok(Trial { sizes, ..trial })
    }

    fn run_trial(
        &self,
        module: &Module,
        entry: &Name,
        inputs: Vec<Tensor>,
        range: Range,
    ) -> Result<Trial, Diagnostic> {
        let filled = self.constants.fill(module, range)?;
        let execution = self.executor.run(&filled, entry, &inputs, []);
        let Execution { results, calls } = execution.map_err(|stop| stop.error)?;
        Ok(Trial {
            entry: entry.clone(),
            inputs,
            is_given: false,
            range,
            sizes: BTreeMap::new(),
            expected: results,
            calls,
        })
    }
}

/// Whether the results vary, within one trial or from one to another.
fn are_telling(trials: &[Trial]) -> bool {
    let mut constant = Vec::new();
    for trial in trials {
        match trial.worth() {
            Worth::Partial | Worth::Full => return true,
            Worth::Constant => constant.push(trial),
            Worth::MostlyNotFinite => {}
        }
    }
    let firsts = |trial: &Trial| -> Vec<_> {
        let outputs = trial.outputs().into_iter();
        outputs.map(|output| output.get(0)).collect()
    };
    constant
        .windows(2)
        .any(|pair| firsts(pair[0]) != firsts(pair[1]))
}

/// Results that show only a part are worth two more tries, if those are cheap.
fn has_enough(trials: &[Trial]) -> bool {
    let Some(last) = trials.last() else {
        return false;
    };
    let could_improve = last.worth() == Worth::Partial && last.is_cheap() && trials.len() < 3;
    are_telling(trials) && !could_improve
}

fn makes_assumptions(module: &Module) -> bool {
    module.prim_funcs().any(|(_, kernel)| {
        kernel.body.any_expr(&mut |expr| {
            matches!(
                expr.kind(),
                ExprKind::Call {
                    callee: Callee::Intrinsic(Intrinsic::Assume),
                    ..
                }
            )
        })
    })
}

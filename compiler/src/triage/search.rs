//! Walks through the stages of a program, keeps the record, and draws the conclusion.

use std::collections::BTreeSet;

use tirlab_ir::tir::PrimFunc;
use tirlab_ir::{Func, Module, Name, Tensor};
use tirlab_source::{Diagnostic, DiagnosticKind, Result, Span};

use super::baseline::{Baseline, Failure, Objection};
use super::trials::Bench;
use super::values::{has_new_constants, omitted_types, with_omitted_types};
use super::verdict::Reference;
use super::{Checked, Conclusion, Fault, Outcome, Verdicts};
use crate::pipeline::Signature;

/// TVM's passes that compute new constants from old ones. With the values omitted, that cannot be followed.
const CONSTANT_MAKERS: [&str; 4] = [
    "FoldConstant",
    "BindParams",
    "FoldBatchnormToConv2D",
    "LiftTransformParams",
];

/// Calls an entry function of generated code.
type CallCode<'a> = &'a dyn Fn(&str, &[Tensor]) -> Option<Result<Vec<Tensor>>>;

/// One program whose stages are being followed.
pub(super) struct Track {
    pub(super) baseline: Baseline,
    /// The position of the newest stage that is known to be sound.
    pub(super) last_sound: usize,
    gaps: Vec<Gap>,
}

/// A stage since the last sound one that changed the program and could not be compared.
struct Gap {
    position: usize,
    /// Whether its kernels were compared, though its graph could not be.
    has_sound_kernels: bool,
}

pub(super) struct Search<'a> {
    pub(super) bench: Bench<'a>,
    arrays: Option<&'a [(String, Tensor)]>,
    /// Why `arrays` did not fit, as long as they have fitted no reference.
    misfit: Option<Diagnostic>,
    verdicts: Verdicts,
    /// The positions of the stages whose faults no comparison would have shown.
    unchecked: BTreeSet<usize>,
    /// Whether some stage that changed the program has passed.
    has_compared_a_change: bool,
    /// The reason for the first stage that was skipped where it should have been compared.
    first_gap: Option<String>,
    doubt: Option<String>,
    /// The position of the last sound stage before the one that failed.
    sound_before_failure: Option<usize>,
}

impl<'a> Search<'a> {
    pub(super) fn new(bench: Bench<'a>, arrays: Option<&'a [(String, Tensor)]>) -> Search<'a> {
        Search {
            bench,
            arrays,
            misfit: None,
            verdicts: Verdicts::default(),
            unchecked: BTreeSet::new(),
            has_compared_a_change: false,
            first_gap: None,
            doubt: None,
            sound_before_failure: None,
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.verdicts.failure().is_some()
    }

    pub(super) fn last(&self) -> Option<&Checked> {
        self.verdicts.stages.last()
    }

    pub(super) fn push(&mut self, name: &str, outcome: Outcome) {
        let name = name.to_owned();
        self.verdicts.stages.push(Checked { name, outcome });
    }

    /// Records a stage that is the same as the one before it.
    pub(super) fn repeat(&mut self, name: &str, track: Option<&mut Track>) {
        let position = self.verdicts.stages.len();
        let mut outcome = match self.last().map(|last| &last.outcome) {
            Some(Outcome::Skipped(reason)) => Outcome::Skipped(reason.clone()),
            _ => Outcome::Passed,
        };
        if let Some(track) = track
            && track.last_sound + 1 == position
        {
            track.last_sound = position;
            outcome = passed(&track.baseline);
        }
        self.push(name, outcome);
    }

    /// As [`skip`](Self::skip). The stage is a suspect if the next one of `track` to be compared fails.
    pub(super) fn skip_in(&mut self, track: &mut Track, name: &str, reason: String) {
        track.gaps.push(Gap {
            position: self.count(),
            has_sound_kernels: false,
        });
        self.skip(name, reason);
    }

    /// Records a stage that could have brought a fault, and that cannot be compared.
    pub(super) fn skip(&mut self, name: &str, reason: String) {
        self.unchecked.insert(self.count());
        self.first_gap.get_or_insert_with(|| reason.clone());
        self.push(name, Outcome::Skipped(reason));
    }

    /// Makes `module` the reference of a new track. Any but the first has a `reason`.
    pub(super) fn start(
        &mut self,
        name: &str,
        module: &Module,
        entries: &[Name],
        reason: Option<String>,
    ) -> Option<Track> {
        let given = self.bind(module, entries);
        match Baseline::new(&self.bench, module, entries, given) {
            Ok(baseline) => {
                if reason.is_none() {
                    self.record_reference(&baseline, 0);
                    self.doubt.clone_from(&baseline.doubt);
                    let trials = baseline.trials.iter();
                    self.verdicts.inputs = trials.map(|trial| trial.describe()).collect();
                    if !self.unchecked.is_empty() {
                        self.unchecked.insert(self.count());
                    }
                }
                let last_sound = self.verdicts.stages.len();
                self.push(
                    name,
                    reason.map_or(Outcome::Reference, Outcome::NewReference),
                );
                Some(Track {
                    baseline,
                    last_sound,
                    gaps: Vec::new(),
                })
            }
            Err(error) if error.kind() != DiagnosticKind::Trap => {
                self.skip(name, error.to_string());
                None
            }
            Err(error) if !omitted_types(module).is_empty() => {
                self.skip(name, format!("with made-up constants, it traps: {error}"));
                None
            }
            Err(error) if reason.is_some() => {
                self.skip(name, format!("on made-up inputs, it traps: {error}"));
                None
            }
            Err(error) => {
                self.push(name, Outcome::Failed(Fault::of("it traps", &error)));
                self.verdicts.conclusion = Conclusion::FailsAsWritten;
                None
            }
        }
    }

    /// The user's arrays as inputs of the first entry, if they fit it.
    fn bind(&mut self, module: &Module, entries: &[Name]) -> Option<Vec<Tensor>> {
        let (arrays, function) = (self.arrays?, module.get(entries.first()?)?);
        let (options, compiler) = (self.bench.options, self.bench.executor.compiler);
        let bound = Signature::of(function).and_then(|signature| {
            signature.bind_inputs(arrays.to_vec(), &options.dims, compiler.max_memory())
        });
        match bound {
            Ok(inputs) => {
                self.misfit = None;
                return Some(inputs);
            }
            Err(error) if self.verdicts.reference.is_none() => self.misfit = Some(error),
            Err(_) => {}
        }
        None
    }

    fn record_reference(&mut self, baseline: &Baseline, trial: usize) {
        let Some(trial) = baseline.trials.get(trial) else {
            return;
        };
        let filled = self.bench.constants.fill(&baseline.reference, trial.range);
        self.verdicts.expected.clone_from(&trial.expected);
        self.verdicts.reference = filled.ok().map(|module| Reference {
            module,
            entry: trial.entry.clone(),
            inputs: trial.inputs.clone(),
        });
    }

    /// Compares the next stage of `track`, which has one of its entries at least.
    pub(super) fn compare(&mut self, name: &str, module: &Module, track: &mut Track) {
        let trials = &mut track.baseline.trials;
        trials.retain(|trial| module.get(&trial.entry).is_some());
        let reason = match self.judge(name, module, &mut track.baseline) {
            Judgement::Passed => {
                for gap in track.gaps.drain(..) {
                    self.unchecked.remove(&gap.position);
                }
                if track.baseline.doubt.is_some() {
                    self.unchecked.insert(self.count());
                }
                self.has_compared_a_change = true;
                track.last_sound = self.verdicts.stages.len();
                return self.push(name, passed(&track.baseline));
            }
            Judgement::Objection(Objection::Failed(failure)) => {
                return self.fail(name, *failure, Some(track));
            }
            Judgement::Objection(Objection::Unknown(reason)) => {
                return self.compare_kernels(name, module, track, reason);
            }
            Judgement::NewConstants => match self.judge_kernels(module, track) {
                Some(Err(Objection::Failed(failure))) if failure.is_in_kernel => {
                    return self.fail(name, *failure, Some(track));
                }
                _ => "it has new constants, whose values the dump omits".to_owned(),
            },
            Judgement::Incomparable(reason) => reason,
        };
        let trials = track.baseline.trials.iter();
        let mut entries: Vec<Name> = trials.map(|trial| trial.entry.clone()).collect();
        entries.dedup();
        let position = self.count();
        self.unchecked.insert(position);
        match self.start(name, module, &entries, Some(reason)) {
            Some(new) => *track = new,
            None => track.gaps.push(Gap {
                position,
                has_sound_kernels: false,
            }),
        }
    }

    fn judge(&self, name: &str, module: &Module, baseline: &mut Baseline) -> Judgement {
        if let Some(judgement) = judge_parameters(name, module, baseline) {
            return judgement;
        }
        let (old, new) = (omitted_types(&baseline.module), omitted_types(module));
        let is_maker = !old.is_empty() && makes_constants(name);
        if has_new_constants(&old, &new) {
            // An operator's omitted operand may have any shape that broadcasts. Its kernel tells which.
            let is_retyped = !is_maker
                && old.keys().eq(new.keys())
                && with_omitted_types(&baseline.module, &new)
                    .is_ok_and(|retyped| baseline.rerun(&self.bench, retyped));
            if !is_retyped {
                return Judgement::NewConstants;
            }
        }
        let relaid = relaid_parameter(name, module, baseline);
        match (baseline.advance(&self.bench, module), relaid) {
            (Ok(()), _) => Judgement::Passed,
            (Err(Objection::Failed(_)), Some(parameter)) => passed_differently(&parameter),
            (Err(Objection::Failed(failure)), _) if is_maker && !failure.is_in_kernel => {
                Judgement::NewConstants
            }
            (Err(objection), _) => Judgement::Objection(objection),
        }
    }

    /// Compares the kernels of a stage that has a graph, inside the last graph that ran.
    fn judge_kernels(&self, module: &Module, track: &mut Track) -> Option<Result<(), Objection>> {
        module.graph_functions().next()?;
        let merged = with_kernels_of(&track.baseline.module, module)?;
        Some(track.baseline.advance(&self.bench, &merged))
    }

    /// For a stage that cannot run as a whole. Its kernels may still.
    fn compare_kernels(&mut self, name: &str, module: &Module, track: &mut Track, reason: String) {
        match self.judge_kernels(module, track) {
            Some(Err(Objection::Failed(failure))) if failure.is_in_kernel => {
                self.fail(name, *failure, Some(track));
            }
            outcome => {
                self.skip_in(track, name, reason);
                if let Some(gap) = track.gaps.last_mut() {
                    gap.has_sound_kernels = matches!(outcome, Some(Ok(())));
                }
            }
        }
    }

    pub(super) fn fail(&mut self, name: &str, failure: Failure, track: Option<&Track>) {
        if let Some(track) = track {
            self.record_reference(&track.baseline, failure.trial);
            self.sound_before_failure = Some(track.last_sound);
        }
        let gaps = track.iter().flat_map(|track| &track.gaps);
        let gaps = gaps.filter(|gap| !(failure.is_in_kernel && gap.has_sound_kernels));
        let mut suspects: Vec<String> = gaps.map(|gap| self.name_at(gap.position)).collect();
        self.verdicts.conclusion = if suspects.is_empty() {
            Conclusion::FirstBad
        } else {
            suspects.push(name.to_owned());
            Conclusion::Suspects(suspects)
        };
        self.verdicts.actual = failure.actual;
        self.push(name, Outcome::Failed(failure.fault));
    }

    /// Compares code that was built from the last stage of `track`. Where `run` gives `None`, there is none.
    pub(super) fn compare_code(&mut self, name: &str, track: &Track, run: CallCode) {
        let (baseline, mut has_run) = (&track.baseline, false);
        for (position, trial) in baseline.trials.iter().enumerate() {
            let Some(results) = run(&trial.entry, &trial.inputs) else {
                continue;
            };
            has_run = true;
            let objection = match results {
                Err(error) => Objection::of_error(&error, None),
                Ok(results) => match baseline.difference(&self.bench, trial, &results) {
                    None => continue,
                    Some(difference) => Objection::of(Fault::new(difference.message, Span::NONE))
                        .edited(|failure| failure.actual = results),
                },
            };
            return match objection.in_trial(position, trial) {
                Objection::Failed(failure) => self.fail(name, *failure, Some(track)),
                Objection::Unknown(reason) => self.skip(name, reason),
            };
        }
        if has_run {
            for gap in &track.gaps {
                self.unchecked.remove(&gap.position);
            }
            self.has_compared_a_change = true;
            self.push(name, passed(baseline));
        }
    }

    fn name_at(&self, position: usize) -> String {
        self.verdicts.stages[position].name.clone()
    }

    /// How many stages have been recorded.
    pub(super) fn count(&self) -> usize {
        self.verdicts.stages.len()
    }

    /// `text_of` gives the text of the stage at a position, if it has one.
    pub(super) fn finish(self, text_of: impl Fn(usize) -> Option<String>) -> Result<Verdicts> {
        if let Some(error) = self.misfit {
            return Err(error);
        }
        let unchecked = self.unchecked.iter();
        let unchecked = unchecked.map(|position| self.name_at(*position)).collect();
        let mut verdicts = Verdicts {
            unchecked,
            ..self.verdicts
        };
        if let Some((name, fault)) = verdicts.failure() {
            let last = verdicts.stages.len() - 1;
            let diff = self.sound_before_failure.and_then(|sound| {
                let (before, after) = (text_of(sound)?, text_of(last)?);
                let texts = [(&*verdicts.stages[sound].name, &*before), (name, &*after)];
                Some(super::text::diff_of_function(
                    texts,
                    fault.function.as_deref(),
                ))
            });
            verdicts.diff = diff;
            return Ok(verdicts);
        }
        let reason = match (self.doubt, self.first_gap) {
            (Some(doubt), _) => doubt,
            (_, Some(gap)) if verdicts.reference.is_none() => format!("no stage could run: {gap}"),
            (_, Some(gap)) if !self.has_compared_a_change => {
                format!("no stage that changes the program could be compared: {gap}")
            }
            _ if verdicts.compared() == 0 => "there are no two stages to compare".to_owned(),
            _ => return Ok(verdicts),
        };
        verdicts.conclusion = Conclusion::NoVerdict(reason);
        Ok(verdicts)
    }
}

pub(super) fn makes_constants(stage: &str) -> bool {
    CONSTANT_MAKERS.iter().any(|pass| stage.ends_with(pass))
}

enum Judgement {
    Passed,
    Objection(Objection),
    /// Its graph has omitted constants that the stage before it lacks.
    NewConstants,
    /// It is another program from here on, through no fault of the pass.
    Incomparable(String),
}

fn passed(baseline: &Baseline) -> Outcome {
    match baseline.doubt {
        Some(_) => Outcome::Skipped("it agrees, but with results that prove nothing".to_owned()),
        None => Outcome::Passed,
    }
}

fn passed_differently(parameter: &str) -> Judgement {
    Judgement::Incomparable(format!("it changes how `{parameter}` is passed"))
}

/// What to make of a stage that no longer takes the first trial's inputs. Other trials that it does not take go.
fn judge_parameters(name: &str, module: &Module, baseline: &mut Baseline) -> Option<Judgement> {
    let signature = |module: &Module, entry: &str| Signature::of(module.entry(Some(entry))?.1);
    let fits = |entry: &str, inputs: &[Tensor]| signature(module, entry)?.check(inputs);
    let first = baseline.trials.first()?;
    if fits(&first.entry, &first.inputs).is_ok() {
        let trials = &mut baseline.trials;
        trials.retain(|trial| fits(&trial.entry, &trial.inputs).is_ok());
        return None;
    }
    let (Ok(old), Ok(new)) = (
        signature(&baseline.module, &first.entry),
        signature(module, &first.entry),
    ) else {
        let reason = format!("`{}` can no longer be called from outside", first.entry);
        return Some(Judgement::Objection(Objection::Unknown(reason)));
    };
    let mut pairs = old.slots().iter().zip(new.slots());
    let changed = pairs.find(|(old, new)| old.ty.to_string() != new.ty.to_string());
    let (Some((before, after)), true) = (changed, old.slots().len() == new.slots().len()) else {
        let reason = format!("it changes the parameters of `{}`", first.entry);
        return Some(Judgement::Incomparable(reason));
    };
    // No pass means to give a parameter another number of elements, unless it pads a new layout.
    let is_resized = before.ty.dtype == after.ty.dtype
        && before.ty.dims.rank() == after.ty.dims.rank()
        && before.ty.bytes().is_some()
        && before.ty.bytes() != after.ty.bytes();
    if !is_resized || name.to_lowercase().contains("layout") {
        return Some(passed_differently(&before.name));
    }
    let message = format!(
        "it takes `{}` as {}, not {}",
        before.name, after.ty, before.ty
    );
    Some(Judgement::Objection(Objection::of(Fault {
        function: Some(first.entry.to_string()),
        ..Fault::new(message, after.span)
    })))
}

/// The entry's parameter that a `transform_layout` has replaced. Transposing a square one leaves its type alone.
fn relaid_parameter(name: &str, module: &Module, baseline: &Baseline) -> Option<Name> {
    if !name.contains("transform_layout") {
        return None;
    }
    let entry = &baseline.trials.first()?.entry;
    let (old, new) = (baseline.module.get(entry)?, module.get(entry)?);
    let mut pairs = old.as_prim()?.buffers().zip(new.as_prim()?.buffers());
    let (old, _) = pairs.find(|(old, new)| old != new)?;
    Some(old.name.clone())
}

/// `host` with the kernels of `other`, if the two share a kernel and every shared one takes the same parameters.
pub(super) fn with_kernels_of(host: &Module, other: &Module) -> Option<Module> {
    let (mut merged, mut shares_a_kernel) = (host.clone(), false);
    for (name, kernel) in other.prim_funcs() {
        match host.get(name) {
            Some(Func::Prim(old)) if takes_the_same(old, kernel) => shares_a_kernel = true,
            Some(_) => return None,
            None => {}
        }
        merged.set(name.clone(), Func::Prim(kernel.clone()));
    }
    shares_a_kernel.then_some(merged)
}

fn takes_the_same(old: &PrimFunc, new: &PrimFunc) -> bool {
    let ranks = |kernel: &PrimFunc| -> Vec<_> {
        let params = kernel.params.iter();
        params
            .map(|param| {
                param
                    .as_buffer()
                    .map(|buffer| (buffer.dtype, buffer.rank()))
            })
            .collect()
    };
    ranks(old) == ranks(new)
}

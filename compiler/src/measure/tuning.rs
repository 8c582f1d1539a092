//! Times other schedules for each kernel, and keeps those that are right and faster.
//!
//! Every candidate is compiled from the text that would be written, so what is timed is what the user gets.

use std::time::{Duration, Instant};

use tirlab_ir::print::{self, PrintOptions};
use tirlab_ir::{Func, Module, Name, Tensor};
use tirlab_passes::autoschedule;
use tirlab_source::{Result, with_deep_stack};

use super::best_time;
use crate::pipeline::{Compilation, Compiler, Engine, Input, Options, Runnable};
use crate::triage::first_difference;

/// How long each side runs in one round of a comparison.
const KERNEL_ROUND: Duration = Duration::from_millis(10);
const PROGRAM_ROUND: Duration = Duration::from_millis(100);
const ROUNDS: usize = 4;
/// A smaller gain than this is taken for noise.
const REQUIRED_GAIN: f64 = 1.02;

/// Searches for faster schedules than the automatic ones.
pub struct Tuner {
    compiler: Compiler,
    engine: Engine,
    /// For each candidate: the target and the sizes.
    options: Options,
    /// The program with its kernels still unscheduled.
    module: Module,
    machine: tirlab_ir::Machine,
    entry: Name,
    automatic: Incumbent,
}

/// How far a search has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The kernel that is timed next.
    pub kernel: &'a str,
    /// The candidates that have been timed.
    pub tried: usize,
    /// All candidates, or zero while they are still being listed.
    pub total: usize,
}

/// The result of a search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// TVMScript, followed by a trace with every kernel's schedule.
    pub text: String,
    /// How many kernels were searched.
    pub kernels: usize,
    /// How many of them have a new schedule in `text`.
    pub improved: usize,
    /// The whole program's time before and after, if it became faster.
    pub times: Option<(Duration, Duration)>,
}

/// One kernel's candidates, of which the first is the automatic schedule.
struct Search {
    name: Name,
    /// A module with this kernel alone.
    text: String,
    traces: Vec<String>,
    best: usize,
    incumbent: Incumbent,
}

impl Tuner {
    /// Finishes a checked `compilation`, and runs it once on `inputs` for the results that candidates must match.
    pub fn new(
        compilation: &mut Compilation,
        engine: Engine,
        inputs: Vec<Tensor>,
    ) -> Result<Tuner> {
        compilation.run_through_pass(&autoschedule::PACK_WEIGHTS);
        let module = compilation.result()?.clone();
        compilation.finish();
        let options = Options {
            target: compilation.options().target.clone(),
            dims: compilation.options().dims.clone(),
            ..Options::default()
        };
        Ok(Tuner {
            compiler: compilation.compiler().clone().forgetting_stages(),
            engine,
            options,
            module,
            machine: compilation.machine(),
            entry: compilation.entry()?.0.clone(),
            automatic: Incumbent::new(compilation.load(engine)?, inputs)?,
        })
    }

    /// Searches until no candidate is left, or `goes_on` answers false. Either way it gives the best so far.
    pub fn tune(&self, goes_on: &mut dyn FnMut(Progress) -> bool) -> Result<Tuned> {
        with_deep_stack(|| {
            let mut searches = self.list_candidates(goes_on)?;
            self.try_candidates(&mut searches, goes_on);
            Ok(self.conclude(&searches))
        })
    }

    fn list_candidates(&self, goes_on: &mut dyn FnMut(Progress) -> bool) -> Result<Vec<Search>> {
        let mut searches = Vec::new();
        for (name, kernel) in self.module.prim_funcs() {
            if !goes_on(Progress {
                kernel: name,
                tried: 0,
                total: 0,
            }) {
                break;
            }
            let traces = autoschedule::candidate_traces(name, kernel, self.machine)?;
            let mut alone = Module::default();
            alone.set(name.clone(), Func::Prim(kernel.clone()));
            let text = self_contained(&alone);
            // A kernel that cannot run alone on seeded inputs keeps its automatic schedule.
            if let Some(automatic) = traces.first()
                && let Ok((runnable, inputs)) = self.load(&with_traces(&text, [automatic]), name)
                && let Ok(incumbent) = Incumbent::new(runnable, inputs)
            {
                searches.push(Search {
                    name: name.clone(),
                    text,
                    traces,
                    best: 0,
                    incumbent,
                });
            }
        }
        Ok(searches)
    }

    /// Gives each kernel one candidate in turn, slowest kernel first, so that a short search still reaches them all.
    fn try_candidates(&self, searches: &mut [Search], goes_on: &mut dyn FnMut(Progress) -> bool) {
        searches.sort_by_key(|search| std::cmp::Reverse(search.incumbent.first_time));
        let counts = || searches.iter().map(|search| search.traces.len());
        let (total, rounds) = (
            counts().map(|count| count - 1).sum(),
            counts().max().unwrap_or(0),
        );
        let mut tried = 0;
        for round in 1..rounds {
            for search in searches
                .iter_mut()
                .filter(|search| round < search.traces.len())
            {
                if !goes_on(Progress {
                    kernel: &search.name,
                    tried,
                    total,
                }) {
                    return;
                }
                let text = with_traces(&search.text, [&search.traces[round]]);
                if let Ok((challenger, _)) = self.load(&text, &search.name)
                    && search
                        .incumbent
                        .times_if_beaten(&challenger, KERNEL_ROUND)
                        .is_some()
                {
                    search.best = round;
                    search.incumbent.runnable = challenger;
                }
                tried += 1;
            }
        }
    }

    /// The new schedules are kept only if the whole program is faster with them.
    fn conclude(&self, searches: &[Search]) -> Tuned {
        let program = self_contained(&self.module);
        let kernels = searches.len();
        let improved = searches.iter().filter(|search| search.best != 0).count();
        let text = with_traces(
            &program,
            searches.iter().map(|search| &search.traces[search.best]),
        );
        if improved > 0
            && let Ok((challenger, _)) = self.load(&text, &self.entry)
            && let times @ Some(_) = self.automatic.times_if_beaten(&challenger, PROGRAM_ROUND)
        {
            return Tuned {
                text,
                kernels,
                improved,
                times,
            };
        }
        let text = with_traces(&program, searches.iter().map(|search| &search.traces[0]));
        Tuned {
            text,
            kernels,
            improved: 0,
            times: None,
        }
    }

    fn load(&self, text: &str, entry: &str) -> Result<(Runnable, Vec<Tensor>)> {
        let options = self.options.clone().with_entry(entry);
        let compilation = self
            .compiler
            .compile(Input::new("tuned.py", text), &options);
        Ok((compilation.load(self.engine)?, compilation.seeded_inputs()?))
    }
}

/// The code to beat, with the answer that the automatic schedule gave.
struct Incumbent {
    runnable: Runnable,
    inputs: Vec<Tensor>,
    expected: Vec<Tensor>,
    first_time: Duration,
}

impl Incumbent {
    fn new(runnable: Runnable, inputs: Vec<Tensor>) -> Result<Incumbent> {
        let started = Instant::now();
        let expected = runnable.run(&inputs)?;
        Ok(Incumbent {
            runnable,
            inputs,
            expected,
            first_time: started.elapsed(),
        })
    }

    /// Both best times, if the challenger is right and is faster. They take turns, so that noise hits both.
    fn times_if_beaten(
        &self,
        challenger: &Runnable,
        round: Duration,
    ) -> Option<(Duration, Duration)> {
        let answer = challenger.run(&self.inputs).ok()?;
        if first_difference(&answer, &self.expected).is_some() {
            return None;
        }
        let (mut ours, mut theirs) = (Duration::MAX, Duration::MAX);
        for _ in 0..ROUNDS {
            ours = ours.min(best_time(&self.runnable, &self.inputs, round).ok()?);
            theirs = theirs.min(best_time(challenger, &self.inputs, round).ok()?);
            if theirs.mul_f64(REQUIRED_GAIN) >= ours {
                return None;
            }
        }
        Some((ours, theirs))
    }
}

fn self_contained(module: &Module) -> String {
    let options = PrintOptions {
        constants: true,
        ..PrintOptions::default()
    };
    print::script(module, &options).text
}

fn with_traces<'a>(program: &str, traces: impl IntoIterator<Item = &'a String>) -> String {
    let lines = traces.into_iter().flat_map(|trace| trace.lines());
    let calls: String = lines.map(|line| format!("    {line}\n")).collect();
    if calls.is_empty() {
        program.to_owned()
    } else {
        format!("{}\n\n\ndef apply_trace(sch):\n{calls}", program.trim_end())
    }
}

//! `tirlab tune`: times other schedules for each kernel, and keeps those that are right and faster.
//!
//! Every candidate is compiled from the text that would be written, so what is timed is what the user gets.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::bench::best_time;
use super::failure::{Locate, Outcome};
use super::fmt::self_contained;
use super::program::{self, Inputs, ProgramArguments};
use super::{files, interrupt};
use crate::pipeline::{Compiler, Engine, Input, Options, Runnable};
use crate::triage::first_difference;
use tirlab_ir::print::Era;
use tirlab_ir::{Func, Module, Name, Tensor};
use tirlab_passes::{Machine, autoschedule};
use tirlab_source::Result;

/// How long each side runs in one round of a duel.
const KERNEL_ROUND: Duration = Duration::from_millis(10);
const PROGRAM_ROUND: Duration = Duration::from_millis(100);
const ROUNDS: usize = 4;
/// A smaller gain than this is taken for noise.
const REQUIRED_GAIN: f64 = 1.02;

#[derive(Args)]
pub(super) struct Arguments {
    /// Where to write the program with its trace
    #[arg(short, long, visible_alias = "out", value_name = "tuned.py")]
    output: PathBuf,
    /// Seconds to search for. Ctrl-C ends the search early and keeps the best so far
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    budget: u32,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    program: ProgramArguments,
}

pub(super) fn tune(arguments: &Arguments) -> Outcome {
    let (common, opened) = (&arguments.program.common, arguments.program.open()?);
    let mut options = Options::default();
    (options.target, options.dims) = (opened.options.target.clone(), opened.options.dims.clone());
    let bench = Bench {
        compiler: common.compiler().forgetting_stages(),
        engine: common.engine()?,
        options,
    };
    let inputs = arguments.inputs.or_those_of(&opened);
    let mut compilation = opened.check(&bench.compiler, false);
    let inputs = inputs.bind(&mut compilation);
    compilation.run_through_pass(&tirlab_passes::autoschedule::PACK_WEIGHTS);
    let compilation = program::reported(compilation)?;
    let module = compilation.result().within(compilation.source())?.clone();
    let compilation = program::reported(program::finished(compilation))?;
    let source = compilation.source();
    let default =
        Contender::new(compilation.load(bench.engine).within(source)?, inputs?).within(source)?;

    interrupt::catch();
    let deadline = Instant::now() + Duration::from_secs(arguments.budget.into());
    let goes_on = || !interrupt::has_come() && Instant::now() < deadline;
    let searches = bench
        .search(&module, compilation.machine(), &goes_on)
        .within(compilation.source())?;

    let entry = compilation.entry().within(source)?.0;
    let program = self_contained(&module, Era::Current);
    let tuned = with_traces(
        &program,
        searches.iter().map(|search| &search.traces[search.best]),
    );
    let improved = searches.iter().filter(|search| search.best != 0).count();
    let times = (improved > 0)
        .then(|| default.duel(&bench.load(&tuned, entry).ok()?.0, PROGRAM_ROUND))
        .flatten();
    let (text, verdict) = match times {
        Some((before, after)) => {
            let [before, after] = [before, after].map(|time| time.as_secs_f64() * 1e3);
            (
                tuned,
                format!(
                    "{before:.3} ms → {after:.3} ms, with new schedules for {improved} of {}",
                    searches.len()
                ),
            )
        }
        None => {
            let defaults = with_traces(&program, searches.iter().map(|search| &search.traces[0]));
            (
                defaults,
                format!(
                    "found nothing faster than the automatic schedules of {}",
                    searches.len()
                ),
            )
        }
    };
    files::write(&arguments.output, text.as_bytes())?;
    files::print(&format!(
        "{verdict} kernel{}; wrote {}",
        if searches.len() == 1 { "" } else { "s" },
        arguments.output.display()
    ))
}

struct Bench {
    compiler: Compiler,
    engine: Engine,
    options: Options,
}

/// One kernel's candidates, of which the first is the automatic schedule.
struct Search {
    name: Name,
    /// A module with this kernel alone.
    text: String,
    traces: Vec<String>,
    best: usize,
    champion: Contender,
}

impl Bench {
    /// Gives each kernel one candidate in turn, slowest kernel first, so that a short budget still reaches them all.
    fn search(
        &self,
        module: &Module,
        machine: Machine,
        goes_on: &dyn Fn() -> bool,
    ) -> Result<Vec<Search>> {
        let mut candidates = Vec::new();
        for (name, kernel) in module.prim_funcs().take_while(|_| goes_on()) {
            candidates.push((
                name,
                kernel,
                autoschedule::candidate_traces(name, kernel, machine)?,
            ));
        }
        let kernels = candidates.into_iter().take_while(|_| goes_on()).filter_map(
            |(name, kernel, traces)| {
                let mut alone = Module::default();
                alone.set(name.clone(), Func::Prim(kernel.clone()));
                let text = self_contained(&alone, Era::Current);
                let (runnable, inputs) = self
                    .load(&with_traces(&text, [traces.first()?]), name)
                    .ok()?;
                Some(Search {
                    name: name.clone(),
                    text,
                    traces,
                    best: 0,
                    champion: Contender::new(runnable, inputs).ok()?,
                })
            },
        );
        let mut searches: Vec<Search> = kernels.collect();
        searches.sort_by_key(|search| std::cmp::Reverse(search.champion.first_time));

        let progress = ProgressBar::new(
            searches
                .iter()
                .map(|search| search.traces.len() as u64 - 1)
                .sum(),
        );
        if let Ok(style) =
            ProgressStyle::with_template("{elapsed:>4} {bar:40} {pos}/{len} {wide_msg}")
        {
            progress.set_style(style);
        }
        for at in 1..searches
            .iter()
            .map(|search| search.traces.len())
            .max()
            .unwrap_or(0)
        {
            for search in searches
                .iter_mut()
                .filter(|search| at < search.traces.len() && goes_on())
            {
                progress.set_message(search.name.escape_debug().to_string());
                let loaded = self.load(
                    &with_traces(&search.text, [&search.traces[at]]),
                    &search.name,
                );
                if let Ok((challenger, _)) = loaded
                    && search.champion.duel(&challenger, KERNEL_ROUND).is_some()
                {
                    (search.best, search.champion.runnable) = (at, challenger);
                }
                progress.inc(1);
            }
        }
        progress.finish_and_clear();
        Ok(searches)
    }

    fn load(&self, text: &str, entry: &str) -> Result<(Runnable, Vec<Tensor>)> {
        let mut options = self.options.clone();
        options.entry = Some(entry.to_owned());
        let compilation = self
            .compiler
            .compile(Input::new("tuned.py", text), &options);
        Ok((compilation.load(self.engine)?, compilation.seeded_inputs()?))
    }
}

/// The code to beat, with the answer that the automatic schedule gave.
struct Contender {
    runnable: Runnable,
    inputs: Vec<Tensor>,
    expected: Vec<Tensor>,
    first_time: Duration,
}

impl Contender {
    fn new(runnable: Runnable, inputs: Vec<Tensor>) -> Result<Contender> {
        let started = Instant::now();
        let expected = runnable.run(&inputs)?;
        Ok(Contender {
            runnable,
            inputs,
            expected,
            first_time: started.elapsed(),
        })
    }

    /// Both best times, if the challenger is right and is faster. They take turns, so that noise hits both.
    fn duel(&self, challenger: &Runnable, round: Duration) -> Option<(Duration, Duration)> {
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

fn with_traces<'a>(program: &str, traces: impl IntoIterator<Item = &'a String>) -> String {
    let lines = traces.into_iter().flat_map(|trace| trace.lines());
    let calls: String = lines.map(|line| format!("    {line}\n")).collect();
    if calls.is_empty() {
        program.to_owned()
    } else {
        format!("{}\n\n\ndef apply_trace(sch):\n{calls}", program.trim_end())
    }
}

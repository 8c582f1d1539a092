use std::time::{Duration, Instant};

use clap::Args;
use serde::Serialize;

use super::failure::{self, Locate, Outcome};
use super::files;
use super::program::{self, Inputs, ProgramArguments};
use crate::measure::{self, KernelProfile};
use crate::source::Diagnostic;

const MEASURING_TIME: Duration = Duration::from_millis(500);

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: ProgramArguments,
}

#[derive(Serialize)]
struct Report {
    /// The first compile in the process, from the file's bytes to callable code.
    compile_ms: f64,
    /// The best whole call.
    run_ms: f64,
    threads: usize,
    /// Where the compile went, by stage; code generation is the rest.
    stages: Vec<StageTime>,
    /// Only for the native engine, as are the peaks.
    kernels: Vec<Kernel>,
    peak_gflops: Option<f64>,
    peak_gb_per_s: Option<f64>,
}

#[derive(Serialize)]
struct StageTime {
    name: String,
    ms: f64,
}

#[derive(Serialize)]
struct Kernel {
    name: String,
    calls: usize,
    /// All its calls in one run.
    ms: f64,
    gflops: Option<f64>,
    gb_per_s: Option<f64>,
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub(super) fn bench(arguments: &Arguments) -> Outcome {
    let common = &arguments.program.common;
    let (engine, opened) = (common.engine()?, arguments.program.open()?);
    let inputs = arguments.inputs.or_those_of(&opened);
    let started = Instant::now();
    let mut compilation = opened.check(&common.compiler().forgetting_stages(), false);
    let checking = started.elapsed();
    let inputs = inputs.bind(&mut compilation);
    let started = Instant::now();
    common.fix_sizes(&mut compilation)?;
    let (compilation, inputs) = (program::prepare(compilation, engine)?, inputs?);
    let source = compilation.source();
    let runnable = compilation.load(engine).within(source)?;
    let compile_ms = milliseconds(checking + started.elapsed());

    for remark in runnable.remarks() {
        failure::show(source, &Diagnostic::warning(remark.span, &*remark.text));
    }
    for warning in compilation.check_threads(&inputs).within(source)? {
        failure::show(source, &warning);
    }
    let best = measure::best_time(&runnable, &inputs, MEASURING_TIME).within(source)?;
    let runs = (MEASURING_TIME.as_secs_f64() / best.as_secs_f64()).clamp(1.0, 100.0) as usize;
    let profile = measure::profile(&runnable, &inputs, runs).within(source)?;
    let peaks = profile.as_ref().map(|profile| profile.peaks);
    let stages = compilation.stages().iter().map(|stage| StageTime {
        name: stage.name.clone(),
        ms: milliseconds(stage.time),
    });
    let kernels = profile.iter().flat_map(|profile| &profile.kernels);
    let report = Report {
        compile_ms,
        run_ms: milliseconds(best),
        threads: common.threads(),
        stages: stages.collect(),
        kernels: kernels.map(Kernel::of).collect(),
        peak_gflops: peaks.map(|peaks| peaks.gflops),
        peak_gb_per_s: peaks.map(|peaks| peaks.gigabytes_per_second),
    };
    files::print(&if arguments.json {
        serde_json::json!(report).to_string()
    } else {
        report.table()
    })
}

impl Kernel {
    fn of(profile: &KernelProfile) -> Kernel {
        let nanoseconds = profile.time.as_nanos() as f64;
        let rate = |count: Option<u64>| match count {
            Some(count) if nanoseconds > 0.0 => Some(count as f64 / nanoseconds),
            _ => None,
        };
        Kernel {
            name: profile.name.to_string(),
            calls: profile.calls,
            ms: milliseconds(profile.time),
            gflops: rate(profile.flops),
            gb_per_s: rate(profile.bytes),
        }
    }
}

impl Report {
    fn table(&self) -> String {
        let mut lines = vec![format!(
            "compile {:10.3} ms\nrun     {:10.3} ms   threads: {}",
            self.compile_ms, self.run_ms, self.threads
        )];
        if let (Some(gflops), Some(bandwidth)) = (self.peak_gflops, self.peak_gb_per_s) {
            lines.push(format!(
                "\nThis machine's measured peaks: {gflops:.1} GFLOPS, {bandwidth:.1} GB/s"
            ));
            lines.push(format!(
                "{:>10} {:>6} {:>6} {:>16} {:>16}  kernel",
                "ms", "share", "calls", "GFLOPS (peak)", "GB/s (peak)"
            ));
            let total: f64 = self.kernels.iter().map(|kernel| kernel.ms).sum();
            let against = |rate: Option<f64>, peak: f64| {
                rate.map_or(String::new(), |rate| {
                    format!("{rate:.1} ({:3.0}%)", 100.0 * rate / peak)
                })
            };
            lines.extend(self.kernels.iter().map(|kernel| {
                let (compute, memory) = (
                    against(kernel.gflops, gflops),
                    against(kernel.gb_per_s, bandwidth),
                );
                let share = 100.0 * kernel.ms / total.max(f64::MIN_POSITIVE);
                format!(
                    "{:10.3} {share:5.1}% {:6} {compute:>16} {memory:>16}  {}",
                    kernel.ms,
                    kernel.calls,
                    kernel.name.escape_debug()
                )
            }));
        }
        lines.join("\n")
    }
}

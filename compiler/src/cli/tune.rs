use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::failure::{Locate, Outcome};
use super::program::{self, Inputs, ProgramArguments};
use super::{files, interrupt};
use crate::measure::{Tuned, Tuner};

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
    let inputs = arguments.inputs.or_those_of(&opened);
    let mut compilation =
        program::reported(opened.check(&common.compiler().forgetting_stages(), false))?;
    let inputs = inputs.bind(&mut compilation)?;
    let tuner =
        Tuner::new(&mut compilation, common.engine()?, inputs).within(compilation.source())?;

    interrupt::catch();
    let deadline = Instant::now() + Duration::from_secs(arguments.budget.into());
    let bar = ProgressBar::new(0);
    if let Ok(style) = ProgressStyle::with_template("{elapsed:>4} {bar:40} {pos}/{len} {wide_msg}")
    {
        bar.set_style(style);
    }
    let tuned = tuner.tune(&mut |progress| {
        bar.set_length(progress.total as u64);
        bar.set_position(progress.tried as u64);
        bar.set_message(progress.kernel.escape_debug().to_string());
        !interrupt::has_come() && Instant::now() < deadline
    });
    bar.finish_and_clear();
    let tuned = tuned.within(compilation.source())?;
    files::write(&arguments.output, tuned.text.as_bytes())?;
    files::print(&format!(
        "{}; wrote {}",
        summary(&tuned),
        arguments.output.display()
    ))
}

fn summary(tuned: &Tuned) -> String {
    let kernels = format!(
        "{} kernel{}",
        tuned.kernels,
        if tuned.kernels == 1 { "" } else { "s" }
    );
    let Some((before, after)) = tuned.times else {
        return format!("found nothing faster than the automatic schedules of {kernels}");
    };
    let [before, after] = [before, after].map(|time| time.as_secs_f64() * 1e3);
    format!(
        "{before:.3} ms → {after:.3} ms, with new schedules for {} of {kernels}",
        tuned.improved
    )
}

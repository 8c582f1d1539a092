use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use clap::{ArgGroup, Args};
use indicatif::ProgressBar;

use super::failure::{Failure, Locate, Outcome};
use super::program::ProgramArguments;
use super::{files, interrupt};
use crate::source::{Diagnostic, Span};
use crate::triage::{self, Candidate, Checker, Goal, Progress};

/// Where progress goes to a log, a line is written this often.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(group = ArgGroup::new("goal").required(true))]
pub(super) struct Arguments {
    /// Shrink while `COMMAND candidate.py` exits with 0
    #[arg(long, value_name = "COMMAND", group = "goal")]
    test: Option<String>,
    /// Shrink while compiling or running gives the same error
    #[arg(long, group = "goal")]
    same_error: bool,
    /// Shrink while `tirlab bisect` names the same pass
    #[arg(long, group = "goal")]
    same_pass: bool,
    /// Where to keep the smallest program so far
    #[arg(short, long, value_name = "SMALL.py")]
    out: PathBuf,
    /// How long COMMAND may take before the candidate counts as uninteresting
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u64,
    #[command(flatten)]
    program: ProgramArguments,
}

pub(super) fn reduce(arguments: &Arguments) -> Outcome {
    let common = &arguments.program.common;
    let compiler = common.compiler();
    let checker = Checker::new(&compiler).with_engine(common.engine()?);
    let compilation = arguments.program.open()?.check(&compiler, false);
    let mut start = Candidate::of(&compilation).within(compilation.source())?;
    let scratch = tempfile::tempdir()
        .map_err(|error| Failure::io("cannot make a temporary folder", &error))?;
    let lines_before = start.text.lines().count();
    let status = Status::new(lines_before);
    let mut judge: Box<dyn FnMut(&Candidate) -> bool> = match &arguments.test {
        Some(command) => Box::new(|candidate| {
            let timeout = Duration::from_secs(arguments.timeout);
            run_test(command, candidate, scratch.path(), timeout, &status)
        }),
        None => {
            let goal = goal(arguments, &mut start, &checker)?;
            Box::new(move |candidate| goal.holds(candidate, &checker))
        }
    };

    interrupt::catch();
    let mut saved = Ok(());
    let mut progress = |progress: Progress| {
        status.update(progress);
        if progress.improved {
            saved = files::write(&arguments.out, progress.best.text.as_bytes());
        }
        saved.is_ok() && !interrupt::has_come()
    };
    let best = triage::reduce(&compiler, start, &mut judge, &mut progress);
    status.spinner.finish_and_clear();
    let best = best?;
    files::write(&arguments.out, best.text.as_bytes())?;
    let (lines, out) = (best.text.lines().count(), arguments.out.display());
    let passes = best.options.passes.map_or(String::new(), |passes| {
        format!("; it needs --passes {}", passes.join(","))
    });
    eprintln!("{lines_before} lines became {lines}, in {out}{passes}");
    Ok(())
}

fn goal(arguments: &Arguments, start: &mut Candidate, checker: &Checker) -> Outcome<Goal> {
    let (goal, otherwise) = if arguments.same_error {
        (Goal::same_error(start, checker), "the program has no error")
    } else {
        (Goal::same_bad_pass(start, checker), "no pass goes wrong")
    };
    let message = format!("on seeded inputs {otherwise}, so there is nothing to keep");
    Ok(goal.ok_or_else(|| Diagnostic::invalid(Span::NONE, message))?)
}

/// Shows how far the search has come: as a spinner on a terminal, and else as a line now and then.
struct Status {
    spinner: ProgressBar,
    lines_before: usize,
    logged_at: Cell<Option<Instant>>,
}

impl Status {
    fn new(lines_before: usize) -> Status {
        let status = Status {
            spinner: ProgressBar::new_spinner(),
            lines_before,
            logged_at: Cell::new(None),
        };
        status.set(lines_before, 0);
        status
    }

    fn update(&self, progress: Progress) {
        self.set(progress.best.text.lines().count(), progress.tests);
    }

    fn set(&self, lines: usize, tests: usize) {
        self.spinner.set_message(format!(
            "{lines} of {} lines left after {tests} tests; Ctrl-C keeps the best",
            self.lines_before
        ));
        self.log_if_due();
    }

    fn log_if_due(&self) {
        let logged_at = self.logged_at.get();
        if self.spinner.is_hidden() && logged_at.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            eprintln!("{}", self.spinner.message());
            self.logged_at.set(Some(Instant::now()));
        }
    }
}

/// The shell reads `command`, as the user wrote it. The path reaches it as an argument, never as text to read.
fn run_test(
    command: &str,
    candidate: &Candidate,
    folder: &Path,
    timeout: Duration,
    status: &Status,
) -> bool {
    let path = folder.join("candidate.py");
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!("{} \"$1\"", command.trim_end()), "sh"])
        .arg(&path);
    shell
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let Ok(mut child) = std::fs::write(&path, &candidate.text).and_then(|()| shell.spawn()) else {
        return false;
    };
    let started = Instant::now();
    while started.elapsed() < timeout && !interrupt::has_come() {
        status.log_if_due();
        match child.try_wait() {
            Ok(None) => std::thread::sleep(Duration::from_millis(2)),
            // Ctrl-C also reaches the command, whose answer then means nothing.
            Ok(Some(exit)) => return exit.success() && !interrupt::has_come(),
            Err(_) => break,
        }
    }
    // It may have ended in the meantime, which is as good.
    let _ = child.kill().and_then(|()| child.wait());
    false
}

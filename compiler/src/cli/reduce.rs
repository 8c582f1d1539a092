use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use clap::{ArgGroup, Args};
use indicatif::ProgressBar;

use super::failure::{Failure, Locate, Outcome};
use super::program::{self, ProgramArguments};
use super::{files, fmt, interrupt};
use crate::triage::{self, Candidate, Goal, Progress};
use tirlab_frontend::Language;
use tirlab_ir::print::Era;
use tirlab_source::{Diagnostic, Span};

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
    let (compiler, engine) = (
        arguments.program.common.compiler(),
        arguments.program.common.engine()?,
    );
    let compilation = arguments.program.open()?.check(&compiler, false);
    let (source, options, passes) = (
        compilation.source().clone(),
        compilation.options().clone(),
        compilation.passes(),
    );
    let text = match compilation.language() {
        Language::Onnx => fmt::self_contained(
            program::reported(compilation)?.checked().within(&source)?,
            Era::Current,
        ),
        _ => source.text().to_owned(),
    };
    let mut start = Candidate { text, options };
    let nothing_to_keep = |what: &str| {
        Diagnostic::invalid(
            Span::NONE,
            format!("on seeded inputs {what}, so there is nothing to keep"),
        )
    };
    let scratch = tempfile::tempdir()
        .map_err(|error| Failure::io("cannot make a temporary folder", &error))?;
    let mut test: Box<dyn FnMut(&Candidate) -> bool> = match &arguments.test {
        Some(command) => Box::new(|candidate| {
            run_test(
                command,
                candidate,
                scratch.path(),
                Duration::from_secs(arguments.timeout),
            )
        }),
        None => {
            let goal = if arguments.same_error {
                Goal::error_of(&start, &compiler, engine)
                    .ok_or_else(|| nothing_to_keep("the program has no error"))?
            } else {
                start.options.passes.get_or_insert_with(|| {
                    passes.iter().map(|pass| pass.name().to_owned()).collect()
                });
                Goal::bad_pass_of(&start, &compiler, engine)
                    .ok_or_else(|| nothing_to_keep("no pass goes wrong"))?
            };
            let compiler = &compiler;
            Box::new(move |candidate| goal.holds(candidate, compiler, engine))
        }
    };

    interrupt::catch();
    let (bar, lines_before, mut saved) = (
        ProgressBar::new_spinner(),
        start.text.lines().count(),
        Ok(()),
    );
    let mut progress = |progress: Progress| {
        bar.set_message(format!(
            "{} of {lines_before} lines left after {} tests; Ctrl-C keeps the best",
            progress.best.text.lines().count(),
            progress.tests
        ));
        if progress.improved {
            saved = files::write(&arguments.out, progress.best.text.as_bytes());
        }
        saved.is_ok() && !interrupt::has_come()
    };
    let best = triage::reduce(&compiler, start, &mut test, &mut progress);
    bar.finish_and_clear();
    let best = best?;
    files::write(&arguments.out, best.text.as_bytes())?;
    let passes = best.options.passes.map_or(String::new(), |passes| {
        format!("; it needs --passes {}", passes.join(","))
    });
    eprintln!(
        "{lines_before} lines became {}, in {}{passes}",
        best.text.lines().count(),
        arguments.out.display()
    );
    Ok(())
}

/// The shell reads `command`, as the user wrote it. The path reaches it as an argument, never as text to read.
fn run_test(command: &str, candidate: &Candidate, folder: &Path, timeout: Duration) -> bool {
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
        match child.try_wait() {
            Ok(None) => std::thread::sleep(Duration::from_millis(2)),
            // Ctrl-C also reaches the command, whose answer then means nothing.
            Ok(Some(status)) => return status.success() && !interrupt::has_come(),
            Err(_) => break,
        }
    }
    // It may have ended in the meantime, which is as good.
    let _ = child.kill().and_then(|()| child.wait());
    false
}

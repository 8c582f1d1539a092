use std::fmt::Write;
use std::path::PathBuf;

use clap::Args;
use similar::TextDiff;

use super::failure::{Locate, Outcome};
use super::program::{self, Common, ProgramArguments};
use super::{files, fmt};
use crate::ir::print::Era;
use crate::passes::{Fidelity, Pass, tvm_passes};
use crate::pipeline::{Compilation, Stage};
use crate::source::SourceFile;

#[derive(Args)]
pub(super) struct Arguments {
    /// The program, as for every command
    #[arg(value_name = "FILE", required_unless_present = "list")]
    file: Option<PathBuf>,
    /// Print what each pass changed, in place of the result
    #[arg(long, conflicts_with_all = ["list", "trace"])]
    diff: bool,
    /// List the passes; with FILE, also their times, whether they changed it, and their remarks
    #[arg(long)]
    list: bool,
    /// Print the schedule that each kernel was given automatically
    #[arg(long, conflicts_with = "list")]
    trace: bool,
    #[command(flatten)]
    common: Common,
}

pub(super) fn opt(arguments: &Arguments) -> Outcome {
    let compiler = arguments.common.compiler();
    let Some(file) = arguments.file.clone() else {
        let pipeline = compiler.passes();
        let mut passes = pipeline.iter().chain(tvm_passes());
        return passes.try_for_each(|pass| files::print(&listing(pass)));
    };
    let mut compilation = ProgramArguments {
        file,
        common: arguments.common.clone(),
    }
    .open()?
    .check(&compiler, false);
    if !compilation.run_pasted_passes() || arguments.trace {
        compilation.finish();
    }
    // The stages before a failure are what explains it.
    if arguments.diff {
        print_diffs(&compilation)?;
    } else if arguments.list {
        compilation
            .stages()
            .iter()
            .try_for_each(|stage| files::print(&describe(stage, compilation.source())))?;
    }
    let compilation = program::reported(compilation)?;
    if arguments.trace {
        print_traces(&compilation)
    } else if arguments.diff || arguments.list {
        Ok(())
    } else {
        files::print(&fmt::self_contained(
            compilation.result().within(compilation.source())?,
            Era::Current,
        ))
    }
}

/// The entries of `--passes`, which arrive cut at every comma, those between a pass's arguments included.
pub(super) fn pass_list(pieces: &[String]) -> Vec<String> {
    let is_open = |entry: &String| entry.matches('(').count() > entry.matches(')').count();
    let mut entries: Vec<String> = Vec::new();
    for piece in pieces {
        match entries.last_mut() {
            Some(entry) if is_open(entry) => *entry = format!("{entry},{piece}"),
            _ if piece.trim().is_empty() => {}
            _ => entries.push(piece.clone()),
        }
    }
    entries
}

fn listing(pass: &Pass) -> String {
    let (name, label) = (pass.name(), pass.fidelity().label());
    let mut text = format!("{name:55}{label:14}{}", pass.summary());
    if !pass.parameters().is_empty() {
        let _ = write!(text, "\n    takes {}", crate::ir::join(pass.parameters()));
    }
    if let Fidelity::CloseToTvm(difference) = pass.fidelity() {
        let _ = write!(text, "\n    {difference}");
    }
    text
}

fn describe(stage: &Stage, source: &SourceFile) -> String {
    let changed = if stage.changed { "changed" } else { "" };
    let mut text = format!(
        "{:40}{:9.3} ms  {changed:9}{}",
        stage.name,
        stage.time.as_secs_f64() * 1e3,
        stage.summary
    );
    if let Some(pass) = &stage.pass
        && !stage.changed
        && !pass.looks_for().is_empty()
    {
        let _ = write!(text, " (it looks for {})", pass.looks_for());
    }
    for remark in &stage.remarks {
        let _ = write!(
            text,
            "\n    line {}: {}",
            source.position(remark.span.start).line,
            remark.text
        );
    }
    text
}

fn print_diffs(compilation: &Compilation) -> Outcome {
    let Some((first, rest)) = compilation.stages().split_first() else {
        return Ok(());
    };
    let (mut before_name, mut before) = (&first.name, first.module.to_string());
    for stage in rest.iter().filter(|stage| stage.changed) {
        let after = stage.module.to_string();
        if after != before {
            files::print(
                &TextDiff::from_lines(&before, &after)
                    .unified_diff()
                    .header(before_name, &stage.name)
                    .to_string(),
            )?;
        }
        (before_name, before) = (&stage.name, after);
    }
    Ok(())
}

fn print_traces(compilation: &Compilation) -> Outcome {
    let mut text = String::new();
    for (kernel, trace) in compilation.stages().iter().flat_map(|stage| &stage.traces) {
        let _ = writeln!(text, "# {}\n{trace}", kernel.escape_debug());
    }
    files::print(if text.is_empty() {
        "# No kernel was scheduled automatically."
    } else {
        &text
    })
}

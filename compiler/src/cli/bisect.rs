use std::path::PathBuf;

use clap::Args;
use indicatif::ProgressBar;
use serde_json::json;

use super::failure::{Failure, Locate, Outcome};
use super::files;
use super::program::{self, Inputs, ProgramArguments};
use super::share::DEFAULT_BASE;
use crate::pipeline::Compilation;
use crate::source::{Result, SourceFile};
use crate::triage::{self, Checked, Checker, Conclusion, Dump, Opened, Verdicts};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// Print the finding as JSON
    #[arg(long)]
    json: bool,
    /// Also write a bug report in Markdown, with a script for TVM 0.27
    #[arg(long, value_name = "REPORT.md")]
    report: Option<PathBuf>,
    /// Where the playground is served, for the report's link
    #[arg(long, value_name = "URL", default_value = DEFAULT_BASE)]
    base: String,
    #[command(flatten)]
    program: ProgramArguments,
}

/// What was checked and what came of it.
struct Finding {
    verdicts: Verdicts,
    /// The text that the fault's span points into.
    source: SourceFile,
    report: Option<Result<String>>,
}

pub(super) fn bisect(arguments: &Arguments) -> Outcome {
    let common = &arguments.program.common;
    let (compiler, opened) = (common.compiler(), arguments.program.open()?);
    let spinner = ProgressBar::new_spinner();
    let show = |stage: &Checked| spinner.set_message(stage.name.escape_debug().to_string());
    let mut checker = Checker::new(&compiler)
        .with_engine(common.engine()?)
        .with_progress(&show);
    if let Some(arrays) = arguments
        .inputs
        .or_those_of(&opened)
        .arrays(compiler.max_memory())?
    {
        checker = checker.with_inputs(arrays);
    }
    let base = arguments.report.as_ref().map(|_| &*arguments.base);
    let finding = match opened.dump() {
        Some(dump) => check_dump(&checker, &dump, &opened, base),
        None => {
            let compilation = program::reported(opened.check(&compiler, false));
            compilation.and_then(|compilation| check_passes(&checker, compilation, base))
        }
    };
    spinner.finish_and_clear();
    let finding = finding?;
    let verdicts = &finding.verdicts;
    let printed = files::print(&if arguments.json {
        json(verdicts)
    } else {
        text(verdicts, &finding.source)
    });
    if let (Some(path), Some(report)) = (&arguments.report, finding.report) {
        files::write(path, report?.as_bytes())?;
    }
    match verdicts.conclusion {
        Conclusion::Agree => printed,
        _ => Err(Failure::Reported),
    }
}

/// With a `base` for its link, it also writes the report.
fn check_dump(
    checker: &Checker,
    dump: &Dump,
    opened: &Opened,
    base: Option<&str>,
) -> Outcome<Finding> {
    let options = &opened.options;
    let verdicts = checker.check_dump(dump, options)?;
    let last = &dump.stages()[verdicts.stages.len() - 1];
    let source = SourceFile::new(opened.file_of_stage(&last.name), last.text.clone());
    Ok(Finding {
        source: source.starting_after_line(last.lines_before),
        report: base.map(|base| checker.report_dump(dump, options, &verdicts, base)),
        verdicts,
    })
}

fn check_passes(
    checker: &Checker,
    mut compilation: Compilation,
    base: Option<&str>,
) -> Outcome<Finding> {
    let source = compilation.source().clone();
    let verdicts = checker.check_passes(&mut compilation).within(&source)?;
    Ok(Finding {
        source,
        report: base.map(|base| checker.report_passes(&compilation, &verdicts, base)),
        verdicts,
    })
}

fn text(verdicts: &Verdicts, source: &SourceFile) -> String {
    let mut text = String::new();
    for Checked { name, outcome, .. } in &verdicts.stages {
        let reason = match outcome {
            triage::Outcome::Failed(_) => "",
            _ => outcome.reason().unwrap_or_default(),
        };
        let name = name.escape_debug().to_string();
        text += format!("{:11}{name:48}{reason}", outcome.word()).trim_end();
        text += "\n";
    }
    if let Some((name, fault)) = verdicts.failure() {
        let lead = match verdicts.conclusion {
            Conclusion::FirstBad => format!("the first bad stage is `{name}`: "),
            Conclusion::FailsAsWritten => "no pass is at fault, since ".to_owned(),
            _ => format!("`{name}` is wrong: "),
        };
        text += &format!("\n{}\n", source.render(&fault.to_diagnostic(&lead), false));
    }
    if let Some(diff) = &verdicts.diff {
        text += &format!("\n{diff}");
    }
    format!("{text}\n{}", verdicts.summary())
}

fn json(verdicts: &Verdicts) -> String {
    let shared = verdicts.to_shared();
    let stages = shared.stages.iter().map(
        |stage| json!({ "name": stage.name, "outcome": stage.outcome, "reason": stage.reason }),
    );
    let report = json!({
        "first_bad": shared.first_bad,
        "suspects": shared.suspects,
        "function": shared.function,
        "statement": shared.statement,
        "diff": verdicts.diff,
        "conclusive": shared.is_conclusive,
        "compared": verdicts.compared(),
        "inputs": verdicts.inputs,
        "summary": shared.summary,
        "stages": stages.collect::<Vec<_>>(),
    });
    report.to_string()
}

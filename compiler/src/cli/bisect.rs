use std::path::PathBuf;

use clap::Args;
use indicatif::ProgressBar;
use serde_json::json;

use super::failure::{Failure, Locate, Outcome};
use super::files;
use super::program::{self, Inputs, ProgramArguments};
use super::share::DEFAULT_BASE;
use crate::pipeline::Compiler;
use crate::triage::{Checked, Checker, Conclusion, Finding, Opened, Verdicts};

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
    let finding = find(&checker, &compiler, opened);
    spinner.finish_and_clear();
    let finding = finding?;
    let verdicts = &finding.verdicts;
    let printed = files::print(&if arguments.json {
        json(verdicts)
    } else {
        finding.to_string()
    });
    if let Some(path) = &arguments.report {
        files::write(path, finding.report(&checker, &arguments.base)?.as_bytes())?;
    }
    match verdicts.conclusion {
        Conclusion::Agree => printed,
        _ => Err(Failure::Reported),
    }
}

fn find(checker: &Checker, compiler: &Compiler, opened: Opened) -> Outcome<Finding> {
    if let Some(dump) = opened.dump() {
        return Ok(Finding::of_dump(checker, dump, &opened)?);
    }
    let compilation = program::reported(opened.check(compiler, false))?;
    let source = compilation.source().clone();
    Finding::of_passes(checker, compilation).within(&source)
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
        "unchecked": verdicts.unchecked,
        "inputs": verdicts.inputs,
        "summary": shared.summary,
        "stages": stages.collect::<Vec<_>>(),
    });
    report.to_string()
}

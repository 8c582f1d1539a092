use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::failure::{Failure, Outcome};
use super::files;
use super::program::{self, Inputs, ProgramArguments};
use crate::triage::Checker;

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    program: ProgramArguments,
    /// The program to compare it with [default: the next program in FILE]
    #[arg(value_name = "OTHER", help_heading = None::<&str>)]
    other: Option<PathBuf>,
    /// Which program to take from OTHER, counted from 1
    #[arg(long, value_name = "N", help_heading = None::<&str>)]
    other_program: Option<NonZeroUsize>,
    #[command(flatten)]
    inputs: Inputs,
    /// Print the finding as JSON
    #[arg(long, help_heading = None::<&str>)]
    json: bool,
}

pub(super) fn diff(arguments: &Arguments) -> Outcome {
    let common = &arguments.program.common;
    let (compiler, first) = (common.compiler(), arguments.program.open()?);
    let mut second = match &arguments.other {
        Some(path) => files::open(path)?,
        None => first.clone(),
    };
    let own_program = second.options.program;
    second.options = common.options(second.options);
    second.options.program = match (arguments.other_program, &arguments.other) {
        (Some(number), _) => number.get() - 1,
        (None, Some(_)) => own_program,
        (None, None) => first.options.program + 1,
    };
    let mut checker = Checker::new(&compiler).with_engine(common.engine()?);
    if let Some(arrays) = arguments
        .inputs
        .or_those_of(&first)
        .arrays(compiler.max_memory())?
    {
        checker = checker.with_inputs(arrays);
    }
    let first = program::reported(first.check(&compiler, false))?;
    let second = program::reported(second.check(&compiler, false))?;
    let comparison = checker.compare(&first, &second)?;
    let report = json!({
        "same_results": comparison.same_results(),
        "same_text": comparison.diff.is_empty(),
        "diff": comparison.diff,
        "summary": comparison.summary(),
    });
    let printed = files::print(&if arguments.json {
        report.to_string()
    } else {
        format!("{}{}", comparison.diff, comparison.summary())
    });
    match comparison.same_results() {
        Some(true) => printed,
        _ => Err(Failure::Reported),
    }
}

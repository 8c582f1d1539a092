use clap::Args;
use serde_json::{Value, json};

use super::failure::{Failure, Outcome, with_flag};
use super::files;
use super::program::ProgramArguments;
use crate::source::{Diagnostic, SourceFile};

#[derive(Args)]
pub(super) struct Arguments {
    /// Print the errors and warnings as JSON on standard output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: ProgramArguments,
}

pub(super) fn check(arguments: &Arguments) -> Outcome {
    if !arguments.json {
        return arguments.program.check().map(drop);
    }
    let program = &arguments.program;
    let (source, found) = match program.open() {
        Ok(opened) => {
            let compilation = opened.check(&program.common.compiler(), false);
            (
                compilation.source().clone(),
                compilation.diagnostics().iter().cloned().collect(),
            )
        }
        Err(Failure::Errors(source, errors)) => (source, errors),
        Err(other) => return Err(other),
    };
    let is_sound = !found.iter().any(Diagnostic::is_error);
    let diagnostics: Vec<Value> = found
        .iter()
        .map(|diagnostic| to_json(&source, diagnostic))
        .collect();
    files::print(&json!({ "ok": is_sound, "diagnostics": diagnostics }).to_string())?;
    if is_sound {
        Ok(())
    } else {
        Err(Failure::Reported)
    }
}

pub(super) fn to_json(source: &SourceFile, diagnostic: &Diagnostic) -> Value {
    let span = Some(diagnostic.span()).filter(|span| !span.is_none());
    let (start, end) = (
        span.map(|span| source.position(span.start)),
        span.map(|span| source.position(span.end)),
    );
    json!({
        "severity": if diagnostic.is_error() { "error" } else { "warning" },
        "kind": diagnostic.kind().name(),
        "message": diagnostic.message(),
        "help": with_flag(diagnostic).help(),
        "file": source.name(),
        "line": start.map(|at| at.line),
        "column": start.map(|at| at.column),
        "end_line": end.map(|at| at.line),
        "end_column": end.map(|at| at.column),
    })
}

use std::path::PathBuf;

use clap::Args;

use super::failure::Outcome;
use super::files;
use super::program::{Inputs, ProgramArguments};
use crate::source::{Diagnostic, DiagnosticKind, Span};
use crate::triage::Checker;

/// Where `./dev serve` puts the playground.
pub(super) const DEFAULT_BASE: &str = "http://localhost:8080/";

/// Linux passes no longer argument to a command.
const ARGUMENT_BYTES: usize = 128 << 10;

#[derive(Args)]
pub(super) struct Arguments {
    /// Where the playground is served
    #[arg(long, value_name = "URL", default_value = DEFAULT_BASE)]
    base: String,
    /// Write one file, which the playground and every command open, in place of a link
    #[arg(short, long, value_name = "NAME.tirlab")]
    out: Option<PathBuf>,
    /// Leave out the values of large constants, and keep their types
    #[arg(long)]
    without_weights: bool,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    program: ProgramArguments,
}

pub(super) fn share(arguments: &Arguments) -> Outcome {
    let (compiler, opened) = (
        arguments.program.common.compiler(),
        arguments.program.open()?,
    );
    let inputs = arguments.inputs.or_those_of(&opened);
    let mut checker = Checker::new(&compiler);
    if let Some(arrays) = inputs.arrays(compiler.max_memory())? {
        checker = checker.with_inputs(arrays);
    }
    let mut link = opened.to_link(&checker)?;
    if arguments.without_weights {
        link = link.without_weights(&compiler)?;
    }
    if let Some(path) = &arguments.out {
        return files::write(path, &link.to_file()?);
    }
    let address = link
        .to_address(&arguments.base)
        .map_err(|error| match error.kind() {
            DiagnosticKind::Limit => Diagnostic::limit(Span::NONE, error.message())
                .with_help("write one file with -o NAME.tirlab, or pass --without-weights"),
            _ => error,
        })?;
    if address.len() >= ARGUMENT_BYTES {
        eprintln!(
            "This link is too long for a command line: save it in a file, and give commands that."
        );
    }
    files::print(&address)
}

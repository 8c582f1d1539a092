use clap::Args;

use super::failure::{Locate, Outcome};
use super::program::{self, ProgramArguments};
use super::{files, fmt};
use crate::exchange::link::Link;
use tirlab_frontend::Language;
use tirlab_ir::print::Era;

/// Where `./dev serve` puts the playground.
pub(super) const DEFAULT_BASE: &str = "http://localhost:8080/";

#[derive(Args)]
pub(super) struct Arguments {
    /// Where the playground is served
    #[arg(long, value_name = "URL", default_value = DEFAULT_BASE)]
    base: String,
    #[command(flatten)]
    program: ProgramArguments,
}

pub(super) fn share(arguments: &Arguments) -> Outcome {
    let opened = arguments.program.open()?;
    let options = opened.options.clone();
    let compilation = opened.check(&arguments.program.common.compiler(), false);
    let source = compilation.source().clone();
    // A faulty text is worth sharing too, but a model has to become text first.
    let text = match compilation.language() {
        Language::Onnx => fmt::self_contained(
            program::reported(compilation)?.checked().within(&source)?,
            Era::Current,
        ),
        _ if source.text().is_empty() => return program::reported(compilation).map(drop),
        _ => source.text().to_owned(),
    };
    let base = arguments.base.split('#').next().unwrap_or_default();
    files::print(&format!(
        "{base}#{}",
        Link::new(text, options).to_fragment().within(&source)?
    ))
}

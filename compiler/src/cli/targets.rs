use std::fmt::Write;
use std::path::PathBuf;

use clap::Args;

use super::failure::Outcome;
use super::files;
use super::program::{Common, ProgramArguments};
use crate::target::Registry;

#[derive(Args)]
pub(super) struct Arguments {
    /// A program whose own backends are listed too
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub(super) fn targets(arguments: &Arguments) -> Outcome {
    let compiler = match arguments.file.clone() {
        Some(file) => ProgramArguments { file, common: arguments.common.clone() }.check()?.compiler().clone(),
        None => arguments.common.compiler(),
    };
    files::print(&listing(compiler.registry(), compiler.default_target())?)
}

fn listing(registry: &Registry, default: &str) -> Outcome<String> {
    let mut text = String::new();
    for backend in registry.backends() {
        let mark = if backend.name() == default { " (the default here)" } else { "" };
        let _ = writeln!(text, "{:10}{}{mark}", format!("{} ", backend.name()), backend.summary());
        let attributes = backend.attributes();
        for (key, default) in &attributes {
            let _ = writeln!(text, "          -{key}={default}");
        }
        for named in backend.patterns(&attributes.into_iter().collect())? {
            let _ = writeln!(text, "          pattern {}: {}", named.name().escape_debug(), named.pattern());
        }
    }
    Ok(text)
}

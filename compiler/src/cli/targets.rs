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
        Some(file) => ProgramArguments {
            file,
            common: arguments.common.clone(),
        }
        .check()?
        .compiler()
        .clone(),
        None => arguments.common.compiler(),
    };
    files::print(&listing(compiler.registry(), compiler.default_target())?)
}

fn listing(registry: &Registry, default: &str) -> Outcome<String> {
    let mut text = String::new();
    for backend in registry.backends() {
        let is_default = default.split(' ').next() == Some(backend.name());
        let mark = if is_default {
            " (the default here)"
        } else {
            ""
        };
        let _ = writeln!(
            text,
            "{:10}{}{mark}",
            format!("{} ", backend.name()),
            backend.summary()
        );
        let attributes = backend.attributes();
        for (key, value) in &attributes {
            let is_set = is_default && default.split(" -").any(|flag| flag == key);
            let mark = if is_set {
                " (True here, except in `build`)"
            } else {
                ""
            };
            let _ = writeln!(text, "          -{key}={value}{mark}");
        }
        for named in backend.patterns(&attributes.into_iter().collect())? {
            let _ = writeln!(
                text,
                "          pattern {}: {}",
                named.name().escape_debug(),
                named.pattern()
            );
        }
    }
    Ok(text)
}

use std::path::{Path, PathBuf};

use clap::Args;

use super::failure::{Failure, Locate, Outcome};
use super::files;
use super::opened::Opened;
use super::program::{self, Inputs, ProgramArguments};
use crate::exchange::link::{Link, SharedFile};
use crate::exchange::npz;
use crate::frontend::Language;
use crate::ir::{Module, Tensor};
use crate::pipeline::{Compilation, Compiler};
use crate::source::{Diagnostic, DiagnosticKind, Span};
use crate::triage::{Checker, Dump};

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

type Arrays = Option<Vec<(String, Tensor)>>;

pub(super) fn share(arguments: &Arguments) -> Outcome {
    let (compiler, opened) = (
        arguments.program.common.compiler(),
        arguments.program.open()?,
    );
    let inputs = arguments.inputs.or_those_of(&opened);
    let arrays = inputs.arrays(compiler.max_memory())?;
    let mut link = match opened.dump() {
        Some(dump) => link_to_dump(&dump, &opened, &compiler, &arrays)?,
        None => link_to_program(&opened, &compiler, &arrays)?,
    };
    link.inputs = arrays.as_deref().map(npz::write_named).transpose()?;
    link.left_out = opened.left_out;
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

fn link_to_dump(
    dump: &Dump,
    opened: &Opened,
    compiler: &Compiler,
    arrays: &Arrays,
) -> Outcome<Link> {
    let options = &opened.options;
    check_choices(&compiler.check_module(Module::default(), options))?;
    if let Some(entry) = &options.entry {
        let definition = format!("def {entry}(");
        if !dump
            .stages()
            .iter()
            .any(|stage| stage.text.contains(&definition))
        {
            let message = format!("no stage has a function `{entry}`");
            return Err(Diagnostic::invalid(Span::NONE, message).into());
        }
    }
    let mut checker = Checker::new(compiler);
    if let Some(arrays) = arrays {
        checker = checker.with_inputs(arrays.clone());
    }
    let mut link = Link::of_files(dump.to_files(), options.clone());
    link.verdict = Some(checker.check_dump(dump, options)?.to_shared());
    Ok(link)
}

/// A faulty program is worth sharing too, but not with choices that name nothing.
fn link_to_program(opened: &Opened, compiler: &Compiler, arrays: &Arrays) -> Outcome<Link> {
    let (compilation, external) = opened.check_and_collect(compiler);
    let (source, options) = (compilation.source().clone(), opened.options.clone());
    if source.text().is_empty() {
        program::reported(compilation)?;
        return Err(Diagnostic::invalid(Span::NONE, "there is nothing to share").into());
    }
    if let Ok(module) = compilation.checked() {
        if let Some(entry) = &options.entry {
            module.entry(Some(entry))?;
        }
        match arrays {
            Some(arrays) => drop(compilation.bind_inputs(arrays.clone()).within(&source)?),
            None if options.dims.is_empty() => {}
            None => drop(compilation.seeded_inputs().within(&source)?),
        }
    } else {
        // The text may declare the backend, which the compilation's own compiler then knows.
        check_choices(
            &compilation
                .compiler()
                .check_module(Module::default(), &options),
        )?;
        if let Some(entry) = &options.entry
            && !source.text().contains(entry)
        {
            let message = format!("the text has no function `{entry}`");
            return Err(Diagnostic::invalid(Span::NONE, message).into());
        }
        if options.program > 0 && options.program >= compilation.candidates().len() {
            program::reported(compilation)?;
            return Err(Failure::Reported);
        }
    }
    if compilation.language() != Language::Onnx {
        return Ok(Link::new(source.text(), options));
    }
    let stem = Path::new(&opened.name)
        .file_stem()
        .and_then(|stem| stem.to_str());
    let stem = stem
        .filter(|stem| !stem.starts_with('<'))
        .unwrap_or("model");
    let model = SharedFile {
        name: format!("{stem}.onnx"),
        bytes: opened.bytes.to_vec(),
    };
    Ok(Link::of_files([vec![model], external].concat(), options))
}

/// Any error in compiling an empty module is one of the target or the passes.
fn check_choices(empty: &Compilation) -> Outcome {
    match empty.diagnostics().first_error() {
        Some(error) => Err(error.clone().into()),
        None => Ok(()),
    }
}

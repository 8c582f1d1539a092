use std::path::PathBuf;

use clap::Args;

use super::failure::{Locate, Outcome};
use super::files;
use super::program::{EngineName, ProgramArguments};
use crate::pipeline::Format;

#[derive(Args)]
pub(super) struct Arguments {
    /// The library to write. NAME.h goes beside it, or NAME.mjs beside a Wasm module
    #[arg(long, short, value_name = "NAME.so|.o|.c|.wasm", value_parser = parse_output)]
    out: (PathBuf, Format),
    /// For Wasm: use relaxed SIMD's multiply-add, which is faster but which some engines lack
    #[arg(long)]
    relaxed_simd: bool,
    #[command(flatten)]
    program: ProgramArguments,
}

fn parse_output(text: &str) -> Result<(PathBuf, Format), String> {
    let path = PathBuf::from(text);
    let format = match path.extension().and_then(|extension| extension.to_str()) {
        Some("so") => Format::Shared,
        Some("o") => Format::Object,
        Some("c") => Format::C,
        Some("wasm") => Format::Wasm,
        _ => return Err("expected a name that ends in .so, .o, .c or .wasm".to_owned()),
    };
    Ok((path, format))
}

pub(super) fn build(arguments: &Arguments) -> Outcome {
    let (path, format) = &arguments.out;
    let mut program = arguments.program.clone();
    program.common.is_portable = true;
    if matches!(format, Format::Wasm | Format::C) {
        // C has the same 128-bit vectors as Wasm, and so wants the same tiles.
        program.common.engine = EngineName::Wasm;
    }
    let compilation = program.compile()?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let format = if *format == Format::Wasm && arguments.relaxed_simd {
        Format::RelaxedWasm
    } else {
        *format
    };
    // The C compiler's folder must go too, so an interruption waits for it, and then ends this before any output.
    let held = super::signals::hold();
    let built = compilation
        .build(&name, format)
        .within(compilation.source())?;
    drop(held);
    // The library comes last: it is the largest, and the last file needs no copy of its old self.
    let paths: Vec<PathBuf> = built
        .iter()
        .map(|file| path.with_extension(file.extension))
        .collect();
    let outputs: Vec<_> = paths
        .iter()
        .zip(&built)
        .map(|(path, file)| (&**path, &file.contents[..]))
        .rev()
        .collect();
    files::write_together(&outputs)
}

use clap::{Args, ValueEnum};

use super::failure::{Locate, Outcome};
use super::files;
use super::program::ProgramArguments;
use crate::ir::Module;
use crate::ir::print::{self, Era, PrintOptions};

#[derive(Clone, Copy, Default, ValueEnum)]
enum EraName {
    /// TVM 0.27
    #[default]
    Current,
    /// Releases up to 0.23
    Classic,
}

#[derive(Args)]
pub(super) struct Arguments {
    /// Which releases of TVM to spell for
    #[arg(long, value_enum, default_value_t)]
    era: EraName,
    #[command(flatten)]
    program: ProgramArguments,
}

pub(super) fn fmt(arguments: &Arguments) -> Outcome {
    let compilation = arguments.program.check()?;
    let era = match arguments.era {
        EraName::Current => Era::Current,
        EraName::Classic => Era::Classic,
    };
    files::print(&self_contained(
        compilation.checked().within(compilation.source())?,
        era,
    ))
}

/// The module's text with its constants.
pub(super) fn self_contained(module: &Module, era: Era) -> String {
    print::script(
        module,
        &PrintOptions {
            era,
            constants: true,
            ..PrintOptions::default()
        },
    )
    .text
}

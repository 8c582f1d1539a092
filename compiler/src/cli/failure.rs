//! How a command ends badly, and what it then prints.

use std::io::{IsTerminal, Write};

use crate::source::{Diagnostic, DiagnosticKind, Setting, SourceFile, Span};

/// `EX_SOFTWARE` of sysexits.h.
pub(super) const EXIT_BUG: u8 = 70;

pub(super) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(super) enum Failure {
    /// Errors still to be shown, with the text that they point into.
    Errors(SourceFile, Vec<Diagnostic>),
    /// The command has said what it found.
    Reported,
    /// Whoever reads the output has gone, as `head` does.
    OutputClosed,
}

impl Failure {
    pub(super) fn io(action: impl std::fmt::Display, error: &std::io::Error) -> Failure {
        Diagnostic::invalid(Span::NONE, format!("{action}: {error}")).into()
    }

    /// Shows what is still to be shown, and gives the exit status.
    pub(super) fn report(self) -> u8 {
        match self {
            Failure::Errors(source, errors) => {
                errors.iter().for_each(|error| show(&source, error));
                let is_bug = errors
                    .iter()
                    .any(|error| error.kind() == DiagnosticKind::Bug);
                if is_bug { EXIT_BUG } else { 1 }
            }
            Failure::Reported => 1,
            Failure::OutputClosed => 0,
        }
    }
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Failure {
        Failure::Errors(SourceFile::default(), vec![error])
    }
}

/// Gives an error the text that its span points into.
pub(super) trait Locate<T> {
    fn within(self, source: &SourceFile) -> Outcome<T>;
}

impl<T> Locate<T> for Result<T, Diagnostic> {
    fn within(self, source: &SourceFile) -> Outcome<T> {
        self.map_err(|error| Failure::Errors(source.clone(), vec![error]))
    }
}

/// The diagnostic, with the flag of the setting that gets past it.
pub(super) fn with_flag(diagnostic: &Diagnostic) -> Diagnostic {
    let help = match diagnostic.setting() {
        None => return diagnostic.clone(),
        Some(Setting::Define) => "--define NAME=VALUE gives it a value",
        Some(Setting::Entry) => "--entry names the function to run",
        Some(Setting::Inputs) => "--inputs gives the inputs, and --dim the sizes of generated ones",
        Some(Setting::MaxMemory) => "--max-memory raises the limit",
        Some(Setting::Passes) => "`tirlab opt --list` lists the passes",
        Some(Setting::RandomConstants) => "--random-constants runs the program with seeded values",
    };
    diagnostic.clone().with_help(help)
}

/// Writes a diagnostic to standard error.
pub(super) fn show(source: &SourceFile, diagnostic: &Diagnostic) {
    let colour = std::io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(
        std::io::stderr(),
        "{}\n",
        source.render(&with_flag(diagnostic), colour)
    );
}

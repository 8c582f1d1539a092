//! Runs the system's C compiler.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::processor;
use tirlab_codegen::{Architecture, InstructionSet};
use tirlab_source::{Diagnostic, Result, Span, bail};

/// The first errors name the cause, and a generated file can have thousands more.
const COMPLAINT_LINES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Linkage {
    Shared,
    Object,
}

/// A folder for one compilation, which goes when this is dropped.
pub(super) struct BuildFolder(TempDir);

pub(super) fn folder_error(error: io::Error) -> Diagnostic {
    Diagnostic::invalid(
        Span::NONE,
        format!("cannot use a temporary folder: {error}"),
    )
}

impl BuildFolder {
    pub(super) fn new() -> Result<BuildFolder> {
        tempfile::tempdir().map(BuildFolder).map_err(folder_error)
    }

    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }

    /// Compiles `source`, which may include the folder's files, and gives the path of the result.
    ///
    /// The compiler is `$CC`, or else the usual one for `architecture`, or for this machine if that is `None`.
    pub(super) fn compile(
        &self,
        source: &str,
        linkage: Linkage,
        architecture: Option<Architecture>,
    ) -> Result<PathBuf> {
        std::fs::write(self.path().join("library.c"), source).map_err(folder_error)?;
        let configured = std::env::var("CC").unwrap_or_default();
        let mut words = configured.split_whitespace();
        let compiler = words.next().unwrap_or(usual_compiler(architecture));
        let kind = match linkage {
            Linkage::Shared => "-shared",
            Linkage::Object => "-c",
        };
        let output = Command::new(compiler)
            .args(words)
            .args(["-O2", "-fPIC", "-pthread", kind, "library.c", "-o", "library"])
            .current_dir(self.path())
            // The compiler's own temporary files then go with the folder, even if it is killed.
            .env("TMPDIR", self.path())
            .stdin(Stdio::null())
            .output()
            .map_err(|error| {
                Diagnostic::invalid(Span::NONE, format!("cannot run the C compiler `{compiler}`: {error}"))
                    .with_help("install GCC or Clang, or name one in CC; `.c` and `.wasm` outputs need neither")
            })?;
        if !output.status.success() {
            let complaints = String::from_utf8_lossy(&output.stderr);
            let complaints: Vec<&str> = complaints.lines().take(COMPLAINT_LINES).collect();
            bail!(
                Span::NONE,
                "the C compiler `{compiler}` failed:\n{}",
                complaints.join("\n")
            );
        }
        Ok(self.path().join("library"))
    }
}

/// `cc`, or the name that Linux distributions give their cross compiler.
fn usual_compiler(architecture: Option<Architecture>) -> &'static str {
    match architecture {
        _ if architecture == processor::detect().map(InstructionSet::architecture) => "cc",
        Some(Architecture::Aarch64) => "aarch64-linux-gnu-gcc",
        Some(Architecture::X86_64) => "x86_64-linux-gnu-gcc",
        _ => "cc",
    }
}

//! Reading and writing files and the standard streams.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::failure::{self, Failure, Locate, Outcome};
use crate::exchange::npz;
use crate::ir::Tensor;
use crate::source::{Diagnostic, SourceFile, Span};
use crate::triage::Opened;

/// Opens what a command is given, and says what the sender of a link left out.
pub(super) fn open(path: &Path) -> Outcome<Opened> {
    let opened = crate::files::open(path)?;
    for what in &opened.left_out {
        let note = format!("the sender left out {}", what.escape_debug());
        failure::show(
            &SourceFile::default(),
            &Diagnostic::warning(Span::NONE, note),
        );
    }
    Ok(opened)
}

/// Reads the arrays of an `.npz` file.
pub(super) fn read_arrays(path: &Path, max_memory: u64) -> Outcome<Vec<(String, Tensor)>> {
    // An archive adds its headers to what the arrays take.
    let bytes = crate::files::read(path, max_memory.saturating_add(1 << 24))?;
    npz::read(&bytes, max_memory).within(&SourceFile::new(path.display().to_string(), ""))
}

/// Replaces the file in one step, so that a failure or an interruption leaves the old one as it was.
pub(super) fn write(path: &Path, contents: &[u8]) -> Outcome {
    if path == Path::new("-") {
        return print_bytes(contents);
    }
    write_together(&[(path, contents)])
}

/// Replaces all of the files or none, and leaves nothing else behind.
pub(super) fn write_together(files: &[(&Path, &[u8])]) -> Outcome {
    let failed = |path: &Path, error: std::io::Error| {
        Failure::io(format_args!("cannot write {}", path.display()), &error)
    };
    // A device or a pipe, such as /dev/null, must not be replaced by a file.
    let is_special =
        |(path, _): &&(&Path, &[u8])| std::fs::metadata(path).is_ok_and(|found| !found.is_file());
    let (special, files): (Vec<&(&Path, &[u8])>, Vec<_>) = files.iter().partition(is_special);
    for (path, contents) in special {
        std::fs::write(path, contents).map_err(|error| failed(path, error))?;
    }
    // Until every file is in place, an interruption would leave temporary files or half of the new ones.
    let _held = super::signals::hold();
    let mut staged = Vec::new();
    for (path, contents) in &files {
        staged.push(Staged::new(path, contents).map_err(|error| failed(path, error))?);
    }
    let mut replaced: Vec<Replaced> = Vec::new();
    for (staged, (path, _)) in staged.into_iter().zip(&files) {
        // Only a later failure needs the old file back.
        match staged.commit(replaced.len() + 1 < files.len()) {
            Ok(done) => replaced.push(done),
            Err(error) => {
                replaced.into_iter().for_each(Replaced::undo);
                return Err(failed(path, error));
            }
        }
    }
    Ok(())
}

/// A whole new file, under a temporary name beside the `path` that it is for.
struct Staged {
    file: NamedTempFile,
    path: PathBuf,
}

/// A file that was put in place, and a copy of what was there.
struct Replaced {
    path: PathBuf,
    old: Option<NamedTempFile<()>>,
}

fn temporary_beside<F>(
    path: &Path,
    create: impl FnMut(&Path) -> std::io::Result<F>,
) -> std::io::Result<NamedTempFile<F>> {
    tempfile::Builder::new()
        .prefix(".tirlab")
        .make_in(path.parent().unwrap_or(path), create)
}

impl Staged {
    fn new(path: &Path, contents: &[u8]) -> std::io::Result<Staged> {
        let existing = std::fs::metadata(path).ok();
        let path = match &existing {
            // A symbolic link keeps pointing at the result.
            Some(_) => std::fs::canonicalize(path)?,
            None => std::path::absolute(path)?,
        };
        let mut file = temporary_beside(&path, |path| std::fs::File::create_new(path))?;
        file.write_all(contents)?;
        if let Some(existing) = existing {
            file.as_file().set_permissions(existing.permissions())?;
        }
        Ok(Staged { file, path })
    }

    fn commit(self, keeps_old: bool) -> std::io::Result<Replaced> {
        let Staged { file, path } = self;
        let mut old = None;
        if keeps_old && path.exists() {
            old = Some(temporary_beside(&path, |copy| {
                std::fs::copy(&path, copy).map(drop)
            })?);
        }
        file.persist(&path)?;
        Ok(Replaced { path, old })
    }
}

impl Replaced {
    /// The error that led here is the one to report, so a further one is dropped.
    fn undo(self) {
        match self.old {
            Some(old) => drop(old.persist(&self.path)),
            None => drop(std::fs::remove_file(&self.path)),
        }
    }
}

/// Writes `text` and ends its last line.
pub(super) fn print(text: &str) -> Outcome {
    print_bytes(text.as_bytes())?;
    if text.ends_with('\n') {
        Ok(())
    } else {
        print_bytes(b"\n")
    }
}

fn print_bytes(bytes: &[u8]) -> Outcome {
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Failure::OutputClosed),
        outcome => outcome.map_err(|error| Failure::io("cannot write the output", &error)),
    }
}

//! Reading and writing files and the standard streams.

use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use super::failure::{Failure, Outcome};
use tirlab_source::{Diagnostic, Span};

/// Protocol Buffers, and so ONNX, end here. It also stops an endless stream.
const FILE_BYTES: u64 = 2 << 30;

/// Reads a file, or standard input for `-`.
pub(super) fn read(path: &Path) -> Outcome<Vec<u8>> {
    read_up_to(path, FILE_BYTES)
}

pub(super) fn read_up_to(path: &Path, limit: u64) -> Outcome<Vec<u8>> {
    let failed =
        |error: std::io::Error| Failure::io(format_args!("cannot read {}", path.display()), &error);
    let too_large = || {
        Diagnostic::limit(
            Span::NONE,
            format!(
                "{} is larger than the limit of {limit} bytes",
                path.display()
            ),
        )
        .into()
    };
    let (reader, size): (Box<dyn Read>, u64) = if path == Path::new("-") {
        (Box::new(std::io::stdin()), 0)
    } else {
        let file = std::fs::File::open(path).map_err(failed)?;
        let size = file.metadata().map_err(failed)?.len();
        (Box::new(file), size)
    };
    if size > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    reader
        .take(limit.saturating_add(1))
        .read_to_end(&mut bytes)
        .map_err(failed)?;
    if bytes.len() as u64 > limit {
        Err(too_large())
    } else {
        Ok(bytes)
    }
}

/// Replaces the file in one step, so that a failure or an interruption leaves the old one as it was.
pub(super) fn write(path: &Path, contents: &[u8]) -> Outcome {
    if path == Path::new("-") {
        return print_bytes(contents);
    }
    replace(path, contents)
        .map_err(|error| Failure::io(format_args!("cannot write {}", path.display()), &error))
}

fn replace(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    let existing = std::fs::metadata(path).ok();
    // A device or a pipe, such as /dev/null, must not be replaced by a file.
    if existing
        .as_ref()
        .is_some_and(|existing| !existing.is_file())
    {
        return std::fs::write(path, contents);
    }
    // A symbolic link keeps pointing at the result.
    let path = if existing.is_some() {
        std::fs::canonicalize(path)?
    } else {
        std::path::absolute(path)?
    };
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut file = tempfile::Builder::new()
        .prefix(".tirlab")
        .make_in(path.parent().unwrap_or(&path), create)?;
    file.write_all(contents)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.persist(&path)?;
    Ok(())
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

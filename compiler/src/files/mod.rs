//! Opening what lies on disk: a file, a model with its external data, or a folder of dumps.

use std::io::Read;
use std::path::Path;

use tirlab_source::{Diagnostic, Result, Span};

use crate::exchange::link::Link;
use crate::triage::{Dump, Opened};

/// Protocol Buffers, and so ONNX, end here. It also stops an endless stream.
pub const FILE_BYTES: u64 = 2 << 30;

/// Opens a file, a folder of dumps, standard input for `-`, or a link that stands in place of a path.
pub fn open(path: &Path) -> Result<Opened> {
    let name = path.display().to_string();
    let is_address = name.starts_with("http://") || name.starts_with("https://");
    let opened = if Link::looks_like(&name) || is_address && !path.exists() {
        Opened::of_link("<link>", Link::parse(&name)?)?
    } else if path.is_dir() {
        Opened::of_dump(&name, read_dump(path)?)
    } else {
        let name = if name == "-" { "<stdin>" } else { &name };
        Opened::of_bytes(name, read(path, FILE_BYTES)?)?
    };
    let folder = path.parent().map(Path::to_owned).unwrap_or_default();
    Ok(opened.with_external_data(move |path| {
        let path = folder.join(path);
        std::fs::read(&path).map_err(|error| {
            let path = path.display();
            let message = format!("cannot read the model's external data {path}: {error}");
            Diagnostic::invalid(Span::NONE, message)
        })
    }))
}

/// Reads a file of at most `limit` bytes, or standard input for `-`.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let failed = |error| unreadable(path, &error);
    let too_large = || {
        let message = format!(
            "{} is larger than the limit of {limit} bytes",
            path.display()
        );
        Diagnostic::limit(Span::NONE, message)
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
    let mut reader = reader.take(limit.saturating_add(1));
    reader.read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    Ok(bytes)
}

fn read_dump(folder: &Path) -> Result<Dump> {
    let mut found = Vec::new();
    let constants = folder.join(Dump::CONSTANTS_FOLDER);
    for folder in [folder, &constants] {
        if !folder.is_dir() {
            continue;
        }
        let failed = |error| unreadable(folder, &error);
        for entry in std::fs::read_dir(folder).map_err(failed)? {
            let path = entry.map_err(failed)?.path();
            let name = path.display().to_string();
            if Dump::takes_file(&name) {
                found.push((name, read(&path, FILE_BYTES)?));
            }
        }
    }
    Dump::from_files(found)
}

fn unreadable(path: &Path, error: &std::io::Error) -> Diagnostic {
    Diagnostic::invalid(
        Span::NONE,
        format!("cannot read {}: {error}", path.display()),
    )
}

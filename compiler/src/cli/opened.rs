//! Reading what a command is given: a file, a folder of dumps, or a link.

use std::path::Path;

use super::failure::{self, Failure, Outcome};
use super::files;
use crate::exchange::link::Link;
use crate::source::{Diagnostic, SourceFile, Span};
use crate::triage::{Dump, Opened};

pub(super) fn open(path: &Path) -> Outcome<Opened> {
    let name = path.display().to_string();
    let is_address = name.starts_with("http://") || name.starts_with("https://");
    let opened = if Link::looks_like(&name) || is_address && !path.exists() {
        Opened::of_link("<link>", Link::parse(&name)?)?
    } else if path.is_dir() {
        Opened::of_dump(&name, read_dump(path)?)
    } else {
        let name = if name == "-" { "<stdin>" } else { &name };
        Opened::of_bytes(name, files::read(path)?)?
    };
    for what in &opened.left_out {
        let note = format!("the sender left out {}", what.escape_debug());
        let warning = Diagnostic::warning(Span::NONE, note);
        failure::show(&SourceFile::default(), &warning);
    }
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

fn read_dump(folder: &Path) -> Outcome<Dump> {
    let mut found = Vec::new();
    let constants = folder.join(Dump::CONSTANTS_FOLDER);
    for folder in [folder, &constants]
        .into_iter()
        .filter(|folder| folder.is_dir())
    {
        let failed = |error: std::io::Error| {
            Failure::io(format_args!("cannot read {}", folder.display()), &error)
        };
        for entry in std::fs::read_dir(folder).map_err(failed)? {
            let path = entry.map_err(failed)?.path();
            let name = path.display().to_string();
            if Dump::takes_file(&name) {
                found.push((name, files::read(&path)?));
            }
        }
    }
    Ok(Dump::from_files(found)?)
}

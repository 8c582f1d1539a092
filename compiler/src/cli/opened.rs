//! Opening what a command is given: a file, a folder of dumps, a link or a shared file.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::failure::{self, Failure, Outcome};
use super::files;
use crate::exchange::link::{Link, SharedFile};
use crate::frontend::decode;
use crate::pipeline::{Compilation, Compiler, Input, Options};
use crate::source::{Diagnostic, Result, SourceFile, Span, limits};
use crate::triage::Dump;

/// A program's bytes, with what came along with them.
#[derive(Clone)]
pub(super) struct Opened {
    pub(super) name: String,
    /// Of a folder of dumps, the first stage.
    pub(super) bytes: Bytes,
    pub(super) options: Options,
    /// The `.npz` file in a link.
    pub(super) inputs: Option<Bytes>,
    pub(super) left_out: Vec<String>,
    /// The stages of a folder, and the folder's name.
    folder_of_stages: Option<(Dump, PathBuf)>,
    external: External,
}

/// Where a model's external data is.
#[derive(Clone)]
enum External {
    Folder(PathBuf),
    Link(Box<Link>),
}

impl Opened {
    pub(super) fn new(path: &Path) -> Outcome<Opened> {
        let name = path.display().to_string();
        let is_address = ["http://", "https://"]
            .iter()
            .any(|start| name.starts_with(start));
        if Link::looks_like(&name) || is_address && !path.exists() {
            return Opened::of_link(Link::parse(&name)?, "<link>");
        }
        if path.is_dir() {
            return Ok(Opened::of_stages(read_stages(path)?, path));
        }
        let bytes = files::read(path)?;
        if Link::is_file(&bytes) {
            return Opened::of_link(Link::from_file(&bytes)?, &name);
        }
        if bytes.len() <= limits::LINK_BYTES
            && let Some(text) = decode(&bytes)
            && Link::looks_like(&text)
        {
            return Opened::of_link(Link::parse(&text)?, "<link>");
        }
        let name = if name == "-" { "<stdin>" } else { &name };
        let folder = path.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Opened::of_bytes(name, bytes, External::Folder(folder)))
    }

    fn of_bytes(name: &str, bytes: Vec<u8>, external: External) -> Opened {
        Opened {
            name: name.to_owned(),
            bytes: bytes.into(),
            options: Options::default(),
            inputs: None,
            left_out: Vec::new(),
            folder_of_stages: None,
            external,
        }
    }

    fn of_stages(dump: Dump, folder: &Path) -> Opened {
        let first = &dump.stages()[0];
        let name = folder.join(format!("{}.py", first.name));
        let (bytes, external) = (
            first.text.as_bytes().to_vec(),
            External::Folder(folder.into()),
        );
        Opened {
            folder_of_stages: Some((dump.clone(), folder.into())),
            ..Opened::of_bytes(&name.display().to_string(), bytes, external)
        }
    }

    fn of_link(mut link: Link, name: &str) -> Outcome<Opened> {
        let (options, left_out) = (link.options.clone(), link.left_out.clone());
        let inputs = link.inputs.take().map(Bytes::from);
        for what in &left_out {
            let note = format!("the sender left out {}", what.escape_debug());
            failure::show(
                &SourceFile::default(),
                &Diagnostic::warning(Span::NONE, note),
            );
        }
        let opened = match link.model() {
            Some(model) => Opened::of_bytes(name, model.bytes.clone(), External::Link(link.into())),
            None if link.files.is_empty() => {
                let source = std::mem::take(&mut link.source);
                Opened::of_bytes(name, source.into(), External::Link(link.into()))
            }
            // The page also opens one text as a file.
            None if link.files.len() == 1 && Dump::stage_name(&link.files[0].name).is_none() => {
                Opened::of_bytes(
                    name,
                    link.files.remove(0).bytes,
                    External::Link(link.into()),
                )
            }
            None => {
                let files = link.files.into_iter().map(|file| (file.name, file.bytes));
                Opened::of_stages(Dump::from_files(files)?, Path::new(name))
            }
        };
        Ok(Opened {
            options,
            inputs,
            left_out,
            ..opened
        })
    }

    /// TVM's stages, if this is a folder or a log of them.
    pub(super) fn dump(&self) -> Option<Dump> {
        match &self.folder_of_stages {
            Some((dump, _)) => Some(dump.clone()),
            None => Dump::from_log(&decode(&self.bytes)?),
        }
    }

    /// The name of the file that holds the dumped stage called `stage`.
    pub(super) fn file_of_stage(&self, stage: &str) -> String {
        match &self.folder_of_stages {
            Some((_, folder)) => folder.join(format!("{stage}.py")).display().to_string(),
            None => self.name.clone(),
        }
    }

    pub(super) fn check(self, compiler: &Compiler, with_tree: bool) -> Compilation {
        let external = |path: &str| self.external.load(path);
        let input = Input::shared(&self.name, self.bytes).with_external_data(&external);
        let input = if with_tree { input.with_tree() } else { input };
        compiler.check(input, &self.options)
    }

    /// As [`check`](Self::check), and also gives the files of external data that a model has asked for.
    pub(super) fn check_and_collect(&self, compiler: &Compiler) -> (Compilation, Vec<SharedFile>) {
        let loaded = RefCell::new(Vec::new());
        let external = |path: &str| {
            let bytes = self.external.load(path)?;
            loaded.borrow_mut().push(SharedFile {
                name: path.to_owned(),
                bytes: bytes.clone(),
            });
            Ok(bytes)
        };
        let input = Input::shared(&self.name, self.bytes.clone()).with_external_data(&external);
        (compiler.check(input, &self.options), loaded.take())
    }
}

impl External {
    fn load(&self, path: &str) -> Result<Vec<u8>> {
        let path = match self {
            External::Link(link) => return link.external_data(path),
            External::Folder(folder) => folder.join(path),
        };
        std::fs::read(&path).map_err(|error| {
            let path = path.display();
            let message = format!("cannot read the model's external data {path}: {error}");
            Diagnostic::invalid(Span::NONE, message)
        })
    }
}

fn read_stages(folder: &Path) -> Outcome<Dump> {
    let failed = |error: std::io::Error| {
        Failure::io(format_args!("cannot read {}", folder.display()), &error)
    };
    let mut stages = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(failed)? {
        let path = entry.map_err(failed)?.path();
        let name = path.display().to_string();
        if Dump::stage_name(&name).is_some() {
            stages.push((name, files::read(&path)?));
        }
    }
    Ok(Dump::from_files(stages)?)
}

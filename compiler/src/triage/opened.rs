//! Opening whatever a user holds, and sharing it again: a text, a model, a dump, a link or a shared file.

use std::cell::RefCell;
use std::sync::Arc;

use bytes::Bytes;
use tirlab_frontend::{Language, decode, is_database};
use tirlab_ir::{Module, Tensor};
use tirlab_source::{Result, Span, bail, limits};

use super::text::functions;
use super::{Checker, Dump};
use crate::exchange::link::{Link, SharedFile};
use crate::exchange::npz;
use crate::pipeline::{Compilation, Compiler, Input, Options};

type LoadFile = Arc<dyn Fn(&str) -> Result<Vec<u8>> + Send + Sync>;

/// A program or a dump, with what came along with it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Opened {
    /// The options in a link, or else the defaults.
    pub options: Options,
    /// The `.npz` file in a link.
    pub inputs: Option<Vec<u8>>,
    /// What the sender of a link left out, in plain words.
    pub left_out: Vec<String>,
    name: String,
    contents: Contents,
    external: Option<LoadFile>,
}

#[derive(Clone)]
enum Contents {
    /// A program, a model or a log.
    File(Bytes),
    Folder(Dump),
}

impl Opened {
    /// Opens a text, a model, a log, a link or a shared file. The contents tell which, and `name` labels errors.
    pub fn of_bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Opened> {
        let bytes: Vec<u8> = bytes.into();
        if Link::is_file(&bytes) {
            return Opened::of_link(name, Link::from_file(&bytes)?);
        }
        if bytes.len() <= limits::LINK_BYTES
            && let Some(text) = decode(&bytes)
            && Link::looks_like(&text)
        {
            return Opened::of_link("<link>", Link::parse(&text)?);
        }
        Ok(Opened::new(name, Contents::File(bytes.into())))
    }

    /// Opens the files of the folder `name`: a dump, a model with its external data, or one program.
    pub fn of_files(name: &str, files: Vec<SharedFile>) -> Result<Opened> {
        Opened::of_link(name, Link::of_files(files, Options::default()))
    }

    /// Opens a dump that is already in memory.
    pub fn of_dump(name: &str, dump: Dump) -> Opened {
        Opened::new(name, Contents::Folder(dump))
    }

    /// Opens what a link holds.
    pub fn of_link(name: &str, mut link: Link) -> Result<Opened> {
        let file = match (link.model(), &link.files[..]) {
            (Some(model), _) => Some(model.bytes.clone()),
            (None, []) => Some(link.source.as_bytes().to_vec()),
            (None, [only]) if Dump::stage_name(&only.name).is_none() => Some(only.bytes.clone()),
            (None, _) => None,
        };
        let contents = match file {
            Some(bytes) => Contents::File(bytes.into()),
            None => {
                let files = link.files.drain(..).map(|file| (file.name, file.bytes));
                Contents::Folder(Dump::from_files(files)?)
            }
        };
        let opened = Opened {
            options: link.options.clone(),
            inputs: link.inputs.take(),
            left_out: link.left_out.clone(),
            ..Opened::new(name, contents)
        };
        Ok(opened.with_external_data(move |path| link.external_data(path)))
    }

    fn new(name: &str, contents: Contents) -> Opened {
        Opened {
            options: Options::default(),
            inputs: None,
            left_out: Vec::new(),
            name: name.to_owned(),
            contents,
            external: None,
        }
    }

    /// How to load a model's external data, by its path from the model. A link keeps to the files that it holds.
    pub fn with_external_data(
        mut self,
        load: impl Fn(&str) -> Result<Vec<u8>> + Send + Sync + 'static,
    ) -> Opened {
        self.external.get_or_insert(Arc::new(load));
        self
    }

    /// TVM's stages, if this is a folder or a log of them.
    pub fn dump(&self) -> Option<Dump> {
        match &self.contents {
            Contents::Folder(dump) => Some(dump.clone()),
            Contents::File(bytes) => Dump::from_log(&decode(bytes)?),
        }
    }

    /// The name of the file that holds the dumped stage called `stage`.
    pub fn file_of_stage(&self, stage: &str) -> String {
        match &self.contents {
            Contents::Folder(_) => format!("{}/{stage}.py", self.name.trim_end_matches('/')),
            Contents::File(_) => self.name.clone(),
        }
    }

    /// Reads and types the program, which for a folder is its first stage. It may also build the parse tree.
    pub fn check(self, compiler: &Compiler, with_tree: bool) -> Compilation {
        self.read(compiler, with_tree, &[], &|_, _| {})
    }

    /// As [`check`](Self::check), for a program that will only be run on `arrays`.
    pub fn check_for(self, compiler: &Compiler, arrays: &[(String, Tensor)]) -> Compilation {
        self.read(compiler, false, arrays, &|_, _| {})
    }

    /// `note` hears of each file of external data that is loaded.
    fn read(
        &self,
        compiler: &Compiler,
        with_tree: bool,
        arrays: &[(String, Tensor)],
        note: &dyn Fn(&str, &[u8]),
    ) -> Compilation {
        let (name, bytes) = match &self.contents {
            Contents::File(bytes) => (self.name.clone(), bytes.clone()),
            Contents::Folder(dump) => {
                let first = &dump.stages()[0];
                let text = dump.whole_text(first).into_owned();
                (self.file_of_stage(&first.name), text.into())
            }
        };
        let load = |path: &str| {
            let Some(external) = &self.external else {
                bail!(
                    Span::NONE,
                    "the model's weights are in another file, `{path}`"
                );
            };
            external(path).inspect(|bytes| note(path, bytes))
        };
        let mut input = Input::shared(&name, bytes)
            .with_external_data(&load)
            .for_arrays(arrays);
        if with_tree {
            input = input.with_tree();
        }
        compiler.check(input, &self.options)
    }

    /// All of it as a link, with the checker's inputs and, for a dump, its verdict.
    ///
    /// A program with errors can be shared, but not with options or inputs that name what does not exist.
    pub fn to_link(&self, checker: &Checker) -> Result<Link> {
        let link = match self.dump() {
            Some(dump) => self.link_to_dump(&dump, checker),
            None => self.link_to_program(checker),
        };
        let mut link = link.map_err(|error| error.map_spans(|_| Span::NONE))?;
        let arrays = checker.arrays.as_deref();
        link.inputs = arrays.map(npz::write_named).transpose()?;
        link.left_out.clone_from(&self.left_out);
        Ok(link)
    }

    fn link_to_dump(&self, dump: &Dump, checker: &Checker) -> Result<Link> {
        let is_defined = |entry: &str| {
            let mut all = dump
                .stages()
                .iter()
                .flat_map(|stage| functions(&stage.text));
            all.any(|(name, _)| name == entry)
        };
        check_choices(checker.compiler, &self.options, is_defined)?;
        let mut link = Link::of_files(dump.to_files(), self.options.clone());
        link.verdict = Some(checker.check_dump(dump, &self.options)?.to_shared());
        Ok(link)
    }

    fn link_to_program(&self, checker: &Checker) -> Result<Link> {
        let (options, files) = (&self.options, RefCell::new(Vec::new()));
        let add = |name: &str, bytes: &[u8]| {
            let (name, bytes) = (name.to_owned(), bytes.to_vec());
            files.borrow_mut().push(SharedFile { name, bytes });
        };
        let compilation = self.read(checker.compiler, false, &[], &add);
        let text = compilation.source().text();
        let lacks_program =
            options.program > 0 && options.program >= compilation.candidates().len();
        match compilation.checked() {
            Err(error) if text.is_empty() || lacks_program => return Err(error),
            // The text may declare the backend, which the compilation's own compiler then knows.
            Err(_) => check_choices(compilation.compiler(), options, |entry| {
                text.contains(entry)
            })?,
            Ok(module) => check_entry(&compilation, module, checker)?,
        }
        let (Contents::File(model), Language::Onnx) = (&self.contents, compilation.language())
        else {
            let mut link = Link::new(text, options.clone());
            // The text is then the script of the chosen record alone.
            if let Contents::File(bytes) = &self.contents
                && decode(bytes).is_some_and(|given| is_database(&given))
            {
                link.options.program = 0;
            }
            return Ok(link);
        };
        let name = self.name.rsplit(['/', '\\']).next().unwrap_or_default();
        add(
            if name.ends_with(".onnx") {
                name
            } else {
                "model.onnx"
            },
            model,
        );
        let mut files = files.take();
        files.rotate_right(1);
        Ok(Link::of_files(files, options.clone()))
    }
}

/// Checks the entry, and the inputs or sizes, of a program that has been read.
fn check_entry(compilation: &Compilation, module: &Module, checker: &Checker) -> Result<()> {
    let options = compilation.options();
    if let Some(entry) = &options.entry {
        module.entry(Some(entry))?;
    }
    match &checker.arrays {
        Some(arrays) => compilation.bind_inputs(arrays.clone()).map(drop),
        None if options.dims.is_empty() => Ok(()),
        None => super::values::check_sizes(&compilation.signature()?, &options.dims),
    }
}

/// Checks the target, the passes and the entry, for texts that may not be readable.
fn check_choices(
    compiler: &Compiler,
    options: &Options,
    is_defined: impl Fn(&str) -> bool,
) -> Result<()> {
    // An empty module has no errors of its own.
    let empty = compiler.check_module(Module::default(), options);
    if let Some(error) = empty.diagnostics().first_error() {
        return Err(error.clone());
    }
    if let Some(entry) = &options.entry
        && !is_defined(entry)
    {
        bail!(Span::NONE, "there is no function `{entry}`");
    }
    Ok(())
}

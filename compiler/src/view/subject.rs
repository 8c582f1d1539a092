//! What is open in the page: a program, or the stages that TVM dumped.

use bytes::Bytes;
use tirlab_source::{Diagnostic, Result, Span};

use super::dumps::Dumps;
use super::{Explorer, Focus, Panes, Settings};
use crate::pipeline::{Compilation, Compiler, Input, Options};
use crate::triage::Dump;

/// What is open in the page.
pub enum Subject {
    Program(Box<Explorer>),
    Dumps(Box<Dumps>),
}

impl Subject {
    /// A program, or a log of TVM's stages.
    pub fn of_text(text: &str, compiler: &Compiler, settings: &Settings) -> Subject {
        if let Some(dump) = Dump::from_log(text) {
            return Subject::of_dump(dump, Some(text), compiler, settings);
        }
        let check = |options: &Options| compiler.check(Input::new("", text).with_tree(), options);
        Subject::Program(explore(settings, &check))
    }

    /// A folder of dumps, or one program with the external data that it needs. Each file has its name and its bytes.
    pub fn of_files(
        files: &[(&str, &[u8])],
        compiler: &Compiler,
        settings: &Settings,
    ) -> Result<Subject> {
        let model = match files {
            [only] => Some(only),
            _ => files.iter().find(|(name, _)| name.ends_with(".onnx")),
        };
        let Some((name, bytes)) = model else {
            let owned = |(name, bytes): &(&str, &[u8])| ((*name).to_owned(), bytes.to_vec());
            let dump = Dump::from_files(files.iter().map(owned))?;
            return Ok(Subject::of_dump(dump, None, compiler, settings));
        };
        let bytes = Bytes::copy_from_slice(bytes);
        let external = |path: &str| external_data(files, path);
        let check = |options: &Options| {
            let input = Input::shared(name, bytes.clone()).with_tree();
            compiler.check(input.with_external_data(&external), options)
        };
        let mut explorer = explore(settings, &check);
        explorer.is_from_files = true;
        Ok(Subject::Program(explorer))
    }

    /// The settings are fitted to the first stage.
    fn of_dump(dump: Dump, log: Option<&str>, compiler: &Compiler, settings: &Settings) -> Subject {
        let mut options = settings.options.clone();
        if options != Options::default()
            && let Some(first) = dump.stages().first()
        {
            let check =
                |options: &Options| compiler.check(Input::new("", &*first.text_alone()), options);
            options = settings.check_without_passes(&check).options().clone();
        }
        Subject::Dumps(Dumps::new(dump, log, compiler, &options).into())
    }

    /// The options with which a command does as the page does.
    pub fn options(&self) -> &Options {
        match self {
            Subject::Program(explorer) => explorer.compilation.options(),
            Subject::Dumps(dumps) => &dumps.options,
        }
    }

    /// The program or, of dumps, the stage with this key.
    pub fn explorer(&mut self, stage: Option<&str>) -> &mut Explorer {
        match self {
            Subject::Program(explorer) => explorer,
            Subject::Dumps(dumps) => dumps.explorer(stage),
        }
    }

    /// With `quick`, only the passes that the panes need are run.
    pub fn panes(&mut self, focus: &Focus, quick: bool) -> Panes {
        match self {
            Subject::Program(explorer) => {
                if !quick {
                    explorer.compilation.finish();
                }
                explorer.panes(focus)
            }
            Subject::Dumps(dumps) => dumps.panes(focus),
        }
    }
}

fn explore(settings: &Settings, check: &dyn Fn(&Options) -> Compilation) -> Box<Explorer> {
    let (compilation, settings) = settings.check(check);
    Box::new(Explorer {
        settings,
        ..Explorer::new(compilation)
    })
}

/// The file that a model names for its weights. A browser tells only the last part of each file's path.
fn external_data(files: &[(&str, &[u8])], path: &str) -> Result<Vec<u8>> {
    let wanted = path.rsplit('/').next();
    match files
        .iter()
        .find(|(name, _)| *name == path || wanted == Some(name))
    {
        Some((_, bytes)) => Ok(bytes.to_vec()),
        None => {
            let message = format!("the model keeps its weights in `{path}`");
            let error = Diagnostic::invalid(Span::NONE, message);
            Err(error.with_help("open that file together with the model"))
        }
    }
}

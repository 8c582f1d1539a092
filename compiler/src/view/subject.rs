use super::dumps::Dumps;
use super::{Explorer, Focus, Panes, Slot};
use crate::pipeline::{Compiler, Input, Options};
use crate::triage::Dump;
use tirlab_source::{Diagnostic, Result, Span};

/// What is open in the page.
pub enum Subject {
    Program(Box<Explorer>),
    Dumps(Box<Dumps>),
}

impl Subject {
    /// `arranged` is the pass list that `options` were made from.
    pub fn of_text(
        text: &str,
        compiler: &Compiler,
        options: &Options,
        arranged: Option<Vec<Slot>>,
    ) -> Subject {
        match Dump::from_log(text) {
            Some(dump) => Subject::Dumps(Dumps::new(dump, Some(text), compiler, options).into()),
            None => Subject::Program(
                Explorer::new(
                    compiler.check(Input::new("", text).with_tree(), options),
                    arranged,
                )
                .into(),
            ),
        }
    }

    /// A folder of dumps, or one program with the external data that it needs. Each file has its name and its bytes.
    pub fn of_files(
        files: &[(&str, &[u8])],
        compiler: &Compiler,
        options: &Options,
        arranged: Option<Vec<Slot>>,
    ) -> Result<Subject> {
        let model = files
            .iter()
            .find(|(name, _)| name.ends_with(".onnx"))
            .or(files.first().filter(|_| files.len() == 1));
        let Some((name, bytes)) = model else {
            let dump = Dump::from_files(
                files
                    .iter()
                    .map(|(name, bytes)| ((*name).to_owned(), bytes.to_vec())),
            )?;
            return Ok(Subject::Dumps(
                Dumps::new(dump, None, compiler, options).into(),
            ));
        };
        let external = |path: &str| match files
            .iter()
            .find(|(name, _)| path.rsplit('/').next() == Some(name))
        {
            Some((_, bytes)) => Ok(bytes.to_vec()),
            None => Err(Diagnostic::invalid(
                Span::NONE,
                format!("the model keeps its weights in `{path}`"),
            )
            .with_help("open that file together with the model")),
        };
        let input = Input::new(name, *bytes)
            .with_tree()
            .with_external_data(&external);
        Ok(Subject::Program(
            Explorer {
                stands_in: true,
                ..Explorer::new(compiler.check(input, options), arranged)
            }
            .into(),
        ))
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

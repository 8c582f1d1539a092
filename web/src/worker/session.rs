use std::sync::Arc;

use tirlab::exchange::link::Link;
use tirlab::pipeline::Compiler;
use tirlab::source::{Diagnostic, Result, Span};
use tirlab::view::{self, Focus, Problem, Subject};
use wasm_bindgen::JsValue;

use super::browser::Browser;
use crate::protocol::{File, Letter, Reply, Request, Settings, Shown, Source, to_js};

/// The key of a link's view under which the passes that are switched off keep their places.
const ARRANGED: &str = "passes";

/// The program that the worker was last told of, and as much of its compilation as was needed.
pub struct Session {
    compiler: Compiler,
    source: Source,
    settings: Settings,
    subject: Option<Subject>,
}

impl Default for Session {
    fn default() -> Session {
        let compiler = Compiler::new().with_host(Arc::new(Browser));
        Session {
            compiler,
            source: Source::Text(String::new()),
            settings: Settings::default(),
            subject: None,
        }
    }
}

impl Session {
    /// `progress` takes the replies that come before the last.
    pub fn answer(&mut self, letter: Letter<Source>, progress: &dyn Fn(Reply)) -> Reply {
        let Letter {
            source,
            settings,
            stage,
            request,
        } = letter;
        self.subject
            .take_if(|_| source.is_some() || settings != self.settings);
        self.settings = settings;
        if let Some(source) = source {
            self.source = source;
        }
        self.serve(request, stage.as_deref(), progress)
            .unwrap_or_else(|error| {
                let placed = self
                    .subject
                    .as_mut()
                    .map(|subject| subject.explorer(stage.as_deref()).problem(&error));
                Reply::Failed(vec![placed.unwrap_or_else(|| Problem::unplaced(&error))])
            })
    }

    fn serve(
        &mut self,
        request: Request,
        stage: Option<&str>,
        progress: &dyn Fn(Reply),
    ) -> Result<Reply> {
        Ok(match &request {
            Request::Show {
                focus,
                quick,
                with_tree,
            } => Reply::Shown(self.show(focus, *quick, *with_tree)?.into()),
            Request::TypeAt(offset) => {
                Reply::Type(self.subject()?.explorer(stage).type_at(*offset))
            }
            Request::Completions => Reply::Completions(view::completions()),
            Request::MakeLink { view } => Reply::Link(self.make_link(view)?),
            Request::OpenLink(fragment) => open_link(fragment)?,
            Request::Run { inputs } => {
                let (outcome, results) = self
                    .subject()?
                    .explorer(stage)
                    .run(bytes(inputs), &Browser)?;
                Reply::Ran(outcome, results.into())
            }
            Request::Check { inputs } => {
                Reply::Checked(self.subject()?.check(bytes(inputs), &Browser)?)
            }
            Request::Reduce => {
                let best = self.subject()?.reduce(stage, &|best| {
                    progress(Reply::Reduced { best, done: false })
                })?;
                Reply::Reduced { best, done: true }
            }
            Request::Report { inputs, base } => {
                Reply::Report(self.subject()?.report(bytes(inputs), &Browser, base)?)
            }
        })
    }

    fn subject(&mut self) -> Result<&mut Subject> {
        let (options, arranged) = (self.settings.to_options(), self.settings.passes.clone());
        let subject = match (self.subject.take(), &self.source) {
            (Some(subject), _) => subject,
            (None, Source::Text(text)) => {
                Subject::of_text(text, &self.compiler, &options, arranged)
            }
            (None, Source::Files(files)) => {
                let files: Vec<_> = files
                    .iter()
                    .map(|file| (&*file.name, &*file.bytes))
                    .collect();
                Subject::of_files(&files, &self.compiler, &options, arranged)?
            }
        };
        Ok(self.subject.insert(subject))
    }

    fn show(&mut self, focus: &Focus, quick: bool, with_tree: bool) -> Result<Shown> {
        let subject = self.subject()?;
        let panes = subject.panes(focus, quick);
        Ok(Shown {
            tree: (with_tree || panes.outline.is_dump)
                .then(|| subject.explorer(focus.stage.as_deref()).tree()),
            outline: panes.outline,
            complete: !quick,
            text: panes.text,
            drawing: panes.drawing.as_ref().map_or(JsValue::UNDEFINED, to_js),
            listing: panes.listing.as_ref().map_or(JsValue::UNDEFINED, to_js),
        })
    }

    fn make_link(&self, view: &str) -> Result<String> {
        let Source::Text(text) = &self.source else {
            return Err(Diagnostic::invalid(
                Span::NONE,
                "a link holds one text, not a model or a folder",
            ));
        };
        let mut link = Link::new(text, self.settings.to_options());
        let mut view: serde_json::Map<_, _> = serde_json::from_str(view).unwrap_or_default();
        view.extend(
            self.settings
                .passes
                .as_ref()
                .map(|slots| (ARRANGED.to_owned(), serde_json::json!(slots))),
        );
        link.view = view.into();
        link.to_fragment()
    }
}

fn bytes(file: &Option<File>) -> Option<&[u8]> {
    file.as_ref().map(|file| &*file.bytes)
}

fn open_link(fragment: &str) -> Result<Reply> {
    let Link {
        source,
        options,
        view,
        ..
    } = Link::parse(fragment)?;
    let plain = Settings::from(options.clone());
    let arranged = Settings {
        passes: serde_json::from_value(view[ARRANGED].clone()).ok(),
        ..plain.clone()
    };
    // The options say what runs. The view only adds where the other passes stood.
    let settings = if arranged.to_options() == options {
        arranged
    } else {
        plain
    };
    Ok(Reply::Opened {
        text: source,
        settings,
        view: view.to_string(),
    })
}

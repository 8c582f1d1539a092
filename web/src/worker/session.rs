//! What a worker remembers between calls, and how it answers each.

use std::sync::Arc;

use tirlab::pipeline::Compiler;
use tirlab::source::{Diagnostic, Result, Span};
use tirlab::view::{self, Explorer, Focus, Listing, Panes, Problem, Settings, Subject, Tab};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::spawn_local;

use super::browser::Browser;
use super::{Serve, gpu, post, sharing};
use crate::protocol::{Call, Difference, Job, Reply, Request, Second, Shown, Source, to_js};

/// The program that the worker was last told of, and as much of its compilation as was needed.
pub(super) struct Session {
    compiler: Compiler,
    source: Source,
    settings: Settings,
    stage: Option<String>,
    subject: Option<Subject>,
}

impl Session {
    pub(super) fn new(compiler: Compiler) -> Session {
        Session {
            compiler: compiler.with_host(Arc::new(Browser)),
            source: Source::Text(String::new()),
            settings: Settings::default(),
            stage: None,
            subject: None,
        }
    }

    pub(super) fn answer(&mut self, call: Call<Source>, serve: Serve) -> Reply {
        if call.source.is_some() || call.settings != self.settings {
            self.subject = None;
        }
        if let Some(source) = call.source {
            self.source = source;
        }
        (self.settings, self.stage) = (call.settings, call.stage);
        serve(self, call.request).unwrap_or_else(|error| Reply::Failed(self.problem(&error)))
    }

    /// Answers whatever needs no generated code and runs no program.
    pub(super) fn view(&mut self, request: Request) -> Result<Reply> {
        Ok(match request {
            Request::Show {
                focus,
                quick,
                with_tree,
            } => {
                let panes = self.subject()?.panes(&focus, quick);
                self.shown(panes, with_tree)?
            }
            Request::Copy(focus) => {
                let listing = self.subject()?.panes(&focus, true).listing;
                Reply::Text(listing.map(Listing::into_copy).unwrap_or_default())
            }
            Request::Difference(second, focus) => self.difference(&second, &focus)?,
            Request::TypeAt(offset) => Reply::Type(self.explorer()?.type_at(offset)),
            Request::Completions => Reply::Completions(view::completions()),
            Request::Catalogue => Reply::Catalogue(view::catalogue()),
            Request::CheckPass(entry) => {
                self.explorer()?.check_pass(&entry)?;
                Reply::Pass(entry)
            }
            Request::Share(extras) => {
                let options = self.subject()?.options().clone();
                sharing::share(&self.source, options, extras, &self.compiler)?
            }
            Request::OpenLink(text) => sharing::open_link(&text)?,
            Request::OpenFile(file) => sharing::open_file(&file)?,
            Request::Recall(verdict) => sharing::recall(self.subject()?, &verdict)?,
            Request::Job(..) => {
                return Err(Diagnostic::bug(Span::NONE, "this worker runs no program"));
            }
        })
    }

    /// Answers everything.
    pub(super) fn run(&mut self, request: Request) -> Result<Reply> {
        match request {
            Request::Show {
                focus, with_tree, ..
            } => {
                let mut panes = self.subject()?.panes(&focus, false);
                if let Tab::Generated(name) = &focus.tab
                    && let Some(listing) = self.explorer()?.generated_code(name)
                {
                    panes.listing = Some(listing);
                }
                self.shown(panes, with_tree)
            }
            Request::Job(job, inputs) => self.job(job, inputs.as_ref().map(|file| &*file.bytes)),
            request => self.view(request),
        }
    }

    fn job(&mut self, job: Job, inputs: Option<&[u8]>) -> Result<Reply> {
        Ok(match job {
            Job::Run => {
                let (outcome, results) = self.explorer()?.run(inputs, &Browser)?;
                if outcome.is_simulated {
                    let prepared = self.explorer()?.gpu_run(inputs, &Browser);
                    spawn_local(async { post(Reply::RanOnGpu(gpu::repeat(prepared).await)) });
                }
                Reply::Ran(outcome, results.into())
            }
            Job::Threads => Reply::Threads(self.explorer()?.threads(inputs)?),
            Job::Check => Reply::Checked(self.subject()?.check(inputs, &Browser)?.into()),
            Job::Reduce => {
                let reduced = |best, done| Reply::Reduced {
                    best: Box::new(best),
                    done,
                };
                let stage = self.stage.clone();
                let progress = |best| post(reduced(best, false));
                reduced(self.subject()?.reduce(stage.as_deref(), &progress)?, true)
            }
            Job::Report(base) => Reply::Text(self.subject()?.report(inputs, &Browser, &base)?),
            Job::Compare(second) => {
                let mut second = self.second(&second);
                let first = self.explorer()?;
                Reply::Compared(first.agreement(second.explorer(None), inputs, &Browser)?)
            }
        })
    }

    fn subject(&mut self) -> Result<&mut Subject> {
        let subject = match (self.subject.take(), &self.source) {
            (Some(subject), _) => subject,
            (None, Source::Text(text)) => Subject::of_text(text, &self.compiler, &self.settings),
            (None, Source::Files(files)) => {
                let files = files.iter().map(|file| (&*file.name, &*file.bytes));
                Subject::of_files(&files.collect::<Vec<_>>(), &self.compiler, &self.settings)?
            }
        };
        Ok(self.subject.insert(subject))
    }

    /// The program or, of dumps, the picked stage.
    fn explorer(&mut self) -> Result<&mut Explorer> {
        let stage = self.stage.clone();
        Ok(self.subject()?.explorer(stage.as_deref()))
    }

    /// The second program has the first one's settings, as far as they suit it.
    fn second(&self, second: &Second) -> Subject {
        let text = match (&second.text, &self.source) {
            (Some(text), _) | (None, Source::Text(text)) => text,
            (None, Source::Files(_)) => "",
        };
        let mut settings = self.settings.clone();
        settings.options.program = second.program;
        Subject::of_text(text, &self.compiler, &settings)
    }

    fn difference(&mut self, second: &Second, focus: &Focus) -> Result<Reply> {
        let mut second = self.second(second);
        let second = second.explorer(None);
        let difference = self.explorer()?.difference(second, focus);
        Ok(Reply::Difference(Box::new(Difference {
            second: second.outline(),
            listing: to_js(&difference.as_ref().map(|difference| &difference.listing)),
            is_same: difference.as_ref().is_some_and(|found| found.is_same),
            unified: difference.map(|found| found.unified).unwrap_or_default(),
        })))
    }

    fn shown(&mut self, panes: Panes, with_tree: bool) -> Result<Reply> {
        let mut tree = None;
        // Each stage of a dump has a tree of its own.
        if with_tree || panes.outline.is_dump {
            tree = Some(self.explorer()?.tree());
        }
        Ok(Reply::Shown(Box::new(Shown {
            outline: panes.outline,
            text: panes.text,
            tree,
            drawing: panes.drawing.as_ref().map_or(JsValue::UNDEFINED, to_js),
            listing: panes.listing.as_ref().map_or(JsValue::UNDEFINED, to_js),
        })))
    }

    fn problem(&mut self, error: &Diagnostic) -> Problem {
        match &mut self.subject {
            Some(subject) => subject.explorer(self.stage.as_deref()).problem(error),
            None => Problem::unplaced(error),
        }
    }
}

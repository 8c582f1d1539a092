//! Running, checking and reducing. They have a worker of their own, which Stop kills.

use tirlab::view::{Outcome, Problem, Reduction, Verdicts};

use super::App;
use super::client::Client;
use super::document::Dock;
use super::share::base_address;
use crate::protocol::{Reply, Request, to_js};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Job {
    Run,
    Check,
    Reduce,
    Report,
}

/// What a job gave.
pub(super) struct Done<T> {
    pub(super) result: Result<T, Vec<Problem>>,
    /// Whether the program or its inputs have changed since.
    pub(super) outdated: bool,
}

#[derive(Default)]
pub(super) struct Jobs {
    worker: Client,
    pub(super) running: Option<Job>,
    /// Whether the program has changed under the running job.
    overtaken: bool,
    pub(super) run: Option<Done<Outcome>>,
    pub(super) results_file: Vec<u8>,
    pub(super) check: Option<Done<Verdicts>>,
    pub(super) reduction: Option<Result<Reduction, Vec<Problem>>>,
}

impl Jobs {
    pub(super) fn outdate(&mut self) {
        self.overtaken = true;
        self.run.iter_mut().for_each(|done| done.outdated = true);
        self.check.iter_mut().for_each(|done| done.outdated = true);
    }

    pub(super) fn clear(&mut self) {
        self.worker.cancel();
        *self = Jobs::default();
    }
}

impl App {
    pub(super) fn run(&mut self) {
        let dock = if self.document.view.dock == Dock::Profile {
            Dock::Profile
        } else {
            Dock::Results
        };
        self.start(
            Job::Run,
            dock,
            Request::Run {
                inputs: self.inputs.clone(),
            },
        );
    }

    pub(super) fn check(&mut self) {
        (self.jobs.check, self.jobs.reduction) = (None, None);
        self.start(
            Job::Check,
            Dock::Check,
            Request::Check {
                inputs: self.inputs.clone(),
            },
        );
    }

    pub(super) fn reduce(&mut self) {
        self.jobs.reduction = None;
        // Of dumps, the stage to reduce is the one that was found at fault.
        if let Some(Done {
            result:
                Ok(Verdicts {
                    first_bad: Some(key),
                    ..
                }),
            outdated: false,
        }) = &self.jobs.check
        {
            self.pick(Some(key.clone()), false);
        }
        self.start(Job::Reduce, Dock::Check, Request::Reduce);
    }

    pub(super) fn copy_report(&mut self) {
        let request = Request::Report {
            inputs: self.inputs.clone(),
            base: base_address(),
        };
        self.start(Job::Report, self.document.view.dock, request);
    }

    pub(super) fn stop(&mut self) {
        if self.jobs.running.take().is_some() {
            self.jobs.worker.cancel();
        }
    }

    fn start(&mut self, job: Job, dock: Dock, request: Request) {
        self.stop();
        (self.jobs.running, self.jobs.overtaken) = (Some(job), false);
        self.show_in_dock(dock);
        self.ask(&self.jobs.worker, request, move |app, reply| {
            app.finish(job, reply)
        });
    }

    fn finish(&mut self, job: Job, reply: Reply) {
        let outdated = self.jobs.overtaken;
        self.jobs.running.take_if(|_| reply.is_last());
        match (job, reply) {
            (_, Reply::Ran(outcome, file)) => {
                (self.jobs.run, self.jobs.results_file) = (
                    Some(Done {
                        result: Ok(outcome),
                        outdated,
                    }),
                    file.into_vec(),
                );
            }
            (_, Reply::Checked(verdicts)) => {
                if let Some(key) = verdicts.first_bad.clone().filter(|_| !outdated) {
                    self.document.view.focus.diff = true;
                    self.pick(Some(key), false);
                }
                self.jobs.check = Some(Done {
                    result: Ok(verdicts),
                    outdated,
                });
            }
            (_, Reply::Reduced { best, .. }) => self.jobs.reduction = Some(Ok(best)),
            (_, Reply::Report(report)) => self.copy("The bug report", &report),
            (Job::Run, Reply::Failed(problems)) => {
                if let Some(widgets) = self.widgets.as_ref().filter(|_| !outdated) {
                    widgets.editor.set_problems(to_js(&problems));
                }
                self.jobs.run = Some(Done {
                    result: Err(problems),
                    outdated,
                });
            }
            (Job::Check, Reply::Failed(problems)) => {
                self.jobs.check = Some(Done {
                    result: Err(problems),
                    outdated,
                })
            }
            (Job::Reduce, Reply::Failed(problems)) => self.jobs.reduction = Some(Err(problems)),
            (Job::Report, Reply::Failed(problems)) => {
                self.tell(
                    problems
                        .iter()
                        .map(|problem| format!("There is no report: {}.", problem.message))
                        .take(1)
                        .collect::<String>(),
                );
            }
            _ => {}
        }
    }
}

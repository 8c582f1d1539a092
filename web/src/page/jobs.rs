//! Running, checking, comparing and reducing. They have a worker of their own, which Stop kills.

use tirlab::view::{Agreement, Outcome, Problem, Reduction, ThreadView, Verdicts};

use super::client::{Client, RUNNER};
use super::glue;
use super::message::Sender;
use super::work::Work;
use crate::protocol::{GpuOutcome, Job, Reply, Request};

pub(super) enum JobEvent {
    /// Runs the program or, while two are compared, both.
    Run,
    Start(Job),
    Stop,
    Answered(Reply),
    /// A link's verdict is ready to be shown.
    Recalled(Reply),
    SaveResults,
    /// Draws the access at this position among those of the GPU's threads, or else their race.
    PickAccess(Option<usize>),
}

/// How far a job has come.
#[derive(Default)]
pub(super) enum Progress<T> {
    #[default]
    NotStarted,
    Running,
    Stopped,
    Failed(Problem),
    Done(T),
}

/// The last job of one kind.
pub(super) struct Latest<T> {
    pub(super) progress: Progress<T>,
    /// Whether the program or its inputs have changed since it started.
    pub(super) is_outdated: bool,
}

impl<T> Default for Latest<T> {
    fn default() -> Latest<T> {
        Latest {
            progress: Progress::NotStarted,
            is_outdated: false,
        }
    }
}

impl<T> Latest<T> {
    /// What it gave, if that still holds.
    pub(super) fn current(&self) -> Option<&T> {
        match &self.progress {
            Progress::Done(result) if !self.is_outdated => Some(result),
            _ => None,
        }
    }

    fn start(&mut self) {
        self.progress = Progress::Running;
        self.is_outdated = false;
    }

    /// Ends it without a result, if it is the one that runs. A reduction keeps its best so far.
    fn end(&mut self, problem: Option<&Problem>) {
        if matches!(self.progress, Progress::Running) {
            self.progress = problem.cloned().map_or(Progress::Stopped, Progress::Failed);
        }
    }
}

pub(super) struct Jobs {
    sender: Sender,
    worker: Client,
    pub(super) running: Option<Job>,
    pub(super) run: Latest<Outcome>,
    /// What the browser's GPU made of `run`, if that was simulated.
    pub(super) on_gpu: Option<GpuOutcome>,
    pub(super) threads: Latest<ThreadView>,
    /// `None` draws the race, or else the first access.
    pub(super) picked_access: Option<usize>,
    pub(super) check: Latest<Verdicts>,
    pub(super) comparison: Latest<Agreement>,
    pub(super) reduction: Latest<Reduction>,
    /// Whether `check` came with a link, and was not run here.
    pub(super) is_recalled: bool,
    results_file: Vec<u8>,
}

impl Jobs {
    pub(super) fn new(sender: &Sender) -> Jobs {
        Jobs {
            sender: sender.clone(),
            worker: Client::new(RUNNER, sender),
            running: None,
            run: Latest::default(),
            on_gpu: None,
            threads: Latest::default(),
            picked_access: None,
            check: Latest::default(),
            comparison: Latest::default(),
            reduction: Latest::default(),
            is_recalled: false,
            results_file: Vec::new(),
        }
    }

    pub(super) fn start(&mut self, job: Job, work: &Work) {
        self.stop();
        match job {
            Job::Run => {
                self.run.start();
                self.on_gpu = None;
            }
            Job::Threads => {
                self.threads.start();
                self.picked_access = None;
            }
            Job::Check => {
                self.check.start();
                self.reduction = Latest::default();
                self.is_recalled = false;
            }
            Job::Reduce => self.reduction.start(),
            Job::Compare(_) => self.comparison.start(),
            Job::Report(_) => {}
        }
        self.running = Some(job.clone());
        let request = Request::Job(job, work.inputs.clone());
        let on_reply = self.sender.on(JobEvent::Answered);
        self.worker.ask(work, request, on_reply);
    }

    pub(super) fn stop(&mut self) {
        if self.running.take().is_some() {
            self.worker.cancel();
            self.end(None);
        }
    }

    pub(super) fn record(&mut self, reply: Reply) {
        if reply.is_last() {
            self.running = None;
        }
        match reply {
            Reply::Ran(outcome, file) => {
                self.run.progress = Progress::Done(outcome);
                self.results_file = file.into_vec();
            }
            Reply::RanOnGpu(outcome) => self.on_gpu = Some(outcome),
            Reply::Threads(view) => self.threads.progress = Progress::Done(view),
            Reply::Checked(verdicts) => self.check.progress = Progress::Done(*verdicts),
            Reply::Compared(agreement) => self.comparison.progress = Progress::Done(agreement),
            Reply::Reduced { best, .. } => self.reduction.progress = Progress::Done(*best),
            Reply::Failed(problem) => self.end(Some(&problem)),
            _ => self.end(None),
        }
    }

    /// Shows a link's verdict, unless the user has checked for themselves or changed the program meanwhile.
    pub(super) fn recall(&mut self, verdicts: Verdicts) {
        if matches!(self.check.progress, Progress::NotStarted) {
            self.check.progress = Progress::Done(verdicts);
            self.is_recalled = true;
        }
    }

    pub(super) fn has_run(&self) -> bool {
        !matches!(self.run.progress, Progress::NotStarted)
    }

    pub(super) fn save_results(&self) {
        glue::download("results.npz", &self.results_file);
    }

    /// The program or its inputs have changed.
    pub(super) fn outdate(&mut self) {
        self.run.is_outdated = true;
        self.threads.is_outdated = true;
        self.check.is_outdated = true;
        self.comparison.is_outdated = true;
        self.reduction.is_outdated = true;
    }

    /// Other work was opened.
    pub(super) fn clear(&mut self) {
        self.stop();
        *self = Jobs {
            worker: self.worker.clone(),
            ..Jobs::new(&self.sender)
        };
    }

    fn end(&mut self, problem: Option<&Problem>) {
        self.run.end(problem);
        self.threads.end(problem);
        self.check.end(problem);
        self.comparison.end(problem);
        self.reduction.end(problem);
    }
}

//! The page's state, and what a change to one part means for the others.

use gloo::events::EventListener;
use gloo::utils::window;
use tirlab::view::{Step, Tab};
use wasm_bindgen::JsCast;
use yew::prelude::*;

use super::catalogue::{self, Catalogue};
use super::display::{Display, DisplayEvent};
use super::document::{Dock, Document, Pane, Setting, ViewChange};
use super::jobs::{JobEvent, Jobs};
use super::library::{Library, LibraryEvent};
use super::message::{Message, Sender};
use super::notice::Notice;
use super::opening::{self, Opening};
use super::selection::Pointed;
use super::sharing::{self, ShareEvent};
use super::work::Work;
use super::{address, theme, ui};
use crate::protocol::{File, Job, Reply, Second};

pub(super) struct App {
    pub(super) sender: Sender,
    pub(super) work: Work,
    pub(super) display: Display,
    pub(super) jobs: Jobs,
    pub(super) library: Library,
    pub(super) sharing: sharing::Dialog,
    pub(super) catalogue: Option<Catalogue>,
    pub(super) notice: Option<Notice>,
    /// The panes that an embedded page shows. `None` in the full page.
    pub(super) embedded: Option<Vec<Pane>>,
    /// How many links and files a worker is still reading.
    pub(super) reading: u32,
    _listeners: Vec<EventListener>,
}

impl Component for App {
    type Message = Message;
    type Properties = ();

    fn create(context: &Context<App>) -> App {
        let sender = Sender(context.link().callback(|message: Message| message));
        let embedded = address::embedded_panes();
        if embedded.is_none() {
            theme::restore();
        }
        App {
            work: Work::new(Document::default(), None),
            display: Display::new(&sender),
            jobs: Jobs::new(&sender),
            library: Library::new(&sender, embedded.is_some()),
            sharing: sharing::Dialog::Closed,
            catalogue: None,
            notice: None,
            embedded,
            reading: 0,
            _listeners: listen(&sender),
            sender,
        }
    }

    fn update(&mut self, _: &Context<App>, message: Message) -> bool {
        match message {
            Message::Mounted => self.mount(),
            Message::Edit { text, is_new } => self.edit(text, is_new),
            Message::Setting(setting) => self.change_setting(setting),
            Message::View(change) => self.change_view(change),
            Message::Open(opening) => opening::open(self, opening),
            Message::Display(event) => return self.update_display(event),
            Message::Job(event) => self.update_jobs(event),
            Message::Share(event) => self.share(event),
            Message::Library(event) => self.library.update(event, &self.work),
            Message::Catalogue(event) => catalogue::update(self, event),
            Message::Notice(notice) => self.notice = Some(notice),
            Message::Dismiss => self.notice = None,
        }
        true
    }

    fn view(&self, _: &Context<App>) -> Html {
        ui::page(self)
    }

    fn rendered(&mut self, _: &Context<App>, is_first: bool) {
        if is_first {
            self.sender.send(Message::Mounted);
        }
    }
}

impl App {
    fn mount(&mut self) {
        self.display.mount();
        self.library.restore();
    }

    fn edit(&mut self, text: String, is_new: bool) {
        let is_new = is_new || self.work.files().is_some();
        if is_new {
            self.library.save(&self.work);
        }
        self.work.edit(text);
        if is_new {
            self.library.begin(&self.work, None);
        }
        self.jobs.outdate();
        self.display.edited(&self.work);
        self.changed();
    }

    pub(super) fn change_setting(&mut self, setting: Setting) {
        if let Setting::Program(_) = setting {
            self.display.program_changed();
        }
        // The picked step is about to leave the list.
        if let Setting::Pipeline(_) | Setting::RemovePass(_) = setting {
            ViewChange::Pick(None).apply(&mut self.work.document.view);
        }
        let standard = &self.display.outline.standard_passes;
        setting.apply(&mut self.work.document.settings, standard);
        self.work.document.edited = true;
        self.jobs.outdate();
        self.display.refresh(&self.work);
        self.changed();
    }

    pub(super) fn change_view(&mut self, change: ViewChange) {
        let is_typing = matches!(change, ViewChange::SecondText(_));
        if let ViewChange::Comparing(true) = change {
            self.choose_second();
        }
        let before = self.work.document.view.clone();
        change.apply(&mut self.work.document.view);
        let view = &self.work.document.view;
        let is_other_second = view.second != before.second;
        let is_other_stage = view.focus.stage != before.focus.stage;
        let is_due = view.focus != before.focus || view.comparing != before.comparing;
        if is_other_second {
            self.work.document.edited = true;
            self.jobs.comparison.is_outdated = true;
        }
        if is_other_stage {
            self.point_at_step();
        }
        if is_typing {
            self.display.refresh_after_pause();
        } else if is_due || is_other_second {
            self.display.refresh(&self.work);
        }
        if is_other_second && !is_typing {
            self.display.open_second(&self.work);
        }
        self.changed();
    }

    /// A comparison starts with the text's next program, or else with an empty editor.
    fn choose_second(&mut self) {
        let outline = &self.display.outline;
        let second = &mut self.work.document.view.second;
        if second.text.as_ref().is_some_and(|text| !text.is_empty()) {
            return;
        }
        *second = match outline.candidates.len() {
            0 | 1 => Second {
                text: Some(String::new()),
                program: 0,
            },
            count => Second {
                text: None,
                program: (outline.settings.options.program + 1) % count,
            },
        };
    }

    /// A schedule's primitive lights its call in the text.
    fn point_at_step(&mut self) {
        self.display.node = None;
        if let Some(call) = self.picked().and_then(|step| step.call) {
            self.display.choose(Pointed {
                spans: vec![call],
                from: None,
            });
        }
    }

    pub(super) fn picked(&self) -> Option<&Step> {
        let key = self.work.document.view.focus.stage.as_ref()?;
        let mut steps = self.display.outline.steps.iter();
        steps.find(|step| step.key == *key)
    }

    pub(super) fn set_inputs(&mut self, inputs: Option<File>) {
        self.work.inputs = inputs;
        self.work.document.edited = true;
        self.library.attach(&self.work);
        self.jobs.outdate();
        self.changed();
    }

    fn changed(&mut self) {
        self.forget_link();
        self.library.save_soon();
    }

    /// An embedded page keeps its link, since nothing else holds its program.
    pub(super) fn forget_link(&self) {
        if self.embedded.is_none() {
            address::forget_fragment();
        }
    }

    fn update_display(&mut self, event: DisplayEvent) -> bool {
        let must_draw = self.display.update(event, &self.work);
        // A link's list of passes becomes changes to the standard list, which can then follow the text.
        let (settings, outline) = (&mut self.work.document.settings, &self.display.outline);
        if settings.options.passes.is_some() && !self.display.is_busy() && !outline.steps.is_empty()
        {
            settings.options.passes = None;
            settings.pipeline = outline.settings.pipeline;
            settings.pass_changes = outline.settings.pass_changes.clone();
        }
        if !self.display.is_busy() && self.shows_vanished_tab() {
            self.change_view(ViewChange::Tab(Tab::Tir));
        }
        must_draw
    }

    /// Whether the chosen tab is a listing that only another target has.
    fn shows_vanished_tab(&self) -> bool {
        let Tab::Generated(name) = &self.work.document.view.focus.tab else {
            return false;
        };
        let listings = &self.display.outline.listings;
        !listings.is_empty() && listings.iter().all(|listing| listing.name != *name)
    }

    fn update_jobs(&mut self, event: JobEvent) {
        let view = &self.work.document.view;
        match event {
            JobEvent::Run if view.comparing => self.start(Job::Compare(view.second.clone())),
            JobEvent::Run => self.start(Job::Run),
            JobEvent::Start(job) => self.start(job),
            JobEvent::Stop => self.jobs.stop(),
            JobEvent::Answered(reply) => self.job_answered(reply),
            JobEvent::Recalled(Reply::Checked(verdicts)) => {
                self.jobs.recall(*verdicts);
                ViewChange::Dock(Dock::Check).apply(&mut self.work.document.view);
                if self.work.document.view.focus.stage.is_none() {
                    self.show_first_bad();
                }
            }
            JobEvent::Recalled(_) => {}
            JobEvent::SaveResults => self.jobs.save_results(),
            JobEvent::PickAccess(position) => self.jobs.picked_access = position,
        }
    }

    fn start(&mut self, job: Job) {
        // Of dumps, the stage to reduce is the one that was found at fault.
        if job == Job::Reduce {
            self.show_first_bad();
        }
        let view = &mut self.work.document.view;
        let dock = match job {
            Job::Run if view.dock == Dock::Profile => Some(Dock::Profile),
            Job::Run => Some(Dock::Results),
            Job::Threads => Some(Dock::Threads),
            Job::Check | Job::Reduce => Some(Dock::Check),
            Job::Report(_) | Job::Compare(_) => None,
        };
        if let Some(dock) = dock {
            ViewChange::Dock(dock).apply(view);
        }
        self.jobs.start(job, &self.work);
    }

    fn job_answered(&mut self, reply: Reply) {
        match (&self.jobs.running, &reply) {
            (Some(Job::Report(_)), _) => {
                self.jobs.running = None;
                return self.share(ShareEvent::CopyReply("The bug report", reply));
            }
            (Some(Job::Run), Reply::Failed(problem)) if !self.jobs.run.is_outdated => {
                self.display.underline(problem);
            }
            _ => {}
        }
        let is_check = matches!(reply, Reply::Checked(_));
        self.jobs.record(reply);
        if is_check {
            self.show_first_bad();
        }
    }

    /// Picks the step that the check found at fault, as a diff.
    fn show_first_bad(&mut self) {
        let Some(key) = self
            .jobs
            .check
            .current()
            .and_then(|found| found.first_bad.clone())
        else {
            return;
        };
        ViewChange::PickWithDiff(Some(key)).apply(&mut self.work.document.view);
        self.point_at_step();
        self.display.refresh(&self.work);
    }

    fn share(&mut self, event: ShareEvent) {
        let context = sharing::Context {
            work: &self.work,
            verdicts: self.jobs.check.current(),
            worker: &self.display.viewer,
            sender: &self.sender,
        };
        self.sharing.update(event, context);
    }
}

fn listen(sender: &Sender) -> Vec<EventListener> {
    let on = |name: &'static str, message: fn(&Event) -> Option<Message>| {
        let sender = sender.clone();
        EventListener::new(&window(), name, move |event| {
            if let Some(message) = message(event) {
                sender.send(message);
            }
        })
    };
    vec![
        // Phones may close a tab without `beforeunload`, and some browsers drop what `pagehide` stores.
        on("pagehide", |_| Some(LibraryEvent::Save.into())),
        on("beforeunload", |_| Some(LibraryEvent::Save.into())),
        on("hashchange", |_| Some(Opening::Address.into())),
        on("keydown", |event| {
            let key = event.dyn_ref::<KeyboardEvent>()?;
            let is_run = key.key() == "Enter" && (key.ctrl_key() || key.meta_key());
            is_run.then(|| JobEvent::Run.into())
        }),
    ]
}

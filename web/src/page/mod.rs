//! The page. [`App`] holds all the state; each other module adds one part's messages and markup to it.

mod check;
mod client;
mod controls;
mod dock;
pub mod document;
mod examples;
mod glue;
mod jobs;
mod memory;
mod opening;
mod panes;
mod passes;
mod results;
mod selection;
pub mod share;
mod showing;
mod splitter;
mod toolbar;
pub mod tree;

use std::rc::Rc;

use gloo::events::EventListener;
use gloo::timers::callback::Timeout;
use gloo::utils::window;
use tirlab::view::{Node, Outline, Tree};
use wasm_bindgen::JsCast;
use yew::html::Scope;
use yew::prelude::*;

use crate::protocol::{File, Reply, Request, Source};
use client::Client;
use document::Document;

/// How long after a change the work is saved, in milliseconds.
const SAVE_DELAY: u32 = 300;
/// How long a passing notice stays, in milliseconds.
const MENTION: u32 = 3_000;

pub fn start() {
    toolbar::apply_theme(document::saved_theme().as_deref());
    yew::Renderer::<App>::new().render();
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Pane {
    #[default]
    Source,
    Tree,
    Graph,
    Listing,
}

/// A change of the state, which says whether the page must be rendered again.
type Message = Box<dyn FnOnce(&mut App) -> bool>;

struct App {
    link: Scope<App>,
    document: Document,
    /// The document's text, or the files that are open in its place.
    source: Rc<Source>,
    inputs: Option<File>,
    /// The titles of the work that was set aside.
    earlier: Vec<String>,

    /// Runs the whole pipeline. It answers for the pass list, links and hovers.
    compiler: Client,
    showing: showing::Showing,
    jobs: jobs::Jobs,

    outline: Outline,
    tree: Rc<Tree>,
    selection: selection::Selection,
    /// The graph node whose details are open.
    node: Option<Node>,
    /// How many nodes match the graph's search, while there is one.
    found: Option<u32>,
    /// The one pane that a phone shows.
    front: Pane,
    notice: Option<Notice>,
    sharing: share::Sharing,

    hosts: panes::Hosts,
    widgets: Option<panes::Widgets>,
    saving: Option<Timeout>,
    _listeners: Vec<EventListener>,
}

struct Notice {
    text: String,
    /// The work that a button brings back.
    undo: Option<Document>,
    /// Takes away a notice that needs no answer.
    _fading: Option<Timeout>,
}

impl App {
    /// A callback that changes the state.
    fn on<E: 'static>(&self, change: impl Fn(&mut App, E) + Clone + 'static) -> Callback<E> {
        self.link.callback(move |event| {
            let change = change.clone();
            Box::new(move |app: &mut App| {
                change(app, event);
                true
            }) as Message
        })
    }

    /// A callback that changes the view or the settings, and brings the panes up to date.
    fn on_change<E: 'static>(
        &self,
        change: impl Fn(&mut Document, E) + Clone + 'static,
    ) -> Callback<E> {
        self.on(move |app, event| app.change(|document| change(document, event)))
    }

    fn change(&mut self, change: impl FnOnce(&mut Document)) {
        let (settings, focus) = (
            self.document.settings.clone(),
            self.document.view.focus.clone(),
        );
        change(&mut self.document);
        if self.document.settings != settings {
            self.jobs.outdate();
        }
        if self.document.settings != settings || self.document.view.focus != focus {
            self.show();
        }
        self.changed();
    }

    fn edit(&mut self, text: String) {
        self.source = Rc::new(Source::Text(text.clone()));
        (self.document.text, self.document.edited) = (text, true);
        (self.selection, self.node) = Default::default();
        self.jobs.outdate();
        self.show_edit();
        self.changed();
    }

    fn changed(&mut self) {
        share::forget_fragment();
        let save = self.on(|app, ()| app.save());
        self.saving = Some(Timeout::new(SAVE_DELAY, move || save.emit(())));
    }

    fn save(&mut self) {
        let due = self.saving.take().is_some() && matches!(*self.source, Source::Text(_));
        if due && !self.document.save() && self.document.edited {
            self.tell(
                "The browser has no room for this program, so a reload would lose it. Share can save it as a file.",
            );
        }
    }

    fn tell(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice {
            text: text.into(),
            undo: None,
            _fading: None,
        });
    }

    fn mention(&mut self, text: String) {
        let fade = self.on(|app, ()| app.notice = None);
        self.notice = Some(Notice {
            text,
            undo: None,
            _fading: Some(Timeout::new(MENTION, move || fade.emit(()))),
        });
    }

    fn ask(
        &self,
        client: &Client,
        request: Request,
        on_reply: impl Fn(&mut App, Reply) + Clone + 'static,
    ) {
        let on_reply = self.on(move |app, reply| {
            if let Reply::Died(reason) = &reply {
                app.tell(format!(
                    "The compiler stopped ({reason}). It restarts at your next change, and your text is kept."
                ));
            }
            on_reply(app, reply);
        });
        client.ask(&self.source, &self.document, request, on_reply);
    }

    fn notice(&self) -> Html {
        let notice = self.notice.as_ref().map(|notice| {
            let restore = self.on(|app, _| {
                app.notice
                    .take()
                    .and_then(|notice| notice.undo)
                    .into_iter()
                    .for_each(|work| app.open(work))
            });
            html! {
                <div class="notice">
                    <p>{&notice.text}</p>
                    if notice.undo.is_some() {
                        <button onclick={restore}>{"Back to my work"}</button>
                    }
                    {controls::icon_button("Dismiss", "×", self.on(|app, _| app.notice = None))}
                </div>
            }
        });
        html! { <div role="status" class="notices">{for notice}</div> }
    }
}

impl Component for App {
    type Message = Message;
    type Properties = ();

    fn create(context: &Context<App>) -> App {
        let first_example = || Document {
            text: examples::EXAMPLES[0].1.to_owned(),
            ..Document::default()
        };
        let document = Document::saved().unwrap_or_else(first_example);
        let mut app = App {
            link: context.link().clone(),
            source: Rc::new(Source::Text(document.text.clone())),
            document,
            inputs: None,
            earlier: Document::earlier().iter().map(Document::title).collect(),
            compiler: Client::default(),
            showing: Default::default(),
            jobs: Default::default(),
            outline: Outline::default(),
            tree: Rc::default(),
            selection: Default::default(),
            node: None,
            found: None,
            front: Pane::Source,
            notice: None,
            sharing: Default::default(),
            hosts: Default::default(),
            widgets: None,
            saving: None,
            _listeners: Vec::new(),
        };
        let (save, follow, run) = (
            app.on(|app, ()| app.save()),
            app.on(|app, ()| app.follow_link()),
            app.on(|app, ()| app.run()),
        );
        let save = move |_: &Event| save.emit(());
        app._listeners = vec![
            // Neither comes in time in every browser.
            EventListener::new(&window(), "pagehide", save.clone()),
            EventListener::new(&window(), "beforeunload", save),
            EventListener::new(&window(), "hashchange", move |_| follow.emit(())),
            EventListener::new(&window(), "keydown", move |event| {
                let key = event.dyn_ref::<KeyboardEvent>();
                if key.is_some_and(|key| key.key() == "Enter" && (key.ctrl_key() || key.meta_key()))
                {
                    run.emit(());
                }
            }),
        ];
        app
    }

    fn update(&mut self, _: &Context<App>, message: Message) -> bool {
        message(self)
    }

    fn view(&self, _: &Context<App>) -> Html {
        html! {
            <>
                {self.toolbar()}
                {self.notice()}
                <main aria-busy={self.showing.is_busy().to_string()}>
                    {self.panes()}
                    {self.passes()}
                    {self.dock()}
                </main>
                {self.share_dialog()}
            </>
        }
    }

    fn rendered(&mut self, _: &Context<App>, first: bool) {
        if first {
            self.on(|app, ()| app.mount()).emit(());
        }
    }
}

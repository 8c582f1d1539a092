//! The page's end of a worker: it starts one when needed, makes one call at a time, and can kill it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use gloo::events::{EventListener, EventListenerOptions};
use gloo::timers::callback::Timeout;
use tirlab::view::Settings;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{ErrorEvent, MessageEvent, Worker};
use yew::Callback;

use super::glue;
use super::message::Sender;
use super::notice::Notice;
use super::work::Work;
use crate::protocol::{Call, Reply, Request, Source, to_js};

/// The two programs that a worker can run. Each is a file of the site.
pub(super) const VIEWER: &str = "viewer";
pub(super) const RUNNER: &str = "runner";

/// How long a stale compile may keep a newer one waiting, in milliseconds: about what a fresh worker needs to warm up.
const PATIENCE: u32 = 1_500;

#[derive(Clone)]
pub(super) struct Client {
    program: &'static str,
    sender: Sender,
    state: Rc<RefCell<State>>,
}

#[derive(Default)]
struct State {
    running: Option<Running>,
    current: Option<Pending>,
    waiting: VecDeque<Pending>,
    watchdog: Option<Timeout>,
}

struct Pending {
    source: Rc<Source>,
    settings: Settings,
    stage: Option<String>,
    request: Request,
    on_reply: Callback<Reply>,
}

impl Pending {
    fn is_show(&self) -> bool {
        matches!(self.request, Request::Show { .. })
    }

    /// Whether it shows a program that `newer` has replaced.
    fn is_overtaken_by(&self, newer: &Pending) -> bool {
        let is_same = Rc::ptr_eq(&self.source, &newer.source) && self.settings == newer.settings;
        self.is_show() && !is_same
    }
}

struct Running {
    worker: Worker,
    is_ready: bool,
    /// What it was last sent.
    source: Option<Rc<Source>>,
    _listeners: [EventListener; 2],
}

impl Drop for Running {
    fn drop(&mut self) {
        self.worker.terminate();
    }
}

impl Client {
    /// Nothing is fetched until the first request.
    pub(super) fn new(program: &'static str, sender: &Sender) -> Client {
        Client {
            program,
            sender: sender.clone(),
            state: Rc::default(),
        }
    }

    /// A request to show replaces any such request that has not started.
    pub(super) fn ask(&self, work: &Work, request: Request, on_reply: Callback<Reply>) {
        let call = Pending {
            source: work.source.clone(),
            settings: work.document.settings.clone(),
            stage: work.document.view.focus.stage.clone(),
            request,
            on_reply,
        };
        let mut state = self.state.borrow_mut();
        if call.is_show() {
            state.waiting.retain(|waiting| !waiting.is_show());
            let current = state.current.as_ref();
            if state.watchdog.is_none() && current.is_some_and(|old| old.is_overtaken_by(&call)) {
                let client = self.clone();
                state.watchdog = Some(Timeout::new(PATIENCE, move || client.restart()));
            }
        }
        state.waiting.push_back(call);
        drop(state);
        self.advance();
    }

    /// Kills the worker, and drops what was waiting for it.
    pub(super) fn cancel(&self) {
        *self.state.borrow_mut() = State::default();
    }

    /// Kills the worker. What it was doing gets no reply.
    fn restart(&self) {
        let waiting = self.state.take().waiting;
        self.state.borrow_mut().waiting = waiting;
        self.advance();
    }

    fn advance(&self) {
        if let Err(error) = self.send_next() {
            self.receive(Reply::Died(js_sys::Error::from(error).message().into()));
        }
    }

    fn send_next(&self) -> Result<(), JsValue> {
        let state = &mut *self.state.borrow_mut();
        if state.current.is_some() || state.waiting.is_empty() {
            return Ok(());
        }
        let Some(running) = &mut state.running else {
            state.running = Some(self.start()?);
            return Ok(());
        };
        if running.is_ready
            && let Some(next) = state.waiting.pop_front()
        {
            let known = running.source.replace(next.source.clone());
            let is_known = known.is_some_and(|known| Rc::ptr_eq(&known, &next.source));
            let call = to_js(&Call {
                source: (!is_known).then_some(&*next.source),
                settings: next.settings.clone(),
                stage: next.stage.clone(),
                request: next.request.clone(),
            });
            state.current = Some(next);
            running.worker.post_message(&call)?;
        }
        Ok(())
    }

    fn start(&self) -> Result<Running, JsValue> {
        let worker = glue::start_worker(self.program)?;
        let client = self.clone();
        let on_message = EventListener::new(&worker, "message", move |event| {
            let data = event.unchecked_ref::<MessageEvent>().data();
            let foreign = |_| Reply::Died("it is of another version; reload the page".into());
            client.receive(serde_wasm_bindgen::from_value(data).unwrap_or_else(foreign));
        });
        let (client, options) = (self.clone(), EventListenerOptions::enable_prevent_default());
        let on_error = EventListener::new_with_options(&worker, "error", options, move |event| {
            event.prevent_default();
            let reason = event.dyn_ref::<ErrorEvent>().map(ErrorEvent::message);
            let reason = reason.unwrap_or_else(|| "it could not be loaded".into());
            client.receive(Reply::Died(reason));
        });
        Ok(Running {
            worker,
            is_ready: false,
            source: None,
            _listeners: [on_message, on_error],
        })
    }

    fn receive(&self, reply: Reply) {
        let listener = self.state.borrow_mut().listener_of(&reply);
        self.advance();
        if let Reply::Died(reason) = &reply {
            self.sender.send(Notice::new(format!(
                "The compiler stopped ({reason}). It restarts at your next change, and your text is kept."
            )));
        }
        if let Some(listener) = listener {
            listener.emit(reply);
        }
    }
}

impl State {
    /// Notes that `reply` has come, and gives who waits for it.
    fn listener_of(&mut self, reply: &Reply) -> Option<Callback<Reply>> {
        if let Reply::Ready = reply {
            self.running.as_mut()?.is_ready = true;
            return None;
        }
        if !reply.is_last() {
            return Some(self.current.as_ref()?.on_reply.clone());
        }
        self.watchdog = None;
        let mut answered = self.current.take();
        if let Reply::Died(_) = reply {
            self.running = None;
            // A worker that cannot even load fails one call each time, so the retries come to an end.
            answered = answered.or_else(|| self.waiting.pop_front());
        }
        Some(answered?.on_reply)
    }
}

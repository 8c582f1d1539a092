//! The page's end of a worker: it starts one when needed, sends one letter at a time, and can kill it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use gloo::events::{EventListener, EventListenerOptions};
use gloo::timers::callback::Timeout;
use wasm_bindgen::JsCast;
use web_sys::{ErrorEvent, MessageEvent, Worker};
use yew::Callback;

use super::document::Document;
use crate::protocol::{Letter, Reply, Request, Settings, Source, to_js};

/// How long a stale compile may keep a newer one waiting, in milliseconds. A fresh worker starts cold.
const PATIENCE: u32 = 1_500;

#[derive(Clone, Default)]
pub struct Client(Rc<RefCell<State>>);

#[derive(Default)]
struct State {
    running: Option<Running>,
    current: Option<Job>,
    waiting: VecDeque<Job>,
    watchdog: Option<Timeout>,
}

struct Job {
    source: Rc<Source>,
    settings: Settings,
    stage: Option<String>,
    request: Request,
    on_reply: Callback<Reply>,
}

impl Job {
    fn is_show(&self) -> bool {
        matches!(self.request, Request::Show { .. })
    }
}

struct Running {
    worker: Worker,
    ready: bool,
    source: Option<Rc<Source>>,
    _listeners: [EventListener; 2],
}

impl Drop for Running {
    fn drop(&mut self) {
        self.worker.terminate();
    }
}

impl Client {
    /// A request to show replaces any such request that has not started.
    pub fn ask(
        &self,
        source: &Rc<Source>,
        document: &Document,
        request: Request,
        on_reply: Callback<Reply>,
    ) {
        let (settings, stage) = (&document.settings, document.view.focus.stage.clone());
        let job = Job {
            source: source.clone(),
            settings: settings.clone(),
            stage,
            request,
            on_reply,
        };
        let mut state = self.0.borrow_mut();
        if job.is_show() {
            state.waiting.retain(|waiting| !waiting.is_show());
            let is_stale = |old: &Job| {
                old.is_show() && !(Rc::ptr_eq(&old.source, source) && old.settings == *settings)
            };
            if state.current.as_ref().is_some_and(is_stale) && state.watchdog.is_none() {
                let client = self.clone();
                state.watchdog = Some(Timeout::new(PATIENCE, move || client.stop()));
            }
        }
        state.waiting.push_back(job);
        drop(state);
        self.advance();
    }

    /// Kills the worker. What it was doing gets no reply.
    pub fn stop(&self) {
        let mut state = self.0.borrow_mut();
        (state.running, state.current, state.watchdog) = (None, None, None);
        drop(state);
        self.advance();
    }

    /// Kills the worker, and drops what was waiting for it.
    pub fn cancel(&self) {
        self.0.borrow_mut().waiting.clear();
        self.stop();
    }

    fn advance(&self) {
        if let Err(error) = self.send_next() {
            self.receive(Reply::Died(js_sys::Error::from(error).message().into()));
        }
    }

    fn send_next(&self) -> Result<(), wasm_bindgen::JsValue> {
        let state = &mut *self.0.borrow_mut();
        if state.current.is_some() || state.waiting.is_empty() {
            return Ok(());
        }
        let Some(running) = &mut state.running else {
            state.running = Some(self.start()?);
            return Ok(());
        };
        let Some(job) = state.waiting.pop_front_if(|_| running.ready) else {
            return Ok(());
        };
        let known = running
            .source
            .replace(job.source.clone())
            .is_some_and(|known| Rc::ptr_eq(&known, &job.source));
        let source = (!known).then_some(&*job.source);
        let letter = to_js(&Letter {
            source,
            settings: job.settings.clone(),
            stage: job.stage.clone(),
            request: job.request.clone(),
        });
        state.current = Some(job);
        running.worker.post_message(&letter)
    }

    fn start(&self) -> Result<Running, wasm_bindgen::JsValue> {
        let worker = Worker::new("start-worker.js")?;
        let client = self.clone();
        let on_message = EventListener::new(&worker, "message", move |event| {
            let reply =
                serde_wasm_bindgen::from_value(event.unchecked_ref::<MessageEvent>().data());
            client.receive(reply.unwrap_or_else(|_| {
                Reply::Died("it is of another version; reload the page".into())
            }));
        });
        let (client, options) = (self.clone(), EventListenerOptions::enable_prevent_default());
        let on_error = EventListener::new_with_options(&worker, "error", options, move |event| {
            event.prevent_default();
            let reason = event.dyn_ref::<ErrorEvent>().map(ErrorEvent::message);
            client.receive(Reply::Died(
                reason.unwrap_or_else(|| "it could not be loaded".into()),
            ));
        });
        Ok(Running {
            worker,
            ready: false,
            source: None,
            _listeners: [on_message, on_error],
        })
    }

    fn receive(&self, reply: Reply) {
        let mut state = self.0.borrow_mut();
        let listener = match &reply {
            Reply::Ready => {
                state
                    .running
                    .iter_mut()
                    .for_each(|running| running.ready = true);
                None
            }
            Reply::Died(_) => {
                (state.running, state.watchdog) = (None, None);
                // A worker that cannot even load fails one job each time, so the retries come to an end.
                state
                    .current
                    .take()
                    .or_else(|| state.waiting.pop_front())
                    .map(|job| job.on_reply)
            }
            reply if reply.is_last() => {
                state.watchdog = None;
                state.current.take().map(|job| job.on_reply)
            }
            _ => state.current.as_ref().map(|job| job.on_reply.clone()),
        };
        drop(state);
        self.advance();
        listener
            .into_iter()
            .zip([reply])
            .for_each(|(listener, reply)| listener.emit(reply));
    }
}

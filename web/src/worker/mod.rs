//! A worker: it owns a compiler, and answers the page's calls one at a time.

mod browser;
mod gpu;
mod session;
mod sharing;

use gloo::events::EventListener;
use tirlab::pipeline::Compiler;
use tirlab::source::Result;
use tirlab::target::Registry;
use wasm_bindgen::JsCast;
use web_sys::{DedicatedWorkerGlobalScope, MessageEvent};

use crate::protocol::{Reply, Request, to_js};
use session::Session;

/// Answers a request. What it does not call is left out of the worker's file.
type Serve = fn(&mut Session, Request) -> Result<Reply>;

/// Starts a worker that fills the panes, and has no code generator.
pub fn start_viewer() {
    listen(
        Compiler::of_registry(Registry::without_generators()),
        Session::view,
    );
}

/// Starts a worker with the whole compiler.
pub fn start_runner() {
    listen(Compiler::new(), Session::run);
}

fn listen(compiler: Compiler, serve: Serve) {
    // A panic ends the worker, so its reason has to leave first.
    std::panic::set_hook(Box::new(|panic| {
        post(Reply::Died(format!("a bug in tirlab: {panic}")))
    }));
    let mut session = Session::new(compiler);
    let on_call = move |event: &web_sys::Event| {
        let data = event.unchecked_ref::<MessageEvent>().data();
        post(match serde_wasm_bindgen::from_value(data) {
            Ok(call) => session.answer(call, serve),
            Err(error) => Reply::Died(error.to_string()),
        });
    };
    EventListener::new(&scope(), "message", on_call).forget();
    post(Reply::Ready);
}

fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

fn post(reply: Reply) {
    if let Err(error) = scope().post_message(&to_js(&reply)) {
        wasm_bindgen::throw_val(error);
    }
}

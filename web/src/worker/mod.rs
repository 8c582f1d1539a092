//! The worker: it owns the compiler, and answers the page's letters one at a time.

mod browser;
mod session;

use gloo::events::EventListener;
use wasm_bindgen::JsCast;
use web_sys::{DedicatedWorkerGlobalScope, MessageEvent};

use crate::protocol::Reply;
use session::Session;

pub fn start() {
    // A panic ends the worker, so its reason has to leave first.
    std::panic::set_hook(Box::new(|panic| {
        post(Reply::Died(format!("a bug in tirlab: {panic}")))
    }));
    let mut session = Session::default();
    let on_letter = move |event: &web_sys::Event| {
        let letter = serde_wasm_bindgen::from_value(event.unchecked_ref::<MessageEvent>().data());
        post(letter.map_or_else(
            |error| Reply::Died(error.to_string()),
            |letter| session.answer(letter, &post),
        ));
    };
    EventListener::new(&scope(), "message", on_letter).forget();
    post(Reply::Ready);
}

fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

fn post(reply: Reply) {
    if let Err(error) = scope().post_message(&crate::protocol::to_js(&reply)) {
        wasm_bindgen::throw_val(error);
    }
}

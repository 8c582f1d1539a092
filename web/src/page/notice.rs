//! The one message that floats over the page.

use gloo::timers::callback::Timeout;
use tirlab::view::Problem;

use super::message::{Message, Sender};

/// How long a passing notice stays, in milliseconds: time to read a line twice.
const PASSING: u32 = 3_000;

pub(super) struct Notice {
    pub(super) text: String,
    /// Whether it has a button that brings back the work that was just replaced.
    pub(super) offers_way_back: bool,
    _fading: Option<Timeout>,
}

impl Notice {
    /// Stays until it is dismissed.
    pub(super) fn new(text: impl Into<String>) -> Notice {
        Notice {
            text: text.into(),
            offers_way_back: false,
            _fading: None,
        }
    }

    /// Goes by itself.
    pub(super) fn passing(text: impl Into<String>, sender: &Sender) -> Notice {
        let sender = sender.clone();
        Notice {
            _fading: Some(Timeout::new(PASSING, move || sender.send(Message::Dismiss))),
            ..Notice::new(text)
        }
    }

    /// Says what could not be done, and why.
    pub(super) fn failure(what: &str, problem: &Problem) -> Notice {
        let reasons = [std::slice::from_ref(&problem.message), &problem.help].concat();
        Notice::new(format!("{what}: {}.", reasons.join("; ")))
    }
}

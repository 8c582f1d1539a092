//! Putting off the signals that end a process, while it has temporary files to remove.

#[cfg(unix)]
use std::sync::atomic::{AtomicI32, Ordering};

#[cfg(unix)]
const ENDING: [libc::c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGXFSZ];

/// The signal that came while they were held, or zero.
#[cfg(unix)]
static PENDING: AtomicI32 = AtomicI32::new(0);

/// When this is dropped, each signal gets its handler back, and one that came meanwhile is raised again.
pub(super) struct Held {
    #[cfg(unix)]
    handlers: [libc::sighandler_t; ENDING.len()],
}

/// Holds back an interruption. A write past the limit on a file's size then fails as any other does.
pub(super) fn hold() -> Held {
    Held {
        // SAFETY: the handler only stores to an atomic, which is allowed in one.
        #[cfg(unix)]
        handlers: ENDING
            .map(|signal| unsafe { libc::signal(signal, note as *const () as libc::sighandler_t) }),
    }
}

#[cfg(unix)]
extern "C" fn note(signal: libc::c_int) {
    if signal != libc::SIGXFSZ {
        PENDING.store(signal, Ordering::SeqCst);
    }
}

#[cfg(unix)]
impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: each handler was that signal's own, and raising a signal has no precondition.
        unsafe {
            for (signal, handler) in ENDING.into_iter().zip(self.handlers) {
                libc::signal(signal, handler);
            }
            if let signal @ 1.. = PENDING.swap(0, Ordering::SeqCst) {
                libc::raise(signal);
            }
        }
    }
}

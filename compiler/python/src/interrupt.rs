//! Running work without the GIL, so that Ctrl-C stops it and a panic becomes an exception.
//!
//! Python only notes a signal, and acts on it between bytecodes. So while the main thread is in here, a handler in
//! front of Python's also sets the flag that the compiler and generated code watch.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use pyo3::prelude::*;
use tirlab::source::{Cancellation, Diagnostic, Span};

use crate::error::{Failure, Outcome};

static INTERRUPTED: LazyLock<Cancellation> = LazyLock::new(Cancellation::new);

/// The handler that [`on_interrupt`] stands in front of.
static PYTHONS_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// Runs `work`, which must have no effects: it starts again if Python's handler lets the program go on.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl Fn(&Cancellation) -> Outcome<T> + Sync,
) -> PyResult<T> {
    if !is_main_thread(py)? {
        return Ok(py.detach(|| without_panic(|| work(&Cancellation::new())))?);
    }
    loop {
        INTERRUPTED.reset();
        let watch = Watch::start();
        // A signal that came before the watch began has not set the flag.
        py.check_signals()?;
        let outcome = py.detach(|| without_panic(|| work(&INTERRUPTED)));
        drop(watch);
        py.check_signals()?;
        match outcome {
            Err(failure) if failure.is_cancellation() => continue,
            outcome => return Ok(outcome?),
        }
    }
}

fn without_panic<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let error = Diagnostic::bug(Span::NONE, "tirlab panicked, as standard error shows");
        Err(Failure::from(error))
    })
}

fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    thread_local!(static IS_MAIN: OnceCell<bool> = const { OnceCell::new() });
    if let Some(known) = IS_MAIN.with(|cell| cell.get().copied()) {
        return Ok(known);
    }
    let threading = py.import("threading")?;
    let is_main = threading
        .call_method0("current_thread")?
        .is(threading.call_method0("main_thread")?);
    Ok(IS_MAIN.with(|cell| *cell.get_or_init(|| is_main)))
}

/// Holds the action that was replaced, and puts it back when it is dropped.
struct Watch(libc::sigaction);

impl Watch {
    /// `None` if no plain handler is set, as when the signal is ignored, or if an outer call is already watching.
    fn start() -> Option<Watch> {
        let ours = on_interrupt as *const () as libc::sighandler_t;
        // SAFETY: all zeros is a valid `sigaction`, and with no new action this call only reads.
        let current = unsafe {
            let mut current = std::mem::zeroed();
            libc::sigaction(libc::SIGINT, std::ptr::null(), &mut current);
            current
        };
        let is_plain = current.sa_flags & libc::SA_SIGINFO == 0;
        if !is_plain || [libc::SIG_DFL, libc::SIG_IGN, ours].contains(&current.sa_sigaction) {
            return None;
        }
        PYTHONS_HANDLER.store(current.sa_sigaction, Ordering::SeqCst);
        let mut action = current;
        action.sa_sigaction = ours;
        // SAFETY: the handler stores to an atomic that already exists, and then does what the old one did.
        unsafe { libc::sigaction(libc::SIGINT, &action, std::ptr::null_mut()) };
        Some(Watch(current))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // SAFETY: this was the signal's action before.
        unsafe { libc::sigaction(libc::SIGINT, &self.0, std::ptr::null_mut()) };
    }
}

extern "C" fn on_interrupt(signal: libc::c_int) {
    INTERRUPTED.cancel();
    let address = PYTHONS_HANDLER.load(Ordering::SeqCst);
    // SAFETY: `Watch::start` stored a handler of this type before it installed this one.
    let pythons = unsafe { std::mem::transmute::<usize, extern "C" fn(libc::c_int)>(address) };
    pythons(signal);
}

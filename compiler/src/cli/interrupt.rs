//! Ctrl-C, for searches that keep their best result when they are stopped.

use std::sync::atomic::{AtomicBool, Ordering};

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// What a shell reports for a command that SIGINT ended.
const EXIT_INTERRUPTED: i32 = 130;

/// From now on the first Ctrl-C only sets a flag. A second one ends the process.
pub(super) fn catch() {
    // Without a handler Ctrl-C still ends the process, and output files are replaced in one step.
    let _ = ctrlc::set_handler(|| {
        if HAS_COME.swap(true, Ordering::Relaxed) {
            std::process::exit(EXIT_INTERRUPTED);
        }
    });
}

pub(super) fn has_come() -> bool {
    HAS_COME.load(Ordering::Relaxed)
}

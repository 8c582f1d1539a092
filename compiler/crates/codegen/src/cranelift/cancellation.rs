//! Where generated code looks whether its call was cancelled: often enough to stop soon, and never in a hot loop.

use crate::lir::{Inst, InstKind, Reg};
use crate::wide::Summary;

/// About a second of the simplest iterations. A loop of symbolic length is taken to walk a buffer, and so to be shorter.
const LONG_RUN: u64 = 1 << 30;

/// Whether a counted loop is known to be too long to go without looking.
pub(super) fn is_long(summary: &Summary, nest: &Inst) -> bool {
    known_iterations(summary, nest) >= LONG_RUN
}

/// Whether each iteration of a counted loop should look. An innermost loop leaves that to the one around it.
pub(super) fn looks_in_each_iteration(summary: &Summary, nest: &Inst) -> bool {
    holds_loop(nest) || is_long(summary, nest)
}

fn holds_loop(inst: &Inst) -> bool {
    let mut inside = inst.bodies().flatten();
    inside.any(|inner| matches!(inner.kind, InstKind::For { .. }) || holds_loop(inner))
}

/// How often the deepest loop's body runs, with 1 for each length that is not a constant.
fn known_iterations(summary: &Summary, inst: &Inst) -> u64 {
    let inside = inst.bodies().flatten();
    let deepest = inside.map(|inner| known_iterations(summary, inner)).max();
    let own = match inst.kind {
        InstKind::For { start, end, .. } => length(summary, start, end).unwrap_or(1),
        _ => 1,
    };
    own.saturating_mul(deepest.unwrap_or(1))
}

fn length(summary: &Summary, start: Reg, end: Reg) -> Option<u64> {
    let (start, end) = (summary.constant(start)?, summary.constant(end)?);
    u64::try_from(end.cast_signed().checked_sub(start.cast_signed())?).ok()
}

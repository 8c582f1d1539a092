//! A snippet may stop at a schedule, a tensor, an expression or a model. If it makes no program, the last of those is offered.

use super::history::{history, in_place_of};
use crate::script::{Operand, Parser};

/// The method that offers such a value as a program.
const METHOD: &str = "__program__";

#[derive(Default)]
struct Last(Option<Operand>);

/// Notes a value that has the method `__program__`.
pub(in crate::script) fn note_unfinished(parser: &mut Parser<'_>, value: Operand) {
    if parser.heap.doubts.is_empty() {
        parser.state::<Last>().0 = Some(value);
    }
}

pub(super) fn offer(parser: &mut Parser<'_>) {
    let Some(last) = parser.state::<Last>().0.take() else {
        return;
    };
    // A statement that was skipped may have gone on from a value, but it would have spoiled a schedule.
    let is_last = parser.skipped.is_empty() || last.value.cell().is_some();
    if is_last
        && history(parser).roots.is_empty()
        && let Some(Err(cause)) = parser.ask(&last, METHOD)
    {
        // This offers the reason as the program.
        drop(in_place_of(parser, &last, cause));
    }
}

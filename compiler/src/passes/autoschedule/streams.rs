//! Asks for the parameters that a nest goes through to be fetched while it computes.

use super::loops::{Piece, bytes};
use super::{Plan, Scheduler};
use crate::ir::Attr;
use crate::ir::tir::{Buffer, Loop};
use crate::source::Result;

/// A loop's annotation, which lists three numbers for each [`Stream`].
const KEY: &str = "tirlab.prefetch";
/// A smaller parameter is likely to be in the second-level cache already.
const SMALLEST_STREAM: i64 = 256 << 10;
/// More hints in one iteration would wait for each other.
const MAX_LINES: i32 = 8;
const MAX_DISTANCE: i32 = 1 << 24;

/// A parameter that the loops around the annotated one, and that one, go through once and in order.
#[derive(Clone, Copy)]
pub(crate) struct Stream {
    pub(crate) param: usize,
    /// How many bytes ahead of their use its data are fetched.
    pub(crate) distance: i32,
    /// The cache lines that are fetched in each iteration.
    pub(crate) lines: i32,
}

impl Stream {
    pub(crate) const LINE_BYTES: i32 = 64;

    /// What the annotation of `found` asks for. It is only a hint, so numbers out of range are clamped.
    pub(crate) fn of(found: &Loop) -> Vec<Stream> {
        let numbers = found.annotations.get(KEY).and_then(Attr::as_ints).unwrap_or_default();
        let stream = |[param, distance, lines]: &[i64; 3]| {
            Some(Stream {
                param: usize::try_from(*param).ok()?,
                distance: (*distance).clamp(0, MAX_DISTANCE.into()) as i32,
                lines: (*lines).clamp(0, MAX_LINES.into()) as i32,
            })
        };
        numbers.as_chunks().0.iter().filter_map(stream).collect()
    }
}

/// A [`Stream`] that a nest would like, if the buffer is a large parameter.
pub(super) struct Wish<'a> {
    pub(super) buffer: &'a Buffer,
    pub(super) distance: i64,
    /// The bytes of it that one iteration stands for.
    pub(super) each_step: i64,
}

impl Scheduler {
    /// Annotates `inner` with those of `wishes` that are large parameters.
    pub(super) fn prefetch(&mut self, plan: &Plan, inner: Piece, wishes: &[Wish]) -> Result<()> {
        let triple = |Wish { buffer, distance, each_step }: &Wish| {
            let param = self.sch.func().params.iter().position(|param| param.as_buffer() == Some(*buffer))?;
            let lines = (each_step - 1).max(0) / i64::from(Stream::LINE_BYTES) + 1;
            let is_worthwhile = plan.params.contains(*buffer) && bytes(buffer) >= SMALLEST_STREAM;
            (is_worthwhile && lines <= MAX_LINES.into()).then_some([param as i64, *distance, lines])
        };
        let numbers: Vec<i64> = wishes.iter().filter_map(triple).flatten().collect();
        if numbers.is_empty() || !self.machine.prefetches() || !self.choices.prefetches || inner.is_unit() {
            return Ok(());
        }
        self.sch.annotate(inner.handle, KEY, Attr::ints(numbers))
    }
}

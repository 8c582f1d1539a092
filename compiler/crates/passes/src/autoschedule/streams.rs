//! Asks for the parameters that a nest goes through to be fetched while it computes.

use super::Scheduler;
use super::loops::Piece;
use crate::fuse::likely_bytes;
use tirlab_ir::Attr;
use tirlab_ir::tir::{Buffer, Stream};
use tirlab_source::Result;

/// A smaller parameter is likely to be in the second-level cache already.
const SMALLEST_STREAM: i64 = 256 << 10;

/// A [`Stream`] that a nest would like, if the buffer is a large parameter.
pub(super) struct Wish<'a> {
    pub(super) buffer: &'a Buffer,
    pub(super) distance: i64,
    /// The bytes of it that one iteration stands for.
    pub(super) each_step: i64,
}

impl Scheduler {
    /// Annotates `inner` with those of `wishes` that are large parameters.
    pub(super) fn prefetch(&mut self, inner: Piece, wishes: &[Wish]) -> Result<()> {
        let triple = |Wish {
                          buffer,
                          distance,
                          each_step,
                      }: &Wish| {
            let param = self
                .sch
                .func()
                .params
                .iter()
                .position(|param| param.as_buffer() == Some(*buffer))?;
            let lines = (each_step - 1).max(0) / i64::from(Stream::LINE_BYTES) + 1;
            let is_worthwhile = likely_bytes(buffer) >= SMALLEST_STREAM;
            (is_worthwhile && lines <= Stream::MAX_LINES.into()).then_some([
                param as i64,
                *distance,
                lines,
            ])
        };
        let numbers: Vec<i64> = wishes.iter().filter_map(triple).flatten().collect();
        if numbers.is_empty()
            || !self.machine.is_wide()
            || !self.choices.prefetches
            || inner.is_unit()
        {
            return Ok(());
        }
        self.sch
            .annotate(inner.handle, Stream::KEY, Attr::ints(numbers))
    }
}

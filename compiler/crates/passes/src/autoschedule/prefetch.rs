//! Asks for the parameters that a nest goes through to be fetched while it computes.

use tirlab_ir::Attr;
use tirlab_ir::tir::{Buffer, Stream};
use tirlab_source::Result;

use super::loops::SizedLoop;
use super::scheduler::Scheduler;
use crate::fuse::likely_bytes;

/// A parameter under this fraction of the second-level cache is likely to be there already.
const CACHED_FRACTION: i64 = 4;

/// A buffer that a loop should fetch ahead of its use.
pub(super) struct Prefetch<'a> {
    pub(super) buffer: &'a Buffer,
    /// How far ahead, in bytes.
    pub(super) distance: i64,
    /// How much to fetch in each iteration.
    pub(super) bytes_per_step: i64,
}

impl Scheduler {
    /// Annotates `inner` with those of `prefetches` whose buffers are large parameters.
    pub(super) fn prefetch(&mut self, inner: SizedLoop, prefetches: &[Prefetch]) -> Result<()> {
        let encoded = prefetches.iter().filter_map(|each| self.encoded(each));
        let numbers: Vec<i64> = encoded.flatten().collect();
        if numbers.is_empty() || !self.choices.prefetches || inner.is_unit() {
            return Ok(());
        }
        self.sch
            .annotate(inner.handle, Stream::KEY, Attr::ints(numbers))
    }

    /// The three numbers of a [`Stream`]: the parameter's position, the distance, and the lines for each iteration.
    fn encoded(&self, prefetch: &Prefetch) -> Option<[i64; 3]> {
        let mut params = self.sch.func().params.iter();
        let param = params.position(|param| param.as_buffer() == Some(prefetch.buffer))?;
        let lines = (prefetch.bytes_per_step - 1).max(0) / i64::from(Stream::LINE_BYTES) + 1;
        let cached = self.machine.caches.level2_bytes / CACHED_FRACTION;
        if likely_bytes(prefetch.buffer) < cached || lines > Stream::MAX_LINES.into() {
            return None;
        }
        Some([param as i64, prefetch.distance, lines])
    }
}

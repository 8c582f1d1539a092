//! The annotation by which a loop asks for parameters to be prefetched.

use super::Loop;
use crate::Attr;

const MAX_DISTANCE: i32 = 1 << 24;

/// A parameter that the loops around the annotated one, and that one, go through once and in order.
#[derive(Clone, Copy)]
pub struct Stream {
    /// The position of the kernel's parameter that is read.
    pub param: usize,
    /// How many bytes ahead of their use its data are fetched.
    pub distance: i32,
    /// The cache lines that are fetched in each iteration.
    pub lines: i32,
}

impl Stream {
    /// It lists three numbers for each stream.
    pub const KEY: &str = "tirlab.prefetch";
    /// More hints in one iteration would wait for each other.
    pub const MAX_LINES: i32 = 8;
    /// A cache line.
    pub const LINE_BYTES: i32 = 64;

    /// What the annotation of `found` asks for. It is only a hint, so numbers out of range are clamped.
    pub fn of(found: &Loop) -> Vec<Stream> {
        let numbers = found
            .annotations
            .get(Stream::KEY)
            .and_then(Attr::as_ints)
            .unwrap_or_default();
        let stream = |[param, distance, lines]: &[i64; 3]| {
            Some(Stream {
                param: usize::try_from(*param).ok()?,
                distance: (*distance).clamp(0, MAX_DISTANCE.into()) as i32,
                lines: (*lines).clamp(0, Stream::MAX_LINES.into()) as i32,
            })
        };
        numbers.as_chunks().0.iter().filter_map(stream).collect()
    }
}

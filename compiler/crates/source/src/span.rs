use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A range of bytes in the text as the user gave it, wrappers included.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Span {
    /// The offset of its first byte.
    pub start: u32,
    /// The offset after its last byte.
    pub end: u32,
}

impl Span {
    /// The span of something that no text stands for.
    pub const NONE: Span = Span { start: 0, end: 0 };

    /// Offsets fit in 32 bits because of [`limits::TEXT_BYTES`](super::limits::TEXT_BYTES).
    pub fn new(range: Range<usize>) -> Span {
        Span {
            start: range.start as u32,
            end: range.end as u32,
        }
    }

    /// Whether it is [`Span::NONE`].
    pub fn is_none(self) -> bool {
        self == Span::NONE
    }

    /// The bytes that it covers.
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// This span, or `fallback` if it has no place in the text.
    pub fn or(self, fallback: Span) -> Span {
        if self.is_none() { fallback } else { self }
    }

    /// The smallest span that covers both.
    pub fn join(self, other: Span) -> Span {
        if self.is_none() || other.is_none() {
            return self.or(other);
        }
        Span {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }

    /// Whether `other` is a place inside it.
    pub fn contains(self, other: Span) -> bool {
        !other.is_none() && self.start <= other.start && other.end <= self.end
    }
}

//! The front passes.

pub(crate) const PASSES: &[super::Pass] = &[];

//! The layout passes.

pub(crate) const PASSES: &[super::Pass] = &[];

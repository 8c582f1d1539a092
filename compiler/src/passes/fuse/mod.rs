//! The fuse passes.

pub(crate) const PASSES: &[super::Pass] = &[];

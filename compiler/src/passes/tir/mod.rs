//! The tir passes.

pub(crate) const PASSES: &[super::Pass] = &[];

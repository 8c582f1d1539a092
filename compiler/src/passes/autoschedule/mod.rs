//! The autoschedule passes.

pub(crate) const PASSES: &[super::Pass] = &[];

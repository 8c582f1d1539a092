//! `s_tir.transform` and `tirx.transform`.

use crate::Pass;

pub const PASSES: &[Pass] = &[];

//! TVM's passes, under their qualified names. They are for learning and for following a script: tirlab's own
//! pipeline uses none of them.

pub mod relax;
pub mod tir;

use crate::Pass;

/// Every pass of TVM that tirlab has.
pub fn passes<'a>() -> impl Iterator<Item = &'a Pass> + Clone {
    relax::PASSES.iter().chain(tir::PASSES)
}

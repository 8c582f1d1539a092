//! The Relay dialect: its inference rule, and its operators as expansions into Relax's.
//!
//! An expansion gives an operator both its type and its meaning, so no shape rule is written twice.

mod coverage;
mod dynamic;
mod image;
mod neural;
mod operator;
mod pool;
mod quantized;
mod rule;
mod shapes;
mod site;
mod solver;
mod spatial;
mod tensor;
mod unify;

pub use image::classic_rounding;
pub use operator::{expand, operand_count, unknown};
pub use rule::RelayRule;
pub use solver::with_new_sizes;
pub use tensor::round_ties_away;

//! The Relay dialect: its inference rule, and its operators as expansions into Relax's.
//!
//! An expansion gives an operator both its type and its meaning, so no shape rule is written twice.

mod coverage;
mod neural;
mod operator;
mod quantized;
mod rule;
mod shapes;
mod site;
mod solver;
mod tensor;
mod unify;

pub use operator::{expand, operand_count, unknown};
pub use rule::RelayRule;
pub use solver::with_new_sizes;

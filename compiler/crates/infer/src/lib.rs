//! Type inference: a driver that knows no operator, and one rule for each dialect.
//!
//! `apply(&rule).to(&mut module)` leaves its results as [annotations](tirlab_ir::graph::Annotations).

#![warn(missing_docs)]

mod driver;
pub mod relation;
mod rule;

pub use driver::{Application, apply};
pub use rule::function_type;
pub use rule::{Answer, MultiDialectRule, Node, Rule, dialect_of};

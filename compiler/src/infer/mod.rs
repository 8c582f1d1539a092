//! Type inference: a driver that knows no operator, and one rule for each dialect.
//!
//! `apply(&rule).to(&mut module)` leaves its results as [annotations](crate::ir::graph::Annotations).

mod driver;
pub(crate) mod relation;
mod rule;

pub use driver::{Application, apply};
pub(crate) use rule::function_type;
pub use rule::{Answer, MultiDialectRule, Node, Rule, dialect_of};

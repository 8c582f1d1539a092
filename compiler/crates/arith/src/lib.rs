//! Integer reasoning: simplifying, proving, bounding, and the regions that statements touch.
//!
//! Integers wrap, and every rewrite keeps that: one that needs true integers is made only where bounds
//! show that nothing overflows. The one exception is symbolic sizes, meaning variables that were never
//! bound, or only assumed nonnegative. As in TVM, arithmetic on them is taken not to overflow, and a
//! division by one may be dropped when its value is not needed. So memory safety must not rest on it.

mod analyzer;
mod cover;
mod divide;
mod interval;
mod logic;
mod normalize;
mod poly;
mod prove;
mod regions;
mod simplify;
#[cfg(test)]
mod tests;

pub use analyzer::Analyzer;
pub(crate) use interval::Interval;
pub use logic::conjuncts;
pub use regions::{Access, Accesses};

use tirlab_ir::tir::Expr;

/// Simplifies with no knowledge of any variable.
pub fn simplify(expr: &Expr) -> Expr {
    Analyzer::new().simplify(expr)
}

/// Whether the two are equal for every value of their variables. `false` means "not proved".
pub fn equal(a: &Expr, b: &Expr) -> bool {
    Analyzer::new().can_prove_equal(a, b)
}

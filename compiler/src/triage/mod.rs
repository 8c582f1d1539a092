//! Finding the pass that broke a program, and shrinking the report.

mod bug_report;
mod compare;
mod dump;
mod own_passes;
mod reduce;
mod verdict;

pub(crate) use bug_report::bug_report;
pub(crate) use compare::first_difference;
pub(crate) use dump::Dump;
pub(crate) use own_passes::GENERATED_CODE;
pub use own_passes::check_passes;
pub(crate) use reduce::{Candidate, Goal, Progress, reduce};
pub use verdict::{Checked, Fault, Outcome, Verdicts};

//! Finding the pass that broke a program, comparing two programs, and shrinking the report.
//!
//! A [`Checker`] runs the stages of a [`Dump`] from TVM or of tirlab's own compilation, and gives [`Verdicts`].
//! [`reduce`] shrinks a program for as long as a judge, any closure, still holds for it.

mod baseline;
mod bug_report;
mod checker;
mod compare;
mod dump;
mod dumped_passes;
mod execute;
mod finding;
mod gpu_stages;
mod kernels;
mod library;
mod locate;
mod opened;
mod own_passes;
mod poison;
mod programs;
mod reduce;
mod replay;
mod reproducer;
mod search;
mod text;
mod trials;
mod values;
mod verdict;

pub use checker::{BuiltModule, Checker};
pub use compare::{Difference, Probe, first_difference, first_difference_beyond_rounding};
pub use dump::{Dump, DumpedStage};
pub use dumped_passes::BUILT_MODULE;
pub use execute::CodeRunner;
pub use finding::Finding;
pub use opened::Opened;
pub use own_passes::{GENERATED_CODE, check_passes};
pub use programs::{Agreement, Comparison, check_expected};
pub use reduce::{Candidate, Goal, Progress, reduce};
pub use verdict::{Checked, Conclusion, Fault, Outcome, Verdicts};

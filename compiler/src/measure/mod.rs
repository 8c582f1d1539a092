//! Timing compiled programs, and searching for faster schedules by timing them.

mod timing;
mod tuning;

pub use crate::runtime::native::{KernelProfile, Peaks};
pub use timing::{Profile, best_time, profile};
pub use tuning::{Progress, Tuned, Tuner};

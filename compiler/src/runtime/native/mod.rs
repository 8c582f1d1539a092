//! Running machine code and compiled C in this process: an allocator, threads and profiles.

mod arena;
mod context;
mod executable;
mod peaks;
mod pool;
mod profile;

pub(crate) use executable::Executable;
pub use peaks::Peaks;
pub(crate) use peaks::measure_peaks;
pub(crate) use pool::{SystemHost, ThreadPool};
pub use profile::KernelProfile;

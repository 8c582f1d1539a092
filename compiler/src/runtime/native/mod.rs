//! Running machine code and compiled C in this process: an allocator, threads and profiles.

mod arena;
mod context;
mod executable;
mod peaks;
mod pool;
mod profile;

pub(crate) use executable::Executable;
pub(crate) use peaks::measure_peaks;
pub(crate) use pool::ThreadPool;
pub(crate) use profile::KernelProfile;

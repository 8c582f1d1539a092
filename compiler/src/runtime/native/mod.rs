//! Running x86 code in this process: executable memory, an allocator, threads and profiles.

mod arena;
mod context;
mod executable;
mod peaks;
mod pool;
mod profile;

pub(crate) use executable::{Executable, detected_options};
pub use peaks::{Peaks, measure_peaks};
pub use pool::ThreadPool;
pub use profile::KernelProfile;

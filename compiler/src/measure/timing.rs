//! How long a call takes, as a whole and kernel by kernel.

use std::time::{Duration, Instant};

use tirlab_ir::Tensor;
use tirlab_source::Result;

use super::{KernelProfile, Peaks};
use crate::pipeline::Runnable;
use crate::runtime::native::measure_peaks;

/// Where the time of a call goes, beside what the machine could do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The slowest first.
    pub kernels: Vec<KernelProfile>,
    /// Measured just after the kernels.
    pub peaks: Peaks,
}

/// The best of at least two calls, made for about `budget`.
pub fn best_time(runnable: &Runnable, inputs: &[Tensor], budget: Duration) -> Result<Duration> {
    let (started, mut best, mut calls) = (Instant::now(), Duration::MAX, 0);
    while calls < 2 || started.elapsed() < budget {
        let call = Instant::now();
        let outputs = runnable.run(inputs)?;
        best = best.min(call.elapsed());
        drop(outputs);
        calls += 1;
    }
    Ok(best)
}

/// Times each kernel, by its best in `runs` calls. `None` unless `runnable` is tirlab's own machine code.
pub fn profile(runnable: &Runnable, inputs: &[Tensor], runs: usize) -> Result<Option<Profile>> {
    let Some(executable) = runnable.as_native() else {
        return Ok(None);
    };
    let mut kernels = executable.profile(inputs, runs)?;
    kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.time));
    let peaks = measure_peaks(executable.pool());
    Ok(Some(Profile { kernels, peaks }))
}

//! Time and work by kernel.

use std::time::Duration;

use indexmap::IndexMap;

use tirlab_codegen::lir::{Program, flops_by_kernel};
use tirlab_ir::Name;

/// All the calls of one kernel in one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelProfile {
    /// The kernel's name.
    pub name: Name,
    /// How often it was called.
    pub calls: usize,
    /// The time of all those calls.
    pub time: Duration,
    /// Their float operations in the generated code, unless the length of a loop depends on data.
    pub flops: Option<u64>,
    /// The size of their arguments, if the shapes are literal.
    pub bytes: Option<u64>,
}

/// Sums the `timings` of each kernel, in the order of their first calls. `slots` are those of the timed run.
pub(super) fn by_kernel(
    program: &Program,
    slots: &[u64],
    timings: &[(usize, Duration)],
) -> Vec<KernelProfile> {
    let flops = flops_by_kernel(program, slots);
    let mut totals: IndexMap<usize, (usize, Duration)> = IndexMap::new();
    for (kernel, time) in timings {
        let total = totals.entry(*kernel).or_default();
        *total = (total.0 + 1, total.1 + *time);
    }
    let profile = |(kernel, (calls, time)): (usize, (usize, Duration))| {
        let function = &program.functions[kernel];
        let all = |each: Option<u64>| each?.checked_mul(calls as u64);
        KernelProfile {
            name: function.name.clone(),
            calls,
            time,
            flops: all(flops.get(&kernel).copied()),
            bytes: all(function.buffer_bytes),
        }
    };
    totals.into_iter().map(profile).collect()
}

//! Time and work by kernel.

use std::time::Duration;

use indexmap::IndexMap;

use tirlab_codegen::lir::{Program, flops_by_kernel};
use tirlab_ir::Name;

/// What all calls of one kernel take in one run of the program.
#[derive(Clone, Debug)]
pub(crate) struct KernelProfile {
    pub(crate) name: Name,
    pub(crate) calls: usize,
    pub(crate) time: Duration,
    /// Floating-point operations in the generated code, unless the length of a loop depends on data.
    pub(crate) flops: Option<u64>,
    /// The size of its arguments, if their shapes are literal.
    pub(crate) bytes: Option<u64>,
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

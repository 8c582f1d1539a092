//! What a launch of GPU threads means.
//!
//! A scheduled kernel leaves much unsaid: that the loops bound to one axis are one index, that a reduction over threads
//! needs an all-reduce, where the barriers go. Each module here spells out one such rule, as a rewrite of a [`Launch`].
//! The interpreter applies them all, by [`elaborate`], and checks the result for races. The passes offer them one by one.

#![warn(missing_docs)]

mod all_reduce;
mod barriers;
mod blocks;
mod definitions;
mod fragments;
mod launch;
mod limits;
mod loops;
mod placement;
mod reductions;
mod replicate;
mod rewrite;
mod storage;
mod uniform;
mod uses;
mod varying;
mod virtual_threads;
mod warp_calls;

pub use all_reduce::Groups;
pub use barriers::{IMPLIED_BARRIERS, SYNCHRONIZED_SCOPES, implied_scopes};
pub use launch::{Axis, Launch, is_launch, map_launches, numbering, replace_launches, walk_host};
pub use limits::GpuLimits;
pub use placement::unify_launches;
pub use storage::Storage;
pub use uses::Uses;
pub use varying::Varying;

use tirlab_ir::Module;
use tirlab_ir::tir::{Barrier, MemoryScope, PrimFunc, Stmt};
use tirlab_source::Result;

/// The body of `kernel` with nothing left unsaid in its launches. Fails if one is too large for its target.
///
/// Each launch is then one nest of loops over blocks and threads. Inside are no blocks, virtual threads or wmma
/// operations, every barrier is written out, and every buffer is either shared or local.
pub fn elaborate(module: &Module, kernel: &PrimFunc) -> Result<Stmt> {
    let (limits, implied) = (GpuLimits::of(kernel), implied_scopes(module, kernel));
    let storage = Storage::of_host(kernel);
    map_launches(&unify_launches(kernel)?, |launch| {
        limits.check_threads(&launch)?;
        // Until its barriers are placed, a launch has not been given its final buffers either.
        if launch.is_launched && implied.is_empty() {
            limits.check_shared_memory(&launch)?;
        }
        let scopes = if launch.is_launched {
            &implied[..]
        } else {
            &SYNCHRONIZED_SCOPES
        };
        spelt_out(launch, scopes, &storage)
    })
}

/// The body of `kernel` with plain loops in place of its launches, for a CPU to run.
///
/// It gives the answer of a kernel that has no race, and does not look for one.
pub fn simulate(kernel: &PrimFunc) -> Result<Stmt> {
    let storage = Storage::of_host(kernel);
    replace_launches(&unify_launches(kernel)?, |stmt| {
        // A barrier that the launch does not need is harmless, so it does not matter which were implied.
        let launch = spelt_out(Launch::of(stmt)?, &SYNCHRONIZED_SCOPES, &storage)?;
        launch
            .without_all_reduces()?
            .without_shuffles()?
            .into_loops()
    })
}

fn spelt_out(launch: Launch, implied: &[MemoryScope], storage: &Storage) -> Result<Launch> {
    launch
        .with_all_reduces()?
        .without_virtual_threads()?
        .with_barriers(implied, Barrier::Implied)
        .without_wmma(storage)?
        .with_plain_memory()
}

//! How large a block may be.

use tirlab_ir::tir::{MemoryLevel, MemoryScope, PrimFunc};
use tirlab_ir::{Attr, Attrs};
use tirlab_source::{Diagnostic, Result};

use crate::launch::Launch;
use crate::replicate::allocated;
use crate::storage::elements_reached;

/// What one block may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuLimits {
    /// Its threads.
    pub threads: i64,
    /// The bytes of its buffers in `shared`.
    pub shared_bytes: i64,
    /// The bytes of those and of its buffers in `shared.dyn`, for which a CUDA launch can ask for more.
    pub dynamic_shared_bytes: i64,
}

/// The entries of a kernel's `T.target({…})`.
pub(crate) fn target_of(kernel: &PrimFunc) -> Option<&Attrs> {
    match kernel.attrs.get("target")? {
        Attr::Call { args, .. } if let Some(Attr::Map(entries)) = args.first() => Some(entries),
        _ => None,
    }
}

impl GpuLimits {
    /// Those of CUDA. The dynamic bytes are the most that any card offers: 227 KB, from compute capability 9.0.
    pub const CUDA: GpuLimits = GpuLimits {
        threads: 1024,
        shared_bytes: 48 << 10,
        dynamic_shared_bytes: 227 << 10,
    };

    /// Those that the kernel's `target` attribute states, and for the rest CUDA's.
    pub fn of(kernel: &PrimFunc) -> GpuLimits {
        let stated = |key: &str| target_of(kernel)?.get(key)?.as_int();
        let threads = stated("max_threads_per_block").or(stated("max_num_threads"));
        GpuLimits {
            threads: threads.unwrap_or(GpuLimits::CUDA.threads),
            shared_bytes: stated("max_shared_memory_per_block")
                .unwrap_or(GpuLimits::CUDA.shared_bytes),
            ..GpuLimits::CUDA
        }
    }

    /// Fails if a block of `launch` has too many threads, where their number is a constant.
    pub fn check_threads(&self, launch: &Launch) -> Result<()> {
        let mut extents = launch.threads().map(|axis| axis.extent.as_int());
        match extents.try_fold(1i64, |count, extent| Some(count.saturating_mul(extent?))) {
            Some(count) => self.check_thread_count(launch, count),
            None => Ok(()),
        }
    }

    /// Fails if `count` threads are too many for a block of `launch`.
    pub fn check_thread_count(&self, launch: &Launch, count: i64) -> Result<()> {
        if count <= self.threads {
            return Ok(());
        }
        let span = launch
            .threads()
            .next()
            .map_or(launch.span, |axis| axis.span);
        let message = format!(
            "a block has {count} threads, and the target allows {}",
            self.threads
        );
        Err(Diagnostic::trap(span, message)
            .with_help("split the loop, and bind its outer part to `blockIdx`"))
    }

    /// Fails if a block of `launch` has too much shared memory. Buffers of symbolic size are not counted.
    pub fn check_shared_memory(&self, launch: &Launch) -> Result<()> {
        let (mut fixed, mut all) = (0i64, 0i64);
        for buffer in allocated(&launch.body, |it| {
            it.scope.level() == Some(MemoryLevel::Block)
        }) {
            let elements = elements_reached(&buffer).as_int().unwrap_or(0);
            let bytes = elements.saturating_mul(buffer.dtype.bytes() as i64);
            all = all.saturating_add(bytes);
            if buffer.scope != MemoryScope::DynamicShared {
                fixed = fixed.saturating_add(bytes);
            }
            let totals = [(fixed, self.shared_bytes), (all, self.dynamic_shared_bytes)];
            if let Some((total, limit)) = totals.into_iter().find(|(total, limit)| total > limit) {
                let message = format!(
                    "with `{}`, a block has {total} bytes of shared memory, and the target allows {limit}",
                    buffer.name
                );
                return Err(Diagnostic::trap(buffer.span.or(launch.span), message));
            }
        }
        Ok(())
    }
}

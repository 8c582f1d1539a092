//! Memory that can be executed.

use memmap2::{Mmap, MmapMut};

use tirlab_source::{Diagnostic, Result, Span};

/// A copy of `code` that starts on a page, and that can be run but not written.
pub(super) fn map(code: &[u8]) -> Result<Mmap> {
    let load = || {
        let mut memory = MmapMut::map_anon(code.len())?;
        memory.copy_from_slice(code);
        memory.make_exec()
    };
    let memory = load().map_err(|error| {
        Diagnostic::limit(Span::NONE, format!("cannot map executable memory: {error}"))
    })?;
    #[cfg(all(target_arch = "aarch64", unix))]
    synchronize_instruction_cache(&memory);
    Ok(memory)
}

/// Unlike x86, Arm does not fetch instructions through the cache that they were written to.
#[cfg(all(target_arch = "aarch64", unix))]
fn synchronize_instruction_cache(code: &[u8]) {
    unsafe extern "C" {
        #[cfg(target_vendor = "apple")]
        fn sys_icache_invalidate(start: *const u8, length: usize);
        #[cfg(not(target_vendor = "apple"))]
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    // SAFETY: both only maintain the caches, over memory that is mapped.
    unsafe {
        #[cfg(target_vendor = "apple")]
        sys_icache_invalidate(code.as_ptr(), code.len());
        #[cfg(not(target_vendor = "apple"))]
        __clear_cache(code.as_ptr(), code.as_ptr_range().end);
    }
}

//! Memory for running programs. It is kept from call to call, so a call in steady state neither allocates
//! nor takes a page fault.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use memmap2::MmapMut;

use tirlab_codegen::lir::ALIGNMENT;

const SMALLEST_CHUNK: usize = 1 << 20;

/// Blocks of this size ask for huge pages, which spare the TLB.
const HUGE_PAGE: usize = 2 << 20;

fn map(bytes: usize) -> Option<MmapMut> {
    let block = MmapMut::map_anon(bytes).ok()?;
    #[cfg(target_os = "linux")]
    if bytes >= HUGE_PAGE {
        // Only a hint.
        block.advise(memmap2::Advice::HugePage).ok();
    }
    Some(block)
}

/// The room that `bytes` take, if that is within `allowance`.
fn padded(bytes: u64, allowance: u64) -> Option<usize> {
    if bytes > allowance {
        return None;
    }
    usize::try_from(bytes)
        .ok()?
        .max(1)
        .checked_next_multiple_of(ALIGNMENT)
}

/// One thread's stack of allocations.
#[derive(Default)]
pub(super) struct Arena {
    /// Each with the bytes that are in use. Those after `current` are empty.
    chunks: Vec<(MmapMut, usize)>,
    current: usize,
    held: u64,
}

impl Arena {
    pub(super) fn held(&self) -> u64 {
        self.held
    }

    /// `None` if the arena would then hold more than `limit`, or the system has no memory.
    pub(super) fn allocate(&mut self, bytes: u64, limit: u64) -> Option<*mut u8> {
        let bytes = padded(bytes, limit.checked_sub(self.held)?)?;
        let has_room = |(chunk, used): &(MmapMut, usize)| chunk.len() - used >= bytes;
        if !self.chunks.get(self.current).is_some_and(has_room) {
            let next = self.current
                + usize::from(
                    self.chunks
                        .get(self.current)
                        .is_some_and(|chunk| chunk.1 > 0),
                );
            if !self.chunks.get(next).is_some_and(has_room) {
                self.chunks.truncate(next);
                self.current = self.current.min(next.saturating_sub(1));
                self.chunks.push((map(bytes.max(SMALLEST_CHUNK))?, 0));
            }
            self.current = next;
        }
        let (chunk, used) = &mut self.chunks[self.current];
        let address = chunk.as_mut_ptr().wrapping_add(*used);
        *used += bytes;
        self.held += bytes as u64;
        Some(address)
    }

    /// Frees the allocation at `address` and every later one. Any other address frees everything.
    pub(super) fn release(&mut self, address: *const u8) {
        while let Some((chunk, used)) = self.chunks.get_mut(self.current) {
            let offset = address.addr().wrapping_sub(chunk.as_ptr().addr());
            let kept = if offset < *used { Some(offset) } else { None };
            self.held -= (std::mem::replace(used, kept.unwrap_or(0)) - kept.unwrap_or(0)) as u64;
            if kept.is_some() || self.current == 0 {
                return;
            }
            self.current -= 1;
        }
    }

    pub(super) fn clear(&mut self) {
        self.release(std::ptr::null());
    }
}

/// For each output of the entry, the memory that its last dropped tensor left.
pub(super) struct Spares(Vec<Mutex<Option<MmapMut>>>);

/// The memory of one result. It goes back to its [`Spares`] when the last tensor that shares it is dropped.
pub(super) struct Output {
    block: Option<MmapMut>,
    length: usize,
    index: usize,
    home: Weak<Spares>,
}

impl Spares {
    pub(super) fn new(outputs: usize) -> Arc<Spares> {
        Arc::new(Spares((0..outputs).map(|_| Mutex::new(None)).collect()))
    }

    pub(super) fn take(
        self: &Arc<Spares>,
        index: usize,
        bytes: u64,
        allowance: u64,
    ) -> Option<Output> {
        let room = padded(bytes, allowance)?;
        let spare = self
            .0
            .get(index)?
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let block = spare
            .filter(|spare| spare.len() >= room)
            .or_else(|| map(room))?;
        Some(Output {
            block: Some(block),
            length: bytes as usize,
            index,
            home: Arc::downgrade(self),
        })
    }
}

impl Output {
    pub(super) fn address(&mut self) -> Option<*mut u8> {
        Some(self.block.as_mut()?.as_mut_ptr())
    }

    pub(super) fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Output {
    fn as_ref(&self) -> &[u8] {
        self.block
            .as_ref()
            .map_or(&[], |block| &block[..self.length])
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(spares) = self.home.upgrade() {
            *spares.0[self.index]
                .lock()
                .unwrap_or_else(PoisonError::into_inner) = self.block.take();
        }
    }
}

//! Where things stand in the module's memory: a gap, the state of a call, the constants, then the heap.

use crate::lir::{ALIGNMENT, InstKind, Op, Program, walk};
use tirlab_source::{Diagnostic, Result, Span};

pub(super) const PAGE: u64 = 1 << 16;

/// One page short of 4 GiB, so that the end of any allocation fits in 32 bits.
const ADDRESSABLE: u64 = (1 << 32) - PAGE;

/// The gap is never touched, so it costs address space alone.
const LARGEST_GAP: u32 = 16 << 20;

#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// Nothing lies below this address. An instruction's own offset is added without wrapping, whereas the base of a
    /// low-level address may be negative; it cannot be if the offset is no larger than the gap.
    pub(super) gap: u32,
    /// The first free byte of the heap, as an i32.
    pub(super) top: u32,
    /// The site of the last trap and its two values, as three i64s.
    pub(super) trap: u32,
    /// The entry's slots.
    pub(super) slots: u32,
    /// The address of each output, in 8 bytes each.
    pub(super) outputs: u32,
    /// For each function, the milliseconds spent in it as an f64, then its calls as an i64.
    pub(super) times: u32,
    pub(super) constants: Vec<u32>,
    pub(super) heap: u32,
    /// The end of the heap at its largest.
    pub(super) limit: u64,
}

impl Layout {
    pub(super) fn of(program: &Program, max_memory: u64) -> Result<Layout> {
        let mut gap = ALIGNMENT as u32;
        for function in &program.functions {
            walk(&function.body, &mut |inst| {
                if let InstKind::Set(_, Op::Load(address, _)) | InstKind::Store(address, ..) =
                    inst.kind
                {
                    gap = gap.max(u32::try_from(address.offset).unwrap_or(0).min(LARGEST_GAP));
                }
            });
        }
        let mut end = u64::from(gap);
        let mut place = |bytes: usize| {
            let start = end.next_multiple_of(ALIGNMENT as u64);
            end = start + bytes as u64;
            start as u32
        };
        let (top, trap) = (place(4), place(24));
        let (slots, outputs) = (
            place(8 * program.signature.slots),
            place(8 * program.signature.outputs.len()),
        );
        let times = place(16 * program.functions.len());
        let constants = program
            .constants
            .iter()
            .map(|constant| place(constant.bytes().len()))
            .collect();
        let heap = place(0);
        if end > ADDRESSABLE {
            return Err(Diagnostic::limit(
                Span::NONE,
                format!("the constants take {end} bytes, and Wasm addresses 4 GiB"),
            ));
        }
        let limit = end.saturating_add(max_memory).min(ADDRESSABLE);
        Ok(Layout {
            gap,
            top,
            trap,
            slots,
            outputs,
            times,
            constants,
            heap,
            limit,
        })
    }

    pub(super) fn slot(&self, slot: usize) -> u32 {
        self.slots + 8 * slot as u32
    }
}

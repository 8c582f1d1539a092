//! What one access costs a warp, on NVIDIA's GPUs from compute capability 6.0.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::LanePicture;

/// Global memory moves in aligned pieces of this size.
pub(super) const SECTOR_BYTES: i64 = 32;

/// Shared memory is dealt out to this many banks, a word to each in turn. In one pass, a bank serves one word.
pub(super) const BANKS: i64 = 32;
pub(super) const WORD_BYTES: i64 = 4;

/// Transactions for global memory, and passes over the banks for shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WarpCost {
    /// What the access takes.
    pub actual: usize,
    /// What as many bytes would take at best.
    pub least: usize,
}

/// The aligned pieces of `unit` bytes that the `lanes` touch.
fn pieces(lanes: &[LanePicture], bytes: i64, unit: i64) -> BTreeSet<i64> {
    let touched = |lane: &LanePicture| lane.offset / unit..=(lane.offset + bytes - 1) / unit;
    lanes.iter().flat_map(touched).collect()
}

impl WarpCost {
    pub(super) fn of(lanes: &[LanePicture], bytes: i64, is_shared: bool) -> WarpCost {
        if !is_shared {
            return WarpCost {
                actual: pieces(lanes, bytes, SECTOR_BYTES).len(),
                least: pieces(lanes, bytes, 1)
                    .len()
                    .div_ceil(SECTOR_BYTES as usize),
            };
        }
        // Wider accesses are served half or a quarter of a warp at a time, and only those lanes can conflict.
        let together = (BANKS * WORD_BYTES / bytes.max(WORD_BYTES)).max(1);
        let mut cost = WarpCost {
            actual: 0,
            least: 0,
        };
        for group in lanes.chunk_by(|a, b| a.lane / together == b.lane / together) {
            let words = pieces(group, bytes, WORD_BYTES);
            let load = |bank| words.iter().filter(|word| **word % BANKS == bank).count();
            cost.actual += (0..BANKS).map(load).max().unwrap_or(0);
            cost.least += words.len().div_ceil(BANKS as usize);
        }
        cost
    }

    /// In a few words.
    pub fn describe(self, is_shared: bool) -> String {
        let WarpCost { actual, least } = self;
        match (is_shared, actual > least) {
            (true, false) => "no bank conflict".to_owned(),
            (true, true) => format!("bank conflict: {actual} passes where {least} would do"),
            (false, false) if actual == 1 => "1 transaction".to_owned(),
            (false, false) => format!("{actual} transactions, coalesced"),
            (false, true) => format!("{actual} transactions where {least} would do"),
        }
    }
}

//! Differences between two lists of lines.

use similar::algorithms::{Capture, Compact, Replace, patience};
use similar::udiff::UnifiedHunkHeader;
use similar::{ChangeTag, DiffOp};

/// Unchanged lines that a diff keeps around each change.
pub(super) const CONTEXT_LINES: usize = 3;

/// The edits that turn `old` into `new`.
///
/// It names its algorithm directly. `similar`'s shorter functions would put all its algorithms in the page.
pub(super) fn edits(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let mut found = Compact::new(Replace::new(Capture::new()), old, new);
    let Ok(()) = patience::diff(&mut found, old, 0..old.len(), new, 0..new.len());
    found.into_inner().into_inner().into_ops()
}

/// What a diff writes before a line.
pub(super) fn sign(tag: ChangeTag) -> char {
    match tag {
        ChangeTag::Equal => ' ',
        ChangeTag::Delete => '-',
        ChangeTag::Insert => '+',
    }
}

/// A unified diff, which `patch` reads.
pub(super) fn unified(before: &str, after: &str) -> String {
    let [old, new] = [before, after].map(|text| text.lines().collect::<Vec<_>>());
    let mut diff = "--- before\n+++ after\n".to_owned();
    for hunk in similar::group_diff_ops(edits(&old, &new), CONTEXT_LINES) {
        diff += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for change in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            diff += &format!("{}{}\n", sign(change.tag()), change.value());
        }
    }
    diff
}

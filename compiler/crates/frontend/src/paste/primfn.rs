//! Finds where text in the `primfn` format starts and ends among other lines.

use std::ops::Range;

use super::lines::Line;
use super::mask::mask_alone;
use crate::primfn;

/// The range of each module, in whole lines.
pub(super) fn programs(lines: &[Line], escaped: bool) -> Vec<Range<usize>> {
    if !lines.iter().any(|line| primfn::starts_function(line.text)) {
        return Vec::new();
    }
    let (text, offset) = mask_alone(lines, 0, escaped);
    let line_at = |at: usize| {
        lines
            .get(lines.partition_point(|line| line.end() <= at + offset))
            .or(lines.last())
    };
    let modules = primfn::modules(&text).into_iter();
    modules
        .filter_map(|(span, module)| {
            // What could not be read lies just behind what could.
            let last = span.range().end - usize::from(module.is_ok());
            Some(line_at(span.range().start)?.line_start..line_at(last)?.end())
        })
        .collect()
}

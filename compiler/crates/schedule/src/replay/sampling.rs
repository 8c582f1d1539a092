//! MetaSchedule's random choices. A trace records each decision; without one, the choice is a fixed, valid one.

use super::Value;
use crate::dependence::binds;
use crate::scope::{Leaf, Scope, leaves};
use crate::state::refuse;
use crate::{BlockRef, LoopRef, Schedule};
use tirlab_ir::tir::IterKind;
use tirlab_source::Result;

/// TVM's default for the last factor of a tile.
pub(super) const MAX_INNERMOST_FACTOR: i64 = 16;

pub(super) fn categorical(candidates: &Value, decision: &Value) -> Result<Value> {
    let (candidates, at) = (
        candidates.clone().into_list()?,
        if decision.is_none() {
            0
        } else {
            decision.count()?
        },
    );
    match candidates.get(at) {
        Some(chosen) => Ok(chosen.clone()),
        None => refuse!(
            "the decision is {at}, but there are {} candidates",
            candidates.len()
        ),
    }
}

/// Factors of the loop's extent. As in TVM, a decision made for another extent is mended from the inside out.
pub(super) fn perfect_tile(
    schedule: &Schedule,
    target: LoopRef,
    count: usize,
    innermost: i64,
    decision: &Value,
) -> Result<Vec<Option<i64>>> {
    if !(1..=tirlab_source::limits::NESTING).contains(&count) {
        refuse!("a loop cannot be cut into {count} tiles");
    }
    let extent = schedule
        .loop_(target)?
        .extent
        .as_int()
        .filter(|extent| *extent > 0);
    let mut factors = if decision.is_none() {
        vec![1; count]
    } else {
        decision.each(Value::int)?
    };
    if factors.len() != count {
        refuse!(
            "the decision has {} factors, but n is {count}",
            factors.len()
        );
    }
    let Some(mut left) = extent else {
        return Ok([None]
            .into_iter()
            .chain(factors[1..].iter().copied().map(Some))
            .collect());
    };
    if decision.is_none() {
        factors[count - 1] = (1..=innermost.clamp(1, 1024))
            .rfind(|factor| left % factor == 0)
            .unwrap_or(1);
    }
    for factor in factors[1..].iter_mut().rev() {
        if *factor <= 0 || left % *factor != 0 {
            *factor = left;
        }
        left /= *factor;
    }
    factors[0] = left;
    Ok(factors.into_iter().map(Some).collect())
}

/// Decision -2 inlines, -1 stays, and any other counts the loops of the first consumer.
/// One that is not possible gives the nearest possible one below it.
pub(super) fn compute_location(
    schedule: &mut Schedule,
    kernel: usize,
    target: BlockRef,
    decision: i64,
) -> Result<Value> {
    let (site, block) = schedule.block_site(target)?;
    if decision == -2 && schedule.clone().compute_inline(target).is_ok() {
        return Ok(Value::Inline);
    }
    let scope = Scope::around(&site, &block)?;
    let consumers = scope.consumers();
    let Some(shared) = consumers
        .iter()
        .map(|consumer| consumer.site.clone())
        .reduce(|a, b| a.shared_with(&b))
    else {
        return Ok(Value::Root);
    };
    let loops = shared.loops();
    let is_spatial = |at: usize| {
        let inside = crate::tree::Site::of_loop(&schedule.func.body, &loops[at].var)
            .map(|(site, _)| leaves(&site))
            .unwrap_or_default();
        !inside
            .iter()
            .filter_map(Leaf::block)
            .any(|block| binds(block, loops[at], IterKind::Reduce))
    };
    let kinds: Vec<bool> = (0..loops.len()).map(is_spatial).collect();
    let (mut chosen, mut has_reduced) = (Value::Root, false);
    for (at, found) in loops
        .iter()
        .enumerate()
        .filter(|(at, found)| *at as i64 <= decision && !found.extent.is_int(1))
    {
        // Only the outer spatial loops and the first run of reduction loops are candidates.
        if if kinds[at] {
            has_reduced
        } else {
            !kinds[at..].contains(&true)
        } {
            break;
        }
        has_reduced |= !kinds[at];
        let handle = schedule.loop_handle(&found.var);
        if schedule.clone().compute_at(target, handle, true).is_ok() {
            chosen = Value::Loop(kernel, handle);
        }
    }
    Ok(chosen)
}

//! Weaves together the instructions that compute the registers of one long vector.
//!
//! `exp` is a chain of some 60 cycles, and a processor looks only about three such chains ahead. Taking one step
//! of each chain in turn keeps its pipelines full.

use std::collections::VecDeque;

use super::builder::Builder;
use crate::lir::{Inst, InstKind, Op};
use tirlab_ir::Set;

/// Four chains of three live values each leave four of sixteen registers for constants.
const CHAINS: usize = 4;

/// Shorter chains are overlapped by the processor, and in their own order they need fewer registers.
const LONG_CHAIN: usize = 10;

/// `starts` are the places in the current list where each register's instructions begin.
pub(super) fn interleave(builder: &Builder, starts: &[usize]) {
    let is_arithmetic = |inst: &&Inst| match inst.kind {
        InstKind::Set(reg, Op::Binary(..) | Op::MulAdd(..)) => builder.ty(reg).is_vector(),
        _ => false,
    };
    builder.edit_current(|list| {
        let [first, second, ..] = *starts else { return };
        let is_straight = || {
            list[first..]
                .iter()
                .all(|inst| matches!(inst.kind, InstKind::Set(..)))
        };
        if list[first..second].iter().filter(is_arithmetic).count() < LONG_CHAIN || !is_straight() {
            return;
        }
        let mut chains: Vec<VecDeque<Inst>> = starts
            .iter()
            .rev()
            .map(|start| list.split_off(*start).into())
            .collect();
        chains.reverse();
        for group in chains.chunks_mut(CHAINS) {
            // A later chain may use what an earlier one computes for all of them.
            let mut pending: Set<_> = group.iter().flatten().filter_map(Inst::result).collect();
            while group.iter().any(|chain| !chain.is_empty()) {
                for chain in group.iter_mut() {
                    while let Some(inst) = chain.pop_front_if(|inst| {
                        let mut is_ready = true;
                        inst.for_each_operand(|operand| is_ready &= !pending.contains(&operand));
                        is_ready
                    }) {
                        let is_step = is_arithmetic(&&inst);
                        if let Some(result) = inst.result() {
                            pending.remove(&result);
                        }
                        list.push(inst);
                        if is_step {
                            break;
                        }
                    }
                }
            }
        }
    });
}

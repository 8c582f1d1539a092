//! Where each register of a nest is needed.
//!
//! Instructions are numbered from 1 in order, and the end of a loop or branch has a number of its own.

use super::{Shared, Summary};
use crate::lir::{Function, Inst, InstKind, Op, Reg, Storage, walk};
use tirlab_ir::Map;

#[derive(Default)]
pub(super) struct Life {
    /// The first instruction that sets it, or 0 if it comes from outside.
    pub(super) first: u32,
    /// The last that needs it. What a loop reads from before it is needed up to the loop's end.
    pub(super) last: u32,
    /// The instructions that read it, in order.
    pub(super) reads: Vec<u32>,
}

/// What a loop does with a register that comes from before it.
#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    /// Reads and writes, counted more heavily in inner loops.
    pub(super) weight: u64,
    pub(super) is_set: bool,
}

#[derive(Default)]
pub(super) struct LoopInfo {
    pub(super) end: u32,
    pub(super) uses: Map<Reg, Use>,
    /// The registers that are first set inside it.
    pub(super) locals: Vec<Reg>,
}

#[derive(Default)]
pub(super) struct Liveness {
    pub(super) lives: Map<Reg, Life>,
    /// By the loop's own number.
    pub(super) loops: Map<u32, LoopInfo>,
    /// What is made by its only reader: a load as a memory operand, a comparison in the flags, a lane as it is stored.
    pub(super) folded: Map<Reg, Op>,
    /// Whether a comparison of vectors can stay in a mask register, as that of scalars stays in the flags.
    has_masks: bool,
    position: u32,
    open_loops: Vec<u32>,
}

/// The registers through which `nest` and the rest of its function talk.
pub(super) fn shared_registers(nest: &Inst, summary: &Summary) -> Vec<Shared> {
    let mut counts: Map<Reg, (u32, u32)> = Map::default();
    walk(std::slice::from_ref(nest), &mut |inst| {
        inst.for_each_operand(|reg| counts.entry(reg).or_default().0 += 1);
        inst.result()
            .into_iter()
            .for_each(|reg| counts.entry(reg).or_default().1 += 1);
    });
    let is_local = |reg: Reg, (reads, sets): (u32, u32)| {
        sets > 0 && (reads, sets) == (summary.reads[reg.index()], summary.sets[reg.index()])
    };
    let shared = counts
        .into_iter()
        .filter(|(reg, counts)| !is_local(*reg, *counts) && summary.constant(*reg).is_none());
    let mut shared: Vec<Shared> = shared
        .map(|(reg, (_, sets))| Shared {
            reg,
            is_set: sets > 0,
        })
        .collect();
    shared.sort_by_key(|shared| shared.reg);
    shared
}

impl Liveness {
    pub(super) fn of(
        body: &[Inst],
        function: &Function,
        summary: &Summary,
        shared: &[Shared],
        has_masks: bool,
    ) -> Liveness {
        let mut liveness = Liveness {
            has_masks,
            ..Liveness::default()
        };
        for Shared { reg, is_set } in shared {
            liveness.lives.insert(
                *reg,
                Life {
                    last: if *is_set { u32::MAX } else { 0 },
                    ..Life::default()
                },
            );
        }
        liveness.find_folds(body, function, summary);
        liveness.number(body, summary);
        liveness
    }

    fn find_folds(&mut self, body: &[Inst], function: &Function, summary: &Summary) {
        // Each candidate, and the latest change to each register, with their places in `body`.
        let (mut candidates, mut changed): (Map<Reg, (Op, usize)>, Map<Reg, usize>) =
            Default::default();
        let (mut last_store, mut last_body) = (0, 0);
        for (inst, index) in body.iter().zip(1..) {
            let condition = match inst.kind {
                InstKind::If { condition, .. }
                | InstKind::Trap { condition, .. }
                | InstKind::Set(_, Op::Select(condition, ..)) => Some(condition),
                _ => None,
            };
            inst.for_each_operand(|reg| {
                let Some((op, made)) = candidates.remove(&reg) else {
                    return;
                };
                let mut is_unchanged = made
                    > if matches!(op, Op::Load(..)) {
                        last_store
                    } else {
                        last_body
                    };
                op.for_each_operand(|operand| {
                    is_unchanged &= changed.get(&operand).is_none_or(|changed| *changed < made)
                });
                let fits = match (op, &inst.kind) {
                    (
                        Op::Load(..),
                        InstKind::Set(_, Op::Compare(..) | Op::Load(..) | Op::Offset(..)),
                    ) => false,
                    (Op::Load(..), InstKind::Set(..)) => true,
                    (Op::Extract(..), InstKind::Store(_, Storage::Whole, _)) => {
                        function.ty(reg).lane_bits() == 32
                    }
                    (Op::Load(..) | Op::Extract(..), _) => false,
                    _ => {
                        condition == Some(reg) && (self.has_masks || !function.ty(reg).is_vector())
                    }
                };
                if is_unchanged && fits {
                    self.folded.insert(reg, op);
                }
            });
            match inst.kind {
                InstKind::Set(reg, op) => {
                    changed.insert(reg, index);
                    let is_foldable = matches!(
                        op,
                        Op::Load(_, Storage::Whole) | Op::Compare(..) | Op::Extract(..)
                    );
                    if is_foldable
                        && !summary.is_variable(reg)
                        && summary.reads.get(reg.index()) == Some(&1)
                    {
                        candidates.insert(reg, (op, index));
                    }
                }
                InstKind::Trap { .. } | InstKind::Prefetch(_) => {}
                InstKind::Store(..) => last_store = index,
                _ => (last_store, last_body) = (index, index),
            }
            inst.bodies()
                .for_each(|body| self.find_folds(body, function, summary));
        }
    }

    fn number(&mut self, body: &[Inst], summary: &Summary) {
        for inst in body {
            self.position += 1;
            let start = self.position;
            if inst.result().is_some_and(|reg| {
                self.folded.contains_key(&reg) || summary.constant(reg).is_some()
            }) {
                continue;
            }
            inst.for_each_operand(|reg| self.read(reg));
            if let Some(reg) = inst.result() {
                self.write(reg);
            }
            match inst.kind {
                InstKind::For {
                    counter,
                    end,
                    ref body,
                    ..
                } => {
                    self.open_loops.push(start);
                    self.number(body, summary);
                    self.position += 1;
                    [counter, end].into_iter().for_each(|reg| self.read(reg));
                    self.write(counter);
                    self.open_loops.pop();
                    let info = self.loops.entry(start).or_default();
                    info.end = self.position;
                    for reg in info.uses.keys() {
                        let life = self.lives.entry(*reg).or_default();
                        life.last = life.last.max(info.end);
                    }
                }
                InstKind::If { .. } => {
                    inst.bodies().for_each(|body| self.number(body, summary));
                    self.position += 1;
                }
                _ => {}
            }
        }
    }

    fn read(&mut self, reg: Reg) {
        if let Some(op) = self.folded.get(&reg) {
            return op.for_each_operand(|operand| self.read(operand));
        }
        self.lives.entry(reg).or_default().reads.push(self.position);
        self.touch(reg, false);
    }

    fn write(&mut self, reg: Reg) {
        if !self.lives.contains_key(&reg) {
            self.lives.insert(
                reg,
                Life {
                    first: self.position,
                    ..Life::default()
                },
            );
            self.open_loops
                .iter()
                .for_each(|start| self.loops.entry(*start).or_default().locals.push(reg));
        }
        self.touch(reg, true);
    }

    fn touch(&mut self, reg: Reg, is_set: bool) {
        let life = self.lives.entry(reg).or_default();
        life.last = life.last.max(self.position);
        for (start, depth) in self
            .open_loops
            .iter()
            .rev()
            .take_while(|start| life.first <= **start)
            .zip(0..)
        {
            let found = self
                .loops
                .entry(*start)
                .or_default()
                .uses
                .entry(reg)
                .or_default();
            *found = Use {
                weight: found.weight + (1 << (3 * depth).min(30)),
                is_set: found.is_set || is_set,
            };
        }
    }
}

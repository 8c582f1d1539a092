//! Keeps the long-lived values of a wide host function in memory.
//!
//! Each check and each call ends a basic block, and a register allocator takes time for every value in every block
//! that it lives through. A graph with thousands of tensors alive at once would take the square of that to compile.

use tirlab_ir::Map;
use tirlab_source::{DiagnosticKind, Setting};

use super::{
    Address, Comparison, Function, Inst, InstKind, Op, Reg, Storage, TrapSite, Type, walk,
};

/// The blocks that a value may stay in a register for. Reloading it after that costs less than one of their calls.
const LONGEST_RANGE: u32 = 32;
/// With no more long-lived values than this, allocation takes a bounded time for each block, and nothing is changed.
const FEW_VALUES: usize = 64;
/// The bytes of the widest scalar.
const SLOT_BYTES: usize = 8;

/// Stores each long-lived scalar where it is set, and loads it again where it is used much later.
///
/// The site for when their slots cannot be allocated is added to `traps`.
pub(crate) fn spill_long_ranges(function: &mut Function, traps: &mut Vec<TrapSite>) {
    let ranges = live_ranges(function);
    let is_long = |reg: &Reg| {
        let range = ranges[reg.index()];
        let is_far = range.last_use.saturating_sub(range.start) > LONGEST_RANGE;
        is_far && range.sets == 1 && function.ty(*reg).lanes == 1
    };
    let long: Vec<Reg> = (0..ranges.len() as u32).map(Reg).filter(is_long).collect();
    if long.len() <= FEW_VALUES {
        return;
    }
    let span = function.span;
    let mut spiller = Spiller {
        base: Reg(function.regs.len() as u32),
        regs: &mut function.regs,
        ranges,
        slots: long.iter().copied().zip(0..).collect(),
        blocks: 0,
    };
    spiller.regs.push(Type::PTR);
    let mut prologue = spiller.allocation(traps.len() as u32);
    traps.push(TrapSite {
        kind: DiagnosticKind::Limit,
        setting: Some(Setting::MaxMemory),
        span,
        pieces: vec![
            "the addresses and sizes of tensors take ".to_owned(),
            " bytes, which goes past the memory limit".to_owned(),
        ],
    });
    let params = (0..function.params as u32).map(Reg);
    prologue.extend(params.filter_map(|param| spiller.store(param)));
    spiller.rewrite(&mut function.body);
    let prologue = prologue.into_iter().map(|kind| Inst { kind, span });
    function.body.splice(..0, prologue);
}

/// Where a register lives, counted in the blocks that come before.
#[derive(Clone, Copy, Default)]
struct LiveRange {
    start: u32,
    last_use: u32,
    sets: u32,
    /// What it is set to, if that needs no operand and so no slot.
    constant: Option<Op>,
}

fn ends_block(inst: &Inst) -> bool {
    !matches!(inst.kind, InstKind::Set(..) | InstKind::Store(..))
}

fn live_ranges(function: &Function) -> Vec<LiveRange> {
    let mut ranges = vec![LiveRange::default(); function.regs.len()];
    for range in &mut ranges[..function.params] {
        range.sets = 1;
    }
    let mut blocks = 0;
    walk(&function.body, &mut |inst| {
        inst.for_each_operand(|reg| ranges[reg.index()].last_use = blocks);
        if let Some(reg) = inst.result() {
            let range = &mut ranges[reg.index()];
            range.start = blocks;
            match inst.kind {
                InstKind::Set(_, op) => {
                    range.sets += 1;
                    range.constant = matches!(op, Op::Const(_) | Op::Constant(_)).then_some(op);
                }
                // A loop's counter changes where no store can follow.
                _ => range.sets += 2,
            }
        }
        blocks += u32::from(ends_block(inst));
    });
    ranges
}

struct Spiller<'a> {
    regs: &'a mut Vec<Type>,
    /// The address of the slots.
    base: Reg,
    ranges: Vec<LiveRange>,
    slots: Map<Reg, usize>,
    blocks: u32,
}

impl Spiller<'_> {
    fn fresh(&mut self, ty: Type) -> Reg {
        self.regs.push(ty);
        Reg(self.regs.len() as u32 - 1)
    }

    fn allocation(&mut self, site: u32) -> Vec<InstKind> {
        let [bytes, null, failed] = [Type::I64, Type::PTR, Type::I32].map(|ty| self.fresh(ty));
        vec![
            InstKind::Set(bytes, Op::Const((self.slots.len() * SLOT_BYTES) as u64)),
            InstKind::Set(self.base, Op::Allocate(bytes)),
            InstKind::Set(null, Op::Const(0)),
            InstKind::Set(failed, Op::Compare(Comparison::Eq, self.base, null)),
            InstKind::Trap {
                condition: failed,
                site,
                values: [bytes, bytes],
            },
        ]
    }

    fn slot(&self, reg: Reg) -> Option<Address> {
        Some(Address {
            base: self.base,
            offset: (self.slots.get(&reg)? * SLOT_BYTES) as i32,
        })
    }

    fn store(&self, reg: Reg) -> Option<InstKind> {
        let slot = self.slot(reg)?;
        let needs_slot = self.ranges[reg.index()].constant.is_none();
        needs_slot.then_some(InstKind::Store(slot, Storage::Whole, reg))
    }

    /// The operation that gives the register's value again, if it was set too long ago.
    fn reload(&self, reg: Reg) -> Option<Op> {
        let (slot, range) = (self.slot(reg)?, self.ranges[reg.index()]);
        let is_far = self.blocks.saturating_sub(range.start) > LONGEST_RANGE;
        is_far.then_some(range.constant.unwrap_or(Op::Load(slot, Storage::Whole)))
    }

    fn rewrite(&mut self, body: &mut Vec<Inst>) {
        for mut inst in std::mem::take(body) {
            let span = inst.span;
            inst.for_each_operand_mut(|reg| {
                if let Some(op) = self.reload(*reg) {
                    *reg = self.fresh(self.regs[reg.index()]);
                    let kind = InstKind::Set(*reg, op);
                    body.push(Inst { kind, span });
                }
            });
            self.blocks += u32::from(ends_block(&inst));
            for inner in inst.bodies_mut() {
                self.rewrite(inner);
            }
            let store = inst.result().and_then(|reg| self.store(reg));
            body.push(inst);
            body.extend(store.map(|kind| Inst { kind, span }));
        }
    }
}

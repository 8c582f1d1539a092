//! Tidies a function after it has been emitted: unreachable and unused code, and copies of variables.

use super::builder::Builder;
use crate::lir::{Inst, InstKind, Op, Reg, Type, walk, walk_mut};
use tirlab_ir::{Map, Set};

pub(super) fn simplify(body: &mut Vec<Inst>) {
    let mut uses = Counts::default();
    cut_unreachable(body);
    walk(body, &mut |inst| {
        inst.for_each_operand(|reg| *uses.of(reg) += 1)
    });
    Sweep::run(body, &mut uses);
    let mut sets = Counts::default();
    walk(body, &mut |inst| {
        inst.result().into_iter().for_each(|reg| *sets.of(reg) += 1)
    });
    remove_copies(body, &mut uses, &mut sets);
    Sweep::run(body, &mut uses);
}

#[derive(Default)]
struct Counts(Vec<u32>);

impl Counts {
    fn of(&mut self, reg: Reg) -> &mut u32 {
        if self.0.len() <= reg.index() {
            self.0.resize(reg.index() + 1, 0);
        }
        &mut self.0[reg.index()]
    }
}

fn cut_unreachable(body: &mut Vec<Inst>) {
    if let Some(exit) = body.iter().position(|inst| {
        matches!(
            inst.kind,
            InstKind::Break | InstKind::Continue | InstKind::Return
        )
    }) {
        body.truncate(exit + 1);
    }
    body.iter_mut()
        .flat_map(Inst::bodies_mut)
        .for_each(cut_unreachable);
}

/// Removes what nothing reads. It goes backwards, so that one pass removes a whole unused chain.
struct Sweep<'a> {
    uses: &'a mut Counts,
    /// For each register, one more than the loops around its first set. No value of it goes round those.
    home_depths: Counts,
    later_uses: Counts,
}

impl Sweep<'_> {
    fn run(body: &mut Vec<Inst>, uses: &mut Counts) {
        let mut sweep = Sweep {
            uses,
            home_depths: Counts::default(),
            later_uses: Counts::default(),
        };
        sweep.find_homes(body, 1);
        sweep.remove_unused(body, 1);
    }

    fn find_homes(&mut self, body: &[Inst], depth: u32) {
        for inst in body {
            if let Some(home) = inst
                .result()
                .map(|reg| self.home_depths.of(reg))
                .filter(|home| **home == 0)
            {
                *home = depth;
            }
            inst.bodies()
                .for_each(|body| self.find_homes(body, depth + u32::from(repeats(inst))));
        }
    }

    fn remove_unused(&mut self, body: &mut Vec<Inst>, depth: u32) {
        body.reverse();
        body.retain_mut(|inst| {
            let inner = depth + u32::from(repeats(inst));
            inst.bodies_mut()
                .for_each(|body| self.remove_unused(body, inner));
            let is_unused = match &inst.kind {
                InstKind::Set(_, Op::Allocate(_) | Op::Output(..)) => false,
                InstKind::Set(reg, op) => {
                    let is_never_read_again =
                        *self.later_uses.of(*reg) == 0 && *self.home_depths.of(*reg) == depth;
                    *self.uses.of(*reg) == 0 || is_never_read_again || *op == Op::Copy(*reg)
                }
                InstKind::If { .. } | InstKind::For { .. } => inst.bodies().all(Vec::is_empty),
                _ => false,
            };
            inst.for_each_operand(|reg| {
                if is_unused {
                    *self.uses.of(reg) -= 1
                } else {
                    *self.later_uses.of(reg) += 1
                }
            });
            !is_unused
        });
        body.reverse();
    }
}

fn repeats(inst: &Inst) -> bool {
    matches!(inst.kind, InstKind::For { .. } | InstKind::Loop(_))
}

/// Turns `t = v; u = t + x; v = u` into `v = v + x`, within each straight run of instructions.
fn remove_copies(body: &mut [Inst], uses: &mut Counts, sets: &mut Counts) {
    // For each register that is a copy: the variable, and when it was copied.
    let mut copies: Map<Reg, (Reg, usize)> = Map::default();
    let (mut last_set, mut last_read): (Map<Reg, usize>, Map<Reg, usize>) = Default::default();
    let mut overwritten = Vec::new();
    for index in 0..body.len() {
        let inst = &mut body[index];
        if inst.bodies().next().is_some() {
            inst.bodies_mut()
                .for_each(|body| remove_copies(body, uses, sets));
            (copies, last_set, last_read) = Default::default();
            continue;
        }
        inst.for_each_operand_mut(|reg| {
            if let Some((variable, at)) = copies.get(reg)
                && last_set.get(variable).is_none_or(|set| set < at)
            {
                *uses.of(*reg) -= 1;
                *uses.of(*variable) += 1;
                *reg = *variable;
            }
            last_read.insert(*reg, index);
        });
        let InstKind::Set(target, op) = inst.kind else {
            continue;
        };
        let previous = last_set.insert(target, index);
        if let Some(previous) =
            previous.filter(|previous| last_read.get(&target).is_none_or(|read| read <= previous))
        {
            overwritten.push(previous);
        }
        let Op::Copy(source) = op else { continue };
        if *sets.of(target) == 1 {
            copies.insert(target, (source, index));
        } else if let Some(made) = last_set.get(&source).copied()
            && (*sets.of(source), *uses.of(source)) == (1, 1)
            && previous.max(last_read.get(&target).copied()) <= Some(made)
            && let InstKind::Set(result, _) = &mut body[made].kind
        {
            *result = target;
            body[index].kind = InstKind::Set(target, Op::Copy(target));
            *uses.of(target) += 1;
        }
    }
    for index in overwritten {
        if let InstKind::Set(target, op @ Op::Copy(_)) = &mut body[index].kind {
            op.for_each_operand(|reg| *uses.of(reg) -= 1);
            *op = Op::Copy(*target);
            *uses.of(*target) += 1;
        }
    }
}

/// The registers that `body` reads and never sets, in the order of their first use.
pub(super) fn free_registers(body: &[Inst]) -> Vec<Reg> {
    let mut known = Set::default();
    walk(body, &mut |inst| known.extend(inst.result()));
    let mut free = Vec::new();
    walk(body, &mut |inst| {
        inst.for_each_operand(|reg| free.extend(known.insert(reg).then_some(reg)))
    });
    free
}

/// Numbers the registers from zero, `params` first, and returns their types.
pub(super) fn renumber(builder: &Builder, params: &[Reg], body: &mut [Inst]) -> Vec<Type> {
    let (mut numbers, mut types) = (Counts::default(), Vec::new());
    let mut rename = |reg: &mut Reg| {
        let number = numbers.of(*reg);
        if *number == 0 {
            types.push(builder.ty(*reg));
            *number = types.len() as u32;
        }
        *reg = Reg(*number - 1);
    };
    params.iter().for_each(|param| rename(&mut param.clone()));
    walk_mut(body, &mut |inst| {
        inst.for_each_operand_mut(&mut rename);
        if let InstKind::Set(reg, _)
        | InstKind::For { counter: reg, .. }
        | InstKind::Extern {
            result: Some(reg), ..
        } = &mut inst.kind
        {
            rename(reg);
        }
    });
    types
}

//! A nest's prologue, loops, branches and traps.

use iced_x86::Code::*;
use iced_x86::Register;

use super::assembler::{Arg, Label, memory};
use super::registers::{Emitter, PLACES, RAX, RDX, at, is_general};
use crate::lir::{Inst, InstKind, Op, Reg, Service, Type};
use tirlab_source::Span;

/// What a callee must preserve, and last the context, which also leaves the stack aligned for a call.
const SAVED: [Register; 7] = [
    Register::RBP,
    Register::RBX,
    Register::R12,
    Register::R13,
    Register::R14,
    Register::R15,
    Register::RDI,
];

/// Processors fetch and cache decoded instructions in lines of this size.
const LOOP_ALIGNMENT: usize = 32;

/// The cold end of a trap.
pub(super) struct TrapStub {
    label: Label,
    site: u32,
    values: [Arg; 2],
    span: Span,
}

impl Emitter<'_> {
    pub(super) fn function(&mut self, body: &[Inst], span: Span) {
        let reg = Arg::Reg;
        self.asm.locate(span);
        SAVED
            .into_iter()
            .for_each(|saved| self.asm.emit(Push_r64, &[reg(saved)]));
        self.asm
            .emit(Mov_r64_rm64, &[reg(Register::RBP), reg(Register::RSI)]);
        self.list(body);
        self.asm.locate(span);
        self.forget_dead(u32::MAX);
        self.conform(&[None; PLACES]);
        self.asm.emit(Xor_r32_rm32, &[reg(Register::EAX); 2]);
        let leave = self.asm.label();
        self.asm.place(leave);
        SAVED
            .into_iter()
            .rev()
            .for_each(|saved| self.asm.emit(Pop_r64, &[reg(saved)]));
        self.asm.emit(VEX_Vzeroupper, &[]);
        self.asm.emit(Retnq, &[]);
        if self.traps.is_empty() {
            return;
        }

        let report = self.asm.label();
        self.asm.place(report);
        self.asm
            .emit(Mov_r64_rm64, &[reg(Register::RCX), reg(Register::RAX)]);
        self.asm.emit(
            Mov_r64_rm64,
            &[reg(Register::RDI), memory(Register::RSP, 0)],
        );
        self.asm.emit(VEX_Vzeroupper, &[]);
        self.asm
            .emit(Call_rm64, &[memory(Register::RDI, Service::Trap.offset())]);
        self.asm.load_immediate(Register::EAX, 1);
        self.asm.jump(Jmp_rel32_64, leave);
        for TrapStub {
            label,
            site,
            values,
            span,
        } in std::mem::take(&mut self.traps)
        {
            self.asm.locate(span);
            self.asm.place(label);
            self.copy(at(RDX, Type::I64), values[0], Type::I64);
            self.copy(at(RAX, Type::I64), values[1], Type::I64);
            self.asm.load_immediate(Register::ESI, site.into());
            self.asm.jump(Jmp_rel32_64, report);
        }
    }

    fn list(&mut self, body: &[Inst]) {
        for inst in body {
            self.position += 1;
            self.asm.locate(inst.span);
            match inst.kind {
                InstKind::Set(result, _)
                    if self.liveness.folded.contains_key(&result)
                        || self.summary.constant(result).is_some() => {}
                InstKind::Set(result, op) => {
                    let place = match op {
                        Op::Const(bits) => {
                            let place = self.result(result, &[]);
                            self.load_constant(place, bits, self.ty(result));
                            place
                        }
                        _ if is_general(self.ty(result)) => self.general_op(result, op),
                        _ => self.vector_op(result, op),
                    };
                    self.finish(Some((result, place)));
                }
                InstKind::Store(address, storage, value) => {
                    self.store(address, storage, value);
                    self.finish(None);
                }
                InstKind::MaskedStore(address, mask, value) => {
                    self.masked_store(address, mask, value);
                    self.finish(None);
                }
                InstKind::Prefetch(address) => {
                    let line = self.address(address);
                    self.asm.emit(Prefetcht0_m8, &[line]);
                    self.finish(None);
                }
                InstKind::Trap {
                    condition,
                    site,
                    values,
                } => {
                    let (holds, label) = (self.test(condition), self.asm.label());
                    let values = values.map(|value| self.operand_or_immediate(value));
                    self.asm.jump(holds.codes().jump, label);
                    self.traps.push(TrapStub {
                        label,
                        site,
                        values,
                        span: inst.span,
                    });
                    self.finish(None);
                }
                InstKind::If {
                    condition,
                    ref then,
                    ref otherwise,
                } => self.branch(condition, then, otherwise),
                InstKind::For {
                    counter,
                    start,
                    end,
                    ref body,
                } => self.counted_loop(counter, [start, end], body, inst.span),
                _ => {}
            }
        }
    }

    /// The second arm ends with its values where the first left them.
    fn branch(&mut self, condition: Reg, then: &[Inst], otherwise: &[Inst]) {
        let (holds, second, after) = (self.test(condition), self.asm.label(), self.asm.label());
        self.finish(None);
        self.asm.jump(holds.codes().jump_unless, second);
        let before = self.state;
        self.list(then);
        let end = self.position + count(otherwise) + 1;
        self.forget_dead(end);
        let merged = std::mem::replace(&mut self.state, before);
        self.forget_dead(self.position + 1);
        if !otherwise.is_empty() || self.state != merged {
            self.asm.jump(Jmp_rel32_64, after);
        }
        self.asm.place(second);
        self.list(otherwise);
        self.position = end;
        self.forget_dead(end);
        self.conform(&merged);
        self.asm.place(after);
    }

    fn counted_loop(&mut self, counter: Reg, [start, end]: [Reg; 2], body: &[Inst], span: Span) {
        let (first, head, after) = (self.position, self.asm.label(), self.asm.label());
        let place = self.result_from(counter, start);
        self.finish(Some((counter, place)));
        self.forget_dead(first + 1);
        let around = self
            .liveness
            .loops
            .get(&first)
            .map_or(self.state, |info| self.plan_loop(info));
        self.conform(&around);
        if !matches!((self.immediate(start), self.immediate(end)), (Some(start), Some(end)) if start < end)
        {
            self.compare_in_place(counter, end);
            self.asm.jump(Jge_rel32_64, after);
        }
        if body
            .iter()
            .all(|inst| !matches!(inst.kind, InstKind::For { .. }))
        {
            self.asm.align(LOOP_ALIGNMENT);
        }
        self.asm.place(head);
        self.list(body);
        self.position += 1;
        self.asm.locate(span);
        self.forget_set_after(first);
        self.forget_dead(self.position);
        self.conform(&around);
        let index = self.operand(counter);
        self.asm.emit(Inc_rm64, &[index]);
        self.compare_in_place(counter, end);
        self.asm.jump(Jl_rel32_64, head);
        self.asm.place(after);
        self.finish(None);
        self.forget_dead(self.position + 1);
    }

    /// Compares two `I64`s wherever they are.
    fn compare_in_place(&mut self, a: Reg, b: Reg) {
        let (a, mut b) = (self.operand(a), self.operand_or_immediate(b));
        if matches!((a, b), (Arg::Memory(_), Arg::Memory(_))) {
            self.copy(at(RAX, Type::I64), b, Type::I64);
            b = at(RAX, Type::I64);
        }
        let code = match b {
            Arg::Reg(_) => Cmp_rm64_r64,
            Arg::Memory(_) => Cmp_r64_rm64,
            Arg::Immediate(_) => Cmp_rm64_imm32,
        };
        self.asm.emit(code, &[a, b]);
    }
}

/// How many numbers the instructions of `body` take.
fn count(body: &[Inst]) -> u32 {
    body.iter()
        .map(|inst| {
            1 + u32::from(inst.bodies().next().is_some())
                + inst.bodies().map(|body| count(body)).sum::<u32>()
        })
        .sum()
}

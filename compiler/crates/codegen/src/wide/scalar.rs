//! Instructions whose result is in a general register, tests of conditions, and stores.

use iced_x86::Code::{self, *};
use iced_x86::{MemoryOperand, Register};

use super::assembler::{Arg, Condition};
use super::registers::{Emitter, Place, RAX, RDX, at, form, register};
use crate::lir::{Address, BinaryOp, Comparison, Op, Reg, Storage, Type, UnaryOp};

impl Emitter<'_> {
    pub(super) fn general_op(&mut self, result: Reg, op: Op) -> Place {
        let ty = self.ty(result);
        match op {
            Op::Binary(op, a, b) => self.integer_binary(result, op, a, b),
            Op::Offset(base, bytes) => self.integer_binary(result, BinaryOp::Add, base, bytes),
            Op::Unary(UnaryOp::Clz, a) => {
                self.simple(result, form([Lzcnt_r32_rm32, Lzcnt_r64_rm64], ty), a)
            }
            Op::Unary(_, a) => self.simple(result, form([Popcnt_r32_rm32, Popcnt_r64_rm64], ty), a),
            Op::Compare(comparison, a, b) => {
                let set = self.compare(comparison, a, b).codes().set;
                self.asm.emit(set, &[Arg::Reg(Register::AL)]);
                let place = self.result(result, &[a, b]);
                self.asm
                    .emit(Movzx_r32_rm8, &[at(place, ty), Arg::Reg(Register::AL)]);
                place
            }
            Op::Select(condition, a, b) => {
                let (holds, chosen) = (self.test(condition), self.operand(a));
                let place = self.result_from(result, b);
                self.asm
                    .emit(form(holds.codes().moves, ty), &[at(place, ty), chosen]);
                place
            }
            Op::Convert {
                value,
                signed: true,
            } if ty == Type::I64 => self.simple(result, Movsxd_r64_rm32, value),
            Op::Convert { value, .. } => {
                let source = self.in_register(value);
                let place = self.result(result, &[value]);
                self.asm
                    .emit(Mov_r32_rm32, &[at(place, Type::I32), at(source, Type::I32)]);
                place
            }
            Op::Bitcast(value) => {
                let source = at(self.in_register(value), Type::F32);
                let place = self.result(result, &[]);
                self.asm.emit(
                    form([VEX_Vmovd_rm32_xmm, VEX_Vmovq_rm64_xmm], ty),
                    &[at(place, ty), source],
                );
                place
            }
            Op::Extract(vector, lane) => {
                let quad = self.quad_with(vector, lane);
                let place = self.result(result, &[]);
                self.asm.emit(
                    form([VEX_Vpextrd_rm32_xmm_imm8, VEX_Vpextrq_rm64_xmm_imm8], ty),
                    &[
                        at(place, ty),
                        quad,
                        Arg::Immediate((lane % ty.lanes_in_quad()).into()),
                    ],
                );
                place
            }
            Op::Load(address, storage) => {
                let code = match storage {
                    Storage::Whole => form([Mov_r32_rm32, Mov_r64_rm64], ty),
                    Storage::I8 => Movsx_r32_rm8,
                    Storage::U8 => Movzx_r32_rm8,
                    Storage::I16 => Movsx_r32_rm16,
                    Storage::U16 => Movzx_r32_rm16,
                    Storage::F16 => return self.decline(),
                };
                let source = self.address(address);
                let place = self.result(result, &[address.base]);
                self.asm.emit(code, &[at(place, ty), source]);
                place
            }
            Op::Copy(value) => self.result_from(result, value),
            _ => self.decline(),
        }
    }

    /// For an operation that no register of this kind can hold.
    pub(super) fn decline(&mut self) -> Place {
        self.asm.fail(INVALID);
        RAX
    }

    /// `code result, value`.
    pub(super) fn simple(&mut self, result: Reg, code: Code, value: Reg) -> Place {
        let source = self.operand(value);
        let place = self.result(result, &[value]);
        self.asm.emit(code, &[at(place, self.ty(result)), source]);
        place
    }

    fn integer_binary(&mut self, result: Reg, op: BinaryOp, a: Reg, b: Reg) -> Place {
        let (ty, immediate) = (self.ty(result), self.immediate(b));
        let (with_register, with_immediate) = match op {
            BinaryOp::Add
                if self.is_in_register(a)
                    && !self.can_overwrite(a, result)
                    && (immediate.is_some() || self.is_in_register(b)) =>
            {
                let base = register(self.in_register(a), Type::I64);
                let sum = match immediate {
                    Some(offset) => MemoryOperand::with_base_displ(base, offset.into()),
                    None => MemoryOperand::with_base_index(
                        base,
                        register(self.in_register(b), Type::I64),
                    ),
                };
                let place = self.result(result, &[a, b]);
                self.asm.emit(
                    form([Lea_r32_m, Lea_r64_m], ty),
                    &[at(place, ty), Arg::Memory(sum)],
                );
                return place;
            }
            BinaryOp::Add => (
                [Add_r32_rm32, Add_r64_rm64],
                [Add_rm32_imm32, Add_rm64_imm32],
            ),
            BinaryOp::Sub => (
                [Sub_r32_rm32, Sub_r64_rm64],
                [Sub_rm32_imm32, Sub_rm64_imm32],
            ),
            BinaryOp::And => (
                [And_r32_rm32, And_r64_rm64],
                [And_rm32_imm32, And_rm64_imm32],
            ),
            BinaryOp::Or => ([Or_r32_rm32, Or_r64_rm64], [Or_rm32_imm32, Or_rm64_imm32]),
            BinaryOp::Xor => (
                [Xor_r32_rm32, Xor_r64_rm64],
                [Xor_rm32_imm32, Xor_rm64_imm32],
            ),
            BinaryOp::Mul => (
                [Imul_r32_rm32, Imul_r64_rm64],
                [Imul_r32_rm32_imm32, Imul_r64_rm64_imm32],
            ),
            BinaryOp::Shl => (
                [VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64],
                [Shl_rm32_imm8, Shl_rm64_imm8],
            ),
            BinaryOp::Shr => (
                [VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64],
                [Sar_rm32_imm8, Sar_rm64_imm8],
            ),
            BinaryOp::ShrU => (
                [VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64],
                [Shr_rm32_imm8, Shr_rm64_imm8],
            ),
            BinaryOp::Min | BinaryOp::Max => {
                let other = self.operand(b);
                let place = self.result_from(result, a);
                self.asm.emit(
                    form([Cmp_r32_rm32, Cmp_r64_rm64], ty),
                    &[at(place, ty), other],
                );
                self.asm.emit(
                    form(
                        if op == BinaryOp::Min {
                            [Cmovg_r32_rm32, Cmovg_r64_rm64]
                        } else {
                            [Cmovl_r32_rm32, Cmovl_r64_rm64]
                        },
                        ty,
                    ),
                    &[at(place, ty), other],
                );
                return place;
            }
            BinaryOp::Div | BinaryOp::DivU | BinaryOp::Rem | BinaryOp::RemU => {
                return self.divide(result, op, a, b);
            }
        };
        let (code, second) = match (op, immediate) {
            (_, Some(value)) => (form(with_immediate, ty), Arg::Immediate(value)),
            (BinaryOp::Shl | BinaryOp::Shr | BinaryOp::ShrU, None) => {
                (form(with_register, ty), at(self.in_register(b), ty))
            }
            (_, None) => (form(with_register, ty), self.operand(b)),
        };
        if matches!(
            (op, immediate),
            (BinaryOp::Mul, Some(_)) | (BinaryOp::Shl | BinaryOp::Shr | BinaryOp::ShrU, None)
        ) {
            let first = self.operand(a);
            let place = self.result(result, &[a, b]);
            self.asm.emit(code, &[at(place, ty), first, second]);
            return place;
        }
        let place = self.result_from(result, a);
        self.asm.emit(code, &[at(place, ty), second]);
        place
    }

    fn divide(&mut self, result: Reg, op: BinaryOp, a: Reg, b: Reg) -> Place {
        let (ty, divisor) = (self.ty(result), self.operand(b));
        self.load(RAX, a);
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) {
            self.asm.emit(form([Cdq, Cqo], ty), &[]);
            self.asm.emit(form([Idiv_rm32, Idiv_rm64], ty), &[divisor]);
        } else {
            self.load_constant(RDX, 0, ty);
            self.asm.emit(form([Div_rm32, Div_rm64], ty), &[divisor]);
        }
        let place = self.result(result, &[a, b]);
        self.copy(
            at(place, ty),
            at(
                if matches!(op, BinaryOp::Div | BinaryOp::DivU) {
                    RAX
                } else {
                    RDX
                },
                ty,
            ),
            ty,
        );
        place
    }

    /// Sets the flags from a scalar condition, and tells how to read them.
    pub(super) fn test(&mut self, condition: Reg) -> Condition {
        if let Some(Op::Compare(comparison, a, b)) = self.liveness.folded.get(&condition) {
            return self.compare(*comparison, *a, *b);
        }
        let value = at(self.in_register(condition), Type::I32);
        self.asm.emit(Test_rm32_r32, &[value, value]);
        Condition::NotEqual
    }

    fn compare(&mut self, comparison: Comparison, a: Reg, b: Reg) -> Condition {
        let ty = self.ty(a);
        if ty.is_float() {
            // With the operands swapped, "above" is false for a NaN.
            let (second, first) = (at(self.in_register(b), ty), self.operand(a));
            let code = if ty == Type::F32 {
                VEX_Vucomiss_xmm_xmmm32
            } else {
                VEX_Vucomisd_xmm_xmmm64
            };
            self.asm.emit(code, &[second, first]);
            return match comparison {
                Comparison::Lt => Condition::Above,
                Comparison::Le => Condition::AboveOrEqual,
                _ => {
                    self.asm.emit(Sete_rm8, &[Arg::Reg(Register::AL)]);
                    self.asm.emit(Setnp_rm8, &[Arg::Reg(Register::DL)]);
                    self.asm.emit(
                        Test_rm8_r8,
                        &[Arg::Reg(Register::AL), Arg::Reg(Register::DL)],
                    );
                    Condition::NotEqual
                }
            };
        }
        let (first, second) = (at(self.in_register(a), ty), self.operand_or_immediate(b));
        let codes = if matches!(second, Arg::Immediate(_)) {
            [Cmp_rm32_imm32, Cmp_rm64_imm32]
        } else {
            [Cmp_r32_rm32, Cmp_r64_rm64]
        };
        self.asm.emit(form(codes, ty), &[first, second]);
        match comparison {
            Comparison::Eq => Condition::Equal,
            Comparison::Ne => Condition::NotEqual,
            Comparison::Lt => Condition::Less,
            Comparison::Le => Condition::LessOrEqual,
            Comparison::LtU => Condition::Below,
            Comparison::LeU => Condition::BelowOrEqual,
        }
    }

    pub(super) fn store(&mut self, address: Address, storage: Storage, value: Reg) {
        let (ty, target) = (self.ty(value), self.address(address));
        if let Some(Op::Extract(vector, lane)) = self.liveness.folded.get(&value) {
            return match self.quad_with(*vector, *lane) {
                quad if lane % 4 == 0 => self.copy(target, quad, Type::F32),
                quad => self.asm.emit(
                    VEX_Vextractps_rm32_xmm_imm8,
                    &[target, quad, Arg::Immediate((lane % 4).into())],
                ),
            };
        }
        let source = at(self.in_register(value), ty);
        let (code, low) = match storage {
            Storage::Whole => return self.copy(target, source, ty),
            Storage::F16 => return self.store_halves(target, source, ty),
            _ if ty.is_vector() => return self.store_narrow(target, storage, value),
            Storage::I8 | Storage::U8 => (Mov_rm8_r8, Register::AL),
            Storage::I16 | Storage::U16 => (Mov_rm16_r16, Register::AX),
        };
        self.copy(at(RAX, ty), source, ty);
        self.asm.emit(code, &[target, Arg::Reg(low)]);
    }
}

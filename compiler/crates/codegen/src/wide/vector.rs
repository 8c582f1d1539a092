//! Instructions whose result is in a vector register: vectors, and scalar floats.

use iced_x86::Code::{self, *};

use super::assembler::Arg::{self, Immediate};
use super::assembler::MASK;
use super::masks::{COMPARE_FLOATS, sized};
use super::registers::{Emitter, Place, RAX, at, form, is_general};
use super::shuffle::XMM;
use crate::lir::{BinaryOp, Comparison, Lane, Op, Reg, Storage, Type, UnaryOp};

// The three multiply-adds. Only the last operand may be in memory.
const OVERWRITES_ADDEND: [Code; 4] = [
    VEX_Vfmadd231ps_xmm_xmm_xmmm128,
    VEX_Vfmadd231ps_ymm_ymm_ymmm256,
    VEX_Vfmadd231ss_xmm_xmm_xmmm32,
    VEX_Vfmadd231sd_xmm_xmm_xmmm64,
];
const OVERWRITES_FACTOR_ADDEND_LAST: [Code; 4] = [
    VEX_Vfmadd213ps_xmm_xmm_xmmm128,
    VEX_Vfmadd213ps_ymm_ymm_ymmm256,
    VEX_Vfmadd213ss_xmm_xmm_xmmm32,
    VEX_Vfmadd213sd_xmm_xmm_xmmm64,
];
const OVERWRITES_FACTOR_FACTOR_LAST: [Code; 4] = [
    VEX_Vfmadd132ps_xmm_xmm_xmmm128,
    VEX_Vfmadd132ps_ymm_ymm_ymmm256,
    VEX_Vfmadd132ss_xmm_xmm_xmmm32,
    VEX_Vfmadd132sd_xmm_xmm_xmmm64,
];

impl Emitter<'_> {
    pub(super) fn vector_op(&mut self, result: Reg, op: Op) -> Place {
        let ty = self.ty(result);
        match op {
            Op::Bitcast(value) if !ty.is_vector() => self.simple(
                result,
                form([VEX_Vmovd_xmm_rm32, VEX_Vmovq_xmm_rm64], self.ty(value)),
                value,
            ),
            Op::Copy(value) | Op::Bitcast(value) => self.result_from(result, value),
            Op::Load(address, storage) if storage != Storage::Whole => {
                self.load_narrow(result, address, storage)
            }
            Op::Unary(UnaryOp::RoundToHalf, value) => self.round_to_half(result, value),
            Op::DotAdd(packing, a, b, c) => self.dot_add(result, packing, [a, b, c]),
            Op::Binary(BinaryOp::Mul, a, b) if ty.lane == Lane::I64 => {
                self.multiply_long(result, a, b)
            }
            Op::MaskedLoad(address, mask) => self.masked_load(result, address, mask),
            Op::Load(address, _) => {
                let source = self.address(address);
                let place = self.result(result, &[]);
                self.copy(at(place, ty), source, ty);
                place
            }
            Op::Unary(op, value) => self.float_unary(result, op, value),
            Op::Binary(op, a, b) => self.vector_binary(result, op, a, b),
            Op::MulAdd(a, b, c) => self.multiply_add(result, a, b, c),
            Op::Compare(comparison, a, b) if self.avx512 => {
                self.masked_compare(result, comparison, a, b)
            }
            Op::Compare(comparison, a, b) => self.mask(result, comparison, a, b),
            Op::Select(condition, a, b) if self.avx512 && ty.is_vector() => {
                self.masked_select(result, condition, a, b)
            }
            Op::Select(condition, a, b) => self.select(result, condition, a, b),
            Op::Convert { value, signed } => self.convert(result, value, signed),
            Op::Splat(value) => {
                let source = self.lane_source(value);
                let place = self.result(result, &[value]);
                self.broadcast(at(place, ty), source, ty);
                place
            }
            Op::Extract(vector, lane) => self.extract(result, vector, lane),
            Op::Insert(vector, lane, value) if self.avx512 => {
                let source = self.lane_source(value);
                self.masked_insert(result, vector, lane, source)
            }
            Op::Insert(vector, lane, value) => self.insert(result, vector, lane, value),
            Op::Shuffle(a, b, picks) => self.shuffle(result, [a, b], &picks[..ty.lanes.into()]),
            Op::Const(_) | Op::Offset(..) | Op::Constant(_) | Op::Allocate(_) | Op::Output(..) => {
                self.decline()
            }
        }
    }

    fn extract(&mut self, result: Reg, vector: Reg, lane: u8) -> Place {
        let (quad, ty) = (self.quad_with(vector, lane), self.ty(result));
        let place = self.result(result, &[vector]);
        // The lane's first 32-bit word goes to the front, and the next one after it, for a 64-bit lane.
        let word = i32::from(lane % ty.lanes_in_quad()) * ty.lane_bits() as i32 / 32;
        if word == 0 {
            self.copy(at(place, XMM), quad, XMM);
        } else {
            let order = Immediate(word | ((word + 1) % 4) << 2);
            self.asm.emit(
                VEX_Vpermilps_xmm_xmmm128_imm8,
                &[at(place, XMM), quad, order],
            );
        }
        place
    }

    fn insert(&mut self, result: Reg, vector: Reg, lane: u8, value: Reg) -> Place {
        let ty = self.ty(result);
        let (rest, source) = (at(self.in_register(vector), ty), self.lane_source(value));
        let spread = at(self.temporary(ty), ty);
        self.broadcast(spread, source, ty);
        let place = self.result(result, &[vector]);
        let code = form(
            [
                VEX_Vblendps_xmm_xmm_xmmm128_imm8,
                VEX_Vblendps_ymm_ymm_ymmm256_imm8,
            ],
            ty,
        );
        self.asm
            .emit(code, &[at(place, ty), rest, spread, Immediate(1 << lane)]);
        place
    }

    /// `code result, a, b, rest…`.
    pub(super) fn three(
        &mut self,
        result: Reg,
        code: Code,
        [a, b]: [Reg; 2],
        last: Option<Arg>,
    ) -> Place {
        let ty = self.ty(result);
        // `b` first, so that making room for `a` cannot evict it.
        self.operand(b);
        let first = at(self.in_register(a), ty);
        self.keep_if_shared(b);
        let second = self.operand(b);
        let place = self.result(result, &[a, b]);
        let args = [at(place, ty), first, second, last.unwrap_or(second)];
        self.asm
            .emit(code, &args[..3 + usize::from(last.is_some())]);
        place
    }

    /// The operands of a commutative operation, with one that is in a register first.
    pub(super) fn commuted(&self, a: Reg, b: Reg) -> [Reg; 2] {
        if self.is_in_register(a) || !self.is_in_register(b) && self.summary.constant(a).is_none() {
            [a, b]
        } else {
            [b, a]
        }
    }

    fn float_unary(&mut self, result: Reg, op: UnaryOp, value: Reg) -> Place {
        let ty = self.ty(result);
        let (source, sign) = (
            at(self.in_register(value), ty),
            1u64 << (ty.lane_bits() - 1),
        );
        let place = self.result(result, &[value]);
        let target = at(place, ty);
        let mut with_bits = |codes: [Code; 2], bits: u64| {
            let bits = self.splat_constant(bits, ty);
            self.asm.emit(form(codes, ty), &[target, source, bits]);
            place
        };
        // A scalar form also names the register that its upper lanes come from.
        let mut args = vec![target, source];
        args.extend((!ty.is_vector()).then_some(source));
        let rounding = match op {
            UnaryOp::Neg => {
                return with_bits(
                    [VEX_Vxorps_xmm_xmm_xmmm128, VEX_Vxorps_ymm_ymm_ymmm256],
                    sign,
                );
            }
            UnaryOp::Abs => {
                return with_bits(
                    [VEX_Vandps_xmm_xmm_xmmm128, VEX_Vandps_ymm_ymm_ymmm256],
                    sign - 1,
                );
            }
            UnaryOp::Sqrt => None,
            UnaryOp::Nearest => Some(8),
            UnaryOp::Floor => Some(9),
            UnaryOp::Ceil => Some(10),
            UnaryOp::Trunc => Some(11),
            UnaryOp::Clz | UnaryOp::Popcount | UnaryOp::RoundToHalf => return self.decline(),
        };
        args.extend(rounding.map(Immediate));
        let codes = match rounding {
            Some(_) => [
                VEX_Vroundps_xmm_xmmm128_imm8,
                VEX_Vroundps_ymm_ymmm256_imm8,
                VEX_Vroundss_xmm_xmm_xmmm32_imm8,
                VEX_Vroundsd_xmm_xmm_xmmm64_imm8,
            ],
            None => [
                VEX_Vsqrtps_xmm_xmmm128,
                VEX_Vsqrtps_ymm_ymmm256,
                VEX_Vsqrtss_xmm_xmm_xmmm32,
                VEX_Vsqrtsd_xmm_xmm_xmmm64,
            ],
        };
        self.asm.emit(form(codes, ty), &args);
        place
    }

    fn vector_binary(&mut self, result: Reg, op: BinaryOp, a: Reg, b: Reg) -> Place {
        use BinaryOp::*;
        let ty = self.ty(result);
        let Some(code) = binary_code(op, ty) else {
            return self.decline();
        };
        match (op, self.immediate(b)) {
            (Shl | Shr | ShrU, Some(count)) => {
                let source = at(self.in_register(a), ty);
                let place = self.result(result, &[a]);
                self.asm
                    .emit(code, &[at(place, ty), source, Immediate(count)]);
                place
            }
            (Add | Mul | And | Or | Xor, _) => self.three(result, code, self.commuted(a, b), None),
            _ => self.three(result, code, [a, b], None),
        }
    }

    /// The instruction overwrites one of its operands, so this picks the form that overwrites a dead one.
    fn multiply_add(&mut self, result: Reg, a: Reg, b: Reg, c: Reg) -> Place {
        let ty = self.ty(result);
        for operand in [a, b, c]
            .into_iter()
            .filter(|operand| self.is_in_register(*operand))
            .collect::<Vec<_>>()
        {
            self.operand(operand);
        }
        let dead_factor = [(a, b), (b, a)]
            .into_iter()
            .find(|(factor, _)| self.can_overwrite(*factor, result));
        let (codes, overwritten, [second, third]) = match dead_factor {
            _ if c == result || self.can_overwrite(c, result) => {
                (OVERWRITES_ADDEND, c, self.commuted(a, b))
            }
            Some((factor, other)) if self.is_in_register(other) => {
                (OVERWRITES_FACTOR_ADDEND_LAST, factor, [other, c])
            }
            Some((factor, other)) => (OVERWRITES_FACTOR_FACTOR_LAST, factor, [c, other]),
            None => (OVERWRITES_ADDEND, c, self.commuted(a, b)),
        };
        let second = at(self.in_register(second), ty);
        self.keep_if_shared(third);
        let third = self.operand(third);
        let place = self.result_from(result, overwritten);
        self.asm
            .emit(form(codes, ty), &[at(place, ty), second, third]);
        place
    }

    fn mask(&mut self, result: Reg, comparison: Comparison, a: Reg, b: Reg) -> Place {
        let ty = self.ty(result);
        if self.ty(a).is_float() {
            // The predicates for "equal", "less" and "at most", and for their mirror images.
            let (forward, mirrored) = match comparison {
                Comparison::Lt => (0x11, 0x1e),
                Comparison::Le => (0x12, 0x1d),
                _ => (0, 0),
            };
            let operands = self.commuted(a, b);
            let predicate = Immediate(if operands[0] == a { forward } else { mirrored });
            return self.three(
                result,
                form(
                    [
                        VEX_Vcmpps_xmm_xmm_xmmm128_imm8,
                        VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
                    ],
                    ty,
                ),
                operands,
                Some(predicate),
            );
        }
        let place = match comparison {
            Comparison::Eq | Comparison::Ne => self.three(
                result,
                form(
                    [VEX_Vpcmpeqd_xmm_xmm_xmmm128, VEX_Vpcmpeqd_ymm_ymm_ymmm256],
                    ty,
                ),
                self.commuted(a, b),
                None,
            ),
            _ => self.three(
                result,
                form(
                    [VEX_Vpcmpgtd_xmm_xmm_xmmm128, VEX_Vpcmpgtd_ymm_ymm_ymmm256],
                    ty,
                ),
                if comparison == Comparison::Lt {
                    [b, a]
                } else {
                    [a, b]
                },
                None,
            ),
        };
        if matches!(comparison, Comparison::Ne | Comparison::Le) {
            let ones = self.splat_constant(u32::MAX.into(), ty);
            self.asm.emit(
                form([VEX_Vpxor_xmm_xmm_xmmm128, VEX_Vpxor_ymm_ymm_ymmm256], ty),
                &[at(place, ty), at(place, ty), ones],
            );
        }
        place
    }

    fn select(&mut self, result: Reg, condition: Reg, a: Reg, b: Reg) -> Place {
        let ty = self.ty(result);
        if ty.is_vector() {
            let mask = at(self.in_register(condition), ty);
            return self.three(
                result,
                form(
                    [
                        VEX_Vblendvps_xmm_xmm_xmmm128_xmm,
                        VEX_Vblendvps_ymm_ymm_ymmm256_ymm,
                    ],
                    ty,
                ),
                [b, a],
                Some(mask),
            );
        }
        let (holds, chosen, after) = (self.test(condition), self.operand(a), self.asm.label());
        let place = self.result_from(result, b);
        self.asm.jump(holds.codes().jump_unless, after);
        self.copy(at(place, ty), chosen, ty);
        self.asm.place(after);
        place
    }

    fn convert(&mut self, result: Reg, value: Reg, signed: bool) -> Place {
        let (from, ty) = (self.ty(value), self.ty(result));
        if ty.is_vector() && ty.is_float() {
            return self.simple(
                result,
                form([VEX_Vcvtdq2ps_xmm_xmmm128, VEX_Vcvtdq2ps_ymm_ymmm256], ty),
                value,
            );
        }
        let mut source = at(self.in_register(value), from);
        let place = self.result(result, &[]);
        let (target, is_double) = (at(place, ty), ty == Type::F64);
        if ty.is_vector() {
            // Out of range gives the least integer. It is flipped where the value is too large, and cleared for NaN.
            let (mask, limit) = (
                at(self.temporary(ty), ty),
                self.splat_constant(2f32.powi(31).to_bits().into(), ty),
            );
            self.asm.emit(
                form([VEX_Vcvttps2dq_xmm_xmmm128, VEX_Vcvttps2dq_ymm_ymmm256], ty),
                &[target, source],
            );
            for (other, predicate, combine) in [
                (
                    limit,
                    0x1d,
                    [VEX_Vpxor_xmm_xmm_xmmm128, VEX_Vpxor_ymm_ymm_ymmm256],
                ),
                (
                    source,
                    0,
                    [VEX_Vpand_xmm_xmm_xmmm128, VEX_Vpand_ymm_ymm_ymmm256],
                ),
            ] {
                if self.avx512 {
                    self.asm.emit(
                        sized(COMPARE_FLOATS, ty),
                        &[Arg::Reg(MASK), source, other, Immediate(predicate)],
                    );
                    self.spread_mask(mask, ty);
                } else {
                    let code = form(
                        [
                            VEX_Vcmpps_xmm_xmm_xmmm128_imm8,
                            VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
                        ],
                        ty,
                    );
                    self.asm
                        .emit(code, &[mask, source, other, Immediate(predicate)]);
                }
                self.asm.emit(form(combine, ty), &[target, target, mask]);
            }
        } else if from.is_float() {
            let code = if is_double {
                VEX_Vcvtss2sd_xmm_xmm_xmmm32
            } else {
                VEX_Vcvtsd2ss_xmm_xmm_xmmm64
            };
            self.asm.emit(code, &[target, source, source]);
        } else {
            if !signed {
                self.copy(at(RAX, from), source, from);
                source = at(RAX, Type::I64);
            }
            let codes = if is_double {
                [VEX_Vcvtsi2sd_xmm_xmm_rm32, VEX_Vcvtsi2sd_xmm_xmm_rm64]
            } else {
                [VEX_Vcvtsi2ss_xmm_xmm_rm32, VEX_Vcvtsi2ss_xmm_xmm_rm64]
            };
            self.load_constant(place, 0, ty);
            self.asm.emit(
                form(codes, if signed { from } else { Type::I64 }),
                &[target, target, source],
            );
        }
        place
    }

    /// Where a scalar can be broadcast from: memory, or a vector register.
    fn lane_source(&mut self, value: Reg) -> Arg {
        match self.operand(value) {
            general @ Arg::Reg(_) if is_general(self.ty(value)) => {
                let moved = at(self.temporary(XMM), XMM);
                self.asm.emit(
                    form([VEX_Vmovd_xmm_rm32, VEX_Vmovq_xmm_rm64], self.ty(value)),
                    &[moved, general],
                );
                moved
            }
            source => source,
        }
    }

    fn broadcast(&mut self, target: Arg, source: Arg, ty: Type) {
        let codes = match source {
            Arg::Reg(_) => [VEX_Vbroadcastss_xmm_xmm, VEX_Vbroadcastss_ymm_xmm],
            _ => [VEX_Vbroadcastss_xmm_m32, VEX_Vbroadcastss_ymm_m32],
        };
        self.asm.emit(form(codes, ty), &[target, source]);
    }
}

/// `None` for what no vector register can do.
fn binary_code(op: BinaryOp, ty: Type) -> Option<Code> {
    use BinaryOp::*;
    let code = match (op, ty.is_float()) {
        (Add, true) => form(
            [
                VEX_Vaddps_xmm_xmm_xmmm128,
                VEX_Vaddps_ymm_ymm_ymmm256,
                VEX_Vaddss_xmm_xmm_xmmm32,
                VEX_Vaddsd_xmm_xmm_xmmm64,
            ],
            ty,
        ),
        (Sub, true) => form(
            [
                VEX_Vsubps_xmm_xmm_xmmm128,
                VEX_Vsubps_ymm_ymm_ymmm256,
                VEX_Vsubss_xmm_xmm_xmmm32,
                VEX_Vsubsd_xmm_xmm_xmmm64,
            ],
            ty,
        ),
        (Mul, true) => form(
            [
                VEX_Vmulps_xmm_xmm_xmmm128,
                VEX_Vmulps_ymm_ymm_ymmm256,
                VEX_Vmulss_xmm_xmm_xmmm32,
                VEX_Vmulsd_xmm_xmm_xmmm64,
            ],
            ty,
        ),
        (Div, true) => form(
            [
                VEX_Vdivps_xmm_xmm_xmmm128,
                VEX_Vdivps_ymm_ymm_ymmm256,
                VEX_Vdivss_xmm_xmm_xmmm32,
                VEX_Vdivsd_xmm_xmm_xmmm64,
            ],
            ty,
        ),
        (Min, true) => form(
            [
                VEX_Vminps_xmm_xmm_xmmm128,
                VEX_Vminps_ymm_ymm_ymmm256,
                VEX_Vminss_xmm_xmm_xmmm32,
                VEX_Vminsd_xmm_xmm_xmmm64,
            ],
            ty,
        ),
        (Max, true) => form(
            [
                VEX_Vmaxps_xmm_xmm_xmmm128,
                VEX_Vmaxps_ymm_ymm_ymmm256,
                VEX_Vmaxss_xmm_xmm_xmmm32,
                VEX_Vmaxsd_xmm_xmm_xmmm64,
            ],
            ty,
        ),
        (Add, false) => form([VEX_Vpaddd_xmm_xmm_xmmm128, VEX_Vpaddd_ymm_ymm_ymmm256], ty),
        (Sub, false) => form([VEX_Vpsubd_xmm_xmm_xmmm128, VEX_Vpsubd_ymm_ymm_ymmm256], ty),
        (Mul, false) => form(
            [VEX_Vpmulld_xmm_xmm_xmmm128, VEX_Vpmulld_ymm_ymm_ymmm256],
            ty,
        ),
        (Min, false) => form(
            [VEX_Vpminsd_xmm_xmm_xmmm128, VEX_Vpminsd_ymm_ymm_ymmm256],
            ty,
        ),
        (Max, false) => form(
            [VEX_Vpmaxsd_xmm_xmm_xmmm128, VEX_Vpmaxsd_ymm_ymm_ymmm256],
            ty,
        ),
        (And, _) => form([VEX_Vpand_xmm_xmm_xmmm128, VEX_Vpand_ymm_ymm_ymmm256], ty),
        (Or, _) => form([VEX_Vpor_xmm_xmm_xmmm128, VEX_Vpor_ymm_ymm_ymmm256], ty),
        (Xor, _) => form([VEX_Vpxor_xmm_xmm_xmmm128, VEX_Vpxor_ymm_ymm_ymmm256], ty),
        (Shl, _) => form([VEX_Vpslld_xmm_xmm_imm8, VEX_Vpslld_ymm_ymm_imm8], ty),
        (Shr, _) => form([VEX_Vpsrad_xmm_xmm_imm8, VEX_Vpsrad_ymm_ymm_imm8], ty),
        (ShrU, _) => form([VEX_Vpsrld_xmm_xmm_imm8, VEX_Vpsrld_ymm_ymm_imm8], ty),
        (Div | DivU | Rem | RemU, _) => return None,
    };
    Some(code)
}

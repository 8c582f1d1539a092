//! Masked loads and stores, and what else goes through AVX-512's mask register: comparisons, choices and inserts.

use iced_x86::Code::{self, *};
use iced_x86::Register;

use super::assembler::Arg::{self, Immediate};
use super::assembler::MASK;
use super::registers::{Emitter, Place, at, form};
use crate::lir::{Address, Comparison, Op, Reg, Type};

/// Picks among the forms for 128, 256 and 512 bits.
pub(super) fn sized(codes: [Code; 3], ty: Type) -> Code {
    codes[ty.bytes() as usize / 32]
}

pub(super) const COMPARE_FLOATS: [Code; 3] = [
    EVEX_Vcmpps_kr_k1_xmm_xmmm128b32_imm8,
    EVEX_Vcmpps_kr_k1_ymm_ymmm256b32_imm8,
    EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
];

impl Emitter<'_> {
    fn compare_to_mask(&mut self, comparison: Comparison, a: Reg, b: Reg) {
        let ty = self.ty(a);
        let integers = [
            EVEX_Vpcmpd_kr_k1_xmm_xmmm128b32_imm8,
            EVEX_Vpcmpd_kr_k1_ymm_ymmm256b32_imm8,
            EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
        ];
        // Floats and integers number these predicates alike.
        let predicate = match comparison {
            Comparison::Eq => 0,
            Comparison::Lt | Comparison::LtU => 1,
            Comparison::Le | Comparison::LeU => 2,
            Comparison::Ne => 4,
        };
        self.operand(b);
        let args = [
            Arg::Reg(MASK),
            at(self.in_register(a), ty),
            self.operand(b),
            Immediate(predicate),
        ];
        self.asm.emit(
            sized(
                if ty.is_float() {
                    COMPARE_FLOATS
                } else {
                    integers
                },
                ty,
            ),
            &args,
        );
    }

    /// Sets the lanes of `target` to -1 where the mask is set, and to 0 elsewhere.
    pub(super) fn spread_mask(&mut self, target: Arg, ty: Type) {
        let code = sized(
            [
                EVEX_Vpmovm2d_xmm_kr,
                EVEX_Vpmovm2d_ymm_kr,
                EVEX_Vpmovm2d_zmm_kr,
            ],
            ty,
        );
        self.asm.emit(code, &[target, Arg::Reg(MASK)]);
    }

    fn set_mask(&mut self, condition: Reg) {
        let ty = self.ty(condition);
        let args = [Arg::Reg(MASK), at(self.in_register(condition), ty)];
        let codes = [
            EVEX_Vpmovd2m_kr_xmm,
            EVEX_Vpmovd2m_kr_ymm,
            EVEX_Vpmovd2m_kr_zmm,
        ];
        self.asm.emit(sized(codes, ty), &args);
    }

    pub(super) fn masked_load(&mut self, result: Reg, address: Address, mask: Reg) -> Place {
        let (ty, source) = (self.ty(result), self.address(address));
        let lanes = at(self.in_register(mask), ty);
        let place = self.result(result, &[]);
        if self.avx512 {
            self.set_mask(mask);
            self.load_constant(place, 0, ty);
            let codes = [
                EVEX_Vmovups_xmm_k1z_xmmm128,
                EVEX_Vmovups_ymm_k1z_ymmm256,
                EVEX_Vmovups_zmm_k1z_zmmm512,
            ];
            self.asm
                .emit_masked(sized(codes, ty), &[at(place, ty), source]);
        } else {
            let codes = [VEX_Vmaskmovps_xmm_xmm_m128, VEX_Vmaskmovps_ymm_ymm_m256];
            self.asm
                .emit(form(codes, ty), &[at(place, ty), lanes, source]);
        }
        place
    }

    pub(super) fn masked_store(&mut self, address: Address, mask: Reg, value: Reg) {
        let (ty, target) = (self.ty(value), self.address(address));
        let [lanes, source] = [mask, value].map(|reg| at(self.in_register(reg), ty));
        if self.avx512 {
            self.set_mask(mask);
            let codes = [
                EVEX_Vmovups_xmmm128_k1z_xmm,
                EVEX_Vmovups_ymmm256_k1z_ymm,
                EVEX_Vmovups_zmmm512_k1z_zmm,
            ];
            self.asm.emit_masked(sized(codes, ty), &[target, source]);
        } else {
            let codes = [VEX_Vmaskmovps_m128_xmm_xmm, VEX_Vmaskmovps_m256_ymm_ymm];
            self.asm.emit(form(codes, ty), &[target, lanes, source]);
        }
    }

    pub(super) fn masked_compare(
        &mut self,
        result: Reg,
        comparison: Comparison,
        a: Reg,
        b: Reg,
    ) -> Place {
        self.compare_to_mask(comparison, a, b);
        let (place, ty) = (self.result(result, &[a, b]), self.ty(result));
        self.spread_mask(at(place, ty), ty);
        place
    }

    pub(super) fn masked_select(&mut self, result: Reg, condition: Reg, a: Reg, b: Reg) -> Place {
        let ty = self.ty(result);
        if let Some(Op::Compare(comparison, left, right)) = self.liveness.folded.get(&condition) {
            self.compare_to_mask(*comparison, *left, *right);
        } else {
            self.set_mask(condition);
        }
        let codes = [
            EVEX_Vblendmps_xmm_k1z_xmm_xmmm128b32,
            EVEX_Vblendmps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32,
        ];
        self.operand(a);
        let (otherwise, chosen) = (at(self.in_register(b), ty), self.operand(a));
        let place = self.result(result, &[a, b]);
        self.asm
            .emit_masked(sized(codes, ty), &[at(place, ty), otherwise, chosen]);
        place
    }

    /// `source` is memory or a vector register.
    pub(super) fn masked_insert(
        &mut self,
        result: Reg,
        vector: Reg,
        lane: u8,
        source: Arg,
    ) -> Place {
        let (ty, place) = (self.ty(result), self.result_from(result, vector));
        self.asm.load_immediate(Register::EAX, 1 << lane);
        self.asm
            .emit(VEX_Kmovw_kr_r32, &[Arg::Reg(MASK), Arg::Reg(Register::EAX)]);
        let codes = if ty.has_long_lanes() {
            [
                EVEX_Vpbroadcastq_xmm_k1z_xmmm64,
                EVEX_Vpbroadcastq_ymm_k1z_xmmm64,
                EVEX_Vpbroadcastq_zmm_k1z_xmmm64,
            ]
        } else {
            [
                EVEX_Vbroadcastss_xmm_k1z_xmmm32,
                EVEX_Vbroadcastss_ymm_k1z_xmmm32,
                EVEX_Vbroadcastss_zmm_k1z_xmmm32,
            ]
        };
        self.asm
            .emit_masked(sized(codes, ty), &[at(place, ty), source]);
        place
    }
}

//! Elements of 8 and 16 bits: widening loads, narrowing stores, float16 and dot products.

use iced_x86::Code::{self, *};
use iced_x86::Register;

use super::assembler::Arg::{self, Immediate};
use super::masks::sized;
use super::registers::{Emitter, Place, at, form};
use super::shuffle::XMM;
use crate::lir::{Address, Packing, Reg, Storage, Type};

const WIDEN_HALVES: [Code; 2] = [VEX_Vcvtph2ps_xmm_xmmm64, VEX_Vcvtph2ps_ymm_xmmm128];
const NARROW_TO_HALVES: [Code; 2] = [
    VEX_Vcvtps2ph_xmmm64_xmm_imm8,
    VEX_Vcvtps2ph_xmmm128_ymm_imm8,
];

/// The rounding of `vcvtps2ph` that goes to the nearest, whatever mode the thread is in.
const TO_NEAREST: Arg = Immediate(0);

/// An index of `vpshufb` that gives a zero.
const ZERO_BYTE: u8 = 0x80;

const EAX: Arg = Arg::Reg(Register::EAX);

impl Emitter<'_> {
    /// Loads a vector of narrow elements, or one float16.
    pub(super) fn load_narrow(&mut self, result: Reg, address: Address, storage: Storage) -> Place {
        let (ty, mut source) = (self.ty(result), self.address(address));
        let place = self.result(result, &[]);
        if !ty.is_vector() {
            self.asm.emit(Movzx_r32_rm16, &[EAX, source]);
            source = at(place, XMM);
            self.asm.emit(VEX_Vmovd_xmm_rm32, &[source, EAX]);
        }
        let codes = match storage {
            Storage::I8 => [VEX_Vpmovsxbd_xmm_xmmm32, VEX_Vpmovsxbd_ymm_xmmm64],
            Storage::U8 => [VEX_Vpmovzxbd_xmm_xmmm32, VEX_Vpmovzxbd_ymm_xmmm64],
            Storage::I16 => [VEX_Vpmovsxwd_xmm_xmmm64, VEX_Vpmovsxwd_ymm_xmmm128],
            Storage::U16 => [VEX_Vpmovzxwd_xmm_xmmm64, VEX_Vpmovzxwd_ymm_xmmm128],
            Storage::F16 => WIDEN_HALVES,
            Storage::Whole => return self.decline(),
        };
        self.asm.emit(form(codes, ty), &[at(place, ty), source]);
        place
    }

    pub(super) fn round_to_half(&mut self, result: Reg, value: Reg) -> Place {
        let ty = self.ty(result);
        let source = at(self.in_register(value), ty);
        let place = self.result(result, &[value]);
        let halves = at(place, ty.with_lanes((ty.lanes / 2).max(1)));
        self.asm
            .emit(form(NARROW_TO_HALVES, ty), &[halves, source, TO_NEAREST]);
        self.asm
            .emit(form(WIDEN_HALVES, ty), &[at(place, ty), halves]);
        place
    }

    pub(super) fn store_halves(&mut self, target: Arg, source: Arg, ty: Type) {
        let code = form(NARROW_TO_HALVES, ty);
        if ty.is_vector() {
            return self.asm.emit(code, &[target, source, TO_NEAREST]);
        }
        let half = at(self.temporary(XMM), XMM);
        self.asm.emit(code, &[half, source, TO_NEAREST]);
        self.asm.emit(VEX_Vmovd_rm32_xmm, &[EAX, half]);
        self.asm
            .emit(Mov_rm16_r16, &[target, Arg::Reg(Register::AX)]);
    }

    /// Stores the low one or two bytes of each lane.
    pub(super) fn store_narrow(&mut self, target: Arg, storage: Storage, value: Reg) {
        let ty = self.ty(value);
        let (source, size) = (
            at(self.in_register(value), ty),
            storage.lane_bytes(ty) as usize,
        );
        if self.avx512 {
            let codes = match size {
                1 => [
                    EVEX_Vpmovdb_xmmm32_k1z_xmm,
                    EVEX_Vpmovdb_xmmm64_k1z_ymm,
                    EVEX_Vpmovdb_xmmm128_k1z_zmm,
                ],
                _ => [
                    EVEX_Vpmovdw_xmmm64_k1z_xmm,
                    EVEX_Vpmovdw_xmmm128_k1z_ymm,
                    EVEX_Vpmovdw_ymmm256_k1z_zmm,
                ],
            };
            return self.asm.emit(sized(codes, ty), &[target, source]);
        }
        // No byte can leave its half of the register. So each half moves its own to their places, and they are joined.
        let mut picks = [ZERO_BYTE; 64];
        for byte in 0..usize::from(ty.lanes) * size {
            let lane = byte / size;
            picks[lane / 4 * 16 + byte] = (lane % 4 * 4 + byte % size) as u8;
        }
        let (picks, packed) = (self.asm.constant(bytemuck::cast(picks)), self.temporary(ty));
        let shuffle = form(
            [VEX_Vpshufb_xmm_xmm_xmmm128, VEX_Vpshufb_ymm_ymm_ymmm256],
            ty,
        );
        self.asm.emit(shuffle, &[at(packed, ty), source, picks]);
        let low = at(packed, XMM);
        if ty.lanes == 8 {
            let high = at(self.temporary(XMM), XMM);
            self.asm.emit(
                VEX_Vextractf128_xmmm128_ymm_imm8,
                &[high, at(packed, ty), Immediate(1)],
            );
            self.asm.emit(VEX_Vpor_xmm_xmm_xmmm128, &[low, low, high]);
        }
        let whole = match usize::from(ty.lanes) * size {
            4 => Type::F32,
            8 => Type::F64,
            _ => Type::F32.with_lanes(4),
        };
        self.copy(target, low, whole);
    }

    pub(super) fn dot_add(&mut self, result: Reg, packing: Packing, [a, b, c]: [Reg; 3]) -> Place {
        let ty = self.ty(result);
        // Marks the addend's register as in use, so that no factor is loaded over it.
        if self.is_in_register(c) {
            self.operand(c);
        }
        self.operand(b);
        let (left, right) = (at(self.in_register(a), ty), self.operand(b));
        let fused = match packing {
            Packing::Pairs => [
                EVEX_Vpdpwssd_xmm_k1z_xmm_xmmm128b32,
                EVEX_Vpdpwssd_ymm_k1z_ymm_ymmm256b32,
                EVEX_Vpdpwssd_zmm_k1z_zmm_zmmm512b32,
            ],
            Packing::Bytes => [
                EVEX_Vpdpbusd_xmm_k1z_xmm_xmmm128b32,
                EVEX_Vpdpbusd_ymm_k1z_ymm_ymmm256b32,
                EVEX_Vpdpbusd_zmm_k1z_zmm_zmmm512b32,
            ],
        };
        if self.vnni {
            let place = self.result_from(result, c);
            self.asm
                .emit(sized(fused, ty), &[at(place, ty), left, right]);
            return place;
        }
        if packing == Packing::Bytes {
            return self.decline();
        }
        let products = at(self.temporary(ty), ty);
        self.asm.emit(
            form(
                [VEX_Vpmaddwd_xmm_xmm_xmmm128, VEX_Vpmaddwd_ymm_ymm_ymmm256],
                ty,
            ),
            &[products, left, right],
        );
        let addend = self.operand(c);
        let place = self.result(result, &[c]);
        self.asm.emit(
            form([VEX_Vpaddd_xmm_xmm_xmmm128, VEX_Vpaddd_ymm_ymm_ymmm256], ty),
            &[at(place, ty), products, addend],
        );
        place
    }
}

//! Vectors of float64 and int64.

use iced_x86::Code::{self, *};

use super::assembler::Arg::Immediate;
use super::masks::sized;
use super::registers::{Emitter, Place, at, form};
use crate::lir::Reg;

/// The instruction that does to 64-bit lanes what `code` does to 32-bit ones. A move or a bitwise one is its own.
pub(super) fn counterpart(code: Code) -> Code {
    match code {
        VEX_Vaddps_xmm_xmm_xmmm128 => VEX_Vaddpd_xmm_xmm_xmmm128,
        VEX_Vaddps_ymm_ymm_ymmm256 => VEX_Vaddpd_ymm_ymm_ymmm256,
        VEX_Vsubps_xmm_xmm_xmmm128 => VEX_Vsubpd_xmm_xmm_xmmm128,
        VEX_Vsubps_ymm_ymm_ymmm256 => VEX_Vsubpd_ymm_ymm_ymmm256,
        VEX_Vmulps_xmm_xmm_xmmm128 => VEX_Vmulpd_xmm_xmm_xmmm128,
        VEX_Vmulps_ymm_ymm_ymmm256 => VEX_Vmulpd_ymm_ymm_ymmm256,
        VEX_Vdivps_xmm_xmm_xmmm128 => VEX_Vdivpd_xmm_xmm_xmmm128,
        VEX_Vdivps_ymm_ymm_ymmm256 => VEX_Vdivpd_ymm_ymm_ymmm256,
        VEX_Vminps_xmm_xmm_xmmm128 => VEX_Vminpd_xmm_xmm_xmmm128,
        VEX_Vminps_ymm_ymm_ymmm256 => VEX_Vminpd_ymm_ymm_ymmm256,
        VEX_Vmaxps_xmm_xmm_xmmm128 => VEX_Vmaxpd_xmm_xmm_xmmm128,
        VEX_Vmaxps_ymm_ymm_ymmm256 => VEX_Vmaxpd_ymm_ymm_ymmm256,
        VEX_Vfmadd132ps_xmm_xmm_xmmm128 => VEX_Vfmadd132pd_xmm_xmm_xmmm128,
        VEX_Vfmadd132ps_ymm_ymm_ymmm256 => VEX_Vfmadd132pd_ymm_ymm_ymmm256,
        VEX_Vfmadd213ps_xmm_xmm_xmmm128 => VEX_Vfmadd213pd_xmm_xmm_xmmm128,
        VEX_Vfmadd213ps_ymm_ymm_ymmm256 => VEX_Vfmadd213pd_ymm_ymm_ymmm256,
        VEX_Vfmadd231ps_xmm_xmm_xmmm128 => VEX_Vfmadd231pd_xmm_xmm_xmmm128,
        VEX_Vfmadd231ps_ymm_ymm_ymmm256 => VEX_Vfmadd231pd_ymm_ymm_ymmm256,
        VEX_Vsqrtps_xmm_xmmm128 => VEX_Vsqrtpd_xmm_xmmm128,
        VEX_Vsqrtps_ymm_ymmm256 => VEX_Vsqrtpd_ymm_ymmm256,
        VEX_Vroundps_xmm_xmmm128_imm8 => VEX_Vroundpd_xmm_xmmm128_imm8,
        VEX_Vroundps_ymm_ymmm256_imm8 => VEX_Vroundpd_ymm_ymmm256_imm8,
        VEX_Vpaddd_xmm_xmm_xmmm128 => VEX_Vpaddq_xmm_xmm_xmmm128,
        VEX_Vpaddd_ymm_ymm_ymmm256 => VEX_Vpaddq_ymm_ymm_ymmm256,
        VEX_Vpsubd_xmm_xmm_xmmm128 => VEX_Vpsubq_xmm_xmm_xmmm128,
        VEX_Vpsubd_ymm_ymm_ymmm256 => VEX_Vpsubq_ymm_ymm_ymmm256,
        VEX_Vblendps_xmm_xmm_xmmm128_imm8 => VEX_Vblendpd_xmm_xmm_xmmm128_imm8,
        VEX_Vblendps_ymm_ymm_ymmm256_imm8 => VEX_Vblendpd_ymm_ymm_ymmm256_imm8,
        VEX_Vbroadcastss_xmm_xmm => VEX_Vpbroadcastq_xmm_xmmm64,
        VEX_Vbroadcastss_xmm_m32 => VEX_Vpbroadcastq_xmm_xmmm64,
        VEX_Vbroadcastss_ymm_xmm => VEX_Vpbroadcastq_ymm_xmmm64,
        VEX_Vbroadcastss_ymm_m32 => VEX_Vpbroadcastq_ymm_xmmm64,
        _ => code,
    }
}

impl Emitter<'_> {
    /// The product of two vectors of int64. AVX2 has no instruction for it, and makes it of three 32-bit products.
    pub(super) fn multiply_long(&mut self, result: Reg, a: Reg, b: Reg) -> Place {
        let ty = self.ty(result);
        if self.avx512 {
            let codes = [
                EVEX_Vpmullq_xmm_k1z_xmm_xmmm128b64,
                EVEX_Vpmullq_ymm_k1z_ymm_ymmm256b64,
                EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64,
            ];
            return self.three(result, sized(codes, ty), self.commuted(a, b), None);
        }
        let multiply = form(
            [VEX_Vpmuludq_xmm_xmm_xmmm128, VEX_Vpmuludq_ymm_ymm_ymmm256],
            ty,
        );
        let add = form([VEX_Vpaddq_xmm_xmm_xmmm128, VEX_Vpaddq_ymm_ymm_ymmm256], ty);
        let shift_down = form([VEX_Vpsrlq_xmm_xmm_imm8, VEX_Vpsrlq_ymm_ymm_imm8], ty);
        let shift_up = form([VEX_Vpsllq_xmm_xmm_imm8, VEX_Vpsllq_ymm_ymm_imm8], ty);
        let [left, right] = [a, b].map(|factor| at(self.in_register(factor), ty));
        let [cross, other] = [(left, right), (right, left)].map(|(high, low)| {
            let product = at(self.temporary(ty), ty);
            self.asm.emit(shift_down, &[product, high, Immediate(32)]);
            self.asm.emit(multiply, &[product, product, low]);
            product
        });
        self.asm.emit(add, &[cross, cross, other]);
        self.asm.emit(shift_up, &[cross, cross, Immediate(32)]);
        let place = self.result(result, &[a, b]);
        self.asm.emit(multiply, &[at(place, ty), left, right]);
        self.asm.emit(add, &[at(place, ty), at(place, ty), cross]);
        place
    }
}

//! AVX-512's encodings of AVX2's instructions, for registers that are 512 bits wide or numbered from 16.

use iced_x86::Code::{self, *};
use iced_x86::Register::{self, XMM16, XMM31, YMM16, YMM31, ZMM0, ZMM31};

use super::assembler::Arg;

/// `code` if it can name all of `args`, and else its counterpart. That of a 256-bit form may have 512 bits.
pub(super) fn encoding(code: Code, args: &[Arg]) -> Code {
    let names = |first: Register, last: Register| {
        args.iter()
            .any(|arg| matches!(arg, Arg::Reg(register) if (first..=last).contains(register)))
    };
    let is_full = names(ZMM0, ZMM31);
    if !is_full && !names(XMM16, XMM31) && !names(YMM16, YMM31) {
        return code;
    }
    let pick = |half: Code, full: Code| if is_full { full } else { half };
    match code {
        VEX_Vaddps_xmm_xmm_xmmm128 => EVEX_Vaddps_xmm_k1z_xmm_xmmm128b32,
        VEX_Vaddps_ymm_ymm_ymmm256 => pick(
            EVEX_Vaddps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er,
        ),
        VEX_Vsubps_xmm_xmm_xmmm128 => EVEX_Vsubps_xmm_k1z_xmm_xmmm128b32,
        VEX_Vsubps_ymm_ymm_ymmm256 => pick(
            EVEX_Vsubps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er,
        ),
        VEX_Vmulps_xmm_xmm_xmmm128 => EVEX_Vmulps_xmm_k1z_xmm_xmmm128b32,
        VEX_Vmulps_ymm_ymm_ymmm256 => pick(
            EVEX_Vmulps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er,
        ),
        VEX_Vdivps_xmm_xmm_xmmm128 => EVEX_Vdivps_xmm_k1z_xmm_xmmm128b32,
        VEX_Vdivps_ymm_ymm_ymmm256 => pick(
            EVEX_Vdivps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er,
        ),
        VEX_Vminps_xmm_xmm_xmmm128 => EVEX_Vminps_xmm_k1z_xmm_xmmm128b32,
        VEX_Vminps_ymm_ymm_ymmm256 => pick(
            EVEX_Vminps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae,
        ),
        VEX_Vmaxps_xmm_xmm_xmmm128 => EVEX_Vmaxps_xmm_k1z_xmm_xmmm128b32,
        VEX_Vmaxps_ymm_ymm_ymmm256 => pick(
            EVEX_Vmaxps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae,
        ),
        VEX_Vandps_xmm_xmm_xmmm128 => EVEX_Vandps_xmm_k1z_xmm_xmmm128b32,
        VEX_Vandps_ymm_ymm_ymmm256 => pick(
            EVEX_Vandps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vandps_zmm_k1z_zmm_zmmm512b32,
        ),
        VEX_Vxorps_xmm_xmm_xmmm128 => EVEX_Vxorps_xmm_k1z_xmm_xmmm128b32,
        VEX_Vxorps_ymm_ymm_ymmm256 => pick(
            EVEX_Vxorps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32,
        ),
        VEX_Vfmadd132ps_xmm_xmm_xmmm128 => EVEX_Vfmadd132ps_xmm_k1z_xmm_xmmm128b32,
        VEX_Vfmadd132ps_ymm_ymm_ymmm256 => pick(
            EVEX_Vfmadd132ps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er,
        ),
        VEX_Vfmadd213ps_xmm_xmm_xmmm128 => EVEX_Vfmadd213ps_xmm_k1z_xmm_xmmm128b32,
        VEX_Vfmadd213ps_ymm_ymm_ymmm256 => pick(
            EVEX_Vfmadd213ps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
        ),
        VEX_Vfmadd231ps_xmm_xmm_xmmm128 => EVEX_Vfmadd231ps_xmm_k1z_xmm_xmmm128b32,
        VEX_Vfmadd231ps_ymm_ymm_ymmm256 => pick(
            EVEX_Vfmadd231ps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
        ),
        VEX_Vpaddd_xmm_xmm_xmmm128 => EVEX_Vpaddd_xmm_k1z_xmm_xmmm128b32,
        VEX_Vpaddd_ymm_ymm_ymmm256 => pick(
            EVEX_Vpaddd_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32,
        ),
        VEX_Vpsubd_xmm_xmm_xmmm128 => EVEX_Vpsubd_xmm_k1z_xmm_xmmm128b32,
        VEX_Vpsubd_ymm_ymm_ymmm256 => pick(
            EVEX_Vpsubd_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32,
        ),
        VEX_Vpmulld_xmm_xmm_xmmm128 => EVEX_Vpmulld_xmm_k1z_xmm_xmmm128b32,
        VEX_Vpmulld_ymm_ymm_ymmm256 => pick(
            EVEX_Vpmulld_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32,
        ),
        VEX_Vpminsd_xmm_xmm_xmmm128 => EVEX_Vpminsd_xmm_k1z_xmm_xmmm128b32,
        VEX_Vpminsd_ymm_ymm_ymmm256 => pick(
            EVEX_Vpminsd_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32,
        ),
        VEX_Vpmaxsd_xmm_xmm_xmmm128 => EVEX_Vpmaxsd_xmm_k1z_xmm_xmmm128b32,
        VEX_Vpmaxsd_ymm_ymm_ymmm256 => pick(
            EVEX_Vpmaxsd_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32,
        ),
        VEX_Vpand_xmm_xmm_xmmm128 => EVEX_Vpandd_xmm_k1z_xmm_xmmm128b32,
        VEX_Vpand_ymm_ymm_ymmm256 => pick(
            EVEX_Vpandd_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32,
        ),
        VEX_Vpor_xmm_xmm_xmmm128 => EVEX_Vpord_xmm_k1z_xmm_xmmm128b32,
        VEX_Vpor_ymm_ymm_ymmm256 => pick(
            EVEX_Vpord_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vpord_zmm_k1z_zmm_zmmm512b32,
        ),
        VEX_Vpxor_xmm_xmm_xmmm128 => EVEX_Vpxord_xmm_k1z_xmm_xmmm128b32,
        VEX_Vpxor_ymm_ymm_ymmm256 => pick(
            EVEX_Vpxord_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32,
        ),
        VEX_Vpslld_xmm_xmm_imm8 => EVEX_Vpslld_xmm_k1z_xmmm128b32_imm8,
        VEX_Vpslld_ymm_ymm_imm8 => pick(
            EVEX_Vpslld_ymm_k1z_ymmm256b32_imm8,
            EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8,
        ),
        VEX_Vpsrad_xmm_xmm_imm8 => EVEX_Vpsrad_xmm_k1z_xmmm128b32_imm8,
        VEX_Vpsrad_ymm_ymm_imm8 => pick(
            EVEX_Vpsrad_ymm_k1z_ymmm256b32_imm8,
            EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8,
        ),
        VEX_Vpsrld_xmm_xmm_imm8 => EVEX_Vpsrld_xmm_k1z_xmmm128b32_imm8,
        VEX_Vpsrld_ymm_ymm_imm8 => pick(
            EVEX_Vpsrld_ymm_k1z_ymmm256b32_imm8,
            EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8,
        ),
        VEX_Vmovaps_xmm_xmmm128 => EVEX_Vmovaps_xmm_k1z_xmmm128,
        VEX_Vmovaps_ymm_ymmm256 => pick(EVEX_Vmovaps_ymm_k1z_ymmm256, EVEX_Vmovaps_zmm_k1z_zmmm512),
        VEX_Vmovups_xmm_xmmm128 => EVEX_Vmovups_xmm_k1z_xmmm128,
        VEX_Vmovups_ymm_ymmm256 => pick(EVEX_Vmovups_ymm_k1z_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512),
        VEX_Vsqrtps_xmm_xmmm128 => EVEX_Vsqrtps_xmm_k1z_xmmm128b32,
        VEX_Vsqrtps_ymm_ymmm256 => pick(
            EVEX_Vsqrtps_ymm_k1z_ymmm256b32,
            EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er,
        ),
        VEX_Vcvtdq2ps_xmm_xmmm128 => EVEX_Vcvtdq2ps_xmm_k1z_xmmm128b32,
        VEX_Vcvtdq2ps_ymm_ymmm256 => pick(
            EVEX_Vcvtdq2ps_ymm_k1z_ymmm256b32,
            EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er,
        ),
        VEX_Vcvttps2dq_xmm_xmmm128 => EVEX_Vcvttps2dq_xmm_k1z_xmmm128b32,
        VEX_Vcvttps2dq_ymm_ymmm256 => pick(
            EVEX_Vcvttps2dq_ymm_k1z_ymmm256b32,
            EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae,
        ),
        VEX_Vmovups_xmmm128_xmm => EVEX_Vmovups_xmmm128_k1z_xmm,
        VEX_Vmovups_ymmm256_ymm => pick(EVEX_Vmovups_ymmm256_k1z_ymm, EVEX_Vmovups_zmmm512_k1z_zmm),
        VEX_Vroundps_xmm_xmmm128_imm8 => EVEX_Vrndscaleps_xmm_k1z_xmmm128b32_imm8,
        VEX_Vroundps_ymm_ymmm256_imm8 => pick(
            EVEX_Vrndscaleps_ymm_k1z_ymmm256b32_imm8,
            EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
        ),
        VEX_Vaddss_xmm_xmm_xmmm32 => EVEX_Vaddss_xmm_k1z_xmm_xmmm32_er,
        VEX_Vaddsd_xmm_xmm_xmmm64 => EVEX_Vaddsd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vsubss_xmm_xmm_xmmm32 => EVEX_Vsubss_xmm_k1z_xmm_xmmm32_er,
        VEX_Vsubsd_xmm_xmm_xmmm64 => EVEX_Vsubsd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vmulss_xmm_xmm_xmmm32 => EVEX_Vmulss_xmm_k1z_xmm_xmmm32_er,
        VEX_Vmulsd_xmm_xmm_xmmm64 => EVEX_Vmulsd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vdivss_xmm_xmm_xmmm32 => EVEX_Vdivss_xmm_k1z_xmm_xmmm32_er,
        VEX_Vdivsd_xmm_xmm_xmmm64 => EVEX_Vdivsd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vminss_xmm_xmm_xmmm32 => EVEX_Vminss_xmm_k1z_xmm_xmmm32_sae,
        VEX_Vminsd_xmm_xmm_xmmm64 => EVEX_Vminsd_xmm_k1z_xmm_xmmm64_sae,
        VEX_Vmaxss_xmm_xmm_xmmm32 => EVEX_Vmaxss_xmm_k1z_xmm_xmmm32_sae,
        VEX_Vmaxsd_xmm_xmm_xmmm64 => EVEX_Vmaxsd_xmm_k1z_xmm_xmmm64_sae,
        VEX_Vsqrtss_xmm_xmm_xmmm32 => EVEX_Vsqrtss_xmm_k1z_xmm_xmmm32_er,
        VEX_Vsqrtsd_xmm_xmm_xmmm64 => EVEX_Vsqrtsd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vfmadd132ss_xmm_xmm_xmmm32 => EVEX_Vfmadd132ss_xmm_k1z_xmm_xmmm32_er,
        VEX_Vfmadd132sd_xmm_xmm_xmmm64 => EVEX_Vfmadd132sd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vfmadd213ss_xmm_xmm_xmmm32 => EVEX_Vfmadd213ss_xmm_k1z_xmm_xmmm32_er,
        VEX_Vfmadd213sd_xmm_xmm_xmmm64 => EVEX_Vfmadd213sd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vfmadd231ss_xmm_xmm_xmmm32 => EVEX_Vfmadd231ss_xmm_k1z_xmm_xmmm32_er,
        VEX_Vfmadd231sd_xmm_xmm_xmmm64 => EVEX_Vfmadd231sd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vroundss_xmm_xmm_xmmm32_imm8 => EVEX_Vrndscaless_xmm_k1z_xmm_xmmm32_imm8_sae,
        VEX_Vroundsd_xmm_xmm_xmmm64_imm8 => EVEX_Vrndscalesd_xmm_k1z_xmm_xmmm64_imm8_sae,
        VEX_Vmovss_xmm_m32 => EVEX_Vmovss_xmm_k1z_m32,
        VEX_Vmovsd_xmm_m64 => EVEX_Vmovsd_xmm_k1z_m64,
        VEX_Vmovss_m32_xmm => EVEX_Vmovss_m32_k1_xmm,
        VEX_Vmovsd_m64_xmm => EVEX_Vmovsd_m64_k1_xmm,
        VEX_Vmovd_xmm_rm32 => EVEX_Vmovd_xmm_rm32,
        VEX_Vmovq_xmm_rm64 => EVEX_Vmovq_xmm_rm64,
        VEX_Vmovd_rm32_xmm => EVEX_Vmovd_rm32_xmm,
        VEX_Vmovq_rm64_xmm => EVEX_Vmovq_rm64_xmm,
        VEX_Vucomiss_xmm_xmmm32 => EVEX_Vucomiss_xmm_xmmm32_sae,
        VEX_Vucomisd_xmm_xmmm64 => EVEX_Vucomisd_xmm_xmmm64_sae,
        VEX_Vcvtss2sd_xmm_xmm_xmmm32 => EVEX_Vcvtss2sd_xmm_k1z_xmm_xmmm32_sae,
        VEX_Vcvtsd2ss_xmm_xmm_xmmm64 => EVEX_Vcvtsd2ss_xmm_k1z_xmm_xmmm64_er,
        VEX_Vcvtsi2ss_xmm_xmm_rm32 => EVEX_Vcvtsi2ss_xmm_xmm_rm32_er,
        VEX_Vcvtsi2ss_xmm_xmm_rm64 => EVEX_Vcvtsi2ss_xmm_xmm_rm64_er,
        VEX_Vcvtsi2sd_xmm_xmm_rm32 => EVEX_Vcvtsi2sd_xmm_xmm_rm32_er,
        VEX_Vcvtsi2sd_xmm_xmm_rm64 => EVEX_Vcvtsi2sd_xmm_xmm_rm64_er,
        VEX_Vaddpd_xmm_xmm_xmmm128 => EVEX_Vaddpd_xmm_k1z_xmm_xmmm128b64,
        VEX_Vaddpd_ymm_ymm_ymmm256 => pick(
            EVEX_Vaddpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er,
        ),
        VEX_Vsubpd_xmm_xmm_xmmm128 => EVEX_Vsubpd_xmm_k1z_xmm_xmmm128b64,
        VEX_Vsubpd_ymm_ymm_ymmm256 => pick(
            EVEX_Vsubpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er,
        ),
        VEX_Vmulpd_xmm_xmm_xmmm128 => EVEX_Vmulpd_xmm_k1z_xmm_xmmm128b64,
        VEX_Vmulpd_ymm_ymm_ymmm256 => pick(
            EVEX_Vmulpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er,
        ),
        VEX_Vdivpd_xmm_xmm_xmmm128 => EVEX_Vdivpd_xmm_k1z_xmm_xmmm128b64,
        VEX_Vdivpd_ymm_ymm_ymmm256 => pick(
            EVEX_Vdivpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er,
        ),
        VEX_Vminpd_xmm_xmm_xmmm128 => EVEX_Vminpd_xmm_k1z_xmm_xmmm128b64,
        VEX_Vminpd_ymm_ymm_ymmm256 => pick(
            EVEX_Vminpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae,
        ),
        VEX_Vmaxpd_xmm_xmm_xmmm128 => EVEX_Vmaxpd_xmm_k1z_xmm_xmmm128b64,
        VEX_Vmaxpd_ymm_ymm_ymmm256 => pick(
            EVEX_Vmaxpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae,
        ),
        VEX_Vfmadd132pd_xmm_xmm_xmmm128 => EVEX_Vfmadd132pd_xmm_k1z_xmm_xmmm128b64,
        VEX_Vfmadd132pd_ymm_ymm_ymmm256 => pick(
            EVEX_Vfmadd132pd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er,
        ),
        VEX_Vfmadd213pd_xmm_xmm_xmmm128 => EVEX_Vfmadd213pd_xmm_k1z_xmm_xmmm128b64,
        VEX_Vfmadd213pd_ymm_ymm_ymmm256 => pick(
            EVEX_Vfmadd213pd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
        ),
        VEX_Vfmadd231pd_xmm_xmm_xmmm128 => EVEX_Vfmadd231pd_xmm_k1z_xmm_xmmm128b64,
        VEX_Vfmadd231pd_ymm_ymm_ymmm256 => pick(
            EVEX_Vfmadd231pd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
        ),
        VEX_Vsqrtpd_xmm_xmmm128 => EVEX_Vsqrtpd_xmm_k1z_xmmm128b64,
        VEX_Vsqrtpd_ymm_ymmm256 => pick(
            EVEX_Vsqrtpd_ymm_k1z_ymmm256b64,
            EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er,
        ),
        VEX_Vroundpd_xmm_xmmm128_imm8 => EVEX_Vrndscalepd_xmm_k1z_xmmm128b64_imm8,
        VEX_Vroundpd_ymm_ymmm256_imm8 => pick(
            EVEX_Vrndscalepd_ymm_k1z_ymmm256b64_imm8,
            EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
        ),
        VEX_Vpaddq_xmm_xmm_xmmm128 => EVEX_Vpaddq_xmm_k1z_xmm_xmmm128b64,
        VEX_Vpaddq_ymm_ymm_ymmm256 => pick(
            EVEX_Vpaddq_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64,
        ),
        VEX_Vpsubq_xmm_xmm_xmmm128 => EVEX_Vpsubq_xmm_k1z_xmm_xmmm128b64,
        VEX_Vpsubq_ymm_ymm_ymmm256 => pick(
            EVEX_Vpsubq_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64,
        ),
        VEX_Vpbroadcastq_xmm_xmmm64 => EVEX_Vpbroadcastq_xmm_k1z_xmmm64,
        VEX_Vpbroadcastq_ymm_xmmm64 => pick(
            EVEX_Vpbroadcastq_ymm_k1z_xmmm64,
            EVEX_Vpbroadcastq_zmm_k1z_xmmm64,
        ),
        VEX_Vpmovsxbd_xmm_xmmm32 => EVEX_Vpmovsxbd_xmm_k1z_xmmm32,
        VEX_Vpmovsxbd_ymm_xmmm64 => pick(
            EVEX_Vpmovsxbd_ymm_k1z_xmmm64,
            EVEX_Vpmovsxbd_zmm_k1z_xmmm128,
        ),
        VEX_Vpmovzxbd_xmm_xmmm32 => EVEX_Vpmovzxbd_xmm_k1z_xmmm32,
        VEX_Vpmovzxbd_ymm_xmmm64 => pick(
            EVEX_Vpmovzxbd_ymm_k1z_xmmm64,
            EVEX_Vpmovzxbd_zmm_k1z_xmmm128,
        ),
        VEX_Vpmovsxwd_xmm_xmmm64 => EVEX_Vpmovsxwd_xmm_k1z_xmmm64,
        VEX_Vpmovsxwd_ymm_xmmm128 => pick(
            EVEX_Vpmovsxwd_ymm_k1z_xmmm128,
            EVEX_Vpmovsxwd_zmm_k1z_ymmm256,
        ),
        VEX_Vpmovzxwd_xmm_xmmm64 => EVEX_Vpmovzxwd_xmm_k1z_xmmm64,
        VEX_Vpmovzxwd_ymm_xmmm128 => pick(
            EVEX_Vpmovzxwd_ymm_k1z_xmmm128,
            EVEX_Vpmovzxwd_zmm_k1z_ymmm256,
        ),
        VEX_Vcvtph2ps_xmm_xmmm64 => EVEX_Vcvtph2ps_xmm_k1z_xmmm64,
        VEX_Vcvtph2ps_ymm_xmmm128 => pick(
            EVEX_Vcvtph2ps_ymm_k1z_xmmm128,
            EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae,
        ),
        VEX_Vpmaddwd_xmm_xmm_xmmm128 => EVEX_Vpmaddwd_xmm_k1z_xmm_xmmm128,
        VEX_Vpmaddwd_ymm_ymm_ymmm256 => pick(
            EVEX_Vpmaddwd_ymm_k1z_ymm_ymmm256,
            EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512,
        ),
        VEX_Vcvtps2ph_xmmm64_xmm_imm8 => EVEX_Vcvtps2ph_xmmm64_k1z_xmm_imm8,
        VEX_Vcvtps2ph_xmmm128_ymm_imm8 => pick(
            EVEX_Vcvtps2ph_xmmm128_k1z_ymm_imm8,
            EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae,
        ),
        VEX_Vpextrq_rm64_xmm_imm8 => EVEX_Vpextrq_rm64_xmm_imm8,
        VEX_Vpextrd_rm32_xmm_imm8 => EVEX_Vpextrd_rm32_xmm_imm8,
        VEX_Vextractps_rm32_xmm_imm8 => EVEX_Vextractps_rm32_xmm_imm8,
        VEX_Vpermilps_xmm_xmmm128_imm8 => EVEX_Vpermilps_xmm_k1z_xmmm128b32_imm8,
        VEX_Vbroadcastss_xmm_xmm | VEX_Vbroadcastss_xmm_m32 => EVEX_Vbroadcastss_xmm_k1z_xmmm32,
        VEX_Vbroadcastss_ymm_xmm | VEX_Vbroadcastss_ymm_m32 => pick(
            EVEX_Vbroadcastss_ymm_k1z_xmmm32,
            EVEX_Vbroadcastss_zmm_k1z_xmmm32,
        ),
        VEX_Vextractf128_xmmm128_ymm_imm8 => pick(
            EVEX_Vextractf32x4_xmmm128_k1z_ymm_imm8,
            EVEX_Vextractf32x4_xmmm128_k1z_zmm_imm8,
        ),
        _ => code,
    }
}

//! Moving lanes within and between vector registers.

use iced_x86::Code::*;

use super::assembler::Arg::{self, Immediate};
use super::masks::sized;
use super::registers::{Emitter, Place, at};
use crate::lir::{Reg, Type};

pub(super) const XMM: Type = Type::F32;
const YMM: Type = Type {
    lanes: 8,
    ..Type::F32
};

impl Emitter<'_> {
    /// A register that holds the 128 bits of `vector` around `lane`.
    pub(super) fn quad_with(&mut self, vector: Reg, lane: u8) -> Arg {
        let (whole, ty) = (self.in_register(vector), self.ty(vector));
        if lane < ty.lanes_in_quad() {
            return at(whole, XMM);
        }
        let upper = at(self.temporary(XMM), XMM);
        self.asm.emit(
            VEX_Vextractf128_xmmm128_ymm_imm8,
            &[
                upper,
                at(whole, ty),
                Immediate((lane / ty.lanes_in_quad()).into()),
            ],
        );
        upper
    }

    pub(super) fn shuffle(&mut self, result: Reg, sources: [Reg; 2], picks: &[u8]) -> Place {
        if self.avx512 {
            self.shuffle_by_table(result, sources, picks)
        } else {
            self.shuffle_halves(result, sources, picks)
        }
    }

    /// AVX-512 picks any lanes of two registers at once.
    fn shuffle_by_table(&mut self, result: Reg, sources: [Reg; 2], picks: &[u8]) -> Place {
        let (from, to) = (self.ty(sources[0]), self.ty(result));
        let [a, b] = sources.map(|source| self.in_register(source));
        let piece = picks[0] / to.lanes;
        if picks
            .iter()
            .zip(piece * to.lanes..)
            .all(|(pick, lane)| *pick == lane && lane < from.lanes)
        {
            let place = self.result(result, &sources);
            let args = [at(place, to), at(a, from), Immediate(piece.into())];
            match (piece, to.lanes) {
                (0, _) => self.copy(at(place, to), at(a, to), to),
                (_, 4) => self.asm.emit(VEX_Vextractf128_xmmm128_ymm_imm8, &args),
                _ => self
                    .asm
                    .emit(EVEX_Vextractf32x8_ymmm256_k1z_zmm_imm8, &args),
            }
            return place;
        }
        let ty = from.with_lanes(from.lanes.max(to.lanes));
        let index = |pick: &u8| u32::from(pick % from.lanes + pick / from.lanes * ty.lanes);
        let table = self
            .asm
            .constant(std::array::from_fn(|lane| picks.get(lane).map_or(0, index)));
        let codes = [
            EVEX_Vpermi2ps_xmm_k1z_xmm_xmmm128b32,
            EVEX_Vpermi2ps_ymm_k1z_ymm_ymmm256b32,
            EVEX_Vpermi2ps_zmm_k1z_zmm_zmmm512b32,
        ];
        let place = self.result(result, &[]);
        self.copy(at(place, ty), table, ty);
        self.asm
            .emit(sized(codes, ty), &[at(place, ty), at(a, ty), at(b, ty)]);
        place
    }

    /// Works on whole 256-bit registers, whatever the widths: lanes that nothing picks may hold anything.
    fn shuffle_halves(&mut self, result: Reg, sources: [Reg; 2], picks: &[u8]) -> Place {
        let lanes = self.ty(sources[0]).lanes;
        let [a, b] = sources.map(|source| self.in_register(source));
        // From here on, 0 to 7 are the lanes of `a`, and 8 to 15 those of `b`.
        let picks: Vec<u8> = picks
            .iter()
            .map(|pick| pick % lanes + pick / lanes * 8)
            .collect();
        let moves_halves = picks.chunks(4).all(|half| {
            half.iter()
                .zip(0..)
                .all(|(pick, lane)| *pick == half[0] / 4 * 4 + lane)
        });
        if moves_halves {
            let place = self.result(result, &sources);
            match picks[..] {
                [0, _, _, _] => self.copy(at(place, XMM), at(a, XMM), XMM),
                [4, _, _, _] => self.asm.emit(
                    VEX_Vextractf128_xmmm128_ymm_imm8,
                    &[at(place, XMM), at(a, YMM), Immediate(1)],
                ),
                _ => {
                    let halves =
                        Immediate(i32::from(picks[0] / 4 + picks[picks.len() - 1] / 4 * 16));
                    self.asm.emit(
                        VEX_Vperm2f128_ymm_ymm_ymmm256_imm8,
                        &[at(place, YMM), at(a, YMM), at(b, YMM), halves],
                    );
                }
            }
            return place;
        }
        let [first, second] = [(a, 0), (b, 1)].map(|(source, side)| {
            let order = std::array::from_fn(|lane| {
                picks
                    .get(lane)
                    .filter(|pick| **pick / 8 == side)
                    .map_or(lane as u32, |pick| u32::from(pick % 8))
            });
            self.permuted(source, order)
        });
        let from_second = picks
            .iter()
            .zip(0..)
            .fold(0, |mask, (pick, lane)| mask | i32::from(pick / 8) << lane);
        let place = self.result(result, &sources);
        match from_second {
            0 => self.copy(at(place, YMM), first, YMM),
            _ => self.asm.emit(
                VEX_Vblendps_ymm_ymm_ymmm256_imm8,
                &[at(place, YMM), first, second, Immediate(from_second)],
            ),
        }
        place
    }

    fn permuted(&mut self, source: Place, order: [u32; 16]) -> Arg {
        if order.iter().zip(0..).all(|(pick, lane)| *pick == lane) {
            return at(source, YMM);
        }
        let (target, indices) = (at(self.temporary(YMM), YMM), self.asm.constant(order));
        if order
            .iter()
            .zip(0..)
            .all(|(pick, lane)| pick / 4 == lane / 4)
        {
            self.asm.emit(
                VEX_Vpermilps_ymm_ymm_ymmm256,
                &[target, at(source, YMM), indices],
            );
        } else {
            self.copy(target, indices, YMM);
            self.asm.emit(
                VEX_Vpermps_ymm_ymm_ymmm256,
                &[target, target, at(source, YMM)],
            );
        }
        target
    }
}

//! Elements of 8 and 16 bits, in scalars and in quads of four lanes.
//!
//! Cranelift cannot convert float16 on x86. It meets one only in code for `wide` that stands outside every nest.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32X4, I8X16, I16X8, I32, I32X4, I64X2};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::control::Translator;
use super::ops::unaligned;
use crate::lir::{Packing, Storage, Type};

/// The difference between the exponent biases of float32 and float16, in a float32's exponent field.
const HALF_BIAS: u32 = (127 - 15) << 23;
const LEAST_NORMAL_HALF: f32 = 1.0 / 16384.0;
/// The bits of a float32's fraction that a float16 lacks.
const DROPPED_BITS: i64 = 13;
const HALF_INFINITY: u32 = 0x7c00;

impl Translator<'_> {
    pub(super) fn load_narrow(
        &mut self,
        storage: Storage,
        ty: Type,
        base: Value,
        offset: i32,
    ) -> Value {
        let (ins, flags) = (self.builder.ins(), unaligned());
        match (storage, ty.is_vector()) {
            (Storage::F16, _) => {
                let bits = self.load_narrow(Storage::U16, ty, base, offset);
                self.on_quad(bits, Self::widen_halves)
            }
            (Storage::I8, false) => ins.sload8(I32, flags, base, offset),
            (Storage::U8, false) => ins.uload8(I32, flags, base, offset),
            (Storage::I16, false) => ins.sload16(I32, flags, base, offset),
            (_, false) => ins.uload16(I32, flags, base, offset),
            (Storage::I8 | Storage::U8, true) => {
                let word = ins.load(I32, flags, base, offset);
                let words = self.builder.ins().scalar_to_vector(I32X4, word);
                let bytes = self.bitcast(I8X16, words);
                let mut widen = |value| match storage {
                    Storage::I8 => self.builder.ins().swiden_low(value),
                    _ => self.builder.ins().uwiden_low(value),
                };
                let halves = widen(bytes);
                widen(halves)
            }
            (Storage::I16, true) => ins.sload16x4(flags, base, offset),
            (_, true) => ins.uload16x4(flags, base, offset),
        }
    }

    pub(super) fn store_narrow(
        &mut self,
        storage: Storage,
        mut value: Value,
        base: Value,
        offset: i32,
    ) {
        if storage == Storage::F16 {
            value = self.on_quad(value, Self::narrow_to_halves);
        }
        let size = storage.lane_bytes(Type::I32) as u8;
        if self.builder.func.dfg.value_type(value).is_vector() {
            let low_bytes = (0..16)
                .map(|byte| (byte / size * 4 + byte % size) % 16)
                .collect();
            let packed =
                self.permute_bytes([value; 2], low_bytes, if size == 1 { I32X4 } else { I64X2 });
            let word = self.builder.ins().extractlane(packed, 0);
            self.builder.ins().store(unaligned(), word, base, offset);
        } else if size == 1 {
            self.builder.ins().istore8(unaligned(), value, base, offset);
        } else {
            self.builder
                .ins()
                .istore16(unaligned(), value, base, offset);
        }
    }

    pub(super) fn round_to_half(&mut self, value: Value) -> Value {
        self.on_quad(value, |this, quad| {
            let halves = this.narrow_to_halves(quad);
            this.widen_halves(halves)
        })
    }

    /// In each lane, the sum of the products of the parts of `a` and `b`.
    pub(super) fn dot(&mut self, packing: Packing, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|words| self.bitcast(I16X8, words));
        if packing == Packing::Pairs {
            return self.dot_of_pairs(a, b);
        }
        let raised = [a, b].map(|halves| self.builder.ins().ishl_imm_u(halves, 8));
        let [even, odd] = [raised, [a, b]].map(|[a, b]| {
            let (a, b) = (
                self.builder.ins().ushr_imm_u(a, 8),
                self.builder.ins().sshr_imm_u(b, 8),
            );
            self.dot_of_pairs(a, b)
        });
        self.builder.ins().iadd(even, odd)
    }

    /// On x86, Cranelift makes one `pmaddwd` of this.
    fn dot_of_pairs(&mut self, a: Value, b: Value) -> Value {
        let low = [a, b].map(|halves| self.builder.ins().swiden_low(halves));
        let high = [a, b].map(|halves| self.builder.ins().swiden_high(halves));
        let [low, high] = [low, high].map(|[a, b]| self.builder.ins().imul(a, b));
        self.builder.ins().iadd_pairwise(low, high)
    }

    /// Applies `convert` to a quad, or to a scalar by way of one.
    fn on_quad(&mut self, value: Value, convert: impl FnOnce(&mut Self, Value) -> Value) -> Value {
        let ty = self.builder.func.dfg.value_type(value);
        if ty.is_vector() {
            return convert(self, value);
        }
        let quad = self
            .builder
            .ins()
            .splat(if ty == I32 { I32X4 } else { F32X4 }, value);
        let converted = convert(self, quad);
        self.builder.ins().extractlane(converted, 0)
    }

    fn integers<const N: usize>(&mut self, values: [u32; N]) -> [Value; N] {
        values.map(|value| self.constant(value.into(), Type::I32.with_lanes(4)))
    }

    fn floats<const N: usize>(&mut self, values: [f32; N]) -> [Value; N] {
        values.map(|value| self.constant(value.to_bits().into(), Type::F32.with_lanes(4)))
    }

    /// The float32s that these float16 bits stand for.
    fn widen_halves(&mut self, bits: Value) -> Value {
        let [magnitude, least_normal, infinity, bias] =
            self.integers([0x7fff, 1 << 10, HALF_INFINITY, HALF_BIAS]);
        let [last_place] = self.floats([LEAST_NORMAL_HALF / 1024.0]);
        let size = self.builder.ins().band(bits, magnitude);
        let shifted = self.builder.ins().ishl_imm_u(size, DROPPED_BITS);
        let normal = self.builder.ins().iadd(shifted, bias);
        // Adding the bias twice takes float16's greatest exponent to float32's.
        let special = self.builder.ins().iadd(normal, bias);
        let count = self.builder.ins().fcvt_from_sint(F32X4, size);
        let subnormal = self.builder.ins().fmul(count, last_place);
        let subnormal = self.bitcast(I32X4, subnormal);
        let is_finite = self
            .builder
            .ins()
            .icmp(IntCC::SignedLessThan, size, infinity);
        let is_subnormal = self
            .builder
            .ins()
            .icmp(IntCC::SignedLessThan, size, least_normal);
        let large = self.select(is_finite, normal, special);
        let unsigned = self.select(is_subnormal, subnormal, large);
        let sign = self.builder.ins().bxor(bits, size);
        let sign = self.builder.ins().ishl_imm_u(sign, 16);
        let result = self.builder.ins().bor(unsigned, sign);
        self.bitcast(F32X4, result)
    }

    /// The bits of the nearest float16s, with ties going to even.
    fn narrow_to_halves(&mut self, value: Value) -> Value {
        let [one, adjustment, infinity, nan, sign_bit] = self.integers([
            1,
            0xfff_u32.wrapping_sub(HALF_BIAS),
            HALF_INFINITY,
            0x7e00,
            0x8000,
        ]);
        let [least_normal, half] = self.floats([LEAST_NORMAL_HALF, 0.5]);
        let size = self.builder.ins().fabs(value);
        let [bits, size_bits, half_bits] =
            [value, size, half].map(|float| self.bitcast(I32X4, float));
        let kept = self.builder.ins().ushr_imm_u(size_bits, DROPPED_BITS);
        let parity = self.builder.ins().band(kept, one);
        let adjusted = self.builder.ins().iadd(size_bits, adjustment);
        let rounded = self.builder.ins().iadd(adjusted, parity);
        let normal = self.builder.ins().ushr_imm_u(rounded, DROPPED_BITS);
        let normal = self.builder.ins().smin(normal, infinity);
        // The last place of 0.5 is that of a subnormal float16.
        let aligned = self.builder.ins().fadd(size, half);
        let aligned = self.bitcast(I32X4, aligned);
        let subnormal = self.builder.ins().isub(aligned, half_bits);
        let is_subnormal = self
            .builder
            .ins()
            .fcmp(FloatCC::LessThan, size, least_normal);
        let is_number = self.builder.ins().fcmp(FloatCC::Equal, size, size);
        let number = self.select(is_subnormal, subnormal, normal);
        let unsigned = self.select(is_number, number, nan);
        let high = self.builder.ins().ushr_imm_u(bits, 16);
        let sign = self.builder.ins().band(high, sign_bit);
        self.builder.ins().bor(unsigned, sign)
    }
}

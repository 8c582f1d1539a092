//! Chooses the instructions for each operation.

use super::body::Encoder;
use super::locals::Home;
use super::support::at;
use crate::lir::{Address, BinaryOp, Comparison, Lane, Op, Packing, Reg, Storage, Type, UnaryOp};

/// A type as Wasm's instructions tell them apart.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    I32,
    I64,
    F32,
    F64,
    I32x4,
    F32x4,
    I64x2,
    F64x2,
}

use Shape::*;

fn shape(ty: Type) -> Shape {
    match (ty.lane, ty.is_vector()) {
        (Lane::F32, true) => F32x4,
        (Lane::F64, true) => F64x2,
        (Lane::I64, true) => I64x2,
        (_, true) => I32x4,
        (Lane::I32 | Lane::Ptr, _) => I32,
        (Lane::I64, _) => I64,
        (Lane::F32, _) => F32,
        (Lane::F64, _) => F64,
    }
}

pub(super) fn stored_bytes(ty: Type, storage: Storage) -> u32 {
    if ty.lane == Lane::Ptr {
        4
    } else {
        storage.lane_bytes(ty) * u32::from(ty.lanes)
    }
}

/// Emits the instruction that the table gives for an operation and a shape, or gives `None`.
macro_rules! choose {
    ($code:expr, $op:expr, $shape:expr, $family:ident: $($name:ident => $($on:ident $instruction:ident),*;)*) => {
        match ($op, $shape) {
            $($(($family::$name, $on) => {
                $code.$instruction();
                Some(())
            })*)*
            _ => None,
        }
    };
}

impl Encoder<'_> {
    pub(super) fn constant(&mut self, ty: Type, bits: u64) {
        let code = &mut self.code();
        match shape(ty) {
            I32 => code.i32_const(bits as i32),
            I64 => code.i64_const(bits as i64),
            F32 => code.f32_const(wasm_encoder::Ieee32::new(bits as u32)),
            F64 => code.f64_const(wasm_encoder::Ieee64::new(bits)),
            I64x2 | F64x2 => code.v128_const(i128::from(bits) << 64 | i128::from(bits)),
            I32x4 | F32x4 => code.v128_const(
                (0..4).fold(0, |all, lane| all | i128::from(bits as u32) << (32 * lane)),
            ),
        };
    }

    fn shape(&self, reg: Reg) -> Shape {
        shape(self.function.ty(reg))
    }

    /// Pushes the value of `op`, which is to be put in `result`. `None` if the low-level IR does not allow it.
    pub(super) fn operation(&mut self, result: Reg, op: Op) -> Option<()> {
        let (to, layout, allocate) = (self.shape(result), self.layout, self.indices.allocate);
        match op {
            Op::Const(bits) => self.constant(self.function.ty(result), bits),
            Op::Copy(value) => _ = self.get([value]),
            Op::Unary(op, value) => self.unary(op, value)?,
            Op::Binary(op, a, b) => self.binary(op, a, b)?,
            Op::MulAdd(a, b, c) if to == F32x4 && self.options.relaxed_fma => {
                _ = self.get([a, b, c]).f32x4_relaxed_madd()
            }
            Op::MulAdd(a, b, c) if to == F64x2 && self.options.relaxed_fma => {
                _ = self.get([a, b, c]).f64x2_relaxed_madd()
            }
            Op::DotAdd(Packing::Pairs, a, b, c) => {
                _ = self.get([c, a, b]).i32x4_dot_i16x8_s().i32x4_add()
            }
            Op::DotAdd(Packing::Bytes, ..) | Op::MaskedLoad(..) => return None,
            Op::MulAdd(a, b, c) => {
                self.binary(BinaryOp::Mul, a, b)?;
                self.get([c]);
                self.combine(BinaryOp::Add, to)?;
            }
            Op::Compare(comparison, a, b) => self.compare(comparison, a, b)?,
            Op::Select(mask, a, b) if self.function.ty(mask).is_vector() => {
                _ = self.get([a, b, mask]).v128_bitselect()
            }
            Op::Select(condition, a, b) => _ = self.get([a, b, condition]).select(),
            Op::Convert { value, signed } => self.convert(value, to, signed)?,
            Op::Bitcast(value) => {
                self.bitcast(value, to);
            }
            Op::Splat(value) if matches!(self.locals.homes[value.index()], Home::Splatted(_)) => {
                _ = self.get([value])
            }
            Op::Splat(value) => self.splat(value),
            Op::Extract(vector, lane) => self.extract(vector, lane),
            Op::Insert(vector, lane, value) => self.insert(vector, lane, value),
            Op::Shuffle(a, b, picks) => {
                self.get([a, b]).i8x16_shuffle(std::array::from_fn(|byte| {
                    picks[byte / 4] * 4 + byte as u8 % 4
                }));
            }
            Op::Offset(base, bytes) => match self.locals.homes[bytes.index()] {
                Home::Literal(bytes) => _ = self.get([base]).i32_const(bytes as i32).i32_add(),
                _ => _ = self.get([base, bytes]).i32_wrap_i64().i32_add(),
            },
            Op::Load(address, storage) => self.load(result, address, storage)?,
            Op::Constant(index) => {
                _ = self
                    .code()
                    .i32_const(*layout.constants.get(index as usize)? as i32)
            }
            Op::Allocate(bytes) => _ = self.get([bytes]).call(allocate),
            Op::Output(index, bytes) => {
                self.output(index, bytes)?;
            }
        }
        Some(())
    }

    fn load(&mut self, result: Reg, address: Address, storage: Storage) -> Option<()> {
        let is_splatted = matches!(self.locals.homes[result.index()], Home::Splatted(_));
        let ty = self.function.ty(result);
        let place = self.address(address, stored_bytes(ty, storage));
        let code = &mut self.code();
        match (storage, shape(ty)) {
            _ if is_splatted => code.v128_load32_splat(place),
            (Storage::I8, I32x4) => code
                .v128_load32_zero(place)
                .i16x8_extend_low_i8x16_s()
                .i32x4_extend_low_i16x8_s(),
            (Storage::U8, I32x4) => code
                .v128_load32_zero(place)
                .i16x8_extend_low_i8x16_u()
                .i32x4_extend_low_i16x8_u(),
            (Storage::I16, I32x4) => code.v128_load16x4_s(place),
            (Storage::U16, I32x4) => code.v128_load16x4_u(place),
            (Storage::I8, _) => code.i32_load8_s(place),
            (Storage::U8, _) => code.i32_load8_u(place),
            (Storage::I16, _) => code.i32_load16_s(place),
            (Storage::U16, _) => code.i32_load16_u(place),
            (Storage::F16, _) => return None,
            (_, I32) => code.i32_load(place),
            (_, I64) => code.i64_load(place),
            (_, F32) => code.f32_load(place),
            (_, F64) => code.f64_load(place),
            (_, I32x4 | F32x4 | I64x2 | F64x2) => code.v128_load(place),
        };
        Some(())
    }

    fn output(&mut self, index: u32, bytes: Reg) -> Option<()> {
        let (layout, allocate) = (self.layout, self.indices.allocate);
        let (signature, record) = (&self.program.signature, at(layout.outputs + 8 * index, 4));
        self.code().i32_const(0);
        // An input is already a copy, so a TIR entry updates it in place.
        match signature.outputs.get(index as usize)?.input {
            Some(input) => {
                _ = self
                    .code()
                    .i32_const(0)
                    .i32_load(at(layout.slot(signature.inputs[input].slot), 4))
            }
            None => _ = self.get([bytes]).call(allocate),
        }
        self.code().i32_store(record).i32_const(0).i32_load(record);
        Some(())
    }

    fn bitcast(&mut self, value: Reg, to: Shape) {
        let from = self.shape(value);
        let code = &mut self.get([value]);
        match (from, to) {
            (F32, I32) => code.i32_reinterpret_f32(),
            (I32, F32) => code.f32_reinterpret_i32(),
            (F64, I64) => code.i64_reinterpret_f64(),
            (I64, F64) => code.f64_reinterpret_i64(),
            _ => code,
        };
    }

    fn splat(&mut self, value: Reg) {
        let shape = self.shape(value);
        let code = &mut self.get([value]);
        match shape {
            F32 | F32x4 => code.f32x4_splat(),
            F64 | F64x2 => code.f64x2_splat(),
            I64 | I64x2 => code.i64x2_splat(),
            I32 | I32x4 => code.i32x4_splat(),
        };
    }

    fn extract(&mut self, vector: Reg, lane: u8) {
        let shape = self.shape(vector);
        let code = &mut self.get([vector]);
        match shape {
            F32 | F32x4 => code.f32x4_extract_lane(lane),
            F64 | F64x2 => code.f64x2_extract_lane(lane),
            I64 | I64x2 => code.i64x2_extract_lane(lane),
            I32 | I32x4 => code.i32x4_extract_lane(lane),
        };
    }

    fn insert(&mut self, vector: Reg, lane: u8, value: Reg) {
        let shape = self.shape(vector);
        let code = &mut self.get([vector, value]);
        match shape {
            F32 | F32x4 => code.f32x4_replace_lane(lane),
            F64 | F64x2 => code.f64x2_replace_lane(lane),
            I64 | I64x2 => code.i64x2_replace_lane(lane),
            I32 | I32x4 => code.i32x4_replace_lane(lane),
        };
    }

    fn unary(&mut self, op: UnaryOp, value: Reg) -> Option<()> {
        let shape = self.shape(value);
        choose! { self.get([value]), op, shape, UnaryOp:
            Neg => F32 f32_neg, F64 f64_neg, F32x4 f32x4_neg, F64x2 f64x2_neg;
            Abs => F32 f32_abs, F64 f64_abs, F32x4 f32x4_abs, F64x2 f64x2_abs;
            Sqrt => F32 f32_sqrt, F64 f64_sqrt, F32x4 f32x4_sqrt, F64x2 f64x2_sqrt;
            Floor => F32 f32_floor, F64 f64_floor, F32x4 f32x4_floor, F64x2 f64x2_floor;
            Ceil => F32 f32_ceil, F64 f64_ceil, F32x4 f32x4_ceil, F64x2 f64x2_ceil;
            Trunc => F32 f32_trunc, F64 f64_trunc, F32x4 f32x4_trunc, F64x2 f64x2_trunc;
            Nearest => F32 f32_nearest, F64 f64_nearest, F32x4 f32x4_nearest, F64x2 f64x2_nearest;
            Clz => I32 i32_clz, I64 i64_clz;
            Popcount => I32 i32_popcnt, I64 i64_popcnt;
        }
    }

    fn binary(&mut self, op: BinaryOp, a: Reg, b: Reg) -> Option<()> {
        let shape = self.shape(a);
        match (op, shape) {
            // `pmin(x, y)` is `y < x ? y : x`, and `pmax(x, y)` is `x < y ? y : x`.
            (BinaryOp::Min | BinaryOp::Max, I32x4 | F32x4 | F64x2) => _ = self.get([b, a]),
            (BinaryOp::Min | BinaryOp::Max, _) => {
                let (low, high) = if op == BinaryOp::Min { (a, b) } else { (b, a) };
                self.get([a, b]);
                self.compare(Comparison::Lt, low, high)?;
                self.code().select();
                return Some(());
            }
            _ => _ = self.get([a, b]),
        }
        self.combine(op, shape)
    }

    fn combine(&mut self, op: BinaryOp, shape: Shape) -> Option<()> {
        choose! { self.code(), op, shape, BinaryOp:
            Add => I32 i32_add, I64 i64_add, F32 f32_add, F64 f64_add,
                I32x4 i32x4_add, I64x2 i64x2_add, F32x4 f32x4_add, F64x2 f64x2_add;
            Sub => I32 i32_sub, I64 i64_sub, F32 f32_sub, F64 f64_sub,
                I32x4 i32x4_sub, I64x2 i64x2_sub, F32x4 f32x4_sub, F64x2 f64x2_sub;
            Mul => I32 i32_mul, I64 i64_mul, F32 f32_mul, F64 f64_mul,
                I32x4 i32x4_mul, I64x2 i64x2_mul, F32x4 f32x4_mul, F64x2 f64x2_mul;
            Div => I32 i32_div_s, I64 i64_div_s, F32 f32_div, F64 f64_div, F32x4 f32x4_div, F64x2 f64x2_div;
            DivU => I32 i32_div_u, I64 i64_div_u;
            Rem => I32 i32_rem_s, I64 i64_rem_s;
            RemU => I32 i32_rem_u, I64 i64_rem_u;
            Min => I32x4 i32x4_min_s, F32x4 f32x4_pmin, F64x2 f64x2_pmin;
            Max => I32x4 i32x4_max_s, F32x4 f32x4_pmax, F64x2 f64x2_pmax;
            And => I32 i32_and, I64 i64_and, I32x4 v128_and, I64x2 v128_and;
            Or => I32 i32_or, I64 i64_or, I32x4 v128_or, I64x2 v128_or;
            Xor => I32 i32_xor, I64 i64_xor, I32x4 v128_xor, I64x2 v128_xor;
            Shl => I32 i32_shl, I64 i64_shl, I32x4 i32x4_shl;
            Shr => I32 i32_shr_s, I64 i64_shr_s, I32x4 i32x4_shr_s;
            ShrU => I32 i32_shr_u, I64 i64_shr_u, I32x4 i32x4_shr_u;
        }
    }

    fn compare(&mut self, comparison: Comparison, a: Reg, b: Reg) -> Option<()> {
        let shape = self.shape(a);
        choose! { self.get([a, b]), comparison, shape, Comparison:
            Eq => I32 i32_eq, I64 i64_eq, F32 f32_eq, F64 f64_eq, I32x4 i32x4_eq, F32x4 f32x4_eq;
            Ne => I32 i32_ne, I64 i64_ne, I32x4 i32x4_ne;
            Lt => I32 i32_lt_s, I64 i64_lt_s, F32 f32_lt, F64 f64_lt, I32x4 i32x4_lt_s, F32x4 f32x4_lt;
            Le => I32 i32_le_s, I64 i64_le_s, F32 f32_le, F64 f64_le, I32x4 i32x4_le_s, F32x4 f32x4_le;
            LtU => I32 i32_lt_u, I64 i64_lt_u, I32x4 i32x4_lt_u;
            LeU => I32 i32_le_u, I64 i64_le_u, I32x4 i32x4_le_u;
        }
    }

    fn convert(&mut self, value: Reg, to: Shape, signed: bool) -> Option<()> {
        let from = self.shape(value);
        let code = &mut self.get([value]);
        match (from, to, signed) {
            (I64, I32, _) => code.i32_wrap_i64(),
            (I32, I64, true) => code.i64_extend_i32_s(),
            (I32, I64, false) => code.i64_extend_i32_u(),
            (F32, F64, _) => code.f64_promote_f32(),
            (F64, F32, _) => code.f32_demote_f64(),
            (I32, F32, true) => code.f32_convert_i32_s(),
            (F32, I32, true) => code.i32_trunc_sat_f32_s(),
            (I32, F32, false) => code.f32_convert_i32_u(),
            (F32, I32, false) => code.i32_trunc_sat_f32_u(),
            (I32, F64, true) => code.f64_convert_i32_s(),
            (F64, I32, true) => code.i32_trunc_sat_f64_s(),
            (I32, F64, false) => code.f64_convert_i32_u(),
            (F64, I32, false) => code.i32_trunc_sat_f64_u(),
            (I64, F32, true) => code.f32_convert_i64_s(),
            (F32, I64, true) => code.i64_trunc_sat_f32_s(),
            (I64, F32, false) => code.f32_convert_i64_u(),
            (F32, I64, false) => code.i64_trunc_sat_f32_u(),
            (I64, F64, true) => code.f64_convert_i64_s(),
            (F64, I64, true) => code.i64_trunc_sat_f64_s(),
            (I64, F64, false) => code.f64_convert_i64_u(),
            (F64, I64, false) => code.i64_trunc_sat_f64_u(),
            (I32x4, F32x4, _) => code.f32x4_convert_i32x4_s(),
            (F32x4, I32x4, _) => code.i32x4_trunc_sat_f32x4_s(),
            _ => return None,
        };
        Some(())
    }
}

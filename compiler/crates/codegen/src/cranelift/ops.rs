//! Translates operations to CLIF. Cranelift stops at 128 bits, so a longer vector is several quads of that size.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F32X4, F64, F64X2, I8X16, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{self, ConstantData, Endianness, InstBuilder, MemFlagsData, Value};
use cranelift_frontend::Variable;

use super::control::Translator;
use crate::lir::{Address, BinaryOp, Comparison, Lane, Op, Reg, Service, Storage, Type, UnaryOp};

/// The quads of the longest vector.
pub(super) const QUADS: usize = 4;
pub(super) type Quads = [Value; QUADS];

/// Where a register is, quad by quad.
#[derive(Clone, Copy)]
pub(super) enum Home {
    Unset,
    /// Made anew at each use, which is cheaper than keeping it.
    Constant(u64),
    Values(Quads),
    Variables([Variable; QUADS]),
}

/// The type of each quad.
pub(super) fn clif_type(ty: Type) -> ir::Type {
    match (ty.lane, ty.is_vector()) {
        (Lane::I32, true) => I32X4,
        (Lane::F32, true) => F32X4,
        (Lane::I32, false) => I32,
        (Lane::F32, false) => F32,
        (Lane::F64, true) => F64X2,
        (Lane::I64, true) => I64X2,
        (Lane::F64, _) => F64,
        (Lane::I64 | Lane::Ptr, _) => I64,
    }
}

pub(super) fn quads(ty: Type) -> std::ops::Range<usize> {
    0..usize::from(ty.lanes.div_ceil(ty.lanes_in_quad()))
}

/// Where a quad of narrow elements starts in memory.
fn narrow_offset(storage: Storage, ty: Type, quad: usize) -> i32 {
    (storage.lane_bytes(ty) * 4) as i32 * quad as i32
}

pub(super) fn unaligned() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

impl Translator<'_> {
    pub(super) fn quad(&mut self, reg: Reg, quad: usize) -> Value {
        let ty = self.function.ty(reg);
        let quad = quad.min(quads(ty).end - 1);
        match self.homes[reg.index()] {
            Home::Unset => self.constant(0, ty),
            Home::Constant(bits) => self.constant(bits, ty),
            Home::Values(values) => values[quad],
            Home::Variables(variables) => self.builder.use_var(variables[quad]),
        }
    }

    pub(super) fn scalar(&mut self, reg: Reg) -> Value {
        self.quad(reg, 0)
    }

    pub(super) fn constant(&mut self, bits: u64, ty: Type) -> Value {
        match ty.lane {
            _ if ty.is_vector() => {
                let lane = &bits.to_le_bytes()[..ty.lane_bits() as usize / 8];
                let quad = ConstantData::from(lane.repeat(ty.lanes_in_quad().into()));
                let lanes = self.builder.func.dfg.constants.insert(quad);
                self.builder.ins().vconst(clif_type(ty), lanes)
            }
            Lane::F32 => self.builder.ins().f32const(Ieee32::with_bits(bits as u32)),
            Lane::F64 => self.builder.ins().f64const(Ieee64::with_bits(bits)),
            _ => self.builder.ins().iconst(clif_type(ty), bits as i64),
        }
    }

    fn each_quad(&mut self, ty: Type, mut make: impl FnMut(&mut Self, usize) -> Value) -> Quads {
        let mut values = [make(self, 0); QUADS];
        quads(ty)
            .skip(1)
            .for_each(|quad| values[quad] = make(self, quad));
        values
    }

    pub(super) fn load_whole(&mut self, base: Value, offset: i32, ty: Type) -> Quads {
        self.each_quad(ty, |this, quad| {
            this.builder
                .ins()
                .load(clif_type(ty), unaligned(), base, offset + 16 * quad as i32)
        })
    }

    pub(super) fn store_whole(&mut self, base: Value, offset: i32, reg: Reg) {
        for quad in quads(self.function.ty(reg)) {
            let value = self.quad(reg, quad);
            self.builder
                .ins()
                .store(unaligned(), value, base, offset + 16 * quad as i32);
        }
    }

    pub(super) fn store(&mut self, Address { base, offset }: Address, storage: Storage, reg: Reg) {
        let base = self.scalar(base);
        if storage == Storage::Whole {
            return self.store_whole(base, offset, reg);
        }
        let ty = self.function.ty(reg);
        for quad in quads(ty) {
            let value = self.quad(reg, quad);
            self.store_narrow(
                storage,
                value,
                base,
                offset + narrow_offset(storage, ty, quad),
            );
        }
    }

    pub(super) fn compute(&mut self, op: Op, ty: Type) -> Quads {
        match op {
            Op::Load(Address { base, offset }, Storage::Whole) => {
                let base = self.scalar(base);
                self.load_whole(base, offset, ty)
            }
            Op::Splat(_) => [self.compute_quad(op, ty, 0); QUADS],
            _ => self.each_quad(ty, |this, quad| this.compute_quad(op, ty, quad)),
        }
    }

    fn compute_quad(&mut self, op: Op, ty: Type, quad: usize) -> Value {
        let (to, in_quad) = (clif_type(ty), ty.lanes_in_quad());
        match op {
            Op::Const(bits) => self.constant(bits, ty),
            Op::Copy(a) => self.quad(a, quad),
            Op::Unary(op, a) => {
                let a = self.quad(a, quad);
                self.unary(op, a)
            }
            Op::Binary(BinaryOp::Mul, a, b) if !ty.is_float() && !ty.is_vector() => {
                self.multiply_scalars(a, b)
            }
            Op::Binary(op, a, b) => {
                let (a, b) = (self.quad(a, quad), self.quad(b, quad));
                if ty.is_float() {
                    self.float_binary(op, a, b)
                } else {
                    self.integer_binary(op, a, b)
                }
            }
            Op::MulAdd(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|reg| self.quad(reg, quad));
                if self.options.instruction_set.has_multiply_add() {
                    return self.builder.ins().fma(a, b, c);
                }
                let product = self.builder.ins().fmul(a, b);
                self.builder.ins().fadd(product, c)
            }
            Op::DotAdd(packing, a, b, c) => {
                let [a, b, c] = [a, b, c].map(|reg| self.quad(reg, quad));
                let products = self.dot(packing, a, b);
                self.builder.ins().iadd(products, c)
            }
            Op::Compare(comparison, a, b) => self.compare(comparison, [a, b], quad),
            Op::Select(condition, a, b) => {
                let [condition, a, b] = [condition, a, b].map(|reg| self.quad(reg, quad));
                self.select(condition, a, b)
            }
            Op::Convert { value, signed } => {
                let (from, value) = (self.function.ty(value), self.quad(value, quad));
                self.convert(value, from, ty, signed)
            }
            Op::Bitcast(a) => {
                let a = self.quad(a, quad);
                self.bitcast(to, a)
            }
            Op::Splat(a) => {
                let a = self.scalar(a);
                self.builder.ins().splat(to, a)
            }
            Op::Extract(vector, lane) => {
                let vector = self.quad(vector, usize::from(lane / in_quad));
                self.builder.ins().extractlane(vector, lane % in_quad)
            }
            Op::Insert(vector, lane, _) if usize::from(lane / in_quad) != quad => {
                self.quad(vector, quad)
            }
            Op::Insert(vector, lane, scalar) => {
                let (vector, scalar) = (self.quad(vector, quad), self.scalar(scalar));
                self.builder
                    .ins()
                    .insertlane(vector, scalar, lane % in_quad)
            }
            Op::Shuffle(a, b, picks) => self.shuffle([a, b], &picks[4 * quad..][..4], to),
            Op::Offset(base, bytes) => {
                let (base, bytes) = (self.scalar(base), self.scalar(bytes));
                self.builder.ins().iadd(base, bytes)
            }
            Op::Load(Address { base, offset }, storage) => {
                let base = self.scalar(base);
                self.load_narrow(storage, ty, base, offset + narrow_offset(storage, ty, quad))
            }
            Op::MaskedLoad(address, mask) => self.masked_load(address, mask, ty, quad),
            Op::Constant(index) => {
                let table = self.field(Service::Constants);
                self.builder
                    .ins()
                    .load(I64, MemFlagsData::trusted(), table, index as i32 * 8)
            }
            Op::Allocate(bytes) => {
                let args = [self.scalar(bytes)];
                let call = self.service(Service::Allocate, &args, Some(I64));
                self.builder.inst_results(call)[0]
            }
            Op::Output(index, bytes) => {
                let args = [
                    self.builder.ins().iconst(I64, i64::from(index)),
                    self.scalar(bytes),
                ];
                let call = self.service(Service::Output, &args, Some(I64));
                self.builder.inst_results(call)[0]
            }
        }
    }

    /// With its optimiser off, Cranelift would not make a shift of a power of two.
    fn multiply_scalars(&mut self, a: Reg, b: Reg) -> Value {
        match (self.scalar(a), self.homes[b.index()]) {
            (a, Home::Constant(factor)) if factor.is_power_of_two() => {
                self.builder.ins().ishl_imm_u(a, i64::from(factor.ilog2()))
            }
            (a, _) => {
                let b = self.scalar(b);
                self.builder.ins().imul(a, b)
            }
        }
    }

    fn compare(&mut self, comparison: Comparison, [a, b]: [Reg; 2], quad: usize) -> Value {
        let (ty, a, b) = (self.function.ty(a), self.quad(a, quad), self.quad(b, quad));
        let (float, integer) = condition_codes(comparison);
        let holds = if ty.is_float() {
            self.builder.ins().fcmp(float, a, b)
        } else {
            self.builder.ins().icmp(integer, a, b)
        };
        if ty.is_vector() {
            holds
        } else {
            self.builder.ins().uextend(I32, holds)
        }
    }

    pub(super) fn bitcast(&mut self, to: ir::Type, value: Value) -> Value {
        if self.builder.func.dfg.value_type(value) == to {
            return value;
        }
        self.builder.ins().bitcast(
            to,
            MemFlagsData::new().with_endianness(Endianness::Little),
            value,
        )
    }

    pub(super) fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let ty = self.builder.func.dfg.value_type(a);
        if !ty.is_vector() {
            return self.builder.ins().select(condition, a, b);
        }
        let mask = self.bitcast(ty, condition);
        self.builder.ins().bitselect(mask, a, b)
    }

    fn unary(&mut self, op: UnaryOp, a: Value) -> Value {
        let ins = self.builder.ins();
        match op {
            UnaryOp::Neg => ins.fneg(a),
            UnaryOp::Abs => ins.fabs(a),
            UnaryOp::Sqrt => ins.sqrt(a),
            UnaryOp::Floor => ins.floor(a),
            UnaryOp::Ceil => ins.ceil(a),
            UnaryOp::Trunc => ins.trunc(a),
            UnaryOp::Nearest => ins.nearest(a),
            UnaryOp::RoundToHalf => self.round_to_half(a),
            UnaryOp::Clz => ins.clz(a),
            UnaryOp::Popcount => ins.popcnt(a),
        }
    }

    fn float_binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let ins = self.builder.ins();
        // Cranelift makes one `minps` or `maxps` of a choice by "less than".
        let holds = match op {
            BinaryOp::Add => return ins.fadd(a, b),
            BinaryOp::Sub => return ins.fsub(a, b),
            BinaryOp::Mul => return ins.fmul(a, b),
            BinaryOp::Min => ins.fcmp(FloatCC::LessThan, a, b),
            BinaryOp::Max => ins.fcmp(FloatCC::LessThan, b, a),
            _ => return ins.fdiv(a, b),
        };
        self.select(holds, a, b)
    }

    fn integer_binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let ins = self.builder.ins();
        match op {
            BinaryOp::Add => ins.iadd(a, b),
            BinaryOp::Sub => ins.isub(a, b),
            BinaryOp::Mul => ins.imul(a, b),
            BinaryOp::Div => ins.sdiv(a, b),
            BinaryOp::DivU => ins.udiv(a, b),
            BinaryOp::Rem => ins.srem(a, b),
            BinaryOp::RemU => ins.urem(a, b),
            BinaryOp::Min => ins.smin(a, b),
            BinaryOp::Max => ins.smax(a, b),
            BinaryOp::And => ins.band(a, b),
            BinaryOp::Or => ins.bor(a, b),
            BinaryOp::Xor => ins.bxor(a, b),
            BinaryOp::Shl => ins.ishl(a, b),
            BinaryOp::Shr => ins.sshr(a, b),
            BinaryOp::ShrU => ins.ushr(a, b),
        }
    }

    fn convert(&mut self, value: Value, from: Type, to: Type, signed: bool) -> Value {
        let (ins, ty, widens) = (
            self.builder.ins(),
            clif_type(to),
            to.lane_bits() > from.lane_bits(),
        );
        match (from.is_float(), to.is_float(), signed) {
            (true, true, _) if widens => ins.fpromote(ty, value),
            (true, true, _) => ins.fdemote(ty, value),
            (true, false, true) => ins.fcvt_to_sint_sat(ty, value),
            (true, false, false) => ins.fcvt_to_uint_sat(ty, value),
            (false, true, true) => ins.fcvt_from_sint(ty, value),
            (false, true, false) => ins.fcvt_from_uint(ty, value),
            (false, false, true) if widens => ins.sextend(ty, value),
            (false, false, false) if widens => ins.uextend(ty, value),
            (false, false, _) => ins.ireduce(ty, value),
        }
    }

    /// Four lanes of the sources laid end to end, merged in one source quad after another.
    fn shuffle(&mut self, sources: [Reg; 2], picks: &[u8], to: ir::Type) -> Value {
        let per_source = quads(self.function.ty(sources[0])).end;
        let mut result: Option<(Value, [u8; 4])> = None;
        for quad in
            (0..2 * per_source as u8).filter(|quad| picks.iter().any(|pick| pick / 4 == *quad))
        {
            let next = self.quad(
                sources[usize::from(quad) / per_source],
                usize::from(quad) % per_source,
            );
            let lanes = |own: u8, others: [u8; 4]| {
                std::array::from_fn(|lane| {
                    if picks[lane] / 4 == quad {
                        own + picks[lane] % 4
                    } else {
                        others[lane]
                    }
                })
            };
            result = Some(match result {
                None => (next, lanes(0, IN_ORDER)),
                Some((so_far, places)) => {
                    (self.permute([so_far, next], lanes(4, places), to), IN_ORDER)
                }
            });
        }
        match result {
            Some((vector, IN_ORDER)) => vector,
            Some((vector, places)) => self.permute([vector; 2], places, to),
            None => self.scalar(sources[0]),
        }
    }

    fn permute(&mut self, sources: [Value; 2], lanes: [u8; 4], to: ir::Type) -> Value {
        let bytes: Vec<u8> = lanes
            .iter()
            .flat_map(|lane| 4 * lane..4 * lane + 4)
            .collect();
        self.permute_bytes(sources, bytes, to)
    }

    /// Byte `i` is byte `picks[i]` of the sources laid end to end.
    pub(super) fn permute_bytes(
        &mut self,
        sources: [Value; 2],
        picks: Vec<u8>,
        to: ir::Type,
    ) -> Value {
        let mask = self
            .builder
            .func
            .dfg
            .immediates
            .push(ConstantData::from(picks));
        let [a, b] = sources.map(|source| self.bitcast(I8X16, source));
        let shuffled = self.builder.ins().shuffle(a, b, mask);
        self.bitcast(to, shuffled)
    }
}

const IN_ORDER: [u8; 4] = [0, 1, 2, 3];

fn condition_codes(comparison: Comparison) -> (FloatCC, IntCC) {
    match comparison {
        Comparison::Eq => (FloatCC::Equal, IntCC::Equal),
        Comparison::Ne => (FloatCC::OrderedNotEqual, IntCC::NotEqual),
        Comparison::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
        Comparison::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
        Comparison::LtU => (FloatCC::LessThan, IntCC::UnsignedLessThan),
        Comparison::LeU => (FloatCC::LessThanOrEqual, IntCC::UnsignedLessThanOrEqual),
    }
}

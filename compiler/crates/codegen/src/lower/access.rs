//! Addresses, and values as they are stored. Whoever calls these has checked the bounds.

use super::bounds::Poly;
use super::builder::Builder;
use super::numbers;
use super::value::Value;
use crate::lir::{Address, InstKind, Op, Storage, Type, UnaryOp};
use tirlab_ir::DType;

impl Builder {
    /// The address `offset` bytes from `base`, with as much as possible in the instruction's own offset.
    pub(super) fn address<'a>(&'a self, base: Value<'a>, offset: &Poly) -> Address {
        let near = i32::try_from(offset.constant)
            .ok()
            .filter(|near| near.unsigned_abs() < 1 << 30);
        let base = if near.is_some() {
            base
        } else {
            base.offset(self.i64(offset.constant))
        };
        Address {
            base: self
                .emit_terms(offset)
                .into_iter()
                .fold(base, Value::offset)
                .reg,
            offset: near.unwrap_or(0),
        }
    }

    pub(super) fn read_scalar<'a>(
        &'a self,
        base: Value<'a>,
        offset: i64,
        dtype: DType,
    ) -> Value<'a> {
        let load = Op::Load(self.address(base, &offset.into()), self.storage(dtype));
        decode(self.fresh(load, self.loaded_type(dtype)), dtype)
    }

    pub(super) fn write_scalar<'a>(
        &'a self,
        base: Value<'a>,
        offset: i64,
        dtype: DType,
        value: Value<'a>,
    ) {
        let address = self.address(base, &offset.into());
        self.push(InstKind::Store(
            address,
            self.storage(dtype),
            encode(value, dtype).reg,
        ));
    }

    /// Writes zeros over an `I64` number of `bytes`.
    pub(super) fn clear<'a>(&'a self, base: Value<'a>, bytes: Value<'a>) {
        // Every machine has vectors of this size.
        const VECTOR_BYTES: i64 = 16;
        let store = |offset: Value<'a>, storage, ty| {
            let address = self.address(base.offset(offset), &Poly::default());
            self.push(InstKind::Store(address, storage, self.int(0, ty).reg));
        };
        let vectors = bytes >> i64::from(VECTOR_BYTES.ilog2());
        self.count(self.i64(0), vectors, |vector| {
            store(
                vector * VECTOR_BYTES,
                Storage::Whole,
                Type::I32.with_lanes(4),
            );
        });
        self.count(vectors * VECTOR_BYTES, bytes, |byte| {
            store(byte, Storage::U8, Type::I32)
        });
    }

    /// How memory holds `dtype`.
    pub(super) fn storage(&self, dtype: DType) -> Storage {
        match (dtype.bits, dtype.is_signed()) {
            _ if dtype.element() == DType::F16 && self.machine.converts_halves => Storage::F16,
            (8, true) => Storage::I8,
            (8, false) => Storage::U8,
            (16, true) => Storage::I16,
            (16, false) => Storage::U16,
            _ => Storage::Whole,
        }
    }

    /// The scalar register that a load of `dtype` sets.
    pub(super) fn loaded_type(&self, dtype: DType) -> Type {
        match self.storage(dtype) {
            Storage::Whole | Storage::F16 => numbers::register_type(dtype),
            _ => Type::I32,
        }
    }
}

/// The number that a load of `dtype` has read. Only a bool, or a half float that is loaded as bits, takes a step.
pub(super) fn decode(stored: Value<'_>, dtype: DType) -> Value<'_> {
    if dtype.is_integer() || stored.ty().is_float() {
        stored
    } else {
        numbers::from_bits(stored, dtype)
    }
}

/// What a store of `dtype` is given for `value`.
pub(super) fn encode(value: Value<'_>, dtype: DType) -> Value<'_> {
    let builder = value.builder;
    match (builder.storage(dtype), builder.definition(value.reg)) {
        // The store rounds.
        (Storage::F16, Some(Op::Unary(UnaryOp::RoundToHalf, exact))) => builder.value(exact),
        (Storage::F16 | Storage::Whole, _) => value,
        _ => numbers::to_bits(value, dtype),
    }
}

//! Addresses, and values as they are stored. Whoever calls these has checked the bounds.

use super::bounds::Poly;
use super::builder::Builder;
use super::numbers;
use super::value::Value;
use crate::lir::{Address, InstKind, Op, Storage, Type};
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
        let load = Op::Load(self.address(base, &offset.into()), storage(dtype));
        decode(self.fresh(load, loaded_type(dtype)), dtype)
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
            storage(dtype),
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
}

/// The scalar register that a load of `dtype` sets.
pub(super) fn loaded_type(dtype: DType) -> Type {
    if dtype.bits < 32 {
        Type::I32
    } else {
        numbers::register_type(dtype)
    }
}

pub(super) fn storage(dtype: DType) -> Storage {
    match (dtype.bits, dtype.is_signed()) {
        (8, true) => Storage::I8,
        (8, false) => Storage::U8,
        (16, true) => Storage::I16,
        (16, false) => Storage::U16,
        _ => Storage::Whole,
    }
}

/// Loads extend integers themselves, and read float32 and float64 as they are.
pub(super) fn decode(stored: Value<'_>, dtype: DType) -> Value<'_> {
    if dtype.bits < 32 && !dtype.is_integer() {
        numbers::from_bits(stored, dtype)
    } else {
        stored
    }
}

pub(super) fn encode(value: Value<'_>, dtype: DType) -> Value<'_> {
    if dtype.bits < 32 {
        numbers::to_bits(value, dtype)
    } else {
        value
    }
}

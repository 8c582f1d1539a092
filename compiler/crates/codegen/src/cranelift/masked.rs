//! Masked loads and stores, in code for `wide` that stands outside every nest.
//!
//! Cranelift has no such instruction. So each lane is moved alone, and one that is masked off uses a word on the stack.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, StackSlotData, StackSlotKind, Value};

use super::control::Translator;
use super::ops::{clif_type, quads, unaligned};
use crate::lir::{Address, Reg, Type};

impl Translator<'_> {
    pub(super) fn masked_load(
        &mut self,
        address: Address,
        mask: Reg,
        ty: Type,
        quad: usize,
    ) -> Value {
        let zeros = self.constant(0, ty);
        let mut loaded = zeros;
        for (place, lane) in self
            .lane_addresses(address, mask, quad)
            .into_iter()
            .zip(0u8..)
        {
            let scalar =
                self.builder
                    .ins()
                    .load(clif_type(ty.with_lanes(1)), unaligned(), place, 0);
            loaded = self.builder.ins().insertlane(loaded, scalar, lane);
        }
        let mask = self.quad(mask, quad);
        self.select(mask, loaded, zeros)
    }

    pub(super) fn masked_store(&mut self, address: Address, mask: Reg, value: Reg) {
        for quad in quads(self.function.ty(value)) {
            let vector = self.quad(value, quad);
            for (place, lane) in self
                .lane_addresses(address, mask, quad)
                .into_iter()
                .zip(0u8..)
            {
                let scalar = self.builder.ins().extractlane(vector, lane);
                self.builder.ins().store(unaligned(), scalar, place, 0);
            }
        }
    }

    fn lane_addresses(&mut self, address: Address, mask: Reg, quad: usize) -> [Value; 4] {
        let spare = self.builder.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            4,
            2,
        ));
        let spare = self.builder.ins().stack_addr(I64, spare, 0);
        let (base, mask) = (self.scalar(address.base), self.quad(mask, quad));
        [0u8, 1, 2, 3].map(|lane| {
            let offset = i64::from(address.offset) + 16 * quad as i64 + 4 * i64::from(lane);
            let own = self.builder.ins().iadd_imm_s(base, offset);
            let is_set = self.builder.ins().extractlane(mask, lane);
            self.builder.ins().select(is_set, own, spare)
        })
    }
}

//! The functions that every module has: its allocator, and those that a host calls.

use wasm_encoder::{BlockType, Function, MemArg, MemArgTarget, ValType};

use super::Indices;
use super::layout::{Layout, PAGE};
use crate::lir::ALIGNMENT;

/// An access at this offset from the address on the stack, which need not be aligned.
pub(super) fn at(offset: u32, bytes: u32) -> MemArg {
    MemArg {
        offset: offset.into(),
        align: bytes.ilog2(),
        target: MemArgTarget::Memory(0),
        ordering: None,
    }
}

/// `(bytes: i64) -> address`, or 0 past the limit. The heap is a stack, and memory grows to hold it.
pub(super) fn allocate(layout: &Layout) -> Function {
    let (bytes, start, end, missing) = (0, 1, 2, 3);
    let mut function = Function::new_with_locals_types([ValType::I32, ValType::I64, ValType::I32]);
    let code = &mut function.instructions();
    let (limit, mask) = (layout.limit as i64, ALIGNMENT as i64 - 1);
    code.i32_const(0)
        .i32_load(at(layout.top, 4))
        .local_tee(start)
        .i64_extend_i32_u();
    code.local_get(bytes)
        .i64_add()
        .i64_const(mask)
        .i64_add()
        .i64_const(!mask)
        .i64_and()
        .local_set(end);
    code.local_get(bytes)
        .i64_const(limit)
        .i64_gt_u()
        .local_get(end)
        .i64_const(limit)
        .i64_gt_u()
        .i32_or();
    code.if_(BlockType::Empty).i32_const(0).return_().end();

    code.local_get(end)
        .i64_const(PAGE as i64 - 1)
        .i64_add()
        .i64_const(PAGE.ilog2().into())
        .i64_shr_u()
        .i32_wrap_i64();
    code.memory_size(0)
        .i32_sub()
        .local_tee(missing)
        .i32_const(0)
        .i32_gt_s()
        .if_(BlockType::Empty);
    code.local_get(missing)
        .memory_grow(0)
        .i32_const(-1)
        .i32_eq();
    code.if_(BlockType::Empty)
        .i32_const(0)
        .return_()
        .end()
        .end();

    code.i32_const(0)
        .local_get(end)
        .i64_store32(at(layout.top, 4))
        .local_get(start)
        .end();
    function
}

/// `(bytes: u32) -> address`, which spares JavaScript a BigInt.
pub(super) fn allocate_for_host(indices: Indices) -> Function {
    let mut function = Function::new([]);
    function
        .instructions()
        .local_get(0)
        .i64_extend_i32_u()
        .call(indices.allocate)
        .end();
    function
}

/// Frees the whole heap.
pub(super) fn reset(layout: &Layout) -> Function {
    let mut function = Function::new([]);
    function
        .instructions()
        .i32_const(0)
        .i32_const(layout.heap as i32)
        .i32_store(at(layout.top, 4))
        .i32_const(0)
        .end();
    function
}

/// Calls the entry on the slots, and gives its status.
pub(super) fn run(layout: &Layout, entry: u32) -> Function {
    let mut function = Function::new([]);
    function
        .instructions()
        .i32_const(layout.slots as i32)
        .call(entry)
        .end();
    function
}

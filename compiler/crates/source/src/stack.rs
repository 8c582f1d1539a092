//! Walks over a program recurse, up to the [limits](super::limits) on nesting. A caller's thread may have a small stack,
//! so the library's entry points move to a larger one when they must.

/// What the deepest program within the limits needs. An unoptimised build's frames are several times as large.
const NEEDED_BYTES: usize = if cfg!(debug_assertions) {
    192 << 20
} else {
    48 << 20
};

/// The size of a stack on which [`with_deep_stack`] never has to move. Only the pages that are used take memory.
pub const STACK_BYTES: usize = NEEDED_BYTES + (16 << 20);

/// What one level of a walk, and the calls that it makes besides the next level, can need.
const LEVEL_BYTES: usize = 32 << 10;

/// Runs `work` with room for the deepest program. In a browser the stack's size is fixed when the module is linked.
pub fn with_deep_stack<R>(work: impl FnOnce() -> R) -> R {
    if cfg!(target_arch = "wasm32") {
        return work();
    }
    stacker::maybe_grow(NEEDED_BYTES, STACK_BYTES, work)
}

/// Runs one level of a walk that has no entry point to guard, such as a drop. It costs a comparison.
pub fn with_room_for_a_level<R>(work: impl FnOnce() -> R) -> R {
    if cfg!(target_arch = "wasm32") {
        return work();
    }
    stacker::maybe_grow(LEVEL_BYTES, 32 * LEVEL_BYTES, work)
}

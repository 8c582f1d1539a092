//! The low-level IR that every back end emits: typed registers, structured control flow and raw memory.
//!
//! Bounds checks, math functions, narrow arithmetic, floor division and over-wide shifts are already
//! expanded, so each operation is one or two instructions of Cranelift, Wasm or C. None of them can fault.
//!
//! # Calls
//!
//! A function returns a status and nothing else: zero, or nonzero once a [`Trap`](InstKind::Trap) has fired.
//! After a [`Call`](InstKind::Call) or [`Parallel`](InstKind::Parallel) that gives nonzero, the caller returns
//! nonzero at once. A back end passes along whatever hidden context its runtime needs.
//!
//! # The runtime
//!
//! Generated code needs a parallel loop ([`Parallel`](InstKind::Parallel)), an allocator ([`Op::Allocate`],
//! [`InstKind::Release`], [`Op::Output`]) and a trap. It has no stack memory and no mutable globals.
//!
//! # The entry
//!
//! [`Program::entry`] takes one pointer, to [`Signature::slots`] slots of 8 bytes. The caller fills in each
//! input's address and extents, and reads each output's extents afterwards; a [`Port`] says which slots those
//! are. Inputs are never written. The data of output `i` is in the memory that `Op::Output(i, bytes)` was given.

mod inst;
mod print;
mod program;
mod spill;
mod verify;
mod work;

pub use inst::{
    Address, BinaryOp, Comparison, Inst, InstKind, Lane, Op, Packing, Reg, Storage, Type, UnaryOp,
    walk, walk_mut,
};
pub use program::{FuncId, Function, FunctionKind, Port, Program, Signature, TrapSite};
pub(crate) use spill::spill_long_ranges;
pub use work::flops_by_kernel;

/// What [`Op::Allocate`] and [`Op::Output`] should align to. Only speed depends on it.
pub const ALIGNMENT: usize = 64;

/// The fields, in order, of the context through which machine code reaches its runtime.
#[derive(Clone, Copy)]
pub(crate) enum Service {
    Constants,
    Allocate,
    Release,
    Output,
    Copy,
    Parallel,
    Trap,
    Clock,
    Cancelled,
}

impl Service {
    pub fn offset(self) -> i32 {
        self as i32 * 8
    }
}

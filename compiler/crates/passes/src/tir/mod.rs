//! Lowering of TIR, from blocks and shaped buffers to plain loops over flat buffers.
//!
//! Each pass keeps the meaning that the interpreter gives, and leaves alone what an earlier pass should have removed.

mod accesses;
mod compact_buffers;
mod flatten_buffers;
mod guards;
mod lane_conflicts;
mod linear;
mod lower_init;
mod lower_match_buffer;
mod lower_opaque_blocks;
mod masked_tail;
mod opaque_blocks;
mod partition_loops;
mod races;
mod rehearsal;
mod remove_no_op;
mod scoped;
mod simplify;
mod sink_buffers;
mod unroll;
mod unwritten;
mod vectorize;
mod widen;
mod written_before;

pub(crate) use self::compact_buffers::compact;
pub(crate) use self::flatten_buffers::{flatten, offset_by};
pub(crate) use self::lower_init::lower_init_blocks;
pub(crate) use self::lower_match_buffer::lower_match_buffers;
pub(crate) use self::lower_opaque_blocks::lower_blocks;
pub(crate) use self::opaque_blocks::{convert_blocks_to_opaque, without_iterators};
pub(crate) use self::partition_loops::UNPARTITIONED_KEY;
pub(crate) use self::partition_loops::partition_loops;
pub(crate) use self::scoped::{ScopedMutator, entry_facts, jumps_out, stmt_children};
use self::simplify::simplify;
pub(crate) use self::simplify::simplify_as_tvm;
pub(crate) use self::sink_buffers::sink;
pub(crate) use self::unroll::{iterations, stays_rolled, unroll_obstacle, weight};
pub use self::unwritten::{Unwritten, unwritten_memory};
pub(super) use self::vectorize::MAX_LANES;
pub(crate) use self::vectorize::{has_aliases, lane_obstacle};
pub(crate) use self::widen::Widener;
use super::Pass;

/// Whose result a lowering gives, where tirlab's pipeline and TVM's pass of the same name part ways.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Own,
    Tvm,
}

/// A backend's passes are placed around this one.
pub const FLATTEN_BUFFER: Pass = Pass::on_kernels(
    "FlattenBuffer",
    "Gives every buffer one dimension",
    |kernel, context| Ok(flatten(kernel, Style::Own, context)),
)
.looking_for("buffers of several dimensions, in functions without blocks");

/// A backend's passes are placed around this one too.
pub const UNROLL_LOOP: Pass = Pass::on_kernels(
    "UnrollLoop",
    "Writes out the iterations of unrolled loops",
    unroll::unroll_loops,
)
.looking_for("`T.unroll` loops and `pragma_auto_unroll_max_step`");

/// The passes that lower TIR, in order.
pub const PASSES: &[Pass] = &[
    Pass::on_kernels(
        "LowerInitBlock",
        "Turns each block's init into a condition",
        lower_init_blocks,
    )
    .looking_for("blocks with a `T.init()`"),
    // Earlier than in TVM, so that the passes below see every access to a buffer under the buffer's own name.
    Pass::on_kernels(
        "LowerMatchBuffer",
        "Replaces matched views with the buffers behind them",
        lower_match_buffers,
    )
    .looking_for("a `T.match_buffer` inside a block"),
    Pass::on_kernels(
        "PlanAndUpdateBufferAllocationLocation",
        "Moves each block buffer into the innermost loop that carries none of its values",
        |kernel, context| sink(kernel, Style::Own, context),
    )
    .looking_for("block buffers that an inner loop writes before it reads"),
    Pass::on_kernels(
        "ConvertBlocksToOpaque",
        "Replaces block iterators with their values",
        convert_blocks_to_opaque,
    )
    .looking_for("blocks with iterators and no init"),
    Pass::on_kernels(
        "CompactBufferAllocation",
        "Shrinks each block buffer to the region that is used",
        |kernel, _| Ok(compact(kernel, Style::Own)),
    )
    .looking_for("block buffers of which only a part is touched"),
    Pass::on_kernels(
        "LowerOpaqueBlock",
        "Replaces blocks with plain conditions and allocations",
        |kernel, context| Ok(lower_blocks(kernel, Style::Own, context)),
    )
    .looking_for("blocks with no iterators, init or matched buffer"),
    Pass::on_kernels(
        "StmtSimplify",
        "Simplifies arithmetic and decides conditions from bounds",
        simplify,
    )
    .looking_for("integer arithmetic and conditions that the loops' ranges decide"),
    // Before partitioning removes the guards that prove indices in bounds.
    FLATTEN_BUFFER,
    Pass::on_kernels(
        "LoopPartition",
        "Separates the iterations that need no guard from the edges",
        partition_loops,
    )
    .looking_for("guards that hold for a range of a loop's iterations"),
    Pass::on_kernels(
        "VectorizeLoop",
        "Turns vectorized loops into vector operations",
        vectorize::vectorize_loops,
    )
    .looking_for("`T.vectorized` loops"),
    UNROLL_LOOP,
    Pass::on_kernels(
        "RemoveNoOp",
        "Drops statements that have no effect",
        remove_no_op::remove_no_ops,
    )
    .looking_for("empty loops and branches, and unused definitions"),
];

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
mod remove_no_op;
mod scoped;
mod simplify;
mod sink_buffers;
mod unroll;
mod vectorize;
mod widen;
mod written_before;

pub(super) use self::vectorize::MAX_LANES;
use super::Pass;

pub const PASSES: &[Pass] = &[
    Pass::on_kernels(
        "LowerInitBlock",
        "Turns each block's init into a condition",
        lower_init::lower_init_blocks,
    ),
    // Earlier than in TVM, so that the passes below see every access to a buffer under the buffer's own name.
    Pass::on_kernels(
        "LowerMatchBuffer",
        "Replaces matched views with the buffers behind them",
        lower_match_buffer::lower_match_buffers,
    ),
    Pass::on_kernels(
        "PlanAndUpdateBufferAllocationLocation",
        "Moves each block buffer into the innermost loop that carries none of its values",
        sink_buffers::sink_buffers,
    ),
    Pass::on_kernels(
        "ConvertBlocksToOpaque",
        "Replaces block iterators with their values",
        opaque_blocks::convert_blocks_to_opaque,
    ),
    Pass::on_kernels(
        "CompactBufferAllocation",
        "Shrinks each block buffer to the region that is used",
        compact_buffers::compact_buffers,
    ),
    Pass::on_kernels(
        "LowerOpaqueBlock",
        "Replaces blocks with plain conditions and allocations",
        lower_opaque_blocks::lower_opaque_blocks,
    ),
    Pass::on_kernels(
        "StmtSimplify",
        "Simplifies arithmetic and decides conditions from bounds",
        simplify::simplify,
    ),
    // Before partitioning removes the guards that prove indices in bounds.
    Pass::on_kernels(
        "FlattenBuffer",
        "Gives every buffer one dimension",
        flatten_buffers::flatten_buffers,
    ),
    Pass::on_kernels(
        "LoopPartition",
        "Separates the iterations that need no guard from the edges",
        partition_loops::partition_loops,
    ),
    Pass::on_kernels(
        "VectorizeLoop",
        "Turns vectorized loops into vector operations",
        vectorize::vectorize_loops,
    ),
    Pass::on_kernels(
        "UnrollLoop",
        "Writes out the iterations of unrolled loops",
        unroll::unroll_loops,
    ),
    Pass::on_kernels(
        "RemoveNoOp",
        "Drops statements that have no effect",
        remove_no_op::remove_no_ops,
    ),
];

//! `s_tir.transform` and `tirx.transform`.

mod common_subexpr;
mod hoist;
mod lanes;
mod narrow;
mod no_op;
mod opaque_blocks;
mod software_pipeline;
mod storage;
mod threads;
mod unroll;

use crate::ParameterKind::{Flag, Function, Integer, Text};
use crate::pass::map_kernels;
use crate::tir::{self, Style};
use crate::{Parameter, Pass, gpu};

/// TVM's passes on TIR.
pub const PASSES: &[Pass] = &[
    Pass::with_parameters(
        "s_tir.transform.CompactBufferAllocation",
        "Shrinks each block buffer to the region that is used",
        &[Parameter::optional("is_strict", Flag, "True")],
        |module, arguments, context| {
            if !arguments.flag("is_strict") {
                tirlab_source::unsupported!(tirlab_source::Span::NONE, "letting a buffer grow, with `is_strict=False`,");
            }
            map_kernels(module, context, |kernel| Ok(tir::compact(kernel, Style::Tvm)))
        },
    )
    .looking_for("block buffers of which only a part is touched")
    .like_tvm(),
    Pass::on_kernels(
        "s_tir.transform.ConvertBlocksToOpaque",
        "Replaces block iterators with their values",
        tir::convert_blocks_to_opaque,
    )
    .looking_for("blocks with iterators and no init")
    .like_tvm(),
    Pass::on_kernels(
        "s_tir.transform.DefaultGPUSchedule",
        "Binds the independent iterations of each unscheduled loop nest to threads",
        gpu::bind_unscheduled,
    )
    .looking_for("loop nests that store to memory outside any launch")
    .close_to_tvm("It finds independent loops from the accesses, and gives a block at most 256 threads."),
    Pass::with_parameters(
        "s_tir.transform.HoistIfThenElse",
        "Moves a condition out of the loops that it does not depend on",
        &[Parameter::optional("variant", Function, "None")],
        hoist::hoist_conditions,
    )
    .looking_for("an `if` that is all of a loop's body, and that does not use the loop's variable")
    .like_tvm(),
    Pass::on_kernels(
        "s_tir.transform.InjectSoftwarePipeline",
        "Overlaps the iterations of a loop by stages, with a prologue, an epilogue and a copy of each buffer for each iteration in flight",
        software_pipeline::inject_pipelines,
    )
    .looking_for("loops annotated with `software_pipeline_stage` and `software_pipeline_order`")
    .close_to_tvm("Asynchronous stages stay synchronous, and conditions that always hold are left out. It counts copies by whole buffers, and ignores `double_buffer_scope`. It keeps a loop whose buffers are reached through a view or a pointer, or whose answer would change."),
    Pass::on_kernels(
        "s_tir.transform.InjectVirtualThread",
        "Repeats the statements that depend on a virtual thread, and gives each thread its own part of their buffers",
        threads::inject_virtual_threads,
    )
    .looking_for("loops bound to `vthread`, in functions without blocks")
    .close_to_tvm("It keeps a loop whose iterations may share an element, or whose buffers are reached through a pointer."),
    Pass::on_kernels(
        "s_tir.transform.LoopPartition",
        "Separates the iterations that need no guard from the edges",
        tir::partition_loops,
    )
    .looking_for("guards that hold for a range of a loop's iterations")
    .close_to_tvm("It uses tirlab's arithmetic, and cuts at any guard, where TVM cuts only at `T.likely`."),
    Pass::on_kernels(
        "s_tir.transform.LowerCrossThreadReduction",
        "Has each thread reduce its own terms, and an all-reduce combine them",
        gpu::lower_cross_thread_reductions,
    )
    .looking_for("reductions whose iterator is fed by a loop bound to `threadIdx`")
    .close_to_tvm("It first unifies the bindings, and writes the new steps as plain statements."),
    Pass::on_kernels(
        "s_tir.transform.LowerInitBlock",
        "Turns each block's init into a condition",
        tir::lower_init_blocks,
    )
    .looking_for("blocks with a `T.init()`")
    .like_tvm(),
    Pass::on_kernels(
        "s_tir.transform.LowerMatchBuffer",
        "Replaces matched views with the buffers behind them",
        tir::lower_match_buffers,
    )
    .looking_for("a `T.match_buffer` inside a block")
    .like_tvm(),
    Pass::on_module(
        "s_tir.transform.LowerOpaqueBlock",
        "Replaces blocks with conditions and allocations, pragmas with attributes and bound loops with launches, and drops loops of one iteration",
        opaque_blocks::lower_opaque_blocks,
    )
    .looking_for("blocks with no iterators, init or matched buffer")
    .like_tvm(),
    Pass::on_kernels(
        "s_tir.transform.LowerThreadAllreduce",
        "Turns each all-reduce into a tree in shared memory",
        gpu::lower_all_reduces,
    )
    .looking_for("`T.tvm_thread_allreduce`")
    .close_to_tvm("It never uses warp shuffles."),
    Pass::on_kernels(
        "s_tir.transform.PlanAndUpdateBufferAllocationLocation",
        "Moves each block buffer into the innermost loop that carries none of its values",
        |kernel, context| tir::sink(kernel, Style::Tvm, context),
    )
    .looking_for("block buffers that an inner loop writes before it reads")
    .close_to_tvm("It moves a buffer only where it can prove that no value passes between iterations, so not one that is reached through a pointer."),
    Pass::with_parameters(
        "s_tir.transform.ThreadSync",
        "Writes out the barriers between stores to one scope of memory and loads of it",
        &[Parameter::required("storage_scope", Text)],
        gpu::sync_scope,
    )
    .looking_for("a store and a load of one element by two threads, with no barrier between")
    .close_to_tvm("It lowers blocks and virtual threads first, and cuts a condition in two where TVM refuses to put a barrier in it.")
    .changing_meaning(),
    Pass::on_kernels(
        "s_tir.transform.UnifyThreadBinding",
        "Makes one loop, at the top of each launch, of all those that are bound to one thread axis",
        threads::unify_thread_bindings,
    )
    .looking_for("loops bound to thread axes")
    .like_tvm(),
    Pass::on_kernels(
        "tirx.transform.CommonSubexprElim",
        "Binds each repeated arithmetic expression to a variable",
        common_subexpr::eliminate_common_subexpressions,
    )
    .looking_for("arithmetic without loads or calls that occurs twice")
    .like_tvm(),
    Pass::on_kernels(
        "tirx.transform.FlattenBuffer",
        "Gives every buffer one dimension",
        |kernel, context| Ok(tir::flatten(kernel, Style::Tvm, context)),
    )
    .looking_for("buffers of several dimensions, in functions without blocks")
    .like_tvm(),
    Pass::with_parameters(
        "tirx.transform.NarrowDataType",
        "Computes indices in fewer bits, where their ranges allow",
        // TVM has no default, and its pipeline passes 32.
        &[Parameter::optional("target_bits", Integer, "32")],
        narrow::narrow_indices,
    )
    .looking_for("wider loop variables and indices with known bounds")
    .like_tvm(),
    Pass::on_kernels(
        "tirx.transform.RemoveNoOp",
        "Drops statements that have no effect",
        |kernel, _| Ok(no_op::without_no_ops(kernel, &kernel.body)),
    )
    .looking_for("empty loops and branches, unused values, and stores of what is there already")
    .like_tvm(),
    Pass::on_module(
        "tirx.transform.SplitHostDevice",
        "Makes each launch a function of its own, which the host calls",
        gpu::split_host_device,
    )
    .looking_for("`T.thread_binding` and `T.launch_thread`")
    .close_to_tvm("It needs no target, and passes pointers in the order that they are used."),
    Pass::on_kernels(
        "tirx.transform.StmtSimplify",
        "Simplifies arithmetic and decides conditions from bounds",
        tir::simplify_as_tvm,
    )
    .looking_for("integer arithmetic and conditions that the loops' ranges decide")
    .close_to_tvm("It uses tirlab's arithmetic, which orders terms differently."),
    Pass::on_kernels(
        "tirx.transform.StorageRewrite",
        "Moves allocations out of serial loops, and lets those that are never alive together share storage",
        storage::rewrite_storage,
    )
    .looking_for("flat allocations of a constant size, in functions without blocks")
    .close_to_tvm("It moves only allocations of a constant size, shares only global or local buffers of one element type, computes in place only what a single store makes, and does not retype buffers as vectors."),
    Pass::with_parameters(
        "tirx.transform.UnrollLoop",
        "Writes out the iterations of unrolled loops, and of small ones if that is asked for",
        &[],
        unroll::unroll_loops,
    )
    .following(unroll::SETTINGS)
    .looking_for("`T.unroll` loops, and the attribute `pragma_auto_unroll_max_step` that LowerOpaqueBlock makes")
    .like_tvm(),
    Pass::with_parameters(
        "tirx.transform.VectorizeLoop",
        "Turns vectorized loops into vector operations",
        &[Parameter::optional("enable_vectorize", Flag, "True")],
        lanes::vectorize_loops,
    )
    .looking_for("`T.vectorized` loops")
    .like_tvm(),
];

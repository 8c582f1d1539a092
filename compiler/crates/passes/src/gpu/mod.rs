//! Lowering for GPUs, and for running a GPU's kernels on a CPU.
//!
//! The rules themselves are in `tirlab_threads`, where the interpreter finds them too.

mod bind;
mod buffers;
mod split;

use tirlab_ir::Module;
use tirlab_ir::tir::{Barrier, MemoryLevel, MemoryScope, PrimFunc, Stmt, StmtKind, Var};
use tirlab_source::{DiagnosticKind, Result, Span, unsupported};
use tirlab_threads::{
    Launch, Storage, implied_scopes, is_launch, map_launches, unify_launches, walk_host,
};

use crate::arguments::Arguments;
use crate::pass::map_kernels;
use crate::tir::{self, Style};
use crate::{Context, Pass};

pub use tirlab_threads::{GpuLimits, IMPLIED_BARRIERS, SYNCHRONIZED_SCOPES};

pub(crate) use self::bind::bind_unscheduled;
pub(crate) use self::split::split_host_device;

/// The one step that a CPU's pipeline takes for a GPU's kernels.
pub const SIMULATE_THREADS: Pass = Pass::on_kernels(
    "SimulateThreads",
    "Runs the threads of each GPU block as loops between its barriers",
    simulate_threads,
)
.looking_for("`T.thread_binding` and `T.launch_thread`");

/// The first of [`lowering`]. It stands where a CPU's pipeline fuses and schedules.
pub const DEFAULT_GPU_SCHEDULE: Pass = Pass::on_kernels(
    "DefaultGPUSchedule",
    "Binds the independent iterations of each unscheduled loop nest to threads",
    bind_unscheduled,
)
.looking_for("loop nests that store to memory outside any launch");

/// What a GPU's language has of a warp's operations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Warps {
    /// Shuffles, barriers and wmma, as CUDA has.
    Native,
    /// None: they are made of shared memory and the block's barriers.
    Emulated,
}

/// The passes from scheduled kernels to device functions. A launch that passes `limits` is an error if `is_strict`, and
/// otherwise a warning.
pub fn lowering(warps: Warps, limits: GpuLimits, is_strict: bool) -> Vec<Pass> {
    let shared = |name: &str| tir::PASSES.iter().find(|pass| pass.name() == name).cloned();
    let verify = Pass::new(
        "VerifyGPUCode",
        "Checks each launch against the target's threads and shared memory",
        move |module, context| verify(module, limits, is_strict, context),
    );
    let warp_pass = match warps {
        Warps::Native => LOWER_WARP_MEMORY,
        Warps::Emulated => EMULATE_WARPS,
    };
    let passes = [
        Some(PLACE_BUFFERS),
        Some(UNIFY_THREAD_BINDING),
        Some(LOWER_CROSS_THREAD_REDUCTION),
        shared("LowerInitBlock"),
        shared("ConvertBlocksToOpaque"),
        Some(COMPACT_BUFFERS),
        shared("LowerMatchBuffer"),
        shared("LowerOpaqueBlock"),
        shared("StmtSimplify"),
        Some(FLATTEN_BUFFER),
        shared("VectorizeLoop"),
        Some(INJECT_VIRTUAL_THREAD),
        Some(THREAD_SYNC),
        Some(LOWER_THREAD_ALLREDUCE),
        Some(warp_pass),
        Some(verify),
        Some(SPLIT_HOST_DEVICE),
    ];
    passes.into_iter().flatten().collect()
}

const PLACE_BUFFERS: Pass = Pass::on_kernels(
    "PlanAndUpdateBufferAllocationLocation",
    "Moves each shared or local buffer into the innermost loop that carries none of its values",
    buffers::place,
);

const UNIFY_THREAD_BINDING: Pass = Pass::on_kernels(
    "UnifyThreadBinding",
    "Makes one loop of all those that a launch binds to an axis",
    |kernel, _| unify_launches(kernel),
);

const LOWER_CROSS_THREAD_REDUCTION: Pass = Pass::on_kernels(
    "LowerCrossThreadReduction",
    "Has each thread reduce its own terms, and an all-reduce combine them",
    lower_cross_thread_reductions,
);

const COMPACT_BUFFERS: Pass = Pass::on_kernels(
    "CompactBufferAllocation",
    "Shrinks each shared buffer to what a block uses, and each local one to what a thread does",
    |kernel, _| buffers::compact(kernel),
);

const FLATTEN_BUFFER: Pass = Pass::on_kernels(
    "FlattenBuffer",
    "Gives every buffer one dimension",
    |kernel, context| Ok(tir::flatten(kernel, Style::Tvm, context)),
);

const INJECT_VIRTUAL_THREAD: Pass = Pass::on_kernels(
    "InjectVirtualThread",
    "Repeats the statements that depend on a virtual thread",
    |kernel, _| map_launches(&kernel.body, Launch::without_virtual_threads),
);

const THREAD_SYNC: Pass = Pass::on_module(
    "ThreadSync",
    "Writes out the barriers between stores to shared memory and loads of it",
    write_out_barriers,
);

const LOWER_THREAD_ALLREDUCE: Pass = Pass::on_kernels(
    "LowerThreadAllreduce",
    "Turns each all-reduce into a tree in shared memory",
    lower_all_reduces,
);

const LOWER_WARP_MEMORY: Pass = Pass::on_kernels(
    "LowerWarpMemory",
    "Gives each warp a part of a shared buffer for its own",
    |kernel, _| map_launches(&kernel.body, Launch::without_warp_memory),
);

const EMULATE_WARPS: Pass = Pass::on_kernels(
    "EmulateWarps",
    "Makes shuffles, wmma operations and warp memory of shared memory and barriers",
    |kernel, _| emulate_warps(kernel),
);

const SPLIT_HOST_DEVICE: Pass = Pass::on_module(
    "SplitHostDevice",
    "Makes each launch a function of its own, which the host calls",
    split_host_device,
);

fn simulate_threads(kernel: &PrimFunc, context: &Context) -> Result<Stmt> {
    if !kernel.body.has_threads() {
        return Ok(kernel.body.clone());
    }
    if !kernel.has_blocks() {
        return tirlab_threads::simulate(kernel);
    }
    // Each thread is about to get a copy of every local buffer, which must no longer be a whole tensor by then.
    let kernel = kernel.with_body(buffers::place(kernel, context)?);
    let kernel = kernel.with_body(lower_cross_thread_reductions(&kernel, context)?);
    let kernel = kernel.with_body(tir::lower_init_blocks(&kernel, context)?);
    let kernel = kernel.with_body(tir::without_iterators(&kernel.body));
    let kernel = kernel.with_body(buffers::compact(&kernel)?);
    let opened = map_launches(&kernel.body, |launch| {
        let launch = launch.without_virtual_threads()?;
        if let Err(excess) = GpuLimits::of(&kernel).check_shared_memory(&launch) {
            context.diagnose(excess.with_kind(DiagnosticKind::Warning));
        }
        Ok(launch)
    })?;
    tirlab_threads::simulate(&kernel.with_body(opened))
}

/// `module` with loops in place of any launches that are left in it, for a CPU's code generator.
pub fn simulated(module: &Module) -> Result<Module> {
    let mut result = module.clone();
    for (name, kernel) in module
        .prim_funcs()
        .filter(|(_, kernel)| kernel.body.has_threads())
    {
        result.set(
            name.clone(),
            kernel.with_body(tirlab_threads::simulate(kernel)?),
        );
    }
    Ok(result)
}

pub(crate) fn lower_cross_thread_reductions(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    map_launches(&unify_launches(kernel)?, Launch::with_all_reduces)
}

/// `launch` with the barriers of `scopes`, each where every thread reaches it.
fn synchronized(launch: Launch, scopes: &[MemoryScope]) -> Result<Launch> {
    launch
        .with_all_reduces()?
        .without_virtual_threads()?
        .with_barriers(scopes, Barrier::Block)
        .with_uniform_barriers(|barrier| barrier != Barrier::Warp, Vec::new())
}

/// A launch whose barriers are already written out keeps just those, so that the code is the program that was checked.
fn write_out_barriers(module: &Module, _: &Context) -> Result<Module> {
    let mut result = module.clone();
    for (name, kernel) in module.prim_funcs() {
        let implied = implied_scopes(module, kernel);
        let body = map_launches(&kernel.body, |launch| {
            let launch = match (launch.is_launched, &implied[..]) {
                (true, []) => launch,
                (true, scopes) => synchronized(launch, scopes)?,
                (false, _) => synchronized(launch, &SYNCHRONIZED_SCOPES)?,
            };
            Ok(Launch {
                is_launched: true,
                ..launch
            })
        })?;
        if !body.same(&kernel.body) {
            let mut kernel = kernel.with_body(body);
            kernel.attrs.remove(IMPLIED_BARRIERS);
            result.set(name.clone(), kernel);
        }
    }
    Ok(result)
}

/// TVM's `ThreadSync`, which places the barriers of one scope in any launch.
pub(crate) fn sync_scope(
    module: &Module,
    arguments: &Arguments,
    context: &Context,
) -> Result<Module> {
    let scope = MemoryScope::from(arguments.text("storage_scope").unwrap_or_default());
    if !SYNCHRONIZED_SCOPES.contains(&scope) {
        unsupported!(Span::NONE, "placing barriers for the scope `{scope}`");
    }
    map_kernels(module, context, |kernel| {
        map_launches(&unify_launches(kernel)?, |launch| {
            synchronized(launch, std::slice::from_ref(&scope))
        })
    })
}

pub(crate) fn lower_all_reduces(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    map_launches(&kernel.body, |launch| {
        let lowered = launch.clone().without_all_reduces()?;
        if lowered.body.same(&launch.body) {
            return Ok(launch);
        }
        // The threads that a tree combines are real ones.
        let lowered = launch.without_virtual_threads()?.without_all_reduces()?;
        lowered.with_uniform_barriers(|barrier| barrier != Barrier::Warp, Vec::new())
    })
}

fn emulate_warps(kernel: &PrimFunc) -> Result<Stmt> {
    let storage = Storage::of_host(kernel);
    map_launches(&kernel.body, |launch| {
        let launch = launch
            .without_wmma(&storage)?
            .with_plain_memory()?
            .without_shuffles()?;
        // A shader's compiler takes whatever is read from memory that threads write to differ among them.
        let mut written: Vec<Var> = Vec::new();
        launch.body.walk(&mut |stmt| match stmt.kind() {
            StmtKind::Store { buffer, .. } if buffer.scope.level() != Some(MemoryLevel::Thread) => {
                written.push(buffer.data.clone())
            }
            _ => {}
        });
        launch.with_uniform_barriers(|_| true, written)
    })
}

fn verify(
    module: &Module,
    limits: GpuLimits,
    is_strict: bool,
    context: &Context,
) -> Result<Module> {
    let mut launches = Vec::new();
    for (_, kernel) in module.prim_funcs() {
        walk_host(&kernel.body, &mut |stmt| {
            launches.extend(is_launch(stmt).then_some(stmt))
        });
    }
    for stmt in launches {
        let launch = Launch::of(stmt)?;
        match limits
            .check_threads(&launch)
            .and_then(|()| limits.check_shared_memory(&launch))
        {
            Err(excess) if is_strict => return Err(excess.with_kind(DiagnosticKind::Invalid)),
            Err(excess) => context.diagnose(excess.with_kind(DiagnosticKind::Warning)),
            Ok(()) => {}
        }
    }
    Ok(module.clone())
}

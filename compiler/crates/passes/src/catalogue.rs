//! Finding the pass that a name asks for.

use tirlab_ir::PassCall;

use crate::{Pass, tvm};

/// What a name stands for.
#[derive(Clone, Copy, Debug)]
pub enum Found<'a> {
    /// A pass that tirlab has.
    Pass(&'a Pass),
    /// A pass of TVM that tirlab lacks, and without which the program gives the same answer.
    Dispensable,
    /// No pass that tirlab knows of.
    Unknown,
}

/// In a pass list, a bare name means the pass of `pipeline` that has it, and only otherwise one of TVM's.
pub fn find_listed<'a>(pipeline: &'a [Pass], call: &PassCall) -> Found<'a> {
    let own = pipeline
        .iter()
        .find(|pass| pass.name() == current_name(&call.name));
    own.map_or_else(|| find_scripted(pipeline, call), Found::Pass)
}

/// In a script, a name means TVM's pass.
pub fn find_scripted<'a>(pipeline: &'a [Pass], call: &PassCall) -> Found<'a> {
    let (namespace, name) = call.name.rsplit_once('.').unwrap_or(("", &call.name));
    let is_in = |package: &str| namespace.split('.').any(|part| part == package);
    let name = current_name(name);
    let candidates: &[&'static [Pass]] = if is_in("relay") {
        // TVM 0.27 has no Relay, and its namesakes in Relax are other passes.
        &[]
    } else if is_in("relax") {
        &[tvm::relax::PASSES]
    } else if is_in("tir") || is_in("tirx") || is_in("s_tir") {
        &[tvm::tir::PASSES]
    } else {
        &[tvm::relax::PASSES, tvm::tir::PASSES]
    };
    let is_named = |pass: &&Pass| pass.short_name() == name;
    if let Some(pass) = candidates.iter().copied().flatten().find(is_named) {
        return Found::Pass(pass);
    }
    let front = crate::front::PASSES.iter().find(is_named);
    let own = if namespace.is_empty() {
        pipeline.iter().find(is_named)
    } else {
        None
    };
    match front.or(own) {
        Some(pass) => Found::Pass(pass),
        None if DISPENSABLE.split_whitespace().any(|known| known == name) => Found::Dispensable,
        None => Found::Unknown,
    }
}

/// TVM renamed this pass.
fn current_name(name: &str) -> &str {
    if name == "Simplify" {
        "StmtSimplify"
    } else {
        name
    }
}

/// Passes of Relax, TIR and Relay that only check, optimise or lower. One that is not here, such as `Gradient`,
/// may change what the program takes or gives.
const DISPENSABLE: &str = "\
    AdjustMatmulOrder AllocateWorkspace AnnotateTIROpPattern AttachAttrLayoutFreeBuffers AttachGlobalSymbol \
    CombineParallelMatmul ComputePrimValue ConvertLayout ConvertToDataflow DataflowUseInplaceCalls DispatchSampling \
    DispatchSortScan EliminateCommonSubexpr ExpandMatmulOfSum ExpandTupleArguments FuseOpsByPattern \
    FuseTransposeMatmul InlinePrivateFunctions KillAfterLastUse LambdaLift LowerAllocTensor LowerRuntimeBuiltin \
    MergeCompositeFunctions MetaScheduleApplyDatabase MetaScheduleTuneIRMod MetaScheduleTuneTIR Normalize \
    NormalizeGlobalVar OptimizeLayoutTransform RealizeVDevice RemovePurityChecking RemoveRedundantReshape \
    RemoveUnusedOutputs RemoveUnusedParameters ReorderPermuteDimsAfterConcat ReorderTakeAfterMatmul RewriteCUDAGraph \
    RewriteDataflowReshape RunCodegen SpecializePrimFuncBasedOnCallSite SplitLayoutRewritePreproc ToNonDataflow \
    TopologicalSort UpdateVDevice VMBuiltinLower VMShapeLower PrintIR ApplyDefaultSchedule \
    \
    AnnotateDeviceRegions AnnotateEntryFunc AnnotateIrregularLoop BF16StorageLegalize BindTarget CanonicalizeLoop \
    CombineContextCall CommonSubexprElim CommonSubexprElimTIR ConvertForLoopsToSerial ConvertSSA DecorateDeviceScope \
    DefaultGPUSchedule FP8StorageLegalize ForceNarrowIndexToInt32 HoistExpression HoistIfThenElse InferFragment \
    InjectDoubleBuffer InjectPTXAsyncCopy InjectPTXLDG32 InjectPermutedLayout InjectPrefetch InjectRollingBuffer \
    InjectSoftwarePipeline InjectVirtualThread InstrumentBoundCheckers InstrumentProfileIntrinsics LiftThreadBinding \
    LowerAsyncDMA LowerAutoCopy LowerCrossThreadReduction LowerDeviceKernelLaunch LowerIntrin LowerTVMBuiltin \
    LowerThreadAllreduce LowerVtcmAlloc LowerWarpMemory MakePackedAPI ManifestSharedMemoryLocalStage \
    MergeSharedMemoryAllocations NarrowDataType PointerValueTypeRewrite RemoveAssume RemoveStoreUndef \
    RenormalizeSplitPattern RewriteUnsafeSelect SplitHostDevice StorageFlatten StorageRewrite ThreadSync \
    TransformMmaBufferLayout UnifyThreadBinding UseAssumeToReduceBranches VerifyGPUCode VerifyMemory VerifyVTCMLimit \
    \
    AlterOpLayout AnnotateSpans AnnotateTarget BackwardFoldScaleAxis CanonicalizeCast CanonicalizeOps \
    CombineParallelBatchMatmul CombineParallelConv2D CombineParallelDense DeadCodeElimination DefuseOps \
    DynamicToStatic EtaExpand FoldConstant FoldExplicitPadding FoldScaleAxis ForwardFoldScaleAxis FuseOps Inline \
    Legalize MergeCompilerRegions MergeComposite PartialEvaluate PartitionGraph PlanDevices RemoveUnusedFunctions \
    SimplifyExpr SimplifyInference ToANormalForm ToBasicBlockNormalForm ToGraphNormalForm";

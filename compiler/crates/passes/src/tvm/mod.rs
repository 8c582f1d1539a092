//! TVM's passes, under their qualified names. They are for learning and for following a script: tirlab's own
//! pipeline uses none of them.

mod pool;
pub mod relax;
pub mod tir;

use crate::Pass;

/// Every pass of TVM that tirlab has.
pub fn passes<'a>() -> impl Iterator<Item = &'a Pass> + Clone {
    relax::PASSES.iter().chain(tir::PASSES)
}

/// The passes that TVM 0.27 runs by default for a CPU, as far as tirlab has them, as a pass list.
pub fn default_pipeline() -> impl Iterator<Item = &'static str> {
    [
        "relax.transform.LegalizeOps",
        "relax.transform.AnnotateTIROpPattern",
        "relax.transform.FoldConstant",
        "relax.transform.FuseOps",
        "relax.transform.FuseTIR",
        "relax.transform.RewriteDataflowReshape",
        "relax.transform.ToNonDataflow",
        "relax.transform.RemovePurityChecking",
        "relax.transform.CallTIRRewrite",
        "relax.transform.StaticPlanBlockMemory",
        "s_tir.transform.LowerInitBlock",
        "s_tir.transform.PlanAndUpdateBufferAllocationLocation",
        "s_tir.transform.ConvertBlocksToOpaque",
        "s_tir.transform.CompactBufferAllocation",
        "s_tir.transform.UnifyThreadBinding",
        "s_tir.transform.LowerMatchBuffer",
        "tirx.transform.StmtSimplify",
        "s_tir.transform.InjectSoftwarePipeline",
        "s_tir.transform.LowerOpaqueBlock",
        "tirx.transform.FlattenBuffer",
        "tirx.transform.NarrowDataType",
        "s_tir.transform.LoopPartition",
        "tirx.transform.VectorizeLoop",
        "s_tir.transform.InjectVirtualThread",
        "tirx.transform.StorageRewrite",
        "s_tir.transform.HoistIfThenElse",
        "tirx.transform.UnrollLoop",
        "tirx.transform.StmtSimplify",
        "tirx.transform.RemoveNoOp",
        "tirx.transform.CommonSubexprElim",
    ]
    .into_iter()
}

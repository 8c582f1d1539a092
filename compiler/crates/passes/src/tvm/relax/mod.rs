//! `relax.transform`.

mod composites;
mod decompose;
mod fuse_ops;
mod fuse_tir;
mod groups;
mod lambda_lift;
mod layouts;
mod lift_params;
mod lowering;
mod matmul;
mod memory;
mod parallel_matmul;
mod patterns;
mod precision;
mod reshape;
mod rewrite;
mod signatures;
mod tidy;

use crate::ParameterKind::{Dictionary, Flag, FlagOrNames, Function, Integer, Names, Text};
use crate::{Parameter, Pass, graph};

const FUNC_NAME: Parameter = Parameter::optional("func_name", Text, "None");

/// TVM's, which gives a reshape a kernel too.
pub const LEGALIZE_OPS: Pass = Pass::with_parameters(
    "relax.transform.LegalizeOps",
    "Turns each operator into a call of a TIR kernel",
    &[
        Parameter::optional("customize_legalize_map", Function, "None"),
        Parameter::optional("skip_ops", Function, "None"),
        // tirlab reports an operator without a kernel in any case.
        Parameter::optional("enable_warning", Flag, "False"),
    ],
    |module, _, context| reshape::legalize_reshapes(&graph::LEGALIZE_OPS.run(module, context)?),
)
.looking_for("calls of Relax operators")
.close_to_tvm("The kernels are tirlab's and not TOPI's, so their blocks and loops may differ. A reshape stays an operator if its sizes must be checked while running.");

/// TVM's passes on Relax.
pub const PASSES: &[Pass] = &[
    Pass::on_functions(
        "relax.transform.AdjustMatmulOrder",
        "Regroups a product of three matrices so that weights meet, or so that it multiplies less",
        matmul::adjust_matmul_order,
    )
    .looking_for("a `matmul` of a `matmul` whose other grouping is provably cheaper")
    .close_to_tvm("It does not look through a transpose of the inner product, and does not read `tir_var_upper_bound`."),
    Pass::on_module(
        "relax.transform.AnnotateTIROpPattern",
        "Records on each kernel whether it is elementwise, a broadcast, injective, a reduction or a contraction",
        patterns::annotate_patterns,
    )
    .looking_for("kernels without an `op_pattern`")
    .like_tvm(),
    Pass::with_parameters(
        "relax.transform.BindParams",
        "Turns parameters of a function into constants",
        &[Parameter::required("func_name", Text), Parameter::required("params", Dictionary)],
        signatures::bind_params,
    )
    .looking_for("the parameters that `params` names")
    .changing_meaning()
    .like_tvm(),
    Pass::with_parameters(
        "relax.transform.BindSymbolicVars",
        "Gives symbolic sizes constant values",
        &[Parameter::required("binding_map", Dictionary), FUNC_NAME],
        signatures::bind_symbolic_vars,
    )
    .looking_for("the sizes that `binding_map` names")
    .changing_meaning()
    .like_tvm(),
    Pass::on_functions(
        "relax.transform.CallTIRRewrite",
        "Allocates each kernel's results, and passes them as arguments",
        |function, _, _| graph::with_explicit_outputs(function, graph::Outputs::Aliased),
    )
    .looking_for("`R.call_tir` and `R.call_dps_packed`")
    .like_tvm(),
    Pass::on_module(
        "relax.transform.CanonicalizeBindings",
        "Replaces each alias, and each field of a known tuple, with its origin",
        tidy::canonicalize_bindings,
    )
    .looking_for("bindings of a variable or a constant, fields of known tuples, and casts that check nothing")
    .like_tvm(),
    Pass::with_parameters(
        "relax.transform.CombineParallelMatmul",
        "Makes one product of those that share their left operand, and splits its result",
        &[Parameter::optional("check", Function, "None")],
        parallel_matmul::combine_parallel_matmul,
    )
    .looking_for("two or more `matmul` with one left operand, in a dataflow block")
    .like_tvm(),
    Pass::with_parameters(
        "relax.transform.ConvertLayout",
        "Gives convolutions the layouts that are asked for, and lets the operators after them follow",
        &[Parameter::required("desired_layouts", Dictionary), Parameter::optional("layout_cb", Function, "None")],
        layouts::convert_layout,
    )
    .looking_for("the convolutions that `desired_layouts` names, such as `{\"relax.nn.conv2d\": [\"NHWC\", \"OHWI\"]}`, in a dataflow block")
    .close_to_tvm("It refuses blocked layouts such as `NCHW4c`. A layout passes through elementwise operators, pools, reductions, softmax, batch normalisation, resizing, `concat` and `split`, and is undone before any other."),
    Pass::with_parameters(
        "relax.transform.ConvertToDataflow",
        "Puts runs of pure bindings into dataflow blocks",
        &[Parameter::optional("min_size", Integer, "2")],
        lowering::convert_to_dataflow,
    )
    .looking_for("`min_size` pure bindings in a row, outside a dataflow block")
    .like_tvm(),
    Pass::with_parameters(
        "relax.transform.DeadCodeElimination",
        "Removes unused bindings and functions",
        &[Parameter::optional("entry_functions", Names, "None")],
        tidy::eliminate_dead_code,
    )
    .looking_for("pure bindings and private functions that nothing uses")
    .like_tvm(),
    Pass::with_parameters(
        "relax.transform.DecomposeOpsForInference",
        "Writes batch normalisation out, with its moving statistics",
        &[FUNC_NAME],
        decompose::for_inference,
    )
    .looking_for("`nn.batch_norm` and `tensor_to_shape`")
    .changing_meaning()
    .like_tvm(),
    Pass::with_parameters(
        "relax.transform.DecomposeOpsForTraining",
        "Writes batch and layer normalisation out, with the statistics of the batch",
        &[FUNC_NAME],
        decompose::for_training,
    )
    .looking_for("`nn.batch_norm`, `nn.layer_norm` and `tensor_to_shape`")
    .changing_meaning()
    .close_to_tvm("It does not pack the normalised tensor into a tuple and take it out again."),
    Pass::with_parameters(
        "relax.transform.EliminateCommonSubexpr",
        "Turns a repeated pure value into an alias of the first",
        &[Parameter::optional("call_only", Flag, "False")],
        tidy::eliminate_common_subexpressions,
    )
    .looking_for("equal pure values, in a function that overwrites no tensor")
    .like_tvm(),
    Pass::on_functions(
        "relax.transform.ExpandMatmulOfSum",
        "Rewrites x (A + B) as x A + x B",
        matmul::expand_matmul_of_sum,
    )
    .looking_for("a `matmul` whose right operand is a sum that is not made of weights alone")
    .like_tvm(),
    Pass::on_module(
        "relax.transform.ExpandTupleArguments",
        "Passes the fields of a tuple to a private function one by one",
        signatures::expand_tuple_arguments,
    )
    .looking_for("private functions that take a tuple")
    .like_tvm(),
    Pass::on_module(
        "relax.transform.FoldConstant",
        "Runs operators and kernels whose arguments are all constants",
        |module, context| graph::fold_constants(module, graph::Folding::OperatorsToo, context),
    )
    .looking_for("an operator or a `call_tir` whose arguments are all constants")
    .close_to_tvm("It folds only results of at most 4,096 elements, and no shapes."),
    Pass::with_parameters(
        "relax.transform.FuseOps",
        "Moves each group of kernel calls that can be fused into a `Primitive` function",
        &[Parameter::optional("fuse_opt_level", Integer, "-1")],
        fuse_ops::fuse_ops,
    )
    .following(&[fuse_ops::MAX_DEPTH])
    .looking_for("calls, in a dataflow block, of kernels that AnnotateTIROpPattern has marked")
    .like_tvm(),
    Pass::on_module(
        "relax.transform.FuseTIR",
        "Merges the kernels of each `Primitive` function into one",
        fuse_tir::fuse_tir,
    )
    .looking_for("`Primitive` functions, which FuseOps makes")
    .like_tvm(),
    Pass::on_module(
        "relax.transform.InlinePrivateFunctions",
        "Replaces calls of private functions with their bodies",
        |module, context| {
            let mut inlined = graph::INLINE_FUNCTIONS.run(module, context)?;
            if !inlined.same(module) {
                graph::remove_uncalled(&mut inlined, context.entry);
            }
            Ok(inlined)
        },
    )
    .looking_for("calls of small, straight-line private functions")
    .close_to_tvm("It goes one level deep, and leaves callees that branch, bind sizes or have over 64 bindings."),
    Pass::on_module(
        "relax.transform.LambdaLift",
        "Moves each local function into the module",
        lambda_lift::lambda_lift,
    )
    .looking_for("functions inside functions")
    .like_tvm(),
    LEGALIZE_OPS,
    Pass::with_parameters(
        "relax.transform.LiftTransformParams",
        "Moves what depends only on weights into a function that runs ahead of time",
        &[Parameter::optional("shared_transform", FlagOrNames, "False")],
        lift_params::lift_transform_params,
    )
    .looking_for("public functions with a `num_input`")
    .changing_meaning()
    .like_tvm(),
    Pass::on_module(
        "relax.transform.MergeCompositeFunctions",
        "Joins calls of one backend's composite functions into regions, without making a cycle",
        composites::merge_composite_functions,
    )
    .looking_for("calls of `Composite` functions in a dataflow block")
    .like_tvm(),
    Pass::on_functions(
        "relax.transform.RemovePurityChecking",
        "Marks pure functions as trusted, so that later passes may put effects in them",
        lowering::remove_purity_checking,
    )
    .looking_for("pure functions without `relax.force_pure`")
    .like_tvm(),
    Pass::on_module(
        "relax.transform.RemoveUnusedOutputs",
        "Drops the results of a private function that no caller takes",
        signatures::remove_unused_outputs,
    )
    .looking_for("private functions that return a tuple of which only some fields are taken")
    .like_tvm(),
    Pass::on_module(
        "relax.transform.RemoveUnusedParameters",
        "Drops the parameters that a private function does not use",
        signatures::remove_unused_parameters,
    )
    .looking_for("private functions with an unused parameter")
    .like_tvm(),
    Pass::on_functions(
        "relax.transform.ReorderTakeAfterMatmul",
        "Multiplies by a whole table of weights, and then takes from the result",
        matmul::reorder_take_after_matmul,
    )
    .looking_for("a `matmul` whose right operand is a `take`")
    .like_tvm(),
    Pass::on_functions(
        "relax.transform.RewriteDataflowReshape",
        "Replaces a kernel that only reshapes with `R.reshape`, which copies nothing",
        lowering::rewrite_reshapes,
    )
    .looking_for("a `call_tir` that keeps every element in its place, and that is not the output of its block")
    .like_tvm(),
    Pass::on_functions(
        "relax.transform.StaticPlanBlockMemory",
        "Lets tensors that are never alive together share storage",
        memory::plan_memory,
    )
    .looking_for("`R.builtin.alloc_tensor`, which CallTIRRewrite makes")
    .close_to_tvm("It does not read `tir_var_upper_bound`, and leaves alone a tensor that is passed to anything but a kernel."),
    Pass::with_parameters(
        "relax.transform.ToMixedPrecision",
        "Gives contractions float16 operands, and keeps what follows them in float16",
        &[Parameter::optional("out_dtype", Text, "\"float32\""), Parameter::optional("fp16_input_names", Names, "None")],
        precision::to_mixed_precision,
    )
    .looking_for("`matmul`, convolutions and attention in a dataflow block")
    .changing_meaning()
    .like_tvm(),
    Pass::on_functions(
        "relax.transform.ToNonDataflow",
        "Takes every binding out of its dataflow block",
        lowering::to_non_dataflow,
    )
    .looking_for("dataflow blocks")
    .like_tvm(),
];

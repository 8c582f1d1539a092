//! Passes on the typed graph that every target shares.

mod canonicalize;
mod closures;
mod dead_code;
mod explicit_outputs;
mod fix_sizes;
mod fold_constant;
mod inline;
mod plan_storage;
mod random_constants;
mod specialize;
mod wide_calls;

use super::Pass;
pub(crate) use canonicalize::{canonicalize_bindings, replace_vars};
pub(crate) use dead_code::has_effect;
pub(crate) use dead_code::{remove_bindings_except, remove_unreachable};
pub use dead_code::{remove_dead_bindings, remove_uncalled};
pub(crate) use explicit_outputs::{FORCE_PURE, Outputs, with_explicit_outputs};
pub use fix_sizes::fix_sizes;
pub(crate) use fold_constant::{Folding, fold_constants};
pub(crate) use plan_storage::lifetimes;
pub use random_constants::{first_omitted_constant, randomize_constants};
pub use specialize::bind_input_types;

#[expect(missing_docs, reason = "its summary describes it")]
pub const INLINE_FUNCTIONS: Pass = Pass::on_functions(
    "InlinePrivateFunctions",
    "Replaces calls of closures and small functions with their bodies, so that fusion sees through them",
    inline::inline_functions,
).looking_for("calls of closures and of small, straight-line private functions");

#[expect(missing_docs, reason = "its summary describes it")]
pub const CANONICALIZE_BINDINGS: Pass = Pass::on_functions(
    "CanonicalizeBindings",
    "Removes bindings that only rename a value or unpack a known tuple",
    canonicalize::canonicalize_bindings,
)
.looking_for("bindings of a variable, a constant or a tuple");

#[expect(missing_docs, reason = "its summary describes it")]
pub const DEAD_CODE_ELIMINATION: Pass = Pass::on_module(
    "DeadCodeElimination",
    "Removes unused bindings and functions",
    dead_code::eliminate_dead_code,
)
.looking_for("pure bindings and private functions that nothing uses");

#[expect(missing_docs, reason = "its summary describes it")]
pub const SPLIT_WIDE_CALLS: Pass = Pass::on_module(
    "SplitWideCalls",
    "Joins or splits very many tensors in several steps",
    wide_calls::split_wide_calls,
)
.looking_for("a `concat`, a `stack` or a `split` of more than 40 tensors");

#[expect(missing_docs, reason = "its summary describes it")]
pub const LEGALIZE_OPS: Pass = Pass::on_module(
    "LegalizeOps",
    "Turns each operator into a call of a TIR kernel",
    |module, _| tirlab_ops::legalize(module),
)
.looking_for("calls of Relax operators");

#[expect(missing_docs, reason = "its summary describes it")]
pub const FOLD_CONSTANT: Pass = Pass::on_module(
    "FoldConstant",
    "Runs small kernels whose arguments are all constants",
    |module, context| fold_constants(module, Folding::Kernels, context),
)
.looking_for("a `call_tir` or a reshape whose arguments are all constants");

#[expect(missing_docs, reason = "its summary describes it")]
pub const CALL_TIR_REWRITE: Pass = Pass::on_functions(
    "CallTIRRewrite",
    "Allocates each kernel's results, and passes them as arguments",
    |function, _, _| with_explicit_outputs(function, Outputs::Direct),
)
.looking_for("`R.call_tir`");

#[expect(missing_docs, reason = "its summary describes it")]
pub const STATIC_PLAN_BLOCK_MEMORY: Pass = Pass::on_functions(
    "StaticPlanBlockMemory",
    "Lets tensors that are never alive together share storage",
    plan_storage::plan_storage,
)
.looking_for("`R.builtin.alloc_tensor`, which `CallTIRRewrite` makes");

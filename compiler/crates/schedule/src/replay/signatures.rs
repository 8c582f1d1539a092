//! The Python signature of each primitive.

use super::Value;
use crate::state::{refusal, refuse};
use tirlab_ir::Name;
use tirlab_source::{Diagnostic, Result, Span};

/// Parameters in order. `?` marks one that may be left out, `*` one that takes all positional arguments,
/// and `|` another spelling.
const SIGNATURES: &[(&str, &str)] = &[
    ("add_unit_loop", "block_or_loop"),
    ("annotate", "block_or_loop ann_key ann_val"),
    (
        "annotate_buffer_access",
        "block buffer_index buf_type gen_new_ranges",
    ),
    ("bind", "loop thread_axis"),
    ("blockize", "target|loop ?preserve_unit_iters"),
    ("cache_index", "block storage_scope ?cse_thresh"),
    ("cache_inplace", "block read_buffer_index storage_scope"),
    (
        "cache_read",
        "block read_buffer_index storage_scope ?consumer_blocks",
    ),
    (
        "cache_write",
        "block write_buffer_index storage_scope ?consumer_blocks",
    ),
    ("can_decompose_padding", "block loop"),
    ("compute_at", "block loop ?preserve_unit_loops ?index"),
    ("compute_inline", "block"),
    ("decompose_padding", "block loop"),
    ("decompose_reduction", "block loop"),
    ("enter_postproc", ""),
    ("fuse", "*loops ?preserve_unit_iters"),
    ("fuse_reduction_epilogue", "reduction_block epilogue_block"),
    ("get_block", "name ?func_name"),
    ("get_child_blocks", "block_or_loop|block|loop"),
    ("get_consumers", "block"),
    ("get_loops", "block"),
    ("get_output_blocks", "scope_block|block"),
    ("get_producers", "block"),
    ("get_sblock", "name ?func_name"),
    ("loop_partition", "loop factors ?preserve_unit_iters"),
    ("merge", "*loops"),
    ("pad_einsum", "block padding"),
    ("parallel", "loop"),
    ("read_at", "loop block read_buffer_index storage_scope"),
    ("reindex", "block buffer"),
    (
        "reindex_cache_read",
        "block read_buffer_index storage_scope index_map",
    ),
    (
        "reindex_cache_write",
        "block write_buffer_index storage_scope index_map",
    ),
    ("reorder", "*loops"),
    ("reorder_block_iter_var", "block new_order"),
    (
        "reverse_compute_at",
        "block loop ?preserve_unit_loops ?index",
    ),
    ("reverse_compute_inline", "block"),
    ("rfactor", "loop factor_axis"),
    ("rolling_buffer", "block write_buffer_index"),
    ("sample_categorical", "candidates probs ?decision"),
    ("sample_compute_location", "block ?decision"),
    (
        "sample_partitioned_tile",
        "loop n ?partition_pos ?innerpart_factor ?decision",
    ),
    (
        "sample_perfect_tile",
        "loop n ?max_innermost_factor ?decision",
    ),
    ("seed", "seed"),
    ("set_scope", "block buffer_index storage_scope"),
    (
        "split",
        "loop factors ?preserve_unit_iters ?disable_predication",
    ),
    ("storage_align", "block buffer_index axis factor offset"),
    (
        "tensorize",
        "block_or_loop tensor_intrin ?preserve_unit_iters",
    ),
    ("transform_block_layout", "block index_map"),
    (
        "transform_layout",
        "block buffer index_map ?pad_value ?assume_injective_transform",
    ),
    ("unannotate", "block_or_loop ann_key"),
    ("unroll", "loop"),
    (
        "unsafe_hide_buffer_access",
        "block buf_type buf_index_array",
    ),
    ("unsafe_set_dtype", "block buffer_index dtype"),
    ("vectorize", "loop"),
    ("work_on", "func_name"),
    ("write_at", "loop block write_buffer_index storage_scope"),
];

/// The names of the methods of a schedule that a script may call.
pub fn primitives() -> impl Iterator<Item = &'static str> {
    SIGNATURES.iter().map(|(name, _)| *name)
}

/// TVM's other methods of a schedule. 0.27 no longer has `set_axis_separator`.
const UNSUPPORTED: &str = "copy get get_sref set_axis_separator";

/// One value for each parameter, with `None` for those left out.
pub(super) fn bind(
    name: &str,
    mut positional: Vec<Value>,
    mut keywords: Vec<(&Name, Value)>,
) -> Result<Vec<Value>> {
    let Some((_, signature)) = SIGNATURES.iter().find(|(found, _)| *found == name) else {
        if UNSUPPORTED.split_whitespace().any(|found| found == name) {
            return Err(Diagnostic::unsupported(
                Span::NONE,
                format!("the schedule method `{name}`"),
            ));
        }
        return Err(refusal(format!("`{name}` is not a schedule primitive"))
            .with_suggestion(name, SIGNATURES.iter().map(|(name, _)| name)));
    };
    if signature.starts_with('*') {
        positional = vec![Value::List(positional)];
    }
    let params: Vec<&str> = signature.split_whitespace().collect();
    let spellings = |param: &'static str| param.trim_start_matches(['?', '*']).split('|');
    if let Some((keyword, _)) = keywords.iter().find(|(keyword, _)| {
        !params
            .iter()
            .skip(positional.len())
            .any(|param| spellings(param).any(|found| found == &***keyword))
    }) {
        let error = refusal(format!(
            "`{name}` has no parameter `{keyword}` left to give"
        ));
        return Err(
            error.with_suggestion(keyword, params.iter().flat_map(|param| spellings(param)))
        );
    }
    if positional.len() > params.len() {
        refuse!(
            "`{name}` takes at most {} arguments, but got {}",
            params.len(),
            positional.len()
        );
    }
    for param in &params[positional.len()..] {
        match keywords
            .iter()
            .position(|(keyword, _)| spellings(param).any(|found| found == &***keyword))
        {
            Some(at) => positional.push(keywords.swap_remove(at).1),
            None if param.starts_with('?') => positional.push(Value::NONE),
            None => refuse!(
                "`{name}` needs the argument `{}`",
                spellings(param).next().unwrap_or_default()
            ),
        }
    }
    Ok(positional)
}

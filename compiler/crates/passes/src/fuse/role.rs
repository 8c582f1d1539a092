//! What a kernel can be in a group, judged from its loops alone.

use tirlab_arith as arith;
use tirlab_ir::DType;
use tirlab_ir::graph::{Annotations, Atom, CallTir};
use tirlab_ir::tir::{Buffer, Expr, Mutator, Param, PrimFunc, Substitution};

use super::chain::ChainRole;
use super::estimate::likely_bytes;
use super::outline::{is_left_as_written, stages};
use super::stage::Stage;

/// TVM's attribute for a kernel's fusion pattern.
pub(crate) const PATTERN_KEY: &str = "op_pattern";
/// TVM's `kOutEWiseFusable`, by which a kernel asks to be an [anchor](Kind::Anchor).
pub(crate) const ANCHOR_PATTERN: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// Only reorders elements, so a consumer can read through it for free.
    Transpose,
    /// Computes each element on its own.
    Map,
    /// Sums, softmax, normalisation.
    Reduce,
    /// A contraction or a sliding window, which reads its operands many times.
    Anchor,
}

#[derive(Clone, Debug)]
pub(super) struct Role {
    pub(super) kind: Kind,
    /// For each argument, whether each of its elements makes exactly one element of the result.
    pub(super) one_to_one: Vec<bool>,
    /// How many of the arguments are tensors of more than one element.
    pub(super) inputs: usize,
    pub(super) stages: usize,
    pub(super) in_chain: Option<ChainRole>,
    /// The likely size of its result, if that is float32: chains are not worth making of other types.
    pub(super) chained_bytes: i64,
}

impl Role {
    /// `None` unless the kernel is unscheduled stages that read its inputs and fill its last parameter.
    pub(super) fn of(kernel: &PrimFunc) -> Option<Role> {
        let (output, inputs) = kernel.params.split_last()?;
        let output = output.as_buffer()?;
        let is_size_or_tensor = |param: &Param| match param {
            Param::Scalar(var) => var.dtype() == DType::I64,
            Param::Buffer(_) => true,
        };
        if !inputs.iter().all(is_size_or_tensor) || is_left_as_written(kernel) {
            return None;
        }
        let stages = stages(kernel)?;
        let last = stages.last()?;
        let writes_input = |stage: &Stage| {
            let mut buffers = inputs.iter().filter_map(Param::as_buffer);
            buffers.any(|input| *input == stage.output.buffer)
        };
        if last.output.buffer != *output || stages.iter().any(writes_input) {
            return None;
        }
        let keeps_size = stages
            .iter()
            .all(|stage| stage.iterations() == last.iterations());
        let is_one_to_one = |param: &Param| {
            let Some(input) = param.as_buffer() else {
                return false;
            };
            let reads_each_once =
                |stage: &Stage| stage.reads_of(input).all(|read| stage.is_one_to_one(read));
            keeps_size && stages.iter().all(reads_each_once)
        };
        let is_long = |input: &&Buffer| !input.shape.iter().all(|extent| extent.is_int(1));
        let is_f32 = output.dtype == DType::F32;
        Some(Role {
            kind: Kind::of(kernel, &stages),
            one_to_one: inputs.iter().map(is_one_to_one).collect(),
            inputs: inputs
                .iter()
                .filter_map(Param::as_buffer)
                .filter(is_long)
                .count(),
            stages: stages.len(),
            in_chain: ChainRole::of(&stages, inputs),
            chained_bytes: if is_f32 { likely_bytes(output) } else { 0 },
        })
    }
}

impl Kind {
    fn of(kernel: &PrimFunc, stages: &[Stage]) -> Kind {
        let pattern = kernel.attrs.get(PATTERN_KEY).and_then(|key| key.as_int());
        let is_anchor = |stage: &Stage| stage.is_contraction() || stage.is_windowed();
        if pattern == Some(ANCHOR_PATTERN) || stages.iter().any(is_anchor) {
            Kind::Anchor
        } else if stages.iter().any(Stage::is_reduction) {
            Kind::Reduce
        } else if matches!(stages, [only] if only.as_transpose().is_some()) {
            Kind::Transpose
        } else {
            Kind::Map
        }
    }
}

/// The values of the kernel's symbolic sizes at this call. `None` if the call would have to check a shape
/// while running, since a rewritten call no longer could.
pub(crate) fn bind_sizes(
    kernel: &PrimFunc,
    call: &CallTir,
    types: &Annotations,
) -> Option<Substitution> {
    if call.args.len() + 1 != kernel.params.len() || !call.inplace.is_empty() {
        return None;
    }
    let mut sizes = Substitution::default();
    // Each extent as the kernel declares it, and as the call gives it.
    let mut extents: Vec<(&Expr, Expr)> = Vec::new();
    for (position, param) in kernel.params.iter().enumerate() {
        let (buffer, ty) = match (param, call.args.get(position)) {
            (Param::Scalar(var), Some(Atom::Prim(value))) if value.dtype() == var.dtype() => {
                sizes.set_var(var, value.clone());
                continue;
            }
            (Param::Scalar(_), _) => return None,
            (Param::Buffer(buffer), Some(arg)) => (buffer, types.of(arg)?),
            (Param::Buffer(buffer), None) => (buffer, call.result.clone()),
        };
        let tensor = ty.as_tensor()?;
        let given = tensor.dims.known()?;
        if tensor.dtype != buffer.dtype || given.len() != buffer.rank() {
            return None;
        }
        extents.extend(buffer.shape.iter().zip(given.iter().cloned()));
    }
    for (declared, given) in &extents {
        if let Some(var) = declared.as_var()
            && sizes.get(var).is_none()
        {
            sizes.set_var(var, given.clone());
        }
    }
    let mut agrees = |(declared, given): &(&Expr, Expr)| {
        if let (Some(a), Some(b)) = (declared.as_int(), given.as_int()) {
            return a == b;
        }
        let declared = sizes.expr(declared);
        declared.dtype() == given.dtype() && (declared == *given || arith::equal(&declared, given))
    };
    if !extents.iter().all(&mut agrees) {
        return None;
    }
    Some(sizes)
}

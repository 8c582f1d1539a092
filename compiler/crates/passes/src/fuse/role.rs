//! What a kernel can be in a group, judged from its loops alone.

use super::chain::{Link, is_tall};
use super::stage::{Stage, is_left_as_written, stages};
use tirlab_arith as arith;
use tirlab_ir::graph::{Annotations, CallTir, Type};
use tirlab_ir::tir::{Buffer, Expr, Mutator, PrimFunc, Substitution};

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
    /// For each input, whether each of its elements makes exactly one element of the result.
    pub(super) one_to_one: Vec<bool>,
    pub(super) stages: usize,
    pub(super) link: Option<Link>,
    /// Whether its result is worth keeping out of memory by a chain.
    pub(super) is_tall: bool,
}

impl Role {
    /// `None` unless the kernel is unscheduled stages that read its inputs and fill its last parameter.
    pub(super) fn of(kernel: &PrimFunc) -> Option<Role> {
        let buffers: Vec<&Buffer> = kernel
            .params
            .iter()
            .map(|param| param.as_buffer())
            .collect::<Option<_>>()?;
        let (output, inputs) = buffers.split_last()?;
        let stages = stages(kernel).filter(|_| !is_left_as_written(kernel))?;
        let last = stages.last()?;
        if last.output.buffer != **output
            || stages
                .iter()
                .any(|stage| inputs.contains(&&stage.output.buffer))
        {
            return None;
        }
        let asks_to_anchor = kernel
            .attrs
            .get(PATTERN_KEY)
            .and_then(|pattern| pattern.as_int())
            == Some(ANCHOR_PATTERN);
        let kind = if asks_to_anchor
            || stages
                .iter()
                .any(|stage| stage.is_contraction() || stage.is_windowed())
        {
            Kind::Anchor
        } else if stages.iter().any(Stage::is_reduction) {
            Kind::Reduce
        } else if stages.len() == 1 && last.as_transpose().is_some() {
            Kind::Transpose
        } else {
            Kind::Map
        };
        let keeps_size = stages
            .iter()
            .all(|stage| stage.iterations() == last.iterations());
        let is_one_to_one = |input: &&Buffer| {
            keeps_size
                && stages
                    .iter()
                    .all(|stage| stage.reads_of(input).all(|read| stage.is_one_to_one(read)))
        };
        Some(Role {
            kind,
            one_to_one: inputs.iter().map(is_one_to_one).collect(),
            stages: stages.len(),
            link: Link::of(&stages, inputs),
            is_tall: is_tall(output),
        })
    }
}

/// The values of the kernel's symbolic sizes at this call. `None` if the call would have to check a shape
/// while running, since a fused kernel no longer could.
pub(super) fn bind_sizes(
    kernel: &PrimFunc,
    call: &CallTir,
    types: &Annotations,
) -> Option<Substitution> {
    let mut given: Vec<Type> = call
        .args
        .iter()
        .map(|arg| types.of(arg))
        .collect::<Option<_>>()?;
    given.push(call.result.clone());
    if given.len() != kernel.params.len() || !call.inplace.is_empty() {
        return None;
    }
    let mut pairs: Vec<(&Expr, &Expr)> = Vec::new();
    for (buffer, ty) in kernel.buffers().zip(&given) {
        let tensor = ty
            .as_tensor()
            .filter(|tensor| tensor.dtype == buffer.dtype)?;
        pairs.extend(
            buffer.shape.iter().zip(
                tensor
                    .dims
                    .known()
                    .filter(|extents| extents.len() == buffer.rank())?,
            ),
        );
    }
    let mut sizes = Substitution::default();
    for (declared, actual) in &pairs {
        if let Some(var) = declared.as_var().filter(|var| sizes.get(var).is_none()) {
            sizes.set_var(var, (*actual).clone());
        }
    }
    let agree = pairs.iter().all(
        |(declared, actual)| match (declared.as_int(), actual.as_int()) {
            (Some(a), Some(b)) => a == b,
            _ => {
                let declared = sizes.expr(declared);
                declared.dtype() == actual.dtype()
                    && (declared == **actual || arith::equal(&declared, actual))
            }
        },
    );
    agree.then_some(sizes)
}

//! Imports a node, and computes it at once if it is small and depends on no input.

use tirlab_interp as interp;
use tirlab_ir::Tensor;
use tirlab_ir::graph::{Annotations, Atom, Binding, Type};
use tirlab_ops::Builder;
use tirlab_source::{Result, Span};

use super::emitter::empty_module;
use super::node::{Known, Node};
use super::operators;

/// A later node may need a constant as sizes: room for one int64 for each axis of the highest rank.
const FOLDED_BYTES: usize = tirlab_source::limits::RANK * 8;

/// Far more than a few kernels on tensors of that size need.
const FOLDING_LIMITS: interp::Limits = interp::Limits {
    memory_bytes: 1 << 20,
    steps: 100_000,
};

/// The node's outputs: constants where they could be computed, and else emitted.
pub(super) fn import_folding(node: &Node) -> Result<Vec<Atom>> {
    let is_constant = |input: &Known| matches!(input, Known::Atom(Atom::Constant(_) | Atom::None));
    if !node.inputs.iter().all(is_constant) {
        return operators::import(node);
    }
    let (bindings, outputs) = node.emitter.region(|| operators::import(node));
    let outputs = outputs?;
    if let Some(tensors) = evaluate(node, &bindings, &outputs) {
        node.emitter.discard(&bindings);
        return Ok(tensors.into_iter().map(Atom::from).collect());
    }
    node.emitter.builder.borrow_mut().bindings.extend(bindings);
    Ok(outputs)
}

fn evaluate(node: &Node, bindings: &[Binding], results: &[Atom]) -> Option<Vec<Tensor>> {
    let is_sequence = |result: &Atom| matches!(result, Atom::Tuple(_));
    if bindings.is_empty() || results.iter().any(is_sequence) {
        return None;
    }
    let is_small = |ty: &Type| {
        let bytes = ty.as_tensor().and_then(|tensor| tensor.bytes());
        bytes.is_some_and(|bytes| bytes <= FOLDED_BYTES)
    };
    let builder = node.emitter.builder.borrow();
    let mut scratch = Builder::new(Annotations::default());
    for binding in bindings {
        let ty = builder.types.get(&binding.var)?;
        if !ty.leaves().into_iter().all(is_small) {
            return None;
        }
        scratch.bind_typed(binding.var.clone(), binding.value.clone(), ty.clone());
    }
    let mut module = empty_module();
    let result = Atom::Tuple(results.to_vec());
    module.set("main", scratch.finish(Vec::new(), result, Span::NONE));
    interp::run(&module, "main", &[], &FOLDING_LIMITS).ok()
}

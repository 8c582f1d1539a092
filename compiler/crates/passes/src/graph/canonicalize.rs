use crate::Context;
use tirlab_ir::graph::{Atom, Body, Function, Value, Var};
use tirlab_ir::{Map, Module};
use tirlab_source::Result;

/// Replaces each variable that is bound to an atom, or to a field of a tuple atom, with that atom.
pub(crate) fn canonicalize_bindings(
    function: &Function,
    _: &Module,
    _: &Context,
) -> Result<Option<Function>> {
    let mut has_copies = false;
    function.body.walk(&mut |binding| {
        has_copies |= matches!(
            binding.value,
            Value::Atom(_) | Value::GetItem(Atom::Tuple(_), _)
        )
    });
    if !has_copies {
        return Ok(None);
    }
    let mut result = function.clone();
    propagate(&mut result.body, &mut Map::default());
    Ok(Some(result))
}

/// A tuple of tuples of … doubles with each binding, so only small ones are copied to their uses.
const COPIED_LEAVES: usize = 256;

fn propagate(body: &mut Body, copies: &mut Map<Var, Atom>) {
    body.bindings.retain_mut(|binding| {
        binding
            .value
            .operands_mut()
            .for_each(|operand| replace_vars(operand, copies));
        binding
            .value
            .bodies_mut()
            .into_iter()
            .for_each(|inner| propagate(inner, copies));
        let copy = match &binding.value {
            Value::Atom(atom) => Some(atom),
            Value::GetItem(Atom::Tuple(fields), index) => fields.get(*index),
            _ => None,
        };
        let copy = copy.filter(|atom| weight(atom) <= COPIED_LEAVES);
        copies.extend(copy.map(|atom| (binding.var.clone(), atom.clone())));
        copy.is_none()
    });
    replace_vars(&mut body.result, copies);
}

fn weight(atom: &Atom) -> usize {
    match atom {
        Atom::Tuple(fields) => 1 + fields.iter().map(weight).sum::<usize>(),
        _ => 1,
    }
}

pub(crate) fn replace_vars(atom: &mut Atom, replacements: &Map<Var, Atom>) {
    atom.for_each_leaf_mut(&mut |leaf| {
        if let Some(replacement) = leaf.as_var().and_then(|var| replacements.get(var)) {
            *leaf = replacement.clone();
        }
    });
}

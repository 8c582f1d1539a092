//! Finds the weights that are computed while running, such as those that are stored in fewer bits.

use tirlab_ir::Set;
use tirlab_ir::graph::{Atom, Body, Value, Var};

/// The results of the calls, in `body` and its branches, whose tensors are all constants or such results.
pub(crate) fn computed_from_constants(body: &Body) -> Set<&Var> {
    let mut computed = Set::default();
    body.walk(&mut |binding| {
        if !matches!(binding.value, Value::Call(_) | Value::CallTir(_)) {
            return;
        }
        let (mut has_tensor, mut are_constant) = (false, true);
        binding.value.for_each_atom(&mut |atom| {
            has_tensor |= matches!(atom, Atom::Var(_) | Atom::Constant(_));
            are_constant &= atom.as_var().is_none_or(|var| computed.contains(var));
        });
        if has_tensor && are_constant {
            computed.insert(&binding.var);
        }
    });
    computed
}

//! Edits of a module's functions and of its graphs.

use super::{Edits, runs};
use tirlab_ir::graph::{Atom, Function, Param, Type, Value, Var};
use tirlab_ir::tir::PrimFunc;
use tirlab_ir::{Func, Module, Name};
use tirlab_passes::graph::{remove_dead_bindings, remove_uncalled};

/// Removes runs of functions, or keeps one kernel alone as the entry.
pub(super) fn drop_functions<'m>(module: &'m Module, entry: &'m str) -> Edits<'m> {
    let others: Vec<&Name> = module
        .functions()
        .map(|(name, _)| name)
        .filter(|name| ***name != *entry)
        .collect();
    let mut edits: Edits = Vec::new();
    for (_, kernel) in module.prim_funcs().filter(|(name, _)| ***name != *entry) {
        edits.push(Box::new(move || {
            let mut alone = Module::default();
            alone.set(
                entry,
                PrimFunc {
                    private: false,
                    ..(**kernel).clone()
                },
            );
            Some(alone)
        }));
    }
    for run in runs(others.len()) {
        let dropped = others[run].to_vec();
        edits.push(Box::new(move || {
            let mut edited = module.clone();
            edited.retain(|name, _| !dropped.contains(&name));
            Some(edited)
        }));
    }
    edits
}

/// Edits a function at one position, or gives `None` if it does not apply there.
type Cut = fn(&mut Function, usize) -> Option<()>;

/// Returns an earlier value, takes a value or a constant as a parameter, or skips a binding.
pub(super) fn cut_bindings<'m>(module: &'m Module, entry: &'m str) -> Edits<'m> {
    let Some(function) = module.get(entry).and_then(Func::as_graph) else {
        return Vec::new();
    };
    let count = function.body.bindings.len();
    let cuts: [(Cut, Vec<usize>); 5] = [
        (return_early, (0..count).collect()),
        (start_late, (0..count).rev().collect()),
        (skip, (0..count).collect()),
        (take_branch, (0..2 * count).collect()),
        (constants_as_params, vec![0]),
    ];
    let mut edits: Edits = Vec::new();
    for (cut, positions) in cuts {
        for position in positions {
            edits.push(Box::new(move || {
                let mut edited = (**function).clone();
                cut(&mut edited, position)?;
                remove_dead_bindings(&mut edited.body, module);
                let uses = edited.body.use_counts();
                let is_needed = |param: &Param| {
                    uses.contains_key(&param.var)
                        || !param.declared.iter().all(|ty| ty.symbols().is_empty())
                };
                edited.params.retain(is_needed);
                edited.attrs.remove("num_input");
                let mut result = module.clone();
                result.set(entry, edited);
                remove_uncalled(&mut result, Some(entry));
                Some(result)
            }));
        }
    }
    edits
}

fn return_early(function: &mut Function, position: usize) -> Option<()> {
    let var = function.body.bindings[position].var.clone();
    function.returns = function.types.get(&var).cloned();
    function.body.result = var.into();
    function.body.bindings.truncate(position + 1);
    Some(())
}

fn start_late(function: &mut Function, position: usize) -> Option<()> {
    let binding = function.body.bindings.remove(position);
    let ty = function
        .types
        .get(&binding.var)
        .filter(|ty| ty.as_tensor().is_some())?
        .clone();
    function.params.push(Param {
        var: binding.var,
        declared: Some(ty),
        span: binding.span,
    });
    Some(())
}

fn skip(function: &mut Function, position: usize) -> Option<()> {
    let binding = function.body.bindings.remove(position);
    let ty = function.types.get(&binding.var);
    let operand = binding
        .value
        .operands()
        .find(|operand| function.types.of(operand).as_ref() == ty)?;
    function.body.for_each_atom_mut(&mut |atom| {
        if atom.as_var() == Some(&binding.var) {
            *atom = operand.clone();
        }
    });
    Some(())
}

fn take_branch(function: &mut Function, choice: usize) -> Option<()> {
    let position = choice / 2;
    let Value::If {
        then, otherwise, ..
    } = function.body.bindings[position].value.clone()
    else {
        return None;
    };
    let branch = if choice.is_multiple_of(2) {
        then
    } else {
        otherwise
    };
    function.body.bindings[position].value = Value::Atom(branch.result);
    function
        .body
        .bindings
        .splice(position..position, branch.bindings);
    Some(())
}

/// The table of constants is usually most of a module's text.
fn constants_as_params(function: &mut Function, _: usize) -> Option<()> {
    function.body.for_each_atom_mut(&mut |atom| match atom {
        Atom::Constant(constant) if constant.ty().dims.rank() != Some(0) => {
            let (var, ty) = (Var::new("weight"), Type::Tensor(constant.ty().clone()));
            function.types.set(var.clone(), ty.clone());
            function.params.push(Param {
                var: var.clone(),
                declared: Some(ty),
                span: function.span,
            });
            *atom = var.into();
        }
        _ => {}
    });
    Some(())
}

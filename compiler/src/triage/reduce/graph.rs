//! Edits of a module's functions and of its graphs.

use std::ops::Range;

use tirlab_interp::{self as interp, Limits};
use tirlab_ir::graph::{Atom, Function, Param, Type, Value, Var};
use tirlab_ir::tir::{self, PrimFunc};
use tirlab_ir::{Func, Map, Module, Name, Set};
use tirlab_passes::graph::{remove_dead_bindings, remove_uncalled};

use super::{Edits, runs};
use crate::pipeline::Signature;

/// A computed value becomes a constant only if it is this small, and takes this few steps to compute.
const FOLDED_BYTES: usize = 512;
const FOLDING_LIMITS: Limits = Limits {
    memory_bytes: 64 << 20,
    steps: 1_000_000,
};

/// Edits a function in place. `None` if it does not apply.
type Cut<'m> = Box<dyn Fn(&mut Function) -> Option<()> + 'm>;

/// Keeps one kernel alone as the entry, or removes runs of functions.
pub(super) fn drop_functions<'m>(module: &'m Module, entry: &'m str) -> Edits<'m> {
    let mut edits: Edits = Vec::new();
    for (_, kernel) in module.prim_funcs().filter(|(name, _)| ***name != *entry) {
        edits.push(Box::new(move || {
            let public = PrimFunc {
                private: false,
                ..(**kernel).clone()
            };
            let mut alone = Module::default();
            alone.set(entry, public);
            Some(alone)
        }));
    }
    let names = module.functions().map(|(name, _)| name);
    let others: Vec<&Name> = names.filter(|name| ***name != *entry).collect();
    for run in runs(others.len()) {
        let dropped: Set<&Name> = others[run].iter().copied().collect();
        edits.push(Box::new(move || {
            let mut edited = module.clone();
            edited.retain(|name, _| !dropped.contains(name));
            Some(edited)
        }));
    }
    edits
}

/// Takes runs of the entry's bindings away, the longest runs first, and then simplifies what is left.
pub(super) fn cut_bindings<'m>(module: &'m Module, entry: &'m str) -> Edits<'m> {
    let Some(function) = module.get(entry).and_then(Func::as_graph) else {
        return Vec::new();
    };
    let mut edits: Edits = Vec::new();
    let mut add = |cut: Cut<'m>| {
        edits.push(Box::new(move || {
            let mut edited = (**function).clone();
            cut(&mut edited)?;
            Some(tidied(module, entry, edited))
        }));
    };
    let count = function.body.bindings.len();
    for run in runs(count) {
        for cut in [return_early, start_late, bypass] {
            let run = run.clone();
            add(Box::new(move |function| cut(function, run.clone())));
        }
    }
    for position in 0..count {
        add(Box::new(move |function| {
            take_branch(function, 2 * position)
        }));
        add(Box::new(move |function| {
            take_branch(function, 2 * position + 1)
        }));
        add(Box::new(move |function| {
            fold(function, position, module, entry)
        }));
    }
    add(Box::new(constants_as_params));
    add(Box::new(leave_dataflow));
    edits
}

/// The module with `function` as its entry, and without what that no longer needs.
fn tidied(module: &Module, entry: &str, mut function: Function) -> Module {
    remove_dead_bindings(&mut function.body, module);
    let uses = function.body.use_counts();
    let defines = |param: &Param| -> Vec<tir::Var> {
        let extents = param.declared.iter().flat_map(Type::extents);
        extents
            .filter_map(|extent| extent.as_var().cloned())
            .collect()
    };
    let used = function.params.iter();
    let used = used.filter(|param| uses.contains_key(&param.var));
    let mut defined: Set<tir::Var> = used.flat_map(defines).collect();
    function.params.retain(|param| {
        // An unused parameter stays if nothing else gives one of its sizes a value.
        let known = defined.len();
        defined.extend(defines(param));
        uses.contains_key(&param.var) || defined.len() > known
    });
    function.attrs.remove("num_input");
    let mut result = module.clone();
    result.set(entry, function);
    remove_uncalled(&mut result, Some(entry));
    result
}

/// Returns the last value of the run.
fn return_early(function: &mut Function, run: Range<usize>) -> Option<()> {
    function.body.bindings.truncate(run.end);
    let var = function.body.bindings.last()?.var.clone();
    function.returns = function.types.get(&var).cloned();
    function.body.result = var.into();
    Some(())
}

/// Takes the values of the run as parameters.
fn start_late(function: &mut Function, run: Range<usize>) -> Option<()> {
    let removed: Vec<_> = function.body.bindings.drain(run).collect();
    let uses = function.body.use_counts();
    for binding in removed {
        if uses.contains_key(&binding.var) {
            function.params.push(Param {
                declared: Some(function.types.get(&binding.var)?.clone()),
                var: binding.var,
                span: binding.span,
            });
        }
    }
    Some(())
}

/// Replaces each value of the run with an operand of the same type, where it has one.
fn bypass(function: &mut Function, run: Range<usize>) -> Option<()> {
    let mut stand_ins: Map<Var, Atom> = Map::default();
    for binding in &function.body.bindings[run] {
        // A binding that follows an error has no type, and then any variable will do.
        let ty = function.types.get(&binding.var);
        let fits = |operand: &&Atom| match ty {
            Some(_) => function.types.of(operand).as_ref() == ty,
            None => operand.as_var().is_some(),
        };
        if let Some(operand) = binding.value.operands().find(fits) {
            let earlier = operand.as_var().and_then(|var| stand_ins.get(var));
            stand_ins.insert(binding.var.clone(), earlier.unwrap_or(operand).clone());
        }
    }
    let body = &mut function.body;
    body.bindings
        .retain(|binding| !stand_ins.contains_key(&binding.var));
    body.for_each_atom_mut(&mut |atom| {
        if let Some(stand_in) = atom.as_var().and_then(|var| stand_ins.get(var)) {
            *atom = stand_in.clone();
        }
    });
    (!stand_ins.is_empty()).then_some(())
}

/// Replaces a small tensor with the value that it has on seeded inputs. Indices often have to stay as they are.
fn fold(function: &mut Function, position: usize, module: &Module, entry: &str) -> Option<()> {
    let var = function.body.bindings[position].var.clone();
    if function.types.get(&var)?.as_tensor()?.bytes()? > FOLDED_BYTES {
        return None;
    }
    let mut prefix = function.clone();
    return_early(&mut prefix, position..position + 1)?;
    remove_dead_bindings(&mut prefix.body, module);
    let prefix = Func::from(prefix);
    let signature = Signature::of(&prefix).ok()?;
    let inputs = signature.seeded_inputs(&Default::default(), 0, FOLDING_LIMITS.memory_bytes);
    let mut module = module.clone();
    module.set(entry, prefix);
    let results = interp::run(&module, entry, &inputs.ok()?, &FOLDING_LIMITS);
    let constant = Atom::from(results.ok()?.pop()?);
    function.body.bindings.remove(position);
    function.body.for_each_atom_mut(&mut |atom| {
        if atom.as_var() == Some(&var) {
            *atom = constant.clone();
        }
    });
    Some(())
}

fn leave_dataflow(function: &mut Function) -> Option<()> {
    let body = &mut function.body;
    body.walk_mut(&mut |binding| binding.dataflow = false);
    Some(())
}

/// `choice` is twice the position of an `if`, and one more for its `else`.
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
fn constants_as_params(function: &mut Function) -> Option<()> {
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

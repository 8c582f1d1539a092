//! `CanonicalizeBindings`, `EliminateCommonSubexpr` and `DeadCodeElimination`.

use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Function, Type, Value, Var};
use tirlab_ir::tir::{self, Mutator, Substitution};
use tirlab_ir::{Map, Module, Set};
use tirlab_source::{Result, Span, bail};

use super::rewrite::{
    block_locals, bound_sizes, is_pure, must_stay, remove_unused, retyped, share_block,
    substitute_sizes, used_vars,
};
use crate::Context;
use crate::arguments::Arguments;
use crate::graph::{remove_unreachable, replace_vars};
use crate::pass::map_functions;

pub(super) fn eliminate_dead_code(
    module: &Module,
    arguments: &Arguments,
    context: &Context,
) -> Result<Module> {
    let entries = arguments.names("entry_functions");
    if let Some(name) = entries.iter().find(|name| module.get(name).is_none()) {
        bail!(Span::NONE, "the module has no entry function `{name}`");
    }
    let mut result = without_dead_bindings(module)?;
    remove_unreachable(
        &mut result,
        entries.iter().map(|name| &**name).chain(context.entry),
    );
    Ok(result)
}

pub(super) fn without_dead_bindings(module: &Module) -> Result<Module> {
    map_functions(module, |function| {
        let (uses, mut has_dead) = (function.body.use_counts(), false);
        function.body.walk(&mut |binding| {
            has_dead |= !uses.contains_key(&binding.var)
                && !must_stay(&binding.value, &function.types, module);
        });
        if !has_dead {
            return Ok(None);
        }
        let mut result = function.clone();
        remove_unused(&mut result, module);
        Ok(Some(result))
    })
}

pub(super) fn canonicalize_bindings(module: &Module, context: &Context) -> Result<Module> {
    let result = map_functions(module, |function| Ok(canonicalized(function)))?;
    retyped(module, result, context)
}

/// Follows every alias to its origin. A tuple stays a binding, but a field that is taken from it is an alias too.
pub(super) fn canonicalized(function: &Function) -> Option<Function> {
    let mut result = function.clone();
    let has_new_sizes = propagate_sizes(&mut result);
    let mut aliases = Aliases {
        types: &result.types,
        origins: Map::default(),
        values: Map::default(),
        changed: false,
    };
    aliases.body(&mut result.body);
    if !aliases.changed && !has_new_sizes {
        return None;
    }
    // An annotation may be vaguer than what is now known.
    result.body.walk_mut(&mut |binding| {
        if matches!(binding.value, Value::Call(_) | Value::Atom(Atom::Tuple(_)))
            && !states_more(binding, function)
        {
            binding.declared = None;
        }
    });
    Some(result)
}

/// Whether an annotation gives a shape, which inference may not find again.
fn states_more(binding: &Binding, function: &Function) -> bool {
    binding.declared.as_ref().is_some_and(|ty| {
        ty.extents().next().is_some() && Some(ty) == function.types.get(&binding.var)
    })
}

/// Replaces each size that a `match_cast` at the top of the function binds to an extent that is known already.
fn propagate_sizes(function: &mut Function) -> bool {
    let params = function
        .params
        .iter()
        .filter_map(|param| function.param_type(param));
    let mut defined: Set<tir::Var> = params.flat_map(Type::symbols).collect();
    let (mut sizes, mut changed) = (Substitution::default(), false);
    for binding in &function.body.bindings {
        let Value::MatchCast(value, stated) = &binding.value else {
            continue;
        };
        let given = function.types.of(value).unwrap_or(Type::Any);
        if stated.leaves().len() == 1 && given.extents().count() == stated.extents().count() {
            for (stated, given) in stated.extents().zip(given.extents()) {
                if let Some(size) = stated
                    .as_var()
                    .filter(|size| defined.insert((*size).clone()))
                {
                    let value = sizes.expr(given);
                    sizes.set_var(size, value);
                    changed = true;
                }
            }
        }
        defined.extend(bound_sizes(stated).cloned());
    }
    if changed {
        substitute_sizes(function, &mut sizes);
    }
    changed
}

struct Aliases<'a> {
    types: &'a Annotations,
    origins: Map<Var, Atom>,
    /// The bindings that make a tuple or take a field.
    values: Map<Var, Value>,
    changed: bool,
}

impl Aliases<'_> {
    fn body(&mut self, body: &mut Body) {
        body.bindings.retain_mut(|binding| {
            binding
                .value
                .operands_mut()
                .for_each(|operand| replace_vars(operand, &self.origins));
            binding
                .value
                .bodies_mut()
                .into_iter()
                .for_each(|inner| self.body(inner));
            if let Some(simpler) = self.simpler(&binding.value) {
                binding.value = Value::Atom(simpler);
                self.changed = true;
            }
            match &binding.value {
                Value::Atom(origin @ (Atom::Var(_) | Atom::Constant(_)))
                    if self.is_as_specific(origin, &binding.var) =>
                {
                    self.origins.insert(binding.var.clone(), origin.clone());
                    self.changed = true;
                    return false;
                }
                Value::Atom(Atom::Tuple(_)) | Value::GetItem(..) => {
                    self.values
                        .insert(binding.var.clone(), binding.value.clone());
                }
                _ => {}
            }
            true
        });
        replace_vars(&mut body.result, &self.origins);
    }

    fn is_as_specific(&self, origin: &Atom, alias: &Var) -> bool {
        let types = self.types.of(origin).zip(self.types.get(alias));
        types.is_some_and(|(origin, alias)| tirlab_infer::relation::implies(&origin, alias))
    }

    /// The atom that `value` merely restates.
    fn simpler(&self, value: &Value) -> Option<Atom> {
        match value {
            Value::GetItem(Atom::Tuple(fields), index) => fields.get(*index).cloned(),
            Value::GetItem(tuple, index) => match self.values.get(tuple.as_var()?)? {
                Value::Atom(Atom::Tuple(fields)) => fields.get(*index).cloned(),
                _ => None,
            },
            Value::MatchCast(atom, ty) if self.types.of(atom).as_ref() == Some(ty) => {
                Some(atom.clone())
            }
            Value::Atom(Atom::Tuple(fields)) => self.repacked(fields),
            _ => None,
        }
    }

    /// The tuple `t`, if `fields` are `t[0], t[1], …` to its end.
    fn repacked(&self, fields: &[Atom]) -> Option<Atom> {
        let mut origin: Option<&Atom> = None;
        for (position, field) in fields.iter().enumerate() {
            match self.values.get(field.as_var()?)? {
                Value::GetItem(tuple, index)
                    if *index == position && *origin.get_or_insert(tuple) == tuple => {}
                _ => return None,
            }
        }
        match self.types.of(origin?)? {
            Type::Tuple(all) if all.len() == fields.len() => origin.cloned(),
            _ => None,
        }
    }
}

/// A repeated value becomes an alias of the first, which `CanonicalizeBindings` can then remove.
pub(super) fn eliminate_common_subexpressions(
    module: &Module,
    arguments: &Arguments,
    _: &Context,
) -> Result<Module> {
    map_functions(module, |function| {
        let mut overwrites = false;
        function
            .body
            .walk(&mut |binding| overwrites |= may_overwrite(&binding.value, module));
        // Two equal results must stay apart if one of them may be overwritten later.
        if overwrites {
            return Ok(None);
        }
        let mut result = function.clone();
        let mut common = Common {
            module,
            types: &function.types,
            calls_only: arguments.flag("call_only"),
            known: Map::default(),
            replaced: Map::default(),
            changed: false,
        };
        common.body(&mut result.body);
        Ok(if common.changed { Some(result) } else { None })
    })
}

fn may_overwrite(value: &Value, module: &Module) -> bool {
    match value {
        Value::CallTir(call) => !call.inplace.is_empty(),
        Value::Apply {
            callee: Atom::Global(name),
            ..
        } => module
            .get(name)
            .is_some_and(|callee| callee.as_prim().is_some()),
        _ => false,
    }
}

struct Common<'a> {
    module: &'a Module,
    types: &'a Annotations,
    calls_only: bool,
    /// The values in scope, filed under the variables that they use.
    known: Map<Vec<Var>, Vec<(Value, Var)>>,
    replaced: Map<Var, Atom>,
    changed: bool,
}

impl Common<'_> {
    fn body(&mut self, body: &mut Body) {
        let locals = block_locals(body);
        for block in body.bindings.chunk_by_mut(share_block) {
            block.iter_mut().for_each(|binding| self.binding(binding));
            self.forget(
                block
                    .iter()
                    .map(|binding| &binding.var)
                    .filter(|var| locals.contains(var))
                    .collect(),
            );
        }
        replace_vars(&mut body.result, &self.replaced);
        self.forget(body.bindings.iter().map(|binding| &binding.var).collect());
    }

    fn forget(&mut self, vars: Set<&Var>) {
        if vars.is_empty() {
            return;
        }
        self.known
            .values_mut()
            .for_each(|values| values.retain(|(_, var)| !vars.contains(var)));
        self.replaced
            .retain(|_, first| first.as_var().is_none_or(|first| !vars.contains(first)));
    }

    fn binding(&mut self, binding: &mut Binding) {
        binding
            .value
            .operands_mut()
            .for_each(|operand| replace_vars(operand, &self.replaced));
        // A closure would have to capture what it reused from outside.
        let outer = match binding.value {
            Value::Closure(_) => Some(std::mem::take(&mut self.known)),
            _ => None,
        };
        binding
            .value
            .bodies_mut()
            .into_iter()
            .for_each(|inner| self.body(inner));
        if let Some(outer) = outer {
            self.known = outer;
        }
        if !self.is_shareable(&binding.value) {
            return;
        }
        let values = self
            .known
            .entry(used_vars(&binding.value).into_iter().cloned().collect())
            .or_default();
        let first = values
            .iter()
            .find(|(value, _)| same_value(value, &binding.value));
        let first = first.map(|(_, var)| Atom::from(var));
        values.push((binding.value.clone(), binding.var.clone()));
        if let Some(first) = first {
            binding.value = Value::Atom(first.clone());
            self.replaced.insert(binding.var.clone(), first);
            self.changed = true;
        }
    }

    fn is_shareable(&self, value: &Value) -> bool {
        let is_candidate = match value {
            Value::Call(call) => !call.op.name.contains("alloc_"),
            Value::CallTir(_) | Value::Apply { .. } => true,
            Value::Atom(Atom::Var(_) | Atom::Extern(_)) => false,
            Value::Atom(_) | Value::GetItem(..) | Value::MatchCast(..) => !self.calls_only,
            _ => false,
        };
        is_candidate && is_pure(value, self.types, self.module)
    }
}

fn same_value(a: &Value, b: &Value) -> bool {
    let same_head = match (a, b) {
        (Value::Call(a), Value::Call(b)) => {
            let same = |key: &str| tirlab_ops::attribute(a, key) == tirlab_ops::attribute(b, key);
            a.op == b.op
                && a.type_args == b.type_args
                && a.attrs
                    .iter()
                    .chain(b.attrs.iter())
                    .all(|(key, _)| same(key))
        }
        (Value::CallTir(a), Value::CallTir(b)) => a.kernel == b.kernel && a.result == b.result,
        (Value::GetItem(_, a), Value::GetItem(_, b)) => a == b,
        (Value::MatchCast(_, a), Value::MatchCast(_, b)) => a == b,
        (Value::Atom(_), Value::Atom(_)) | (Value::Apply { .. }, Value::Apply { .. }) => true,
        _ => false,
    };
    same_head
        && a.operands().count() == b.operands().count()
        && a.operands().zip(b.operands()).all(|(a, b)| same_atom(a, b))
}

/// Constants are equal if their bits are.
fn same_atom(a: &Atom, b: &Atom) -> bool {
    match (a, b) {
        (Atom::Tuple(a), Atom::Tuple(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_atom(a, b))
        }
        _ if a == b => true,
        _ => a.as_tensor().zip(b.as_tensor()).is_some_and(|(a, b)| {
            (a.dtype(), a.shape(), a.bytes()) == (b.dtype(), b.shape(), b.bytes())
        }),
    }
}

//! Passes that change what a function takes or gives, together with its calls.

use tirlab_ir::graph::{Atom, Binding, Dims, Function, Param, Type, Value, Var};
use tirlab_ir::tir::{self, Expr, Mutator, Substitution};
use tirlab_ir::{Attr, DType, Func, Map, Module, Name, Set};
use tirlab_ops::Builder;
use tirlab_source::{Diagnostic, Result, Span, bail};

use super::rewrite::{
    NUM_INPUT, bound_sizes, collect_sizes, num_input, retyped, rewrite_bindings, substitute_sizes,
    used_sizes,
};
use super::tidy::{canonicalize_bindings, without_dead_bindings};
use crate::Context;
use crate::arguments::Arguments;
use crate::graph::replace_vars;
use crate::pass::map_functions;

/// For each call of `name`, the types of its result and of its arguments. `None` if it is also used as a value.
pub(super) fn calls_of(module: &Module, name: &Name) -> Option<Vec<(Type, Vec<Type>)>> {
    let (mut calls, mut mentions) = (Vec::new(), 0);
    for (_, function) in module.graph_functions() {
        let type_of = |atom: &Atom| function.types.of(atom).unwrap_or(Type::Any);
        function.body.for_each_atom(&mut |atom| {
            mentions += usize::from(matches!(atom, Atom::Global(found) if found == name))
        });
        function.body.walk(&mut |binding| {
            if let Some((callee, args)) = global_call(&binding.value)
                && callee == name
            {
                calls.push((
                    type_of(&Atom::from(&binding.var)),
                    args.iter().map(type_of).collect(),
                ));
            }
        });
    }
    if mentions == calls.len() {
        Some(calls)
    } else {
        None
    }
}

fn global_call(value: &Value) -> Option<(&Name, &[Atom])> {
    match value {
        Value::Apply {
            callee: Atom::Global(name),
            args,
        } => Some((name, args)),
        _ => None,
    }
}

/// Whether every call of the function is in the module, and so can be changed with it.
fn is_internal(module: &Module, name: &Name, function: &Function, context: &Context) -> bool {
    function.private && Some(&**name) != context.entry && calls_of(module, name).is_some()
}

/// Gives each call of a function in `plans` the arguments that `arguments` makes of its old ones.
fn rewrite_calls<Plan>(
    module: &Module,
    plans: &Map<&Name, Plan>,
    arguments: impl Fn(&Plan, &[Atom], &mut Builder) -> Result<Vec<Atom>>,
) -> Result<Module> {
    map_functions(module, |function| {
        rewrite_bindings(function, |binding, rewriter| {
            let Some((callee, args)) = global_call(&binding.value) else {
                return Ok(None);
            };
            let Some(plan) = plans.get(callee) else {
                return Ok(None);
            };
            let args = arguments(plan, args, &mut rewriter.builder)?;
            Ok(Some(Value::Apply {
                callee: Atom::Global(callee.clone()),
                args,
            }))
        })
    })
}

pub(super) fn new_param(name: impl Into<Name>, ty: Type, function: &mut Function) -> Param {
    let var = Var::new(name);
    function.types.set(var.clone(), ty.clone());
    Param {
        var,
        declared: Some(ty),
        span: function.span,
    }
}

/// A private function takes the fields of a tuple in place of the tuple.
pub(super) fn expand_tuple_arguments(module: &Module, context: &Context) -> Result<Module> {
    let (mut result, mut plans) = (module.clone(), Map::default());
    for (name, function) in module.graph_functions() {
        let types: Vec<Type> = function
            .params
            .iter()
            .filter_map(|param| function.param_type(param))
            .cloned()
            .collect();
        if !types.iter().any(|ty| matches!(ty, Type::Tuple(_)))
            || !is_internal(module, name, function, context)
        {
            continue;
        }
        let (mut expanded, mut packed) = (Function::clone(function), Vec::new());
        for (param, ty) in std::mem::take(&mut expanded.params).into_iter().zip(&types) {
            if matches!(ty, Type::Tuple(_)) {
                let tuple = field_params(param.var.name(), ty, &mut expanded);
                packed.push(Binding {
                    dataflow: false,
                    ..Binding::new(param.var, Value::Atom(tuple), param.span)
                });
            } else {
                expanded.params.push(param);
            }
        }
        expanded.body.bindings.splice(..0, packed);
        result.set(name.clone(), expanded);
        plans.insert(name, types);
    }
    let result = rewrite_calls(&result, &plans, |types, args, builder| {
        let mut fields = Vec::new();
        for (arg, ty) in args.iter().zip(types) {
            unpack(arg, ty, builder, &mut fields)?;
        }
        Ok(fields)
    })?;
    without_dead_bindings(&canonicalize_bindings(&result, context)?)
}

/// Adds a parameter for each leaf of `ty`, and gives them packed as `ty` is.
fn field_params(name: &str, ty: &Type, function: &mut Function) -> Atom {
    let Type::Tuple(fields) = ty else {
        let param = new_param(name, ty.clone(), function);
        return Atom::from(&function.params.push_mut(param).var);
    };
    let fields = fields.iter().enumerate();
    Atom::Tuple(
        fields
            .map(|(index, field)| field_params(&format!("{name}_{index}"), field, function))
            .collect(),
    )
}

fn unpack(value: &Atom, ty: &Type, builder: &mut Builder, leaves: &mut Vec<Atom>) -> Result<()> {
    let Type::Tuple(fields) = ty else {
        leaves.push(value.clone());
        return Ok(());
    };
    for (index, field) in fields.iter().enumerate() {
        unpack(&builder.field(value, index)?, field, builder, leaves)?;
    }
    Ok(())
}

/// The parameters that a function keeps, and where each size that only a dropped one bound is found.
struct Kept {
    positions: Vec<usize>,
    /// A position among the old arguments, and one among its extents.
    sizes: Vec<(usize, usize)>,
}

/// A size that only a dropped parameter bound is passed as a shape of its own.
pub(super) fn remove_unused_parameters(module: &Module, context: &Context) -> Result<Module> {
    let (mut result, mut plans) = (module.clone(), Map::default());
    for (name, function) in module.graph_functions() {
        let uses = function.body.use_counts();
        let is_used = |position: &usize| uses.contains_key(&function.params[*position].var);
        let positions: Vec<usize> = (0..function.params.len()).filter(is_used).collect();
        if positions.len() == function.params.len() || !is_internal(module, name, function, context)
        {
            continue;
        }
        let mut trimmed = Function::clone(function);
        trimmed.params = positions
            .iter()
            .map(|position| function.params[*position].clone())
            .collect();
        let mut sizes = Vec::new();
        for size in free_sizes(&trimmed) {
            let Some(place) = place_of(&size, function) else {
                continue;
            };
            let ty = Type::Shape(Dims::Known(vec![size.expr()]));
            let param = new_param(format!("param_{}", size.name()), ty, &mut trimmed);
            trimmed.params.push(param);
            sizes.push(place);
        }
        let calls = calls_of(module, name).unwrap_or_default();
        let has_sizes = |args: &[Type]| {
            sizes.iter().all(|(position, axis)| {
                args.get(*position)
                    .is_some_and(|ty| ty.extents().count() > *axis)
            })
        };
        if calls
            .iter()
            .all(|(_, args)| args.len() == function.params.len() && has_sizes(args))
        {
            result.set(name.clone(), trimmed);
            plans.insert(name, Kept { positions, sizes });
        }
    }
    rewrite_calls(&result, &plans, |kept, args, builder| {
        let mut passed: Vec<Atom> = kept
            .positions
            .iter()
            .map(|position| args[*position].clone())
            .collect();
        for (position, axis) in &kept.sizes {
            let ty = builder.type_of(&args[*position]);
            passed.push(Atom::Shape(
                ty.extents().skip(*axis).take(1).cloned().collect(),
            ));
        }
        Ok(passed)
    })
}

/// The sizes that a function mentions and that none of its parameters binds.
pub(super) fn free_sizes(function: &Function) -> Vec<tir::Var> {
    let params: Vec<&Type> = function
        .params
        .iter()
        .filter_map(|param| function.param_type(param))
        .collect();
    let mut bound: Set<&tir::Var> = params.iter().flat_map(|ty| bound_sizes(ty)).collect();
    let mut used: Vec<tir::Var> = params.iter().flat_map(|ty| ty.symbols()).collect();
    function.body.walk(&mut |binding| {
        if let Value::MatchCast(_, ty) = &binding.value {
            bound.extend(bound_sizes(ty).filter(|size| !used.contains(size)));
        }
        used.extend(used_sizes(binding, &function.types));
    });
    collect_sizes(&function.body.result, &mut used);
    used.extend(function.returns.iter().flat_map(Type::symbols));
    used.iter()
        .filter(|size| bound.insert(size))
        .cloned()
        .collect()
}

fn place_of(size: &tir::Var, function: &Function) -> Option<(usize, usize)> {
    function
        .params
        .iter()
        .enumerate()
        .find_map(|(position, param)| {
            let axis = function
                .param_type(param)?
                .extents()
                .position(|extent| extent.as_var() == Some(size))?;
            Some((position, axis))
        })
}

/// A private function no longer computes the fields of its result that no caller takes.
pub(super) fn remove_unused_outputs(module: &Module, context: &Context) -> Result<Module> {
    let (mut result, mut plans) = (module.clone(), Map::default());
    for (name, function) in module.graph_functions() {
        let Some(Type::Tuple(fields)) = &function.returns else {
            continue;
        };
        let Some(taken) = taken_fields(module, name) else {
            continue;
        };
        if taken.is_empty()
            || taken.len() == fields.len()
            || !is_internal(module, name, function, context)
        {
            continue;
        }
        let mut trimmed = Function::clone(function);
        let mut builder = Builder::new(trimmed.types);
        builder.dataflow = false;
        let kept: Vec<Atom> = taken
            .iter()
            .map(|index| builder.field(&trimmed.body.result, *index))
            .collect::<Result<_>>()?;
        trimmed.body.bindings.append(&mut builder.bindings);
        trimmed.body.result = if let [only] = &kept[..] {
            only.clone()
        } else {
            Atom::Tuple(kept)
        };
        (trimmed.types, trimmed.returns) = (builder.types, None);
        result.set(name.clone(), trimmed);
        plans.insert(name, taken);
    }
    let result = map_functions(&result, |function| Ok(renumber_fields(function, &plans)))?;
    let result = retyped(module, result, context)?;
    without_dead_bindings(&canonicalize_bindings(&result, context)?)
}

/// The fields that callers take from the result of `name`, in order. `None` if one uses the whole tuple.
fn taken_fields(module: &Module, name: &Name) -> Option<Vec<usize>> {
    let mut taken = Vec::new();
    for (_, function) in module.graph_functions() {
        let (mut results, mut takes) = (Set::default(), 0);
        function.body.walk(&mut |binding| match &binding.value {
            Value::GetItem(Atom::Var(tuple), index) if results.contains(tuple) => {
                taken.push(*index);
                takes += 1;
            }
            value if global_call(value).is_some_and(|(callee, _)| callee == name) => {
                results.insert(&binding.var);
            }
            _ => {}
        });
        let uses = function.body.use_counts();
        if results
            .iter()
            .filter_map(|result| uses.get(*result))
            .sum::<usize>()
            != takes
        {
            return None;
        }
    }
    taken.sort_unstable();
    taken.dedup();
    Some(taken)
}

fn renumber_fields(function: &Function, plans: &Map<&Name, Vec<usize>>) -> Option<Function> {
    let (mut result, mut calls) = (function.clone(), Map::<Var, &[usize]>::default());
    result.body.walk_mut(&mut |binding| {
        if let Some(taken) = global_call(&binding.value).and_then(|(callee, _)| plans.get(callee)) {
            calls.insert(binding.var.clone(), taken);
            binding.declared = None;
        } else if let Value::GetItem(Atom::Var(tuple), index) = &binding.value
            && let Some(taken) = calls.get(tuple)
        {
            binding.value = match taken {
                [_] => Value::Atom(tuple.into()),
                _ => Value::GetItem(tuple.into(), taken.partition_point(|field| field < index)),
            };
        }
    });
    if calls.is_empty() { None } else { Some(result) }
}

fn named_function<'a>(module: &'a Module, name: &str) -> Result<&'a Function> {
    let function = module
        .get(name)
        .and_then(Func::as_graph)
        .map(|function| &**function);
    function.ok_or_else(|| {
        Diagnostic::invalid(
            Span::NONE,
            format!("the module has no Relax function `{name}`"),
        )
    })
}

fn entries(dictionary: &Attr) -> Vec<(&Name, &Attr)> {
    match dictionary {
        Attr::Map(entries) => entries.iter().collect(),
        _ => Vec::new(),
    }
}

/// Turns parameters into constants, and gives their symbolic sizes the constants' own.
pub(super) fn bind_params(
    module: &Module,
    arguments: &Arguments,
    context: &Context,
) -> Result<Module> {
    let name = arguments.text("func_name").unwrap_or_default();
    let function = named_function(module, name)?;
    let (mut constants, mut sizes) = (Map::default(), Substitution::default());
    for (key, value) in entries(arguments.get("params")) {
        let Some(param) = function.params.iter().find(|param| param.var.name() == key) else {
            bail!(function.span, "`{name}` has no parameter `{key}` to bind");
        };
        let stated = function.param_type(param).unwrap_or(&Type::Any);
        let constant = match (value, stated) {
            (Attr::Tensor(tensor), _) => Atom::from(tensor.clone()),
            (Attr::Int(value), Type::Prim(dtype)) => Atom::Prim(Expr::int(*value, *dtype)),
            (Attr::Float(value), Type::Prim(dtype)) if dtype.is_float() => {
                Atom::Prim(Expr::float(*value, *dtype))
            }
            (_, Type::Shape(_)) if let Some(extents) = value.as_ints() => {
                Atom::Shape(extents.into_iter().map(Expr::i64).collect())
            }
            _ => bail!(
                param.span,
                "`{key}` is {stated}, and the value to bind is not"
            ),
        };
        let given = function.types.of(&constant).unwrap_or(Type::Any);
        for (extent, size) in stated.extents().zip(given.extents()) {
            if let Some(var) = extent.as_var().filter(|var| sizes.get(var).is_none()) {
                sizes.set_var(var, size.clone());
            }
        }
        if !tirlab_infer::relation::compatible(
            &stated.map_exprs(&mut |extent| sizes.expr(extent)),
            &given,
        ) {
            bail!(
                param.span,
                "`{key}` is {stated}, but the value to bind is {given}"
            );
        }
        constants.insert(param.var.clone(), constant);
    }
    let mut bound = function.clone();
    if let Some(count) = num_input(function) {
        let inputs = function.params[..count]
            .iter()
            .filter(|param| !constants.contains_key(&param.var));
        bound.attrs.set(NUM_INPUT, inputs.count() as i64);
    }
    bound
        .params
        .retain(|param| !constants.contains_key(&param.var));
    bound
        .body
        .for_each_atom_mut(&mut |atom| replace_vars(atom, &constants));
    substitute_sizes(&mut bound, &mut sizes);
    let mut result = module.clone();
    result.set(name, bound);
    retyped(module, result, context)
}

/// Gives symbolic sizes constant values, in one function or in all.
pub(super) fn bind_symbolic_vars(
    module: &Module,
    arguments: &Arguments,
    context: &Context,
) -> Result<Module> {
    let only = arguments
        .text("func_name")
        .map(|name| named_function(module, name))
        .transpose()?;
    let values = entries(arguments.get("binding_map"));
    let mut unused: Vec<&Name> = values.iter().map(|(key, _)| *key).collect();
    let result = map_functions(module, |function| {
        if only.is_some_and(|only| !std::ptr::eq(only, function)) {
            return Ok(None);
        }
        let params = function
            .params
            .iter()
            .filter_map(|param| function.param_type(param));
        let mut defined: Vec<tir::Var> = params.flat_map(Type::symbols).collect();
        function
            .body
            .walk(&mut |binding| defined.extend(used_sizes(binding, &function.types)));
        let (mut sizes, mut changed) = (Substitution::default(), false);
        for size in &defined {
            let Some((key, value)) = values.iter().find(|(key, _)| *key == size.name()) else {
                continue;
            };
            let Some(value) = value.as_int().filter(|value| *value >= 0) else {
                bail!(
                    function.span,
                    "the size `{key}` must be bound to an integer that is not negative"
                );
            };
            sizes.set_var(size, Expr::int(value, DType::I64));
            unused.retain(|other| other != key);
            changed = true;
        }
        if !changed {
            return Ok(None);
        }
        let mut bound = function.clone();
        substitute_sizes(&mut bound, &mut sizes);
        Ok(Some(bound))
    })?;
    if let Some(key) = unused.first() {
        bail!(Span::NONE, "there is no symbolic size `{key}` to bind");
    }
    retyped(module, result, context)
}

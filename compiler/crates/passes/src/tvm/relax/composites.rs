//! `MergeCompositeFunctions`: calls of one backend's composite functions join into regions, unless that makes a cycle.

use std::sync::Arc;

use tirlab_ir::graph::{Annotations, Atom, Binding, Function, Type, Value, Var};
use tirlab_ir::{Attr, Func, Map, Module, Set};
use tirlab_source::Result;

use super::groups::{Outlined, Partition, producers};
use super::rewrite::{for_each_body, in_dataflow, retyped, share_block, used_vars};
use crate::Context;
use crate::graph::{remove_uncalled, replace_vars};

pub(super) fn merge_composite_functions(module: &Module, context: &Context) -> Result<Module> {
    let mut result = module.clone();
    for (name, function) in module
        .graph_functions()
        .filter(|(_, function)| !function.is_sealed())
    {
        let (mut merged, uses, mut changed) =
            (Function::clone(function), function.body.use_counts(), false);
        for_each_body(&mut merged.body, &mut |body| {
            for block in std::mem::take(&mut body.bindings).chunk_by(share_block) {
                if !in_dataflow(&block[0]) {
                    body.bindings.extend_from_slice(block);
                    continue;
                }
                let producers = producers(block, &merged.types);
                for group in find_regions(block, &producers, &uses, &merged.types, module)
                    .in_order(&producers)
                {
                    let members: Vec<&Binding> =
                        group.iter().map(|member| &block[*member]).collect();
                    let backend = members
                        .iter()
                        .find_map(|member| backend_of(&member.value, module));
                    let outlined =
                        backend.and_then(|_| Outlined::new(&members, false, &uses, &merged.types));
                    let (Some(backend), Some(outlined)) = (backend, outlined) else {
                        body.bindings.extend(members.into_iter().cloned());
                        continue;
                    };
                    let region = as_region(&outlined.function, backend, module);
                    let callee = result.add(
                        &region_name(&outlined.name, backend, module, &result),
                        region,
                    );
                    body.bindings
                        .extend(outlined.call(callee, &mut merged.types));
                    changed = true;
                }
            }
        });
        if changed {
            result.set(name.clone(), merged);
        }
    }
    if result.same(module) {
        return Ok(result);
    }
    remove_uncalled(&mut result, context.entry);
    retyped(module, result, context)
}

/// TVM first numbers the group apart from the functions that it has, and then adds the backend's name.
fn region_name(group: &str, backend: &str, before: &Module, so_far: &Module) -> String {
    let (mut name, mut number) = (group.to_owned(), 0);
    while before.get(&name).is_some() || so_far.get(&format!("{name}_{backend}")).is_some() {
        number += 1;
        name = format!("{group}{number}");
    }
    format!("{name}_{backend}")
}

fn composite<'a>(value: &Value, module: &'a Module) -> Option<&'a Function> {
    let Value::Apply {
        callee: Atom::Global(name),
        ..
    } = value
    else {
        return None;
    };
    let callee = module.get(name).and_then(Func::as_graph)?;
    callee.attrs.get(Function::COMPOSITE)?;
    Some(callee)
}

/// `dnnl`, for a call of the composite `dnnl.conv2d_relu`.
fn backend_of<'a>(value: &Value, module: &'a Module) -> Option<&'a str> {
    let pattern = composite(value, module)?
        .attrs
        .get(Function::COMPOSITE)
        .and_then(Attr::as_str)?;
    pattern.split('.').next()
}

/// Each call joins the regions of its operands, in order, except one that it also reaches by way of another group.
fn find_regions(
    block: &[Binding],
    producers: &[Vec<usize>],
    uses: &Map<Var, usize>,
    types: &Annotations,
    module: &Module,
) -> Partition {
    let mut groups = Partition::new(block.len());
    let mut backends: Vec<Option<&str>> = Vec::new();
    // For each leader, the producers of all its members.
    let mut inputs = producers.to_vec();
    for (position, binding) in block.iter().enumerate() {
        let backend = match &binding.value {
            // Taking tuples apart and putting them together stays in the region, unless a tuple would leave it.
            Value::GetItem(..) | Value::Atom(_) => {
                let stays = |position: &usize| is_only_unpacked(*position, block, uses, types);
                let first = producers[position]
                    .first()
                    .and_then(|producer| backends[*producer]);
                let is_inside = producers[position]
                    .iter()
                    .all(|producer| backends[*producer] == first && stays(producer));
                if is_inside && stays(&position) {
                    first
                } else {
                    None
                }
            }
            value => backend_of(value, module),
        };
        backends.push(backend);
        if backend.is_none() {
            continue;
        }
        for producer in &producers[position] {
            let (from, to) = (groups.leader(*producer), groups.leader(position));
            if backends[*producer] == backend
                && from != to
                && !is_linked_indirectly(from, to, &inputs, &mut groups)
            {
                let moved = std::mem::take(&mut inputs[from]);
                inputs[to].extend(moved);
                groups.join(from, to);
            }
        }
    }
    groups
}

/// Whether the binding is no tuple, or one that is only taken apart, at once or under other names.
fn is_only_unpacked(
    position: usize,
    block: &[Binding],
    uses: &Map<Var, usize>,
    types: &Annotations,
) -> bool {
    if !matches!(types.get(&block[position].var), Some(Type::Tuple(_))) {
        return true;
    }
    let (mut names, mut seen) = (Set::from_iter([&block[position].var]), 0);
    for binding in &block[position + 1..] {
        let count = used_vars(&binding.value)
            .iter()
            .filter(|var| names.contains(*var))
            .count();
        if count > 0 && matches!(binding.value, Value::GetItem(..) | Value::Atom(_)) {
            seen += count;
            if matches!(types.get(&binding.var), Some(Type::Tuple(_))) {
                names.insert(&binding.var);
            }
        }
    }
    names
        .iter()
        .filter_map(|name| uses.get(*name))
        .sum::<usize>()
        == seen
}

/// Whether a path from the group `from` to the group `to` passes through a third.
fn is_linked_indirectly(
    from: usize,
    to: usize,
    inputs: &[Vec<usize>],
    groups: &mut Partition,
) -> bool {
    let (mut pending, mut seen) = (vec![to], Set::from_iter([to]));
    while let Some(group) = pending.pop() {
        for input in &inputs[group] {
            let leader = groups.leader(*input);
            if leader == from && group != to {
                return true;
            }
            if leader != from && seen.insert(leader) {
                pending.push(leader);
            }
        }
    }
    false
}

/// A region is public, and holds a copy of each composite function that it calls.
fn as_region(outlined: &Function, backend: &str, module: &Module) -> Function {
    let mut region = Function {
        private: false,
        ..outlined.clone()
    };
    region.attrs.set(Function::CODEGEN, backend);
    let mut copies: Vec<(Atom, Var)> = Vec::new();
    for mut binding in std::mem::take(&mut region.body.bindings) {
        binding.dataflow = false;
        if let Some(definition) = composite(&binding.value, module)
            && let Value::Apply { callee, .. } = &binding.value
        {
            let known = copies
                .iter()
                .find(|(global, _)| global == callee)
                .map(|(_, var)| var.clone());
            let local = known.unwrap_or_else(|| {
                let var = Var::new("gv");
                region.types.set(var.clone(), Type::Any);
                region.body.bindings.push(binding.sibling(
                    var.clone(),
                    Value::Closure(Arc::new(local_copy(definition))),
                ));
                copies.push((callee.clone(), var.clone()));
                var
            });
            binding
                .value
                .operands_mut()
                .take(1)
                .for_each(|callee| *callee = Atom::from(&local));
        }
        region.body.bindings.push(binding);
    }
    region
}

fn local_copy(definition: &Function) -> Function {
    let (mut copy, mut renamed) = (
        Function {
            private: false,
            ..definition.clone()
        },
        Map::default(),
    );
    copy.attrs.remove(Function::PRIMITIVE);
    let mut renew = |var: &mut Var| {
        let new = Var::new(var.name().clone());
        renamed.insert(std::mem::replace(var, new.clone()), Atom::from(new));
    };
    copy.params
        .iter_mut()
        .for_each(|param| renew(&mut param.var));
    copy.body.walk_mut(&mut |binding| renew(&mut binding.var));
    copy.body
        .for_each_atom_mut(&mut |atom| replace_vars(atom, &renamed));
    copy
}

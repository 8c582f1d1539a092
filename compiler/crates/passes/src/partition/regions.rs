//! `MergeCompositeFunctions`.

use std::collections::BTreeMap;

use super::outline::outline;
use crate::graph::has_effect;
use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Function, Type, Value, Var};
use tirlab_ir::{Attr, Map, Module, Name, Set};

/// Where a binding goes: rounds run in order, and within one the CPU's bindings come before the regions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    round: usize,
    /// For a composite call, the first binding of its region.
    region: Option<usize>,
}

/// Replaces each connected group of composite calls with one call of a region.
///
/// A value's round is how often its longest path has come back from the backend to the CPU. Two calls of one round
/// have no path between them through the CPU, so joining those that touch can never make a cycle.
pub(super) fn outline_regions(
    body: &mut Body,
    types: &mut Annotations,
    module: &mut Module,
    target: &Name,
    merges: bool,
) -> bool {
    let places = places(&body.bindings, module, target, merges);
    if places.iter().all(|place| place.region.is_none()) {
        return false;
    }
    let uses = body.use_counts();
    let mut groups: BTreeMap<Place, Vec<Binding>> = BTreeMap::new();
    for (place, binding) in places.into_iter().zip(std::mem::take(&mut body.bindings)) {
        groups.entry(place).or_default().push(binding);
    }
    for (place, members) in groups {
        match place.region {
            Some(_) => body
                .bindings
                .extend(call_of_region(&members, &uses, types, module, target)),
            None => body.bindings.extend(members),
        }
    }
    true
}

fn is_composite_call(value: &Value, module: &Module, target: &str) -> bool {
    let Value::Apply {
        callee: Atom::Global(callee),
        ..
    } = value
    else {
        return false;
    };
    let composite = module
        .get(callee)
        .and_then(|callee| callee.attrs().get(Function::COMPOSITE))
        .and_then(Attr::as_str);
    composite
        .and_then(|name| name.strip_prefix(target))
        .is_some_and(|rest| rest.starts_with('.'))
}

fn places(bindings: &[Binding], module: &Module, target: &str, merges: bool) -> Vec<Place> {
    let positions: Map<&Var, usize> = bindings
        .iter()
        .enumerate()
        .map(|(at, binding)| (&binding.var, at))
        .collect();
    let (mut places, mut leaders): (Vec<Place>, Vec<usize>) =
        (Vec::new(), (0..bindings.len()).collect());
    // Nothing moves across a binding that has an effect or defines sizes.
    let (mut earliest, mut latest) = (0, 0);
    for (position, binding) in bindings.iter().enumerate() {
        let is_offloaded = is_composite_call(&binding.value, module, target);
        let joins = is_offloaded && merges;
        let mut producers: Vec<usize> = Vec::new();
        binding.value.for_each_atom(&mut |atom| {
            producers.extend(
                atom.as_var()
                    .and_then(|var| positions.get(var))
                    .filter(|at| **at < position),
            )
        });
        if has_effect(&binding.value, module) {
            earliest = latest + 1;
        }
        let after = |producer: &usize| {
            places[*producer].round + usize::from(places[*producer].region.is_some() && !joins)
        };
        let round = producers.iter().map(after).fold(earliest, usize::max);
        for producer in producers
            .into_iter()
            .filter(|at| joins && places[*at].region.is_some() && places[*at].round == round)
        {
            let (a, b) = (
                leader(&mut leaders, producer),
                leader(&mut leaders, position),
            );
            leaders[a.max(b)] = a.min(b);
        }
        latest = latest.max(round);
        places.push(Place {
            round,
            region: is_offloaded.then_some(position),
        });
    }
    places
        .into_iter()
        .map(|place| Place {
            region: place.region.map(|member| leader(&mut leaders, member)),
            ..place
        })
        .collect()
}

fn leader(leaders: &mut [usize], mut member: usize) -> usize {
    while leaders[member] != member {
        leaders[member] = leaders[leaders[member]];
        member = leaders[member];
    }
    member
}

fn call_of_region(
    members: &[Binding],
    uses: &Map<Var, usize>,
    types: &mut Annotations,
    module: &mut Module,
    target: &Name,
) -> Vec<Binding> {
    let mut uses_inside: Map<&Var, usize> = members.iter().map(|member| (&member.var, 0)).collect();
    let (mut args, mut seen) = (Vec::new(), Set::default());
    for member in members {
        member.value.for_each_atom(&mut |atom| match atom {
            Atom::Var(var) if let Some(count) = uses_inside.get_mut(var) => *count += 1,
            Atom::Var(var) if seen.insert(Ok(var)) => args.push(atom.clone()),
            Atom::Constant(constant) if seen.insert(Err(constant)) => args.push(atom.clone()),
            _ => {}
        });
    }
    let outputs: Vec<&Binding> = members
        .iter()
        .filter(|member| uses.get(&member.var) != Some(&uses_inside[&member.var]))
        .collect();
    let results: Vec<Var> = outputs.iter().map(|output| output.var.clone()).collect();
    let (mut function, args) = outline(&members.iter().collect::<Vec<_>>(), args, &results, types);
    function.attrs.set(Function::CODEGEN, target.clone());
    let returns = function.returns.clone().unwrap_or(Type::Any);
    let call = Value::Apply {
        callee: Atom::Global(module.add(&format!("{target}_region"), function)),
        args,
    };
    if let [only] = outputs[..] {
        return vec![only.sibling(only.var.clone(), call)];
    }
    let tuple = Var::new("region");
    types.set(tuple.clone(), returns);
    let fields = outputs.iter().enumerate().map(|(index, output)| {
        output.sibling(
            output.var.clone(),
            Value::GetItem(Atom::from(&tuple), index),
        )
    });
    std::iter::once(members[0].sibling(tuple.clone(), call))
        .chain(fields)
        .collect()
}

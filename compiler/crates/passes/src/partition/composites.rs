//! `FuseOpsByPattern`.

use super::outline::outline;
use crate::Context;
use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Function, Value, Var};
use tirlab_ir::{Map, Module, Name};
use tirlab_pattern::{Graph, Match, Miss, NamedPattern};

/// Replaces each match with a call. It goes from the last binding back, and the first pattern that matches wins.
pub(super) fn outline_matches(
    body: &mut Body,
    types: &Annotations,
    module: &mut Module,
    target: &Name,
    patterns: &[NamedPattern],
    context: &Context,
) -> bool {
    let (graph, uses) = (Graph::new(&body.bindings, types), body.use_counts());
    let values: Vec<Atom> = body
        .bindings
        .iter()
        .map(|binding| Atom::from(&binding.var))
        .collect();
    let mut is_claimed = vec![false; values.len()];
    let mut calls: Map<usize, Value> = Map::default();
    for (root, binding) in body.bindings.iter().enumerate().rev() {
        if is_claimed[root] {
            continue;
        }
        let mut reasons = Vec::new();
        for named in patterns {
            let composite = format!("{target}.{}", named.name());
            let found = graph
                .find(named, &values[root])
                .and_then(|found| stands_alone(found, &body.bindings, &uses));
            match (found, &binding.value) {
                (Ok(mut found), _) => {
                    found.members.sort_unstable();
                    found.members.iter().for_each(|member| is_claimed[*member] = true);
                    let members: Vec<&Binding> = found.members.iter().map(|member| &body.bindings[*member]).collect();
                    let args = found.args().iter().copied().cloned().collect();
                    let (mut function, args) = outline(&members, args, std::slice::from_ref(&binding.var), types);
                    function.attrs.set(Function::COMPOSITE, composite);
                    let callee = Atom::Global(module.add(&format!("{target}_{}", named.name()), function));
                    calls.insert(root, Value::Apply { callee, args });
                    reasons.clear();
                    break;
                }
                (Err(Miss::Near(reason)), _) => reasons.push(format!("not offloaded as `{composite}`: {reason}")),
                (Err(Miss::Unrelated), Value::Call(call)) => {
                    reasons.extend(named.pattern().consumer_of(&call.op).map(|consumer| {
                        format!(
                            "not offloaded as `{composite}`: that needs a matching `{}` as its only consumer",
                            consumer.name
                        )
                    }))
                }
                (Err(Miss::Unrelated), _) => {}
            }
        }
        reasons
            .into_iter()
            .for_each(|reason| context.remark(Some(&binding.var), binding.span, reason));
    }
    let changed = !calls.is_empty();
    let mut positions = 0..;
    body.bindings.retain_mut(|binding| {
        let position = positions.next().unwrap_or_default();
        match calls.remove(&position) {
            Some(call) => binding.value = call,
            None => return !is_claimed[position],
        }
        true
    });
    changed
}

/// A match has one result, so nothing outside it may use its other values. That also rules out cycles and overlaps.
fn stands_alone<'a>(
    found: Match<'a>,
    bindings: &[Binding],
    uses: &Map<Var, usize>,
) -> Result<Match<'a>, Miss> {
    for inner in found.members[1..]
        .iter()
        .map(|member| &bindings[*member].var)
    {
        let mut uses_inside = 0;
        for member in &found.members {
            bindings[*member].value.for_each_atom(&mut |atom| {
                uses_inside += usize::from(atom.as_var() == Some(inner))
            });
        }
        if uses.get(inner) != Some(&uses_inside)
            || found.args().iter().any(|arg| arg.as_var() == Some(inner))
        {
            return Err(Miss::Near(format!(
                "`{}` is also used outside the match",
                inner.name()
            )));
        }
    }
    Ok(found)
}

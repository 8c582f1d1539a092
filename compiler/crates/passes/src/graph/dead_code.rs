use crate::Context;
use tirlab_ir::graph::{Atom, Body, Value, Var};
use tirlab_ir::tir::{Callee, ExprKind};
use tirlab_ir::{Func, Module, Name, Set};
use tirlab_source::Result;

/// Removes bindings that have no use and no effect, then the private functions that nothing calls.
pub(super) fn eliminate_dead_code(module: &Module, context: &Context) -> Result<Module> {
    let mut result = module.clone();
    for (name, function) in module.graph_functions() {
        let uses = function.body.use_counts();
        let mut has_dead = false;
        function.body.walk(&mut |binding| {
            has_dead |= !uses.contains_key(&binding.var) && !has_effect(&binding.value, module)
        });
        if has_dead {
            let mut function = (**function).clone();
            remove_dead_bindings(&mut function.body, module);
            result.set(name.clone(), function);
        }
    }
    remove_uncalled(&mut result, context.entry);
    Ok(result)
}

/// Removes the bindings that have no use and no effect.
pub fn remove_dead_bindings(body: &mut Body, module: &Module) {
    remove_bindings_except(body, &|value| has_effect(value, module));
}

/// Removes the bindings that nothing uses, except those that `must_stay`.
pub(crate) fn remove_bindings_except(body: &mut Body, must_stay: &impl Fn(&Value) -> bool) {
    sweep(body, must_stay, &mut Set::default());
}

fn sweep(body: &mut Body, must_stay: &impl Fn(&Value) -> bool, live: &mut Set<Var>) {
    body.result
        .for_each_leaf(&mut |atom| live.extend(atom.as_var().cloned()));
    body.bindings.reverse();
    body.bindings.retain_mut(|binding| {
        let is_kept = live.contains(&binding.var) || must_stay(&binding.value);
        if is_kept {
            binding
                .value
                .bodies_mut()
                .into_iter()
                .for_each(|inner| sweep(inner, must_stay, live));
            binding.value.operands().for_each(|operand| {
                operand.for_each_leaf(&mut |atom| live.extend(atom.as_var().cloned()))
            });
        }
        is_kept
    });
    body.bindings.reverse();
}

pub(crate) fn has_effect(value: &Value, module: &Module) -> bool {
    match value {
        Value::Atom(_) | Value::GetItem(..) | Value::Closure(_) | Value::Construct { .. } => false,
        Value::CallTir(call) => !call.inplace.is_empty(),
        Value::Call(call) => {
            let is_external = call.args.iter().any(|arg| matches!(arg, Atom::Extern(_)));
            let name = &*call.op.name;
            is_external
                || matches!(name, "assert_op" | "print" | "ref_write")
                || name.contains("kill_")
                || name.contains("call_")
        }
        Value::Apply {
            callee: Atom::Global(name),
            ..
        } => !module
            .get(name)
            .and_then(Func::as_graph)
            .is_some_and(|callee| callee.pure),
        Value::If { .. } | Value::Match { .. } => value
            .bodies()
            .iter()
            .flat_map(|body| &body.bindings)
            .any(|binding| has_effect(&binding.value, module)),
        // A `match_cast` checks, and may define sizes that later types use.
        Value::Apply { .. } | Value::MatchCast(..) => true,
    }
}

/// Removes the private functions that no public one, and not the entry, reaches.
pub fn remove_uncalled(module: &mut Module, entry: Option<&str>) {
    remove_unreachable(module, entry);
}

/// Removes the private functions that no public one, and none of `entries`, reaches.
pub(crate) fn remove_unreachable<'a>(
    module: &mut Module,
    entries: impl IntoIterator<Item = &'a str>,
) {
    let entries: Set<&str> = entries.into_iter().collect();
    let is_root =
        |(name, function): &(&Name, &Func)| !function.is_private() || entries.contains(&***name);
    let mut pending: Vec<Name> = module
        .functions()
        .filter(is_root)
        .map(|(name, _)| name.clone())
        .collect();
    if pending.is_empty() {
        return;
    }
    let mut reached: Set<Name> = Set::default();
    while let Some(name) = pending.pop() {
        if !reached.insert(name.clone()) {
            continue;
        }
        match module.get(&name) {
            Some(Func::Graph(function)) => {
                function.body.walk(&mut |binding| {
                    if let Value::CallTir(call) = &binding.value {
                        pending.push(call.kernel.clone());
                    }
                });
                function.body.for_each_atom(&mut |atom| {
                    if let Atom::Global(callee) = atom {
                        pending.push(callee.clone());
                    }
                });
            }
            Some(Func::Prim(function)) => function.body.walk_exprs(&mut |expr| {
                if let ExprKind::Call {
                    callee: Callee::Global(callee),
                    ..
                } = expr.kind()
                {
                    pending.push(callee.clone());
                }
            }),
            None => {}
        }
    }
    module.retain(|name, _| reached.contains(name));
}

//! Turning groups of a dataflow block's bindings into functions, for `FuseOps` and `MergeCompositeFunctions`.

use tirlab_ir::graph::{Annotations, Atom, Binding, Function, Type, Value, Var};
use tirlab_ir::{Map, Name, Set, tir};

use super::rewrite::{bound_sizes, used_sizes, used_vars};
use crate::partition::outline;

/// Disjoint sets of positions in a block.
pub(super) struct Partition(Vec<usize>);

impl Partition {
    pub(super) fn new(count: usize) -> Partition {
        Partition((0..count).collect())
    }

    /// The position that stands for the group of `member`.
    pub(super) fn leader(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    /// The joined group keeps the leader of `target`.
    pub(super) fn join(&mut self, member: usize, target: usize) {
        let (from, to) = (self.leader(member), self.leader(target));
        self.0[from] = to;
    }

    /// The groups, each as early as its first member, but after the groups that it needs.
    pub(super) fn in_order(mut self, producers: &[Vec<usize>]) -> Vec<Vec<usize>> {
        let leaders: Vec<usize> = (0..producers.len())
            .map(|member| self.leader(member))
            .collect();
        let mut members = vec![Vec::new(); leaders.len()];
        for (member, leader) in leaders.iter().enumerate() {
            members[*leader].push(member);
        }
        let (mut order, mut seen) = (Vec::new(), vec![false; leaders.len()]);
        let mut pending: Vec<(usize, bool)> = leaders
            .iter()
            .rev()
            .map(|leader| (*leader, false))
            .collect();
        while let Some((group, is_ready)) = pending.pop() {
            if is_ready {
                order.push(std::mem::take(&mut members[group]));
            } else if !std::mem::replace(&mut seen[group], true) {
                pending.push((group, true));
                let needed = members[group].iter().flat_map(|member| &producers[*member]);
                pending.extend(needed.rev().map(|producer| (leaders[*producer], false)));
            }
        }
        order
    }
}

/// For each binding, the earlier ones whose results it uses or that bind its sizes.
pub(super) fn producers(block: &[Binding], types: &Annotations) -> Vec<Vec<usize>> {
    let (mut defined, mut matched) = (
        Map::<&Var, usize>::default(),
        Map::<&tir::Var, usize>::default(),
    );
    let mut all = Vec::new();
    for (position, binding) in block.iter().enumerate() {
        let operands = used_vars(&binding.value);
        let mut own: Vec<usize> = operands
            .iter()
            .filter_map(|var| defined.get(var).copied())
            .collect();
        own.extend(
            used_sizes(binding, types)
                .iter()
                .filter_map(|size| matched.get(size).copied()),
        );
        all.push(own);
        defined.insert(&binding.var, position);
        if let Value::MatchCast(_, ty) = &binding.value {
            for size in bound_sizes(ty) {
                matched.entry(size).or_insert(position);
            }
        }
    }
    all
}

/// A group as a function, with what it takes to call it.
pub(super) struct Outlined {
    pub(super) function: Function,
    /// `fused`, and the names of what the members call.
    pub(super) name: String,
    /// Fields of tuples, which the caller takes out so that it need not pass the whole tuple.
    unpacked: Vec<Binding>,
    args: Vec<Atom>,
    outputs: Vec<Binding>,
}

impl Outlined {
    /// `uses` counts the uses in the whole function. `None` if nothing uses the group.
    pub(super) fn new(
        members: &[&Binding],
        lifts_constants: bool,
        uses: &Map<Var, usize>,
        types: &Annotations,
    ) -> Option<Outlined> {
        let mut inside: Map<&Var, usize> = members.iter().map(|member| (&member.var, 0)).collect();
        let mut whole: Set<&Var> = Set::default();
        for member in members {
            for var in used_vars(&member.value) {
                inside.entry(var).and_modify(|count| *count += 1);
                if !matches!(member.value, Value::GetItem(..)) {
                    whole.insert(var);
                }
            }
        }
        let is_output = |member: &Binding| {
            uses.get(&member.var)
                .is_some_and(|count| *count > inside[&member.var])
        };
        let unpacked_tuple = |member: &Binding| match &member.value {
            Value::GetItem(Atom::Var(tuple), _)
                if !inside.contains_key(tuple) && !whole.contains(tuple) =>
            {
                Some(tuple.clone())
            }
            _ => None,
        };
        let (unpacked, kept): (Vec<&Binding>, Vec<&Binding>) = members
            .iter()
            .partition(|member| unpacked_tuple(member).is_some());
        let mut args: Vec<Atom> = Vec::new();
        for member in members {
            let mut operands = Vec::new();
            if let Some(tuple) = unpacked_tuple(member) {
                let fields = unpacked
                    .iter()
                    .filter(|field| unpacked_tuple(field).as_ref() == Some(&tuple));
                operands.extend(fields.map(|field| Atom::from(&field.var)));
            } else {
                member.value.for_each_atom(&mut |atom| match atom {
                    Atom::Var(var) if !inside.contains_key(var) => operands.push(atom.clone()),
                    Atom::Constant(_) if lifts_constants => operands.push(atom.clone()),
                    _ => {}
                });
            }
            for operand in operands {
                if !args.contains(&operand) {
                    args.push(operand);
                }
            }
        }
        let outputs: Vec<Binding> = kept
            .iter()
            .copied()
            .filter(|member| is_output(member))
            .cloned()
            .collect();
        if outputs.is_empty() {
            return None;
        }
        let results: Vec<Var> = outputs.iter().map(|output| output.var.clone()).collect();
        let (function, args) = outline(&kept, args, &results, types);
        let name = members
            .iter()
            .filter_map(|member| callee_name(&member.value));
        Some(Outlined {
            function,
            name: name.fold("fused".to_owned(), |name, part| format!("{name}_{part}")),
            unpacked: unpacked.into_iter().cloned().collect(),
            args,
            outputs,
        })
    }

    /// The bindings that take the group's place, once its function is in the module as `callee`.
    pub(super) fn call(self, callee: Name, types: &mut Annotations) -> Vec<Binding> {
        let call = Value::Apply {
            callee: Atom::Global(callee),
            args: self.args,
        };
        let mut bindings = self.unpacked;
        if let [only] = &self.outputs[..] {
            bindings.push(only.sibling(only.var.clone(), call));
            return bindings;
        }
        let tuple = Var::new("lv");
        types.set(tuple.clone(), self.function.returns.unwrap_or(Type::Any));
        bindings.extend(
            self.outputs
                .first()
                .map(|first| first.sibling(tuple.clone(), call)),
        );
        for (index, output) in self.outputs.iter().enumerate() {
            bindings.push(output.sibling(
                output.var.clone(),
                Value::GetItem(Atom::from(&tuple), index),
            ));
        }
        bindings
    }
}

fn callee_name(value: &Value) -> Option<&str> {
    match value {
        Value::CallTir(call) => Some(&call.kernel),
        Value::Apply {
            callee: Atom::Global(name),
            ..
        } => Some(name.strip_prefix("fused_").unwrap_or(name)),
        _ => None,
    }
}

//! `FuseOps`: moves each group of kernel calls into a `Primitive` function.

use tirlab_ir::graph::{Annotations, Atom, Binding, Body, CallTir, Function, Value, Var};
use tirlab_ir::{Map, Module, Name, Set};
use tirlab_source::{Diagnostic, Result, Span};

use super::chain::Chains;
use super::primitive::outline;
use super::role::{Kind, Role, bind_sizes};
use super::weights::computed_from_constants;
use crate::Context;
use crate::graph::canonicalize_bindings;

/// Scheduling a kernel takes time quadratic in its stages, and longer chains save no more memory traffic.
pub(super) const MAX_STAGES: usize = 24;
/// Each input holds an address register and a prefetch stream. A constant of one element needs neither.
const MAX_INPUTS: usize = 12;

/// Walks each body backwards. A call joins the group of its consumers when they are all in one, so a group
/// has one result, and stands where its last call stood: after everything that any member depends on.
pub(super) fn fuse_ops(module: &Module, context: &Context) -> Result<Module> {
    let roles = module
        .prim_funcs()
        .filter_map(|(name, kernel)| Some((name.clone(), Role::of(kernel)?)))
        .collect();
    let mut grouper = Grouper {
        source: module,
        result: module.clone(),
        roles,
        context,
    };
    for (name, function) in module.graph_functions() {
        if function.is_sealed() {
            continue;
        }
        // An operator such as `batch_norm` leaves a tuple between a result and its consumers.
        let direct = canonicalize_bindings(function, module, context)?;
        let mut fused = direct.unwrap_or_else(|| Function::clone(function));
        let use_counts = fused.body.use_counts();
        if grouper.body(&mut fused.body, &mut fused.types, &use_counts)? {
            grouper.result.set(name.clone(), fused);
        }
    }
    Ok(grouper.result)
}

/// How a member's result reaches the result of its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Path {
    OneToOne,
    Other,
    /// Through an operand of the anchor.
    Operand,
}

#[derive(Default)]
pub(super) struct Group {
    /// Positions in the body, last first.
    pub(super) members: Vec<usize>,
    /// The members of the groups that feed it as a chain, last first.
    pub(super) chained: Vec<Vec<usize>>,
    pub(super) stages: usize,
    inputs: usize,
    has_anchor: bool,
    has_reduce: bool,
    /// How many bindings with effects come after it. A call joins only a group of its own epoch.
    pub(super) epoch: usize,
    /// Why its result is not computed in its consumers' group.
    refusal: Option<&'static str>,
}

/// The uses of a variable by the members of groups.
struct Uses {
    /// `None` if they are in several groups.
    group: Option<usize>,
    count: usize,
    path: Path,
}

/// The groups of one body, as they grow from its end.
#[derive(Default)]
struct Grouping<'a> {
    groups: Vec<Group>,
    uses: Map<&'a Var, Uses>,
    /// What is computed from constants alone.
    weights: Set<&'a Var>,
    epoch: usize,
}

impl<'a> Grouping<'a> {
    /// The group that the call which binds `var` goes into, and its path there. It has `total` uses in all.
    fn group_for(&mut self, var: &Var, total: usize, role: &Role) -> (usize, Path) {
        let refusal = match self.uses.get(var) {
            None => None,
            Some(&Uses {
                group: Some(group),
                count,
                path,
            }) if count == total => {
                // The scheduler computes a weight as it packs it, and so each element once.
                let is_packed = role.kind == Kind::Map && self.weights.contains(var);
                let judged = if is_packed { Path::Other } else { path };
                match admits(&self.groups[group], role, judged, self.epoch) {
                    Ok(()) => return (group, path),
                    Err(reason) => Some(reason),
                }
            }
            Some(_) => Some("is needed in several places"),
        };
        self.groups.push(Group {
            epoch: self.epoch,
            inputs: 1,
            refusal,
            ..Group::default()
        });
        (self.groups.len() - 1, Path::OneToOne)
    }

    /// Adds the call at `position` to a group, of which its result was an input.
    fn add(
        &mut self,
        (index, path): (usize, Path),
        position: usize,
        call: &'a CallTir,
        role: &Role,
    ) {
        let group = &mut self.groups[index];
        group.members.push(position);
        group.stages += role.stages;
        group.inputs = group.inputs.saturating_sub(1);
        group.has_anchor |= role.kind == Kind::Anchor;
        group.has_reduce |= role.kind == Kind::Reduce;
        for (arg, one_to_one) in call.args.iter().zip(&role.one_to_one) {
            let Some(var) = arg.as_var() else {
                let is_number = arg
                    .as_tensor()
                    .map_or(matches!(arg, Atom::Prim(_)), |constant| constant.len() == 1);
                group.inputs += usize::from(!is_number);
                continue;
            };
            let path = path.max(match role.kind {
                Kind::Anchor => Path::Operand,
                Kind::Map | Kind::Transpose if *one_to_one => Path::OneToOne,
                _ => Path::Other,
            });
            let uses = self.uses.entry(var).or_insert(Uses {
                group: Some(index),
                count: 0,
                path,
            });
            if uses.group != Some(index) {
                uses.group = None;
            }
            group.inputs += usize::from(uses.count == 0 || uses.group.is_none());
            uses.count += 1;
            uses.path = uses.path.max(path);
        }
    }
}

struct Grouper<'a> {
    source: &'a Module,
    result: Module,
    roles: Map<Name, Role>,
    context: &'a Context<'a>,
}

impl Grouper<'_> {
    /// Whether it changed anything.
    fn body(
        &mut self,
        body: &mut Body,
        types: &mut Annotations,
        use_counts: &Map<Var, usize>,
    ) -> Result<bool> {
        let mut changed = false;
        for binding in &mut body.bindings {
            // A closure has types of its own, and never runs as generated code.
            if matches!(binding.value, Value::Closure(_)) {
                continue;
            }
            for inner in binding.value.bodies_mut() {
                changed |= self.body(inner, types, use_counts)?;
            }
        }
        let mut groups = self.choose_groups(body, types, use_counts);
        let chains = Chains {
            body,
            roles: &self.roles,
            use_counts,
            cached_bytes: self.context.machine.caches.level2_bytes / 2,
        };
        chains.join(&mut groups);
        self.explain(&groups, body);
        groups.retain(|group| group.members.len() + group.chained.len() > 1);
        let bindings = std::mem::take(&mut body.bindings).into_iter();
        let mut slots: Vec<Option<Binding>> = bindings.map(Some).collect();
        for group in groups.iter().rev() {
            let mut members = Vec::new();
            for part in group.chained.iter().rev().chain([&group.members]) {
                let part = part.iter().rev().filter_map(|at| slots[*at].take());
                members.extend(self.anchor_last(part));
            }
            let call = outline(&members, types, &mut self.result).ok_or_else(|| {
                Diagnostic::bug(
                    Span::NONE,
                    "a group holds something other than kernel calls",
                )
            })?;
            slots[group.members[0]] = Some(call);
        }
        body.bindings = slots.into_iter().flatten().collect();
        Ok(changed || !groups.is_empty())
    }

    fn choose_groups(
        &self,
        body: &Body,
        types: &Annotations,
        use_counts: &Map<Var, usize>,
    ) -> Vec<Group> {
        let mut grouping = Grouping {
            weights: computed_from_constants(body),
            ..Grouping::default()
        };
        for (position, binding) in body.bindings.iter().enumerate().rev() {
            let Some((call, role)) = self.fusible(binding, types) else {
                grouping.epoch += usize::from(may_have_effects(binding));
                continue;
            };
            let total = use_counts.get(&binding.var).copied().unwrap_or(0);
            let place = grouping.group_for(&binding.var, total, role);
            grouping.add(place, position, call, role);
        }
        grouping.groups
    }

    /// Remarks on each group whose result its consumers could not take in.
    fn explain(&self, groups: &[Group], body: &Body) {
        for group in groups {
            if let Some(reason) = group.refusal {
                let Binding { var, span, .. } = &body.bindings[group.members[0]];
                let text = format!("not fused with its consumer: `{}` {reason}", var.name());
                self.context.remark(Some(var), *span, text);
            }
        }
    }

    fn fusible<'b>(
        &self,
        binding: &'b Binding,
        types: &Annotations,
    ) -> Option<(&'b CallTir, &Role)> {
        let Value::CallTir(call) = &binding.value else {
            return None;
        };
        let kernel = self.source.get(&call.kernel)?.as_prim()?;
        let reason = match self.roles.get(&call.kernel) {
            Some(role) if bind_sizes(kernel, call, types).is_some() => return Some((call, role)),
            Some(_) => "has arguments that can only be checked while running",
            None => "is scheduled, or is not one formula for each element",
        };
        let text = format!("not fused: `{}` {reason}", call.kernel);
        self.context.remark(Some(&binding.var), binding.span, text);
        None
    }

    /// Puts the members that do not need the anchor before it, so that the rest can follow it tile by tile.
    fn anchor_last(&self, members: impl Iterator<Item = Binding>) -> Vec<Binding> {
        let (mut early, mut late) = (Vec::new(), Vec::<Binding>::new());
        for member in members {
            let is_anchor = matches!(&member.value, Value::CallTir(call)
                if self.roles.get(&call.kernel).is_some_and(|role| role.kind == Kind::Anchor));
            let is_late = |arg: &Atom| late.iter().any(|other| arg.as_var() == Some(&other.var));
            let waits = member.value.operands().any(is_late);
            if is_anchor || waits {
                late.push(member);
            } else {
                early.push(member);
            }
        }
        early.extend(late);
        early
    }
}

/// Whether a call in `role` may join `group`, or else why not.
fn admits(group: &Group, role: &Role, path: Path, epoch: usize) -> Result<(), &'static str> {
    if group.epoch != epoch {
        return Err("would move past a call that may have effects");
    }
    if group.stages + role.stages > MAX_STAGES || group.inputs + role.inputs > MAX_INPUTS + 1 {
        return Err("would make the group too large");
    }
    match role.kind {
        Kind::Transpose => Ok(()),
        _ if path == Path::Operand => Err("would be computed again for each use of an element"),
        Kind::Map => Ok(()),
        _ if group.has_anchor => {
            Err("is a reduction, and the group has a contraction or a window already")
        }
        Kind::Reduce => Ok(()),
        Kind::Anchor if group.has_reduce => {
            Err("is a contraction or a window, and the group has a reduction already")
        }
        Kind::Anchor if path != Path::OneToOne => Err("is not read element by element"),
        Kind::Anchor => Ok(()),
    }
}

fn may_have_effects(binding: &Binding) -> bool {
    match &binding.value {
        Value::CallTir(call) => !call.inplace.is_empty(),
        Value::Atom(_) | Value::GetItem(..) | Value::MatchCast(..) => false,
        Value::Call(call) if matches!(call.op.as_relax(), Some("reshape" | "memory.view")) => false,
        _ => !binding.dataflow,
    }
}

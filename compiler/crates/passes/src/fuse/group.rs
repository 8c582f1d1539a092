//! `FuseOps`: moves each group of kernel calls into a `Primitive` function.

use super::chain::Chains;
use super::role::{Kind, Role, bind_sizes};
use crate::Context;
use tirlab_ir::graph::{
    Annotations, Atom, Binding, Body, CallTir, Dims, Function, Param, Type, Value, Var,
};
use tirlab_ir::tir::{self, Mutator, Substitution};
use tirlab_ir::{Map, Module, Name};
use tirlab_source::Result;

/// Scheduling a kernel takes time quadratic in its stages, and longer chains save no more memory traffic.
pub(super) const MAX_STAGES: usize = 24;
/// Each input holds an address register and a prefetch stream.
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
        let mut fused = Function::clone(function);
        if grouper.body(
            &mut fused.body,
            &mut fused.types,
            &function.body.use_counts(),
        ) {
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
    /// How many bindings with effects come after it.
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
    ) -> bool {
        let mut changed = false;
        for binding in &mut body.bindings {
            if let Value::If {
                then, otherwise, ..
            } = &mut binding.value
            {
                changed |=
                    self.body(then, types, use_counts) | self.body(otherwise, types, use_counts);
            }
        }
        let mut groups = self.choose_groups(body, types, use_counts);
        Chains {
            body,
            roles: &self.roles,
            use_counts,
        }
        .join(&mut groups);
        for (group, reason) in groups
            .iter()
            .filter_map(|group| Some((group, group.refusal?)))
        {
            let Binding { var, span, .. } = &body.bindings[group.members[0]];
            self.context.remark(
                Some(var),
                *span,
                format!("not fused with its consumer: `{}` {reason}", var.name()),
            );
        }
        let mut slots: Vec<Option<Binding>> = std::mem::take(&mut body.bindings)
            .into_iter()
            .map(Some)
            .collect();
        for group in groups
            .iter()
            .rev()
            .filter(|group| group.members.len() + group.chained.len() > 1)
        {
            let mut members = Vec::new();
            for part in group.chained.iter().rev().chain([&group.members]) {
                members.extend(
                    self.anchor_last(
                        part.iter()
                            .rev()
                            .filter_map(|at| slots[*at].take())
                            .collect(),
                    ),
                );
            }
            slots[group.members[0]] = self.outline(&members, types);
            changed = true;
        }
        body.bindings = slots.into_iter().flatten().collect();
        changed
    }

    fn choose_groups(
        &self,
        body: &Body,
        types: &Annotations,
        use_counts: &Map<Var, usize>,
    ) -> Vec<Group> {
        let (mut groups, mut uses, mut epoch) =
            (Vec::<Group>::new(), Map::<&Var, Uses>::default(), 0);
        for (position, binding) in body.bindings.iter().enumerate().rev() {
            let Some((call, role)) = self.fusible(binding, types) else {
                epoch += usize::from(may_have_effects(binding));
                continue;
            };
            let total = use_counts.get(&binding.var).copied().unwrap_or(0);
            let verdict = uses.get(&binding.var).map(|used| {
                match used.group.filter(|_| used.count == total) {
                    Some(group) => {
                        admits(&groups[group], role, used.path, epoch).map(|()| (group, used.path))
                    }
                    None => Err("is needed in several places"),
                }
            });
            let (index, path) = verdict.and_then(Result::ok).unwrap_or_else(|| {
                groups.push(Group {
                    epoch,
                    inputs: 1,
                    refusal: verdict.and_then(Result::err),
                    ..Group::default()
                });
                (groups.len() - 1, Path::OneToOne)
            });
            let group = &mut groups[index];
            group.members.push(position);
            group.stages += role.stages;
            group.inputs = group.inputs.saturating_sub(1);
            group.has_anchor |= role.kind == Kind::Anchor;
            group.has_reduce |= role.kind == Kind::Reduce;
            for (arg, one_to_one) in call.args.iter().zip(&role.one_to_one) {
                let path = path.max(match role.kind {
                    Kind::Anchor => Path::Operand,
                    Kind::Map | Kind::Transpose if *one_to_one => Path::OneToOne,
                    _ => Path::Other,
                });
                let known = arg.as_var().and_then(|var| uses.get(var));
                group.inputs += usize::from(known.is_none_or(|used| used.group != Some(index)));
                if let Some(var) = arg.as_var() {
                    let used = uses.entry(var).or_insert(Uses {
                        group: Some(index),
                        count: 0,
                        path,
                    });
                    used.group = used.group.filter(|other| *other == index);
                    used.count += 1;
                    used.path = used.path.max(path);
                }
            }
        }
        groups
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
        let role = self
            .roles
            .get(&call.kernel)
            .filter(|_| bind_sizes(kernel, call, types).is_some());
        if role.is_none() {
            let text = format!(
                "not fused: `{}` is scheduled, or is not one formula for each element",
                call.kernel
            );
            self.context.remark(Some(&binding.var), binding.span, text);
        }
        Some((call, role?))
    }

    /// Puts the members that do not need the anchor before it, so that the rest can follow it tile by tile.
    fn anchor_last(&self, members: Vec<Binding>) -> Vec<Binding> {
        let (mut early, mut late) = (Vec::new(), Vec::<Binding>::new());
        for member in members {
            let role = if let Value::CallTir(call) = &member.value {
                self.roles.get(&call.kernel)
            } else {
                None
            };
            let mut operands = member.value.operands().filter_map(Atom::as_var);
            let waits = operands.any(|var| late.iter().any(|other| other.var == *var));
            drop(operands);
            if waits || role.is_some_and(|role| role.kind == Kind::Anchor) {
                &mut late
            } else {
                &mut early
            }
            .push(member);
        }
        early.into_iter().chain(late).collect()
    }

    /// Adds a function that holds `members`, and gives the binding that calls it.
    fn outline(&mut self, members: &[Binding], types: &mut Annotations) -> Option<Binding> {
        let last = members.last()?;
        let calls = || {
            members.iter().filter_map(|member| match &member.value {
                Value::CallTir(call) => Some((member, call)),
                _ => None,
            })
        };
        let mut inputs: Vec<(Atom, Type)> = Vec::new();
        for arg in calls().flat_map(|(_, call)| &call.args) {
            let is_inside = members
                .iter()
                .any(|member| arg.as_var() == Some(&member.var));
            if !is_inside && inputs.iter().all(|(input, _)| input != arg) {
                inputs.push((arg.clone(), types.of(arg)?));
            }
        }

        let mut symbols: Vec<tir::Var> = Vec::new();
        for ty in inputs
            .iter()
            .map(|(_, ty)| ty)
            .chain(calls().map(|(_, call)| &call.result))
        {
            ty.extents()
                .for_each(|extent| extent.collect_vars(&mut symbols));
        }
        let stands_alone = |var: &tir::Var| {
            inputs
                .iter()
                .flat_map(|(_, ty)| ty.extents())
                .any(|extent| extent.as_var() == Some(var))
        };
        let unbound: Vec<tir::Expr> = symbols
            .iter()
            .filter(|var| !stands_alone(var))
            .map(tir::Var::expr)
            .collect();
        if !unbound.is_empty() {
            inputs.insert(
                0,
                (
                    Atom::Shape(unbound.clone()),
                    Type::Shape(Dims::Known(unbound)),
                ),
            );
        }
        let mut renewed: Substitution = symbols
            .iter()
            .map(|var| (var, var.fresh(var.name().clone()).expr()))
            .collect();
        let mut renew = |ty: &Type| ty.map_exprs(&mut |extent| renewed.expr(extent));

        let (mut params, mut inner) = (Vec::new(), Vec::<(Atom, Var)>::new());
        for (atom, ty) in &inputs {
            let var = Var::new(
                atom.as_var()
                    .map_or_else(|| format!("p{}", params.len()).into(), |v| v.name().clone()),
            );
            params.push(Param {
                var: var.clone(),
                declared: Some(renew(ty)),
                span: last.span,
            });
            inner.push((atom.clone(), var));
        }
        let span = members
            .iter()
            .fold(last.span, |span, member| span.join(member.span));
        let mut function = Function::new(
            params,
            Body {
                bindings: Vec::new(),
                result: Atom::UNIT,
            },
            span,
        );
        let mut name = String::from("group");
        for (member, call) in calls() {
            let inside = |arg: &Atom| {
                inner
                    .iter()
                    .find(|(outer, _)| outer == arg)
                    .map(|(_, var)| Atom::from(var))
            };
            let args = call.args.iter().map(inside).collect::<Option<_>>()?;
            let (var, ty) = (Var::new(member.var.name().clone()), renew(&call.result));
            function.types.set(var.clone(), ty.clone());
            function.returns = Some(ty.clone());
            function.body.result = Atom::from(&var);
            let call = CallTir::new(call.kernel.clone(), args, ty);
            if name.len() < 48 {
                name = format!(
                    "{name}_{}",
                    call.kernel.trim_end_matches(|c: char| c.is_ascii_digit())
                );
            }
            function
                .body
                .bindings
                .push(Binding::new(var.clone(), call, member.span));
            inner.push((Atom::from(&member.var), var));
        }
        function.private = true;
        function.attrs.set(Function::PRIMITIVE, true);
        members[..members.len() - 1]
            .iter()
            .for_each(|member| types.erase(&member.var));
        let callee = Atom::Global(self.result.add(&name, function));
        let args = inputs.into_iter().map(|(atom, _)| atom).collect();
        Some(last.sibling(last.var.clone(), Value::Apply { callee, args }))
    }
}

/// Whether a call in `role` may join `group`, or else why not.
fn admits(group: &Group, role: &Role, path: Path, epoch: usize) -> Result<(), &'static str> {
    if group.epoch != epoch {
        return Err("would move past a call that may have effects");
    }
    if group.stages + role.stages > MAX_STAGES
        || group.inputs + role.one_to_one.len() > MAX_INPUTS + 1
    {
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
        value => !binding.dataflow && value.as_op("reshape").is_none(),
    }
}

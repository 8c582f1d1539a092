//! `FuseTIR`: turns each `Primitive` function into one kernel.

use super::PRIMITIVE;
use super::role::{Role, bind_sizes};
use crate::ir::graph::{Annotations, Atom, CallTir, Function, Type, Value, Var};
use crate::ir::tir::{self, Block, Buffer, Callee, ExprKind, Fingerprint, Mutator, Param, PrimFunc, Stmt, StmtKind};
use crate::ir::{Map, Module, Name, Set};
use crate::passes::Context;
use crate::source::Result;

/// The stages of a group's kernels are laid end to end, joined by buffers that scheduling then shrinks or removes.
/// Groups that compute the same thing share one kernel. A group of any other form stays a function.
pub(super) fn fuse_tir(module: &Module, context: &Context) -> Result<Module> {
    let mut result = module.clone();
    let (mut merged, mut known) = (Map::<&Name, Merged>::default(), Map::<Fingerprint, Name>::default());
    let mut is_fusible = Map::<Name, bool>::default();
    let mut replaced = Set::<Name>::default();
    let escaping = referenced(module, false);
    for (name, group) in module.graph_functions() {
        let is_internal = group.private && !escaping.contains(name) && context.entry != Some(name);
        if !group.attrs.flag(PRIMITIVE) || !is_internal {
            continue;
        }
        let Some((kernel, scalars)) = merge(group, module, &mut is_fusible) else { continue };
        let shared = known.entry(Fingerprint::of(&kernel)).or_insert_with(|| name.clone()).clone();
        result.set(name.clone(), kernel);
        merged.insert(name, Merged { group, kernel: shared, scalars });
        replaced.insert(name.clone());
    }
    if merged.is_empty() {
        return Ok(result);
    }
    for (name, function) in module.graph_functions().filter(|(name, _)| !merged.contains_key(name)) {
        let (mut caller, mut changed) = (Function::clone(function), false);
        caller.body.walk_mut(&mut |binding| {
            let Value::Apply { callee: Atom::Global(callee), args } = &binding.value else { return };
            let Some(target) = merged.get(callee) else { return };
            match target.call(args, &binding.var, &function.types) {
                Some(call) => (binding.value, changed) = (call.into(), true),
                None => _ = replaced.remove(callee),
            }
        });
        if changed {
            result.set(name.clone(), caller);
        }
    }
    if merged.keys().any(|name| !replaced.contains(*name)) {
        // Some call does not state its shapes, so its group must stay a function.
        return Ok(module.clone());
    }
    replaced.extend(is_fusible.into_keys());
    drop_if_unused(&mut result, &replaced, context);
    Ok(result)
}

/// Removes those of `candidates` that are private and that nothing mentions any more.
pub(crate) fn drop_if_unused(module: &mut Module, candidates: &Set<Name>, context: &Context) {
    let used = referenced(module, true);
    module.retain(|name, function| {
        !candidates.contains(name) || used.contains(name) || !function.is_private() || context.entry == Some(name)
    });
}

struct Merged<'a> {
    group: &'a Function,
    kernel: Name,
    /// The sizes that no buffer's shape binds, which the kernel takes as numbers.
    scalars: Vec<tir::Var>,
}

impl Merged<'_> {
    fn call(&self, args: &[Atom], result: &Var, types: &Annotations) -> Option<CallTir> {
        let (mut tensors, mut sizes) = (Vec::new(), tir::Substitution::default());
        for (param, arg) in self.group.params.iter().zip(args) {
            let (declared, given) = (self.group.param_type(param)?, types.of(arg)?);
            if declared.extents().count() != given.extents().count() {
                return None;
            }
            for (declared, given) in declared.extents().zip(given.extents()) {
                declared.as_var().into_iter().for_each(|var| sizes.set_var(var, given.clone()));
            }
            tensors.extend(declared.as_tensor().map(|_| arg.clone()));
        }
        for var in &self.scalars {
            tensors.push(Atom::Prim(sizes.get(var)?.clone()));
        }
        let ty = types.get(result).filter(|ty| ty.as_tensor().is_some_and(|tensor| tensor.dims.known().is_some()))?;
        Some(CallTir::new(self.kernel.clone(), tensors, ty.clone()))
    }
}

fn merge(group: &Function, module: &Module, is_fusible: &mut Map<Name, bool>) -> Option<(PrimFunc, Vec<tir::Var>)> {
    let (mut buffers, mut params) = (Map::<&Var, Buffer>::default(), Vec::new());
    for param in &group.params {
        match group.param_type(param)? {
            Type::Shape(_) => {}
            ty => {
                let buffer = buffer_for(param.var.name(), ty)?;
                buffers.insert(&param.var, buffer.clone());
                params.push(Param::Buffer(buffer));
            }
        }
    }
    let (mut allocs, mut nests, mut names) = (Vec::new(), Vec::new(), Set::<Name>::default());
    let mut output = None;
    for binding in &group.body.bindings {
        let Value::CallTir(call) = &binding.value else { return None };
        let kernel = module.get(&call.kernel)?.as_prim()?;
        if !*is_fusible.entry(call.kernel.clone()).or_insert_with(|| Role::of(kernel).is_some()) {
            return None;
        }
        let written = buffer_for(&kernel.buffers().last()?.name, &call.result)?;
        let (mut copy, sizes) = (tir::Substitution::renewing(), bind_sizes(kernel, call, &group.types)?);
        for var in kernel.symbols() {
            copy.set_var(&var, sizes.get(&var)?.clone());
        }
        let given: Vec<&Buffer> = call.args.iter().map(|arg| buffers.get(arg.as_var()?)).collect::<Option<_>>()?;
        for (declared, given) in kernel.buffers().zip(given.into_iter().chain([&written])) {
            copy.set_buffer(declared, given.clone());
        }
        let body = copy.stmt(&kernel.body);
        let root = body.as_block()?;
        allocs.extend(output.replace(written.clone()).into_iter().chain(root.allocs.iter().cloned()));
        // A kernel of tirlab's own may serve many calls, and has the span of the first.
        let span = if kernel.private && kernel.body.span() == kernel.span { binding.span } else { body.span() };
        nests.push(root.body.rewrite(|stmt| {
            let mut kind = stmt.kind().clone();
            if let StmtKind::Block(block) = &mut kind {
                block.name = unique(&block.name, &mut names);
                (block.reads, block.writes) = (None, None);
            }
            Some(Stmt::new(kind, if stmt.span() == body.span() { span } else { stmt.span() }))
        }));
        buffers.insert(&binding.var, written);
    }
    let output = output.filter(|output| group.body.result.as_var().and_then(|var| buffers.get(var)) == Some(output))?;

    let mut scalars = Vec::new();
    let outer = || params.iter().filter_map(Param::as_buffer).chain([&output]);
    outer().chain(&allocs).flat_map(|buffer| &buffer.shape).for_each(|extent| extent.collect_vars(&mut scalars));
    scalars.retain(|var| outer().flat_map(|buffer| &buffer.shape).all(|extent| extent.as_var() != Some(var)));
    params.extend(scalars.iter().cloned().map(Param::Scalar));
    params.push(Param::Buffer(output));

    let mut root = Block::new("root", Vec::new(), Stmt::seq(nests));
    root.allocs = allocs;
    let mut kernel = PrimFunc::new(params, Stmt::new(StmtKind::Block(root), group.span), group.span);
    kernel.private = true;
    kernel.attrs.set("tirx.noalias", true);
    Some((kernel, scalars))
}

fn buffer_for(name: &Name, ty: &Type) -> Option<Buffer> {
    let tensor = ty.as_tensor()?;
    Some(Buffer::new(name.clone(), tensor.dtype, tensor.dims.known()?.to_vec()))
}

/// A schedule finds blocks by name.
fn unique(name: &Name, taken: &mut Set<Name>) -> Name {
    let mut candidate = name.clone();
    for suffix in 1.. {
        if taken.insert(candidate.clone()) {
            break;
        }
        candidate = format!("{name}_{suffix}").into();
    }
    candidate
}

/// The functions that the module mentions, leaving out direct calls from graphs unless `with_calls`.
fn referenced(module: &Module, with_calls: bool) -> Set<Name> {
    let mut counts = Map::<Name, isize>::default();
    let mut count = |name: &Name, step: isize| *counts.entry(name.clone()).or_default() += step;
    for (_, function) in module.graph_functions() {
        function.body.for_each_atom(&mut |atom| {
            if let Atom::Global(name) = atom {
                count(name, 1);
            }
        });
        function.body.walk(&mut |binding| match &binding.value {
            Value::CallTir(call) => count(&call.kernel, 1),
            Value::Apply { callee: Atom::Global(name), .. } if !with_calls => count(name, -1),
            _ => {}
        });
    }
    for (_, kernel) in module.prim_funcs() {
        kernel.body.walk_exprs(&mut |expr| {
            if let ExprKind::Call { callee: Callee::Global(name), .. } = expr.kind() {
                count(name, 1);
            }
        });
    }
    counts.into_iter().filter(|(_, count)| *count > 0).map(|(name, _)| name).collect()
}

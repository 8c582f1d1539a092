//! `FuseTIR`: turns each `Primitive` function into one kernel.

use super::role::{Role, bind_sizes};
use crate::Context;
use crate::graph::remove_uncalled;
use tirlab_ir::graph::{Annotations, Atom, CallTir, Function, Type, Value, Var};
use tirlab_ir::tir::{self, Block, Buffer, Fingerprint, Mutator, Param, PrimFunc, Stmt, StmtKind};
use tirlab_ir::{Map, Module, Name, Set};
use tirlab_source::Result;

/// The stages of a group's kernels are laid end to end, joined by buffers that scheduling then shrinks or removes.
/// Groups that compute the same thing share one kernel. A group of any other form stays a function.
pub(super) fn fuse_tir(module: &Module, context: &Context) -> Result<Module> {
    let mut result = module.clone();
    let (mut merged, mut known) = (
        Map::<&Name, Merged>::default(),
        Map::<Fingerprint, Name>::default(),
    );
    let mut is_fusible = Map::<Name, bool>::default();
    for (name, group) in module
        .graph_functions()
        .filter(|(_, group)| group.attrs.flag(Function::PRIMITIVE))
    {
        let Some((kernel, scalars)) = merge(group, module, &mut is_fusible) else {
            continue;
        };
        let hint = name.replacen("group", "fused", 1);
        let shared = known
            .entry(Fingerprint::of(&kernel))
            .or_insert_with(|| result.add(&hint, kernel));
        merged.insert(
            name,
            Merged {
                group,
                kernel: shared.clone(),
                scalars,
            },
        );
    }
    if merged.is_empty() {
        return Ok(result);
    }
    for (name, function) in module
        .graph_functions()
        .filter(|(name, _)| !merged.contains_key(name))
    {
        let (mut caller, mut changed) = (Function::clone(function), false);
        caller.body.walk_mut(&mut |binding| {
            let Value::Apply {
                callee: Atom::Global(callee),
                args,
            } = &binding.value
            else {
                return;
            };
            if let Some(call) = merged
                .get(callee)
                .and_then(|target| target.call(args, &binding.var, &function.types))
            {
                (binding.value, changed) = (call.into(), true);
            }
        });
        if changed {
            result.set(name.clone(), caller);
        }
    }
    remove_uncalled(&mut result, context.entry);
    Ok(result)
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
                declared
                    .as_var()
                    .into_iter()
                    .for_each(|var| sizes.set_var(var, given.clone()));
            }
            tensors.extend(declared.as_tensor().map(|_| arg.clone()));
        }
        for var in &self.scalars {
            tensors.push(Atom::Prim(sizes.get(var)?.clone()));
        }
        let ty = types.get(result).filter(|ty| {
            ty.as_tensor()
                .is_some_and(|tensor| tensor.dims.known().is_some())
        })?;
        Some(CallTir::new(self.kernel.clone(), tensors, ty.clone()))
    }
}

fn merge(
    group: &Function,
    module: &Module,
    is_fusible: &mut Map<Name, bool>,
) -> Option<(PrimFunc, Vec<tir::Var>)> {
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
        let Value::CallTir(call) = &binding.value else {
            return None;
        };
        let kernel = module.get(&call.kernel)?.as_prim()?;
        if !*is_fusible
            .entry(call.kernel.clone())
            .or_insert_with(|| Role::of(kernel).is_some())
        {
            return None;
        }
        let written = buffer_for(&kernel.buffers().last()?.name, &call.result)?;
        let (mut copy, sizes) = (
            tir::Substitution::renewing(),
            bind_sizes(kernel, call, &group.types)?,
        );
        for var in kernel.symbols() {
            copy.set_var(&var, sizes.get(&var)?.clone());
        }
        let given: Vec<&Buffer> = call
            .args
            .iter()
            .map(|arg| buffers.get(arg.as_var()?))
            .collect::<Option<_>>()?;
        for (declared, given) in kernel.buffers().zip(given.into_iter().chain([&written])) {
            copy.set_buffer(declared, given.clone());
        }
        let body = copy.stmt(&kernel.body);
        let root = body.as_block()?;
        allocs.extend(
            output
                .replace(written.clone())
                .into_iter()
                .chain(root.allocs.iter().cloned()),
        );
        // A kernel of tirlab's own may serve many calls, and has the span of the first.
        let is_generated = !body.any(&mut |stmt| stmt.span() != kernel.span);
        nests.push(root.body.rewrite(|stmt| {
            let mut kind = stmt.kind().clone();
            if let StmtKind::Block(block) = &mut kind {
                block.name = unique(&block.name, &mut names);
                (block.reads, block.writes) = (None, None);
            }
            if let StmtKind::Store { value, .. } = &mut kind
                && is_generated
                && value.span() == kernel.span
            {
                *value = value.clone().at(binding.span);
            }
            Some(Stmt::new(
                kind,
                if is_generated {
                    binding.span
                } else {
                    stmt.span()
                },
            ))
        }));
        buffers.insert(&binding.var, written);
    }
    let output = output.filter(|output| {
        group.body.result.as_var().and_then(|var| buffers.get(var)) == Some(output)
    })?;

    let mut scalars = Vec::new();
    let outer = || params.iter().filter_map(Param::as_buffer).chain([&output]);
    outer()
        .chain(&allocs)
        .flat_map(|buffer| &buffer.shape)
        .for_each(|extent| extent.collect_vars(&mut scalars));
    scalars.retain(|var| {
        outer()
            .flat_map(|buffer| &buffer.shape)
            .all(|extent| extent.as_var() != Some(var))
    });
    params.extend(scalars.iter().cloned().map(Param::Scalar));
    params.push(Param::Buffer(output));

    let mut root = Block::new("root", Vec::new(), Stmt::seq(nests));
    root.allocs = allocs;
    let mut kernel = PrimFunc::new(
        params,
        Stmt::new(StmtKind::Block(root), group.span),
        group.span,
    );
    kernel.private = true;
    kernel.attrs.set(PrimFunc::NO_ALIAS, true);
    Some((kernel, scalars))
}

fn buffer_for(name: &Name, ty: &Type) -> Option<Buffer> {
    let tensor = ty.as_tensor()?;
    Some(Buffer::new(
        name.clone(),
        tensor.dtype,
        tensor.dims.known()?.to_vec(),
    ))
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

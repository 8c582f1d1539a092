//! `FuseTIR`: turns each `Primitive` function into one kernel.

use tirlab_ir::graph::{Annotations, Atom, Binding, CallTir, Function, Type, Value, Var};
use tirlab_ir::tir::{self, Block, Buffer, Fingerprint, Mutator, Param, PrimFunc, Stmt, StmtKind};
use tirlab_ir::{Map, Module, Name, Set};
use tirlab_source::{Result, Span};

use super::role::{Role, bind_sizes};
use crate::Context;
use crate::graph::remove_uncalled;

/// The stages of a group's kernels are laid end to end, joined by buffers that scheduling then shrinks or removes.
/// Groups that compute the same thing share one kernel. A group of any other form stays a function.
pub(super) fn fuse_tir(module: &Module, context: &Context) -> Result<Module> {
    let mut result = module.clone();
    let mut merged = Map::<&Name, Merged>::default();
    let mut known = Map::<Fingerprint, Name>::default();
    let mut is_fusible = Map::<Name, bool>::default();
    for (name, group) in module.graph_functions() {
        if group.attrs.flag(Function::PRIMITIVE)
            && let Some((kernel, scalars)) = merge(group, module, &mut is_fusible)
        {
            let hint = name.replacen("group", "fused", 1);
            let shared = known.entry(Fingerprint::of(&kernel));
            let kernel = shared.or_insert_with(|| result.add(&hint, kernel)).clone();
            let target = Merged {
                group,
                kernel,
                scalars,
            };
            merged.insert(name, target);
        }
    }
    if merged.is_empty() {
        return Ok(result);
    }
    for (name, function) in module.graph_functions() {
        if !merged.contains_key(name)
            && let Some(caller) = calling_kernels(function, &merged)
        {
            result.set(name.clone(), caller);
        }
    }
    remove_uncalled(&mut result, context.entry);
    Ok(result)
}

/// The function with each call of a `merged` group made to its kernel, if it has such a call.
fn calling_kernels(function: &Function, merged: &Map<&Name, Merged>) -> Option<Function> {
    let (mut caller, mut changed) = (function.clone(), false);
    caller.body.walk_mut(&mut |binding| {
        if let Value::Apply {
            callee: Atom::Global(callee),
            args,
        } = &binding.value
            && let Some(target) = merged.get(callee)
            && let Some(call) = target.call(args, &binding.var, &function.types)
        {
            binding.value = call.into();
            changed = true;
        }
    });
    changed.then_some(caller)
}

/// A group, and the kernel that was made of it.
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
                if let Some(var) = declared.as_var() {
                    sizes.set_var(var, given.clone());
                }
            }
            if declared.as_tensor().is_some() {
                tensors.push(arg.clone());
            }
        }
        for var in &self.scalars {
            tensors.push(Atom::Prim(sizes.get(var)?.clone()));
        }
        let tensor = types.get(result)?.as_tensor()?;
        let ty = Type::tensor(tensor.dims.known()?.to_vec(), tensor.dtype);
        Some(CallTir::new(self.kernel.clone(), tensors, ty))
    }
}

/// The kernel of a group, and the sizes that it takes as numbers. `is_fusible` remembers the verdict on each kernel.
fn merge(
    group: &Function,
    module: &Module,
    is_fusible: &mut Map<Name, bool>,
) -> Option<(PrimFunc, Vec<tir::Var>)> {
    let mut merger = Merger::default();
    for param in &group.params {
        let ty = group.param_type(param)?;
        if !matches!(ty, Type::Shape(_)) {
            let buffer = buffer_for(param.var.name(), ty)?;
            merger.buffers.insert(&param.var, buffer.clone());
            merger.inputs.push(buffer);
        }
    }
    for binding in &group.body.bindings {
        let Value::CallTir(call) = &binding.value else {
            return None;
        };
        let kernel = module.get(&call.kernel)?.as_prim()?;
        let verdict = is_fusible.entry(call.kernel.clone());
        if !*verdict.or_insert_with(|| Role::of(kernel).is_some()) {
            return None;
        }
        merger.append(binding, call, kernel, &group.types)?;
    }
    let result = merger.buffers.get(group.body.result.as_var()?)?.clone();
    if merger.output.as_ref() != Some(&result) {
        return None;
    }
    Some(merger.finish(result, group.span))
}

/// A kernel that is being put together.
#[derive(Default)]
struct Merger<'a> {
    buffers: Map<&'a Var, Buffer>,
    inputs: Vec<Buffer>,
    allocs: Vec<Buffer>,
    /// What the last call so far writes.
    output: Option<Buffer>,
    nests: Vec<Stmt>,
    block_names: Set<Name>,
    /// The symbols in the numbers that calls pass.
    passed: Vec<tir::Var>,
}

impl<'a> Merger<'a> {
    /// Adds a copy of the stages of `kernel`, as `call` runs them.
    fn append(
        &mut self,
        binding: &'a Binding,
        call: &CallTir,
        kernel: &PrimFunc,
        types: &Annotations,
    ) -> Option<()> {
        let written = buffer_for(&kernel.buffers().last()?.name, &call.result)?;
        let sizes = bind_sizes(kernel, call, types)?;
        let mut copy = tir::Substitution::renewing();
        for var in kernel.symbols() {
            copy.set_var(&var, sizes.get(&var)?.clone());
        }
        for (param, arg) in kernel.params.iter().zip(&call.args) {
            match param {
                Param::Buffer(declared) => {
                    copy.set_buffer(declared, self.buffers.get(arg.as_var()?)?.clone());
                }
                Param::Scalar(var) => {
                    let size = sizes.get(var)?;
                    size.collect_vars(&mut self.passed);
                    copy.set_var(var, size.clone());
                }
            }
        }
        copy.set_buffer(kernel.buffers().last()?, written.clone());
        let body = copy.stmt(&kernel.body);
        let root = body.as_block()?;
        self.allocs.extend(self.output.replace(written.clone()));
        self.allocs.extend(root.allocs.iter().cloned());
        // A kernel of tirlab's own may serve many calls, and has the span of the first.
        let is_generated = !body.any(&mut |stmt| stmt.span() != kernel.span);
        self.nests.push(root.body.rewrite(|stmt| {
            let mut kind = stmt.kind().clone();
            if let StmtKind::Block(block) = &mut kind {
                block.name = unique(&block.name, &mut self.block_names);
                (block.reads, block.writes) = (None, None);
            }
            if let StmtKind::Store { value, .. } = &mut kind
                && is_generated
                && value.span() == kernel.span
            {
                *value = value.clone().at(binding.span);
            }
            let span = if is_generated {
                binding.span
            } else {
                stmt.span()
            };
            Some(Stmt::new(kind, span))
        }));
        self.buffers.insert(&binding.var, written);
        Some(())
    }

    fn finish(self, output: Buffer, span: Span) -> (PrimFunc, Vec<tir::Var>) {
        let buffers = self.inputs.iter().chain([&output]);
        let extents: Vec<&tir::Expr> = buffers.flat_map(|buffer| &buffer.shape).collect();
        let inner_extents = self.allocs.iter().flat_map(|buffer| &buffer.shape);
        let mut scalars = self.passed;
        for extent in extents.iter().copied().chain(inner_extents) {
            extent.collect_vars(&mut scalars);
        }
        scalars.retain(|var| extents.iter().all(|extent| extent.as_var() != Some(var)));

        let mut params: Vec<Param> = self.inputs.into_iter().map(Param::Buffer).collect();
        params.extend(scalars.iter().cloned().map(Param::Scalar));
        params.push(Param::Buffer(output));
        let mut root = Block::new("root", Vec::new(), Stmt::seq(self.nests));
        root.allocs = self.allocs;
        let mut kernel = PrimFunc::new(params, Stmt::new(StmtKind::Block(root), span), span);
        kernel.private = true;
        kernel.attrs.set(PrimFunc::NO_ALIAS, true);
        (kernel, scalars)
    }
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

//! `FuseTIR`: lays the kernels of each `Primitive` function end to end in one kernel.

use tirlab_ir::graph::{Annotations, Atom, Binding, CallTir, Function, Type, Value, Var};
use tirlab_ir::tir::{
    self, Block, Buffer, Expr, Mutator, Param, PrimFunc, Stmt, StmtKind, Substitution,
};
use tirlab_ir::{Func, Map, Module, Name, Set};
use tirlab_source::Result;

use super::rewrite::rewrite_bindings;
use super::{signatures, tidy};
use crate::Context;
use crate::graph::remove_uncalled;

pub(super) fn fuse_tir(module: &Module, context: &Context) -> Result<Module> {
    let module = signatures::expand_tuple_arguments(module, context)?;
    let module = signatures::remove_unused_parameters(&module, context)?;
    let mut result = module.clone();
    let mut fused: Map<&Name, Fused> = Map::default();
    for (name, group) in module.graph_functions() {
        if !group.attrs.flag(Function::PRIMITIVE) {
            continue;
        }
        let is_only_called = signatures::calls_of(&module, name).is_some_and(|calls| {
            let is_known = |ty: &Type| {
                ty.as_tensor()
                    .is_some_and(|tensor| tensor.dims.known().is_some())
            };
            calls
                .iter()
                .all(|(result, _)| result.leaves().into_iter().all(is_known))
        });
        match merge(group, &module) {
            Some((kernel, how)) if is_only_called && Some(&**name) != context.entry => {
                result.set(name.clone(), kernel);
                fused.insert(name, how);
            }
            _ => {
                let text = format!(
                    "`{name}` stays a function: it must only call kernels, on tensors whose shapes are known to fit them"
                );
                context.remark(None, group.span, text);
            }
        }
    }
    for (name, function) in module
        .graph_functions()
        .filter(|(name, _)| !fused.contains_key(name))
    {
        let rewritten = rewrite_bindings(function, |binding, rewriter| {
            let Value::Apply {
                callee: Atom::Global(callee),
                args,
            } = &binding.value
            else {
                return Ok(None);
            };
            Ok(fused.get(callee).map(|how| {
                how.call(callee, args, binding, &rewriter.builder.types)
                    .into()
            }))
        })?;
        if let Some(rewritten) = rewritten {
            result.set(name.clone(), rewritten);
        }
    }
    let mut result = tidy::without_dead_bindings(&result)?;
    remove_uncalled(&mut result, context.entry);
    Ok(result)
}

/// What a parameter of the fused kernel is given.
#[derive(Clone, Copy)]
enum Source {
    Argument(usize),
    /// One extent of an argument that is a shape.
    Extent(usize, usize),
}

/// How to call a fused kernel.
struct Fused {
    sources: Vec<Source>,
    inplace: Vec<Option<usize>>,
}

impl Fused {
    fn call(
        &self,
        kernel: &Name,
        args: &[Atom],
        binding: &Binding,
        types: &Annotations,
    ) -> CallTir {
        let operand = |source: &Source| match *source {
            Source::Argument(position) => args.get(position).cloned(),
            Source::Extent(position, axis) => {
                let shape = types.of(args.get(position)?)?;
                shape.extents().nth(axis).cloned().map(Atom::Prim)
            }
        };
        CallTir {
            kernel: kernel.clone(),
            args: self.sources.iter().filter_map(operand).collect(),
            result: types.get(&binding.var).cloned().unwrap_or(Type::Any),
            inplace: self.inplace.clone(),
        }
    }
}

/// The fused kernel as it grows.
#[derive(Default)]
struct Merger {
    /// One for a tensor, and one for each field of a tuple.
    buffers: Map<Var, Vec<Buffer>>,
    scalars: Map<Var, Expr>,
    allocations: Vec<Buffer>,
    nests: Vec<Stmt>,
    block_names: Set<Name>,
}

fn merge(group: &Function, module: &Module) -> Option<(PrimFunc, Fused)> {
    let mut merger = Merger::default();
    let (mut params, sources) = merger.parameters(group)?;
    for binding in &group.body.bindings {
        let buffers = match &binding.value {
            Value::CallTir(call) => {
                merger.append(module.get(&call.kernel).and_then(Func::as_prim)?, call)?
            }
            Value::GetItem(tuple, index) => vec![merger.buffers_of(tuple)?.get(*index)?.clone()],
            Value::Atom(atom) => merger.buffers_of(atom)?,
            _ => return None,
        };
        merger.buffers.insert(binding.var.clone(), buffers);
    }
    let mut inplace = Vec::new();
    for output in merger.buffers_of(&group.body.result)? {
        let position = params
            .iter()
            .position(|param| param.as_buffer() == Some(&output));
        match position {
            Some(position) if position >= sources.len() => return None,
            Some(_) => {}
            None => params.push(Param::Buffer(output.clone())),
        }
        merger.allocations.retain(|buffer| *buffer != output);
        inplace.push(position);
    }
    if inplace.iter().all(Option::is_none) {
        inplace.clear();
    }
    let mut root = Block::new("root", Vec::new(), Stmt::seq(merger.nests));
    root.allocs = merger.allocations;
    let mut kernel = PrimFunc::new(
        params,
        Stmt::new(StmtKind::Block(root), group.span),
        group.span,
    );
    kernel.private = true;
    kernel.attrs.set(PrimFunc::NO_ALIAS, true);
    Some((kernel, Fused { sources, inplace }))
}

impl Merger {
    fn parameters(&mut self, group: &Function) -> Option<(Vec<Param>, Vec<Source>)> {
        let (mut params, mut sources) = (Vec::new(), Vec::new());
        for (position, param) in group.params.iter().enumerate() {
            match group.param_type(param)? {
                Type::Shape(dims) => {
                    for (axis, extent) in dims.known()?.iter().enumerate() {
                        params.push(Param::Scalar(extent.as_var()?.clone()));
                        sources.push(Source::Extent(position, axis));
                    }
                    continue;
                }
                Type::Prim(dtype) => {
                    let scalar = tir::Var::new(param.var.name().clone(), *dtype);
                    self.scalars.insert(param.var.clone(), scalar.expr());
                    params.push(Param::Scalar(scalar));
                }
                ty => {
                    let buffer = buffer_for(param.var.name(), ty)?;
                    self.buffers.insert(param.var.clone(), vec![buffer.clone()]);
                    params.push(Param::Buffer(buffer));
                }
            }
            sources.push(Source::Argument(position));
        }
        Some((params, sources))
    }

    fn buffers_of(&self, atom: &Atom) -> Option<Vec<Buffer>> {
        match atom {
            Atom::Var(var) => self.buffers.get(var).cloned(),
            Atom::Tuple(fields) => fields.iter().map(|field| self.tensor(field)).collect(),
            _ => None,
        }
    }

    fn tensor(&self, atom: &Atom) -> Option<Buffer> {
        let [only] = <[Buffer; 1]>::try_from(self.buffers_of(atom)?).ok()?;
        Some(only)
    }

    /// Adds the body of one call, and gives its results.
    fn append(&mut self, kernel: &PrimFunc, call: &CallTir) -> Option<Vec<Buffer>> {
        let mut copy = Substitution::renewing();
        let mut passed: Vec<(&Buffer, Buffer)> = Vec::new();
        let (inputs, outputs) = kernel.params.split_at_checked(call.args.len())?;
        for (param, arg) in inputs.iter().zip(&call.args) {
            match (param, arg) {
                (Param::Buffer(buffer), _) => passed.push((buffer, self.tensor(arg)?)),
                (Param::Scalar(var), Atom::Prim(value)) => copy.set_var(var, value.clone()),
                (Param::Scalar(var), _) => {
                    copy.set_var(var, self.scalars.get(arg.as_var()?)?.clone())
                }
            }
        }
        let (mut outputs, mut results) = (outputs.iter(), Vec::new());
        for (position, ty) in call.result.leaves().into_iter().enumerate() {
            if let Some(overwritten) = call.inplace.get(position).copied().flatten() {
                results.push(self.tensor(call.args.get(overwritten)?)?);
                continue;
            }
            let declared = outputs.next()?.as_buffer()?;
            let result = buffer_for(&format!("{}_intermediate", declared.name), ty)?;
            passed.push((declared, result.clone()));
            results.push(result);
        }
        if outputs.next().is_some() {
            return None;
        }
        pass_buffers(&passed, &mut copy)?;
        let body = copy.stmt(&kernel.body);
        let (allocations, body) = match body.as_block() {
            Some(root) if root.iters.is_empty() && root.matches.is_empty() => {
                (&root.allocs[..], &root.body)
            }
            _ => (&[][..], &body),
        };
        if body.any(&mut |stmt| matches!(stmt.kind(), StmtKind::Return(_))) {
            return None;
        }
        self.allocations.extend_from_slice(allocations);
        self.allocations.extend(
            passed
                .drain(..)
                .filter(|(declared, _)| !is_input(inputs, declared))
                .map(|(_, given)| given),
        );
        let renamed = body.rewrite(|stmt| {
            let mut block = stmt.as_block()?.clone();
            block.name = unique(&block.name, &mut self.block_names);
            Some(stmt.with_kind(StmtKind::Block(block)))
        });
        self.nests.push(renamed);
        Some(results)
    }
}

fn is_input(inputs: &[Param], buffer: &Buffer) -> bool {
    inputs.iter().any(|param| param.as_buffer() == Some(buffer))
}

/// Puts the given buffers and their sizes in the place of the declared ones. `None` unless the shapes provably
/// agree, since the fused kernel no longer checks them.
fn pass_buffers(passed: &[(&Buffer, Buffer)], copy: &mut Substitution) -> Option<()> {
    for (declared, given) in passed {
        if declared.rank() != given.rank()
            || declared.dtype != given.dtype
            || !declared.strides.is_empty()
        {
            return None;
        }
        for (extent, size) in declared.shape.iter().zip(&given.shape) {
            if let Some(var) = extent.as_var().filter(|var| copy.get(var).is_none()) {
                copy.set_var(var, size.clone());
            }
        }
        if let Some(offset) = &declared.elem_offset
            && !offset.is_int(0)
        {
            copy.set_var(offset.as_var()?, Expr::i32(0));
        }
        copy.set_buffer(declared, given.clone());
    }
    for (declared, given) in passed {
        for (extent, size) in declared.shape.iter().zip(&given.shape) {
            if !tirlab_arith::equal(&copy.expr(extent).cast(size.dtype()), size) {
                return None;
            }
        }
    }
    Some(())
}

fn buffer_for(name: &str, ty: &Type) -> Option<Buffer> {
    let tensor = ty.as_tensor()?;
    Some(Buffer::new(
        name,
        tensor.dtype,
        tensor.dims.known()?.to_vec(),
    ))
}

fn unique(name: &Name, taken: &mut Set<Name>) -> Name {
    let (mut candidate, mut suffix) = (name.clone(), 0);
    while !taken.insert(candidate.clone()) {
        suffix += 1;
        candidate = format!("{name}{suffix}").into();
    }
    candidate
}

//! The steps from a pure graph towards plain calls: dataflow blocks, purity, reshapes and explicit outputs.

use std::sync::Arc;

use tirlab_arith::Analyzer;
use tirlab_ir::graph::{Atom, Call, CallTir, Function, Op, Value};
use tirlab_ir::tir::{Buffer, Expr, IterKind, PrimFunc, StmtKind};
use tirlab_ir::{Attrs, DType, Func, Module, Set};
use tirlab_source::Result;

use super::rewrite::{block_locals, for_each_body, is_pure, rewrite_bindings};
use super::tidy::canonicalize_bindings;
use crate::Context;
use crate::arguments::Arguments;
use crate::graph::FORCE_PURE;
use crate::pass::map_functions;

pub(super) fn to_non_dataflow(
    function: &Function,
    _: &Module,
    _: &Context,
) -> Result<Option<Function>> {
    let (mut result, mut changed) = (function.clone(), false);
    result
        .body
        .walk_mut(&mut |binding| changed |= std::mem::take(&mut binding.dataflow));
    Ok(if changed { Some(result) } else { None })
}

/// A run of pure bindings becomes a block if it is long enough or touches one.
pub(super) fn convert_to_dataflow(
    module: &Module,
    arguments: &Arguments,
    context: &Context,
) -> Result<Module> {
    let least = usize::try_from(arguments.integer("min_size")?).unwrap_or(0);
    let result = map_functions(module, |function| {
        let (mut result, mut changed) = (function.clone(), false);
        let fits = |value: &Value| {
            !matches!(value, Value::If { .. }) && is_pure(value, &function.types, module)
        };
        for_each_body(&mut result.body, &mut |body| {
            for run in body.bindings.split_mut(|binding| !fits(&binding.value)) {
                if run.len() >= least || run.iter().any(|binding| binding.dataflow) {
                    run.iter_mut().for_each(|binding| {
                        changed |= !std::mem::replace(&mut binding.dataflow, true)
                    });
                }
            }
        });
        Ok(if changed { Some(result) } else { None })
    })?;
    canonicalize_bindings(&result, context)
}

pub(super) fn remove_purity_checking(
    function: &Function,
    _: &Module,
    _: &Context,
) -> Result<Option<Function>> {
    fn force(function: &mut Function) -> bool {
        let is_checked = function.pure && !function.attrs.flag(FORCE_PURE);
        if is_checked {
            function.attrs.set(FORCE_PURE, true);
        }
        is_checked
    }
    let mut result = function.clone();
    let mut changed = force(&mut result);
    result
        .body
        .walk_mut(&mut |binding| match &mut binding.value {
            Value::Closure(closure) => changed |= force(Arc::make_mut(closure)),
            Value::Call(call) => {
                call.op = match call.op.as_relax() {
                    Some("call_pure_packed" | "call_inplace_packed") => Op::relax("call_packed"),
                    Some("invoke_pure_closure") => Op::relax("invoke_closure"),
                    _ => return,
                };
                call.attrs.remove("inplace_indices");
                changed = true;
            }
            _ => {}
        });
    Ok(if changed { Some(result) } else { None })
}

/// The output of a block stays a copy, since it must not share memory with an input.
pub(super) fn rewrite_reshapes(
    function: &Function,
    module: &Module,
    _: &Context,
) -> Result<Option<Function>> {
    let mut locals = Set::default();
    for_each_body(&mut function.body.clone(), &mut |body| {
        locals.extend(block_locals(body))
    });
    rewrite_bindings(function, |binding, _| {
        Ok(match &binding.value {
            Value::CallTir(call) if locals.contains(&binding.var) => {
                as_reshape(call, module).map(Value::Call)
            }
            _ => None,
        })
    })
}

fn as_reshape(call: &CallTir, module: &Module) -> Option<Call> {
    let kernel = module.get(&call.kernel).and_then(Func::as_prim)?;
    if !call.inplace.is_empty() || kernel.params.len() != call.args.len() + 1 {
        return None;
    }
    let source = reshaped_buffer(kernel)?;
    let position = kernel
        .params
        .iter()
        .position(|param| param.as_buffer() == Some(source))?;
    let shape = Atom::Shape(call.result.as_tensor()?.dims.known()?.to_vec());
    Some(Call::relax(
        "reshape",
        vec![call.args.get(position)?.clone(), shape],
        Attrs::new(),
    ))
}

/// The parameter that the kernel copies to its last one, if every element keeps its place in memory.
fn reshaped_buffer(kernel: &PrimFunc) -> Option<&Buffer> {
    let mut analyzer = Analyzer::new();
    kernel
        .symbols()
        .iter()
        .for_each(|size| analyzer.assume_nonnegative(size));
    let (mut stmt, mut iterations) = (&kernel.body, Expr::i64(1));
    loop {
        match stmt.kind() {
            StmtKind::For(found) => {
                iterations = iterations * found.extent.clone().cast(DType::I64);
                stmt = &found.body;
            }
            StmtKind::Block(block)
                if block.predicate.is_none()
                    && block
                        .iters
                        .iter()
                        .all(|iter| iter.kind == IterKind::Spatial) =>
            {
                block
                    .iters
                    .iter()
                    .for_each(|iter| analyzer.bind_range(&iter.var, &iter.domain));
                stmt = &block.body;
            }
            _ => break,
        }
    }
    let (target, stored, value) = stmt.as_store()?;
    let (source, loaded) = value.as_load()?;
    let size = |buffer: &Buffer| {
        Expr::product(
            buffer
                .shape
                .iter()
                .map(|extent| extent.clone().cast(DType::I64)),
        )
        .cast(DType::I64)
    };
    let offset = |buffer: &Buffer, indices: &[Expr]| {
        let steps = indices.iter().zip(&buffer.shape);
        let offset = steps.fold(Expr::i64(0), |offset, (index, extent)| {
            offset * extent + index
        });
        analyzer.simplify(&offset)
    };
    // An offset within the buffer is its own remainder, which may be easier to recognise.
    let (from, to) = (offset(source, loaded), offset(target, stored));
    let keeps_places = analyzer.can_prove_equal(&from, &to)
        || analyzer.can_prove_equal(&from, &(&to % size(source)));
    let is_reshape = kernel.params.last()?.as_buffer() == Some(target)
        && source.is_dense()
        && target.is_dense()
        && source.dtype == target.dtype
        && analyzer.can_prove_equal(&size(source), &size(target))
        && analyzer.can_prove_equal(&iterations, &size(target))
        && keeps_places;
    if is_reshape { Some(source) } else { None }
}

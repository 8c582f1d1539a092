//! The kernel that TVM's `LegalizeOps` makes of a reshape. tirlab's own pass leaves a view, which copies nothing.

use tirlab_ir::graph::{CallTir, Dims, TensorType, Type};
use tirlab_ir::tir::{
    Block, BlockIter, Buffer, Expr, IterKind, Mutator, Param, PrimFunc, Range, Stmt, StmtKind,
    Substitution, Var,
};
use tirlab_ir::{DType, Map, Module, Name};
use tirlab_source::{Result, Span};

use super::rewrite::{bound_sizes, rewrite_bindings};

pub(super) fn legalize_reshapes(module: &Module) -> Result<Module> {
    let mut result = module.clone();
    let mut kernels: Map<[Type; 2], Name> = Map::default();
    for (name, function) in module.graph_functions() {
        let rewritten = rewrite_bindings(function, |binding, rewriter| {
            let reshape = binding.value.as_op("reshape");
            let Some(operand) = reshape.and_then(|call| call.args.first()) else {
                return Ok(None);
            };
            let to = rewriter.builder.type_of(&(&binding.var).into());
            let types = [rewriter.builder.type_of(operand), to.clone()];
            if !kernels.contains_key(&types) {
                let Some(kernel) = copying_kernel(&types, binding.span) else {
                    return Ok(None);
                };
                kernels.insert(types.clone(), result.add("reshape", kernel));
            }
            let call = CallTir::new(kernels[&types].clone(), vec![operand.clone()], to);
            Ok(Some(call.into()))
        })?;
        if let Some(rewritten) = rewritten {
            result.set(name.clone(), rewritten);
        }
    }
    Ok(result)
}

/// `None` unless the two tensors are sure to have as many elements, and their shapes tell a kernel each size.
fn copying_kernel(types: &[Type; 2], span: Span) -> Option<PrimFunc> {
    let mut sizes = Substitution::default();
    for size in types.iter().flat_map(bound_sizes) {
        sizes.set_var(size, size.fresh(size.name().clone()).expr());
    }
    let mut used = types.iter().flat_map(Type::symbols);
    if used.any(|size| sizes.get(&size).is_none()) {
        return None;
    }
    let mut buffer = |name: &str, ty: &Type| match ty.as_tensor()? {
        TensorType {
            dims: Dims::Known(extents),
            dtype,
        } if dtype.is_number() && !extents.iter().any(|extent| extent.is_int(0)) => {
            let shape = extents.iter().map(|extent| sizes.expr(extent)).collect();
            Some(Buffer::new(name, *dtype, shape))
        }
        _ => None,
    };
    let (from, to) = (buffer("x", &types[0])?, buffer("T_reshape", &types[1])?);
    let count = |buffer: &Buffer| Expr::product(buffer.shape.iter().cloned());
    if !tirlab_arith::equal(&count(&from), &count(&to)) {
        return None;
    }
    let root = Block::new("root", Vec::new(), copying_nest(&from, &to, span));
    let params = vec![Param::Buffer(from), Param::Buffer(to)];
    let mut kernel = PrimFunc::new(params, Stmt::new(StmtKind::Block(root), span), span);
    kernel.attrs.set(PrimFunc::NO_ALIAS, true);
    kernel.private = true;
    Some(kernel)
}

fn copying_nest(from: &Buffer, to: &Buffer, span: Span) -> Stmt {
    let (mut loops, mut iters, mut position) = (Vec::new(), Vec::new(), Expr::i64(0));
    for (axis, extent) in to.shape.iter().enumerate() {
        let counter = Var::new(format!("ax{axis}"), DType::I64);
        let var = Var::new(format!("v_ax{axis}"), DType::I64);
        position = position * extent + var.expr();
        iters.push(BlockIter {
            var,
            kind: IterKind::Spatial,
            domain: Range::up_to(extent.clone()),
            value: counter.expr(),
        });
        loops.push((counter, extent.clone()));
    }
    let mut source = Vec::new();
    for extent in from.shape.iter().rev() {
        source.insert(0, &position % extent);
        position = position / extent;
    }
    let point = iters.iter().map(|iter| iter.var.expr()).collect();
    let store = Stmt::store(to, point, from.at(source), span);
    let block = Stmt::new(StmtKind::Block(Block::new("T_reshape", iters, store)), span);
    let around = |body, (var, extent)| Stmt::serial(var, extent, body, span);
    loops.into_iter().rev().fold(block, around)
}

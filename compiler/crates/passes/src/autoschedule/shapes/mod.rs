//! `NormalizeShapes`: gives each kernel the shapes that are simplest to schedule. Its callers pass reshaped views.
//!
//! - The filters of a grouped convolution are [split](axes) into the group and the place in it.
//! - Leading axes of symbolic size, such as a batch and a sequence, are [joined](axes) into the rows of a product.
//! - A size such as `(h + 1) // 2` or `batch * sequence` gets [a symbol](symbols) of its own.

mod axes;
mod symbols;

use tirlab_ir::graph::{Atom, Binding, Call, CallTir, Type, Value};
use tirlab_ir::tir::{Expr, Mutator, Param, PrimFunc, Substitution, Var};
use tirlab_ir::{Attrs, DType, Map, Module, Name};
use tirlab_source::Result;

use crate::Context;
use crate::fuse::{bind_sizes, is_left_as_written, stages};
use crate::graph::remove_uncalled;
use crate::layout::{Rewriter, rewrite_bindings};

pub(super) fn normalize_shapes(module: &Module, context: &Context) -> Result<Module> {
    let normal_forms: Map<&Name, NormalForm> = module
        .prim_funcs()
        .filter_map(|(name, kernel)| Some((name, NormalForm::of(kernel)?)))
        .collect();
    if normal_forms.is_empty() {
        return Ok(module.clone());
    }
    let applies = |value: &Value| matches!(value, Value::CallTir(call) if normal_forms.contains_key(&call.kernel));
    let mut result = rewrite_bindings(module, applies, |rewriter, binding: &Binding| {
        let Value::CallTir(call) = &binding.value else {
            return Ok(None);
        };
        match normal_forms.get(&call.kernel) {
            Some(form) => form.call(call, rewriter),
            None => Ok(None),
        }
    })?;
    remove_uncalled(&mut result, context.entry);
    Ok(result)
}

/// A kernel with simpler shapes, and what its callers need to know.
struct NormalForm<'a> {
    original: &'a PrimFunc,
    kernel: PrimFunc,
    /// The new shape of each buffer parameter, in the original's symbols.
    shapes: Vec<Vec<Expr>>,
    /// The original's symbols that it takes as numbers, after its inputs.
    scalars: Vec<Var>,
}

impl<'a> NormalForm<'a> {
    /// `None` if the kernel is in that form already, or is not stages that fill its last parameter.
    fn of(original: &'a PrimFunc) -> Option<NormalForm<'a>> {
        let is_empty = |extent: &Expr| extent.is_int(0);
        let is_computed = |extent: &Expr| extent.size() > 1;
        let extents = || original.buffers().flat_map(|buffer| &buffer.shape);
        original.params.last()?.as_buffer()?;
        // A reshape would read a literal zero as "the same extent".
        if extents().any(is_empty) || is_left_as_written(original) {
            return None;
        }
        let stages = stages(original)?;
        let regrouped = axes::regrouped(original, &stages);
        if regrouped.is_none() && !extents().any(is_computed) {
            return None;
        }
        let reshaped = regrouped.as_ref().unwrap_or(original);
        let (mut kernel, renamed) = symbols::with_named_sizes(reshaped);
        if regrouped.is_none() && !renamed {
            return None;
        }
        kernel.private = true;
        kernel.attrs.remove("global_symbol");
        let scalars = kernel.params.iter().filter_map(|param| match param {
            Param::Scalar(var) => Some(var.clone()),
            Param::Buffer(_) => None,
        });
        Some(NormalForm {
            original,
            shapes: reshaped
                .buffers()
                .map(|buffer| buffer.shape.clone())
                .collect(),
            scalars: scalars.collect(),
            kernel: symbols::renewed(&kernel),
        })
    }

    /// What takes the place of `call`, unless that has to check its shapes while running.
    fn call(&self, call: &CallTir, rewriter: &mut Rewriter) -> Result<Option<Value>> {
        let sizes = bind_sizes(self.original, call, &rewriter.builder.types);
        let (Some(mut sizes), Some(result)) = (sizes, call.result.as_tensor()) else {
            return Ok(None);
        };
        let scalars = self
            .scalars
            .iter()
            .map(|var| sizes.get(var).cloned().map(Atom::Prim));
        let Some(scalars) = scalars.collect::<Option<Vec<Atom>>>() else {
            return Ok(None);
        };
        let mut shapes = self
            .original
            .buffers()
            .zip(&self.shapes)
            .map(|(buffer, shape)| (buffer.shape != *shape).then(|| at_call(shape, &mut sizes)));
        let tensors = call.args.iter().filter(|arg| !matches!(arg, Atom::Prim(_)));
        let mut args = Vec::new();
        for (arg, shape) in tensors.zip(&mut shapes) {
            args.push(match shape {
                Some(shape) => reshaped(rewriter, arg, shape)?,
                None => arg.clone(),
            });
        }
        args.extend(scalars);
        let name = rewriter.add_kernel(&call.kernel, self.kernel.clone());
        let Some(shape) = shapes.next().flatten() else {
            return Ok(Some(CallTir::new(name, args, call.result.clone()).into()));
        };
        let computed = CallTir::new(name, args, Type::tensor(shape, result.dtype));
        let computed = rewriter.builder.emit(computed)?;
        let wanted = Atom::Shape(call.result.extents().cloned().collect());
        Ok(Some(
            Call::relax("reshape", vec![computed, wanted], Attrs::new()).into(),
        ))
    }
}

/// A kernel's shape in its caller's symbols.
fn at_call(shape: &[Expr], sizes: &mut Substitution) -> Vec<Expr> {
    let extents = shape
        .iter()
        .map(|extent| sizes.expr(extent).cast(DType::I64));
    extents
        .map(|extent| tirlab_arith::simplify(&extent))
        .collect()
}

/// A constant stays one, so that it can still be packed.
fn reshaped(rewriter: &mut Rewriter, arg: &Atom, shape: Vec<Expr>) -> Result<Atom> {
    let literal = shape
        .iter()
        .map(|extent| usize::try_from(extent.as_int()?).ok());
    match (arg.as_tensor(), literal.collect()) {
        (Some(constant), Some(literal)) => constant.reshaped(literal).map(Atom::from),
        _ => rewriter.builder.reshape(arg, shape),
    }
}

use crate::Context;
use tirlab_ir::graph::{
    Annotations, Atom, Binding, Body, Call, CallTir, Function, Type, Value, Var,
};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attrs, Module};
use tirlab_source::{Result, bail};

/// Rewrites `y = call_tir(f, (x,))` to `y = alloc_tensor(…)` and `f(x, y)`.
///
/// The kernels now write to their arguments, so the bindings leave their dataflow blocks.
pub(super) fn make_outputs_explicit(
    function: &Function,
    _: &Module,
    _: &Context,
) -> Result<Option<Function>> {
    let mut has_calls = false;
    function
        .body
        .walk(&mut |binding| has_calls |= matches!(binding.value, Value::CallTir(_)));
    if !has_calls {
        return Ok(None);
    }
    let mut result = function.clone();
    rewrite(&mut result.body, &mut result.types)?;
    if result.pure {
        result.attrs.set("relax.force_pure", true);
    }
    Ok(Some(result))
}

fn rewrite(body: &mut Body, types: &mut Annotations) -> Result<()> {
    for mut binding in std::mem::take(&mut body.bindings) {
        binding.dataflow = false;
        binding
            .value
            .bodies_mut()
            .into_iter()
            .try_for_each(|inner| rewrite(inner, types))?;
        match &binding.value {
            Value::CallTir(call) => expand(&binding, call, types, &mut body.bindings)?,
            _ => body.bindings.push(binding),
        }
    }
    Ok(())
}

fn expand(
    binding: &Binding,
    call: &CallTir,
    types: &mut Annotations,
    out: &mut Vec<Binding>,
) -> Result<()> {
    let is_tuple = matches!(call.result, Type::Tuple(_));
    let (mut args, mut results) = (call.args.clone(), Vec::new());
    for (position, ty) in call.result.leaves().into_iter().enumerate() {
        if let Some(overwritten) = call
            .inplace
            .get(position)
            .and_then(|index| call.args.get((*index)?))
        {
            results.push(overwritten.clone());
            continue;
        }
        let Some((dtype, extents)) = ty
            .as_tensor()
            .and_then(|tensor| Some((tensor.dtype, tensor.dims.known()?)))
        else {
            bail!(
                binding.span,
                "the result of `call_tir` needs a known shape, got {ty}"
            );
        };
        let var = if is_tuple {
            Var::new(format!("{}_{position}", binding.var.name()))
        } else {
            binding.var.clone()
        };
        let operands = vec![
            Atom::Shape(extents.to_vec()),
            Atom::DType(dtype),
            Atom::Prim(Expr::i64(0)),
            Atom::Str("global".into()),
        ];
        types.set(var.clone(), ty.clone());
        out.push(binding.sibling(
            var.clone(),
            Call::relax("builtin.alloc_tensor", operands, Attrs::new()),
        ));
        args.push(Atom::from(&var));
        results.push(var.into());
    }
    let nothing = Var::new("_");
    types.set(nothing.clone(), Type::UNIT);
    out.push(binding.sibling(
        nothing,
        Value::Apply {
            callee: Atom::Global(call.kernel.clone()),
            args,
        },
    ));
    let result = if is_tuple {
        Atom::Tuple(results)
    } else {
        results.swap_remove(0)
    };
    if result.as_var() != Some(&binding.var) {
        out.push(binding.sibling(binding.var.clone(), Value::Atom(result)));
    }
    Ok(())
}

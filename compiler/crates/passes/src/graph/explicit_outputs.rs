use tirlab_ir::Attrs;
use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Call, Function, Type, Value, Var};
use tirlab_ir::tir::Expr;
use tirlab_source::{Result, bail};

/// The attribute that lets a pure function hold calls with effects.
pub(crate) const FORCE_PURE: &str = "relax.force_pure";

/// What the variable of a call is bound to afterwards.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outputs {
    /// The allocation itself.
    Direct,
    /// An alias of the allocation, as in TVM, which treats `call_dps_packed` in the same way.
    Aliased,
}

/// Rewrites `y = call_tir(f, (x,))` to `y = alloc_tensor(…)` and `f(x, y)`.
///
/// The kernels now write to their arguments, so the bindings leave their dataflow blocks.
pub(crate) fn with_explicit_outputs(
    function: &Function,
    outputs: Outputs,
) -> Result<Option<Function>> {
    let mut has_calls = false;
    function
        .body
        .walk(&mut |binding| has_calls |= Destinations::of(&binding.value, outputs).is_some());
    if !has_calls {
        return Ok(None);
    }
    let mut result = function.clone();
    rewrite(&mut result.body, &mut result.types, outputs)?;
    if result.pure {
        result.attrs.set(FORCE_PURE, true);
    }
    Ok(Some(result))
}

/// A call whose callee is passed its results.
struct Destinations<'a> {
    callee: Atom,
    args: &'a [Atom],
    inplace: &'a [Option<usize>],
}

impl Destinations<'_> {
    fn of(value: &Value, outputs: Outputs) -> Option<Destinations<'_>> {
        if let Value::CallTir(call) = value {
            let callee = Atom::Global(call.kernel.clone());
            return Some(Destinations {
                callee,
                args: &call.args,
                inplace: &call.inplace,
            });
        }
        match &value.as_op("call_dps_packed")?.args[..] {
            [callee, Atom::Tuple(args)] if outputs == Outputs::Aliased => Some(Destinations {
                callee: callee.clone(),
                args,
                inplace: &[],
            }),
            _ => None,
        }
    }
}

fn rewrite(body: &mut Body, types: &mut Annotations, outputs: Outputs) -> Result<()> {
    for mut binding in std::mem::take(&mut body.bindings) {
        binding.dataflow = false;
        for inner in binding.value.bodies_mut() {
            rewrite(inner, types, outputs)?;
        }
        match Destinations::of(&binding.value, outputs) {
            Some(call) => body
                .bindings
                .extend(expand(&binding, call, types, outputs)?),
            None => body.bindings.push(binding),
        }
    }
    Ok(())
}

fn expand(
    binding: &Binding,
    call: Destinations,
    types: &mut Annotations,
    outputs: Outputs,
) -> Result<Vec<Binding>> {
    let result = match &binding.value {
        Value::CallTir(call) => call.result.clone(),
        _ => types.get(&binding.var).cloned().unwrap_or(Type::Any),
    };
    let is_tuple = matches!(result, Type::Tuple(_));
    let (mut args, mut results, mut out) = (call.args.to_vec(), Vec::new(), Vec::new());
    for (position, ty) in result.leaves().into_iter().enumerate() {
        if let Some(overwritten) = call
            .inplace
            .get(position)
            .and_then(|index| call.args.get((*index)?))
        {
            results.push(overwritten.clone());
            continue;
        }
        let var = match outputs {
            Outputs::Aliased => Var::new("alloc"),
            Outputs::Direct if is_tuple => Var::new(format!("{}_{position}", binding.var.name())),
            Outputs::Direct => binding.var.clone(),
        };
        let Some(allocation) = allocation(ty) else {
            bail!(
                binding.span,
                "the result of `call_tir` needs a known shape, got {ty}"
            );
        };
        types.set(var.clone(), ty.clone());
        out.push(binding.sibling(var.clone(), allocation));
        args.push(Atom::from(&var));
        results.push(var.into());
    }
    let (value, ty) = match call.callee {
        callee @ Atom::Global(_) => (Value::Apply { callee, args }, Type::UNIT),
        external => {
            args.insert(0, external);
            (
                Call::relax("call_packed", args, Attrs::new()).into(),
                Type::Any,
            )
        }
    };
    let nothing = Var::new("_");
    types.set(nothing.clone(), ty);
    out.push(binding.sibling(nothing, value));
    let result = if is_tuple {
        Atom::Tuple(results)
    } else {
        results.swap_remove(0)
    };
    if result.as_var() != Some(&binding.var) {
        out.push(binding.sibling(binding.var.clone(), Value::Atom(result)));
    }
    Ok(out)
}

fn allocation(ty: &Type) -> Option<Call> {
    let tensor = ty.as_tensor()?;
    let operands = vec![
        Atom::Shape(tensor.dims.known()?.to_vec()),
        Atom::DType(tensor.dtype),
        Atom::Prim(Expr::i64(0)),
        Atom::Str("global".into()),
    ];
    Some(Call::relax("builtin.alloc_tensor", operands, Attrs::new()))
}

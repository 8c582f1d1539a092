use super::canonicalize::replace_vars;
use super::remove_uncalled;
use crate::Context;
use tirlab_interp::{self as interp, Limits};
use tirlab_ir::graph::{Annotations, Atom, Body, Call, CallTir, TensorType, Type, Value, Var};
use tirlab_ir::{Map, Module, Tensor};
use tirlab_ops::Builder;
use tirlab_source::{Result, Span};

/// The interpreter is slow, so a larger result is left to the generated code, where it can also fuse.
const FOLDED_ELEMENTS: usize = 4_096;
const FOLDING_LIMITS: Limits = Limits {
    memory_bytes: 1 << 24,
    steps: 100_000,
};

/// What is run while compiling.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Folding {
    /// Those that are then unused are removed.
    Kernels,
    /// As in TVM: also operators that have not been legalized, and no kernel is removed.
    OperatorsToo,
}

/// Replaces a small `call_tir` of constants with its result, and a reshaped constant with a view of it.
///
/// A kernel that traps is left alone, so that it traps when it runs. Run after `LegalizeOps`.
pub(crate) fn fold_constants(
    module: &Module,
    folding: Folding,
    context: &Context,
) -> Result<Module> {
    let mut result = module.clone();
    let mut changed = false;
    for (name, function) in module
        .graph_functions()
        .filter(|(_, function)| may_fold(&function.body))
    {
        let mut function = (**function).clone();
        let mut folder = Folder {
            module,
            folding,
            types: &function.types,
            folded: Map::default(),
        };
        folder.body(&mut function.body);
        if !folder.folded.is_empty() {
            result.set(name.clone(), function);
            changed = true;
        }
    }
    if changed && folding == Folding::Kernels {
        remove_uncalled(&mut result, context.entry);
    }
    Ok(result)
}

/// Folding starts at a value whose first operand is no variable. Without one, the function need not be copied.
fn may_fold(body: &Body) -> bool {
    let mut found = false;
    body.walk(&mut |binding| {
        found |= binding
            .value
            .operands()
            .next()
            .and_then(Atom::as_var)
            .is_none()
    });
    found
}

fn is_small(tensor: &TensorType) -> bool {
    let most = FOLDED_ELEMENTS * tensor.dtype.bytes();
    tensor.bytes().is_some_and(|bytes| bytes <= most)
}

struct Folder<'a> {
    module: &'a Module,
    folding: Folding,
    types: &'a Annotations,
    folded: Map<Var, Atom>,
}

impl Folder<'_> {
    fn body(&mut self, body: &mut Body) {
        body.bindings.retain_mut(|binding| {
            binding
                .value
                .operands_mut()
                .for_each(|operand| replace_vars(operand, &self.folded));
            binding
                .value
                .bodies_mut()
                .into_iter()
                .for_each(|inner| self.body(inner));
            match self
                .types
                .get(&binding.var)
                .and_then(|ty| self.fold(&binding.value, ty))
            {
                Some(constant) => self.folded.insert(binding.var.clone(), constant).is_some(),
                None => true,
            }
        });
        replace_vars(&mut body.result, &self.folded);
    }

    fn fold(&self, value: &Value, ty: &Type) -> Option<Atom> {
        match value {
            Value::CallTir(call) if call.inplace.is_empty() => self.run(call),
            Value::GetItem(Atom::Tuple(fields), index) => fields
                .get(*index)
                .filter(|field| field.as_tensor().is_some())
                .cloned(),
            Value::Call(call)
                if self.folding == Folding::OperatorsToo && value.as_op("reshape").is_none() =>
            {
                self.run_operator(call, ty)
            }
            _ => {
                let constant = value.as_op("reshape")?.args.first()?.as_tensor()?;
                Some(
                    constant
                        .reshaped(ty.as_tensor()?.dims.literal()?)
                        .ok()?
                        .into(),
                )
            }
        }
    }

    fn run_operator(&self, call: &Call, ty: &Type) -> Option<Atom> {
        let is_pure = tirlab_ops::find(call.op.as_relax()?)?.pure;
        let mut is_constant = !call.op.name.contains("alloc_") && is_small(ty.as_tensor()?);
        for operand in &call.args {
            operand.for_each_leaf(&mut |leaf| {
                is_constant &= !matches!(leaf, Atom::Var(_) | Atom::Global(_) | Atom::Extern(_));
            });
        }
        if !is_pure || !is_constant {
            return None;
        }
        let mut builder = Builder::new(Annotations::default());
        let result = builder.bind_typed(Var::new("folded"), call.clone(), ty.clone());
        let mut alone = Module::default();
        alone.attrs = self.module.attrs.clone();
        alone.set("main", builder.finish(Vec::new(), result, Span::NONE));
        let mut results = interp::run(&alone, "main", &[], &FOLDING_LIMITS).ok()?;
        results.pop().map(Atom::from)
    }

    fn run(&self, call: &CallTir) -> Option<Atom> {
        let mut args: Vec<Tensor> = call
            .args
            .iter()
            .map(|arg| arg.as_tensor().cloned())
            .collect::<Option<_>>()?;
        for result in call.result.leaves() {
            let result = result.as_tensor().filter(|result| is_small(result))?;
            args.push(Tensor::zeros(result.dtype, result.dims.literal()?).ok()?);
        }
        let mut alone = Module::default();
        alone.set(call.kernel.clone(), self.module.get(&call.kernel)?.clone());
        let buffers = interp::run(&alone, &call.kernel, &args, &FOLDING_LIMITS)
            .ok()
            .filter(|buffers| buffers.len() == args.len())?;
        let mut results = buffers.into_iter().skip(call.args.len()).map(Atom::from);
        if matches!(call.result, Type::Tuple(_)) {
            Some(Atom::Tuple(results.collect()))
        } else {
            results.next()
        }
    }
}

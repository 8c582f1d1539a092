use super::canonicalize::replace_vars;
use super::remove_uncalled;
use crate::Context;
use tirlab_interp::{self as interp, Limits};
use tirlab_ir::graph::{Annotations, Atom, Body, CallTir, Type, Value, Var};
use tirlab_ir::{Map, Module, Tensor};
use tirlab_source::Result;

/// The interpreter is slow, so a larger result is left to the generated code, where it can also fuse.
const FOLDED_ELEMENTS: usize = 4_096;
const FOLDING_LIMITS: Limits = Limits {
    memory_bytes: 1 << 24,
    steps: 100_000,
};

/// Replaces a small `call_tir` of constants with its result, and a reshaped constant with a view of it.
///
/// A kernel that traps is left alone, so that it traps when it runs. Run after `LegalizeOps`.
pub(super) fn fold_constants(module: &Module, context: &Context) -> Result<Module> {
    let mut result = module.clone();
    let mut changed = false;
    for (name, function) in module
        .graph_functions()
        .filter(|(_, function)| may_fold(&function.body))
    {
        let mut function = (**function).clone();
        let mut folder = Folder {
            module,
            types: &function.types,
            folded: Map::default(),
        };
        folder.body(&mut function.body);
        if !folder.folded.is_empty() {
            result.set(name.clone(), function);
            changed = true;
        }
    }
    if changed {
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

struct Folder<'a> {
    module: &'a Module,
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

    fn run(&self, call: &CallTir) -> Option<Atom> {
        let mut args: Vec<Tensor> = call
            .args
            .iter()
            .map(|arg| arg.as_tensor().cloned())
            .collect::<Option<_>>()?;
        for result in call.result.leaves() {
            let result = result.as_tensor().filter(|result| {
                result
                    .bytes()
                    .is_some_and(|bytes| bytes <= FOLDED_ELEMENTS * result.dtype.bytes())
            })?;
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

//! Calls that name a kernel of the module by its symbol, which TVM looks up while running, made direct calls.

use std::sync::Arc;

use tirlab_ir::graph::{Atom, Call, CallTir, Type, Value};
use tirlab_ir::{Attr, Map, Module, Name};

pub(super) fn may_name_kernel(call: &Call) -> bool {
    matches!(
        call.op.as_relax(),
        Some("call_dps_packed" | "call_packed" | "vm.call_tir_dyn")
    )
}

/// A call whose arguments do not fit the kernel is left as it is.
pub(super) fn link_kernels(module: &mut Module) {
    let mut kernels = Kernels::default();
    for (name, kernel) in module.prim_funcs() {
        kernels.parameters.insert(name.clone(), kernel.params.len());
        if !kernel.private {
            let symbol = kernel.attrs.get("global_symbol").and_then(Attr::as_str);
            kernels
                .symbols
                .insert(symbol.map_or(name.clone(), Name::from), name.clone());
        }
    }
    let functions: Vec<_> = module
        .graph_functions()
        .map(|(name, it)| (name.clone(), it.clone()))
        .collect();
    for (name, function) in functions {
        let mut has_calls = false;
        function
            .body
            .walk(&mut |binding| has_calls |= kernels.direct(&binding.value).is_some());
        if !has_calls {
            continue;
        }
        let mut function = Arc::unwrap_or_clone(function);
        function.body.walk_mut(&mut |binding| {
            if let Some(direct) = kernels.direct(&binding.value) {
                binding.value = direct;
            }
        });
        module.set(name, function);
    }
}

#[derive(Default)]
struct Kernels {
    /// The name of each public kernel, by its symbol.
    symbols: Map<Name, Name>,
    /// How many parameters each kernel has.
    parameters: Map<Name, usize>,
}

impl Kernels {
    fn direct(&self, value: &Value) -> Option<Value> {
        let Value::Call(call) = value else {
            return None;
        };
        if !may_name_kernel(call) {
            return None;
        }
        let (callee, rest) = call.args.split_first()?;
        let kernel = match callee {
            Atom::Extern(symbol) => self.symbols.get(symbol)?,
            Atom::Global(name) => name,
            _ => return None,
        };
        let count = *self.parameters.get(kernel)?;
        let mut args = match rest {
            [Atom::Tuple(fields)] => fields.clone(),
            _ => rest.to_vec(),
        };
        if &*call.op.name == "call_dps_packed" {
            let result = match &call.type_args[..] {
                [only] => only.clone(),
                several => Type::Tuple(several.to_vec()),
            };
            let fits = args.len() + result.leaves().len() == count;
            return fits.then(|| CallTir::new(kernel.clone(), args, result).into());
        }
        // The last argument of `call_tir_dyn` is a shape that holds the kernel's numbers.
        if let (true, Some(Atom::Shape(sizes))) =
            (&*call.op.name == "vm.call_tir_dyn", args.last().cloned())
        {
            args.pop();
            args.extend(sizes.into_iter().map(Atom::Prim));
        }
        (args.len() == count).then(|| Value::Apply {
            callee: Atom::Global(kernel.clone()),
            args,
        })
    }
}

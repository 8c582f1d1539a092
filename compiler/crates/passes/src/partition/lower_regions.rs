//! `LowerRegions`.

use super::belongs_to;
use crate::graph::remove_uncalled;
use crate::{Context, fuse};
use tirlab_ir::graph::{Atom, Function, Value};
use tirlab_ir::tir::PrimFunc;
use tirlab_ir::{Func, Map, Module, Name};
use tirlab_source::Result;

/// Legalizes and fuses each composite function of `target`'s regions, apart from the rest of the module.
///
/// So no layout or schedule that suits the CPU reaches them, and they share no kernel with it. The kernels take their
/// arguments in the pattern's order, and carry the attributes `Codegen` and `Composite`.
pub(super) fn lower_regions(module: &Module, target: &Name, context: &Context) -> Result<Module> {
    let mut result = module.clone();
    for (name, region) in module
        .functions()
        .filter(|(_, function)| belongs_to(function, target))
    {
        let Func::Graph(region) = region else {
            continue;
        };
        let mut region = Function::clone(region);
        for binding in &mut region.body.bindings {
            let Value::Apply {
                callee: Atom::Global(callee),
                ..
            } = &binding.value
            else {
                continue;
            };
            let Some(composite) = module
                .get(callee)
                .and_then(Func::as_graph)
                .filter(|callee| callee.attrs.get(Function::COMPOSITE).is_some())
            else {
                continue;
            };
            // The call alone, in a function of its own, is what `FuseTIR` turns into a `call_tir`.
            let mut caller = Function::new(
                Vec::new(),
                tirlab_ir::graph::Body {
                    bindings: vec![binding.clone()],
                    result: Atom::UNIT,
                },
                binding.span,
            );
            let mut typed = |atom: &Atom| {
                atom.as_var().into_iter().for_each(|var| {
                    region
                        .types
                        .get(var)
                        .into_iter()
                        .for_each(|ty| caller.types.set(var.clone(), ty.clone()))
                })
            };
            binding.value.for_each_atom(&mut typed);
            typed(&Atom::from(&binding.var));
            let lowered = lower_call(module, caller, callee, composite, context)?;
            binding.value = import(&lowered, composite, target, callee, &mut result)
                .unwrap_or_else(|| binding.value.clone());
        }
        result.set(name.clone(), region);
    }
    remove_uncalled(&mut result, context.entry);
    Ok(result)
}

/// No name of a user's can have a space in it.
const CALLER: &str = "the caller";

fn lower_call(
    module: &Module,
    caller: Function,
    callee: &Name,
    composite: &Function,
    context: &Context,
) -> Result<Module> {
    let mut alone = Module::default();
    alone.attrs = module.attrs.clone();
    alone.set(
        callee.clone(),
        Function {
            attrs: composite.attrs.clone().with(Function::PRIMITIVE, true),
            ..composite.clone()
        },
    );
    alone = tirlab_ops::legalize(&alone)?;
    alone.set(CALLER, caller);
    fuse::PASSES
        .iter()
        .try_fold(alone, |module, pass| pass.run(&module, context))
}

/// Adds the functions of `lowered` to `module` under names of their own, and gives the call that its caller makes.
fn import(
    lowered: &Module,
    composite: &Function,
    target: &Name,
    hint: &str,
    module: &mut Module,
) -> Option<Value> {
    let mut names: Map<&Name, Name> = Map::default();
    for (name, kernel) in lowered.prim_funcs() {
        let mut kernel = PrimFunc::clone(kernel);
        kernel.attrs.set(Function::CODEGEN, target.clone());
        kernel.attrs.set(
            Function::COMPOSITE,
            composite.attrs.get(Function::COMPOSITE)?.clone(),
        );
        kernel.attrs.set(PrimFunc::IS_SCHEDULED, true);
        names.insert(name, module.add(&format!("{hint}_kernel"), kernel));
    }
    let mut call = None;
    for (name, function) in lowered.graph_functions() {
        let mut function = Function::clone(function);
        function.attrs.remove(Function::PRIMITIVE);
        function.body.walk_mut(&mut |binding| {
            if let Value::CallTir(call) = &mut binding.value {
                call.kernel = names.get(&call.kernel).unwrap_or(&call.kernel).clone();
            }
        });
        match &**name {
            CALLER => call = function.body.bindings.pop().map(|binding| binding.value),
            // A composite that does not fuse stays a function, which calls several kernels.
            _ => module.set(name.clone(), function),
        }
    }
    call
}

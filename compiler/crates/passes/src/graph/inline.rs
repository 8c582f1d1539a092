use std::sync::Arc;

use super::canonicalize::replace_vars;
use crate::Context;
use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Function, Type, Value, Var};
use tirlab_ir::{Func, Map, Module};
use tirlab_source::Result;

/// Inlining copies a body for each call, so a larger one stays a call.
const INLINED_BINDINGS: usize = 64;

/// Replaces a call of a closure, or of a small private function, with the callee's bindings.
///
/// Only straight-line callees without symbolic sizes of their own are inlined, one level deep.
/// Fused groups and offloaded regions keep their boundaries.
pub(super) fn inline_functions(
    function: &Function,
    module: &Module,
    _: &Context,
) -> Result<Option<Function>> {
    let exposed = super::closures::expose_closures(function, module);
    let function = exposed.as_ref().unwrap_or(function);
    let mut has_calls = false;
    function
        .body
        .walk(&mut |binding| has_calls |= matches!(binding.value, Value::Apply { .. }));
    if !has_calls {
        return Ok(exposed);
    }
    let mut result = function.clone();
    let mut inliner = Inliner {
        module,
        types: &mut result.types,
        closures: Map::default(),
        changed: false,
    };
    inliner.body(&mut result.body);
    Ok(if inliner.changed {
        Some(result)
    } else {
        exposed
    })
}

struct Inliner<'a> {
    module: &'a Module,
    types: &'a mut Annotations,
    closures: Map<Var, Arc<Function>>,
    changed: bool,
}

impl Inliner<'_> {
    fn body(&mut self, body: &mut Body) {
        for mut binding in std::mem::take(&mut body.bindings) {
            binding
                .value
                .bodies_mut()
                .into_iter()
                .for_each(|inner| self.body(inner));
            match &binding.value {
                Value::Closure(closure) => {
                    drop(self.closures.insert(binding.var.clone(), closure.clone()))
                }
                Value::Apply { callee, args } => {
                    if let Some(result) = self.expand(&binding, callee, args, &mut body.bindings) {
                        binding.value = Value::Atom(result);
                        self.changed = true;
                    }
                }
                _ => {}
            }
            body.bindings.push(binding);
        }
    }

    fn expand(
        &mut self,
        call: &Binding,
        callee: &Atom,
        args: &[Atom],
        out: &mut Vec<Binding>,
    ) -> Option<Atom> {
        let (function, own_types) = match callee {
            Atom::Var(var) => (self.closures.get(var)?.clone(), false),
            Atom::Global(name) => (
                self.module
                    .get(name)
                    .and_then(Func::as_graph)
                    .filter(|callee| callee.private)?
                    .clone(),
                true,
            ),
            _ => return None,
        };
        let type_of = |var: &Var| {
            if own_types {
                function.types.get(var)
            } else {
                self.types.get(var)
            }
            .cloned()
        };
        let is_plain = |binding: &Binding| {
            binding.value.bodies().is_empty() && !matches!(binding.value, Value::MatchCast(..))
        };
        let takes_as_is = |(param, arg): (&tirlab_ir::graph::Param, &Atom)| {
            type_of(&param.var).is_some_and(|ty| self.types.of(arg).as_ref() == Some(&ty))
        };
        // Code is generated for no closure, so even one that holds a match is inlined.
        let fits = !(own_types && function.is_sealed())
            && function.pure
            && function.body.bindings.len() <= INLINED_BINDINGS
            && function.body.bindings.iter().all(is_plain)
            && function.params.len() == args.len()
            && function.params.iter().zip(args).all(takes_as_is);
        if !fits {
            return None;
        }
        let types: Vec<Type> = function
            .body
            .bindings
            .iter()
            .map(|binding| type_of(&binding.var))
            .collect::<Option<_>>()?;
        let mut renamed: Map<Var, Atom> = function
            .params
            .iter()
            .map(|param| param.var.clone())
            .zip(args.iter().cloned())
            .collect();
        for (binding, ty) in function.body.bindings.iter().zip(types) {
            let mut copy = Binding {
                var: Var::new(binding.var.name().clone()),
                dataflow: call.dataflow,
                ..binding.clone()
            };
            copy.value
                .operands_mut()
                .for_each(|operand| replace_vars(operand, &renamed));
            self.types.set(copy.var.clone(), ty);
            renamed.insert(binding.var.clone(), Atom::from(&copy.var));
            out.push(copy);
        }
        let mut result = function.body.result.clone();
        replace_vars(&mut result, &renamed);
        Some(result)
    }
}

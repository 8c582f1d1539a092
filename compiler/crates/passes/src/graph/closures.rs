//! Brings a closure to the place where it is called, since no code is generated for a function as a value.

use std::sync::Arc;

use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Function, Type, Value, Var};
use tirlab_ir::{Func, Map, Module};

use super::canonicalize::replace_vars;

/// Replaces each call of a function that gives a closure with that function's bindings, and makes each call of a
/// known closure name its definition. `None` if the function has no such call.
pub(super) fn expose_closures(function: &Function, module: &Module) -> Option<Function> {
    let gives_closure =
        |callee: &Atom| global(module, callee).is_some_and(|callee| gives_closure(callee));
    let mut has_closures = false;
    function.body.walk(&mut |binding| {
        has_closures |= is_closure(&binding.value)
            || matches!(&binding.value, Value::Apply { callee, .. } if gives_closure(callee));
    });
    if !has_closures {
        return None;
    }
    let mut result = function.clone();
    let mut search = Search {
        module,
        types: &mut result.types,
        closures: Map::default(),
        changed: false,
    };
    search.body(&mut result.body);
    search.changed.then_some(result)
}

fn global<'m>(module: &'m Module, callee: &Atom) -> Option<&'m Arc<Function>> {
    match callee {
        Atom::Global(name) => module.get(name).and_then(Func::as_graph),
        _ => None,
    }
}

fn is_closure(value: &Value) -> bool {
    matches!(value, Value::Closure(_)) || value.as_op("make_closure").is_some()
}

/// Whether the function's result is a closure that it makes itself, and it binds no size that a copy would bind again.
fn gives_closure(function: &Function) -> bool {
    let mut result = &function.body.result;
    for binding in function.body.bindings.iter().rev() {
        match &binding.value {
            _ if result.as_var() != Some(&binding.var) => {}
            Value::Atom(source) => result = source,
            value => {
                let mut types = function
                    .params
                    .iter()
                    .filter_map(|param| function.param_type(param));
                let matches = |binding: &Binding| matches!(binding.value, Value::MatchCast(..));
                return is_closure(value)
                    && types.all(|ty| ty.symbols().is_empty())
                    && !function.body.bindings.iter().any(matches);
            }
        }
    }
    false
}

struct Search<'a> {
    module: &'a Module,
    types: &'a mut Annotations,
    /// For each variable that holds a closure, the variable that it was first bound to and its definition.
    closures: Map<Var, (Var, Value)>,
    changed: bool,
}

impl Search<'_> {
    fn body(&mut self, body: &mut Body) {
        for mut binding in std::mem::take(&mut body.bindings) {
            for inner in binding.value.bodies_mut() {
                self.body(inner);
            }
            if let Some(value) = self.direct_call(&binding.value) {
                binding.value = value;
                self.changed = true;
            }
            if let Some((copies, result)) = self.copy_of_callee(&binding) {
                copies.iter().for_each(|copy| self.note(copy));
                body.bindings.extend(copies);
                binding.value = Value::Atom(result);
                self.changed = true;
            }
            self.note(&binding);
            body.bindings.push(binding);
        }
    }

    fn known(&self, atom: &Atom) -> Option<&(Var, Value)> {
        self.closures.get(atom.as_var()?)
    }

    fn note(&mut self, binding: &Binding) {
        let closure = match &binding.value {
            Value::Atom(source) => self.known(source).cloned(),
            value if is_closure(value) => Some((binding.var.clone(), value.clone())),
            _ => None,
        };
        self.closures
            .extend(closure.map(|closure| (binding.var.clone(), closure)));
    }

    /// A call of a known closure, by its first name or as a call of the function that `make_closure` was given.
    fn direct_call(&self, value: &Value) -> Option<Value> {
        let invocation = value
            .as_op("invoke_closure")
            .or(value.as_op("invoke_pure_closure"));
        let (callee, args) = match (value, invocation.map(|call| &call.args[..])) {
            (Value::Apply { callee, args }, _) | (_, Some([callee, Atom::Tuple(args)])) => {
                (callee, args)
            }
            _ => return None,
        };
        let (first, definition) = self.known(callee)?;
        match definition.as_op("make_closure").map(|call| &call.args[..]) {
            Some([function, Atom::Tuple(captured)]) => Some(Value::Apply {
                callee: function.clone(),
                args: [&args[..], captured].concat(),
            }),
            None if invocation.is_some() || callee.as_var() != Some(first) => Some(Value::Apply {
                callee: first.into(),
                args: args.clone(),
            }),
            _ => None,
        }
    }

    /// The bindings and the result of a callee that gives a closure, with new variables.
    fn copy_of_callee(&mut self, call: &Binding) -> Option<(Vec<Binding>, Atom)> {
        let Value::Apply { callee, args } = &call.value else {
            return None;
        };
        let (function, is_local) = match self.known(callee) {
            Some((_, Value::Closure(function))) => (function.clone(), true),
            _ => (global(self.module, callee)?.clone(), false),
        };
        if !gives_closure(&function) || function.params.len() != args.len() {
            return None;
        }
        let params = function.params.iter().map(|param| param.var.clone());
        let mut renamed: Map<Var, Atom> = params.zip(args.iter().cloned()).collect();
        let mut renew = |var: &mut Var| {
            let old = std::mem::replace(var, Var::new(var.name().clone()));
            let ty = if is_local {
                self.types.get(&old)
            } else {
                function.types.get(&old)
            };
            self.types
                .set(var.clone(), ty.cloned().unwrap_or(Type::Any));
            renamed.insert(old, Atom::from(&*var));
        };
        let mut copy = function.body.clone();
        copy.walk_mut(&mut |binding| {
            renew(&mut binding.var);
            if let Value::Closure(inner) = &mut binding.value {
                Arc::make_mut(inner)
                    .params
                    .iter_mut()
                    .for_each(|param| renew(&mut param.var));
            }
        });
        copy.for_each_atom_mut(&mut |atom| replace_vars(atom, &renamed));
        Some((copy.bindings, copy.result))
    }
}

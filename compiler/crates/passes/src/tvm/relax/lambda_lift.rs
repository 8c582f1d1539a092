//! `LambdaLift`: each local function becomes a private function of the module.

use tirlab_ir::graph::{Annotations, Atom, Body, Call, Function, Type, Value, Var};
use tirlab_ir::{Attrs, Map, Module, Name, Set};
use tirlab_source::Result;

use super::rewrite::retyped;
use super::signatures::{free_sizes, new_param};
use crate::Context;
use crate::graph::replace_vars;

/// What a local function captures is passed after its own arguments, through `R.make_closure`.
pub(super) fn lambda_lift(module: &Module, context: &Context) -> Result<Module> {
    let mut result = module.clone();
    for (name, function) in module.graph_functions() {
        let mut lifter = Lifter {
            owner: name,
            types: &function.types,
            module: &mut result,
            context,
            direct: Map::default(),
            changed: false,
        };
        let mut flat = Function::clone(function);
        lifter.function(&mut flat);
        if lifter.changed {
            result.set(name.clone(), flat);
        }
    }
    retyped(module, result, context)
}

struct Lifter<'a> {
    owner: &'a Name,
    types: &'a Annotations,
    module: &'a mut Module,
    context: &'a Context<'a>,
    /// The local functions that are called by name, each with the captures that such a call passes on.
    direct: Map<Var, (Name, Vec<Atom>)>,
    changed: bool,
}

impl Lifter<'_> {
    fn function(&mut self, function: &mut Function) {
        self.body(&mut function.body);
        if matches!(function.returns, Some(Type::Func(_))) {
            function.returns = None;
        }
    }

    fn body(&mut self, body: &mut Body) {
        body.bindings.retain_mut(|binding| {
            if let Value::Closure(closure) = &binding.value {
                match self.lift(&binding.var, closure) {
                    Some(Value::Atom(_)) => return false,
                    Some(made) => binding.value = made,
                    None => {}
                }
            } else {
                binding
                    .value
                    .bodies_mut()
                    .into_iter()
                    .for_each(|inner| self.body(inner));
                self.call(&mut binding.value, &binding.var);
            }
            if matches!(binding.declared, Some(Type::Func(_))) {
                binding.declared = None;
            }
            true
        });
        self.name_globals(&mut body.result);
    }

    fn name_globals(&self, atom: &mut Atom) {
        atom.for_each_leaf_mut(&mut |leaf| {
            if let Some((name, captures)) = leaf.as_var().and_then(|var| self.direct.get(var))
                && captures.is_empty()
            {
                *leaf = Atom::Global(name.clone());
            }
        });
    }

    fn call(&self, value: &mut Value, result: &Var) {
        if let Value::Apply {
            callee: Atom::Var(callee),
            args,
        } = value
        {
            if let Some((name, captures)) = self.direct.get(callee) {
                let args = args.iter().chain(captures).cloned().collect();
                *value = Value::Apply {
                    callee: Atom::Global(name.clone()),
                    args,
                };
            } else if let Some(Type::Func(ty)) = self.types.get(callee)
                && self.changed
            {
                let op = if ty.pure {
                    "invoke_pure_closure"
                } else {
                    "invoke_closure"
                };
                let mut call = Call::relax(
                    op,
                    vec![Atom::from(&*callee), Atom::Tuple(args.clone())],
                    Attrs::new(),
                );
                call.type_args.extend(self.types.get(result).cloned());
                *value = call.into();
            }
        }
        value
            .operands_mut()
            .for_each(|operand| self.name_globals(operand));
    }

    /// Adds the function to the module, and gives what stands for it: its name, or a closure over its captures.
    fn lift(&mut self, var: &Var, closure: &Function) -> Option<Value> {
        let mut lifted = Function {
            private: true,
            types: self.types.clone(),
            ..closure.clone()
        };
        let captures = self.captures(var, closure);
        let mut renamed = Map::default();
        for capture in &captures {
            let ty = self
                .types
                .get(capture)
                .filter(|ty| !matches!(ty, Type::Func(_)));
            let param = new_param(
                capture.name().clone(),
                ty.cloned().unwrap_or(Type::Any),
                &mut lifted,
            );
            renamed.insert(capture.clone(), Atom::from(&param.var));
            lifted.params.push(param);
        }
        if let Some(size) = free_sizes(&lifted).first() {
            let text = format!(
                "`{}` stays local: none of its arguments gives the size `{}`",
                var.name(),
                size.name()
            );
            self.context.remark(Some(var), closure.span, text);
            return None;
        }
        let name = self
            .module
            .add(&format!("{}_{}", self.owner, var.name()), lifted.clone());
        let captures: Vec<Atom> = captures.iter().map(Atom::from).collect();
        self.changed = true;
        self.direct
            .insert(var.clone(), (name.clone(), captures.clone()));
        self.function(&mut lifted);
        lifted
            .body
            .for_each_atom_mut(&mut |atom| replace_vars(atom, &renamed));
        self.module.set(name.clone(), lifted);
        if captures.is_empty() {
            return Some(Value::Atom(Atom::Global(name)));
        }
        self.direct.remove(var);
        Some(
            Call::relax(
                "make_closure",
                vec![Atom::Global(name), Atom::Tuple(captures)],
                Attrs::new(),
            )
            .into(),
        )
    }

    /// The variables from outside that `closure` uses, in the order of their first use.
    fn captures(&self, var: &Var, closure: &Function) -> Vec<Var> {
        let mut own: Set<&Var> = closure
            .params
            .iter()
            .map(|param| &param.var)
            .chain([var])
            .collect();
        closure.body.walk(&mut |binding| {
            own.insert(&binding.var);
            if let Value::Closure(inner) = &binding.value {
                own.extend(inner.params.iter().map(|param| &param.var));
            }
        });
        let mut captures = Vec::new();
        closure.body.for_each_atom(&mut |atom| {
            let Some(used) = atom.as_var() else { return };
            // A call by name needs the captures of its callee, and not the callee itself.
            let needed = match self.direct.get(used) {
                Some((_, passed_on)) => passed_on.iter().filter_map(Atom::as_var).collect(),
                None => vec![used],
            };
            captures.extend(
                needed
                    .into_iter()
                    .filter(|needed| own.insert(needed))
                    .cloned(),
            );
        });
        captures
    }
}

//! Graph expressions that Python has written down, and that no function holds yet.
//!
//! `relay.add(x, y)` and `relax.op.add(x, y)` give a variable that stands for the call. A function that uses it gets
//! a binding of its own, so one expression can serve several functions.

use std::sync::Arc;

use tirlab_ir::graph::{Atom, Binding, Body, Value, Var};
use tirlab_ir::{Map, Name, Set};
use tirlab_source::{Diagnostic, Result, Span, limits};

enum Node {
    /// Its bodies have no bindings yet, only their results.
    Value(Value),
    /// Relay's `let`.
    Let { var: Var, value: Atom, body: Atom },
}

#[derive(Default)]
pub(super) struct Unbound(Map<Var, (Node, Span)>);

/// A function's bindings so far, and which expressions they compute.
#[derive(Default)]
pub(super) struct Bindings {
    pub(super) list: Vec<Binding>,
    /// Whether new bindings stand in a dataflow block.
    pub(super) dataflow: bool,
    values: Map<Var, Atom>,
    /// The keys of `values`, oldest first, so that those of a branch can be forgotten.
    order: Vec<Var>,
    /// How many bindings were made, in branches too.
    pub(super) count: usize,
}

impl Bindings {
    /// Makes `var` stand for `value` from here on.
    pub(super) fn set(&mut self, var: &Var, value: Atom) {
        self.values.insert(var.clone(), value);
        self.order.push(var.clone());
    }

    fn resolve(&self, atom: &mut Atom) {
        atom.for_each_leaf_mut(&mut |leaf| {
            if let Some(value) = leaf.as_var().and_then(|var| self.values.get(var)) {
                *leaf = value.clone();
            }
        });
    }

    /// Binds a new variable to a value whose operands are bound.
    fn push(&mut self, name: Name, value: Value, span: Span) -> Result<Atom> {
        // What both arms of an `if` use is bound in each, which nesting can double again and again.
        self.count += 1;
        if self.count > limits::EXPRESSION_NODES {
            return Err(Diagnostic::limit(
                span,
                format!(
                    "the function has more than {} calls",
                    limits::EXPRESSION_NODES
                ),
            ));
        }
        let var = Var::new(name);
        self.list.push(Binding {
            dataflow: self.dataflow,
            ..Binding::new(var.clone(), value, span)
        });
        Ok(var.into())
    }
}

/// A body that only names its result.
pub(super) fn unbound_body(result: Atom) -> Body {
    Body {
        bindings: Vec::new(),
        result,
    }
}

fn vars_of<'a>(atoms: impl Iterator<Item = &'a Atom>) -> Vec<Var> {
    let mut vars = Vec::new();
    for atom in atoms {
        atom.for_each_leaf(&mut |leaf| vars.extend(leaf.as_var().cloned()));
    }
    vars
}

impl Unbound {
    pub(super) fn add(&mut self, var: Var, value: Value, span: Span) -> Atom {
        self.0.insert(var.clone(), (Node::Value(value), span));
        var.into()
    }

    pub(super) fn add_let(&mut self, var: Var, value: Atom, body: Atom, span: Span) -> Atom {
        let whole = Var::new("lv");
        self.0
            .insert(whole.clone(), (Node::Let { var, value, body }, span));
        whole.into()
    }

    /// The value that `atom` stands for, if it is one of these expressions.
    pub(super) fn value(&self, atom: &Atom) -> Option<(&Value, Span)> {
        match self.0.get(atom.as_var()?)? {
            (Node::Value(value), span) => Some((value, *span)),
            (Node::Let { .. }, _) => None,
        }
    }

    /// Adds a binding for each expression in `atom` that has none yet, and gives `atom` in their variables.
    pub(super) fn bind(&self, atom: &Atom, bindings: &mut Bindings) -> Result<Atom> {
        self.bind_at(atom, bindings, 0)
    }

    /// A chain of calls is followed in a loop. Only bodies and `let` take the stack.
    fn bind_at(&self, atom: &Atom, bindings: &mut Bindings, depth: usize) -> Result<Atom> {
        let waiting = |vars: Vec<Var>| vars.into_iter().rev().map(|var| (var, false));
        // The flag says that the operands are bound.
        let mut stack: Vec<_> = waiting(vars_of([atom].into_iter())).collect();
        while let Some((var, is_ready)) = stack.pop() {
            let Some((node, span)) = self.0.get(&var) else {
                continue;
            };
            if bindings.values.contains_key(&var) {
                continue;
            }
            if depth > limits::EXPRESSION_DEPTH {
                return Err(super::parser::too_deep(*span));
            }
            let result = match node {
                Node::Value(value) if !is_ready => {
                    stack.push((var, true));
                    stack.extend(waiting(vars_of(value.operands())));
                    continue;
                }
                Node::Value(value) => {
                    let value = self.with_bound_parts(value, bindings, depth)?;
                    bindings.push(var.name().clone(), value, *span)?
                }
                Node::Let { var, value, body } => {
                    let value = self.bind_at(value, bindings, depth + 1)?;
                    bindings.set(var, value);
                    self.bind_at(body, bindings, depth + 1)?
                }
            };
            bindings.set(&var, result);
        }
        let mut atom = atom.clone();
        bindings.resolve(&mut atom);
        Ok(atom)
    }

    fn with_bound_parts(
        &self,
        value: &Value,
        bindings: &mut Bindings,
        depth: usize,
    ) -> Result<Value> {
        let mut value = value.clone();
        value
            .operands_mut()
            .for_each(|operand| bindings.resolve(operand));
        let known = bindings.order.len();
        let mut shadowed = Map::default();
        // Python may use one variable as the parameter of several functions, and what was computed from it outside
        // does not hold inside.
        if let Value::Closure(function) = &mut value {
            shadowed = std::mem::take(&mut bindings.values);
            bindings.values.extend(
                shadowed
                    .iter()
                    .filter(|(var, _)| !self.0.contains_key(var))
                    .map(|(a, b)| (a.clone(), b.clone())),
            );
            for param in &mut Arc::make_mut(function).params {
                let own = Var::new(param.var.name().clone());
                bindings.set(&std::mem::replace(&mut param.var, own.clone()), own.into());
            }
        }
        for body in value.bodies_mut() {
            let (outer, before) = (std::mem::take(&mut bindings.list), bindings.order.len());
            body.result = self.bind_at(&body.result, bindings, depth + 1)?;
            body.bindings = std::mem::replace(&mut bindings.list, outer);
            for var in bindings.order.split_off(before) {
                bindings.values.remove(&var);
            }
        }
        if matches!(value, Value::Closure(_)) {
            bindings.order.truncate(known);
            bindings.values = shadowed;
        }
        Ok(value)
    }

    /// The variables that `atom` depends on and does not define, from left to right. Also gives how many
    /// expressions were looked at.
    pub(super) fn free_vars(&self, atom: &Atom) -> (Vec<Var>, usize) {
        let mut visited = 0;
        (
            self.free_vars_at(atom, &mut Map::default(), &mut visited, 0),
            visited,
        )
    }

    /// `closures` has the free variables of each function so far.
    fn free_vars_at(
        &self,
        atom: &Atom,
        closures: &mut Map<Var, Vec<Var>>,
        visited: &mut usize,
        depth: usize,
    ) -> Vec<Var> {
        let (mut free, mut seen) = (Vec::new(), Set::default());
        let mut stack = vars_of([atom].into_iter());
        stack.reverse();
        while let Some(var) = stack.pop() {
            if !seen.insert(var.clone()) {
                continue;
            }
            *visited += 1;
            let inner = match self.0.get(&var) {
                None => {
                    free.push(var);
                    continue;
                }
                // Binding refuses what is deeper.
                Some((Node::Value(Value::Closure(_)), _)) if depth > limits::EXPRESSION_DEPTH => {
                    continue;
                }
                Some((Node::Value(Value::Closure(function)), _)) => {
                    if !closures.contains_key(&var) {
                        let mut captured =
                            self.free_vars_at(&function.body.result, closures, visited, depth + 1);
                        captured
                            .retain(|var| function.params.iter().all(|param| param.var != *var));
                        closures.insert(var.clone(), captured);
                    }
                    closures[&var].clone()
                }
                Some((Node::Value(value), _)) => vars_of(
                    value
                        .operands()
                        .chain(value.bodies().into_iter().map(|body| &body.result)),
                ),
                Some((Node::Let { var, value, body }, _)) => {
                    seen.insert(var.clone());
                    vars_of([value, body].into_iter())
                }
            };
            stack.extend(inner.into_iter().rev());
        }
        free
    }
}

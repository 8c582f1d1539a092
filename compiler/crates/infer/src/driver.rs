//! Visits callees before callers and operands before their users, and checks what the text declares.

use super::rule::{function_type, unrecognized};
use super::{Answer, Node, Rule, dialect_of, relation};
use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Function, Param, Type, Value};
use tirlab_ir::{Func, Module, Name, Set, tir};
use tirlab_source::{Diagnostic, Diagnostics, Result, Span, limits};

/// Tuples of tuples can double with each binding, so a type's size is bounded like an expression's.
const TYPE_NODES: usize = 100_000;

/// Starts `apply(&rule).to(&mut module)`.
pub fn apply(rule: &dyn Rule) -> Application<'_> {
    Application { rule }
}

/// A rule that is about to be applied to a module. [`apply`] makes it.
#[must_use]
pub struct Application<'a> {
    rule: &'a dyn Rule,
}

impl Application<'_> {
    /// Annotates every graph function. A node that fails, and whatever depends on it, gets no annotation.
    pub fn to(self, module: &mut Module) -> Diagnostics {
        let mut diagnostics = Diagnostics::default();
        let mut failed = Set::default();
        for name in callees_first(module) {
            let Some(function) = module.get(&name).and_then(Func::as_graph).cloned() else {
                continue;
            };
            let typed = self
                .rule
                .infer_function(&name, &function, module, &mut diagnostics)
                .unwrap_or_else(|| {
                    let mut walk = Walk {
                        rule: self.rule,
                        module,
                        function: &function,
                        failed: &failed,
                        diagnostics: &mut diagnostics,
                        types: Annotations::default(),
                        symbols: Set::default(),
                        bound: Vec::new(),
                        expansions: 0,
                    };
                    let returns = walk.function(&function, &name);
                    Function {
                        types: walk.types,
                        returns,
                        ..Function::clone(&function)
                    }
                });
            if typed.returns.is_none() {
                failed.insert(name.clone());
            }
            module.set(name, typed);
        }
        diagnostics
    }
}

/// The graph functions in post-order of their calls, found without recursion.
fn callees_first(module: &Module) -> Vec<Name> {
    let mut pending: Vec<(&Name, bool)> = module
        .graph_functions()
        .map(|(name, _)| (name, false))
        .collect();
    pending.reverse();
    let (mut seen, mut order) = (Set::default(), Vec::new());
    while let Some((name, finished)) = pending.pop() {
        if finished {
            order.push(name.clone());
        } else if let Some(function) = module.get(name).and_then(Func::as_graph)
            && seen.insert(name)
        {
            pending.push((name, true));
            function.body.for_each_atom(&mut |atom| {
                if let Atom::Global(callee) = atom {
                    pending.push((callee, false));
                }
            });
        }
    }
    order
}

struct Walk<'a> {
    rule: &'a dyn Rule,
    module: &'a Module,
    function: &'a Function,
    /// Functions whose result type is unknown because of an error that is already reported.
    failed: &'a Set<Name>,
    diagnostics: &'a mut Diagnostics,
    types: Annotations,
    /// The symbolic sizes in scope, and the order in which they were bound.
    symbols: Set<tir::Var>,
    bound: Vec<tir::Var>,
    expansions: usize,
}

impl Walk<'_> {
    /// Returns the result type: the declared one, with whatever it leaves unknown filled in.
    fn function(&mut self, function: &Function, name: &str) -> Option<Type> {
        let outer = self.bound.len();
        function
            .params
            .iter()
            .for_each(|param| self.param(function, param));
        self.body(&function.body);
        let span = function
            .body
            .bindings
            .last()
            .map_or(function.span, |last| last.span);
        let result = Value::Atom(function.body.result.clone());
        let found = self
            .is_ready(&result, span)
            .then(|| self.node(&result, span).result_of(&function.body));
        self.leave(outer);
        match (&function.returns, found) {
            (Some(declared), Some(found)) if relation::compatible(declared, &found) => {
                Some(relation::refine(declared, &found))
            }
            // `-> None` and a bare `-> R.Tuple` are commonly written for "not stated".
            (Some(declared), Some(found)) if *declared != Type::UNIT => {
                let message =
                    format!("`{name}` is declared to return {declared}, but returns {found}");
                self.diagnostics
                    .push(Diagnostic::invalid(function.span, message));
                Some(declared.clone())
            }
            (declared, found) => found.or_else(|| declared.clone()),
        }
    }

    fn param(&mut self, function: &Function, param: &Param) {
        let Some(ty) = param.declared.as_ref().or(function.types.get(&param.var)) else {
            let message = format!("the parameter `{}` needs a type", param.var.name());
            return self
                .diagnostics
                .push(Diagnostic::invalid(param.span, message));
        };
        self.diagnostics.recover(check_size(ty, param.span));
        self.enter(ty);
        self.types.set(param.var.clone(), ty.clone());
    }

    fn enter(&mut self, ty: &Type) {
        for symbol in ty.symbols() {
            if self.symbols.insert(symbol.clone()) {
                self.bound.push(symbol);
            }
        }
    }

    fn leave(&mut self, outer: usize) {
        for symbol in self.bound.drain(outer..) {
            self.symbols.remove(&symbol);
        }
    }

    fn body(&mut self, body: &Body) {
        let outer = self.bound.len();
        body.bindings
            .iter()
            .for_each(|binding| self.binding(binding));
        self.leave(outer);
    }

    fn binding(&mut self, binding: &Binding) {
        let Binding {
            var,
            declared,
            value,
            span,
            ..
        } = binding;
        if let Value::Closure(closure) = value {
            // It may call itself.
            self.types.set(
                var.clone(),
                function_type(closure, closure.returns.clone().unwrap_or(Type::Any)),
            );
            self.function(closure, var.name());
        } else {
            value.bodies().into_iter().for_each(|body| self.body(body));
        }
        let found = self
            .is_ready(value, *span)
            .then(|| self.infer(value, *span));
        let found = found.and_then(|result| {
            self.diagnostics
                .recover(result.map_err(|error| error.or_at(*span)))?
        });
        if let Value::MatchCast(_, ty) = value {
            self.enter(ty);
        }
        let ty = match (found, declared) {
            (Some(found), Some(declared)) if relation::compatible(declared, &found) => {
                Some(relation::refine(
                    &found,
                    &relation::forget(declared, &|symbol| !self.symbols.contains(symbol)),
                ))
            }
            (Some(found), Some(declared)) => {
                let message = format!(
                    "`{}` is declared as {declared}, but its value is {found}",
                    var.name()
                );
                self.diagnostics.push(Diagnostic::invalid(*span, message));
                None
            }
            (found, declared) => found.or_else(|| declared.clone()),
        };
        match ty {
            Some(ty) => self.types.set(var.clone(), ty),
            None => self.types.erase(var),
        }
    }

    /// Whether everything that the value uses has a type. What has none was reported, or is reported here.
    fn is_ready(&mut self, value: &Value, span: Span) -> bool {
        let mut ready = true;
        for operand in value
            .operands()
            .chain(value.bodies().into_iter().map(|body| &body.result))
        {
            operand.for_each_leaf(&mut |atom| match atom {
                Atom::Var(var) => ready &= self.types.known(var),
                Atom::Global(name) if self.module.get(name).is_none() => {
                    let error =
                        Diagnostic::invalid(span, format!("the module has no function `{name}`"));
                    self.diagnostics.push(
                        error.with_suggestion(name, self.module.functions().map(|(name, _)| name)),
                    );
                    ready = false;
                }
                Atom::Global(name) => ready &= !self.failed.contains(name),
                Atom::Meta(reference, _) => {
                    self.diagnostics.push(reference.unexpanded(span));
                    ready = false;
                }
                _ => {}
            });
        }
        ready
    }

    fn node<'n>(&'n self, value: &'n Value, span: Span) -> Node<'n> {
        let dialect = dialect_of(self.function, value);
        Node {
            value,
            dialect,
            span,
            module: self.module,
            types: &self.types,
            symbols: &self.symbols,
        }
    }

    fn infer(&mut self, value: &Value, span: Span) -> Result<Option<Type>> {
        let node = self.node(value, span);
        if !self.rule.recognizes(node.dialect) {
            return Err(unrecognized(node.dialect, span));
        }
        let ty = match self.rule.infer(&node)? {
            Answer::Type(ty) => Some(ty),
            Answer::Expansion(_) if self.expansions >= limits::MACRO_DEPTH => {
                return Err(Diagnostic::limit(
                    span,
                    "this node's inference rule keeps expanding it",
                ));
            }
            Answer::Expansion(mut body) => {
                body.walk_mut(&mut |binding| binding.span = binding.span.or(span));
                self.expansions += 1;
                self.body(&body);
                self.expansions -= 1;
                let result = Value::Atom(body.result.clone());
                let ty = self
                    .is_ready(&result, span)
                    .then(|| self.node(&result, span).result_of(&body));
                body.walk(&mut |binding| self.types.erase(&binding.var));
                ty
            }
        };
        ty.iter().try_for_each(|ty| check_size(ty, span))?;
        Ok(ty)
    }
}

fn check_size(ty: &Type, span: Span) -> Result<()> {
    fn fits(ty: &Type, depth: usize, nodes: &mut usize) -> bool {
        *nodes += 1;
        let mut all = |types: &[Type]| types.iter().all(|ty| fits(ty, depth + 1, nodes));
        let inside = match ty {
            Type::Tuple(fields) => all(fields),
            Type::Func(function) => all(std::slice::from_ref(&function.result)),
            Type::Tensor(tensor) => tensor.dims.rank().unwrap_or(0) <= limits::RANK,
            Type::Shape(dims) => dims.rank().unwrap_or(0) <= TYPE_NODES,
            _ => true,
        };
        inside && depth <= limits::NESTING && *nodes <= TYPE_NODES
    }
    let small = |extent: &tir::Expr| {
        extent.size() <= TYPE_NODES && extent.depth() <= limits::EXPRESSION_DEPTH
    };
    if fits(ty, 0, &mut 0) && ty.extents().all(small) {
        return Ok(());
    }
    let (rank, nesting) = (limits::RANK, limits::NESTING);
    let message = format!(
        "this type is past the limit of {rank} dimensions, {nesting} levels or {TYPE_NODES} parts"
    );
    Err(Diagnostic::limit(span, message))
}

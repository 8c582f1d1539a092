//! Relay's inference rule. Unlike Relax's, it solves a whole function at once, since a parameter may have no
//! annotation, a function may be generic, and either may be recursive.

use std::sync::Arc;

use indexmap::IndexMap;

use super::coverage;
use super::operator::{self, Meaning, Primitive};
use super::solver::{Relation, Solver, expansion_type, is_unknown};
use super::unify::{first_variable, rewrite, substitute};
use tirlab_infer::{Answer, Node, Rule, relation};
use tirlab_ir::graph::{
    Annotations, Arm, Atom, Binding, Body, Call, Constant, FuncType, Function, Op, Param, Pattern,
};
use tirlab_ir::graph::{Type, Value, Var};
use tirlab_ir::{DType, Func, Map, Module, Name};
use tirlab_source::{Diagnostic, Diagnostics, Result, Span, bail, unsupported};

/// Types Relay: its operators, and its functions with their generics, data types, references and closures.
#[derive(Clone, Copy, Debug, Default)]
pub struct RelayRule;

impl Rule for RelayRule {
    fn recognizes(&self, dialect: &str) -> bool {
        dialect == Op::RELAY
    }

    /// A Relay operator in a function of another dialect.
    fn infer(&self, node: &Node<'_>) -> Result<Answer> {
        let Value::Call(call) = node.value() else {
            unsupported!(node.span(), "typing one node of a Relay function alone")
        };
        let types: Vec<_> = call
            .args
            .iter()
            .map(|arg| node.type_of(arg).into_owned())
            .collect();
        let ty = expansion_type(call, &types, node.span())?;
        Ok(Answer::Type(relation::forget(&ty, &|symbol| {
            !node.in_scope(symbol)
        })))
    }

    fn infer_function(
        &self,
        name: &Name,
        function: &Function,
        module: &Module,
        errors: &mut Diagnostics,
    ) -> Option<Function> {
        let mut walk = Walk::new(name, module);
        let signature = walk.signature(function);
        walk.own_type = signature.clone();
        walk.function(&format!("`@{name}`"), function, &signature);
        let typed = walk.finish(function);
        errors.extend(walk.solver.diagnostics);
        Some(typed)
    }
}

pub(super) fn function_type(type_params: Vec<Name>, params: Vec<Type>, result: Type) -> Type {
    Type::Func(Arc::new(FuncType {
        type_params,
        params: Some(params),
        result,
        pure: true,
    }))
}

struct Walk<'a> {
    name: &'a Name,
    own_type: Type,
    module: &'a Module,
    solver: Solver<'a>,
    /// In the order of the text, which keeps a long function's types together in memory.
    types: IndexMap<Var, (Type, Span)>,
    params: Vec<&'a Param>,
    /// The constants whose types were omitted with their values, in the order of their first use.
    untyped: IndexMap<Constant, Type>,
}

impl<'a> Walk<'a> {
    fn new(name: &'a Name, module: &'a Module) -> Walk<'a> {
        let (solver, types, untyped) = Default::default();
        Walk {
            name,
            own_type: Type::Any,
            module,
            solver,
            types,
            params: Vec::new(),
            untyped,
        }
    }

    /// The function's type, with a variable for whatever is not known yet.
    fn signature(&mut self, function: &Function) -> Type {
        let variables = &mut self.solver.variables;
        let params = function
            .params
            .iter()
            .map(|param| variables.declared(function.param_type(param)))
            .collect();
        function_type(
            function.type_params.clone(),
            params,
            variables.declared(function.returns.as_ref()),
        )
    }

    fn function(&mut self, name: &str, function: &'a Function, signature: &Type) {
        let Type::Func(signature) = signature else {
            return;
        };
        for (param, ty) in function
            .params
            .iter()
            .zip(signature.params.iter().flatten())
        {
            self.types
                .insert(param.var.clone(), (ty.clone(), param.span));
            self.params.push(param);
        }
        let found = self.body(&function.body, function.span);
        let describe = |declared: &Type, found: &Type| {
            format!("{name} should return {declared}, but returns {found}")
        };
        self.solver
            .unify(&signature.result, &found, function.span, describe);
    }

    fn body(&mut self, body: &'a Body, span: Span) -> Type {
        body.bindings
            .iter()
            .for_each(|binding| self.binding(binding));
        self.atom(&body.result, span)
    }

    fn binding(
        &mut self,
        Binding {
            var,
            declared,
            value,
            span,
            ..
        }: &'a Binding,
    ) {
        let found = match value {
            Value::Closure(closure) => {
                let signature = self.signature(closure);
                self.types.insert(var.clone(), (signature.clone(), *span));
                self.function("this function", closure, &signature);
                signature
            }
            _ => {
                let found = self
                    .value(value, *span)
                    .and_then(|ty| self.solver.variables.resolve(&ty, *span));
                self.solver.diagnostics.recover(found).unwrap_or(Type::Any)
            }
        };
        let declared = self.solver.variables.declared(declared.as_ref());
        if !matches!(declared, Type::Unsolved(_)) {
            let describe = |declared: &Type, found: &Type| {
                format!(
                    "`%{}` is declared as {declared}, but its value is {found}",
                    var.name()
                )
            };
            self.solver.unify(&declared, &found, *span, describe);
        }
        self.solver.propagate();
        let is_stated = found == Type::Any && !matches!(declared, Type::Unsolved(_));
        self.types.insert(
            var.clone(),
            (if is_stated { declared } else { found }, *span),
        );
    }

    fn value(&mut self, value: &'a Value, span: Span) -> Result<Type> {
        Ok(match value {
            Value::Atom(atom) => self.atom(atom, span),
            Value::Call(call) => self.call(call, span)?,
            Value::Apply { callee, args } => {
                let name = match callee {
                    Atom::Global(name) => format!("`@{name}`"),
                    _ => "the function".to_owned(),
                };
                let (callee, args) = (self.atom(callee, span), self.atoms(args, span));
                self.solver.call(&name, &callee, args, span)
            }
            Value::GetItem(tuple, index) => {
                let tuple = self.atom(tuple, span);
                self.solver
                    .constrain(Relation::Field(*index), vec![tuple], span)
            }
            Value::If {
                condition,
                then,
                otherwise,
            } => {
                let (condition, truth) = (
                    self.atom(condition, span),
                    Type::tensor(Vec::new(), DType::BOOL),
                );
                self.solver.unify(&condition, &truth, span, |found, _| {
                    format!("the condition of `if` must be a bool, got {found}")
                });
                let (then, otherwise) = (self.body(then, span), self.body(otherwise, span));
                self.solver.unify(&then, &otherwise, span, |a, b| {
                    format!("the branches of `if` differ: {a} and {b}")
                });
                then
            }
            Value::Construct { constructor, args } => {
                let ((fields, data), args) =
                    (self.constructor(constructor, span)?, self.atoms(args, span));
                self.solver.call(
                    &format!("`{constructor}`"),
                    &function_type(Vec::new(), fields, data),
                    args,
                    span,
                )
            }
            Value::Match {
                subject,
                arms,
                complete,
            } => self.matching(subject, arms, *complete, span)?,
            Value::CallTir(_) | Value::MatchCast(..) | Value::Closure(_) => {
                unsupported!(span, "this node in a Relay function")
            }
        })
    }

    fn call(&mut self, call: &'a Call, span: Span) -> Result<Type> {
        let operator = operator::find(&call.op.name, span)?;
        operator.attributes(call, span)?;
        let mut operands = self.atoms(&call.args, span);
        let primitive = match operator.meaning {
            Meaning::Identity => return Ok(operands.remove(0)),
            Meaning::Typed(primitive) => primitive,
            _ => {
                return Ok(self.solver.constrain(
                    Relation::Operator(operator, call),
                    operands,
                    span,
                ));
            }
        };
        let content = match primitive {
            Primitive::Ref => return Ok(Type::Ref(Box::new(operands.remove(0)))),
            Primitive::CallLowered => {
                return Ok(self.solver.constrain(Relation::Spread, operands, span));
            }
            Primitive::Opaque => return Ok(Type::Any),
            Primitive::RefRead => self.solver.variables.fresh(),
            Primitive::RefWrite => operands.remove(1),
        };
        let describe = |needed: &Type, found: &Type| {
            format!("`{}` needs {needed}, got {found}", operator.name)
        };
        self.solver.variables.unify(
            &Type::Ref(Box::new(content.clone())),
            &operands[0],
            span,
            describe,
        )?;
        Ok(if matches!(primitive, Primitive::RefRead) {
            content
        } else {
            Type::UNIT
        })
    }

    /// The types of a constructor's fields and of its result, with new variables for the generic parameters.
    fn constructor(&mut self, name: &str, span: Span) -> Result<(Vec<Type>, Type)> {
        let Some((data_type, constructor)) = coverage::constructor(self.module, name) else {
            bail!(span, "there is no constructor `{name}`");
        };
        let variables = &mut self.solver.variables;
        let args: Vec<_> = data_type
            .type_params
            .iter()
            .map(|_| variables.fresh())
            .collect();
        let field = |field| {
            substitute(
                &variables.declared(Some(field)),
                &data_type.type_params,
                &args,
            )
        };
        Ok((
            constructor.fields.iter().map(field).collect(),
            Type::Data(data_type.name.clone(), args),
        ))
    }

    fn matching(
        &mut self,
        subject: &Atom,
        arms: &'a [Arm],
        complete: bool,
        span: Span,
    ) -> Result<Type> {
        let (subject, result) = (self.atom(subject, span), self.solver.variables.fresh());
        let mut is_well_typed = true;
        for arm in arms {
            let matched = self.pattern(&arm.pattern, arm.span)?;
            let describe = |matched: &Type, subject: &Type| {
                format!("this pattern matches {matched}, but the value is {subject}")
            };
            is_well_typed &= self
                .solver
                .diagnostics
                .recover(
                    self.solver
                        .variables
                        .unify(&matched, &subject, arm.span, describe),
                )
                .is_some();
            let found = self.body(&arm.body, arm.span);
            self.solver
                .unify(&found, &result, arm.span, |found, earlier| {
                    format!("this arm gives {found}, but an earlier one {earlier}")
                });
        }
        if complete && is_well_typed {
            self.solver
                .diagnostics
                .recover(coverage::check(self.module, arms, span));
        }
        Ok(result)
    }

    /// The type of the values that `pattern` can match.
    fn pattern(&mut self, pattern: &Pattern, span: Span) -> Result<Type> {
        let mut all = |patterns: &[Pattern]| {
            patterns
                .iter()
                .map(|it| self.pattern(it, span))
                .collect::<Result<Vec<_>>>()
        };
        Ok(match pattern {
            Pattern::Tuple(fields) => Type::Tuple(all(fields)?),
            Pattern::Constructor(name, fields) => {
                let found = all(fields)?;
                let (fields, data) = self.constructor(name, span)?;
                self.solver.call(
                    &format!("`{name}`"),
                    &function_type(Vec::new(), fields, data),
                    found,
                    span,
                )
            }
            Pattern::Wildcard => self.solver.variables.fresh(),
            Pattern::Var(var, declared) => {
                let ty = self.solver.variables.declared(declared.as_ref());
                self.types.insert(var.clone(), (ty.clone(), span));
                ty
            }
        })
    }

    fn atoms(&mut self, atoms: &[Atom], span: Span) -> Vec<Type> {
        atoms.iter().map(|atom| self.atom(atom, span)).collect()
    }

    fn atom(&mut self, atom: &Atom, span: Span) -> Type {
        match atom {
            Atom::Var(var) => self.types.get(var).map_or(Type::Any, |(ty, _)| ty.clone()),
            Atom::Tuple(fields) => Type::Tuple(self.atoms(fields, span)),
            Atom::Global(name) if name == self.name => self.own_type.clone(),
            Atom::Global(name) => self
                .module
                .get(name)
                .and_then(Func::as_graph)
                .map_or(Type::Any, |it| self.signature(it)),
            Atom::Constant(constant) if is_unknown(&constant.ty().clone().into()) => self
                .untyped
                .entry(constant.clone())
                .or_insert_with(|| self.solver.variables.fresh())
                .clone(),
            Atom::Meta(reference, _) => {
                self.solver.diagnostics.push(reference.unexpanded(span));
                Type::Any
            }
            other => Annotations::default().of(other).unwrap_or(Type::Any),
        }
    }

    /// Gives up on what nothing has determined. That is an error unless an omitted constant is the cause.
    fn close(&mut self) {
        self.solver.propagate();
        for ty in self.untyped.values() {
            if let Type::Unsolved(variable) = *self.solver.variables.head(ty) {
                self.solver.variables.settle(variable, Type::Any);
                self.solver.propagate();
            }
        }
        let open_in = |param: &Param| {
            first_variable(
                &self
                    .solver
                    .variables
                    .resolve(&self.types.get(&param.var)?.0, param.span)
                    .ok()?,
            )
        };
        let blamed: Map<u32, &Param> = self
            .params
            .iter()
            .rev()
            .filter_map(|param| Some((open_in(param)?, *param)))
            .collect();
        for (variable, span) in self.solver.stuck() {
            if *self.solver.variables.head(&Type::Unsolved(variable)) != Type::Unsolved(variable) {
                continue;
            }
            self.solver.diagnostics.push(match blamed.get(&variable) {
                Some(Param { var, span: at, .. }) => {
                    Diagnostic::invalid(*at, format!("nothing tells the type of `%{}`", var.name()))
                        .with_label(span, "it is needed here")
                        .with_help(format!(
                            "annotate it, as in `%{}: Tensor[(2, 3), float32]`",
                            var.name()
                        ))
                }
                None => Diagnostic::invalid(span, "nothing tells the type of this operand")
                    .with_help("annotate the result of the function that it comes from"),
            });
            self.solver.variables.settle(variable, Type::Any);
            self.solver.propagate();
        }
    }

    fn solved(&mut self, ty: &Type, span: Span) -> Type {
        let ty = self
            .solver
            .diagnostics
            .recover(self.solver.variables.resolve(ty, span))
            .unwrap_or(Type::Any);
        rewrite(&ty, &mut |part| {
            matches!(part, Type::Unsolved(_)).then_some(Type::Any)
        })
    }

    /// The function with what was found written into it.
    fn finish(&mut self, function: &Function) -> Function {
        self.close();
        let mut typed = function.clone();
        for (var, (ty, span)) in std::mem::take(&mut self.types) {
            typed.types.set(var, self.solved(&ty, span));
        }
        if let Type::Func(signature) = self.solved(&self.own_type.clone(), function.span) {
            typed.returns = Some(signature.result.clone());
        }
        let mut constants = Map::default();
        for (constant, ty) in std::mem::take(&mut self.untyped) {
            if let (Type::Tensor(tensor), Some(reference)) =
                (self.solved(&ty, function.span), constant.omitted_at())
                && tensor.dims.literal().is_some()
            {
                constants.insert(
                    constant.clone(),
                    Constant::omitted(tensor, reference.clone()),
                );
            }
        }
        typed.body.for_each_atom_mut(&mut |atom| {
            if let Atom::Constant(constant) = atom
                && let Some(with_type) = constants.get(constant)
            {
                *constant = with_type.clone();
            }
        });
        typed
    }
}

//! The constraints that unification alone cannot express. Each waits until its operands' types are known.

use std::collections::VecDeque;

use super::neural::implied_operand;
use super::operator::{Meaning, Operator, expand};
use super::unify::{Variables, find, first_variable};
use crate::Builder;
use tirlab_ir::graph::{Annotations, Atom, Call, Dims, Type, Var};
use tirlab_ir::{DType, Map, tir};
use tirlab_source::{Diagnostic, Diagnostics, Result, Span, bail};

pub(super) enum Relation<'a> {
    Operator(&'static Operator, &'a Call),
    Field(usize),
    /// The first operand is a function, and the second the tuple of its arguments.
    Spread,
}

/// Says that `result` follows from `operands` by `relation`.
pub(super) struct Constraint<'a> {
    pub(super) relation: Relation<'a>,
    pub(super) operands: Vec<Type>,
    pub(super) result: Type,
    pub(super) span: Span,
}

#[derive(Default)]
pub(super) struct Solver<'a> {
    pub(super) variables: Variables,
    pub(super) diagnostics: Diagnostics,
    /// By the variable that each waits for.
    waiting: Map<u32, Vec<Constraint<'a>>>,
}

impl<'a> Solver<'a> {
    pub(super) fn unify(
        &mut self,
        a: &Type,
        b: &Type,
        span: Span,
        describe: impl FnOnce(&Type, &Type) -> String,
    ) {
        self.diagnostics
            .recover(self.variables.unify(a, b, span, describe));
    }

    /// The result's type, which is a variable until the constraint can be applied.
    pub(super) fn constrain(
        &mut self,
        relation: Relation<'a>,
        operands: Vec<Type>,
        span: Span,
    ) -> Type {
        let result = self.variables.fresh();
        self.attempt(Constraint {
            relation,
            operands,
            result: result.clone(),
            span,
        });
        self.propagate();
        result
    }

    /// Applies every constraint that can be applied.
    pub(super) fn propagate(&mut self) {
        let mut ready = VecDeque::new();
        loop {
            let solved = self.variables.newly_solved.drain(..);
            ready.extend(
                solved
                    .filter_map(|variable| self.waiting.remove(&variable))
                    .flatten(),
            );
            let Some(constraint) = ready.pop_front() else {
                return;
            };
            self.attempt(constraint);
        }
    }

    /// The variables that constraints still wait for, oldest first, each with the place of one such constraint.
    pub(super) fn stuck(&self) -> Vec<(u32, Span)> {
        let mut stuck: Vec<_> = self
            .waiting
            .iter()
            .filter_map(|(variable, all)| Some((*variable, all.first()?.span)))
            .collect();
        stuck.sort_unstable();
        stuck
    }

    fn attempt(&mut self, constraint: Constraint<'a>) {
        let found = match self.apply(&constraint) {
            Ok(Type::Unsolved(variable)) if self.is_blocked_by(&constraint, variable) => {
                return self.waiting.entry(variable).or_default().push(constraint);
            }
            found => self.diagnostics.recover(found).unwrap_or(Type::Any),
        };
        let describe =
            |found: &Type, needed: &Type| format!("this gives {found}, where {needed} is needed");
        self.unify(&found, &constraint.result, constraint.span, describe);
    }

    /// A tuple's field may itself be a variable, and is then the answer rather than something to wait for.
    fn is_blocked_by(&self, constraint: &Constraint, variable: u32) -> bool {
        let is_operand = |ty| *self.variables.head(ty) == Type::Unsolved(variable);
        matches!(constraint.relation, Relation::Operator(..))
            || constraint.operands.iter().any(is_operand)
    }

    /// The result's type, or the variable to wait for.
    fn apply(
        &mut self,
        Constraint {
            relation,
            operands,
            span,
            ..
        }: &Constraint,
    ) -> Result<Type> {
        let last = operands
            .last()
            .map_or(Type::Any, |last| self.variables.head(last).clone());
        match (relation, last) {
            (Relation::Operator(operator, call), _) => {
                self.operator(operator, call, operands, *span)
            }
            (_, open @ (Type::Unsolved(_) | Type::Any)) => Ok(open),
            (Relation::Field(index), Type::Tuple(fields)) => match fields.get(*index) {
                Some(field) => Ok(field.clone()),
                None => bail!(
                    *span,
                    "a tuple of {} fields has no field {index}",
                    fields.len()
                ),
            },
            (Relation::Spread, Type::Tuple(args)) => {
                Ok(self.call("the function", &operands[0], args, *span))
            }
            (_, other) => bail!(
                *span,
                "this needs a tuple, got {}",
                self.variables.resolve(&other, *span)?
            ),
        }
    }

    /// The result of applying `callee`, which messages call `name`.
    pub(super) fn call(&mut self, name: &str, callee: &Type, args: Vec<Type>, span: Span) -> Type {
        let problem = match self.variables.instantiate(callee) {
            Type::Func(function) => {
                let params = function.params.as_deref().unwrap_or_default();
                if params.len() == args.len() {
                    for (index, (param, arg)) in params.iter().zip(&args).enumerate() {
                        self.unify(param, arg, span, |param, arg| {
                            format!("{name} needs {param} for argument {}, got {arg}", index + 1)
                        });
                    }
                    // Each call gives the callee's own symbolic sizes new values.
                    let result = self
                        .variables
                        .resolve(&function.result, span)
                        .unwrap_or(Type::Any);
                    return with_new_sizes(&result);
                }
                format!(
                    "{name} takes {} arguments, got {}",
                    params.len(),
                    args.len()
                )
            }
            open @ (Type::Unsolved(_) | Type::Any) => {
                let result = self.variables.fresh();
                let function = super::rule::function_type(Vec::new(), args, result.clone());
                self.unify(&open, &function, span, |_, function| {
                    format!("{name} cannot be used as {function}")
                });
                return result;
            }
            other => {
                format!(
                    "{name} is {}, which cannot be called",
                    self.variables.resolve(&other, span).unwrap_or(other)
                )
            }
        };
        self.diagnostics.push(Diagnostic::invalid(span, problem));
        Type::Any
    }

    fn operator(
        &mut self,
        operator: &Operator,
        call: &Call,
        operands: &[Type],
        span: Span,
    ) -> Result<Type> {
        let mut types = operands
            .iter()
            .map(|ty| self.variables.resolve(ty, span))
            .collect::<Result<Vec<_>>>()?;
        for position in 1..types.len() {
            if let (Type::Tensor(data), Type::Unsolved(variable)) = (&types[0], &types[position])
                && let Some(implied) = implied_operand(
                    operator.name,
                    &operator.attributes(call, span)?,
                    data,
                    position,
                )
            {
                self.variables.settle(*variable, implied);
                types[position] = self.variables.resolve(&types[position], span)?;
            }
        }
        if let Some(variable) = types.iter().find_map(first_variable) {
            return Ok(Type::Unsolved(variable));
        }
        if types
            .iter()
            .any(|ty| find(ty, &|part| is_unknown(part).then_some(())).is_some())
        {
            return Ok(Type::Any);
        }
        if let (Meaning::OnFloats(_), [only @ Type::Tensor(_)]) = (operator.meaning, &types[..]) {
            return Ok(only.clone());
        }
        expansion_type(call, &types, span).map_err(|error| {
            let operands = types.iter().enumerate().take(8);
            operands.fold(error, |error, (index, ty)| {
                error.with_label(call.arg_span(index), ty.to_string())
            })
        })
    }
}

/// `ty` with a new symbol for each size that is not a literal, which is Relay's `?`.
pub fn with_new_sizes(ty: &Type) -> Type {
    ty.map_exprs(&mut |extent| {
        extent
            .as_int()
            .map_or_else(|| tir::Var::new("n", DType::I64).expr(), tir::Expr::i64)
    })
}

/// Whether too little is known of the type to give an operator.
pub(super) fn is_unknown(ty: &Type) -> bool {
    match ty {
        Type::Tensor(tensor) => tensor.dims == Dims::Unknown || tensor.dtype.is_void(),
        other => *other == Type::Any,
    }
}

/// The type of the Relax bindings that `call` expands into, for operands of `types`.
pub(super) fn expansion_type(call: &Call, types: &[Type], span: Span) -> Result<Type> {
    let mut builder = Builder::new(Annotations::default());
    builder.at(span);
    let stand_in = |(arg, ty): (&Atom, &Type)| match arg.as_tensor() {
        Some(_) => arg.clone(),
        None => builder.param(Var::new("operand"), ty.clone()).var.into(),
    };
    let args = call.args.iter().zip(types).map(stand_in).collect();
    let result = expand(
        &Call::new(call.op.clone(), args, call.attrs.clone()),
        &mut builder,
    )?;
    Ok(builder.type_of(&result))
}

//! `relay.ScopeBuilder`, which writes `let` and `if` as statements.

use std::cell::RefCell;

use tirlab_ir::graph::{self, Atom, Var};
use tirlab_source::{Result, Span, bail, limits};

use super::{State, add, atom, expression, parameter};
use crate::script::parser::too_deep;
use crate::script::unbound::unbound_body;
use crate::script::{Arguments, Dialects, Operand, Parser, Value};

const BUILDER: &str = "relay.ScopeBuilder";
const BRANCH: &str = "relay.ScopeBuilder branch";

#[derive(Clone, Default)]
struct Scope {
    bindings: Vec<(Var, Atom, Span)>,
    /// The condition and the value of an `if` that waits for its `else`.
    pending: Option<(Atom, Atom)>,
    result: Option<Atom>,
}

/// The scopes that are open, outermost first.
type Scopes = RefCell<Vec<Scope>>;

/// What `with` enters. An `else` has no condition.
struct Branch {
    builder: Operand,
    condition: Option<Atom>,
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_alias("relay.scope_builder", "relay");
    dialects.register_function(BUILDER, "Builds `let` and `if`.", |parser, _| {
        Ok(parser.mutable(BUILDER, Scopes::new(vec![Scope::default()])))
    });
    dialects.register_method(BUILDER, "let", bind);
    dialects.register_method(BUILDER, "ret", |parser, call| {
        let [builder, value] = call.bind(2, ["self", "value"])?;
        let value = atom(parser, &value)?;
        innermost(&builder, |scope| scope.result = Some(value))?;
        Ok(Value::None)
    });
    dialects.register_query(BUILDER, "get", |parser, call| {
        let scope = innermost(&call.positional[0], |scope| scope.clone())?;
        Ok(expression(finished(parser, scope, call.span)?))
    });
    for name in ["if_scope", "else_scope"] {
        dialects.register_query(BUILDER, name, branch);
    }
    dialects.register_method(BRANCH, "__enter__", |_, call| {
        let mut open = scopes(&branch_of(&call)?.builder)?.borrow_mut();
        if open.len() > limits::NESTING {
            return Err(too_deep(call.span));
        }
        open.push(Scope::default());
        Ok(Value::None)
    });
    dialects.register_method(BRANCH, "__exit__", leave);
}

fn scopes(builder: &Operand) -> Result<&Scopes> {
    builder
        .value
        .as_object()
        .ok_or_else(|| builder.expected("a `relay.ScopeBuilder`"))
}

fn innermost<T>(builder: &Operand, work: impl FnOnce(&mut Scope) -> T) -> Result<T> {
    let found = scopes(builder)?.borrow_mut().last_mut().map(work);
    found.ok_or_else(|| builder.expected("a builder with an open scope"))
}

/// `let(variable, value)`, where the variable may be only a name.
fn bind(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [builder, var, value] = call.bind(3, ["self", "var", "value"])?;
    let var = match &var.value {
        Value::Str(name) => Var::new(name.clone()),
        _ => parameter(parser, &var)?.var,
    };
    let binding = (var.clone(), atom(parser, &value)?, call.span);
    innermost(&builder, |scope| scope.bindings.push(binding))?;
    Ok(expression(var.into()))
}

/// A branch is a part of its builder, so that one which is not followed spoils the whole.
fn branch(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let required = if call.name() == "if_scope" { 2 } else { 1 };
    let [builder, condition] = call.bind(required, ["self", "cond"])?;
    let condition = condition.given().map(|it| atom(parser, it)).transpose()?;
    let cell = builder.value.cell().cloned();
    let cell = cell.ok_or_else(|| builder.expected("a `relay.ScopeBuilder`"))?;
    Ok(Value::in_cell(BRANCH, Branch { builder, condition }, cell))
}

fn branch_of(call: &Arguments) -> Result<&Branch> {
    let branch = &call.positional[0];
    branch
        .value
        .as_object()
        .ok_or_else(|| branch.expected("a branch"))
}

fn leave(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let Branch { builder, condition } = branch_of(&call)?;
    let scope = scopes(builder)?.borrow_mut().pop().unwrap_or_default();
    let value = finished(parser, scope, call.span)?;
    match (condition, innermost(builder, |outer| outer.pending.take())?) {
        (Some(condition), None) => {
            innermost(builder, |outer| {
                outer.pending = Some((condition.clone(), value))
            })?;
        }
        (None, Some((condition, then))) => {
            let (then, otherwise) = (unbound_body(then), unbound_body(value));
            let choice = add(
                parser,
                graph::Value::If {
                    condition,
                    then,
                    otherwise,
                },
                call.span,
            );
            innermost(builder, |outer| outer.result = Some(choice))?;
        }
        _ => bail!(
            call.span,
            "each `if_scope` must be followed by one `else_scope`"
        ),
    }
    Ok(Value::None)
}

/// The scope's result, under its bindings.
fn finished(parser: &mut Parser<'_>, scope: Scope, span: Span) -> Result<Atom> {
    let Some(mut result) = scope.result else {
        bail!(span, "this scope has no value: end it with `ret`");
    };
    parser.spend(scope.bindings.len(), span)?;
    for (var, value, span) in scope.bindings.into_iter().rev() {
        result = parser
            .state::<State>()
            .unbound
            .add_let(var, value, result, span);
    }
    Ok(result)
}

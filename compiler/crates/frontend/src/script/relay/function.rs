//! `relay.Function`, calls of functions, and the way from an expression to a function of a module.

use std::sync::Arc;

use tirlab_ir::graph::{self, Atom, Function, Op, Param};
use tirlab_source::{Result, Span, bail};

use super::{EXPRESSION, State, add, atom, atoms, expression, parameter, types};
use crate::script::unbound::{Bindings, unbound_body};
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value, ir, program, python};

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_function(
        "relay.Function",
        "A function: (params, body).",
        |parser, call| {
            let [params, body, returns, _, attrs] =
                call.bind(2, ["params", "body", "ret_type", "type_params", "attrs"])?;
            let params = params
                .items()?
                .iter()
                .map(|param| parameter(parser, param))
                .collect::<Result<_>>()?;
            let mut function = relay_function(params, atom(parser, &body)?, call.span);
            function.returns = returns.given().map(types::type_of).transpose()?;
            function.attrs = attrs.attrs()?;
            Ok(closure(parser, function))
        },
    );
    dialects.register_function(
        "relay.Call",
        "A call of a function: (op, args).",
        |parser, call| {
            let [callee, args] = call.bind(2, ["op", "args"])?;
            apply(parser, &callee, &args.items()?, call.span)
        },
    );
    // In plain Python, a function of a module is called only to make an expression.
    for (receiver, name) in [
        (EXPRESSION, "__call__"),
        (ir::GLOBAL, Dialects::DEFAULT_TOKEN),
    ] {
        dialects.register_query(receiver, name, |parser, call| {
            apply(
                parser,
                &call.positional[0],
                &call.variadic()?[1..],
                call.span,
            )
        });
    }
    for name in ["as_function", "__program__"] {
        dialects.register_query(EXPRESSION, name, as_function);
    }
    dialects.register_query(EXPRESSION, "with_attr", |parser, call| {
        let [function, key, value] = call.bind(3, ["self", "attr_key_or_dict", "attr_value"])?;
        let mut function = function_of(parser, &function)?;
        function.attrs.set(
            &key.string()?,
            crate::script::signature::plain(value.attr()?),
        );
        Ok(closure(parser, function))
    });
    dialects.register_operator(EXPRESSION, Operator::Attribute, 0, attribute);
    dialects.register_function(
        "relay.analysis.free_vars",
        "The variables that an expression needs.",
        |parser, call| {
            let value = atom(parser, &call.bind(1, ["expr"])?[0])?;
            let free = free_parameters(parser, &value, call.span)?;
            Ok(parser.list(
                free.into_iter()
                    .map(|param| expression(param.var.into()))
                    .collect(),
            ))
        },
    );
    // A program is typed in any case.
    dialects.register_function("relay.testing.run_infer_type", "", |_, call| {
        Ok(call.bind(1, ["expr"])?[0].value.clone())
    });
    dialects.register_function("relay.testing.run_opt_pass", "", run_pass);
    dialects.register_function(
        "relay.bind",
        "Replaces variables with expressions.",
        bind_variables,
    );
    dialects.register_function(
        "relay.build_module.bind_params_by_name",
        "Makes parameters constants.",
        bind_parameters,
    );
}

fn relay_function(params: Vec<Param>, result: Atom, span: Span) -> Function {
    Function {
        dialect: Op::RELAY.into(),
        ..Function::new(params, unbound_body(result), span)
    }
}

fn closure(parser: &mut Parser<'_>, function: Function) -> Value {
    let span = function.span;
    expression(add(parser, graph::Value::Closure(Arc::new(function)), span))
}

fn apply(parser: &mut Parser<'_>, callee: &Operand, args: &[Operand], span: Span) -> Result<Value> {
    let (callee, args) = (atom(parser, callee)?, atoms(parser, args)?);
    Ok(expression(add(
        parser,
        graph::Value::Apply { callee, args },
        span,
    )))
}

fn free_parameters(parser: &mut Parser<'_>, value: &Atom, span: Span) -> Result<Vec<Param>> {
    let state = parser.state::<State>();
    let (free, visited) = state.unbound.free_vars(value);
    let params = free
        .iter()
        .filter_map(|var| state.variables.get(var))
        .cloned()
        .collect();
    parser.spend(visited, span)?;
    Ok(params)
}

/// The function that `operand` is. Any other expression is the body of a function of its free variables.
fn function_of(parser: &mut Parser<'_>, operand: &Operand) -> Result<Function> {
    let value = atom(parser, operand)?;
    if let Some((graph::Value::Closure(function), _)) =
        parser.state::<State>().unbound.value(&value)
    {
        return Ok(Function::clone(function));
    }
    Ok(relay_function(
        free_parameters(parser, &value, operand.span)?,
        value,
        operand.span,
    ))
}

fn as_function(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [own] = call.bind(1, ["self"])?;
    let mut function = function_of(parser, &own)?;
    let free = free_parameters(parser, &function.body.result, own.span)?;
    if let Some(missing) = free
        .iter()
        .find(|param| function.params.iter().all(|given| given.var != param.var))
    {
        bail!(
            function.span,
            "the function uses `{}`, which is not among its parameters",
            missing.var.name()
        );
    }
    let mut bindings = Bindings::default();
    bindings.dataflow = true;
    function.body.result = parser
        .state::<State>()
        .unbound
        .bind(&function.body.result, &mut bindings)?;
    parser.spend(bindings.count, own.span)?;
    function.body.bindings = bindings.list;
    let span = function.span;
    Ok(program::function(parser, "main", function.into(), span))
}

/// `run_opt_pass(function, pass)`.
fn run_pass(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [subject, pass] = call.bind(2, ["expr", "opt_pass"])?;
    let one = |value: Value| Arguments::new(vec![subject.with(value)], call.span);
    let module = parser.call_named("IRModule.from_expr", one(subject.value.clone()))?;
    let result = subject.with(parser.call(&pass, one(module))?);
    parser.apply(Operator::Index, &[result, subject.with("main")], call.span)
}

/// `bind(function, {variable: expression})`.
fn bind_variables(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [subject, values] = call.bind(2, ["expr", "binds"])?;
    let whole = atom(parser, &subject)?;
    let known = parser.state::<State>().unbound.value(&whole);
    if !matches!(known, Some((graph::Value::Closure(_), _))) {
        tirlab_source::unsupported!(subject.span, "`relay.bind` of anything but a function");
    }
    let mut function = function_of(parser, &subject)?;
    for (var, value) in values.entries()? {
        let (var, value) = (parameter(parser, &var)?.var, atom(parser, &value)?);
        if !free_parameters(parser, &value, call.span)?.is_empty() {
            tirlab_source::unsupported!(values.span, "binding a parameter to other variables");
        }
        function.params.retain(|param| param.var != var);
        let body = function.body.result.clone();
        function.body.result = parser
            .state::<State>()
            .unbound
            .add_let(var, value, body, call.span);
    }
    Ok(closure(parser, function))
}

/// `bind_params_by_name(function, {name: array})`.
fn bind_parameters(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [function, values] = call.bind(2, ["func", "params"])?;
    let mut function = function_of(parser, &function)?;
    for (name, value) in values.entries()? {
        let name = name.string()?;
        if let Some(position) = function
            .params
            .iter()
            .position(|param| *param.var.name() == name)
        {
            let (var, body) = (
                function.params.remove(position).var,
                function.body.result.clone(),
            );
            let value = python::tensor(&value, None)?.into();
            function.body.result = parser
                .state::<State>()
                .unbound
                .add_let(var, value, body, call.span);
        }
    }
    Ok(closure(parser, function))
}

fn attribute(
    parser: &mut Parser<'_>,
    _: Operator,
    operands: &[Operand],
    span: Span,
) -> Result<Value> {
    let (own, name) = (&operands[0], operands[1].string()?);
    Ok(match &*name {
        "name_hint" => Value::Str(parameter(parser, own)?.var.name().clone()),
        "type_annotation" => parameter(parser, own)?
            .declared
            .map_or(Value::None, Value::from),
        "params" => Value::tuple(
            function_of(parser, own)?
                .params
                .into_iter()
                .map(|param| expression(param.var.into())),
        ),
        "body" => expression(function_of(parser, own)?.body.result),
        "tuple_value" => expression(atom(parser, own)?),
        _ => tirlab_source::unsupported!(span, "`{name}` of a Relay expression"),
    })
}

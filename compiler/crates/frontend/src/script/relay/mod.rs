//! The `relay` dialect: Relay's Python API. It builds the same functions as Relay's text does.

mod function;
mod operators;
mod scopes;
mod types;
mod workloads;

use tirlab_ir::graph::{self, Atom, Param, Var};
use tirlab_ir::{DType, Map};
use tirlab_source::{Result, Span, bail};

use super::dispatch::{Function, Passing};
use super::unbound::{Unbound, unbound_body};
use super::{Arguments, Dialects, Operand, Operator, Parser, Value, program, python};

const EXPRESSION: &str = "relay.Expr";

#[derive(Default)]
struct State {
    unbound: Unbound,
    /// Each `relay.var`, as the parameter that it can be.
    variables: Map<Var, Param>,
}

struct Expression {
    atom: Atom,
    /// How many fields it has, for the results of `split` and its like, which Python can unpack.
    fields: Option<usize>,
}

pub(super) fn register(dialects: &mut Dialects) {
    for alias in [
        "tvm.relay",
        "relay.op",
        "relay.expr",
        "relay.ty",
        "relay.function",
        "relay.tensor",
    ] {
        dialects.register_alias(alias, "relay");
    }
    dialects.register_alias("relay.qnn.op", "relay.qnn");
    dialects.register_family(
        "relay",
        ["var", "Var"],
        "A variable: (name, shape, dtype).",
        variable,
    );
    let make_constant = Function::new(Passing::Live, |parser, call| {
        let [value, dtype] = call.bind(1, ["value", "dtype"])?;
        Ok(expression(constant(
            parser,
            &value,
            dtype.given().map(Operand::dtype).transpose()?,
        )?))
    });
    for name in ["relay.const", "relay.Constant"] {
        dialects.define_function(name, make_constant);
    }
    dialects.register_alias("relay.GlobalVar", "I.GlobalVar");
    dialects.register_function("relay.Tuple", "A tuple of expressions.", |parser, call| {
        let [fields] = call.bind(1, ["fields"])?;
        let fields = Atom::Tuple(atoms(parser, &fields.items()?)?);
        Ok(expression(add(
            parser,
            graph::Value::Atom(fields),
            call.span,
        )))
    });
    dialects.register_function(
        "relay.TupleGetItem",
        "A field of a tuple.",
        |parser, call| {
            field(
                parser,
                Operator::Index,
                &call.bind(2, ["tuple_value", "index"])?,
                call.span,
            )
        },
    );
    dialects.register_function(
        "relay.TupleWrapper",
        "A tuple that Python can unpack.",
        |parser, call| {
            let [tuple, size] = call.bind(2, ["tuple_value", "size"])?;
            let fields = usize::try_from(size.int()?).ok();
            Ok(Value::object(
                EXPRESSION,
                Expression {
                    atom: atom(parser, &tuple)?,
                    fields,
                },
            ))
        },
    );
    dialects.register_function("relay.If", "One of two expressions.", |parser, call| {
        let [condition, then, otherwise] = call.bind(3, ["cond", "true_branch", "false_branch"])?;
        let (then, otherwise) = (
            unbound_body(atom(parser, &then)?),
            unbound_body(atom(parser, &otherwise)?),
        );
        let condition = atom(parser, &condition)?;
        Ok(expression(add(
            parser,
            graph::Value::If {
                condition,
                then,
                otherwise,
            },
            call.span,
        )))
    });
    dialects.register_function(
        "relay.Let",
        "Names a value in an expression.",
        |parser, call| {
            let [var, value, body] = call.bind(3, ["variable", "value", "body"])?;
            let (var, value, body) = (
                parameter(parser, &var)?.var,
                atom(parser, &value)?,
                atom(parser, &body)?,
            );
            let whole = expression(
                parser
                    .state::<State>()
                    .unbound
                    .add_let(var, value, body, call.span),
            );
            program::note_unfinished(parser, Operand::new(whole.clone(), call.span));
            Ok(whole)
        },
    );
    dialects.register_operator(EXPRESSION, Operator::Index, 0, field);
    dialects.register_query(EXPRESSION, "astuple", |parser, call| {
        Ok(expression(atom(parser, &call.positional[0])?))
    });
    dialects.register_query(EXPRESSION, "__iter__", |parser, call| {
        let tuple = &call.positional[0];
        let count = tuple
            .value
            .as_object::<Expression>()
            .and_then(|it| it.fields);
        let count = count.ok_or_else(|| tuple.expected("a tuple whose length Python knows"))?;
        parser.spend(count, call.span)?;
        let each = |index| {
            field(
                parser,
                Operator::Index,
                &[tuple.clone(), tuple.with(index as i64)],
                tuple.span,
            )
        };
        Ok(Value::tuple(
            (0..count).map(each).collect::<Result<Vec<_>>>()?,
        ))
    });
    function::register(dialects);
    operators::register(dialects);
    scopes::register(dialects);
    types::register(dialects);
    workloads::register(dialects);
}

fn expression(atom: Atom) -> Value {
    Value::object(EXPRESSION, Expression { atom, fields: None })
}

fn add(parser: &mut Parser<'_>, value: graph::Value, span: Span) -> Atom {
    let atom = parser
        .state::<State>()
        .unbound
        .add(Var::new("lv"), value, span);
    program::note_unfinished(parser, Operand::new(expression(atom.clone()), span));
    atom
}

fn constant(parser: &mut Parser<'_>, value: &Operand, dtype: Option<DType>) -> Result<Atom> {
    python::constant(parser, value, dtype).map(Atom::from)
}

fn atom(parser: &mut Parser<'_>, operand: &Operand) -> Result<Atom> {
    match &operand.value {
        Value::Tuple(_) => Ok(Atom::Tuple(atoms(parser, &operand.items()?)?)),
        value if let Some(Expression { atom, .. }) = value.as_object() => Ok(atom.clone()),
        value if let Some(name) = super::ir::global_name(value) => Ok(Atom::Global(name)),
        _ if operand.is_number() => Err(operand
            .expected("a Relay expression")
            .with_help("write a number as `relay.const(…)`")),
        _ => Err(operand.expected("a Relay expression")),
    }
}

fn atoms(parser: &mut Parser<'_>, operands: &[Operand]) -> Result<Vec<Atom>> {
    operands
        .iter()
        .map(|operand| atom(parser, operand))
        .collect()
}

fn parameter(parser: &mut Parser<'_>, operand: &Operand) -> Result<Param> {
    let atom = atom(parser, operand)?;
    let param = atom
        .as_var()
        .and_then(|var| parser.state::<State>().variables.get(var));
    param
        .cloned()
        .ok_or_else(|| operand.expected("a `relay.var`"))
}

fn variable(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [name, annotation, shape, dtype] =
        call.bind(1, ["name_hint", "type_annotation", "shape", "dtype"])?;
    let declared = match (annotation.given(), shape.given()) {
        (Some(_), Some(_)) => bail!(call.span, "give a variable either a type or a shape"),
        (Some(annotation), None) => Some(types::type_of(annotation)?),
        (None, Some(shape)) => Some(types::tensor(shape, &dtype)?),
        (None, None) => None,
    };
    let var = Var::new(name.string()?);
    parser.state::<State>().variables.insert(
        var.clone(),
        Param {
            var: var.clone(),
            declared,
            span: call.span,
        },
    );
    Ok(expression(var.into()))
}

fn field(parser: &mut Parser<'_>, _: Operator, operands: &[Operand], span: Span) -> Result<Value> {
    let Ok(index) = usize::try_from(operands[1].int()?) else {
        bail!(
            operands[1].span,
            "the index of a tuple's field cannot be negative"
        );
    };
    let tuple = atom(parser, &operands[0])?;
    Ok(expression(add(
        parser,
        graph::Value::GetItem(tuple, index),
        span,
    )))
}

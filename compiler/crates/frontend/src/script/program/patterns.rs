//! Dataflow patterns as values, in the spelling of TVM's pattern language.

use crate::script::{Arguments, Dialects, FunctionHandler, Operand, Operator, Parser, Value};
use tirlab_ir::Name;
use tirlab_pattern::{self as pattern, Pattern};
use tirlab_source::{Diagnostic, Result, Span};

const PATTERN: &str = "pattern";
/// `is_op("a")` or `is_op("a") | is_op("b")`, before its operands.
const OPERATORS: &str = "operator pattern";

/// Real patterns have a few dozen nodes. Sharing can double the count on each line.
const PATTERN_NODES: usize = 1_000;

struct Operators(Vec<(Name, Span)>);

pub(super) fn register(dialects: &mut Dialects) {
    let functions: [(&str, FunctionHandler); 6] = [
        ("wildcard", |_, call| {
            call.bind(0, []).and_then(|[]| value(pattern::wildcard()))
        }),
        ("is_constant", |_, call| {
            call.bind(0, [])
                .and_then(|[]| value(pattern::is_constant()))
        }),
        ("is_const", |_, call| {
            call.bind(0, [])
                .and_then(|[]| value(pattern::is_constant()))
        }),
        ("is_tuple", |_, call| {
            let [fields] = call.bind(1, ["fields"])?;
            value(pattern::is_tuple(patterns(&fields.items()?)?))
        }),
        ("is_tuple_get_item", |_, call| {
            let [tuple, index] = call.bind(1, ["tuple_value", "index"])?;
            let index = index.given().map(Operand::int).transpose()?;
            let index = index.and_then(|index| usize::try_from(index).ok());
            value(pattern::is_tuple_get_item(pattern_of(&tuple)?, index))
        }),
        ("is_op", |_, call| {
            let [name] = call.bind(1, ["op_name"])?;
            Ok(Value::object(
                OPERATORS,
                Operators(vec![(name.string()?, name.span)]),
            ))
        }),
    ];
    for (name, handler) in functions {
        dialects.register_anywhere(name);
        dialects.register_function(name, "A dataflow pattern.", handler);
    }
    for name in ["has_attr", "has_dtype", "has_shape", "optional"] {
        dialects.register_query(PATTERN, name, refine);
    }
    for operator in [
        Operator::BitOr,
        Operator::Add,
        Operator::Sub,
        Operator::Mul,
        Operator::Div,
    ] {
        dialects.register_operator(PATTERN, operator, 0, combine);
    }
    dialects.register_query(OPERATORS, "__call__", call_operators);
    dialects.register_operator(
        OPERATORS,
        Operator::BitOr,
        0,
        |parser, _, operands, span| {
            let names = [operators(&operands[0])?, operators(&operands[1])?].concat();
            parser.spend(names.len(), span)?;
            Ok(Value::object(OPERATORS, Operators(names)))
        },
    );
}

fn value(pattern: Pattern) -> Result<Value> {
    if pattern.size() > PATTERN_NODES {
        let message = format!("the pattern passes the limit of {PATTERN_NODES} nodes");
        return Err(Diagnostic::limit(Span::NONE, message));
    }
    Ok(Value::object(PATTERN, pattern))
}

pub(super) fn pattern_of(operand: &Operand) -> Result<Pattern> {
    let found = operand.value.as_object().cloned();
    found.ok_or_else(|| operand.expected("a pattern, such as `is_op(\"nn.relu\")(wildcard())`"))
}

fn patterns(operands: &[Operand]) -> Result<Vec<Pattern>> {
    operands.iter().map(pattern_of).collect()
}

fn operators(operand: &Operand) -> Result<&[(Name, Span)]> {
    match operand.value.as_object() {
        Some(Operators(names)) => Ok(names),
        None => Err(operand.expected("an operator, such as `is_op(\"nn.relu\")`")),
    }
}

fn call_operators(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let (callee, operands) = (&call.positional[0], patterns(&call.variadic()?[1..])?);
    let mut either: Option<Pattern> = None;
    for (name, span) in operators(callee)?.iter().take(PATTERN_NODES + 1) {
        let next =
            pattern::is_op(name, operands.iter().cloned()).map_err(|error| error.or_at(*span))?;
        either = Some(match either {
            Some(earlier) => earlier.or(next),
            None => next,
        });
    }
    value(either.ok_or_else(|| callee.expected("an operator"))?)
}

fn combine(_: &mut Parser<'_>, operator: Operator, operands: &[Operand], _: Span) -> Result<Value> {
    let (left, right) = (pattern_of(&operands[0])?, pattern_of(&operands[1])?);
    let name = match operator {
        Operator::Add => "add",
        Operator::Sub => "subtract",
        Operator::Mul => "multiply",
        Operator::Div => "divide",
        _ => return value(left.or(right)),
    };
    value(pattern::is_op(name, [left, right])?)
}

fn refine(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    call.positional
        .extend(call.keywords.drain(..).map(|(_, operand)| operand));
    let [receiver, given] = call.bind(2, ["self", "value"])?;
    let inner = pattern_of(&receiver)?;
    value(match call.name() {
        "has_attr" => inner.has_attr(given.attrs()?),
        "has_dtype" => inner.has_dtype(given.dtype()?),
        "has_shape" => inner.has_shape(
            given
                .items()?
                .iter()
                .map(Operand::int)
                .collect::<Result<Vec<_>>>()?,
        ),
        _ => {
            let longer = parser.call(&given, Arguments::new(vec![receiver], call.span))?;
            // The longer form goes first, or the shorter would always win inside a larger pattern.
            pattern_of(&given.with(longer))?.or(inner)
        }
    })
}

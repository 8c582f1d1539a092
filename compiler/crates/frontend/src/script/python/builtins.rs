//! The functions of Python and its standard library that programs compute their constants with.

use std::f64::consts;

use super::operators::{equal, float, order};
use super::strings;
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value};
use tirlab_source::{Result, bail};

pub(super) fn register(dialects: &mut Dialects) {
    let mut function = |name, handler| {
        dialects.register_function(name, "Python's function of this name.", handler)
    };
    function("range", range);
    function("len", |_, call| {
        Ok(Value::Int(only(&call)?.items()?.len() as i128))
    });
    function("tuple", sequence);
    function("list", sequence);
    function("reversed", |_, call| {
        Ok(values(only(&call)?.items()?.into_iter().rev()))
    });
    function("enumerate", |_, call| {
        let items = (0..).zip(only(&call)?.items()?);
        Ok(Value::tuple(items.map(|(index, item)| {
            Value::tuple([Value::Int(index), item.value])
        })))
    });
    function("zip", zip);
    function("dict", |_, call| {
        Arguments {
            keywords: Vec::new(),
            ..call.clone()
        }
        .bind(0, [])?;
        Ok(Value::Dict(
            call.keywords
                .into_iter()
                .flat_map(|(key, item)| [Value::Str(key), item.value])
                .collect(),
        ))
    });
    function("slice", |_, call| {
        let [first, second, step] = call.bind(1, ["start", "stop", "step"])?;
        let parts = if call.positional.len() == 1 {
            [second, first, step]
        } else {
            [first, second, step]
        };
        Ok(Value::Slice(
            parts.into_iter().map(|part| part.value).collect(),
        ))
    });
    function("min", extreme);
    function("max", extreme);
    function("sum", |parser, call| {
        fold(parser, &call, Operator::Add, Value::Int(0))
    });
    function("math.prod", |parser, call| {
        fold(parser, &call, Operator::Mul, Value::Int(1))
    });
    function("all", |parser, call| {
        fold(parser, &call, Operator::And, Value::Bool(true))
    });
    function("any", |parser, call| {
        fold(parser, &call, Operator::Or, Value::Bool(false))
    });
    function("abs", |_, call| match only(&call)? {
        Operand {
            value: Value::Int(value),
            ..
        } => Ok(Value::Int(value.saturating_abs())),
        other => Ok(number(&other)?.abs().into()),
    });
    function("bool", |_, call| Ok(only(&call)?.flag()?.into()));
    function("int", |_, call| to_integer(&call, f64::trunc));
    function("round", |_, call| to_integer(&call, f64::round_ties_even));
    function("math.floor", |_, call| to_integer(&call, f64::floor));
    function("math.ceil", |_, call| to_integer(&call, f64::ceil));
    function("float", |_, call| Ok(number(&only(&call)?)?.into()));
    function("str", |parser, call| {
        Ok(strings::text_of(parser, &only(&call)?)?.into())
    });
    function("math.sqrt", |_, call| {
        Ok(number(&only(&call)?)?.sqrt().into())
    });
    function("math.exp", |_, call| {
        Ok(libm::exp(number(&only(&call)?)?).into())
    });
    function("math.log", |_, call| {
        Ok(libm::log(number(&only(&call)?)?).into())
    });
    function("math.log2", |_, call| {
        Ok(libm::log2(number(&only(&call)?)?).into())
    });
    function("print", |_, _| Ok(Value::None));
    function("TypeVar", |_, mut call| {
        call.ignore(&["bound"]);
        Ok(Value::TypeVar(only(&call)?.string()?))
    });
    dialects.register_alias("typing.TypeVar", "TypeVar");
    dialects.register_constant("__name__", || "__main__".into());
    dialects.register_constant("math.pi", || consts::PI.into());
    dialects.register_constant("math.e", || consts::E.into());
    dialects.register_constant("math.inf", || f64::INFINITY.into());
    dialects.register_constant("math.nan", || f64::NAN.into());
    // TVM prints these bare in attributes.
    dialects.register_constant("inf", || f64::INFINITY.into());
    dialects.register_constant("nan", || f64::NAN.into());

    dialects.register_method("str", "format", strings::format);
    dialects.register_method("str", "startswith", |_, call| {
        let [text, prefix] = call.bind(2, ["self", "prefix"])?;
        Ok(text.string()?.starts_with(&*prefix.string()?).into())
    });
    dialects.register_method("dict", "get", |_, call| {
        let [dict, key, default] = call.bind(2, ["self", "key", "default"])?;
        let found = dict
            .entries()?
            .into_iter()
            .rfind(|(candidate, _)| equal(&candidate.value, &key.value));
        Ok(found.map_or(default, |(_, value)| value).value)
    });
    dialects.register_method("dict", "items", |_, call| {
        Ok(Value::tuple(
            only(&call)?
                .entries()?
                .into_iter()
                .map(|(key, value)| values([key, value])),
        ))
    });
}

fn only(call: &Arguments) -> Result<Operand> {
    let [only] = call.bind(1, ["x"])?;
    Ok(only)
}

fn values(operands: impl IntoIterator<Item = Operand>) -> Value {
    Value::tuple(operands.into_iter().map(|operand| operand.value))
}

pub(super) fn number(operand: &Operand) -> Result<f64> {
    let found = match &operand.value {
        Value::Str(text) => text.trim().parse().ok(),
        Value::Expr(expr) => expr.as_scalar().map(|value| value.to_f64(expr.dtype())),
        other => float(other),
    };
    found.ok_or_else(|| operand.expected("a number that is known while parsing"))
}

fn to_integer(call: &Arguments, round: fn(f64) -> f64) -> Result<Value> {
    let operand = only(call)?;
    if let Ok(exact) = operand.int() {
        return Ok(exact.into());
    }
    match round(number(&operand)?) {
        value if value.abs() < i128::MAX as f64 => Ok(Value::Int(value as i128)),
        value => bail!(
            operand.span,
            "{value} is not an integer that fits in 128 bits"
        ),
    }
}

fn sequence(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [items] = call.bind(0, ["iterable"])?;
    Ok(values(
        items.given().map_or(Ok(Vec::new()), Operand::items)?,
    ))
}

pub(super) fn range(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [first, second, step] = call.bind(1, ["start", "stop", "step"])?;
    let (start, stop) = if second.given().is_some() {
        (first.int()?, second.int()?)
    } else {
        (0, first.int()?)
    };
    let (start, stop, step) = (
        i128::from(start),
        i128::from(stop),
        i128::from(step.given().map_or(Ok(1), Operand::int)?),
    );
    if step == 0 {
        bail!(call.span, "the step of a range cannot be zero");
    }
    let count = ((stop - start + step - step.signum()) / step).max(0);
    parser.spend(usize::try_from(count).unwrap_or(usize::MAX), call.span)?;
    Ok(Value::tuple(
        (0..count).map(|index| Value::Int(start + index * step)),
    ))
}

fn zip(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let columns = call
        .variadic()?
        .iter()
        .map(Operand::items)
        .collect::<Result<Vec<_>>>()?;
    let length = columns.iter().map(Vec::len).min().unwrap_or(0);
    Ok(Value::tuple((0..length).map(|row| {
        values(columns.iter().map(|column| column[row].clone()))
    })))
}

fn extreme(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let mut items = call.spread()?.into_iter();
    let Some(mut best) = items.next() else {
        bail!(call.span, "`{}` needs at least one value", call.name)
    };
    for item in items {
        let Some(order) = order(&item.value, &best.value) else {
            let culprit = if item.is_number() { best } else { item };
            let error = culprit.expected("a number that is known while parsing");
            return Err(error.with_help(format!("for expressions, use `T.{}`", call.name)));
        };
        if order.is_ne() && order.is_lt() == (call.name() == "min") {
            best = item;
        }
    }
    Ok(best.value)
}

pub(super) fn fold(
    parser: &mut Parser<'_>,
    call: &Arguments,
    operator: Operator,
    identity: Value,
) -> Result<Value> {
    let [items, start] = call.bind(1, ["iterable", "start"])?;
    let start = start
        .given()
        .cloned()
        .unwrap_or(Operand::new(identity, call.span));
    let total = items.items()?.into_iter().try_fold(start, |total, item| {
        parser.join(operator, Some(total), item)
    });
    Ok(total?.value)
}

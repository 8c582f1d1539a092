//! Python's built-in functions.

use super::compare::{order, plain_number};
use super::dicts::Table;
use super::format::{formatted, repr, text_of};
use super::lists::{self, keyed, values_of};
use super::operators::{float, integer};
use super::{classes, holds, numpy};
use crate::script::dispatch::{Function, Passing};
use crate::script::{
    Arguments, Dialects, FunctionHandler, Operand, Operator, Parser, Value, program,
};
use tirlab_ir::DType;
use tirlab_source::{Result, Span, bail};

pub(super) fn register(dialects: &mut Dialects) {
    register_sequences(dialects);
    register_conversions(dialects);
    dialects.define_function(
        "print",
        Function::new(Passing::Unknown, |_, _| Ok(Value::None)),
    );
    dialects.register_function("TypeVar", "A symbolic size.", |_, mut call| {
        call.ignore(&["bound"]);
        Ok(Value::TypeVar(only(&call)?.string()?))
    });
    dialects.register_alias("typing.TypeVar", "TypeVar");
    dialects.register_constant("__name__", || "__main__".into());
    // TVM prints these bare in attributes.
    dialects.register_constant("inf", || f64::INFINITY.into());
    dialects.register_constant("nan", || f64::NAN.into());
}

fn register_sequences(dialects: &mut Dialects) {
    let mut function = |name, handler: FunctionHandler| {
        dialects.define_function(name, Function::new(Passing::Live, handler));
    };
    function("range", range);
    function("len", len);
    function("tuple", |parser, call| {
        Ok(Value::tuple(items(parser, &call)?))
    });
    function("list", |parser, call| {
        let items = items(parser, &call)?;
        Ok(parser.list(items))
    });
    function("iter", |parser, call| {
        let items = items(parser, &call)?;
        Ok(parser.iterator(items))
    });
    function("sorted", |parser, call| {
        let items = lists::sorted(parser, &call)?;
        Ok(parser.list(items))
    });
    function("reversed", |parser, call| {
        Ok(Value::tuple(items(parser, &call)?.into_iter().rev()))
    });
    function("enumerate", |parser, call| {
        let [items, start] = call.bind(1, ["iterable", "start"])?;
        let start = i128::from(start.given().map_or(Ok(0), Operand::int)?);
        let pairs = (start..).zip(values_of(parser, &items)?);
        Ok(Value::tuple(pairs.map(|(index, item)| {
            Value::tuple([Value::Int(index), item])
        })))
    });
    function("zip", |parser, mut call| {
        call.ignore(&["strict"]);
        let rows = rows(parser, call.variadic()?)?.into_iter();
        Ok(Value::tuple(rows.map(|row| {
            Value::tuple(row.into_iter().map(|item| item.value))
        })))
    });
    function("map", map);
    function("filter", filter);
    function("slice", |_, call| {
        let [first, second, step] = call.bind(1, ["start", "stop", "step"])?;
        let parts = match call.positional.len() {
            1 => [second, first, step],
            _ => [first, second, step],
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
    function("all", |parser, call| quantify(parser, &call, Operator::And));
    function("any", |parser, call| quantify(parser, &call, Operator::Or));
}

fn register_conversions(dialects: &mut Dialects) {
    let mut function = |name, handler: FunctionHandler| {
        dialects.define_function(name, Function::new(Passing::Live, handler));
    };
    function("bool", |parser, call| {
        Ok(holds(parser, &only(&call)?)?.into())
    });
    function("int", int);
    function("float", to_float);
    function("str", |parser, call| {
        Ok(text_of(parser, &only(&call)?)?.into())
    });
    function("repr", |parser, call| {
        Ok(repr(parser, &only(&call)?)?.into())
    });
    function("format", |parser, call| {
        let [value, specification] = call.bind(1, ["value", "format_spec"])?;
        let specification = specification
            .given()
            .map_or(Ok("".into()), Operand::string)?;
        Ok(formatted(parser, &value, &specification)?.into())
    });
    function("ord", |_, call| {
        let text = only(&call)?;
        let letter = text
            .string()?
            .parse::<char>()
            .map_err(|_| text.expected("one character"))?;
        Ok(Value::Int(u32::from(letter).into()))
    });
    function("chr", |_, call| {
        let code = only(&call)?;
        let letter = u32::try_from(code.int()?).ok().and_then(char::from_u32);
        Ok(letter
            .ok_or_else(|| code.expected("a character's code"))?
            .to_string()
            .into())
    });
    function("abs", abs);
    function("round", round);
    function("pow", |parser, call| {
        parser.apply(Operator::Pow, &call.bind(2, ["base", "exp"])?, call.span)
    });
    function("divmod", |parser, call| {
        let operands = call.bind(2, ["a", "b"])?;
        let quotient = parser.apply(Operator::FloorDiv, &operands, call.span)?;
        Ok(Value::tuple([
            quotient,
            parser.apply(Operator::Mod, &operands, call.span)?,
        ]))
    });
    function("isinstance", is_instance);
    function("getattr", classes::get_attribute);
    function("hasattr", classes::get_attribute);
}

pub(super) fn only(call: &Arguments) -> Result<Operand> {
    let [only] = call.bind(1, ["x"])?;
    Ok(only)
}

fn items(parser: &mut Parser<'_>, call: &Arguments) -> Result<Vec<Value>> {
    let [items] = call.bind(0, ["iterable"])?;
    items
        .given()
        .map_or(Ok(Vec::new()), |items| values_of(parser, items))
}

fn len(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let operand = only(&call)?;
    let length = match &operand.value {
        value if let Some(length) = lists::length(value) => length,
        value if let Some(table) = value.as_object::<Table>() => table.len(),
        _ if let Some(length) = parser.ask(&operand, "__len__") => return length,
        _ => parser.iterate(&operand)?.len(),
    };
    Ok(Value::Int(length as i128))
}

/// A number of Python, NumPy or TIR, as a float.
pub(super) fn number(parser: &mut Parser<'_>, operand: &Operand) -> Result<f64> {
    Ok(float(&plain_number(parser, operand)?).unwrap_or_default())
}

fn to_float(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let operand = only(&call)?;
    match &operand.value {
        Value::Str(text) => text.trim().parse().map(Value::Float).map_err(|_| {
            parser.raise(
                "ValueError",
                operand.span,
                format!("{text:?} is not a number"),
            )
        }),
        // A kernel factory computes with its sizes, which may have been left symbolic.
        Value::Expr(size) if size.as_scalar().is_none() && !parser.is_strict => {
            Ok(size.clone().cast(DType::F32).into())
        }
        _ => Ok(number(parser, &operand)?.into()),
    }
}

fn int(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let operand = only(&call)?;
    match &operand.value {
        Value::Str(text) => text.trim().parse().map(Value::Int).map_err(|_| {
            parser.raise(
                "ValueError",
                operand.span,
                format!("{text:?} is not an integer"),
            )
        }),
        _ => to_integer(parser, &operand, f64::trunc),
    }
}

pub(super) fn to_integer(
    parser: &mut Parser<'_>,
    operand: &Operand,
    round: fn(f64) -> f64,
) -> Result<Value> {
    let number = plain_number(parser, operand)?;
    if let Some(exact) = integer(&number) {
        return Ok(Value::Int(exact));
    }
    match round(float(&number).unwrap_or_default()) {
        value if value.abs() < i128::MAX as f64 => Ok(Value::Int(value as i128)),
        value => bail!(
            operand.span,
            "{value} is not an integer that fits in 128 bits"
        ),
    }
}

fn round(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [value, digits] = call.bind(1, ["number", "ndigits"])?;
    let Some(digits) = digits.given() else {
        return to_integer(parser, &value, f64::round_ties_even);
    };
    let digits = u8::try_from(digits.int()?).map_err(|_| digits.expected("0 to 255 digits"))?;
    Ok(match plain_number(parser, &value)? {
        // Printing rounds the exact value, as Python does. Scaling would round twice.
        Value::Float(value) => {
            let rounded = format!("{value:.*}", usize::from(digits));
            Value::Float(rounded.parse().unwrap_or(value))
        }
        whole => Value::Int(integer(&whole).unwrap_or_default()),
    })
}

fn abs(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let operand = only(&call)?;
    if numpy::is_array(&operand.value) {
        return parser.call_live(&operand.with(Value::Path("np.abs".into())), call);
    }
    let number = plain_number(parser, &operand)?;
    Ok(match integer(&number) {
        Some(value) => Value::Int(value.saturating_abs()),
        None => float(&number).unwrap_or_default().abs().into(),
    })
}

fn range(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [first, second, step] = call.bind(1, ["start", "stop", "step"])?;
    let mut bound = |operand: &Operand| match plain_number(parser, operand) {
        Ok(number) => operand.with(number).int().map(i128::from),
        Err(_) => Err(operand.expected("a constant integer")),
    };
    let (start, stop) = match second.given() {
        Some(stop) => (bound(&first)?, bound(stop)?),
        None => (0, bound(&first)?),
    };
    let step = step.given().map_or(Ok(1), bound)?;
    if step == 0 {
        bail!(call.span, "the step of a range cannot be zero");
    }
    let count = ((stop - start + step - step.signum()) / step).max(0);
    parser.afford(usize::try_from(count).unwrap_or(usize::MAX), call.span)?;
    Ok(Value::tuple(
        (0..count).map(|index| Value::Int(start + index * step)),
    ))
}

/// The items of `columns` side by side, as far as the shortest goes.
fn rows(parser: &mut Parser<'_>, columns: &[Operand]) -> Result<Vec<Vec<Operand>>> {
    let columns = columns.iter().map(|column| parser.iterate(column));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let length = columns.iter().map(Vec::len).min().unwrap_or(0);
    let row = |row: usize| columns.iter().map(|column| column[row].clone()).collect();
    Ok((0..length).map(row).collect())
}

fn map(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let Some((function, columns)) = call.variadic()?.split_first() else {
        bail!(call.span, "`map` needs a function");
    };
    let mut results = Vec::new();
    for row in rows(parser, columns)? {
        let result = parser.call_live(function, Arguments::new(row, call.span));
        results.push(parser.or_unknown(result, call.span)?.value);
    }
    Ok(parser.iterator(results))
}

fn filter(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [function, items] = call.bind(2, ["function", "iterable"])?;
    let (items, mut kept) = (parser.iterate(&items)?, Vec::new());
    for (verdict, item) in keyed(parser, items, function.given())? {
        if holds(parser, &verdict)? {
            kept.push(item);
        }
    }
    Ok(parser.iterator(kept))
}

fn extreme(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let (key, default) = (call.take("key"), call.take("default"));
    let items = match call.variadic()? {
        [only] => parser.iterate(only)?,
        several => several.to_vec(),
    };
    let mut items = keyed(parser, items, key.as_ref())?.into_iter();
    let Some(mut best) = items.next() else {
        let message = format!("`{}` needs at least one value", call.name);
        let default = default.map(|default| default.value);
        return default.ok_or_else(|| parser.raise("ValueError", call.span, message));
    };
    for item in items {
        let mut is_assumed = |item: &Operand| program::is_assumed(parser, &item.value);
        if key.is_none() && (is_assumed(&item.0) || is_assumed(&best.0)) {
            let pair = Arguments::new(vec![best.0, item.0], call.span);
            let value = parser.call_named(&format!("T.{}", call.name), pair)?;
            best = (Operand::new(value.clone(), call.span), value);
            continue;
        }
        let order = order(parser, &item.0, &best.0).map_err(|error| {
            let is_symbolic = [&item.0, &best.0]
                .iter()
                .any(|it| matches!(it.value, Value::Expr(_)));
            if is_symbolic {
                error.with_help(format!("for expressions, use `T.{}`", call.name))
            } else {
                error
            }
        })?;
        if order.is_some_and(|order| order.is_ne() && order.is_lt() == (call.name() == "min")) {
            best = item;
        }
    }
    Ok(best.1)
}

pub(super) fn fold(
    parser: &mut Parser<'_>,
    call: &Arguments,
    operator: Operator,
    identity: Value,
) -> Result<Value> {
    let [items, start] = call.bind(1, ["iterable", "start"])?;
    let mut total = start.given().cloned().unwrap_or(start.with(identity));
    for item in parser.iterate(&items)? {
        total = parser.join(operator, Some(total), item)?;
    }
    Ok(total.value)
}

/// `all` or `any`. Conditions of TIR are joined into one.
fn quantify(parser: &mut Parser<'_>, call: &Arguments, operator: Operator) -> Result<Value> {
    let (decisive, mut symbolic) = (operator == Operator::Or, None);
    for item in parser.iterate(&only(call)?)? {
        match super::truth(parser, &item)? {
            Some(holds) if holds == decisive => return Ok(decisive.into()),
            Some(_) => {}
            None => symbolic = Some(parser.join(operator, symbolic, item)?),
        }
    }
    Ok(symbolic.map_or((!decisive).into(), |joined| joined.value))
}

fn is_instance(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [value, classes] = call.bind(2, ["object", "classinfo"])?;
    for class in classes.one_or_items() {
        if belongs(parser, &value.value, &class, call.span)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn belongs(parser: &mut Parser<'_>, value: &Value, class: &Operand, span: Span) -> Result<bool> {
    class.check_known()?;
    let is_plain = |kind: &str| {
        matches!(
            kind,
            "None" | "bool" | "int" | "float" | "str" | "tuple" | "list" | "dict" | "set" | "slice"
        )
    };
    let kind = value.type_name();
    Ok(match class.value.as_path() {
        _ if matches!(value, Value::Path(_)) => {
            bail!(span, "the type of {} is not known", value.describe())
        }
        None => classes::is_instance(value, &class.value),
        // A size that was left symbolic stands for an integer.
        Some("int") if kind == "PrimExpr" && program::is_assumed(parser, value) => true,
        Some("int") => matches!(kind, "int" | "bool"),
        Some("np.ndarray") => numpy::is_array(value),
        Some("T.PrimExpr" | "I.PrimExpr") => kind == "PrimExpr",
        Some(name) if is_plain(name) => kind == name,
        // TVM's classes have no plain Python values among their instances.
        Some(name)
            if is_plain(kind)
                && (parser.dialects.is_complete(name) || name.starts_with("tvm.")) =>
        {
            false
        }
        Some(name) => tirlab_source::unsupported!(span, "telling whether a value is a `{name}`"),
    })
}

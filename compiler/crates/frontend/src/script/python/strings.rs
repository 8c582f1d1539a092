//! Strings that are put together while parsing, mostly to name blocks and data types.

use ruff_python_ast as ast;

use crate::script::{Arguments, Operand, Parser, Value, span_of};
use tirlab_ir::tuple;
use tirlab_source::{Result, bail, unsupported};

/// Python's `str`.
pub(super) fn text_of(parser: &mut Parser<'_>, operand: &Operand) -> Result<String> {
    let text = match &operand.value {
        Value::Str(text) => text.to_string(),
        Value::None | Value::Bool(_) => operand.value.describe(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => format!("{value:?}"),
        Value::Expr(expr) => expr.to_string(),
        Value::Buffer(buffer) => buffer.name.to_string(),
        Value::Tuple(_) => tuple(
            &operand
                .items()?
                .iter()
                .map(|item| text_of(parser, item))
                .collect::<Result<Vec<_>>>()?,
        ),
        other => unsupported!(operand.span, "turning {} into a string", other.describe()),
    };
    parser.spend(text.len(), operand.span)?;
    Ok(text)
}

pub(in crate::script) fn interpolate(
    parser: &mut Parser<'_>,
    string: &ast::ExprFString,
) -> Result<Value> {
    let mut text = String::new();
    for part in &string.value {
        let elements = match part {
            ast::FStringPart::Literal(literal) => {
                text.push_str(&literal.value);
                continue;
            }
            ast::FStringPart::FString(string) => &string.elements,
        };
        for element in elements {
            match element {
                ast::InterpolatedStringElement::Literal(literal) => text.push_str(&literal.value),
                ast::InterpolatedStringElement::Interpolation(field)
                    if field.format_spec.is_none() =>
                {
                    let value = parser.eval(&field.expression)?;
                    text.push_str(&text_of(parser, &value)?);
                }
                _ => unsupported!(span_of(element), "a format specification in an f-string"),
            }
        }
    }
    Ok(text.into())
}

/// `"int%d" % bits`.
pub(super) fn percent_format(
    parser: &mut Parser<'_>,
    format: &str,
    values: &Operand,
) -> Result<Value> {
    fill(
        parser,
        &format.replace("%d", "%s"),
        "%s",
        &values.one_or_items(),
        values,
    )
}

/// `"int{}".format(bits)`.
pub(super) fn format(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let arguments = call.variadic()?;
    fill(
        parser,
        &arguments[0].string()?,
        "{}",
        &arguments[1..],
        &arguments[0],
    )
}

fn fill(
    parser: &mut Parser<'_>,
    format: &str,
    hole: &str,
    values: &[Operand],
    place: &Operand,
) -> Result<Value> {
    let holes = format.matches(hole).count();
    if holes != values.len() {
        bail!(
            place.span,
            "the format has {holes} plain fields, but there are {} values",
            values.len()
        );
    }
    let mut pieces = format.split(hole);
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for (value, piece) in values.iter().zip(pieces) {
        text.extend([&text_of(parser, value)?, piece]);
    }
    Ok(text.into())
}

//! Values as text: `str`, `repr`, f-strings, `%` and `str.format`.

use ruff_python_ast as ast;

use super::compare::plain_number;
use super::dicts::{self, DICT};
use super::operators::{float, integer};
use super::{Exception, lists, numpy};
use crate::script::{Arguments, Operand, Parser, Value};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

/// Python's `str`.
pub(super) fn text_of(parser: &mut Parser<'_>, operand: &Operand) -> Result<String> {
    operand.check_known()?;
    let text = match &operand.value {
        Value::Str(text) => text.to_string(),
        Value::None | Value::Bool(_) => operand.value.describe(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => shortest(*value),
        Value::Expr(expr) => match expr.as_int() {
            Some(value) => value.to_string(),
            None => expr.to_string(),
        },
        Value::Buffer(buffer) => buffer.name.to_string(),
        value if let Some(exception) = value.as_object::<Exception>() => exception.message.clone(),
        value if numpy::is_scalar(value) && operand.int().is_ok() => operand.int()?.to_string(),
        value if lists::is_sequence(value) || value.type_name() == DICT => {
            parser.descend(operand.span, |parser| container_text(parser, operand))?
        }
        other => unsupported!(operand.span, "turning {} into a string", other.describe()),
    };
    parser.spend(text.len() / 4, operand.span)?;
    Ok(text)
}

fn container_text(parser: &mut Parser<'_>, operand: &Operand) -> Result<String> {
    let mut parts = Vec::new();
    if operand.value.type_name() == DICT {
        for (key, value) in dicts::entries(parser, operand)? {
            let key = repr(parser, &operand.with(key))?;
            parts.push(format!("{key}: {}", repr(parser, &operand.with(value))?));
        }
        return Ok(format!("{{{}}}", parts.join(", ")));
    }
    for item in parser.iterate(operand)? {
        parts.push(repr(parser, &item)?);
    }
    Ok(match operand.value {
        Value::Tuple(_) => tirlab_ir::tuple(&parts),
        _ => format!("[{}]", parts.join(", ")),
    })
}

/// Python's `repr`.
pub(super) fn repr(parser: &mut Parser<'_>, operand: &Operand) -> Result<String> {
    let text = text_of(parser, operand)?;
    if !matches!(operand.value, Value::Str(_)) {
        return Ok(text);
    }
    let quote = if text.contains('\'') && !text.contains('"') {
        '"'
    } else {
        '\''
    };
    let escaped = text
        .replace('\\', "\\\\")
        .replace('\n', "\\n")
        .replace('\t', "\\t")
        .replace(quote, &format!("\\{quote}"));
    Ok(format!("{quote}{escaped}{quote}"))
}

/// The shortest digits that read back, with an exponent where Python uses one.
fn shortest(value: f64) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    if value == 0.0 || (1e-4..1e16).contains(&value.abs()) {
        let text = value.to_string();
        return if text.contains('.') {
            text
        } else {
            text + ".0"
        };
    }
    let (digits, exponent) = scientific(&format!("{value:e}"));
    format!("{digits}e{exponent:+03}")
}

/// Splits Rust's `1.5e3`.
fn scientific(text: &str) -> (String, i32) {
    let (digits, exponent) = text.split_once('e').unwrap_or((text, "0"));
    (digits.to_owned(), exponent.parse().unwrap_or(0))
}

/// A format specification: `[[fill]align][sign][#][0][width][,][.precision][type]`.
#[derive(Default)]
struct Specification {
    fill: Option<char>,
    align: Option<char>,
    sign: Option<char>,
    is_alternate: bool,
    pads_with_zeros: bool,
    width: usize,
    grouping: Option<char>,
    precision: Option<usize>,
    kind: Option<char>,
}

/// Wider fields and more digits than any name or message needs.
const WIDEST: usize = 10_000;

impl Specification {
    fn parse(text: &str, span: Span) -> Result<Specification> {
        let mut letters = text.chars().peekable();
        let mut found = Specification::default();
        if text
            .chars()
            .nth(1)
            .is_some_and(|second| "<>^=".contains(second))
        {
            found.fill = letters.next();
        }
        let mut take = |set: &str| letters.next_if(|letter| set.contains(*letter));
        found.align = take("<>^=");
        found.sign = take("+- ");
        found.is_alternate = take("#").is_some();
        found.pads_with_zeros = take("0").is_some();
        let number = |take: &mut dyn FnMut(&str) -> Option<char>| {
            let digits = std::iter::from_fn(|| take("0123456789")?.to_digit(10));
            digits.fold(0, |number: usize, digit| {
                (number * 10 + digit as usize).min(WIDEST)
            })
        };
        found.width = number(&mut take);
        found.grouping = take(",_");
        if take(".").is_some() {
            found.precision = Some(number(&mut take));
        }
        found.kind = take("sdboxXeEfFgG%");
        let is_too_wide = found.width.max(found.precision.unwrap_or(0)) == WIDEST;
        let groups_oddly = found.grouping.is_some()
            && (found.pads_with_zeros || matches!(found.kind, Some('b' | 'o' | 'x' | 'X')));
        if letters.next().is_some() || is_too_wide || groups_oddly {
            unsupported!(span, "the format specification {text:?}");
        }
        Ok(found)
    }

    fn apply(&self, parser: &mut Parser<'_>, operand: &Operand) -> Result<String> {
        parser.spend((self.width + self.precision.unwrap_or(0)) / 4, operand.span)?;
        let number = match self.kind {
            Some('s') => None,
            Some(_) => Some(plain_number(parser, operand)?),
            None => plain_number(parser, operand).ok(),
        };
        let Some(number) = number else {
            let text = text_of(parser, operand)?;
            let text: String = text
                .chars()
                .take(self.precision.unwrap_or(usize::MAX))
                .collect();
            return Ok(self.pad("", &text, '<'));
        };
        let value = float(&number).unwrap_or_default();
        let (prefix, digits) = match (integer(&number), self.kind) {
            (Some(value), None | Some('d' | 'b' | 'o' | 'x' | 'X')) => {
                self.integer(value.unsigned_abs())
            }
            (None, Some('d' | 'b' | 'o' | 'x' | 'X')) => return Err(operand.expected("an integer")),
            _ => ("", self.float(value.abs())),
        };
        let sign = match self.sign {
            _ if value.is_sign_negative() && !value.is_nan() => "-",
            Some('+') => "+",
            Some(' ') => " ",
            _ => "",
        };
        let align = if self.pads_with_zeros { '=' } else { '>' };
        Ok(self.pad(&format!("{sign}{prefix}"), &self.grouped(&digits), align))
    }

    fn integer(&self, value: u128) -> (&'static str, String) {
        let (prefix, digits) = match self.kind {
            Some('b') => ("0b", format!("{value:b}")),
            Some('o') => ("0o", format!("{value:o}")),
            Some('x') => ("0x", format!("{value:x}")),
            Some('X') => ("0X", format!("{value:X}")),
            _ => ("", value.to_string()),
        };
        (if self.is_alternate { prefix } else { "" }, digits)
    }

    fn float(&self, value: f64) -> String {
        let precision = self.precision.unwrap_or(6);
        let text = match self.kind.map(|kind| kind.to_ascii_lowercase()) {
            Some('%') => format!("{:.precision$}%", value * 100.0).to_lowercase(),
            _ if !value.is_finite() => shortest(value),
            None if self.precision.is_none() => shortest(value),
            Some('f') => format!("{value:.precision$}"),
            Some('e') => {
                let (digits, exponent) = scientific(&format!("{value:.precision$e}"));
                format!("{digits}e{exponent:+03}")
            }
            kind => general(value, precision.max(1), kind.is_none()),
        };
        if self.kind.is_some_and(|kind| kind.is_ascii_uppercase()) {
            text.to_uppercase()
        } else {
            text
        }
    }

    fn grouped(&self, digits: &str) -> String {
        let whole = digits.bytes().take_while(u8::is_ascii_digit).count();
        let mut text = String::new();
        for (at, letter) in digits.chars().enumerate() {
            if (1..whole).contains(&at) && (whole - at).is_multiple_of(3) {
                text.extend(self.grouping);
            }
            text.push(letter);
        }
        text
    }

    fn pad(&self, sign: &str, text: &str, default_align: char) -> String {
        let missing = self.width.saturating_sub(sign.len() + text.chars().count());
        let fill = self
            .fill
            .unwrap_or(if self.pads_with_zeros { '0' } else { ' ' });
        let (before, between) = match self.align.unwrap_or(default_align) {
            '<' => (0, 0),
            '^' => (missing / 2, 0),
            '=' => (0, missing),
            _ => (missing, 0),
        };
        let [before, between, after] = [before, between, missing - before - between]
            .map(|count| fill.to_string().repeat(count));
        format!("{before}{sign}{between}{text}{after}")
    }
}

/// `%g`. With `keeps_point`, a whole number still shows a digit after the point, as when the type is left out.
fn general(value: f64, significant: usize, keeps_point: bool) -> String {
    let trimmed = |digits: String| {
        if digits.contains('.') {
            digits
                .trim_end_matches('0')
                .trim_end_matches('.')
                .to_owned()
        } else {
            digits
        }
    };
    let (digits, exponent) = scientific(&format!("{value:.*e}", significant - 1));
    if !(-4..significant as i32 - i32::from(keeps_point)).contains(&exponent) && value != 0.0 {
        return format!("{}e{exponent:+03}", trimmed(digits));
    }
    let decimals = (significant as i32 - 1 - exponent) as usize;
    let text = trimmed(format!("{value:.decimals$}"));
    if keeps_point && !text.contains('.') {
        text + ".0"
    } else {
        text
    }
}

/// Python's `format`.
pub(super) fn formatted(
    parser: &mut Parser<'_>,
    operand: &Operand,
    specification: &str,
) -> Result<String> {
    if specification.is_empty() {
        return text_of(parser, operand);
    }
    Specification::parse(specification, operand.span)?.apply(parser, operand)
}

pub(in crate::script) fn interpolate(
    parser: &mut Parser<'_>,
    string: &ast::ExprFString,
) -> Result<Value> {
    let (mut text, mut unknown) = (String::new(), None);
    for part in &string.value {
        match part {
            ast::FStringPart::Literal(literal) => text.push_str(&literal.value),
            ast::FStringPart::FString(string) => {
                push_elements(parser, &string.elements, &mut text, &mut unknown)?;
            }
        }
    }
    unknown.map_or(Ok(text.into()), Err)
}

/// A field that is unknown sets `unknown`. Those after it are still evaluated, for their effects.
fn push_elements(
    parser: &mut Parser<'_>,
    elements: &[ast::InterpolatedStringElement],
    text: &mut String,
    unknown: &mut Option<Diagnostic>,
) -> Result<()> {
    for element in elements {
        let field = match element {
            ast::InterpolatedStringElement::Literal(literal) => {
                text.push_str(&literal.value);
                continue;
            }
            ast::InterpolatedStringElement::Interpolation(field) => field,
        };
        let value = parser.eval_or_unknown(&field.expression)?;
        let mut specification = String::new();
        if let Some(nested) = &field.format_spec {
            push_elements(parser, &nested.elements, &mut specification, unknown)?;
        }
        let shown = if field.debug_text.is_some() {
            Err(Diagnostic::unsupported(value.span, "`=` in an f-string"))
        } else {
            converted(parser, &value, field.conversion.to_char(), &specification)
        };
        match shown {
            Ok(shown) => text.push_str(&shown),
            Err(cause) => *unknown = unknown.take().or(Some(cause)),
        }
    }
    Ok(())
}

/// A field with its conversion, as in `!r`, and its specification.
fn converted(
    parser: &mut Parser<'_>,
    value: &Operand,
    conversion: Option<char>,
    specification: &str,
) -> Result<String> {
    let value = match conversion {
        None => value.clone(),
        Some('s') => value.with(text_of(parser, value)?),
        Some(_) => value.with(repr(parser, value)?),
    };
    formatted(parser, &value, specification)
}

/// `"int%d" % bits`.
pub(super) fn percent(parser: &mut Parser<'_>, format: &str, values: &Operand) -> Result<Value> {
    parser.spend(format.len() / 4, values.span)?;
    let mut items = values.one_or_items().into_iter();
    let (mut text, mut rest) = (String::new(), format);
    while let Some((before, field)) = rest.split_once('%') {
        text.push_str(before);
        let Some((at, kind)) = field
            .char_indices()
            .find(|(_, letter)| !"-+ #.0123456789".contains(*letter))
        else {
            bail!(values.span, "the format ends inside a field");
        };
        rest = &field[at + kind.len_utf8()..];
        if kind == '%' {
            text.push('%');
            continue;
        }
        let Some(item) = items.next() else {
            bail!(
                values.span,
                "the format has more fields than there are values"
            );
        };
        text.push_str(&percent_field(parser, &field[..at], kind, &item)?);
    }
    if items.next().is_some() {
        bail!(
            values.span,
            "the format has fewer fields than there are values"
        );
    }
    Ok((text + rest).into())
}

fn percent_field(
    parser: &mut Parser<'_>,
    options: &str,
    kind: char,
    item: &Operand,
) -> Result<String> {
    let sizes = options.trim_start_matches(['-', '+', ' ', '#', '0']);
    let has = |flag: char| options[..options.len() - sizes.len()].contains(flag);
    let mut specification = Specification::parse(sizes, item.span)?;
    let item = match kind {
        's' => item.with(text_of(parser, item)?),
        'r' => item.with(repr(parser, item)?),
        'd' | 'i' | 'u' if specification.precision.is_none() => match plain_number(parser, item) {
            Ok(Value::Float(value)) => item.with(Value::Int(value as i128)),
            Ok(number) => item.with(number),
            // A symbolic size shows its name.
            Err(_) if matches!(item.value, Value::Expr(_)) => item.with(text_of(parser, item)?),
            Err(error) => return Err(error),
        },
        'x' | 'X' | 'o' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' => {
            specification.kind = Some(kind);
            item.clone()
        }
        _ => unsupported!(item.span, "the format `%{options}{kind}`"),
    };
    specification.sign = ['+', ' '].into_iter().find(|flag| has(*flag));
    specification.is_alternate = has('#');
    specification.pads_with_zeros = has('0') && !has('-') && !matches!(item.value, Value::Str(_));
    if !specification.pads_with_zeros {
        specification.align = Some(if has('-') { '<' } else { '>' });
    }
    specification.apply(parser, &item)
}

/// `"int{}".format(bits)`.
pub(super) fn format(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let format = call.positional[0].string()?;
    let (mut text, mut rest, mut next) = (String::new(), &*format, 0);
    while let Some(at) = rest.find(['{', '}']) {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            text.push_str(&rest[..1]);
            rest = &rest[2..];
            continue;
        }
        let Some((field, after)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'))
        else {
            bail!(call.span, "the format has a brace that is not matched");
        };
        rest = after;
        let (field, specification) = field.split_once(':').unwrap_or((field, ""));
        let (name, conversion) = field.split_once('!').unwrap_or((field, ""));
        next += usize::from(name.is_empty());
        let value = match name.parse::<usize>() {
            _ if name.is_empty() => call.positional.get(next),
            Ok(position) => call.positional.get(position.saturating_add(1)),
            Err(_) => call
                .keywords
                .iter()
                .find(|(key, _)| &**key == name)
                .map(|(_, value)| value),
        };
        let Some(value) = value else {
            bail!(call.span, "there is no value for the field `{{{name}}}`");
        };
        text.push_str(&converted(
            parser,
            value,
            conversion.chars().next(),
            specification,
        )?);
    }
    Ok((text + rest).into())
}

//! The methods of strings, which scripts use mostly to name blocks and data types.

use super::format;
use super::lists::{Stride, position};
use crate::script::dispatch::{Function, Passing};
use crate::script::{Arguments, Dialects, FunctionHandler, Operand, Parser, Value};
use tirlab_ir::Name;
use tirlab_source::{Result, bail};

pub(super) fn register(dialects: &mut Dialects) {
    let methods: [(&str, FunctionHandler); 16] = [
        ("startswith", |_, call| {
            has_affix(&call, |text, prefix| text.starts_with(prefix))
        }),
        ("endswith", |_, call| {
            has_affix(&call, |text, suffix| text.ends_with(suffix))
        }),
        ("lower", |_, call| {
            Ok(receiver(&call)?.to_lowercase().into())
        }),
        ("upper", |_, call| {
            Ok(receiver(&call)?.to_uppercase().into())
        }),
        ("isdigit", |_, call| {
            let text = receiver(&call)?;
            Ok((!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())).into())
        }),
        ("splitlines", |parser, call| {
            let lines = receiver(&call)?.lines().map(Value::from).collect();
            Ok(parser.list(lines))
        }),
        ("count", |_, call| {
            let [text, part] = call.bind(2, ["self", "sub"])?;
            Ok(Value::Int(
                text.string()?.matches(&*part.string()?).count() as i128
            ))
        }),
        ("find", |_, call| {
            let [text, part] = call.bind(2, ["self", "sub"])?;
            let text = text.string()?;
            let found = text.find(&*part.string()?);
            Ok(Value::Int(
                found.map_or(-1, |at| text[..at].chars().count() as i128),
            ))
        }),
        ("removeprefix", |_, call| {
            let [text, prefix] = call.bind(2, ["self", "prefix"])?;
            let text = text.string()?;
            Ok(text
                .strip_prefix(&*prefix.string()?)
                .unwrap_or(&text)
                .into())
        }),
        ("removesuffix", |_, call| {
            let [text, suffix] = call.bind(2, ["self", "suffix"])?;
            let text = text.string()?;
            Ok(text
                .strip_suffix(&*suffix.string()?)
                .unwrap_or(&text)
                .into())
        }),
        ("strip", strip),
        ("lstrip", strip),
        ("rstrip", strip),
        ("split", split),
        ("join", join),
        ("replace", replace),
    ];
    for (name, handler) in methods {
        dialects.register_query("str", name, handler);
    }
    dialects.define_method(
        "str",
        "format",
        Function::new(Passing::Live, format::format),
    );
}

fn receiver(call: &Arguments) -> Result<Name> {
    let [text] = call.bind(1, ["self"])?;
    text.string()
}

fn has_affix(call: &Arguments, has: fn(&str, &str) -> bool) -> Result<Value> {
    let [text, affixes] = call.bind(2, ["self", "prefix"])?;
    let text = text.string()?;
    for affix in affixes.one_or_items() {
        if has(&text, &affix.string()?) {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn strip(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [text, letters] = call.bind(1, ["self", "chars"])?;
    let (text, letters) = (
        text.string()?,
        letters.given().map(Operand::string).transpose()?,
    );
    let letters: Option<tirlab_ir::Set<char>> = letters.map(|letters| letters.chars().collect());
    let goes = |letter: char| match &letters {
        Some(letters) => letters.contains(&letter),
        None => letter.is_whitespace(),
    };
    Ok(Value::from(match call.name() {
        "lstrip" => text.trim_start_matches(goes),
        "rstrip" => text.trim_end_matches(goes),
        _ => text.trim_matches(goes),
    }))
}

fn split(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [text, separator, most] = call.bind(1, ["self", "sep", "maxsplit"])?;
    let text = text.string()?;
    let most = usize::try_from(most.given().map_or(Ok(-1), Operand::int)?).ok();
    let parts: Vec<Value> = match (separator.given().map(Operand::string).transpose()?, most) {
        (None, None) => text.split_whitespace().map(Value::from).collect(),
        (Some(separator), _) if !separator.is_empty() => {
            let count = most.map_or(usize::MAX, |most| most.saturating_add(1));
            text.splitn(count, &*separator).map(Value::from).collect()
        }
        _ => bail!(call.span, "this `split` needs a separator"),
    };
    parser.spend(parts.len(), call.span)?;
    Ok(parser.list(parts))
}

fn join(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [separator, items] = call.bind(2, ["self", "iterable"])?;
    let parts = items
        .items()?
        .iter()
        .map(Operand::string)
        .collect::<Result<Vec<_>>>()?;
    let separator = separator.string()?;
    parser.afford(separator.len().saturating_mul(parts.len()) / 16, call.span)?;
    Ok(parts.join(&*separator).into())
}

fn replace(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [text, old, new, count] = call.bind(3, ["self", "old", "new", "count"])?;
    let (text, old, new) = (text.string()?, old.string()?, new.string()?);
    let count = usize::try_from(count.given().map_or(Ok(-1), Operand::int)?).unwrap_or(usize::MAX);
    parser.afford(
        text.matches(&*old).count().saturating_mul(new.len()) / 16,
        call.span,
    )?;
    Ok(text.replacen(&*old, &new, count).into())
}

/// `text[key]`.
pub(super) fn index(parser: &mut Parser<'_>, text: &str, key: &Operand) -> Result<Value> {
    parser.spend(text.len() / 16, key.span)?;
    let letters: Vec<char> = text.chars().collect();
    let Value::Slice(parts) = &key.value else {
        return Ok(letters[position(parser, key, letters.len())?]
            .to_string()
            .into());
    };
    let stride = Stride::of(parts, letters.len(), key.span)?;
    Ok(stride
        .positions()
        .map(|at| letters[at])
        .collect::<String>()
        .into())
}

//! Lists, iterators, and the positions that indices and slices pick.

use std::cell::RefMut;
use std::cmp::Ordering;

use super::compare::{equal, order};
use crate::script::dispatch::{Function, Passing};
use crate::script::{Arguments, Dialects, FunctionHandler, Operand, Parser, Value};
use tirlab_source::{Diagnostic, Result, Span, bail};

pub(super) const LIST: &str = "list";
/// A generator's items, which are all computed at once. They are stored last first, and are gone once read.
const ITERATOR: &str = "iterator";

impl Parser<'_> {
    /// A list that the script can change.
    pub fn list(&mut self, values: Vec<Value>) -> Value {
        Value::in_cell(LIST, (), self.heap.cell(values, false))
    }

    pub(in crate::script) fn iterator(&mut self, mut values: Vec<Value>) -> Value {
        values.reverse();
        Value::in_cell(ITERATOR, (), self.heap.cell(values, false))
    }
}

/// What a tuple or one of Python's containers holds now. For a dictionary, that is its keys and values in turn.
pub(in crate::script) fn sequence(value: &Value) -> Option<Vec<Value>> {
    match value {
        Value::Tuple(items) | Value::Dict(items) => Some(items.to_vec()),
        _ if matches!(value.type_name(), LIST | super::dicts::DICT) => {
            Some(value.cell()?.values.borrow().clone())
        }
        _ => None,
    }
}

/// For `owner[key]` with a key that is not known: the result is some item or view, which may then be changed unseen.
pub(in crate::script) fn escape_picked(parser: &mut Parser<'_>, owner: &Value, cause: &Diagnostic) {
    if super::numpy::is_array(owner) {
        parser.escape(owner, cause);
    }
    for item in sequence(owner).unwrap_or_default() {
        parser.escape(&item, cause);
    }
}

/// The item of a loop over `source`, which had `items` at the start. A loop over a list sees what its body does to it.
pub(in crate::script) fn item_at(
    source: &Operand,
    items: &[Operand],
    position: usize,
) -> Result<Option<Operand>> {
    if source.value.type_name() != LIST {
        return Ok(items.get(position).cloned());
    }
    source.check_known()?;
    Ok(contents(source)?
        .get(position)
        .map(|value| source.with(value.clone())))
}

pub(super) fn is_sequence(value: &Value) -> bool {
    matches!(value.type_name(), LIST | "tuple")
}

/// The length of a list or a tuple.
pub(super) fn length(value: &Value) -> Option<usize> {
    match value {
        Value::Tuple(items) => Some(items.len()),
        _ if value.type_name() == LIST => Some(value.cell()?.values.borrow().len()),
        _ => None,
    }
}

/// A list if `like` is one, and else a tuple.
pub(super) fn of_kind(parser: &mut Parser<'_>, like: &Value, values: Vec<Value>) -> Value {
    if like.type_name() == LIST {
        parser.list(values)
    } else {
        Value::tuple(values)
    }
}

pub(super) fn values_of(parser: &mut Parser<'_>, operand: &Operand) -> Result<Vec<Value>> {
    let items = parser.iterate(operand)?;
    Ok(items.into_iter().map(|item| item.value).collect())
}

fn contents(list: &Operand) -> Result<RefMut<'_, Vec<Value>>> {
    let cell = list.value.cell().ok_or_else(|| list.expected("a list"))?;
    Ok(cell.values.borrow_mut())
}

pub(super) fn register(dialects: &mut Dialects) {
    let changes: [(&str, FunctionHandler); 10] = [
        ("append", |_, call| {
            let [list, item] = call.bind(2, ["self", "object"])?;
            contents(&list)?.push(item.value);
            Ok(Value::None)
        }),
        ("extend", |parser, call| {
            let [list, items] = call.bind(2, ["self", "iterable"])?;
            let items = values_of(parser, &items)?;
            contents(&list)?.extend(items);
            Ok(Value::None)
        }),
        ("clear", |_, call| {
            contents(&call.positional[0])?.clear();
            Ok(Value::None)
        }),
        ("reverse", |parser, call| {
            shifting(parser, &call.positional[0])?.reverse();
            Ok(Value::None)
        }),
        ("remove", |parser, call| {
            let at = find(parser, &call)?;
            shifting(parser, &call.positional[0])?.remove(at);
            Ok(Value::None)
        }),
        ("sort", |parser, call| {
            let items = sorted(parser, &call)?;
            *contents(&call.positional[0])? = items;
            Ok(Value::None)
        }),
        ("insert", insert),
        ("pop", pop),
        ("__delitem__", delete_item),
        ("__setitem__", set_item),
    ];
    for (name, handler) in changes {
        dialects.define_method(LIST, name, Function::changing(Passing::Unknown, handler));
    }
    let query = |handler| Function::new(Passing::Live, handler);
    let snapshot = query(|parser, call| {
        let items = contents(&call.positional[0])?.clone();
        parser.spend(items.len(), call.span)?;
        Ok(Value::tuple(items))
    });
    dialects.define_method(LIST, "__iter__", snapshot);
    dialects.define_method(LIST, "__freeze__", snapshot);
    let copy = query(|parser, call| {
        let items = values_of(parser, &call.positional[0])?;
        Ok(parser.list(items))
    });
    dialects.define_method(LIST, "copy", copy);
    for kind in [LIST, "tuple"] {
        let index = query(|parser, call| Ok(Value::Int(find(parser, &call)? as i128)));
        dialects.define_method(kind, "index", index);
        dialects.define_method(kind, "count", query(count));
    }
    dialects.define_method(ITERATOR, "__iter__", query(drain));
    let peek = query(|_, call| {
        Ok(Value::tuple(
            contents(&call.positional[0])?.iter().rev().cloned(),
        ))
    });
    dialects.define_method(ITERATOR, "__freeze__", peek);
    dialects.define_function("next", query(next));
}

/// The contents, for a change that moves them all.
fn shifting<'l>(parser: &mut Parser<'_>, list: &'l Operand) -> Result<RefMut<'l, Vec<Value>>> {
    let values = contents(list)?;
    // Moving an item is much quicker than a step of Python.
    parser.spend(values.len() / 64, list.span)?;
    Ok(values)
}

fn drain(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let iterator = &call.positional[0];
    if let Some(cell) = iterator.value.cell() {
        parser.heap.change(cell, call.span)?;
    }
    Ok(Value::tuple(contents(iterator)?.drain(..).rev()))
}

fn next(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [iterator, default] = call.bind(1, ["iterator", "default"])?;
    let (ITERATOR, Some(cell)) = (iterator.value.type_name(), iterator.value.cell()) else {
        return Err(iterator.expected("an iterator"));
    };
    parser.heap.change(cell, call.span)?;
    match contents(&iterator)?.pop() {
        Some(item) => Ok(item),
        None if call.positional.len() == 2 => Ok(default.value),
        None => Err(parser.raise("StopIteration", call.span, "the iterator has no more items")),
    }
}

fn insert(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [list, index, item] = call.bind(3, ["self", "index", "object"])?;
    let index = index.int()?;
    let mut values = shifting(parser, &list)?;
    let length = values.len() as i64;
    let at = if index < 0 { index + length } else { index };
    values.insert(at.clamp(0, length) as usize, item.value);
    Ok(Value::None)
}

fn pop(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [list, index] = call.bind(1, ["self", "index"])?;
    let length = contents(&list)?.len();
    let index = index.given().cloned().unwrap_or(index.with(-1));
    let at = position(parser, &index, length)?;
    parser.spend((length - at) / 64, call.span)?;
    Ok(contents(&list)?.remove(at))
}

fn delete_item(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [list, key] = call.bind(2, ["self", "key"])?;
    let Value::Slice(parts) = &key.value else {
        return pop(parser, call).map(|_| Value::None);
    };
    let mut values = contents(&list)?;
    parser.spend(values.len(), call.span)?;
    let mut stays = vec![true; values.len()];
    for at in Stride::of(parts, values.len(), key.span)?.positions() {
        stays[at] = false;
    }
    let mut stays = stays.into_iter();
    values.retain(|_| stays.next().unwrap_or(true));
    Ok(Value::None)
}

fn set_item(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [list, key, value] = call.bind(3, ["self", "key", "value"])?;
    let Value::Slice(parts) = &key.value else {
        let length = contents(&list)?.len();
        let at = position(parser, &key, length)?;
        contents(&list)?[at] = value.value;
        return Ok(Value::None);
    };
    let items = values_of(parser, &value)?;
    let mut values = shifting(parser, &list)?;
    let stride = Stride::of(parts, values.len(), key.span)?;
    if stride.step == 1 {
        let start = stride.start as usize;
        values.splice(start..start + stride.count, items);
    } else if items.len() == stride.count {
        for (at, item) in stride.positions().zip(items) {
            values[at] = item;
        }
    } else {
        let (given, count) = (items.len(), stride.count);
        let message = format!("there are {given} values for a slice of {count}");
        return Err(parser.raise("ValueError", call.span, message));
    }
    Ok(Value::None)
}

fn find(parser: &mut Parser<'_>, call: &Arguments) -> Result<usize> {
    let [list, wanted] = call.bind(2, ["self", "value"])?;
    for (at, item) in parser.iterate(&list)?.iter().enumerate() {
        if equal(parser, item, &wanted)? {
            return Ok(at);
        }
    }
    let message = format!("{} is not among the items", wanted.value.describe());
    Err(parser.raise("ValueError", call.span, message))
}

fn count(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [list, wanted] = call.bind(2, ["self", "value"])?;
    let mut count = 0;
    for item in parser.iterate(&list)? {
        count += i128::from(equal(parser, &item, &wanted)?);
    }
    Ok(Value::Int(count))
}

/// Each item with what the function `key` makes of it, or with itself if there is none.
pub(super) fn keyed(
    parser: &mut Parser<'_>,
    items: Vec<Operand>,
    key: Option<&Operand>,
) -> Result<Vec<(Operand, Value)>> {
    let with_key = |item: Operand| {
        let Some(key) = key else {
            return Ok((item.clone(), item.value));
        };
        let result = parser.call_live(key, Arguments::new(vec![item.clone()], key.span))?;
        Ok((item.with(result), item.value))
    };
    items.into_iter().map(with_key).collect()
}

/// The items of `sorted(…)` or `list.sort(…)`.
pub(super) fn sorted(parser: &mut Parser<'_>, call: &Arguments) -> Result<Vec<Value>> {
    let [items, key, reverse] = call.bind(1, ["iterable", "key", "reverse"])?;
    let items = parser.iterate(&items)?;
    let items = keyed(parser, items, key.given())?;
    let late = if reverse.flag()? {
        Ordering::Less
    } else {
        Ordering::Greater
    };
    // Insertion by bisection, since a comparison can fail, which the standard library's sorts do not allow for.
    parser.afford(items.len().saturating_mul(items.len()) / 256, call.span)?;
    let mut result: Vec<(Operand, Value)> = Vec::new();
    for item in items {
        let (mut low, mut high) = (0, result.len());
        while low < high {
            let middle = low.midpoint(high);
            match order(parser, &result[middle].0, &item.0)? {
                Some(order) if order == late => high = middle,
                Some(_) => low = middle + 1,
                None => bail!(call.span, "a NaN has no place in a sorted list"),
            }
        }
        result.insert(low, item);
    }
    Ok(result.into_iter().map(|(_, value)| value).collect())
}

/// `owner[key]`, for a list or a tuple.
pub(super) fn index(parser: &mut Parser<'_>, owner: &Operand, key: &Operand) -> Result<Value> {
    let length = length(&owner.value).unwrap_or(0);
    let item = |at: usize| match &owner.value {
        Value::Tuple(items) => Ok(items[at].clone()),
        _ => Ok::<_, Diagnostic>(contents(owner)?[at].clone()),
    };
    let Value::Slice(parts) = &key.value else {
        return item(position(parser, key, length)?);
    };
    let stride = Stride::of(parts, length, key.span)?;
    parser.spend(stride.count, key.span)?;
    let values = stride.positions().map(item).collect::<Result<_>>()?;
    Ok(of_kind(parser, &owner.value, values))
}

/// The position that an index picks from `length` items.
pub(super) fn position(parser: &mut Parser<'_>, key: &Operand, length: usize) -> Result<usize> {
    let index = key.int()?;
    let from_start = if index < 0 {
        index + length as i64
    } else {
        index
    };
    match usize::try_from(from_start) {
        Ok(position) if position < length => Ok(position),
        _ => {
            let message = format!("the index {index} is out of range for {length} items");
            Err(parser.raise("IndexError", key.span, message))
        }
    }
}

/// The positions that a slice picks.
pub(super) struct Stride {
    pub(super) start: i64,
    pub(super) step: i64,
    pub(super) count: usize,
}

impl Stride {
    pub(super) fn of(parts: &[Value], length: usize, span: Span) -> Result<Stride> {
        let part = |at: usize| {
            let part = Operand::new(parts[at].clone(), span);
            part.given().map(Operand::int).transpose()
        };
        let (step, length) = (part(2)?.unwrap_or(1), length as i64);
        if step == 0 {
            bail!(span, "the step of a slice cannot be zero");
        }
        // A longer step picks the same item, and could overflow.
        let step = step.clamp(-length - 2, length + 2);
        let (first, last) = if step > 0 {
            (0, length)
        } else {
            (length - 1, -1)
        };
        let clamp =
            |at: i64| if at < 0 { at + length } else { at }.clamp(first.min(last), first.max(last));
        let (start, stop) = (part(0)?.map_or(first, clamp), part(1)?.map_or(last, clamp));
        let count = ((stop - start + step - step.signum()) / step).max(0) as usize;
        Ok(Stride { start, step, count })
    }

    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        (0..self.count as i64).map(|at| (self.start + at * self.step) as usize)
    }
}

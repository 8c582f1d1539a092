//! Dictionaries and sets. Both keep the order of insertion.

use std::cell::RefCell;
use std::rc::Rc;

use super::lists::values_of;
use crate::script::dispatch::{Function, Passing};
use crate::script::heap::Cell;
use crate::script::{Arguments, Dialects, FunctionHandler, Operand, Parser, Value};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Map, Name};
use tirlab_source::{Result, Span};

/// The type of a frozen dictionary too, so that both have the same methods.
pub(super) const DICT: &str = "dict";
pub(super) const SET: &str = "set";

/// A key, as far as equality goes.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    None,
    Int(i128),
    Float(u64),
    Str(Name),
    Path(Name),
    Expr(Expr),
    Tuple(Vec<Key>),
    Identity(usize),
}

impl Key {
    fn of(key: &Operand) -> Result<Key> {
        Ok(match &key.value {
            Value::None => Key::None,
            Value::Bool(value) => Key::Int(i128::from(*value)),
            Value::Int(value) => Key::Int(*value),
            Value::Float(value) if (*value as i128) as f64 == *value => Key::Int(*value as i128),
            Value::Float(value) => Key::Float(value.to_bits()),
            Value::Str(text) => Key::Str(text.clone()),
            Value::Path(name) => Key::Path(name.clone()),
            Value::Expr(expr) => match expr.as_int() {
                Some(value) => Key::Int(value.into()),
                None => Key::Expr(expr.clone()),
            },
            Value::Buffer(buffer) => Key::Expr(buffer.data.expr()),
            Value::Tuple(_) => Key::Tuple(key.items()?.iter().map(Key::of).collect::<Result<_>>()?),
            _ if let Ok(value) = key.int() => Key::Int(value.into()),
            other => match (other.identity(), other.type_name()) {
                (Some(_), DICT | SET | super::lists::LIST | super::numpy::ARRAY) | (None, _) => {
                    return Err(key.expected("a key such as a string or a number"));
                }
                (Some(identity), _) => Key::Identity(identity),
            },
        })
    }
}

/// A hash table whose cell holds the keys and values in turn.
#[derive(Clone)]
pub(super) struct Table {
    pub(super) cell: Rc<Cell>,
    positions: Rc<RefCell<Map<Key, usize>>>,
}

impl Table {
    pub(super) fn new(parser: &mut Parser<'_>, is_shielded: bool) -> Table {
        Table {
            cell: parser.heap.cell(Vec::new(), is_shielded),
            positions: Rc::default(),
        }
    }

    /// The table of a dictionary or a set. A frozen dictionary is copied into one.
    pub(super) fn of(parser: &mut Parser<'_>, operand: &Operand) -> Result<Table> {
        operand.check_known()?;
        if let Some(table) = operand.value.as_object::<Table>() {
            return Ok(table.clone());
        }
        let table = Table::new(parser, false);
        for (key, value) in operand.entries()? {
            parser.spend(1, operand.span)?;
            table.insert(&key, value.value)?;
        }
        Ok(table)
    }

    fn into_value(self, type_name: &'static str) -> Value {
        let cell = self.cell.clone();
        Value::in_cell(type_name, self, cell)
    }

    pub(super) fn len(&self) -> usize {
        self.positions.borrow().len()
    }

    pub(super) fn get(&self, key: &Operand) -> Result<Option<Value>> {
        let position = self.positions.borrow().get(&Key::of(key)?).copied();
        Ok(position.and_then(|at| self.cell.values.borrow().get(at + 1).cloned()))
    }

    pub(super) fn insert(&self, key: &Operand, value: Value) -> Result<()> {
        let (hashed, mut values) = (Key::of(key)?, self.cell.values.borrow_mut());
        let at = *self
            .positions
            .borrow_mut()
            .entry(hashed)
            .or_insert(values.len());
        match values.get_mut(at + 1) {
            Some(old) => *old = value,
            None => values.extend([key.value.clone(), value]),
        }
        Ok(())
    }

    fn remove(&self, parser: &mut Parser<'_>, key: &Operand) -> Result<Option<Value>> {
        parser.spend(self.len() / 16, key.span)?;
        let mut positions = self.positions.borrow_mut();
        let Some(at) = positions.remove(&Key::of(key)?) else {
            return Ok(None);
        };
        for later in positions.values_mut().filter(|other| **other > at) {
            *later -= 2;
        }
        Ok(self.cell.values.borrow_mut().drain(at..at + 2).next_back())
    }

    fn clear(&self) {
        self.positions.borrow_mut().clear();
        self.cell.values.borrow_mut().clear();
    }

    pub(super) fn entries(&self) -> Vec<(Value, Value)> {
        let values = self.cell.values.borrow();
        let pairs = values.as_chunks().0.iter().cloned();
        pairs.map(|[key, value]| (key, value)).collect()
    }
}

impl Parser<'_> {
    /// A dictionary that the script can change.
    pub fn dict(&mut self, entries: Vec<(Value, Value)>) -> Result<Value> {
        self.table(DICT, entries)
    }

    pub(in crate::script) fn set(&mut self, values: Vec<Value>) -> Result<Value> {
        let entries = values.into_iter().map(|key| (key, Value::None));
        self.table(SET, entries.collect())
    }

    fn table(&mut self, type_name: &'static str, entries: Vec<(Value, Value)>) -> Result<Value> {
        let table = Table::new(self, false);
        for (key, value) in entries {
            self.spend(key.extent().size, Span::NONE)?;
            table.insert(&Operand::new(key, Span::NONE), value)?;
        }
        Ok(table.into_value(type_name))
    }
}

/// The keys and values of a dictionary. The values may be unknown.
pub(in crate::script) fn entries(
    parser: &mut Parser<'_>,
    operand: &Operand,
) -> Result<Vec<(Value, Value)>> {
    let entries = Table::of(parser, operand)?.entries();
    parser.spend(entries.len(), operand.span)?;
    Ok(entries)
}

/// `owner[key]`.
pub(super) fn index(parser: &mut Parser<'_>, owner: &Operand, key: &Operand) -> Result<Value> {
    let found = Table::of(parser, owner)?.get(key)?;
    found.ok_or_else(|| missing(parser, key))
}

fn missing(parser: &mut Parser<'_>, key: &Operand) -> tirlab_source::Diagnostic {
    let message = format!("the dictionary has no entry for {}", key.value.describe());
    parser.raise("KeyError", key.span, message)
}

pub(super) fn register(dialects: &mut Dialects) {
    let queries: [(&str, FunctionHandler); 6] = [
        ("__iter__", keys),
        ("keys", keys),
        ("values", |parser, call| {
            let entries = entries(parser, &call.positional[0])?;
            Ok(Value::tuple(entries.into_iter().map(|(_, value)| value)))
        }),
        ("items", |parser, call| {
            let entries = entries(parser, &call.positional[0])?.into_iter();
            Ok(Value::tuple(
                entries.map(|(key, value)| Value::tuple([key, value])),
            ))
        }),
        ("get", |parser, call| {
            let [dict, key, default] = call.bind(2, ["self", "key", "default"])?;
            Ok(Table::of(parser, &dict)?
                .get(&key)?
                .unwrap_or(default.value))
        }),
        ("__freeze__", |parser, call| {
            let entries = entries(parser, &call.positional[0])?.into_iter();
            Ok(Value::Dict(
                entries.flat_map(|(key, value)| [key, value]).collect(),
            ))
        }),
    ];
    for (name, handler) in queries {
        dialects.define_method(DICT, name, Function::new(Passing::Unknown, handler));
    }
    for name in ["__iter__", "__freeze__"] {
        dialects.define_method(SET, name, Function::new(Passing::Live, keys));
    }
    let changes: [(&str, &str, FunctionHandler); 13] = [
        (DICT, "__setitem__", set_item),
        (DICT, "__delitem__", |parser, call| {
            pop(parser, call).map(|_| Value::None)
        }),
        (DICT, "pop", pop),
        (DICT, "update", update),
        (DICT, "setdefault", set_default),
        (DICT, "clear", clear),
        (DICT, "__replace__", replace),
        (SET, "add", set_item),
        (SET, "remove", pop),
        (SET, "discard", |parser, call| {
            let [set, key] = call.bind(2, ["self", "element"])?;
            own_table(&set)?.remove(parser, &key).map(|_| Value::None)
        }),
        (SET, "update", |parser, call| {
            let [set, items] = call.bind(2, ["self", "iterable"])?;
            for item in parser.iterate(&items)? {
                own_table(&set)?.insert(&item, Value::None)?;
            }
            Ok(Value::None)
        }),
        (SET, "clear", clear),
        (SET, "__replace__", replace),
    ];
    for (kind, name, handler) in changes {
        dialects.define_method(kind, name, Function::changing(Passing::Unknown, handler));
    }
    for kind in [DICT, SET] {
        let copy = Function::new(Passing::Live, |parser, call| {
            let entries = entries(parser, &call.positional[0])?;
            parser.table(call.positional[0].value.type_name(), entries)
        });
        dialects.define_method(kind, "copy", copy);
    }
    dialects.define_function("dict", Function::new(Passing::Unknown, construct));
    dialects.register_alias("collections.OrderedDict", "dict");
    let set = Function::new(Passing::Live, |parser, call| {
        let [items] = call.bind(0, ["iterable"])?;
        let values = items
            .given()
            .map_or(Ok(Vec::new()), |items| values_of(parser, items))?;
        parser.set(values)
    });
    dialects.define_function("set", set);
}

/// The table to change. A dictionary that a kernel has named is frozen, and has none.
fn own_table(operand: &Operand) -> Result<&Table> {
    let table = operand.value.as_object();
    table.ok_or_else(|| operand.expected("a dictionary that can be changed"))
}

/// CPython goes through a set of small integers in their order, which scripts come to rely on.
fn keys(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let entries = entries(parser, &call.positional[0])?;
    let mut keys: Vec<Value> = entries.into_iter().map(|(key, _)| key).collect();
    if call.positional[0].value.type_name() == SET {
        keys.sort_by_key(super::operators::integer);
    }
    Ok(Value::tuple(keys))
}

fn construct(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let dict = parser.dict(Vec::new())?;
    call.positional
        .insert(0, Operand::new(dict.clone(), call.span));
    update(parser, call)?;
    Ok(dict)
}

fn set_item(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [dict, key, value] = call.bind(2, ["self", "key", "value"])?;
    own_table(&dict)?.insert(&key, value.value)?;
    Ok(Value::None)
}

fn set_default(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [dict, key, default] = call.bind(2, ["self", "key", "default"])?;
    let table = own_table(&dict)?;
    let value = table.get(&key)?.unwrap_or(default.value);
    table.insert(&key, value.clone())?;
    Ok(value)
}

fn pop(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [dict, key, default] = call.bind(2, ["self", "key", "default"])?;
    match own_table(&dict)?.remove(parser, &key)? {
        Some(value) => Ok(value),
        None if call.positional.len() == 3 => Ok(default.value),
        None => Err(missing(parser, &key)),
    }
}

fn clear(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    own_table(&call.positional[0])?.clear();
    Ok(Value::None)
}

/// Takes the entries of another, for operators such as `|=`.
fn replace(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    own_table(&call.positional[0])?.clear();
    update(parser, call)
}

fn update(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let table = own_table(&call.positional[0])?;
    for source in &call.positional[1..] {
        if source.value.type_name() == DICT || source.value.as_object::<Table>().is_some() {
            for (key, value) in entries(parser, source)? {
                table.insert(&source.with(key), value)?;
            }
            continue;
        }
        for pair in parser.iterate(source)? {
            let [key, value] = &parser.iterate(&pair)?[..] else {
                return Err(pair.expected("a key and a value"));
            };
            table.insert(key, value.value.clone())?;
        }
    }
    for (key, value) in &call.keywords {
        table.insert(&value.with(&**key), value.value.clone())?;
    }
    Ok(Value::None)
}

use std::fmt;

use crate::state::refuse;
use crate::{BlockRef, IndexMap, LoopRef};
use tirlab_ir::{Attr, DType};
use tirlab_source::Result;

/// A handle is held with the position of its kernel's schedule.
#[derive(Clone)]
pub(super) enum Value {
    Literal(Attr),
    List(Vec<Value>),
    Block(usize, BlockRef),
    Loop(usize, LoopRef),
    /// A sampled compute location that is not a loop: inline the block, or leave it where it is.
    Inline,
    Root,
    Lambda(Vec<IndexMap>),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Literal(value) => write!(f, "`{value}`"),
            Value::List(items) => write!(f, "a list of {}", items.len()),
            Value::Block(..) => f.write_str("a block"),
            Value::Loop(..) => f.write_str("a loop"),
            Value::Inline | Value::Root => f.write_str("a compute location that is not a loop"),
            Value::Lambda(_) => f.write_str("a lambda"),
        }
    }
}

impl Value {
    pub(super) const NONE: Value = Value::Literal(Attr::None);

    pub(super) fn is_none(&self) -> bool {
        matches!(self, Value::Literal(Attr::None))
    }

    pub(super) fn into_list(self) -> Result<Vec<Value>> {
        match self {
            Value::List(items) => Ok(items),
            other => refuse!("expected a list, but got {other}"),
        }
    }

    pub(super) fn each<T>(&self, convert: impl FnMut(&Value) -> Result<T>) -> Result<Vec<T>> {
        self.clone().into_list()?.iter().map(convert).collect()
    }

    fn literal<'a, T>(
        &'a self,
        what: &str,
        convert: impl FnOnce(&'a Attr) -> Option<T>,
    ) -> Result<T> {
        match if let Value::Literal(value) = self {
            convert(value)
        } else {
            None
        } {
            Some(value) => Ok(value),
            None => refuse!("expected {what}, but got {self}"),
        }
    }

    pub(super) fn int(&self) -> Result<i64> {
        self.literal("an integer", Attr::as_int)
    }

    pub(super) fn float(&self) -> Result<f64> {
        self.literal("a number", Attr::as_float)
    }

    pub(super) fn count(&self) -> Result<usize> {
        self.literal("an integer that is not negative", |value| {
            value.as_int()?.try_into().ok()
        })
    }

    pub(super) fn optional_int(&self) -> Result<Option<i64>> {
        if self.is_none() {
            Ok(None)
        } else {
            self.int().map(Some)
        }
    }

    /// A flag that was left out is false.
    pub(super) fn flag(&self) -> Result<bool> {
        Ok(self.optional_int()?.is_some_and(|value| value != 0))
    }

    pub(super) fn text(&self) -> Result<&str> {
        self.literal("a string", Attr::as_str)
    }

    pub(super) fn dtype(&self) -> Result<DType> {
        self.literal("a data type", Attr::as_dtype)
    }

    pub(super) fn attr(&self) -> Result<Attr> {
        match self {
            Value::List(_) => Ok(Attr::List(self.each(Value::attr)?)),
            _ => self.literal("a number, a string or a list", |value| Some(value.clone())),
        }
    }
}

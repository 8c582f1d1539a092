use std::collections::BTreeMap;

use super::tir::{Buffer, Expr, ExprKind, Reducer, Var};
use super::{DType, Name, Tensor};
use tirlab_source::{Diagnostic, Span};

/// `meta[Key][i]` or `metadata[key][i]`: a placeholder for an entry of the module's table.
#[derive(Clone, Debug, PartialEq)]
pub struct MetaRef {
    /// The table's key, such as `relay.Constant`.
    pub key: Name,
    /// The position among that key's entries.
    pub index: usize,
    /// Where the reference stands.
    pub span: Span,
}

impl MetaRef {
    /// The error for typing it at `span` before it was expanded.
    pub fn unexpanded(&self, span: Span) -> Diagnostic {
        Diagnostic::invalid(
            self.span.or(span),
            format!(
                "`meta[{}][{}]` is still a placeholder",
                self.key, self.index
            ),
        )
        .with_help("run ExpandMeta before InferType")
    }
}

/// A compile-time value: an operator's attribute, an annotation, or an entry of the meta table.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Attr {
    /// Python's `None`.
    None,
    /// `True` or `False`.
    Bool(bool),
    /// A Python integer.
    Int(i64),
    /// A Python float.
    Float(f64),
    /// A string.
    Str(Name),
    /// An element type.
    DType(DType),
    /// A TIR expression, such as a symbolic size.
    Expr(Expr),
    /// A buffer of the function.
    Buffer(Buffer),
    /// An array of constants.
    Tensor(Tensor),
    /// A list or a tuple.
    List(Vec<Attr>),
    /// A dictionary with string keys.
    Map(Attrs),
    /// `lambda i, j: (i, j // 4, j % 4)`.
    IndexMap {
        params: Vec<Var>,
        results: Vec<Expr>,
    },
    /// `T.comm_reducer(…)`.
    Reducer(Box<Reducer>),
    /// A reference that `ExpandMeta` has yet to replace.
    Meta(MetaRef),
    /// A value that tirlab only carries, such as `T.target({…})`: the dotted name and its arguments.
    Call {
        name: Name,
        args: Vec<Attr>,
        keywords: Attrs,
    },
    /// Python text that prints as it is, for what no other variant can hold.
    Verbatim(Name),
}

impl Attr {
    /// A list of integers.
    pub fn ints(values: impl IntoIterator<Item = i64>) -> Attr {
        Attr::List(values.into_iter().map(Attr::Int).collect())
    }

    /// Its value as an integer, if it has one.
    pub fn as_int(&self) -> Option<i64> {
        match self {
            Attr::Int(value) => Some(*value),
            Attr::Bool(value) => Some(i64::from(*value)),
            Attr::Expr(value) => value.as_int(),
            _ => None,
        }
    }

    /// TVM writes flags as `True`, `1` and `T.bool(True)` alike.
    pub fn as_bool(&self) -> Option<bool> {
        self.as_int().map(|value| value != 0)
    }

    /// Its value as a float, if it is a number.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Attr::Float(value) => Some(*value),
            Attr::Expr(value) if value.dtype().is_float() => value.as_float(),
            other => other.as_int().map(|value| value as f64),
        }
    }

    /// Its text, if it has one.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Attr::Str(text) => Some(text),
            Attr::Expr(value) => match value.kind() {
                ExprKind::Str(text) => Some(text),
                _ => None,
            },
            _ => None,
        }
    }

    /// The element type that it is or names.
    pub fn as_dtype(&self) -> Option<DType> {
        match self {
            Attr::DType(dtype) => Some(*dtype),
            other => DType::parse(other.as_str()?),
        }
    }

    /// Its items, if it is a list.
    pub fn as_list(&self) -> Option<&[Attr]> {
        match self {
            Attr::List(items) => Some(items),
            _ => None,
        }
    }

    /// Its items, if it is a list of integers.
    pub fn as_ints(&self) -> Option<Vec<i64>> {
        self.as_list()?.iter().map(Attr::as_int).collect()
    }
}

macro_rules! attr_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Attr {
            fn from(value: $source) -> Attr {
                Attr::$variant(value.into())
            }
        }
    )*};
}

attr_from!(bool => Bool, i64 => Int, f64 => Float, &str => Str, String => Str, Name => Str, DType => DType, Expr => Expr);

impl<T: Into<Attr>> From<Vec<T>> for Attr {
    fn from(items: Vec<T>) -> Attr {
        Attr::List(items.into_iter().map(Into::into).collect())
    }
}

/// Named compile-time values, in the order of their names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attrs(BTreeMap<Name, Attr>);

impl Attrs {
    /// No attributes.
    pub fn new() -> Attrs {
        Attrs::default()
    }

    /// These attributes, with `key` set.
    pub fn with(mut self, key: &str, value: impl Into<Attr>) -> Attrs {
        self.set(key, value);
        self
    }

    /// Adds `key`, or replaces its value.
    pub fn set(&mut self, key: &str, value: impl Into<Attr>) {
        self.0.insert(key.into(), value.into());
    }

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&Attr> {
        self.0.get(key)
    }

    /// Takes `key` out, and gives its value.
    pub fn remove(&mut self, key: &str) -> Option<Attr> {
        self.0.remove(key)
    }

    /// Whether `key` is present and true.
    pub fn flag(&self, key: &str) -> bool {
        self.get(key).and_then(Attr::as_bool).unwrap_or(false)
    }

    /// Each key with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Attr)> {
        self.0.iter()
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<Name>> FromIterator<(K, Attr)> for Attrs {
    fn from_iter<I: IntoIterator<Item = (K, Attr)>>(entries: I) -> Attrs {
        Attrs(
            entries
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
        )
    }
}

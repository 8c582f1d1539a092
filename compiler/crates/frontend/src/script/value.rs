//! What an expression evaluates to while parsing.

use std::any::Any;
use std::rc::Rc;

use super::heap::Cell;
use tirlab_ir::graph::{Atom, Type};
use tirlab_ir::tir::{Buffer, BufferRegion, Expr};
use tirlab_ir::{Attr, Name};
use tirlab_source::Diagnostic;

/// A Python value, or a piece of IR. Clones are cheap.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// `None`.
    None,
    /// `...`, which freezes to `None`.
    Ellipsis,
    /// `True` or `False`.
    Bool(bool),
    /// A Python integer.
    Int(i128),
    /// A Python float.
    Float(f64),
    /// A string.
    Str(Name),
    /// A tuple or a range, or a [frozen](super::Parser::freeze) list or set.
    Tuple(Items),
    /// A frozen dictionary: keys and values in turn.
    Dict(Items),
    /// Start, stop and step.
    Slice(Items),
    /// A module or a function that is known by its dotted name, such as `T.axis`.
    Path(Name),
    /// A receiver, and the name of one of its methods or a Python function.
    Method(Items),
    /// `TypeVar("n")`, which is another symbolic size in each function.
    TypeVar(Name),
    /// A TIR expression.
    Expr(Expr),
    /// A TIR buffer.
    Buffer(Buffer),
    /// A slice of a buffer.
    Region(Rc<BufferRegion>),
    /// An operand of the graph. Tuples of them are [`Value::Tuple`].
    Atom(Rc<Atom>),
    /// A graph type.
    Type(Rc<Type>),
    /// A value that is only carried into the IR, such as a target.
    Attr(Rc<Attr>),
    /// A value of a dialect's own.
    Object(Object),
    /// A value that is not known, because what computes it failed. Using it gives this error.
    Failed(Diagnostic),
}

/// A value of a dialect's own type.
#[derive(Clone, Debug)]
pub struct Object {
    type_name: &'static str,
    data: Rc<dyn Any>,
    /// `None` if it never changes.
    cell: Option<Rc<Cell>>,
}

/// The values inside a container.
#[derive(Clone, Debug)]
pub struct Items {
    values: Rc<[Value]>,
    extent: Extent,
    /// Whether any of them, at any depth, can change or is unknown.
    is_live: bool,
}

/// How large a value is when written out. Sharing lets that grow much faster than the memory that it takes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub(super) depth: usize,
    pub(super) size: usize,
}

impl Extent {
    const LEAF: Extent = Extent { depth: 0, size: 1 };

    fn around(parts: impl Iterator<Item = Extent>) -> Extent {
        parts.fold(Extent { depth: 1, size: 1 }, |whole, part| Extent {
            depth: whole.depth.max(part.depth + 1),
            size: whole.size.saturating_add(part.size),
        })
    }

    /// Something flat that takes this much work to go through, which is quicker than a step of Python.
    fn flat(work: usize) -> Extent {
        Extent {
            depth: 0,
            size: 1 + work / 16,
        }
    }

    fn of_exprs<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Extent {
        Extent::flat(
            exprs
                .into_iter()
                .map(Expr::size)
                .fold(0, usize::saturating_add),
        )
    }

    fn of_type(ty: &Type) -> Extent {
        match ty {
            Type::Tuple(fields) => Extent::around(fields.iter().map(Extent::of_type)),
            Type::Func(function) => Extent::around(
                function
                    .params
                    .iter()
                    .flatten()
                    .chain([&function.result])
                    .map(Extent::of_type),
            ),
            _ => Extent::of_exprs(ty.extents()),
        }
    }

    fn of_attr(attr: &Attr) -> Extent {
        match attr {
            Attr::Tensor(array) => Extent::flat(array.len()),
            Attr::Expr(expr) => Extent::of_exprs([expr]),
            Attr::IndexMap { results, .. } => Extent::of_exprs(results),
            Attr::Str(text) | Attr::Verbatim(text) => Extent::flat(text.len() / 4),
            Attr::List(items) => Extent::around(items.iter().map(Extent::of_attr)),
            Attr::Map(entries) => {
                Extent::around(entries.iter().map(|(_, value)| Extent::of_attr(value)))
            }
            Attr::Call { args, keywords, .. } => Extent::around(
                args.iter()
                    .chain(keywords.iter().map(|(_, value)| value))
                    .map(Extent::of_attr),
            ),
            _ => Extent::LEAF,
        }
    }
}

impl std::ops::Deref for Items {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.values
    }
}

impl FromIterator<Value> for Items {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Items {
        let values: Rc<[Value]> = values.into_iter().collect();
        Items {
            extent: Extent::around(values.iter().map(Value::extent)),
            is_live: values.iter().any(Value::is_live),
            values,
        }
    }
}

impl Items {
    /// The entries of a dictionary.
    pub(super) fn pairs(&self) -> impl DoubleEndedIterator<Item = (&Value, &Value)> {
        self.as_chunks().0.iter().map(|[key, value]| (key, value))
    }
}

impl Value {
    /// Wraps `data`. Operators and methods are registered for it under `type_name`.
    pub fn object<T: Any>(type_name: &'static str, data: T) -> Value {
        Value::Object(Object {
            type_name,
            data: Rc::new(data),
            cell: None,
        })
    }

    /// An object that can change. Several may share a cell, as the views of an array do.
    pub(super) fn in_cell<T: Any>(type_name: &'static str, data: T, cell: Rc<Cell>) -> Value {
        Value::Object(Object {
            type_name,
            data: Rc::new(data),
            cell: Some(cell),
        })
    }

    pub(super) fn cell(&self) -> Option<&Rc<Cell>> {
        match self {
            Value::Object(object) => object.cell.as_ref(),
            _ => None,
        }
    }

    /// Tells an object from every other that exists.
    pub(super) fn identity(&self) -> Option<usize> {
        match self {
            Value::Object(object) => Some(Rc::as_ptr(&object.data).addr()),
            _ => None,
        }
    }

    /// Whether [freezing](super::Parser::freeze) has anything to do.
    pub(super) fn is_live(&self) -> bool {
        match self {
            Value::Tuple(items) | Value::Dict(items) | Value::Slice(items) => items.is_live,
            Value::Object(object) => object.cell.is_some(),
            Value::Ellipsis | Value::Failed(_) => true,
            _ => false,
        }
    }

    /// The dialect's own value, if it is a `T`.
    pub fn as_object<T: Any>(&self) -> Option<&T> {
        match self {
            Value::Object(object) => object.data.downcast_ref(),
            _ => None,
        }
    }

    /// A Python tuple.
    pub fn tuple(values: impl IntoIterator<Item = Value>) -> Value {
        Value::Tuple(values.into_iter().collect())
    }

    /// The only value, or a tuple of them all, as TVM's builders return variables.
    pub(super) fn one_or_tuple(mut values: Vec<Value>) -> Value {
        if values.len() == 1 {
            values.remove(0)
        } else {
            Value::tuple(values)
        }
    }

    /// The key of its operators and methods, which messages also use.
    pub fn type_name(&self) -> &'static str {
        match self {
            Value::None => "None",
            Value::Ellipsis => "ellipsis",
            Value::Bool(_) => "bool",
            Value::Int(_) => "int",
            Value::Float(_) => "float",
            Value::Str(_) => "str",
            Value::Tuple(_) => "tuple",
            Value::Dict(_) => "dict",
            Value::Slice(_) => "slice",
            Value::Path(_) => "name",
            Value::Method(_) => "method",
            Value::TypeVar(_) => "TypeVar",
            Value::Expr(_) => "PrimExpr",
            Value::Buffer(_) => "Buffer",
            Value::Region(_) => "BufferRegion",
            Value::Atom(_) => "relax.Expr",
            Value::Type(_) => "Type",
            Value::Attr(_) => "attribute",
            Value::Object(object) => object.type_name,
            Value::Failed(_) => "error",
        }
    }

    /// A few words for a message.
    pub(super) fn describe(&self) -> String {
        match self {
            Value::None => "None".to_owned(),
            Value::Bool(value) => if *value { "True" } else { "False" }.to_owned(),
            Value::Int(value) => format!("the integer {value}"),
            Value::Float(value) => format!("the float {value:?}"),
            Value::Str(text) => format!("the string {:?}", &text[..text.floor_char_boundary(40)]),
            Value::Tuple(items) => format!("a tuple of {}", items.len()),
            Value::Path(name) => format!("`{name}`"),
            Value::Expr(expr) => format!("an expression of type {}", expr.dtype()),
            Value::Buffer(buffer) => format!("the buffer `{}`", buffer.name),
            Value::Region(region) => format!("a region of `{}`", region.buffer.name),
            Value::Atom(atom) => match &**atom {
                Atom::Var(var) => format!("the Relax variable `{}`", var.name()),
                _ => "a Relax value".to_owned(),
            },
            Value::Type(ty) => format!("the type {ty}"),
            other => format!("a value of type {}", other.type_name()),
        }
    }

    pub(super) fn as_path(&self) -> Option<&str> {
        match self {
            Value::Path(name) => Some(name),
            _ => None,
        }
    }

    /// Python's truth value. `None` for what is only known once the program runs.
    pub(super) fn truth(&self) -> Option<bool> {
        Some(match self {
            Value::None => false,
            Value::Bool(value) => *value,
            Value::Int(value) => *value != 0,
            Value::Float(value) => *value != 0.0,
            Value::Str(text) => !text.is_empty(),
            Value::Tuple(items) | Value::Dict(items) => !items.is_empty(),
            Value::Path(_) | Value::Buffer(_) | Value::Type(_) => true,
            _ => return None,
        })
    }

    pub(super) fn extent(&self) -> Extent {
        match self {
            Value::Tuple(items)
            | Value::Dict(items)
            | Value::Slice(items)
            | Value::Method(items) => items.extent,
            Value::Type(ty) => Extent::of_type(ty),
            Value::Attr(attr) => Extent::of_attr(attr),
            Value::Str(text) => Extent::flat(text.len() / 4),
            Value::Expr(expr) => Extent::of_exprs([expr]),
            Value::Buffer(buffer) => Extent::of_exprs(buffer.layout_exprs()),
            Value::Region(region) => {
                Extent::of_exprs(region.ranges.iter().flat_map(|it| [&it.min, &it.extent]))
            }
            Value::Atom(atom) => match &**atom {
                Atom::Shape(extents) => Extent::of_exprs(extents),
                Atom::Prim(value) => Extent::of_exprs([value]),
                _ => Extent::LEAF,
            },
            _ => Extent::LEAF,
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

value_from!(
    bool => Bool, i64 => Int, f64 => Float, &str => Str, String => Str, Expr => Expr, Buffer => Buffer,
    BufferRegion => Region, Atom => Atom, Type => Type, Attr => Attr
);

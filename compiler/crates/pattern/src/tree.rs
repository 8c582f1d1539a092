use std::fmt;
use std::sync::Arc;

use super::Match;
use tirlab_ir::graph::Op;
use tirlab_ir::{Attrs, DType, Name, join};

/// Describes a value by how it is computed. One pattern that is used twice must match the same value twice.
#[derive(Clone, Debug)]
pub struct Pattern(pub(super) Arc<Node>);

#[derive(Debug)]
pub(super) struct Node {
    pub(super) kind: Kind,
    size: usize,
}

#[derive(Debug)]
pub(super) enum Kind {
    Wildcard,
    Constant,
    Call(Op, Vec<Pattern>),
    Tuple(Vec<Pattern>),
    GetItem(Pattern, Option<usize>),
    Either(Pattern, Pattern),
    Attrs(Pattern, Attrs),
    DType(Pattern, DType),
    Shape(Pattern, Vec<i64>),
}

impl Kind {
    pub(super) fn parts(&self) -> Vec<&Pattern> {
        match self {
            Kind::Wildcard | Kind::Constant => Vec::new(),
            Kind::Call(_, parts) | Kind::Tuple(parts) => parts.iter().collect(),
            Kind::Either(a, b) => vec![a, b],
            Kind::GetItem(part, _)
            | Kind::Attrs(part, _)
            | Kind::DType(part, _)
            | Kind::Shape(part, _) => vec![part],
        }
    }
}

/// Any value. It becomes an argument of the matched region.
pub fn wildcard() -> Pattern {
    Pattern::new(Kind::Wildcard)
}

/// Matches a constant tensor.
pub fn is_constant() -> Pattern {
    Pattern::new(Kind::Constant)
}

/// Matches a tuple whose fields match `fields`.
pub fn is_tuple(fields: impl IntoIterator<Item = Pattern>) -> Pattern {
    Pattern::new(Kind::Tuple(fields.into_iter().collect()))
}

/// A field of `tuple`: the one at `index`, or any.
pub fn is_tuple_get_item(tuple: Pattern, index: Option<usize>) -> Pattern {
    Pattern::new(Kind::GetItem(tuple, index))
}

impl Pattern {
    pub(super) fn new(kind: Kind) -> Pattern {
        let size = kind
            .parts()
            .into_iter()
            .fold(1, |size: usize, part| size.saturating_add(part.size()));
        Pattern(Arc::new(Node { kind, size }))
    }

    /// Its nodes, with a shared part counted each time that it is used. Matching takes time in proportion.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// This pattern if it matches, and else `other`.
    pub fn or(self, other: Pattern) -> Pattern {
        Pattern::new(Kind::Either(self, other))
    }

    /// The call has these attributes, given or by default.
    pub fn has_attr(self, attrs: Attrs) -> Pattern {
        Pattern::new(Kind::Attrs(self, attrs))
    }

    /// Matches only a tensor with this element type.
    pub fn has_dtype(self, dtype: DType) -> Pattern {
        Pattern::new(Kind::DType(self, dtype))
    }

    /// Matches only a tensor with this shape.
    pub fn has_shape(self, shape: impl Into<Vec<i64>>) -> Pattern {
        Pattern::new(Kind::Shape(self, shape.into()))
    }

    /// The operator that takes `op`'s result within this pattern, if `op` is in it but not at its root.
    pub fn consumer_of(&self, op: &Op) -> Option<&Op> {
        fn search<'p>(pattern: &'p Pattern, op: &Op, consumer: Option<&'p Op>) -> Option<&'p Op> {
            match &pattern.0.kind {
                Kind::Call(own, _) if own == op && consumer.is_some() => consumer,
                Kind::Call(own, args) => args.iter().find_map(|arg| search(arg, op, Some(own))),
                other => other
                    .parts()
                    .into_iter()
                    .find_map(|part| search(part, op, consumer)),
            }
        }
        search(self, op, None)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.kind {
            Kind::Wildcard => f.write_str("*"),
            Kind::Constant => f.write_str("constant"),
            Kind::Call(op, args) => write!(f, "{}({})", op.name, join(args)),
            Kind::Tuple(fields) => write!(f, "({})", join(fields)),
            Kind::GetItem(tuple, index) => {
                write!(
                    f,
                    "{tuple}[{}]",
                    index.map_or("*".to_owned(), |index| index.to_string())
                )
            }
            Kind::Either(a, b) => write!(f, "({a} | {b})"),
            Kind::Attrs(call, attrs) => {
                write!(
                    f,
                    "{call}{{{}}}",
                    join(attrs.iter().map(|(key, value)| format!("{key}={value}")))
                )
            }
            Kind::DType(value, dtype) => write!(f, "{value}: {dtype}"),
            Kind::Shape(value, shape) => write!(f, "{value}: {shape:?}"),
        }
    }
}

type Predicate = dyn Fn(&Match) -> Result<(), String> + Send + Sync;

/// A pattern as a backend registers it. Each match becomes the composite function `<target>.<name>`.
#[derive(Clone)]
pub struct NamedPattern {
    name: Name,
    pattern: Pattern,
    pub(super) predicate: Option<Arc<Predicate>>,
}

impl NamedPattern {
    /// A pattern under the name that its composite functions get.
    pub fn new(name: impl Into<Name>, pattern: Pattern) -> NamedPattern {
        NamedPattern {
            name: name.into(),
            pattern,
            predicate: None,
        }
    }

    /// Takes a match only if `predicate` accepts it. The reason for a refusal is shown to the user.
    pub fn when(
        self,
        predicate: impl Fn(&Match) -> Result<(), String> + Send + Sync + 'static,
    ) -> NamedPattern {
        NamedPattern {
            predicate: Some(Arc::new(predicate)),
            ..self
        }
    }

    /// The name that its composite functions get.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it matches.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }
}

impl fmt::Debug for NamedPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.name, self.pattern)
    }
}

//! What an operator's definition holds, and the table of them all.

use std::sync::LazyLock;

use super::Builder;
use super::compute::Outputs;
use super::context::Context;
use tirlab_ir::graph::{Atom, Call, Type};
use tirlab_ir::{Attr, Map};
use tirlab_source::{Diagnostic, Result, Span};

/// One operator: its signature, and what gives its type and its kernel.
pub struct OpDef {
    /// What follows `R.`.
    pub name: &'static str,
    /// What it computes, for the manual.
    pub doc: &'static str,
    pub(super) family: &'static str,
    /// In Python's order. Operands come first.
    pub params: Vec<Parameter>,
    /// Whether a call may be dropped when its result is unused.
    pub pure: bool,
    pub(super) meaning: Meaning,
}

impl OpDef {
    /// A packed call carries whatever other keywords it is given.
    pub(super) fn takes_any_attribute(&self) -> bool {
        matches!(self.name, "call_packed" | "call_pure_packed")
    }
}

/// One parameter of an operator.
pub struct Parameter {
    /// Its name in Python.
    pub name: &'static str,
    /// What it takes.
    pub kind: ParameterKind,
    /// `None` if it must be given.
    pub default: Option<Attr>,
}

/// What a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// One value of the graph.
    Operand,
    /// An operand for which a tuple of integers means a shape.
    Shape,
    /// An operand for which a string means an element type.
    DType,
    /// An operand for which a string means an external function.
    Function,
    /// An operand that is always a tuple, even if one value is given.
    Tuple,
    /// Any number of operands.
    Rest,
    /// A value that is known when the program is read.
    Attribute,
    /// The call's stated result types.
    Types,
}

impl Parameter {
    pub(crate) fn is_operand(&self) -> bool {
        !matches!(self.kind, ParameterKind::Attribute | ParameterKind::Types)
    }
}

type Function<T> = Box<dyn Fn(&Context<'_>) -> Result<T> + Send + Sync>;
type Expansion = Box<dyn Fn(&Context<'_>, &mut Builder) -> Result<Atom> + Send + Sync>;

pub(super) enum Meaning {
    /// Checks the operands and declares the stages of a kernel. The type is that of the stages returned.
    Kernel(Function<Outputs>),
    /// Emits other operators, which give it its type.
    Expansion(Expansion),
    /// Stays a call, which the engines themselves run.
    Builtin(Function<Type>),
    /// Has a type, and does not run.
    Typed(Function<Type>),
}

/// The definitions so far.
///
/// A signature is Python's, with `;` between operands and attributes: `"x, shape: shape; axis=None"`.
#[derive(Default)]
pub(super) struct Table {
    ops: Vec<OpDef>,
    family: &'static str,
}

impl Table {
    /// Names the family of the operators that follow.
    pub(super) fn family(&mut self, family: &'static str) {
        self.family = family;
    }

    pub(super) fn kernel<T: Into<Outputs>>(
        &mut self,
        name: &'static str,
        signature: &'static str,
        doc: &'static str,
        define: impl Fn(&Context<'_>) -> Result<T> + Send + Sync + 'static,
    ) {
        self.add(
            name,
            signature,
            doc,
            Meaning::Kernel(Box::new(move |c| define(c).map(Into::into))),
        );
    }

    pub(super) fn expansion(
        &mut self,
        name: &'static str,
        signature: &'static str,
        doc: &'static str,
        expand: impl Fn(&Context<'_>, &mut Builder) -> Result<Atom> + Send + Sync + 'static,
    ) {
        self.add(name, signature, doc, Meaning::Expansion(Box::new(expand)));
    }

    pub(super) fn builtin(
        &mut self,
        name: &'static str,
        signature: &'static str,
        doc: &'static str,
        infer: impl Fn(&Context<'_>) -> Result<Type> + Send + Sync + 'static,
    ) -> &mut OpDef {
        self.add(name, signature, doc, Meaning::Builtin(Box::new(infer)))
    }

    pub(super) fn typed(
        &mut self,
        name: &'static str,
        signature: &'static str,
        doc: &'static str,
        infer: impl Fn(&Context<'_>) -> Result<Type> + Send + Sync + 'static,
    ) -> &mut OpDef {
        self.add(name, signature, doc, Meaning::Typed(Box::new(infer)))
    }

    fn add(
        &mut self,
        name: &'static str,
        signature: &'static str,
        doc: &'static str,
        meaning: Meaning,
    ) -> &mut OpDef {
        let (operands, attributes) = signature.split_once(';').unwrap_or((signature, ""));
        let operands = operands
            .split(',')
            .map(|text| (text, ParameterKind::Operand));
        let params = operands.chain(
            attributes
                .split(',')
                .map(|text| (text, ParameterKind::Attribute)),
        );
        let params = params
            .filter(|(text, _)| !text.trim().is_empty())
            .map(|(text, kind)| parameter(text, kind));
        self.ops.push_mut(OpDef {
            name,
            doc,
            family: self.family,
            params: params.collect(),
            pure: true,
            meaning,
        })
    }
}

fn parameter(text: &'static str, kind: ParameterKind) -> Parameter {
    let (text, default) = text
        .trim()
        .split_once('=')
        .map_or((text.trim(), None), |(a, b)| (a, Some(literal(b))));
    let (name, kind) = match text.split_once(": ") {
        Some((name, "shape")) => (name, ParameterKind::Shape),
        Some((name, "dtype")) => (name, ParameterKind::DType),
        Some((name, "function")) => (name, ParameterKind::Function),
        Some((name, "tuple")) => (name, ParameterKind::Tuple),
        Some((name, _)) => (name, ParameterKind::Types),
        None => text
            .strip_prefix('*')
            .map_or((text, kind), |name| (name, ParameterKind::Rest)),
    };
    Parameter {
        name,
        kind,
        default,
    }
}

fn literal(text: &str) -> Attr {
    match text {
        "None" => Attr::None,
        "True" | "False" => Attr::Bool(text == "True"),
        _ => (text
            .parse()
            .map(Attr::Int)
            .or_else(|_| text.parse().map(Attr::Float)))
        .unwrap_or_else(|_| text.trim_matches('\'').into()),
    }
}

static TABLE: LazyLock<(Vec<OpDef>, Map<&'static str, usize>)> = LazyLock::new(|| {
    let mut table = Table::default();
    super::relax::define(&mut table);
    let positions = table
        .ops
        .iter()
        .enumerate()
        .map(|(position, op)| (op.name, position))
        .collect();
    (table.ops, positions)
});

/// The Relax operator `R.name`.
pub fn find(name: &str) -> Option<&'static OpDef> {
    TABLE.1.get(name).map(|position| &TABLE.0[*position])
}

/// Every operator that a program may name. Those that start with `_` are only steps of an expansion.
pub fn all() -> impl Iterator<Item = &'static OpDef> {
    TABLE.0.iter().filter(|op| !op.name.starts_with('_'))
}

pub(super) fn lookup(name: &str, span: Span) -> Result<&'static OpDef> {
    find(name).ok_or_else(|| {
        let error = Diagnostic::invalid(span, format!("Relax has no operator `{name}`"));
        error.with_suggestion(name, all().map(|op| op.name))
    })
}

/// An attribute of a Relax call, or its operator's default for it.
pub fn attribute<'a>(call: &'a Call, key: &str) -> &'a Attr {
    let default = || {
        find(&call.op.name)?
            .params
            .iter()
            .find(|param| param.name == key)?
            .default
            .as_ref()
    };
    call.attrs.get(key).or_else(default).unwrap_or(&Attr::None)
}

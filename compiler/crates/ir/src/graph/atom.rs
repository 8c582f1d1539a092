use std::sync::Arc;

use super::{TensorType, Type};
use crate::identity::{fresh_id, identified_by_id};
use crate::tir::Expr;
use crate::{DType, MetaRef, Name, Tensor};
use tirlab_source::Span;

/// A value in the graph. Its type is an [annotation](super::Annotations) on the function.
#[derive(Clone)]
pub struct Var(Arc<VarData>);

struct VarData {
    id: u64,
    name: Name,
}

identified_by_id!(Var);

impl Var {
    /// A new variable, distinct from every other of that name.
    pub fn new(name: impl Into<Name>) -> Var {
        Var(Arc::new(VarData {
            id: fresh_id(),
            name: name.into(),
        }))
    }

    /// The name that it prints under.
    pub fn name(&self) -> &Name {
        &self.0.name
    }
}

impl std::fmt::Debug for Var {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}#{}", self.name(), self.0.id)
    }
}

/// A constant tensor. It compares by identity, so that weights are never hashed.
#[derive(Clone, Debug)]
pub struct Constant(Arc<ConstantData>);

#[derive(Debug)]
struct ConstantData {
    id: u64,
    ty: TensorType,
    value: Result<Tensor, MetaRef>,
}

identified_by_id!(Constant);

impl Constant {
    /// A constant that holds `value`.
    pub fn new(value: Tensor) -> Constant {
        Constant(Arc::new(ConstantData {
            id: fresh_id(),
            ty: TensorType::of(&value),
            value: Ok(value),
        }))
    }

    /// A constant whose table was omitted: it has a type, as far as that is known, and no value.
    pub fn omitted(ty: TensorType, reference: MetaRef) -> Constant {
        Constant(Arc::new(ConstantData {
            id: fresh_id(),
            ty,
            value: Err(reference),
        }))
    }

    /// Its shape and element type.
    pub fn ty(&self) -> &TensorType {
        &self.0.ty
    }

    /// Its elements, unless the metadata was omitted.
    pub fn value(&self) -> Option<&Tensor> {
        self.0.value.as_ref().ok()
    }

    /// The reference that stands for it, if its value was omitted.
    pub fn omitted_at(&self) -> Option<&MetaRef> {
        self.0.value.as_ref().err()
    }
}

/// An operand: something that needs no computing.
#[derive(Clone, Debug, PartialEq)]
pub enum Atom {
    /// A parameter, or the result of a binding.
    Var(Var),
    /// A tensor that is known while compiling.
    Constant(Constant),
    /// A placeholder that `ExpandMeta` replaces, with the type that the text gives it, if any.
    Meta(MetaRef, Option<Box<Type>>),
    /// A tuple that is written out.
    Tuple(Vec<Atom>),
    /// `R.shape([…])`.
    Shape(Vec<Expr>),
    /// `R.prim_value(…)`.
    Prim(Expr),
    /// A string.
    Str(Name),
    /// An element type.
    DType(DType),
    /// A function of the module.
    Global(Name),
    /// A function outside the module. It can be shown but not run.
    Extern(Name),
    /// `R.null_value()`, or an optional argument that is left out.
    None,
}

impl Atom {
    /// The empty tuple.
    pub const UNIT: Atom = Atom::Tuple(Vec::new());

    /// The variable, if it is one.
    pub fn as_var(&self) -> Option<&Var> {
        match self {
            Atom::Var(var) => Some(var),
            _ => None,
        }
    }

    /// The value, if this is a constant that has one.
    pub fn as_tensor(&self) -> Option<&Tensor> {
        match self {
            Atom::Constant(constant) => constant.value(),
            _ => None,
        }
    }

    /// Visits the atoms that are left when tuples are flattened.
    pub fn for_each_leaf<'a>(&'a self, visit: &mut impl FnMut(&'a Atom)) {
        match self {
            Atom::Tuple(fields) => fields.iter().for_each(|field| field.for_each_leaf(visit)),
            leaf => visit(leaf),
        }
    }

    /// As [`Atom::for_each_leaf`], for changing them.
    pub fn for_each_leaf_mut(&mut self, visit: &mut impl FnMut(&mut Atom)) {
        match self {
            Atom::Tuple(fields) => fields
                .iter_mut()
                .for_each(|field| field.for_each_leaf_mut(visit)),
            leaf => visit(leaf),
        }
    }

    /// Where it was written, for the atoms that know.
    pub fn span(&self) -> Span {
        match self {
            Atom::Meta(reference, _) => reference.span,
            Atom::Constant(constant) => constant
                .omitted_at()
                .map_or(Span::NONE, |reference| reference.span),
            _ => Span::NONE,
        }
    }
}

impl From<Var> for Atom {
    fn from(var: Var) -> Atom {
        Atom::Var(var)
    }
}

impl From<&Var> for Atom {
    fn from(var: &Var) -> Atom {
        Atom::Var(var.clone())
    }
}

impl From<Tensor> for Atom {
    fn from(value: Tensor) -> Atom {
        Atom::Constant(Constant::new(value))
    }
}

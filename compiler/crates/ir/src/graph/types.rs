use std::fmt;
use std::sync::Arc;

use crate::tir::{self, Expr};
use crate::{DType, Name, Tensor, join, tuple};

/// What is known of a shape. Extents are int64 expressions over symbolic sizes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Dims {
    /// Not even the rank is known.
    Unknown,
    /// Only the number of dimensions is known.
    Rank(usize),
    /// Each extent, as a literal or in terms of symbolic sizes.
    Known(Vec<Expr>),
}

impl Dims {
    /// The number of dimensions, if it is known.
    pub fn rank(&self) -> Option<usize> {
        match self {
            Dims::Unknown => None,
            Dims::Rank(rank) => Some(*rank),
            Dims::Known(extents) => Some(extents.len()),
        }
    }

    /// The extents, if they are known.
    pub fn known(&self) -> Option<&[Expr]> {
        match self {
            Dims::Known(extents) => Some(extents),
            _ => None,
        }
    }

    /// The extents, if each is a literal.
    pub fn literal(&self) -> Option<Vec<usize>> {
        self.known()?
            .iter()
            .map(|extent| usize::try_from(extent.as_int()?).ok())
            .collect()
    }

    fn map_exprs(&self, map: &mut impl FnMut(&Expr) -> Expr) -> Dims {
        self.known().map_or_else(
            || self.clone(),
            |extents| Dims::Known(extents.iter().map(map).collect()),
        )
    }
}

/// The shape and element type of a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    /// What is known of its shape.
    pub dims: Dims,
    /// [`DType::VOID`] if it is not known.
    pub dtype: DType,
}

impl TensorType {
    /// A tensor type with these parts.
    pub fn new(dims: Dims, dtype: DType) -> TensorType {
        TensorType { dims, dtype }
    }

    /// The exact type of `tensor`.
    pub fn of(tensor: &Tensor) -> TensorType {
        TensorType::new(
            Dims::Known(
                tensor
                    .shape()
                    .iter()
                    .map(|extent| Expr::i64(*extent as i64))
                    .collect(),
            ),
            tensor.dtype(),
        )
    }

    /// The bytes that it takes, if its shape is literal.
    pub fn bytes(&self) -> Option<usize> {
        Tensor::size_in_bytes(self.dtype, &self.dims.literal()?).ok()
    }
}

/// The type of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FuncType {
    /// Relay's generic parameters.
    pub type_params: Vec<Name>,
    /// `None` for a function that takes anything, such as an external one.
    pub params: Option<Vec<Type>>,
    /// What a call gives.
    pub result: Type,
    /// Whether a call has no side effects.
    pub pure: bool,
}

/// The type of a value in a graph.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// An array.
    Tensor(TensorType),
    /// A shape, as a value.
    Shape(Dims),
    /// A number that is not a tensor.
    Prim(DType),
    /// A tuple, with the type of each field.
    Tuple(Vec<Type>),
    /// A function.
    Func(Arc<FuncType>),
    /// `R.Any`, formerly `R.Object`.
    Any,
    /// Relay's mutable reference.
    Ref(Box<Type>),
    /// One of Relay's data types, applied to arguments.
    Data(Name, Vec<Type>),
    /// A generic parameter of the enclosing function or data type.
    Param(Name),
    /// A type still to be found by unification. None is left after inference.
    Unsolved(u32),
}

impl Type {
    /// The empty tuple.
    pub const UNIT: Type = Type::Tuple(Vec::new());

    /// A tensor whose extents are known.
    pub fn tensor(extents: Vec<Expr>, dtype: DType) -> Type {
        Type::Tensor(TensorType::new(Dims::Known(extents), dtype))
    }

    /// The tensor type, if it is one.
    pub fn as_tensor(&self) -> Option<&TensorType> {
        match self {
            Type::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The types that are left when tuples are flattened, in order.
    pub fn leaves(&self) -> Vec<&Type> {
        match self {
            Type::Tuple(fields) => fields.iter().flat_map(Type::leaves).collect(),
            leaf => vec![leaf],
        }
    }

    /// The same type with every extent mapped.
    pub fn map_exprs(&self, map: &mut impl FnMut(&Expr) -> Expr) -> Type {
        let mut all = |types: &[Type]| types.iter().map(|ty| ty.map_exprs(map)).collect::<Vec<_>>();
        match self {
            Type::Tensor(tensor) => {
                Type::Tensor(TensorType::new(tensor.dims.map_exprs(map), tensor.dtype))
            }
            Type::Shape(dims) => Type::Shape(dims.map_exprs(map)),
            Type::Tuple(fields) => Type::Tuple(all(fields)),
            Type::Data(name, args) => Type::Data(name.clone(), all(args)),
            Type::Func(function) => Type::Func(Arc::new(FuncType {
                type_params: function.type_params.clone(),
                params: function.params.as_deref().map(all),
                result: function.result.map_exprs(map),
                pure: function.pure,
            })),
            Type::Ref(inner) => Type::Ref(Box::new(inner.map_exprs(map))),
            Type::Prim(_) | Type::Any | Type::Param(_) | Type::Unsolved(_) => self.clone(),
        }
    }

    /// The extents of the tensors and shapes among its leaves, in order.
    pub fn extents(&self) -> impl Iterator<Item = &Expr> {
        self.leaves().into_iter().flat_map(|leaf| match leaf {
            Type::Tensor(TensorType { dims, .. }) | Type::Shape(dims) => {
                dims.known().unwrap_or_default()
            }
            _ => &[],
        })
    }

    /// The symbolic sizes in its extents, each once, in order of appearance.
    pub fn symbols(&self) -> Vec<tir::Var> {
        let mut symbols = Vec::new();
        self.extents()
            .for_each(|extent| extent.collect_vars(&mut symbols));
        symbols
    }
}

impl From<TensorType> for Type {
    fn from(tensor: TensorType) -> Type {
        Type::Tensor(tensor)
    }
}

impl fmt::Display for Dims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Dims::Unknown => f.write_str("[…]"),
            Dims::Rank(rank) => write!(f, "[{}]", join(vec!["?"; *rank])),
            Dims::Known(extents) => write!(f, "[{}]", join(extents)),
        }
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.dtype.is_void() {
            write!(f, "tensor{}", self.dims)
        } else {
            write!(f, "{}{}", self.dtype, self.dims)
        }
    }
}

/// The short form of messages and drawings, such as `float32[n, 8]`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Tensor(tensor) => tensor.fmt(f),
            Type::Shape(dims) => write!(f, "shape{dims}"),
            Type::Prim(dtype) => dtype.fmt(f),
            Type::Tuple(fields) => f.write_str(&tuple(fields)),
            Type::Func(function) => {
                write!(
                    f,
                    "fn({}) -> {}",
                    function.params.as_ref().map_or("…".to_owned(), join),
                    function.result
                )
            }
            Type::Any => f.write_str("any"),
            Type::Ref(inner) => write!(f, "ref({inner})"),
            Type::Data(name, args) if !args.is_empty() => write!(f, "{name}[{}]", join(args)),
            Type::Data(name, _) | Type::Param(name) => f.write_str(name),
            Type::Unsolved(_) => f.write_str("_"),
        }
    }
}

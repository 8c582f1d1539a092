//! How two types relate. Only a provable difference is an error: the rest is checked while running.

use tirlab_arith as arith;
use tirlab_ir::graph::{Dims, TensorType, Type};
use tirlab_ir::tir::{self, Expr, ExprKind};
use tirlab_ir::{DType, Map};

/// Whether two extents are equal, if that can be decided.
pub fn same_extent(a: &Expr, b: &Expr) -> Option<bool> {
    match (a.as_int(), b.as_int()) {
        (Some(a), Some(b)) => Some(a == b),
        _ if a == b => Some(true),
        _ => arith::simplify(&(a - b))
            .as_int()
            .map(|difference| difference == 0),
    }
}

/// The extent in its simplest form.
pub fn simplified(extent: Expr) -> Expr {
    if extent.size() == 1 {
        extent
    } else {
        arith::simplify(&extent)
    }
}

/// Whether one value could have both types.
pub fn compatible(a: &Type, b: &Type) -> bool {
    let dtypes = |a: DType, b: DType| a == b || a.is_void() || b.is_void();
    let dims = |a: &Dims, b: &Dims| {
        let mut pairs = a
            .known()
            .unwrap_or_default()
            .iter()
            .zip(b.known().unwrap_or_default());
        a.rank().zip(b.rank()).is_none_or(|(a, b)| a == b)
            && pairs.all(|(a, b)| same_extent(a, b) != Some(false))
    };
    let all = |a: &[Type], b: &[Type]| {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| compatible(a, b))
    };
    match (a, b) {
        (Type::Any, _) | (_, Type::Any) => true,
        (Type::Tensor(a), Type::Tensor(b)) => dtypes(a.dtype, b.dtype) && dims(&a.dims, &b.dims),
        (Type::Shape(a), Type::Shape(b)) => dims(a, b),
        (Type::Prim(a), Type::Prim(b)) => dtypes(*a, *b),
        (Type::Tuple(a), Type::Tuple(b)) => all(a, b),
        (Type::Func(a), Type::Func(b)) => {
            a.params
                .as_ref()
                .zip(b.params.as_ref())
                .is_none_or(|(a, b)| all(a, b))
                && compatible(&a.result, &b.result)
        }
        _ => a == b,
    }
}

/// Whether every value of type `specific` provably has type `general`.
pub fn implies(specific: &Type, general: &Type) -> bool {
    specific == general || join(general, specific) == *general
}

/// `found`, with whatever it leaves unknown taken from the compatible type `declared`.
pub fn refine(found: &Type, declared: &Type) -> Type {
    let dims = |found: &Dims, declared: &Dims| match (found, declared) {
        (Dims::Unknown, _) | (Dims::Rank(_), Dims::Known(_)) => declared.clone(),
        _ => found.clone(),
    };
    match (found, declared) {
        (Type::Any, _) => declared.clone(),
        (Type::Tensor(a), Type::Tensor(b)) => TensorType::new(
            dims(&a.dims, &b.dims),
            if a.dtype.is_void() { b.dtype } else { a.dtype },
        )
        .into(),
        (Type::Shape(a), Type::Shape(b)) => Type::Shape(dims(a, b)),
        (Type::Tuple(a), Type::Tuple(b)) => {
            Type::Tuple(a.iter().zip(b).map(|(a, b)| refine(a, b)).collect())
        }
        _ => found.clone(),
    }
}

/// The most specific type that values of both have.
pub fn join(a: &Type, b: &Type) -> Type {
    let dims = |a: &Dims, b: &Dims| match (a.rank(), a.known().zip(b.known())) {
        _ if a.rank() != b.rank() => Dims::Unknown,
        (None, _) => Dims::Unknown,
        (_, Some((x, y)))
            if x.iter()
                .zip(y)
                .all(|(x, y)| same_extent(x, y) == Some(true)) =>
        {
            a.clone()
        }
        (Some(0), _) => Dims::Known(Vec::new()),
        (Some(rank), _) => Dims::Rank(rank),
    };
    match (a, b) {
        (Type::Tensor(a), Type::Tensor(b)) => TensorType::new(
            dims(&a.dims, &b.dims),
            if a.dtype == b.dtype {
                a.dtype
            } else {
                DType::VOID
            },
        )
        .into(),
        (Type::Shape(a), Type::Shape(b)) => Type::Shape(dims(a, b)),
        (Type::Tuple(a), Type::Tuple(b)) if a.len() == b.len() => {
            Type::Tuple(a.iter().zip(b).map(|(a, b)| join(a, b)).collect())
        }
        (Type::Func(_), Type::Func(_)) if compatible(a, b) => a.clone(),
        _ if a == b => a.clone(),
        _ => Type::Any,
    }
}

/// The type with every shape that mentions a `hidden` size reduced to its rank.
pub fn forget(ty: &Type, hidden: &impl Fn(&tir::Var) -> bool) -> Type {
    let dims = |dims: &Dims| match dims.known() {
        Some(extents)
            if extents
                .iter()
                .any(|extent| extent.any(&mut |part| part.as_var().is_some_and(hidden))) =>
        {
            Dims::Rank(extents.len())
        }
        _ => dims.clone(),
    };
    match ty {
        Type::Tensor(tensor) => TensorType::new(dims(&tensor.dims), tensor.dtype).into(),
        Type::Shape(shape) => Type::Shape(dims(shape)),
        Type::Tuple(fields) => {
            Type::Tuple(fields.iter().map(|field| forget(field, hidden)).collect())
        }
        _ => ty.clone(),
    }
}

/// What a graph function passes for a parameter of a TIR function.
pub fn param_type(param: &tir::Param) -> Type {
    match param {
        tir::Param::Buffer(buffer) => Type::tensor(buffer.shape.clone(), buffer.dtype),
        tir::Param::Scalar(var) if var.dtype().is_handle() => Type::Any,
        tir::Param::Scalar(var) => Type::Prim(var.dtype()),
    }
}

/// The values that a call gives to the symbolic sizes of its callee.
#[derive(Default)]
pub struct Sizes(Map<tir::Var, Expr>);

impl Sizes {
    /// Binds each size that stands alone in `param` and has no value yet.
    pub fn bind(&mut self, param: &Type, argument: &Type) {
        match (param, argument) {
            (
                Type::Tensor(TensorType { dims: a, .. }),
                Type::Tensor(TensorType { dims: b, .. }),
            )
            | (Type::Shape(a), Type::Shape(b))
                if a.rank() == b.rank() =>
            {
                for (extent, value) in a
                    .known()
                    .unwrap_or_default()
                    .iter()
                    .zip(b.known().unwrap_or_default())
                {
                    extent
                        .as_var()
                        .into_iter()
                        .for_each(|symbol| self.set(symbol, value));
                }
            }
            (Type::Tuple(a), Type::Tuple(b)) => a.iter().zip(b).for_each(|(a, b)| self.bind(a, b)),
            _ => {}
        }
    }

    /// Gives `symbol` its value.
    pub fn set(&mut self, symbol: &tir::Var, value: &Expr) {
        self.0
            .entry(symbol.clone())
            .or_insert_with(|| value.clone());
    }

    /// Whether `symbol` has a value.
    pub fn has(&self, symbol: &tir::Var) -> bool {
        self.0.contains_key(symbol)
    }

    /// A type of the callee's, in the caller's terms.
    pub fn apply(&self, ty: &Type) -> Type {
        ty.map_exprs(&mut |extent| simplified(self.substitute(extent).cast(DType::I64)))
    }

    /// A kernel's sizes may be int32. The caller's are int64, so the arithmetic widens with them.
    fn substitute(&self, extent: &Expr) -> Expr {
        match extent.kind() {
            ExprKind::Var(symbol) => self.0.get(symbol).unwrap_or(extent).clone(),
            ExprKind::Binary(op, a, b) => Expr::binary(*op, self.substitute(a), self.substitute(b)),
            _ => {
                extent.rewrite(|part| Some(self.0.get(part.as_var()?)?.clone().cast(part.dtype())))
            }
        }
    }
}

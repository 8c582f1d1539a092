//! Constructors that promote operands as TVM does, and fold what is plainly constant.
//!
//! They never fail: operands that do not combine make a node that the verifier rejects. In Rust,
//! `/` and `%` on expressions floor for integers, and an `i64` or `f64` operand takes the other's type.

use std::ops;

use super::{BinaryOp, Buffer, Callee, Expr, ExprKind, Intrinsic, Var, apply_binary};
use crate::{DType, Name, Scalar, TypeCode};

impl Expr {
    /// The literal `value` of any number type, broadcast if that is a vector.
    pub fn int(value: i64, dtype: DType) -> Expr {
        if dtype.is_float() {
            return Expr::float(value as f64, dtype);
        }
        Expr::new(ExprKind::Int(dtype.wrap(value)), dtype.element()).broadcast(dtype.lanes)
    }

    /// The literal `value` of any number type, broadcast if that is a vector.
    pub fn float(value: f64, dtype: DType) -> Expr {
        if !dtype.is_float() {
            return Expr::int(Scalar::Float(value).cast(DType::F64, dtype).to_i64(), dtype);
        }
        Expr::new(ExprKind::Float(value), dtype.element()).broadcast(dtype.lanes)
    }

    /// A literal of `dtype`.
    pub fn scalar(value: Scalar, dtype: DType) -> Expr {
        match value {
            Scalar::Int(value) => Expr::int(value, dtype),
            Scalar::Float(value) => Expr::float(value, dtype),
        }
    }

    /// An int64, the type of sizes in graph types.
    pub fn i64(value: i64) -> Expr {
        Expr::int(value, DType::I64)
    }

    /// An int32 literal.
    pub fn i32(value: i32) -> Expr {
        Expr::int(value.into(), DType::I32)
    }

    /// A bool literal.
    pub fn bool(value: bool) -> Expr {
        Expr::int(value.into(), DType::BOOL)
    }

    /// A string, for the argument of a call.
    pub fn string(text: impl Into<Name>) -> Expr {
        Expr::new(ExprKind::Str(text.into()), DType::HANDLE)
    }

    /// The least finite value of `dtype`.
    pub fn lowest(dtype: DType) -> Expr {
        match dtype.integer_range() {
            Some((least, _)) => Expr::int(least as i64, dtype),
            None => Expr::float(-largest_float(dtype), dtype),
        }
    }

    /// The greatest finite value of `dtype`.
    pub fn highest(dtype: DType) -> Expr {
        match dtype.integer_range() {
            Some((_, greatest)) => Expr::int(greatest as i64, dtype),
            None => Expr::float(largest_float(dtype), dtype),
        }
    }

    /// Repeats a scalar across `lanes`. A vector is returned as it is.
    pub fn broadcast(self, lanes: u16) -> Expr {
        if lanes == 1 || self.dtype().is_vector() {
            return self;
        }
        let dtype = self.dtype().with_lanes(lanes);
        Expr::new(ExprKind::Broadcast(self), dtype)
    }

    /// The vector `base, base + stride, …`.
    pub fn ramp(base: Expr, stride: Expr, lanes: u16) -> Expr {
        if lanes == 1 {
            return base;
        }
        let (base, stride) = promoted(base, stride);
        let dtype = base.dtype().with_lanes(lanes);
        Expr::new(ExprKind::Ramp { base, stride }, dtype)
    }

    /// Converts to `dtype`. A scalar is also broadcast, and a vector keeps its lanes.
    pub fn cast(self, dtype: DType) -> Expr {
        let from = self.dtype();
        let to = dtype.with_lanes(from.lanes);
        let converted = match self.as_scalar() {
            _ if from == to => self,
            Some(Scalar::Float(value)) if to.is_float() && to.bits >= from.bits => {
                Expr::float(value, to).at(self.span())
            }
            Some(value) if to.is_runnable() => {
                Expr::scalar(value.cast(from, to), to).at(self.span())
            }
            _ => Expr::new(ExprKind::Cast(self), to),
        };
        converted.broadcast(dtype.lanes)
    }

    /// `a op b`, with the operands promoted and literals folded.
    pub fn binary(op: BinaryOp, a: Expr, b: Expr) -> Expr {
        let (a, b) = promoted(a, b);
        if let Some(folded) = fold(op, &a, &b) {
            return folded;
        }
        let dtype = if op.is_comparison() {
            DType::BOOL.with_lanes(a.dtype().lanes)
        } else {
            a.dtype()
        };
        Expr::new(ExprKind::Binary(op, a, b), dtype)
    }

    /// `T.Select`: cheap arms that may both be computed.
    pub fn select(condition: Expr, a: Expr, b: Expr) -> Expr {
        let lanes = condition.dtype().lanes;
        let (a, b) = promoted(a.broadcast(lanes), b);
        match condition.as_int() {
            Some(0) => b,
            Some(_) => a,
            None => {
                let dtype = a.dtype();
                Expr::new(ExprKind::Select(condition, a, b), dtype)
            }
        }
    }

    /// `T.if_then_else`: only the chosen arm is computed, so the condition may guard a load.
    pub fn if_then_else(condition: Expr, a: Expr, b: Expr) -> Expr {
        let lanes = condition.dtype().lanes;
        let (a, b) = promoted(a.broadcast(lanes), b);
        match condition.as_int() {
            Some(0) => b,
            Some(_) => a,
            None => Expr::intrinsic(Intrinsic::IfThenElse, vec![condition, a, b]),
        }
    }

    /// Calls `intrinsic` with the result type that its arguments imply. See also [`Expr::reinterpret`].
    pub fn intrinsic(intrinsic: Intrinsic, args: Vec<Expr>) -> Expr {
        let operand = args
            .get(usize::from(intrinsic == Intrinsic::IfThenElse))
            .map_or(DType::VOID, Expr::dtype);
        let dtype = match intrinsic {
            Intrinsic::IsNan => DType::BOOL.with_lanes(operand.lanes),
            Intrinsic::Clz => DType::I32.with_lanes(operand.lanes),
            Intrinsic::Assume => DType::VOID,
            Intrinsic::AddressOf => DType::HANDLE,
            _ => operand,
        };
        Expr::new(
            ExprKind::Call {
                callee: Callee::Intrinsic(intrinsic),
                args,
            },
            dtype,
        )
    }

    /// `intrinsic(self)`.
    pub fn apply(self, intrinsic: Intrinsic) -> Expr {
        Expr::intrinsic(intrinsic, vec![self])
    }

    /// The same bits, read as `dtype`.
    pub fn reinterpret(self, dtype: DType) -> Expr {
        if self.dtype() == dtype {
            return self;
        }
        Expr::new(
            ExprKind::Call {
                callee: Callee::Intrinsic(Intrinsic::Reinterpret),
                args: vec![self],
            },
            dtype,
        )
    }

    /// `buffer[indices]`.
    pub fn load(buffer: &Buffer, indices: Vec<Expr>) -> Expr {
        let dtype = buffer.access_dtype(&indices);
        Expr::new(
            ExprKind::Load {
                buffer: buffer.clone(),
                indices,
                predicate: None,
            },
            dtype,
        )
    }

    /// `body`, with `var` standing for `value`.
    pub fn let_in(var: Var, value: Expr, body: Expr) -> Expr {
        let dtype = body.dtype();
        Expr::new(ExprKind::Let { var, value, body }, dtype)
    }

    /// The quotient rounded up, for a positive divisor.
    pub fn ceil_div(self, divisor: impl Operand) -> Expr {
        let divisor = divisor.beside(&self);
        (self + (&divisor - 1)) / divisor
    }

    /// `T.min` or `T.max` of floats, but NaN if either is. `T.max` alone keeps only a NaN in `b`.
    pub fn keeping_nan(op: BinaryOp, a: Expr, b: Expr) -> Expr {
        let is_number = |value: &Expr| value.as_float().is_some_and(|value| !value.is_nan());
        if !a.dtype().is_float() || is_number(&a) {
            return Expr::binary(op, a, b);
        }
        if is_number(&b) {
            return Expr::binary(op, b, a);
        }
        Expr::select(
            a.clone().apply(Intrinsic::IsNan),
            a.clone(),
            Expr::binary(op, a, b),
        )
    }

    /// The operator and operands of a binary operation, or of what [`Expr::keeping_nan`] makes.
    pub fn as_update(&self) -> Option<(BinaryOp, &Expr, &Expr)> {
        match self.kind() {
            ExprKind::Binary(op, a, b) => Some((*op, a, b)),
            ExprKind::Select(test, kept, otherwise) => {
                let ExprKind::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) = otherwise.kind()
                else {
                    return None;
                };
                let tests_a = matches!(test.as_intrinsic(), Some((Intrinsic::IsNan, [tested])) if tested == a);
                (tests_a && kept == a).then_some((*op, a, b))
            }
            _ => None,
        }
    }

    /// The operation that [`Expr::as_update`] finds here, applied to a running total and a term.
    pub fn updated(&self, op: BinaryOp, total: Expr, term: Expr) -> Expr {
        match self.kind() {
            ExprKind::Select(..) => Expr::keeping_nan(op, term, total),
            _ => Expr::binary(op, total, term),
        }
    }

    /// The conjunction of `conditions`; true if there are none.
    pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
        conditions.into_iter().fold(Expr::bool(true), Expr::and)
    }

    /// The product of `factors`; an int64 one if there are none.
    pub fn product(factors: impl IntoIterator<Item = Expr>) -> Expr {
        factors
            .into_iter()
            .reduce(|a, b| a * b)
            .unwrap_or_else(|| Expr::i64(1))
    }
}

fn largest_float(dtype: DType) -> f64 {
    match (dtype.code, dtype.bits) {
        (TypeCode::BFloat, _) => half::bf16::MAX.to_f64(),
        (_, 64) => f64::MAX,
        (_, 32) => f32::MAX.into(),
        _ => half::f16::MAX.to_f64(),
    }
}

fn promoted(a: Expr, b: Expr) -> (Expr, Expr) {
    if a.dtype() == b.dtype() {
        return (a, b);
    }
    match a.dtype().promote(b.dtype()) {
        Some(dtype) => (a.cast(dtype), b.cast(dtype)),
        None => (a, b),
    }
}

/// Folds integer literals and their identities. Floats are left to the simplifier, so that text reads back as written.
fn fold(op: BinaryOp, a: &Expr, b: &Expr) -> Option<Expr> {
    use BinaryOp::*;
    let dtype = a.dtype();
    if dtype.is_float() || dtype != b.dtype() {
        return None;
    }
    if let (Some(x), Some(y)) = (a.as_scalar(), b.as_scalar()) {
        return Some(Expr::scalar(
            apply_binary(op, dtype, x, y)?,
            if op.is_comparison() {
                DType::BOOL
            } else {
                dtype
            },
        ));
    }
    match (op, a.as_int(), b.as_int()) {
        (Add | Or, Some(0), _) | (Mul | And, Some(1), _) => Some(b.clone()),
        (Add | Sub | Or, _, Some(0)) | (Mul | Div | FloorDiv | And, _, Some(1)) => Some(a.clone()),
        (Mul | And, Some(0), _) | (Or, Some(1), _) => Some(a.clone()),
        (Mul | And, _, Some(0)) | (Or, _, Some(1)) => Some(b.clone()),
        (Mod | FloorMod, _, Some(1)) => Some(Expr::int(0, dtype)),
        _ => None,
    }
}

/// The right operand of an operation on an expression. A plain number takes the left operand's type.
pub trait Operand {
    /// This operand as an expression. A Rust number takes the type of `other`.
    fn beside(self, other: &Expr) -> Expr;
}

impl Operand for Expr {
    fn beside(self, _: &Expr) -> Expr {
        self
    }
}

impl Operand for &Expr {
    fn beside(self, _: &Expr) -> Expr {
        self.clone()
    }
}

impl Operand for i64 {
    fn beside(self, other: &Expr) -> Expr {
        Expr::int(self, other.dtype())
    }
}

impl Operand for f64 {
    fn beside(self, other: &Expr) -> Expr {
        Expr::float(self, other.dtype())
    }
}

macro_rules! binary_methods {
    ($($method:ident => $op:ident),*) => {
        impl Expr {$(
            /// This operation on `self` and `other`, by [`Expr::binary`].
            pub fn $method(self, other: impl Operand) -> Expr {
                let other = other.beside(&self);
                Expr::binary(BinaryOp::$op, self, other)
            }
        )*}
    };
}

binary_methods!(
    min => Min, max => Max, trunc_div => Div, trunc_mod => Mod, equals => Eq, differs => Ne,
    lt => Lt, le => Le, gt => Gt, ge => Ge, and => And, or => Or
);

macro_rules! binary_operators {
    ($($operator:ident::$method:ident => $on_integers:ident, $on_floats:ident;)*) => {$(
        impl<T: Operand> ops::$operator<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                let other = other.beside(&self);
                let is_float = self.dtype().is_float() || other.dtype().is_float();
                Expr::binary([BinaryOp::$on_integers, BinaryOp::$on_floats][usize::from(is_float)], self, other)
            }
        }

        impl<T: Operand> ops::$operator<T> for &Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                ops::$operator::$method(self.clone(), other)
            }
        }
    )*};
}

binary_operators! {
    Add::add => Add, Add;
    Sub::sub => Sub, Sub;
    Mul::mul => Mul, Mul;
    Div::div => FloorDiv, Div;
    Rem::rem => FloorMod, Mod;
    BitAnd::bitand => BitAnd, BitAnd;
    BitOr::bitor => BitOr, BitOr;
    BitXor::bitxor => BitXor, BitXor;
    Shl::shl => Shl, Shl;
    Shr::shr => Shr, Shr;
}

impl ops::Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        match self.as_float() {
            Some(value) => Expr::float(-value, self.dtype()),
            None => self * -1,
        }
    }
}

impl ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        let dtype = self.dtype();
        match self.as_int() {
            Some(value) if dtype.is_bool() => Expr::bool(value == 0),
            _ => Expr::new(ExprKind::Not(self), dtype),
        }
    }
}

impl From<&Var> for Expr {
    fn from(var: &Var) -> Expr {
        var.expr()
    }
}

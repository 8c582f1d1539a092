use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;

use super::{Buffer, GpuIntrinsic, Intrinsic};
use crate::identity::{fresh_id, identified_by_id};
use crate::{DType, Name, Scalar};
use tirlab_source::{Span, with_room_for_a_level};

/// An immutable scalar, vector or pointer. Symbolic sizes in graph types are these too.
#[derive(Clone)]
pub struct Var(Arc<VarData>);

struct VarData {
    id: u64,
    name: Name,
    dtype: DType,
    pointee: Option<(DType, Name)>,
}

identified_by_id!(Var);

impl Var {
    /// A new variable, distinct from every other of that name.
    pub fn new(name: impl Into<Name>, dtype: DType) -> Var {
        Var(Arc::new(VarData {
            id: fresh_id(),
            name: name.into(),
            dtype,
            pointee: None,
        }))
    }

    /// `T.handle(element, scope)`.
    pub fn pointer(name: impl Into<Name>, element: DType, scope: impl Into<Name>) -> Var {
        let pointee = Some((element, scope.into()));
        Var(Arc::new(VarData {
            id: fresh_id(),
            name: name.into(),
            dtype: DType::HANDLE,
            pointee,
        }))
    }

    /// Another variable of the same type.
    pub fn fresh(&self, name: impl Into<Name>) -> Var {
        Var(Arc::new(VarData {
            id: fresh_id(),
            name: name.into(),
            dtype: self.dtype(),
            pointee: self.0.pointee.clone(),
        }))
    }

    /// The name that it prints under.
    pub fn name(&self) -> &Name {
        &self.0.name
    }

    /// The type of its value.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The element type and storage scope of a typed pointer.
    pub fn pointee(&self) -> Option<&(DType, Name)> {
        self.0.pointee.as_ref()
    }

    /// The variable as an expression.
    pub fn expr(&self) -> Expr {
        Expr::new(ExprKind::Var(self.clone()), self.dtype())
    }
}

impl std::fmt::Debug for Var {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}#{}", self.name(), self.0.id)
    }
}

/// Both operands have one type. Comparisons give bool, and the rest give that type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BinaryOp {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// Truncates on integers.
    Div,
    /// The remainder of `Div`, with the sign of the left operand. Also for floats.
    Mod,
    /// `a // b`, which rounds down.
    FloorDiv,
    /// `a % b`, which has the sign of `b`.
    FloorMod,
    /// `a < b ? a : b`, so a NaN on either side gives `b`.
    Min,
    /// `a > b ? a : b`, so a NaN on either side gives `b`.
    Max,
    /// `a == b`.
    Eq,
    /// Ordered: false if either side is NaN.
    Ne,
    /// `a < b`.
    Lt,
    /// `a <= b`.
    Le,
    /// `a > b`.
    Gt,
    /// `a >= b`.
    Ge,
    /// The right operand may trap only when the left does not decide.
    And,
    /// `a or b`.
    Or,
    /// Bitwise and.
    BitAnd,
    /// Bitwise or.
    BitOr,
    /// Bitwise exclusive or.
    BitXor,
    /// A negative or over-wide count shifts every bit out.
    Shl,
    /// Arithmetic for signed types. A negative or over-wide count shifts every bit out.
    Shr,
}

impl BinaryOp {
    /// Whether it compares its operands.
    pub fn is_comparison(self) -> bool {
        matches!(
            self,
            BinaryOp::Eq | BinaryOp::Ne | BinaryOp::Lt | BinaryOp::Le | BinaryOp::Gt | BinaryOp::Ge
        )
    }

    /// Whether it divides or takes a remainder, and so traps on an integer 0.
    pub fn is_division(self) -> bool {
        matches!(
            self,
            BinaryOp::Div | BinaryOp::Mod | BinaryOp::FloorDiv | BinaryOp::FloorMod
        )
    }
}

/// What a call in TIR calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Callee {
    /// A function that tirlab computes itself.
    Intrinsic(Intrinsic),
    /// Another TIR function of the module. A buffer is passed as its data pointer.
    Global(Name),
    /// An operation of a GPU's threads. [`Expr::as_gpu_op`] names its arguments.
    Gpu(GpuIntrinsic),
    /// `T.name(args…)` that parses and prints but does not run: vendors' intrinsics, packed and external calls.
    /// The last arguments are passed by the `keywords`.
    Opaque { name: Name, keywords: Vec<Name> },
}

/// The forms of an expression.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum ExprKind {
    /// An integer or a bool. A uint64 is held as its bit pattern.
    Int(i64),
    /// Keeps its double value until it is used, whatever its type.
    Float(f64),
    /// A string, as the argument of a call.
    Str(Name),
    /// Python text that prints as it is. Only an argument of an opaque call.
    Verbatim(Name),
    /// The value of a variable.
    Var(Var),
    /// Converts to the expression's type, lane by lane.
    Cast(Expr),
    /// An operation on two operands of one type.
    Binary(BinaryOp, Expr, Expr),
    /// Logical negation.
    Not(Expr),
    /// `T.Select(condition, a, b)`. The arm that is not chosen may be computed, but never traps.
    Select(Expr, Expr, Expr),
    /// Only the last index may be a vector. Lanes that `predicate` turns off are not read.
    Load {
        buffer: Buffer,
        indices: Vec<Expr>,
        predicate: Option<Expr>,
    },
    /// `base, base + stride, …` for as many lanes as the expression's type has.
    Ramp { base: Expr, stride: Expr },
    /// A scalar in every lane.
    Broadcast(Expr),
    /// Picks lanes from the vectors laid end to end.
    Shuffle {
        vectors: Vec<Expr>,
        indices: Vec<u32>,
    },
    /// `body`, with `var` standing for `value`.
    Let { var: Var, value: Expr, body: Expr },
    /// A call of `callee` on `args`.
    Call { callee: Callee, args: Vec<Expr> },
}

/// A typed expression. Equality and hashing are structural and ignore spans.
#[derive(Clone)]
pub struct Expr(Arc<ExprData>);

struct ExprData {
    kind: ExprKind,
    dtype: DType,
    span: Span,
    hash: u32,
    depth: u16,
    size: u32,
}

/// Dropping an expression of this many levels needs little stack, so it is not checked.
const SHALLOW: u16 = 16;

impl Drop for ExprData {
    fn drop(&mut self) {
        if self.depth > SHALLOW {
            let kind = std::mem::replace(&mut self.kind, ExprKind::Int(0));
            with_room_for_a_level(|| drop(kind));
        }
    }
}

impl Expr {
    /// Makes exactly this node. The constructors beside it also promote operands and fold constants.
    pub fn new(kind: ExprKind, dtype: DType) -> Expr {
        Expr::spanned(kind, dtype, Span::NONE)
    }

    /// As [`Expr::new`], placed at `span`.
    pub fn spanned(kind: ExprKind, dtype: DType, span: Span) -> Expr {
        let mut hasher = FxHasher::default();
        (std::mem::discriminant(&kind), dtype).hash(&mut hasher);
        match &kind {
            ExprKind::Int(value) => value.hash(&mut hasher),
            ExprKind::Float(value) => value.to_bits().hash(&mut hasher),
            ExprKind::Var(var) => var.hash(&mut hasher),
            ExprKind::Binary(op, ..) => op.hash(&mut hasher),
            ExprKind::Load { buffer, .. } => buffer.hash(&mut hasher),
            ExprKind::Call { callee, .. } => callee.hash(&mut hasher),
            _ => {}
        }
        let (mut depth, mut size) = (0u16, 1u32);
        kind.for_each_child(|child| {
            hasher.write_u32(child.0.hash);
            depth = depth.max(child.0.depth);
            size = size.saturating_add(child.0.size);
        });
        Expr(Arc::new(ExprData {
            kind,
            dtype,
            span,
            hash: hasher.finish() as u32,
            depth: depth.saturating_add(1),
            size,
        }))
    }

    /// Its form and its operands.
    pub fn kind(&self) -> &ExprKind {
        &self.0.kind
    }

    /// The type of its value.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// Often [`Span::NONE`]: then the enclosing statement's span stands for it.
    pub fn span(&self) -> Span {
        self.0.span
    }

    /// The same expression, placed at `span`.
    pub fn at(self, span: Span) -> Expr {
        if span.is_none() || span == self.span() {
            return self;
        }
        Expr(Arc::new(ExprData {
            kind: self.kind().clone(),
            span,
            ..*self.0
        }))
    }

    /// The same expression, placed at `span` unless it has a place. A literal or a variable is no operation, and gets none.
    pub fn or_at(mut self, span: Span) -> Expr {
        if span.is_none() || !self.span().is_none() || self.depth() == 1 {
            return self;
        }
        match Arc::get_mut(&mut self.0) {
            Some(data) => data.span = span,
            None => return self.at(span),
        }
        self
    }

    /// The levels of the tree, to be held under [`limits::EXPRESSION_DEPTH`](tirlab_source::limits::EXPRESSION_DEPTH).
    pub fn depth(&self) -> usize {
        usize::from(self.0.depth)
    }

    /// The nodes of the tree, with a shared part counted each time that it is used.
    pub fn size(&self) -> usize {
        self.0.size as usize
    }

    /// Whether the two are the very same node.
    pub fn same(&self, other: &Expr) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The value of an integer or bool literal. A uint64 too large for an `i64` gives `None`.
    pub fn as_int(&self) -> Option<i64> {
        match self.kind() {
            ExprKind::Int(value) if *value >= 0 || !self.dtype().is_unsigned() => Some(*value),
            _ => None,
        }
    }

    /// The value of a float literal.
    pub fn as_float(&self) -> Option<f64> {
        match self.kind() {
            ExprKind::Float(value) => Some(*value),
            _ => None,
        }
    }

    /// The value of any literal number.
    pub fn as_scalar(&self) -> Option<Scalar> {
        match self.kind() {
            ExprKind::Int(value) => Some(Scalar::Int(*value)),
            ExprKind::Float(value) => Some(Scalar::Float(*value)),
            _ => None,
        }
    }

    /// Whether it is the integer literal `value`.
    pub fn is_int(&self, value: i64) -> bool {
        self.as_int() == Some(value)
    }

    /// The variable, if it is one.
    pub fn as_var(&self) -> Option<&Var> {
        match self.kind() {
            ExprKind::Var(var) => Some(var),
            _ => None,
        }
    }

    /// The operands, if this is the operation `op`.
    pub fn as_binary(&self, op: BinaryOp) -> Option<(&Expr, &Expr)> {
        match self.kind() {
            ExprKind::Binary(found, a, b) if *found == op => Some((a, b)),
            _ => None,
        }
    }

    /// The buffer and the indices, if it is a load.
    pub fn as_load(&self) -> Option<(&Buffer, &[Expr])> {
        match self.kind() {
            ExprKind::Load {
                buffer, indices, ..
            } => Some((buffer, indices)),
            _ => None,
        }
    }

    /// The intrinsic and its arguments, if it calls one.
    pub fn as_intrinsic(&self) -> Option<(Intrinsic, &[Expr])> {
        match self.kind() {
            ExprKind::Call {
                callee: Callee::Intrinsic(intrinsic),
                args,
            } => Some((*intrinsic, args)),
            _ => None,
        }
    }
}

impl ExprKind {
    /// Visits its direct operands.
    pub fn for_each_child<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        match self {
            ExprKind::Int(_)
            | ExprKind::Float(_)
            | ExprKind::Str(_)
            | ExprKind::Verbatim(_)
            | ExprKind::Var(_) => {}
            ExprKind::Cast(a) | ExprKind::Not(a) | ExprKind::Broadcast(a) => visit(a),
            ExprKind::Binary(_, a, b)
            | ExprKind::Ramp { base: a, stride: b }
            | ExprKind::Let {
                value: a, body: b, ..
            } => {
                visit(a);
                visit(b);
            }
            ExprKind::Select(condition, a, b) => [condition, a, b].into_iter().for_each(visit),
            ExprKind::Load {
                indices, predicate, ..
            } => indices.iter().chain(predicate).for_each(visit),
            ExprKind::Shuffle { vectors: args, .. } | ExprKind::Call { args, .. } => {
                args.iter().for_each(visit)
            }
        }
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        use ExprKind::*;
        if self.same(other) {
            return true;
        }
        if self.0.hash != other.0.hash || self.dtype() != other.dtype() {
            return false;
        }
        match (self.kind(), other.kind()) {
            (Int(a), Int(b)) => a == b,
            (Float(a), Float(b)) => a.to_bits() == b.to_bits(),
            (Str(a), Str(b)) | (Verbatim(a), Verbatim(b)) => a == b,
            (Var(a), Var(b)) => a == b,
            (Cast(a), Cast(b)) | (Not(a), Not(b)) | (Broadcast(a), Broadcast(b)) => a == b,
            (Binary(op, a, b), Binary(other_op, c, d)) => (op, a, b) == (other_op, c, d),
            (Select(a, b, c), Select(d, e, f)) => (a, b, c) == (d, e, f),
            (
                Load {
                    buffer,
                    indices,
                    predicate,
                },
                Load {
                    buffer: b,
                    indices: i,
                    predicate: p,
                },
            ) => (buffer, indices, predicate) == (b, i, p),
            (Ramp { base, stride }, Ramp { base: b, stride: s }) => (base, stride) == (b, s),
            (
                Shuffle { vectors, indices },
                Shuffle {
                    vectors: v,
                    indices: i,
                },
            ) => (vectors, indices) == (v, i),
            (
                Let { var, value, body },
                Let {
                    var: x,
                    value: v,
                    body: b,
                },
            ) => (var, value, body) == (x, v, b),
            (Call { callee, args }, Call { callee: c, args: a }) => (callee, args) == (c, a),
            _ => false,
        }
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.0.hash);
    }
}

impl std::fmt::Debug for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

//! Expressions. A vector is written one lane at a time.

use tirlab_ir::tir::{BinaryOp, Buffer, Callee, Expr, ExprKind, GpuOp, Intrinsic};
use tirlab_ir::{DType, Scalar};
use tirlab_source::{Diagnostic, Result, Span, unsupported};

use super::code::Code;
use super::kernel::addressed;
use super::writer::{Dialect, Place, Writer};

/// The operator that both languages have for `op`, if they have one.
pub(super) fn operator(op: BinaryOp) -> Option<&'static str> {
    Some(match op {
        BinaryOp::Add => "+",
        BinaryOp::Sub => "-",
        BinaryOp::Mul => "*",
        BinaryOp::Div => "/",
        BinaryOp::Mod => "%",
        BinaryOp::Eq => "==",
        BinaryOp::Ne => "!=",
        BinaryOp::Lt => "<",
        BinaryOp::Le => "<=",
        BinaryOp::Gt => ">",
        BinaryOp::Ge => ">=",
        BinaryOp::And => "&&",
        BinaryOp::Or => "||",
        BinaryOp::BitAnd => "&",
        BinaryOp::BitOr => "|",
        BinaryOp::BitXor => "^",
        BinaryOp::Shl => "<<",
        BinaryOp::Shr => ">>",
        BinaryOp::FloorDiv | BinaryOp::FloorMod | BinaryOp::Min | BinaryOp::Max => return None,
    })
}

/// One lane of `expr`, as a scalar expression.
fn lane_of(expr: &Expr, lane: usize) -> Expr {
    match expr.kind() {
        _ if !expr.dtype().is_vector() => expr.clone(),
        ExprKind::Ramp { base, stride } => base + stride * lane as i64,
        _ => {
            let (vectors, indices) = (vec![expr.clone()], vec![lane as u32]);
            Expr::new(
                ExprKind::Shuffle { vectors, indices },
                expr.dtype().element(),
            )
        }
    }
}

/// The scalars from the buffer's pointer to one lane of an access.
pub(super) fn flat_index((buffer, indices): (&Buffer, &[Expr]), lane: usize) -> Expr {
    let lanes = usize::from(buffer.dtype.lanes);
    let steps = indices.iter().zip(buffer.effective_strides());
    let mut terms = steps.map(|(index, stride)| match lane_of(index, lane / lanes) {
        index if stride.is_int(1) => index,
        index => index * stride,
    });
    let first = buffer
        .elem_offset
        .clone()
        .or_else(|| terms.next())
        .unwrap_or(Expr::i32(0));
    terms.fold(first, |sum, term| sum + term) * lanes as i64 + (lane % lanes) as i64
}

impl<'a, D: Dialect> Writer<'a, D> {
    pub(super) fn place(&mut self, element: (&Buffer, &[Expr]), lane: usize) -> Result<Place<'a>> {
        let outer = std::mem::replace(&mut self.is_in_index, true);
        let index = self.expr(&flat_index(element, lane), 0);
        self.is_in_index = outer;
        Ok(Place {
            memory: self.kernel.memory(&element.0.data)?,
            dtype: element.0.dtype.element(),
            index: index?,
        })
    }

    /// Whether `expr` is plainly never negative.
    pub(super) fn is_natural(&self, expr: &Expr) -> bool {
        use BinaryOp::*;
        match expr.kind() {
            _ if expr.dtype().is_unsigned() => true,
            ExprKind::Int(value) => *value >= 0,
            ExprKind::Var(var) => self.naturals.contains(var),
            ExprKind::Cast(value) => {
                expr.dtype().bits >= 32 && value.is_pure() && self.is_natural(value)
            }
            ExprKind::Broadcast(value) | ExprKind::Binary(FloorMod, _, value) => {
                self.is_natural(value)
            }
            ExprKind::Binary(Max, a, b) => self.is_natural(a) || self.is_natural(b),
            ExprKind::Binary(Add | Mul | Div | Mod | FloorDiv | Min, a, b)
            | ExprKind::Ramp { base: a, stride: b } => {
                expr.dtype().bits >= 32 && self.is_natural(a) && self.is_natural(b)
            }
            _ => false,
        }
    }

    pub(super) fn expr(&mut self, expr: &Expr, lane: usize) -> Result<Code> {
        let lane = if expr.dtype().is_vector() { lane } else { 0 };
        self.spell(expr, lane)
            .map_err(|error| error.or_at(expr.span()))
    }

    fn spell(&mut self, expr: &Expr, lane: usize) -> Result<Code> {
        let dtype = expr.dtype().element();
        match expr.kind() {
            ExprKind::Int(value) => self.dialect.literal(Scalar::Int(*value), dtype),
            ExprKind::Float(value) => self.dialect.literal(Scalar::rounded(*value, dtype), dtype),
            ExprKind::Var(var) => match self.vars.get(var) {
                Some(lanes) => Ok(Code::atom(&lanes[lane])),
                None => unsupported!(
                    Span::NONE,
                    "computing with the pointer `{}` in GPU code",
                    var.name()
                ),
            },
            ExprKind::Cast(value) => {
                let code = self.expr(value, lane)?;
                self.dialect.cast(code, value.dtype().element(), dtype)
            }
            ExprKind::Binary(op, a, b) => self.binary(*op, a, b, lane),
            ExprKind::Not(value) => Ok(self.expr(value, lane)?.after("!")),
            ExprKind::Select(condition, a, b) => self.choice([condition, a, b], lane),
            ExprKind::Load {
                buffer,
                indices,
                predicate: Some(predicate),
            } => self.choice(
                [predicate, &buffer.at(&indices[..]), &Expr::int(0, dtype)],
                lane,
            ),
            ExprKind::Load {
                buffer, indices, ..
            } => {
                let place = self.place((buffer, indices), lane)?;
                self.dialect.load(place)
            }
            ExprKind::Ramp { .. } => self.expr(&lane_of(expr, lane), 0),
            ExprKind::Broadcast(value) => self.expr(value, lane % usize::from(value.dtype().lanes)),
            ExprKind::Shuffle { vectors, indices } => {
                let mut lanes = vectors
                    .iter()
                    .flat_map(|it| (0..it.dtype().lanes).map(move |lane| (it, lane)));
                let lacking = || {
                    Diagnostic::bug(Span::NONE, "the shuffle picks a lane that its vectors lack")
                };
                let (vector, lane) = lanes.nth(indices[lane] as usize).ok_or_else(lacking)?;
                self.expr(vector, lane.into())
            }
            ExprKind::Let { var, value, body } => {
                let inlined = body.substitute(var, value);
                if inlined.size() > tirlab_source::limits::EXPRESSION_NODES {
                    return Err(Diagnostic::limit(
                        Span::NONE,
                        "this expression is too large once its `T.Let` is inlined",
                    ));
                }
                self.expr(&inlined, lane)
            }
            ExprKind::Call { callee, args } => self.call(expr, callee, args, lane),
            ExprKind::Str(_) | ExprKind::Verbatim(_) => {
                unsupported!(Span::NONE, "computing with {expr}")
            }
        }
    }

    fn binary(&mut self, op: BinaryOp, a: &Expr, b: &Expr, lane: usize) -> Result<Code> {
        let dtype = a.dtype().element();
        let op = match op {
            BinaryOp::FloorDiv if self.is_natural(a) && self.is_natural(b) => BinaryOp::Div,
            BinaryOp::FloorMod if self.is_natural(a) && self.is_natural(b) => BinaryOp::Mod,
            _ => op,
        };
        let may_grow = matches!(
            op,
            BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Shl
        );
        if may_grow && !self.is_in_index && !(a.is_pure() && b.is_pure()) {
            self.dialect.check_data(dtype)?;
        }
        let (a, b) = (self.expr(a, lane)?, self.expr(b, lane)?);
        self.dialect.binary(op, a, b, dtype)
    }

    fn choice(&mut self, [condition, a, b]: [&Expr; 3], lane: usize) -> Result<Code> {
        let is_atomic =
            &mut |part: &Expr| matches!(part.as_gpu_op(), Some(GpuOp::AtomicAdd { .. }));
        if a.any(is_atomic) || b.any(is_atomic) {
            unsupported!(
                Span::NONE,
                "an atomic operation inside a conditional expression"
            );
        }
        let condition = self.expr(condition, lane)?;
        let (a, b) = (self.expr(a, lane)?, self.expr(b, lane)?);
        Ok(self.dialect.choice(condition, a, b))
    }

    fn call(&mut self, expr: &Expr, callee: &Callee, args: &[Expr], lane: usize) -> Result<Code> {
        let name = match (callee, args, expr.as_gpu_op()) {
            (Callee::Intrinsic(Intrinsic::IfThenElse), [condition, a, b], _) => {
                return self.choice([condition, a, b], lane);
            }
            (Callee::Intrinsic(Intrinsic::CheckedIndex), [value, _], _)
            | (_, _, Some(GpuOp::Invariant(value))) => {
                return self.expr(value, lane);
            }
            (Callee::Intrinsic(intrinsic), [first, ..], _)
                if first.dtype().lanes == expr.dtype().lanes =>
            {
                let codes: Vec<Code> = args
                    .iter()
                    .map(|arg| self.expr(arg, lane))
                    .collect::<Result<_>>()?;
                let [from, to] = [first, expr].map(|it| DType::element(it.dtype()));
                return self.dialect.intrinsic(*intrinsic, &codes, from, to);
            }
            (_, _, Some(GpuOp::AtomicAdd { address, value }))
                if let Some(element) = addressed(address) =>
            {
                let (place, value) = (self.place(element, lane)?, self.expr(value, lane)?);
                return self.dialect.add_atomically(place, value);
            }
            (_, _, Some(op)) => return D::warp_operation(self, op, lane),
            (Callee::Intrinsic(intrinsic), ..) => format!("T.{}", intrinsic.name()),
            (Callee::Gpu(intrinsic), ..) => format!("T.{}", intrinsic.name()),
            (Callee::Opaque { name, .. }, ..) => format!("T.{name}"),
            (Callee::Global(name), ..) => name.to_string(),
        };
        unsupported!(Span::NONE, "generating GPU code for this call of `{name}`")
    }
}

//! The simplifier's walk over expressions of every type.

use super::Analyzer;
use super::logic::negated;
use super::normalize::is_polynomial;
use tirlab_ir::tir::{
    BinaryOp, Callee, Expr, ExprKind, Intrinsic, Mutator, Range, Var, apply_binary,
    mutate_expr_children,
};
use tirlab_ir::{DType, Scalar};

/// Nodes of one lane of a vector operation that is still simplified, in the hope of a ramp. Flat indices have fewer.
const LARGEST_LANE: usize = 64;

/// Rewrites each operand of an expression with a function.
struct Parts<F>(F);

impl<F: FnMut(&Expr) -> Expr> Mutator for Parts<F> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        (self.0)(expr)
    }
}

fn has_effect(expr: &Expr) -> bool {
    matches!(expr.kind(), ExprKind::Call { callee, .. } if !matches!(callee, Callee::Intrinsic(_)))
}

impl Analyzer {
    /// An expression with the same value and the same traps. It is the very same node if nothing changed.
    pub fn simplify(&self, expr: &Expr) -> Expr {
        if expr.any(&mut has_effect) {
            return mutate_expr_children(&mut Parts(|part: &Expr| self.simplify(part)), expr);
        }
        self.traps.borrow_mut().clear();
        let simplified = self.rewrite(expr);
        let traps = self.traps.take();
        if traps
            .iter()
            .all(|trap| simplified.any(&mut |part| part == trap))
        {
            simplified
        } else {
            expr.clone()
        }
    }

    pub fn simplify_range(&self, range: &Range) -> Range {
        Range {
            min: self.simplify(&range.min),
            extent: self.simplify(&range.extent),
        }
    }

    /// As [`Analyzer::simplify`], but it may drop a trap.
    pub(super) fn rewrite(&self, expr: &Expr) -> Expr {
        let dtype = expr.dtype();
        let rewritten = match expr.kind() {
            ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Str(_) | ExprKind::Verbatim(_) => {
                return expr.clone();
            }
            ExprKind::Load { .. } => return self.rewrite_parts(expr),
            _ if is_polynomial(dtype) => self.rewrite_integer(expr),
            _ if dtype == DType::BOOL => self.rewrite_condition(expr),
            _ => self.rewrite_parts(expr),
        };
        if rewritten == *expr {
            expr.clone()
        } else {
            rewritten
        }
    }

    #[inline(never)]
    fn rewrite_integer(&self, expr: &Expr) -> Expr {
        self.recombined(self.poly(expr)).build(expr.dtype())
    }

    #[inline(never)]
    fn rewrite_condition(&self, expr: &Expr) -> Expr {
        self.decided_by_assumption(match expr.kind() {
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), ..) => self.connective(*op, expr),
            ExprKind::Binary(op, a, b)
                if op.is_comparison() && is_polynomial(a.dtype()) && a.dtype() == b.dtype() =>
            {
                self.comparison(*op, a, b)
            }
            ExprKind::Not(inner) => negated(&self.rewrite(inner)),
            _ => self.rewrite_parts(expr),
        })
    }

    /// Rewrites the operands, then applies the rules that need no polynomial.
    pub(super) fn rewrite_parts(&self, expr: &Expr) -> Expr {
        match (expr.kind(), expr.as_intrinsic()) {
            (ExprKind::Select(condition, a, b), _) => {
                self.rewrite_choice(expr, [condition, a, b], false)
            }
            (_, Some((Intrinsic::IfThenElse, [condition, a, b]))) => {
                self.rewrite_choice(expr, [condition, a, b], true)
            }
            _ => self.folded(mutate_expr_children(
                &mut Parts(|part: &Expr| self.rewrite(part)),
                expr,
            )),
        }
    }

    #[inline(never)]
    fn rewrite_choice(&self, expr: &Expr, [condition, a, b]: [&Expr; 3], is_lazy: bool) -> Expr {
        let mut condition = self.rewrite(condition);
        if let ExprKind::Broadcast(lane) = condition.kind()
            && lane.as_int().is_some()
        {
            condition = lane.clone();
        }
        if let Some(value) = condition.as_int() {
            return self.rewrite(if value != 0 { a } else { b });
        }
        let a = self.in_arm(&condition, true, is_lazy, || self.rewrite(a));
        let b = self.in_arm(&condition, false, is_lazy, || self.rewrite(b));
        if a == b {
            return a;
        }
        let choice = if is_lazy {
            Expr::if_then_else(condition, a, b)
        } else {
            Expr::select(condition, a, b)
        };
        if choice == *expr {
            expr.clone()
        } else {
            choice
        }
    }

    #[inline(never)]
    fn folded(&self, expr: Expr) -> Expr {
        let dtype = expr.dtype();
        let folded = match expr.kind() {
            ExprKind::Binary(op, a, b) if dtype.is_vector() => self.fold_vectors(*op, a, b),
            ExprKind::Binary(op, a, b) if a.dtype().is_float() => fold_floats(*op, a, b),
            ExprKind::Ramp { base, stride } if stride.is_int(0) => {
                Some(base.clone().broadcast(dtype.lanes))
            }
            ExprKind::Cast(value) if dtype.is_vector() && lane_of(value).is_some() => self
                .by_lane(dtype.lanes, |lane| {
                    Some(lane_of(value)?(lane).cast(dtype.element()))
                }),
            ExprKind::Not(value) => match value.kind() {
                ExprKind::Broadcast(lane) => Some(negated(lane).broadcast(dtype.lanes)),
                _ => None,
            },
            ExprKind::Let { var, value, body } if value.as_int().is_some() || !body.uses(var) => {
                Some(body.substitute(var, value))
            }
            _ => None,
        };
        folded.unwrap_or_else(|| {
            let is_division = matches!(expr.kind(), ExprKind::Binary(op, ..) if op.is_division() && !dtype.is_float());
            let is_check = matches!(expr.as_intrinsic(), Some((Intrinsic::CheckedIndex, _)));
            if (is_division || is_check) && expr.may_trap() {
                self.traps.borrow_mut().push(expr.clone());
            }
            expr
        })
    }

    fn fold_vectors(&self, op: BinaryOp, a: &Expr, b: &Expr) -> Option<Expr> {
        let lanes = a.dtype().lanes;
        let literal = |side: &Expr| {
            if let ExprKind::Broadcast(lane) = side.kind() {
                lane.as_int()
            } else {
                None
            }
        };
        match (op, literal(a), literal(b)) {
            (BinaryOp::And | BinaryOp::Mul, Some(1), _)
            | (BinaryOp::Or | BinaryOp::Add, Some(0), _) => Some(b.clone()),
            (BinaryOp::And | BinaryOp::Mul, _, Some(1))
            | (BinaryOp::Or | BinaryOp::Add, _, Some(0)) => Some(a.clone()),
            _ => {
                let (a, b) = (lane_of(a)?, lane_of(b)?);
                self.by_lane(lanes, |lane| Some(Expr::binary(op, a(lane), b(lane))))
            }
        }
    }

    /// Simplifies one lane, and gives the vector if that is a broadcast or a ramp.
    fn by_lane(&self, lanes: u16, scalar: impl FnOnce(&Var) -> Option<Expr>) -> Option<Expr> {
        let lane = self.bind_lane(lanes);
        let scalar = scalar(lane)?;
        // Simplifying what is inside a load or a call once more for each operator would take exponential time.
        if scalar.size() > LARGEST_LANE || scalar.may_trap() || !scalar.is_pure() {
            return (!scalar.uses(lane) && !scalar.may_trap()).then(|| scalar.broadcast(lanes));
        }
        let scalar = self.rewrite(&scalar);
        if !scalar.uses(lane) {
            return Some(scalar.broadcast(lanes));
        }
        let (stride, base) = self.linear(&scalar, lane)?;
        Some(Expr::ramp(base, stride, lanes))
    }

    fn bind_lane(&self, lanes: u16) -> &Var {
        let lane = self.lane.get_or_init(|| Var::new("lane", DType::I32));
        self.set_range(lane, &Range::up_to(Expr::i32(lanes.into())));
        lane
    }

    /// Any one lane of a vector, as a scalar. What cannot be taken apart becomes a lane of unknown value.
    pub(super) fn one_lane(&self, expr: &Expr) -> Expr {
        let dtype = expr.dtype();
        if !dtype.is_vector() {
            return expr.clone();
        }
        match (expr.kind(), lane_of(expr)) {
            (_, Some(scalar)) => scalar(self.bind_lane(dtype.lanes)),
            (ExprKind::Binary(op, a, b), _) => {
                Expr::binary(*op, self.one_lane(a), self.one_lane(b))
            }
            (ExprKind::Cast(value), _) => self.one_lane(value).cast(dtype.element()),
            (ExprKind::Not(value), _) => !self.one_lane(value),
            (ExprKind::Select(condition, a, b), _) => {
                Expr::select(self.one_lane(condition), self.one_lane(a), self.one_lane(b))
            }
            _ => match expr.as_intrinsic() {
                Some((intrinsic @ (Intrinsic::CheckedIndex | Intrinsic::IfThenElse), args)) => {
                    Expr::intrinsic(
                        intrinsic,
                        args.iter().map(|arg| self.one_lane(arg)).collect(),
                    )
                }
                _ => Expr::new(
                    ExprKind::Shuffle {
                        vectors: vec![expr.clone()],
                        indices: vec![0],
                    },
                    dtype.element(),
                ),
            },
        }
    }
}

/// A ramp or a broadcast as a function of the lane.
fn lane_of(vector: &Expr) -> Option<impl Fn(&Var) -> Expr> {
    let (base, stride) = match vector.kind() {
        ExprKind::Broadcast(value) => (value, None),
        ExprKind::Ramp { base, stride } if !base.dtype().is_vector() => (base, Some(stride)),
        _ => return None,
    };
    Some(move |lane: &Var| {
        stride.map_or_else(
            || base.clone(),
            |stride| base + stride * lane.expr().cast(base.dtype()),
        )
    })
}

/// Folds only what is exact for every value, zeros of both signs and NaN included.
fn fold_floats(op: BinaryOp, a: &Expr, b: &Expr) -> Option<Expr> {
    let dtype = a.dtype();
    match (op, a.as_float(), b.as_float()) {
        (_, Some(x), Some(y)) if matches!(dtype, DType::F16 | DType::F32 | DType::F64) => {
            match apply_binary(
                op,
                dtype,
                Scalar::rounded(x, dtype),
                Scalar::rounded(y, dtype),
            )? {
                Scalar::Int(holds) => Some(Expr::bool(holds != 0)),
                Scalar::Float(value) => value.is_finite().then(|| Expr::float(value, dtype)),
            }
        }
        (BinaryOp::Mul | BinaryOp::Div, None, Some(1.0)) => Some(a.clone()),
        (BinaryOp::Mul, Some(1.0), None) => Some(b.clone()),
        _ => None,
    }
}

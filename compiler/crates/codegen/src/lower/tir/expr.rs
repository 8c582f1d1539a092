//! Expressions, one register's worth of lanes at a time.

use super::index::is_index_type;
use super::{Bound, TirLowerer};
use crate::lir::{InstKind, Lane, Packing, UnaryOp};
use crate::lower::part::Part;
use crate::lower::value::Value;
use crate::lower::{math, numbers};
use tirlab_ir::tir::{BinaryOp, Callee, Expr, ExprKind, Intrinsic, Var};
use tirlab_ir::{DType, Scalar};
use tirlab_source::{Diagnostic, Result};

/// A long vector multiplies the size of its expression, past what the limits on text can bound.
const MAX_STEPS: usize = 4_000_000;

/// Arms of at most this many nodes in all are cheaper to compute than to branch around.
const CHEAP_ARMS: usize = 32;

/// One lane of a register of `dtype`, as a scalar.
pub(crate) fn lane_of(value: Value<'_>, lane: u8, dtype: DType) -> Value<'_> {
    if dtype.is_bool() && value.ty().is_vector() {
        value.lane(lane) & 1
    } else {
        value.lane(lane)
    }
}

/// The register for `part` that holds these scalars of `dtype`. A single one fills every lane.
pub(crate) fn pack_as<'a>(scalars: &[Value<'a>], part: Part, dtype: DType) -> Value<'a> {
    let packed = scalars[0].builder.pack(scalars, part.width);
    if dtype.is_bool() && !part.is_scalar() {
        -packed
    } else {
        packed
    }
}

impl<'a> TirLowerer<'a> {
    /// The lanes `part` of `expr`. A scalar is the same in every lane.
    pub(crate) fn expr(&mut self, expr: &Expr, part: Part) -> Result<Value<'a>> {
        let dtype = expr.dtype();
        let outer = self.builder.enter_span(expr.span());
        self.steps += 1;
        let value = if self.steps > MAX_STEPS {
            Err(self.too_large())
        } else if !dtype.is_runnable() {
            Err(self.not_runnable(expr))
        } else if !dtype.is_vector() {
            self.node(expr, Part::SCALAR)
                .map(|scalar| pack_as(&[scalar], part, dtype))
        } else if part.is_scalar() || dtype.bits == 64 || takes_vectors(expr) {
            // A part has several 64-bit lanes only if the whole expression `takes_long_lanes`.
            self.node(expr, part)
        } else {
            self.lane_by_lane(expr, part)
        };
        self.builder.enter_span(outer);
        value
    }

    fn too_large(&self) -> Diagnostic {
        let message = format!(
            "`{}` has more than {MAX_STEPS} operations once its vectors are cut into registers",
            self.name
        );
        Diagnostic::limit(self.builder.span(), message)
    }

    pub(crate) fn not_runnable(&self, expr: &Expr) -> Diagnostic {
        match expr.kind() {
            ExprKind::Call {
                callee: Callee::Opaque { name, .. },
                ..
            } => self.builder.unsupported(format!("running `T.{name}`")),
            ExprKind::Call {
                callee: Callee::Gpu(intrinsic),
                ..
            } => self
                .builder
                .unsupported(format!("running `T.{}` outside a launch", intrinsic.name())),
            _ => self
                .builder
                .unsupported(format!("computing with a value of type {}", expr.dtype())),
        }
    }

    fn lane_by_lane(&mut self, expr: &Expr, part: Part) -> Result<Value<'a>> {
        let lanes = part
            .lanes()
            .map(|lane| self.node(expr, Part::lane(lane)))
            .collect::<Result<Vec<_>>>()?;
        Ok(pack_as(&lanes, part, expr.dtype()))
    }

    fn node(&mut self, expr: &Expr, part: Part) -> Result<Value<'a>> {
        let dtype = expr.dtype().element();
        let ty = numbers::register_type(dtype);
        match expr.kind() {
            ExprKind::Int(value) => Ok(self.builder.int(*value, ty)),
            ExprKind::Float(value) => Ok(self
                .builder
                .float(Scalar::rounded(*value, dtype).to_f64(dtype), ty)),
            ExprKind::Var(var) => self.var(var, part),
            ExprKind::Cast(inner) => {
                Ok(numbers::cast(self.expr(inner, part)?, inner.dtype(), dtype))
            }
            ExprKind::Not(inner) => Ok(self.expr(inner, part)?.negated()),
            ExprKind::Broadcast(inner) => self.expr(inner, part),
            ExprKind::Binary(op, a, b) => self.binary(expr, *op, a, b, part),
            ExprKind::Select(condition, a, b) => self.choose(expr, [condition, a, b], part),
            ExprKind::Load {
                buffer,
                indices,
                predicate: None,
            } => self.load(buffer, indices, part),
            ExprKind::Load {
                buffer,
                indices,
                predicate: Some(predicate),
            } => {
                if let Some(vector) = self.masked_load(buffer, indices, predicate, part)? {
                    return Ok(vector);
                }
                let (load, zero) = (
                    Expr::load(buffer, indices.clone()),
                    Expr::int(0, expr.dtype()),
                );
                self.choose(expr, [predicate, &load, &zero], part)
            }
            ExprKind::Ramp { base, stride } => self.ramp_value(base, stride, dtype, part),
            ExprKind::Shuffle { vectors, indices } => self.shuffle(vectors, indices, dtype, part),
            ExprKind::Let { var, value, body } => {
                let is_lanewise = value.dtype().lanes == expr.dtype().lanes
                    && value.dtype().is_vector()
                    && value.dtype().bits <= 32;
                let only = (is_lanewise && !body.any(&mut moves_lanes)).then_some(part);
                self.bind(var, value, only)?;
                self.expr(body, part)
            }
            ExprKind::Call {
                callee: Callee::Intrinsic(intrinsic),
                args,
            } => self.intrinsic(expr, *intrinsic, args, part),
            ExprKind::Call {
                callee: Callee::Global(name),
                args,
            } => self
                .call_from_kernel(name, args)?
                .ok_or_else(|| self.builder.invalid(format!("`{name}` returns no number"))),
            _ => self
                .call_extern(expr)?
                .ok_or_else(|| self.not_runnable(expr)),
        }
    }

    /// Gives `var` the lanes `only` of `value`, or all of them.
    pub(crate) fn bind(&mut self, var: &Var, value: &Expr, only: Option<Part>) -> Result<()> {
        let dtype = value.dtype();
        let bound = if dtype.is_handle() {
            Bound::Pointer(self.pointer(value)?)
        } else if is_index_type(dtype) && !dtype.is_vector() {
            Bound::Index(self.poly(value, 0)?)
        } else {
            let parts: Vec<Part> = only.map_or_else(
                || Part::split(dtype, self.program.register_lanes),
                |part| vec![part],
            );
            Bound::Lanes(
                parts
                    .into_iter()
                    .map(|part| Ok((part, self.expr(value, part)?)))
                    .collect::<Result<_>>()?,
            )
        };
        self.vars.insert(var.clone(), bound);
        Ok(())
    }

    fn var(&self, var: &Var, part: Part) -> Result<Value<'a>> {
        let value = match self.vars.get(var) {
            Some(Bound::Index(poly)) => Some(self.builder.emit_as(poly, var.dtype())),
            Some(Bound::Lanes(held)) => held
                .iter()
                .find(|held| held.0 == part)
                .map(|held| held.1)
                .or_else(|| {
                    let scalar = |lane: u16| {
                        let (held, value) =
                            held.iter().find(|held| held.0.lanes().contains(&lane))?;
                        Some(lane_of(*value, (lane - held.start) as u8, var.dtype()))
                    };
                    Some(pack_as(
                        &part.lanes().map(scalar).collect::<Option<Vec<_>>>()?,
                        part,
                        var.dtype(),
                    ))
                }),
            _ => None,
        };
        value.ok_or_else(|| {
            self.builder.invalid(format!("the value of `{}` is not known here", var.name())).with_help(
                "a symbolic size is known once it stands alone in the shape of a parameter or of a match_cast",
            )
        })
    }

    fn binary(
        &mut self,
        expr: &Expr,
        op: BinaryOp,
        a: &Expr,
        b: &Expr,
        part: Part,
    ) -> Result<Value<'a>> {
        let dtype = a.dtype().element();
        match op {
            BinaryOp::And | BinaryOp::Or if !b.is_pure() || b.may_trap() => {
                let decided = Expr::int(i64::from(op == BinaryOp::Or), expr.dtype());
                return self.choose(
                    expr,
                    if op == BinaryOp::And {
                        [a, b, &decided]
                    } else {
                        [a, &decided, b]
                    },
                    part,
                );
            }
            _ if op.is_division() && is_index_type(dtype) => {
                let result = self.poly(expr, part.start)?;
                return Ok(self.builder.emit_as(&result, dtype));
            }
            BinaryOp::Add if let Some((packing, [x, y])) = as_dot(b) => {
                let addend = self.expr(a, part)?;
                return Ok(numbers::dot_add(
                    packing,
                    self.expr(x, part)?,
                    self.expr(y, part)?,
                    addend,
                ));
            }
            BinaryOp::Add if dtype == DType::F32 || dtype == DType::F64 => {
                if let Some((x, y)) = b.as_binary(BinaryOp::Mul) {
                    let addend = self.expr(a, part)?;
                    return Ok(self.expr(x, part)?.mul_add(self.expr(y, part)?, addend));
                }
                if let Some((x, y)) = a.as_binary(BinaryOp::Mul) {
                    return Ok(self
                        .expr(x, part)?
                        .mul_add(self.expr(y, part)?, self.expr(b, part)?));
                }
            }
            _ => {}
        }
        let (a, b) = (self.expr(a, part)?, self.expr(b, part)?);
        if op.is_division() && !dtype.is_float() {
            self.checks.check_divisor(b);
        }
        numbers::binary(op, dtype, a, b)
            .ok_or_else(|| self.builder.unsupported(format!("{op:?} on {dtype}")))
    }

    /// Lowers `whole`, which is `a` where `condition` holds and `b` elsewhere. The arm not chosen must not trap.
    fn choose(
        &mut self,
        whole: &Expr,
        [condition, a, b]: [&Expr; 3],
        part: Part,
    ) -> Result<Value<'a>> {
        let (condition, is_uniform) = match condition.kind() {
            ExprKind::Broadcast(scalar) => (scalar, true),
            _ => (
                condition,
                part.is_scalar() || !condition.dtype().is_vector(),
            ),
        };
        if self.checks.speculation.is_some() || !is_uniform || a.size() + b.size() <= CHEAP_ARMS {
            let outer = self.checks.speculation;
            self.checks.speculation = outer.or(Some(true));
            let mark = self.checks.facts.mark();
            let own = if outer.is_none() {
                Some(condition.clone())
            } else {
                None
            };
            let enclosing = std::mem::replace(&mut self.chosen_where, own);
            let first = self.expr(a, part)?;
            self.chosen_where = None;
            let arms = (first, self.expr(b, part)?);
            self.chosen_where = enclosing;
            let is_safe = self.checks.speculation == Some(true);
            self.checks.speculation = outer.map(|_| is_safe);
            self.checks.facts.forget_since(mark);
            if is_safe || outer.is_some() {
                return Ok(self.expr(condition, part)?.select(arms.0, arms.1));
            }
        }
        if !is_uniform {
            return self.lane_by_lane(whole, part);
        }
        let lane = part.start;
        let holds = self.expr(condition, Part::lane(lane))?;
        let result = self
            .builder
            .unset_variable(numbers::register_type(whole.dtype()).with_lanes(part.width));
        let mut arm = |arm: &Expr, holds: bool| {
            self.nested(false, |this| {
                this.assume(condition, lane, holds)?;
                result.set(this.expr(arm, part)?);
                Ok(())
            })
        };
        let (then, otherwise) = (arm(a, true)?.0, arm(b, false)?.0);
        self.builder.push(InstKind::If {
            condition: holds.reg,
            then,
            otherwise,
        });
        Ok(result.get())
    }

    fn ramp_value(
        &mut self,
        base: &Expr,
        stride: &Expr,
        dtype: DType,
        part: Part,
    ) -> Result<Value<'a>> {
        let ty = numbers::register_type(dtype);
        let number = |lane: u16| {
            if ty.is_float() {
                self.builder.float(lane.into(), ty)
            } else {
                self.builder.int(lane.into(), ty)
            }
        };
        let lanes = self
            .builder
            .pack(&part.lanes().map(number).collect::<Vec<_>>(), part.width);
        Ok(numbers::normalize(
            self.expr(base, part)? + lanes * self.expr(stride, part)?,
            dtype,
        ))
    }

    fn shuffle(
        &mut self,
        vectors: &[Expr],
        indices: &[u32],
        dtype: DType,
        part: Part,
    ) -> Result<Value<'a>> {
        let mut lanes = Vec::new();
        for lane in part.lanes() {
            let mut rest = indices.get(usize::from(lane)).copied().unwrap_or(u32::MAX);
            let source = vectors.iter().find(|vector| {
                rest.checked_sub(vector.dtype().lanes.into())
                    .map(|left| rest = left)
                    .is_none()
            });
            let source = source.ok_or_else(|| {
                self.builder
                    .invalid("a shuffle picks a lane that its vectors do not have")
            })?;
            lanes.push(self.expr(source, Part::lane(rest as u16))?);
        }
        Ok(pack_as(&lanes, part, dtype))
    }

    fn intrinsic(
        &mut self,
        expr: &Expr,
        intrinsic: Intrinsic,
        args: &[Expr],
        part: Part,
    ) -> Result<Value<'a>> {
        let (name, to) = (intrinsic.name(), expr.dtype().element());
        if let Some((packing, [a, b])) = as_dot(expr) {
            let (a, b) = (self.expr(a, part)?, self.expr(b, part)?);
            return Ok(numbers::dot_add(packing, a, b, a.like(0)));
        }
        let first = match (intrinsic, args) {
            (Intrinsic::IfThenElse, [condition, a, b]) => {
                return self.choose(expr, [condition, a, b], part);
            }
            (Intrinsic::CheckedIndex, [index, extent]) => {
                let index = self.checked_index(index, extent, part.start, expr.span())?;
                return Ok(self.builder.emit_as(&index, to));
            }
            (Intrinsic::Reinterpret, [source]) => {
                return self.reinterpret(source, expr.dtype(), part);
            }
            (_, [first, ..]) if args.len() == intrinsic.arity() => first,
            _ => {
                return Err(self
                    .builder
                    .invalid(format!("`T.{name}` takes {} arguments", intrinsic.arity())));
            }
        };
        let (dtype, x) = (first.dtype().element(), self.expr(first, part)?);
        let y = args
            .get(1)
            .map_or(Ok(x), |second| self.expr(second, part))?;
        if dtype.is_float() {
            let result = match intrinsic {
                Intrinsic::IsNan => return Ok(x.is_nan()),
                Intrinsic::NextAfter => Some(math::next_after(x, y, dtype)),
                Intrinsic::Exp if is_capped_at_zero(first) => Some(math::decaying_exp(x)),
                _ => math::apply(intrinsic, x, y),
            };
            let result =
                result.ok_or_else(|| self.builder.unsupported(format!("`T.{name}` of {dtype}")))?;
            return Ok(numbers::normalize(result, dtype));
        }
        Ok(match intrinsic {
            Intrinsic::Abs if dtype.is_signed() => numbers::normalize(x.at_least(-x), dtype),
            Intrinsic::Abs
            | Intrinsic::Floor
            | Intrinsic::Ceil
            | Intrinsic::Trunc
            | Intrinsic::Round => x,
            Intrinsic::IsNan => x.differs(x),
            Intrinsic::BitNot if dtype.is_bool() => x.negated(),
            Intrinsic::BitNot => numbers::normalize(x ^ -1, dtype),
            Intrinsic::Popcount => numbers::unsigned(x, dtype).unary(UnaryOp::Popcount),
            Intrinsic::Clz => numbers::cast(numbers::leading_zeros(x, dtype), DType::I32, to),
            _ => return Err(self.builder.unsupported(format!("`T.{name}` of {dtype}"))),
        })
    }

    fn reinterpret(&mut self, source: &Expr, to: DType, part: Part) -> Result<Value<'a>> {
        let from = source.dtype();
        if from.bytes() != to.bytes() || !from.is_runnable() {
            return Err(self
                .builder
                .unsupported(format!("reinterpreting {from} as {to}")));
        }
        if from.bits == to.bits {
            return Ok(numbers::from_bits(
                numbers::to_bits(self.expr(source, part)?, from),
                to,
            ));
        }
        let (from_bits, to_bits) = (i64::from(from.bits), i64::from(to.bits));
        let start = i64::from(part.start) * to_bits;
        let mut gathered = self.builder.i64(0);
        for lane in start / from_bits..=(start + to_bits - 1) / from_bits {
            let bits = numbers::unsigned(
                numbers::to_bits(self.expr(source, Part::lane(lane as u16))?, from),
                from,
            );
            let (bits, shift) = (bits.convert(Lane::I64, false), lane * from_bits - start);
            gathered = gathered
                | if shift < 0 {
                    bits.shr_unsigned(-shift)
                } else {
                    bits << shift
                };
        }
        Ok(numbers::from_bits(
            numbers::cast(
                gathered,
                DType::U64,
                if to.bits == 64 {
                    DType::U64
                } else {
                    DType::U32
                },
            ),
            to,
        ))
    }
}

fn as_dot(expr: &Expr) -> Option<(Packing, [&Expr; 2])> {
    let (packing, a, b) = match expr.as_intrinsic()? {
        (Intrinsic::Dot2, [a, b]) => (Packing::Pairs, a, b),
        (Intrinsic::Dot4, [a, b]) => (Packing::Bytes, a, b),
        _ => return None,
    };
    let is_packed = [expr, a, b]
        .iter()
        .all(|word| word.dtype().element() == DType::I32);
    is_packed.then_some((packing, [a, b]))
}

/// Whether all of `expr`, which has 64-bit lanes, can be computed on vectors of them.
pub(crate) fn takes_long_lanes(expr: &Expr) -> bool {
    use BinaryOp::*;
    use Intrinsic::{Abs, Ceil, Floor, Round, Sqrt, Trunc};
    let is_float = expr.dtype().is_float();
    match expr.kind() {
        _ if !expr.dtype().is_vector() => true,
        ExprKind::Broadcast(_) => true,
        ExprKind::Load {
            indices,
            predicate: None,
            ..
        } => indices.last().is_none_or(|last| {
            !last.dtype().is_vector()
                || matches!(last.kind(), ExprKind::Ramp { stride, .. } if stride.is_int(1))
        }),
        ExprKind::Binary(op, a, b) => {
            let exists = match op {
                Add | Sub | Mul => true,
                Div | Min | Max => is_float,
                BitAnd | BitOr | BitXor => !is_float,
                _ => false,
            };
            exists && takes_long_lanes(a) && takes_long_lanes(b)
        }
        _ => match expr.as_intrinsic() {
            Some((Abs | Sqrt | Floor | Ceil | Trunc | Round, [operand])) => {
                is_float && takes_long_lanes(operand)
            }
            _ => false,
        },
    }
}

fn moves_lanes(expr: &Expr) -> bool {
    matches!(expr.kind(), ExprKind::Shuffle { .. } | ExprKind::Let { .. })
        || matches!(expr.as_intrinsic(), Some((Intrinsic::Reinterpret, _)))
}

/// Whether the node itself can be computed on whole registers.
fn takes_vectors(expr: &Expr) -> bool {
    let is_narrow = |operand: &Expr| operand.dtype().bits <= 32;
    match expr.kind() {
        ExprKind::Cast(inner) => {
            is_narrow(inner) && numbers::casts_vectors(inner.dtype(), expr.dtype())
        }
        ExprKind::Binary(op, a, b) => {
            let is_constant = matches!(b.kind(), ExprKind::Broadcast(scalar) if matches!(scalar.kind(), ExprKind::Int(_)));
            is_narrow(a) && numbers::takes_vectors(*op, a.dtype(), is_constant)
        }
        ExprKind::Call {
            callee: Callee::Intrinsic(intrinsic),
            args,
        } => match intrinsic {
            Intrinsic::Popcount | Intrinsic::Clz | Intrinsic::CheckedIndex => false,
            Intrinsic::Reinterpret => args
                .iter()
                .all(|source| source.dtype().bits == expr.dtype().bits),
            _ => args.iter().all(is_narrow),
        },
        _ => true,
    }
}

/// Whether it is `min(0, x)` or `min(x, 0)`, in each lane.
fn is_capped_at_zero(expr: &Expr) -> bool {
    let is_zero = |bound: &Expr| match bound.kind() {
        ExprKind::Broadcast(value) => value.as_float() == Some(0.0),
        _ => bound.as_float() == Some(0.0),
    };
    expr.as_binary(BinaryOp::Min)
        .is_some_and(|(a, b)| is_zero(a) || is_zero(b))
}

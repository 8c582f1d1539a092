//! Expressions. A vector is computed one lane at a time, so each lane takes only the arm that it chose.

use super::frame::{Frame, Local};
use super::graph::Datum;
use super::math;
use super::memory::{Fault, Pointer};
use tirlab_ir::tir::{BinaryOp, Buffer, Callee, Expr, ExprKind, Intrinsic, Param, apply_binary};
use tirlab_ir::{DType, Func, Name, Scalar, join};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

impl Frame<'_> {
    pub(super) fn int(&mut self, expr: &Expr) -> Result<i64> {
        Ok(self.lane(expr, 0)?.to_i64())
    }

    pub(super) fn ints(&mut self, exprs: &[Expr]) -> Result<Vec<i64>> {
        exprs.iter().map(|expr| self.int(expr)).collect()
    }

    pub(super) fn holds(&mut self, condition: &Expr, lane: usize) -> Result<bool> {
        Ok(self.lane(condition, lane)?.to_i64() != 0)
    }

    /// The whole value, for binding to a variable.
    pub(super) fn local(&mut self, expr: &Expr) -> Result<Local> {
        Ok(match expr.dtype() {
            dtype if dtype.is_handle() => Local::Pointer(self.pointer(expr)?),
            DType { lanes: 1, .. } => Local::Scalar(self.lane(expr, 0)?),
            DType { lanes, .. } => Local::Vector(
                (0..lanes.into())
                    .map(|lane| self.lane(expr, lane))
                    .collect::<Result<_>>()?,
            ),
        })
    }

    pub(super) fn lane(&mut self, expr: &Expr, lane: usize) -> Result<Scalar> {
        let dtype = expr.dtype().element();
        let lane = if expr.dtype().is_vector() { lane } else { 0 };
        Ok(match expr.kind() {
            ExprKind::Int(value) => Scalar::Int(*value),
            ExprKind::Float(value) => Scalar::rounded(*value, dtype),
            ExprKind::Var(var) => match self.locals.get(var) {
                Some(Local::Scalar(value)) => *value,
                Some(Local::Vector(lanes)) => lanes[lane],
                Some(Local::Pointer(_)) => {
                    unsupported!(expr.span(), "computing with the pointer `{}`", var.name())
                }
                None => bail!(expr.span(), "nothing gives `{}` a value", var.name()),
            },
            ExprKind::Cast(_) if !dtype.is_runnable() => {
                unsupported!(expr.span(), "running with {dtype}")
            }
            ExprKind::Cast(value) => self.lane(value, lane)?.cast(value.dtype().element(), dtype),
            ExprKind::Binary(op, a, b) => self
                .binary(*op, a, b, lane)
                .map_err(|error| error.or_at(expr.span()))?,
            ExprKind::Not(value) => Scalar::Int((!self.holds(value, lane)?).into()),
            ExprKind::Select(condition, a, b) => {
                let arm = if self.holds(condition, lane)? { a } else { b };
                self.lane(arm, lane)?
            }
            ExprKind::Load {
                buffer,
                indices,
                predicate,
            } => {
                if !predicate
                    .as_ref()
                    .map_or(Ok(true), |predicate| self.holds(predicate, lane))?
                {
                    return Ok(Scalar::from_bits(dtype, 0));
                }
                let offset = self
                    .offset(buffer, indices, lane, 0)
                    .map_err(|error| error.or_at(expr.span()))?;
                let value = self.view(buffer)?.first.read(offset, dtype);
                value
                    .map_err(|fault| self.fault(fault, buffer, indices, lane).or_at(expr.span()))?
            }
            ExprKind::Ramp { base, stride } => {
                let (base, stride) = (self.lane(base, 0)?, self.lane(stride, 0)?);
                let count = Scalar::Int(lane as i64).cast(DType::I64, dtype);
                let advance = apply_binary(BinaryOp::Mul, dtype, stride, count);
                advance
                    .and_then(|advance| apply_binary(BinaryOp::Add, dtype, base, advance))
                    .unwrap_or(base)
            }
            ExprKind::Broadcast(value) => {
                self.lane(value, lane % usize::from(value.dtype().lanes))?
            }
            ExprKind::Shuffle { vectors, indices } => {
                let mut lanes = vectors
                    .iter()
                    .flat_map(|vector| (0..vector.dtype().lanes).map(move |lane| (vector, lane)));
                let Some((vector, lane)) = indices
                    .get(lane)
                    .and_then(|index| lanes.nth(*index as usize))
                else {
                    bail!(
                        expr.span(),
                        "the shuffle picks a lane that its vectors lack"
                    );
                };
                self.lane(vector, lane.into())?
            }
            ExprKind::Let { var, value, body } => {
                let value = self.local(value)?;
                self.locals.insert(var.clone(), value);
                self.lane(body, lane)?
            }
            ExprKind::Call { callee, args } => self
                .call(expr, callee, args, lane)
                .map_err(|error| error.or_at(expr.span()))?,
            ExprKind::Str(_) | ExprKind::Verbatim(_) => {
                unsupported!(expr.span(), "computing with {expr}")
            }
        })
    }

    fn binary(&mut self, op: BinaryOp, a: &Expr, b: &Expr, lane: usize) -> Result<Scalar> {
        let left = self.lane(a, lane)?;
        if matches!(
            (op, left),
            (BinaryOp::And, Scalar::Int(0)) | (BinaryOp::Or, Scalar::Int(1))
        ) {
            return Ok(left);
        }
        let dtype = a.dtype().element();
        match (
            apply_binary(op, dtype, left, self.lane(b, lane)?),
            dtype.is_float(),
        ) {
            (Some(value), _) => Ok(value),
            (None, false) => Err(Diagnostic::trap(Span::NONE, "integer division by zero")),
            (None, true) => unsupported!(Span::NONE, "{op:?} on {dtype}"),
        }
    }

    fn call(&mut self, expr: &Expr, callee: &Callee, args: &[Expr], lane: usize) -> Result<Scalar> {
        let intrinsic = match callee {
            Callee::Intrinsic(intrinsic) => *intrinsic,
            Callee::Global(name) => return self.call_function(name, args),
            Callee::Gpu(intrinsic) => {
                unsupported!(
                    Span::NONE,
                    "running `T.{}` outside a launch",
                    intrinsic.name()
                )
            }
            Callee::Opaque { name, .. } => unsupported!(Span::NONE, "running `T.{name}`"),
        };
        match (intrinsic, args) {
            (Intrinsic::IfThenElse, [condition, a, b]) => {
                let arm = if self.holds(condition, lane)? { a } else { b };
                self.lane(arm, lane)
            }
            (Intrinsic::Assume, _) => Ok(Scalar::Int(0)),
            (Intrinsic::CheckedIndex, [index, extent]) => {
                let (index, extent) = (
                    self.lane(index, lane)?.to_i64(),
                    self.lane(extent, lane)?.to_i64(),
                );
                if !(0..extent).contains(&index) {
                    return Err(Diagnostic::trap(
                        Span::NONE,
                        format!("index {index} is out of bounds for an extent of {extent}"),
                    ));
                }
                Ok(Scalar::Int(index))
            }
            (Intrinsic::Reinterpret, [value]) => {
                self.reinterpret(value, expr.dtype().element(), lane)
            }
            (_, [a]) => math::apply(
                intrinsic,
                a.dtype().element(),
                self.lane(a, lane)?,
                Scalar::Int(0),
            ),
            (_, [a, b]) => math::apply(
                intrinsic,
                a.dtype().element(),
                self.lane(a, lane)?,
                self.lane(b, lane)?,
            ),
            _ => {
                bail!(
                    Span::NONE,
                    "`T.{}` takes {} arguments, got {}",
                    intrinsic.name(),
                    intrinsic.arity(),
                    args.len()
                )
            }
        }
    }

    /// The two types may differ in lanes, so this goes through the bytes that the lane covers.
    fn reinterpret(&mut self, value: &Expr, to: DType, lane: usize) -> Result<Scalar> {
        let from = value.dtype().element();
        if !from.is_runnable() || !to.is_runnable() {
            unsupported!(Span::NONE, "reinterpreting {from} as {to}");
        }
        let mut bits = 0;
        for byte in 0..to.bytes() {
            let place = lane * to.bytes() + byte;
            let source = self.lane(value, place / from.bytes())?.to_bits(from);
            bits |= (source >> (8 * (place % from.bytes())) & 0xff) << (8 * byte);
        }
        Ok(Scalar::from_bits(to, bits))
    }

    fn call_function(&mut self, name: &Name, args: &[Expr]) -> Result<Scalar> {
        let Some(Func::Prim(function)) = self.run.module.get(name) else {
            bail!(Span::NONE, "`{name}` is not a TIR function of this module");
        };
        let mut values = Vec::new();
        for (arg, param) in args.iter().zip(&function.params) {
            values.push(match param {
                Param::Scalar(var) if !var.dtype().is_handle() => {
                    Datum::Prim(self.lane(arg, 0)?, arg.dtype())
                }
                _ => Datum::Storage(self.pointer(arg)?),
            });
        }
        if let Some(recorder) = self.run.recorder {
            recorder.note_call(name, &values);
        }
        Ok(self
            .run
            .call_kernel(function, &values)?
            .unwrap_or(Scalar::from_bits(function.returns, 0)))
    }

    pub(super) fn pointer(&mut self, expr: &Expr) -> Result<Pointer> {
        if let Some(Local::Pointer(pointer)) = expr.as_var().and_then(|var| self.locals.get(var)) {
            return Ok(pointer.clone());
        }
        match (expr.as_intrinsic(), expr.kind()) {
            (Some((Intrinsic::AddressOf, [element])), _)
                if let Some((buffer, indices)) = element.as_load() =>
            {
                // As in C, an address may be one past the end.
                let offset = self.offset(buffer, indices, 0, 1)?;
                Ok(self.view(buffer)?.first.plus(offset))
            }
            (Some((Intrinsic::Reinterpret, [pointer])), _) | (_, ExprKind::Cast(pointer)) => {
                self.pointer(pointer)
            }
            (
                _,
                ExprKind::Call {
                    callee: Callee::Opaque { name, .. },
                    ..
                },
            ) => {
                unsupported!(expr.span(), "running `T.{name}`")
            }
            _ => unsupported!(expr.span(), "using {expr} as a pointer"),
        }
    }

    /// The bytes from the buffer's first element to one lane of an access. Each index may pass its extent by `slack`.
    pub(super) fn offset(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        lane: usize,
        slack: i64,
    ) -> Result<i64> {
        let element_lanes = usize::from(buffer.dtype.lanes);
        let mut offset = 0i64;
        for (axis, index) in indices.iter().enumerate() {
            let index = self.lane(index, lane / element_lanes)?.to_i64();
            let view = self.view(buffer)?;
            let extent = view.shape[axis];
            if index < 0 || index - slack >= extent {
                let place = if indices.len() == 1 {
                    String::new()
                } else {
                    format!("axis {axis} of ")
                };
                let message = format!(
                    "index {index} is out of bounds for {place}`{}`, whose extent is {extent}",
                    buffer.name
                );
                return Err(Diagnostic::trap(Span::NONE, message));
            }
            offset = offset.saturating_add(index.saturating_mul(view.strides[axis]));
        }
        let within_element = (lane % element_lanes * buffer.dtype.element().bytes()) as i64;
        Ok(offset
            .saturating_mul(buffer.dtype.bytes() as i64)
            .saturating_add(within_element))
    }

    pub(super) fn fault(
        &mut self,
        fault: Fault,
        buffer: &Buffer,
        indices: &[Expr],
        lane: usize,
    ) -> Diagnostic {
        let lane = lane / usize::from(buffer.dtype.lanes);
        let indices = join(
            indices
                .iter()
                .filter_map(|index| Some(self.lane(index, lane).ok()?.to_i64())),
        );
        let problem = match fault {
            Fault::Outside => "is out of bounds of the storage behind it",
            Fault::Unwritten => "is read before it is written",
        };
        Diagnostic::trap(
            Span::NONE,
            format!("`{}[{indices}]` {problem}", buffer.name),
        )
    }
}

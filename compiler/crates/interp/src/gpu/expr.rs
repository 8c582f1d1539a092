//! Expressions, one lane at a time, for all the active threads at once. There is always at least one.

use tirlab_ir::tir::{
    BinaryOp, Callee, Expr, ExprKind, GpuOp, Intrinsic, Thread, Var, apply_binary,
};
use tirlab_ir::{DType, Func, Scalar};
use tirlab_source::{Result, Span, bail, unsupported};

use super::access::addressed;
use super::column::Column;
use super::{Device, ThreadId};
use crate::frame::Local;
use crate::graph::Datum;
use crate::math;

impl Device<'_> {
    pub(super) fn bind(&mut self, var: &Var, value: &Expr, active: &[ThreadId]) -> Result<()> {
        if var.dtype().is_handle() {
            unsupported!(value.span(), "computing a pointer inside a launch");
        }
        let (mut lanes, outer) = (Vec::new(), self.undefined.take());
        for lane in 0..var.dtype().lanes.into() {
            lanes.push(
                self.lane(value, lane, active)?
                    .scatter(active, self.everyone.len()),
            );
            let sources = self.undefined.take();
            self.undefined.bind(var, lane, sources);
        }
        self.undefined.current = outer;
        self.vars.insert(var.clone(), lanes);
        Ok(())
    }

    pub(super) fn lane(&mut self, expr: &Expr, lane: usize, active: &[ThreadId]) -> Result<Column> {
        let lane = if expr.dtype().is_vector() { lane } else { 0 };
        self.compute(expr, lane, active)
            .map_err(|error| error.or_at(expr.span()))
    }

    fn compute(&mut self, expr: &Expr, lane: usize, active: &[ThreadId]) -> Result<Column> {
        let dtype = expr.dtype().element();
        Ok(match expr.kind() {
            ExprKind::Int(value) => Column::int(*value),
            ExprKind::Float(value) => Column::Same(Scalar::rounded(*value, dtype)),
            ExprKind::Var(var) => self.variable(var, lane, active)?,
            ExprKind::Cast(_) if !dtype.is_runnable() => {
                unsupported!(Span::NONE, "running with {dtype}")
            }
            ExprKind::Cast(value) => {
                let from = value.dtype().element();
                self.lane(value, lane, active)?
                    .map(|value| value.cast(from, dtype))
            }
            ExprKind::Binary(BinaryOp::And, a, b) => {
                self.choose([a, b, &Expr::bool(false)], lane, active)?
            }
            ExprKind::Binary(BinaryOp::Or, a, b) => {
                self.choose([a, &Expr::bool(true), b], lane, active)?
            }
            ExprKind::Binary(op, a, b) => {
                let (left, right) = (self.lane(a, lane, active)?, self.lane(b, lane, active)?);
                self.binary(*op, a.dtype().element(), [&left, &right], active)?
            }
            ExprKind::Not(value) => self
                .lane(value, lane, active)?
                .map(|it| Scalar::Int((it.to_i64() == 0).into())),
            ExprKind::Select(condition, a, b) => self.choose([condition, a, b], lane, active)?,
            ExprKind::Load {
                buffer,
                indices,
                predicate: Some(predicate),
            } => {
                let load = buffer.at(&indices[..]).at(expr.span());
                self.choose([predicate, &load, &Expr::int(0, dtype)], lane, active)?
            }
            ExprKind::Load {
                buffer, indices, ..
            } => {
                let elements = self.locate((buffer, indices), expr.span(), lane, active)?;
                if lane == 0 {
                    self.sample(&elements, expr.dtype(), false);
                }
                self.load(&elements)?
            }
            ExprKind::Ramp { base, stride } => {
                let count = Column::Same(Scalar::Int(lane as i64).cast(DType::I64, dtype));
                let (base, stride) = (self.lane(base, 0, active)?, self.lane(stride, 0, active)?);
                let advance = self.binary(BinaryOp::Mul, dtype, [&stride, &count], active)?;
                self.binary(BinaryOp::Add, dtype, [&base, &advance], active)?
            }
            ExprKind::Broadcast(value) => {
                self.lane(value, lane % usize::from(value.dtype().lanes), active)?
            }
            ExprKind::Shuffle { vectors, indices } => {
                let mut lanes = vectors
                    .iter()
                    .flat_map(|it| (0..it.dtype().lanes).map(move |lane| (it, lane)));
                let Some((vector, lane)) = indices
                    .get(lane)
                    .and_then(|index| lanes.nth(*index as usize))
                else {
                    bail!(Span::NONE, "the shuffle picks a lane that its vectors lack");
                };
                self.lane(vector, lane.into(), active)?
            }
            ExprKind::Let { var, value, body } => {
                self.bind(var, value, active)?;
                self.lane(body, lane, active)?
            }
            ExprKind::Call { callee, args } => match callee {
                Callee::Intrinsic(intrinsic) => {
                    self.intrinsic(*intrinsic, args, dtype, lane, active)?
                }
                Callee::Global(name) => self.call_function(name, args, active)?,
                Callee::Gpu(intrinsic) => match expr.as_gpu_op() {
                    Some(op) if let Some(value) = self.exchange(op, lane, active)? => value,
                    _ => unsupported!(Span::NONE, "computing with `T.{}`", intrinsic.name()),
                },
                Callee::Opaque { name, .. } => unsupported!(Span::NONE, "running `T.{name}`"),
            },
            ExprKind::Str(_) | ExprKind::Verbatim(_) => {
                unsupported!(Span::NONE, "computing with {expr}")
            }
        })
    }

    fn variable(&mut self, var: &Var, lane: usize, active: &[ThreadId]) -> Result<Column> {
        self.undefined.read(var, lane, active);
        if let Some(lanes) = self.vars.get(var) {
            return Ok(lanes[lane].gather(active));
        }
        match self.host.locals.get(var) {
            Some(Local::Scalar(value)) => Ok(Column::Same(*value)),
            Some(Local::Vector(lanes)) => Ok(Column::Same(lanes[lane])),
            _ if var.dtype().is_handle() => {
                unsupported!(
                    Span::NONE,
                    "computing with the pointer `{}` inside a launch",
                    var.name()
                )
            }
            _ => bail!(Span::NONE, "nothing gives `{}` a value", var.name()),
        }
    }

    fn binary(
        &self,
        op: BinaryOp,
        dtype: DType,
        [a, b]: [&Column; 2],
        active: &[ThreadId],
    ) -> Result<Column> {
        a.zip(b, |position, a, b| match apply_binary(op, dtype, a, b) {
            Some(value) => Ok(value),
            None if dtype.is_float() => unsupported!(Span::NONE, "{op:?} on {dtype}"),
            None => Err(self.trap(active[position], "integer division by zero")),
        })
    }

    /// Each thread computes only the arm that it chooses.
    fn choose(
        &mut self,
        [condition, a, b]: [&Expr; 3],
        lane: usize,
        active: &[ThreadId],
    ) -> Result<Column> {
        let condition = self.lane(condition, lane, active)?;
        if let Some(holds) = condition.common() {
            return self.lane(if holds == 0 { b } else { a }, lane, active);
        }
        let (passing, failing) = condition.split(active);
        let (a, b) = (self.lane(a, lane, &passing)?, self.lane(b, lane, &failing)?);
        Ok(condition.merge(active.len(), &a, &b))
    }

    fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        args: &[Expr],
        dtype: DType,
        lane: usize,
        active: &[ThreadId],
    ) -> Result<Column> {
        let (a, b) = match (intrinsic, args) {
            (Intrinsic::IfThenElse, [condition, a, b]) => {
                return self.choose([condition, a, b], lane, active);
            }
            (Intrinsic::Assume, _) => return Ok(Column::int(0)),
            (Intrinsic::AddressOf, _) => {
                unsupported!(Span::NONE, "computing a pointer inside a launch")
            }
            (Intrinsic::Reinterpret, [value]) => {
                return self.reinterpret(value, dtype, lane, active);
            }
            (_, [a]) => (self.lane(a, lane, active)?, Column::int(0)),
            (_, [a, b]) => (self.lane(a, lane, active)?, self.lane(b, lane, active)?),
            _ => bail!(
                Span::NONE,
                "`T.{}` takes {} arguments",
                intrinsic.name(),
                intrinsic.arity()
            ),
        };
        if intrinsic != Intrinsic::CheckedIndex {
            let operand = args[0].dtype().element();
            return a.zip(&b, |_, a, b| math::apply(intrinsic, operand, a, b));
        }
        a.zip(&b, |position, index, extent| {
            match (index.to_i64(), extent.to_i64()) {
                (at, extent) if (0..extent).contains(&at) => Ok(index),
                (at, extent) => Err(self.trap(
                    active[position],
                    format!("index {at} is out of bounds for an extent of {extent}"),
                )),
            }
        })
    }

    /// The two types may differ in lanes, so this goes through the bytes that the lane covers.
    fn reinterpret(
        &mut self,
        value: &Expr,
        to: DType,
        lane: usize,
        active: &[ThreadId],
    ) -> Result<Column> {
        let from = value.dtype().element();
        if !from.is_runnable() || !to.is_runnable() {
            unsupported!(Span::NONE, "reinterpreting {from} as {to}");
        }
        let mut bits = Column::int(0);
        for byte in (0..to.bytes()).step_by(from.bytes()) {
            let place = lane * to.bytes() + byte;
            let source = self.lane(value, place / from.bytes(), active)?;
            bits = bits.zip(&source, |_, bits, source| {
                let part = source.to_bits(from) & (u64::MAX >> (64 - 8 * from.bytes()));
                let part = part >> (8 * (place % from.bytes())) << (8 * byte);
                Ok(Scalar::Int(bits.to_i64() | part as i64))
            })?;
        }
        Ok(bits.map(|bits| Scalar::from_bits(to, bits.to_i64() as u64)))
    }

    fn call_function(&mut self, name: &str, args: &[Expr], active: &[ThreadId]) -> Result<Column> {
        let run = self.host.run;
        let Some(Func::Prim(function)) = run.module.get(name) else {
            bail!(Span::NONE, "`{name}` is not a TIR function of this module");
        };
        if args.iter().any(|arg| arg.dtype().is_handle()) {
            unsupported!(
                Span::NONE,
                "passing a buffer to `{name}` from inside a launch"
            );
        }
        let columns: Vec<Column> = args
            .iter()
            .map(|arg| self.lane(arg, 0, active))
            .collect::<Result<_>>()?;
        let call = |position: usize| {
            let values = columns.iter().zip(args);
            let values: Vec<Datum> = values
                .map(|(it, arg)| Datum::Prim(it.get(position), arg.dtype()))
                .collect();
            let result = run.call_kernel(function, &values)?;
            Ok(result.unwrap_or(Scalar::from_bits(function.returns, 0)))
        };
        (0..active.len())
            .map(call)
            .collect::<Result<_>>()
            .map(Column::of)
    }

    /// For each active thread, the `value` that its source has. That of a source which takes no part is undefined.
    fn shuffle(
        &mut self,
        value: &Expr,
        lane: usize,
        sources: &Column,
        active: &[ThreadId],
    ) -> Result<Column> {
        let mut spoilt = self.undefined.take();
        let (offered, spoilt_offers) = (self.lane(value, lane, active)?, self.undefined.take());
        let mut received = Vec::with_capacity(active.len());
        for (position, thread) in active.iter().enumerate() {
            let source = sources.int_at(position) as ThreadId;
            let (value, origin) = match active.binary_search(&source) {
                Ok(at) => (offered.get(at), spoilt_offers.get(&source).cloned()),
                Err(_) => (
                    Scalar::from_bits(value.dtype().element(), 0),
                    Some(format!("a shuffle from thread {source}, which takes no part").into()),
                ),
            };
            spoilt.extend(origin.map(|origin| (*thread, origin)));
            received.push(value);
        }
        self.undefined.current = spoilt;
        Ok(Column::of(received))
    }

    /// The value of an operation that looks at other threads, if `op` is one that has a value.
    fn exchange(&mut self, op: GpuOp, lane: usize, active: &[ThreadId]) -> Result<Option<Column>> {
        Ok(Some(match op {
            GpuOp::Invariant(value) => self.lane(value, lane, active)?,
            GpuOp::ActiveMask => active_masks(active),
            GpuOp::Shuffle {
                kind,
                value,
                operand,
                width,
                ..
            } => {
                let sources =
                    self.lane(&self.launch.shuffle_source(kind, operand, width), 0, active)?;
                self.shuffle(value, lane, &sources, active)?
            }
            GpuOp::AtomicAdd { address, value } => {
                let Some(element) = addressed(address) else {
                    unsupported!(
                        Span::NONE,
                        "an atomic addition to anything but a `T.address_of`"
                    );
                };
                let (dtype, terms) = (value.dtype().element(), self.lane(value, lane, active)?);
                let elements = self.locate(element, Span::NONE, lane, active)?;
                self.sample(&elements, value.dtype(), true);
                let sources = self.undefined.take();
                self.spoil(&elements, &sources)?;
                let add = |position, old| {
                    apply_binary(BinaryOp::Add, dtype, old, terms.get(position)).unwrap_or(old)
                };
                self.update_atomically(&elements, add)?
            }
            _ => return Ok(None),
        }))
    }
}

fn active_masks(active: &[ThreadId]) -> Column {
    let size = Thread::WARP_SIZE as ThreadId;
    let warps = active.chunk_by(|a, b| a / size == b / size);
    let masks = warps.flat_map(|warp| {
        let mask = warp
            .iter()
            .fold(0, |mask, thread| mask | 1 << (thread % size));
        std::iter::repeat_n(Scalar::Int(mask), warp.len())
    });
    Column::of(masks.collect())
}

//! Checks what the generators rely on:
//!
//! - A vector has 16, 32 or 64 bytes, and fits the machine's registers. A parameter is a scalar.
//! - Each register is set on every path before it is read. No parameter is set, and no loop sets its own bounds.
//! - Each operation has operands of the types that it is documented to take.
//! - `Break` and `Continue` are inside a loop. They and `Return` end their list.
//! - A call matches its callee, and each function, constant, output and trap that is named exists.

use super::print::inst_text;
use super::{
    BinaryOp, Comparison, FuncId, Function, FunctionKind, Inst, InstKind, Lane, Op, Program, Reg,
    Storage, Type, UnaryOp,
};
use tirlab_source::{Diagnostic, Result};

impl Program {
    /// Fails with a [`Diagnostic::bug`] at the first instruction that breaks a rule.
    pub fn verify(&self, register_lanes: u8) -> Result<()> {
        for function in &self.functions {
            let mut verifier = Verifier::new(self, function);
            verifier.registers(register_lanes)?;
            verifier.list(&function.body)?;
        }
        Ok(())
    }
}

struct Verifier<'a> {
    program: &'a Program,
    function: &'a Function,
    /// For each register, whether every path to here has set it.
    is_set: Vec<bool>,
    /// The registers that were marked in `is_set`, in order.
    trail: Vec<Reg>,
    /// The counters and bounds of the enclosing loops.
    bounds: Vec<Reg>,
    loops: usize,
}

impl<'a> Verifier<'a> {
    fn new(program: &'a Program, function: &'a Function) -> Verifier<'a> {
        Verifier {
            program,
            function,
            is_set: (0..function.regs.len())
                .map(|reg| reg < function.params)
                .collect(),
            trail: Vec::new(),
            bounds: Vec::new(),
            loops: 0,
        }
    }

    fn registers(&self, register_lanes: u8) -> Result<()> {
        let function = self.function;
        for (index, ty) in function.regs.iter().enumerate() {
            let fits = matches!(ty.bytes(), 16 | 32 | 64)
                && ty.bytes() <= 4 * u32::from(register_lanes)
                && ty.lane != Lane::Ptr;
            if ty.is_vector() && (!fits || index < function.params) {
                let message = format!(
                    "in the low-level IR of `{}`, r{index} cannot be a {ty}",
                    function.name
                );
                return Err(Diagnostic::bug(function.span, message));
            }
        }
        Ok(())
    }

    fn fault(&self, inst: &Inst, problem: impl std::fmt::Display) -> Diagnostic {
        let (name, text) = (
            &self.function.name,
            inst_text(self.program, self.function, inst),
        );
        Diagnostic::bug(
            inst.span,
            format!("in the low-level IR of `{name}`, `{text}` {problem}"),
        )
    }

    /// Returns whether control reaches the end of `body`.
    fn list(&mut self, body: &[Inst]) -> Result<bool> {
        for (index, inst) in body.iter().enumerate() {
            self.inst(inst)?;
            if matches!(
                inst.kind,
                InstKind::Break | InstKind::Continue | InstKind::Return
            ) {
                if index + 1 < body.len() {
                    return Err(self.fault(inst, "is not the last of its list"));
                }
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn inst(&mut self, inst: &Inst) -> Result<()> {
        let mut unset = None;
        inst.for_each_operand(|reg| {
            if self.is_set.get(reg.index()) != Some(&true) {
                unset = Some(reg);
            }
        });
        if let Some(reg) = unset {
            return Err(self.fault(inst, format_args!("reads {reg}, which may not be set")));
        }
        if let Some(reg) = inst.result()
            && (reg.index() < self.function.params || self.bounds.contains(&reg))
        {
            return Err(self.fault(inst, "sets a parameter, or a bound of its loop"));
        }
        if !self.is_well_typed(&inst.kind) {
            return Err(self.fault(inst, "has operands that it does not take"));
        }
        match &inst.kind {
            InstKind::If {
                then, otherwise, ..
            } => self.branch(then, otherwise)?,
            InstKind::For {
                counter,
                start,
                end,
                body,
            } => self.repeat(&[*counter, *start, *end], body)?,
            InstKind::Loop(body) => self.repeat(&[], body)?,
            InstKind::Break | InstKind::Continue if self.loops == 0 => {
                return Err(self.fault(inst, "is outside every loop"));
            }
            _ => self.mark(inst.result()),
        }
        Ok(())
    }

    fn mark(&mut self, regs: impl IntoIterator<Item = Reg>) {
        for reg in regs {
            if !std::mem::replace(&mut self.is_set[reg.index()], true) {
                self.trail.push(reg);
            }
        }
    }

    /// Checks a list that may not run. Gives the registers that it sets, or `None` if it never reaches its end.
    fn optional(&mut self, known: &[Reg], body: &[Inst]) -> Result<Option<Vec<Reg>>> {
        let before = self.trail.len();
        self.mark(known.iter().copied());
        let reaches_end = self.list(body)?;
        let set = self.trail.split_off(before);
        for reg in &set {
            self.is_set[reg.index()] = false;
        }
        Ok(reaches_end.then_some(set))
    }

    fn branch(&mut self, then: &[Inst], otherwise: &[Inst]) -> Result<()> {
        match (self.optional(&[], then)?, self.optional(&[], otherwise)?) {
            (Some(mut first), Some(second)) => {
                first.sort_unstable();
                self.mark(
                    second
                        .into_iter()
                        .filter(|reg| first.binary_search(reg).is_ok()),
                );
            }
            (first, second) => self.mark(first.or(second).unwrap_or_default()),
        }
        Ok(())
    }

    fn repeat(&mut self, bounds: &[Reg], body: &[Inst]) -> Result<()> {
        let outer = self.bounds.len();
        self.bounds.extend(bounds);
        self.loops += 1;
        self.optional(bounds, body)?;
        self.loops -= 1;
        self.bounds.truncate(outer);
        Ok(())
    }

    fn are(&self, ty: Type, regs: &[Reg]) -> bool {
        regs.iter().all(|reg| self.function.ty(*reg) == ty)
    }

    fn takes(&self, callee: FuncId, is_task: bool, args: impl Iterator<Item = Type>) -> bool {
        self.program
            .functions
            .get(callee.index())
            .is_some_and(|callee| {
                (callee.kind == FunctionKind::Task) == is_task
                    && args.eq(callee.regs[..callee.params].iter().copied())
            })
    }

    fn is_well_typed(&self, kind: &InstKind) -> bool {
        let ty = |reg: &Reg| self.function.ty(*reg);
        match kind {
            InstKind::Set(result, op) => self.gives(*op, ty(result)),
            InstKind::Store(address, storage, value) => {
                ty(&address.base) == Type::PTR && can_store(*storage, ty(value))
            }
            InstKind::MaskedStore(address, mask, value) => {
                ty(&address.base) == Type::PTR && can_mask(ty(mask), ty(value))
            }
            InstKind::Prefetch(address) => ty(&address.base) == Type::PTR,
            InstKind::CopyBytes { to, from, bytes } => {
                self.are(Type::PTR, &[*to, *from]) && ty(bytes) == Type::I64
            }
            InstKind::Release(address) => ty(address) == Type::PTR,
            InstKind::If { condition, .. } => ty(condition) == Type::I32,
            InstKind::For {
                counter,
                start,
                end,
                ..
            } => self.are(Type::I64, &[*counter, *start, *end]),
            InstKind::Call(callee, args) => self.takes(*callee, false, args.iter().map(ty)),
            InstKind::Extern { args, result, .. } => {
                args.iter().chain(result).all(|reg| !ty(reg).is_vector())
            }
            InstKind::Parallel {
                task,
                captures,
                count,
            } => self.takes(
                *task,
                true,
                [ty(captures), ty(count), ty(count)].into_iter(),
            ),
            InstKind::Trap {
                condition,
                site,
                values,
            } => {
                ty(condition) == Type::I32
                    && self.are(Type::I64, values)
                    && (*site as usize) < self.program.traps.len()
            }
            InstKind::Loop(_) | InstKind::Break | InstKind::Continue | InstKind::Return => true,
        }
    }

    /// Whether `op` can give a value of the type `result`.
    fn gives(&self, op: Op, result: Type) -> bool {
        let ty = |reg: Reg| self.function.ty(reg);
        let scalar = result.with_lanes(1);
        let mut has_long_lanes = result.has_long_lanes();
        op.for_each_operand(|reg| has_long_lanes |= ty(reg).has_long_lanes());
        if has_long_lanes && !takes_long_lanes(op, result) {
            return false;
        }
        match op {
            Op::Const(bits) => result.lane_bits() == 64 || bits >> 32 == 0,
            Op::Copy(a) => ty(a) == result,
            Op::Unary(UnaryOp::Clz | UnaryOp::Popcount, a) => {
                ty(a) == result && is_scalar_integer(result)
            }
            Op::Unary(UnaryOp::RoundToHalf, a) => ty(a) == result && scalar == Type::F32,
            Op::Unary(_, a) => ty(a) == result && result.is_float(),
            Op::Binary(BinaryOp::Shl | BinaryOp::Shr | BinaryOp::ShrU, a, count) => {
                ty(a) == result && is_integer(result) && ty(count) == scalar
            }
            Op::Binary(op, a, b) => self.are(result, &[a, b]) && can_combine(op, result),
            Op::MulAdd(a, b, c) => self.are(result, &[a, b, c]) && result.is_float(),
            Op::DotAdd(_, a, b, c) => {
                self.are(result, &[a, b, c]) && result.is_vector() && scalar == Type::I32
            }
            Op::Compare(comparison, a, b) => {
                ty(a) == ty(b) && result == condition_for(ty(a)) && can_compare(comparison, ty(a))
            }
            Op::Select(condition, a, b) => {
                self.are(result, &[a, b]) && ty(condition) == condition_for(result)
            }
            Op::Convert { value, .. } => {
                let from = ty(value);
                from != result
                    && from.lanes == result.lanes
                    && ![from.lane, result.lane].contains(&Lane::Ptr)
            }
            Op::Bitcast(a) => {
                let from = ty(a);
                (from.lanes, from.lane_bits()) == (result.lanes, result.lane_bits())
                    && from.is_float() != result.is_float()
            }
            Op::Splat(a) => result.is_vector() && ty(a) == scalar,
            Op::Extract(vector, lane) => {
                ty(vector).is_vector()
                    && lane < ty(vector).lanes
                    && ty(vector).with_lanes(1) == result
            }
            Op::Insert(vector, lane, value) => {
                ty(vector) == result && lane < result.lanes && ty(value) == scalar
            }
            Op::Shuffle(a, b, picks) => {
                let picks = &picks[..result.lanes.into()];
                let is_vector_of_lane =
                    ty(a).is_vector() && result.is_vector() && ty(a).lane == result.lane;
                ty(a) == ty(b)
                    && is_vector_of_lane
                    && picks.iter().all(|pick| *pick < 2 * ty(a).lanes)
            }
            Op::Offset(base, bytes) => {
                (result, ty(base), ty(bytes)) == (Type::PTR, Type::PTR, Type::I64)
            }
            Op::Load(address, storage) => {
                ty(address.base) == Type::PTR && can_store(storage, result)
            }
            Op::MaskedLoad(address, mask) => {
                ty(address.base) == Type::PTR && can_mask(ty(mask), result)
            }
            Op::Constant(index) => {
                result == Type::PTR && (index as usize) < self.program.constants.len()
            }
            Op::Allocate(bytes) => (result, ty(bytes)) == (Type::PTR, Type::I64),
            Op::Output(index, bytes) => {
                let exists = (index as usize) < self.program.signature.outputs.len();
                exists && (result, ty(bytes)) == (Type::PTR, Type::I64)
            }
        }
    }
}

fn is_integer(ty: Type) -> bool {
    matches!(ty.lane, Lane::I32 | Lane::I64)
}

fn is_scalar_integer(ty: Type) -> bool {
    is_integer(ty) && !ty.is_vector()
}

/// What comparing two values of `ty` gives.
fn condition_for(ty: Type) -> Type {
    Type::I32.with_lanes(ty.lanes)
}

fn can_mask(mask: Type, ty: Type) -> bool {
    ty.is_vector() && ty.lane_bits() == 32 && mask == condition_for(ty)
}

fn can_store(storage: Storage, ty: Type) -> bool {
    match storage {
        Storage::Whole => true,
        Storage::F16 => ty.lane == Lane::F32,
        _ => ty.lane == Lane::I32,
    }
}

fn takes_long_lanes(op: Op, result: Type) -> bool {
    use BinaryOp::*;
    match op {
        Op::Binary(Min | Max, ..) => result.is_float(),
        Op::Binary(Shl | Shr | ShrU, ..) => false,
        Op::Compare(..) | Op::Select(..) | Op::Convert { .. } | Op::Shuffle(..) => false,
        _ => true,
    }
}

fn can_combine(op: BinaryOp, ty: Type) -> bool {
    use BinaryOp::*;
    match op {
        Add | Sub | Mul | Min | Max => ty.lane != Lane::Ptr,
        Div => ty.is_float() || is_scalar_integer(ty),
        DivU | Rem | RemU => is_scalar_integer(ty),
        And | Or | Xor | Shl | Shr | ShrU => is_integer(ty),
    }
}

fn can_compare(comparison: Comparison, ty: Type) -> bool {
    match comparison {
        Comparison::Eq => true,
        Comparison::Ne => is_integer(ty),
        Comparison::Lt | Comparison::Le => ty.lane != Lane::Ptr,
        Comparison::LtU | Comparison::LeU => is_scalar_integer(ty),
    }
}

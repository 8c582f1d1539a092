//! Estimates the floating-point operations of each kernel for inputs of given shapes, without running it.
//!
//! It follows the integers that sizes and addresses are made of, and takes one iteration of each loop for all.

use tirlab_ir::Map;

use super::{
    Address, BinaryOp, Comparison, FuncId, Function, FunctionKind, Inst, InstKind, Op, Program, Reg,
};

/// The distance between two made-up allocations. Only integers near their starts are ever stored.
const SPACING: i64 = 1 << 32;
/// Calls that are followed in all, and so deep. A recursive program ends there.
const MOST_CALLS: usize = 1 << 20;
const DEEPEST_CALL: usize = 16;
/// How far through a loop its sample is. The middle of two fused loops is an edge, but the golden section is far
/// from every simple fraction.
const SAMPLED_PART: f64 = 0.382;

/// The operations in one call of each kernel, on average, for an entry that is given `slots`.
///
/// Those inside math functions count. Of the two arms of a branch on data, the smaller counts. A kernel is left out
/// if a loop's length depends on data.
pub fn flops_by_kernel(program: &Program, slots: &[u64]) -> Map<usize, u64> {
    let mut counter = Counter {
        program,
        memory: Map::default(),
        allocations: 0,
        calls: 0,
        depth: 0,
        totals: Map::default(),
    };
    let base = counter.allocate();
    let addresses = (base..).step_by(size_of::<u64>());
    let values = slots.iter().map(|slot| slot.cast_signed());
    counter.memory.extend(addresses.zip(values));
    counter.call(program.entry, &[Some(base)]);
    let average =
        |(kernel, (calls, flops)): (usize, (u64, Option<u64>))| Some((kernel, flops? / calls));
    counter.totals.into_iter().filter_map(average).collect()
}

/// The registers of one call that hold known integers or addresses, in the sampled iterations.
struct Frame<'a> {
    function: &'a Function,
    values: Vec<Option<i64>>,
}

impl Frame<'_> {
    fn get(&self, reg: Reg) -> Option<i64> {
        self.values[reg.index()]
    }

    fn address(&self, address: Address) -> Option<i64> {
        Some(self.get(address.base)?.wrapping_add(address.offset.into()))
    }

    fn combine(&self, a: Reg, b: Reg, op: impl FnOnce(i64, i64) -> Option<i64>) -> Option<i64> {
        op(self.get(a)?, self.get(b)?)
    }
}

struct Counter<'a> {
    program: &'a Program,
    memory: Map<i64, i64>,
    allocations: i64,
    calls: usize,
    depth: usize,
    /// For each kernel, its calls and their operations.
    totals: Map<usize, (u64, Option<u64>)>,
}

impl Counter<'_> {
    fn allocate(&mut self) -> i64 {
        self.allocations += 1;
        self.allocations.wrapping_mul(SPACING)
    }

    fn call(&mut self, id: FuncId, args: &[Option<i64>]) -> Option<u64> {
        if self.calls >= MOST_CALLS || self.depth >= DEEPEST_CALL {
            return None;
        }
        let function = &self.program.functions[id.index()];
        let mut values = args.to_vec();
        values.resize(function.regs.len(), None);
        (self.calls, self.depth) = (self.calls + 1, self.depth + 1);
        let flops = self.list(&mut Frame { function, values }, &function.body);
        self.depth -= 1;
        if function.kind == FunctionKind::Kernel {
            let (calls, total) = self.totals.entry(id.index()).or_insert((0, Some(0)));
            (*calls, *total) = (*calls + 1, sum(*total, flops));
        }
        flops
    }

    /// It goes on after a count that is not known, to reach the calls that follow.
    fn list(&mut self, frame: &mut Frame, body: &[Inst]) -> Option<u64> {
        let counts = body.iter().map(|inst| self.inst(frame, inst));
        counts.fold(Some(0), sum)
    }

    fn inst(&mut self, frame: &mut Frame, inst: &Inst) -> Option<u64> {
        match &inst.kind {
            InstKind::Set(reg, op) => {
                let ty = frame.function.ty(*reg);
                if ty.is_float() {
                    return Some(flops_of(op) * u64::from(ty.lanes));
                }
                frame.values[reg.index()] = self.integer(frame, op);
            }
            InstKind::Store(address, _, value) => {
                match (frame.address(*address), frame.get(*value)) {
                    (Some(address), Some(value)) => drop(self.memory.insert(address, value)),
                    (Some(address), None) => drop(self.memory.remove(&address)),
                    (None, _) => {}
                }
            }
            InstKind::If {
                condition,
                then,
                otherwise,
            } => return self.branch(frame, *condition, [then, otherwise]),
            InstKind::For {
                counter,
                start,
                end,
                body,
            } => return self.repeat(frame, [*counter, *start, *end], body),
            InstKind::Loop(body) => return self.list(frame, body).filter(|flops| *flops == 0),
            InstKind::Call(callee, args) => {
                let args: Vec<_> = args.iter().map(|arg| frame.get(*arg)).collect();
                return self.call(*callee, &args);
            }
            InstKind::Parallel {
                task,
                captures,
                count,
            } => {
                let args = [frame.get(*captures), Some(0), frame.get(*count)];
                return self.call(*task, &args);
            }
            _ => {}
        }
        Some(0)
    }

    fn branch(&mut self, frame: &mut Frame, condition: Reg, arms: [&Vec<Inst>; 2]) -> Option<u64> {
        if let Some(value) = frame.get(condition) {
            return self.list(frame, arms[usize::from(value == 0)]);
        }
        let [then, otherwise] = arms.map(|arm| self.list(frame, arm));
        Some(then?.min(otherwise?))
    }

    fn repeat(
        &mut self,
        frame: &mut Frame,
        [counter, start, end]: [Reg; 3],
        body: &[Inst],
    ) -> Option<u64> {
        let trips = frame.combine(start, end, |start, end| {
            Some(end.checked_sub(start)?.max(0))
        });
        if trips == Some(0) {
            return Some(0);
        }
        let sample = |(start, trips): (i64, i64)| start + (trips as f64 * SAMPLED_PART) as i64;
        frame.values[counter.index()] = frame.get(start).zip(trips).map(sample);
        match self.list(frame, body)? {
            0 => Some(0),
            each => each.checked_mul(trips?.cast_unsigned()),
        }
    }

    fn integer(&mut self, frame: &Frame, op: &Op) -> Option<i64> {
        match *op {
            Op::Const(bits) => Some(bits.cast_signed()),
            Op::Copy(value) | Op::Convert { value, .. } => frame.get(value),
            Op::Binary(op, a, b) => frame.combine(a, b, |a, b| binary(op, a, b)),
            Op::Offset(a, b) => frame.combine(a, b, |a, b| Some(a.wrapping_add(b))),
            Op::Compare(op, a, b) => frame.combine(a, b, |a, b| Some(compare(op, a, b).into())),
            Op::Select(condition, a, b) => {
                let chosen = if frame.get(condition)? != 0 { a } else { b };
                frame.get(chosen)
            }
            Op::Load(address, _) => self.memory.get(&frame.address(address)?).copied(),
            Op::Allocate(_) | Op::Output(..) => Some(self.allocate()),
            _ => None,
        }
    }
}

fn sum(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a?.checked_add(b?)
}

/// For one lane of a float.
fn flops_of(op: &Op) -> u64 {
    match op {
        Op::MulAdd(..) => 2,
        Op::Binary(..) => 1,
        _ => 0,
    }
}

fn binary(op: BinaryOp, a: i64, b: i64) -> Option<i64> {
    let (bits, shift) = (a.cast_unsigned(), b as u32);
    match op {
        BinaryOp::Add => Some(a.wrapping_add(b)),
        BinaryOp::Sub => Some(a.wrapping_sub(b)),
        BinaryOp::Mul => Some(a.wrapping_mul(b)),
        BinaryOp::Div => a.checked_div(b),
        BinaryOp::Rem => a.checked_rem(b),
        BinaryOp::DivU => bits.checked_div(b.cast_unsigned()).map(u64::cast_signed),
        BinaryOp::RemU => bits.checked_rem(b.cast_unsigned()).map(u64::cast_signed),
        BinaryOp::Min => Some(a.min(b)),
        BinaryOp::Max => Some(a.max(b)),
        BinaryOp::And => Some(a & b),
        BinaryOp::Or => Some(a | b),
        BinaryOp::Xor => Some(a ^ b),
        BinaryOp::Shl => a.checked_shl(shift),
        BinaryOp::Shr => a.checked_shr(shift),
        BinaryOp::ShrU => bits.checked_shr(shift).map(u64::cast_signed),
    }
}

fn compare(op: Comparison, a: i64, b: i64) -> bool {
    match op {
        Comparison::Eq => a == b,
        Comparison::Ne => a != b,
        Comparison::Lt => a < b,
        Comparison::Le => a <= b,
        Comparison::LtU => a.cast_unsigned() < b.cast_unsigned(),
        Comparison::LeU => a.cast_unsigned() <= b.cast_unsigned(),
    }
}

//! Time and work by kernel.

use std::time::Duration;

use indexmap::IndexMap;

use tirlab_codegen::lir::{BinaryOp, Function, Inst, InstKind, Op, Program, Reg};
use tirlab_ir::{Map, Name};

/// What all calls of one kernel take in one run of the program.
#[derive(Clone, Debug)]
pub(crate) struct KernelProfile {
    pub(crate) name: Name,
    pub(crate) calls: usize,
    pub(crate) time: Duration,
    /// Floating-point operations in the generated code, if its loops have literal lengths.
    /// Of the two arms of a branch, the larger counts.
    pub(crate) flops: Option<u64>,
    /// The size of its arguments, if their shapes are literal.
    pub(crate) bytes: Option<u64>,
}

/// Sums the `timings` of each kernel, in the order of their first calls.
pub(super) fn by_kernel(program: &Program, timings: &[(usize, Duration)]) -> Vec<KernelProfile> {
    let mut totals: IndexMap<usize, (usize, Duration)> = IndexMap::new();
    for (kernel, time) in timings {
        let total = totals.entry(*kernel).or_default();
        *total = (total.0 + 1, total.1 + *time);
    }
    let profile = |(kernel, (calls, time)): (usize, (usize, Duration))| {
        let function = &program.functions[kernel];
        let all = |each: Option<u64>| each?.checked_mul(calls as u64);
        let flops = all(count_flops(
            program,
            function,
            &function.body,
            &mut Map::default(),
        ));
        KernelProfile {
            name: function.name.clone(),
            calls,
            time,
            flops,
            bytes: all(function.buffer_bytes),
        }
    };
    totals.into_iter().map(profile).collect()
}

/// `constants` holds the registers that are known so far.
fn count_flops(
    program: &Program,
    function: &Function,
    body: &[Inst],
    constants: &mut Map<Reg, u64>,
) -> Option<u64> {
    let mut sum = 0u64;
    for inst in body {
        let flops = match &inst.kind {
            InstKind::Set(reg, op) => {
                if let Op::Const(bits) = op {
                    constants.insert(*reg, *bits);
                }
                let each = match op {
                    Op::MulAdd(..) => 2,
                    Op::Binary(
                        BinaryOp::Add
                        | BinaryOp::Sub
                        | BinaryOp::Mul
                        | BinaryOp::Div
                        | BinaryOp::Min
                        | BinaryOp::Max,
                        ..,
                    ) => 1,
                    _ => 0,
                };
                each * u64::from(function.ty(*reg).lanes) * u64::from(function.ty(*reg).is_float())
            }
            InstKind::If {
                then, otherwise, ..
            } => count_flops(program, function, then, constants)?
                .max(count_flops(program, function, otherwise, constants)?),
            InstKind::For {
                start, end, body, ..
            } => match count_flops(program, function, body, constants)? {
                0 => 0,
                each => {
                    each.checked_mul(constants.get(end)?.checked_sub(*constants.get(start)?)?)?
                }
            },
            InstKind::Parallel { task, count, .. } => {
                let task = &program.functions[task.index()];
                count_flops(
                    program,
                    task,
                    &task.body,
                    &mut [(Reg(1), 0), (Reg(2), *constants.get(count)?)]
                        .into_iter()
                        .collect(),
                )?
            }
            InstKind::Loop(_) | InstKind::Call(..) => return None,
            _ => 0,
        };
        sum = sum.checked_add(flops)?;
    }
    Some(sum)
}

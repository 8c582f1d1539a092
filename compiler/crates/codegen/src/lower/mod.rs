//! Lowers graph functions and TIR to the low-level IR.
//!
//! Each function is lowered on its own, on any thread, and then they are linked and verified.
//!
//! | Part | Job |
//! |---|---|
//! | `host` | A graph function becomes one that computes shapes, allocates and calls kernels |
//! | `tir` | Statements, expressions and buffers |
//! | `bounds` | Proves every access in bounds or checks it while running, whatever passes ran before |
//! | `builder`, `value`, `numbers`, `math`, `access` | Emit instructions, and know nothing of the above |

mod access;
mod bounds;
mod builder;
mod cleanup;
mod effects;
mod host;
mod interleave;
mod math;
mod numbers;
mod part;
mod tir;
mod value;

pub use effects::written_params;

use indexmap::IndexSet;

use self::builder::Builder;
use self::host::{HostLowerer, Layout};
use self::tir::TirLowerer;
use super::lir::{FuncId, Function, InstKind, Op, Program, Signature, TrapSite, walk_mut};
use tirlab_ir::graph::Constant;
use tirlab_ir::{Func, Machine, Map, Module, Name, Set};
use tirlab_source::{Diagnostic, Host, Result, Span, parallel_map};

/// How many versions of graph functions, for arguments of different ranks and types, a program may have
/// on top of one each.
const EXTRA_INSTANCES: usize = 1_000;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub machine: Machine,
    /// The C functions that `T.call_extern` may call.
    pub externs: &'a [Name],
    pub zeroing: &'a Zeroing,
}

/// The memory that is filled with zeros before it is used, since it may be read before it is written.
#[derive(Debug, Default)]
pub struct Zeroing {
    /// The kernels whose own buffers are.
    pub temporaries: Set<Name>,
    /// For each kernel, the positions of the parameters for which a new tensor is.
    pub outputs: Map<Name, Vec<usize>>,
}

/// What all functions of one program are lowered with.
pub(crate) struct ProgramContext<'a> {
    module: &'a Module,
    options: Options<'a>,
    /// The 32-bit lanes of a vector register.
    register_lanes: u8,
    /// For each TIR function, whether it may write through each parameter.
    writes: Map<Name, Vec<bool>>,
    /// Whether some kernel writes to a tensor that was not made for it. Inputs and constants are then copied first.
    writes_arguments: bool,
}

/// A function of the module. A graph function is lowered once for each layout of its arguments.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Instance {
    name: Name,
    arguments: Vec<Layout>,
}

/// One lowered function and its tasks. Callees, tasks, traps and constants are numbered within the unit.
#[derive(Default)]
pub(crate) struct Unit {
    /// The tasks, and last the function itself.
    functions: Vec<Function>,
    callees: IndexSet<Instance>,
    traps: Vec<TrapSite>,
    constants: IndexSet<Constant>,
}

/// Lowers `entry` and everything that it calls.
pub fn lower(module: &Module, entry: &str, options: Options, host: &dyn Host) -> Result<Program> {
    let register_lanes = options.machine.vector_lanes.bits32;
    if ![4, 8, 16].contains(&register_lanes) {
        return Err(Diagnostic::unsupported(
            Span::NONE,
            format!("a machine with vectors of {register_lanes} lanes"),
        ));
    }
    let writes = module
        .prim_funcs()
        .map(|(name, kernel)| (name.clone(), written_params(kernel)))
        .collect();
    let context = ProgramContext {
        module,
        options,
        register_lanes,
        writes_arguments: effects::writes_arguments(module, &writes),
        writes,
    };

    let (name, function) = module.entry(Some(entry))?;
    let builder = Builder::new(context.options.machine, function.span());
    let (unit, signature) = HostLowerer::new(&builder, &context, name).entry(function)?;
    let (mut units, mut instances, mut scanned) = (vec![unit], IndexSet::new(), 0);
    while scanned < units.len() {
        instances.extend(
            units[scanned..]
                .iter()
                .flat_map(|unit| unit.callees.iter().cloned()),
        );
        scanned = units.len();
        if instances.len() > module.functions().len() + EXTRA_INSTANCES {
            let message = format!(
                "functions are called with more than {EXTRA_INSTANCES} different ranks and types"
            );
            return Err(Diagnostic::limit(function.span(), message));
        }
        let pending: Vec<&Instance> = instances.iter().skip(units.len() - 1).collect();
        for unit in parallel_map(host, &pending, |instance| {
            lower_instance(&context, instance)
        }) {
            units.push(unit?);
        }
    }
    let program = link(signature, units, &instances)?;
    program.verify(register_lanes)?;
    Ok(program)
}

fn lower_instance(context: &ProgramContext<'_>, instance: &Instance) -> Result<Unit> {
    let name = &instance.name;
    let function = context.module.get(name);
    let function = function
        .ok_or_else(|| Diagnostic::invalid(Span::NONE, format!("there is no function `{name}`")))?;
    let builder = Builder::new(context.options.machine, function.span());
    match function {
        Func::Prim(kernel) => TirLowerer::new(&builder, context, name).kernel(kernel),
        Func::Graph(graph) => {
            HostLowerer::new(&builder, context, name).graph_function(graph, &instance.arguments)
        }
    }
}

/// The first unit is the entry, and the others are `instances` in order.
fn link(signature: Signature, units: Vec<Unit>, instances: &IndexSet<Instance>) -> Result<Program> {
    let mut count = 0;
    let mut last_of = |unit: &Unit| {
        count += unit.functions.len() as u32;
        FuncId(count - 1)
    };
    let mains: Vec<FuncId> = units.iter().map(&mut last_of).collect();
    let find = |callee: &Instance| match instances.get_index_of(callee) {
        Some(index) => Ok(mains[index + 1]),
        None => Err(Diagnostic::bug(
            Span::NONE,
            format!("`{}` is called, but was not lowered", callee.name),
        )),
    };
    let (mut functions, mut traps, mut constants) = (Vec::new(), Vec::new(), IndexSet::new());
    for mut unit in units {
        let (first_function, first_trap) = (functions.len() as u32, traps.len() as u32);
        let callees: Vec<FuncId> = unit.callees.iter().map(find).collect::<Result<_>>()?;
        let numbers: Vec<u32> = unit
            .constants
            .into_iter()
            .map(|constant| constants.insert_full(constant).0 as u32)
            .collect();
        for function in &mut unit.functions {
            walk_mut(&mut function.body, &mut |inst| match &mut inst.kind {
                InstKind::Call(callee, _) => *callee = callees[callee.index()],
                InstKind::Parallel { task, .. } => task.0 += first_function,
                InstKind::Trap { site, .. } => *site += first_trap,
                InstKind::Set(_, Op::Constant(number)) => *number = numbers[*number as usize],
                _ => {}
            });
        }
        functions.extend(unit.functions);
        traps.extend(unit.traps);
    }
    let values = constants.iter().map(|constant| constant.value().cloned());
    let constants = values
        .collect::<Option<_>>()
        .ok_or_else(|| Diagnostic::bug(Span::NONE, "a constant with no value was lowered"))?;
    Ok(Program {
        functions,
        entry: mains[0],
        signature,
        constants,
        traps,
    })
}

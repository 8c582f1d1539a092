//! Lowers graph functions and TIR to the low-level IR.
//!
//! A graph function becomes a host function that computes shapes, allocates and calls kernels. Each function is
//! lowered on its own, on any thread, and then they are linked. Every access is proved in bounds here or
//! checked while running, whatever passes ran before.

mod builder;
mod checks;
mod cleanup;
mod datum;
mod effects;
mod entry;
mod expr;
mod facts;
mod graph;
mod index;
mod interleave;
mod kernel;
mod lowerer;
mod math;
mod memory;
mod numbers;
mod operators;
mod part;
mod poly;
mod prefetch;
mod registers;
mod stmt;
mod value;

use indexmap::IndexSet;

use self::builder::Builder;
use self::lowerer::{Instance, Lowerer, Target};
use super::lir::{FuncId, Function, InstKind, Op, Program, TrapSite, walk_mut};
use tirlab_ir::Machine;
use tirlab_ir::graph::Constant;
use tirlab_ir::{Func, Module, Name};
use tirlab_source::{Diagnostic, Host, Result, Span, parallel_map};

/// How many versions of graph functions, for arguments of different ranks and types, a program may have
/// on top of one each.
const EXTRA_INSTANCES: usize = 1_000;

/// One lowered function and its tasks. Callees, tasks, traps and constants are numbered within the unit.
#[derive(Default)]
struct Unit {
    /// The tasks, and last the function itself.
    functions: Vec<Function>,
    callees: Vec<Instance>,
    traps: Vec<TrapSite>,
    constants: IndexSet<Constant>,
}

/// Lowers `entry` and everything that it calls. `T.call_extern` may call the C functions `externs`.
pub fn lower_with_externs(
    module: &Module,
    entry: &str,
    machine: Machine,
    externs: &[Name],
    host: &dyn Host,
) -> Result<Program> {
    let writes = module
        .prim_funcs()
        .map(|(name, kernel)| (name.clone(), effects::written_params(kernel)))
        .collect();
    let writes_arguments = effects::writes_arguments(module, &writes);
    let register_lanes = machine.lanes() as u8;
    let target = Target {
        module,
        register_lanes,
        prefetches: machine.prefetches,
        externs,
        writes,
        writes_arguments,
    };

    let (name, function) = module.entry(Some(entry))?;
    let builder = Builder::new(function.span());
    let (unit, signature) = Lowerer::new(&builder, &target, name).entry(function)?;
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
        for unit in parallel_map(host, &pending, |instance| lower_instance(&target, instance)) {
            units.push(unit?);
        }
    }

    let mut program = Program {
        functions: Vec::new(),
        entry: FuncId(0),
        signature,
        constants: Vec::new(),
        traps: Vec::new(),
    };
    link(&mut program, units, &instances);
    Ok(program)
}

fn lower_instance(target: &Target<'_>, instance: &Instance) -> Result<Unit> {
    let name = &instance.name;
    let function = target.module.get(name);
    let function = function
        .ok_or_else(|| Diagnostic::invalid(Span::NONE, format!("there is no function `{name}`")))?;
    let builder = Builder::new(function.span());
    let lowerer = Lowerer::new(&builder, target, name);
    match function {
        Func::Prim(kernel) => lowerer.kernel(kernel),
        Func::Graph(graph) => lowerer.graph_function(graph, &instance.arguments),
    }
}

/// The first unit is the entry, and the others are `instances` in order.
fn link(program: &mut Program, units: Vec<Unit>, instances: &IndexSet<Instance>) {
    let mut count = 0;
    let mut last_of = |unit: &Unit| {
        count += unit.functions.len() as u32;
        FuncId(count - 1)
    };
    let mains: Vec<FuncId> = units.iter().map(&mut last_of).collect();
    let mut constants = IndexSet::new();
    program.entry = mains[0];
    for mut unit in units {
        let (first_function, first_trap) =
            (program.functions.len() as u32, program.traps.len() as u32);
        let callees: Vec<FuncId> = unit
            .callees
            .iter()
            .filter_map(|callee| Some(mains[instances.get_index_of(callee)? + 1]))
            .collect();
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
        program.functions.extend(unit.functions);
        program.traps.extend(unit.traps);
    }
    program.constants = constants
        .iter()
        .filter_map(Constant::value)
        .cloned()
        .collect();
}

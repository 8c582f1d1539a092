//! Looks for races in a program that generated code will run, in a bounded time.
//!
//! A small launch is run whole. Of a large one, some blocks are: the first, its neighbours, the last, and as many more
//! as there is time for. What it writes is then *stale*, and is filled with arbitrary values. Later launches are still
//! checked on those, unless their addresses or branches depend on them.

use std::cell::{Cell, RefCell};

use tirlab_ir::tir::{Expr, ExprKind, Intrinsic, PrimFunc, Stmt, StmtKind};
use tirlab_ir::{Map, Module, Name, Set, Tensor, join};
use tirlab_source::{Cancellation, Diagnostic, DiagnosticKind, Result, Span};
use tirlab_threads::{Varying, walk_host};

use super::{Device, Shape};
use crate::graph::Datum;
use crate::memory::Heap;
use crate::{Limits, Run};

/// The work after which a launch is left, once its first block, that one's neighbours and its last have run.
/// Work counts expression nodes, for each thread.
const LAUNCH_WORK: u64 = 50_000_000;

/// The work after which a launch is left even in the middle of a block.
const MOST_LAUNCH_WORK: u64 = 10 * LAUNCH_WORK;

/// The work in all, after which a launch gets no more than those few blocks, and those only the first time.
const PROGRAM_WORK: u64 = 10 * LAUNCH_WORK;

/// The statements that a kernel without threads may take. The results of a longer one are stale.
const HOST_STEPS: u64 = 1_000_000;

/// One thread's part in an access.
#[derive(Clone, Debug)]
pub struct Touch {
    /// Its number in the block.
    pub thread: i64,
    /// The element.
    pub indices: Vec<i64>,
    /// The bytes from the start of the memory.
    pub offset: i64,
}

/// One load or store of shared or global memory, the first time that the most threads of a launch's first block ran it.
#[derive(Clone, Debug)]
pub struct AccessSample {
    /// Where it stands.
    pub span: Span,
    /// The buffer's name.
    pub buffer: Name,
    /// Whether the memory is shared, and not global.
    pub is_shared: bool,
    /// Whether it writes.
    pub is_store: bool,
    /// The bytes that each thread accesses.
    pub bytes: usize,
    /// The extents of the block.
    pub block: Shape,
    /// In the order of the threads.
    pub touches: Vec<Touch>,
}

/// One side of a race.
#[derive(Clone, Copy, Debug)]
pub struct RacingAccess {
    /// Where it stands.
    pub span: Span,
    /// The thread's number in its block.
    pub thread: i64,
    /// The block's number in the grid.
    pub block: i64,
    /// Whether it writes.
    pub is_store: bool,
}

/// Two accesses to one element that nothing puts in order.
#[derive(Clone, Debug)]
pub struct Race {
    /// The buffer's name.
    pub buffer: Name,
    /// The element.
    pub indices: Vec<i64>,
    /// The extents of the grid.
    pub grid: Shape,
    /// The extents of a block.
    pub block: Shape,
    /// In the order that they were seen.
    pub accesses: [RacingAccess; 2],
}

/// What [`inspect_threads`] found.
#[derive(Clone, Debug, Default)]
pub struct ThreadReport {
    /// The first fault of a launch: a race, a barrier that only some threads reach, any other trap, or a construct that
    /// cannot be run.
    pub fault: Option<Diagnostic>,
    /// That fault, if it is a race.
    pub race: Option<Race>,
    /// One for each launch that was not checked whole.
    pub warnings: Vec<Diagnostic>,
    /// Empty unless they were asked for.
    pub samples: Vec<AccessSample>,
}

/// The state of one inspection.
#[derive(Default)]
pub(crate) struct Inspection {
    pub(super) takes_samples: bool,
    pub(super) report: RefCell<ThreadReport>,
    sample_numbers: RefCell<Map<(Span, bool, Name), usize>>,
    work: Cell<u64>,
    visited: RefCell<Set<Span>>,
    has_stale_memory: Cell<bool>,
    /// Whether the host's own code has loads, whose values may reach a launch.
    host_reads_memory: Cell<bool>,
}

/// Runs `entry` as far as is needed to look for races in its launches. `takes_samples` also records their accesses.
pub fn inspect_threads(
    module: &Module,
    entry: &str,
    inputs: &[Tensor],
    limits: &Limits,
    takes_samples: bool,
    cancellation: &Cancellation,
) -> Result<ThreadReport> {
    let module = &tirlab_ops::legalize(module)?;
    let mut run = Run::new(
        module,
        limits,
        Heap::new(limits.memory_bytes, false).zeroed(),
    );
    run.cancellation = Some(cancellation);
    run.inspection = Some(Inspection {
        takes_samples,
        ..Inspection::default()
    });
    let outcome = run.call_entry(entry, inputs);
    let mut report = run
        .inspection
        .take()
        .unwrap_or_default()
        .report
        .into_inner();
    match outcome {
        Err(error) if error.kind() == DiagnosticKind::Cancelled => return Err(error),
        Err(error) if report.fault.is_none() => {
            let message =
                format!("the launches after this point were not checked for races: {error}");
            report
                .warnings
                .push(Diagnostic::warning(error.span(), message));
        }
        _ => {}
    }
    Ok(report)
}

impl Inspection {
    /// Keeps a sample of an access by `threads` threads, unless there is one of as many.
    pub(super) fn offer(
        &self,
        key: (Span, bool, &Name),
        threads: usize,
        sample: impl FnOnce() -> AccessSample,
    ) {
        let samples = &mut self.report.borrow_mut().samples;
        let mut numbers = self.sample_numbers.borrow_mut();
        let number = *numbers
            .entry((key.0, key.1, key.2.clone()))
            .or_insert(samples.len());
        match samples.get_mut(number) {
            Some(known) if known.touches.len() >= threads => {}
            Some(known) => *known = sample(),
            None => samples.push(sample()),
        }
    }

    fn warn(&self, span: Span, message: String) {
        let warnings = &mut self.report.borrow_mut().warnings;
        if warnings.iter().all(|known| known.span() != span) {
            warnings.push(
                Diagnostic::warning(span, message).with_help("the interpreter checks every block"),
            );
        }
    }
}

impl Run<'_> {
    pub(super) fn note_fault(&self, error: &Diagnostic) {
        if let Some(inspection) = &self.inspection {
            inspection
                .report
                .borrow_mut()
                .fault
                .get_or_insert_with(|| error.clone());
        }
    }

    /// Makes a `call` of `function`. An inspection passes over a kernel without threads that it cannot afford or trust.
    pub(crate) fn call_within_budget<T: Default>(
        &self,
        function: &PrimFunc,
        args: &[Datum],
        call: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(inspection) = &self.inspection else {
            return call();
        };
        let arrays = || {
            let params = function.params.iter().zip(args);
            params.filter_map(|(param, arg)| match arg {
                Datum::Array(array) => Some((param.as_buffer()?, array)),
                _ => None,
            })
        };
        if function.body.has_threads()
            || function.calls_functions()
            || arrays().count() < function.buffers().count()
            || !function.returns.is_void()
        {
            let reads = &inspection.host_reads_memory;
            let outer = reads.replace(reads.get() || has_host_loads(&function.body));
            let outcome = call();
            reads.set(outer);
            return outcome;
        }
        if arrays().all(|(_, array)| !array.data.is_stale()) {
            let steps = self.steps_left.replace(HOST_STEPS);
            let outcome = call();
            let ran_out = self.steps_left.replace(steps) == 0;
            if outcome.is_ok() || !ran_out {
                return outcome;
            }
        }
        for (buffer, array) in arrays() {
            let stores = &mut |stmt: &Stmt| match stmt.kind() {
                StmtKind::Store { buffer: stored, .. } => stored.data == buffer.data,
                StmtKind::Block(block) => block
                    .matches
                    .iter()
                    .any(|it| it.source.buffer.data == buffer.data),
                _ => false,
            };
            if function.body.any(stores) {
                array.data.make_stale(buffer.dtype.element());
            }
        }
        inspection.has_stale_memory.set(true);
        Ok(T::default())
    }
}

fn has_host_loads(body: &Stmt) -> bool {
    let mut found = false;
    walk_host(body, &mut |stmt| {
        stmt.for_each_expr(|expr| found |= expr.any(&mut |part| part.as_load().is_some()))
    });
    found
}

impl Device<'_> {
    /// Runs as many blocks as the inspection can afford.
    pub(super) fn inspect(&mut self, inspection: &Inspection) -> Result<()> {
        let span = self.launch.span;
        let is_new = inspection.visited.borrow_mut().insert(span);
        let has_time = inspection.work.get() < PROGRAM_WORK;
        let shortfall = if self.is_steered_by_stale_memory(inspection) {
            let reason =
                "its addresses or branches depend on results that were too long to compute twice";
            Some(format!("this launch was not checked for races: {reason}"))
        } else if has_time || is_new {
            self.run_some_blocks(if has_time { LAUNCH_WORK } else { 0 })?
        } else {
            Some("only the first runs of this launch were checked for races".to_owned())
        };
        inspection.work.set(inspection.work.get() + self.work);
        let global = &self.memories.global;
        if shortfall.is_some() || global.iter().any(|memory| memory.start.is_stale()) {
            for memory in global {
                memory
                    .written_type()
                    .into_iter()
                    .for_each(|dtype| memory.start.make_stale(dtype));
            }
            inspection.has_stale_memory.set(true);
        }
        shortfall
            .into_iter()
            .for_each(|message| inspection.warn(span, message));
        Ok(())
    }

    /// Says which blocks ran, unless all did.
    fn run_some_blocks(&mut self, allowance: u64) -> Result<Option<String>> {
        let (grid, [x, y, _]) = (self.grid, self.grid.0);
        let mut chosen = vec![0, 1, x, x.saturating_mul(y), grid.count() - 1];
        chosen.retain(|number| *number < grid.count());
        chosen.sort_unstable();
        chosen.dedup();
        self.work_limit = MOST_LAUNCH_WORK;
        let others = (0..grid.count()).filter(|number| !chosen.contains(number));
        let mut done = Vec::new();
        for number in chosen.iter().copied().chain(others) {
            if done.len() >= chosen.len() && self.work > allowance {
                return Ok(Some(describe(grid, done)));
            }
            self.run_block(number)?;
            if self.is_exhausted() {
                return Ok(Some(match done.len() {
                    0 => "only the start of this launch's first block was checked for races"
                        .to_owned(),
                    _ => describe(grid, done),
                }));
            }
            done.push(number);
        }
        Ok(None)
    }

    fn is_steered_by_stale_memory(&self, inspection: &Inspection) -> bool {
        if !inspection.has_stale_memory.get() {
            return false;
        }
        let stale = self
            .memories
            .global
            .iter()
            .filter(|memory| memory.start.is_stale());
        let body = &self.launch.body;
        let varying =
            Varying::through_memory(body, stale.flat_map(|memory| memory.pointers.clone()));
        // Unlike `Varying::reaches`, this looks inside promises and passes over what only depends on the thread.
        let is_stale = |expr: &Expr| {
            expr.any(&mut |part| {
                let pointer = part.as_load().map(|(buffer, _)| &buffer.data);
                part.as_var()
                    .or(pointer)
                    .is_some_and(|var| varying.has(var))
            })
        };
        let steers = &mut |stmt: &Stmt| match stmt.kind() {
            StmtKind::Store {
                indices, predicate, ..
            } => indices.iter().chain(predicate).any(is_stale),
            StmtKind::Bind { .. } | StmtKind::Evaluate(_) => false,
            _ => {
                let mut found = false;
                stmt.for_each_expr(|expr| found |= is_stale(expr));
                found
            }
        };
        let reads_elsewhere = |arms: &[Expr]| {
            arms.iter()
                .any(|arm| arm.any(&mut |it| it.as_load().is_some()) && !is_stale(arm))
        };
        let picks = &mut |expr: &Expr| match (expr.kind(), expr.as_intrinsic()) {
            (ExprKind::Load { indices, .. }, _) => indices.iter().any(is_stale),
            (_, Some((Intrinsic::IfThenElse, [condition, arms @ ..]))) => {
                is_stale(condition) && reads_elsewhere(arms)
            }
            _ => false,
        };
        inspection.host_reads_memory.get() || body.any(steers) || body.any_expr(picks)
    }
}

/// Lists the blocks that were checked, with runs of consecutive ones as ranges.
fn describe(grid: Shape, mut done: Vec<i64>) -> String {
    done.sort_unstable();
    let runs = done.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{} to {}", grid.name(*first), grid.name(*last)),
        _ => grid.name(run[0]),
    });
    format!(
        "{} of this launch's {} blocks were checked for races: {}",
        done.len(),
        grid.count(),
        join(runs)
    )
}

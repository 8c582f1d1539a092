//! Runs launches of GPU threads, and finds their races.
//!
//! Blocks run one after another. The threads of a block run in lockstep: each statement is carried out for all the
//! threads that reach it, before the next. That is one order that a GPU could choose, and [`shadow`] notices every
//! access that another order could change.

mod access;
mod column;
mod expr;
mod inspect;
mod record;
mod scratch;
mod shadow;
mod shape;
mod stmt;
mod undefined;

use std::rc::Rc;

use tirlab_ir::tir::{Buffer, PrimFunc, Reducer, Stmt, ThreadAxis, Var};
use tirlab_ir::{Map, Scalar};
use tirlab_source::{Diagnostic, Result, Setting, Span};
use tirlab_threads::{GpuLimits, Launch};

use self::access::{Memories, View};
use self::column::Column;
pub(crate) use self::inspect::Inspection;
pub use self::inspect::{AccessSample, Race, RacingAccess, ThreadReport, Touch, inspect_threads};
pub(crate) use self::record::Recorder;
pub use self::record::{RecordedLaunch, RecordedResult, Recording, record_launches};
use self::shadow::Clock;
pub use self::shape::Shape;
use self::stmt::Jumps;
use self::undefined::Undefined;
use crate::Run;
use crate::frame::Frame;

/// A thread's number in its block.
type ThreadId = u16;

impl Run<'_> {
    /// The body of `function` with its launches spelt out, if it has any. Functions outlive the run, so their addresses
    /// tell them apart.
    pub(crate) fn elaborated(&self, function: &PrimFunc) -> Result<Option<Stmt>> {
        let key = std::ptr::from_ref(function);
        if let Some(known) = self.elaborations.borrow().get(&key) {
            return Ok(known.clone());
        }
        let body = (function.body.has_threads())
            .then(|| tirlab_threads::elaborate(self.module, function))
            .transpose()
            .inspect_err(|error| self.note_fault(error))?;
        self.elaborations.borrow_mut().insert(key, body.clone());
        Ok(body)
    }
}

impl Frame<'_> {
    /// Runs the launch whose outermost loop is `stmt`.
    pub(crate) fn launch(&mut self, stmt: &Stmt) -> Result<()> {
        let launch = Launch::of(stmt)?;
        let (mut grid, mut block) = (Shape::ONE, Shape::ONE);
        for axis in &launch.axes {
            let extent = self.int(&axis.extent)?.max(0);
            match axis.axis {
                ThreadAxis::Block(dimension) => grid.0[dimension as usize] = extent,
                ThreadAxis::Thread(dimension) => block.0[dimension as usize] = extent,
                _ => {}
            }
        }
        if grid.count() == 0 || block.count() == 0 {
            return Ok(());
        }
        if let Some(recorder) = self.run.recorder {
            return recorder.note_launch(grid);
        }
        let outcome = Device::new(self, &launch, grid, block).and_then(|mut device| {
            match &self.run.inspection {
                Some(inspection) => device.inspect(inspection),
                None => (0..grid.count()).try_for_each(|number| device.run_block(number)),
            }
        });
        outcome
            .map_err(|error| error.or_at(stmt.span()))
            .inspect_err(|error| self.run.note_fault(error))
    }
}

/// One launch as it runs.
struct Device<'a> {
    host: &'a Frame<'a>,
    launch: &'a Launch,
    grid: Shape,
    block: Shape,
    /// Every thread of a block, in order.
    everyone: Rc<[ThreadId]>,
    /// For each lane of each variable, the value in each thread of the block.
    vars: Map<Var, Vec<Column>>,
    views: Map<Buffer, Rc<View>>,
    memories: Memories,
    clock: Clock,
    jumps: Jumps,
    undefined: Undefined,
    /// That of the innermost `reduce_scope`.
    reducer: Option<&'a Reducer>,
    /// The statement that is running.
    span: Span,
    /// The expression nodes that have been computed, counted for each thread.
    work: u64,
    /// The work after which statements are passed over.
    work_limit: u64,
}

impl<'a> Device<'a> {
    fn new(
        host: &'a Frame<'a>,
        launch: &'a Launch,
        grid: Shape,
        block: Shape,
    ) -> Result<Device<'a>> {
        GpuLimits::CUDA.check_thread_count(launch, block.count())?;
        let everyone: Rc<[ThreadId]> = (0..block.count() as ThreadId).collect();
        let mut vars = Map::default();
        for axis in &launch.axes {
            if let ThreadAxis::Thread(dimension) = axis.axis {
                let index = |thread: &ThreadId| {
                    Scalar::Int(block.point((*thread).into())[dimension as usize])
                };
                vars.insert(
                    axis.var.clone(),
                    vec![Column::of(everyone.iter().map(index).collect())],
                );
            }
        }
        Ok(Device {
            memories: Memories::of(host, &launch.body),
            clock: Clock::new(everyone.len()),
            jumps: Jumps::new(everyone.len()),
            undefined: Undefined::default(),
            views: Map::default(),
            reducer: None,
            span: launch.span,
            work: 0,
            work_limit: u64::MAX,
            host,
            launch,
            grid,
            block,
            everyone,
            vars,
        })
    }

    fn run_block(&mut self, number: i64) -> Result<()> {
        let launch = self.launch;
        for axis in &launch.axes {
            if let ThreadAxis::Block(dimension) = axis.axis {
                let index = Scalar::Int(self.grid.point(number)[dimension as usize]);
                self.vars
                    .insert(axis.var.clone(), vec![Column::Same(index)]);
            }
        }
        self.clock.start_block(number)?;
        self.memories.start_block();
        self.stmt(&launch.body, &self.everyone.clone())?;
        self.check_memory()
    }

    /// Fails if what is kept to find races has outgrown the limit on memory.
    fn check_memory(&self) -> Result<()> {
        let limit = self.host.run.heap.limit;
        if self.memories.overhead() <= limit {
            return Ok(());
        }
        let message =
            format!("watching this launch for races passes the memory limit of {limit} bytes");
        Err(Diagnostic::limit(self.launch.span, message).with_setting(Setting::MaxMemory))
    }

    /// Names a thread of the running block.
    fn who(&self, thread: ThreadId) -> String {
        self.who_in(thread, self.clock.block())
    }

    fn who_in(&self, thread: ThreadId, block: i64) -> String {
        let thread = self.block.name(thread.into());
        if self.grid.count() == 1 {
            return format!("thread {thread}");
        }
        format!("thread {thread} of block {}", self.grid.name(block))
    }

    /// A trap that one thread runs into.
    fn trap(&self, thread: ThreadId, message: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::trap(Span::NONE, format!("{message}, in {}", self.who(thread)))
    }
}

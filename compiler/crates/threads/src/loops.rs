//! Runs the threads of a block as loops between barriers.
//!
//! The code between two barriers becomes a loop over the threads. A branch or a loop that holds a barrier stays outside
//! such loops. If threads may part ways in it, a mask says which of them take part. A local buffer that lives across a
//! barrier gets a copy for each thread.

use tirlab_ir::tir::{
    Buffer, BufferDecl, Expr, GpuOp, Loop, LoopKind, MemoryLevel, MemoryScope, Stmt, StmtKind, Var,
};
use tirlab_ir::{DType, Set};
use tirlab_source::{Result, Span, unsupported};

use crate::definitions::{Definitions, renewed, repeatable};
use crate::launch::{Axis, Launch};
use crate::replicate::{Copies, replicate};
use crate::rewrite::{first, has_barrier, is_loop_with_jumps, jumps_out, map_children, register};

impl Launch {
    /// Plain loops that compute what the launch does. It must have nothing of a GPU's left but barriers and atomics.
    pub(crate) fn into_loops(self) -> Result<Stmt> {
        let is_atomic =
            &mut |expr: &Expr| matches!(expr.as_gpu_op(), Some(GpuOp::AtomicAdd { .. }));
        let has_atomics = self.body.any_expr(is_atomic);
        let launch = self.without_atomics()?;
        let mut preparer = Preparer {
            varying: launch.threads().map(|axis| axis.var.clone()).collect(),
            kept: Vec::new(),
        };
        let body = preparer.scope(&without_hints(&launch.body), false)?;
        let copies = Copies {
            count: launch.thread_count(),
            index: launch.thread_number(),
            scope: None,
        };
        let body = replicate(&body, &preparer.kept, &copies)?;
        let mut cutter = Cutter {
            launch: &launch,
            definitions: Definitions::new(launch.threads().map(|axis| axis.var.clone()).collect()),
            masks: Vec::new(),
            innermost_loop: None,
        };
        let mut nest = cutter.scope(&body)?;
        // The longest axis of the grid goes outermost, where the CPU's threads can share it.
        let mut blocks: Vec<&Axis> = launch.blocks().collect();
        blocks.sort_by_key(|axis| axis.extent.as_int().unwrap_or(i64::MAX));
        for (position, axis) in blocks.iter().enumerate() {
            let is_parallel = position + 1 == blocks.len() && !has_atomics && !axis.is_unit();
            nest = axis.around(
                if is_parallel {
                    LoopKind::Parallel
                } else {
                    LoopKind::Serial
                },
                nest,
            );
        }
        Ok(nest)
    }
}

/// What suits a GPU, such as unrolling hundreds of statements, would only make the CPU's code slow to compile.
fn without_hints(body: &Stmt) -> Stmt {
    body.rewrite(|stmt| match stmt.kind() {
        StmtKind::Attr { body, .. } => Some(body.clone()),
        StmtKind::For(found) => Some(stmt.with_kind(StmtKind::For(Loop {
            min: found.min.clone(),
            ..Loop::new(found.var.clone(), found.extent.clone(), found.body.clone())
        }))),
        _ => None,
    })
}

/// Whether `stmt` must stand outside the loops over threads. `in_cut_loop` says that the innermost loop around it does.
fn is_cut(stmt: &Stmt, in_cut_loop: bool) -> bool {
    has_barrier(stmt, |_| true) || in_cut_loop && jumps_out(stmt)
}

/// Puts in local buffers what each thread must keep across a barrier.
struct Preparer {
    /// The variables that may differ among threads.
    varying: Set<Var>,
    /// The local buffers that live across a barrier.
    kept: Vec<Buffer>,
}

impl Preparer {
    fn varies(&self, expr: &Expr) -> bool {
        !expr.is_pure() || expr.vars().iter().any(|var| self.varying.contains(var))
    }

    fn scope(&mut self, body: &Stmt, in_cut_loop: bool) -> Result<Stmt> {
        if body.any(&mut |stmt| matches!(stmt.kind(), StmtKind::Return(_))) {
            unsupported!(body.span(), "returning from inside a launch");
        }
        if !is_cut(body, in_cut_loop) {
            return Ok(body.clone());
        }
        let (body, mut items) = (
            Stmt::seq(body.as_slice().iter().map(repeatable)),
            Vec::new(),
        );
        for item in body.as_slice() {
            match item.kind() {
                StmtKind::Bind { var, value } if self.varies(value) => {
                    _ = self.varying.insert(var.clone())
                }
                StmtKind::Allocate { buffer, .. }
                    if buffer.scope.level() == Some(MemoryLevel::Thread) =>
                {
                    self.kept.push(buffer.clone())
                }
                _ => {}
            }
            items.push(match item.kind() {
                _ if !is_cut(item, in_cut_loop) => item.clone(),
                StmtKind::For(found)
                    if self.varies(&found.min)
                        || self.varies(&found.extent)
                        || is_loop_with_jumps(item) =>
                {
                    self.scope(&as_while(found, item.span()), in_cut_loop)?
                }
                StmtKind::For(_) | StmtKind::While { .. } => {
                    map_children(item, |body| self.scope(body, true))?
                }
                _ => map_children(item, |branch| self.scope(branch, in_cut_loop))?,
            });
        }
        Ok(Stmt::seq(items))
    }
}

/// The loop with a counter that each thread keeps for itself.
fn as_while(found: &Loop, span: Span) -> Stmt {
    let dtype = found.var.dtype();
    let (next, end) = (register("next", dtype), register("end", dtype));
    let iteration = Stmt::seq([
        Stmt::bind(found.var.clone(), next.at(first()), span),
        Stmt::store(&next, first(), next.at(first()) + 1, span),
        found.body.clone(),
    ]);
    let repeat = StmtKind::While {
        condition: next.at(first()).lt(end.at(first())),
        body: iteration,
    };
    Stmt::seq([
        Stmt::allocate(next.clone(), span),
        Stmt::allocate(end.clone(), span),
        Stmt::store(&next, first(), found.min.clone(), span),
        Stmt::store(&end, first(), next.at(first()) + &found.extent, span),
        Stmt::new(repeat, span),
    ])
}

struct Cutter<'a> {
    launch: &'a Launch,
    definitions: Definitions,
    /// One flag for each thread, for each construct around in which threads may part ways. The last one counts.
    masks: Vec<Buffer>,
    /// The position among the masks of the threads that are still in the innermost `while`.
    /// The next is that of the threads which are still in its current iteration.
    innermost_loop: Option<usize>,
}

impl Cutter<'_> {
    fn is_uniform(&self, stmt: &Stmt) -> bool {
        let mut is_pure = true;
        stmt.for_each_expr(|expr| is_pure &= expr.is_pure());
        is_pure && !self.definitions.reach_head(stmt)
    }

    fn scope(&mut self, body: &Stmt) -> Result<Stmt> {
        let outer = self.definitions.held.len();
        if !is_cut(body, self.innermost_loop.is_some()) {
            return Ok(self.for_active_threads(outer, body.clone()));
        }
        // `region` gathers the statements up to the next cut. The first `known` definitions were made before it.
        let (mut items, mut region, mut known) = (Vec::new(), Vec::new(), outer);
        for item in body.as_slice() {
            match item.kind() {
                StmtKind::Allocate { .. } => {
                    self.definitions.check_allocation(item)?;
                    items.push(item.clone());
                }
                StmtKind::Bind { .. } | StmtKind::Declare(_) if self.is_uniform(item) => {
                    items.push(item.clone())
                }
                StmtKind::Bind { .. } | StmtKind::Declare(_) => {
                    self.definitions.held.push(item.clone());
                    region.push(item.clone());
                }
                _ if !is_cut(item, self.innermost_loop.is_some()) => region.push(item.clone()),
                _ => {
                    items.push(
                        self.for_active_threads(known, Stmt::seq(std::mem::take(&mut region))),
                    );
                    known = self.definitions.held.len();
                    items.push(self.cut(item)?);
                }
            }
        }
        items.push(self.for_active_threads(known, Stmt::seq(region)));
        self.definitions.held.truncate(outer);
        Ok(Stmt::seq(items))
    }

    fn cut(&mut self, stmt: &Stmt) -> Result<Stmt> {
        let span = stmt.span();
        match stmt.kind() {
            StmtKind::If {
                condition,
                then,
                otherwise,
            } if !self.is_uniform(stmt) => self.branches(condition, then, otherwise.as_ref(), span),
            StmtKind::If { .. } => map_children(stmt, |branch| self.scope(branch)),
            StmtKind::For(_) => {
                let outer = self.innermost_loop.take();
                let cut = map_children(stmt, |body| self.scope(body));
                self.innermost_loop = outer;
                cut
            }
            StmtKind::While { condition, body } => self.repetition(condition, body, span),
            StmtKind::Break => Ok(self.leave(0, span)),
            StmtKind::Continue => Ok(self.leave(1, span)),
            // A barrier is the end of one loop over threads, and the start of the next.
            _ => Ok(Stmt::nop()),
        }
    }

    fn branches(
        &mut self,
        condition: &Expr,
        then: &Stmt,
        otherwise: Option<&Stmt>,
        span: Span,
    ) -> Result<Stmt> {
        let (taken, skipped) = (self.new_mask("taken"), self.new_mask("skipped"));
        let decide = Stmt::seq([
            self.set(&taken, condition.clone(), span),
            self.set(&skipped, !self.flag(&taken), span),
        ]);
        let mut items = vec![
            self.cleared(&taken, span),
            self.cleared(&skipped, span),
            self.for_active_threads(self.definitions.held.len(), decide),
        ];
        for (mask, branch) in [(taken, Some(then)), (skipped, otherwise)] {
            let Some(branch) = branch else { continue };
            let (count, has_any) = self.any(&mask, span);
            self.masks.push(mask);
            let body = self.scope(branch)?;
            self.masks.pop();
            items.extend([count, Stmt::guarded(has_any, body, span)]);
        }
        Ok(Stmt::seq(items))
    }

    fn repetition(&mut self, condition: &Expr, body: &Stmt, span: Span) -> Result<Stmt> {
        let (inside, running) = (self.new_mask("inside"), self.new_mask("running"));
        let enter = self.for_active_threads(0, self.set(&inside, Expr::bool(true), span));
        let outer = self.innermost_loop.replace(self.masks.len());
        self.masks.push(inside.clone());
        let decide = Stmt::seq([
            self.set(&inside, condition.clone(), span),
            self.set(&running, self.flag(&inside), span),
        ]);
        let decide = self.for_active_threads(self.definitions.held.len(), decide);
        let (count, has_any) = self.any(&running, span);
        let stop = Stmt::guarded(!has_any, Stmt::new(StmtKind::Break, span), span);
        self.masks.push(running.clone());
        let iteration = Stmt::seq([
            self.cleared(&running, span),
            decide,
            count,
            stop,
            self.scope(body)?,
        ]);
        self.masks.truncate(self.masks.len() - 2);
        self.innermost_loop = outer;
        let repeat = StmtKind::While {
            condition: Expr::bool(true),
            body: iteration,
        };
        Ok(Stmt::seq([
            self.cleared(&inside, span),
            enter,
            Stmt::new(repeat, span),
        ]))
    }

    /// Takes the active threads out of every mask from the innermost loop's on, but for the first `kept`.
    fn leave(&self, kept: usize, span: Span) -> Stmt {
        let left = self
            .innermost_loop
            .map_or(&[][..], |start| &self.masks[start + kept..]);
        let stores = left
            .iter()
            .map(|mask| self.set(mask, Expr::bool(false), span));
        self.for_active_threads(0, Stmt::seq(stores))
    }

    fn new_mask(&self, name: &str) -> Buffer {
        let shape = vec![self.launch.thread_count()];
        BufferDecl::new(name, DType::BOOL, shape, MemoryScope::Local).build()
    }

    fn flag(&self, mask: &Buffer) -> Expr {
        mask.at([self.launch.thread_number()])
    }

    fn set(&self, mask: &Buffer, value: Expr, span: Span) -> Stmt {
        Stmt::store(mask, vec![self.launch.thread_number()], value, span)
    }

    /// Allocates `mask`, with no thread in it.
    fn cleared(&self, mask: &Buffer, span: Span) -> Stmt {
        let clear = self.for_all_threads(self.set(mask, Expr::bool(false), span));
        Stmt::seq([Stmt::allocate(mask.clone(), span), clear])
    }

    /// Code that finds whether `mask` has any thread, and the answer.
    fn any(&self, mask: &Buffer, span: Span) -> (Stmt, Expr) {
        let found = register("any", DType::BOOL);
        let note = Stmt::store(&found, first(), Expr::bool(true), span);
        let count = Stmt::seq([
            Stmt::allocate(found.clone(), span),
            Stmt::store(&found, first(), Expr::bool(false), span),
            self.for_all_threads(Stmt::guarded(self.flag(mask), note, span)),
        ]);
        (count, found.at(first()))
    }

    /// Runs `body` in each thread that takes part, after those of the first `known` definitions that it needs.
    fn for_active_threads(&self, known: usize, body: Stmt) -> Stmt {
        let is_definition =
            |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Bind { .. } | StmtKind::Declare(_));
        if body.as_slice().iter().all(is_definition) {
            return Stmt::nop();
        }
        let (span, body) = (body.span(), self.definitions.before(known, body));
        let takes_part = self
            .masks
            .last()
            .map_or(Expr::bool(true), |mask| self.flag(mask));
        self.for_all_threads(Stmt::guarded(takes_part, body, span))
    }

    fn for_all_threads(&self, body: Stmt) -> Stmt {
        let axes = self.launch.threads().rev();
        renewed(&axes.fold(body, |nest, axis| axis.around(LoopKind::Serial, nest)))
    }
}

//! Statements, for the threads that reach them.

use tirlab_ir::tir::{Barrier, Buffer, Expr, GpuOp, Loop, Stmt, StmtKind};
use tirlab_ir::{Attr, Map, Scalar};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

use super::column::Column;
use super::{Device, ThreadId};

#[derive(Clone, Copy, PartialEq)]
enum Jump {
    Break,
    Continue,
}

/// The threads that are on their way out of an iteration.
pub(super) struct Jumps {
    by_thread: Vec<Option<Jump>>,
    count: usize,
}

impl Jumps {
    pub(super) fn new(threads: usize) -> Jumps {
        Jumps {
            by_thread: vec![None; threads],
            count: 0,
        }
    }

    fn start(&mut self, jump: Jump, active: &[ThreadId]) {
        for thread in active {
            self.by_thread[usize::from(*thread)] = Some(jump);
        }
        self.count += active.len();
    }

    /// Ends the jumps of the threads `inside` a loop, and takes out those that leave it.
    fn land(&mut self, inside: &mut Vec<ThreadId>) {
        if self.count > 0 {
            inside.retain(|thread| {
                let jump = self.by_thread[usize::from(*thread)].take();
                self.count -= usize::from(jump.is_some());
                jump != Some(Jump::Break)
            });
        }
    }
}

impl<'a> Device<'a> {
    pub(super) fn stmt(&mut self, stmt: &'a Stmt, active: &[ThreadId]) -> Result<()> {
        if active.is_empty() || self.is_exhausted() {
            return Ok(());
        }
        self.host.run.step(stmt.span())?;
        let mut nodes = 1;
        stmt.for_each_expr(|expr| nodes += expr.size() as u64 * u64::from(expr.dtype().lanes));
        // A statement costs about as much as this many threads do, however few run it.
        const OVERHEAD: u64 = 8;
        self.work += nodes * (active.len() as u64 + OVERHEAD);
        self.span = stmt.span().or(self.span);
        self.undefined.take();
        self.execute(stmt, active)
            .map_err(|error| error.or_at(stmt.span()))
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.work > self.work_limit
    }

    fn execute(&mut self, stmt: &'a Stmt, active: &[ThreadId]) -> Result<()> {
        match stmt.kind() {
            StmtKind::Store {
                buffer,
                indices,
                value,
                predicate,
            } => self.store_lanes(stmt, (buffer, indices), value, predicate.as_ref(), active),
            StmtKind::Seq(items) => self.sequence(items, active),
            StmtKind::For(found) => self.for_loop(found, active),
            StmtKind::While { condition, body } => {
                let mut inside = active.to_vec();
                while !inside.is_empty() && !self.is_exhausted() {
                    inside = self.lane(condition, 0, &inside)?.split(&inside).0;
                    self.iteration(body, &mut inside)?;
                }
                Ok(())
            }
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                let (passing, failing) = self.lane(condition, 0, active)?.split(active);
                self.stmt(then, &passing)?;
                otherwise
                    .iter()
                    .try_for_each(|otherwise| self.stmt(otherwise, &failing))
            }
            StmtKind::Bind { var, value } => self.bind(var, value, active),
            StmtKind::Allocate { buffer, .. } => self.allocate(buffer, active),
            StmtKind::Declare(buffer) => self.declare(buffer, active),
            StmtKind::Attr { node, body, .. } => {
                let outer = self.reducer;
                if let Attr::Reducer(reducer) = node {
                    self.reducer = Some(reducer);
                }
                self.stmt(body, active)?;
                self.reducer = outer;
                Ok(())
            }
            StmtKind::Assert {
                condition, message, ..
            } => {
                let (_, failing) = self.lane(condition, 0, active)?.split(active);
                failing
                    .first()
                    .map_or(Ok(()), |thread| Err(self.trap(*thread, message)))
            }
            StmtKind::Evaluate(value) => self.evaluate(value, active),
            StmtKind::Break | StmtKind::Continue => {
                let is_break = matches!(stmt.kind(), StmtKind::Break);
                self.jumps.start(
                    if is_break {
                        Jump::Break
                    } else {
                        Jump::Continue
                    },
                    active,
                );
                Ok(())
            }
            StmtKind::Return(_) => unsupported!(Span::NONE, "returning from inside a launch"),
            StmtKind::Block(block) => Err(Diagnostic::bug(
                Span::NONE,
                format!("the block `{}` was left in a launch", block.name),
            )),
        }
    }

    fn sequence(&mut self, items: &'a [Stmt], active: &[ThreadId]) -> Result<()> {
        for item in items {
            if self.jumps.count == 0 {
                self.stmt(item, active)?;
                continue;
            }
            let mut staying = active.to_vec();
            staying.retain(|thread| self.jumps.by_thread[usize::from(*thread)].is_none());
            self.stmt(item, &staying)?;
        }
        Ok(())
    }

    fn for_loop(&mut self, found: &'a Loop, active: &[ThreadId]) -> Result<()> {
        let (threads, dtype) = (self.everyone.len(), found.var.dtype());
        let min = self.lane(&found.min, 0, active)?.scatter(active, threads);
        let extent = self
            .lane(&found.extent, 0, active)?
            .scatter(active, threads);
        let mut inside = active.to_vec();
        for count in 0.. {
            inside.retain(|thread| count < extent.int_at((*thread).into()));
            if inside.is_empty() || self.is_exhausted() {
                break;
            }
            let value = min.map(|min| Scalar::Int(dtype.wrap(min.to_i64().wrapping_add(count))));
            self.vars.insert(found.var.clone(), vec![value]);
            self.iteration(&found.body, &mut inside)?;
        }
        Ok(())
    }

    fn iteration(&mut self, body: &'a Stmt, inside: &mut Vec<ThreadId>) -> Result<()> {
        /// The work between two looks at the memory in use.
        const PATIENCE: u64 = 1 << 20;
        let before = self.work;
        self.stmt(body, inside)?;
        self.jumps.land(inside);
        if before / PATIENCE != self.work / PATIENCE {
            self.check_memory()?;
        }
        Ok(())
    }

    fn store_lanes(
        &mut self,
        stmt: &Stmt,
        target: (&Buffer, &[Expr]),
        value: &Expr,
        predicate: Option<&Expr>,
        active: &[ThreadId],
    ) -> Result<()> {
        let mut storing = Vec::new();
        for lane in 0..value.dtype().lanes.into() {
            let passing = predicate
                .map(|it| self.lane(it, lane, active))
                .transpose()?;
            storing.push(passing.map(|passing| passing.split(active).0));
        }
        // Every lane is read before any is written.
        let mut stores = Vec::new();
        for (lane, threads) in storing.iter().enumerate() {
            let threads = threads.as_deref().unwrap_or(active);
            if !threads.is_empty() {
                let values = self.lane(value, lane, threads)?;
                let elements = self.locate(target, stmt.span(), lane, threads)?;
                stores.push((elements, values, self.undefined.take()));
            }
        }
        if let Some((elements, ..)) = stores.first() {
            self.sample(elements, value.dtype(), true);
        }
        for (elements, values, undefined) in &stores {
            self.store(elements, values, stmt)?;
            self.spoil(elements, undefined)?;
        }
        Ok(())
    }

    fn evaluate(&mut self, value: &Expr, active: &[ThreadId]) -> Result<()> {
        match value.as_gpu_op() {
            Some(GpuOp::Barrier(Barrier::Warp)) => self.clock.warp_barrier(active),
            Some(GpuOp::Barrier(Barrier::Implied)) => self.clock.barrier(),
            Some(GpuOp::Barrier(Barrier::Block)) => {
                let absent = self
                    .everyone
                    .iter()
                    .find(|it| active.binary_search(it).is_err());
                match absent {
                    Some(absent) => Err(self.divergence("barrier", active[0], *absent)),
                    None => self.clock.barrier(),
                }
            }
            Some(GpuOp::AllReduce {
                values,
                predicate,
                destinations,
                threads,
            }) => self.all_reduce(values, predicate, destinations, threads, active),
            _ => (0..value.dtype().lanes.into())
                .try_for_each(|lane| self.lane(value, lane, active).map(drop)),
        }
    }

    fn divergence(&self, what: &str, present: ThreadId, absent: ThreadId) -> Diagnostic {
        let (present, absent) = (self.who(present), self.block.name(absent.into()));
        let message = format!(
            "only some threads reach this {what}: {present} does, and thread {absent} does not"
        );
        Diagnostic::trap(Span::NONE, message)
            .with_help("move it out of the conditions and loops that depend on the thread")
    }

    /// Combines in the order of the tree that generated code uses, so that both round alike.
    fn all_reduce(
        &mut self,
        values: &[Expr],
        predicate: &Expr,
        destinations: &[Expr],
        threads: &[Expr],
        active: &[ThreadId],
    ) -> Result<()> {
        let Some(reducer) = self.reducer else {
            bail!(
                Span::NONE,
                "this all-reduce has no `reduce_scope` around it to give its reducer"
            );
        };
        let (groups, everyone) = (self.launch.groups(threads)?, self.everyone.clone());
        let group = self.lane(&groups.group, 0, &everyone)?;
        let rank = self.lane(&groups.rank, 0, &everyone)?;
        let seat = |thread: ThreadId| (group.int_at(thread.into()), rank.int_at(thread.into()));
        let seated: Map<(i64, i64), ThreadId> =
            everyone.iter().map(|it| (seat(*it), *it)).collect();
        let member = |thread: ThreadId, rank: i64| seated[&(seat(thread).0, rank)];
        for thread in everyone.iter().copied() {
            let is_active = |thread: ThreadId| active.binary_search(&thread).is_ok();
            match (thread, member(thread, 0)) {
                (a, b) | (b, a) if is_active(a) && !is_active(b) => {
                    return Err(self.divergence("all-reduce", a, b));
                }
                _ => {}
            }
        }
        let mut totals: Vec<Vec<Scalar>> = Vec::new();
        for (value, identity) in values.iter().zip(&reducer.identities) {
            if value.dtype().is_vector() {
                unsupported!(value.span(), "an all-reduce of {}", value.dtype());
            }
            let offered = Expr::if_then_else(predicate.clone(), value.clone(), identity.clone());
            let offered = self
                .lane(&offered, 0, active)?
                .scatter(active, everyone.len());
            totals.push(
                (0..everyone.len())
                    .map(|thread| offered.get(thread))
                    .collect(),
            );
        }
        let offers = self.undefined.take();
        let spoilt: Map<i64, _> = offers
            .into_iter()
            .map(|(thread, origin)| (seat(thread).0, origin))
            .collect();
        let origin = |thread: &ThreadId| Some((*thread, spoilt.get(&seat(*thread).0)?.clone()));
        let undefined = active.iter().filter_map(origin).collect();
        let fetched = |total: &[Scalar], from: &dyn Fn(ThreadId) -> ThreadId| {
            Column::of(
                everyone
                    .iter()
                    .map(|it| total[usize::from(from(*it))])
                    .collect(),
            )
        };
        for distance in groups.distances() {
            let partner = |thread| member(thread, (seat(thread).1 + distance).min(groups.size - 1));
            for ((left, right), total) in reducer.left.iter().zip(&reducer.right).zip(&totals) {
                self.vars
                    .insert(left.clone(), vec![fetched(total, &|thread| thread)]);
                self.vars
                    .insert(right.clone(), vec![fetched(total, &partner)]);
            }
            let mut takers = active.to_vec();
            takers.retain(|thread| seat(*thread).1 < distance.min(groups.size - distance));
            for (result, total) in reducer.results.iter().zip(&mut totals) {
                let combined = self.lane(result, 0, &takers)?;
                for (position, thread) in takers.iter().enumerate() {
                    total[usize::from(*thread)] = combined.get(position);
                }
            }
        }
        let writer = Stmt::new(StmtKind::Seq(Vec::new()), self.span);
        for (destination, total) in destinations.iter().filter_map(Expr::as_load).zip(&totals) {
            let results = fetched(total, &|thread| member(thread, 0)).gather(active);
            let elements = self.locate(destination, Span::NONE, 0, active)?;
            self.store(&elements, &results, &writer)?;
            self.spoil(&elements, &undefined)?;
        }
        Ok(())
    }
}

//! Reductions whose iterator is fed by a thread's index.
//!
//! Each thread reduces its own terms from the identity, an all-reduce combines the threads, and one of them stores.

mod update;

use tirlab_arith::conjuncts;
use tirlab_ir::tir::{
    Block, Buffer, BufferDecl, Expr, GpuIntrinsic, GpuOp, IterKind, MemoryLevel, MemoryScope,
    Mutator, Range, Reducer, Stmt, StmtKind, Substitution, ThreadAxis, Var,
};
use tirlab_ir::{Attr, DType, Map};
use tirlab_source::{Diagnostic, Result, Span, unsupported};

use self::update::Update;
use crate::launch::{Axis, Launch};
use crate::rewrite::{first, is_inlinable, map_children, register};
use crate::uses::Uses;

impl Launch {
    /// The same launch with an all-reduce for each reduction across threads.
    pub fn with_all_reduces(self) -> Result<Launch> {
        let is_all_reduce =
            &mut |stmt: &Stmt| matches!(stmt.as_gpu_op(), Some(GpuOp::AllReduce { .. }));
        let mut lowerer = Lowerer {
            axes: &self.axes,
            is_lowered: self.body.any(is_all_reduce),
            values: Substitution::default(),
            loaded: Map::default(),
            path: Vec::new(),
            pending: Vec::new(),
            results: Map::default(),
        };
        let body = lowerer.stmt(&self.body)?;
        Ok(self.with_body(body))
    }
}

/// Something around a statement. Block iterators and bindings are replaced by their values.
enum Frame {
    Loop(Var, Range),
    Guard(Expr),
    While,
}

impl Frame {
    fn involves(&self, vars: &[Var]) -> bool {
        match self {
            Frame::Loop(var, range) => vars.contains(var) && !range.extent.is_int(1),
            Frame::Guard(condition) => mentions(condition, vars),
            Frame::While => false,
        }
    }
}

fn mentions(expr: &Expr, vars: &[Var]) -> bool {
    vars.iter().any(|var| expr.uses(var))
}

/// What goes around the outermost statement of a reduction.
struct Pending {
    /// The number of frames outside that statement.
    depth: usize,
    before: Stmt,
    after: Stmt,
    destinations: Vec<Buffer>,
    span: Span,
}

/// The frames of a reduction, as seen from after its last term.
#[derive(Default)]
struct Outcome {
    /// The loops inside it that tell one result from another.
    spatial: Vec<(Var, Range)>,
    /// Holds where there is a result.
    guards: Vec<Expr>,
    /// Sets the other loops and the reducing threads to their first values.
    at_start: Substitution,
}

impl Outcome {
    /// The index of a thread's running total.
    fn indices(&self) -> Vec<Expr> {
        if self.spatial.is_empty() {
            return first();
        }
        let loops = self.spatial.iter();
        loops.map(|(var, range)| var.expr() - &range.min).collect()
    }

    fn running_total(&self, destination: &Buffer) -> Buffer {
        let mut shape: Vec<Expr> = self
            .spatial
            .iter()
            .map(|(_, range)| range.extent.clone())
            .collect();
        if shape.is_empty() {
            shape.push(Expr::i32(1));
        }
        let name = format!("in_thread_{}", destination.name);
        BufferDecl::new(name, destination.dtype, shape, MemoryScope::Local).build()
    }

    /// Runs `body` once for each result.
    fn for_each(&self, mut body: Stmt, span: Span) -> Stmt {
        for (var, range) in self.spatial.iter().rev() {
            let counter = var.fresh(var.name().clone());
            body = body.substitute(var, &(&range.min + counter.expr()));
            body = Stmt::serial(counter, range.extent.clone(), body, span);
        }
        body
    }
}

struct Lowerer<'a> {
    axes: &'a [Axis],
    /// Whether the launch already has all-reduces. Its blocks without an init are then each thread's own part.
    is_lowered: bool,
    values: Substitution,
    /// The bindings that could not be replaced by their values, each with the number of frames around it.
    loaded: Map<Var, usize>,
    path: Vec<Frame>,
    pending: Vec<Pending>,
    /// The local buffers that hold the result of an all-reduce, with the indices that it combined over.
    results: Map<Buffer, Vec<Var>>,
}

impl<'a> Lowerer<'a> {
    fn stmt(&mut self, stmt: &Stmt) -> Result<Stmt> {
        let depth = self.path.len();
        let mut lowered = self.inside(stmt)?;
        self.path.truncate(depth);
        let complete: Vec<Pending> = self
            .pending
            .extract_if(.., |it| it.depth >= depth)
            .collect();
        if complete.is_empty() {
            return Ok(lowered);
        }
        let uses = Uses::of(&lowered);
        for reduction in complete {
            if let Some(early) = reduction
                .destinations
                .iter()
                .find(|it| uses.has_var(&it.data))
            {
                unsupported!(
                    reduction.span,
                    "using `{}` inside the loops that reduce it across threads",
                    early.name
                );
            }
            lowered = Stmt::seq([reduction.before, lowered, reduction.after]);
        }
        Ok(lowered)
    }

    fn inside(&mut self, stmt: &Stmt) -> Result<Stmt> {
        match stmt.kind() {
            StmtKind::For(found) => {
                let range = Range {
                    min: self.values.expr(&found.min),
                    extent: self.values.expr(&found.extent),
                };
                self.path.push(Frame::Loop(found.var.clone(), range));
            }
            StmtKind::While { .. } => self.path.push(Frame::While),
            StmtKind::If { condition, .. } => {
                // The second branch is the one where the condition fails.
                let (mut holds, depth) = (self.values.expr(condition), self.path.len());
                return map_children(stmt, |branch| {
                    self.path.truncate(depth);
                    self.path.push(Frame::Guard(holds.clone()));
                    holds = !holds.clone();
                    self.stmt(branch)
                });
            }
            StmtKind::Bind { var, value } => self.bind(var, value),
            StmtKind::Block(block) => return self.block(stmt, block),
            _ => {}
        }
        map_children(stmt, |child| self.stmt(child))
    }

    fn bind(&mut self, var: &Var, value: &Expr) {
        let value = self.values.expr(value);
        if is_inlinable(&value) {
            self.values.set_var(var, value);
        } else {
            self.loaded.insert(var.clone(), self.path.len());
        }
    }

    fn block(&mut self, stmt: &Stmt, block: &Block) -> Result<Stmt> {
        let predicate = block.predicate.as_ref().map(|it| self.values.expr(it));
        self.path.extend(predicate.map(Frame::Guard));
        let mut reducing = Vec::new();
        for iter in &block.iters {
            self.bind(&iter.var, &iter.value);
            if iter.kind == IterKind::Reduce {
                self.values.expr(&iter.value).collect_vars(&mut reducing);
            }
        }
        let feeds = |axis: &&Axis| {
            reducing.contains(&axis.var)
                && !axis.is_unit()
                && !matches!(axis.axis, ThreadAxis::Block(_))
        };
        let across: Vec<&'a Axis> = self.axes.iter().filter(feeds).collect();
        if across.is_empty() || block.init.is_none() && self.is_lowered {
            let lowered = map_children(stmt, |child| self.stmt(child))?;
            return Ok(self.in_first_thread(lowered));
        }
        if let Some(axis) = across
            .iter()
            .find(|it| matches!(it.axis, ThreadAxis::Virtual(_)))
        {
            unsupported!(stmt.span(), "a reduction across `{}`", axis.axis);
        }
        let Some(update) = Update::of(block) else {
            let what = format!("reducing the block `{}` across threads", block.name);
            let help = "its body must add, multiply or compare each running total with one term";
            return Err(Diagnostic::unsupported(stmt.span(), what).with_help(help));
        };
        let threads: Vec<Var> = across.iter().map(|axis| axis.var.clone()).collect();
        self.reduce(block, &update, &reducing, &threads, stmt.span())
    }

    /// Every thread has an all-reduce's local result. A block that passes it on, alike in all of them, runs in one.
    fn in_first_thread(&mut self, stmt: Stmt) -> Stmt {
        let is_leaf = |block: &&Block| !block.body.any(&mut |inner| inner.as_block().is_some());
        let Some(block) = stmt
            .as_block()
            .filter(|_| !self.results.is_empty())
            .filter(is_leaf)
        else {
            return stmt;
        };
        let uses = Uses::of(&self.values.stmt(&stmt));
        let mut idle: Vec<&Var> = Vec::new();
        for (_, threads) in self
            .results
            .iter()
            .filter(|(result, _)| uses.has_buffer(result))
        {
            idle.extend(threads.iter().filter(|var| !uses.has_var(var)));
        }
        let stores_privately = &mut |inner: &Stmt| {
            inner
                .as_store()
                .is_some_and(|(buffer, ..)| is_local(buffer))
        };
        if idle.is_empty() || stmt.any(stores_privately) {
            return stmt;
        }
        let idle = self.axes.iter().filter(|axis| idle.contains(&&axis.var));
        let is_first = idle.map(|axis| axis.var.expr().equals(0));
        stmt.with_kind(StmtKind::Block(Block {
            predicate: Some(Expr::all(is_first.chain(block.predicate.clone()))),
            ..block.clone()
        }))
    }

    /// Gives the block as one thread runs it, and leaves the rest pending.
    fn reduce(
        &mut self,
        block: &Block,
        update: &Update,
        reducing: &[Var],
        threads: &[Var],
        span: Span,
    ) -> Result<Stmt> {
        let depth = self.path.iter().position(|frame| frame.involves(reducing));
        // What is pending goes around the block, and so around its predicate.
        let depth = depth.unwrap_or(self.path.len() - usize::from(block.predicate.is_some()));
        let totals = update.totals.iter();
        let totals: Vec<Expr> = totals
            .map(|(buffer, at)| self.values.expr(&buffer.at(&at[..])))
            .collect();
        let Some(mut outcome) = self.outcome(depth, &totals, reducing, block.init.is_some()) else {
            let what = format!("reducing `{}` across threads in this loop nest", block.name);
            let help = "each loop around it must either feed the reduction or choose the element";
            return Err(Diagnostic::unsupported(span, what).with_help(help));
        };
        for thread in threads {
            outcome.at_start.set_var(thread, Expr::i32(0));
        }
        let destinations: Vec<Buffer> = update
            .totals
            .iter()
            .map(|(buffer, _)| buffer.clone())
            .collect();
        let partial: Vec<Buffer> = destinations
            .iter()
            .map(|it| outcome.running_total(it))
            .collect();
        let partial: Vec<Expr> = partial.iter().map(|it| it.at(outcome.indices())).collect();
        let reducer = &update.reducer;

        let cleared = outcome.for_each(assign(&partial, reducer.identities.clone(), span), span);
        let before = Stmt::seq(allocations(&partial, span).chain([cleared]));

        let combined = destinations.iter();
        let combined = combined.map(|it| register(format!("cross_thread_{}", it.name), it.dtype));
        let combined: Vec<Expr> = combined.map(|it| it.at(first())).collect();
        let results = match &update.starts {
            Some(starts) => {
                let starts: Vec<Expr> = starts.iter().map(|it| self.values.expr(it)).collect();
                reducer.combine(&starts, &combined)
            }
            None => combined.clone(),
        };
        let stored = Stmt::guarded(
            Expr::all(outcome.guards.clone()),
            assign(&totals, results, span),
            span,
        );
        let mut stored = outcome.at_start.stmt(&stored);
        if destinations.iter().all(is_local) {
            self.results
                .extend(destinations.iter().map(|it| (it.clone(), threads.to_vec())));
        } else {
            let is_first = Expr::all(threads.iter().map(|thread| thread.expr().equals(0)));
            stored = Stmt::guarded(is_first, stored, span);
        }
        let finished = Stmt::seq([
            all_reduce(reducer, &partial, &combined, threads, span),
            stored,
        ]);
        let after =
            Stmt::seq(allocations(&combined, span).chain([outcome.for_each(finished, span)]));
        self.pending.push(Pending {
            depth,
            before,
            after,
            destinations,
            span,
        });
        let step = assign(
            &partial,
            reducer.combine(&partial, &update.terms),
            block.body.span(),
        );
        let own = Block {
            predicate: block.predicate.clone(),
            ..Block::new(
                format!("{}_in_thread", block.name),
                block.iters.clone(),
                step,
            )
        };
        Ok(Stmt::new(StmtKind::Block(own), span))
    }

    /// Sorts the frames from `depth` on. `None` if one neither feeds the reduction nor chooses among its `totals`.
    fn outcome(
        &self,
        depth: usize,
        totals: &[Expr],
        reducing: &[Var],
        has_init: bool,
    ) -> Option<Outcome> {
        let chooses = |var: &Var| totals.iter().any(|total| total.uses(var));
        let mut outcome = Outcome::default();
        let loaded = self.loaded.iter().filter(|(_, frames)| **frames > depth);
        let loaded: Vec<Var> = loaded.map(|(var, _)| var.clone()).collect();
        let mut inner = loaded.clone();
        for frame in &self.path[depth..] {
            match frame {
                Frame::Loop(_, range) if mentions(&range.min, &inner) => return None,
                Frame::Loop(var, range)
                    if range.extent.is_int(1) || reducing.contains(var) && !chooses(var) =>
                {
                    outcome.at_start.set_var(var, range.min.clone());
                    inner.push(var.clone());
                }
                Frame::Loop(var, range)
                    if chooses(var)
                        && !reducing.contains(var)
                        && !mentions(&range.extent, &inner) =>
                {
                    outcome.spatial.push((var.clone(), range.clone()));
                    inner.push(var.clone());
                }
                // The init runs, and so there is a result, wherever the first term passes its guards.
                Frame::Guard(condition) if !mentions(condition, &loaded) => {
                    let parts = conjuncts(condition).into_iter();
                    outcome
                        .guards
                        .extend(parts.filter(|part| has_init || !mentions(part, reducing)));
                }
                _ => return None,
            }
        }
        let threads = self
            .axes
            .iter()
            .filter(|axis| matches!(axis.axis, ThreadAxis::Thread(_)));
        let mut threads = threads.filter(|axis| !axis.is_unit() && reducing.contains(&axis.var));
        let is_sound = !threads.any(|axis| chooses(&axis.var)) && !loaded.iter().any(chooses);
        is_sound.then_some(outcome)
    }
}

fn is_local(buffer: &Buffer) -> bool {
    buffer.scope.level() == Some(MemoryLevel::Thread)
}

fn allocations(elements: &[Expr], span: Span) -> impl Iterator<Item = Stmt> {
    let buffers = elements.iter().filter_map(Expr::as_load);
    buffers.map(move |(buffer, _)| Stmt::allocate(buffer.clone(), span))
}

/// Stores `values` in the `elements`, which are loads, as if all at once.
pub(crate) fn assign(elements: &[Expr], mut values: Vec<Expr>, span: Span) -> Stmt {
    let mut items = Vec::new();
    if values.len() > 1 {
        for value in values.iter_mut().filter(|value| !value.is_pure()) {
            let held = Var::new("next", value.dtype());
            items.push(Stmt::bind(
                held.clone(),
                std::mem::replace(value, held.expr()),
                span,
            ));
        }
    }
    for ((buffer, indices), value) in elements.iter().filter_map(Expr::as_load).zip(values) {
        items.push(Stmt::store(buffer, indices.to_vec(), value, span));
    }
    Stmt::seq(items)
}

fn all_reduce(
    reducer: &Reducer,
    values: &[Expr],
    results: &[Expr],
    threads: &[Var],
    span: Span,
) -> Stmt {
    let mut args = vec![Expr::int(values.len() as i64, DType::U32)];
    args.extend_from_slice(values);
    args.push(Expr::bool(true));
    args.extend_from_slice(results);
    args.extend(threads.iter().map(Var::expr));
    let scope = StmtKind::Attr {
        node: Attr::Reducer(Box::new(reducer.clone())),
        key: Reducer::KEY.into(),
        value: Expr::i32(0),
        body: Stmt::new(StmtKind::Evaluate(GpuIntrinsic::AllReduce.call(args)), span),
    };
    Stmt::new(scope, span)
}

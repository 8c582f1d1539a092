//! `tvm.lower`: turns a `te` schedule into loops.
//!
//! Stages are placed from the last to the first. So when a stage is put inside a loop, all that reads it there is
//! already in place, and the region to compute is found from those very reads.

use tirlab_arith::{Accesses, Analyzer};
use tirlab_ir::tir::{
    Block, Buffer, BufferDecl, Expr, Loop, LoopKind, MemoryScope, Mutator, Param, PrimFunc, Range,
    Stmt, StmtKind, Substitution, Var, mutate_expr_children, mutate_stmt_children,
};
use tirlab_ir::{Map, Set};
use tirlab_source::{Diagnostic, Result, Span, bail, limits};

use super::graph::require_parameter;
use super::nest::nest;
use super::{Body, Compute, Place, Scan, Schedule, Stage};

impl Schedule {
    /// The kernel with these parameters. Other tensors are allocated where they are computed.
    pub fn lower(&self, params: Vec<Param>, span: Span) -> Result<PrimFunc> {
        let stages = self.without_inlined(&params)?;
        let mut lowering = Lowering {
            params: &params,
            code: Vec::new(),
            loops: Map::default(),
            scans: Vec::new(),
            span,
        };
        for stage in stages.iter().rev() {
            lowering.stage(stage, &stages)?;
        }
        let mut storage = Substitution::default();
        for (scan, outputs) in &lowering.scans {
            for (part, output) in [&scan.inits, &scan.updates, &scan.states]
                .into_iter()
                .flat_map(|it| it.iter().zip(*outputs))
            {
                storage.set_buffer(part, output.clone());
            }
        }
        let checks = self
            .stages()
            .flat_map(|stage| stage.operation.checks.clone());
        let body = storage.stmt(&Stmt::seq(checks.chain(lowering.code.into_iter().rev())));
        let mut body = self.with_intrinsics(&Tidy(analyzer_for(&params)).stmt(&body))?;
        if body.any(&mut |stmt| stmt.as_block().is_some()) {
            body = Stmt::new(StmtKind::Block(Block::new("root", Vec::new(), body)), span);
        }
        let mut kernel = PrimFunc::new(params, body, span);
        kernel.attrs.set(PrimFunc::NO_ALIAS, true);
        kernel.attrs.set(PrimFunc::IS_SCHEDULED, true);
        Ok(kernel)
    }

    /// The stages that are left when the formula of each inlined one stands where it is read.
    fn without_inlined(&self, params: &[Param]) -> Result<Vec<Stage>> {
        let (mut kept, mut inlined) = (Vec::new(), Map::<Buffer, (Compute, usize)>::default());
        for stage in self.stages() {
            let operation = &stage.operation;
            let Some(compute) = operation.as_compute() else {
                if let Some(input) = operation
                    .inputs()
                    .iter()
                    .find(|it| inlined.contains_key(it))
                {
                    bail!(
                        operation.span,
                        "`{}` needs all of `{}`, which is inlined",
                        operation.name,
                        input.name
                    );
                }
                kept.push(stage.clone());
                continue;
            };
            let compute = compute.map(|expr| {
                expr.rewrite(|part| {
                    let (buffer, indices) = part.as_load()?;
                    let (formula, index) = inlined.get(buffer)?;
                    Some(formula.element(*index, indices))
                })
            });
            if compute
                .values
                .iter()
                .any(|it| it.size() > MOST_INLINED_NODES || it.depth() > limits::EXPRESSION_DEPTH)
            {
                return Err(Diagnostic::limit(
                    operation.span,
                    format!("inlining makes `{}` too large", operation.name),
                ));
            }
            if matches!(stage.place, Place::Inline) {
                for (index, output) in operation.outputs.iter().enumerate() {
                    inlined.insert(output.clone(), (compute.clone(), index));
                }
            }
            // A parameter must be written, even if no stage reads it any more.
            if !matches!(stage.place, Place::Inline)
                || operation.outputs.iter().any(|it| is_param(params, it))
            {
                kept.push(Stage {
                    operation: operation.with_compute(compute),
                    ..stage.clone()
                });
            }
        }
        Ok(kept)
    }
}

/// One more round of inlining can square a formula's size, and the square of this is still within reach.
const MOST_INLINED_NODES: usize = 10_000;

fn is_param(params: &[Param], tensor: &Buffer) -> bool {
    params.iter().any(|param| param.as_buffer() == Some(tensor))
}

/// Knows that the sizes of the parameters are not negative.
fn analyzer_for(params: &[Param]) -> Analyzer {
    let mut analyzer = Analyzer::new();
    let extents = params
        .iter()
        .filter_map(Param::as_buffer)
        .flat_map(|buffer| &buffer.shape);
    for size in extents.filter_map(Expr::as_var) {
        analyzer.assume_nonnegative(size);
    }
    analyzer
}

struct Lowering<'a> {
    params: &'a [Param],
    /// The statements at the top of the kernel, last first.
    code: Vec<Stmt>,
    /// The variable in the code, for each loop of each stage that is placed.
    loops: Map<(Buffer, Var), Var>,
    /// The recurrences so far, with their outputs.
    scans: Vec<(&'a Scan, &'a [Buffer])>,
    span: Span,
}

impl<'a> Lowering<'a> {
    fn stage(&mut self, stage: &'a Stage, all: &[Stage]) -> Result<()> {
        let operation = &*stage.operation;
        let key = operation.key();
        match &operation.body {
            Body::Placeholder if self.scans.iter().any(|(scan, _)| scan.states.contains(key)) => {
                Ok(())
            }
            Body::Placeholder => require_parameter(operation, self.params, self.span),
            Body::Opaque {
                code, temporaries, ..
            } => {
                self.code.push(code.clone());
                self.code.extend(
                    temporaries
                        .iter()
                        .map(|it| Stmt::allocate(it.clone(), operation.span)),
                );
                self.allocate_at_root(stage);
                Ok(())
            }
            Body::Scan(scan) => {
                let (var, Range { min, extent }) = (scan.time.var.clone(), scan.time.range.clone());
                let steps = Loop {
                    min,
                    ..Loop::new(var.clone(), extent, Stmt::nop())
                };
                self.code
                    .push(Stmt::new(StmtKind::For(steps), operation.span));
                self.loops.insert((key.clone(), var.clone()), var);
                self.scans.push((scan, &operation.outputs));
                Ok(())
            }
            Body::Compute(compute) => self.compute(stage, compute, all),
        }?;
        // A recurrence's storage comes before its first `init`, which is the last of its parts to be placed.
        let first_part = |scan: &Scan| {
            all.iter()
                .find(|it| scan.inits.contains(it.operation.key()))
        };
        let finished = self
            .scans
            .iter()
            .find(|(scan, _)| first_part(scan).is_some_and(|it| it.operation.key() == key));
        for output in finished.map_or(&[][..], |(_, outputs)| outputs) {
            if !is_param(self.params, output) {
                self.code
                    .push(Stmt::allocate(output.clone(), operation.span));
            }
        }
        Ok(())
    }

    fn compute(&mut self, stage: &Stage, compute: &Compute, all: &[Stage]) -> Result<()> {
        let key = stage.operation.key();
        let mut whole: Vec<_> = compute.axes.iter().map(|axis| axis.range.clone()).collect();
        if let Some((scan, _)) = self
            .scans
            .iter()
            .find(|(scan, _)| scan.updates.contains(key))
        {
            let time = scan.time.var.clone();
            whole[0] = Range::point(time.expr());
            let code = self.nest(stage, compute, &whole);
            self.rewrite_loop(&time, |body| Stmt::seq([code.clone(), body.clone()]));
            return Ok(());
        }
        let is_argument = stage
            .operation
            .outputs
            .iter()
            .any(|it| is_param(self.params, it));
        match (&stage.place, self.recurrence_of(stage, all)) {
            // The caller sees all of an argument, so all of it is computed.
            (Place::At(parent, axis, span), _) if !is_argument => {
                let Some(var) = self.loops.get(&(parent.clone(), axis.clone())).cloned() else {
                    bail!(
                        *span,
                        "`{}` cannot be computed at `{}`: `{}` does not read it, is inlined, or no longer has that loop",
                        key.name,
                        axis.name(),
                        parent.name
                    );
                };
                self.compute_at(stage, compute, &var)
                    .map_err(|error| error.or_at(*span))
            }
            (_, Some(time)) => self.compute_at(stage, compute, &time),
            _ => {
                let code = self.nest(stage, compute, &whole);
                self.code.push(code);
                if !self.scans.iter().any(|(scan, _)| scan.inits.contains(key)) {
                    self.allocate_at_root(stage);
                }
                Ok(())
            }
        }
    }

    /// The loop of the recurrence whose state the stage depends on.
    fn recurrence_of(&self, stage: &Stage, all: &[Stage]) -> Option<Var> {
        let (scan, _) = self.scans.iter().find(|(scan, outputs)| {
            let mut dependent: Set<Buffer> = scan.states.iter().cloned().collect();
            for operation in all
                .iter()
                .map(|it| &it.operation)
                .take_while(|it| *it.key() != outputs[0])
            {
                if operation
                    .inputs()
                    .iter()
                    .any(|input| dependent.contains(input))
                {
                    dependent.extend(operation.outputs.iter().cloned());
                }
            }
            dependent.contains(stage.operation.key())
        })?;
        Some(scan.time.var.clone())
    }

    fn nest(&mut self, stage: &Stage, compute: &Compute, region: &[Range]) -> Stmt {
        let (key, nest) = (stage.operation.key(), nest(stage, compute, region));
        self.loops.extend(
            nest.loops
                .into_iter()
                .map(|(leaf, var)| ((key.clone(), leaf), var)),
        );
        nest.code
    }

    fn allocate_at_root(&mut self, stage: &Stage) {
        for output in stage
            .operation
            .outputs
            .iter()
            .rev()
            .filter(|it| !is_param(self.params, it))
        {
            let mut buffer = output.clone();
            if *stage.scope != *output.scope {
                buffer = storage(stage, output, output.shape.clone());
                let mut moved = Substitution::default();
                moved.set_buffer(output, buffer.clone());
                self.code = self.code.iter().map(|stmt| moved.stmt(stmt)).collect();
            }
            self.code.push(Stmt::allocate(buffer, stage.operation.span));
        }
    }

    /// Computes, at the start of each iteration of the loop `var`, what that iteration reads.
    fn compute_at(&mut self, stage: &Stage, compute: &Compute, var: &Var) -> Result<()> {
        let (outputs, span) = (&stage.operation.outputs, stage.operation.span);
        let mut path = Vec::new();
        if !self.code.iter().any(|stmt| find_loop(stmt, var, &mut path)) {
            return Err(Diagnostic::bug(
                span,
                "a stage's loop is missing from the kernel",
            ));
        }
        if path.len() + stage.leaves.len() > limits::NESTING {
            return Err(Diagnostic::limit(
                span,
                format!("the schedule nests more than {} loops", limits::NESTING),
            ));
        }
        let region = self.region_read(stage, &path)?;
        let code = self.nest(stage, compute, &region);
        let shape: Vec<_> = region.iter().map(|range| range.extent.clone()).collect();
        let buffers: Vec<_> = outputs
            .iter()
            .map(|output| storage(stage, output, shape.clone()))
            .collect();
        self.rewrite_loop(var, |body| {
            let allocations = buffers
                .iter()
                .map(|buffer| Stmt::allocate(buffer.clone(), span));
            let both = Stmt::seq([code.clone(), body.clone()]);
            Stmt::seq(
                allocations.chain([Rebase {
                    old: outputs,
                    new: &buffers,
                    region: &region,
                }
                .stmt(&both)]),
            )
        });
        let reads_it = |expr: &Expr| {
            expr.as_load()
                .is_some_and(|(buffer, _)| outputs.contains(buffer))
        };
        if self
            .code
            .iter()
            .any(|stmt| stmt.any_expr(&mut |expr| reads_it(expr)))
        {
            bail!(
                Span::NONE,
                "`{}` cannot be computed at `{}`: it is also read outside that loop",
                stage.operation.name,
                var.name()
            );
        }
        Ok(())
    }

    /// A box that holds all that one iteration of the last loop in `path` reads of the stage's tensors.
    fn region_read(&self, stage: &Stage, path: &[Loop]) -> Result<Vec<Range>> {
        let mut analyzer = analyzer_for(self.params);
        // The threads of a block fill shared memory together, so it holds what any of them reads.
        let mut sharing = Vec::new();
        let scope = MemoryScope::from(stage.scope.clone());
        for outer in path {
            if outer
                .kind
                .axis()
                .is_some_and(|axis| scope.is_shared_along(axis))
            {
                sharing.push((outer.var.clone(), outer.range()));
            } else {
                analyzer.bind_range(&outer.var, &outer.range());
            }
        }
        let accesses = path
            .last()
            .map(|it| Accesses::of(&it.body))
            .unwrap_or_default();
        let reads = accesses
            .reads()
            .filter(|read| stage.operation.outputs.contains(&read.buffer));
        let union = |a: Vec<Range>, b: Vec<Range>| {
            a.iter()
                .zip(&b)
                .map(|(a, b)| analyzer.union(a, b))
                .collect()
        };
        let Some(region) = reads
            .map(|read| read.region(&analyzer, &sharing))
            .reduce(union)
        else {
            bail!(
                Span::NONE,
                "`{}` cannot be computed at a loop in which nothing reads it",
                stage.operation.name
            );
        };
        let fit = |(Range { min, mut extent }, whole): (Range, &Expr)| {
            // Storage has one size for all iterations.
            if path.iter().any(|outer| extent.uses(&outer.var)) {
                let bounds = analyzer.bounds(&extent);
                extent = if bounds.max < i64::from(i32::MAX) {
                    Expr::i64(bounds.max)
                } else {
                    whole.clone()
                };
            }
            if analyzer.can_prove(&extent.clone().ge(whole)) {
                return Range::up_to(whole.clone());
            }
            Range {
                min: min.cast(whole.dtype()),
                extent: extent.cast(whole.dtype()),
            }
        };
        Ok(region
            .into_iter()
            .zip(&stage.operation.key().shape)
            .map(fit)
            .collect())
    }

    fn rewrite_loop(&mut self, var: &Var, change: impl Fn(&Stmt) -> Stmt) {
        for stmt in &mut self.code {
            *stmt = stmt.rewrite(|stmt| match stmt.as_loop() {
                Some(found) if found.var == *var => Some(stmt.with_kind(StmtKind::For(Loop {
                    body: change(&found.body),
                    ..found.clone()
                }))),
                _ => None,
            });
        }
    }
}

fn storage(stage: &Stage, tensor: &Buffer, shape: Vec<Expr>) -> Buffer {
    let decl = BufferDecl::new(
        tensor.name.clone(),
        tensor.dtype,
        shape,
        stage.scope.clone(),
    );
    BufferDecl {
        span: tensor.span,
        ..decl
    }
    .build()
}

/// Whether `stmt` holds the loop `var`. If so, `path` has the loops down to that one.
fn find_loop(stmt: &Stmt, var: &Var, path: &mut Vec<Loop>) -> bool {
    let Some(found) = stmt.as_loop() else {
        let mut is_inside = false;
        stmt.for_each_child(|child| is_inside = is_inside || find_loop(child, var, path));
        return is_inside;
    };
    path.push(found.clone());
    if found.var == *var || find_loop(&found.body, var, path) {
        return true;
    }
    path.pop();
    false
}

/// Moves accesses from whole tensors to buffers that hold only `region` of them.
struct Rebase<'a> {
    old: &'a [Buffer],
    new: &'a [Buffer],
    region: &'a [Range],
}

impl Rebase<'_> {
    fn access(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(&Buffer, Vec<Expr>)> {
        let new = &self.new[self.old.iter().position(|old| old == buffer)?];
        Some((
            new,
            indices
                .iter()
                .zip(self.region)
                .map(|(index, range)| index - &range.min)
                .collect(),
        ))
    }
}

impl Mutator for Rebase<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let expr = mutate_expr_children(self, expr);
        match expr
            .as_load()
            .and_then(|(buffer, indices)| self.access(buffer, indices))
        {
            Some((buffer, indices)) => buffer.at(indices).at(expr.span()),
            None => expr,
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = mutate_stmt_children(self, stmt);
        if let Some((buffer, indices, value)) = stmt.as_store()
            && let Some((buffer, indices)) = self.access(buffer, indices)
        {
            return Stmt::store(buffer, indices, value.clone(), stmt.span());
        }
        stmt
    }
}

/// Simplifies indices and guards, and removes the plain loops that run once.
struct Tidy(Analyzer);

impl Tidy {
    fn indices(&self, indices: &[Expr]) -> Vec<Expr> {
        indices.iter().map(|index| self.0.simplify(index)).collect()
    }
}

impl Mutator for Tidy {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let expr = mutate_expr_children(self, expr);
        match expr.as_load() {
            Some((buffer, indices)) => buffer.at(self.indices(indices)).at(expr.span()),
            None => expr,
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::Block(_) => stmt.clone(),
            StmtKind::For(found) => {
                let is_plain =
                    !matches!(found.kind, LoopKind::Thread(_)) && found.annotations.is_empty();
                if is_plain && found.extent.is_int(1) {
                    return self.stmt(&found.body.substitute(&found.var, &found.min));
                }
                self.0.bind_range(&found.var, &found.range());
                mutate_stmt_children(self, stmt)
            }
            StmtKind::If {
                condition,
                then,
                otherwise: None,
            } => {
                let mut parts = tirlab_arith::conjuncts(condition);
                parts.retain(|part| !self.0.can_prove(part));
                let condition = Expr::all(self.indices(&parts));
                super::graph::guarded(condition, self.stmt(then), stmt.span())
            }
            StmtKind::Store {
                buffer,
                indices,
                value,
                predicate: None,
            } => Stmt::store(buffer, self.indices(indices), self.expr(value), stmt.span()),
            _ => mutate_stmt_children(self, stmt),
        }
    }
}

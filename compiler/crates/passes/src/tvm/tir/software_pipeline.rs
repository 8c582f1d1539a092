//! `InjectSoftwarePipeline`: a statement of stage `s` does the work of iteration `i` at step `i + s`.

use tirlab_arith::{Access, Accesses, Analyzer};
use tirlab_ir::tir::{
    Block, Buffer, Expr, ExprKind, Loop, LoopKind, Mutator, PrimFunc, Stmt, StmtKind, Substitution,
    mutate_expr_children, mutate_stmt_children,
};
use tirlab_ir::{Attr, Map};
use tirlab_source::{Result, Span};

use crate::Context;
use crate::tir::jumps_out;

const STAGE: &str = "software_pipeline_stage";
const ORDER: &str = "software_pipeline_order";
const ASYNC_STAGES: &str = "software_pipeline_async_stages";

/// A buffer may get a copy for each stage. Real pipelines have fewer than ten.
const LAST_STAGE: i64 = 64;

/// The error says why a loop stays as it is.
type Checked<T> = std::result::Result<T, String>;

pub(super) fn inject_pipelines(kernel: &PrimFunc, context: &Context) -> Result<Stmt> {
    let body = kernel.body.rewrite(|stmt| {
        let found = stmt.as_loop()?;
        found.annotations.get(STAGE)?;
        let name = found.var.name();
        let pipelined = Pipeline::of(found).and_then(|it| it.emit(stmt.span()));
        let remark = match &pipelined {
            Err(obstacle) => format!("`{name}` not pipelined: {obstacle}"),
            Ok(_) if found.annotations.get(ASYNC_STAGES).is_some() => {
                format!("the asynchronous stages of `{name}` stay synchronous")
            }
            Ok(_) => return pipelined.ok(),
        };
        context.remark(None, stmt.span(), remark);
        pipelined.ok()
    });
    let has_root = kernel.body.as_block().is_some();
    if has_root || body.same(&kernel.body) {
        return Ok(body);
    }
    let root = Block::new("root", Vec::new(), body);
    Ok(kernel.body.with_kind(StmtKind::Block(root)))
}

struct Part {
    stmt: Stmt,
    accesses: Accesses,
    stage: i64,
    order: i64,
}

impl Part {
    fn of<'a>(&'a self, buffer: &'a Buffer) -> impl Iterator<Item = &'a Access> {
        let all = self.accesses.list.iter();
        all.filter(|access| access.buffer.data == buffer.data)
    }

    /// The buffers that one of the two writes and the other uses.
    fn conflicts<'a>(&'a self, other: &'a Part) -> Vec<&'a Buffer> {
        let mut buffers: Vec<&Buffer> = Vec::new();
        for (writer, user) in [(self, other), (other, self)] {
            for write in writer.accesses.writes() {
                let buffer = &write.buffer;
                if !buffers.contains(&buffer) && user.of(buffer).next().is_some() {
                    buffers.push(buffer);
                }
            }
        }
        buffers
    }
}

struct Pipeline<'a> {
    original: &'a Loop,
    /// The buffers of one iteration.
    allocs: Vec<Buffer>,
    parts: Vec<Part>,
}

/// The block, if it only groups statements and holds their buffers.
fn as_group(stmt: &Stmt) -> Option<&Block> {
    stmt.as_block().filter(|block| {
        let has_head = block.predicate.is_some() || block.init.is_some();
        block.iters.is_empty() && block.matches.is_empty() && !has_head
    })
}

impl<'a> Pipeline<'a> {
    fn of(original: &'a Loop) -> Checked<Pipeline<'a>> {
        let (body, mut allocs) = match as_group(&original.body) {
            Some(block) => (&block.body, block.allocs.clone()),
            None => (&original.body, Vec::new()),
        };
        let mut statements = Vec::new();
        for item in body.as_slice() {
            // The prologue, the body and the epilogue of an inner pipeline each have a stage.
            match as_group(item).filter(|block| block.body.as_slice().len() > 1) {
                Some(block) => {
                    allocs.extend(block.allocs.iter().cloned());
                    statements.extend_from_slice(block.body.as_slice());
                }
                None => statements.push(item.clone()),
            }
        }
        let numbers = |key| {
            let numbers = original.annotations.get(key).and_then(Attr::as_ints);
            let count = statements.len();
            numbers
                .filter(|numbers| numbers.len() == count)
                .ok_or_else(|| format!("`{key}` needs a number for each of its {count} statements"))
        };
        let (stages, orders) = (numbers(STAGE)?, numbers(ORDER)?);
        if stages.iter().any(|stage| !(0..=LAST_STAGE).contains(stage)) {
            return Err(format!("its stages must be from 0 to {LAST_STAGE}"));
        }
        if (0..orders.len() as i64).any(|order| !orders.contains(&order)) {
            return Err(format!("`{ORDER}` is not an order of its statements"));
        }
        let numbered = statements.into_iter().zip(stages.into_iter().zip(orders));
        let parts = numbered.map(|(stmt, (stage, order))| Part {
            accesses: Accesses::of(&stmt),
            stmt,
            stage,
            order,
        });
        let pipeline = Pipeline {
            original,
            allocs,
            parts: parts.collect(),
        };
        pipeline.check_form()?;
        Ok(pipeline)
    }

    fn check_form(&self) -> Checked<()> {
        let found = self.original;
        let is_plain = found.kind == LoopKind::Serial && found.min.is_pure();
        let mut layouts = self.allocs.iter().flat_map(Buffer::layout_exprs);
        let varies = layouts.any(|size| !size.is_pure() || size.uses(&found.var));
        let returns = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Return(_));
        let leaves = jumps_out(&found.body) || found.body.any(&mut |stmt| returns(stmt));
        if !is_plain || !found.extent.is_pure() || varies || leaves {
            return Err("it must be serial, run to its end, and have fixed sizes".to_owned());
        }
        for part in &self.parts {
            let defines = matches!(
                part.stmt.kind(),
                StmtKind::Bind { .. } | StmtKind::Allocate { .. } | StmtKind::Declare(_)
            );
            let has_view = part.stmt.any(&mut |stmt| {
                let mut views = stmt.as_block().into_iter().flat_map(|it| &it.matches);
                views.any(|view| self.allocs.contains(&view.source.buffer))
            });
            if defines || has_view || !part.accesses.escaped.is_empty() {
                return Err("its body defines a name, or uses a view or a pointer".to_owned());
            }
        }
        Ok(())
    }

    /// How many copies each of the iteration's buffers needs, so that no statement sees another iteration's values.
    fn versions(&self) -> Checked<Map<&Buffer, i64>> {
        let mut versions: Map<&Buffer, i64> = Map::default();
        let mut spans: Map<&Buffer, i64> = Map::default();
        for (position, early) in self.parts.iter().enumerate() {
            for late in &self.parts[position + 1..] {
                for buffer in early.conflicts(late) {
                    let name = &buffer.name;
                    if (early.stage, early.order) > (late.stage, late.order) {
                        return Err(format!("it would swap two uses of `{name}`"));
                    }
                    let lag = late.stage - early.stage;
                    // A statement that comes first in its step frees its copy for that step.
                    let needed = lag + i64::from(early.order < late.order);
                    if self.allocs.contains(buffer) {
                        let most = versions.entry(buffer).or_insert(1);
                        *most = needed.max(*most);
                        let span = spans.entry(buffer).or_default();
                        *span = lag.max(*span);
                    } else if needed > 1 && !self.is_sliced(buffer, early, late) {
                        return Err(format!("iterations that overlap would share `{name}`"));
                    }
                }
            }
        }
        // TVM saves that copy only where one is then enough.
        for (buffer, count) in &mut versions {
            if *count > 1 {
                *count = spans[buffer] + 1;
            }
        }
        Ok(versions)
    }

    /// Whether an axis of `buffer` is indexed by the loop's variable in all that the two statements do to it.
    fn is_sliced(&self, buffer: &Buffer, a: &Part, b: &Part) -> bool {
        let counter = Some(self.original.var.expr());
        (0..buffer.rank()).any(|axis| {
            let mut accesses = a.of(buffer).chain(b.of(buffer));
            accesses.all(|access| access.buffer == *buffer && access.indices[axis] == counter)
        })
    }

    fn emit(&self, span: Span) -> Checked<Stmt> {
        let found = self.original;
        let mut copies = Copies {
            iteration: found.var.expr() - &found.min,
            buffers: Map::default(),
        };
        let versions = self.versions()?;
        let mut allocs = self.allocs.clone();
        for buffer in &mut allocs {
            if let Some(count @ 2..) = versions.get(&*buffer).copied() {
                *buffer = copies.add(buffer, count);
            }
        }
        let mut parts: Vec<&Part> = self.parts.iter().collect();
        parts.sort_by_key(|part| part.order);
        let parts: Vec<(i64, Stmt)> = parts
            .iter()
            .map(|part| (part.stage, copies.stmt(&part.stmt)))
            .collect();
        let last = parts.iter().map(|(stage, _)| *stage).max().unwrap_or(0);
        let filled = Expr::int(last, found.var.dtype());
        let drained = found.extent.clone().max(&filled);
        let phases = [
            (
                Expr::int(0, filled.dtype()),
                filled.clone(),
                LoopKind::Unrolled,
            ),
            (filled.clone(), &drained - &filled, LoopKind::Serial),
            (
                drained.clone(),
                filled.clone().min(&found.extent),
                LoopKind::Unrolled,
            ),
        ];
        let phases = phases.into_iter().map(|(first, count, kind)| {
            let steps = self.phase(&parts, &first, count, kind, span);
            group(steps, Vec::new(), span)
        });
        Ok(group(Stmt::seq(phases), allocs, span))
    }

    /// The `count` steps from `first` on. A part is left out of those in which it has no iteration.
    fn phase(
        &self,
        parts: &[(i64, Stmt)],
        first: &Expr,
        count: Expr,
        kind: LoopKind,
        span: Span,
    ) -> Stmt {
        let found = self.original;
        let mut steps = Loop::new(
            found.var.fresh(found.var.name().clone()),
            count,
            Stmt::nop(),
        );
        let mut analyzer = Analyzer::new();
        analyzer.bind_range(&steps.var, &steps.range());
        let is_single = steps.extent.is_int(1);
        let step = if is_single {
            first.clone()
        } else {
            steps.var.expr() + first
        };
        let mut body = Vec::new();
        for (stage, stmt) in parts {
            let iteration = analyzer.simplify(&(&step - *stage));
            let exists = iteration
                .clone()
                .ge(0)
                .and(iteration.clone().lt(&found.extent));
            let exists = analyzer.simplify(&exists);
            if exists.is_int(0) || steps.extent.is_int(0) {
                continue;
            }
            let mut shifted = Substitution::renewing();
            shifted.set_var(&found.var, iteration + &found.min);
            let shifted = shifted.stmt(stmt);
            let mut block = match as_group(&shifted) {
                Some(block) => block.clone(),
                None => Block::new("", Vec::new(), shifted),
            };
            block.predicate = (!exists.is_int(1)).then_some(exists);
            body.push(stmt.with_kind(StmtKind::Block(block)));
        }
        if is_single || body.is_empty() {
            return Stmt::seq(body);
        }
        if kind == LoopKind::Serial {
            steps.annotations = found.annotations.clone();
            for key in [STAGE, ORDER, ASYNC_STAGES] {
                steps.annotations.remove(key);
            }
        }
        (steps.kind, steps.body) = (kind, Stmt::seq(body));
        Stmt::new(StmtKind::For(steps), span)
    }
}

/// A block with no iterators around `body`. One that is such a block already gets no second.
fn group(body: Stmt, allocs: Vec<Buffer>, span: Span) -> Stmt {
    if allocs.is_empty() && as_group(&body).is_some() {
        return body;
    }
    let block = Block::new("", Vec::new(), body);
    Stmt::new(StmtKind::Block(Block { allocs, ..block }), span)
}

/// Gives buffers a leading axis, through which the iterations take turns.
struct Copies {
    iteration: Expr,
    buffers: Map<Buffer, Buffer>,
}

impl Copies {
    fn add(&mut self, buffer: &Buffer, count: i64) -> Buffer {
        let mut decl = buffer.decl();
        if let (Some(stride), Some(extent)) = (buffer.strides.first(), buffer.shape.first()) {
            decl.strides.insert(0, stride * extent);
        }
        let dtype = self.iteration.dtype();
        decl.shape.insert(0, Expr::int(count, dtype));
        let copies = decl.build();
        self.buffers.insert(buffer.clone(), copies.clone());
        copies
    }

    fn redirect(&self, buffer: &mut Buffer, indices: &mut Vec<Expr>) -> bool {
        let Some(copies) = self.buffers.get(buffer) else {
            return false;
        };
        indices.insert(0, &self.iteration % &copies.shape[0]);
        *buffer = copies.clone();
        true
    }
}

impl Mutator for Copies {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let expr = mutate_expr_children(self, expr);
        let mut kind = expr.kind().clone();
        if let ExprKind::Load {
            buffer, indices, ..
        } = &mut kind
            && self.redirect(buffer, indices)
        {
            return Expr::spanned(kind, expr.dtype(), expr.span());
        }
        expr
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = mutate_stmt_children(self, stmt);
        let mut kind = stmt.kind().clone();
        match &mut kind {
            StmtKind::Store {
                buffer, indices, ..
            } => {
                self.redirect(buffer, indices);
            }
            StmtKind::Block(block) => (block.reads, block.writes) = (None, None),
            _ => return stmt,
        }
        stmt.with_kind(kind)
    }
}

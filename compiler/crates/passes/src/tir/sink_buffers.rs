use super::Style;
use super::accesses::{Accesses, Frame, FrameId, Usage, shared_depth};
use super::flatten_buffers::is_accessed;
use super::linear::Linear;
use super::lower_match_buffer::without_views;
use super::races::racing_loops;
use super::rehearsal::colliding_loops;
use super::scoped::entry_facts;
use super::written_before::covering_depth;
use crate::Context;
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{
    Block, Buffer, Expr, IterKind, Loop, LoopKind, PrimFunc, Stmt, StmtKind, Var,
};
use tirlab_ir::{DType, Map, Set};
use tirlab_source::Result;

/// Moves each buffer that a block allocates into the innermost loop that holds all of its accesses and whose
/// iterations each write every element that they read.
///
/// Scheduling leaves temporaries at the root, where the iterations of a parallel loop would share them. A parallel
/// loop whose temporary cannot be moved in becomes serial, unless its iterations touch separate parts of it. So does
/// one that plainly races on a parameter.
pub(crate) fn sink(kernel: &PrimFunc, style: Style, context: &Context) -> Result<Stmt> {
    let mut plan = Plan {
        style,
        homes: Map::default(),
        moved: Set::default(),
        contended: racing_loops(kernel),
        barred: Set::default(),
    };
    if style == Style::Own {
        plan.contended.extend(colliding_loops(kernel));
    }
    // TVM's pipeline comes here with its views still in place.
    let analyzed = match style {
        Style::Own => kernel.body.clone(),
        Style::Tvm => {
            plan.bar_loops(&kernel.body);
            without_views(kernel)
        }
    };
    if let Some(all) = Accesses::of(&analyzed) {
        let analyzer = &mut entry_facts(kernel);
        for (buffer, usage) in &all.buffers {
            plan.place(&all, buffer, usage, analyzer);
        }
    }
    if plan.moved.is_empty() && plan.contended.is_empty() {
        return Ok(kernel.body.clone());
    }
    Ok(kernel.body.rewrite(|stmt| match stmt.kind() {
        StmtKind::Block(block) => Some(stmt.with_kind(StmtKind::Block(plan.without_moved(block)?))),
        StmtKind::For(found) => {
            Some(stmt.with_kind(StmtKind::For(plan.rehoused(stmt, found, context)?)))
        }
        _ => None,
    }))
}

struct Plan {
    style: Style,
    /// The buffers that go into each loop.
    homes: Map<Var, Vec<Buffer>>,
    moved: Set<Buffer>,
    /// The parallel loops that must become serial, each with a buffer that its iterations may share.
    contended: Map<Var, Buffer>,
    /// The loops that each buffer may not enter.
    barred: Set<(Buffer, Var)>,
}

impl Plan {
    /// A buffer stays around its views and, as in TVM, outside the loops of an opaque iterator that indexes it.
    fn bar_loops(&mut self, body: &Stmt) {
        body.walk(&mut |stmt| {
            let Some(block) = stmt.as_block() else { return };
            for view in &block.matches {
                stmt.walk(&mut |inner| {
                    let var = inner.as_loop().map(|found| found.var.clone());
                    self.barred
                        .extend(var.map(|var| (view.source.buffer.clone(), var)));
                });
            }
            for iter in block.iters.iter().filter(|it| it.kind == IterKind::Opaque) {
                for access in tirlab_arith::Accesses::inside(block).list {
                    if access.indices.iter().flatten().any(|it| it.uses(&iter.var)) {
                        let loops = iter.value.vars().into_iter();
                        self.barred
                            .extend(loops.map(|var| (access.buffer.clone(), var)));
                    }
                }
            }
        });
    }

    fn place(&mut self, all: &Accesses, buffer: &Buffer, usage: &Usage, analyzer: &mut Analyzer) {
        let Some(first) = usage.accesses.first() else {
            return;
        };
        let depths = usage
            .accesses
            .iter()
            .map(|access| shared_depth(&first.path, &access.path));
        let around = &first.path[..depths.min().unwrap_or(0)];
        let as_in_tvm = self.style == Style::Tvm;
        let divides = |position: usize, analyzer: &mut Analyzer| match &all.frames[around[position]]
        {
            Frame::Loop { range, .. } if as_in_tvm && range.extent.is_int(1) => true,
            Frame::Loop { var, .. } => {
                !usage.escapes && is_divided(all, usage, var, &around[..position], analyzer)
            }
            Frame::Guard(_) => true,
            Frame::Unknown => false,
        };
        let mut depth = 0;
        if !usage.escapes && !all.has_jumps && buffer.layout_exprs().all(Expr::is_pure) {
            depth = private_depth(all, usage, around, analyzer);
            // Iterations that each keep to a slice of their own carry nothing either.
            while as_in_tvm && depth < around.len() && divides(depth, analyzer) {
                depth += 1;
            }
            if as_in_tvm && usage.accesses.iter().all(|it| !it.is_write) {
                depth = around.len();
            }
            let is_barred = |frame: &FrameId| match &all.frames[*frame] {
                Frame::Loop { var, .. } => self.barred.contains(&(buffer.clone(), var.clone())),
                _ => false,
            };
            depth = around[..depth].iter().position(is_barred).unwrap_or(depth);
        }
        if let Some((var, _)) = loops(all, &around[..depth]).last() {
            self.homes
                .entry(var.clone())
                .or_default()
                .push(buffer.clone());
            self.moved.insert(buffer.clone());
        }
        for (position, frame) in around.iter().enumerate().skip(depth) {
            if let Frame::Loop {
                var,
                kind: LoopKind::Parallel,
                ..
            } = &all.frames[*frame]
                && !divides(position, analyzer)
            {
                self.contended.insert(var.clone(), buffer.clone());
            }
        }
    }

    /// `None` if the block mentions no buffer that moves.
    fn without_moved(&self, block: &Block) -> Option<Block> {
        let declared = block
            .reads
            .iter()
            .chain(&block.writes)
            .flatten()
            .map(|region| &region.buffer);
        if !declared
            .chain(&block.allocs)
            .any(|buffer| self.moved.contains(buffer))
        {
            return None;
        }
        let mut block = Block {
            reads: None,
            writes: None,
            ..block.clone()
        };
        block.allocs.retain(|buffer| !self.moved.contains(buffer));
        Some(block)
    }

    /// `None` if the loop gets no buffer and keeps its kind.
    fn rehoused(&mut self, stmt: &Stmt, found: &Loop, context: &Context) -> Option<Loop> {
        let (allocs, contended) = (
            self.homes.remove(&found.var),
            self.contended.get(&found.var),
        );
        if allocs.is_none() && contended.is_none() {
            return None;
        }
        let (mut new, mut allocs) = (found.clone(), allocs.unwrap_or_default());
        if self.style == Style::Tvm {
            allocs.retain(|buffer| {
                let housed = into_only_user(&new.body, buffer);
                housed.map(|body| new.body = body).is_none()
            });
        }
        if let Some(first) = allocs.first() {
            let home = Block::new(format!("{}_scope", first.name), Vec::new(), new.body);
            new.body = stmt.with_kind(StmtKind::Block(Block { allocs, ..home }));
        }
        if let Some(buffer) = contended {
            let text = format!(
                "`{}` made serial: its iterations may share elements of `{}`",
                found.var.name(),
                buffer.name
            );
            context.remark(None, stmt.span(), text);
            new.kind = LoopKind::Serial;
        }
        Some(new)
    }
}

/// `body` with `buffer` allocated by the innermost block that holds all of its uses, if no loop lies between.
fn into_only_user(body: &Stmt, buffer: &Buffer) -> Option<Stmt> {
    let views = |block: &Block| {
        block
            .matches
            .iter()
            .any(|found| found.source.buffer == *buffer)
    };
    let uses = |stmt: &Stmt| {
        is_accessed(stmt, buffer) || stmt.any(&mut |inner| inner.as_block().is_some_and(views))
    };
    let mut items = body.as_slice().to_vec();
    let mut users = items.iter_mut().filter(|item| uses(item));
    let (Some(user), None) = (users.next(), users.next()) else {
        return None;
    };
    let mut block = user.as_block()?.clone();
    let mut is_in_head = views(&block);
    user.for_each_expr(|expr| {
        is_in_head |= expr.any(&mut |part| part.as_load().is_some_and(|load| load.0 == buffer))
    });
    if is_in_head && !views(&block) {
        return None;
    }
    match into_only_user(&block.body, buffer) {
        Some(body) if !is_in_head && !block.init.as_ref().is_some_and(uses) => block.body = body,
        _ => block.allocs.push(buffer.clone()),
    }
    *user = user.with_kind(StmtKind::Block(block));
    Some(Stmt::seq(items))
}

fn loops<'a>(
    all: &'a Accesses,
    path: &'a [FrameId],
) -> impl Iterator<Item = (&'a Var, &'a LoopKind)> {
    path.iter().filter_map(|&frame| match &all.frames[frame] {
        Frame::Loop { var, kind, .. } => Some((var, kind)),
        _ => None,
    })
}

/// How many of the frames `around` all accesses carry no value from one pass through them to the next.
fn private_depth(
    all: &Accesses,
    usage: &Usage,
    around: &[FrameId],
    analyzer: &mut Analyzer,
) -> usize {
    /// Bounds the search in code that was unrolled by hand.
    const STORES_TRIED: usize = 32;
    let is_vectorized = |&frame: &FrameId| {
        matches!(
            all.frames[frame],
            Frame::Loop {
                kind: LoopKind::Vectorized,
                ..
            }
        )
    };
    let mut depth = around
        .iter()
        .position(is_vectorized)
        .unwrap_or(around.len());
    let mut writes = Vec::new();
    for access in &usage.accesses {
        if loops(all, &around[..depth]).next().is_none() {
            return 0;
        }
        if access.is_write {
            writes.push(access);
            continue;
        }
        let frames = [&usage.outside[..], &access.path].concat();
        depth = all.within(&frames, analyzer, |analyzer| {
            let mut best = 0;
            for write in writes.iter().take(STORES_TRIED) {
                best = best.max(covering_depth(all, usage, write, access, analyzer).unwrap_or(0));
                if best >= depth {
                    break;
                }
            }
            best.min(depth)
        });
    }
    depth
}

/// Whether some dimension gives each iteration of the loop over `var` a slice of its own.
fn is_divided(
    all: &Accesses,
    usage: &Usage,
    var: &Var,
    outer: &[FrameId],
    analyzer: &mut Analyzer,
) -> bool {
    let is_outer = |used: &Var| {
        loops(all, &usage.outside)
            .chain(loops(all, outer))
            .any(|(outer, _)| outer == used)
    };
    let rank = usage.accesses[0].indices.len();
    (0..rank).any(|axis| {
        let mut slice: Option<Linear> = None;
        usage.accesses.iter().all(|access| {
            let index = Linear::of(&access.indices[axis]);
            let (start, within) = index.partition(|atom| {
                atom.as_var()
                    .is_some_and(|used| used == var || is_outer(used))
            });
            let width = start.factor_of(var);
            let frames = [&usage.outside[..], &access.path].concat();
            let bounds = all.within(&frames, analyzer, |analyzer| {
                analyzer.bounds(&within.to_expr(DType::I64))
            });
            bounds.min >= 0
                && bounds.max < width
                && *slice.get_or_insert_with(|| start.clone()) == start
        })
    })
}

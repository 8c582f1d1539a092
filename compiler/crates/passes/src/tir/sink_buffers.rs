use super::accesses::{Accesses, Frame, FrameId, Usage, shared_depth};
use super::linear::Linear;
use super::races::racing_loops;
use super::scoped::entry_facts;
use super::written_before::covering_depth;
use crate::Context;
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{Block, Buffer, Expr, Loop, LoopKind, PrimFunc, Stmt, StmtKind, Var};
use tirlab_ir::{DType, Map, Set};
use tirlab_source::Result;

/// Moves each buffer that a block allocates into the innermost loop that holds all of its accesses and whose
/// iterations each write every element that they read.
///
/// Scheduling leaves temporaries at the root, where the iterations of a parallel loop would share them. A parallel
/// loop whose temporary cannot be moved in becomes serial, unless its iterations touch separate parts of it. So does
/// one that plainly races on a parameter.
pub(super) fn sink_buffers(kernel: &PrimFunc, context: &Context) -> Result<Stmt> {
    let all = Accesses::of(&kernel.body);
    let analyzer = &mut entry_facts(kernel);
    let mut homes: Map<Var, Vec<Buffer>> = Map::default();
    let mut moved: Set<Buffer> = Set::default();
    let mut contended = racing_loops(kernel);
    for (all, (buffer, usage)) in all
        .iter()
        .flat_map(|all| std::iter::repeat(all).zip(&all.buffers))
    {
        let Some(first) = usage.accesses.first() else {
            continue;
        };
        let shared = usage
            .accesses
            .iter()
            .map(|access| shared_depth(&first.path, &access.path))
            .min()
            .unwrap_or(0);
        let around = &first.path[..shared];
        let is_movable =
            !usage.escapes && !all.has_jumps && buffer.layout_exprs().all(Expr::is_pure);
        let depth = if is_movable {
            private_depth(all, usage, around, analyzer)
        } else {
            0
        };
        if let Some((var, _)) = loops(all, &around[..depth]).last() {
            homes.entry(var.clone()).or_default().push(buffer.clone());
            moved.insert(buffer.clone());
        }
        for (position, &frame) in around.iter().enumerate().skip(depth) {
            if let Frame::Loop {
                var,
                kind: LoopKind::Parallel,
                ..
            } = &all.frames[frame]
                && (usage.escapes || !is_divided(all, usage, var, &around[..position], analyzer))
            {
                contended.insert(var.clone(), buffer.clone());
            }
        }
    }
    if moved.is_empty() && contended.is_empty() {
        return Ok(kernel.body.clone());
    }
    Ok(kernel.body.rewrite(|stmt| match stmt.kind() {
        StmtKind::Block(block) => {
            let declared = block
                .reads
                .iter()
                .chain(&block.writes)
                .flatten()
                .map(|region| &region.buffer);
            declared
                .chain(&block.allocs)
                .any(|buffer| moved.contains(buffer))
                .then(|| {
                    let allocs = block
                        .allocs
                        .iter()
                        .filter(|buffer| !moved.contains(buffer))
                        .cloned()
                        .collect();
                    stmt.with_kind(StmtKind::Block(Block {
                        allocs,
                        reads: None,
                        writes: None,
                        ..block.clone()
                    }))
                })
        }
        StmtKind::For(found)
            if homes.contains_key(&found.var) || contended.contains_key(&found.var) =>
        {
            let mut new: Loop = found.clone();
            if let Some(allocs) = homes.remove(&found.var) {
                let home = Block::new(format!("{}_scope", allocs[0].name), Vec::new(), new.body);
                new.body = stmt.with_kind(StmtKind::Block(Block { allocs, ..home }));
            }
            if let Some(buffer) = contended.get(&found.var) {
                let (var, name) = (found.var.name(), &buffer.name);
                context.remark(
                    None,
                    stmt.span(),
                    format!("`{var}` made serial: its iterations may share elements of `{name}`"),
                );
                new.kind = LoopKind::Serial;
            }
            Some(stmt.with_kind(StmtKind::For(new)))
        }
        _ => None,
    }))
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

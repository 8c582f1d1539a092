//! Shrinks shared and local buffers, which a schedule leaves as large as whole tensors.

use tirlab_ir::Attr;
use tirlab_ir::tir::{
    Block, Buffer, BufferRegion, Expr, GpuOp, MatchBuffer, MemoryLevel, PrimFunc, Range, Stmt,
    StmtKind, Var,
};
use tirlab_source::{Result, Span};

use crate::Context;
use crate::tir::{self, Style};

/// Marks a block whose views are hidden, with their position in the list of such blocks.
const HIDDEN: &str = "tirlab.hidden_views";

/// Moves each shared or local buffer into the innermost loop that carries none of its values.
///
/// This must precede unifying the bindings: only while a cooperative fetch is a loop can it be seen to fill a tile.
pub(super) fn place(kernel: &PrimFunc, context: &Context) -> Result<Stmt> {
    let Some(root) = kernel.body.as_block() else {
        return Ok(kernel.body.clone());
    };
    // A global buffer stays with the host, which allocates it.
    let is_global = |buffer: &Buffer| buffer.scope.level() == Some(MemoryLevel::Device);
    let (global, allocs): (Vec<Buffer>, Vec<Buffer>) =
        root.allocs.iter().cloned().partition(is_global);
    let rest = kernel.body.with_kind(StmtKind::Block(Block {
        allocs,
        ..root.clone()
    }));
    let placed = with_views_as_loops(&kernel.with_body(rest.clone()), |kernel| {
        tir::sink(kernel, Style::Tvm, context)
    })?;
    Ok(match placed.as_block() {
        Some(root) if !placed.same(&rest) => placed.with_kind(StmtKind::Block(Block {
            allocs: [global, root.allocs.clone()].concat(),
            ..root.clone()
        })),
        _ => kernel.body.clone(),
    })
}

/// Shrinks each buffer to what those who share one copy of it touch. A kernel without blocks has its final buffers.
pub(super) fn compact(kernel: &PrimFunc) -> Result<Stmt> {
    if !kernel.has_blocks() {
        return Ok(kernel.body.clone());
    }
    with_views_as_loops(kernel, |kernel| Ok(tir::compact(kernel, Style::Tvm)))
}

/// A matched view, and the counters of the loops that stand for it.
struct Hidden {
    matched: MatchBuffer,
    counters: Vec<Var>,
}

/// A wmma operation reaches its tiles through pointers, which no analysis follows. For the length of `rewrite`, loops
/// that load or store each tile stand in for the views, and afterwards tell where the tiles have gone.
fn with_views_as_loops(
    kernel: &PrimFunc,
    rewrite: impl FnOnce(&PrimFunc) -> Result<Stmt>,
) -> Result<Stmt> {
    let mut hidden: Vec<Vec<Hidden>> = Vec::new();
    let probed = kernel.body.rewrite(|stmt| {
        let block = stmt
            .as_block()
            .filter(|block| block.init.is_none() && !block.matches.is_empty())?;
        let op = block.body.as_gpu_op().filter(|op| op.is_wmma())?;
        let (stand_in, views) = hide(block, op, hidden.len(), stmt.span());
        hidden.push(views);
        Some(stmt.with_kind(StmtKind::Block(stand_in)))
    });
    let rewritten = rewrite(&kernel.with_body(probed.clone()))?;
    if rewritten.same(&probed) {
        return Ok(kernel.body.clone());
    }
    Ok(rewritten.rewrite(|stmt| {
        let mut block = stmt.as_block()?.clone();
        let views = &hidden[block.annotations.remove(HIDDEN)?.as_int()? as usize];
        let (operation, probes) = block.body.as_slice().split_last()?;
        let views = views.iter().zip(probes.iter().step_by(2));
        block.matches = views
            .map(|(view, probe)| recover(view, probe))
            .collect::<Option<_>>()?;
        block.body = operation.clone();
        Some(stmt.with_kind(StmtKind::Block(block)))
    }))
}

fn hide(block: &Block, op: GpuOp, number: usize, span: Span) -> (Block, Vec<Hidden>) {
    let (written, also_read) = match op {
        GpuOp::FillFragment { tile, .. } | GpuOp::LoadMatrix { tile, .. } => {
            (Some(tile.fragment), None)
        }
        GpuOp::StoreMatrix { matrix, .. } => {
            (matrix.address.as_access_pointer().map(|it| it.0), None)
        }
        GpuOp::MultiplyMatrices([d, _, _, c]) => (Some(d.fragment), Some(c.fragment)),
        _ => (None, None),
    };
    let mut matches = block.matches.clone();
    matches.sort_by_key(|matched| written == Some(&matched.buffer.data));
    let (mut probes, mut views) = (Vec::new(), Vec::new());
    for matched in matches {
        let data = Some(&matched.buffer.data);
        // With two nests for each view, no buffer can be moved into one of them.
        let (first, counters) = probe(&matched.source, data == written && data != also_read, span);
        probes.extend([first, probe(&matched.source, data == written, span).0]);
        views.push(Hidden { matched, counters });
    }
    let stand_in = Block {
        matches: Vec::new(),
        reads: None,
        writes: None,
        annotations: block
            .annotations
            .clone()
            .with(HIDDEN, Attr::Int(number as i64)),
        body: Stmt::seq(probes.into_iter().chain([block.body.clone()])),
        ..block.clone()
    };
    (stand_in, views)
}

/// A nest that loads or stores every element of `region`, and its counters.
fn probe(region: &BufferRegion, is_store: bool, span: Span) -> (Stmt, Vec<Var>) {
    let (buffer, ranges) = (&region.buffer, &region.ranges);
    let counters: Vec<Var> = ranges
        .iter()
        .map(|range| Var::new("i", range.extent.dtype()))
        .collect();
    let indices = ranges
        .iter()
        .zip(&counters)
        .map(|(range, counter)| &range.min + counter.expr());
    let mut nest = if is_store {
        Stmt::store(buffer, indices.collect(), Expr::int(0, buffer.dtype), span)
    } else {
        Stmt::new(
            StmtKind::Evaluate(Expr::load(buffer, indices.collect())),
            span,
        )
    };
    for (range, counter) in ranges.iter().zip(&counters).rev() {
        nest = Stmt::serial(counter.clone(), range.extent.clone(), nest, span);
    }
    (nest, counters)
}

/// The view again, of the region that `probe` now covers.
fn recover(view: &Hidden, mut probe: &Stmt) -> Option<MatchBuffer> {
    while let Some(found) = probe.as_loop() {
        probe = &found.body;
    }
    let (buffer, indices) = match probe.kind() {
        StmtKind::Store {
            buffer, indices, ..
        } => (buffer, &indices[..]),
        StmtKind::Evaluate(load) => load.as_load()?,
        _ => return None,
    };
    let at_start = |index: &Expr| {
        let counters = view.counters.iter();
        counters.fold(index.clone(), |index, counter| {
            index.substitute(counter, &Expr::i32(0))
        })
    };
    let ranges = indices
        .iter()
        .zip(&view.matched.source.ranges)
        .map(|(index, old)| Range {
            min: at_start(index).cast(old.min.dtype()),
            extent: old.extent.clone(),
        });
    let source = BufferRegion {
        buffer: buffer.clone(),
        ranges: ranges.collect(),
    };
    Some(MatchBuffer {
        buffer: view.matched.buffer.clone(),
        source,
    })
}

//! Keeping only a sliding window of a temporary, and computing each of its elements once.

use super::dependence::reduces_over;
use super::instances::knowing;
use super::layout::check_plain_uses;
use super::scope::{Leaf, Scope};
use super::state::refuse;
use super::tile::Tile;
use super::tree::{Accessing, Redeclaring, Site, predicate, with_allocs};
use super::{BlockRef, BufferIndex, Schedule};
use tirlab_arith::{Access, Accesses, Analyzer};
use tirlab_ir::tir::{
    Block, Buffer, Expr, IterKind, Loop, LoopKind, Mutator, Range, StmtKind, Var,
};
use tirlab_source::Result;

/// An axis along which one loop moves the window by less than its width.
struct Slide {
    axis: usize,
    /// The position of the loop, outermost first.
    depth: usize,
    width: i64,
    overlap: i64,
}

/// The axes along which successive windows overlap, outermost loop first. `None` unless each axis is moved forward by
/// one loop at most, in equal steps, and each loop moves one axis at most.
fn slides(analyzer: &Analyzer, window: &[Range], loops: &[&Loop]) -> Option<Vec<Slide>> {
    let (mut slides, mut taken) = (Vec::new(), Vec::new());
    for (axis, range) in window.iter().enumerate() {
        let width = range.extent.as_int()?;
        let moves = |found: &Loop| !found.extent.is_int(1) && range.min.uses(&found.var);
        let mut movers = (0..loops.len()).filter(|depth| moves(loops[*depth]));
        let Some(depth) = movers.next() else {
            continue;
        };
        let step = analyzer.linear(&range.min, &loops[depth].var)?.0.as_int()?;
        if movers.next().is_some() || taken.contains(&depth) || step <= 0 {
            return None;
        }
        taken.push(depth);
        if step < width {
            slides.push(Slide {
                axis,
                depth,
                width,
                overlap: width - step,
            });
        }
    }
    slides.sort_by_key(|slide| slide.depth);
    Some(slides)
}

/// The box that `write` stores, if it stores all of that box that lies in its buffer.
fn window(analyzer: &mut Analyzer, write: &Access) -> Option<Vec<Range>> {
    let tile = Tile::of(analyzer, write)?;
    let offset = |range: &Range| {
        let var = Var::new("offset", range.min.dtype());
        (var, Range::up_to(range.extent.clone()))
    };
    let offsets: Vec<(Var, Range)> = tile.ranges.iter().map(offset).collect();
    let axes = tile.ranges.iter().zip(&offsets);
    let point: Vec<Expr> = axes
        .map(|(range, (var, _))| &range.min + var.expr())
        .collect();
    let axes = point.iter().zip(&write.buffer.shape);
    let inside = axes.flat_map(|(index, extent)| [index.clone().ge(0), index.clone().lt(extent)]);
    let is_whole = knowing(analyzer, &offsets, &inside.collect::<Vec<_>>(), |known| {
        let guards = tile.guards_at(&point);
        guards.iter().all(|guard| known.can_prove(guard))
    });
    is_whole.then_some(tile.ranges)
}

/// The block with those of its spatial iterators that index `axis` of `buffer` made opaque, if it has any. That keeps
/// TVM from moving the buffer into the loop that rolls it.
fn in_fixed_order(block: &Block, buffer: &Buffer, axis: usize) -> Option<Block> {
    let mut accesses = Accesses::inside(block).list;
    accesses.retain(|access| access.buffer == *buffer);
    let (mut block, mut changed) = (block.clone(), false);
    for iter in &mut block.iters {
        let mut indices = accesses.iter().flat_map(|access| &access.indices[axis]);
        if iter.kind == IterKind::Spatial && indices.any(|index| index.uses(&iter.var)) {
            (iter.kind, changed) = (IterKind::Opaque, true);
        }
    }
    changed.then_some(block)
}

impl Schedule {
    /// Folds a temporary, whose tiles overlap, to the width of one tile along the outermost such axis, and has its
    /// block skip what the last tile computed.
    pub fn rolling_buffer(&mut self, target: BlockRef, write_buffer_index: usize) -> Result<()> {
        let (site, mut block) = self.block_site(target)?;
        let scope = Scope::around(&site, &block)?;
        let old = &self.buffer(target, BufferIndex::Write(write_buffer_index))?;
        scope.check_owns(old, "it cannot be folded")?;
        scope.check_self_contained(self)?;
        check_plain_uses(scope.site.stmt(), old)?;
        let shared = self.loops_with_consumers(&scope, &block, old)?;
        let (loops, mut analyzer) = (shared.loops(), self.analyzer(&shared));
        let writes = scope.leaf().accesses_below(&shared, old);
        let write = writes.iter().rfind(|access| access.is_write);
        let found = write.and_then(|write| {
            let indices: Vec<Expr> = write.indices.iter().cloned().collect::<Option<_>>()?;
            let window = window(&mut analyzer, write)?;
            Some((indices, slides(&analyzer, &window, &loops)?, window))
        });
        let Some((indices, slides, window)) = found.filter(|found| !found.1.is_empty()) else {
            refuse!(
                "the tiles of buffer `{}` must be boxes of a fixed size that overlap, with one loop for each axis that moves",
                old.name
            );
        };
        let is_new = slides.iter().map(|slide| {
            let found = loops[slide.depth];
            let offset = &indices[slide.axis] - &window[slide.axis].min;
            let is_fresh = tirlab_arith::simplify(&offset).ge(slide.overlap);
            found.var.expr().lt(&found.min + 1).or(is_fresh)
        });
        block.predicate = predicate(block.predicate.take().into_iter().chain(is_new));
        let name = block.name.clone();

        let Slide { axis, width, .. } = slides[0];
        let mut folded = old.decl();
        folded.shape[axis] = Expr::int(width, old.shape[axis].dtype());
        let new = &folded.build();
        let indices = |indices: &[Expr]| {
            let mut indices = indices.to_vec();
            indices[axis] = &indices[axis] % width;
            indices
        };
        let body = site.with_block(block).rewrite(|stmt| {
            let block = in_fixed_order(stmt.as_block()?, old, axis)?;
            Some(stmt.with_kind(StmtKind::Block(block)))
        });
        let body = Redeclaring(Accessing { old, new, indices }).stmt(&body);
        self.commit(with_allocs(&body, &scope.site, |all| {
            all.retain(|buffer| buffer != old);
            all.push(new.clone());
        }))?;
        // Each now depends on earlier iterations.
        let consumers = scope.consumers().into_iter().filter_map(Leaf::block);
        let names: Vec<_> = consumers.map(|block| block.name.clone()).collect();
        self.irregular.extend(names.into_iter().chain([name]));
        self.record(format_args!(
            "rolling_buffer(block={target}, write_buffer_index={write_buffer_index})"
        ));
        Ok(())
    }

    /// The place that holds a block and the readers of its output, if each of its iterations makes and uses a tile.
    fn loops_with_consumers(&self, scope: &Scope, block: &Block, buffer: &Buffer) -> Result<Site> {
        let (leaf, consumers) = (scope.leaf(), scope.consumers());
        let mut shared = leaf.site.clone();
        for consumer in &consumers {
            self.check_regular(consumer)?;
            shared = shared.shared_with(&consumer.site);
        }
        let is_one_store = leaf.accesses.writes().all(|it| it.loops.is_empty());
        let is_whole = leaf.outputs().len() == 1 && is_one_store && buffer.is_dense();
        if consumers.is_empty() || shared.loops().is_empty() || !is_whole {
            refuse!(
                "block `{}` must store one element of buffer `{}`, in a loop that it shares with its consumers",
                block.name,
                buffer.name
            );
        }
        for found in shared.loops() {
            let is_in_order = matches!(found.kind, LoopKind::Serial | LoopKind::Unrolled);
            let is_fixed = found.min.as_int().is_some() && found.extent.as_int().is_some();
            if !is_in_order || !is_fixed || reduces_over(block, found) {
                refuse!(
                    "loop `{}` must run in order between constant bounds, and not step through a reduction of block `{}`",
                    found.var.name(),
                    block.name
                );
            }
        }
        Ok(shared)
    }
}

//! Primitives that change what a block declares that it reads and writes. tirlab's checks go by the body in any case.

use super::layout::numbered_buffers;
use super::state::refuse;
use super::{BlockRef, BufferIndex, IndexMap, Schedule};
use tirlab_arith::{Access, Accesses, Analyzer};
use tirlab_ir::tir::{Block, Buffer, BufferRegion, Expr, Range};
use tirlab_ir::{Attr, join};
use tirlab_source::Result;

/// A box that holds all of the accesses to `buffer`.
pub(super) fn region_of(analyzer: &Analyzer, accesses: &[Access], buffer: &Buffer) -> Vec<Range> {
    let own = accesses.iter().filter(|access| access.buffer == *buffer);
    let boxes = own.map(|access| access.region(analyzer, &[]));
    let union = boxes.reduce(|a, b| {
        let axes = a.iter().zip(&b);
        axes.map(|(a, b)| analyzer.union(a, b)).collect()
    });
    union.unwrap_or_else(|| BufferRegion::whole(buffer).ranges)
}

/// The block's `T.reads` or `T.writes`. Those that it leaves out are inferred first, since TVM wants both or neither.
fn declared(block: &mut Block, is_write: bool) -> &mut Vec<BufferRegion> {
    let [reads, writes] = [false, true].map(|is_write| {
        let mut accesses = Accesses::inside(block).list;
        accesses.retain(|access| access.is_write == is_write);
        let region = |buffer| BufferRegion {
            ranges: region_of(&Analyzer::new(), &accesses, &buffer),
            buffer,
        };
        let buffers = numbered_buffers(block, is_write).into_iter();
        buffers.map(region).collect::<Vec<_>>()
    });
    let reads = block.reads.get_or_insert(reads);
    let writes = block.writes.get_or_insert(writes);
    if is_write { writes } else { reads }
}

impl Schedule {
    /// Takes the regions at `positions` out of a block's `T.reads`, or its `T.writes`.
    pub fn unsafe_hide_buffer_access(
        &mut self,
        target: BlockRef,
        is_write: bool,
        positions: &[usize],
    ) -> Result<()> {
        let (site, mut block) = self.block_site(target)?;
        let regions = declared(&mut block, is_write);
        if let Some(position) = positions.iter().find(|at| **at >= regions.len()) {
            let count = regions.len();
            refuse!("the block declares {count} such regions, so there is none at {position}");
        }
        let mut position = 0;
        regions.retain(|_| {
            position += 1;
            !positions.contains(&(position - 1))
        });
        self.commit(site.with_block(block))?;
        let verb = if is_write { "write" } else { "read" };
        self.record(format_args!(
            "unsafe_hide_buffer_access(block={target}, buf_type=\"{verb}\", buf_index_array=[{}])",
            join(positions)
        ));
        Ok(())
    }

    /// Declares the region of one of a block's buffers. `bounds` takes the iterators, and gives the start and the end
    /// of each axis in turn.
    pub fn annotate_buffer_access(
        &mut self,
        target: BlockRef,
        index: BufferIndex,
        bounds: &IndexMap,
    ) -> Result<()> {
        let (site, mut block) = self.block_site(target)?;
        let buffer = self.buffer(target, index)?;
        let point: Vec<Expr> = block.iters.iter().map(|iter| iter.var.expr()).collect();
        let ends = bounds.apply(&point);
        if bounds.rank() != point.len() || ends.len() != 2 * buffer.rank() {
            refuse!(
                "the function must take the {} iterators of block `{}`, and give a range for each of the {} axes of buffer `{}`",
                point.len(),
                block.name,
                buffer.rank(),
                buffer.name
            );
        }
        let ranges = ends.chunks(2).map(|ends| Range {
            min: ends[0].clone(),
            extent: tirlab_arith::simplify(&(&ends[1] - &ends[0])),
        });
        let region = BufferRegion {
            ranges: ranges.collect(),
            buffer,
        };
        let (verb, position) = index.parts();
        let regions = declared(&mut block, matches!(index, BufferIndex::Write(_)));
        match regions.iter_mut().find(|old| old.buffer == region.buffer) {
            Some(old) => *old = region,
            None => regions.push(region),
        }
        let key = format!("explicit_{verb}_region");
        let marked = block.annotations.get(&key).and_then(Attr::as_ints);
        let mut marked = marked.unwrap_or_default();
        if !marked.contains(&(position as i64)) {
            marked.push(position as i64);
        }
        block.annotations.set(&key, Attr::ints(marked));
        self.commit(site.with_block(block))?;
        self.record(format_args!(
            "annotate_buffer_access(block={target}, buffer_index={position}, buf_type=\"{verb}\", gen_new_ranges={})",
            bounds.in_pairs()
        ));
        Ok(())
    }
}

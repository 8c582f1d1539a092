//! Primitives that mark a loop or a block, and leave its structure alone.

use super::state::{quoted, refuse};
use super::{BlockRef, LoopRef, NodeRef, Schedule};
use tirlab_ir::tir::{Block, Loop, LoopKind, StmtKind, ThreadAxis};
use tirlab_ir::{Attr, Attrs, join};
use tirlab_source::Result;

impl Schedule {
    /// Runs the iterations of a loop on several threads.
    pub fn parallel(&mut self, target: LoopRef) -> Result<()> {
        self.set_kind(target, LoopKind::Parallel)?;
        self.record(format_args!("parallel(loop={target})"));
        Ok(())
    }

    /// Runs the iterations of a loop as the lanes of vectors.
    pub fn vectorize(&mut self, target: LoopRef) -> Result<()> {
        self.set_kind(target, LoopKind::Vectorized)?;
        self.record(format_args!("vectorize(loop={target})"));
        Ok(())
    }

    /// Marks the loop to be unrolled.
    pub fn unroll(&mut self, target: LoopRef) -> Result<()> {
        self.set_kind(target, LoopKind::Unrolled)?;
        self.record(format_args!("unroll(loop={target})"));
        Ok(())
    }

    /// Binds a loop to a GPU thread index such as `threadIdx.x`.
    pub fn bind(&mut self, target: LoopRef, thread_axis: &str) -> Result<()> {
        if let ThreadAxis::Other(_) = ThreadAxis::from(thread_axis) {
            refuse!(
                "`{thread_axis}` is no axis of a GPU: those are blockIdx, threadIdx and vthread, each with .x, .y or .z"
            );
        }
        self.set_kind(target, LoopKind::bound(thread_axis))?;
        self.record(format_args!(
            "bind(loop={target}, thread_axis={})",
            quoted(thread_axis)
        ));
        Ok(())
    }

    fn set_kind(&mut self, target: LoopRef, kind: LoopKind) -> Result<()> {
        let (site, found) = self.loop_site(target)?;
        let found = Loop { kind, ..found };
        if found.kind != LoopKind::Unrolled {
            self.check_parallel(&site, &found)?;
        }
        self.commit(site.with_loop(found))
    }

    /// Adds an annotation to a block or a loop.
    pub fn annotate(&mut self, target: impl Into<NodeRef>, key: &str, value: Attr) -> Result<()> {
        let target = target.into();
        self.edit_annotations(target, |annotations| match annotations.get(key) {
            Some(old) if *old != value => {
                refuse!("there already is an annotation `{key}`, of {old}")
            }
            _ => {
                annotations.set(key, value.clone());
                Ok(())
            }
        })?;
        self.record(format_args!(
            "annotate(block_or_loop={target}, ann_key={}, ann_val={value})",
            quoted(key)
        ));
        Ok(())
    }

    /// Removes an annotation.
    pub fn unannotate(&mut self, target: impl Into<NodeRef>, key: &str) -> Result<()> {
        let target = target.into();
        self.edit_annotations(target, |annotations| match annotations.remove(key) {
            Some(_) => Ok(()),
            None => refuse!("there is no annotation `{key}` to remove"),
        })?;
        self.record(format_args!(
            "unannotate(block_or_loop={target}, ann_key={})",
            quoted(key)
        ));
        Ok(())
    }

    /// Asks that the stride of an axis of a block's output be `offset` modulo `factor`. On a CPU it is only noted.
    pub fn storage_align(
        &mut self,
        block: BlockRef,
        buffer_index: usize,
        axis: i64,
        factor: i64,
        offset: i64,
    ) -> Result<()> {
        let buffer = self.buffer(block, super::BufferIndex::Write(buffer_index))?;
        let rank = buffer.rank() as i64;
        if !(-rank..rank).contains(&axis) || factor <= 0 {
            refuse!(
                "buffer `{}` has {rank} axes and the factor must be positive, but the axis is {axis} and the factor {factor}",
                buffer.name
            );
        }
        self.edit_annotations(block.into(), |annotations| {
            const KEY: &str = "buffer_dim_align";
            let entry = [
                buffer_index as i64,
                axis.rem_euclid(rank),
                factor,
                offset.rem_euclid(factor),
            ];
            let mut entries = annotations
                .get(KEY)
                .and_then(Attr::as_list)
                .unwrap_or_default()
                .to_vec();
            entries.retain(|old| {
                !old.as_ints()
                    .is_some_and(|old| old.starts_with(&entry[..2]))
            });
            entries.push(Attr::ints(entry));
            annotations.set(KEY, Attr::List(entries));
            Ok(())
        })?;
        self.record(format_args!(
            "storage_align(block={block}, buffer_index={buffer_index}, axis={axis}, factor={factor}, offset={offset})"
        ));
        Ok(())
    }

    /// Lists a block's iterators in another order.
    pub fn reorder_block_iter_var(&mut self, target: BlockRef, order: &[usize]) -> Result<()> {
        let (site, block) = self.block_site(target)?;
        let count = block.iters.len();
        if order.len() != count || !(0..count).all(|at| order.contains(&at)) {
            refuse!(
                "block `{}` has {count} iterators, and [{}] is not an order of them",
                block.name,
                join(order)
            );
        }
        let iters = order.iter().map(|at| block.iters[*at].clone()).collect();
        self.commit(site.with_block(Block { iters, ..block }))?;
        self.record(format_args!(
            "reorder_block_iter_var(block={target}, new_order=[{}])",
            join(order)
        ));
        Ok(())
    }

    fn edit_annotations(
        &mut self,
        target: NodeRef,
        edit: impl FnOnce(&mut Attrs) -> Result<()>,
    ) -> Result<()> {
        let site = self.site(target)?;
        let mut kind = site.stmt().kind().clone();
        if let StmtKind::For(Loop { annotations, .. })
        | StmtKind::Block(Block { annotations, .. }) = &mut kind
        {
            edit(annotations)?;
        }
        self.commit(site.replaced(site.stmt().with_kind(kind)))
    }
}

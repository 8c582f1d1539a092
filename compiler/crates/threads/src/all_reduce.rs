//! Replaces each all-reduce with a tree of additions in shared memory.

use tirlab_ir::Attr;
use tirlab_ir::tir::{Barrier, BufferDecl, Expr, GpuOp, MemoryScope, Reducer, Stmt, StmtKind};
use tirlab_source::{Result, Span, bail, unsupported};

use crate::launch::{Axis, Launch, numbering};
use crate::reductions::assign;
use crate::rewrite::{as_counter, map_children};

/// How an all-reduce sorts the threads of a block into groups, each of which gets one result.
pub struct Groups {
    /// The threads in each group.
    pub size: i64,
    /// The number of a thread's group.
    pub group: Expr,
    /// A thread's number within its group.
    pub rank: Expr,
}

impl Groups {
    /// The distances over which ranks are combined, in order: `rank` takes in `rank + distance`, if it is below that.
    pub fn distances(&self) -> impl Iterator<Item = i64> + use<> {
        let levels = (self.size.max(1) as u64)
            .next_power_of_two()
            .trailing_zeros();
        (0..levels).rev().map(|level| 1 << level)
    }
}

impl Launch {
    /// The groups of an all-reduce over these `threads`.
    pub fn groups(&self, threads: &[Expr]) -> Result<Groups> {
        // TVM's simplifier leaves a zero for an index that has one value.
        for index in threads.iter().filter(|index| !index.is_int(0)) {
            if !self
                .threads()
                .any(|axis| as_counter(index) == Some(&axis.var))
            {
                bail!(
                    Span::NONE,
                    "an all-reduce combines over the indices of threads, and {index} is none"
                );
            }
        }
        let is_combined = |axis: &&Axis| {
            threads
                .iter()
                .any(|index| as_counter(index) == Some(&axis.var))
        };
        let (combined, apart): (Vec<&Axis>, Vec<&Axis>) = self.threads().partition(is_combined);
        let (rank, size) = numbering(combined);
        let Some(size) = size.as_int() else {
            unsupported!(
                Span::NONE,
                "an all-reduce over {size} threads, which is not a constant,"
            );
        };
        let group = numbering(apart).0;
        Ok(Groups { size, group, rank })
    }

    /// The same launch, with shared memory and barriers in place of its all-reduces.
    pub fn without_all_reduces(self) -> Result<Launch> {
        let body = self.lower_all_reduces(&self.body, None)?;
        Ok(self.with_body(body))
    }

    fn lower_all_reduces(&self, stmt: &Stmt, reducer: Option<&Reducer>) -> Result<Stmt> {
        if let StmtKind::Attr {
            node: Attr::Reducer(inner),
            body,
            ..
        } = stmt.kind()
        {
            return self.lower_all_reduces(body, Some(inner));
        }
        let Some(GpuOp::AllReduce {
            values,
            predicate,
            destinations,
            threads,
        }) = stmt.as_gpu_op()
        else {
            return map_children(stmt, |child| self.lower_all_reduces(child, reducer));
        };
        let span = stmt.span();
        let Some(reducer) = reducer else {
            bail!(
                span,
                "this all-reduce has no `reduce_scope` around it to give its reducer"
            );
        };
        let groups = self.groups(threads).map_err(|error| error.or_at(span))?;
        let Groups { size, group, rank } = &groups;
        let staging = |value: &Expr| {
            BufferDecl::new(
                "red_buf",
                value.dtype(),
                vec![self.thread_count()],
                MemoryScope::Shared,
            )
            .build()
        };
        let buffers: Vec<_> = values.iter().map(staging).collect();
        let slots = |rank: Expr| -> Vec<Expr> {
            let slot = group * *size + rank;
            buffers
                .iter()
                .map(|buffer| buffer.at([slot.clone()]).at(span))
                .collect()
        };
        let (own, wait) = (slots(rank.clone()), Barrier::Block.stmt(span));
        let offered = values.iter().zip(&reducer.identities);
        let offered = offered.map(|(value, identity)| {
            Expr::if_then_else(predicate.clone(), value.clone(), identity.clone())
        });
        let mut items: Vec<Stmt> = buffers
            .iter()
            .map(|it| Stmt::allocate(it.clone(), span))
            .collect();
        items.extend([assign(&own, offered.collect(), span), wait.clone()]);
        for distance in groups.distances() {
            let step = assign(&own, reducer.combine(&own, &slots(rank + distance)), span);
            let has_partner = rank.clone().lt(distance.min(size - distance));
            items.extend([Stmt::guarded(has_partner, step, span), wait.clone()]);
        }
        // The last barrier keeps the result until all have read it, if a loop comes round again.
        items.extend([assign(destinations, slots(Expr::i32(0)), span), wait]);
        Ok(Stmt::seq(items))
    }
}

//! Folding a block into its consumers, or into its producer.

use super::index_map::invert;
use super::scope::{Leaf, Scope};
use super::state::refuse;
use super::tree::{Redeclaring, Site, domains_of, predicate, undeclared, with_allocs};
use super::{BlockRef, Schedule};
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{
    Block, Buffer, Expr, ExprKind, IterKind, Mutator, Stmt, Substitution, Var, mutate_expr_children,
};
use tirlab_source::Result;

/// The one store of a block that has only spatial iterators.
fn single_store(block: &Block) -> Result<(&Buffer, &[Expr], &Expr)> {
    if let Some(iter) = block
        .iters
        .iter()
        .find(|iter| iter.kind != IterKind::Spatial)
    {
        refuse!(
            "block `{}` must have only spatial iterators, but `{}` is not one",
            block.name,
            iter.var.name()
        );
    }
    match block.body.as_store() {
        Some(store)
            if block.init.is_none()
                && block.allocs.is_empty()
                && block.matches.is_empty()
                && !store.2.dtype().is_vector() =>
        {
            Ok(store)
        }
        _ => refuse!(
            "the body of block `{}` must be a single store of a scalar",
            block.name
        ),
    }
}

/// A block's iterators as functions of the indices at which it accesses a buffer.
struct Inverse {
    axes: Vec<Var>,
    values: Vec<Expr>,
}

impl Inverse {
    fn new(
        analyzer: &mut Analyzer,
        block: &Block,
        buffer: &Buffer,
        indices: &[Expr],
    ) -> Result<Inverse> {
        let axes: Vec<Var> = indices
            .iter()
            .map(|index| Var::new("axis", index.dtype()))
            .collect();
        let outputs: Vec<Expr> = axes.iter().map(Var::expr).collect();
        match invert(analyzer, &domains_of(block), indices, &outputs) {
            Some(values) => Ok(Inverse { axes, values }),
            None => refuse!(
                "the indices at which block `{}` uses buffer `{}` must determine its iterators",
                block.name,
                buffer.name
            ),
        }
    }

    fn at(&self, block: &Block, indices: &[Expr]) -> Substitution {
        let mut axes: Substitution = self.axes.iter().zip(indices.iter().cloned()).collect();
        // Each copy of a `T.Let` needs a variable of its own.
        let mut iters = Substitution::renewing();
        block
            .iters
            .iter()
            .zip(&self.values)
            .for_each(|(iter, value)| iters.set_var(&iter.var, axes.expr(value)));
        iters
    }
}

/// Replaces each load of one buffer.
struct Loads<'a, F> {
    buffer: &'a Buffer,
    replace: F,
}

impl<F: FnMut(&[Expr]) -> Expr> Mutator for Loads<'_, F> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let expr = mutate_expr_children(self, expr);
        match expr.as_load() {
            Some((buffer, indices)) if buffer == self.buffer => (self.replace)(indices),
            _ => expr,
        }
    }
}

fn check_plain_reads(reader: &Leaf, buffer: &Buffer) -> Result<()> {
    let stmt = reader.site.stmt();
    let is_matched = stmt.any(&mut |stmt| {
        stmt.as_block().is_some_and(|block| {
            block
                .matches
                .iter()
                .any(|found| found.source.buffer == *buffer)
        })
    });
    let is_wide = stmt.any_expr(&mut |expr| {
        matches!(expr.kind(), ExprKind::Load { buffer: found, predicate, .. } if found == buffer && (predicate.is_some() || expr.dtype().is_vector()))
    });
    if is_matched || is_wide || reader.accesses.escaped.contains(&buffer.data) {
        refuse!(
            "{} reads buffer `{}` through a view, a pointer or a vector, not element by element",
            reader.describe(),
            buffer.name
        );
    }
    Ok(())
}

fn only_producer(scope: &Scope) -> Result<(&Leaf, &Block)> {
    let (name, producers) = (scope.leaf().describe(), scope.producers());
    let [leaf] = producers[..] else {
        let count = producers.len();
        refuse!("{name} must have exactly one producer, but it has {count}")
    };
    match leaf.block() {
        Some(block) => Ok((leaf, block)),
        None => refuse!("the producer of {name} is not a block"),
    }
}

/// The indices of the one element of `buffer` that each instance of `block` is sure to read.
fn only_read<'a>(leaf: &Leaf, block: &'a Block, buffer: &Buffer) -> Result<&'a [Expr]> {
    check_plain_reads(leaf, buffer)?;
    let mut reads = Vec::new();
    block.body.walk_exprs(&mut |expr| match expr.as_load() {
        Some((found, indices)) if found == buffer => reads.push(indices),
        _ => {}
    });
    reads.dedup();
    let mut all = leaf.accesses.reads();
    let is_certain = all.any(|it| it.buffer == *buffer && it.guards.is_empty() && !it.is_uncertain);
    match reads[..] {
        [read] if is_certain => Ok(read),
        _ => refuse!(
            "each instance of block `{}` must read exactly one element of buffer `{}`",
            block.name,
            buffer.name
        ),
    }
}

/// The conditions under which `consumer` has an instance that reads the element that was `written`. `iters` gives that
/// instance.
fn consumed_where(
    analyzer: &Analyzer,
    consumer: &Block,
    iters: &mut Substitution,
    read: &[Expr],
    written: &[Expr],
) -> Vec<Expr> {
    let mut guards = Vec::new();
    for iter in &consumer.iters {
        let value = iters.expr(&iter.var.expr());
        guards.push(iter.domain.min.clone().le(&value));
        guards.push(value.lt(iter.domain.end()));
    }
    for (read, written) in read.iter().zip(written) {
        guards.push(iters.expr(read).equals(written));
    }
    guards.retain(|guard| !analyzer.can_prove(guard));
    guards
}

impl Schedule {
    /// Checks that the producer at `leaf` is whole, and that only the block at `consumer` reads its `buffer`.
    fn check_only_consumer(
        &self,
        leaf: &Leaf,
        producer: &Block,
        consumer: &Site,
        buffer: &Buffer,
    ) -> Result<()> {
        let scope = Scope::around(&leaf.site, producer)?;
        scope.check_self_contained(self)?;
        let mut readers = scope.consumers().into_iter();
        if let Some(other) = readers.find(|other| !other.site.contains(consumer)) {
            refuse!(
                "{} also reads buffer `{}`, which would be gone",
                other.describe(),
                buffer.name
            );
        }
        Ok(())
    }

    /// Puts a block's value in the place of each load of its output, and removes the block and the buffer.
    pub fn compute_inline(&mut self, target: BlockRef) -> Result<()> {
        let (site, block) = self.block_site(target)?;
        let scope = Scope::around(&site, &block)?;
        let (buffer, indices, value) = single_store(&block)?;
        scope.check_owns(
            buffer,
            &format!("block `{}` cannot be inlined away", block.name),
        )?;
        scope.check_self_contained(self)?;
        let consumers = scope.consumers();
        consumers
            .iter()
            .try_for_each(|consumer| check_plain_reads(consumer, buffer))?;
        let inverse = Inverse::new(&mut self.analyzer(&scope.site), &block, buffer, indices)?;
        let emptied = site.own_nest().replaced(Stmt::nop());
        let mut inliner = Redeclaring(Loads {
            buffer,
            replace: |indices: &[Expr]| inverse.at(&block, indices).expr(value),
        });
        let body = with_allocs(&inliner.stmt(&emptied), &scope.site, |allocs| {
            allocs.retain(|found| found != buffer)
        });
        for consumer in consumers {
            let shares_loop = scope
                .producers()
                .iter()
                .any(|producer| !producer.site.shared_with(&consumer.site).loops().is_empty());
            if shares_loop {
                self.check_regular(consumer)?;
                consumer
                    .block()
                    .map_or(Ok(()), |block| self.check_flow(&body, &block.name))?;
            }
        }
        self.commit(body)?;
        self.record(format_args!("compute_inline(block={target})"));
        Ok(())
    }

    /// Has a block's only producer compute the block's value too, and removes the block and the buffer between them.
    pub fn reverse_compute_inline(&mut self, target: BlockRef) -> Result<()> {
        let (site, block) = self.block_site(target)?;
        let scope = Scope::around(&site, &block)?;
        let (output, output_indices, value) = single_store(&block)?;
        scope.check_self_contained(self)?;
        let (leaf, producer) = only_producer(&scope)?;
        let (buffer, written, produced) = single_store(producer)?;
        let consequence = format!(
            "block `{}` cannot take the place of the store to it",
            block.name
        );
        scope.check_owns(buffer, &consequence)?;
        self.check_only_consumer(leaf, producer, &site, buffer)?;
        let read = only_read(scope.leaf(), &block, buffer)?;
        let mut analyzer = self.analyzer(&leaf.site);
        let mut iters = Inverse::new(&mut analyzer, &block, buffer, read)?.at(&block, written);
        let guards = consumed_where(&analyzer, &block, &mut iters, read, written);
        let is_regular = guards.is_empty();
        let mut bindings: Substitution = producer
            .iters
            .iter()
            .map(|iter| (&iter.var, iter.value.clone()))
            .collect();
        let guards = producer.predicate.iter().cloned().chain(
            guards
                .iter()
                .map(|guard| bindings.expr(&analyzer.simplify(guard))),
        );
        let indices = output_indices
            .iter()
            .map(|index| analyzer.simplify(&iters.expr(index)))
            .collect();
        let value = Loads {
            buffer,
            replace: |_: &[Expr]| Substitution::renewing().expr(produced),
        }
        .expr(&iters.expr(value));
        let merged = Block {
            predicate: predicate(guards),
            body: Stmt::store(output, indices, value, block.body.span()),
            ..producer.clone()
        };
        let emptied = site.own_nest().replaced(Stmt::nop());
        let body = Site::of_block(&emptied, &producer.name)
            .map_or(emptied, |(site, _)| site.with_block(undeclared(merged)));
        let body = with_allocs(&body, &scope.site, |allocs| {
            allocs.retain(|found| found != buffer)
        });
        self.check_flow(&body, &producer.name)?;
        self.check_kinds_around(&body, &producer.name)?;
        self.commit(body)?;
        if !is_regular {
            self.irregular.insert(producer.name.clone());
        }
        self.record(format_args!("reverse_compute_inline(block={target})"));
        Ok(())
    }
}

//! Splitting a reduction into partial results and their total.

use super::cache::buffer_like;
use super::dependence::{binds, reduces_over};
use super::reduction::{Update, copied, spatial_iters};
use super::scope::{Leaf, Scope, only_block};
use super::state::refuse;
use super::tree::{Site, predicate, undeclared, with_allocs, wrapped};
use super::{BlockRef, LoopRef, Schedule};
use tirlab_arith::{Analyzer, conjuncts};
use tirlab_ir::Name;
use tirlab_ir::tir::{
    BinaryOp, Block, BlockIter, Buffer, Expr, IterKind, Loop, LoopKind, Mutator, Stmt, StmtKind,
    Substitution,
};
use tirlab_source::Result;

/// A reduction, and the buffer that will hold its partial results.
struct Factoring<'a> {
    block: &'a Block,
    update: Update<'a>,
    /// The loop that gets a partial result for each iteration.
    factored: &'a Loop,
    /// The other reduction loops, which step through each partial result.
    steps: Vec<&'a Loop>,
    partials: Buffer,
    /// The axis of `partials` that the factored loop indexes.
    axis: usize,
}

fn iterator_over(found: &Loop, kind: IterKind) -> BlockIter {
    BlockIter {
        var: found.var.fresh(format!("v{}", found.var.name())),
        kind,
        domain: found.range(),
        value: found.var.expr(),
    }
}

fn reduction_iters(block: &Block) -> impl Iterator<Item = &BlockIter> {
    let iters = block.iters.iter();
    iters.filter(|iter| iter.kind == IterKind::Reduce)
}

/// `lane`, and then the block's iterators with `steps` in the places of those that reduce. Traces count on this order,
/// since moving the block makes a loop for each.
fn in_order_of(block: &Block, lane: BlockIter, mut steps: Vec<BlockIter>) -> Vec<BlockIter> {
    let mut iters = vec![lane];
    for old in &block.iters {
        if old.kind != IterKind::Reduce {
            iters.push(old.clone());
            continue;
        }
        for var in old.value.vars() {
            let position = steps.iter().position(|it| it.value.as_var() == Some(&var));
            iters.extend(position.map(|position| steps.remove(position)));
        }
    }
    iters
}

impl Factoring<'_> {
    fn partial_at(&self, lane: &BlockIter) -> Vec<Expr> {
        let mut indices = self.update.indices.to_vec();
        indices.insert(self.axis, lane.var.expr());
        indices
    }

    /// The block's conditions on the reduction loops, and its others.
    fn guards(&self) -> (Vec<Expr>, Vec<Expr>) {
        let is_stepping = |guard: &Expr| {
            let mut loops = self.steps.iter().chain([&self.factored]);
            loops.any(|found| guard.uses(&found.var))
        };
        let all = self.block.predicate.iter().flat_map(conjuncts);
        all.partition(is_stepping)
    }

    /// What a partial result starts from.
    fn identity(&self, init: &Stmt, renamed: &mut Substitution) -> Result<Expr> {
        Ok(match (self.update.op, init.as_store()) {
            (BinaryOp::Add | BinaryOp::BitXor, _) => Expr::int(0, self.partials.dtype),
            (BinaryOp::Mul, _) => Expr::int(1, self.partials.dtype),
            // The rest are idempotent, so the init may be counted many times.
            (_, Some((_, _, value))) => renamed.expr(value),
            _ => refuse!(
                "the init of block `{}` must be a single store",
                self.block.name
            ),
        })
    }

    /// The block that makes the partial results. `loops` are all those around it.
    fn partial_block(
        &self,
        name: Name,
        init: &Stmt,
        loops: &[&Loop],
        analyzer: &Analyzer,
    ) -> Result<Block> {
        let (block, partials, span) = (self.block, &self.partials, self.block.body.span());
        let lane = iterator_over(self.factored, IterKind::Spatial);
        let steps = self.steps.iter();
        let steps: Vec<_> = steps
            .map(|it| iterator_over(it, IterKind::Reduce))
            .collect();
        let added = steps.iter().chain([&lane]);
        let added = added.filter_map(|iter| Some((iter.value.as_var()?, iter.var.expr())));
        let mut renamed: Substitution = added.collect();
        for iter in reduction_iters(block) {
            let value = if iter.domain.extent.is_int(1) {
                iter.domain.min.clone()
            } else {
                renamed.expr(&iter.value)
            };
            renamed.set_var(&iter.var, value);
        }
        let identity = self.identity(init, &mut renamed)?;
        // A guard of the reduction loops goes around the term, so that every partial result still gets its init.
        let (step_guards, guards) = self.guards();
        let step_guard = renamed.expr(&Expr::all(step_guards));
        if loops.iter().any(|found| step_guard.uses(&found.var)) {
            refuse!(
                "the predicate of block `{}` ties its reduction loops to other loops",
                block.name
            );
        }
        let mut value = renamed.expr(self.update.term);
        if !analyzer.can_prove(&step_guard) {
            value = Expr::if_then_else(step_guard, value, identity.clone());
        }
        let indices = self.partial_at(&lane);
        let indices: Vec<Expr> = indices.iter().map(|index| renamed.expr(index)).collect();
        let mut init = None;
        if !steps.is_empty() {
            init = Some(Stmt::store(partials, indices.clone(), identity, span));
            let so_far = partials.at(indices.clone());
            value = self.update.value.updated(self.update.op, so_far, value);
        }
        Ok(undeclared(Block {
            name,
            iters: in_order_of(block, lane, steps),
            predicate: predicate(guards),
            init,
            body: Stmt::store(partials, indices, value, span),
            ..block.clone()
        }))
    }

    /// The block that reduces the partial results, to take the place of `old`.
    fn total_block(&self, old: &Stmt) -> Stmt {
        let (block, update) = (self.block, &self.update);
        let lane = iterator_over(self.factored, IterKind::Reduce);
        let partial = self.partials.at(self.partial_at(&lane));
        let so_far = update.buffer.at(update.indices);
        let total = update.value.updated(update.op, so_far, partial);
        let indices = update.indices.to_vec();
        let total = undeclared(Block {
            iters: [vec![lane], spatial_iters(block)].concat(),
            predicate: predicate(self.guards().1),
            body: Stmt::store(update.buffer, indices, total, block.body.span()),
            ..block.clone()
        });
        let starts = reduction_iters(block).map(|iter| (&iter.var, iter.domain.min.clone()));
        let mut at_start: Substitution = starts.collect();
        at_start.stmt(&old.with_kind(StmtKind::Block(total)))
    }
}

/// `own` are the loops that hold only the block, and `shared` those around them.
fn check_loops(block: &Block, factored: &Loop, shared: &[&Loop], own: &[&Loop]) -> Result<()> {
    let name = factored.var.name();
    let reduces = |found: &&&Loop| reduces_over(block, found) || found.var == factored.var;
    if let Some(found) = shared.iter().find(reduces) {
        refuse!(
            "reduction loop `{}` of block `{}` also holds other statements",
            found.var.name(),
            block.name
        );
    }
    if !binds(block, factored, IterKind::Reduce) || factored.kind != LoopKind::Serial {
        refuse!(
            "loop `{name}` must be serial and bound to a reduction iterator of block `{}`",
            block.name
        );
    }
    let is_mixed = |found: &&&Loop| {
        binds(block, found, IterKind::Reduce) && binds(block, found, IterKind::Spatial)
    };
    if let Some(found) = own.iter().find(is_mixed) {
        refuse!(
            "loop `{}` is bound to both spatial and reduction iterators of block `{}`",
            found.var.name(),
            block.name
        );
    }
    let defines_buffers = !block.matches.is_empty() || !block.allocs.is_empty();
    let varies = shared.iter().any(|found| factored.extent.uses(&found.var));
    if defines_buffers || varies || !factored.min.is_int(0) {
        refuse!(
            "loop `{name}` must start at zero and have a fixed extent, and block `{}` may not define buffers",
            block.name
        );
    }
    Ok(())
}

/// The buffer of partial results, and its new axis.
fn partials_of(output: &Buffer, factored: &Loop, factor_axis: i64) -> Result<(Buffer, usize)> {
    let rank = output.rank() as i64;
    if !(-rank - 1..=rank).contains(&factor_axis) {
        refuse!(
            "buffer `{}` has {rank} axes, so the factor axis must be from {} to {rank}, but it is {factor_axis}",
            output.name,
            -rank - 1
        );
    }
    let axis = factor_axis.rem_euclid(rank + 1) as usize;
    let mut shape = output.shape.clone();
    shape.insert(axis, factored.extent.clone());
    let name = format!("{}.rf", output.name);
    Ok((buffer_like(output, name, shape, &output.scope), axis))
}

impl Schedule {
    /// Keeps a partial result for each iteration of a reduction loop, along a new axis of a new buffer,
    /// and then reduces those. Returns the block that makes the partial results.
    pub fn rfactor(&mut self, target: LoopRef, factor_axis: i64) -> Result<BlockRef> {
        let (at, factored) = self.loop_site(target)?;
        let (leaf, block) = &only_block(&at, &factored)?;
        let scope = Scope::around(&leaf.site, block)?;
        let (nest, all) = (leaf.site.own_nest(), leaf.site.loops());
        let (shared, own) = all.split_at(all.len() - (leaf.site.path().len() - nest.path().len()));
        check_loops(block, &factored, shared, own)?;
        let init = self.check_reduction(&scope, &nest, block)?;
        let update = Update::of(block)?;
        let (partials, axis) = partials_of(update.buffer, &factored, factor_axis)?;
        let (steps, kept): (Vec<&Loop>, Vec<&Loop>) = own
            .iter()
            .partition(|found| found.var != factored.var && binds(block, found, IterKind::Reduce));
        let factoring = Factoring {
            block,
            update,
            factored: &factored,
            steps,
            partials: partials.clone(),
            axis,
        };

        let name = self.free_name(&format!("{}_rf", block.name));
        let first =
            factoring.partial_block(name.clone(), &init, &all, &self.analyzer(&leaf.site))?;
        let first = leaf.site.stmt().with_kind(StmtKind::Block(first));
        let stands_apart = !shared.is_empty() && self.can_leave_loops(&scope, leaf, &all);
        let around = if stands_apart { &all[..] } else { own };
        let mut renamed = Substitution::renewing();
        let copies = copied(around.iter().copied(), "", &mut renamed);
        let first = wrapped(copies.iter(), renamed.stmt(&first));
        let second = wrapped(kept.into_iter(), factoring.total_block(leaf.site.stmt()));
        let body = match Site::of_loop(&nest.replaced(second.clone()), &all[0].var) {
            Some((site, _)) if stands_apart => {
                site.replaced(Stmt::seq([first, site.stmt().clone()]))
            }
            _ => nest.replaced(Stmt::seq([first, second])),
        };
        self.commit(with_allocs(&body, &scope.site, |all| all.push(partials)))?;
        let handle = self.block_handle(&name);
        Ok(self.record_one(
            handle,
            format_args!("rfactor(loop={target}, factor_axis={factor_axis})"),
        ))
    }

    /// As in TVM, the partial results get copies of all of a block's `loops`, unless those make their inputs or
    /// repeat its instances.
    fn can_leave_loops(&self, scope: &Scope, leaf: &Leaf, loops: &[&Loop]) -> bool {
        let Some((outermost, _)) = Site::of_loop(&self.func.body, &loops[0].var) else {
            return false;
        };
        let mut producers = scope.producers().into_iter();
        let is_fed = producers.any(|producer| outermost.contains(&producer.site));
        !is_fed && self.distinguishes(&outermost, leaf).len() == loops.len()
    }
}

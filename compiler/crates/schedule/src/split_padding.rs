//! Turning a block that pads into one that fills and one that copies the interior.

use super::reduction::copied;
use super::scope::{Scope, only_block};
use super::state::refuse;
use super::tree::{predicate, undeclared, wrapped};
use super::{BlockRef, LoopRef, Schedule};
use tirlab_arith::{Analyzer, conjuncts};
use tirlab_ir::tir::{
    Block, Expr, Intrinsic, IterKind, Loop, Mutator, Range, Stmt, StmtKind, Substitution,
};
use tirlab_source::Result;

/// A block that stores `T.if_then_else(inside, value, constant)`, as a block for each arm.
struct Padding {
    inside: Expr,
    interior: Block,
    fill: Block,
}

impl Padding {
    fn of(block: &Block) -> Option<Padding> {
        let (buffer, indices, stored) = block.body.as_store()?;
        let Some((Intrinsic::IfThenElse, [inside, value, constant])) = stored.as_intrinsic() else {
            return None;
        };
        let is_plain = block.init.is_none() && block.matches.is_empty();
        let is_spatial = block.iters.iter().all(|it| it.kind == IterKind::Spatial);
        let is_known = inside.is_pure() && !inside.may_trap() && !inside.dtype().is_vector();
        if !is_plain || !is_spatial || !is_known || constant.as_scalar().is_none() {
            return None;
        }
        let storing = |value: &Expr| Block {
            body: Stmt::store(buffer, indices.to_vec(), value.clone(), block.body.span()),
            ..undeclared(block.clone())
        };
        Some(Padding {
            inside: inside.clone(),
            interior: storing(value),
            fill: storing(constant),
        })
    }

    /// Narrows each iterator that has one of `loops` to itself to the values at which the condition can hold.
    fn narrow(&mut self, loops: &mut [Loop], analyzer: &mut Analyzer) {
        for position in 0..self.interior.iters.len() {
            let iter = &self.interior.iters[position];
            let Some(own) = own_loop(&self.interior, position, loops) else {
                continue;
            };
            let bounds =
                analyzer.with_assumption(&self.inside, |known| known.bounds(&iter.var.expr()));
            if bounds.min < 0 || bounds.min > bounds.max || !bounds.is_finite() {
                continue;
            }
            let extent = Expr::int(bounds.max - bounds.min + 1, iter.var.dtype());
            let (var, shifted) = (iter.var.clone(), iter.var.expr() + bounds.min);
            loops[own].extent = extent.clone().cast(loops[own].var.dtype());
            analyzer.bind_range(&loops[own].var, &loops[own].range());
            let domain = Range::up_to(extent);
            analyzer.bind_range(&var, &domain);
            self.interior.iters[position].domain = domain;
            self.inside = self.inside.substitute(&var, &shifted);
            let body = self.interior.body.substitute(&var, &shifted);
            self.interior.body = body.rewrite_exprs(|part| {
                let is_index = part.dtype().is_integer() && part.is_pure() && part.uses(&var);
                is_index.then(|| tirlab_arith::simplify(part))
            });
        }
    }
}

/// The position of the loop that is the whole value of an iterator, if nothing else depends on that loop.
fn own_loop(block: &Block, position: usize, loops: &[Loop]) -> Option<usize> {
    let iter = &block.iters[position];
    let var = iter.value.as_var()?;
    let own = loops.iter().position(|found| found.var == *var)?;
    let values = block.iters.iter().map(|other| &other.value);
    let ranges = loops.iter().flat_map(|found| [&found.min, &found.extent]);
    let users = values.chain(ranges).chain(&block.predicate);
    let is_alone = users.filter(|user| user.uses(var)).count() == 1;
    let is_literal = iter.domain.min.is_int(0) && iter.domain.extent.as_int().is_some();
    (is_alone && is_literal && loops[own].range() == iter.domain).then_some(own)
}

impl Schedule {
    /// Whether [`Schedule::decompose_padding`] would be accepted.
    pub fn can_decompose_padding(&self, block: BlockRef, target: LoopRef) -> bool {
        self.clone().decompose_padding(block, target).is_ok()
    }

    /// Fills the output of a padding block with its constant, before a loop, and has the block store only the
    /// interior. Returns the filling block.
    pub fn decompose_padding(&mut self, block: BlockRef, target: LoopRef) -> Result<BlockRef> {
        let ((site, found), (outer, first)) = (self.block_site(block)?, self.loop_site(target)?);
        Scope::around(&site, &found)?.check_self_contained(self)?;
        if only_block(&outer, &first)?.1.name != found.name {
            refuse!(
                "block `{}` is not inside loop `{}`",
                found.name,
                first.var.name()
            );
        }
        let Some(mut padding) = Padding::of(&found) else {
            refuse!(
                "block `{}` must store `T.if_then_else(condition on its iterators, value, constant)`",
                found.name
            );
        };
        let inner = site.loops_below(&outer).into_iter().cloned();
        let mut loops: Vec<Loop> = std::iter::once(first).chain(inner).collect();
        let in_place = |block: Block| site.stmt().with_kind(StmtKind::Block(block));

        let name = self.free_name(&format!("{}_pad_const", found.name));
        padding.fill.name = name.clone();
        let mut renamed = Substitution::renewing();
        let fill_loops = copied(loops.iter(), "", &mut renamed);
        let fill = renamed.stmt(&in_place(padding.fill.clone()));

        let mut analyzer = self.analyzer(&site);
        padding.narrow(&mut loops, &mut analyzer);
        let mut interior = padding.interior;
        let iters = interior.iters.iter();
        let mut values: Substitution = iters.map(|it| (&it.var, it.value.clone())).collect();
        let mut guards = conjuncts(&padding.inside);
        guards.retain(|guard| !analyzer.can_prove(guard));
        let guards: Vec<Expr> = guards.iter().map(|guard| values.expr(guard)).collect();
        interior.predicate = predicate(interior.predicate.take().into_iter().chain(guards));

        let nests = [
            wrapped(fill_loops.iter(), fill),
            wrapped(loops.iter(), in_place(interior)),
        ];
        self.commit(outer.replaced(Stmt::seq(nests)))?;
        // The block no longer makes all of its output.
        self.irregular.insert(found.name.clone());
        let handle = self.block_handle(&name);
        Ok(self.record_one(
            handle,
            format_args!("decompose_padding(block={block}, loop={target})"),
        ))
    }
}

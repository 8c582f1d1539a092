//! Wrapping a nest of loops in a block, so that a tile counts as one instance.

use super::dependence::{binds, check_init_first};
use super::instances::determined;
use super::reduction::spatial_iters;
use super::scope::{Scope, only_block};
use super::state::refuse;
use super::tile::Tile;
use super::tree::{predicate, ranges_of, undeclared, wrapped};
use super::{BlockRef, LoopRef, Schedule};
use tirlab_arith::{Analyzer, conjuncts};
use tirlab_ir::Name;
use tirlab_ir::tir::{
    Block, BlockIter, Expr, IterKind, Loop, Mutator, Range, Stmt, StmtKind, Substitution,
};
use tirlab_source::{Diagnostic, Result, Span};

/// The loops that go inside the new block, and those that stay outside it.
struct Cut<'a> {
    /// From the loop that is blockized down.
    inner: Vec<&'a Loop>,
    outer: Vec<&'a Loop>,
    block: &'a Block,
    /// The parts of the block's predicate that use an inner loop.
    inner_guards: Vec<Expr>,
    analyzer: Analyzer,
    /// Knows the same, but leaves the variable of a loop of one iteration in place.
    verbatim: Analyzer,
}

/// An iterator as `outer * size + inner`.
struct Halves {
    outer: BlockIter,
    /// `None` if no inner loop moves it.
    inner: Option<BlockIter>,
    joined: Expr,
}

fn uses_loop(expr: &Expr, loops: &[&Loop]) -> bool {
    loops.iter().any(|found| expr.uses(&found.var))
}

impl Cut<'_> {
    fn name(&self) -> &str {
        self.inner[0].var.name()
    }

    /// The box of the block's domain that one run of the inner loops covers.
    fn tile(&mut self) -> Result<Tile> {
        let values: Vec<Expr> = self
            .block
            .iters
            .iter()
            .map(|iter| iter.value.clone())
            .collect();
        let (ranges, guards) = (ranges_of(&self.inner), &self.inner_guards);
        let bounds = self
            .inner
            .iter()
            .flat_map(|found| [&found.min, &found.extent]);
        let is_rigid = !guards
            .iter()
            .chain(bounds)
            .any(|expr| uses_loop(expr, &self.outer));
        if let Some(tile) = Tile::new(&mut self.analyzer, &values, &ranges, guards)
            && is_rigid
            && (!guards.is_empty() || tile.is_full())
            && determined(&mut self.analyzer, &values, &ranges, guards).len() == ranges.len()
        {
            return Ok(tile);
        }
        refuse!(
            "the loops from `{}` down must run block `{}` once over a box of fixed size, with no ragged edge",
            self.name(),
            self.block.name
        )
    }

    /// Splits an iterator that the inner loops take through `range`.
    fn halves(&self, iter: &BlockIter, range: &Range) -> Result<Halves> {
        let (analyzer, dtype) = (&self.analyzer, iter.var.dtype());
        let offset = analyzer.simplify(&(&iter.value - &range.min));
        let moves_outside = uses_loop(&iter.value, &self.outer) && !range.min.is_int(0);
        let size = if moves_outside {
            &range.extent
        } else {
            &iter.domain.extent
        };
        let is_whole = analyzer.can_prove_equal(size, &range.extent)
            || !self.inner_guards.is_empty() && range.min.is_int(0);
        let is_aligned =
            iter.domain.min.is_int(0) && analyzer.simplify(&(&range.min % size)).is_int(0);
        if uses_loop(&offset, &self.outer) || !is_whole || !is_aligned {
            refuse!(
                "iterator `{}` of block `{}` is not `outer * size + inner`, with only `inner` from the loops inside `{}`",
                iter.var.name(),
                self.block.name,
                self.name()
            );
        }
        let half = |suffix: &str, extent: Expr, value: Expr| BlockIter {
            var: iter.var.fresh(format!("{}_{suffix}", iter.var.name())),
            kind: iter.kind,
            domain: Range::up_to(extent.cast(dtype)),
            value: value.cast(dtype),
        };
        let tiles = analyzer.simplify(&iter.domain.extent.clone().ceil_div(size));
        let outer = half("o", tiles, analyzer.simplify(&(&range.min / size)));
        let start = if outer.domain.extent.is_int(1) {
            Expr::int(0, dtype)
        } else {
            outer.var.expr() * size
        };
        if !uses_loop(&iter.value, &self.inner) {
            return Ok(Halves {
                outer,
                inner: None,
                joined: start,
            });
        }
        let inner = half("i", size.clone(), self.as_written(&iter.value, offset));
        Ok(Halves {
            joined: start + inner.var.expr(),
            outer,
            inner: Some(inner),
        })
    }

    /// `offset` in the words of the user's binding `value`, if that says the same with the outer loops at their start.
    fn as_written(&self, value: &Expr, offset: Expr) -> Expr {
        let at_start = self.outer.iter().fold(value.clone(), |value, found| {
            value.substitute(&found.var, &found.min)
        });
        let at_start = self.verbatim.simplify(&at_start);
        if self.analyzer.can_prove_equal(&at_start, &offset) {
            at_start
        } else {
            offset
        }
    }

    /// The init of the `inner` block as a nest of its own, over the spatial loops alone.
    fn init_nest(&self, inner: &Block, init: Stmt, name: Name, span: Span) -> Stmt {
        let (spatial, reducing): (Vec<&Loop>, Vec<&Loop>) = self
            .inner
            .iter()
            .partition(|found| binds(inner, found, IterKind::Spatial));
        let mut at_start = Substitution::renewing();
        for found in reducing {
            at_start.set_var(&found.var, found.min.clone());
        }
        for iter in inner
            .iters
            .iter()
            .filter(|iter| iter.kind == IterKind::Reduce)
        {
            at_start.set_var(&iter.var, iter.domain.min.clone());
        }
        let block = Block {
            name,
            iters: spatial_iters(inner),
            body: init,
            ..inner.clone()
        };
        at_start.stmt(&wrapped(
            spatial.into_iter(),
            Stmt::new(StmtKind::Block(block), span),
        ))
    }
}

impl Schedule {
    /// Puts a new block around a loop that holds one block. Each iterator of the old block is split
    /// into the part outside the loop, which the new block takes, and the part inside. Returns the new block.
    pub fn blockize(&mut self, target: LoopRef) -> Result<BlockRef> {
        let (site, top) = self.loop_site(target)?;
        let (leaf, block) = &only_block(&site, &top)?;
        Scope::around(&leaf.site, block)?;
        self.check_regular(leaf)?;
        self.check_own_elements(leaf)?;
        let inner = [vec![&top], leaf.site.loops_below(&site)].concat();
        let guards = block.predicate.iter().flat_map(conjuncts);
        let (inner_guards, outer_guards) = guards.partition(|guard| uses_loop(guard, &inner));
        let mut cut = Cut {
            inner,
            outer: site
                .loops()
                .into_iter()
                .filter(|found| found.var != top.var)
                .collect(),
            block,
            inner_guards,
            analyzer: self.analyzer(&leaf.site),
            verbatim: self.informed(Analyzer::keeping_unit_loops(), &leaf.site),
        };
        let (mut outer_iters, mut inner_iters, mut joined) =
            (Vec::new(), Vec::new(), Substitution::default());
        for (iter, range) in block.iters.iter().zip(&cut.tile()?.ranges) {
            let halves = cut.halves(iter, range)?;
            joined.set_var(&iter.var, halves.joined);
            outer_iters.push(halves.outer);
            inner_iters.extend(halves.inner);
        }
        let span = leaf.site.stmt().span();
        let in_place = |block: Block| Stmt::new(StmtKind::Block(block), span);
        let bare = Block {
            iters: Vec::new(),
            predicate: None,
            ..undeclared(block.clone())
        };
        let Some(mut inner) = joined.stmt(&in_place(bare)).as_block().cloned() else {
            return Err(Diagnostic::bug(
                span,
                "substituting in a block gave no block",
            ));
        };
        (inner.iters, inner.predicate) = (inner_iters, predicate(cut.inner_guards.clone()));
        let mut outer = Block::new(
            self.free_name(&format!("{}_o", block.name)),
            outer_iters,
            Stmt::nop(),
        );
        if let Some(init) = inner.init.take() {
            check_init_first(&cut.analyzer, &leaf.site.loops(), block)?;
            let name = self.free_name(&format!("{}_init", block.name));
            outer.init = Some(cut.init_nest(&inner, init, name, span));
        }
        outer.predicate = predicate(outer_guards);
        outer.body = wrapped(cut.inner.into_iter(), in_place(inner));
        let name = outer.name.clone();
        self.commit(site.replaced(in_place(outer)))?;
        let handle = self.block_handle(&name);
        Ok(self.record_one(handle, format_args!("blockize(target={target})")))
    }
}

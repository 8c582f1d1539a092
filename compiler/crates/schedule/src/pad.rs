//! Rounding the extents of an einsum up, so that tiles divide them.

use super::cache::buffer_like;
use super::reduction::Update;
use super::scope::{Leaf, Scope, distinct};
use super::state::refuse;
use super::tree::{BufferSwap, Site, elementwise, undeclared, with_allocs, wrapped};
use super::{BlockRef, Schedule};
use tirlab_arith::{Access, Analyzer};
use tirlab_ir::tir::{
    BinaryOp, Block, BlockIter, Buffer, Expr, ExprKind, IterKind, Loop, Mutator, Range, Stmt,
    StmtKind, Var,
};
use tirlab_ir::{Map, join};
use tirlab_source::Result;

/// Whether `term` is zero wherever the loads at `var` give zero.
fn vanishes_with(term: &Expr, var: &Var) -> bool {
    match term.kind() {
        ExprKind::Load { indices, .. } => indices.iter().any(|index| index.as_var() == Some(var)),
        ExprKind::Cast(inner) => vanishes_with(inner, var),
        // Zero times an infinity is not zero, so with floats both factors must be padded.
        ExprKind::Binary(BinaryOp::Mul, a, b) if term.dtype().is_float() => {
            let is_tame = |factor: &Expr| {
                vanishes_with(factor, var) || factor.as_float().is_some_and(f64::is_finite)
            };
            is_tame(a) && is_tame(b) && (vanishes_with(a, var) || vanishes_with(b, var))
        }
        ExprKind::Binary(BinaryOp::Mul, a, b) => vanishes_with(a, var) || vanishes_with(b, var),
        _ => false,
    }
}

/// A larger multiple is a mistake, and could overflow an int32 extent.
const LARGEST_MULTIPLE: i64 = 1 << 20;

/// For each iterator that grows, its old extent and its new one.
type Extents = Map<Var, (Expr, Expr)>;

impl Schedule {
    /// Rounds the extent of each iterator up to a multiple of its `padding`. Inputs are copied into
    /// buffers padded with zeros, and the output is copied out of a padded one.
    pub fn pad_einsum(&mut self, target: BlockRef, padding: &[i64]) -> Result<()> {
        let (site, mut block) = self.block_site(target)?;
        let scope = Scope::around(&site, &block)?;
        scope.check_self_contained(self)?;
        check_form(&site, &block, padding)?;
        let analyzer = self.analyzer(&scope.site);
        let mut loops: Vec<Loop> = site.loops().into_iter().cloned().collect();
        let extents = pad_loops(&mut loops, &block, scope.leaf(), padding, &analyzer)?;
        for iter in &mut block.iters {
            if let Some((_, padded)) = extents.get(&iter.var) {
                iter.domain = Range::up_to(padded.clone());
            }
        }
        let (span, leaf) = (site.stmt().span(), scope.leaf());
        let mut core = site.stmt().with_kind(StmtKind::Block(undeclared(block)));
        let (mut before, mut after, mut allocs) = (Vec::new(), Vec::new(), Vec::<Buffer>::new());
        for buffer in distinct(leaf.accesses.list.iter()) {
            let Some(shape) = self.padded_shape(leaf, buffer, &extents, &analyzer)? else {
                continue;
            };
            let padded = buffer_like(buffer, format!("{}_pad", buffer.name), shape, &buffer.scope);
            if leaf.writes(buffer) {
                let copy_out = |at: Vec<Expr>| Stmt::store(buffer, at.clone(), padded.at(at), span);
                after.push(elementwise(
                    self.free_name(&padded.name),
                    &buffer.shape,
                    span,
                    copy_out,
                ));
            } else {
                before.push(self.copy_with_zeros(&scope, buffer, &padded)?);
            }
            core = BufferSwap {
                old: buffer,
                new: &padded,
            }
            .stmt(&core);
            allocs.push(padded);
        }
        let nests = [before, vec![wrapped(loops.iter(), core)], after].concat();
        let body = site.own_nest().replaced(Stmt::seq(nests));
        self.commit(with_allocs(&body, &scope.site, |all| all.extend(allocs)))?;
        self.record(format_args!(
            "pad_einsum(block={target}, padding=[{}])",
            join(padding)
        ));
        Ok(())
    }

    /// The shape that `buffer` needs once the iterators have grown. `None` if none of those indexes it.
    fn padded_shape(
        &self,
        leaf: &Leaf,
        buffer: &Buffer,
        extents: &Extents,
        analyzer: &Analyzer,
    ) -> Result<Option<Vec<Expr>>> {
        let is_padded = |index: &Option<Expr>| {
            index
                .as_ref()
                .is_none_or(|index| extents.keys().any(|var| index.uses(var)))
        };
        let accesses: Vec<&Access> = leaf
            .accesses
            .list
            .iter()
            .filter(|access| access.buffer == *buffer)
            .collect();
        if !accesses
            .iter()
            .flat_map(|access| &access.indices)
            .any(is_padded)
        {
            return Ok(None);
        }
        let (indices, mut shape) = (&accesses[0].indices, buffer.shape.clone());
        for (index, extent) in indices.iter().zip(&mut shape) {
            if !is_padded(index) && !leaf.writes(buffer) {
                continue;
            }
            match index
                .as_ref()
                .and_then(|index| extents.get(index.as_var()?))
            {
                Some((old, padded)) if analyzer.can_prove_equal(old, extent) => {
                    *extent = padded.clone()
                }
                None if !is_padded(index) && self.fills(leaf, buffer) => {}
                _ => refuse!(
                    "{} must index buffer `{}` by plain iterators that span its axes",
                    leaf.describe(),
                    buffer.name
                ),
            }
        }
        if accesses.iter().any(|other| other.indices != *indices) {
            refuse!(
                "{} must use buffer `{}` at the same indices throughout",
                leaf.describe(),
                buffer.name
            );
        }
        Ok(Some(shape))
    }

    /// A nest that fills `padded` with `input`, and with zeros past its edges.
    fn copy_with_zeros(&self, scope: &Scope, input: &Buffer, padded: &Buffer) -> Result<Stmt> {
        let is_argument = self.func.buffers().any(|param| param == input);
        if !is_argument
            && !scope
                .before()
                .iter()
                .any(|writer| self.fills(writer, input))
        {
            refuse!(
                "no block writes all of buffer `{}`, so it cannot be copied whole",
                input.name
            );
        }
        let span = scope.leaf().site.stmt().span();
        Ok(elementwise(
            self.free_name(&padded.name),
            &padded.shape,
            span,
            |at| {
                let axes = at.iter().zip(&input.shape).zip(&padded.shape);
                let grown = axes.filter(|((_, old), new)| old != new);
                let inside = Expr::all(grown.map(|((index, old), _)| index.clone().lt(old)));
                let value =
                    Expr::if_then_else(inside, input.at(at.clone()), Expr::int(0, input.dtype));
                Stmt::store(padded, at, value, span)
            },
        ))
    }
}

fn check_form(site: &Site, block: &Block, padding: &[i64]) -> Result<()> {
    let (name, count) = (&block.name, block.iters.len());
    if padding.len() != count
        || padding
            .iter()
            .any(|multiple| !(1..LARGEST_MULTIPLE).contains(multiple))
    {
        refuse!(
            "block `{name}` needs one positive multiple for each of its {count} iterators, but got [{}]",
            join(padding)
        );
    }
    let is_safe_store = block
        .body
        .as_store()
        .is_some_and(|(.., value)| !value.may_trap());
    let is_alone =
        site.loops().len() == count && site.own_nest().path().len() + count == site.path().len();
    if block.predicate.is_some() || !block.matches.is_empty() || !is_safe_store || !is_alone {
        refuse!(
            "block `{name}` must be one store that cannot trap, alone in one loop for each iterator"
        );
    }
    Ok(())
}

/// Rounds up the loop of each iterator.
fn pad_loops(
    loops: &mut [Loop],
    block: &Block,
    leaf: &Leaf,
    padding: &[i64],
    analyzer: &Analyzer,
) -> Result<Extents> {
    let mut extents = Extents::default();
    for (iter, multiple) in block.iters.iter().zip(padding) {
        let padded =
            analyzer.simplify(&(iter.domain.extent.clone().ceil_div(*multiple) * *multiple));
        let is_own =
            |found: &&mut Loop| iter.value.as_var() == Some(&found.var) && found.min.is_int(0);
        let Some(found) = loops.iter_mut().find(is_own) else {
            refuse!(
                "iterator `{}` of block `{}` must be bound to a loop of its own that starts at zero",
                iter.var.name(),
                block.name
            );
        };
        if !analyzer.can_prove_equal(&padded, &iter.domain.extent) {
            check_extra_steps(block, leaf, iter)?;
            found.extent = padded.clone().cast(found.var.dtype());
            extents.insert(iter.var.clone(), (iter.domain.extent.clone(), padded));
        }
    }
    Ok(extents)
}

/// Checks that running `iter` past its end changes no element of the real output.
fn check_extra_steps(block: &Block, leaf: &Leaf, iter: &BlockIter) -> Result<()> {
    let (name, iterator) = (&block.name, iter.var.name());
    let adds_zeros =
        |update: Update| update.op == BinaryOp::Add && vanishes_with(update.term, &iter.var);
    if iter.kind == IterKind::Reduce && !Update::of(block).is_ok_and(adds_zeros) {
        refuse!(
            "padding reduction iterator `{iterator}` with zeros needs block `{name}` to be a sum of products of loads at it"
        );
    }
    let selects = |write: &Access| write.indices.contains(&Some(iter.var.expr()));
    if iter.kind == IterKind::Spatial && !leaf.accesses.writes().all(selects) {
        refuse!("spatial iterator `{iterator}` of block `{name}` must be an index of its output");
    }
    Ok(())
}

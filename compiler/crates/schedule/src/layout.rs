//! Primitives that change how a buffer is stored, or how a block numbers its instances.

use std::fmt;

use super::cache::{buffer_like, check_storage_scope};
use super::index_map::invert;
use super::instances::determined;
use super::reduction::Update;
use super::scope::{Scope, distinct};
use super::state::{quoted, refuse};
use super::tree::{
    Accessing, Redeclaring, Site, domains_of, elementwise, iter_exprs, new_loop, spatial,
    undeclared, wrapped,
};
use super::{BlockRef, IndexMap, Schedule};
use tirlab_arith::{Accesses, Analyzer};
use tirlab_ir::tir::{
    Block, Buffer, Expr, ExprKind, IterKind, Loop, Mutator, Param, Range, Stmt, StmtKind,
    Substitution, Var,
};
use tirlab_ir::{Attr, join};
use tirlab_source::{Result, limits};

/// One of the buffers that a block reads or writes, counted in the order of its `T.reads` or `T.writes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferIndex {
    /// The buffer at this position of the block's reads.
    Read(usize),
    /// The buffer at this position of the block's writes.
    Write(usize),
}

impl BufferIndex {
    /// `read` or `write`, and the position.
    pub(super) fn parts(self) -> (&'static str, usize) {
        match self {
            BufferIndex::Read(index) => ("read", index),
            BufferIndex::Write(index) => ("write", index),
        }
    }
}

impl fmt::Display for BufferIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, index) = self.parts();
        write!(f, "(\"{verb}\", {index})")
    }
}

/// The buffers that a block reads or writes: those that it declares and does use, then any others.
pub(super) fn numbered_buffers(block: &Block, is_write: bool) -> Vec<Buffer> {
    let accesses = Accesses::inside(block);
    let used = distinct(
        accesses
            .list
            .iter()
            .filter(|access| access.is_write == is_write),
    );
    let declared = if is_write {
        &block.writes
    } else {
        &block.reads
    };
    let mut buffers: Vec<Buffer> = declared
        .iter()
        .flatten()
        .map(|region| region.buffer.clone())
        .filter(|buffer| used.contains(&buffer) || accesses.escaped.contains(&buffer.data))
        .collect();
    // As in TVM, a reduction with an init does not count as reading its own output.
    let is_own = |buffer: &Buffer| {
        !is_write && block.init.is_some() && accesses.writes().any(|write| write.buffer == *buffer)
    };
    for buffer in used {
        if !buffers.contains(buffer) && !is_own(buffer) {
            buffers.push(buffer.clone());
        }
    }
    buffers
}

/// Checks that `within` uses `old` only by loads and stores of single elements.
pub(super) fn check_plain_uses(within: &Stmt, old: &Buffer) -> Result<()> {
    let is_special = |stmt: &Stmt| match stmt.kind() {
        StmtKind::Block(block) => block
            .matches
            .iter()
            .any(|found| found.source.buffer == *old),
        StmtKind::Declare(view) => view.data == old.data,
        StmtKind::Store {
            buffer,
            value,
            predicate,
            ..
        } => buffer == old && (predicate.is_some() || value.dtype() != old.dtype),
        _ => false,
    };
    let is_special_use = |expr: &Expr| match expr.kind() {
        ExprKind::Load {
            buffer, predicate, ..
        } => buffer == old && (predicate.is_some() || expr.dtype() != old.dtype),
        ExprKind::Var(var) => *var == old.data,
        _ => expr
            .as_intrinsic()
            .is_some_and(|(intrinsic, _)| intrinsic == tirlab_ir::tir::Intrinsic::AddressOf),
    };
    if within.any(&mut { is_special }) || within.any_expr(&mut { is_special_use }) {
        refuse!(
            "buffer `{}` is used through a view, a pointer or a vector, not element by element",
            old.name
        );
    }
    Ok(())
}

/// The extents of what `map` makes of `vars`, which it must keep apart.
pub(super) fn mapped_shape(
    analyzer: &mut Analyzer,
    map: &IndexMap,
    vars: &[(Var, Range)],
    what: &str,
) -> Result<(Vec<Expr>, Vec<Expr>)> {
    if map.rank() != vars.len() {
        refuse!(
            "{what} has {} axes, but the index map takes {}",
            vars.len(),
            map.rank()
        );
    }
    let results = map.apply(&vars.iter().map(|(var, _)| var.expr()).collect::<Vec<_>>());
    if results.len() > limits::RANK
        || results.iter().any(Expr::may_trap)
        || determined(analyzer, &results, vars, &[]).len() < vars.len()
    {
        refuse!("the index map `{map}` must send different indices of {what} to different places");
    }
    let extent = |result: &Expr| match (
        result.as_binary(tirlab_ir::tir::BinaryOp::FloorMod),
        analyzer.cover(result, vars),
    ) {
        (Some((_, modulus)), _) if modulus.as_int().is_some_and(|modulus| modulus > 0) => {
            Ok(modulus.clone())
        }
        (_, Some(range)) if analyzer.can_prove(&range.min.clone().ge(0)) => {
            Ok(analyzer.simplify(&range.end()))
        }
        _ => refuse!("the index `{result}` of the map could be negative"),
    };
    Ok((results.iter().map(extent).collect::<Result<_>>()?, results))
}

impl Schedule {
    /// The buffer that `index` names among a block's.
    pub fn buffer(&self, block: BlockRef, index: BufferIndex) -> Result<Buffer> {
        let (_, block) = self.block_site(block)?;
        let (verb, buffers, index) = match index {
            BufferIndex::Read(index) => ("reads", numbered_buffers(&block, false), index),
            BufferIndex::Write(index) => ("writes", numbered_buffers(&block, true), index),
        };
        match buffers.get(index) {
            Some(buffer) => Ok(buffer.clone()),
            None => refuse!(
                "block `{}` {verb} [{}], so there is no buffer at index {index}",
                block.name,
                join(buffers.iter().map(|buffer| &buffer.name))
            ),
        }
    }

    /// The block that allocates `buffer`.
    pub(super) fn allocator(site: &Site, buffer: &Buffer) -> Option<Site> {
        let at = site.path().iter().position(|stmt| {
            stmt.as_block()
                .is_some_and(|block| block.allocs.contains(buffer))
        })?;
        Some(site.prefix(at + 1))
    }

    /// Moves a temporary that the block writes to another storage scope.
    pub fn set_scope(
        &mut self,
        block: BlockRef,
        buffer_index: usize,
        storage_scope: &str,
    ) -> Result<()> {
        check_storage_scope(storage_scope)?;
        let buffer = self.buffer(block, BufferIndex::Write(buffer_index))?;
        let Some(site) = Schedule::allocator(&self.block_site(block)?.0, &buffer) else {
            refuse!(
                "buffer `{}` is not allocated by a block of the kernel, so its scope is not the kernel's to choose",
                buffer.name
            );
        };
        let mut decl = buffer.decl();
        (decl.scope, decl.data) = (
            storage_scope.into(),
            Var::pointer(buffer.data.name().clone(), buffer.dtype, storage_scope),
        );
        let mut substitution = Substitution::default();
        substitution.set_buffer(&buffer, decl.build());
        self.commit(site.replaced(substitution.stmt(site.stmt())))?;
        self.record(format_args!(
            "set_scope(block={block}, buffer_index={buffer_index}, storage_scope={})",
            quoted(storage_scope)
        ));
        Ok(())
    }

    /// Stores each element of a buffer where `map` sends its indices, and rewrites every access.
    /// The shape is rounded up if need be. If the buffer is a parameter, callers must pass the new layout.
    pub fn transform_layout(
        &mut self,
        block: BlockRef,
        buffer: BufferIndex,
        map: &IndexMap,
    ) -> Result<()> {
        self.transform_layout_padded(block, buffer, map, None)
    }

    /// As [`Schedule::transform_layout`], with any places that rounding adds to a written buffer set to `pad_value`.
    pub fn transform_layout_padded(
        &mut self,
        block: BlockRef,
        buffer: BufferIndex,
        map: &IndexMap,
        pad_value: Option<f64>,
    ) -> Result<()> {
        let old = &self.buffer(block, buffer)?;
        let allocator = Schedule::allocator(&self.block_site(block)?.0, old);
        let site = allocator
            .clone()
            .unwrap_or_else(|| Site::root(&self.func.body));
        if allocator.is_none() && !self.func.buffers().any(|param| param == old)
            || !old.strides.is_empty()
        {
            refuse!(
                "buffer `{}` is a view or has strides of its own, so its layout is fixed",
                old.name
            );
        }
        check_plain_uses(site.stmt(), old)?;
        let mut analyzer = self.analyzer(&site);
        let axes: Vec<(Var, Range)> = old
            .shape
            .iter()
            .map(|extent| {
                (
                    Var::new("axis", extent.dtype()),
                    Range::up_to(extent.clone()),
                )
            })
            .collect();
        let (shape, results) =
            mapped_shape(&mut analyzer, map, &axes, &format!("buffer `{}`", old.name))?;
        let is_padded = !analyzer.can_prove_equal(
            &Expr::product(shape.clone()),
            &Expr::product(old.shape.clone()),
        );
        if allocator.is_none()
            && old
                .shape
                .iter()
                .any(|extent| extent.as_var().is_some() && !shape.contains(extent))
        {
            refuse!(
                "the shape of parameter `{}` gives a symbolic size its value, which the new shape could not",
                old.name
            );
        }
        let new = &buffer_like(old, old.name.clone(), shape, &old.scope);
        let indices = |indices: &[Expr]| map.apply(indices);
        let mut changed = Redeclaring(Accessing { old, new, indices }).stmt(site.stmt());
        if let Some(block) = changed.as_block() {
            let mut block = block.clone();
            for found in block.allocs.iter_mut().filter(|found| *found == old) {
                *found = new.clone();
            }
            let is_written = block
                .body
                .any(&mut |stmt| stmt.as_store().is_some_and(|(found, ..)| found == new));
            if is_padded
                && is_written
                && let Some(value) = pad_value
            {
                let fill = self.padding(
                    &mut analyzer,
                    new,
                    &axes,
                    &results,
                    Expr::float(value, new.dtype),
                )?;
                block.body = Stmt::seq([fill, block.body]);
            }
            changed = changed.with_kind(StmtKind::Block(block));
        }
        self.commit(site.replaced(changed))?;
        for param in self
            .func
            .params
            .iter_mut()
            .filter(|param| param.as_buffer() == Some(old))
        {
            *param = Param::Buffer(new.clone());
        }
        let pad_value = pad_value.map_or(Attr::None, Attr::Float);
        self.record(format_args!(
            "transform_layout(block={block}, buffer={buffer}, index_map={map}, pad_value={pad_value})"
        ));
        Ok(())
    }

    /// A nest that writes `value` to each place of `buffer` that `results` do not reach.
    fn padding(
        &self,
        analyzer: &mut Analyzer,
        buffer: &Buffer,
        axes: &[(Var, Range)],
        results: &[Expr],
        value: Expr,
    ) -> Result<Stmt> {
        let mut is_invertible = true;
        let nest = elementwise(
            self.free_name(&format!("buffer_{}_padding", buffer.name)),
            &buffer.shape,
            buffer.span,
            |indices| {
                let inverse = invert(analyzer, axes, results, &indices);
                is_invertible = inverse.is_some();
                let mut old: Substitution = axes
                    .iter()
                    .map(|(var, _)| var)
                    .zip(inverse.unwrap_or_default())
                    .collect();
                let mut inside: Vec<Expr> = results
                    .iter()
                    .zip(&indices)
                    .map(|(result, index)| old.expr(result).equals(index))
                    .collect();
                for (var, range) in axes {
                    inside.extend([
                        old.expr(&var.expr()).ge(0),
                        old.expr(&var.expr()).lt(&range.extent),
                    ]);
                }
                for (index, extent) in indices.iter().zip(&buffer.shape) {
                    index
                        .as_var()
                        .into_iter()
                        .for_each(|var| analyzer.bind_range(var, &Range::up_to(extent.clone())));
                }
                Stmt::guarded(
                    analyzer.simplify(&!Expr::all(inside)),
                    Stmt::store(buffer, indices, value, buffer.span),
                    buffer.span,
                )
            },
        );
        if !is_invertible {
            refuse!(
                "the padding of buffer `{}` cannot be found, since the index map is not made of splits and fuses",
                buffer.name
            );
        }
        Ok(nest)
    }

    /// Gives a block that is alone in its loops new iterators, `map` of the old ones, with one loop for each.
    pub fn transform_block_layout(&mut self, target: BlockRef, map: &IndexMap) -> Result<()> {
        let (site, block) = self.block_site(target)?;
        let scope = Scope::around(&site, &block)?;
        scope.check_self_contained(self)?;
        let nest = site.own_nest();
        if site.loops_below(&scope.site).len() + nest.path().len() != site.path().len() {
            refuse!(
                "block `{}` shares a loop with another statement",
                block.name
            );
        }
        let (mut analyzer, domains) = (self.analyzer(&scope.site), domains_of(&block));
        let (shape, results) = mapped_shape(
            &mut analyzer,
            map,
            &domains,
            &format!("block `{}`", block.name),
        )?;
        let loops: Vec<Loop> = shape
            .iter()
            .enumerate()
            .map(|(axis, extent)| new_loop(format!("ax{axis}"), extent))
            .collect();
        let mut iters: Vec<_> = loops
            .iter()
            .enumerate()
            .map(|(axis, found)| spatial(format!("v{axis}"), found.range(), found.var.expr()))
            .collect();
        for (iter, result) in iters.iter_mut().zip(&results) {
            iter.kind = kind_of(&block, result)?;
        }
        let old_size = Expr::product(domains.iter().map(|(_, range)| range.extent.clone()));
        let is_onto = analyzer.can_prove_equal(&Expr::product(shape), &old_size);
        let inverse = invert(&mut analyzer, &domains, &results, &iter_exprs(&iters));
        let (Some(inverse), true) = (inverse, is_onto) else {
            refuse!(
                "the index map `{map}` must be made of splits and fuses that leave no gaps in the domain of block `{}`",
                block.name
            );
        };
        iters
            .iter()
            .for_each(|iter| analyzer.bind_range(&iter.var, &iter.domain));
        let mut old: Substitution = block
            .iters
            .iter()
            .map(|iter| &iter.var)
            .zip(inverse)
            .collect();
        let mut rewrite = |stmt: &Stmt| simplified_indices(&analyzer, &old.stmt(stmt));
        if !block.matches.is_empty() {
            refuse!("block `{}` has a `T.match_buffer`", block.name);
        }
        let new = Block {
            iters,
            predicate: None,
            init: block.init.as_ref().map(&mut rewrite),
            body: rewrite(&block.body),
            ..block
        };
        self.commit(nest.replaced(wrapped(
            loops.iter(),
            site.stmt().with_kind(StmtKind::Block(undeclared(new))),
        )))?;
        self.record(format_args!(
            "transform_block_layout(block={target}, index_map={map})"
        ));
        Ok(())
    }
}

/// The kind of the iterator that takes the place of `index`, an expression in the iterators of `block`.
fn kind_of(block: &Block, index: &Expr) -> Result<IterKind> {
    let uses = |kind| {
        let mut iters = block.iters.iter();
        iters.any(|old| old.kind == kind && index.uses(&old.var))
    };
    if !uses(IterKind::Reduce) {
        return Ok(IterKind::Spatial);
    }
    if uses(IterKind::Spatial) {
        refuse!(
            "the index `{index}` of the map mixes spatial and reduction iterators of block `{}`",
            block.name
        );
    }
    // The steps will run in another order.
    Update::of(block).map(|_| IterKind::Reduce)
}

fn simplified_indices(analyzer: &Analyzer, stmt: &Stmt) -> Stmt {
    let simplified = |indices: &[Expr]| {
        indices
            .iter()
            .map(|index| analyzer.simplify(index))
            .collect::<Vec<_>>()
    };
    let loads = stmt.rewrite_exprs(|expr| match expr.kind() {
        ExprKind::Load {
            buffer,
            indices,
            predicate: None,
        } => Some(buffer.at(simplified(indices))),
        _ => None,
    });
    loads.rewrite(|stmt| {
        stmt.as_store().map(|(buffer, indices, value)| {
            Stmt::store(buffer, simplified(indices), value.clone(), stmt.span())
        })
    })
}

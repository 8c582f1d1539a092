//! Caches for one block: in one of its loops, around each of its instances, or of its index arithmetic.

use super::cache::{buffer_like, check_storage_scope};
use super::declared::region_of;
use super::motion::LAST;
use super::scope::{Leaf, Scope};
use super::state::{bounded_name, quoted, refuse};
use super::tree::{
    domains_of, iter_exprs, new_loop, over_domains, predicate, spatial, with_allocs, wrapped,
};
use super::{BlockRef, BufferIndex, LoopRef, Schedule};
use tirlab_arith::{Accesses, Analyzer};
use tirlab_ir::tir::{
    Block, Buffer, BufferDecl, BufferRegion, Expr, ExprKind, Loop, Mutator, Range, Stmt, StmtKind,
    Substitution, mutate_expr_children,
};
use tirlab_ir::{Map, Name};
use tirlab_source::{Result, Span};

impl Schedule {
    /// Stages what one iteration of a loop reads or writes of a block's buffer. This is TVM's `read_at` or `write_at`.
    /// Returns the copying block.
    pub fn cache_at(
        &mut self,
        target: LoopRef,
        block: BlockRef,
        buffer: BufferIndex,
        storage_scope: &str,
    ) -> Result<BlockRef> {
        let copy = self.compound(|schedule| {
            let copy = match buffer {
                BufferIndex::Read(index) => {
                    let copy = schedule.cache_read_for(block, index, storage_scope, &[block])?;
                    schedule.compute_at_index(copy, target, false, LAST)?;
                    copy
                }
                BufferIndex::Write(index) => {
                    let copy = schedule.cache_write(block, index, storage_scope)?;
                    schedule.reverse_compute_at_index(copy, target, false, LAST)?;
                    copy
                }
            };
            schedule.annotate(copy, "auto_copy", true.into())?;
            Ok(copy)
        })?;
        let (verb, index) = buffer.parts();
        let scope = quoted(storage_scope);
        Ok(self.record_one(
            copy,
            format_args!(
                "{verb}_at(loop={target}, block={block}, {verb}_buffer_index={index}, storage_scope={scope})"
            ),
        ))
    }

    /// Has each instance of a block that updates a buffer work on a copy. Returns the blocks that copy in and out.
    pub fn cache_inplace(
        &mut self,
        target: BlockRef,
        read_buffer_index: usize,
        storage_scope: &str,
    ) -> Result<Vec<BlockRef>> {
        check_storage_scope(storage_scope)?;
        let (site, block) = self.block_site(target)?;
        let scope = Scope::around(&site, &block)?;
        let buffer = &self.buffer(target, BufferIndex::Read(read_buffer_index))?;
        let is_set = self.func.buffers().any(|param| param == buffer)
            || scope.before().iter().any(|other| self.fills(other, buffer));
        if !scope.leaf().writes(buffer) || !is_set || !buffer.is_dense() {
            refuse!(
                "block `{}` must update buffer `{}`, and that must be dense, and a parameter or written whole before",
                block.name,
                buffer.name
            );
        }
        let mut analyzer = self.analyzer(&site);
        let region = touched(&analyzer, scope.leaf(), buffer);
        let name = bounded_name(format!("{}_{storage_scope}", buffer.name), storage_scope);
        let cache = buffer_like(buffer, name.as_str(), buffer.shape.clone(), storage_scope);
        let names = ["in", "out"].map(|way| self.free_name(&format!("{name}_{way}")));
        let mut copy = |name: &Name, from: &Buffer, to: &Buffer| {
            let span = site.stmt().span();
            copy_box(&mut analyzer, name, &region, &block, [from, to], span)
        };
        let mut redirect = Substitution::default();
        redirect.set_buffer(buffer, cache.clone());
        let body = site.replaced(Stmt::seq([
            copy(&names[0], buffer, &cache),
            redirect.stmt(site.stmt()),
            copy(&names[1], &cache, buffer),
        ]));
        let body = with_allocs(&body, &scope.site, |all| all.push(cache));
        let mut trial = self.clone();
        trial.irregular.extend(names.iter().cloned());
        trial.irregular.insert(block.name.clone());
        trial.check_kinds_around(&body, &block.name)?;
        trial.commit(body)?;
        *self = trial;
        let copies = names.iter().map(|name| self.block_handle(name)).collect();
        let scope = quoted(storage_scope);
        Ok(self.record_many(
            copies,
            format_args!(
                "cache_inplace(block={target}, read_buffer_index={read_buffer_index}, storage_scope={scope})"
            ),
        ))
    }

    /// Computes in advance, into tables, the index arithmetic that occurs at least `threshold` times in what a block
    /// stores. Returns the blocks that fill the tables.
    pub fn cache_index(
        &mut self,
        target: BlockRef,
        storage_scope: &str,
        threshold: usize,
    ) -> Result<Vec<BlockRef>> {
        check_storage_scope(storage_scope)?;
        let (site, block) = self.block_site(target)?;
        let scope = Scope::around(&site, &block)?;
        self.check_regular(scope.leaf())?;
        let Some((output, indices, value)) = block.body.as_store() else {
            refuse!("the body of block `{}` must be a single store", block.name);
        };
        let mut tables = Tables {
            block: &block,
            storage_scope,
            threshold,
            counts: Map::default(),
            made: Vec::new(),
        };
        value.walk(&mut |part| *tables.counts.entry(part.clone()).or_default() += 1);
        let value = tables.expr(value);
        let span = site.stmt().span();
        let (mut names, mut nests) = (Vec::new(), Vec::new());
        for (number, table) in tables.made.iter().enumerate() {
            names.push(self.free_name(&format!("index_{number}")));
            nests.push(table.filled(names[number].clone(), &block, span));
        }
        let store = Stmt::store(output, indices.to_vec(), value, block.body.span());
        let changed = Block {
            reads: None,
            body: store,
            ..block.clone()
        };
        let changed = site.stmt().with_kind(StmtKind::Block(changed));
        let body = scope.site.beside(&site, changed, Stmt::seq(nests), false);
        let buffers = tables.made.into_iter().map(|table| table.buffer);
        self.commit(with_allocs(&body, &scope.site, |all| all.extend(buffers)))?;
        // What the block reads can no longer be told, so neither can that its loops provide it in time.
        let mut producers = scope.producers().into_iter();
        if producers.any(|other| scope.leaf().shares_loop(other)) {
            self.irregular.insert(block.name.clone());
        }
        let blocks = names.iter().map(|name| self.block_handle(name)).collect();
        let scope = quoted(storage_scope);
        Ok(self.record_many(
            blocks,
            format_args!(
                "cache_index(block={target}, storage_scope={scope}, cse_thresh={threshold})"
            ),
        ))
    }
}

/// A box that holds all that one instance of a block uses of `buffer`, in terms of its loops.
fn touched(analyzer: &Analyzer, leaf: &Leaf, buffer: &Buffer) -> Vec<Range> {
    let whole = BufferRegion::whole(buffer).ranges;
    let accesses = Accesses::of(leaf.site.stmt());
    if accesses.escaped.contains(&buffer.data) {
        return whole;
    }
    let region = region_of(analyzer, &accesses.list, buffer);
    let is_plain = |range: &Range| {
        let mut ends = [&range.min, &range.extent].into_iter();
        ends.all(|end| end.is_pure() && !end.may_trap() && !end.dtype().is_vector())
    };
    if region.iter().all(is_plain) {
        region
    } else {
        whole
    }
}

/// A nest that copies the part of `region` that lies in the buffers, whenever `block` runs.
fn copy_box(
    analyzer: &mut Analyzer,
    name: &Name,
    region: &[Range],
    block: &Block,
    [from, to]: [&Buffer; 2],
    span: Span,
) -> Stmt {
    let (mut loops, mut iters) = (Vec::<Loop>::new(), Vec::new());
    let mut guards: Vec<Expr> = block.predicate.iter().cloned().collect();
    for (axis, (range, extent)) in region.iter().zip(&from.shape).enumerate() {
        let found = new_loop(format!("ax{axis}"), &range.extent);
        analyzer.bind_range(&found.var, &found.range());
        let index = &range.min + found.var.expr();
        let bounds = [index.clone().ge(0), index.clone().lt(extent)];
        guards.extend(bounds.into_iter().filter(|it| !analyzer.can_prove(it)));
        let domain = Range::up_to(extent.clone());
        iters.push(spatial(format!("v{axis}"), domain, index));
        loops.push(found);
    }
    let point = iter_exprs(&iters);
    let store = Stmt::store(to, point.clone(), from.at(point), span);
    let copy = Block {
        predicate: predicate(guards),
        ..Block::new(name.clone(), iters, store)
    };
    wrapped(loops.iter(), Stmt::new(StmtKind::Block(copy), span))
}

/// The values of one expression, for each point of the iterators that it uses.
struct Table {
    value: Expr,
    buffer: Buffer,
    /// The positions of those iterators in the block.
    axes: Vec<usize>,
}

impl Table {
    fn filled(&self, name: Name, block: &Block, span: Span) -> Stmt {
        let iters = || self.axes.iter().map(|axis| &block.iters[*axis]);
        let domains = iters().map(|iter| iter.domain.clone());
        over_domains(name, domains, span, |point| {
            let vars = iters().map(|iter| &iter.var);
            let mut renamed: Substitution = vars.zip(point.iter().cloned()).collect();
            Stmt::store(&self.buffer, point, renamed.expr(&self.value), span)
        })
    }
}

/// Replaces the largest expressions that are worth a table with loads from it.
struct Tables<'a> {
    block: &'a Block,
    storage_scope: &'a str,
    threshold: usize,
    counts: Map<Expr, usize>,
    made: Vec<Table>,
}

impl Tables<'_> {
    /// The iterators that `expr` uses, if it should have a table.
    fn axes(&self, expr: &Expr) -> Option<Vec<usize>> {
        let is_arithmetic = matches!(expr.kind(), ExprKind::Binary(..))
            && expr.dtype().is_integer()
            && !expr.dtype().is_vector();
        let is_common = self.counts.get(expr).is_some_and(|n| *n >= self.threshold);
        if !is_arithmetic || !is_common || !expr.is_pure() || expr.may_trap() {
            return None;
        }
        let domains = domains_of(self.block);
        let position = |used| {
            let mut all = domains.iter();
            all.position(|(var, domain)| var == used && domain.min.is_int(0))
        };
        let vars = expr.vars();
        let mut axes: Vec<usize> = vars.iter().map(position).collect::<Option<_>>()?;
        axes.sort_unstable();
        Some(axes)
    }
}

impl Mutator for Tables<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let Some(axes) = self.axes(expr) else {
            return mutate_expr_children(self, expr);
        };
        let block = self.block;
        let iters = || axes.iter().map(|axis| &block.iters[*axis]);
        let point: Vec<Expr> = iters().map(|iter| iter.var.expr()).collect();
        if let Some(table) = self.made.iter().find(|table| table.value == *expr) {
            return table.buffer.at(point);
        }
        let shape = iters().map(|iter| iter.domain.extent.clone()).collect();
        let name = format!("index_var_{}", self.made.len());
        let buffer = BufferDecl::new(name, expr.dtype(), shape, self.storage_scope).build();
        self.made.push(Table {
            value: expr.clone(),
            buffer: buffer.clone(),
            axes,
        });
        buffer.at(point)
    }
}

//! Staging a buffer in a copy that is indexed by the iterators of one block.

use super::cache::{buffer_like, check_storage_scope};
use super::layout::{check_plain_uses, mapped_shape};
use super::reduction::copied;
use super::scope::{Leaf, Scope};
use super::state::{bounded_name, quoted, refuse};
use super::tree::{
    Accessing, Redeclaring, Site, domains_of, iter_exprs, over_domains, with_allocs, wrapped,
};
use super::{BlockRef, BufferIndex, IndexMap, Schedule};
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{
    Block, Buffer, Expr, IterKind, Loop, LoopKind, Mutator, Range, Stmt, StmtKind, Substitution,
    Var,
};
use tirlab_ir::{Attrs, Name};
use tirlab_source::{Result, Span};

/// The one element of a buffer that an instance of a block uses.
struct Element {
    buffer: Buffer,
    is_write: bool,
    indices: Vec<Expr>,
    /// The block's iterators that the indices use, in the block's order.
    iterators: Vec<(Var, Range)>,
}

impl Element {
    fn of(
        leaf: &Leaf,
        block: &Block,
        buffer: &Buffer,
        is_write: bool,
        analyzer: &Analyzer,
    ) -> Result<Element> {
        check_plain_uses(leaf.site.stmt(), buffer)?;
        let mut accesses = leaf.accesses.list.clone();
        accesses.retain(|access| access.buffer == *buffer);
        let certain = accesses.iter().find(|access| {
            access.is_write == is_write && access.guards.is_empty() && !access.is_uncertain
        });
        let Some(certain) = certain else {
            refuse!(
                "block `{}` uses buffer `{}` only under a condition, which a copy would not test",
                block.name,
                buffer.name
            );
        };
        let indices: Option<Vec<Expr>> = certain.indices.iter().cloned().collect();
        let is_one_element = accesses
            .iter()
            .all(|access| access.indices == certain.indices && access.loops.is_empty());
        let indices = match indices {
            Some(indices) if is_one_element && indices.iter().all(Expr::is_pure) => indices,
            _ => refuse!(
                "an instance of block `{}` must use one element of buffer `{}`, which its iterators name",
                block.name,
                buffer.name
            ),
        };
        // An iterator that changes no index, as `c` in `c // 64` for fewer channels, gets no axis.
        let indices: Vec<Expr> = indices.iter().map(|it| analyzer.simplify(it)).collect();
        let mut iterators = domains_of(block);
        iterators.retain(|(var, _)| indices.iter().any(|index| index.uses(var)));
        Ok(Element {
            buffer: buffer.clone(),
            is_write,
            indices,
            iterators,
        })
    }

    /// `map`, which takes all of the block's iterators, as a map of those that name the element.
    fn restricted(&self, block: &Block, map: &IndexMap) -> Result<IndexMap> {
        if map.rank() != block.iters.len() {
            refuse!(
                "block `{}` has {} iterators, but the index map takes {}",
                block.name,
                block.iters.len(),
                map.rank()
            );
        }
        let all: Vec<Expr> = block.iters.iter().map(|iter| iter.var.expr()).collect();
        let results = map.apply(&all);
        for iter in &block.iters {
            let is_used = results.iter().any(|result| result.uses(&iter.var));
            if is_used && !self.iterators.iter().any(|(var, _)| *var == iter.var) {
                refuse!(
                    "the index map uses iterator `{}`, which the indices of buffer `{}` do not",
                    iter.var.name(),
                    self.buffer.name
                );
            }
        }
        Ok(IndexMap::new(self.iterators.len(), |params| {
            let rename = |part: &Expr| {
                let mut vars = self.iterators.iter().map(|(var, _)| var);
                let position = vars.position(|var| part.as_var() == Some(var))?;
                Some(params[position].clone())
            };
            let results = results.iter();
            results.map(|result| result.rewrite(rename)).collect()
        }))
    }

    /// The body of the copying block, whose own iterators are `point`.
    fn copy(&self, cache: &Buffer, map: &IndexMap, point: Vec<Expr>, span: Span) -> Stmt {
        let cached = map.apply(&point);
        let vars = self.iterators.iter().map(|(var, _)| var);
        let mut renamed: Substitution = vars.zip(point).collect();
        let own: Vec<Expr> = self.indices.iter().map(|at| renamed.expr(at)).collect();
        if self.is_write {
            Stmt::store(&self.buffer, own, cache.at(cached), span)
        } else {
            Stmt::store(cache, cached, self.buffer.at(own), span)
        }
    }

    /// A block with the iterators that name the element, inside copies of those of `loops` that they need.
    fn in_loops_of(
        &self,
        name: Name,
        block: &Block,
        loops: &[&Loop],
        make: impl FnOnce(Vec<Expr>) -> Stmt,
    ) -> Stmt {
        let mut iters = block.iters.clone();
        iters.retain(|iter| self.iterators.iter().any(|(var, _)| *var == iter.var));
        iters.iter_mut().for_each(|it| it.kind = IterKind::Spatial);
        let is_needed = |found: &&Loop| {
            let values = iters.iter().map(|iter| &iter.value);
            let bounds = loops.iter().flat_map(|other| [&other.min, &other.extent]);
            let mut users = values.chain(bounds).chain(&block.predicate);
            users.any(|user| user.uses(&found.var))
        };
        let mut renamed = Substitution::renewing();
        let mut copies = copied(loops.iter().copied().filter(is_needed), "", &mut renamed);
        for found in &mut copies {
            (found.kind, found.annotations) = (LoopKind::Serial, Attrs::new());
        }
        let body = make(iter_exprs(&iters));
        let span = body.span();
        let copy = Block {
            predicate: block.predicate.clone(),
            ..Block::new(name, iters, body)
        };
        let copy = renamed.stmt(&Stmt::new(StmtKind::Block(copy), span));
        wrapped(copies.iter(), copy)
    }
}

impl Schedule {
    /// Has the block use a copy of a buffer, with one axis for each iterator that its indices use. Returns the
    /// copying block.
    pub fn reindex(&mut self, block: BlockRef, buffer: BufferIndex) -> Result<BlockRef> {
        let copy = self.restage(block, buffer, None)?;
        Ok(self.record_one(
            copy,
            format_args!("reindex(block={block}, buffer={buffer})"),
        ))
    }

    /// Has the block use a copy of a buffer, indexed by what `map` makes of its iterators. This is TVM's
    /// `reindex_cache_read` or `reindex_cache_write`. Returns the copying block.
    pub fn reindex_cache(
        &mut self,
        block: BlockRef,
        buffer: BufferIndex,
        storage_scope: &str,
        map: &IndexMap,
    ) -> Result<BlockRef> {
        check_storage_scope(storage_scope)?;
        let copy = self.restage(block, buffer, Some((storage_scope, map)))?;
        let (verb, index) = buffer.parts();
        let scope = quoted(storage_scope);
        Ok(self.record_one(
            copy,
            format_args!(
                "reindex_cache_{verb}(block={block}, {verb}_buffer_index={index}, storage_scope={scope}, index_map={map})"
            ),
        ))
    }

    /// The element that a block uses of a buffer, if a copy of it can serve.
    fn element(&self, scope: &Scope, target: BlockRef, index: BufferIndex) -> Result<Element> {
        let (leaf, buffer) = (scope.leaf(), self.buffer(target, index)?);
        let is_write = matches!(index, BufferIndex::Write(_));
        self.check_regular(leaf)?;
        if is_write {
            scope.check_self_contained(self)?;
        } else if leaf.writes(&buffer) {
            refuse!(
                "{} also writes buffer `{}`, so a copy would go stale",
                leaf.describe(),
                buffer.name
            );
        }
        let analyzer = self.informed(Analyzer::keeping_unit_loops(), &leaf.site);
        Element::of(leaf, &self.block(target)?, &buffer, is_write, &analyzer)
    }

    /// Without a scope and a map, the copy is in the buffer's scope, is indexed by the iterators themselves, and has
    /// a new loop for each.
    fn restage(
        &mut self,
        target: BlockRef,
        index: BufferIndex,
        layout: Option<(&str, &IndexMap)>,
    ) -> Result<BlockRef> {
        let (site, block) = self.block_site(target)?;
        let scope = Scope::around(&site, &block)?;
        let element = self.element(&scope, target, index)?;
        let (buffer, place) = (&element.buffer, place_of_copy(&scope, &element));
        let (suffix, storage_scope, map) = match layout {
            Some((storage, map)) => (storage, storage, element.restricted(&block, map)?),
            None => {
                let identity = IndexMap::new(element.iterators.len(), <[Expr]>::to_vec);
                ("reindex", &*buffer.scope, identity)
            }
        };
        let what = format!("buffer `{}`", buffer.name);
        let mut analyzer = self.analyzer(&scope.site);
        let (shape, cached) = mapped_shape(&mut analyzer, &map, &element.iterators, &what)?;
        let name = bounded_name(format!("{}_{suffix}", buffer.name), suffix);
        let cache = buffer_like(buffer, name.as_str(), shape, storage_scope);
        // Traces find the block by TVM's name for it, which is made from that of the buffer that it writes.
        let name = if layout.is_none() && !element.is_write {
            self.free_name(&format!("{name}_reindex"))
        } else {
            self.free_name(&name)
        };
        let span = site.stmt().span();
        let copy = |point| element.copy(&cache, &map, point, span);
        let is_outermost = place.stmt().as_block().is_some();
        let nest = if layout.is_none() && is_outermost {
            let domains = element.iterators.iter().map(|(_, domain)| domain.clone());
            over_domains(name.clone(), domains, span, copy)
        } else {
            element.in_loops_of(name.clone(), &block, &site.loops_below(&place), copy)
        };
        let mut redirect = Redeclaring(Accessing {
            old: buffer,
            new: &cache,
            indices: |_: &[Expr]| cached.clone(),
        });
        let body = place.beside(&site, redirect.stmt(site.stmt()), nest, element.is_write);
        let mut trial = self.clone();
        trial.commit(with_allocs(&body, &scope.site, |all| all.push(cache)))?;
        if !is_outermost && trial.irregular_blocks().contains(&name) {
            trial.irregular.extend([name.clone(), block.name.clone()]);
        }
        trial.check_kinds_around(&trial.func.body, &name)?;
        *self = trial;
        Ok(self.block_handle(&name))
    }
}

/// The innermost loop that the block shares with one that would outdate the copy, or need it sooner. Else its scope.
fn place_of_copy(scope: &Scope, element: &Element) -> Site {
    let (leaf, buffer) = (scope.leaf(), &element.buffer);
    let conflicts = |other: &&Leaf| other.writes(buffer) || element.is_write && other.reads(buffer);
    let others = scope.before().iter().chain(scope.after()).filter(conflicts);
    let depths = others.map(|other| leaf.site.shared_with(&other.site).path().len());
    // What two leaves share is a sequence, which is the body of the place.
    let depth = depths
        .max()
        .map_or(scope.site.path().len(), |depth| depth - 1);
    leaf.site.prefix(depth)
}

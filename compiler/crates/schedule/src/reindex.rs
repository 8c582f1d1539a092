//! Staging a buffer in a copy that is indexed by the iterators of one block.

use super::cache::{buffer_like, check_storage_scope};
use super::layout::{check_plain_uses, mapped_shape};
use super::scope::{Leaf, Scope};
use super::state::{bounded_name, quoted, refuse};
use super::tree::{Accessing, Redeclaring, Site, domains_of, over_domains, with_allocs};
use super::{BlockRef, BufferIndex, IndexMap, Schedule};
use tirlab_ir::tir::{Block, Buffer, Expr, Mutator, Range, Stmt, Substitution, Var};
use tirlab_source::Result;

/// The one element of a buffer that an instance of a block uses.
struct Element {
    buffer: Buffer,
    is_write: bool,
    indices: Vec<Expr>,
    /// The block's iterators that the indices use, in the block's order.
    iterators: Vec<(Var, Range)>,
}

impl Element {
    fn of(leaf: &Leaf, block: &Block, buffer: &Buffer, is_write: bool) -> Result<Element> {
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
    fn copy(&self, cache: &Buffer, map: &IndexMap, point: Vec<Expr>, beside: &Stmt) -> Stmt {
        let cached = map.apply(&point);
        let vars = self.iterators.iter().map(|(var, _)| var);
        let mut renamed: Substitution = vars.zip(point).collect();
        let own: Vec<Expr> = self.indices.iter().map(|at| renamed.expr(at)).collect();
        if self.is_write {
            Stmt::store(&self.buffer, own, cache.at(cached), beside.span())
        } else {
            Stmt::store(cache, cached, self.buffer.at(own), beside.span())
        }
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

    /// Without a scope and a map, the copy is in the buffer's scope and is indexed by the iterators themselves.
    fn restage(
        &mut self,
        target: BlockRef,
        index: BufferIndex,
        layout: Option<(&str, &IndexMap)>,
    ) -> Result<BlockRef> {
        let (site, block) = self.block_site(target)?;
        let scope = Scope::around(&site, &block)?;
        let buffer = &self.buffer(target, index)?;
        let is_write = matches!(index, BufferIndex::Write(_));
        self.check_regular(scope.leaf())?;
        if is_write {
            scope.check_self_contained(self)?;
        }
        check_alone_in_nest(&scope, buffer, is_write)?;
        let element = Element::of(scope.leaf(), &block, buffer, is_write)?;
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
        let name = if layout.is_none() && !is_write {
            self.free_name(&format!("{name}_reindex"))
        } else {
            self.free_name(&name)
        };
        let domains = element.iterators.iter().map(|(_, domain)| domain.clone());
        let nest = over_domains(name.clone(), domains, site.stmt().span(), |point| {
            element.copy(&cache, &map, point, site.stmt())
        });
        let mut redirect = Redeclaring(Accessing {
            old: buffer,
            new: &cache,
            indices: |_: &[Expr]| cached.clone(),
        });
        let body = site.replaced(redirect.stmt(site.stmt()));
        let body = match Site::of_block(&body, &block.name) {
            Some((site, _)) => site.with_beside_nest(nest, is_write),
            None => body,
        };
        self.commit(with_allocs(&body, &scope.site, |all| all.push(cache)))?;
        Ok(self.block_handle(&name))
    }
}

/// The copy stands outside all of the block's loops, so nothing inside them may need it sooner or outdate it.
fn check_alone_in_nest(scope: &Scope, buffer: &Buffer, is_write: bool) -> Result<()> {
    let leaf = scope.leaf();
    if !is_write && leaf.writes(buffer) {
        refuse!(
            "{} also writes buffer `{}`, so a copy would go stale",
            leaf.describe(),
            buffer.name
        );
    }
    for other in scope.before().iter().chain(scope.after()) {
        let conflicts = other.writes(buffer) || is_write && other.reads(buffer);
        if conflicts && leaf.shares_loop(other) {
            refuse!(
                "{} uses buffer `{}` in a loop that it shares with {}, and the copy must stand outside",
                other.describe(),
                buffer.name,
                leaf.describe()
            );
        }
    }
    Ok(())
}

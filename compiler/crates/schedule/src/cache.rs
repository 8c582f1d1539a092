//! Staging a buffer in a copy.

use super::scope::{Leaf, Scope};
use super::state::{bounded_name, quoted, refuse};
use super::tile::Tile;
use super::tree::{
    BufferSwap, Site, body_of, elementwise, iter_exprs, new_loop, predicate, spatial, with_allocs,
    wrapped,
};
use super::{BlockRef, BufferIndex, Schedule};
use tirlab_arith::{Access, Analyzer};
use tirlab_ir::tir::{
    Block, Buffer, BufferDecl, BufferRegion, Expr, Loop, Mutator, Range, Stmt, StmtKind,
    Substitution,
};
use tirlab_ir::{Name, join};
use tirlab_source::{Result, Span};

/// A dense buffer like `buffer`, with storage of its own.
pub(super) fn buffer_like(
    buffer: &Buffer,
    name: impl Into<Name>,
    shape: Vec<Expr>,
    scope: &str,
) -> Buffer {
    let mut decl = BufferDecl::new(name, buffer.dtype, shape, scope);
    decl.span = buffer.span;
    decl.build()
}

pub(super) fn check_storage_scope(scope: &str) -> Result<()> {
    const KNOWN: [&str; 9] = [
        "global", "shared", "local", "warp", "wmma", "texture", "amx", "m16n8k8", "metal",
    ];
    if !KNOWN
        .iter()
        .any(|known| scope.split('.').next() == Some(known))
    {
        let error = super::state::refusal(format!("`{scope}` is not a storage scope"));
        return Err(error
            .with_suggestion(scope, KNOWN)
            .with_help("the usual ones are global, shared and local"));
    }
    Ok(())
}

/// The place for a copy: a loop or the scope, and a position in its body.
fn place_before(scope: &Scope, writer: &Leaf, reader: Option<&Leaf>) -> (Site, usize) {
    let end = || {
        (
            scope.site.clone(),
            body_of(scope.site.stmt()).as_slice().len(),
        )
    };
    let Some(reader) = reader else { return end() };
    let shared = writer.site.shared_with(&reader.site);
    let site = shared.prefix(shared.path().len() - 1);
    site.position_of(&reader.site)
        .map_or_else(end, |position| (site.clone(), position))
}

struct Copy<'a> {
    name: Name,
    from: &'a Buffer,
    to: &'a Buffer,
    span: Span,
}

impl Copy<'_> {
    fn store(&self, indices: Vec<Expr>) -> Stmt {
        Stmt::store(self.to, indices.clone(), self.from.at(indices), self.span)
    }

    fn over_tile(&self, analyzer: &mut Analyzer, tile: &Tile, domains: Vec<Range>) -> Stmt {
        let mut loops: Vec<Loop> = tile
            .ranges
            .iter()
            .enumerate()
            .map(|(axis, range)| new_loop(format!("ax{axis}"), &range.extent))
            .collect();
        loops
            .iter()
            .for_each(|found| analyzer.bind_range(&found.var, &found.range()));
        let values: Vec<Expr> = tile
            .ranges
            .iter()
            .zip(&loops)
            .map(|(range, found)| &range.min + found.var.expr())
            .collect();
        let guards = tile.guards_at(&values);
        // A guard that only cuts the end off an axis becomes a shorter loop.
        for found in &mut loops {
            let last = analyzer.with_assumption(&Expr::all(guards.clone()), |analyzer| {
                analyzer.bounds(&found.var.expr()).max
            });
            if found
                .extent
                .as_int()
                .is_some_and(|extent| last < extent - 1)
            {
                found.extent = Expr::int(last + 1, found.var.dtype());
                analyzer.bind_range(&found.var, &found.range());
            }
        }
        self.nest(
            &loops,
            domains,
            values,
            guards
                .iter()
                .map(|guard| analyzer.simplify(guard))
                .collect(),
        )
    }

    /// What is not a box is copied by the loops that write it.
    fn along(&self, write: &Access, domains: Vec<Range>) -> Stmt {
        let mut renamed = Substitution::default();
        let mut loops = Vec::new();
        for (var, range) in &write.loops {
            let fresh = var.fresh(format!("ax{}", loops.len()));
            loops.push(Loop {
                min: renamed.expr(&range.min),
                ..Loop::new(fresh.clone(), renamed.expr(&range.extent), Stmt::nop())
            });
            renamed.set_var(var, fresh.expr());
        }
        let indices = write.indices.iter().flatten();
        let values = indices.map(|index| renamed.expr(index)).collect();
        let guards = write.guards.iter().map(|guard| renamed.expr(guard));
        self.nest(&loops, domains, values, guards.collect())
    }

    fn nest(
        &self,
        loops: &[Loop],
        domains: Vec<Range>,
        values: Vec<Expr>,
        guards: Vec<Expr>,
    ) -> Stmt {
        let iters: Vec<_> = domains
            .into_iter()
            .zip(values)
            .enumerate()
            .map(|(axis, (domain, value))| spatial(format!("v{axis}"), domain, value))
            .collect();
        let body = self.store(iter_exprs(&iters));
        let block = Block {
            predicate: predicate(guards),
            ..Block::new(self.name.clone(), iters, body)
        };
        wrapped(loops.iter(), Stmt::new(StmtKind::Block(block), self.span))
    }
}

impl Schedule {
    /// A nest that copies just what `writer` writes of `buffer` in one run of the body of `place`, and whether it is regular.
    fn copy_written(
        &self,
        copy: &Copy,
        writer: &Leaf,
        buffer: &Buffer,
        place: &Site,
    ) -> Result<(Stmt, bool)> {
        let mut analyzer = self.analyzer(place);
        let below = writer.accesses_below(place, buffer);
        let is_known = |index: &Option<Expr>| {
            index
                .as_ref()
                .is_some_and(|index| index.is_pure() && !index.dtype().is_vector())
        };
        let write = below
            .iter()
            .rfind(|access| access.is_write && !access.is_uncertain)
            .filter(|write| write.indices.iter().all(is_known));
        let (Some(write), Some(_)) = (write, writer.typical_write(buffer)) else {
            refuse!(
                "the elements that {} writes of buffer `{}` cannot be told in advance",
                writer.describe(),
                buffer.name
            );
        };
        let all = self
            .check_regular(writer)
            .ok()
            .and_then(|()| writer.written(&mut analyzer, buffer));

        let domains = all.as_ref().map_or_else(
            || BufferRegion::whole(buffer).ranges,
            |all| all.ranges.clone(),
        );
        let is_regular = all.as_ref().is_some_and(|all| all.is_full());
        let tile = match all {
            Some(all) if place.stmt().as_block().is_some() => Some(all),
            _ => Tile::of(&mut analyzer, write),
        };
        let Some(tile) = tile else {
            return Ok((copy.along(write, domains), is_regular));
        };
        Ok((copy.over_tile(&mut analyzer, &tile, domains), is_regular))
    }

    /// Takes a body with the copy in it: allocates the cache, and has the blocks `users` use it.
    fn finish_cache(
        &mut self,
        scope: &Scope,
        mut body: Stmt,
        users: &[&Leaf],
        swap: &mut BufferSwap,
        copy: &Copy,
        is_regular: bool,
    ) -> Result<BlockRef> {
        for user in users {
            let escapes = user.accesses.escaped.contains(&swap.old.data);
            let found = user.block().and_then(|it| Site::of_block(&body, &it.name));
            let (Some((site, _)), false) = (found, escapes) else {
                refuse!(
                    "{} uses buffer `{}` in a way that cannot be redirected",
                    user.describe(),
                    swap.old.name
                );
            };
            body = site.replaced(swap.stmt(site.stmt()));
        }
        let body = with_allocs(&body, &scope.site, |allocs| allocs.push(swap.new.clone()));
        let mut trial = self.clone();
        if !is_regular {
            trial.irregular.insert(copy.name.clone());
        }
        trial.check_kinds_around(&body, &copy.name)?;
        trial.commit(body)?;
        *self = trial;
        Ok(self.block_handle(&copy.name))
    }

    /// Copies a buffer that the block reads, and has all its readers read the copy. Returns the copying block.
    pub fn cache_read(
        &mut self,
        block: BlockRef,
        read_buffer_index: usize,
        storage_scope: &str,
    ) -> Result<BlockRef> {
        self.cache_read_for(block, read_buffer_index, storage_scope, &[])
    }

    /// As [`Schedule::cache_read`], for only the `consumers`, if any are given.
    pub fn cache_read_for(
        &mut self,
        block: BlockRef,
        read_buffer_index: usize,
        storage_scope: &str,
        consumers: &[BlockRef],
    ) -> Result<BlockRef> {
        check_storage_scope(storage_scope)?;
        let (site, found) = self.block_site(block)?;
        let scope = Scope::around(&site, &found)?;
        let buffer = &self.buffer(block, BufferIndex::Read(read_buffer_index))?;
        let chosen = self.chosen(consumers)?;
        let last_writer = scope.before().iter().rposition(|leaf| leaf.writes(buffer));
        let mut later = &scope.leaves[last_writer.map_or(0, |writer| writer + 1)..];
        if let Some(next) = later.iter().position(|leaf| leaf.writes(buffer)) {
            let writer = &later[next];
            if writer.site.contains(&site) || !writer.site.shared_with(&site).loops().is_empty() {
                refuse!(
                    "{} writes buffer `{}` while block `{}` reads it, so a copy would go stale",
                    writer.describe(),
                    buffer.name,
                    found.name
                );
            }
            // A reader that shares a loop with the next writer may see what that wrote.
            later = &later[..later[..next]
                .partition_point(|leaf| leaf.site.shared_with(&writer.site).loops().is_empty())];
        }
        let readers: Vec<&Leaf> = later
            .iter()
            .filter(|leaf| leaf.reads(buffer) && (chosen.is_empty() || is_among(leaf, &chosen)))
            .collect();
        let name = bounded_name(format!("{}_{storage_scope}", buffer.name), storage_scope);
        let cache = &buffer_like(buffer, name.as_str(), buffer.shape.clone(), storage_scope);
        let copy = Copy {
            name: self.free_name(&name),
            from: buffer,
            to: cache,
            span: site.stmt().span(),
        };
        let (body, is_regular) = match last_writer.map(|writer| &scope.leaves[writer]) {
            Some(writer) => {
                self.check_all_from(&scope, writer, &readers, buffer)?;
                let (place, position) = place_before(&scope, writer, readers.first().copied());
                let (nest, is_regular) = self.copy_written(&copy, writer, buffer, &place)?;
                (place.inserted(position, nest), is_regular)
            }
            None if scope.site.path().len() > 1 => {
                let read = self.copy_read_in(&copy, &scope, &readers)?;
                (scope.site.inserted(0, read), false)
            }
            None => (
                scope.site.inserted(
                    0,
                    elementwise(copy.name.clone(), &buffer.shape, copy.span, |indices| {
                        copy.store(indices)
                    }),
                ),
                true,
            ),
        };
        let handle = self.finish_cache(
            &scope,
            body,
            &readers,
            &mut BufferSwap {
                old: buffer,
                new: cache,
            },
            &copy,
            is_regular,
        )?;
        let rest = cache_arguments(storage_scope, consumers);
        Ok(self.record_one(
            handle,
            format_args!(
                "cache_read(block={block}, read_buffer_index={read_buffer_index}, {rest})"
            ),
        ))
    }

    /// Checks that a copy of what `writer` writes holds all that `readers` read.
    fn check_all_from(
        &self,
        scope: &Scope,
        writer: &Leaf,
        readers: &[&Leaf],
        buffer: &Buffer,
    ) -> Result<()> {
        let shares_loop = readers
            .iter()
            .any(|reader| !writer.site.shared_with(&reader.site).loops().is_empty());
        if shares_loop {
            [writer]
                .iter()
                .chain(readers)
                .try_for_each(|leaf| self.check_regular(leaf))?;
        }
        let is_only_source = scope.owns(buffer)
            && scope
                .leaves
                .iter()
                .filter(|leaf| leaf.writes(buffer))
                .count()
                == 1;
        let covers_reads = || {
            let mut analyzer = self.analyzer(&scope.site);
            let write = writer
                .accesses_below(&scope.site, buffer)
                .into_iter()
                .rfind(|access| access.is_write);
            let tile = write
                .and_then(|write| Tile::of(&mut analyzer, &write))
                .filter(Tile::is_full);
            let mut reads = readers
                .iter()
                .flat_map(|reader| reader.accesses_below(&scope.site, buffer));
            tile.is_some_and(|tile| {
                reads.all(|read| {
                    read.region(&analyzer, &[])
                        .iter()
                        .zip(&tile.ranges)
                        .all(|(read, written)| analyzer.can_prove_within(read, written))
                })
            })
        };
        if !is_only_source && !self.fills(writer, buffer) && !covers_reads() {
            refuse!(
                "{} does not write all of buffer `{}`, so a copy of its part would miss the rest",
                writer.describe(),
                buffer.name
            );
        }
        Ok(())
    }

    /// Whether a block writes every element of `buffer`.
    pub(super) fn fills(&self, writer: &Leaf, buffer: &Buffer) -> bool {
        let mut analyzer = self.analyzer(&writer.site.scope());
        let all = self
            .check_regular(writer)
            .ok()
            .and_then(|()| writer.written(&mut analyzer, buffer));
        all.is_some_and(|all| {
            all.is_full()
                && all.ranges.iter().zip(&buffer.shape).all(|(range, extent)| {
                    analyzer.can_prove_within(&Range::up_to(extent.clone()), range)
                })
        })
    }

    /// A nest that copies the box that `readers` read in one instance of an inner scope.
    fn copy_read_in(&self, copy: &Copy, scope: &Scope, readers: &[&Leaf]) -> Result<Stmt> {
        let mut analyzer = self.analyzer(&scope.site);
        let reads: Vec<Access> = readers
            .iter()
            .flat_map(|reader| reader.accesses_below(&scope.site, copy.from))
            .collect();
        let tile = reads.first().and_then(|read| Tile::of(&mut analyzer, read));
        let Some(tile) = tile.filter(|tile| {
            reads
                .iter()
                .all(|read| read.region(&analyzer, &[]) == tile.ranges)
        }) else {
            refuse!(
                "what is read of buffer `{}` inside the enclosing block is not one box",
                copy.from.name
            );
        };
        Ok(copy.over_tile(&mut analyzer, &tile, BufferRegion::whole(copy.from).ranges))
    }

    /// Has the block write a new buffer, which is then copied to the old one. Returns the copying block.
    pub fn cache_write(
        &mut self,
        block: BlockRef,
        write_buffer_index: usize,
        storage_scope: &str,
    ) -> Result<BlockRef> {
        self.cache_write_for(block, write_buffer_index, storage_scope, &[])
    }

    /// As [`Schedule::cache_write`], with the `consumers` reading the new buffer.
    pub fn cache_write_for(
        &mut self,
        block: BlockRef,
        write_buffer_index: usize,
        storage_scope: &str,
        consumers: &[BlockRef],
    ) -> Result<BlockRef> {
        check_storage_scope(storage_scope)?;
        let (site, found) = self.block_site(block)?;
        let scope = Scope::around(&site, &found)?;
        let buffer = &self.buffer(block, BufferIndex::Write(write_buffer_index))?;
        let writer = scope.leaf();
        let mut rivals = scope
            .before()
            .iter()
            .filter(|leaf| leaf.touches(buffer))
            .chain(scope.after().iter().filter(|leaf| leaf.writes(buffer)));
        if let Some(other) = rivals.next() {
            refuse!(
                "block `{}` must be the only writer of buffer `{}`, and come before its readers, but {} also uses it",
                found.name,
                buffer.name,
                other.describe()
            );
        }
        if writer.reads(buffer) {
            scope.check_self_contained(self)?;
        }
        let chosen = self.chosen(consumers)?;
        let (mut users, readers): (Vec<&Leaf>, Vec<&Leaf>) = scope
            .after()
            .iter()
            .filter(|leaf| leaf.reads(buffer))
            .partition(|leaf| is_among(leaf, &chosen));
        if !users.is_empty() {
            self.check_all_from(&scope, writer, &users, buffer)?;
        }
        let (place, position) = place_before(&scope, writer, readers.first().copied());
        if place.stmt().as_loop().is_some() {
            [writer]
                .iter()
                .chain(&readers)
                .try_for_each(|leaf| self.check_regular(leaf))?;
        }
        let name = bounded_name(format!("{}_{storage_scope}", buffer.name), storage_scope);
        let cache = &buffer_like(buffer, name.as_str(), buffer.shape.clone(), storage_scope);
        let copy = Copy {
            name: self.free_name(&name),
            from: cache,
            to: buffer,
            span: site.stmt().span(),
        };
        let (nest, is_regular) = self.copy_written(&copy, writer, buffer, &place)?;
        users.push(writer);
        let handle = self.finish_cache(
            &scope,
            place.inserted(position, nest),
            &users,
            &mut BufferSwap {
                old: buffer,
                new: cache,
            },
            &copy,
            is_regular,
        )?;
        let rest = cache_arguments(storage_scope, consumers);
        Ok(self.record_one(
            handle,
            format_args!(
                "cache_write(block={block}, write_buffer_index={write_buffer_index}, {rest})"
            ),
        ))
    }

    fn chosen(&self, blocks: &[BlockRef]) -> Result<Vec<Site>> {
        blocks
            .iter()
            .map(|block| Ok(self.block_site(*block)?.0))
            .collect()
    }
}

fn is_among(leaf: &Leaf, chosen: &[Site]) -> bool {
    chosen
        .iter()
        .any(|site| site.contains(&leaf.site) || leaf.site.contains(site))
}

fn cache_arguments(storage_scope: &str, consumers: &[BlockRef]) -> String {
    let consumers = if consumers.is_empty() {
        String::new()
    } else {
        format!(", consumer_blocks=[{}]", join(consumers))
    };
    format!("storage_scope={}{consumers}", quoted(storage_scope))
}

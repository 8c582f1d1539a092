//! The blocks that lie side by side inside one block, and the buffers that flow between them.

use super::Schedule;
use super::instances::region_within;
use super::state::{refusal, refuse};
use super::tile::Tile;
use super::tree::{Site, body_of, domains_of, ranges_of};
use tirlab_arith::{Access, Accesses, Analyzer};
use tirlab_ir::tir::{Block, Buffer, Expr, IterKind, Loop, Stmt, StmtKind};
use tirlab_ir::{Name, Set};
use tirlab_source::Result;

/// A block directly under a scope's loops, or any other statement there.
pub(super) struct Leaf {
    pub(super) site: Site,
    /// A block's accesses are written in its iterators.
    pub(super) accesses: Accesses,
}

impl Leaf {
    pub(super) fn block(&self) -> Option<&Block> {
        self.site.stmt().as_block()
    }

    pub(super) fn describe(&self) -> String {
        self.block().map_or_else(
            || "a statement outside any block".to_owned(),
            |block| format!("block `{}`", block.name),
        )
    }

    pub(super) fn shares_loop(&self, other: &Leaf) -> bool {
        !self.site.shared_with(&other.site).loops().is_empty()
    }

    fn leaks(&self, buffer: &Buffer) -> bool {
        self.accesses.escaped.contains(&buffer.data)
    }

    pub(super) fn reads(&self, buffer: &Buffer) -> bool {
        self.accesses
            .reads()
            .any(|access| access.buffer.data == buffer.data)
            || self.leaks(buffer)
    }

    pub(super) fn writes(&self, buffer: &Buffer) -> bool {
        self.accesses
            .writes()
            .any(|access| access.buffer.data == buffer.data)
            || self.leaks(buffer)
    }

    pub(super) fn touches(&self, buffer: &Buffer) -> bool {
        self.reads(buffer) || self.writes(buffer)
    }

    pub(super) fn outputs(&self) -> Vec<&Buffer> {
        distinct(self.accesses.writes())
    }

    /// The buffers that it reads and does not write.
    pub(super) fn inputs(&self) -> Vec<&Buffer> {
        distinct(
            self.accesses
                .reads()
                .filter(|access| !self.writes(&access.buffer)),
        )
    }

    /// The last of its writes to `buffer`, if the others write the same box.
    pub(super) fn typical_write(&self, buffer: &Buffer) -> Option<&Access> {
        let mut writes = self
            .accesses
            .list
            .iter()
            .rev()
            .filter(|access| access.is_write && access.buffer == *buffer);
        let (last, analyzer) = (writes.next()?, Analyzer::new());
        writes
            .all(|other| {
                other.indices == last.indices
                    || other.region(&analyzer, &[]) == last.region(&analyzer, &[])
            })
            .then_some(last)
    }

    /// What a block writes of `buffer` over its whole domain.
    pub(super) fn written(&self, analyzer: &mut Analyzer, buffer: &Buffer) -> Option<Tile> {
        let write = self.typical_write(buffer)?;
        Tile::of(
            analyzer,
            &Access {
                loops: [domains_of(self.block()?), write.loops.clone()].concat(),
                ..write.clone()
            },
        )
    }

    /// Its accesses to `buffer`, written in the loops, with those below `outer` as their own.
    pub(super) fn accesses_below(&self, outer: &Site, buffer: &Buffer) -> Vec<Access> {
        let loops = ranges_of(&self.site.loops_below(outer));
        let mut list = Accesses::of(self.site.stmt()).list;
        list.retain(|access| access.buffer == *buffer);
        list.iter_mut()
            .for_each(|access| drop(access.loops.splice(0..0, loops.iter().cloned())));
        list
    }
}

pub(super) fn distinct<'a>(accesses: impl Iterator<Item = &'a Access>) -> Vec<&'a Buffer> {
    let mut seen = Set::default();
    accesses
        .map(|access| &access.buffer)
        .filter(|buffer| seen.insert(*buffer))
        .collect()
}

/// The leaves under a loop or inside a block, in the order that they are written.
pub(super) fn leaves(site: &Site) -> Vec<Leaf> {
    fn collect(site: Site, leaves: &mut Vec<Leaf>) {
        match site.stmt().kind() {
            StmtKind::Seq(items) => items
                .iter()
                .for_each(|item| collect(site.child(item), leaves)),
            StmtKind::For(found) if found.min.is_pure() && found.extent.is_pure() => {
                collect(site.child(&found.body), leaves)
            }
            StmtKind::Block(block) => leaves.push(Leaf {
                accesses: Accesses::inside(block),
                site,
            }),
            _ => leaves.push(Leaf {
                accesses: Accesses::of(site.stmt()),
                site,
            }),
        }
    }
    let (mut found, body) = (Vec::new(), body_of(site.stmt()));
    collect(
        if body.same(site.stmt()) {
            site.clone()
        } else {
            site.child(body)
        },
        &mut found,
    );
    found
}

/// The block that is all that a loop holds.
pub(super) fn only_block(site: &Site, found: &Loop) -> Result<(Leaf, Block)> {
    let name = found.var.name();
    let [leaf] = <[Leaf; 1]>::try_from(leaves(site)).map_err(|inside| {
        refusal(format!(
            "loop `{name}` must hold exactly one block, but it holds {} statements",
            inside.len()
        ))
    })?;
    match leaf.block().cloned() {
        Some(block) => Ok((leaf, block)),
        None => refuse!("loop `{name}` must hold a block"),
    }
}

/// One block among its neighbours.
pub(super) struct Scope {
    pub(super) site: Site,
    pub(super) leaves: Vec<Leaf>,
    pub(super) position: usize,
}

impl Scope {
    pub(super) fn around(site: &Site, block: &Block) -> Result<Scope> {
        if site.path().len() == 1 {
            refuse!(
                "block `{}` is the root of the kernel, and this needs a block inside it",
                block.name
            );
        }
        let scope = site.scope();
        let leaves = leaves(&scope);
        let Some(position) = leaves
            .iter()
            .position(|leaf| leaf.site.stmt().same(site.stmt()))
        else {
            refuse!(
                "block `{}` is inside an `if`, a `while`, an init or a loop whose bounds read memory",
                block.name
            );
        };
        if scope.stmt().as_block().is_none() {
            refuse!("the kernel has no root block around block `{}`", block.name);
        }
        Ok(Scope {
            site: scope,
            leaves,
            position,
        })
    }

    pub(super) fn leaf(&self) -> &Leaf {
        &self.leaves[self.position]
    }

    pub(super) fn before(&self) -> &[Leaf] {
        &self.leaves[..self.position]
    }

    pub(super) fn after(&self) -> &[Leaf] {
        &self.leaves[self.position + 1..]
    }

    pub(super) fn producers(&self) -> Vec<&Leaf> {
        let read = distinct(self.leaf().accesses.reads());
        self.before()
            .iter()
            .filter(|other| read.iter().any(|buffer| other.writes(buffer)))
            .collect()
    }

    pub(super) fn consumers(&self) -> Vec<&Leaf> {
        let outputs = self.leaf().outputs();
        self.after()
            .iter()
            .filter(|other| outputs.iter().any(|buffer| other.reads(buffer)))
            .collect()
    }

    /// Whether nothing outside the scope can see `buffer`.
    pub(super) fn owns(&self, buffer: &Buffer) -> bool {
        self.site
            .stmt()
            .as_block()
            .is_some_and(|block| block.allocs.contains(buffer))
    }

    pub(super) fn check_owns(&self, buffer: &Buffer, consequence: &str) -> Result<()> {
        if !self.owns(buffer) {
            refuse!(
                "buffer `{}` is an output that can be seen from outside, so {consequence}",
                buffer.name
            );
        }
        Ok(())
    }

    /// Checks that each instance of the block computes its own elements from inputs that are already final.
    pub(super) fn check_self_contained(&self, schedule: &Schedule) -> Result<()> {
        let leaf = self.leaf();
        let name = leaf.describe();
        schedule.check_regular(leaf)?;
        schedule.check_own_elements(leaf)?;
        let has_init = leaf.block().is_some_and(|block| block.init.is_some());
        let has_reduce = leaf
            .block()
            .is_some_and(|block| block.iters.iter().any(|iter| iter.kind == IterKind::Reduce));
        for buffer in leaf.outputs() {
            if !has_init && (has_reduce || leaf.reads(buffer) && !defines_before_use(leaf, buffer))
            {
                refuse!(
                    "{name} updates buffer `{}` with no init of its own, so it is neither complete nor a whole reduction",
                    buffer.name
                );
            }
            let mut rivals = self.before().iter().filter(|other| other.touches(buffer));
            if let Some(other) = rivals
                .next()
                .or(self.after().iter().find(|other| other.writes(buffer)))
            {
                refuse!(
                    "{name} must be the only writer of buffer `{}`, and come before its readers, but {} also uses it",
                    buffer.name,
                    other.describe()
                );
            }
        }
        for buffer in leaf.inputs() {
            if let Some(other) = self.after().iter().find(|other| other.writes(buffer)) {
                refuse!(
                    "{name} reads buffer `{}`, which {} overwrites later",
                    buffer.name,
                    other.describe()
                );
            }
        }
        Ok(())
    }
}

fn defines_before_use(leaf: &Leaf, buffer: &Buffer) -> bool {
    leaf.accesses
        .list
        .iter()
        .find(|access| access.buffer == *buffer)
        .is_some_and(|first| first.is_write && first.guards.is_empty() && !first.is_uncertain)
}

impl Schedule {
    pub(super) fn check_regular(&self, leaf: &Leaf) -> Result<()> {
        let name = leaf.describe();
        if let Some(pointer) = leaf.accesses.escaped.first() {
            refuse!(
                "{name} uses the storage of `{}` through a pointer, so its accesses are not known",
                pointer.name()
            );
        }
        if leaf
            .block()
            .is_none_or(|block| self.irregular.contains(&block.name))
        {
            let help = "it must run once for each point of its domain, and need only the current iteration of any loop that it shares";
            return Err(
                refusal(format!("{name} is not a regular stage of the kernel")).with_help(help),
            );
        }
        Ok(())
    }

    /// Whether each iteration of the loops that the two share has `user` touch only what `writer` wrote in it.
    fn flows_within_iterations(&self, writer: &Leaf, user: &Leaf, buffer: &Buffer) -> bool {
        let shared = writer.site.shared_with(&user.site);
        if shared.loops().is_empty() {
            return true;
        }
        let mut analyzer = self.analyzer(&shared);
        let writes = writer.accesses_below(&shared, buffer);
        let Some(write) = writes.iter().rfind(|access| access.is_write) else {
            return false;
        };
        user.accesses_below(&shared, buffer)
            .iter()
            .all(|access| region_within(&mut analyzer, access, write))
    }

    /// Checks, in a body that is about to be taken, that the block `name` gets its inputs and gives its outputs in time.
    pub(super) fn check_flow(&self, body: &Stmt, name: &str) -> Result<()> {
        let Some((site, block)) = Site::of_block(body, name) else {
            return Ok(());
        };
        let scope = Scope::around(&site, &block)?;
        let check = |writer: &Leaf, reader: &Leaf, buffer: &Buffer, in_order: bool| {
            if !in_order {
                refuse!(
                    "{} would read buffer `{}` before {} writes it",
                    reader.describe(),
                    buffer.name,
                    writer.describe()
                );
            }
            if !self.flows_within_iterations(writer, reader, buffer) {
                refuse!(
                    "{} would read more of buffer `{}` than {} writes in one iteration of the loops that they share",
                    reader.describe(),
                    buffer.name,
                    writer.describe()
                );
            }
            Ok(())
        };
        let (leaf, inputs, outputs) = (scope.leaf(), scope.leaf().inputs(), scope.leaf().outputs());
        for (position, other) in scope
            .leaves
            .iter()
            .enumerate()
            .filter(|(position, _)| *position != scope.position)
        {
            for buffer in inputs.iter().filter(|buffer| other.writes(buffer)) {
                check(other, leaf, buffer, position < scope.position)?;
            }
            for buffer in outputs.iter().filter(|buffer| other.reads(buffer)) {
                check(leaf, other, buffer, position > scope.position)?;
            }
        }
        Ok(())
    }

    /// The blocks of the kernel as it was given that are not regular. Primitives keep the rest regular.
    pub(super) fn irregular_blocks(&self) -> Set<Name> {
        let mut irregular = Set::default();
        self.func
            .body
            .walk(&mut |stmt| irregular.extend(stmt.as_block().map(|block| block.name.clone())));
        let mut pending = vec![Site::root(&self.func.body)];
        while let Some(scope) = pending.pop() {
            let leaves = leaves(&scope);
            let mut regular: Vec<bool> = leaves
                .iter()
                .map(|leaf| self.runs_over_domain(leaf))
                .collect();
            for (first, a) in leaves.iter().enumerate() {
                // Leaves that share a loop are neighbours.
                let neighbours = leaves.iter().enumerate().skip(first + 1);
                for (second, b) in
                    neighbours.take_while(|(_, b)| !a.site.shared_with(&b.site).loops().is_empty())
                {
                    let flows = |writer: &Leaf, user: &Leaf| {
                        writer.outputs().iter().all(|buffer| {
                            !user.touches(buffer)
                                || self.flows_within_iterations(writer, user, buffer)
                        })
                    };
                    let reads_stale = b
                        .outputs()
                        .iter()
                        .any(|buffer| a.reads(buffer) && !a.writes(buffer));
                    if second - first > MOST_NEIGHBOURS
                        || reads_stale
                        || !flows(a, b)
                        || !flows(b, a) && b.outputs().iter().any(|buffer| a.writes(buffer))
                    {
                        (regular[first], regular[second]) = (false, false);
                    }
                    if second - first > MOST_NEIGHBOURS {
                        break;
                    }
                }
            }
            for (leaf, is_regular) in leaves.into_iter().zip(regular) {
                let Some(block) = leaf.block() else { continue };
                if is_regular {
                    irregular.remove(&block.name);
                }
                if block.body.any(&mut |stmt| stmt.as_block().is_some()) {
                    pending.push(leaf.site);
                }
            }
        }
        irregular
    }
}

/// Blocks under one loop are compared in pairs, so a longer run of them counts as irregular.
const MOST_NEIGHBOURS: usize = 64;

/// Whether a block's body uses a loop's variable other than through its iterators.
pub(super) fn bypasses_iters(site: &Site, block: &Block) -> bool {
    let loops = site.loops();
    let is_loop = &mut |expr: &Expr| {
        expr.as_var()
            .is_some_and(|var| loops.iter().any(|found| found.var == *var))
    };
    let sources = block
        .matches
        .iter()
        .flat_map(|found| &found.source.ranges)
        .map(|range| &range.min);
    let mut outside = sources.chain(
        block
            .iters
            .iter()
            .flat_map(|iter| [&iter.domain.min, &iter.domain.extent]),
    );
    outside.any(|expr| expr.any(is_loop))
        || block
            .init
            .iter()
            .chain([&block.body])
            .any(|stmt| stmt.any_expr(is_loop))
}

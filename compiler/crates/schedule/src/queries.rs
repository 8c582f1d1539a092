//! Finding blocks and loops.

use super::scope::{Leaf, Scope};
use super::state::{quoted, refusal, refuse};
use super::tree::body_of;
use super::{BlockRef, LoopRef, NodeRef, Schedule};
use tirlab_ir::tir::Stmt;
use tirlab_ir::{Name, join};
use tirlab_source::Result;

fn names<'a>(leaves: impl IntoIterator<Item = &'a Leaf>) -> Vec<Name> {
    leaves
        .into_iter()
        .filter_map(Leaf::block)
        .map(|block| block.name.clone())
        .collect()
}

fn outermost_blocks(stmt: &Stmt, found: &mut Vec<Name>) {
    match stmt.as_block() {
        Some(block) => found.push(block.name.clone()),
        None => stmt.for_each_child(|child| outermost_blocks(child, found)),
    }
}

impl Schedule {
    /// The one block of that name. TVM 0.27 calls this `get_sblock`.
    pub fn get_block(&mut self, name: &str) -> Result<BlockRef> {
        if self.ambiguous.contains(name) {
            refuse!("kernel `{}` has several blocks named `{name}`", self.name);
        }
        let mut known = Vec::new();
        self.func
            .body
            .walk(&mut |stmt| known.extend(stmt.as_block().map(|block| block.name.clone())));
        // TVM lets a primitive reuse a name, where here the new block gets a number.
        let is_renumbered = |found: &&Name| {
            let Some((stem, number)) = found.rsplit_once('_') else {
                return false;
            };
            stem == name && number.parse::<u32>().is_ok() && !self.given.contains(*found)
        };
        let Some(found) = known
            .iter()
            .find(|found| ***found == *name)
            .or_else(|| known.iter().find(is_renumbered))
        else {
            let error = refusal(format!(
                "kernel `{}` has no block named `{name}`",
                self.name
            ))
            .with_suggestion(name, &known);
            return Err(if known.is_empty() {
                error
            } else {
                error.with_help(format!("its blocks are {}", join(known.iter().take(20))))
            });
        };
        let (handle, kernel) = (self.block_handle(found), quoted(&self.name));
        Ok(self.record_one(
            handle,
            format_args!("get_sblock(name={}, func_name={kernel})", quoted(name)),
        ))
    }

    /// The loops around a block, outermost first, as far out as the enclosing block.
    pub fn get_loops(&mut self, block: BlockRef) -> Result<Vec<LoopRef>> {
        let (site, _) = self.block_site(block)?;
        let loops = site
            .loops()
            .iter()
            .map(|found| self.loop_handle(&found.var))
            .collect();
        Ok(self.record_many(loops, format_args!("get_loops(block={block})")))
    }

    /// The outermost blocks inside a block or a loop.
    pub fn get_child_blocks(&mut self, parent: impl Into<NodeRef>) -> Result<Vec<BlockRef>> {
        let (parent, mut found) = (parent.into(), Vec::new());
        outermost_blocks(body_of(self.site(parent)?.stmt()), &mut found);
        Ok(self.found_blocks(&found, format_args!("get_child_blocks({parent})")))
    }

    /// The earlier blocks that write what `block` reads.
    pub fn get_producers(&mut self, block: BlockRef) -> Result<Vec<BlockRef>> {
        let (site, found) = self.block_site(block)?;
        let found = names(Scope::around(&site, &found)?.producers());
        Ok(self.found_blocks(&found, format_args!("get_producers(block={block})")))
    }

    /// The later blocks that read what `block` writes.
    pub fn get_consumers(&mut self, block: BlockRef) -> Result<Vec<BlockRef>> {
        let (site, found) = self.block_site(block)?;
        let found = names(Scope::around(&site, &found)?.consumers());
        Ok(self.found_blocks(&found, format_args!("get_consumers(block={block})")))
    }

    /// The blocks inside `scope` that write a buffer that it does not allocate.
    pub fn get_output_blocks(&mut self, scope: BlockRef) -> Result<Vec<BlockRef>> {
        let (site, block) = self.block_site(scope)?;
        let leaves = super::scope::leaves(&site);
        let found = names(leaves.iter().filter(|leaf| {
            leaf.outputs()
                .iter()
                .any(|buffer| !block.allocs.contains(buffer))
        }));
        Ok(self.found_blocks(
            &found,
            format_args!("get_output_blocks(scope_block={scope})"),
        ))
    }

    fn found_blocks(&mut self, names: &[Name], call: std::fmt::Arguments<'_>) -> Vec<BlockRef> {
        let blocks = names.iter().map(|name| self.block_handle(name)).collect();
        self.record_many(blocks, call)
    }
}

//! Running several loop nests as one.

use super::dependence::check_no_jumps;
use super::reduction::copied;
use super::scope::distinct;
use super::state::refuse;
use super::tree::{Site, wrapped};
use super::{LoopRef, Schedule};
use tirlab_arith::Accesses;
use tirlab_ir::join;
use tirlab_ir::tir::{Buffer, Loop, LoopKind, Mutator, Stmt, StmtKind, Substitution};
use tirlab_source::Result;

/// A perfect nest that stands in a sequence.
struct Nest {
    position: usize,
    /// From the outermost loop down to the one that was named.
    loops: Vec<Loop>,
}

impl Nest {
    fn down_to(site: &Site, sequence: &Site) -> Result<Nest> {
        let path = &site.path()[sequence.path().len()..];
        let mut loops = Vec::new();
        for stmt in path {
            let Some(found) = stmt.as_loop() else {
                refuse!(
                    "each loop must be all that the loops around it hold, up to where the nests part"
                );
            };
            let is_plain = found.kind == LoopKind::Serial && found.annotations.is_empty();
            if !is_plain || !found.min.is_int(0) || !found.extent.is_pure() {
                refuse!(
                    "loop `{}` must be serial, start at 0 and have no annotation",
                    found.var.name()
                );
            }
            check_no_jumps(found)?;
            loops.push(found.clone());
        }
        let mut items = sequence.stmt().as_slice().iter();
        match items.position(|item| path.first().is_some_and(|top| top.same(item))) {
            Some(position) => Ok(Nest { position, loops }),
            None => refuse!("the loops must stand side by side, and not inside each other"),
        }
    }

    /// The innermost body, in the variables of `merged`.
    fn body_in(&self, merged: &[Loop]) -> Result<Stmt> {
        let mut renamed = Substitution::default();
        let mut is_alike = self.loops.len() == merged.len();
        for (own, other) in self.loops.iter().zip(merged) {
            let extent = renamed.expr(&own.extent).cast(other.extent.dtype());
            is_alike &= tirlab_arith::equal(&extent, &other.extent);
            renamed.set_var(&own.var, other.var.expr());
        }
        match self.loops.last() {
            Some(innermost) if is_alike => Ok(renamed.stmt(&innermost.body)),
            _ => refuse!("the loops, and those around them, must have the same extents"),
        }
    }
}

/// The buffers that one of the two statements writes and the other uses.
fn conflicts(a: &Stmt, b: &Stmt) -> Result<Vec<Buffer>> {
    let (a, b) = (Accesses::of(a), Accesses::of(b));
    if let Some(pointer) = a.escaped.iter().chain(&b.escaped).next() {
        refuse!(
            "the storage of `{}` is used through a pointer, so its accesses are not known",
            pointer.name()
        );
    }
    let mut found = Vec::new();
    for (writer, user) in [(&a, &b), (&b, &a)] {
        let is_used = |buffer: &&Buffer| user.list.iter().any(|it| it.buffer.data == buffer.data);
        let written = distinct(writer.writes()).into_iter();
        found.extend(written.filter(is_used).cloned());
    }
    Ok(found)
}

/// Checks that `nest` may run before `other`, which stands between it and the first nest.
fn check_can_pass(nest: &Stmt, other: &Stmt) -> Result<()> {
    let mut is_in_the_way = !matches!(other.kind(), StmtKind::For(_) | StmtKind::Block(_));
    is_in_the_way |= other.any(&mut |stmt| {
        matches!(
            stmt.kind(),
            StmtKind::Return(_) | StmtKind::Break | StmtKind::Continue
        )
    });
    if is_in_the_way {
        refuse!("only loops and blocks that run to their end may stand between the loops");
    }
    if let Some(buffer) = conflicts(nest, other)?.first() {
        refuse!(
            "a loop would move past another use of buffer `{}`",
            buffer.name
        );
    }
    Ok(())
}

impl Schedule {
    /// Makes one loop of several that stand side by side with equal extents, and likewise of the loops around each.
    pub fn merge(&mut self, targets: &[LoopRef]) -> Result<LoopRef> {
        let sites = targets.iter().map(|target| Ok(self.loop_site(*target)?.0));
        let sites: Vec<Site> = sites.collect::<Result<_>>()?;
        let sequence = sites.iter().cloned().reduce(|a, b| a.shared_with(&b));
        let (Some(sequence), 2..) = (sequence, sites.len()) else {
            refuse!("it needs at least two loops");
        };
        let nests = sites.iter().map(|site| Nest::down_to(site, &sequence));
        let mut nests: Vec<Nest> = nests.collect::<Result<_>>()?;
        nests.sort_by_key(|nest| nest.position);
        if nests
            .windows(2)
            .any(|two| two[0].position == two[1].position)
        {
            refuse!("the loops must lie in different nests");
        }
        let mut renamed = Substitution::default();
        let merged = copied(nests[0].loops.iter(), "_m", &mut renamed);
        let (items, first) = (sequence.stmt().as_slice(), nests[0].position);
        let is_merged = |position: usize| nests.iter().any(|nest| nest.position == position);
        let (mut bodies, mut shared) = (Vec::new(), Vec::new());
        for nest in &nests {
            bodies.push(nest.body_in(&merged)?);
            for position in first..nest.position {
                if is_merged(position) {
                    shared.extend(conflicts(&items[nest.position], &items[position])?);
                } else {
                    check_can_pass(&items[nest.position], &items[position])?;
                }
            }
        }
        let whole = wrapped(merged.iter(), Stmt::seq(bodies));
        self.check_separate(&sequence.child(&whole), &merged, &shared)?;
        let others = (first..items.len()).filter(|position| !is_merged(*position));
        let after = others.map(|position| items[position].clone());
        let before = items[..first].iter().cloned();
        let body = sequence.replaced(Stmt::seq(before.chain([whole.clone()]).chain(after)));
        self.commit(body)?;
        // Blocks that now share loops are judged as they would be in a kernel that was written so.
        let mut irregular = self.irregular_blocks();
        irregular.retain(|name| Site::of_block(&whole, name).is_some());
        self.irregular.extend(irregular);
        let handle = self.loop_handle(&merged[merged.len() - 1].var);
        Ok(self.record_one(handle, format_args!("merge({})", join(targets))))
    }

    /// Checks that each iteration of the `merged` loops, which start at `site`, has its own elements of `buffers`.
    fn check_separate(&self, site: &Site, merged: &[Loop], buffers: &[Buffer]) -> Result<()> {
        let accesses = Accesses::of(site.stmt());
        for buffer in buffers {
            let separating = self.separating(site, &accesses, buffer);
            let separates = |it: &Loop| it.extent.is_int(1) || separating.contains(&it.var);
            if !merged.iter().all(separates) {
                refuse!(
                    "the loops share buffer `{}`, and an iteration of one may use what another iteration of the other writes",
                    buffer.name
                );
            }
        }
        Ok(())
    }
}

//! Places the barriers that a program leaves implied: one between a store to shared memory and a load of it, in
//! either order, also from one iteration to the next.

mod accesses;

use tirlab_ir::tir::{Barrier, MemoryScope, PrimFunc, Stmt, StmtKind};
use tirlab_ir::{Attr, Module};

use self::accesses::{Accesses, Reader};
use crate::launch::Launch;
use crate::limits::target_of;
use crate::rewrite::{has_barrier, is_loop_with_jumps};

/// The scopes that have barriers, in the order in which TVM places theirs.
pub const SYNCHRONIZED_SCOPES: [MemoryScope; 3] = [
    MemoryScope::Shared,
    MemoryScope::DynamicShared,
    MemoryScope::Warp,
];

/// The attribute of a function that lists the scopes whose barriers are implied even under `T.launch_thread`.
pub const IMPLIED_BARRIERS: &str = "tirlab.implied_barriers";

/// The scopes whose barriers are implied in those launches of `kernel` that are written with `T.launch_thread`.
pub fn implied_scopes(module: &Module, kernel: &PrimFunc) -> Vec<MemoryScope> {
    if let Some(listed) = kernel.attrs.get(IMPLIED_BARRIERS).and_then(Attr::as_list) {
        let names = listed.iter().filter_map(Attr::as_str);
        return names.map(MemoryScope::from).collect();
    }
    if awaits_thread_sync(module, kernel) {
        return SYNCHRONIZED_SCOPES.into();
    }
    Vec::new()
}

/// TVM's build binds a target to its kernels first. It marks a module's only one as the entry just before it places
/// barriers, so one with a host and no mark was printed between the two.
fn awaits_thread_sync(module: &Module, kernel: &PrimFunc) -> bool {
    let has_host = target_of(kernel).is_some_and(|target| target.get("host").is_some());
    has_host
        && module.functions().len() == 1
        && !kernel.attrs.flag("tirx.is_entry_func")
        && !has_barrier(&kernel.body, |_| true)
}

impl Launch {
    /// The same launch, without blocks, and with the barriers that `scopes` need. Those of a block are of the kind `wide`.
    pub fn with_barriers(self, scopes: &[MemoryScope], wide: Barrier) -> Launch {
        let (of_warps, of_blocks) = scopes.iter().partition(|it| **it == MemoryScope::Warp);
        let mut launch = self.without_blocks();
        let rounds: [(Vec<&MemoryScope>, Barrier); 2] =
            [(of_blocks, wide), (of_warps, Barrier::Warp)];
        for (scopes, barrier) in rounds {
            let reader = Reader::new(&launch, &scopes);
            if reader.has_memory() {
                let mut placer = Placer { reader, barrier };
                launch.body = placer.sequence(&launch.body, &Accesses::default()).0;
            }
        }
        launch
    }
}

/// The accesses of some code, as its neighbours see them.
#[derive(Clone, Default)]
struct Exposed {
    /// Those that may come before its first barrier.
    first: Accesses,
    /// Those that may come after its last.
    last: Accesses,
    all: Accesses,
    /// Whether every path through it has a barrier.
    waits: bool,
}

impl Exposed {
    fn of(accesses: &Accesses) -> Exposed {
        Exposed {
            first: accesses.clone(),
            last: accesses.clone(),
            all: accesses.clone(),
            waits: false,
        }
    }

    fn barrier() -> Exposed {
        Exposed {
            waits: true,
            ..Exposed::default()
        }
    }

    /// This code, and then `next`.
    fn then(&mut self, next: &Exposed) {
        if !self.waits {
            self.first.extend(&next.first);
        }
        if next.waits {
            self.last = Accesses::default();
        }
        self.last.extend(&next.last);
        self.all.extend(&next.all);
        self.waits |= next.waits;
    }

    /// This code, or else `other`.
    fn or(&mut self, other: &Exposed) {
        self.first.extend(&other.first);
        self.last.extend(&other.last);
        self.all.extend(&other.all);
        self.waits &= other.waits;
    }
}

struct Placer {
    reader: Reader,
    barrier: Barrier,
}

impl Placer {
    /// Places the barriers of `body`, which runs after the accesses `head`.
    fn sequence(&mut self, body: &Stmt, head: &Accesses) -> (Stmt, Exposed) {
        let (mut items, mut exposed) = (Vec::new(), Exposed::of(head));
        for item in body.as_slice() {
            let (placed, next) = self.stmt(item);
            if exposed.last.conflict_with(&next.first) {
                items.push(self.barrier.stmt(item.span()));
                exposed.then(&Exposed::barrier());
            }
            items.push(placed);
            exposed.then(&next);
        }
        let old = body.as_slice();
        if items.len() == old.len() && items.iter().zip(old).all(|(new, old)| new.same(old)) {
            return (body.clone(), exposed);
        }
        (Stmt::seq(items), exposed)
    }

    fn stmt(&mut self, stmt: &Stmt) -> (Stmt, Exposed) {
        if let Some(barrier) = stmt.as_barrier()
            && (barrier != Barrier::Warp || self.barrier == Barrier::Warp)
        {
            return (stmt.clone(), Exposed::barrier());
        }
        let head = self.reader.head(stmt);
        let mut kind = stmt.kind().clone();
        let mut is_changed = false;
        let mut replace = |old: &mut Stmt, (new, exposed): (Stmt, Exposed)| {
            is_changed |= !new.same(old);
            *old = new;
            exposed
        };
        let exposed = match &mut kind {
            StmtKind::For(found) if found.extent.is_int(1) && !is_loop_with_jumps(stmt) => {
                let placed = self.sequence(&found.body, &head);
                replace(&mut found.body, placed)
            }
            StmtKind::For(found) => {
                let runs = found.extent.as_int().is_some_and(|count| count > 0);
                let placed = self.iterations(stmt, &found.body, &head, runs);
                replace(&mut found.body, placed)
            }
            StmtKind::While { body, .. } => {
                let placed = self.iterations(stmt, body, &head, false);
                replace(body, placed)
            }
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                let pins = self.reader.pins.len();
                self.reader.assume(condition);
                let placed = self.sequence(then, &head);
                self.reader.pins.truncate(pins);
                let mut exposed = replace(then, placed);
                exposed.or(&match otherwise {
                    Some(otherwise) => {
                        let placed = self.sequence(otherwise, &head);
                        replace(otherwise, placed)
                    }
                    None => Exposed::of(&head),
                });
                exposed
            }
            StmtKind::Attr { body, .. } => {
                let placed = self.sequence(body, &head);
                replace(body, placed)
            }
            _ => Exposed::of(&head),
        };
        if is_changed {
            return (stmt.with_kind(kind), exposed);
        }
        (stmt.clone(), exposed)
    }

    /// Places the barriers of the `body` of the loop `stmt`, which `runs` at least once or may not.
    fn iterations(
        &mut self,
        stmt: &Stmt,
        body: &Stmt,
        head: &Accesses,
        runs: bool,
    ) -> (Stmt, Exposed) {
        let (mut body, mut exposed) = self.sequence(body, head);
        if is_loop_with_jumps(stmt) {
            // A jump may pass any barrier by.
            exposed.last = exposed.all.clone();
            exposed.waits = false;
        }
        if exposed.last.conflict_with(&exposed.first) {
            let barrier = self.barrier.stmt(stmt.span());
            if head.is_empty() {
                body = Stmt::seq([barrier, body]);
                exposed.first = Accesses::default();
                exposed.waits = true;
            } else {
                // The loop's condition reads memory too, before the body starts.
                body = Stmt::seq([body, barrier]);
            }
        }
        if !runs {
            exposed.or(&Exposed::of(head));
        }
        (body, exposed)
    }
}

//! Gives each launch its own buffers.

use tirlab_ir::tir::{
    Block, Buffer, MemoryLevel, MemoryScope, Mutator, PrimFunc, Stmt, StmtKind, Substitution,
    ThreadAxis, Var,
};
use tirlab_ir::{Map, Set};
use tirlab_source::{Diagnostic, Result, unsupported};

use crate::launch::{Launch, is_launch, map_launches, replace_launches, thread_loop, walk_host};
use crate::rewrite::map_children;
use crate::uses::Uses;

/// Makes one loop of all those that a launch binds to an axis, and moves into it the buffers that only threads have.
///
/// Schedules leave shared and local buffers at the root. They do not outlast a launch, so each gets its own.
pub fn unify_launches(kernel: &PrimFunc) -> Result<Stmt> {
    let body = replace_launches(&kernel.body, with_stated_scopes)?;
    let (mut definitions, mut on_host) = (Vec::new(), Uses::default());
    walk_host(&body, &mut |stmt| match stmt.kind() {
        StmtKind::Allocate { .. } | StmtKind::Declare(_) => definitions.push(stmt.clone()),
        kind => {
            on_host.add_head(stmt);
            if let StmtKind::Block(block) = kind {
                let allocate = |buffer: &Buffer| Stmt::allocate(buffer.clone(), buffer.span);
                definitions.extend(block.allocs.iter().map(allocate));
            }
        }
    });
    let mut moved = Set::default();
    let body = map_launches(&body, |launch| {
        let own = needed_by(&launch, &definitions, &on_host)?;
        if own.is_empty() {
            return Ok(launch);
        }
        moved.extend(own.iter().filter_map(defined).map(|it| it.data.clone()));
        let body = Stmt::seq(own.into_iter().chain([without_regions(&launch.body)]));
        Ok(launch.with_body(Substitution::renewing().stmt(&body)))
    })?;
    if moved.is_empty() {
        return Ok(body);
    }
    without_definitions(&body, &moved)
}

fn defined(stmt: &Stmt) -> Option<&Buffer> {
    match stmt.kind() {
        StmtKind::Allocate { buffer, .. } | StmtKind::Declare(buffer) => Some(buffer),
        _ => None,
    }
}

/// The host's definitions of memory that is not global, and that `launch` uses.
fn needed_by(launch: &Launch, definitions: &[Stmt], on_host: &Uses) -> Result<Vec<Stmt>> {
    let (uses, mut pointers) = (Uses::of(&launch.body), Set::default());
    let mut needed = Vec::new();
    for definition in definitions {
        match definition.kind() {
            StmtKind::Allocate { buffer, .. }
                if uses.has_var(&buffer.data) && level_of(buffer)? != MemoryLevel::Device =>
            {
                if on_host.has_var(&buffer.data) {
                    let (name, scope) = (&buffer.name, &buffer.scope);
                    let what = format!(
                        "using the {scope} buffer `{name}` both inside and outside a launch"
                    );
                    let error = Diagnostic::unsupported(buffer.span, what);
                    return Err(
                        error.with_help("compute it under the launch's loops, or make it global")
                    );
                }
                pointers.insert(&buffer.data);
            }
            StmtKind::Declare(view) if pointers.contains(&view.data) && uses.has_buffer(view) => {}
            _ => continue,
        }
        needed.push(definition.clone());
    }
    Ok(needed)
}

fn level_of(buffer: &Buffer) -> Result<MemoryLevel> {
    match buffer.scope.level() {
        Some(level) => Ok(level),
        None => unsupported!(buffer.span, "running with the scope `{}`", buffer.scope),
    }
}

/// Declared regions are not trusted, and may name a buffer that has moved elsewhere.
fn without_regions(body: &Stmt) -> Stmt {
    body.rewrite(|stmt| {
        let block = stmt.as_block()?;
        (block.reads.is_some() || block.writes.is_some())
            .then(|| stmt.with_kind(StmtKind::Block(undeclared(block))))
    })
}

fn undeclared(block: &Block) -> Block {
    Block {
        reads: None,
        writes: None,
        ..block.clone()
    }
}

fn without_definitions(stmt: &Stmt, moved: &Set<Var>) -> Result<Stmt> {
    if is_launch(stmt) {
        return Ok(stmt.clone());
    }
    if defined(stmt).is_some_and(|buffer| moved.contains(&buffer.data)) {
        return Ok(Stmt::nop());
    }
    let stmt = map_children(stmt, |child| without_definitions(child, moved))?;
    let Some(mut block) = stmt.as_block().map(undeclared) else {
        return Ok(stmt);
    };
    block.allocs.retain(|buffer| !moved.contains(&buffer.data));
    Ok(stmt.with_kind(StmtKind::Block(block)))
}

/// A global buffer that is allocated inside a launch exists once for each iteration of the loops around it.
/// Its scope must say so before those loops move.
fn with_stated_scopes(launch: &Stmt) -> Result<Stmt> {
    let mut all = Set::default();
    launch.walk(&mut |stmt| all.extend(inner_axis(stmt)));
    let mut scopes = Scopes::default();
    scopes.choose(launch, &all, &Set::default())?;
    if scopes.chosen.is_empty() {
        return Ok(launch.clone());
    }
    Ok(scopes.stmt(launch))
}

/// The axis of a loop that tells the threads of a block apart.
fn inner_axis(stmt: &Stmt) -> Option<&ThreadAxis> {
    let (thread, found) = thread_loop(stmt)?;
    let is_inner = !matches!(thread.axis, ThreadAxis::Block(_)) && !found.extent.is_int(1);
    is_inner.then_some(&thread.axis)
}

#[derive(Default)]
struct Scopes {
    chosen: Map<Var, MemoryScope>,
    buffers: Map<Buffer, Buffer>,
}

impl Scopes {
    fn choose(
        &mut self,
        stmt: &Stmt,
        all: &Set<&ThreadAxis>,
        around: &Set<&ThreadAxis>,
    ) -> Result<()> {
        let allocated = match stmt.kind() {
            StmtKind::Allocate { buffer, .. } => std::slice::from_ref(buffer),
            StmtKind::Block(block) => &block.allocs[..],
            _ => &[],
        };
        for buffer in allocated {
            let scope = match level_of(buffer)? {
                MemoryLevel::Device if around.len() == all.len() => MemoryScope::Local,
                MemoryLevel::Device if around.is_empty() => MemoryScope::Shared,
                MemoryLevel::Device => unsupported!(
                    buffer.span,
                    "allocating the global buffer `{}` between the loops over a block's threads",
                    buffer.name
                ),
                _ => continue,
            };
            self.chosen.insert(buffer.data.clone(), scope);
        }
        let mut around = around.clone();
        around.extend(inner_axis(stmt));
        let mut outcome = Ok(());
        stmt.for_each_child(|child| {
            if outcome.is_ok() {
                outcome = self.choose(child, all, &around);
            }
        });
        outcome
    }
}

impl Mutator for Scopes {
    fn define_buffer(&mut self, buffer: &Buffer, _: bool) -> Buffer {
        let Some(scope) = self.chosen.get(&buffer.data) else {
            return buffer.clone();
        };
        let mut decl = buffer.decl();
        decl.scope = scope.clone();
        let scoped = decl.build();
        self.buffers.insert(buffer.clone(), scoped.clone());
        scoped
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }
}

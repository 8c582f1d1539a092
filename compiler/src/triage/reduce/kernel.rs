//! Edits of TIR.

use super::{Edits, runs};
use tirlab_ir::tir::{
    Block, Buffer, Expr, ExprKind, Loop, LoopKind, Mutator, Param, PrimFunc, Stmt, StmtKind,
    Substitution, mutate_expr_children, mutate_stmt_children,
};
use tirlab_ir::{Attrs, Module, Name};

fn with_kernel(module: &Module, name: &Name, kernel: PrimFunc) -> Option<Module> {
    let mut edited = module.clone();
    edited.set(name.clone(), kernel);
    Some(edited)
}

/// Replaces one node, found by its identity, the first time that it is met.
enum Replace<'a> {
    Stmt(&'a Stmt, Stmt),
    Expr(&'a Expr, Expr),
    Done,
}

impl Mutator for Replace<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match self {
            Replace::Expr(old, new) if old.same(expr) => {
                let new = new.clone();
                *self = Replace::Done;
                new
            }
            Replace::Expr(..) => mutate_expr_children(self, expr),
            _ => expr.clone(),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match self {
            Replace::Stmt(old, new) if old.same(stmt) => new.clone(),
            _ => mutate_stmt_children(self, stmt),
        }
    }
}

/// One edit for each of the replacements that `replacements` proposes for each statement.
pub(super) fn statement_edits<'m>(
    module: &'m Module,
    replacements: fn(&Stmt) -> Vec<Stmt>,
) -> Edits<'m> {
    let mut edits: Edits = Vec::new();
    for (name, kernel) in module.prim_funcs() {
        kernel.body.walk(&mut |old| {
            for new in replacements(old) {
                edits.push(Box::new(move || {
                    with_kernel(
                        module,
                        name,
                        kernel.with_body(Replace::Stmt(old, new.clone()).stmt(&kernel.body)),
                    )
                }));
            }
        });
    }
    edits
}

pub(super) fn drop_statements<'m>(module: &'m Module, _: &'m str) -> Edits<'m> {
    statement_edits(module, |stmt| match stmt.kind() {
        StmtKind::Seq(items) => runs(items.len())
            .into_iter()
            .map(|run| Stmt::seq(items[..run.start].iter().chain(&items[run.end..]).cloned()))
            .collect(),
        _ => Vec::new(),
    })
}

/// Replaces a loop, branch, block or binding with what is inside it.
pub(super) fn unwrap_statements<'m>(module: &'m Module, _: &'m str) -> Edits<'m> {
    statement_edits(module, |stmt| match stmt.kind() {
        StmtKind::For(found) => {
            let serial = Loop {
                kind: LoopKind::Serial,
                annotations: Attrs::new(),
                ..found.clone()
            };
            vec![
                found.body.substitute(&found.var, &found.min),
                stmt.with_kind(StmtKind::For(serial)),
            ]
        }
        StmtKind::If {
            condition,
            then,
            otherwise,
        } => {
            let one_armed = StmtKind::If {
                condition: condition.clone(),
                then: then.clone(),
                otherwise: None,
            };
            std::iter::once(then.clone())
                .chain(
                    otherwise
                        .iter()
                        .flat_map(|other| [other.clone(), stmt.with_kind(one_armed.clone())]),
                )
                .collect()
        }
        StmtKind::While { body, .. } | StmtKind::Attr { body, .. } => vec![body.clone()],
        StmtKind::Block(block) => {
            let allocations = block
                .allocs
                .iter()
                .map(|buffer| Stmt::allocate(buffer.clone(), stmt.span()));
            let inside = Stmt::seq(
                allocations
                    .chain(block.init.clone())
                    .chain([block.body.clone()]),
            );
            let inside = Substitution::from_iter(
                block
                    .iters
                    .iter()
                    .map(|iter| (&iter.var, iter.value.clone())),
            )
            .stmt(&inside);
            let bare = Block {
                reads: None,
                writes: None,
                annotations: Attrs::new(),
                ..block.clone()
            };
            let unwrapped = block.predicate.clone().map_or(inside.clone(), |predicate| {
                Stmt::guarded(predicate, inside, stmt.span())
            });
            let without_init = Block {
                init: None,
                ..bare.clone()
            };
            vec![
                unwrapped,
                stmt.with_kind(StmtKind::Block(bare)),
                stmt.with_kind(StmtKind::Block(without_init)),
            ]
        }
        StmtKind::Seq(items) => {
            let inlined = |position: usize| {
                let StmtKind::Bind { var, value } = items[position].kind() else {
                    return None;
                };
                let rest = Stmt::seq(items[position + 1..].iter().cloned()).substitute(var, value);
                Some(Stmt::seq(items[..position].iter().cloned().chain([rest])))
            };
            (0..items.len()).filter_map(inlined).collect()
        }
        _ => Vec::new(),
    })
}

/// Replaces an expression with one of its operands, or with 0 or 1.
pub(super) fn simplify_expressions<'m>(module: &'m Module, _: &'m str) -> Edits<'m> {
    let mut edits: Edits = Vec::new();
    for (name, kernel) in module.prim_funcs() {
        kernel.body.walk_exprs(&mut |old| {
            if !old.dtype().is_number() || matches!(old.kind(), ExprKind::Int(_) | ExprKind::Var(_))
            {
                return;
            }
            let mut simpler = vec![Expr::int(0, old.dtype()), Expr::int(1, old.dtype())];
            old.kind().for_each_child(|child| {
                simpler.extend((child.dtype() == old.dtype()).then(|| child.clone()))
            });
            for new in simpler {
                edits.push(Box::new(move || {
                    with_kernel(
                        module,
                        name,
                        kernel.with_body(Replace::Expr(old, new.clone()).stmt(&kernel.body)),
                    )
                }));
            }
        });
    }
    edits
}

fn mentions(body: &Stmt, buffer: &Buffer) -> bool {
    let is_stored = body.any(&mut |stmt| match stmt.kind() {
        StmtKind::Store { buffer: used, .. } | StmtKind::Declare(used) => used.data == buffer.data,
        StmtKind::Block(block) => block
            .matches
            .iter()
            .any(|matched| matched.source.buffer == *buffer),
        _ => false,
    });
    is_stored
        || body.any_expr(&mut |expr| {
            expr.as_var() == Some(&buffer.data)
                || expr.as_load().is_some_and(|load| load.0 == buffer)
        })
}

/// Removes the block buffers that nothing mentions, and such parameters of the entry: all at once, then one by one.
pub(super) fn drop_unused<'m>(module: &'m Module, entry: &'m str) -> Edits<'m> {
    let mut edits = statement_edits(module, |stmt| {
        let Some(block) = stmt.as_block() else {
            return Vec::new();
        };
        let allocs = block
            .allocs
            .iter()
            .filter(|buffer| mentions(stmt, buffer))
            .cloned()
            .collect();
        vec![stmt.with_kind(StmtKind::Block(Block {
            allocs,
            ..block.clone()
        }))]
    });
    for (name, kernel) in module.prim_funcs().filter(|(name, _)| ***name == *entry) {
        let is_unused = move |param: &Param| match param {
            Param::Buffer(buffer) => !mentions(&kernel.body, buffer),
            Param::Scalar(var) => !kernel.body.uses(var),
        };
        for only in std::iter::once(None).chain((0..kernel.params.len()).map(Some)) {
            edits.push(Box::new(move || {
                let kept = kernel.params.iter().enumerate().filter(|(at, param)| {
                    only.is_some_and(|only| only != *at) || !is_unused(param)
                });
                with_kernel(
                    module,
                    name,
                    PrimFunc {
                        params: kept.map(|(_, param)| param.clone()).collect(),
                        ..(**kernel).clone()
                    },
                )
            }));
        }
    }
    edits
}

pub(super) fn drop_attributes<'m>(module: &'m Module, _: &'m str) -> Edits<'m> {
    let mut edits: Edits = Vec::new();
    for (name, kernel) in module.prim_funcs() {
        for (key, _) in kernel.attrs.iter() {
            edits.push(Box::new(move || {
                let mut edited = (**kernel).clone();
                edited.attrs.remove(key);
                with_kernel(module, name, edited)
            }));
        }
    }
    edits
}

//! Edits of TIR.

use std::ops::Range;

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

/// One edit for each run of each sequence. `edit` makes the new sequence, and only when its turn comes.
fn sequence_edits<'m>(
    module: &'m Module,
    choose: fn(&[Stmt]) -> Vec<Range<usize>>,
    edit: fn(&[Stmt], Range<usize>) -> Option<Stmt>,
) -> Edits<'m> {
    let mut edits: Edits = Vec::new();
    for (name, kernel) in module.prim_funcs() {
        kernel.body.walk(&mut |old| {
            let StmtKind::Seq(items) = old.kind() else {
                return;
            };
            for run in choose(items) {
                edits.push(Box::new(move || {
                    let body = Replace::Stmt(old, edit(items, run.clone())?).stmt(&kernel.body);
                    with_kernel(module, name, kernel.with_body(body))
                }));
            }
        });
    }
    edits
}

pub(super) fn drop_statements<'m>(module: &'m Module, _: &'m str) -> Edits<'m> {
    let without = |items: &[Stmt], run: Range<usize>| {
        let kept = items[..run.start].iter().chain(&items[run.end..]);
        Some(Stmt::seq(kept.cloned()))
    };
    sequence_edits(module, |items| runs(items.len()), without)
}

/// Puts a variable's value in its place.
pub(super) fn inline_bindings<'m>(module: &'m Module, _: &'m str) -> Edits<'m> {
    let each = |items: &[Stmt]| (0..items.len()).map(|at| at..at + 1).collect();
    let inlined = |items: &[Stmt], run: Range<usize>| {
        let StmtKind::Bind { var, value } = items[run.start].kind() else {
            return None;
        };
        let rest = Stmt::seq(items[run.end..].iter().cloned()).substitute(var, value);
        Some(Stmt::seq(items[..run.start].iter().cloned().chain([rest])))
    };
    sequence_edits(module, each, inlined)
}

/// Replaces a loop, branch or block with what is inside it, or with a plainer one.
pub(super) fn unwrap_statements<'m>(module: &'m Module, _: &'m str) -> Edits<'m> {
    statement_edits(module, |stmt| match stmt.kind() {
        StmtKind::For(found) => {
            let serial = Loop {
                kind: LoopKind::Serial,
                annotations: Attrs::new(),
                ..found.clone()
            };
            let first_iteration = found.body.substitute(&found.var, &found.min);
            vec![first_iteration, stmt.with_kind(StmtKind::For(serial))]
        }
        StmtKind::If {
            condition,
            then,
            otherwise: Some(otherwise),
        } => {
            let one_armed = Stmt::guarded(condition.clone(), then.clone(), stmt.span());
            vec![then.clone(), otherwise.clone(), one_armed]
        }
        StmtKind::If { then: body, .. }
        | StmtKind::While { body, .. }
        | StmtKind::Attr { body, .. } => vec![body.clone()],
        StmtKind::Block(block) => plainer_blocks(stmt, block),
        _ => Vec::new(),
    })
}

/// The block's contents alone; the block without its regions; and that without its `init`.
fn plainer_blocks(stmt: &Stmt, block: &Block) -> Vec<Stmt> {
    let allocate = |buffer: &Buffer| Stmt::allocate(buffer.clone(), stmt.span());
    let parts = block.allocs.iter().map(allocate).chain(block.init.clone());
    let contents = Stmt::seq(parts.chain([block.body.clone()]));
    let values = block.iters.iter();
    let values = values.map(|iter| (&iter.var, iter.value.clone()));
    let mut contents = Substitution::from_iter(values).stmt(&contents);
    if let Some(predicate) = &block.predicate {
        contents = Stmt::guarded(predicate.clone(), contents, stmt.span());
    }
    let bare = Block {
        reads: None,
        writes: None,
        annotations: Attrs::new(),
        ..block.clone()
    };
    let without_init = Block {
        init: None,
        ..bare.clone()
    };
    let [bare, without_init] =
        [bare, without_init].map(|block| stmt.with_kind(StmtKind::Block(block)));
    vec![contents, bare, without_init]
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
                if child.dtype() == old.dtype() {
                    simpler.push(child.clone());
                }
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

//! A simple, correct binding for the code that no schedule has put on a GPU.

use tirlab_ir::tir::{
    Buffer, Callee, Expr, ExprKind, Loop, LoopKind, MemoryScope, Mutator, PrimFunc, Stmt, StmtKind,
    Substitution, Var, mutate_stmt_children,
};
use tirlab_ir::{DType, Map, Set};
use tirlab_source::{Result, Span};
use tirlab_threads::is_launch;

use crate::Context;
use crate::tir::jumps_out;

/// Every WebGPU device allows this many threads in a block.
const BLOCK_THREADS: i64 = 256;

/// Makes a launch of each statement that stores to memory outside one. The iterations of its outer loops that touch
/// different elements each get a thread. If there are none, one thread does all the work.
pub(crate) fn bind_unscheduled(kernel: &PrimFunc, _: &Context) -> Result<Stmt> {
    // A function that gives a number is part of another's work.
    if !kernel.returns.is_void() {
        return Ok(kernel.body.clone());
    }
    if kernel.body.has_threads() {
        return Ok(Binder.stmt(&kernel.body));
    }
    // What a CPU's schedule calls local may now pass from one launch to the next.
    Ok(Binder.stmt(&Globalizer::default().stmt(&kernel.body)))
}

struct Binder;

impl Mutator for Binder {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.clone()
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stores = stmt.any(&mut |inner| matches!(inner.kind(), StmtKind::Store { .. }));
        let is_container = match stmt.kind() {
            StmtKind::Seq(_) | StmtKind::Attr { .. } => true,
            StmtKind::Block(block) => block.iters.is_empty() && block.matches.is_empty(),
            _ => false,
        };
        if is_launch(stmt) || !stores {
            stmt.clone()
        } else if is_container || stmt.has_threads() || needs_host(stmt) {
            mutate_stmt_children(self, stmt)
        } else {
            launch(stmt)
        }
    }
}

/// Whether `stmt` leaves the code around it, or calls a function that may launch.
fn needs_host(stmt: &Stmt) -> bool {
    let is_call = |inner: &Stmt| match inner.kind() {
        StmtKind::Evaluate(call) => matches!(
            call.kind(),
            ExprKind::Call {
                callee: Callee::Global(_),
                ..
            }
        ),
        StmtKind::Return(_) => true,
        _ => false,
    };
    jumps_out(stmt) || stmt.any(&mut |inner| is_call(inner))
}

fn launch(stmt: &Stmt) -> Stmt {
    let (span, mut nest, mut body) = (stmt.span(), Vec::new(), stmt);
    while let Some(found) = body.as_loop() {
        nest.push(found);
        body = &found.body;
    }
    let accesses = if jumps_out(body) {
        None
    } else {
        Accesses::of(stmt)
    };
    let is_fixed =
        |bound: &Expr| bound.is_pure() && !nest.iter().any(|outer| bound.uses(&outer.var));
    let is_independent = |found: &&Loop| {
        is_fixed(&found.min)
            && is_fixed(&found.extent)
            && accesses
                .as_ref()
                .is_some_and(|it| it.are_parted_by(&found.var))
    };
    let (spread, serial): (Vec<&Loop>, Vec<&Loop>) = nest.iter().copied().partition(is_independent);
    let mut body = serial.into_iter().rev().fold(body.clone(), |body, found| {
        let kind = if found.kind == LoopKind::Parallel {
            LoopKind::Serial
        } else {
            found.kind.clone()
        };
        Stmt::new(
            StmtKind::For(Loop {
                body,
                kind,
                ..found.clone()
            }),
            span,
        )
    });

    let is_wide = spread.iter().any(|found| found.var.dtype().bits == 64);
    let dtype = if is_wide { DType::I64 } else { DType::I32 };
    let count = |found: &Loop| found.extent.clone().cast(dtype).max(0);
    let total = spread
        .iter()
        .fold(Expr::int(1, dtype), |total, found| total * count(found));
    let threads = total
        .as_int()
        .map_or(BLOCK_THREADS, |total| total.clamp(1, BLOCK_THREADS));
    let (block, thread) = (Var::new("bx", dtype), Var::new("tx", dtype));
    let number = block.expr() * threads + thread.expr();
    let (mut values, mut rest) = (Substitution::default(), number.clone());
    for (position, found) in spread.iter().enumerate().rev() {
        let digit = if position == 0 {
            rest.clone()
        } else {
            &rest % count(found)
        };
        values.set_var(&found.var, &found.min + digit);
        rest = rest / count(found).max(1);
    }
    body = values.stmt(&body);
    if total.as_int().is_none_or(|total| total % threads != 0) {
        body = Stmt::guarded(number.lt(&total), body, span);
    }
    let inner = bound("threadIdx.x", thread, Expr::int(threads, dtype), body, span);
    bound("blockIdx.x", block, total.ceil_div(threads), inner, span)
}

fn bound(axis: &str, var: Var, extent: Expr, body: Stmt, span: Span) -> Stmt {
    let kind = LoopKind::bound(axis);
    Stmt::new(
        StmtKind::For(Loop {
            kind,
            ..Loop::new(var, extent, body)
        }),
        span,
    )
}

/// The accesses to the memory that a nest writes and does not allocate, with their indices in terms of loops.
struct Accesses(Map<Var, Vec<(Buffer, Vec<Expr>)>>);

impl Accesses {
    /// `None` if memory is reached in another way than by index.
    fn of(nest: &Stmt) -> Option<Accesses> {
        let (mut values, mut all) = (Substitution::default(), Vec::new());
        let (mut written, mut own, mut is_plain) = (Set::default(), Set::default(), true);
        nest.walk(&mut |stmt| {
            match stmt.kind() {
                StmtKind::Block(block) => {
                    for iter in &block.iters {
                        let value = values.expr(&iter.value);
                        values.set_var(&iter.var, value);
                    }
                    own.extend(block.allocs.iter().map(|buffer| &buffer.data));
                    is_plain &= block.matches.is_empty();
                }
                StmtKind::Allocate { buffer, .. } => _ = own.insert(&buffer.data),
                StmtKind::Declare(_) => is_plain = false,
                StmtKind::Store {
                    buffer, indices, ..
                } => {
                    written.insert(&buffer.data);
                    all.push((buffer, &indices[..]));
                }
                _ => {}
            }
            stmt.for_each_expr(|expr| {
                expr.walk(&mut |part| {
                    all.extend(part.as_load());
                    is_plain &= !part.dtype().is_handle();
                })
            });
        });
        let mut accesses: Map<Var, Vec<_>> = Map::default();
        for (buffer, indices) in all {
            if written.contains(&buffer.data) && !own.contains(&buffer.data) {
                let indices = indices.iter().map(|index| values.expr(index)).collect();
                accesses
                    .entry(buffer.data.clone())
                    .or_default()
                    .push((buffer.clone(), indices));
            }
        }
        is_plain.then_some(Accesses(accesses))
    }

    /// Whether each buffer has a dimension in which every access has `var` itself as its index.
    fn are_parted_by(&self, var: &Var) -> bool {
        let is_var = |index: &Expr| match index.kind() {
            ExprKind::Cast(inner) if index.dtype().bits >= var.dtype().bits => {
                inner.as_var() == Some(var)
            }
            _ => index.as_var() == Some(var),
        };
        self.0.values().all(|accesses| {
            let first = &accesses[0].0;
            let parts = |axis: usize| {
                accesses
                    .iter()
                    .all(|(buffer, at)| buffer == first && is_var(&at[axis]))
            };
            first.strides.is_empty() && (0..first.rank()).any(parts)
        })
    }
}

/// Makes every buffer global.
#[derive(Default)]
struct Globalizer(Map<Buffer, Buffer>);

impl Mutator for Globalizer {
    fn define_buffer(&mut self, buffer: &Buffer, _: bool) -> Buffer {
        if buffer.scope == MemoryScope::Global {
            return buffer.clone();
        }
        let mut decl = buffer.decl();
        decl.scope = MemoryScope::Global;
        self.0.entry(buffer.clone()).or_insert(decl.build()).clone()
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.0.get(buffer).unwrap_or(buffer).clone()
    }
}

//! A virtual thread becomes a loop around each statement that depends on it, and the buffers that those write are
//! replicated.

use tirlab_ir::tir::{Expr, LoopKind, Stmt, StmtKind, ThreadAxis};
use tirlab_source::{Result, unsupported};

use crate::definitions::{Definitions, renewed, repeatable};
use crate::launch::{Axis, Launch};
use crate::replicate::{Copies, allocated, replicate};
use crate::rewrite::{has_barrier, is_loop_with_jumps, map_children};
use crate::varying::Varying;

impl Launch {
    /// The same launch without virtual threads, and without blocks.
    pub fn without_virtual_threads(self) -> Result<Launch> {
        let mut launch = self.without_blocks();
        let is_virtual = |axis: &Axis| matches!(axis.axis, ThreadAxis::Virtual(_));
        while let Some(position) = launch.axes.iter().position(is_virtual) {
            let axis = launch.axes.remove(position);
            launch.body = inject(&launch.body, &axis)?;
        }
        if launch.axes.is_empty() {
            // What is left is a launch of one thread.
            launch.axes.push(Axis::single(launch.span));
        }
        Ok(launch)
    }
}

fn inject(body: &Stmt, axis: &Axis) -> Result<Stmt> {
    if axis.is_unit() {
        return Ok(body.substitute(&axis.var, &Expr::i32(0)));
    }
    let body = body.rewrite(|stmt| Some(repeatable(stmt)));
    let varying = Varying::of(&body, [axis.var.clone()]);
    let copies = Copies {
        count: axis.extent.clone(),
        index: axis.var.expr(),
        scope: None,
    };
    // From here on, whatever depends on the virtual thread mentions it.
    let body = replicate(
        &body,
        &allocated(&body, |it| varying.has(&it.data)),
        &copies,
    )?;
    let definitions = Definitions::new(vec![axis.var.clone()]);
    Injector { axis, definitions }.scope(&body)
}

struct Injector<'a> {
    axis: &'a Axis,
    definitions: Definitions,
}

impl Injector<'_> {
    fn scope(&mut self, body: &Stmt) -> Result<Stmt> {
        let (outer, mut items) = (self.definitions.held.len(), Vec::new());
        for item in body.as_slice() {
            let is_vectorized = item
                .as_loop()
                .is_some_and(|it| it.kind == LoopKind::Vectorized);
            match item.kind() {
                _ if !self.definitions.reach(item) => items.push(item.clone()),
                StmtKind::Bind { .. } | StmtKind::Declare(_) => {
                    self.definitions.held.push(item.clone())
                }
                StmtKind::Allocate { .. } => self.definitions.check_allocation(item)?,
                _ if is_vectorized
                    || is_loop_with_jumps(item)
                    || self.definitions.reach_head(item) =>
                {
                    items.push(self.repeat(item)?)
                }
                _ => items.push(map_children(item, |child| self.scope(child))?),
            }
        }
        self.definitions.held.truncate(outer);
        Ok(Stmt::seq(items))
    }

    fn repeat(&self, stmt: &Stmt) -> Result<Stmt> {
        if has_barrier(stmt, |_| true) {
            unsupported!(
                stmt.span(),
                "a barrier under a condition that depends on `{}`",
                self.axis.axis
            );
        }
        let body = self
            .definitions
            .before(self.definitions.held.len(), stmt.clone());
        Ok(renewed(&self.axis.around(LoopKind::Unrolled, body)))
    }
}

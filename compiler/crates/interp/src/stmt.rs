//! Statements.

use super::frame::{Frame, Local};
use tirlab_ir::Scalar;
use tirlab_ir::tir::{Block, Buffer, Expr, IterKind, Loop, Stmt, StmtKind};
use tirlab_source::{Diagnostic, Result};

/// How a statement ended.
pub(super) enum Flow {
    Next,
    Break,
    Continue,
    Return(Option<Scalar>),
}

impl Frame<'_> {
    pub(super) fn stmt(&mut self, stmt: &Stmt) -> Result<Flow> {
        self.run.step(stmt.span())?;
        self.execute(stmt).map_err(|error| error.or_at(stmt.span()))
    }

    fn execute(&mut self, stmt: &Stmt) -> Result<Flow> {
        match stmt.kind() {
            StmtKind::Store {
                buffer,
                indices,
                value,
                predicate,
            } => self.store(stmt, buffer, indices, value, predicate.as_ref())?,
            StmtKind::Seq(items) => return self.sequence(items),
            StmtKind::For(found) => return self.for_loop(stmt, found),
            StmtKind::While { condition, body } => {
                while self.holds(condition, 0)? {
                    match self.stmt(body)? {
                        Flow::Break => break,
                        flow @ Flow::Return(_) => return Ok(flow),
                        Flow::Next | Flow::Continue => {}
                    }
                }
            }
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                let branch = if self.holds(condition, 0)? {
                    Some(then)
                } else {
                    otherwise.as_ref()
                };
                return branch.map_or(Ok(Flow::Next), |branch| self.stmt(branch));
            }
            StmtKind::Block(block) => return self.block(block),
            StmtKind::Bind { var, value } => {
                let value = self.local(value)?;
                self.locals.insert(var.clone(), value);
            }
            StmtKind::Allocate { buffer, .. } => self.allocate(buffer)?,
            StmtKind::Declare(buffer) => self.declare(buffer)?,
            StmtKind::Attr { body, .. } => return self.stmt(body),
            StmtKind::Assert {
                condition, message, ..
            } => {
                if !self.holds(condition, 0)? {
                    return Err(Diagnostic::trap(stmt.span(), &**message));
                }
            }
            StmtKind::Evaluate(value) => drop(self.local(value)?),
            StmtKind::Return(value) => return Ok(Flow::Return(Some(self.lane(value, 0)?))),
            StmtKind::Break => return Ok(Flow::Break),
            StmtKind::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    fn store(
        &mut self,
        stmt: &Stmt,
        buffer: &Buffer,
        indices: &[Expr],
        value: &Expr,
        predicate: Option<&Expr>,
    ) -> Result<()> {
        // Every lane is read before any is written.
        let mut writes = Vec::with_capacity(value.dtype().lanes.into());
        for lane in 0..value.dtype().lanes.into() {
            if predicate.map_or(Ok(true), |predicate| self.holds(predicate, lane))? {
                writes.push((
                    lane,
                    self.lane(value, lane)?,
                    self.offset(buffer, indices, lane, 0)?,
                ));
            }
        }
        let writer = self.run.heap.tracks_writers.then_some(stmt);
        for (lane, value, offset) in writes {
            let outcome =
                self.view(buffer)?
                    .first
                    .write(offset, buffer.dtype.element(), value, writer);
            outcome.map_err(|fault| self.fault(fault, buffer, indices, lane))?;
        }
        Ok(())
    }

    fn sequence(&mut self, items: &[Stmt]) -> Result<Flow> {
        let mut flow = Flow::Next;
        for item in items {
            flow = self.stmt(item)?;
            if !matches!(flow, Flow::Next) {
                break;
            }
        }
        for item in items {
            match item.kind() {
                StmtKind::Allocate { buffer, .. } => self.release(buffer),
                StmtKind::Declare(buffer) => drop(self.views.remove(buffer)),
                _ => {}
            }
        }
        Ok(flow)
    }

    fn for_loop(&mut self, stmt: &Stmt, found: &Loop) -> Result<Flow> {
        if found.kind.axis().is_some() {
            return self.launch(stmt).map(|()| Flow::Next);
        }
        let (min, extent) = (self.int(&found.min)?, self.int(&found.extent)?);
        for count in 0..extent {
            let value = Scalar::Int(found.var.dtype().wrap(min.wrapping_add(count)));
            self.locals.insert(found.var.clone(), Local::Scalar(value));
            match self.stmt(&found.body)? {
                Flow::Break => break,
                flow @ Flow::Return(_) => return Ok(flow),
                Flow::Next | Flow::Continue => {}
            }
        }
        Ok(Flow::Next)
    }

    fn block(&mut self, block: &Block) -> Result<Flow> {
        if !block
            .predicate
            .as_ref()
            .map_or(Ok(true), |predicate| self.holds(predicate, 0))?
        {
            return Ok(Flow::Next);
        }
        let mut starts_reduction = true;
        for iter in &block.iters {
            let value = iter.var.dtype().wrap(self.int(&iter.value)?);
            starts_reduction &=
                iter.kind != IterKind::Reduce || value == self.int(&iter.domain.min)?;
            self.locals
                .insert(iter.var.clone(), Local::Scalar(Scalar::Int(value)));
        }
        block
            .allocs
            .iter()
            .try_for_each(|buffer| self.allocate(buffer))?;
        let mut symbols = Vec::new();
        for matched in &block.matches {
            symbols.extend(self.match_buffer(matched)?);
        }
        if starts_reduction && let Some(init) = &block.init {
            self.stmt(init)?;
        }
        let flow = self.stmt(&block.body)?;
        for buffer in block
            .allocs
            .iter()
            .chain(block.matches.iter().map(|matched| &matched.buffer))
        {
            self.release(buffer);
        }
        for symbol in symbols {
            self.locals.remove(&symbol);
        }
        Ok(flow)
    }
}

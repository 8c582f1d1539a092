//! Statements.

use super::expr::{lane_of, takes_long_lanes};
use super::hoist::with_allocations_hoisted;
use super::index::is_index_type;
use super::memory::Frame;
use super::{Bound, TirLowerer};
use crate::lir::{Address, FuncId, Function, FunctionKind, Inst, InstKind, Op, Storage, Type};
use crate::lower::bounds::{LoopScope, Poly, message};
use crate::lower::interleave::interleave;
use crate::lower::part::Part;
use crate::lower::value::Value;
use crate::lower::{cleanup, numbers};
use tirlab_ir::DType;
use tirlab_ir::tir::{Buffer, Callee, Expr, ExprKind, Intrinsic, Loop, LoopKind, Stmt, StmtKind};
use tirlab_source::{DiagnosticKind, Result};

impl<'a> TirLowerer<'a> {
    /// Lowers a list of statements, and frees what it allocates.
    pub(crate) fn scope(&mut self, body: &Stmt) -> Result<()> {
        let (used, mut first_allocation) = (self.memory.frame.used, None);
        for stmt in body.as_slice() {
            let outer = self.builder.enter_span(stmt.span());
            match stmt.kind() {
                StmtKind::Allocate { buffer, .. } if !self.allocate_promoted(buffer) => {
                    first_allocation = first_allocation.or(self.allocate_buffer(buffer)?);
                }
                _ => self.stmt(stmt)?,
            }
            self.builder.enter_span(outer);
        }
        if let Some(address) = first_allocation {
            self.builder.push(InstKind::Release(address.reg));
        }
        self.memory.frame.used = used;
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        match stmt.kind() {
            StmtKind::Store {
                buffer,
                indices,
                value,
                predicate,
            } => self.store_stmt(buffer, indices, value, predicate.as_ref())?,
            StmtKind::Seq(_) => self.scope(stmt)?,
            StmtKind::Attr { key, .. } if matches!(&**key, "thread_extent" | "virtual_thread") => {
                return Err(self
                    .builder
                    .unsupported("running code that is bound to GPU threads"));
            }
            StmtKind::Attr { body, .. } => self.scope(body)?,
            StmtKind::For(found) => match self.hoisted(stmt, found) {
                Some(hoisted) => self.scope(&hoisted)?,
                None => self.for_loop(found)?,
            },
            StmtKind::While { condition, body } => {
                let (body, ()) = self.nested(true, |this| {
                    let builder = this.builder;
                    builder.when(this.condition(condition)?.negated(), || {
                        builder.push(InstKind::Break)
                    });
                    this.assume(condition, 0, true)?;
                    this.scope(body)
                })?;
                self.builder.push(InstKind::Loop(body));
            }
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                let holds = self.condition(condition)?;
                let mut branch = |body: Option<&Stmt>, holds: bool| {
                    let Some(body) = body else {
                        return Ok(Vec::new());
                    };
                    self.nested(false, |this| {
                        this.assume(condition, 0, holds)
                            .and_then(|()| this.scope(body))
                    })
                    .map(|list| list.0)
                };
                let (then, otherwise) = (
                    branch(Some(then), true)?,
                    branch(otherwise.as_ref(), false)?,
                );
                self.builder.push(InstKind::If {
                    condition: holds.reg,
                    then,
                    otherwise,
                });
            }
            StmtKind::Block(block) => {
                let error = self
                    .builder
                    .unsupported(format!("generating code for the block `{}`", block.name));
                return Err(error.with_help(
                    "blocks are removed by the passes LowerInitBlock, LowerMatchBuffer, ConvertBlocksToOpaque \
                     and LowerOpaqueBlock, in that order",
                ));
            }
            StmtKind::Bind { var, value } => self.bind(var, value, None)?,
            StmtKind::Allocate { .. } => {}
            StmtKind::Declare(buffer) => drop(self.declare(buffer)?),
            StmtKind::Assert {
                condition, message, ..
            } => {
                let fails = self.condition(condition)?.negated();
                self.checks.trap_if(
                    fails,
                    DiagnosticKind::Trap,
                    &[],
                    message!("assertion failed: {message}"),
                );
                self.assume(condition, 0, true)?;
            }
            StmtKind::Evaluate(expr) => self.evaluate(expr)?,
            StmtKind::Return(value) => {
                match self.result {
                    Some(result) => {
                        let number = self.expr(value, Part::SCALAR)?;
                        self.builder
                            .write_scalar(result, 0, value.dtype().element(), number);
                    }
                    None => self.evaluate(value)?,
                }
                self.builder
                    .push(InstKind::Release(self.memory.frame.base.reg));
                self.memory.frame.reserve(0);
                self.builder.push(InstKind::Return);
            }
            StmtKind::Break => self.builder.push(InstKind::Break),
            StmtKind::Continue => self.builder.push(InstKind::Continue),
        }
        Ok(())
    }

    fn condition(&mut self, condition: &Expr) -> Result<Value<'a>> {
        if condition.dtype().is_vector() {
            return Err(self.builder.invalid(format!(
                "a condition must be a scalar, got {}",
                condition.dtype()
            )));
        }
        Ok(numbers::cast(
            self.expr(condition, Part::SCALAR)?,
            condition.dtype(),
            DType::BOOL,
        ))
    }

    /// Computes an expression for its effects and its traps.
    fn evaluate(&mut self, expr: &Expr) -> Result<()> {
        match expr.kind() {
            ExprKind::Call {
                callee: Callee::Global(name),
                args,
            } => drop(self.call_from_kernel(name, args)?),
            ExprKind::Call {
                callee: Callee::Opaque { .. },
                ..
            } => drop(self.call_extern(expr)?),
            ExprKind::Call {
                callee: Callee::Intrinsic(Intrinsic::Assume),
                ..
            }
            | ExprKind::Var(_)
            | ExprKind::Str(_) => {}
            _ => {
                for part in Part::split(expr.dtype(), self.program.register_lanes) {
                    self.expr(expr, part)?;
                }
            }
        }
        Ok(())
    }

    fn store_stmt(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        value: &Expr,
        predicate: Option<&Expr>,
    ) -> Result<()> {
        let dtype = buffer.access_dtype(indices);
        if dtype != value.dtype() {
            return Err(self.builder.invalid(format!(
                "storing {} to `{}` needs a cast to {dtype}",
                value.dtype(),
                buffer.name
            )));
        }
        // Every lane is read before any is written.
        let (mut computed, mut starts) = (Vec::new(), Vec::new());
        let split = if dtype.bits == 64 && predicate.is_none() && takes_long_lanes(value) {
            Part::split_with_long_lanes
        } else {
            Part::split
        };
        for part in split(dtype, self.program.register_lanes) {
            starts.push(self.builder.position());
            computed.push((part, self.expr(value, part)?));
        }
        interleave(self.builder, &starts);
        let Some(predicate) = predicate else {
            return self.store_parts(buffer, indices, &computed);
        };
        let mut lanes = Vec::new();
        if self.masked_store(buffer, indices, predicate, &computed)? {
            return Ok(());
        }
        for (part, value) in computed {
            for (lane, number) in part.lanes().zip(0..) {
                lanes.push((
                    lane,
                    self.expr(predicate, Part::lane(lane))?,
                    lane_of(value, number, dtype),
                ));
            }
        }
        for (lane, enabled, value) in lanes {
            let (then, ()) = self.nested(false, |this| {
                this.assume(predicate, lane, true)?;
                this.store_parts(buffer, indices, &[(Part::lane(lane), value)])
            })?;
            self.builder.push(InstKind::If {
                condition: enabled.reg,
                then,
                otherwise: Vec::new(),
            });
        }
        Ok(())
    }

    fn store_parts(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        parts: &[(Part, Value<'a>)],
    ) -> Result<()> {
        let mut stores = Vec::new();
        for (part, value) in parts {
            if !self.store_promoted(buffer, indices, *part, *value) {
                stores.extend(self.store(buffer, indices, *part, *value)?);
            }
        }
        if stores.is_empty() {
            Ok(())
        } else {
            self.commit(buffer, stores)
        }
    }

    /// What takes the place of a loop whose iterations can share their temporaries.
    fn hoisted(&self, stmt: &Stmt, found: &Loop) -> Option<Stmt> {
        let is_cleared = self
            .program
            .options
            .zeroing
            .temporaries
            .contains(&self.name);
        if is_cleared || found.kind != LoopKind::Serial {
            return None;
        }
        with_allocations_hoisted(stmt, found)
    }

    fn for_loop(&mut self, found: &Loop) -> Result<()> {
        if let Some(tag) = found.kind.axis() {
            return Err(self.builder.unsupported(format!(
                "running a loop that is bound to the GPU thread `{tag}`"
            )));
        }
        let (min, extent) = (self.poly(&found.min, 0)?, self.poly(&found.extent, 0)?);
        let trips = self.exact(&found.extent, 0)?;
        // Wrapping only makes a size that is not negative smaller, so it stays a limit on the counter.
        let limit = if self.checks.facts.proves(&extent) {
            extent
        } else {
            trips.clone()
        };
        let exits = Exits::of(&found.body);
        let counted = Counted {
            found,
            min,
            limit,
            trips: (!exits.skips).then(|| trips.clone()),
        };
        let end = self.builder.emit(&trips);
        let frozen = self.freeze_promoted(&found.body);
        if found.kind == LoopKind::Parallel
            && !self.in_task
            && !exits.leaves
            && end.as_int().is_none_or(|trips| trips > 1)
        {
            self.parallel_loop(counted, end)?;
        } else {
            self.counted_loop(counted, self.builder.i64(0), end)?;
        }
        self.thaw_promoted(&frozen);
        Ok(())
    }

    fn counted_loop(
        &mut self,
        counted: Counted<'_>,
        start: Value<'a>,
        end: Value<'a>,
    ) -> Result<()> {
        let Counted {
            found,
            min,
            limit,
            trips,
        } = counted;
        let (body, counter) = self.nested(true, |this| {
            let counter = this.builder.declare(Type::I64).reg;
            let most = found
                .extent
                .dtype()
                .integer_range()
                .map_or(0, |range| range.1);
            this.checks
                .facts
                .restrict(counter, 0, this.checks.facts.range(&limit).1.min(most) - 1);
            this.checks.facts.assume_below(&counter.into(), &limit);
            let (value, dtype) = (
                this.builder.add_scaled(&min, &counter.into(), 1),
                found.var.dtype(),
            );
            let bound = match is_index_type(dtype) {
                true => Bound::Index(value),
                false => Bound::Lanes(vec![(Part::SCALAR, this.builder.emit_as(&value, dtype))]),
            };
            this.vars.insert(found.var.clone(), bound);
            this.checks.loops.push(LoopScope {
                depth: this.builder.depth(),
                counter,
                trips,
            });
            this.prefetch(found);
            this.scope(&found.body)?;
            this.checks.loops.pop();
            Ok(counter)
        })?;
        self.builder.push(InstKind::For {
            counter,
            start: start.reg,
            end: end.reg,
            body,
        });
        Ok(())
    }

    /// Makes the loop a task of its own, which reads what it needs from a record in this function's frame.
    fn parallel_loop(&mut self, counted: Counted<'_>, count: Value<'a>) -> Result<()> {
        let builder = self.builder;
        let name = format!("{}.{}", self.name, counted.found.var.name()).into();
        let (body, (params, prologue)) = self.nested(false, |this| {
            let params = [Type::PTR, Type::I64, Type::I64].map(|ty| builder.declare(ty));
            let outer_frame = std::mem::replace(&mut this.memory.frame, Frame::new(builder));
            this.in_task = true;
            this.counted_loop(counted, params[1], params[2])?;
            this.in_task = false;
            this.release_frame();
            let prologue = this.frame_prologue();
            this.memory.frame = outer_frame;
            Ok((params.map(|param| param.reg), prologue))
        })?;
        let mut body: Vec<Inst> = prologue.into_iter().chain(body).collect();
        cleanup::simplify(&mut body);

        let (mut restores, mut saved) = (Vec::new(), Vec::new());
        for reg in cleanup::free_registers(&body)
            .into_iter()
            .filter(|reg| !params.contains(reg))
        {
            let op = builder
                .definition(reg)
                .filter(|op| matches!(op, Op::Const(_)))
                .unwrap_or_else(|| {
                    saved.push(reg);
                    Op::Load(
                        Address {
                            base: params[0],
                            offset: (saved.len() as i32 - 1) * CAPTURE_BYTES,
                        },
                        Storage::Whole,
                    )
                });
            restores.push(Inst {
                kind: InstKind::Set(reg, op),
                span: builder.span(),
            });
        }
        body.splice(..0, restores);
        let regs = cleanup::renumber(builder, &params, &mut body);
        let task = FuncId(self.unit.functions.len() as u32);
        let (kind, span) = (FunctionKind::Task, builder.span());
        self.unit.functions.push(Function {
            name,
            origin: self.name.clone(),
            kind,
            params: params.len(),
            regs,
            body,
            buffer_bytes: None,
            span,
        });

        let offset = self
            .memory
            .frame
            .reserve(saved.len() as i64 * i64::from(CAPTURE_BYTES));
        let captures = self.memory.frame.base.offset(builder.i64(offset));
        for (reg, index) in saved.into_iter().zip(0..) {
            builder.push(InstKind::Store(
                Address {
                    base: captures.reg,
                    offset: index * CAPTURE_BYTES,
                },
                Storage::Whole,
                reg,
            ));
        }
        builder.push(InstKind::Parallel {
            task,
            captures: captures.reg,
            count: count.reg,
        });
        Ok(())
    }

    pub(crate) fn release_frame(&self) {
        if self.memory.frame.is_needed() {
            self.builder
                .push(InstKind::Release(self.memory.frame.base.reg));
        }
    }
}

/// Room for the widest register.
const CAPTURE_BYTES: i32 = 64;

struct Counted<'l> {
    found: &'l Loop,
    min: Poly,
    /// What the counter stays below.
    limit: Poly,
    trips: Option<Poly>,
}

/// How control can leave a loop's body before its end.
#[derive(Default)]
struct Exits {
    /// Some iterations, or parts of them, may not run.
    skips: bool,
    /// The loop itself may end early.
    leaves: bool,
}

impl Exits {
    fn of(body: &Stmt) -> Exits {
        let mut exits = Exits::default();
        exits.scan(body, true);
        exits
    }

    fn scan(&mut self, stmt: &Stmt, is_own: bool) {
        match stmt.kind() {
            StmtKind::Return(_) => (self.skips, self.leaves) = (true, true),
            StmtKind::Break if is_own => (self.skips, self.leaves) = (true, true),
            StmtKind::Continue if is_own => self.skips = true,
            StmtKind::Assert { .. } => self.skips = true,
            _ => {}
        }
        let is_own = is_own && !matches!(stmt.kind(), StmtKind::For(_) | StmtKind::While { .. });
        stmt.for_each_child(|child| self.scan(child, is_own));
    }
}

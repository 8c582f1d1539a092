//! Statements, which WGSL and CUDA spell almost alike.

use tirlab_ir::tir::{
    Barrier, BinaryOp, Buffer, Expr, ExprKind, GpuOp, Intrinsic, Loop, LoopKind, MemoryLevel, Stmt,
    StmtKind, Var,
};
use tirlab_ir::{DType, Map, Scalar, Set};
use tirlab_source::{Result, Span, unsupported};

use super::code::Code;
use super::kernel::{Kernel, Memory};
use super::names::Names;
use crate::Line;

/// One element of some memory.
pub(super) struct Place<'a> {
    pub(super) memory: &'a Memory,
    pub(super) dtype: DType,
    /// In elements of `dtype`.
    pub(super) index: Code,
}

/// What differs between the languages. Every type here is a scalar.
pub(super) trait Dialect: Default {
    /// Whether memory is declared outside the kernel that uses it.
    const HAS_GLOBAL_MEMORY_NAMES: bool;
    /// The line that asks for a loop to be unrolled.
    const UNROLL: Option<&str>;

    /// What the kernels that have been written need before them.
    fn preamble(&self) -> String;
    /// Writes what precedes the kernel's body, which it leaves open.
    fn open(writer: &mut Writer<Self>) -> Result<()>;

    fn literal(&mut self, value: Scalar, dtype: DType) -> Result<Code>;
    fn cast(&mut self, value: Code, from: DType, to: DType) -> Result<Code>;
    fn binary(&mut self, op: BinaryOp, a: Code, b: Code, dtype: DType) -> Result<Code>;
    fn choice(&mut self, condition: Code, a: Code, b: Code) -> Code;
    fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        args: &[Code],
        from: DType,
        to: DType,
    ) -> Result<Code>;
    /// Refuses arithmetic on values from memory that the language would do in fewer bits.
    fn check_data(&self, _dtype: DType) -> Result<()> {
        Ok(())
    }

    fn load(&mut self, place: Place) -> Result<Code>;
    fn store(&mut self, place: Place, value: Code) -> Result<String>;
    fn add_atomically(&mut self, place: Place, value: Code) -> Result<Code>;
    /// An operation of a warp.
    fn warp_operation(writer: &mut Writer<Self>, op: GpuOp, lane: usize) -> Result<Code>;
    /// One statement for a whole vector's store, if there is one.
    fn vector_copy(_writer: &mut Writer<Self>, _stmt: &Stmt) -> Result<Option<String>> {
        Ok(None)
    }

    /// The start of a statement that gives `name` its value, up to the `=`.
    fn declaration(&mut self, name: &str, dtype: DType, is_mutable: bool) -> Result<String>;
    /// Declares a thread's own memory, unless that was done before the kernel.
    fn allocation(&mut self, memory: &Memory, kernel: &Kernel) -> Result<Option<String>>;
    fn barrier(&mut self, barrier: Barrier, kernel: &Kernel) -> &'static str;
    /// A statement that computes `value` and drops it.
    fn discard(&mut self, value: Code) -> String;
}

/// Writes one kernel.
pub(super) struct Writer<'a, D> {
    pub(super) dialect: &'a mut D,
    pub(super) kernel: &'a Kernel<'a>,
    pub(super) names: Names,
    /// The identifier of each lane of each variable.
    pub(super) vars: Map<Var, Vec<String>>,
    /// The variables that are never negative, whose division needs no rounding down.
    pub(super) naturals: Set<Var>,
    /// Whether an index is being written.
    pub(super) is_in_index: bool,
    lines: Vec<Line>,
    depth: usize,
}

impl<'a, D: Dialect> Writer<'a, D> {
    pub(super) fn new(
        dialect: &'a mut D,
        kernel: &'a Kernel<'a>,
        mut names: Names,
    ) -> Writer<'a, D> {
        if !D::HAS_GLOBAL_MEMORY_NAMES {
            kernel
                .memories
                .values()
                .for_each(|memory| drop(names.fresh(&memory.name)));
        }
        Writer {
            dialect,
            kernel,
            names,
            vars: Map::default(),
            naturals: kernel
                .axes
                .iter()
                .map(|(_, found, _)| found.var.clone())
                .collect(),
            is_in_index: false,
            lines: Vec::new(),
            depth: 0,
        }
    }

    pub(super) fn finish(mut self) -> Result<Vec<Line>> {
        D::open(&mut self)?;
        self.stmt(self.kernel.body)?;
        self.close(self.kernel.function.span);
        Ok(self.lines)
    }

    pub(super) fn line(&mut self, text: impl AsRef<str>, span: Span) {
        let indent = "  ".repeat(self.depth);
        self.lines.push(Line::new(indent + text.as_ref(), span));
    }

    /// Writes `head` and a brace.
    pub(super) fn open(&mut self, head: impl AsRef<str>, span: Span) {
        self.line(format!("{} {{", head.as_ref()), span);
        self.depth += 1;
    }

    pub(super) fn close(&mut self, span: Span) {
        self.depth -= 1;
        self.line("}", span);
    }

    /// Gives `var` one more lane, which is `value`.
    pub(super) fn define(&mut self, var: &Var, value: Code, span: Span) -> Result<()> {
        let name = self.constant(var.name(), var.dtype().element(), value, span)?;
        self.vars
            .entry(var.clone())
            .or_default()
            .push(name.to_string());
        Ok(())
    }

    fn constant(&mut self, hint: &str, dtype: DType, value: Code, span: Span) -> Result<Code> {
        let name = self.names.fresh(hint);
        let declaration = self.dialect.declaration(&name, dtype, false)?;
        self.line(format!("{declaration} = {value};"), span);
        Ok(Code::atom(name))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        self.write(stmt, stmt.span())
            .map_err(|error| error.or_at(stmt.span()))
    }

    fn write(&mut self, stmt: &Stmt, span: Span) -> Result<()> {
        match stmt.kind() {
            StmtKind::Store {
                buffer,
                indices,
                value,
                predicate,
            } => match D::vector_copy(self, stmt)? {
                Some(copy) => self.line(copy, span),
                None => self.store((buffer, indices), value, predicate.as_ref(), span)?,
            },
            StmtKind::Seq(items) => items.iter().try_for_each(|item| self.stmt(item))?,
            StmtKind::For(found) => self.for_loop(found, span)?,
            StmtKind::While { condition, body } => {
                let condition = self.expr(&condition.clone().cast(DType::BOOL), 0)?;
                self.open(format!("while ({condition})"), span);
                self.stmt(body)?;
                self.close(span);
            }
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                let condition = self.expr(condition, 0)?;
                self.open(format!("if ({condition})"), span);
                self.stmt(then)?;
                if let Some(otherwise) = otherwise {
                    self.depth -= 1;
                    self.open("} else", span);
                    self.stmt(otherwise)?;
                }
                self.close(span);
            }
            StmtKind::Bind { var, value } => {
                self.vars.remove(var);
                for lane in 0..var.dtype().lanes.into() {
                    let value = self.expr(value, lane)?;
                    self.define(var, value, span)?;
                }
                if self.is_natural(value) {
                    self.naturals.insert(var.clone());
                }
            }
            StmtKind::Allocate { buffer, .. } => {
                let memory = self.kernel.memory(&buffer.data)?;
                if memory.level != MemoryLevel::Block
                    && let Some(declaration) = self.dialect.allocation(memory, self.kernel)?
                {
                    self.line(declaration, span);
                }
            }
            // Each access works out its place from the view's layout.
            StmtKind::Declare(_) => {}
            StmtKind::Attr { body, .. } => self.stmt(body)?,
            StmtKind::Assert { .. } => self.line("// An assertion is not checked here.", span),
            StmtKind::Evaluate(value) => self.evaluate(stmt, value)?,
            StmtKind::Break => self.line("break;", span),
            StmtKind::Continue => self.line("continue;", span),
            StmtKind::Return(_) => unsupported!(span, "returning from inside a launch"),
            StmtKind::Block(block) => {
                unsupported!(span, "generating GPU code for the block `{}`", block.name)
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, stmt: &Stmt, value: &Expr) -> Result<()> {
        if let Some(barrier) = stmt.as_barrier() {
            let call = self.dialect.barrier(barrier, self.kernel);
            self.line(call, stmt.span());
        } else if !value.is_pure() && !matches!(value.as_intrinsic(), Some((Intrinsic::Assume, _)))
        {
            for lane in 0..value.dtype().lanes.into() {
                let value = self.expr(value, lane)?;
                let line = self.dialect.discard(value);
                self.line(line, stmt.span());
            }
        }
        Ok(())
    }

    fn store(
        &mut self,
        target: (&Buffer, &[Expr]),
        value: &Expr,
        predicate: Option<&Expr>,
        span: Span,
    ) -> Result<()> {
        // Every lane is read before any is written. A lane that reads only its own element cannot tell.
        let own = target.0.at(target.1);
        let is_distinct = matches!(target.1.last().map(Expr::kind), Some(ExprKind::Ramp { stride, .. }) if stride.is_int(1));
        let reads_target = &mut |part: &Expr| {
            part.as_load()
                .is_some_and(|(read, _)| read.data == target.0.data)
                && !(is_distinct && *part == own)
                || matches!(part.kind(), ExprKind::Shuffle { .. })
        };
        let must_hold = value.dtype().is_vector() && value.any(reads_target);
        let mut values = Vec::new();
        for lane in 0..value.dtype().lanes.into() {
            let code = self.expr(value, lane)?;
            values.push(if must_hold {
                self.constant("lane", value.dtype().element(), code, span)?
            } else {
                code
            });
        }
        for (lane, value) in values.into_iter().enumerate() {
            let place = self.place(target, lane)?;
            let store = self.dialect.store(place, value)?;
            match predicate.map(|it| self.expr(it, lane)).transpose()? {
                Some(condition) => self.line(format!("if ({condition}) {{ {store} }}"), span),
                None => self.line(store, span),
            }
        }
        Ok(())
    }

    fn for_loop(&mut self, found: &Loop, span: Span) -> Result<()> {
        let dtype = found.var.dtype();
        let (start, end) = (
            found.min.clone().cast(dtype),
            found.range().end().cast(dtype),
        );
        let (first, mut bound) = (self.expr(&start, 0)?, self.expr(&end, 0)?);
        if !end.is_pure() {
            bound = self.constant("end", dtype, bound, span)?;
        }
        let name = self.names.fresh(found.var.name());
        let declaration = self.dialect.declaration(&name, dtype, true)?;
        let goes_on = Code::atom(&name).infix("<", &bound);
        if let (Some(hint), LoopKind::Unrolled | LoopKind::Vectorized) = (D::UNROLL, &found.kind) {
            self.line(hint, span);
        }
        self.open(
            format!("for ({declaration} = {first}; {goes_on}; {name}++)"),
            span,
        );
        if self.is_natural(&start) {
            self.naturals.insert(found.var.clone());
        }
        self.vars.insert(found.var.clone(), vec![name]);
        self.stmt(&found.body)?;
        self.close(span);
        Ok(())
    }
}

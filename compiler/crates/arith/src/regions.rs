//! What a statement reads and writes, derived from its body. Declared regions are never consulted.

use super::Analyzer;
use tirlab_ir::tir::{
    Block, Buffer, Expr, ExprKind, Intrinsic, MatchBuffer, Mutator, Range, Stmt, StmtKind,
    Substitution, Var,
};
use tirlab_ir::{Map, Set};

/// Nodes of a bound value that is written out in the indices that use it. A chain of bindings that each use the last
/// one twice would otherwise grow exponentially.
const LARGEST_WRITTEN_OUT: usize = 256;

/// One load or store, with block iterators and bound variables written out.
#[derive(Clone, Debug)]
pub struct Access {
    pub buffer: Buffer,
    /// `None` for an index that cannot be written in the loops and what is outside the statement.
    pub indices: Vec<Option<Expr>>,
    pub is_write: bool,
    /// The loops around it within the statement, outermost first.
    pub loops: Vec<(Var, Range)>,
    /// Conditions that hold whenever it happens.
    pub guards: Vec<Expr>,
    /// Whether it may be skipped for a reason that `guards` does not give.
    pub is_uncertain: bool,
}

/// Every access of a statement to a buffer that it does not allocate, in the order that they run.
#[derive(Clone, Debug, Default)]
pub struct Accesses {
    pub list: Vec<Access>,
    /// Pointers that are passed on or viewed anew, through which anything may be read or written.
    pub escaped: Vec<Var>,
}

impl Access {
    /// A box that holds it while `outer` loops and its own run. It may reach past the buffer's shape.
    pub fn region(&self, analyzer: &Analyzer, outer: &[(Var, Range)]) -> Vec<Range> {
        let relaxed = [outer, &self.loops[..]].concat();
        let cover = |(index, extent): (&Option<Expr>, &Expr)| {
            index
                .as_ref()
                .and_then(|index| analyzer.cover(index, &relaxed))
                .unwrap_or_else(|| Range::up_to(extent.clone()))
        };
        self.indices
            .iter()
            .zip(&self.buffer.shape)
            .map(cover)
            .collect()
    }
}

impl Accesses {
    pub fn of(stmt: &Stmt) -> Accesses {
        let mut collector = Collector::default();
        collector.stmt(stmt);
        collector.found
    }

    /// The accesses of one instance of `block`, written in its own iterators.
    pub fn inside(block: &Block) -> Accesses {
        let mut collector = Collector::default();
        collector.block_contents(block);
        collector.found
    }

    pub fn reads(&self) -> impl Iterator<Item = &Access> {
        self.list.iter().filter(|access| !access.is_write)
    }

    pub fn writes(&self) -> impl Iterator<Item = &Access> {
        self.list.iter().filter(|access| access.is_write)
    }
}

#[derive(Default)]
struct Collector {
    found: Accesses,
    values: Substitution,
    has_values: bool,
    /// Variables defined inside whose values are not written out.
    unknown: Set<Var>,
    allocated: Set<Var>,
    /// For each matched buffer, its source and where it starts there.
    matches: Map<Buffer, (Buffer, Vec<Option<Expr>>)>,
    loops: Vec<(Var, Range)>,
    guards: Vec<Expr>,
    is_uncertain: bool,
}

impl Collector {
    fn resolved(&mut self, expr: &Expr) -> Option<Expr> {
        let expr = if self.has_values {
            self.values.expr(expr)
        } else {
            expr.clone()
        };
        let is_unknown = !self.unknown.is_empty()
            && expr.any(&mut |part| part.as_var().is_some_and(|var| self.unknown.contains(var)));
        (!is_unknown).then_some(expr)
    }

    fn define(&mut self, var: &Var, value: &Expr) {
        match self.resolved(value).filter(|value| {
            value.size() <= LARGEST_WRITTEN_OUT && value.is_pure() && !value.dtype().is_handle()
        }) {
            Some(value) => {
                self.values.set_var(var, value);
                self.has_values = true;
            }
            None => drop(self.unknown.insert(var.clone())),
        }
    }

    fn guarded(&mut self, condition: Option<Expr>, inside: impl FnOnce(&mut Collector)) {
        let (guards, was_uncertain) = (self.guards.len(), self.is_uncertain);
        match condition
            .and_then(|condition| self.resolved(&condition))
            .filter(Expr::is_pure)
        {
            Some(condition) => self.guards.push(condition),
            None => self.is_uncertain = true,
        }
        inside(self);
        self.guards.truncate(guards);
        self.is_uncertain = was_uncertain;
    }

    fn access(&mut self, buffer: &Buffer, indices: &[Expr], is_write: bool, is_masked: bool) {
        let (mut buffer, mut indices) = (
            buffer.clone(),
            indices
                .iter()
                .map(|index| self.resolved(index))
                .collect::<Vec<_>>(),
        );
        while let Some((source, starts)) = self.matches.get(&buffer) {
            // A match may leave out leading dimensions of one element.
            let skipped = starts.len().saturating_sub(indices.len());
            let moved =
                starts
                    .iter()
                    .enumerate()
                    .map(|(axis, start)| match axis.checked_sub(skipped) {
                        Some(axis) => Some(start.as_ref()? + indices[axis].as_ref()?),
                        None => start.clone(),
                    });
            (buffer, indices) = (source.clone(), moved.collect());
        }
        if !self.allocated.contains(&buffer.data) {
            let (loops, guards, is_uncertain) = (
                self.loops.clone(),
                self.guards.clone(),
                self.is_uncertain || is_masked,
            );
            self.found.list.push(Access {
                buffer,
                indices,
                is_write,
                loops,
                guards,
                is_uncertain,
            });
        }
    }

    fn escape(&mut self, pointer: &Var) {
        let matched = self
            .matches
            .iter()
            .find(|(buffer, _)| buffer.data == *pointer);
        if let Some(source) = matched
            .map(|(_, (source, _))| source.data.clone())
            .filter(|source| source != pointer)
        {
            self.escape(&source);
        } else if !self.allocated.contains(pointer) && !self.found.escaped.contains(pointer) {
            self.found.escaped.push(pointer.clone());
        }
    }

    fn expr(&mut self, expr: &Expr) {
        match (expr.kind(), expr.as_intrinsic()) {
            (ExprKind::Var(var), _) if var.dtype().is_handle() => self.escape(var),
            (
                ExprKind::Load {
                    buffer,
                    indices,
                    predicate,
                },
                _,
            ) => {
                indices
                    .iter()
                    .chain(predicate)
                    .for_each(|part| self.expr(part));
                self.access(buffer, indices, false, predicate.is_some());
            }
            (ExprKind::Let { var, value, body }, _) => {
                self.expr(value);
                self.define(var, value);
                self.expr(body);
            }
            (ExprKind::Select(condition, a, b), _)
            | (_, Some((Intrinsic::IfThenElse, [condition, a, b]))) => {
                self.expr(condition);
                self.guarded(Some(condition.clone()), |inner| inner.expr(a));
                self.guarded(Some(!condition.clone()), |inner| inner.expr(b));
            }
            (kind, intrinsic) => {
                if let Some((Intrinsic::AddressOf, [element])) = intrinsic
                    && let Some((buffer, _)) = element.as_load()
                {
                    self.escape(&buffer.data);
                }
                kind.for_each_child(|child| self.expr(child));
            }
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if stmt.as_block().is_none() {
            stmt.for_each_expr(|expr| self.expr(expr));
        }
        match stmt.kind() {
            StmtKind::Store {
                buffer,
                indices,
                predicate,
                ..
            } => self.access(buffer, indices, true, predicate.is_some()),
            StmtKind::For(found) => {
                let (loops, was_uncertain) = (self.loops.len(), self.is_uncertain);
                match self.resolved(&found.min).zip(self.resolved(&found.extent)) {
                    Some((min, extent)) => {
                        self.loops.push((found.var.clone(), Range { min, extent }))
                    }
                    None => self.is_uncertain |= self.unknown.insert(found.var.clone()),
                }
                self.stmt(&found.body);
                self.loops.truncate(loops);
                self.is_uncertain = was_uncertain;
            }
            StmtKind::While { body, .. } => self.guarded(None, |inner| inner.stmt(body)),
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                self.guarded(Some(condition.clone()), |inner| inner.stmt(then));
                if let Some(otherwise) = otherwise {
                    self.guarded(Some(!condition.clone()), |inner| inner.stmt(otherwise));
                }
            }
            StmtKind::Block(block) => {
                let enter = |inner: &mut Collector| {
                    for iter in &block.iters {
                        inner.expr(&iter.value);
                        inner.define(&iter.var, &iter.value);
                    }
                    inner.block_contents(block);
                };
                block
                    .predicate
                    .iter()
                    .for_each(|predicate| self.expr(predicate));
                if block.predicate.is_some() {
                    self.guarded(block.predicate.clone(), enter)
                } else {
                    enter(self)
                }
            }
            StmtKind::Bind { var, value } => self.define(var, value),
            StmtKind::Allocate { buffer, .. } => drop(self.allocated.insert(buffer.data.clone())),
            StmtKind::Declare(buffer) => self.escape(&buffer.data),
            _ => stmt.for_each_child(|child| self.stmt(child)),
        }
    }

    fn block_contents(&mut self, block: &Block) {
        self.allocated
            .extend(block.allocs.iter().map(|buffer| buffer.data.clone()));
        for MatchBuffer { buffer, source } in &block.matches {
            source.ranges.iter().for_each(|range| self.expr(&range.min));
            let starts = source
                .ranges
                .iter()
                .map(|range| self.resolved(&range.min))
                .collect();
            if *buffer != source.buffer {
                self.matches
                    .insert(buffer.clone(), (source.buffer.clone(), starts));
            }
        }
        if let Some(init) = &block.init {
            self.guarded(None, |inner| inner.stmt(init));
        }
        self.stmt(&block.body);
    }
}

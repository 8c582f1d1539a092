//! Rewrites the body of a loop so that it runs all iterations at once, one in each lane.

use super::linear::Linear;
use super::scoped::{ScopedMutator, proves_within};
use tirlab_arith::{Analyzer, conjuncts};
use tirlab_ir::tir::{
    BinaryOp, Buffer, Callee, Expr, ExprKind, Intrinsic, Loop, Stmt, StmtKind, Var,
};
use tirlab_ir::{DType, Map, Set};

pub(crate) struct Widener<'a> {
    lane_loop: &'a Loop,
    lanes: u16,
    /// The vector that stands for each variable that differs between lanes.
    vectors: Map<Var, Expr>,
    /// Each buffer that the body allocates, with one more dimension for the lanes.
    private: Map<Buffer, Buffer>,
    /// Variables that the body defines, which mean nothing before it.
    inner: Set<Var>,
    /// What must hold before the body for the vector code to be right.
    assumed: Vec<Expr>,
    keeps_selects: bool,
    obstacle: Option<&'static str>,
}

impl<'a> Widener<'a> {
    pub(crate) fn new(lane_loop: &'a Loop, lanes: u16) -> Widener<'a> {
        let var = &lane_loop.var;
        let ramp = Expr::ramp(
            lane_loop.min.clone().cast(var.dtype()),
            Expr::int(1, var.dtype()),
            lanes,
        );
        let vectors = Map::from_iter([(var.clone(), ramp)]);
        Widener {
            lane_loop,
            lanes,
            vectors,
            private: Map::default(),
            inner: Set::default(),
            assumed: Vec::new(),
            keeps_selects: false,
            obstacle: None,
        }
    }

    /// Makes each `Select` a choice by lane, even where an arm might load out of bounds.
    pub(super) fn keeping_selects(self) -> Widener<'a> {
        Widener {
            keeps_selects: true,
            ..self
        }
    }

    /// The vector code and the condition under which it may run, or why there is none.
    pub(crate) fn widen(
        mut self,
        body: &Stmt,
        analyzer: &mut Analyzer,
    ) -> Result<(Stmt, Expr), &'static str> {
        let body = self.stmt(body, analyzer);
        self.obstacle
            .map_or_else(|| Ok((body, Expr::all(self.assumed))), Err)
    }

    fn predicate(&mut self, predicate: &Option<Expr>, analyzer: &mut Analyzer) -> Option<Expr> {
        predicate
            .as_ref()
            .map(|predicate| self.expr(predicate, analyzer).broadcast(self.lanes))
    }

    fn refuse<T: Clone>(&mut self, reason: &'static str, unchanged: &T) -> T {
        self.obstacle.get_or_insert(reason);
        unchanged.clone()
    }

    fn varies(&self, expr: &Expr) -> bool {
        expr.any(&mut |part| match part.kind() {
            ExprKind::Var(var) => self.vectors.contains_key(var),
            ExprKind::Load { buffer, .. } => self.private.contains_key(buffer),
            _ => false,
        })
    }

    /// Whether `expr` is linear in the lane and can be computed before the body.
    fn is_linear(&self, expr: &Expr) -> bool {
        let lane = &self.lane_loop.var;
        expr.dtype().is_signed()
            && expr.is_pure()
            && !expr.may_trap()
            && !expr.any(&mut |part| part.as_var().is_some_and(|var| self.inner.contains(var)))
            && Linear::of(expr)
                .terms
                .iter()
                .all(|(atom, _)| atom.as_var() == Some(lane) || !atom.uses(lane))
    }

    /// Assumes `condition` in every lane, if it is an inequality that holds wherever it holds in the outer two.
    fn assume(&mut self, condition: &Expr) -> bool {
        let ExprKind::Binary(BinaryOp::Lt | BinaryOp::Le | BinaryOp::Gt | BinaryOp::Ge, a, b) =
            condition.kind()
        else {
            return false;
        };
        if !self.is_linear(a) || !self.is_linear(b) {
            return false;
        }
        let Loop { var, min, .. } = self.lane_loop;
        for end in [min.clone(), min + i64::from(self.lanes - 1)] {
            let at_end = condition.substitute(var, &end);
            if !self.assumed.contains(&at_end) {
                self.assumed.push(at_end);
            }
        }
        true
    }

    /// What is left of `condition` once the parts that differ between lanes are assumed.
    fn uniform_part(&mut self, condition: &Expr, analyzer: &mut Analyzer) -> Expr {
        let mut uniform = Expr::bool(true);
        for part in &conjuncts(condition) {
            if !self.varies(part) {
                uniform = uniform.and(self.expr(part, analyzer));
            } else if !self.assume(part) {
                self.refuse(
                    "a condition that guards an access differs between lanes",
                    &(),
                );
            }
        }
        uniform
    }

    fn indices(
        &mut self,
        buffer: &Buffer,
        indices: &[Expr],
        analyzer: &mut Analyzer,
    ) -> (Buffer, Vec<Expr>) {
        let mut indices: Vec<Expr> = indices
            .iter()
            .map(|index| self.expr(index, analyzer))
            .collect();
        let is_vector = |index: &Expr| index.dtype().is_vector();
        if let (Some(wide), [index]) = (self.private.get(buffer), &indices[..]) {
            if is_vector(index) {
                return self.refuse(
                    "a local buffer is indexed by the lane",
                    &(buffer.clone(), indices.clone()),
                );
            }
            let ramp = Expr::ramp(
                index * i64::from(self.lanes),
                Expr::int(1, index.dtype()),
                self.lanes,
            );
            return (wide.clone(), vec![ramp]);
        }
        if indices.iter().rev().skip(1).any(is_vector) {
            indices.clear();
            self.refuse("FlattenBuffer must run first", &());
        }
        (buffer.clone(), indices)
    }

    fn binary(&mut self, op: BinaryOp, a: Expr, b: Expr) -> Expr {
        let progression = |expr: &Expr| match expr.kind() {
            ExprKind::Ramp { base, stride } => Some((base.clone(), stride.clone())),
            _ => (!expr.dtype().is_vector() && expr.dtype().is_integer())
                .then(|| (expr.clone(), Expr::int(0, expr.dtype()))),
        };
        let Some(((a0, a1), (b0, b1))) = progression(&a).zip(progression(&b)) else {
            return Expr::binary(op, a, b);
        };
        match op {
            BinaryOp::Add | BinaryOp::Sub => Expr::ramp(
                Expr::binary(op, a0, b0),
                Expr::binary(op, a1, b1),
                self.lanes,
            ),
            BinaryOp::Mul if !b.dtype().is_vector() => Expr::ramp(a0 * &b0, a1 * &b0, self.lanes),
            BinaryOp::Mul if !a.dtype().is_vector() => Expr::ramp(b0 * &a0, b1 * &a0, self.lanes),
            _ => Expr::binary(op, a, b),
        }
    }

    fn choice(
        &mut self,
        expr: &Expr,
        [condition, a, b]: [&Expr; 3],
        analyzer: &mut Analyzer,
    ) -> Expr {
        let is_kept = self.keeps_selects && expr.as_intrinsic().is_none();
        if self.varies(condition)
            && (is_kept
                || [a, b]
                    .iter()
                    .all(|arm| is_harmless(arm, condition, analyzer)))
        {
            return Expr::select(
                self.expr(condition, analyzer),
                self.expr(a, analyzer),
                self.expr(b, analyzer),
            );
        }
        let condition = self.uniform_part(condition, analyzer);
        let a = self.expr(a, analyzer).broadcast(self.lanes);
        if condition.is_int(1) {
            return a;
        }
        let b = self.expr(b, analyzer);
        if expr.as_intrinsic().is_some() {
            Expr::if_then_else(condition, a, b)
        } else {
            Expr::select(condition, a, b)
        }
    }

    fn bind(&mut self, var: &Var, value: &Expr) -> Var {
        self.inner.insert(var.clone());
        if !value.dtype().is_vector() {
            return var.clone();
        }
        let wide = Var::new(var.name().clone(), value.dtype());
        self.vectors.insert(var.clone(), wide.expr());
        wide
    }
}

fn calls_function(expr: &Expr) -> bool {
    matches!(expr.kind(), ExprKind::Call { callee, .. } if !matches!(callee, Callee::Intrinsic(_)))
}

/// Casts each lane. A ramp stays one, since an index of 32 bits or more is taken not to overflow.
fn converted(value: Expr, dtype: DType) -> Expr {
    let is_index = |dtype: DType| dtype.is_signed() && dtype.bits >= 32;
    match value.kind() {
        ExprKind::Ramp { base, stride } if is_index(base.dtype()) && is_index(dtype) => {
            let (base, stride) = (base.clone().cast(dtype), stride.clone().cast(dtype));
            Expr::ramp(base, stride, value.dtype().lanes)
        }
        _ => value.cast(dtype),
    }
}

/// Whether `expr` can be computed in lanes that would have skipped it, given that `computed` is computed in all.
fn is_harmless(expr: &Expr, computed: &Expr, analyzer: &mut Analyzer) -> bool {
    let always = conjuncts(computed).swap_remove(0);
    let is_lazy = |part: &Expr| {
        matches!(
            part.kind(),
            ExprKind::Select(..) | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..)
        ) || matches!(part.as_intrinsic(), Some((Intrinsic::IfThenElse, _)))
    };
    !expr.may_trap()
        && !expr.any(&mut |part| {
            part.as_load().is_some_and(|(buffer, indices)| {
                let is_loaded = always.any(&mut |other| other == part)
                    && !always.any(&mut |other| is_lazy(other));
                !is_loaded
                    && !indices
                        .iter()
                        .zip(&buffer.shape)
                        .all(|(index, extent)| proves_within(analyzer, index, extent))
            })
        })
}

impl ScopedMutator for Widener<'_> {
    fn expr(&mut self, expr: &Expr, analyzer: &mut Analyzer) -> Expr {
        if expr.dtype().is_vector() {
            return self.refuse("its body already has vectors", expr);
        }
        if self.obstacle.is_some() {
            return expr.clone();
        }
        let is_uniform = !matches!(expr.kind(), ExprKind::Let { .. }) && !self.varies(expr);
        if calls_function(expr) || is_uniform && expr.any(&mut calls_function) {
            return self.refuse("its body calls a function", expr);
        }
        if is_uniform {
            return expr.clone();
        }
        let wide = expr.dtype().with_lanes(self.lanes);
        let widened = match (expr.kind(), expr.as_intrinsic()) {
            (ExprKind::Var(var), _) => self.vectors[var].clone(),
            (ExprKind::Cast(value), _) => converted(self.expr(value, analyzer), expr.dtype()),
            (ExprKind::Binary(BinaryOp::And | BinaryOp::Or, a, b), _)
                if !is_harmless(b, a, analyzer) =>
            {
                self.refuse(
                    "a condition that guards an access differs between lanes",
                    expr,
                )
            }
            (ExprKind::Binary(op, a, b), _) => {
                let (a, b) = (self.expr(a, analyzer), self.expr(b, analyzer));
                let is_vector = a.dtype().is_vector() || b.dtype().is_vector();
                if is_vector {
                    self.binary(*op, a, b)
                } else {
                    Expr::binary(*op, a, b)
                }
            }
            (ExprKind::Not(value), _) => !self.expr(value, analyzer),
            (ExprKind::Select(condition, a, b), _)
            | (_, Some((Intrinsic::IfThenElse, [condition, a, b]))) => {
                self.choice(expr, [condition, a, b], analyzer)
            }
            (
                ExprKind::Load {
                    buffer,
                    indices,
                    predicate,
                },
                _,
            ) => {
                let (buffer, indices) = self.indices(buffer, indices, analyzer);
                if predicate.is_none() {
                    return Expr::load(&buffer, indices).at(expr.span());
                }
                if buffer.access_dtype(&indices) != wide {
                    return self.refuse(
                        "a load's predicate differs between lanes, but not its index",
                        expr,
                    );
                }
                Expr::spanned(
                    ExprKind::Load {
                        buffer,
                        indices,
                        predicate: self.predicate(predicate, analyzer),
                    },
                    wide,
                    expr.span(),
                )
            }
            (ExprKind::Let { var, value, body }, _) => {
                let value = self.expr(value, analyzer);
                let var = self.bind(var, &value);
                Expr::let_in(var, value, self.expr(body, analyzer))
            }
            (_, Some((Intrinsic::CheckedIndex, [index, extent])))
                if self.is_linear(index) && self.is_linear(extent) =>
            {
                // Out of bounds, the serial loop runs instead, and traps at the right element.
                self.assume(&index.clone().ge(0));
                self.assume(&index.clone().lt(extent));
                self.expr(index, analyzer)
            }
            (_, Some((intrinsic, args)))
                if !matches!(intrinsic, Intrinsic::AddressOf | Intrinsic::Assume) =>
            {
                let args = args
                    .iter()
                    .map(|arg| self.expr(arg, analyzer).broadcast(self.lanes))
                    .collect();
                Expr::spanned(
                    ExprKind::Call {
                        callee: Callee::Intrinsic(intrinsic),
                        args,
                    },
                    wide,
                    expr.span(),
                )
            }
            _ => self.refuse("its body has an expression with no vector form", expr),
        };
        widened.or_at(expr.span())
    }

    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        match stmt.kind() {
            StmtKind::Seq(items) => Stmt::seq(items.iter().map(|item| self.stmt(item, analyzer))),
            StmtKind::Store {
                buffer,
                indices,
                value,
                predicate,
            } => {
                let value = self.expr(value, analyzer);
                let (buffer, indices) = self.indices(buffer, indices, analyzer);
                if !indices
                    .last()
                    .is_some_and(|index| matches!(index.kind(), ExprKind::Ramp { .. }))
                {
                    return self.refuse(
                        "a store's index does not advance evenly with the lane",
                        stmt,
                    );
                }
                let (value, predicate) = (
                    value.broadcast(self.lanes),
                    self.predicate(predicate, analyzer),
                );
                stmt.with_kind(StmtKind::Store {
                    buffer,
                    indices,
                    value,
                    predicate,
                })
            }
            StmtKind::If {
                condition,
                then,
                otherwise,
            } => {
                let condition = self.uniform_part(condition, analyzer);
                let then = self.stmt(then, analyzer);
                if condition.is_int(1) {
                    return then;
                }
                let otherwise = otherwise
                    .as_ref()
                    .map(|otherwise| self.stmt(otherwise, analyzer));
                stmt.with_kind(StmtKind::If {
                    condition,
                    then,
                    otherwise,
                })
            }
            StmtKind::For(inner) if !self.varies(&inner.min) && !self.varies(&inner.extent) => {
                self.inner.insert(inner.var.clone());
                analyzer.bind_range(&inner.var, &inner.range());
                stmt.with_kind(StmtKind::For(Loop {
                    body: self.stmt(&inner.body, analyzer),
                    ..inner.clone()
                }))
            }
            StmtKind::Bind { var, value } => {
                let value = self.expr(value, analyzer);
                Stmt::bind(self.bind(var, &value), value, stmt.span())
            }
            StmtKind::Allocate {
                buffer,
                annotations,
            } if buffer.rank() == 1
                && !buffer.dtype.is_vector()
                && buffer.elem_offset.is_none()
                && buffer.shape[0].as_int().is_some_and(|size| size < 1 << 16) =>
            {
                let mut decl = buffer.decl();
                decl.shape[0] = &decl.shape[0] * i64::from(self.lanes);
                let wide = decl.build();
                self.private.insert(buffer.clone(), wide.clone());
                stmt.with_kind(StmtKind::Allocate {
                    buffer: wide,
                    annotations: annotations.clone(),
                })
            }
            StmtKind::Block(_) => self.refuse("LowerOpaqueBlock must run first", stmt),
            _ => self.refuse("its body has a statement with no vector form", stmt),
        }
    }
}

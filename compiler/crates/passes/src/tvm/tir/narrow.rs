//! `NarrowDataType`: a loop variable gets the narrower type if every expression that it is part of fits that type.

use tirlab_arith::Analyzer;
use tirlab_ir::tir::{
    BinaryOp, BlockIter, Buffer, Expr, ExprKind, Intrinsic, Loop, Mutator, Range, Stmt, StmtKind,
    Var, mutate_expr_children, mutate_stmt_children,
};
use tirlab_ir::{DType, Map, Module, Set};
use tirlab_source::{Result, Span, bail};

use crate::Context;
use crate::arguments::Arguments;
use crate::pass::map_kernels;
use crate::tir::entry_facts;

pub(super) fn narrow_indices(
    module: &Module,
    arguments: &Arguments,
    context: &Context,
) -> Result<Module> {
    let bits = arguments.integer("target_bits")?;
    let Some(narrow) = DType::parse(&format!("int{bits}")).filter(|dtype| dtype.bits >= 8) else {
        bail!(
            Span::NONE,
            "`target_bits` of NarrowDataType must be 8, 16, 32 or 64, and is {bits}"
        );
    };
    map_kernels(module, context, |kernel| {
        let mut narrower = Narrower {
            narrow,
            analyzer: entry_facts(kernel),
            wide: Set::default(),
            vars: Map::default(),
            buffers: Map::default(),
        };
        narrower.survey(&kernel.body);
        Ok(narrower.stmt(&kernel.body))
    })
}

struct Narrower {
    narrow: DType,
    analyzer: Analyzer,
    /// The variables that are part of something that may not fit.
    wide: Set<Var>,
    vars: Map<Var, Var>,
    buffers: Map<Buffer, Buffer>,
}

impl Narrower {
    fn is_wider(&self, dtype: DType) -> bool {
        dtype.is_signed() && dtype.is_integer() && dtype.bits > self.narrow.bits
    }

    fn fits(&self, expr: &Expr) -> bool {
        let bounds = self.analyzer.bounds(expr);
        let holds = |(least, greatest): (i128, i128)| {
            least <= bounds.min.into() && i128::from(bounds.max) <= greatest
        };
        self.narrow.integer_range().is_some_and(holds)
    }

    fn survey(&mut self, body: &Stmt) {
        body.walk(&mut |stmt| {
            let ranges: Vec<(&Var, Range)> = match stmt.kind() {
                StmtKind::For(found) => vec![(&found.var, found.range())],
                StmtKind::Block(block) => block
                    .iters
                    .iter()
                    .map(|iter| (&iter.var, iter.domain.clone()))
                    .collect(),
                _ => Vec::new(),
            };
            for (var, range) in ranges {
                self.analyzer.bind_range(var, &range);
                if [&range.min, &range.extent, &range.end()]
                    .iter()
                    .any(|end| !self.fits(end))
                {
                    self.wide.insert(var.clone());
                }
            }
            match stmt.kind() {
                StmtKind::Bind { var, value } => self.analyzer.bind_value(var, value),
                // Only the literals in a buffer's shape are rewritten, so the variables there must stay.
                StmtKind::Allocate { buffer, .. } | StmtKind::Declare(buffer) => {
                    self.wide.extend(buffer.layout_exprs().flat_map(Expr::vars))
                }
                StmtKind::Block(block) => {
                    let buffers = block
                        .allocs
                        .iter()
                        .chain(block.matches.iter().map(|found| &found.buffer));
                    self.wide.extend(
                        buffers
                            .flat_map(|buffer| buffer.layout_exprs())
                            .flat_map(Expr::vars),
                    );
                }
                _ => {}
            }
            stmt.for_each_expr(|expr| self.survey_expr(expr, false));
        });
    }

    fn survey_expr(&mut self, expr: &Expr, mut is_in_wide: bool) {
        if expr.as_load().is_some() {
            is_in_wide = false;
        } else if self.is_wider(expr.dtype()) {
            // TVM has no bounds for the result of a call.
            is_in_wide |= !self.fits(expr) || matches!(expr.kind(), ExprKind::Call { .. });
        }
        if is_in_wide {
            self.wide.extend(expr.as_var().cloned());
        }
        expr.kind()
            .for_each_child(|child| self.survey_expr(child, is_in_wide));
    }

    /// `expr` in the narrow type, if that holds every part of it.
    fn narrowed(&mut self, expr: &Expr) -> Option<Expr> {
        if !self.is_wider(expr.dtype()) || !self.fits(expr) {
            return None;
        }
        let lanes = expr.dtype().lanes;
        Some(match expr.kind() {
            ExprKind::Int(value) => Expr::int(*value, self.narrow),
            ExprKind::Var(var) => self.vars.get(var)?.expr(),
            ExprKind::Cast(value) if value.dtype().is_integer() => {
                self.expr(value).cast(self.narrow.with_lanes(lanes))
            }
            ExprKind::Binary(op, a, b) if !matches!(op, BinaryOp::Shl | BinaryOp::Shr) => {
                Expr::binary(*op, self.narrowed(a)?, self.narrowed(b)?)
            }
            ExprKind::Select(condition, a, b) => {
                Expr::select(self.expr(condition), self.narrowed(a)?, self.narrowed(b)?)
            }
            ExprKind::Ramp { base, stride } => {
                Expr::ramp(self.narrowed(base)?, self.narrowed(stride)?, lanes)
            }
            ExprKind::Broadcast(value) => self.narrowed(value)?.broadcast(lanes),
            _ => match expr.as_intrinsic()? {
                (Intrinsic::IfThenElse, [condition, a, b]) => {
                    Expr::if_then_else(self.expr(condition), self.narrowed(a)?, self.narrowed(b)?)
                }
                _ => return None,
            },
        })
    }

    /// For a place that takes an integer of any width.
    fn index(&mut self, index: &Expr) -> Expr {
        self.narrowed(index).unwrap_or_else(|| self.expr(index))
    }

    fn indices(&mut self, indices: &[Expr]) -> Vec<Expr> {
        indices.iter().map(|index| self.index(index)).collect()
    }

    fn narrow_shape(&mut self, buffer: &Buffer) {
        let mut decl = buffer.decl();
        for extent in decl.shape.iter_mut().filter(|it| it.as_int().is_some()) {
            *extent = self.index(extent);
        }
        if decl.shape != buffer.shape {
            self.buffers.insert(buffer.clone(), decl.build());
        }
    }

    /// The variable and its range, narrowed if they can be.
    fn define(&mut self, var: &Var, range: &Range) -> (Var, Range) {
        let mut new = var.clone();
        if self.is_wider(var.dtype()) && !self.wide.contains(var) {
            new = Var::new(var.name().clone(), self.narrow);
            self.vars.insert(var.clone(), new.clone());
        }
        let [min, extent] = [&range.min, &range.extent].map(|end| {
            if new == *var {
                self.expr(end)
            } else {
                self.index(end).cast(new.dtype())
            }
        });
        (new, Range { min, extent })
    }
}

impl Mutator for Narrower {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match expr.kind() {
            ExprKind::Var(var) if let Some(narrow) = self.vars.get(var) => {
                narrow.expr().cast(var.dtype())
            }
            ExprKind::Binary(op, a, b)
                if op.is_comparison()
                    && let Some((a, b)) = self.narrowed(a).zip(self.narrowed(b)) =>
            {
                Expr::binary(*op, a, b)
            }
            ExprKind::Cast(value) if let Some(value) = self.narrowed(value) => {
                value.cast(expr.dtype())
            }
            ExprKind::Load {
                buffer,
                indices,
                predicate,
            } => {
                let load = ExprKind::Load {
                    buffer: self.buffer(buffer),
                    indices: self.indices(indices),
                    predicate: predicate.as_ref().map(|predicate| self.expr(predicate)),
                };
                let load = Expr::spanned(load, expr.dtype(), expr.span());
                if load == *expr { expr.clone() } else { load }
            }
            _ => mutate_expr_children(self, expr),
        }
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }

    fn define_buffer(&mut self, buffer: &Buffer, _: bool) -> Buffer {
        self.buffer(buffer)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        if self.buffers.is_empty() && !stmt.any_expr(&mut |expr| self.is_wider(expr.dtype())) {
            return stmt.clone();
        }
        let kind = match stmt.kind() {
            StmtKind::Allocate { buffer, .. } | StmtKind::Declare(buffer) => {
                self.narrow_shape(buffer);
                return mutate_stmt_children(self, stmt);
            }
            StmtKind::For(found) => {
                let (var, Range { min, extent }) = self.define(&found.var, &found.range());
                StmtKind::For(Loop {
                    var,
                    min,
                    extent,
                    body: self.stmt(&found.body),
                    ..found.clone()
                })
            }
            StmtKind::Store {
                buffer,
                indices,
                value,
                predicate,
            } => StmtKind::Store {
                buffer: self.buffer(buffer),
                indices: self.indices(indices),
                value: self.expr(value),
                predicate: predicate.as_ref().map(|predicate| self.expr(predicate)),
            },
            StmtKind::Block(block) => {
                let mut iters = Vec::new();
                for iter in &block.iters {
                    let (var, domain) = self.define(&iter.var, &iter.domain);
                    let value = if var == iter.var {
                        self.expr(&iter.value)
                    } else {
                        self.index(&iter.value).cast(var.dtype())
                    };
                    iters.push(BlockIter {
                        var,
                        kind: iter.kind,
                        domain,
                        value,
                    });
                }
                let mut block = block.clone();
                (block.iters, block.reads, block.writes) = (iters, None, None);
                return mutate_stmt_children(self, &stmt.with_kind(StmtKind::Block(block)));
            }
            _ => return mutate_stmt_children(self, stmt),
        };
        stmt.with_kind(kind)
    }
}

use super::Style;
use super::scoped::{ScopedMutator, checked_index, entry_facts, expr_children, stmt_children};
use crate::Context;
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{Buffer, Expr, ExprKind, Intrinsic, PrimFunc, Stmt, StmtKind};
use tirlab_ir::{DType, Map};
use tirlab_source::Span;

/// Rewrites every access to use one index into a one-dimensional buffer. Parameters get flat views.
///
/// An index that is not provably within its own dimension is checked, since afterwards it could land unnoticed
/// in another row. TVM adds no checks. A function with blocks is left alone.
pub(crate) fn flatten(kernel: &PrimFunc, style: Style, context: &Context) -> Stmt {
    if kernel.has_blocks() {
        context.remark(
            None,
            kernel.span,
            "not flattened: LowerOpaqueBlock must run first",
        );
        return kernel.body.clone();
    }
    let mut flattener = Flattener {
        flat: Map::default(),
        style,
    };
    let views = kernel.buffers().filter(|buffer| match style {
        Style::Own => !is_flat(buffer),
        Style::Tvm => is_accessed(&kernel.body, buffer),
    });
    let mut statements: Vec<Stmt> = views
        .map(|buffer| {
            Stmt::new(
                StmtKind::Declare(flattener.flattened(buffer)),
                buffer.span.or(kernel.span),
            )
        })
        .collect();
    let body = flattener.stmt(&kernel.body, &mut entry_facts(kernel));
    if body.same(&kernel.body) {
        return body;
    }
    statements.push(body);
    Stmt::seq(statements)
}

pub(super) fn is_accessed(body: &Stmt, buffer: &Buffer) -> bool {
    body.any(&mut |stmt| matches!(stmt.kind(), StmtKind::Store { buffer: stored, .. } if stored == buffer))
        || body.any_expr(&mut |expr| expr.as_load().is_some_and(|(loaded, _)| loaded == buffer))
}

fn is_flat(buffer: &Buffer) -> bool {
    buffer.rank() == 1 && buffer.strides.iter().all(|stride| stride.is_int(1))
}

/// `start + index`, which stays a ramp if `index` is one.
pub(crate) fn offset_by(index: Expr, start: &Expr) -> Expr {
    match index.kind() {
        ExprKind::Ramp { base, stride } => {
            Expr::ramp(start + base, stride.clone(), index.dtype().lanes)
        }
        _ if start.is_int(0) => index,
        _ => start + index,
    }
}

fn scaled(index: Expr, factor: &Expr) -> Expr {
    match index.kind() {
        _ if factor.is_int(1) => index,
        ExprKind::Ramp { base, stride } => {
            Expr::ramp(base * factor, stride * factor, index.dtype().lanes)
        }
        _ => index * factor,
    }
}

/// A type that holds every offset into `buffer`.
fn offset_type(buffer: &Buffer) -> DType {
    let small = |factors: &[Expr]| {
        factors
            .iter()
            .try_fold(1i32, |product, factor| {
                product.checked_mul(factor.as_int()?.try_into().ok()?)
            })
            .is_some()
    };
    let narrow = buffer.shape.iter().all(|extent| extent.dtype().bits <= 32);
    if narrow && buffer.strides.is_empty() && small(&buffer.shape) {
        DType::I32
    } else {
        DType::I64
    }
}

struct Flat {
    buffer: Buffer,
    strides: Vec<Expr>,
}

struct Flattener {
    style: Style,
    flat: Map<Buffer, Flat>,
}

impl Flattener {
    /// The buffer with one dimension that accesses to `buffer` go to from now on.
    fn flattened(&mut self, buffer: &Buffer) -> Buffer {
        // A layout that is read from memory is fixed where it is defined, so it cannot be copied to each access.
        if !buffer.layout_exprs().all(Expr::is_pure) {
            return buffer.clone();
        }
        let is_narrow = buffer.layout_exprs().all(|size| size.dtype().bits <= 32);
        let dtype = if self.style == Style::Tvm
            && is_narrow
            && (buffer.static_shape().is_none() || !buffer.strides.is_empty())
        {
            DType::I32
        } else {
            offset_type(buffer)
        };
        let mut decl = buffer.decl();
        decl.shape
            .iter_mut()
            .chain(&mut decl.strides)
            .for_each(|size| *size = size.clone().cast(dtype));
        let strides = decl.clone().build().effective_strides();
        let one = Expr::int(1, dtype);
        let size = if decl.strides.is_empty() {
            let (constant, symbolic): (Vec<&Expr>, Vec<&Expr>) = decl
                .shape
                .iter()
                .partition(|extent| extent.as_int().is_some());
            let product = |extents: Vec<&Expr>| {
                extents
                    .into_iter()
                    .fold(one.clone(), |product, extent| product * extent)
            };
            product(symbolic) * product(constant)
        } else if self.style == Style::Tvm && strides.last().is_some_and(|stride| stride.is_int(1))
        {
            &decl.shape[0] * &strides[0]
        } else {
            let last = decl
                .shape
                .iter()
                .zip(&strides)
                .fold(one, |sum, (extent, stride)| sum + (extent - 1) * stride);
            let filled = Expr::all(decl.shape.iter().map(|extent| extent.clone().gt(0)));
            Expr::select(filled, last, Expr::int(0, dtype))
        };
        (decl.shape, decl.strides) = (vec![size], Vec::new());
        let flat = decl.build();
        self.flat.insert(
            buffer.clone(),
            Flat {
                buffer: flat.clone(),
                strides,
            },
        );
        flat
    }

    /// The flat access. `check` is false where the element may lie outside without a trap.
    fn access(
        &self,
        buffer: &Buffer,
        indices: &[Expr],
        check: bool,
        span: Span,
        analyzer: &mut Analyzer,
    ) -> (Buffer, Vec<Expr>) {
        let flat = &self.flat[buffer];
        let narrow = flat.buffer.shape[0].dtype();
        let dtype = if indices.iter().any(|index| index.dtype().bits == 64) {
            DType::I64
        } else {
            narrow
        };
        let mut offset = Expr::int(0, dtype);
        for ((index, extent), stride) in indices.iter().zip(&buffer.shape).zip(&flat.strides) {
            let index = if check && self.style == Style::Own {
                checked_index(analyzer, index.clone(), extent, span)
            } else {
                index.clone()
            };
            let index = match index.kind() {
                ExprKind::Ramp { base, stride } => Expr::ramp(
                    base.clone().cast(dtype),
                    stride.clone().cast(dtype),
                    index.dtype().lanes,
                ),
                _ => index.cast(dtype),
            };
            offset = offset_by(scaled(index, &stride.clone().cast(dtype)), &offset);
        }
        // TVM's simplifier keeps the order of symbolic factors, and tirlab's does not.
        if self.style == Style::Own || buffer.static_shape().is_some() {
            offset = analyzer.simplify(&offset);
        }
        (flat.buffer.clone(), vec![offset])
    }

    fn load(&mut self, load: &Expr, check: bool, analyzer: &mut Analyzer) -> Expr {
        let ExprKind::Load {
            buffer,
            indices,
            predicate,
        } = load.kind()
        else {
            return self.expr(load, analyzer);
        };
        if !self.flat.contains_key(buffer) {
            return expr_children(self, load, analyzer);
        }
        let indices: Vec<Expr> = indices
            .iter()
            .map(|index| self.expr(index, analyzer))
            .collect();
        let predicate = predicate
            .as_ref()
            .map(|predicate| self.expr(predicate, analyzer));
        let (buffer, indices) = self.access(
            buffer,
            &indices,
            check && predicate.is_none(),
            load.span(),
            analyzer,
        );
        Expr::spanned(
            ExprKind::Load {
                buffer,
                indices,
                predicate,
            },
            load.dtype(),
            load.span(),
        )
    }
}

impl ScopedMutator for Flattener {
    fn expr(&mut self, expr: &Expr, analyzer: &mut Analyzer) -> Expr {
        if let Some((Intrinsic::AddressOf, [element])) = expr.as_intrinsic() {
            let flat = self.load(element, false, analyzer);
            return if flat.same(element) {
                expr.clone()
            } else {
                flat.apply(Intrinsic::AddressOf).at(expr.span())
            };
        }
        match expr.kind() {
            ExprKind::Load { .. } => self.load(expr, true, analyzer),
            // The arm that is not chosen never traps, so its indices need only be right when it is chosen.
            ExprKind::Select(old, old_a, old_b) => {
                let condition = self.expr(old, analyzer);
                let a = analyzer.with_assumption(&condition, |analyzer| self.expr(old_a, analyzer));
                let b = analyzer
                    .with_assumption(&!condition.clone(), |analyzer| self.expr(old_b, analyzer));
                let same = condition.same(old) && a.same(old_a) && b.same(old_b);
                if same {
                    expr.clone()
                } else {
                    Expr::select(condition, a, b)
                }
            }
            _ => expr_children(self, expr, analyzer),
        }
    }

    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        match stmt.kind() {
            StmtKind::Store {
                buffer,
                indices,
                value,
                predicate,
            } if self.flat.contains_key(buffer) => {
                let value = self.expr(value, analyzer);
                let indices: Vec<Expr> = indices
                    .iter()
                    .map(|index| self.expr(index, analyzer))
                    .collect();
                let predicate = predicate
                    .as_ref()
                    .map(|predicate| self.expr(predicate, analyzer));
                let (buffer, indices) =
                    self.access(buffer, &indices, predicate.is_none(), stmt.span(), analyzer);
                stmt.with_kind(StmtKind::Store {
                    buffer,
                    indices,
                    value,
                    predicate,
                })
            }
            _ => stmt_children(self, stmt, analyzer),
        }
    }

    fn define_buffer(&mut self, buffer: &Buffer, _: bool) -> Buffer {
        if is_flat(buffer) {
            buffer.clone()
        } else {
            self.flattened(buffer)
        }
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.flat
            .get(buffer)
            .map_or(buffer, |flat| &flat.buffer)
            .clone()
    }
}

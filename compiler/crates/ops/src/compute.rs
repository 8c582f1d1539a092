//! Declares the stages of a kernel, in the manner of TVM's `te.compute`.
//!
//! While only a type is wanted, a stage's shape is kept and its body is never built.

use super::context::Context;
use tirlab_arith::Analyzer;
use tirlab_infer::relation::simplified;
use tirlab_ir::graph::{Atom, Type};
use tirlab_ir::tir::{
    BinaryOp, Block, BlockIter, Buffer, BufferDecl, Expr, ExprKind, IterKind, Range, Stmt,
    StmtKind, Var,
};
use tirlab_ir::{DType, Tensor};

/// An operand of a kernel, or the result of one of its stages.
#[derive(Clone)]
pub(super) struct Array {
    pub(super) buffer: Buffer,
    /// What the graph passes for it.
    pub(super) source: Option<Atom>,
    /// Its only element, if that is known without a load.
    element: Option<Expr>,
}

impl std::ops::Deref for Array {
    type Target = BufferDecl;

    fn deref(&self) -> &BufferDecl {
        &self.buffer
    }
}

impl Array {
    pub(super) fn input(
        name: &str,
        shape: Vec<Expr>,
        dtype: DType,
        source: Option<&Atom>,
    ) -> Array {
        let single = source
            .and_then(Atom::as_tensor)
            .filter(|tensor| tensor.len() == 1 && dtype.is_runnable());
        let element = single.and_then(|tensor| Some(Expr::scalar(tensor.get(0)?, dtype)));
        Array {
            buffer: Buffer::new(name, dtype, shape),
            source: source.cloned(),
            element,
        }
    }

    pub(super) fn number(value: Expr) -> Array {
        Array {
            buffer: Buffer::new("number", value.dtype(), Vec::new()),
            source: None,
            element: Some(value),
        }
    }

    pub(super) fn rank(&self) -> usize {
        self.shape.len()
    }

    pub(super) fn constant(&self) -> Option<&Tensor> {
        self.source.as_ref()?.as_tensor()
    }

    pub(super) fn at(&self, indices: &[Expr]) -> Expr {
        self.element
            .clone()
            .unwrap_or_else(|| self.buffer.at(indices))
    }

    /// The element at `indices` of a shape that this one is broadcast to.
    pub(super) fn broadcast_at(&self, indices: &[Expr]) -> Expr {
        self.at(&broadcast_indices(&self.shape, indices))
    }

    /// The element at `index` in row-major order.
    pub(super) fn flat_at(&self, index: &Expr) -> Expr {
        self.at(&unravel(index, &self.shape))
    }

    pub(super) fn count(&self) -> Expr {
        Expr::product(self.shape.iter().cloned())
    }

    pub(super) fn ty(&self) -> Type {
        Type::tensor(self.shape.clone(), self.dtype)
    }
}

pub(super) fn broadcast_indices(shape: &[Expr], indices: &[Expr]) -> Vec<Expr> {
    let indices = indices
        .iter()
        .skip(indices.len().saturating_sub(shape.len()));
    shape
        .iter()
        .zip(indices)
        .map(|(extent, index)| {
            if extent.is_int(1) {
                Expr::i64(0)
            } else {
                index.clone()
            }
        })
        .collect()
}

/// The position of an element in row-major order.
pub(super) fn ravel(indices: &[Expr], shape: &[Expr]) -> Expr {
    let pairs = indices.iter().zip(shape);
    pairs.fold(Expr::i64(0), |position, (index, size)| {
        position * size + index
    })
}

pub(super) fn unravel(index: &Expr, shape: &[Expr]) -> Vec<Expr> {
    let mut stride = Expr::i64(1);
    let mut indices = vec![Expr::i64(0); shape.len()];
    // An empty tensor has no element to find, and a literal zero must not become a divisor.
    if shape.iter().any(|extent| extent.is_int(0)) {
        return indices;
    }
    for (axis, extent) in shape.iter().enumerate().rev() {
        indices[axis] = if axis == 0 {
            index / &stride
        } else {
            index / &stride % extent
        };
        stride = stride * extent;
    }
    indices
}

/// `items` with the one at `axis` replaced.
pub(super) fn replaced(items: &[Expr], axis: usize, item: Expr) -> Vec<Expr> {
    spliced(items, axis, &[item])
}

/// `items` with `inner` in place of the one at `axis`.
pub(super) fn spliced(items: &[Expr], axis: usize, inner: &[Expr]) -> Vec<Expr> {
    [&items[..axis], inner, &items[axis + 1..]].concat()
}

pub(super) fn inserted(items: &[Expr], axis: usize, item: Expr) -> Vec<Expr> {
    [&items[..axis], &[item], &items[axis..]].concat()
}

pub(super) fn picked(items: &[Expr], axes: &[usize]) -> Vec<Expr> {
    axes.iter().map(|axis| items[*axis].clone()).collect()
}

/// What a kernel gives.
pub(super) enum Outputs {
    Single(Array),
    Tuple(Vec<Array>),
}

impl Outputs {
    pub(super) fn arrays(&self) -> &[Array] {
        match self {
            Outputs::Single(array) => std::slice::from_ref(array),
            Outputs::Tuple(arrays) => arrays,
        }
    }

    pub(super) fn ty(&self) -> Type {
        match self {
            Outputs::Single(array) => array.ty(),
            Outputs::Tuple(arrays) => Type::Tuple(arrays.iter().map(Array::ty).collect()),
        }
    }
}

impl From<Array> for Outputs {
    fn from(array: Array) -> Outputs {
        Outputs::Single(array)
    }
}

impl From<Vec<Array>> for Outputs {
    fn from(arrays: Vec<Array>) -> Outputs {
        Outputs::Tuple(arrays)
    }
}

#[derive(Default)]
pub(super) struct Stages {
    /// Conditions on sizes that inference could not decide.
    pub(super) checks: Vec<Stmt>,
    pub(super) nests: Vec<Stmt>,
    pub(super) buffers: Vec<Buffer>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reducer {
    Sum,
    Product,
    Max,
    Min,
    /// The greatest, or NaN if any is.
    MaxOrNan,
    MinOrNan,
}

impl Reducer {
    pub(super) fn identity(self, dtype: DType) -> Expr {
        match self {
            Reducer::Sum => Expr::int(0, dtype),
            Reducer::Product => Expr::int(1, dtype),
            Reducer::Max | Reducer::MaxOrNan if dtype.is_float() => {
                Expr::float(f64::NEG_INFINITY, dtype)
            }
            Reducer::Min | Reducer::MinOrNan if dtype.is_float() => {
                Expr::float(f64::INFINITY, dtype)
            }
            Reducer::Max | Reducer::MaxOrNan => Expr::lowest(dtype),
            Reducer::Min | Reducer::MinOrNan => Expr::highest(dtype),
        }
    }

    pub(super) fn combine(self, a: Expr, b: Expr) -> Expr {
        match self {
            Reducer::Sum | Reducer::Max if a.dtype().is_bool() => a.or(b),
            Reducer::Product | Reducer::Min if a.dtype().is_bool() => a.and(b),
            Reducer::Sum => a + b,
            Reducer::Product => a * b,
            Reducer::Max => a.max(b),
            Reducer::Min => a.min(b),
            // Testing the new term keeps the test out of the chain from one total to the next.
            Reducer::MaxOrNan => Expr::keeping_nan(BinaryOp::Max, b, a),
            Reducer::MinOrNan => Expr::keeping_nan(BinaryOp::Min, b, a),
        }
    }
}

impl Context<'_> {
    /// `reducer`, or its form that keeps a NaN if the module asks for that.
    pub(super) fn by_nan_rule(&self, reducer: Reducer, dtype: DType) -> Reducer {
        match reducer {
            Reducer::Max if self.keeps_nan && dtype.is_float() => Reducer::MaxOrNan,
            Reducer::Min if self.keeps_nan && dtype.is_float() => Reducer::MinOrNan,
            other => other,
        }
    }

    /// The greater of the two, by the module's rule for NaN.
    pub(super) fn maximum(&self, a: Expr, b: Expr) -> Expr {
        self.by_nan_rule(Reducer::Max, a.dtype()).combine(a, b)
    }

    /// The lesser of the two, by the module's rule for NaN.
    pub(super) fn minimum(&self, a: Expr, b: Expr) -> Expr {
        self.by_nan_rule(Reducer::Min, a.dtype()).combine(a, b)
    }

    /// The operator's name without its family, which names its kernel and its last stage.
    pub(super) fn stem(&self) -> &'static str {
        self.op
            .name
            .rsplit('.')
            .next()
            .unwrap_or_default()
            .trim_start_matches('_')
    }

    /// An array that a later [`block`](Self::block) writes.
    pub(super) fn allocate(&self, name: &str, shape: &[Expr], dtype: DType) -> Array {
        let array = Array::input(
            name,
            shape.iter().cloned().map(simplified).collect(),
            dtype,
            None,
        );
        if let Some(stages) = &self.stages {
            stages.borrow_mut().buffers.push(array.buffer.clone());
        }
        array
    }

    /// The stage `name[i] = element(i)`.
    pub(super) fn stage(
        &self,
        name: &str,
        shape: &[Expr],
        dtype: DType,
        element: impl FnOnce(&[Expr]) -> Expr,
    ) -> Array {
        let array = self.allocate(name, shape, dtype);
        self.block(name, &[(IterKind::Spatial, &array.shape)], |i| {
            self.store(&array, i, element(i))
        });
        array
    }

    /// A stage named after the operator.
    pub(super) fn compute(
        &self,
        shape: &[Expr],
        dtype: DType,
        element: impl FnOnce(&[Expr]) -> Expr,
    ) -> Array {
        self.stage(&format!("T_{}", self.stem()), shape, dtype, element)
    }

    /// The stage `name[i] = reducer of element(i, r)`, for every `r` within `over`.
    pub(super) fn reduce(
        &self,
        name: &str,
        (shape, dtype): (&[Expr], DType),
        reducer: Reducer,
        over: &[Expr],
        element: impl FnOnce(&[Expr], &[Expr]) -> Expr,
    ) -> Array {
        if over.is_empty() {
            return self.stage(name, shape, dtype, |i| element(i, &[]));
        }
        // A block's init runs on the first step of the reduction, and an empty reduction has none.
        if over.iter().any(|extent| extent.is_int(0)) {
            return self.stage(name, shape, dtype, |_| reducer.identity(dtype));
        }
        let may_be_empty = over.iter().any(|extent| extent.as_int().is_none());
        let array = self.allocate(name, shape, dtype);
        let start = |i: &[Expr]| self.store(&array, i, reducer.identity(dtype));
        if may_be_empty {
            self.block(
                &format!("{name}_init"),
                &[(IterKind::Spatial, &array.shape)],
                start,
            );
        }
        self.nest(
            name,
            &[(IterKind::Spatial, &array.shape), (IterKind::Reduce, over)],
            |indices| {
                let (i, r) = indices.split_at(shape.len());
                let update = self.store(
                    &array,
                    i,
                    reducer.combine(array.at(i), element(i, r).cast(dtype)),
                );
                ((!may_be_empty).then(|| start(i)), update)
            },
        );
        array
    }

    /// A block with any body, under one loop for each of its iterators.
    pub(super) fn block(
        &self,
        name: &str,
        iterators: &[(IterKind, &[Expr])],
        body: impl FnOnce(&[Expr]) -> Stmt,
    ) {
        self.nest(name, iterators, |i| (None, body(i)));
    }

    fn nest(
        &self,
        name: &str,
        iterators: &[(IterKind, &[Expr])],
        body: impl FnOnce(&[Expr]) -> (Option<Stmt>, Stmt),
    ) {
        let Some(stages) = &self.stages else { return };
        let (mut loops, mut iters) = (Vec::new(), Vec::new());
        for (kind, extents) in iterators {
            for (axis, extent) in extents.iter().enumerate() {
                let name = format!(
                    "{}{axis}",
                    if *kind == IterKind::Spatial { "i" } else { "k" }
                );
                let (var, counter) = (
                    Var::new(format!("v_{name}"), DType::I64),
                    Var::new(name, DType::I64),
                );
                iters.push(BlockIter {
                    var,
                    kind: *kind,
                    domain: Range::up_to(extent.clone()),
                    value: counter.expr(),
                });
                loops.push((counter, extent.clone()));
            }
        }
        let (init, body) = body(&iters.iter().map(|iter| iter.var.expr()).collect::<Vec<_>>());
        // Code that cannot run may still divide by a literal zero, which would not read back.
        let empty = loops.iter().any(|(_, extent)| extent.is_int(0));
        let body = if empty {
            Stmt::new(StmtKind::Evaluate(Expr::i32(0)), self.span)
        } else {
            tidy_indices(&body, &iters)
        };
        let block = Block {
            init: if empty { None } else { init },
            ..Block::new(name, iters, body)
        };
        let block = Stmt::new(StmtKind::Block(block), self.span);
        let nest = loops.into_iter().rev().fold(block, |body, (var, extent)| {
            Stmt::serial(var, extent, body, self.span)
        });
        stages.borrow_mut().nests.push(nest);
    }

    pub(super) fn store(&self, array: &Array, indices: &[Expr], value: Expr) -> Stmt {
        // The formula keeps its own place when it is inlined into another operator's store.
        let value = value.or_at(self.span);
        Stmt::store(&array.buffer, indices.to_vec(), value, self.span)
    }

    /// A serial loop inside a block.
    pub(super) fn repeat(
        &self,
        name: &str,
        extent: &Expr,
        body: impl FnOnce(&Expr) -> Stmt,
    ) -> Stmt {
        let var = Var::new(name, DType::I64);
        let body = body(&var.expr());
        Stmt::serial(var, extent.clone(), body, self.span)
    }

    pub(super) fn when(&self, condition: Expr, body: impl IntoIterator<Item = Stmt>) -> Stmt {
        Stmt::guarded(condition, Stmt::seq(body), self.span)
    }

    /// Traps unless the condition holds. The message goes on from the operator's name.
    pub(super) fn assert(&self, condition: Expr, message: String) -> Stmt {
        Stmt::assert(
            condition,
            format!("`{}` {message}", self.op.name),
            self.span,
        )
    }
}

/// Removes the divisions in indices that the iterators' ranges make needless.
fn tidy_indices(body: &Stmt, iters: &[BlockIter]) -> Stmt {
    let divides = |index: &Expr| {
        index.is_pure()
            && index.any(&mut |part| {
                matches!(
                    part.kind(),
                    ExprKind::Binary(BinaryOp::FloorDiv | BinaryOp::FloorMod, ..)
                )
            })
    };
    if !body.any_expr(&mut |expr| {
        expr.as_load()
            .is_some_and(|(_, indices)| indices.iter().any(divides))
    }) {
        return body.clone();
    }
    let mut analyzer = Analyzer::new();
    for iter in iters {
        analyzer.bind_range(&iter.var, &iter.domain);
    }
    body.rewrite_exprs(|expr| {
        let (buffer, indices) = expr.as_load()?;
        let indices = indices.iter().map(|index| {
            if divides(index) {
                analyzer.simplify(index)
            } else {
                index.clone()
            }
        });
        Some(Expr::load(buffer, indices.collect()))
    })
}

//! A stage: one loop nest of an unscheduled kernel, read as a formula for each element of its result.

use tirlab_ir::tir::{
    BinaryOp, Block, Buffer, Expr, ExprKind, Intrinsic, IterKind, Loop, Mutator, Stmt,
    Substitution, Var,
};
use tirlab_ir::{DType, Name, Set};
use tirlab_source::Span;

use super::estimate::{LONG_AXIS, likely_shape};

/// The most taps along one axis of a small window. Up to here, copies of a tile for the edges cost less than padding.
const SMALL_WINDOW: i64 = 4;
/// Channels that every machine has a vector for, or a whole number of them.
const WHOLE_CHANNELS: i64 = 8;

/// One loop of a stage, known by the block iterator that it is bound to.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub(crate) var: Var,
    pub(crate) extent: Expr,
    /// The extent, or an [estimate](super::estimate) of a symbolic one.
    pub(crate) likely: i64,
    pub(crate) is_reduce: bool,
    /// The iterator's position in its block.
    pub(crate) iter: usize,
}

impl Axis {
    pub(crate) fn is_unit(&self) -> bool {
        self.extent.is_int(1)
    }

    /// Whether the extent is symbolic, and may well be one.
    pub(crate) fn is_batch(&self) -> bool {
        self.likely == 1 && !self.is_unit()
    }
}

/// A load or a store of one element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub(crate) buffer: Buffer,
    pub(crate) indices: Vec<Expr>,
}

impl Access {
    pub(crate) fn uses(&self, axis: &Axis) -> bool {
        self.indices.iter().any(|index| index.uses(&axis.var))
    }

    /// The dimension whose index is the axis itself, if no other index mentions it.
    pub(crate) fn dimension_of(&self, axis: &Axis) -> Option<usize> {
        let mut using = self
            .indices
            .iter()
            .enumerate()
            .filter(|(_, index)| index.uses(&axis.var));
        let (dimension, index) = using.next()?;
        (index.as_var().is_some() && using.next().is_none()).then_some(dimension)
    }

    /// Whether each index is an iterator or a literal.
    pub(crate) fn is_plain(&self) -> bool {
        self.indices
            .iter()
            .all(|index| index.as_var().is_some() || index.as_int().is_some())
    }

    /// The index of the last dimension that is longer than one.
    pub(crate) fn fastest_index(&self) -> Option<&Expr> {
        self.indices
            .iter()
            .zip(&self.buffer.shape)
            .rfind(|(_, extent)| !extent.is_int(1))
            .map(|(index, _)| index)
    }
}

/// A perfect loop nest around a block that stores one element: `output = value`.
///
/// Iterators that take one value are replaced by zero.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub(crate) name: Name,
    /// In the order of the loops.
    pub(crate) axes: Vec<Axis>,
    /// How many iterators the block has. One that takes a single value need not have a loop.
    pub(crate) iterators: usize,
    pub(crate) output: Access,
    pub(crate) value: Expr,
    /// What a reduction starts from.
    pub(crate) init: Option<Expr>,
    pub(crate) span: Span,
    /// Every load in `value` but those of the output, each once.
    pub(crate) reads: Vec<Access>,
}

impl Stage {
    /// `None` unless the nest writes each element of its buffer, and each from its own iterations alone.
    pub(crate) fn of(nest: &Stmt) -> Option<Stage> {
        let (loops, inner) = perfect_nest(nest);
        let block = inner.as_block()?;
        let (buffer, indices, value) = block.body.as_store()?;
        if block.predicate.is_some() || !block.allocs.is_empty() || !block.matches.is_empty() {
            return None;
        }
        let axes = loops.iter().map(|found| axis_of(found, &loops, block));
        let axes: Vec<Axis> = axes.collect::<Option<_>>()?;
        let units = block
            .iters
            .iter()
            .filter(|iter| iter.domain.extent.is_int(1) && iter.domain.min.is_int(0));
        let mut zeros: Substitution = units.map(|iter| (&iter.var, Expr::i64(0))).collect();
        let output = Access {
            buffer: buffer.clone(),
            indices: indices.iter().map(|index| zeros.expr(index)).collect(),
        };
        let value = zeros.expr(value);
        let reduces = axes.iter().any(|axis| axis.is_reduce);
        let mut reads = distinct_loads(&value);
        if reduces {
            reads.retain(|read| *read != output);
        }
        let init = match &block.init {
            None if !reduces => None,
            Some(init) if reduces => match init.as_store()? {
                (target, at, start) if target == buffer && at == indices => Some(zeros.expr(start)),
                _ => return None,
            },
            _ => return None,
        };
        let mut stage = Stage {
            name: block.name.clone(),
            axes,
            iterators: block.iters.len(),
            output,
            value,
            init,
            span: block.body.span(),
            reads,
        };
        stage.estimate_extents();
        let is_sound = stage.covers_output() && stage.reads_of(buffer).next().is_none();
        (is_sound && !stage.value.dtype().is_vector()).then_some(stage)
    }

    /// Gives each spatial axis the estimate for its dimension of the result.
    fn estimate_extents(&mut self) {
        let shape = &self.output.buffer.shape;
        if shape.iter().all(|extent| extent.as_int().is_some()) {
            return;
        }
        let likely = likely_shape(shape);
        for axis in &mut self.axes {
            if let Some(dimension) = self.output.dimension_of(axis) {
                axis.likely = likely[dimension];
            }
        }
    }

    /// Whether the spatial axes and the dimensions of the result match one to one.
    fn covers_output(&self) -> bool {
        let mut seen = Set::default();
        for (index, extent) in self.output.indices.iter().zip(&self.output.buffer.shape) {
            let axis = self
                .spatial_axes()
                .find(|axis| index.as_var() == Some(&axis.var));
            let is_covered = match axis {
                Some(axis) => seen.insert(&axis.var) && same(&axis.extent, extent),
                None => index.is_int(0) && extent.is_int(1),
            };
            if !is_covered {
                return false;
            }
        }
        seen.len() == self.spatial_axes().count()
    }

    /// The spatial axes that take more than one value.
    pub(crate) fn spatial_axes(&self) -> impl DoubleEndedIterator<Item = &Axis> {
        self.axes
            .iter()
            .filter(|axis| !axis.is_reduce && !axis.is_unit())
    }

    /// The reduce axes that take more than one value.
    pub(crate) fn reduce_axes(&self) -> impl DoubleEndedIterator<Item = &Axis> {
        self.axes
            .iter()
            .filter(|axis| axis.is_reduce && !axis.is_unit())
    }

    pub(crate) fn is_reduction(&self) -> bool {
        self.axes.iter().any(|axis| axis.is_reduce)
    }

    pub(crate) fn position(&self, var: &Var) -> Option<usize> {
        self.axes.iter().position(|axis| axis.var == *var)
    }

    pub(crate) fn reads_of<'a>(&'a self, buffer: &'a Buffer) -> impl Iterator<Item = &'a Access> {
        self.reads.iter().filter(move |read| read.buffer == *buffer)
    }

    /// How often the body runs if every symbolic axis is long.
    pub(crate) fn iterations(&self) -> i64 {
        let extents = self.axes.iter().map(|axis| axis.extent.as_int());
        extents.fold(1, |count, extent| {
            count.saturating_mul(extent.unwrap_or(LONG_AXIS))
        })
    }

    /// How often the body runs, by the estimates for symbolic axes.
    pub(crate) fn likely_iterations(&self) -> i64 {
        let extents = self.axes.iter().map(|axis| axis.likely);
        extents.fold(1, i64::saturating_mul)
    }

    /// Whether each element of `read` serves several results.
    pub(crate) fn reuses(&self, read: &Access) -> bool {
        self.spatial_axes().any(|axis| !read.uses(axis))
    }

    /// Whether the store rounds the value, so that a reader of the value itself would get another number.
    ///
    /// Only bfloat16 does so: it computes in float32.
    pub(crate) fn rounds_on_store(&self) -> bool {
        self.output.buffer.dtype == DType::BF16 && !is_copy(&self.value)
    }

    /// Whether each iteration reads an element of its own, and every element is read.
    pub(crate) fn is_one_to_one(&self, read: &Access) -> bool {
        let mut long = self.axes.iter().filter(|axis| !axis.is_unit());
        let dimensions = read
            .buffer
            .shape
            .iter()
            .filter(|extent| !extent.is_int(1))
            .count();
        read.is_plain()
            && long.clone().count() == dimensions
            && long.all(|axis| {
                read.dimension_of(axis)
                    .is_some_and(|at| same(&read.buffer.shape[at], &axis.extent))
            })
    }

    /// Whether the dimensions of `access` come in the order of the loops.
    pub(crate) fn is_in_order(&self, access: &Access) -> bool {
        self.axes
            .iter()
            .filter_map(|axis| access.dimension_of(axis))
            .is_sorted()
    }

    /// The one read of a stage that only reorders elements.
    pub(crate) fn as_transpose(&self) -> Option<&Access> {
        match &self.reads[..] {
            [read] if self.value.as_load().is_some() && self.is_one_to_one(read) => Some(read),
            _ => None,
        }
    }

    /// Whether it sums products of two operands, at least one of which serves several results.
    pub(crate) fn is_contraction(&self) -> bool {
        // An intrinsic of two operands may be a dot product of the integers that they pack.
        let multiplies = |expr: &Expr| {
            expr.as_binary(BinaryOp::Mul).is_some()
                || matches!(expr.as_intrinsic(), Some((_, [_, _])))
        };
        let is_product = |term: &Expr| term.any(&mut |expr| multiplies(expr));
        let mut operands = self
            .reads
            .iter()
            .filter(|read| self.reduce_axes().any(|axis| read.uses(axis)));
        self.value
            .as_binary(BinaryOp::Add)
            .is_some_and(|(a, b)| is_product(a) || is_product(b))
            && operands.clone().count() == 2
            && operands.any(|read| self.reuses(read))
    }

    /// The operand of a matrix product of which each row makes one row of the result.
    pub(crate) fn row_operand(&self) -> Option<&Access> {
        let columns = &self.axes[self.position(self.output.fastest_index()?.as_var()?)?];
        let depth = self.reduce_axes().next_back()?;
        let is_rows = |read: &&Access| {
            read.is_plain()
                && !read.uses(columns)
                && read.fastest_index().and_then(Expr::as_var) == Some(&depth.var)
        };
        if !self.is_contraction() {
            return None;
        }
        self.reads.iter().find(is_rows)
    }

    /// Whether it copies one buffer, in order, and puts a constant around it.
    pub(crate) fn is_padding(&self) -> bool {
        let Some((Intrinsic::IfThenElse, [_, inside, outside])) = self.value.as_intrinsic() else {
            return false;
        };
        let keeps_channels = |read: &Access| read.fastest_index() == self.output.fastest_index();
        let is_constant = outside.as_float().is_some() || outside.as_int().is_some();
        inside.as_load().is_some() && is_constant && self.reads.iter().all(keeps_channels)
    }

    /// Whether it slides a window of a few elements over each channel of `read`, an image of literal size whose
    /// channels are last and fill whole vectors. Tiles then differ only at the image's edges.
    pub(crate) fn is_small_window_over(&self, read: &Access) -> bool {
        let is_small = |axis: &Axis| match axis.extent.as_int() {
            Some(extent) => !axis.is_reduce || extent <= SMALL_WINDOW,
            None => axis.is_batch(),
        };
        let channels = self.output.buffer.shape.last().and_then(Expr::as_int);
        self.is_windowed()
            && channels.is_some_and(|channels| channels % WHOLE_CHANNELS == 0)
            && self.axes.iter().all(is_small)
            && self.spatial_axes().all(|axis| read.uses(axis))
            && read.fastest_index() == self.output.fastest_index()
    }

    /// Whether it reduces over windows that slide with its spatial axes.
    pub(crate) fn is_windowed(&self) -> bool {
        self.reads
            .iter()
            .flat_map(|read| &read.indices)
            .any(|index| {
                self.reduce_axes().any(|axis| index.uses(&axis.var))
                    && self.spatial_axes().any(|axis| index.uses(&axis.var))
            })
    }
}

/// The loops of a perfect nest, outermost first, and the statement inside them.
pub(crate) fn perfect_nest(mut nest: &Stmt) -> (Vec<&Loop>, &Stmt) {
    let mut loops = Vec::new();
    while let Some(found) = nest.as_loop() {
        loops.push(found);
        nest = &found.body;
    }
    (loops, nest)
}

/// The axis of the loop `found` of `nest`, if it takes one iterator of `block` through its whole domain.
fn axis_of(found: &Loop, nest: &[&Loop], block: &Block) -> Option<Axis> {
    let mut iters = block.iters.iter().enumerate();
    let (position, iter) = iters.find(|(_, iter)| iter.value.as_var() == Some(&found.var))?;
    let is_reduce = iter.kind == IterKind::Reduce;
    let is_whole = found.min.is_int(0)
        && iter.domain.min.is_int(0)
        && same(&found.extent, &iter.domain.extent);
    let is_rectangular =
        found.extent.is_pure() && !nest.iter().any(|other| found.extent.uses(&other.var));
    let is_axis = is_whole && is_rectangular && (is_reduce || iter.kind == IterKind::Spatial);
    if !is_axis || block.body.uses(&found.var) {
        return None;
    }
    Some(Axis {
        var: iter.var.clone(),
        extent: iter.domain.extent.clone(),
        likely: iter.domain.extent.as_int().unwrap_or(LONG_AXIS),
        is_reduce,
        iter: position,
    })
}

fn distinct_loads(value: &Expr) -> Vec<Access> {
    let (mut loads, mut seen) = (Vec::new(), Set::default());
    value.walk(&mut |expr| {
        let Some((buffer, indices)) = expr.as_load() else {
            return;
        };
        let load = Access {
            buffer: buffer.clone(),
            indices: indices.iter().map(without_zero_terms).collect(),
        };
        if seen.insert(load.clone()) {
            loads.push(load);
        }
    });
    loads
}

/// Whether the value is always an element of some buffer, or zero.
fn is_copy(value: &Expr) -> bool {
    match (value.kind(), value.as_intrinsic()) {
        (ExprKind::Select(_, a, b), _) | (_, Some((Intrinsic::IfThenElse, [_, a, b]))) => {
            is_copy(a) && is_copy(b)
        }
        _ => value.as_load().is_some() || value.as_float() == Some(0.0),
    }
}

/// Equality of extents, which may be literals of different widths, or one size written in two ways.
fn same(a: &Expr, b: &Expr) -> bool {
    match (a.as_int(), b.as_int()) {
        (Some(a), Some(b)) => a == b,
        (None, None) => a == b || (a.size() + b.size() > 2 && tirlab_arith::equal(a, b)),
        _ => false,
    }
}

fn without_zero_terms(index: &Expr) -> Expr {
    index.rewrite(|expr| match expr.kind() {
        ExprKind::Binary(op, a, b) if a.is_int(0) || b.is_int(0) => {
            Some(Expr::binary(*op, a.clone(), b.clone()))
        }
        _ => None,
    })
}

//! An unscheduled kernel, read as a list of formulas.

use tirlab_ir::tir::{
    BinaryOp, Block, Buffer, Expr, ExprKind, Intrinsic, IterKind, Loop, LoopKind, Mutator,
    PrimFunc, Stmt, StmtKind, Substitution, Var,
};
use tirlab_ir::{Name, Set};

/// One loop of a stage, known by the block iterator that it is bound to.
#[derive(Clone, Debug)]
pub struct Axis {
    pub var: Var,
    pub extent: Expr,
    pub(crate) is_reduce: bool,
    /// The iterator's position in its block.
    pub iter: usize,
}

impl Axis {
    pub(crate) fn is_unit(&self) -> bool {
        self.extent.is_int(1)
    }

    pub(crate) fn likely_extent(&self) -> i64 {
        likely(&self.extent)
    }
}

/// The extent, with a moderate guess for a symbolic one.
fn likely(extent: &Expr) -> i64 {
    extent.as_int().unwrap_or(256)
}

/// The size of a buffer, with the same guess.
pub(crate) fn likely_bytes(buffer: &Buffer) -> i64 {
    buffer
        .shape
        .iter()
        .map(likely)
        .fold(buffer.dtype.bytes() as i64, i64::saturating_mul)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub buffer: Buffer,
    pub(crate) indices: Vec<Expr>,
}

impl Access {
    pub fn uses(&self, axis: &Axis) -> bool {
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
pub struct Stage {
    pub name: Name,
    /// In the order of the loops.
    pub(crate) axes: Vec<Axis>,
    pub(crate) iterators: usize,
    pub output: Access,
    pub value: Expr,
    /// Every load in `value` but those of the output, each once.
    pub reads: Vec<Access>,
}

impl Stage {
    /// `None` unless the nest writes each element of its buffer, and each from its own iterations alone.
    pub fn of(nest: &Stmt) -> Option<Stage> {
        let (mut loops, mut inner) = (Vec::new(), nest);
        while let Some(found) = inner.as_loop() {
            loops.push(found);
            inner = &found.body;
        }
        let block = inner.as_block()?;
        let (buffer, indices, value) = block.body.as_store()?;
        if block.predicate.is_some() || !block.allocs.is_empty() || !block.matches.is_empty() {
            return None;
        }
        let mut axes = Vec::new();
        for found in &loops {
            let (at, iter) = block
                .iters
                .iter()
                .enumerate()
                .find(|(_, iter)| iter.value.as_var() == Some(&found.var))?;
            let is_reduce = iter.kind == IterKind::Reduce;
            let is_whole = found.min.is_int(0)
                && iter.domain.min.is_int(0)
                && same(&found.extent, &iter.domain.extent);
            let is_outer = |other: &&Loop| found.extent.uses(&other.var);
            if !is_whole
                || !(is_reduce || iter.kind == IterKind::Spatial)
                || loops.iter().any(is_outer)
            {
                return None;
            }
            if !found.extent.is_pure() || block.body.uses(&found.var) {
                return None;
            }
            axes.push(Axis {
                var: iter.var.clone(),
                extent: iter.domain.extent.clone(),
                is_reduce,
                iter: at,
            });
        }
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
        let mut reads: Vec<Access> = Vec::new();
        value.walk(&mut |expr| {
            if let Some((buffer, indices)) = expr.as_load() {
                let read = Access {
                    buffer: buffer.clone(),
                    indices: indices.iter().map(without_zero_terms).collect(),
                };
                if !reads.contains(&read) {
                    reads.push(read);
                }
            }
        });
        let reduces = axes.iter().any(|axis| axis.is_reduce);
        reads.retain(|read| !(reduces && *read == output));
        let stage = Stage {
            name: block.name.clone(),
            axes,
            iterators: block.iters.len(),
            output,
            value,
            reads,
        };
        let is_sound = stage.covers_output() && stage.reads_of(buffer).next().is_none();
        let inits_output = match block.init.as_ref().map(Stmt::as_store) {
            Some(Some((target, at, _))) => reduces && target == buffer && at == indices,
            Some(None) => false,
            None => !reduces,
        };
        (is_sound && inits_output && !stage.value.dtype().is_vector()).then_some(stage)
    }

    fn covers_output(&self) -> bool {
        let mut seen = Set::default();
        let covers = self
            .output
            .indices
            .iter()
            .zip(&self.output.buffer.shape)
            .all(|(index, extent)| {
                match index
                    .as_var()
                    .and_then(|var| self.spatial_axes().find(|axis| axis.var == *var))
                {
                    Some(axis) => seen.insert(&axis.var) && same(&axis.extent, extent),
                    None => index.is_int(0) && extent.is_int(1),
                }
            });
        covers && seen.len() == self.spatial_axes().count()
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

    pub fn position(&self, var: &Var) -> Option<usize> {
        self.axes.iter().position(|axis| axis.var == *var)
    }

    pub(crate) fn reads_of<'a>(&'a self, buffer: &'a Buffer) -> impl Iterator<Item = &'a Access> {
        self.reads.iter().filter(move |read| read.buffer == *buffer)
    }

    /// How often the body runs, with guesses for symbolic extents.
    pub(crate) fn iterations(&self) -> i64 {
        self.axes
            .iter()
            .fold(1, |count, axis| count.saturating_mul(axis.likely_extent()))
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
        let is_product =
            |term: &Expr| term.any(&mut |expr| expr.as_binary(BinaryOp::Mul).is_some());
        let is_shared = |read: &Access| self.spatial_axes().any(|axis| !read.uses(axis));
        let mut operands = self
            .reads
            .iter()
            .filter(|read| self.reduce_axes().any(|axis| read.uses(axis)));
        self.value
            .as_binary(BinaryOp::Add)
            .is_some_and(|(a, b)| is_product(a) || is_product(b))
            && operands.clone().count() == 2
            && operands.any(is_shared)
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
        self.reads
            .iter()
            .find(is_rows)
            .filter(|_| self.is_contraction())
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

    /// Whether it slides a window of a few elements over each channel of `read`, with the channels last.
    pub(crate) fn is_small_window_over(&self, read: &Access) -> bool {
        let is_small = |axis: &Axis| {
            axis.extent
                .as_int()
                .is_some_and(|extent| !axis.is_reduce || extent <= 4)
        };
        self.is_windowed()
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

/// Equality of extents, which may be literals of different widths.
fn same(a: &Expr, b: &Expr) -> bool {
    a == b || (a.as_int().is_some() && a.as_int() == b.as_int())
}

fn without_zero_terms(index: &Expr) -> Expr {
    index.rewrite(|expr| match expr.kind() {
        ExprKind::Binary(op, a, b) if a.is_int(0) || b.is_int(0) => {
            Some(Expr::binary(*op, a.clone(), b.clone()))
        }
        _ => None,
    })
}

/// The statements of a root block, sorted by what they do.
#[derive(Default)]
pub struct Outline {
    /// Assertions about sizes.
    pub(crate) checks: Vec<Stmt>,
    /// A reduction that may be empty has its init in a nest of its own. Here the two are one nest.
    pub(crate) nests: Vec<Stmt>,
    /// The extents that must be positive for `nests` to mean what the kernel does.
    pub(crate) nonempty: Vec<Expr>,
}

impl Outline {
    pub fn of(kernel: &PrimFunc) -> Outline {
        let mut outline = Outline::default();
        let statements = kernel
            .body
            .as_block()
            .map_or(&[][..], |root| root.body.as_slice());
        let binds = statements
            .iter()
            .any(|stmt| matches!(stmt.kind(), StmtKind::Bind { .. }));
        for stmt in statements {
            if !binds
                && matches!(stmt.kind(), StmtKind::Assert { condition, .. } if condition.is_pure())
            {
                outline.checks.push(stmt.clone());
            } else if let Some((whole, stage)) =
                outline.nests.last().and_then(|init| with_init(stmt, init))
            {
                let extents = stage.reduce_axes().map(|axis| axis.extent.clone());
                outline
                    .nonempty
                    .extend(extents.filter(|extent| extent.as_int().is_none_or(|count| count < 1)));
                outline.nests.pop();
                outline.nests.push(whole);
            } else {
                outline.nests.push(stmt.clone());
            }
        }
        outline
    }
}

/// The reduction `update` with the constant that `init` fills its buffer with as its own init.
fn with_init(update: &Stmt, init: &Stmt) -> Option<(Stmt, Stage)> {
    let block = innermost(update)
        .as_block()
        .filter(|block| block.init.is_none())?;
    block
        .iters
        .iter()
        .find(|iter| iter.kind == IterKind::Reduce)?;
    let ((buffer, indices, _), start) = (block.body.as_store()?, Stage::of(init)?);
    if start.output.buffer != *buffer || start.value.as_scalar().is_none() {
        return None;
    }
    let init = Stmt::store(buffer, indices.to_vec(), start.value, init.span());
    let whole = update.rewrite(|stmt| {
        let mut block = stmt.as_block()?.clone();
        (block.init, block.reads) = (Some(init.clone()), None);
        Some(stmt.with_kind(StmtKind::Block(block)))
    });
    Stage::of(&whole).map(|stage| (whole, stage))
}

/// The statement inside a perfect nest of loops.
pub(crate) fn innermost(mut nest: &Stmt) -> &Stmt {
    while let Some(found) = nest.as_loop() {
        nest = &found.body;
    }
    nest
}

/// The kernel as stages that each write a dense buffer of their own, if it is nothing else.
pub fn stages(kernel: &PrimFunc) -> Option<Vec<Stage>> {
    let root = kernel.body.as_block()?;
    let is_dense = |buffer: &Buffer| buffer.strides.is_empty() && buffer.elem_offset.is_none();
    if !root.iters.is_empty()
        || !root.matches.is_empty()
        || !kernel.buffers().chain(&root.allocs).all(is_dense)
    {
        return None;
    }
    let stages: Vec<Stage> = Outline::of(kernel)
        .nests
        .iter()
        .map(Stage::of)
        .collect::<Option<_>>()?;
    let mut touched = Set::default();
    for stage in &stages {
        touched.extend(stage.reads.iter().map(|read| &read.buffer.data));
        if !touched.insert(&stage.output.buffer.data) {
            return None;
        }
    }
    Some(stages)
}

/// Whether the kernel's author chose its loops, so that no automatic pass may change them.
pub(crate) fn is_left_as_written(kernel: &PrimFunc) -> bool {
    let has_chosen_loop = &mut |stmt: &Stmt| match stmt.kind() {
        StmtKind::For(found) => found.kind != LoopKind::Serial,
        StmtKind::Block(block) => !is_bound_one_to_one(block),
        _ => false,
    };
    kernel.attrs.flag(PrimFunc::IS_SCHEDULED)
        || !kernel.has_blocks()
        || kernel.body.any(has_chosen_loop)
}

fn is_bound_one_to_one(block: &Block) -> bool {
    let mut seen = Set::default();
    block.iters.iter().all(|iter| match iter.value.as_var() {
        Some(var) => seen.insert(var),
        None => iter.value.is_int(0) && iter.domain.extent.is_int(1),
    })
}

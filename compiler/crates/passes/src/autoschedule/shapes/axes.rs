//! Splits and joins the axes of a kernel's stages, together with the dimensions of its buffers.

use tirlab_arith::{Analyzer, simplify};
use tirlab_ir::tir::{
    Block, Buffer, Expr, IterKind, Mutator, Param, PrimFunc, Range, Stmt, StmtKind, Substitution,
    Var,
};
use tirlab_ir::{DType, Map, Set};

use crate::autoschedule::access::Stride;
use crate::fuse::{Access, Axis, Outline, Stage};
use crate::layout::{block_iter, loops_around};

/// The filters in a group that fill the shortest vector.
const SMALLEST_GROUP: i64 = 4;

/// The kernel with its groups split or its rows joined, if it has either.
pub(super) fn regrouped(kernel: &PrimFunc, stages: &[Stage]) -> Option<PrimFunc> {
    let contraction = stages.iter().find(|stage| stage.is_contraction())?;
    match GroupSplit::of(contraction, stages) {
        Some(split) => rebuilt(kernel, stages, &split),
        None => rebuilt(kernel, stages, &RowJoin::of(contraction, stages)?),
    }
}

/// A change of the buffers' shapes that moves no element, and the matching change of the stages' axes.
trait Regrouping {
    /// The buffer's new shape.
    fn shape(&self, buffer: &Buffer) -> Vec<Expr>;

    /// The new indices of an element.
    fn indices(&self, buffer: &Buffer, indices: &[Expr]) -> Vec<Expr>;

    /// The stage's new spatial axes, one for each dimension of its result, and its old ones in terms of them.
    fn axes(&self, stage: &Stage, new: &[Var]) -> Substitution;
}

/// Makes the group of a convolution an axis of its own, along which it is a batch of plain ones.
struct GroupSplit {
    /// The filters in a group.
    size: i64,
    /// The dimension that is split, for each buffer that has the filters along one.
    dimensions: Map<Buffer, usize>,
}

impl GroupSplit {
    fn of(convolution: &Stage, stages: &[Stage]) -> Option<GroupSplit> {
        let output = &convolution.output;
        let filters = &convolution.axes[convolution.position(output.fastest_index()?.as_var()?)?];
        let size = convolution
            .reads
            .iter()
            .find_map(|read| match Stride::of(read, filters) {
                Stride::Grouped(size) => Some(size),
                _ => None,
            })?;
        let count = filters.extent.as_int()?;
        if size < SMALLEST_GROUP || count % size != 0 || count == size {
            return None;
        }
        let mut dimensions =
            Map::from_iter([(output.buffer.clone(), output.dimension_of(filters)?)]);
        // The split spreads to every dimension that is indexed together with one that is split.
        let mut known = 0;
        while known < dimensions.len() {
            known = dimensions.len();
            for stage in stages {
                spread(stage, count, &mut dimensions);
            }
        }
        Some(GroupSplit { size, dimensions })
    }
}

fn accesses(stage: &Stage) -> impl Iterator<Item = &Access> {
    stage.reads.iter().chain([&stage.output])
}

/// If a spatial axis of the stage runs along a split dimension, splits the others of `extent` that it runs along.
fn spread(stage: &Stage, extent: i64, split: &mut Map<Buffer, usize>) {
    let runs_along = |axis: &&Axis| {
        let is_split = |access: &Access| {
            let dimension = access.dimension_of(axis);
            dimension.is_some() && dimension == split.get(&access.buffer).copied()
        };
        axis.extent.is_int(extent) && accesses(stage).any(is_split)
    };
    let Some(axis) = stage.spatial_axes().find(runs_along) else {
        return;
    };
    for access in accesses(stage) {
        if let Some(dimension) = access.dimension_of(axis)
            && access.buffer.shape[dimension].is_int(extent)
        {
            split.entry(access.buffer.clone()).or_insert(dimension);
        }
    }
}

impl Regrouping for GroupSplit {
    fn shape(&self, buffer: &Buffer) -> Vec<Expr> {
        let mut shape = buffer.shape.clone();
        if let Some(&at) = self.dimensions.get(buffer) {
            let parts = [
                &shape[at] / self.size,
                Expr::int(self.size, shape[at].dtype()),
            ];
            shape.splice(at..=at, parts);
        }
        shape
    }

    fn indices(&self, buffer: &Buffer, indices: &[Expr]) -> Vec<Expr> {
        let mut indices = indices.to_vec();
        if let Some(&at) = self.dimensions.get(buffer) {
            let parts = [&indices[at] / self.size, &indices[at] % self.size];
            indices.splice(at..=at, parts);
        }
        indices
    }

    fn axes(&self, stage: &Stage, new: &[Var]) -> Substitution {
        let mut values: Vec<Expr> = new.iter().map(Var::expr).collect();
        if let Some(&at) = self.dimensions.get(&stage.output.buffer) {
            let filter = &values[at] * self.size + &values[at + 1];
            values.splice(at..=at + 1, [filter]);
        }
        output_axes(stage, values)
    }
}

/// Makes one axis of the leading ones, so that the rows of a product fill its tiles whichever of them is long.
struct RowJoin<'a> {
    /// The extents that are joined, in each buffer that starts with them.
    leading: &'a [Expr],
}

impl<'a> RowJoin<'a> {
    /// The most leading axes that every stage treats alike, if two or more are symbolic.
    fn of(product: &'a Stage, stages: &[Stage]) -> Option<RowJoin<'a>> {
        let shape = &product.output.buffer.shape;
        let joins = (2..shape.len()).rev().map(|count| RowJoin {
            leading: &shape[..count],
        });
        let symbolic = |join: &RowJoin| {
            join.leading
                .iter()
                .filter(|extent| extent.as_int().is_none())
                .count()
        };
        joins
            .take_while(|join| symbolic(join) > 1)
            .find(|join| stages.iter().all(|stage| join.suits(stage)))
    }

    fn joins(&self, buffer: &Buffer) -> bool {
        buffer.shape.starts_with(self.leading)
    }

    /// Whether the stage uses its leading axes only all together, as the first indices of joined buffers.
    fn suits(&self, stage: &Stage) -> bool {
        if !self.joins(&stage.output.buffer) {
            return stage.reads.iter().all(|read| !self.joins(&read.buffer));
        }
        let count = self.leading.len();
        let rows = &stage.output.indices[..count];
        let mut is_alike = true;
        let others = stage.value.rewrite(|expr| {
            let (buffer, indices) = expr.as_load().filter(|(buffer, _)| self.joins(buffer))?;
            is_alike &= indices[..count] == *rows;
            let mut indices = indices.to_vec();
            indices[..count].fill(Expr::i64(0));
            Some(buffer.at(indices))
        });
        let rows: Set<&Var> = rows.iter().filter_map(Expr::as_var).collect();
        let is_free = |expr: &Expr| rows.iter().all(|var| !expr.uses(var));
        is_alike && is_free(&others) && stage.init.iter().all(|init| init.as_scalar().is_some())
    }
}

impl Regrouping for RowJoin<'_> {
    fn shape(&self, buffer: &Buffer) -> Vec<Expr> {
        let mut shape = buffer.shape.clone();
        if self.joins(buffer) {
            let extents = self
                .leading
                .iter()
                .map(|extent| extent.clone().cast(DType::I64));
            shape.splice(..self.leading.len(), [simplify(&Expr::product(extents))]);
        }
        shape
    }

    /// [`axes`](Self::axes) has made the row one of the leading indices, and the others zero.
    fn indices(&self, buffer: &Buffer, indices: &[Expr]) -> Vec<Expr> {
        let mut indices = indices.to_vec();
        if self.joins(buffer) {
            let row = indices[self.carrier()].clone();
            indices.splice(..self.leading.len(), [row]);
        }
        indices
    }

    fn axes(&self, stage: &Stage, new: &[Var]) -> Substitution {
        let mut values: Vec<Expr> = new.iter().map(Var::expr).collect();
        if self.joins(&stage.output.buffer) {
            let mut leading = vec![Expr::i64(0); self.leading.len()];
            leading[self.carrier()] = values[0].clone();
            values.splice(..1, leading);
        }
        output_axes(stage, values)
    }
}

impl RowJoin<'_> {
    /// The leading axis that stands for the joined one. It is symbolic, and so has an iterator.
    fn carrier(&self) -> usize {
        let literal = |extent: &&Expr| extent.as_int().is_some();
        self.leading.iter().take_while(literal).count()
    }
}

/// Gives the axis of each dimension of the stage's result its value.
fn output_axes(stage: &Stage, values: Vec<Expr>) -> Substitution {
    let pairs = stage.output.indices.iter().zip(values);
    pairs
        .filter_map(|(index, value)| Some((index.as_var()?, value)))
        .collect()
}

/// `None` if a reduction may be empty, since the stages then are not all that the kernel does.
fn rebuilt(kernel: &PrimFunc, stages: &[Stage], change: &impl Regrouping) -> Option<PrimFunc> {
    let (outline, mut root) = (Outline::of(kernel), kernel.body.as_block()?.clone());
    if !outline.nonempty.is_empty() {
        return None;
    }
    let reshape = |buffer: &Buffer| {
        let mut decl = buffer.decl();
        decl.shape = change.shape(buffer);
        (buffer.clone(), decl.build())
    };
    let buffers: Map<Buffer, Buffer> = kernel.buffers().chain(&root.allocs).map(reshape).collect();
    let nests = stages.iter().map(|stage| nest(stage, change, &buffers));
    let nests: Vec<Stmt> = nests.collect::<Option<_>>()?;
    root.body = Stmt::seq(outline.checks.into_iter().chain(nests));
    (root.reads, root.writes) = (None, None);
    for buffer in &mut root.allocs {
        *buffer = buffers.get(buffer)?.clone();
    }
    let mut rebuilt = kernel.with_body(kernel.body.with_kind(StmtKind::Block(root)));
    for param in &mut rebuilt.params {
        if let Param::Buffer(buffer) = param {
            *buffer = buffers.get(buffer)?.clone();
        }
    }
    Some(rebuilt)
}

/// The loops of `stage` after the change. `buffers` has the new form of each buffer.
fn nest(stage: &Stage, change: &impl Regrouping, buffers: &Map<Buffer, Buffer>) -> Option<Stmt> {
    let output = buffers.get(&stage.output.buffer)?;
    let var = |(at, _)| Var::new(format!("v_i{at}"), DType::I64);
    let spatial: Vec<Var> = output.shape.iter().enumerate().map(var).collect();
    let extents = output
        .shape
        .iter()
        .map(|extent| extent.clone().cast(DType::I64));
    let mut iters: Vec<_> = spatial
        .iter()
        .zip(extents)
        .map(|(var, extent)| block_iter(var.clone(), IterKind::Spatial, extent))
        .collect();
    let reduce = stage.axes.iter().filter(|axis| axis.is_reduce);
    iters.extend(
        reduce.map(|axis| block_iter(axis.var.clone(), IterKind::Reduce, axis.extent.clone())),
    );
    let mut analyzer = Analyzer::new();
    for iter in &iters {
        analyzer.bind_range(&iter.var, &Range::up_to(iter.domain.extent.clone()));
    }
    let at: Vec<Expr> = spatial.iter().map(Var::expr).collect();
    let mut axes = change.axes(stage, &spatial);
    let mut store = |value: &Expr| {
        let value = axes.expr(value).rewrite(|expr| {
            let (buffer, indices) = expr.as_load()?;
            if *buffer == stage.output.buffer {
                return Some(output.at(at.clone()));
            }
            let indices = change.indices(buffer, indices);
            let indices = indices.iter().map(|index| analyzer.simplify(index));
            Some(
                buffers
                    .get(buffer)?
                    .at(indices.collect::<Vec<_>>())
                    .at(expr.span()),
            )
        });
        Stmt::store(output, at.clone(), value, stage.span)
    };
    let mut block = Block::new(stage.name.clone(), iters, store(&stage.value));
    block.init = stage.init.as_ref().map(store);
    Some(loops_around(block, stage.span))
}

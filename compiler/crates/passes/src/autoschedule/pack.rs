//! `PackWeights`: stores the constant operand of a contraction in the order that its tiles read it.

use std::sync::{Mutex, PoisonError};

use tirlab_ir::graph::{Atom, CallTir, Constant, Function, Value};
use tirlab_ir::tir::{Buffer, Expr, Param, PrimFunc, Stmt, StmtKind};
use tirlab_ir::{Map, Module, Name, Tensor};
use tirlab_source::{Host, Result};

use super::tile::{PanelLayout, picked, tiles};
use crate::fuse::{Access, Stage, is_left_as_written, stages};
use crate::graph::remove_uncalled;
use crate::{Context, Machine};

/// Panels that one task fills together, so that it uses whole cache lines and pages of the source.
const PANELS_PER_TASK: usize = 16;
/// Rows of one panel that are filled before the next is begun. Each is in a page of its own in the source, and the
/// first-level table of pages has 64 entries.
const ROWS_PER_RUN: usize = 32;

/// A weight `W[k, j]` becomes `W[j // w, k, j % w]`, for the tile width `w` that the scheduler will then find.
/// A transpose of the weight that was fused into the kernel is absorbed by the same copy.
pub(super) fn pack_weights(module: &Module, context: &Context) -> Result<Module> {
    let mut packer = Packer {
        result: module.clone(),
        kernels: Map::default(),
        weights: Map::default(),
        context,
    };
    for (name, function) in module.graph_functions() {
        let mut function = Function::clone(function);
        let mut changed = Ok(false);
        function.body.walk_mut(&mut |binding| {
            if let (Value::CallTir(call), Ok(before)) = (&mut binding.value, &changed) {
                let packed = packer.pack_call(call);
                changed = packed
                    .map(|now| now || *before)
                    .map_err(|error| error.or_at(binding.span));
            }
        });
        if changed? {
            packer.result.set(name.clone(), function);
        }
    }
    if packer.kernels.values().any(Option::is_some) {
        remove_uncalled(&mut packer.result, context.entry);
    }
    Ok(packer.result)
}

/// A kernel's name, and how it takes its weight.
type PackedKernel = (Name, Packing);

struct Packer<'a> {
    result: Module,
    /// For a kernel and the arguments of it that are unpacked constants, the kernel that takes one more packed.
    kernels: Map<(Name, Vec<bool>), Option<PackedKernel>>,
    weights: Map<(Constant, Packing), Atom>,
    context: &'a Context<'a>,
}

impl Packer<'_> {
    /// Packs the weight of each contraction in the kernel, of which a chain has several. Says whether there was one.
    fn pack_call(&mut self, call: &mut CallTir) -> Result<bool> {
        let is_constant = |arg: &Atom| arg.as_tensor().is_some();
        let mut unpacked: Vec<bool> = call.args.iter().map(is_constant).collect();
        let mut changed = false;
        while call.inplace.is_empty()
            && unpacked.contains(&true)
            && let Some((kernel, packing)) = self.kernel_for(&call.kernel, &unpacked)
            && let Some(weight) = self.packed(&call.args[packing.param], &packing)?
        {
            call.kernel = kernel;
            call.args[packing.param] = weight;
            unpacked[packing.param] = false;
            changed = true;
        }
        Ok(changed)
    }

    fn kernel_for(&mut self, name: &Name, constants: &[bool]) -> Option<PackedKernel> {
        let entry = self.kernels.entry((name.clone(), constants.to_vec()));
        let make = || {
            let kernel = self.result.get(name)?.as_prim()?;
            let (kernel, packing) = packed_kernel(kernel, constants, self.context.machine)?;
            let hint = format!("{}_packed", name.trim_end_matches("_packed"));
            Some((self.result.add(&hint, kernel), packing))
        };
        entry.or_insert_with(make).clone()
    }

    /// `None` if the argument is not of the shape that the kernel takes, which the call will report.
    fn packed(&mut self, arg: &Atom, packing: &Packing) -> Result<Option<Atom>> {
        let (Atom::Constant(constant), Some(weight)) = (arg, arg.as_tensor()) else {
            return Ok(None);
        };
        if weight.shape() != packing.source {
            return Ok(None);
        }
        let key = (constant.clone(), packing.clone());
        if !self.weights.contains_key(&key) {
            let packed = packing.apply(weight, self.context.host)?;
            self.weights.insert(key.clone(), packed.into());
        }
        Ok(self.weights.get(&key).cloned())
    }
}

/// How a weight is rearranged. Dimensions are those of the weight as it was given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Packing {
    /// The weight's position among the kernel's parameters.
    param: usize,
    source: Vec<usize>,
    layout: PanelLayout,
    width: usize,
}

impl Packing {
    fn panels(&self) -> usize {
        self.source[self.layout.column].div_ceil(self.width)
    }

    fn shape(&self) -> Vec<usize> {
        self.layout.arrange(&self.source, self.panels(), self.width)
    }

    fn stride(&self, dimension: usize) -> usize {
        self.source[dimension + 1..].iter().product()
    }

    /// The offset of each element of the box that `dimensions` span, in elements of the source.
    fn offsets(&self, dimensions: &[usize]) -> Vec<usize> {
        let mut offsets = vec![0];
        for &at in dimensions {
            let stride = self.stride(at);
            let steps =
                |offset: usize| (0..self.source[at]).map(move |step| offset + step * stride);
            offsets = offsets.into_iter().flat_map(steps).collect();
        }
        offsets
    }

    /// One pass over the weight. Lanes past its edge stay zero.
    fn apply(&self, weight: &Tensor, host: &dyn Host) -> Result<Tensor> {
        let source = weight.bytes();
        Tensor::filled(weight.dtype(), self.shape(), |target| {
            match weight.dtype().bytes() {
                1 => self.copy::<1>(source, target, host),
                2 => self.copy::<2>(source, target, host),
                4 => self.copy::<4>(source, target, host),
                _ => self.copy::<8>(source, target, host),
            }
        })
    }

    /// `BYTES` is the size of an element.
    fn copy<const BYTES: usize>(&self, source: &[u8], target: &mut [u8], host: &dyn Host) {
        let source: &[[u8; BYTES]] = source.as_chunks().0;
        let outside = self.offsets(&self.layout.outside);
        let inside = self.offsets(&self.layout.inside);
        let (columns, stride) = (
            self.source[self.layout.column],
            self.stride(self.layout.column),
        );
        let (panels, width) = (self.panels(), self.width);
        let panel_size = inside.len() * width;
        let run = if stride == 1 {
            ROWS_PER_RUN
        } else {
            inside.len()
        };
        let tasks = target
            .as_chunks_mut::<BYTES>()
            .0
            .chunks_mut(PANELS_PER_TASK * panel_size);
        let tasks: Vec<Mutex<&mut [[u8; BYTES]]>> = tasks.map(Mutex::new).collect();
        host.for_each(tasks.len(), &|task| {
            let mut target = tasks[task].lock().unwrap_or_else(PoisonError::into_inner);
            for (first_row, offsets) in (0..).step_by(run).zip(inside.chunks(run)) {
                let numbers = task * PANELS_PER_TASK..;
                for (number, panel) in numbers.zip(target.chunks_exact_mut(panel_size)) {
                    let first_column = number % panels * width;
                    let start = outside[number / panels] + first_column * stride;
                    let count = width.min(columns - first_column);
                    let rows = panel[first_row * width..].chunks_exact_mut(width);
                    for (row, offset) in rows.zip(offsets) {
                        gather(&mut row[..count], &source[start + offset..], stride);
                    }
                }
            }
        });
    }
}

/// Fills `row` with every `stride`th element of `source`.
fn gather<T: Copy>(row: &mut [T], source: &[T], stride: usize) {
    if stride == 1 {
        row.copy_from_slice(&source[..row.len()]);
        return;
    }
    for (lane, element) in row.iter_mut().enumerate() {
        *element = source[lane * stride];
    }
}

/// The constant parameter behind an operand of a contraction.
struct Weight<'a> {
    param: usize,
    buffer: &'a Buffer,
    /// The dimension of the parameter that each of the operand's stands for.
    dimensions: Vec<usize>,
    /// The stage that makes the operand of the parameter, if they are not the same buffer.
    transpose: Option<&'a Stage>,
}

impl<'a> Weight<'a> {
    /// `None` unless `operand` is a constant parameter, or a transpose of one, that nothing else reads.
    fn behind(
        operand: &Buffer,
        kernel: &'a PrimFunc,
        stages: &'a [Stage],
        constants: &[bool],
    ) -> Option<Weight<'a>> {
        let transpose = stages.iter().find(|stage| stage.output.buffer == *operand);
        let (source, dimensions) = match transpose {
            Some(_) if kernel.buffers().any(|param| param == operand) => return None,
            Some(stage) => {
                let read = stage.as_transpose()?;
                (&read.buffer, matching_dimensions(&stage.output, read)?)
            }
            None => (operand, (0..operand.rank()).collect()),
        };
        let mut params = kernel.params.iter();
        let param = params.position(|param| param.as_buffer() == Some(source))?;
        let is_read_once = |buffer: &Buffer| {
            let reads = stages.iter().flat_map(|stage| stage.reads_of(buffer));
            reads.count() == 1
        };
        let is_packable = source.dtype.is_runnable()
            && !source.dtype.is_vector()
            && !source.static_shape()?.contains(&0);
        if !*constants.get(param)?
            || !is_packable
            || !is_read_once(source)
            || !is_read_once(operand)
        {
            return None;
        }
        Some(Weight {
            param,
            buffer: kernel.params[param].as_buffer()?,
            dimensions,
            transpose,
        })
    }
}

/// The kernel as it reads its weight once that is packed, if it has a weight that is worth packing.
fn packed_kernel(
    kernel: &PrimFunc,
    constants: &[bool],
    machine: Machine,
) -> Option<(PrimFunc, Packing)> {
    if is_left_as_written(kernel) {
        return None;
    }
    let stages = stages(kernel)?;
    let weight_behind = |operand: &Buffer| Weight::behind(operand, kernel, &stages, constants);
    let mut contractions = stages.iter().filter(|stage| stage.is_contraction());
    contractions.find_map(|stage| {
        let tiles = tiles(stage, machine, &|operand| weight_behind(operand).is_some());
        let tile = tiles.first().filter(|tile| tile.packs && tile.width > 1)?;
        let read = &stage.reads[tile.panel?];
        let weight = weight_behind(&read.buffer)?;
        let layout = PanelLayout::of(stage, tile, read)?;
        // A padded lane must not hide a read past the edge of the weight.
        let columns = stage.axes[tile.vector_axis].extent.as_int()?;
        if !read.buffer.shape[layout.column].is_int(columns) {
            return None;
        }
        let extents = weight.buffer.static_shape()?.into_iter();
        let packing = Packing {
            param: weight.param,
            source: extents
                .map(|extent| usize::try_from(extent).ok())
                .collect::<Option<_>>()?,
            layout: PanelLayout {
                outside: picked(&weight.dimensions, &layout.outside),
                column: weight.dimensions[layout.column],
                inside: picked(&weight.dimensions, &layout.inside),
            },
            width: usize::try_from(tile.width).ok()?,
        };
        Some((
            reading_packed(kernel, &read.buffer, &weight, &packing)?,
            packing,
        ))
    })
}

/// The kernel with each load of `operand` made from the packed `weight`.
fn reading_packed(
    kernel: &PrimFunc,
    operand: &Buffer,
    weight: &Weight,
    packing: &Packing,
) -> Option<PrimFunc> {
    let index_type = weight.buffer.shape[0].dtype();
    let shape = packing.shape().into_iter();
    let shape = shape
        .map(|extent| Expr::int(extent as i64, index_type))
        .collect();
    let packed = Buffer::new(weight.buffer.name.clone(), weight.buffer.dtype, shape);
    let width = packing.width as i64;
    let body = kernel.body.rewrite_exprs(|expr| {
        let (_, indices) = expr.as_load().filter(|(buffer, _)| *buffer == operand)?;
        let mut by_source = indices.to_vec();
        for (at, index) in weight.dimensions.iter().zip(indices) {
            by_source[*at] = index.clone();
        }
        let column = &by_source[packing.layout.column];
        Some(
            packed.at(packing
                .layout
                .arrange(&by_source, column / width, column % width)),
        )
    });
    let mut root = body.as_block()?.clone();
    let is_absorbed = |nest: &Stmt| {
        let transpose = weight.transpose.map(|stage| &stage.output);
        transpose.is_some() && Stage::of(nest).as_ref().map(|stage| &stage.output) == transpose
    };
    let nests = root
        .body
        .as_slice()
        .iter()
        .filter(|nest| !is_absorbed(nest));
    root.body = Stmt::seq(nests.cloned()).rewrite(|stmt| {
        let mut block = stmt.as_block()?.clone();
        (block.reads, block.writes) = (None, None);
        Some(stmt.with_kind(StmtKind::Block(block)))
    });
    root.allocs.retain(|buffer| buffer != operand);
    let mut rewritten = kernel.with_body(body.with_kind(StmtKind::Block(root)));
    rewritten.params[weight.param] = Param::Buffer(packed);
    rewritten.private = true;
    rewritten.attrs.remove("global_symbol");
    Some(rewritten)
}

/// For each dimension of `output`, that of `read` with the same index. Those of extent one pair up in order.
fn matching_dimensions(output: &Access, read: &Access) -> Option<Vec<usize>> {
    let mut free: Vec<usize> = (0..read.indices.len()).collect();
    let mut take = |index: &Expr| {
        let found = free
            .iter()
            .position(|at| read.indices[*at].as_var() == index.as_var())?;
        Some(free.remove(found))
    };
    let dimensions = output.indices.iter().map(&mut take).collect();
    if free.is_empty() { dimensions } else { None }
}

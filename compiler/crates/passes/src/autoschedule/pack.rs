//! `PackWeights`: stores the constant operand of a contraction in the order that its tiles read it.

use std::sync::Mutex;

use super::tile::{panel_dimensions, tiles};
use crate::fuse::{Access, Stage, is_left_as_written, stages};
use crate::graph::remove_uncalled;
use crate::{Context, Machine};
use tirlab_ir::graph::{Atom, Constant, Function, Value};
use tirlab_ir::tir::{Buffer, Expr, Param, PrimFunc, Stmt, StmtKind};
use tirlab_ir::{Map, Module, Name, Tensor};
use tirlab_source::{Host, Result};

/// A weight `W[k, j]` becomes `W[j // w, k, j % w]`, for the tile width `w` that the scheduler will then find.
/// A transpose of the weight that was fused into the kernel is absorbed by the same copy.
pub(super) fn pack_weights(module: &Module, context: &Context) -> Result<Module> {
    let mut result = module.clone();
    let mut kernels = Map::<(Name, Vec<bool>), Option<(Name, Packing)>>::default();
    let mut weights = Map::<(Constant, Packing), Atom>::default();
    for (name, function) in module.graph_functions() {
        let (mut packed, mut changed, mut outcome) = (Function::clone(function), false, Ok(()));
        packed.body.walk_mut(&mut |binding| {
            let Value::CallTir(call) = &mut binding.value else {
                return;
            };
            // A chain has a weight for each of its contractions.
            let mut unpacked: Vec<bool> = call
                .args
                .iter()
                .map(|arg| arg.as_tensor().is_some())
                .collect();
            while call.inplace.is_empty() && outcome.is_ok() && unpacked.contains(&true) {
                let plan = kernels
                    .entry((call.kernel.clone(), unpacked.clone()))
                    .or_insert_with_key(|(name, constants)| {
                        let (kernel, packing) = packed_kernel(
                            result.get(name)?.as_prim()?,
                            constants,
                            context.machine,
                        )?;
                        Some((
                            result.add(
                                &format!("{}_packed", name.trim_end_matches("_packed")),
                                kernel,
                            ),
                            packing,
                        ))
                    });
                let Some((kernel, packing)) = plan else {
                    return;
                };
                let Atom::Constant(constant) = &call.args[packing.param] else {
                    return;
                };
                let Some(weight) = constant
                    .value()
                    .filter(|weight| weight.shape() == packing.source)
                else {
                    return;
                };
                let key = (constant.clone(), packing.clone());
                if !weights.contains_key(&key) {
                    match packing.apply(weight, context.host) {
                        Ok(tensor) => _ = weights.insert(key.clone(), tensor.into()),
                        Err(error) => return outcome = Err(error.or_at(binding.span)),
                    }
                }
                (call.args[packing.param], unpacked[packing.param]) =
                    (weights[&key].clone(), false);
                (call.kernel, changed) = (kernel.clone(), true);
            }
        });
        outcome?;
        if changed {
            result.set(name.clone(), packed);
        }
    }
    if kernels.values().any(Option::is_some) {
        remove_uncalled(&mut result, context.entry);
    }
    Ok(result)
}

/// How a weight is rearranged. Dimensions are those of the weight as it was given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Packing {
    param: usize,
    source: Vec<usize>,
    outside: Vec<usize>,
    vector: usize,
    inside: Vec<usize>,
    width: usize,
}

impl Packing {
    /// Puts one item for each dimension in the packed order.
    fn arrange<T: Clone>(&self, items: &[T], panel: T, lane: T) -> Vec<T> {
        let pick = |dimensions: &[usize]| {
            dimensions
                .iter()
                .map(|at| items[*at].clone())
                .collect::<Vec<T>>()
        };
        [
            pick(&self.outside),
            vec![panel],
            pick(&self.inside),
            vec![lane],
        ]
        .concat()
    }

    fn shape(&self) -> Vec<usize> {
        self.arrange(
            &self.source,
            self.source[self.vector].div_ceil(self.width),
            self.width,
        )
    }

    /// The offset of each element of the box that `dimensions` span, in elements of the source.
    fn offsets(&self, dimensions: &[usize]) -> Vec<usize> {
        dimensions.iter().fold(vec![0], |offsets, at| {
            let stride = self.stride(*at);
            offsets
                .iter()
                .flat_map(|offset| (0..self.source[*at]).map(move |step| offset + step * stride))
                .collect()
        })
    }

    fn stride(&self, dimension: usize) -> usize {
        self.source[dimension + 1..].iter().product()
    }

    /// One pass over the weight, whose elements have four bytes. Lanes past its edge stay zero.
    fn apply(&self, weight: &Tensor, host: &dyn Host) -> Result<Tensor> {
        /// Panels that one task fills together, so that it uses whole lines and pages of the source.
        const BAND: usize = 16;
        /// Rows of a band that are filled before the next panel is begun.
        const RUN: usize = 32;
        let source: &[[u8; 4]] = weight.bytes().as_chunks().0;
        let (outside, inside) = (self.offsets(&self.outside), self.offsets(&self.inside));
        let (columns, stride, width) = (
            self.source[self.vector],
            self.stride(self.vector),
            self.width,
        );
        let (panels, panel_size) = (columns.div_ceil(width), inside.len() * width);
        let run = if stride == 1 { RUN } else { inside.len() };
        Tensor::filled(weight.dtype(), self.shape(), |bytes| {
            let bands: Vec<Mutex<&mut [[u8; 4]]>> = bytes
                .as_chunks_mut()
                .0
                .chunks_mut(BAND * panel_size)
                .map(Mutex::new)
                .collect();
            host.for_each(bands.len(), &|band| {
                let Ok(mut target) = bands[band].lock() else {
                    return;
                };
                for (start, offsets) in (0..).step_by(run).zip(inside.chunks(run)) {
                    for (panel, target) in (band * BAND..).zip(target.chunks_exact_mut(panel_size))
                    {
                        let first = panel % panels * width;
                        let (base, count) = (
                            outside[panel / panels] + first * stride,
                            width.min(columns - first),
                        );
                        for (row, offset) in
                            target[start * width..].chunks_exact_mut(width).zip(offsets)
                        {
                            let from = &source[base + offset..];
                            if stride == 1 {
                                row[..count].copy_from_slice(&from[..count]);
                            } else {
                                (0..count).for_each(|lane| row[lane] = from[lane * stride]);
                            }
                        }
                    }
                }
            });
        })
    }
}

/// The kernel as it reads its weight once that is packed, if it has a weight that is worth packing.
fn packed_kernel(
    kernel: &PrimFunc,
    constants: &[bool],
    machine: Machine,
) -> Option<(PrimFunc, Packing)> {
    let stages = stages(kernel).filter(|_| !is_left_as_written(kernel))?;
    let readers = |buffer: &Buffer| {
        stages
            .iter()
            .flat_map(|stage| stage.reads_of(buffer))
            .count()
    };
    // The parameter behind a buffer, the dimension of it that each of the buffer's stands for, and the stage between.
    let origin = |buffer: &Buffer| -> Option<(usize, Vec<usize>, Option<&Stage>)> {
        let transpose = stages.iter().find(|stage| stage.output.buffer == *buffer);
        let (weight, dimensions) = match transpose {
            Some(stage) if kernel.buffers().all(|param| param != buffer) => {
                let read = stage.as_transpose()?;
                (&read.buffer, matching_dimensions(&stage.output, read)?)
            }
            Some(_) => return None,
            None => (buffer, (0..buffer.rank()).collect()),
        };
        let param = kernel
            .params
            .iter()
            .position(|param| param.as_buffer() == Some(weight))?;
        let is_packable = weight.dtype.bytes() == 4
            && weight
                .static_shape()
                .is_some_and(|shape| !shape.contains(&0));
        (*constants.get(param)? && is_packable && readers(weight) == 1 && readers(buffer) == 1)
            .then_some((param, dimensions, transpose))
    };
    let (stage, tile) = stages
        .iter()
        .filter(|stage| stage.is_contraction())
        .find_map(|stage| {
            let tile = tiles(stage, machine, &|buffer| origin(buffer).is_some())
                .into_iter()
                .next()?;
            (tile.packs && tile.width > 1 && origin(&stage.reads[tile.panel?].buffer).is_some())
                .then_some((stage, tile))
        })?;
    let read = &stage.reads[tile.panel?];
    let (param, dimensions, transpose) = origin(&read.buffer)?;
    let weight = kernel.params[param].as_buffer()?;
    let (outside, inside) = panel_dimensions(stage, &tile, read);
    let vector = read.dimension_of(&stage.axes[tile.vector_axis])?;
    // A padded lane must not hide a read past the edge of the weight.
    stage.axes[tile.vector_axis]
        .extent
        .as_int()
        .filter(|extent| Some(*extent) == read.buffer.shape[vector].as_int())?;
    let in_source = |list: &[usize]| list.iter().map(|at| dimensions[*at]).collect();
    let packing = Packing {
        param,
        source: weight
            .static_shape()?
            .iter()
            .map(|extent| usize::try_from(*extent).ok())
            .collect::<Option<_>>()?,
        outside: in_source(&outside),
        vector: dimensions[vector],
        inside: in_source(&inside),
        width: usize::try_from(tile.width).ok()?,
    };

    let index_type = weight.shape[0].dtype();
    let shape = packing
        .shape()
        .iter()
        .map(|extent| Expr::int(*extent as i64, index_type))
        .collect();
    let packed = Buffer::new(weight.name.clone(), weight.dtype, shape);
    let body = kernel.body.rewrite_exprs(|expr| {
        let (_, indices) = expr
            .as_load()
            .filter(|(buffer, _)| **buffer == read.buffer)?;
        let mut by_source = indices.to_vec();
        dimensions
            .iter()
            .zip(indices)
            .for_each(|(at, index)| by_source[*at] = index.clone());
        let column = &indices[vector];
        Some(packed.at(packing.arrange(&by_source, column / tile.width, column % tile.width)))
    });
    let mut root = body.as_block()?.clone();
    let is_absorbed = |nest: &&Stmt| {
        Stage::of(nest)
            .zip(transpose)
            .is_some_and(|(a, b)| a.output == b.output)
    };
    root.body = Stmt::seq(
        root.body
            .as_slice()
            .iter()
            .filter(|nest| !is_absorbed(nest))
            .cloned(),
    )
    .rewrite(|stmt| {
        let mut block = stmt.as_block()?.clone();
        (block.reads, block.writes) = (None, None);
        Some(stmt.with_kind(StmtKind::Block(block)))
    });
    root.allocs.retain(|buffer| *buffer != read.buffer);
    let mut rewritten = kernel.with_body(body.with_kind(StmtKind::Block(root)));
    rewritten.params[param] = Param::Buffer(packed);
    rewritten.private = true;
    rewritten.attrs.remove("global_symbol");
    Some((rewritten, packing))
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

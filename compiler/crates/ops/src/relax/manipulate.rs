//! Operators that move elements without looking at them.

use super::prelude::*;
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{Mutator, Range, Substitution};

/// The most pieces that `split` makes.
const PIECES: i64 = 10_000;

pub(super) fn define(t: &mut Table) {
    t.family("Shapes and layouts");
    t.builtin(
        "reshape",
        "x, shape: shape",
        "The same elements in another shape. 0 copies a size, and one -1 is inferred.",
        reshape,
    );
    view(t, "flatten", "x", "The elements as one vector.", |_, x| {
        Ok(vec![x.count()])
    });
    view(
        t,
        "nn.batch_flatten",
        "data",
        "Merges all axes but the first.",
        |c, x| {
            ensure!(
                c,
                x.rank() >= 1,
                "needs a tensor with a batch axis, got {}",
                x.ty()
            );
            Ok(vec![
                x.shape[0].clone(),
                Expr::product(x.shape[1..].iter().cloned()),
            ])
        },
    );
    view(
        t,
        "expand_dims",
        "x; axis",
        "Inserts axes of size 1, at positions of the result.",
        |c, x| {
            let axes = c.ints("axis")?;
            ensure!(
                c,
                axes.len() <= tirlab_source::limits::RANK,
                "got too many axes"
            );
            let mut axes = c.positions(&axes, x.rank() + axes.len())?;
            axes.sort_unstable();
            Ok(axes.into_iter().fold(x.shape.clone(), |shape, axis| {
                inserted(&shape, axis, Expr::i64(1))
            }))
        },
    );
    view(
        t,
        "squeeze",
        "x; axis=None",
        "Drops axes of size 1. A listed axis of another literal size stays.",
        |c, x| {
            let axes = c.axes("axis", x.rank())?;
            let drops = |axis: usize| {
                axes.contains(&axis)
                    && x.shape[axis]
                        .as_int()
                        .map_or(c.is_set("axis"), |size| size == 1)
            };
            Ok((0..x.rank())
                .filter(|axis| !drops(*axis))
                .map(|axis| x.shape[axis].clone())
                .collect())
        },
    );
    t.kernel(
        "permute_dims",
        "x; axes=None",
        "Reorders the axes; by default, reverses them.",
        |c| {
            let x = c.tensor(0)?;
            let axes = if c.is_set("axes") {
                c.axes("axes", x.rank())?
            } else {
                (0..x.rank()).rev().collect()
            };
            ensure!(
                c,
                axes.len() == x.rank(),
                "needs {} axes for {}, got {}",
                x.rank(),
                x.ty(),
                axes.len()
            );
            Ok(c.compute(&picked(&x.shape, &axes), x.dtype, |i| {
                x.at(&placed(i, &axes, i))
            }))
        },
    );
    t.kernel(
        "broadcast_to",
        "x, shape: shape",
        "Repeats axes of size 1, and adds leading ones, to fill `shape`.",
        |c| {
            let (x, shape) = (c.tensor(0)?, c.shape(1)?);
            stretches(c, &x.shape, &shape)?;
            Ok(c.compute(&shape, x.dtype, |i| x.broadcast_at(i)))
        },
    );
    t.kernel(
        "concat",
        "tensors; axis=0",
        "Joins tensors along an axis that they have.",
        concat,
    );
    t.kernel(
        "stack",
        "tensors; axis=0",
        "Joins tensors of one shape along a new axis.",
        |c| {
            let parts = c.tensors(0)?;
            parts.iter().try_for_each(|part| {
                c.equal_shapes(&parts[0].shape, &part.shape, "tensors of one shape")
            })?;
            let axis = if c.is_set("axis") {
                c.axis("axis", parts[0].rank() + 1)?
            } else {
                0
            };
            let shape = inserted(&parts[0].shape, axis, Expr::i64(parts.len() as i64));
            Ok(c.compute(&shape, c.common_dtype(&parts)?, |i| {
                let arms = parts
                    .iter()
                    .zip(1..)
                    .map(|(part, end)| (Expr::i64(end), part.at(&spliced(i, axis, &[]))));
                piecewise(&i[axis], &arms.collect::<Vec<_>>())
            }))
        },
    );
    t.kernel(
        "split",
        "x; indices_or_sections, axis=0",
        "Cuts an axis at the indices, or into pieces of which the last may be shorter.",
        split,
    );
    t.kernel(
        "tile",
        "data; repeats",
        "Repeats the whole tensor along each axis.",
        |c| {
            let (x, repeats) = (c.tensor(0)?, c.ints("repeats")?);
            let repeats = c.per_axis("repeats", repeats.len(), 0)?;
            let rank = x.rank().max(repeats.len());
            let padded =
                |items: Vec<Expr>| [vec![Expr::i64(1); rank - items.len()], items].concat();
            let (sizes, repeats) = (
                padded(x.shape.clone()),
                padded(repeats.into_iter().map(Expr::i64).collect()),
            );
            let shape: Vec<_> = sizes
                .iter()
                .zip(&repeats)
                .map(|(size, times)| size * times)
                .collect();
            Ok(c.compute(&shape, x.dtype, |i| {
                x.broadcast_at(
                    &i.iter()
                        .zip(&sizes)
                        .map(|(i, size)| i % size)
                        .collect::<Vec<_>>(),
                )
            }))
        },
    );
    t.kernel(
        "repeat",
        "data; repeats, axis=None",
        "Repeats each element along an axis, or of the flattened tensor.",
        |c| {
            let (x, times) = (c.tensor(0)?, c.per_axis("repeats", 1, 0)?[0]);
            if !c.is_set("axis") {
                return Ok(c.compute(&[x.count() * times], x.dtype, |i| {
                    x.flat_at(&(&i[0] / times))
                }));
            }
            let axis = c.axis("axis", x.rank())?;
            Ok(c.compute(
                &replaced(&x.shape, axis, &x.shape[axis] * times),
                x.dtype,
                |i| x.at(&replaced(i, axis, &i[axis] / times)),
            ))
        },
    );
    t.kernel("flip", "data; axis", "Reverses an axis.", |c| {
        let x = c.tensor(0)?;
        let axis = c.axis("axis", x.rank())?;
        Ok(c.compute(&x.shape, x.dtype, |i| {
            x.at(&replaced(i, axis, &x.shape[axis] - 1 - &i[axis]))
        }))
    });
    t.kernel(
        "reverse_sequence",
        "data, seq_lengths; seq_axis=1, batch_axis=0",
        "Reverses the first `seq_lengths[b]` elements of each sequence.",
        |c| {
            let (x, lengths) = (c.tensor(0)?, c.integers(1)?);
            let axes = c.positions(&[c.int("seq_axis")?, c.int("batch_axis")?], x.rank())?;
            c.equal_shapes(
                &lengths.shape,
                &picked(&x.shape, &axes[1..]),
                "one length for each sequence",
            )?;
            Ok(c.compute(&x.shape, x.dtype, |i| {
                let (step, length) = (
                    &i[axes[0]],
                    lengths
                        .at(&picked(i, &axes[1..]))
                        .cast(DType::I64)
                        .min(&x.shape[axes[0]]),
                );
                x.at(&replaced(
                    i,
                    axes[0],
                    Expr::select(step.clone().lt(&length), &length - 1 - step, step.clone()),
                ))
            }))
        },
    );
    t.kernel(
        "nn.pixel_shuffle",
        "data; upscale_factor",
        "Moves blocks of channels into the last two axes.",
        |c| {
            let (x, r) = (c.tensor(0)?, c.positive("upscale_factor")?);
            ensure!(
                c,
                x.rank() >= 3,
                "needs a tensor of rank 3 or more, got {}",
                x.ty()
            );
            let (at, size) = (x.rank() - 3, &x.shape[x.rank() - 3..]);
            c.require((&size[0] % (r * r)).equals(0), || {
                format!("needs channels that {} divides, got {}", r * r, size[0])
            })?;
            Ok(c.compute(
                &[
                    &x.shape[..at],
                    &[&size[0] / (r * r), &size[1] * r, &size[2] * r],
                ]
                .concat(),
                x.dtype,
                |i| {
                    let channel = (&i[at] * r + &i[at + 1] % r) * r + &i[at + 2] % r;
                    x.at(&[&i[..at], &[channel, &i[at + 1] / r, &i[at + 2] / r]].concat())
                },
            ))
        },
    );
    t.kernel(
        "layout_transform",
        "x; index_map, pad_value=None",
        "Moves each element to where `index_map` sends its indices.",
        layout_transform,
    );
}

/// `items` with `values[k]` put at `axes[k]`.
pub(super) fn placed(items: &[Expr], axes: &[usize], values: &[Expr]) -> Vec<Expr> {
    let mut items = items.to_vec();
    axes.iter()
        .zip(values)
        .for_each(|(axis, value)| items[*axis] = value.clone());
    items
}

/// Requires that `from` can be broadcast to `to`.
pub(super) fn stretches(c: &Context, from: &[Expr], to: &[Expr]) -> Result<()> {
    let message = || format!("cannot broadcast {} to {}", tuple(from), tuple(to));
    ensure!(c, from.len() <= to.len(), "{}", message());
    let mut pairs = from
        .iter()
        .rev()
        .zip(to.iter().rev())
        .filter(|(from, to)| !from.is_int(1) && from != to);
    pairs.try_for_each(|(from, to)| c.require(from.clone().equals(to), message))
}

fn view(
    t: &mut Table,
    name: &'static str,
    signature: &'static str,
    doc: &'static str,
    shape: fn(&Context, &Array) -> Result<Vec<Expr>>,
) {
    t.expansion(name, signature, doc, move |c, b| {
        b.reshape(&c.arg(0), shape(c, c.tensor(0)?)?)
    });
}

fn reshape(c: &Context) -> Result<Type> {
    let (x, mut shape) = (c.tensor(0)?, c.shape(1)?);
    let given = tuple(&shape);
    let count = |shape: &[Expr]| simplified(Expr::product(shape.iter().cloned()));
    // TVM prints the shape after copying, so a 0 that fits an empty tensor as it stands is a size.
    if !x.count().is_int(0) || shape.iter().any(|extent| extent.is_int(-1)) {
        for (axis, extent) in shape
            .iter_mut()
            .enumerate()
            .filter(|(_, extent)| extent.is_int(0))
        {
            ensure!(
                c,
                axis < x.rank(),
                "cannot copy the size of axis {axis} of {}, as the 0 in {given} asks",
                x.ty()
            );
            *extent = x.shape[axis].clone();
        }
    }
    if let Some(axis) = shape.iter().position(|extent| extent.is_int(-1)) {
        let mut rest = spliced(&shape, axis, &[]);
        ensure!(
            c,
            !rest.iter().any(|extent| extent.is_int(-1)),
            "can infer only one size, got {given}"
        );
        // Cancelling first keeps a symbolic quotient plain.
        let mut sizes = x.shape.clone();
        sizes.retain(|size| {
            rest.iter()
                .position(|other| other == size)
                .map(|at| rest.remove(at))
                .is_none()
        });
        ensure!(
            c,
            !count(&rest).is_int(0),
            "cannot infer the -1 in {given} beside a size of 0"
        );
        shape[axis] = simplified(count(&sizes) / count(&rest));
    }
    let (before, after) = (count(&x.shape), count(&shape));
    let fits = same_extent(&before, &after) != Some(false);
    ensure!(
        c,
        fits,
        "cannot put the {before} elements of {} into the shape {given}, which has {after}",
        x.ty()
    );
    Ok(Type::tensor(shape, x.dtype))
}

/// The value of the first arm whose end is past `index`, chosen by bisection so that it nests little.
fn piecewise(index: &Expr, arms: &[(Expr, Expr)]) -> Expr {
    match arms.split_at(arms.len() / 2) {
        (low @ [.., (end, _)], high) => Expr::if_then_else(
            index.clone().lt(end),
            piecewise(index, low),
            piecewise(index, high),
        ),
        (_, only) => only
            .first()
            .map_or(Expr::i64(0), |(_, value)| value.clone()),
    }
}

/// The sum as a tree, which stays shallow however many terms it has.
fn balanced_sum(terms: &[Expr]) -> Expr {
    match terms.split_at(terms.len() / 2) {
        ([], rest) => rest.first().cloned().unwrap_or(Expr::i64(0)),
        (low, high) => balanced_sum(low) + balanced_sum(high),
    }
}

fn concat(c: &Context) -> Result<Array> {
    let parts = c.tensors(0)?;
    let (first, flat) = (parts[0], !c.is_set("axis"));
    let axis = if flat {
        0
    } else {
        c.axis("axis", first.rank())?
    };
    let mut lengths = Vec::new();
    for part in &parts {
        if !flat {
            ensure!(
                c,
                part.rank() == first.rank(),
                "needs tensors of one rank, got {} and {}",
                first.ty(),
                part.ty()
            );
            for other in (0..first.rank()).filter(|other| *other != axis) {
                c.equal(
                    &first.shape[other],
                    &part.shape[other],
                    format_args!("equal sizes on axis {other}"),
                )?;
            }
        }
        lengths.push(if flat {
            part.count()
        } else {
            part.shape[axis].clone()
        });
    }
    let total = simplified(balanced_sum(&lengths));
    let shape = if flat {
        vec![total]
    } else {
        replaced(&first.shape, axis, total)
    };
    Ok(c.compute(&shape, c.common_dtype(&parts)?, |i| {
        let mut ends = vec![Expr::i64(0)];
        for (index, length) in lengths.iter().enumerate() {
            ends.push(simplified(&ends[index] + length));
        }
        let arms = parts
            .iter()
            .zip(ends.windows(2))
            .filter(|(_, ends)| ends[0] != ends[1])
            .map(|(part, ends)| {
                let index = &i[axis] - &ends[0];
                (
                    ends[1].clone(),
                    if flat {
                        part.flat_at(&index)
                    } else {
                        part.at(&replaced(i, axis, index))
                    },
                )
            });
        piecewise(&i[axis], &arms.collect::<Vec<_>>())
    }))
}

fn split(c: &Context) -> Result<Outputs> {
    let x = c.tensor(0)?;
    let axis = c.axis("axis", x.rank())?;
    let size = &x.shape[axis];
    let cuts: Vec<Expr> = if c.attr("indices_or_sections").as_list().is_some() {
        c.ints("indices_or_sections")?
            .into_iter()
            .map(|cut| Expr::i64(cut.max(0)))
            .collect()
    } else {
        let count = c.positive("indices_or_sections")?;
        ensure!(
            c,
            count <= PIECES,
            "makes at most {PIECES} pieces, got {count}"
        );
        (1..count)
            .map(|piece| size.clone().ceil_div(count) * piece)
            .collect()
    };
    let cuts = cuts
        .into_iter()
        .map(|cut| super::slice::least(cut, size.clone()));
    let bounds: Vec<_> = [Expr::i64(0)]
        .into_iter()
        .chain(cuts)
        .chain([size.clone()])
        .collect();
    let pieces = bounds.windows(2).zip(0..).map(|(ends, number)| {
        let shape = replaced(
            &x.shape,
            axis,
            super::slice::steps(&ends[1] - &ends[0], &Expr::i64(1)),
        );
        c.stage(&format!("T_split_{number}"), &shape, x.dtype, |i| {
            x.at(&replaced(i, axis, &i[axis] + &ends[0]))
        })
    });
    let mut pieces: Vec<_> = pieces.collect();
    Ok(if pieces.len() == 1 {
        pieces.remove(0).into()
    } else {
        pieces.into()
    })
}

fn layout_transform(c: &Context) -> Result<Array> {
    let x = c.tensor(0)?;
    let Attr::IndexMap { params, results } = c.attr("index_map") else {
        return Err(c.error("needs a lambda for `index_map`"));
    };
    ensure!(
        c,
        params.len() == x.rank(),
        "has an index map of {} indices for {}",
        params.len(),
        x.ty()
    );
    let mut analyzer = Analyzer::new();
    let ranges: Vec<_> = params
        .iter()
        .zip(&x.shape)
        .map(|(var, size)| (var.clone(), Range::up_to(size.clone().cast(var.dtype()))))
        .collect();
    x.shape.iter().flat_map(Expr::vars).for_each(|symbol| {
        analyzer.assume_nonnegative(&symbol);
    });
    let extent = |index: &Expr| match index.as_binary(tirlab_ir::tir::BinaryOp::FloorMod) {
        Some((_, period)) if period.as_int().is_some() => Some(period.clone().cast(DType::I64)),
        _ => match params.iter().position(|var| index.as_var() == Some(var)) {
            Some(axis) => Some(x.shape[axis].clone()),
            None => Some(analyzer.cover(index, &ranges)?.end().cast(DType::I64)),
        },
    };
    let shape = results
        .iter()
        .map(extent)
        .collect::<Option<Vec<_>>>()
        .ok_or_else(|| c.unsupported("an index map without bounds"))?;
    let padding = if c.is_set("pad_value") {
        c.float("pad_value")?
    } else {
        0.0
    };
    let result = c.stage("T_padding", &shape, x.dtype, |_| {
        Expr::float(padding, x.dtype)
    });
    c.block("T_layout_transform", &[(IterKind::Opaque, &x.shape)], |i| {
        let mut given: Substitution = params.iter().zip(i.iter().cloned()).collect();
        c.store(
            &result,
            &results
                .iter()
                .map(|index| given.expr(index).cast(DType::I64))
                .collect::<Vec<_>>(),
            x.at(i),
        )
    });
    Ok(result)
}

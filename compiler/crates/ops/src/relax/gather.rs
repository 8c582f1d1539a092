//! Operators that read at indices held in a tensor. A negative index wraps once; any other out of range traps.

use super::elementwise::broadcast;
use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.family("Gathering");
    t.kernel(
        "take",
        "x, indices; axis=None, mode='fast'",
        "Picks slices along an axis. `wrap`, `clip` and `nan` accept any index.",
        take,
    );
    t.kernel(
        "gather_elements",
        "data, indices; axis=0",
        "Picks one element along `axis` for each index.",
        |c| {
            let (x, indices) = (c.tensor(0)?, c.integers(1)?);
            let axis = element_axis(c, x, indices)?;
            let index = checked(c, indices, &[(axis, &x.shape[axis])])?;
            Ok(c.compute(&indices.shape, x.dtype, |i| {
                x.at(&replaced(i, axis, index(i, 0)))
            }))
        },
    );
    t.kernel(
        "gather_nd",
        "data, indices; batch_dims=0",
        "Picks the slices whose coordinates are on the last axis of `indices`.",
        |c| {
            let (x, indices, batch) = (
                c.tensor(0)?,
                c.integers(1)?,
                c.per_axis("batch_dims", 1, 0)?[0] as usize,
            );
            let (grid, depth) = coordinates(c, x, indices, batch)?;
            c.equal_shapes(
                &x.shape[..batch],
                &grid[..batch],
                "the same batch axes in `data` and `indices`",
            )?;
            let index = checked(
                c,
                indices,
                &(batch..batch + depth)
                    .map(|axis| (axis, &x.shape[axis]))
                    .collect::<Vec<_>>(),
            )?;
            Ok(
                c.compute(&[grid, &x.shape[batch + depth..]].concat(), x.dtype, |i| {
                    let (position, slice) = i.split_at(grid.len());
                    x.at(&[&i[..batch], &point(&index, position, depth), slice].concat())
                }),
            )
        },
    );
    t.kernel(
        "index_tensor",
        "data, indices: tuple",
        "`data[indices]`, with one tensor of indices for each leading axis.",
        |c| {
            let x = c.tensor(0)?;
            let (grid, depth, point) = broadcast_coordinates(c, x)?;
            Ok(
                c.compute(&[&grid, &x.shape[depth..]].concat(), x.dtype, |i| {
                    x.at(&[&point(&i[..grid.len()]), &i[grid.len()..]].concat())
                }),
            )
        },
    );
}

/// Checks every index against its axis, before any is used, and gives a reader of wrapped indices.
///
/// With several `axes`, the last axis of `indices` has one index for each. The reader takes a position in
/// `indices` and the number of the axis. Constant indices are checked now, and cost nothing while running.
pub(super) fn checked<'a>(
    c: &Context,
    indices: &'a Array,
    axes: &[(usize, &Expr)],
) -> Result<impl Fn(&[Expr], usize) -> Expr + use<'a>> {
    let message = |(axis, size): &(usize, &Expr)| {
        format!("is out of range for axis {axis}, whose size is {size}")
    };
    let sizes: Vec<Expr> = axes.iter().map(|(_, size)| (*size).clone()).collect();
    let mut wraps = indices.dtype.is_signed();
    match (indices.constant(), Dims::Known(sizes.clone()).literal()) {
        (Some(tensor), Some(literal)) => {
            for (index, (size, axis)) in tensor.scalars().zip(literal.iter().zip(axes).cycle()) {
                let fits = (if wraps { -(*size as i64) } else { 0 }..*size as i64)
                    .contains(&index.to_i64());
                ensure!(
                    c,
                    fits,
                    "got the index {}, which {}",
                    index.display(indices.dtype),
                    message(axis)
                );
            }
            wraps &= tensor.scalars().any(|index| index.to_i64() < 0);
        }
        _ if axes.is_empty() => {}
        _ => {
            let grid = &indices.shape[..indices.rank() - usize::from(axes.len() > 1)];
            c.block("check_indices", &[(IterKind::Opaque, grid)], |i| {
                Stmt::seq(axes.iter().zip(0..).map(|(axis, k)| {
                    let index = if axes.len() > 1 {
                        indices.at(&[i, &[Expr::i64(k)]].concat())
                    } else {
                        indices.at(i)
                    };
                    let (index, least) = (index.cast(DType::I64), axis.1 * -i64::from(wraps));
                    c.assert(
                        least.le(&index).and(index.lt(axis.1)),
                        format!("got an index that {}", message(axis)),
                    )
                }))
            });
        }
    }
    Ok(move |position: &[Expr], k: usize| {
        let index = indices.at(position).cast(DType::I64);
        if wraps {
            Expr::select(index.clone().lt(0), &index + &sizes[k], index)
        } else {
            index
        }
    })
}

/// The `depth` coordinates at one position of the grid.
pub(super) fn point(
    index: &impl Fn(&[Expr], usize) -> Expr,
    position: &[Expr],
    depth: usize,
) -> Vec<Expr> {
    (0..depth)
        .map(|k| index(&[position, &[Expr::i64(k as i64)]].concat(), k))
        .collect()
}

/// The grid of an index tensor that keeps coordinates on its last axis, and how many each position has.
pub(super) fn coordinates<'a>(
    c: &Context,
    x: &Array,
    indices: &'a Array,
    batch: usize,
) -> Result<(&'a [Expr], usize)> {
    let Some((depth, grid)) = indices.shape.split_last() else {
        return Err(c.error(format!(
            "needs indices with an axis of coordinates, got {}",
            indices.ty()
        )));
    };
    ensure!(
        c,
        batch <= grid.len(),
        "got {batch} batch axes, more than the grid {} of its indices has",
        tuple(grid)
    );
    let Some(depth) = depth.as_int() else {
        return Err(c.unsupported(format_args!(
            "a number of coordinates, {depth}, that is not a literal"
        )));
    };
    let room = x.rank() as i64 - batch as i64;
    ensure!(
        c,
        (0..=room).contains(&depth),
        "got {depth} coordinates for each index, but `data` has only {room} axes to index"
    );
    Ok((grid, depth as usize))
}

type Locate<'a> = Box<dyn Fn(&[Expr]) -> Vec<Expr> + 'a>;

/// Checks a tuple of index tensors. Gives their common shape, their number, and the coordinates at a position.
pub(super) fn broadcast_coordinates<'a>(
    c: &'a Context,
    x: &Array,
) -> Result<(Vec<Expr>, usize, Locate<'a>)> {
    let tensors = c.tensors(1)?;
    ensure!(
        c,
        tensors.len() <= x.rank(),
        "got {} index tensors for {}",
        tensors.len(),
        x.ty()
    );
    let (mut grid, mut readers) = (Vec::new(), Vec::new());
    for (axis, indices) in tensors.into_iter().enumerate() {
        ensure!(
            c,
            indices.dtype.is_integer() || indices.dtype.is_void(),
            "needs integer indices, got {}",
            indices.ty()
        );
        grid = broadcast(c, &grid, &indices.shape)?;
        readers.push((indices, checked(c, indices, &[(axis, &x.shape[axis])])?));
    }
    Ok((
        grid,
        readers.len(),
        Box::new(move |i: &[Expr]| {
            readers
                .iter()
                .map(|(indices, index)| {
                    index(&crate::compute::broadcast_indices(&indices.shape, i), 0)
                })
                .collect()
        }),
    ))
}

/// The axis of an operator whose indices have the rank of its data, and fit within it on the other axes.
pub(super) fn element_axis(c: &Context, x: &Array, indices: &Array) -> Result<usize> {
    ensure!(
        c,
        indices.rank() == x.rank(),
        "needs `data` and `indices` of one rank, got {} and {}",
        x.ty(),
        indices.ty()
    );
    let axis = c.axis("axis", x.rank())?;
    for other in (0..x.rank()).filter(|other| *other != axis) {
        let (count, size) = (&indices.shape[other], &x.shape[other]);
        c.require(count.clone().le(size), || {
            format!("got {count} indices on axis {other}, where `data` has {size}")
        })?;
    }
    Ok(axis)
}

fn take(c: &Context) -> Result<Array> {
    let (x, indices) = (c.tensor(0)?, &c.array(1)?);
    ensure!(
        c,
        indices.dtype.is_integer() || indices.dtype.is_void(),
        "needs integer indices, got {}",
        indices.ty()
    );
    let flat = !c.is_set("axis");
    let (axis, source) = if flat {
        (0, vec![x.count()])
    } else {
        (c.axis("axis", x.rank())?, x.shape.clone())
    };
    let (size, mode) = (
        &source[axis],
        c.choice("mode", &["fast", "wrap", "clip", "nan"])?,
    );
    let in_range = if mode == "fast" {
        Some(checked(c, indices, &[(axis, size)])?)
    } else {
        None
    };
    if matches!(mode, "wrap" | "clip") {
        c.require(size.clone().gt(0).or(indices.count().equals(0)), || {
            "cannot pick from an empty axis".into()
        })?;
    }
    Ok(
        c.compute(&spliced(&source, axis, &indices.shape), x.dtype, |i| {
            let (before, (position, after)) = (&i[..axis], i[axis..].split_at(indices.rank()));
            let read = |index: Expr| {
                if flat {
                    x.flat_at(&index)
                } else {
                    x.at(&[before, &[index], after].concat())
                }
            };
            let index = indices.at(position).cast(DType::I64);
            match (in_range, mode) {
                (Some(wrapped), _) => read(wrapped(position, 0)),
                (_, "wrap") => read(index % size),
                (_, "clip") => read(index.min(size - 1).max(0)),
                _ => Expr::if_then_else(
                    index.clone().ge(0).and(index.clone().lt(size)),
                    read(index),
                    Expr::float(f64::NAN, x.dtype),
                ),
            }
        }),
    )
}

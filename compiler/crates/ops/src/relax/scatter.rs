//! Operators that write at indices held in a tensor.
//!
//! Updates apply in row-major order of their indices, so of two at one place the later wins. Only the
//! iterators within a slice are spatial, and so only they may run in parallel.

use super::gather::{broadcast_coordinates, checked, coordinates, element_axis, point};
use super::manipulate::stretches;
use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.family("Scattering");
    t.kernel(
        "scatter_nd",
        "data, indices, updates; reduction='update'",
        "A copy of `data` in which the slices that `indices` name are combined with `updates`.",
        scatter_nd,
    );
    t.kernel(
        "scatter_elements",
        "data, indices, updates; axis=0, reduction='update'",
        "A copy of `data` in which one element along `axis` is combined with each update.",
        scatter_elements,
    );
    t.kernel(
        "index_put",
        "data, indices: tuple, values; accumulate=False",
        "A copy of `data` after `data[indices] = values`, or `+=`.",
        |c| {
            let (x, values) = (c.tensor(0)?, c.tensor(2)?);
            let (grid, depth, point) = broadcast_coordinates(c, x)?;
            stretches(c, &values.shape, &[&grid, &x.shape[depth..]].concat())?;
            c.common_dtype(&[x, values])?;
            let reducer = c.flag("accumulate")?.then_some(Reducer::Sum);
            Ok(scatter(
                c,
                x,
                (&grid, &x.shape[depth..]),
                reducer,
                point,
                |i| values.broadcast_at(i),
            ))
        },
    );
}

fn reducer(c: &Context, modes: &[&str]) -> Result<Option<Reducer>> {
    Ok(match c.choice("reduction", modes)? {
        "add" | "mean" => Some(Reducer::Sum),
        "mul" => Some(Reducer::Product),
        "min" => Some(Reducer::Min),
        "max" => Some(Reducer::Max),
        _ => None,
    })
}

/// Copies `x`, then for each position of `grid` combines the slice at `point(position)` with its updates.
fn scatter(
    c: &Context,
    x: &Array,
    (grid, slice): (&[Expr], &[Expr]),
    reducer: Option<Reducer>,
    point: impl FnOnce(&[Expr]) -> Vec<Expr>,
    update: impl FnOnce(&[Expr]) -> Expr,
) -> Array {
    let result = c.stage("T_copy", &x.shape, x.dtype, |i| x.at(i));
    c.block(
        &format!("T_{}", c.stem()),
        &[(IterKind::Opaque, grid), (IterKind::Spatial, slice)],
        |i| {
            let place = [&point(&i[..grid.len()]), &i[grid.len()..]].concat();
            let value = update(i);
            c.store(
                &result,
                &place,
                reducer.map_or(value.clone(), |reducer| {
                    c.by_nan_rule(reducer, x.dtype)
                        .combine(result.at(&place), value)
                }),
            )
        },
    );
    result
}

fn same_dtype(c: &Context, x: &Array, updates: &Array) -> Result<()> {
    let agree = c.common_dtype(&[x, updates]).is_ok();
    ensure!(
        c,
        agree,
        "needs `updates` of the element type of `data`, {}, got {}",
        x.dtype,
        updates.dtype
    );
    Ok(())
}

fn scatter_nd(c: &Context) -> Result<Array> {
    let (x, indices, updates) = (c.tensor(0)?, c.integers(1)?, c.tensor(2)?);
    let reducer = reducer(c, &["update", "add", "mul", "min", "max"])?;
    same_dtype(c, x, updates)?;
    // The result has the type of the data, whatever shape the indices turn out to have.
    if c.types[1]
        .as_tensor()
        .is_some_and(|tensor| tensor.dims.known().is_none())
    {
        return Ok(x.clone());
    }
    let (grid, depth) = coordinates(c, x, indices, 0)?;
    let slice = &x.shape[depth..];
    ensure!(
        c,
        updates.rank() == grid.len() + slice.len(),
        "needs `updates` of rank {}, for the grid {} of indices and the slice {} of data, got {}",
        grid.len() + slice.len(),
        tuple(grid),
        tuple(slice),
        updates.ty()
    );
    for (axis, (count, size)) in updates.shape.iter().zip(grid).enumerate() {
        c.equal(
            count,
            size,
            format_args!("as many updates as indices on axis {axis}"),
        )?;
    }
    for (axis, (count, size)) in updates.shape[grid.len()..].iter().zip(slice).enumerate() {
        let (own, data) = (axis + grid.len(), axis + depth);
        c.equal(
            count,
            size,
            format_args!("axis {own} of `updates` to be as long as axis {data} of `data`"),
        )?;
    }
    let index = checked(
        c,
        indices,
        &x.shape[..depth].iter().enumerate().collect::<Vec<_>>(),
    )?;
    Ok(scatter(
        c,
        x,
        (grid, slice),
        reducer,
        |position| point(&index, position, depth),
        |i| updates.at(i),
    ))
}

fn scatter_elements(c: &Context) -> Result<Array> {
    let (x, indices, updates) = (c.tensor(0)?, c.integers(1)?, c.tensor(2)?);
    let reducer = reducer(c, &["update", "add", "mul", "min", "max", "mean"])?;
    same_dtype(c, x, updates)?;
    let axis = element_axis(c, x, indices)?;
    c.equal_shapes(
        &indices.shape,
        &updates.shape,
        "`indices` and `updates` of one shape",
    )?;
    let index = checked(c, indices, &[(axis, &x.shape[axis])])?;
    let place = |i: &[Expr]| replaced(i, axis, index(i, 0));
    let combined = scatter(c, x, (&indices.shape, &[]), reducer, place, |i| {
        updates.at(i)
    });
    if c.text("reduction")? != "mean" {
        return Ok(combined);
    }
    let counts = c.stage("T_counts", &x.shape, DType::I64, |_| Expr::i64(1));
    c.block("T_count", &[(IterKind::Opaque, &indices.shape)], |i| {
        c.store(&counts, &place(i), counts.at(&place(i)) + 1)
    });
    Ok(c.stage("T_mean", &x.shape, x.dtype, |i| {
        combined.at(i) / counts.at(i)
    }))
}

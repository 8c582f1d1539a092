//! Slicing, gathering, scattering and searching.

use tirlab_ir::graph::{Type, Value};
use tirlab_ir::tir::Var;

use super::prelude::*;
use crate::onnx::sizes::Sizes;

pub(super) fn define(t: &mut Table) {
    t.one("Slice", slice);
    for (name, relax) in [("Gather", "take"), ("GatherElements", "gather_elements")] {
        t.one(name, move |n| {
            Ok(op!(n, relax, n.input(0)?, indices_along_axis(n)?; axis = n.int("axis", 0)))
        });
    }
    t.one("GatherND", |n| {
        let batch_dims = n.int("batch_dims", 0);
        Ok(op!(n, "gather_nd", n.input(0)?, index_tuples(n, batch_dims)?; batch_dims = batch_dims))
    });
    t.one("ScatterND", |n| {
        scatter(n, "scatter_nd", index_tuples(n, 0)?, Attrs::new())
    });
    for name in ["Scatter", "ScatterElements"] {
        t.one(name, |n| {
            let attrs = Attrs::new().with("axis", n.int("axis", 0));
            scatter(n, "scatter_elements", indices_along_axis(n)?, attrs)
        });
    }
    t.one("TensorScatter", update_cache);
    t.one("OneHot", one_hot);
    t.one("NonZero", |n| nonzero(n, &n.input(0)?));
    t.one("Compress", |n| {
        let (mut x, chosen) = (n.input(0)?, op!(n, "flatten", nonzero(n, &n.input(1)?)?));
        if n.attribute("axis").is_none() {
            x = op!(n, "flatten", x);
        }
        Ok(op!(n, "take", x, chosen; axis = n.int("axis", 0)))
    });
    t.many("Unique", unique);
    t.many("TopK", top_k);
}

fn one_hot(n: &Node) -> Result<Atom> {
    let (indices, depth) = (n.cast(&n.input(0)?, DType::I64)?, n.constant_int(1)?);
    let from_end = n.with_number("add", &indices, depth as f64)?;
    let indices = op!(
        n,
        "where",
        n.with_number("less", &indices, 0.0)?,
        from_end,
        indices
    );
    let [off, on] = [0, 1].map(|index| Atom::Prim(Expr::i64(index)));
    let hot = op!(n, "one_hot", indices, on, off; depth = depth, axis = n.int("axis", -1));
    Ok(op!(n, "take", n.input(2)?, hot; axis = 0))
}

fn unique(n: &Node) -> Result<Vec<Atom>> {
    let axis = n
        .attribute("axis")
        .map_or(Attr::None, |_| n.int("axis", 0).into());
    let attrs = Attrs::new()
        .with("sorted", n.flag("sorted", true))
        .with("axis", axis)
        .with("return_index", true)
        .with("return_inverse", true)
        .with("return_counts", true);
    let all = n.emit("unique", vec![n.input(0)?], attrs)?;
    (0..n.proto.output.len().min(4))
        .map(|index| n.field(&all, index))
        .collect()
}

fn top_k(n: &Node) -> Result<Vec<Atom>> {
    let (x, axis, largest) = (n.input(0)?, n.axis(-1)?, n.flag("largest", true));
    let k = if n.has(1) {
        n.size(1)?
    } else {
        Expr::i64(n.positive("k", 0)?)
    };
    // Relax's `k` is an attribute, in which 0 means all.
    let literal = k.as_int().unwrap_or(0);
    let both =
        op!(n, "topk", x; k = literal, axis = axis as i64, largest = largest, dtype = DType::I64);
    let leading = |index| {
        let sorted = n.field(&both, index)?;
        if literal > 0 {
            return Ok(sorted);
        }
        n.with_size(&n.slice(&sorted, axis, Expr::i64(0), k.clone())?, axis, &k)
    };
    Ok(vec![leading(0)?, leading(1)?])
}

fn nonzero(n: &Node, x: &Atom) -> Result<Atom> {
    let (found, rank) = (op!(n, "nonzero", x), n.type_of(x)?.0.len());
    let shape = vec![
        Expr::i64(rank.max(1) as i64),
        Var::new("count", DType::I64).expr(),
    ];
    let sized = Value::MatchCast(found, Type::tensor(shape, DType::I64));
    n.emitter.builder.borrow_mut().emit(sized)
}

pub(super) fn indices_along_axis(n: &Node) -> Result<Atom> {
    from_the_front(n, vec![n.shape(0)?.remove(n.axis(0)?)])
}

/// Indices whose last axis runs over the data's axes from `first` on.
fn index_tuples(n: &Node, first: i64) -> Result<Atom> {
    let (shape, depth) = (n.shape(0)?, n.shape(1)?.last().and_then(Expr::as_int));
    let extents = || {
        let (first, depth) = (usize::try_from(first).ok()?, usize::try_from(depth?).ok()?);
        shape.get(first..)?.get(..depth)
    };
    match extents() {
        Some(extents) => from_the_front(n, extents.to_vec()),
        // Shapes that do not fit are the operator's to refuse.
        None => n.input(1),
    }
}

/// Input 1 with its negative indices counted from the end, which TVM's operators do not do. An index
/// that is out of range stays as it is, to be reported.
pub(super) fn from_the_front(n: &Node, extents: Vec<Expr>) -> Result<Atom> {
    let (indices, dtype) = (n.input(1)?, n.dtype(1)?);
    let has_no_negatives = n
        .value(1)
        .is_some_and(|given| given.scalars().all(|index| index.to_i64() >= 0));
    if has_no_negatives || extents.is_empty() || ![DType::I32, DType::I64].contains(&dtype) {
        return Ok(indices);
    }
    let mut sizes = Sizes::vector(extents, dtype);
    if sizes.items.len() == 1 {
        sizes.shape.clear();
    }
    let wrapped = op!(n, "add", indices, n.tensor_of(sizes)?);
    let is_negative = n.with_number("less", &indices, 0.0)?;
    let wraps = op!(
        n,
        "logical_and",
        is_negative,
        n.with_number("greater_equal", &wrapped, 0.0)?
    );
    Ok(op!(n, "where", wraps, wrapped, indices))
}

fn scatter(n: &Node, name: &str, indices: Atom, attrs: Attrs) -> Result<Atom> {
    let modes = [
        ("none", "update"),
        ("add", "add"),
        ("mul", "mul"),
        ("min", "min"),
        ("max", "max"),
        ("mean", "mean"),
    ];
    let (data, updates, mode) = (n.input(0)?, n.input(2)?, n.choice("reduction", &modes)?);
    let apply = |data: Atom, updates: Atom, mode: &str| {
        n.emit(
            name,
            vec![data, indices.clone(), updates],
            attrs.clone().with("reduction", mode),
        )
    };
    if ["update", "min", "max"].contains(&mode) {
        return apply(data, updates, mode);
    }
    let (data, updates, dtype) = (n.widen(&data)?, n.widen(&updates)?, n.dtype(0)?);
    if mode != "mean" {
        return n.cast(&apply(data, updates, mode)?, dtype);
    }
    let counts = apply(
        op!(n, "ones_like", data),
        op!(n, "ones_like", updates),
        "add",
    )?;
    let divide = if dtype.is_float() {
        "divide"
    } else {
        "floor_divide"
    };
    n.cast(&op!(n, divide, apply(data, updates, "add")?, counts), dtype)
}

fn update_cache(n: &Node) -> Result<Atom> {
    let (cache, update, shape, axis) = (n.input(0)?, n.input(1)?, n.shape(1)?, n.axis(-2)?);
    if axis == 0 || shape.len() != n.shape(0)?.len() {
        return Err(
            n.error("needs an update of the cache's rank, and an axis other than the batch")
        );
    }
    let mut places = n.along(&n.arange(&shape[axis])?, axis, shape.len())?;
    if let Some(starts) = n.optional(2)? {
        places = op!(n, "add", places, n.along(&starts, 0, shape.len())?);
    }
    if n.choice("mode", &[("linear", false), ("circular", true)])? {
        places = op!(
            n,
            "floor_mod",
            places,
            n.size_tensor(n.shape(0)?.remove(axis))?
        );
    }
    let places = op!(n, "broadcast_to", places, Atom::Shape(shape));
    Ok(op!(n, "scatter_elements", cache, places, update; axis = axis as i64))
}

fn slice(n: &Node) -> Result<Atom> {
    let bounds = |key: &str, index: usize| match n.ints(key) {
        Some(bounds) => Some(bounds.into_iter().map(Expr::i64).collect()),
        None => n.static_sizes(index),
    };
    let (starts, ends) = (bounds("starts", 1), bounds("ends", 2));
    let count = match &starts {
        Some(starts) => starts.len(),
        None => n.length(&n.input(1)?)?,
    };
    let axes = n
        .ints_or_input("axes", 3)?
        .unwrap_or_else(|| (0..count as i64).collect());
    let steps = if n.has(4) {
        n.static_sizes(4)
    } else {
        Some(vec![Expr::i64(1); count])
    };
    let (Some(starts), Some(ends), Some(steps)) = (starts, ends, steps) else {
        return slice_while_running(n, axes);
    };
    let axes = prims(axes.into_iter().map(Expr::i64));
    Ok(op!(
        n,
        "strided_slice",
        n.input(0)?,
        axes,
        prims(starts),
        prims(ends),
        prims(steps)
    ))
}

/// Bounds that are only known while running are spread over all the axes.
fn slice_while_running(n: &Node, axes: Vec<i64>) -> Result<Atom> {
    let (shape, axes) = (n.shape(0)?, n.positions(Some(axes))?);
    let places: Vec<i64> = axes.iter().map(|axis| *axis as i64).collect();
    let spread = |index: usize, default: i64| -> Result<Atom> {
        let whole = Atom::from(Tensor::from_i64(&vec![default; shape.len()]));
        let Some(given) = n.optional(index)? else {
            return Ok(whole);
        };
        let places = Atom::from(Tensor::from_i64(&places));
        Ok(op!(
            n,
            "scatter_elements",
            whole,
            places,
            n.cast(&given, DType::I64)?
        ))
    };
    let sliced = op!(
        n,
        "dynamic_strided_slice",
        n.input(0)?,
        spread(1, 0)?,
        spread(2, i64::MAX)?,
        spread(4, 1)?
    );
    // The other axes keep their sizes, which later operators may need to be literals.
    let size = |(axis, size): (usize, &Expr)| {
        if axes.contains(&axis) {
            Var::new("length", DType::I64).expr()
        } else {
            size.clone()
        }
    };
    let ty = Type::tensor(shape.iter().enumerate().map(size).collect(), n.dtype(0)?);
    n.emitter
        .builder
        .borrow_mut()
        .emit(Value::MatchCast(sliced, ty))
}

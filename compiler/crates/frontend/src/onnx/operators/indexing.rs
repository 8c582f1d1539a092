//! Slicing, padding, gathering, scattering and searching.

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.one("Slice", slice);
    t.one("Pad", pad);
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
            scatter(
                n,
                "scatter_elements",
                indices_along_axis(n)?,
                Attrs::new().with("axis", n.int("axis", 0)),
            )
        });
    }
    t.one("OneHot", |n| {
        let (indices, values) = (n.cast(&n.input(0)?, DType::I64)?, n.input(2)?);
        let depth = n.constant_number(1)?.cast(DType::I64).as_int().unwrap_or(0);
        let from_end = op!(n, "add", indices, n.number(depth as f64, &indices)?);
        let indices = op!(
            n,
            "where",
            op!(n, "less", indices, n.number(0.0, &indices)?),
            from_end,
            indices
        );
        let [off, on] = [0, 1].map(|index| Atom::Prim(Expr::i64(index)));
        let hot = op!(n, "one_hot", indices, on, off; depth = depth, axis = n.int("axis", -1));
        Ok(op!(n, "take", values, hot; axis = 0))
    });
    t.one("NonZero", |n| nonzero(n, &n.input(0)?));
    t.one("Compress", |n| {
        let chosen = op!(n, "flatten", nonzero(n, &n.input(1)?)?);
        let x = if n.attribute("axis").is_some() {
            n.input(0)?
        } else {
            op!(n, "flatten", n.input(0)?)
        };
        Ok(op!(n, "take", x, chosen; axis = n.int("axis", 0)))
    });
    t.many("Unique", |n| {
        let attrs = Attrs::new()
            .with("sorted", n.flag("sorted", true))
            .with("axis", optional_axis(n));
        let attrs = attrs
            .with("return_index", true)
            .with("return_inverse", true)
            .with("return_counts", true);
        let all = n.emit("unique", vec![n.input(0)?], attrs)?;
        (0..n.proto.output.len().min(4))
            .map(|index| n.field(&all, index))
            .collect()
    });
    t.many("TopK", |n| {
        let (x, axis, largest) = (n.input(0)?, n.axis(-1)?, n.flag("largest", true));
        let k = if n.has(1) { Expr::product(n.sizes(1)?) } else { Expr::i64(n.int("k", 0)) };
        let literal = k.as_int().filter(|k| *k > 0);
        let both =
            op!(n, "topk", x; k = literal.unwrap_or(0), axis = axis as i64, largest = largest, dtype = DType::I64);
        let first = |index| {
            n.field(&both, index)
                .and_then(|all| if literal.is_some() { Ok(all) } else { n.slice(&all, axis, Expr::i64(0), k.clone()) })
        };
        Ok(vec![first(0)?, first(1)?])
    });
}

fn optional_axis(n: &Node) -> Attr {
    n.attribute("axis")
        .map_or(Attr::None, |_| n.int("axis", 0).into())
}

fn nonzero(n: &Node, x: &Atom) -> Result<Atom> {
    let (found, rows) = (
        op!(n, "nonzero", x),
        Expr::i64(n.type_of(x)?.0.len().max(1) as i64),
    );
    let count = tirlab_ir::tir::Var::new("count", DType::I64).expr();
    let ty = tirlab_ir::graph::Type::tensor(vec![rows, count], DType::I64);
    n.builder
        .borrow_mut()
        .emit(tirlab_ir::graph::Value::MatchCast(found, ty))
}

fn indices_along_axis(n: &Node) -> Result<Atom> {
    from_the_front(n, vec![n.shape(0)?.remove(n.axis(0)?)])
}

/// Indices whose last axis runs over the data's axes from `first` on.
fn index_tuples(n: &Node, first: i64) -> Result<Atom> {
    let (shape, depth) = (n.shape(0)?, n.shape(1)?.last().and_then(Expr::as_int));
    let axes = || {
        shape
            .get(usize::try_from(first).ok()?..)?
            .get(..usize::try_from(depth?).ok()?)
    };
    // Shapes that do not fit are the operator's to refuse.
    axes().map_or_else(|| n.input(1), |extents| from_the_front(n, extents.to_vec()))
}

/// Input 1 with its negative indices counted from the end, which TVM's operators do not do. An index that is out of
/// range stays as it is, to be reported.
fn from_the_front(n: &Node, extents: Vec<Expr>) -> Result<Atom> {
    let indices = n.input(1)?;
    let dtype = n.type_of(&indices)?.1;
    let has_no_negatives = indices
        .as_tensor()
        .is_some_and(|given| given.to_i64s().iter().all(|index| *index >= 0));
    if has_no_negatives || extents.is_empty() || ![DType::I32, DType::I64].contains(&dtype) {
        return Ok(indices);
    }
    let (zero, is_vector) = (n.number(0.0, &indices)?, extents.len() > 1);
    let wrapped = op!(n, "add", indices, n.tensor_of(extents, is_vector, dtype)?);
    let wraps = op!(
        n,
        "logical_and",
        op!(n, "less", indices, zero),
        op!(n, "greater_equal", wrapped, zero)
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
    if mode != "mean" {
        return apply(data, updates, mode);
    }
    let counts = apply(
        op!(n, "ones_like", data),
        op!(n, "ones_like", updates),
        "add",
    )?;
    let divide = if n.type_of(&data)?.1.is_float() {
        "divide"
    } else {
        "floor_divide"
    };
    Ok(op!(n, divide, apply(data, updates, "add")?, counts))
}

fn slice(n: &Node) -> Result<Atom> {
    let (x, rank) = (n.input(0)?, n.shape(0)?.len());
    let bounds = |key: &str, index: usize| {
        n.static_sizes(index)
            .or_else(|| Some(n.ints(key)?.into_iter().map(Expr::i64).collect()))
    };
    let count =
        bounds("starts", 1).map_or_else(|| n.length(&n.input(1)?), |starts| Ok(starts.len()))?;
    let axes = n
        .ints_or_input("axes", 3)?
        .unwrap_or_else(|| (0..count as i64).collect());
    let steps = if n.has(4) {
        n.static_sizes(4)
    } else {
        Some(vec![Expr::i64(1); count])
    };
    if let (Some(starts), Some(ends), Some(steps)) = (bounds("starts", 1), bounds("ends", 2), steps)
    {
        return Ok(op!(
            n,
            "strided_slice",
            x,
            prims(axes.into_iter().map(Expr::i64)),
            prims(starts),
            prims(ends),
            prims(steps)
        ));
    }
    // Bounds that are only known while running are spread over all the axes.
    let spread = |index: usize, default: i64| -> Result<Atom> {
        let whole = Atom::from(Tensor::from_i64(&vec![default; rank]));
        let Some(given) = n.optional(index)? else {
            return Ok(whole);
        };
        Ok(op!(
            n,
            "scatter_elements",
            whole,
            Atom::from(Tensor::from_i64(&axes)),
            n.cast(&given, DType::I64)?
        ))
    };
    Ok(op!(
        n,
        "dynamic_strided_slice",
        x,
        spread(1, 0)?,
        spread(2, i64::MAX)?,
        spread(4, 1)?
    ))
}

fn pad(n: &Node) -> Result<Atom> {
    let (mut x, shape) = (n.input(0)?, n.shape(0)?);
    let pads = n
        .ints_or_input("pads", 1)?
        .or_else(|| n.ints("paddings"))
        .unwrap_or_default();
    let axes = n
        .ints_or_input("axes", 3)?
        .unwrap_or_else(|| (0..shape.len() as i64).collect());
    if pads.len() != 2 * axes.len() {
        return Err(n.error(format!(
            "needs two pads for each of {} axes, got {}",
            axes.len(),
            pads.len()
        )));
    }
    let mode = n.choice(
        "mode",
        &[
            ("constant", "constant"),
            ("reflect", "reflect"),
            ("edge", "replicate"),
            ("wrap", "circular"),
        ],
    )?;
    let mut widths = vec![0; 2 * shape.len()];
    for ((axis, before), after) in axes.iter().zip(&pads).zip(&pads[axes.len()..]) {
        let axis = n.position(*axis)?;
        (widths[2 * axis], widths[2 * axis + 1]) = (*before, *after);
        // What is cut off is not there to be reflected or wrapped.
        if mode != "constant" && (*before < 0 || *after < 0) {
            x = n.slice(
                &x,
                axis,
                -Expr::i64(*before.min(&0)),
                &shape[axis] + *after.min(&0),
            )?;
            (widths[2 * axis], widths[2 * axis + 1]) = (*before.max(&0), *after.max(&0));
        }
    }
    let value = match n.constant_number(2) {
        _ if !n.has(2) || mode != "constant" => Attr::Float(n.float("value", 0.0)),
        Ok(value) => value
            .as_int()
            .map_or(Attr::Float(value.as_float().unwrap_or(0.0)), Attr::Int),
        Err(_) => {
            let inside = op!(n, "nn.pad", op!(n, "ones_like", x; dtype = DType::BOOL); pad_width = widths.clone());
            return Ok(op!(
                n,
                "where",
                inside,
                op!(n, "nn.pad", x; pad_width = widths),
                n.input(2)?
            ));
        }
    };
    Ok(op!(n, "nn.pad", x; pad_width = widths, pad_mode = mode, pad_value = value))
}

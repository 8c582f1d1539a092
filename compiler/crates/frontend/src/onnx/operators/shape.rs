//! Constants, and operators that rearrange a tensor.

use super::prelude::*;
use crate::onnx::tensor::{dtype, vector};
use tirlab_ir::Scalar;

pub(super) fn define(t: &mut Table) {
    for name in ["Identity", "Optional", "OptionalGetElement"] {
        t.one(name, |n| n.input(0));
    }
    t.one("OptionalHasElement", |n| {
        Ok(Tensor::scalar(DType::BOOL, Scalar::Int(n.has(0).into())).into())
    });
    // These two fold, unless their input is missing.
    t.one("Shape", |n| {
        Ok(op!(n, "shape_to_tensor", op!(n, "shape_of", n.input(0)?)))
    });
    t.one("Size", |n| Ok(op!(n, "size", n.input(0)?)));
    t.one("Constant", constant);
    t.one("ConstantOfShape", |n| {
        let value = n
            .attribute("value")
            .and_then(|value| value.t.as_deref())
            .map(|value| n.weights.read(value)?.reshaped(Vec::new()));
        let value = value
            .transpose()?
            .unwrap_or(Tensor::scalar(DType::F32, Scalar::Int(0)));
        Ok(op!(n, "full", Atom::Shape(n.sizes(0)?), Atom::from(value)))
    });
    t.one("EyeLike", |n| {
        let x = n.input(0)?;
        let dtype = n
            .attribute("dtype")
            .map_or(Ok(n.type_of(&x)?.1), |_| dtype(n.int("dtype", 0)))?;
        Ok(op!(n, "eye_like", x, Atom::Prim(Expr::i64(n.int("k", 0))); dtype = dtype))
    });
    t.one("Range", range);
    t.one("Reshape", reshape);
    t.one("Flatten", |n| {
        let shape = n.shape(0)?;
        let (outer, inner) = shape.split_at(if n.int("axis", 1) == shape.len() as i64 {
            shape.len()
        } else {
            n.axis(1)?
        });
        n.reshape(
            &n.input(0)?,
            vec![Expr::product(outer.to_vec()), Expr::product(inner.to_vec())],
        )
    });
    t.one("Squeeze", |n| {
        let axes = n.ints_or_input("axes", 1)?.filter(|axes| !axes.is_empty());
        if axes.is_none() && n.shape(0)?.iter().any(|size| size.as_int().is_none()) {
            return Err(n.unsupported("no axes and symbolic sizes"));
        }
        for axis in axes.iter().flatten() {
            if let Some(size) = n.shape(0)?[n.position(*axis)?]
                .as_int()
                .filter(|size| *size != 1)
            {
                return Err(n.error(format!("cannot drop axis {axis}, whose size is {size}")));
            }
        }
        Ok(op!(n, "squeeze", n.input(0)?; axis = axes.map_or(Attr::None, Attr::ints)))
    });
    t.one("Unsqueeze", |n| {
        Ok(op!(n, "expand_dims", n.input(0)?; axis = n.ints_or_input("axes", 1)?.map_or(Attr::None, Attr::ints)))
    });
    t.one("Transpose", |n| {
        Ok(op!(n, "permute_dims", n.input(0)?; axes = n.ints("perm").map_or(Attr::None, Attr::ints)))
    });
    t.one("Concat", |n| {
        Ok(op!(n, "concat", Atom::Tuple(n.all_inputs()?); axis = n.int("axis", 1)))
    });
    t.many("Split", split);
    t.one("Expand", |n| {
        let (own, mut shape) = (n.shape(0)?, n.sizes(1)?);
        shape.splice(
            ..0,
            vec![Expr::i64(1); own.len().saturating_sub(shape.len())],
        );
        for (size, own) in shape.iter_mut().rev().zip(own.iter().rev()) {
            // A size that is only known while running may be a 1 that leaves the axis as it is.
            *size = match (size.as_int(), own.as_int()) {
                (Some(1), _) | (None, Some(0 | 2..)) => own.clone(),
                (None, None) if size != own => {
                    Expr::select(size.clone().equals(1), own.clone(), size.clone())
                }
                _ => size.clone(),
            };
        }
        Ok(op!(n, "broadcast_to", n.input(0)?, Atom::Shape(shape)))
    });
    t.one("Tile", |n| {
        let (shape, repeats) = (n.shape(0)?, n.sizes(1)?);
        if let Some(repeats) = repeats.iter().map(Expr::as_int).collect::<Option<Vec<_>>>() {
            return Ok(op!(n, "tile", n.input(0)?; repeats = repeats));
        }
        let paired = |outer: &[Expr]| {
            outer
                .iter()
                .zip(&shape)
                .flat_map(|(a, b)| [a.clone(), b.clone()])
                .collect()
        };
        let spaced = n.reshape(&n.input(0)?, paired(&vec![Expr::i64(1); shape.len()]))?;
        n.reshape(
            &op!(n, "broadcast_to", spaced, Atom::Shape(paired(&repeats))),
            repeats.iter().zip(&shape).map(|(a, b)| a * b).collect(),
        )
    });
    t.one("DepthToSpace", |n| {
        let ([batch, channels, height, width], block, depth_first) = blocks(n)?;
        let channels = channels / (&block * &block);
        let (parts, order) = match depth_first {
            true => (
                [&batch, &block, &block, &channels, &height, &width],
                [0, 3, 4, 1, 5, 2],
            ),
            false => (
                [&batch, &channels, &block, &block, &height, &width],
                [0, 1, 4, 2, 5, 3],
            ),
        };
        rearranged(
            n,
            parts,
            order,
            vec![
                batch.clone(),
                channels.clone(),
                &height * &block,
                &width * &block,
            ],
        )
    });
    t.one("SpaceToDepth", |n| {
        let ([batch, channels, height, width], block, depth_first) = blocks(n)?;
        let (height, width) = (height / &block, width / &block);
        let order = if depth_first {
            [0, 3, 5, 1, 2, 4]
        } else {
            [0, 1, 3, 5, 2, 4]
        };
        let shape = vec![
            batch.clone(),
            &channels * &block * &block,
            height.clone(),
            width.clone(),
        ];
        rearranged(
            n,
            [&batch, &channels, &height, &block, &width, &block],
            order,
            shape,
        )
    });
    t.one("ReverseSequence", |n| {
        let (time, batch) = (n.int("time_axis", 0), n.int("batch_axis", 1));
        Ok(op!(n, "reverse_sequence", n.input(0)?, n.input(1)?; seq_axis = time, batch_axis = batch))
    });
    t.one("Trilu", |n| {
        let k = match (n.static_sizes(1).as_deref(), n.optional(1)?) {
            (Some([k]), _) => Atom::Prim(k.clone()),
            (_, k) => k.map_or(Ok(Atom::Prim(Expr::i64(0))), |k| n.reshape(&k, Vec::new()))?,
        };
        Ok(op!(
            n,
            if n.flag("upper", true) {
                "triu"
            } else {
                "tril"
            },
            n.input(0)?,
            k
        ))
    });
}

fn constant(n: &Node) -> Result<Atom> {
    let value = n
        .proto
        .attribute
        .first()
        .ok_or_else(|| n.error("needs a value"))?;
    let tensor = match (value.name.as_str(), &value.t) {
        ("value", Some(tensor)) => n.weights.read(tensor)?,
        ("value_float", _) => {
            Tensor::scalar(DType::F32, Scalar::Float(n.float("value_float", 0.0)))
        }
        ("value_int", _) => Tensor::scalar(DType::I64, Scalar::Int(n.int("value_int", 0))),
        ("value_floats", _) => vector(
            DType::F32,
            value
                .floats
                .iter()
                .map(|value| Scalar::Float((*value).into())),
        )?,
        ("value_ints", _) => Tensor::from_i64(&value.ints),
        (other, _) => return Err(n.unsupported(format_args!("{other:?}"))),
    };
    Ok(tensor.into())
}

fn range(n: &Node) -> Result<Atom> {
    let (start, step) = (n.input(0)?, n.input(2)?);
    let dtype = n.type_of(&start)?.1;
    let known = |index: usize| {
        n.constant_number(index)
            .ok()
            .or_else(|| n.static_sizes(index)?.pop())
            .map(Atom::Prim)
    };
    if let (Some(start), Some(end), Ok(step)) = (known(0), known(1), n.constant_number(2)) {
        return Ok(op!(n, "arange", start, end, Atom::Prim(step); dtype = dtype));
    }
    let distance = n.cast(&op!(n, "subtract", n.input(1)?, start), DType::F64)?;
    let count = op!(
        n,
        "nn.relu",
        op!(
            n,
            "ceil",
            op!(n, "divide", distance, n.cast(&step, DType::F64)?)
        )
    );
    let steps = op!(n, "arange", Atom::Prim(Expr::product(n.bind_sizes(&count)?)); dtype = dtype);
    Ok(op!(n, "add", op!(n, "multiply", steps, step), start))
}

fn reshape(n: &Node) -> Result<Atom> {
    let (x, own) = (n.input(0)?, n.shape(0)?);
    let stated = n
        .static_sizes(1)
        .or_else(|| Some(n.ints("shape")?.into_iter().map(Expr::i64).collect()));
    if let Some(mut shape) = stated {
        for (size, own) in shape
            .iter_mut()
            .zip(&own)
            .filter(|(size, _)| size.is_int(0) && !n.flag("allowzero", false))
        {
            *size = own.clone();
        }
        // In TVM's `reshape`, a zero always copies the size that it had.
        if shape.iter().any(|size| size.is_int(0)) && own.iter().any(|size| size.is_int(0)) {
            return Ok(
                op!(n, "zeros", Atom::Shape(n.type_of(&n.reshape(&x, shape)?)?.0); dtype = n.type_of(&x)?.1),
            );
        }
        return n.reshape(&x, shape);
    }
    // The shape is only known while running, so its 0 and -1 are worked out then.
    let mut shape = n.input(1)?;
    let (count, constant) = (n.length(&shape)?, |value: f64| {
        n.number(value, &n.input(1)?)
    });
    if !n.flag("allowzero", false) && count > 0 {
        let own = op!(
            n,
            "shape_to_tensor",
            Atom::Shape(
                own.iter()
                    .cloned()
                    .chain(std::iter::repeat(Expr::i64(0)))
                    .take(count)
                    .collect()
            )
        );
        shape = op!(
            n,
            "where",
            op!(n, "equal", shape, constant(0.0)?),
            own,
            shape
        );
    }
    let rest = op!(
        n,
        "maximum",
        op!(n, "abs", op!(n, "prod", shape)),
        constant(1.0)?
    );
    shape = op!(
        n,
        "where",
        op!(n, "equal", shape, constant(-1.0)?),
        op!(n, "divide", op!(n, "size", x), rest),
        shape
    );
    n.reshape(&x, n.bind_sizes(&shape)?)
}

fn split(n: &Node) -> Result<Vec<Atom>> {
    let (x, axis, count) = (n.input(0)?, n.axis(0)?, n.proto.output.len().max(1));
    let size = n.shape(0)?.remove(axis);
    let stated = if n.has(1) {
        Some(n.sizes(1)?)
    } else {
        n.ints("split")
            .map(|sizes| sizes.into_iter().map(Expr::i64).collect())
    };
    if let Some(total) = stated.as_ref().map(|sizes| {
        sizes
            .iter()
            .try_fold(0i64, |total, size| total.checked_add(size.as_int()?))
    }) && let Some((total, size)) = total
        .zip(size.as_int())
        .filter(|(total, size)| total != size)
    {
        return Err(n.error(format!(
            "got pieces that add up to {total} for an axis of {size}"
        )));
    }
    let mut start = Expr::i64(0);
    let pieces = stated
        .unwrap_or_else(|| vec![size.ceil_div(count as i64); count])
        .into_iter()
        .map(|length| {
            let end = tirlab_infer::relation::simplified(&start + length);
            n.slice(&x, axis, std::mem::replace(&mut start, end.clone()), end)
        });
    pieces.collect()
}

fn blocks(n: &Node) -> Result<([Expr; 4], Expr, bool)> {
    let shape = n
        .shape(0)?
        .try_into()
        .map_err(|_| n.error("needs a tensor of rank 4"))?;
    let size = Some(n.int("blocksize", 0))
        .filter(|size| (1..1 << 20).contains(size))
        .ok_or_else(|| n.error("needs a positive `blocksize`"))?;
    Ok((
        shape,
        Expr::i64(size),
        n.choice("mode", &[("DCR", true), ("CRD", false)])?,
    ))
}

fn rearranged(n: &Node, parts: [&Expr; 6], order: [usize; 6], shape: Vec<Expr>) -> Result<Atom> {
    n.reshape(
        &op!(n, "permute_dims", n.reshape(&n.input(0)?, parts.map(Expr::clone).to_vec())?; axes = axes(order)),
        shape,
    )
}

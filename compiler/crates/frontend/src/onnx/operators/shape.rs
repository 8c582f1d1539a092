//! Constants, and operators that rearrange a tensor.

use std::mem::replace;

use super::prelude::*;
use crate::onnx::sizes::Sizes;
use crate::onnx::tensor::vector;

pub(super) fn define(t: &mut Table) {
    for name in ["Identity", "Optional", "OptionalGetElement"] {
        t.one(name, |n| n.input(0));
    }
    t.one("OptionalHasElement", |n| {
        Ok(Tensor::scalar(DType::BOOL, Scalar::Int(n.has(0).into())).into())
    });
    // These two come here only if their sizes are too intricate to fold.
    t.one("Shape", |n| {
        let whole = n.tensor_of(Sizes::vector(n.shape(0)?, DType::I64))?;
        n.slice(
            &whole,
            0,
            Expr::i64(n.int("start", 0)),
            Expr::i64(n.int("end", i64::MAX)),
        )
    });
    t.one("Size", |n| Ok(op!(n, "size", n.input(0)?)));
    t.one("Constant", constant);
    t.one("ConstantOfShape", |n| {
        let value = match n.attribute("value").and_then(|value| value.t.as_deref()) {
            Some(value) => n.emitter.weights.read(value)?.reshaped(Vec::new())?,
            None => Tensor::scalar(DType::F32, Scalar::Int(0)),
        };
        Ok(op!(n, "full", Atom::Shape(n.sizes(0)?), Atom::from(value)))
    });
    t.one("EyeLike", |n| {
        let (diagonal, dtype) = (
            Atom::Prim(Expr::i64(n.int("k", 0))),
            n.dtype_or("dtype", n.dtype(0)?)?,
        );
        Ok(op!(n, "eye_like", n.input(0)?, diagonal; dtype = dtype))
    });
    t.composite("Range", range);
    t.one("Reshape", reshape);
    t.one("Flatten", flatten);
    t.one("Squeeze", squeeze);
    t.one("Unsqueeze", |n| {
        let axes = n.ints_or_input("axes", 1)?.map_or(Attr::None, Attr::ints);
        Ok(op!(n, "expand_dims", n.input(0)?; axis = axes))
    });
    t.one("Transpose", |n| {
        Ok(op!(n, "permute_dims", n.input(0)?; axes = n.ints("perm").map_or(Attr::None, Attr::ints)))
    });
    t.one("Concat", |n| {
        Ok(op!(n, "concat", Atom::Tuple(n.all_inputs()?); axis = n.int("axis", 1)))
    });
    t.many("Split", split);
    t.one("Expand", expand);
    t.one("Tile", tile);
    t.one("DepthToSpace", depth_to_space);
    t.one("SpaceToDepth", space_to_depth);
    t.one("ReverseSequence", |n| {
        let (time, batch) = (n.int("time_axis", 0), n.int("batch_axis", 1));
        Ok(op!(n, "reverse_sequence", n.input(0)?, n.input(1)?; seq_axis = time, batch_axis = batch))
    });
    t.one("Trilu", triangle);
}

fn constant(n: &Node) -> Result<Atom> {
    let mut values = n
        .attributes
        .iter()
        .filter(|(key, _)| !key.starts_with("__"));
    let (Some((key, value)), None) = (values.next(), values.next()) else {
        return Err(n.error("needs exactly one value"));
    };
    let tensor = match (*key, &value.t) {
        ("value", Some(tensor)) => n.emitter.weights.read(tensor)?,
        ("value_float", _) => Tensor::scalar(DType::F32, Scalar::Float(n.float(key, 0.0))),
        ("value_int", _) => Tensor::scalar(DType::I64, Scalar::Int(n.int(key, 0))),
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
    let dtype = n.dtype(0)?;
    let known = |index: usize| match n.value(index) {
        Some(_) => n.constant_number(index).ok(),
        None => n.static_sizes(index)?.pop(),
    };
    if let (Some(start), Some(end), Some(_)) = (known(0), known(1), n.value(2)) {
        let [start, end, step] = [start, end, n.constant_number(2)?].map(Atom::Prim);
        return Ok(op!(n, "arange", start, end, step; dtype = dtype));
    }
    let (start, step) = (n.input(0)?, n.input(2)?);
    let distance = n.cast(&op!(n, "subtract", n.input(1)?, start), DType::F64)?;
    let count = op!(
        n,
        "ceil",
        op!(n, "divide", distance, n.cast(&step, DType::F64)?)
    );
    let count = Expr::product(n.bind_sizes(&op!(n, "nn.relu", count))?);
    let steps = op!(n, "arange", Atom::Prim(count); dtype = dtype);
    Ok(op!(n, "add", op!(n, "multiply", steps, step), start))
}

fn reshape(n: &Node) -> Result<Atom> {
    let (x, own) = (n.input(0)?, n.shape(0)?);
    let stated = n
        .ints("shape")
        .map(|sizes| sizes.into_iter().map(Expr::i64).collect());
    let Some(mut shape) = stated.or_else(|| n.static_sizes(1)) else {
        return n.reshape(&x, shape_while_running(n, &x)?);
    };
    for (size, own) in shape.iter_mut().zip(&own) {
        if size.is_int(0) && !n.flag("allowzero", false) {
            *size = own.clone();
        }
    }
    let is_empty = |shape: &[Expr]| shape.iter().any(|size| size.is_int(0));
    // In TVM's `reshape`, a zero always copies the size that it had.
    if is_empty(&shape) && is_empty(&own) {
        return n.zeros(n.type_of(&n.reshape(&x, shape)?)?.0, n.dtype(0)?);
    }
    n.reshape(&x, shape)
}

/// Works out the 0 and the -1 of a shape that is only known while running.
fn shape_while_running(n: &Node, x: &Atom) -> Result<Vec<Expr>> {
    let (mut shape, mut own) = (n.input(1)?, n.shape(0)?);
    own.resize(n.length(&shape)?, Expr::i64(0));
    if !n.flag("allowzero", false) && !own.is_empty() {
        let own = op!(n, "shape_to_tensor", Atom::Shape(own));
        shape = op!(n, "where", n.with_number("equal", &shape, 0.0)?, own, shape);
    }
    let others = n.with_number("maximum", &op!(n, "abs", op!(n, "prod", shape)), 1.0)?;
    let inferred = op!(n, "divide", op!(n, "size", x), others);
    n.bind_sizes(&op!(
        n,
        "where",
        n.with_number("equal", &shape, -1.0)?,
        inferred,
        shape
    ))
}

fn flatten(n: &Node) -> Result<Atom> {
    let shape = n.shape(0)?;
    let axis = if n.int("axis", 1) == shape.len() as i64 {
        shape.len()
    } else {
        n.axis(1)?
    };
    let (outer, inner) = shape.split_at(axis);
    n.reshape(
        &n.input(0)?,
        vec![Expr::product(outer.to_vec()), Expr::product(inner.to_vec())],
    )
}

fn squeeze(n: &Node) -> Result<Atom> {
    let (mut x, shape) = (n.input(0)?, n.shape(0)?);
    let Some(axes) = n.ints_or_input("axes", 1)?.filter(|axes| !axes.is_empty()) else {
        if shape.iter().any(|size| size.as_int().is_none()) {
            return Err(n.unsupported("no axes and symbolic sizes"));
        }
        return Ok(op!(n, "squeeze", x));
    };
    for axis in &axes {
        let position = n.position(*axis)?;
        if let Some(size @ (0 | 2..)) = shape[position].as_int() {
            return Err(n.error(format!("cannot drop axis {axis}, whose size is {size}")));
        }
        x = n.with_size(&x, position, &Expr::i64(1))?;
    }
    Ok(op!(n, "squeeze", x; axis = axes))
}

fn split(n: &Node) -> Result<Vec<Atom>> {
    let (axis, count) = (n.axis(0)?, n.proto.output.len().max(1) as i64);
    let size = n.shape(0)?.remove(axis);
    let mut lengths = match n.ints("split") {
        Some(lengths) => lengths.into_iter().map(Expr::i64).collect(),
        None if n.has(1) => n.sizes(1)?,
        None => Vec::new(),
    };
    if lengths.is_empty() {
        lengths = vec![simplified(size.clone().ceil_div(count)); count as usize];
        // From operator set 18, the last piece may be shorter.
        if n.opset >= 18 {
            lengths[count as usize - 1] = simplified(&size - &lengths[0] * (count - 1));
        }
    }
    if lengths.len() as i64 != count || n.int("num_outputs", count) != count {
        return Err(n.error(format!("needs as many pieces as its {count} outputs")));
    }
    cut_into(n, axis, lengths)
}

/// Input 0 in pieces of these `lengths` along `axis`, which they must fill.
pub(super) fn cut_into(n: &Node, axis: usize, lengths: Vec<Expr>) -> Result<Vec<Atom>> {
    let (size, count) = (n.shape(0)?.remove(axis), lengths.len() as i64);
    // Such a length could make their sum wrap around.
    let is_wild = |length: &Expr| {
        length
            .as_int()
            .is_some_and(|length| !(0..i64::MAX / count).contains(&length))
    };
    if let Some(length) = lengths.iter().find(|length| is_wild(length)) {
        return Err(n.error(format!(
            "cannot cut a piece of {length} from an axis of {size}"
        )));
    }
    let total = lengths
        .iter()
        .fold(Expr::i64(0), |total, length| simplified(total + length));
    if total
        .as_int()
        .zip(size.as_int())
        .is_some_and(|(total, size)| total != size)
    {
        return Err(n.error(format!(
            "got pieces that add up to {total} for an axis of {size}"
        )));
    }
    let (x, mut start) = (n.with_size(&n.input(0)?, axis, &total)?, Expr::i64(0));
    let piece = |length: Expr| {
        let end = simplified(&start + length);
        n.slice(&x, axis, replace(&mut start, end.clone()), end)
    };
    lengths.into_iter().map(piece).collect()
}

fn expand(n: &Node) -> Result<Atom> {
    let (own, mut shape) = (n.shape(0)?, n.sizes(1)?);
    shape.splice(
        ..0,
        vec![Expr::i64(1); own.len().saturating_sub(shape.len())],
    );
    let mut operator = "broadcast_to";
    for (size, own) in shape.iter_mut().rev().zip(own.iter().rev()) {
        // A size that is only known while running may be a 1 that leaves the axis as it is.
        let target = match (size.as_int(), own.as_int()) {
            (Some(1), _) | (None, Some(0 | 2..)) => own.clone(),
            (None, None) if size != own => {
                Expr::select(size.clone().equals(1), own.clone(), size.clone())
            }
            _ => size.clone(),
        };
        if target != *own && n.stretches(own, size) {
            operator = "_stretch";
        }
        *size = target;
    }
    Ok(op!(n, operator, n.input(0)?, Atom::Shape(shape)))
}

fn tile(n: &Node) -> Result<Atom> {
    if n.opset < 6 {
        return Err(n.unsupported("an operator set before 6"));
    }
    let (x, shape, repeats) = (n.input(0)?, n.shape(0)?, n.sizes(1)?);
    if repeats.len() != shape.len() {
        return Err(n.error(format!(
            "needs {} repeats, got {}",
            shape.len(),
            repeats.len()
        )));
    }
    if let Some(repeats) = repeats.iter().map(Expr::as_int).collect::<Option<Vec<_>>>() {
        return Ok(op!(n, "tile", x; repeats = repeats));
    }
    let paired = |outer: &[Expr]| {
        outer
            .iter()
            .zip(&shape)
            .flat_map(|(a, b)| [a.clone(), b.clone()])
            .collect()
    };
    let spaced = n.reshape(&x, paired(&vec![Expr::i64(1); shape.len()]))?;
    let repeated = op!(n, "broadcast_to", spaced, Atom::Shape(paired(&repeats)));
    n.reshape(
        &repeated,
        repeats.iter().zip(&shape).map(|(a, b)| a * b).collect(),
    )
}

/// The side of a block, and whether a block's cells lie outside the channels in the depth.
fn blocks(n: &Node) -> Result<(Expr, bool)> {
    let side = Expr::i64(n.positive("blocksize", 0)?);
    Ok((side, n.choice("mode", &[("DCR", true), ("CRD", false)])?))
}

fn depth_to_space(n: &Node) -> Result<Atom> {
    let ([batch, depth, height, width], (side, cells_first)) = (n.dims(&n.input(0)?)?, blocks(n)?);
    let channels = depth / (&side * &side);
    let shape = vec![
        batch.clone(),
        channels.clone(),
        &height * &side,
        &width * &side,
    ];
    if cells_first {
        return rearranged(
            n,
            [&batch, &side, &side, &channels, &height, &width],
            [0, 3, 4, 1, 5, 2],
            shape,
        );
    }
    rearranged(
        n,
        [&batch, &channels, &side, &side, &height, &width],
        [0, 1, 4, 2, 5, 3],
        shape,
    )
}

fn space_to_depth(n: &Node) -> Result<Atom> {
    let ([batch, channels, height, width], (side, cells_first)) =
        (n.dims(&n.input(0)?)?, blocks(n)?);
    let (height, width) = (height / &side, width / &side);
    let order = if cells_first {
        [0, 3, 5, 1, 2, 4]
    } else {
        [0, 1, 3, 5, 2, 4]
    };
    let shape = vec![
        batch.clone(),
        &channels * &side * &side,
        height.clone(),
        width.clone(),
    ];
    rearranged(
        n,
        [&batch, &channels, &height, &side, &width, &side],
        order,
        shape,
    )
}

fn rearranged(n: &Node, parts: [&Expr; 6], order: [usize; 6], shape: Vec<Expr>) -> Result<Atom> {
    let split = n.reshape(&n.input(0)?, parts.map(Expr::clone).to_vec())?;
    n.reshape(&n.permute(&split, order)?, shape)
}

fn triangle(n: &Node) -> Result<Atom> {
    let diagonal = match n.static_sizes(1).as_deref() {
        Some([diagonal]) => Atom::Prim(diagonal.clone()),
        _ if n.has(1) => n.reshape(&n.input(1)?, Vec::new())?,
        _ => Atom::Prim(Expr::i64(0)),
    };
    let name = if n.flag("upper", true) {
        "triu"
    } else {
        "tril"
    };
    Ok(op!(n, name, n.input(0)?, diagonal))
}

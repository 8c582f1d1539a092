//! The `dyn` operators, which take as tensors what their static namesakes take as attributes.
//!
//! Where those tensors are constants, the static operator does the work, as after TVM's `DynamicToStatic`.

use tirlab_ir::graph::{Atom, Dims, Type};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, DType, Tensor};
use tirlab_source::{Result, unsupported};

use super::image::{RESIZE, UPSAMPLING, resize};
use super::operator::Table;
use super::site::{Site, axis_list};

pub(super) fn define(table: &mut Table) {
    table.expansion("dyn.reshape", 2, "newshape allowzero=False", |s| {
        by_constants(s, &["newshape"], reshape)
    });
    table.expansion("dyn.broadcast_to", 2, "shape dtype", |s| {
        by_constants(s, &["shape"], |s| {
            let shape = Atom::Shape(sizes(s, s.arg(1))?);
            s.op("broadcast_to", [s.arg(0), shape], &[])
        })
    });
    table.expansion("dyn.zeros dyn.ones", 1, "shape dtype", |s| {
        by_constants(s, &["shape"], |s| {
            let shape = Atom::Shape(sizes(s, s.arg(0))?);
            s.op(
                static_name(s),
                [shape],
                &[("dtype", s.dtype("dtype")?.into())],
            )
        })
    });
    table.expansion("dyn.full", 2, "shape dtype", |s| {
        by_constants(s, &["shape"], |s| {
            let shape = Atom::Shape(sizes(s, s.arg(1))?);
            let dtype = s.dtype("dtype").or_else(|_| s.dtype_of(0))?;
            s.op("full", [shape, s.arg(0)], &[("dtype", dtype.into())])
        })
    });
    table.expansion("dyn.tile", 2, "reps", |s| by_constants(s, &["reps"], tile));
    table.expansion(
        "dyn.strided_slice",
        4,
        "begin end strides slice_mode=end axes",
        |s| by_constants(s, &["begin", "end", "strides"], strided_slice),
    );
    table.expansion("dyn.one_hot", 4, "depth axis=-1 dtype=float32", |s| {
        by_constants(s, &["depth"], one_hot)
    });
    table.expansion(
        "dyn.topk",
        2,
        "k axis=-1 ret_type=both is_ascend=False dtype=int32",
        |s| by_constants(s, &["k"], top_k),
    );
    table.expansion("dyn.image.resize2d", 3, RESIZE, |s| {
        by_constants(s, &["size", "roi"], |s| {
            if s.text("coordinate_transformation_mode")? == "tf_crop_and_resize" {
                return needs_constants(s);
            }
            let size = Atom::Shape(sizes(s, s.arg(1))?);
            resize(s, "image.resize2d", size)
        })
    });
    table.expansion("dyn.nn.upsampling", 3, UPSAMPLING, |s| {
        by_constants(s, &["scale_h", "scale_w"], needs_constants)
    });
    table.expansion("dyn.squeeze", 2, "axis", |s| {
        by_constants(s, &["axis"], needs_constants)
    });
    table.expansion("dyn.expand_dims", 2, "num_newaxis=1", |s| {
        by_constants(s, &["axis"], needs_constants)
    });
    table.expansion("dyn.nn.pad", 3, "pad_width pad_mode=constant", |s| {
        let Some(widths) = s.args[1].as_tensor() else {
            return pad(s);
        };
        let pairs = widths
            .to_i64s()
            .chunks(2)
            .map(|pair| Attr::ints(pair.iter().copied()))
            .collect();
        let attrs = s.attrs.clone().with("pad_width", Attr::List(pairs));
        s.relay("nn.pad", vec![s.arg(0), s.arg(2)], attrs)
    });
}

fn static_name(s: &Site) -> &'static str {
    s.name.trim_start_matches("dyn.")
}

/// Expands the static operator if the last operands, which stand for the attributes `keys`, are all constants.
fn by_constants(
    s: &mut Site,
    keys: &[&str],
    otherwise: fn(&mut Site) -> Result<Atom>,
) -> Result<Atom> {
    let (operands, given) = s.args.split_at(s.args.len() - keys.len());
    let mut attrs = s.attrs.clone();
    for (key, operand) in keys.iter().zip(given) {
        let Some(tensor) = operand.as_tensor() else {
            return otherwise(s);
        };
        let mut values: Vec<Attr> = if tensor.dtype().is_float() {
            tensor.to_f64s().into_iter().map(Attr::Float).collect()
        } else {
            tensor.to_i64s().into_iter().map(Attr::Int).collect()
        };
        let is_number = matches!(*key, "k" | "depth" | "axis" | "scale_h" | "scale_w");
        attrs.set(
            key,
            if is_number && values.len() == 1 {
                values.remove(0)
            } else {
                Attr::List(values)
            },
        );
    }
    s.relay(static_name(s), operands.to_vec(), attrs)
}

fn needs_constants(s: &mut Site) -> Result<Atom> {
    unsupported!(
        s.span(),
        "`{}` with parameters that are known only while running",
        s.name
    )
}

fn vector(values: &[i64]) -> Atom {
    Tensor::from_i64(values).into()
}

/// An integer tensor as a vector of int64, with its length.
fn as_vector(s: &mut Site, tensor: Atom) -> Result<(Atom, usize)> {
    let ty = s.tensor(&tensor)?;
    let length = match ty.dims.literal().as_deref() {
        Some([]) => 1,
        Some([length @ 0..=tirlab_source::limits::RANK]) => *length,
        _ => {
            return Err(s.error(format_args!(
                "needs a short vector of a known length, got {ty}"
            )));
        }
    };
    let wide = s.cast(tensor, DType::I64)?;
    Ok((
        s.builder.reshape(&wide, vec![Expr::i64(length as i64)])?,
        length,
    ))
}

/// A new symbolic size for each element of a vector.
fn sizes(s: &mut Site, tensor: Atom) -> Result<Vec<Expr>> {
    let (vector, _) = as_vector(s, tensor)?;
    let shape = s.op("tensor_to_shape", [vector], &[])?;
    let named = s.builder.name_sizes(&shape)?;
    match s.builder.type_of(&named) {
        Type::Shape(Dims::Known(extents)) => Ok(extents),
        other => Err(s.error(format_args!("cannot tell the rank of {other}"))),
    }
}

/// `extents` as a vector, cut or filled with ones to `length`.
fn shape_vector(s: &mut Site, extents: &[Expr], length: usize) -> Result<Atom> {
    let mut extents = extents.to_vec();
    extents.resize(length, Expr::i64(1));
    s.op("shape_to_tensor", [Atom::Shape(extents)], &[])
}

/// A 0 copies a size and a -1 is inferred. The other special values stay negative, so they stop the run.
fn reshape(s: &mut Site) -> Result<Atom> {
    let (data, extents) = s.shaped(0)?;
    let (mut wanted, length) = as_vector(s, s.arg(1))?;
    if !s.flag("allowzero") {
        let own = shape_vector(s, &extents, length)?;
        let is_copied = s.binary("equal", &wanted, &vector(&[0]))?;
        wanted = s.op("where", [is_copied, own, wanted], &[])?;
    }
    let is_inferred = s.binary("equal", &wanted, &vector(&[-1]))?;
    let factors = s.op(
        "where",
        [is_inferred.clone(), vector(&[1]), wanted.clone()],
        &[],
    )?;
    let known = s.op("prod", [factors], &[])?;
    let divisor = s.binary("maximum", &known, &vector(&[1]))?;
    let count = shape_vector(s, &[Expr::product(extents)], 1)?;
    let rest = s.binary("divide", &count, &divisor)?;
    let shape = s.op("where", [is_inferred, rest, wanted], &[])?;
    let shape = sizes(s, shape)?;
    s.reshape(data, shape)
}

/// Broadcasts along a new axis before each old one, and joins each pair.
fn tile(s: &mut Site) -> Result<Atom> {
    let (data, mut extents) = s.shaped(0)?;
    let mut counts = sizes(s, s.arg(1))?;
    let rank = extents.len().max(counts.len());
    for list in [&mut extents, &mut counts] {
        list.splice(..0, vec![Expr::i64(1); rank - list.len()]);
    }
    let pairs = || counts.iter().zip(&extents);
    let spread = s.reshape(
        data,
        pairs()
            .flat_map(|(_, size)| [Expr::i64(1), size.clone()])
            .collect(),
    )?;
    let shape = pairs()
        .flat_map(|(count, size)| [count.clone(), size.clone()])
        .collect();
    let copies = s.op("broadcast_to", [spread, Atom::Shape(shape)], &[])?;
    s.reshape(copies, pairs().map(|(count, size)| count * size).collect())
}

fn strided_slice(s: &mut Site) -> Result<Atom> {
    let (data, extents) = s.shaped(0)?;
    let (mut begin, length) = as_vector(s, s.arg(1))?;
    let (mut end, _) = as_vector(s, s.arg(2))?;
    let (mut strides, _) = as_vector(s, s.arg(3))?;
    if s.choice("slice_mode", &["end", "size"])? == "size" {
        let own = shape_vector(s, &extents, length)?;
        let is_from_end = s.binary("less", &begin, &vector(&[0]))?;
        let wrapped = s.binary("add", &begin, &own)?;
        begin = s.op("where", [is_from_end, wrapped, begin], &[])?;
        let takes_rest = s.binary("less", &end, &vector(&[0]))?;
        let past = s.binary("add", &begin, &end)?;
        end = s.op("where", [takes_rest, own, past], &[])?;
        strides = vector(&vec![1; length]);
    }
    let mut bounds = [begin, end, strides];
    // Axes that the lists do not reach are taken whole.
    if length < extents.len() {
        for (bound, whole) in bounds.iter_mut().zip([0, i64::from(i32::MAX), 1]) {
            let rest = vector(&vec![whole; extents.len() - length]);
            *bound = s.op("concat", [Atom::Tuple(vec![bound.clone(), rest])], &[])?;
        }
    }
    let [begin, end, strides] = bounds;
    let sliced = s.op("dynamic_strided_slice", [data, begin, end, strides], &[])?;
    s.builder.name_sizes(&sliced)
}

/// The int64 vector 0, 1, … of `length` elements.
fn counting(s: &mut Site, length: &Expr) -> Result<Atom> {
    let bounds = [Expr::i64(0), length.clone(), Expr::i64(1)].map(Atom::Prim);
    s.op("arange", bounds, &[("dtype", DType::I64.into())])
}

fn one_size(s: &mut Site, position: usize) -> Result<Expr> {
    match &sizes(s, s.arg(position))?[..] {
        [only] => Ok(only.clone()),
        _ => Err(s.error(format_args!("needs one number as operand {}", position + 1))),
    }
}

fn one_hot(s: &mut Site) -> Result<Atom> {
    let (rank, dtype) = (s.rank(0)? + 1, s.dtype("dtype")?);
    let (axis, depth) = (s.axis(s.int("axis")?, rank)?, one_size(s, 3)?);
    let mut shape = vec![Expr::i64(1); rank];
    shape[axis] = depth.clone();
    let classes = counting(s, &depth)?;
    let classes = s.reshape(classes, shape)?;
    let indices = s.cast(s.arg(0), DType::I64)?;
    let indices = s.op("expand_dims", [indices], &[("axis", axis_list([axis]))])?;
    let is_hot = s.binary("equal", &indices, &classes)?;
    let (on, off) = (s.cast(s.arg(1), dtype)?, s.cast(s.arg(2), dtype)?);
    s.op("where", [is_hot, on, off], &[])
}

/// Sorts the whole axis, and takes the start of it.
fn top_k(s: &mut Site) -> Result<Atom> {
    let (data, extents) = s.shaped(0)?;
    let axis = s.axis(s.int("axis")?, extents.len())?;
    let (asked, _) = as_vector(s, s.arg(1))?;
    let all = shape_vector(s, &extents[axis..], 1)?;
    let asks_all = s.binary("less", &asked, &vector(&[1]))?;
    let count = s.op("where", [asks_all, all, asked], &[])?;
    let count = Expr::product(sizes(s, count)?);
    let along = ("axis", Attr::Int(axis as i64));
    let order = s.op(
        "argsort",
        [data.clone()],
        &[along.clone(), ("descending", (!s.flag("is_ascend")).into())],
    )?;
    let first = counting(s, &count)?;
    let indices = s.op("take", [order, first], std::slice::from_ref(&along))?;
    let values = s.op("gather_elements", [data, indices.clone()], &[along])?;
    let indices = s.cast(indices, s.dtype("dtype")?)?;
    Ok(
        match &*s.choice("ret_type", &["both", "values", "indices"])? {
            "values" => values,
            "indices" => indices,
            _ => Atom::Tuple(vec![values, indices]),
        },
    )
}

/// One axis at a time: clipped indices repeat the edges, and a constant then takes their place.
fn pad(s: &mut Site) -> Result<Atom> {
    let (mut data, extents) = s.shaped(0)?;
    let mode = s.choice("pad_mode", &["constant", "edge", "reflect"])?;
    let widths = s
        .builder
        .reshape(&s.args[1], vec![Expr::i64(2 * extents.len() as i64)])?;
    let widths = sizes(s, widths)?;
    let value = s.cast(s.arg(2), s.dtype_of(0)?)?;
    for (axis, (size, pair)) in extents.iter().zip(widths.chunks(2)).enumerate() {
        let length = size + &pair[0] + &pair[1];
        let places = counting(s, &length)?;
        let before = shape_vector(s, pair, 1)?;
        let mut indices = s.binary("subtract", &places, &before)?;
        let last = shape_vector(s, &[(size - 1).max(0)], 1)?;
        if mode == "reflect" {
            let mirrored = s.op("abs", [indices], &[])?;
            let from_last = s.binary("subtract", &last, &mirrored)?;
            let distance = s.op("abs", [from_last], &[])?;
            indices = s.binary("subtract", &last, &distance)?;
        }
        let attrs = [("axis", Attr::Int(axis as i64)), ("mode", "clip".into())];
        data = s.op("take", [data, indices.clone()], &attrs)?;
        if mode == "constant" {
            let is_early = s.binary("less", &indices, &vector(&[0]))?;
            let is_late = s.binary("greater", &indices, &last)?;
            let is_outside = s.binary("logical_or", &is_early, &is_late)?;
            let is_outside = s.op(
                "expand_dims",
                [is_outside],
                &[("axis", axis_list(1..extents.len() - axis))],
            )?;
            data = s.op("where", [is_outside, value.clone(), data], &[])?;
        }
    }
    Ok(data)
}

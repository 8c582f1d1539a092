//! Elementwise operators, reductions, and those that make, gather and scatter tensors.

use super::operator::{Meaning, Table};
use super::site::{Site, axis_list};
use tirlab_ir::graph::Atom;
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, DType, Scalar, Tensor};
use tirlab_source::{Result, unsupported};

const REDUCTION: &str = "axis keepdims=False exclude=False";

pub(super) fn define(table: &mut Table) {
    elementwise(table);
    reductions(table);
    creation(table);
    indexing(table);
}

fn elementwise(table: &mut Table) {
    let exact = "abs bitwise_not ceil floor isfinite isinf isnan logical_not negative sign trunc zeros_like ones_like";
    table.same(exact, 1, "");
    for name in
        "acos acosh asin asinh atan atanh cos cosh erf exp log rsqrt sigmoid sin sinh sqrt tan tanh"
            .split(' ')
    {
        table.add(name, 1, "", Meaning::OnFloats(name));
    }
    let binary = "add subtract multiply divide floor_divide mod floor_mod power maximum minimum equal not_equal less \
                  less_equal greater greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or \
                  bitwise_xor left_shift right_shift";
    table.same(binary, 2, "");
    table.renamed("trunc_mod", "mod", 2, "");
    table.expansion("trunc_divide", 2, "", |s| {
        let quotient = s.forward("divide")?;
        if s.dtype_of(0)?.is_float() {
            s.op("trunc", [quotient], &[])
        } else {
            Ok(quotient)
        }
    });
    table.expansion("where", 3, "", |s| {
        let condition = s.cast(s.arg(0), DType::BOOL)?;
        s.op("where", [condition, s.arg(1), s.arg(2)], &[])
    });
    table.renamed("fast_exp", "exp", 1, "");
    table.renamed("fast_erf", "erf", 1, "");
    table.renamed("fast_tanh", "tanh", 1, "");
    table.renamed("cast", "astype", 1, "dtype");
    table.renamed("reinterpret", "_bitcast", 1, "dtype");
    table.expansion("cast_like", 2, "", |s| s.cast(s.arg(0), s.dtype_of(1)?));
    table.expansion("log2", 1, "", |s| logarithm(s, 2.0));
    table.expansion("log10", 1, "", |s| logarithm(s, 10.0));
    table.expansion("round", 1, "", |s| round_away(s, s.arg(0)));
    table.expansion("clip", 1, "a_min a_max", |s| {
        let bound = |key| {
            s.float(key)
                .map(|value| Atom::Prim(Expr::float(value, DType::F64)))
        };
        s.op("clip", [s.arg(0), bound("a_min")?, bound("a_max")?], &[])
    });
}

/// Relax has only the natural logarithm, and a quotient of two can fall just short at a power of the base.
/// In float64 that error is lost in rounding to a narrower type. For float64 itself, powers are tested for.
fn logarithm(s: &mut Site, base: f64) -> Result<Atom> {
    let dtype = s.dtype_of(0)?;
    let wide = s.cast(s.arg(0), DType::F64)?;
    let natural = s.op("log", [wide.clone()], &[])?;
    let quotient = s.binary(
        "divide",
        &natural,
        &s.scalar_of(DType::F64, libm::log(base))?,
    )?;
    if dtype != DType::F64 {
        return s.cast(quotient, dtype);
    }
    let whole = s.op("round", [quotient.clone()], &[])?;
    let power = s.binary("power", &s.scalar(base)?, &whole)?;
    let is_power = s.binary("equal", &power, &wide)?;
    s.op("where", [is_power, whole, quotient], &[])
}

/// Every release that has Relay sends ties away from zero, and Relax's `round` sends them to even.
pub(super) fn round_away(s: &mut Site, tensor: Atom) -> Result<Atom> {
    if !s.tensor(&tensor)?.dtype.is_float() {
        return Ok(tensor);
    }
    round_ties_away(&tensor, |name, args| s.builder.call(name, args))
}

/// Rounds `x` as TVM did up to 0.23, through the Relax operators that `emit` is asked for.
///
/// Twice the fraction is exact, and reaches one from a half upwards. No constant is needed, so neither is the type.
pub fn round_ties_away(
    x: &Atom,
    mut emit: impl FnMut(&str, &[&Atom]) -> Result<Atom>,
) -> Result<Atom> {
    let whole = emit("trunc", &[x])?;
    let fraction = emit("subtract", &[x, &whole])?;
    let doubled = emit("add", &[&fraction, &fraction])?;
    let carry = emit("trunc", &[&doubled])?;
    let rounded = emit("add", &[&whole, &carry])?;
    let is_finite = emit("isfinite", &[x])?;
    emit("where", &[&is_finite, &rounded, x])
}

fn reductions(table: &mut Table) {
    table.expansion("sum max min prod", 1, REDUCTION, |s| {
        reduce(s, s.name, s.arg(0))
    });
    table.expansion("mean", 1, REDUCTION, |s| mean(s, s.arg(0)));
    table.expansion("all any", 1, REDUCTION, |s| {
        let bytes = s.cast(s.arg(0), DType::U8)?;
        let extreme = reduce(s, if s.name == "all" { "min" } else { "max" }, bytes)?;
        s.cast(extreme, DType::BOOL)
    });
    table.expansion(
        "variance",
        2,
        "axis keepdims=False exclude=False unbiased=False",
        variance,
    );
    table.expansion(
        "argmax argmin",
        1,
        "axis keepdims=False exclude=False select_last_index=False",
        position_of_extreme,
    );
    table.same("cumsum cumprod", 1, "axis dtype exclusive=False");
    table.expansion("collapse_sum_like", 2, "", |s| {
        let (_, extents) = s.shaped(1)?;
        s.op("collapse_sum_to", [s.arg(0), Atom::Shape(extents)], &[])
    });
    table.expansion("collapse_sum_to", 2, "shape", |s| {
        s.op("collapse_sum_to", [s.arg(0), s.shape("shape")?], &[])
    });
    for name in ["sort", "argsort"] {
        table.expansion(name, 1, "axis=-1 is_ascend=True dtype", |s| {
            let is_ascending = s.attrs.remove("is_ascend").and_then(|flag| flag.as_bool());
            s.attrs.set("descending", is_ascending == Some(false));
            s.forward(s.name)
        });
    }
    table.expansion(
        "topk",
        1,
        "k=1 axis=-1 ret_type=both is_ascend=False dtype=int32",
        |s| {
            let is_ascending = s.attrs.remove("is_ascend").and_then(|flag| flag.as_bool());
            s.attrs.set("largest", is_ascending == Some(false));
            // A count below one asks for every element.
            if s.int("k")? < 1 {
                let (_, extents) = s.shaped(0)?;
                let count = s.literal(&extents[s.axis(s.int("axis")?, extents.len())?])?;
                s.attrs.set("k", count);
            }
            s.forward("topk")
        },
    );
}

/// No axes at all means every axis, where in Relax it means none.
fn reduced_axes(s: &Site) -> Result<Vec<usize>> {
    let rank = s.rank(0)?;
    let listed = if s.has("axis") {
        s.ints("axis")?
    } else {
        Vec::new()
    };
    let listed = listed
        .into_iter()
        .map(|axis| s.axis(axis, rank))
        .collect::<Result<Vec<_>>>()?;
    Ok((0..rank)
        .filter(|axis| listed.is_empty() || listed.contains(axis) != s.flag("exclude"))
        .collect())
}

fn reduce(s: &mut Site, name: &str, tensor: Atom) -> Result<Atom> {
    s.op(
        name,
        [tensor],
        &[
            ("axis", axis_list(reduced_axes(s)?)),
            ("keepdims", s.flag("keepdims").into()),
        ],
    )
}

/// Relay averages float16 in float32.
fn mean(s: &mut Site, tensor: Atom) -> Result<Atom> {
    if s.tensor(&tensor)?.dtype != DType::F16 {
        return reduce(s, "mean", tensor);
    }
    let wide = s.cast(tensor, DType::F32)?;
    let mean = reduce(s, "mean", wide)?;
    s.cast(mean, DType::F16)
}

/// The second operand is the mean.
fn variance(s: &mut Site) -> Result<Atom> {
    let (data, extents) = s.shaped(0)?;
    let deviation = s.op("subtract", [data, s.arg(1)], &[])?;
    let square = s.op("multiply", [deviation.clone(), deviation], &[])?;
    if !s.flag("unbiased") {
        return mean(s, square);
    }
    let Some(count) = Expr::product(
        reduced_axes(s)?
            .into_iter()
            .map(|axis| extents[axis].clone()),
    )
    .as_int() else {
        unsupported!(
            s.span(),
            "an unbiased `variance` over a size that is not a literal"
        );
    };
    let total = reduce(s, "sum", square)?;
    s.op("divide", [total, s.scalar(count as f64 - 1.0)?], &[])
}

/// Over several axes, the position counts through all of them in row-major order.
fn position_of_extreme(s: &mut Site) -> Result<Atom> {
    let ((mut data, extents), reduced) = (s.shaped(0)?, reduced_axes(s)?);
    let kept: Vec<_> = (0..extents.len())
        .filter(|axis| !reduced.contains(axis))
        .collect();
    let count = Expr::product(reduced.iter().map(|axis| extents[*axis].clone()));
    let axis = if let [only] = reduced[..] {
        only
    } else {
        kept.len()
    };
    if reduced.len() != 1 {
        data = s.permute(data, kept.iter().chain(&reduced).copied())?;
        data = s.reshape(
            data,
            kept.iter()
                .map(|axis| extents[*axis].clone())
                .chain([count.clone()])
                .collect(),
        )?;
    }
    let along = [("axis", Attr::Int(axis as i64))];
    let mut position = if s.flag("select_last_index") {
        let Some(count) = count.as_int() else {
            unsupported!(
                s.span(),
                "`select_last_index` over a size that is not a literal"
            )
        };
        let reversed = s.op("flip", [data], &along)?;
        let from_end = s.op(s.name, [reversed], &along)?;
        let last = Tensor::scalar(DType::I64, Scalar::Int(count - 1));
        s.op("subtract", [last.into(), from_end], &[])?
    } else {
        s.op(s.name, [data], &along)?
    };
    if s.flag("keepdims") {
        position = s.op("expand_dims", [position], &[("axis", axis_list(reduced))])?;
    }
    s.cast(position, DType::I32)
}

fn creation(table: &mut Table) {
    table.expansion("zeros ones", 0, "shape dtype", |s| {
        s.op(
            s.name,
            [s.shape("shape")?],
            &[("dtype", s.dtype("dtype")?.into())],
        )
    });
    table.expansion("full", 1, "shape dtype", |s| {
        let dtype = if s.has("dtype") {
            s.dtype("dtype")?
        } else {
            s.dtype_of(0)?
        };
        s.op(
            "full",
            [s.shape("shape")?, s.arg(0)],
            &[("dtype", dtype.into())],
        )
    });
    table.same("meshgrid", 1, "indexing=ij");
    table.same("full_like", 2, "");
    table.expansion("shape_of vm.shape_of", 1, "dtype=int64", |s| {
        let (_, extents) = s.shaped(0)?;
        let shape = s.op("shape_to_tensor", [Atom::Shape(extents)], &[])?;
        s.cast(shape, s.dtype("dtype")?)
    });
    table.expansion("ndarray_size", 1, "dtype=int32", |s| {
        let size = s.op("size", [s.arg(0)], &[])?;
        s.cast(size, s.dtype("dtype")?)
    });
    table.expansion("arange", 3, "start stop step dtype=float32", |s| {
        let [start, stop, step] = [0, 1, 2].map(|position| literal_operand(s, position));
        s.op(
            "arange",
            [start?, stop?, step?],
            &[("dtype", s.dtype("dtype")?.into())],
        )
    });
    table.expansion("one_hot", 3, "depth=1 axis=-1 dtype=float32", |s| {
        let attrs = [
            ("depth", s.int("depth")?.into()),
            ("axis", s.int("axis")?.into()),
        ];
        let hot = s.op(
            "one_hot",
            [s.arg(0), literal_operand(s, 1)?, literal_operand(s, 2)?],
            &attrs,
        )?;
        s.cast(hot, s.dtype("dtype")?)
    });
    table.expansion("trilu", 2, "upper=True", |s| {
        s.op(
            if s.flag("upper") { "triu" } else { "tril" },
            [s.arg(0), literal_operand(s, 1)?],
            &[],
        )
    });
}

/// A scalar constant, as the number that Relax takes in its place.
fn literal_operand(s: &Site, position: usize) -> Result<Atom> {
    let tensor = s.args[position]
        .as_tensor()
        .filter(|tensor| tensor.len() == 1);
    match tensor.and_then(|tensor| Some(Expr::scalar(tensor.get(0)?, tensor.dtype()))) {
        Some(value) => Ok(Atom::Prim(value)),
        None => unsupported!(
            s.span(),
            "`{}` with an operand {} that is not a literal",
            s.name,
            position + 1
        ),
    }
}

fn indexing(table: &mut Table) {
    table.expansion("take", 2, "axis batch_dims=0 mode=clip", |s| {
        if s.int("batch_dims")? != 0 {
            return take_in_batches(s);
        }
        let (data, axis) = if s.has("axis") {
            (s.arg(0), s.int("axis")?)
        } else {
            (s.op("flatten", [s.arg(0)], &[])?, 0)
        };
        s.op(
            "take",
            [data, s.arg(1)],
            &[("axis", axis.into()), ("mode", s.text("mode")?.into())],
        )
    });
    table.renamed("gather", "gather_elements", 2, "axis=0");
    table.expansion("gather_nd", 2, "batch_dims=0 index_rank", |s| {
        let indices = coordinates_last(s)?;
        let indices = s.cast(indices, DType::I64)?;
        s.op(
            "gather_nd",
            [s.arg(0), indices],
            &[("batch_dims", s.int("batch_dims")?.into())],
        )
    });
    table.expansion("scatter_nd", 3, "mode=update", |s| {
        let indices = coordinates_last(s)?;
        s.op(
            "scatter_nd",
            [s.arg(0), indices, s.arg(2)],
            &[("reduction", s.text("mode")?.into())],
        )
    });
    table.expansion("adv_index", 1, "", |s| {
        let count = s.builder.type_of(&s.args[0]).leaves().len();
        let fields = (0..count)
            .map(|index| s.builder.field(&s.args[0], index))
            .collect::<Result<Vec<_>>>()?;
        let Some((data, indices)) = fields.split_first() else {
            return Err(s.error("needs a tensor and its indices"));
        };
        s.op(
            "index_tensor",
            [data.clone(), Atom::Tuple(indices.to_vec())],
            &[],
        )
    });
    table.expansion("argwhere", 1, "", |s| {
        let coordinates = s.forward("nonzero")?;
        let rows = s.permute(coordinates, [1, 0])?;
        s.cast(rows, DType::I32)
    });
    table.same("scatter_elements", 3, "axis=0 reduction=update");
    table.renamed("scatter", "scatter_elements", 3, "axis=0");
    table.expansion("scatter_add", 3, "axis=0", |s| {
        s.attrs.set("reduction", "add");
        s.forward("scatter_elements")
    });
    table.expansion("invert_permutation", 1, "", |s| {
        s.op("argsort", [s.arg(0)], &[("dtype", s.dtype_of(0)?.into())])
    });
    table.expansion("searchsorted", 2, "right=False dtype=int32", |s| {
        if s.rank(0)? != 1 {
            unsupported!(s.span(), "`searchsorted` in more than one sequence");
        }
        let places = s.op(
            "bucketize",
            [s.arg(1), s.arg(0)],
            &[("right", s.flag("right").into())],
        )?;
        s.cast(places, s.dtype("dtype")?)
    });
    table.expansion("sequence_mask", 2, "mask_value=0.0 axis=0", sequence_mask);
}

/// Each batch has its own indices. They are coordinates for `gather_nd` on the axis that follows the batches.
fn take_in_batches(s: &mut Site) -> Result<Atom> {
    let (data, extents) = s.shaped(0)?;
    let batches = s.axis(s.int("batch_dims")?, s.rank(1)? + 1)?;
    if s.axis(s.int("axis")?, extents.len())? != batches {
        unsupported!(
            s.span(),
            "`take` along an axis that does not follow its `batch_dims`"
        );
    }
    let mut indices = s.cast(s.arg(1), DType::I64)?;
    let mode = s.choice("mode", &["clip", "wrap", "fast"])?;
    if mode != "fast" {
        let size = s.literal(&extents[batches])?;
        let number = |value| Atom::from(Tensor::scalar(DType::I64, Scalar::Int(value)));
        indices = if mode == "wrap" {
            s.binary("floor_mod", &indices, &number(size))?
        } else {
            let below = s.binary("minimum", &indices, &number(size - 1))?;
            s.binary("maximum", &below, &number(0))?
        };
    }
    let coordinates = s.op("expand_dims", [indices], &[("axis", Attr::ints([-1]))])?;
    s.op(
        "gather_nd",
        [data, coordinates],
        &[("batch_dims", Attr::Int(batches as i64))],
    )
}

/// The first two axes are the steps, at `axis`, and the batch. Steps past a sequence's length get `mask_value`.
fn sequence_mask(s: &mut Site) -> Result<Atom> {
    let ((data, extents), axis) = (s.shaped(0)?, s.axis(s.int("axis")?, 2)?);
    if extents.len() < 2 {
        return Err(s.error("needs at least two dimensions"));
    }
    let along = |axis: usize| {
        let mut shape = vec![Expr::i64(1); extents.len()];
        shape[axis] = extents[axis].clone();
        shape
    };
    let bounds = [Expr::i64(0), extents[axis].clone(), Expr::i64(1)].map(Atom::Prim);
    let steps = s.op("arange", bounds, &[("dtype", DType::I64.into())])?;
    let steps = s.reshape(steps, along(axis))?;
    let lengths = s.cast(s.arg(1), DType::I64)?;
    let lengths = s.reshape(lengths, along(1 - axis))?;
    let is_kept = s.binary("less", &steps, &lengths)?;
    s.op(
        "where",
        [is_kept, data, s.scalar(s.float("mask_value")?)?],
        &[],
    )
}

/// Relay has an index's coordinates on the first axis, and Relax on the last.
fn coordinates_last(s: &mut Site) -> Result<Atom> {
    match s.rank(1)? {
        0 => Err(s.error("needs indices with the coordinates on their first axis, got a scalar")),
        1 => Ok(s.arg(1)),
        rank => s.permute(s.arg(1), (1..rank).chain([0])),
    }
}

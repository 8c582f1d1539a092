//! The `qnn` operators, in the integer arithmetic that TVM lowers them to.

use super::neural::{CONVOLUTION, convolution, dense, kernel_layout};
use super::operator::Table;
use super::site::{Site, axis_list};
use super::tensor::round_away;
use tirlab_ir::graph::Atom;
use tirlab_ir::{Attrs, DType, Scalar, Tensor};
use tirlab_source::{Result, unsupported};

pub(super) fn define(table: &mut Table) {
    table.expansion("qnn.quantize", 3, "out_dtype=int8 axis=-1", |s| {
        let (axis, scale) = (s.int("axis")?, s.arg(1));
        let scale = per_channel(s, scale, DType::F32, 0, axis)?;
        let steps = s.op("divide", [s.arg(0), scale], &[])?;
        let (steps, zero) = (
            round_away(s, steps)?,
            per_channel(s, s.arg(2), DType::F32, 0, axis)?,
        );
        let shifted = s.op("add", [steps, zero], &[])?;
        saturate(s, shifted, s.dtype("out_dtype")?)
    });
    table.expansion("qnn.dequantize", 3, "out_dtype=float32 axis=-1", |s| {
        let (axis, dtype) = (s.int("axis")?, s.dtype("out_dtype")?);
        let (steps, scale) = (
            centred(s, 0, 2, axis)?,
            per_channel(s, s.arg(1), DType::F32, 0, axis)?,
        );
        let steps = s.cast(steps, DType::F32)?;
        let real = s.op("multiply", [steps, scale], &[])?;
        s.cast(real, dtype)
    });
    table.expansion(
        "qnn.requantize",
        5,
        "axis=-1 rounding=UPWARD compute_dtype=int64 out_dtype",
        |s| {
            s.choice("rounding", &["UPWARD", "TONEAREST", "None"])?;
            let steps = rescaled(s, [0, 1, 2], 3, s.int("axis")?)?;
            let shifted = s.op("add", [steps, s.arg(4)], &[])?;
            saturate(
                s,
                shifted,
                if s.has("out_dtype") {
                    s.dtype("out_dtype")?
                } else {
                    s.dtype_of(0)?
                },
            )
        },
    );
    table.expansion("qnn.add qnn.subtract", 8, "lhs_axis=-1 rhs_axis=-1", |s| {
        let operands = [
            rescaled(s, [0, 2, 3], 6, s.int("lhs_axis")?)?,
            rescaled(s, [1, 4, 5], 6, s.int("rhs_axis")?)?,
        ];
        let steps = s.op(s.name.trim_start_matches("qnn."), operands, &[])?;
        let shifted = s.op("add", [steps, s.arg(7)], &[])?;
        saturate(s, shifted, s.dtype_of(0)?)
    });
    table.expansion("qnn.dense", 6, "units out_dtype", |s| {
        on_integers(s, "nn.dense", 0, dense)
    });
    table.expansion("qnn.conv2d", 6, CONVOLUTION, |s| {
        let outputs = kernel_layout("nn.conv2d", &s.attrs).find('O').unwrap_or(0);
        on_integers(s, "nn.conv2d", outputs as i64, convolution)
    });
    table.expansion("qnn.conv2d_transpose", 6, CONVOLUTION, |s| {
        let outputs = kernel_layout("nn.conv2d_transpose", &s.attrs)
            .find('O')
            .unwrap_or(0);
        on_integers(s, "nn.conv2d_transpose", outputs as i64, convolution)
    });
    table.expansion(
        "qnn.batch_matmul",
        6,
        "out_dtype transpose_a transpose_b",
        |s| {
            if s.flag("transpose_a") {
                unsupported!(s.span(), "`qnn.batch_matmul` with `transpose_a`");
            }
            let operands = vec![centred(s, 0, 2, -1)?, centred(s, 1, 3, -1)?];
            s.relay(
                "nn.batch_matmul",
                operands,
                Attrs::new().with("transpose_b", true),
            )
        },
    );
    table.expansion("qnn.mul", 8, "lhs_axis=-1 rhs_axis=-1", multiply);
    table.expansion("qnn.concatenate", 5, "axis=0", concatenate);
    table.expansion("fixed_point_multiply", 1, "multiplier shift", |s| {
        let number = |value| Atom::from(Tensor::scalar(DType::I64, Scalar::Int(value)));
        let shift = s.int("shift")?;
        if !(-31..=31).contains(&shift) {
            return Err(s.error(format_args!("needs a shift from -31 to 31, got {shift}")));
        }
        let parts = [s.int("multiplier")?, shift.max(0), (-shift).max(0)];
        fixed_point_multiply(s, parts.map(number))
    });
    table.expansion(
        "fixed_point_multiply_per_axis",
        4,
        "is_lshift_required=False is_rshift_required=False axes",
        |s| {
            let [axis] = s.ints("axes")?[..] else {
                unsupported!(s.span(), "`{}` along several axes", s.name);
            };
            let [multiplier, mut left, right] =
                [1, 2, 3].map(|position| per_channel(s, s.arg(position), DType::I64, 0, axis));
            if !s.flag("is_lshift_required") {
                left = s.scalar_of(DType::I64, 0.0);
            }
            fixed_point_multiply(s, [multiplier?, left?, right?])
        },
    );
}

/// The first operand, shifted left, times a multiplier with 31 bits of fraction, shifted right. Ties go up.
fn fixed_point_multiply(s: &mut Site, [multiplier, left, right]: [Atom; 3]) -> Result<Atom> {
    let wide = s.cast(s.arg(0), DType::I64)?;
    let steps = s.binary("left_shift", &wide, &left)?;
    let half = s.binary(
        "left_shift",
        &s.scalar_of(DType::I64, f64::from(1 << 30))?,
        &right,
    )?;
    let shift = s.binary("add", &right, &s.scalar_of(DType::I64, 31.0)?)?;
    let product = multiply_and_shift(s, steps, [multiplier, half, shift], true)?;
    s.cast(product, s.dtype_of(0)?)
}

/// The product of the centred operands has the product of their scales.
fn multiply(s: &mut Site) -> Result<Atom> {
    let scale = |position: usize| match s.args[position].as_tensor()?.to_f64s()[..] {
        [only] => Some(only as f32),
        _ => None,
    };
    let (Some(left), Some(right)) = (scale(2), scale(4)) else {
        unsupported!(
            s.span(),
            "`qnn.mul` with scales that are not scalar constants"
        );
    };
    let operands = [centred(s, 0, 3, -1)?, centred(s, 1, 5, -1)?];
    let args = vec![
        s.op("multiply", operands, &[])?,
        s.scalar_of(DType::F32, f64::from(left * right))?,
        s.scalar_of(DType::I32, 0.0)?,
        s.arg(6),
        s.arg(7),
    ];
    s.relay(
        "qnn.requantize",
        args,
        Attrs::new().with("out_dtype", s.dtype_of(0)?),
    )
}

fn concatenate(s: &mut Site) -> Result<Atom> {
    let mut pieces = Vec::new();
    for index in 0..s.builder.type_of(&s.args[0]).leaves().len() {
        let mut args = Vec::new();
        for tuple in &s.args[..3] {
            args.push(s.builder.field(tuple, index)?);
        }
        args.extend([s.arg(3), s.arg(4)]);
        pieces.push(s.relay("qnn.requantize", args, Attrs::new())?);
    }
    s.op(
        "concat",
        [Atom::Tuple(pieces)],
        &[("axis", s.int("axis")?.into())],
    )
}

/// A scale or a zero point as `dtype`, lined up with `axis` of the operand at `position` unless it is a scalar.
fn per_channel(
    s: &mut Site,
    parameter: Atom,
    dtype: DType,
    position: usize,
    axis: i64,
) -> Result<Atom> {
    let (parameter, rank) = (s.cast(parameter, dtype)?, s.rank(position)?);
    if s.tensor(&parameter)?.dims.rank() != Some(1) || s.axis(axis, rank)? + 1 == rank {
        return Ok(parameter);
    }
    s.op(
        "expand_dims",
        [parameter],
        &[("axis", axis_list(1..rank - s.axis(axis, rank)?))],
    )
}

/// The operand at `position` minus the zero point at `zero`, as int32.
fn centred(s: &mut Site, position: usize, zero: usize, axis: i64) -> Result<Atom> {
    let (wide, zero) = (
        s.cast(s.arg(position), DType::I32)?,
        per_channel(s, s.arg(zero), DType::I32, position, axis)?,
    );
    s.op("subtract", [wide, zero], &[])
}

fn saturate(s: &mut Site, tensor: Atom, dtype: DType) -> Result<Atom> {
    let Some((least, greatest)) = dtype.integer_range() else {
        return Err(s.error(format_args!("gives integers, not {dtype}")));
    };
    let wide = s.tensor(&tensor)?.dtype;
    if dtype == wide {
        return Ok(tensor);
    }
    let floored = s.op("maximum", [tensor, s.scalar_of(wide, least as f64)?], &[])?;
    let clipped = s.op(
        "minimum",
        [floored, s.scalar_of(wide, greatest as f64)?],
        &[],
    )?;
    s.cast(clipped, dtype)
}

/// With both zero points taken off, padding with zeros is right, and the plain operator does the rest.
fn on_integers(
    s: &mut Site,
    name: &'static str,
    outputs: i64,
    expand: fn(&mut Site) -> Result<Atom>,
) -> Result<Atom> {
    let args = [centred(s, 0, 2, -1)?, centred(s, 1, 3, outputs)?];
    expand(&mut Site {
        name,
        args: &args,
        attrs: s.attrs.clone(),
        builder: s.builder,
    })
}

/// An operand, given by the positions of itself, its scale and its zero point, in steps of the scale at `target`.
fn rescaled(
    s: &mut Site,
    [position, scale, zero]: [usize; 3],
    target: usize,
    axis: i64,
) -> Result<Atom> {
    let steps = centred(s, position, zero, axis)?;
    let is_upward = !s
        .text("rounding")
        .is_ok_and(|rounding| rounding == "TONEAREST");
    let float = s
        .dtype("compute_dtype")
        .ok()
        .filter(|dtype| dtype.is_float());
    let divisor = s.args[target]
        .as_tensor()
        .and_then(|tensor| tensor.to_f64s().pop());
    if let (None, Some(scales), Some(divisor)) = (float, s.args[scale].as_tensor(), divisor) {
        let parts: Option<Vec<_>> = scales
            .to_f64s()
            .into_iter()
            .map(|scale| fixed_point(scale / divisor))
            .collect();
        let Some(parts) = parts else {
            unsupported!(
                s.span(),
                "`{}` with a ratio of scales outside 2^-31 to 2^30",
                s.name
            )
        };
        let mut column = |part: fn((i64, i64)) -> i64| {
            let tensor = Tensor::from_fn(DType::I64, scales.shape().to_vec(), |index| {
                Scalar::Int(part(parts[index]))
            })?;
            per_channel(s, tensor.into(), DType::I64, position, axis)
        };
        let columns = [
            column(|it| it.0)?,
            column(|it| 1 << (it.1 - 1))?,
            column(|it| it.1)?,
        ];
        return multiply_and_shift(s, steps, columns, is_upward);
    }
    let dtype = float.unwrap_or(DType::F64);
    let (scale, target) = (
        per_channel(s, s.arg(scale), DType::F64, position, axis)?,
        s.cast(s.arg(target), DType::F64)?,
    );
    let ratio = s.op("divide", [scale, target], &[])?;
    let operands = [s.cast(steps, dtype)?, s.cast(ratio, dtype)?];
    let exact = s.op("multiply", operands, &[])?;
    let rounded = if is_upward {
        let raised = s.op("add", [exact, s.scalar_of(dtype, 0.5)?], &[])?;
        s.op("floor", [raised], &[])?
    } else {
        round_away(s, exact)?
    };
    s.cast(rounded, DType::I32)
}

/// `ratio` as a multiplier of 31 bits and the count of the right shift that follows it.
fn fixed_point(ratio: f64) -> Option<(i64, i64)> {
    let (fraction, exponent) = libm::frexp(ratio);
    let shift = 31 - i64::from(exponent);
    (ratio.is_finite() && (1..=62).contains(&shift))
        .then(|| ((fraction * f64::from(1u32 << 31)).round() as i64, shift))
}

/// `(steps * multiplier + half) >> shift`, where a negative tie goes down unless `is_upward`.
fn multiply_and_shift(
    s: &mut Site,
    steps: Atom,
    [multiplier, half, shift]: [Atom; 3],
    is_upward: bool,
) -> Result<Atom> {
    let wide = s.cast(steps, DType::I64)?;
    let mut product = s.op("multiply", [wide, multiplier], &[])?;
    if !is_upward {
        let is_negative = s.op(
            "less",
            [product.clone(), s.scalar_of(DType::I64, 0.0)?],
            &[],
        )?;
        let nudge = s.cast(is_negative, DType::I64)?;
        product = s.op("subtract", [product, nudge], &[])?;
    }
    let raised = s.op("add", [product, half], &[])?;
    let shifted = s.op("right_shift", [raised, shift], &[])?;
    s.cast(shifted, DType::I32)
}

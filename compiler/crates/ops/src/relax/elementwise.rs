//! Operators that compute each element from the elements at the same place, with NumPy's broadcasting.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::prelude::*;

/// The element types that an operator takes: as messages name them, and as a test.
type Domain = (&'static str, fn(DType) -> bool);

const ANY: Domain = ("numbers", |_| true);
const FLOATS: Domain = ("floats", DType::is_float);
const BITS: Domain = ("integers or bools", |dtype| !dtype.is_float());

pub(super) fn define(t: &mut Table) {
    t.family("Elementwise");
    binary(t, "add", "The sum.", ANY, |a, b| Reducer::Sum.combine(a, b));
    binary(t, "subtract", "The difference.", ANY, |a, b| {
        if a.dtype().is_bool() {
            a.differs(b)
        } else {
            a - b
        }
    });
    binary(t, "multiply", "The product.", ANY, |a, b| {
        Reducer::Product.combine(a, b)
    });
    binary(
        t,
        "divide",
        "The quotient, truncated for integers.",
        ANY,
        |a, b| a.trunc_div(b),
    );
    binary(
        t,
        "floor_divide",
        "The quotient, rounded down.",
        ANY,
        |a, b| rounded(a / b, Intrinsic::Floor),
    );
    binary(
        t,
        "mod",
        "The remainder, with the sign of `x1`.",
        ANY,
        |a, b| a.trunc_mod(b),
    );
    binary(
        t,
        "floor_mod",
        "The remainder, with the sign of `x2`.",
        ANY,
        floor_mod,
    );
    binary_in_context(t, "maximum", "The greater of the two.", ANY, |c, a, b| {
        c.maximum(a, b)
    });
    binary_in_context(t, "minimum", "The lesser of the two.", ANY, |c, a, b| {
        c.minimum(a, b)
    });
    binary(t, "power", "`x1` to the power `x2`.", ANY, power);
    binary(
        t,
        "atan2",
        "The angle of the point (`x2`, `x1`).",
        FLOATS,
        |a, b| Expr::intrinsic(Intrinsic::Atan2, vec![a, b]),
    );
    binary(
        t,
        "log_add_exp",
        "`log(exp(x1) + exp(x2))`, without overflow.",
        FLOATS,
        |a, b| {
            let gap = Expr::select(
                a.clone().equals(&b),
                Expr::int(0, a.dtype()),
                (&a - &b).apply(Intrinsic::Abs),
            );
            a.max(b) + (-gap).apply(Intrinsic::Exp).apply(Intrinsic::Log1p)
        },
    );
    binary(t, "equal", "`x1 == x2`.", ANY, |a, b| a.equals(b));
    binary(
        t,
        "not_equal",
        "`x1 != x2`, which is false for NaN, as in TVM.",
        ANY,
        |a, b| a.differs(b),
    );
    binary(t, "less", "`x1 < x2`.", ANY, |a, b| a.lt(b));
    binary(t, "less_equal", "`x1 <= x2`.", ANY, |a, b| a.le(b));
    binary(t, "greater", "`x1 > x2`.", ANY, |a, b| a.gt(b));
    binary(t, "greater_equal", "`x1 >= x2`.", ANY, |a, b| a.ge(b));
    binary(
        t,
        "logical_and",
        "Whether both are nonzero.",
        ANY,
        |a, b| logical(a, b, Expr::and),
    );
    binary(
        t,
        "logical_or",
        "Whether either is nonzero.",
        ANY,
        |a, b| logical(a, b, Expr::or),
    );
    binary(
        t,
        "logical_xor",
        "Whether just one is nonzero.",
        ANY,
        |a, b| logical(a, b, Expr::differs),
    );
    binary(t, "bitwise_and", "`x1 & x2`.", BITS, |a, b| a & b);
    binary(
        t,
        "bitwise_or",
        "`x1` or `x2`, bit by bit.",
        BITS,
        |a, b| a | b,
    );
    binary(t, "bitwise_xor", "`x1 ^ x2`.", BITS, |a, b| a ^ b);
    binary(t, "left_shift", "`x1 << x2`.", BITS, |a, b| a << b);
    binary(
        t,
        "right_shift",
        "`x1 >> x2`, arithmetic for signed types.",
        BITS,
        |a, b| a >> b,
    );

    for (name, intrinsic, doc) in [
        ("exp", Intrinsic::Exp, "The exponential."),
        ("log", Intrinsic::Log, "The natural logarithm."),
        ("sqrt", Intrinsic::Sqrt, "The square root."),
        ("rsqrt", Intrinsic::Rsqrt, "`1 / sqrt(x)`."),
        ("sigmoid", Intrinsic::Sigmoid, "`1 / (1 + exp(-x))`."),
        ("erf", Intrinsic::Erf, "The error function."),
        ("sin", Intrinsic::Sin, "The sine."),
        ("cos", Intrinsic::Cos, "The cosine."),
        ("tan", Intrinsic::Tan, "The tangent."),
        ("asin", Intrinsic::Asin, "The inverse sine."),
        ("acos", Intrinsic::Acos, "The inverse cosine."),
        ("atan", Intrinsic::Atan, "The inverse tangent."),
        ("sinh", Intrinsic::Sinh, "The hyperbolic sine."),
        ("cosh", Intrinsic::Cosh, "The hyperbolic cosine."),
        ("tanh", Intrinsic::Tanh, "The hyperbolic tangent."),
        ("asinh", Intrinsic::Asinh, "The inverse hyperbolic sine."),
        ("acosh", Intrinsic::Acosh, "The inverse hyperbolic cosine."),
        ("atanh", Intrinsic::Atanh, "The inverse hyperbolic tangent."),
    ] {
        unary(t, name, doc, FLOATS, move |x| x.apply(intrinsic));
    }
    unary(t, "floor", "Rounds down.", ANY, |x| {
        rounded(x, Intrinsic::Floor)
    });
    unary(t, "ceil", "Rounds up.", ANY, |x| {
        rounded(x, Intrinsic::Ceil)
    });
    unary(t, "trunc", "Rounds toward zero.", ANY, |x| {
        rounded(x, Intrinsic::Trunc)
    });
    unary(
        t,
        "round",
        "Rounds to the nearest integer, ties to even.",
        ANY,
        |x| rounded(x, Intrinsic::Round),
    );
    unary(t, "abs", "The magnitude.", ANY, |x| {
        if x.dtype().is_signed() || x.dtype().is_float() {
            x.apply(Intrinsic::Abs)
        } else {
            x
        }
    });
    unary(t, "negative", "`-x`.", ANY, |x| -x);
    unary(t, "square", "`x * x`.", ANY, |x| &x * &x);
    unary_in_context(t, "sign", "-1, 0 or 1.", ANY, |c, x| {
        let constant = |value| Expr::int(value, x.dtype());
        // What is neither above nor below 0 is a zero or a NaN.
        let rest = if c.keeps_nan { x.clone() } else { constant(0) };
        let unless_positive = Expr::select(x.clone().lt(0), constant(-1), rest);
        Expr::select(x.clone().gt(0), constant(1), unless_positive)
    });
    unary(t, "bitwise_not", "`~x`.", BITS, |x| {
        x.apply(Intrinsic::BitNot)
    });
    unary(t, "logical_not", "Whether it is zero.", ANY, |x| {
        (!x.clone().cast(DType::BOOL)).cast(x.dtype())
    });
    unary(t, "isnan", "Whether it is NaN.", ANY, |x| {
        test(x, false, |x| x.apply(Intrinsic::IsNan))
    });
    unary(t, "isinf", "Whether it is infinite.", ANY, |x| {
        test(x, false, |x| x.apply(Intrinsic::Abs).equals(f64::INFINITY))
    });
    unary(
        t,
        "isfinite",
        "Whether it is neither infinite nor NaN.",
        ANY,
        |x| test(x, true, |x| x.apply(Intrinsic::Abs).lt(f64::INFINITY)),
    );
    for (name, signature) in [
        ("astype", "x; dtype"),
        ("wrap_param", "data; dtype='float32'"),
    ] {
        t.kernel(name, signature, "Converts each element to `dtype`.", |c| {
            let x = c.tensor(0)?;
            Ok(c.compute(&x.shape, c.dtype("dtype", x.dtype)?, |i| x.at(i)))
        });
    }
    t.kernel(
        "clip",
        "x, min, max",
        "Limits each element to the range from `min` to `max`.",
        |c| {
            let (x, low, high) = (c.tensor(0)?, c.number(1)?, c.number(2)?);
            Ok(c.compute(&x.shape, x.dtype, |i| {
                let capped = c.minimum(x.at(i), saturated(high, x.dtype));
                c.maximum(capped, saturated(low, x.dtype))
            }))
        },
    );
    t.kernel("ewise_fma", "x1, x2, x3", "`x1 * x2 + x3`.", |c| {
        let arrays = [c.tensor(0)?, c.tensor(1)?, c.tensor(2)?];
        map(c, &arrays, c.common_dtype(&arrays)?, |x| {
            &x[0] * &x[1] + &x[2]
        })
    });
    t.kernel(
        "where",
        "condition, x1, x2",
        "`x1` where the condition holds, and `x2` elsewhere.",
        |c| {
            let arrays = [
                c.tensor_of(0, "a tensor of bools", DType::is_bool)?,
                c.tensor(1)?,
                c.tensor(2)?,
            ];
            map(c, &arrays, c.common_dtype(&arrays[1..])?, |x| {
                Expr::select(x[0].clone(), x[1].clone(), x[2].clone())
            })
        },
    );
    t.expansion(
        "masked_fill",
        "x, mask, value",
        "`value` where the mask holds, and `x` elsewhere.",
        |c, b| {
            let filled = b.call("full_like", &[&c.arg(0), &c.arg(2)])?;
            b.call("where", &[&c.arg(1), &filled, &c.arg(0)])
        },
    );
    t.kernel(
        "quantize",
        "data, scale, zero_point; axis=-1, out_dtype='int8'",
        "`round(data / scale) + zero_point`, saturated.",
        |c| {
            quantization(c, |x, scale, zero, dtype| {
                let scaled = x / scale;
                let shifted = if dtype.is_float() {
                    scaled
                } else {
                    scaled.apply(Intrinsic::Round)
                }
                .cast(DType::F32)
                    + zero.cast(DType::F32);
                shifted
                    .min(Expr::highest(dtype).cast(DType::F32))
                    .max(Expr::lowest(dtype).cast(DType::F32))
            })
        },
    );
    t.kernel(
        "dequantize",
        "data, scale, zero_point; axis=-1, out_dtype='float32'",
        "`(data - zero_point) * scale`.",
        |c| {
            quantization(c, |x, scale, zero, _| {
                let exact = if x.dtype().is_float() {
                    DType::F32
                } else {
                    DType::I32
                };
                (x.cast(exact) - zero.cast(exact)).cast(DType::F32) * scale.cast(DType::F32)
            })
        },
    );
    activations(t);
}

fn activations(t: &mut Table) {
    t.family("Activations");
    fn relu(c: &Context, x: Expr) -> Expr {
        let zero = Expr::int(0, x.dtype());
        c.maximum(x, zero)
    }
    unary_in_context(t, "nn.relu", "`max(x, 0)`.", ANY, relu);
    unary_in_context(t, "nn.relu6", "`min(max(x, 0), 6)`.", ANY, |c, x| {
        let six = Expr::int(6, x.dtype());
        c.minimum(relu(c, x), six)
    });
    unary(t, "nn.silu", "`x * sigmoid(x)`.", FLOATS, |x| {
        &x * x.clone().apply(Intrinsic::Sigmoid)
    });
    unary(
        t,
        "nn.gelu",
        "`x` times the normal distribution function of `x`.",
        FLOATS,
        |x| &x * ((&x * FRAC_1_SQRT_2).apply(Intrinsic::Erf) * 0.5 + 0.5),
    );
    unary(
        t,
        "nn.gelu_tanh",
        "GELU, approximated with `tanh`.",
        FLOATS,
        |x| {
            &x * 0.5
                * ((&x * FRAC_2_PI.sqrt() * (&x * &x * 0.044715 + 1.0)).apply(Intrinsic::Tanh)
                    + 1.0)
        },
    );
    unary(
        t,
        "nn.selu",
        "The scaled exponential linear unit.",
        FLOATS,
        |x| {
            let below = (x.clone().apply(Intrinsic::Exp) - 1.0) * 1.6732632423543772;
            Expr::select(x.clone().lt(0), below, x) * 1.0507009873554805
        },
    );
    t.kernel(
        "nn.leakyrelu",
        "data; alpha=0.01",
        "`x` where it is positive, and `alpha * x` elsewhere.",
        |c| {
            let (x, alpha) = (c.floats(0)?, c.float("alpha")?);
            Ok(c.compute(&x.shape, x.dtype, |i| {
                Expr::select(x.at(i).gt(0), x.at(i), x.at(i) * alpha)
            }))
        },
    );
    t.kernel(
        "nn.prelu",
        "data, alpha; axis=1",
        "A leaky ReLU with one slope for each index of `axis`.",
        |c| {
            let (x, alpha) = (c.floats(0)?, c.ranked(1, 1)?);
            let slope = along(c, alpha, x, "axis")?;
            Ok(c.compute(&x.shape, c.common_dtype(&[x, alpha])?, |i| {
                Expr::select(x.at(i).gt(0), x.at(i), x.at(i) * slope(i))
            }))
        },
    );
    t.kernel(
        "nn.softplus",
        "data; beta=1.0, threshold=20.0",
        "`log(1 + exp(beta * x)) / beta`, or `x` past the threshold.",
        |c| {
            let (x, beta, threshold) = (c.floats(0)?, c.float("beta")?, c.float("threshold")?);
            Ok(c.compute(&x.shape, x.dtype, |i| {
                let smooth = (x.at(i) * beta)
                    .apply(Intrinsic::Exp)
                    .apply(Intrinsic::Log1p)
                    * beta.recip();
                Expr::select((x.at(i) * beta).gt(threshold), x.at(i), smooth)
            }))
        },
    );
    t.expansion(
        "nn.dropout",
        "data; rate=0.5",
        "As at inference: the data unchanged, and a mask of ones.",
        |c, b| {
            Ok(Atom::Tuple(vec![
                c.arg(0),
                b.call("ones_like", &[&c.arg(0)])?,
            ]))
        },
    );
}

fn unary(
    t: &mut Table,
    name: &'static str,
    doc: &'static str,
    domain: Domain,
    f: impl Fn(Expr) -> Expr + Send + Sync + 'static,
) {
    unary_in_context(t, name, doc, domain, move |_, x| f(x));
}

fn unary_in_context(
    t: &mut Table,
    name: &'static str,
    doc: &'static str,
    domain: Domain,
    f: impl Fn(&Context, Expr) -> Expr + Send + Sync + 'static,
) {
    t.kernel(
        name,
        if name.starts_with("nn.") { "data" } else { "x" },
        doc,
        move |c| {
            let x = c.tensor(0)?;
            let dtype = result_dtype(c, x.dtype, domain)?;
            Ok(c.compute(
                &x.shape,
                if name.starts_with("is") {
                    DType::BOOL
                } else {
                    dtype
                },
                |i| f(c, x.at(i)),
            ))
        },
    );
}

fn binary(
    t: &mut Table,
    name: &'static str,
    doc: &'static str,
    domain: Domain,
    f: fn(Expr, Expr) -> Expr,
) {
    binary_in_context(t, name, doc, domain, move |_, a, b| f(a, b));
}

fn binary_in_context(
    t: &mut Table,
    name: &'static str,
    doc: &'static str,
    domain: Domain,
    f: impl Fn(&Context, Expr, Expr) -> Expr + Send + Sync + 'static,
) {
    let compares = ["equal", "less", "greater"]
        .iter()
        .any(|word| name.contains(word));
    t.kernel(name, "x1, x2", doc, move |c| {
        let arrays = [&c.array(0)?, &c.array(1)?];
        let dtype = result_dtype(c, c.common_dtype(&arrays)?, domain)?;
        map(
            c,
            &arrays,
            if compares { DType::BOOL } else { dtype },
            |x| f(c, x[0].clone(), x[1].clone()),
        )
    });
}

fn result_dtype(c: &Context, dtype: DType, (wanted, accepts): Domain) -> Result<DType> {
    ensure!(
        c,
        dtype.is_void() || accepts(dtype),
        "needs {wanted}, got {dtype}"
    );
    Ok(dtype)
}

fn map(
    c: &Context,
    arrays: &[&Array],
    dtype: DType,
    f: impl FnOnce(&[Expr]) -> Expr,
) -> Result<Array> {
    let shape = arrays.iter().try_fold(Vec::new(), |shape, array| {
        broadcast(c, &shape, &array.shape)
    })?;
    Ok(c.compute(&shape, dtype, |i| {
        f(&arrays
            .iter()
            .map(|array| array.broadcast_at(i))
            .collect::<Vec<_>>())
    }))
}

/// The shape that two broadcast to. Only a literal 1 stretches: a symbolic size must equal the other.
pub(super) fn broadcast(c: &Context, a: &[Expr], b: &[Expr]) -> Result<Vec<Expr>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (extent, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if other.is_int(1) || extent == other {
            continue;
        }
        if !extent.is_int(1) {
            let is_literal = extent.as_int().and(other.as_int()).is_some();
            let rule = if is_literal {
                "equal or 1"
            } else {
                "equal, since only a 1 that is written out stretches"
            };
            let message = || {
                format!(
                    "cannot broadcast {} with {}: sizes must be {rule}",
                    tuple(a),
                    tuple(b)
                )
            };
            c.require(extent.clone().equals(other), message)?;
        }
        if extent.is_int(1) || other.as_int().is_some() || other.size() < extent.size() {
            *extent = other.clone();
        }
    }
    Ok(shape)
}

/// Reads a parameter that has one value in all, or one for each index of an axis of `x`.
fn along<'a>(
    c: &Context,
    values: &'a Array,
    x: &Array,
    key: &str,
) -> Result<impl Fn(&[Expr]) -> Expr + use<'a>> {
    ensure!(
        c,
        values.rank() <= 1,
        "needs a number or a vector for `{}`, got {}",
        values.name,
        values.ty()
    );
    let axis = if values.count().is_int(1) {
        None
    } else {
        Some(c.axis(key, x.rank())?)
    };
    if let Some(axis) = axis {
        c.equal(
            &values.shape[0],
            &x.shape[axis],
            format_args!("one `{}` for each index of axis {axis}", values.name),
        )?;
    }
    Ok(move |i: &[Expr]| values.flat_at(&axis.map_or(Expr::i64(0), |axis| i[axis].clone())))
}

fn quantization(c: &Context, f: fn(Expr, Expr, Expr, DType) -> Expr) -> Result<Array> {
    let (x, dtype) = (c.tensor(0)?, c.dtype("out_dtype", DType::VOID)?);
    let (scale, zero) = (
        along(c, c.floats(1)?, x, "axis")?,
        along(c, c.tensor(2)?, x, "axis")?,
    );
    Ok(c.compute(&x.shape, dtype, |i| f(x.at(i), scale(i), zero(i), dtype)))
}

fn rounded(x: Expr, rounding: Intrinsic) -> Expr {
    if x.dtype().is_float() {
        x.apply(rounding)
    } else {
        x
    }
}

fn test(x: Expr, for_integers: bool, for_floats: fn(Expr) -> Expr) -> Expr {
    if x.dtype().is_float() {
        for_floats(x)
    } else {
        Expr::bool(for_integers)
    }
}

fn logical(a: Expr, b: Expr, f: fn(Expr, Expr) -> Expr) -> Expr {
    f(a.cast(DType::BOOL), b.cast(DType::BOOL))
}

/// A bound in `dtype`. One that the type cannot hold limits nothing.
fn saturated(bound: Expr, dtype: DType) -> Expr {
    let value = bound
        .as_int()
        .map(i128::from)
        .or(bound.as_float().map(|value| value as i128));
    match (dtype.integer_range(), value) {
        (Some((least, greatest)), Some(value)) => {
            Expr::int(value.clamp(least, greatest) as i64, dtype)
        }
        _ => bound.cast(dtype),
    }
}

fn floor_mod(a: Expr, b: Expr) -> Expr {
    let rest = a % &b;
    if !rest.dtype().is_float() {
        return rest;
    }
    let wrong_sign = rest
        .clone()
        .differs(0)
        .and(rest.clone().lt(0).differs(b.clone().lt(0)));
    Expr::select(wrong_sign, &rest + b, rest)
}

fn power(base: Expr, exponent: Expr) -> Expr {
    let dtype = base.dtype();
    match exponent
        .as_float()
        .or(exponent.as_int().map(|value| value as f64))
    {
        Some(1.0) => base,
        Some(2.0) => &base * &base,
        Some(3.0) => &base * &base * &base,
        _ if dtype.is_float() => Expr::intrinsic(Intrinsic::Pow, vec![base, exponent]),
        _ => integer_power(base, exponent),
    }
}

/// Exact, by squaring. Six bits of the exponent are enough: with more, only 0, 1 and -1 do not overflow.
fn integer_power(base: Expr, exponent: Expr) -> Expr {
    let one = Expr::int(1, base.dtype());
    let factor = |bit: i64, power: &Expr| {
        Expr::select(
            (&exponent & (1i64 << bit)).differs(0),
            power.clone(),
            one.clone(),
        )
    };
    let squares = std::iter::successors(Some(base.clone()), |power| Some(power * power));
    let product = Expr::product((0..6).zip(squares).map(|(bit, power)| factor(bit, &power)));
    let vanishes = base.clone().equals(0).and(exponent.clone().differs(0));
    let is_fraction = exponent
        .clone()
        .lt(0)
        .and(base.clone().differs(1))
        .and(base.differs(-1));
    Expr::select(vanishes.or(is_fraction), Expr::int(0, one.dtype()), product)
}

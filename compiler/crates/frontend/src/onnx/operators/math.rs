//! Elementwise operators, activations, products and quantization.

use super::prelude::*;
use crate::onnx::tensor::dtype;

#[rustfmt::skip]
const UNARY: &[(&str, &str)] = &[
    ("Abs", "abs"), ("Acos", "acos"), ("Acosh", "acosh"), ("Asin", "asin"), ("Asinh", "asinh"), ("Atan", "atan"),
    ("Atanh", "atanh"), ("BitwiseNot", "bitwise_not"), ("Ceil", "ceil"), ("Cos", "cos"), ("Cosh", "cosh"),
    ("Erf", "erf"), ("Exp", "exp"), ("Floor", "floor"), ("IsNaN", "isnan"), ("Log", "log"), ("Neg", "negative"),
    ("Not", "logical_not"), ("Relu", "nn.relu"), ("Round", "round"), ("Sigmoid", "sigmoid"), ("Sign", "sign"),
    ("Sin", "sin"), ("Sinh", "sinh"), ("Softplus", "nn.softplus"), ("Sqrt", "sqrt"), ("Tan", "tan"), ("Tanh", "tanh"),
];

#[rustfmt::skip]
const BINARY: &[(&str, &str)] = &[
    ("Add", "add"), ("And", "logical_and"), ("BitwiseAnd", "bitwise_and"), ("BitwiseOr", "bitwise_or"),
    ("BitwiseXor", "bitwise_xor"), ("Div", "divide"), ("Equal", "equal"), ("Greater", "greater"),
    ("GreaterOrEqual", "greater_equal"), ("Less", "less"), ("LessOrEqual", "less_equal"), ("Mul", "multiply"),
    ("Or", "logical_or"), ("Sub", "subtract"), ("Xor", "logical_xor"),
];

pub(super) fn define(t: &mut Table) {
    for (name, relax) in UNARY {
        t.one(name, move |n| Ok(op!(n, relax, n.input(0)?)));
    }
    for (name, relax) in BINARY {
        t.one(name, move |n| binary(n, relax));
    }
    for (name, relax) in [("Max", "maximum"), ("Min", "minimum"), ("Sum", "add")] {
        t.one(name, move |n| variadic(n, relax));
    }
    t.one("Mean", |n| {
        Ok(op!(
            n,
            "divide",
            variadic(n, "add")?,
            n.number(n.inputs.len() as f64, &n.input(0)?)?
        ))
    });
    t.one("Mod", |n| {
        binary(
            n,
            if n.flag("fmod", false) {
                "mod"
            } else {
                "floor_mod"
            },
        )
    });
    t.one("BitShift", |n| {
        binary(
            n,
            n.choice(
                "direction",
                &[("LEFT", "left_shift"), ("RIGHT", "right_shift")],
            )?,
        )
    });
    t.one("Pow", |n| {
        let (base, exponent) = (n.input(0)?, n.input(1)?);
        let (own, other) = (n.type_of(&base)?.1, n.type_of(&exponent)?.1);
        let common = if other.is_float() && !own.is_float() {
            DType::F64
        } else {
            own
        };
        n.cast(
            &op!(
                n,
                "power",
                n.cast(&base, common)?,
                n.cast(&exponent, common)?
            ),
            own,
        )
    });
    t.one("Where", |n| {
        Ok(op!(n, "where", n.input(0)?, n.input(1)?, n.input(2)?))
    });
    t.one("Cast", |n| n.cast(&n.input(0)?, dtype(n.int("to", 0))?));
    t.one("CastLike", |n| {
        n.cast(&n.input(0)?, n.type_of(&n.input(1)?)?.1)
    });
    t.one("Clip", |n| {
        let mut x = n.input(0)?;
        for (index, key, limit) in [(1, "min", "maximum"), (2, "max", "minimum")] {
            let old = n
                .attribute(key)
                .map(|_| n.number(n.float(key, 0.0), &x))
                .transpose()?;
            if let Some(bound) = n.optional(index)?.or(old) {
                x = op!(n, limit, bound, x);
            }
        }
        Ok(x)
    });
    activations(t);
    t.one("MatMul", |n| Ok(op!(n, "matmul", n.input(0)?, n.input(1)?)));
    t.one("Gemm", gemm);
    t.one("Einsum", |n| {
        Ok(op!(n, "einsum", Atom::Tuple(n.all_inputs()?); subscripts = n.text("equation", "")))
    });
    t.one("MatMulInteger", |n| {
        let rows = n
            .optional(2)?
            .map(|zero| {
                if n.shape(2)?.len() == 1 {
                    n.along(&zero, 0, 2)
                } else {
                    Ok(zero)
                }
            })
            .transpose()?;
        Ok(op!(
            n,
            "matmul",
            centred(n, 0, rows)?,
            centred(n, 1, n.optional(3)?)?
        ))
    });
    t.one("QuantizeLinear", |n| {
        let own = n
            .optional(2)?
            .map(|zero| n.type_of(&zero))
            .transpose()?
            .map(|(_, dtype)| dtype);
        quantization(
            n,
            "quantize",
            own.map_or_else(|| dtype(n.int("output_dtype", 0).max(2)), Ok)?,
        )
    });
    t.one("DequantizeLinear", |n| {
        let stated = n.int("output_dtype", 0);
        quantization(
            n,
            "dequantize",
            if stated == 0 {
                n.type_of(&n.input(1)?)?.1
            } else {
                dtype(stated)?
            },
        )
    });
    t.many("DynamicQuantizeLinear", |n| {
        let x = n.input(0)?;
        let zero = n.number(0.0, &x)?;
        let (low, high) = (op!(n, "minimum", op!(n, "min", x), zero), op!(n, "maximum", op!(n, "max", x), zero));
        let range = op!(n, "subtract", high, low);
        let scale = op!(
            n,
            "where",
            op!(n, "equal", range, zero),
            n.number(1.0, &x)?,
            op!(n, "divide", range, n.number(255.0, &x)?)
        );
        let origin =
            op!(n, "quantize", op!(n, "negative", low), scale, n.cast(&zero, DType::U8)?; out_dtype = DType::U8);
        Ok(vec![op!(n, "quantize", x, scale, origin; out_dtype = DType::U8), scale, origin])
    });
}

/// Makes a constant of the input's element type.
type Number<'a> = &'a dyn Fn(f64) -> Atom;

fn unary(t: &mut Table, name: &'static str, f: fn(&Node, &Atom, Number) -> Result<Atom>) {
    t.one(name, move |n| {
        let x = n.input(0)?;
        let dtype = n.type_of(&x)?.1;
        f(n, &x, &|value| {
            Tensor::scalar(dtype, tirlab_ir::Scalar::Float(value)).into()
        })
    });
}

fn activations(t: &mut Table) {
    fn exponential(n: &Node, x: &Atom, exponent: &Atom, alpha: Atom) -> Result<Atom> {
        let below = op!(
            n,
            "multiply",
            op!(n, "subtract", op!(n, "exp", exponent), n.number(1.0, x)?),
            alpha
        );
        Ok(op!(
            n,
            "where",
            op!(n, "less", x, n.number(0.0, x)?),
            below,
            x
        ))
    }
    fn hard_sigmoid(n: &Node, x: &Atom, alpha: Atom, beta: Atom) -> Result<Atom> {
        Ok(op!(
            n,
            "clip",
            op!(n, "add", op!(n, "multiply", x, alpha), beta),
            Atom::Prim(Expr::i64(0)),
            Atom::Prim(Expr::i64(1))
        ))
    }
    unary(t, "Reciprocal", |n, x, k| Ok(op!(n, "divide", k(1.0), x)));
    unary(t, "LeakyRelu", |n, x, _| {
        Ok(op!(n, "nn.leakyrelu", x; alpha = n.float("alpha", 0.01)))
    });
    unary(t, "Gelu", |n, x, _| {
        Ok(op!(
            n,
            n.choice(
                "approximate",
                &[("none", "nn.gelu"), ("tanh", "nn.gelu_tanh")]
            )?,
            x
        ))
    });
    unary(t, "Elu", |n, x, k| {
        exponential(n, x, x, k(n.float("alpha", 1.0)))
    });
    unary(t, "Celu", |n, x, k| {
        exponential(
            n,
            x,
            &op!(n, "divide", x, k(n.float("alpha", 1.0))),
            k(n.float("alpha", 1.0)),
        )
    });
    unary(t, "Selu", |n, x, k| {
        Ok(op!(
            n,
            "multiply",
            exponential(n, x, x, k(n.float("alpha", 1.673_263_2)))?,
            k(n.float("gamma", 1.050_701))
        ))
    });
    unary(t, "HardSigmoid", |n, x, k| {
        hard_sigmoid(n, x, k(n.float("alpha", 0.2)), k(n.float("beta", 0.5)))
    });
    unary(t, "HardSwish", |n, x, k| {
        Ok(op!(
            n,
            "multiply",
            x,
            hard_sigmoid(n, x, k(1.0 / 6.0), k(0.5))?
        ))
    });
    unary(t, "Swish", |n, x, k| {
        Ok(op!(
            n,
            "multiply",
            x,
            op!(
                n,
                "sigmoid",
                op!(n, "multiply", x, k(n.float("alpha", 1.0)))
            )
        ))
    });
    unary(t, "Mish", |n, x, _| {
        Ok(op!(
            n,
            "multiply",
            x,
            op!(n, "tanh", op!(n, "nn.softplus", x))
        ))
    });
    unary(t, "Softsign", |n, x, k| {
        Ok(op!(n, "divide", x, op!(n, "add", op!(n, "abs", x), k(1.0))))
    });
    unary(t, "ThresholdedRelu", |n, x, k| {
        Ok(op!(
            n,
            "where",
            op!(n, "greater", x, k(n.float("alpha", 1.0))),
            x,
            k(0.0)
        ))
    });
    unary(t, "PRelu", |n, x, k| {
        Ok(op!(
            n,
            "where",
            op!(n, "less", x, k(0.0)),
            op!(n, "multiply", x, n.input(1)?),
            x
        ))
    });
    unary(t, "Shrink", |n, x, k| {
        let (bias, limit) = (k(n.float("bias", 0.0)), n.float("lambd", 0.5));
        let above = op!(
            n,
            "where",
            op!(n, "greater", x, k(limit)),
            op!(n, "subtract", x, bias),
            k(0.0)
        );
        Ok(op!(
            n,
            "where",
            op!(n, "less", x, k(-limit)),
            op!(n, "add", x, bias),
            above
        ))
    });
    unary(t, "IsInf", |n, x, k| {
        Ok(
            match (
                n.flag("detect_negative", true),
                n.flag("detect_positive", true),
            ) {
                (true, true) => op!(n, "isinf", x),
                (false, false) => op!(n, "zeros_like", x; dtype = DType::BOOL),
                (negative, _) => op!(
                    n,
                    "equal",
                    x,
                    k(if negative {
                        f64::NEG_INFINITY
                    } else {
                        f64::INFINITY
                    })
                ),
            },
        )
    });
}

fn binary(n: &Node, name: &str) -> Result<Atom> {
    let mut right = n.input(1)?;
    // Before operator set 7, `axis` says where the second operand's axes start.
    if n.opset < 7 && n.attribute("axis").is_some() {
        let mut shape = n.shape(1)?;
        shape.resize(
            (n.shape(0)?.len() - n.axis(0)?).max(shape.len()),
            Expr::i64(1),
        );
        right = n.reshape(&right, shape)?;
    }
    Ok(op!(n, name, n.input(0)?, right))
}

fn variadic(n: &Node, name: &str) -> Result<Atom> {
    (1..n.inputs.len()).try_fold(n.input(0)?, |result, index| {
        Ok(op!(n, name, result, n.input(index)?))
    })
}

fn gemm(n: &Node) -> Result<Atom> {
    let operand = |index: usize, key: &str| -> Result<Atom> {
        let (x, rank) = (n.input(index)?, n.shape(index)?.len());
        if !n.flag(key, false) || rank < 2 {
            return Ok(x);
        }
        Ok(op!(n, "permute_dims", x; axes = axes((0..rank - 2).chain([rank - 1, rank - 2]))))
    };
    let scaled = |x: Atom, key: &str| -> Result<Atom> {
        Ok(if n.float(key, 1.0) == 1.0 {
            x
        } else {
            op!(n, "multiply", x, n.number(n.float(key, 1.0), &x)?)
        })
    };
    let product = scaled(
        op!(n, "matmul", operand(0, "transA")?, operand(1, "transB")?),
        "alpha",
    )?;
    Ok(if n.has(2) && n.float("beta", 1.0) != 0.0 {
        op!(n, "add", product, scaled(n.input(2)?, "beta")?)
    } else {
        product
    })
}

/// An input as int32, less its zero point.
pub(super) fn centred(n: &Node, index: usize, zero: Option<Atom>) -> Result<Atom> {
    let x = n.cast(&n.input(index)?, DType::I32)?;
    zero.map_or(Ok(x.clone()), |zero| {
        Ok(op!(n, "subtract", x, n.cast(&zero, DType::I32)?))
    })
}

fn quantization(n: &Node, name: &str, dtype: DType) -> Result<Atom> {
    if n.int("block_size", 0) != 0 {
        return Err(n.unsupported("a `block_size`"));
    }
    let zero = n
        .optional(2)?
        .unwrap_or_else(|| Tensor::scalar(DType::I8, tirlab_ir::Scalar::Int(0)).into());
    // ONNX ignores the axis of a lone scale, but TVM checks it.
    let axis = if n.shape(1)?.is_empty() && n.shape(0)?.len() < 2 {
        0
    } else {
        n.int("axis", 1)
    };
    Ok(op!(n, name, n.input(0)?, n.input(1)?, zero; axis = axis, out_dtype = dtype))
}

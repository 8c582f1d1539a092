//! Activation functions.

use super::math::in_floats;
use super::prelude::*;
use crate::onnx::proto;

pub(super) fn define(t: &mut Table) {
    t.one("Relu", |n| Ok(op!(n, "nn.relu", n.input(0)?)));
    unary(t, "Sigmoid", |n, x| Ok(op!(n, "sigmoid", x)));
    unary(t, "Softplus", |n, x| Ok(op!(n, "nn.softplus", x)));
    unary(t, "LeakyRelu", |n, x| {
        Ok(op!(n, "nn.leakyrelu", x; alpha = n.float("alpha", 0.01)))
    });
    unary(t, "Gelu", gelu);
    unary(t, "GeGLU", |n, x| {
        Ok(op!(n, "multiply", gelu(n, x)?, n.input(1)?))
    });
    unary(t, "Swish", |n, x| swish(n, x, n.float("alpha", 1.0)));
    unary(t, "SwiGLU", |n, x| {
        Ok(op!(
            n,
            "multiply",
            swish(n, x, n.float("alpha", 1.0))?,
            n.input(1)?
        ))
    });
    unary(t, "Elu", |n, x| exponential(n, x, x, n.float("alpha", 1.0)));
    unary(t, "Celu", |n, x| {
        let alpha = n.float("alpha", 1.0);
        exponential(n, x, &n.with_number("divide", x, alpha)?, alpha)
    });
    unary(t, "Selu", |n, x| {
        let unscaled = exponential(n, x, x, n.float("alpha", 1.673_263_2))?;
        n.scaled(&unscaled, n.float("gamma", 1.050_701))
    });
    unary(t, "HardSigmoid", |n, x| {
        hard_sigmoid(n, x, n.float("alpha", 0.2), n.float("beta", 0.5))
    });
    unary(t, "HardSwish", |n, x| {
        Ok(op!(n, "multiply", x, hard_sigmoid(n, x, 1.0 / 6.0, 0.5)?))
    });
    unary(t, "Mish", |n, x| {
        Ok(op!(
            n,
            "multiply",
            x,
            op!(n, "tanh", op!(n, "nn.softplus", x))
        ))
    });
    unary(t, "Softsign", |n, x| {
        Ok(op!(
            n,
            "divide",
            x,
            n.with_number("add", &op!(n, "abs", x), 1.0)?
        ))
    });
    unary(t, "ThresholdedRelu", |n, x| {
        let passes = n.with_number("greater", x, n.float("alpha", 1.0))?;
        Ok(op!(n, "where", passes, x, n.number(0.0, x)?))
    });
    unary(t, "Shrink", |n, x| in_floats(n, x, |x| shrink(n, x)));
    t.one("PRelu", parametric_relu);
}

fn unary(t: &mut Table, name: &'static str, f: fn(&Node, &Atom) -> Result<Atom>) {
    t.composite(name, move |n| f(n, &n.input(0)?));
}

fn gelu(n: &Node, x: &Atom) -> Result<Atom> {
    let forms = [("none", "nn.gelu"), ("tanh", "nn.gelu_tanh")];
    Ok(op!(n, n.choice("approximate", &forms)?, x))
}

pub(super) fn swish(n: &Node, x: &Atom, alpha: f64) -> Result<Atom> {
    Ok(op!(
        n,
        "multiply",
        x,
        op!(n, "sigmoid", n.scaled(x, alpha)?)
    ))
}

/// `alpha * (exp(exponent) - 1)` where `x` is negative, and `x` elsewhere.
fn exponential(n: &Node, x: &Atom, exponent: &Atom, alpha: f64) -> Result<Atom> {
    let below = n.with_number("subtract", &op!(n, "exp", exponent), 1.0)?;
    Ok(op!(
        n,
        "where",
        n.with_number("less", x, 0.0)?,
        n.scaled(&below, alpha)?,
        x
    ))
}

fn hard_sigmoid(n: &Node, x: &Atom, alpha: f64, beta: f64) -> Result<Atom> {
    let line = n.with_number("add", &n.scaled(x, alpha)?, beta)?;
    Ok(op!(
        n,
        "clip",
        line,
        Atom::Prim(Expr::i64(0)),
        Atom::Prim(Expr::i64(1))
    ))
}

fn shrink(n: &Node, x: &Atom) -> Result<Atom> {
    let (bias, limit) = (n.float("bias", 0.0), n.float("lambd", 0.5));
    let (is_above, is_below) = (
        n.with_number("greater", x, limit)?,
        n.with_number("less", x, -limit)?,
    );
    let rest = op!(
        n,
        "where",
        is_above,
        n.with_number("subtract", x, bias)?,
        n.number(0.0, x)?
    );
    Ok(op!(
        n,
        "where",
        is_below,
        n.with_number("add", x, bias)?,
        rest
    ))
}

fn parametric_relu(n: &Node) -> Result<Atom> {
    let (x, mut slope, rank) = (n.input(0)?, n.input(1)?, n.shape(0)?.len());
    // Before operator set 7, a vector holds one slope for each channel.
    if n.opset < 7 && rank > 2 && n.shape(1)?.len() == 1 {
        slope = n.along(&slope, 1, rank)?;
    }
    let below = n.elementwise("multiply", vec![x.clone(), slope])?;
    n.elementwise("where", vec![n.with_number("less", &x, 0.0)?, below, x])
}

/// An activation that another operator names in an attribute.
pub(super) struct Activation {
    name: &'static str,
    /// Each parameter's name and value. One that is left out has its default.
    parameters: Vec<(&'static str, f32)>,
}

/// Those that may be named, and their parameters in order.
const NAMED: &[(&str, &[&str])] = &[
    ("Affine", &["alpha", "beta"]),
    ("Clip", &["min", "max"]),
    ("Elu", &["alpha"]),
    ("HardSigmoid", &["alpha", "beta"]),
    ("HardSwish", &[]),
    ("LeakyRelu", &["alpha"]),
    ("Relu", &[]),
    ("ScaledTanh", &["alpha", "beta"]),
    ("Selu", &["alpha", "gamma"]),
    ("Sigmoid", &[]),
    ("Softplus", &[]),
    ("Softsign", &[]),
    ("Tanh", &[]),
    ("ThresholdedRelu", &["alpha"]),
];

impl Activation {
    /// `parameter` gives the value of each of its parameters in turn, by name.
    pub(super) fn named(
        n: &Node,
        name: &str,
        mut parameter: impl FnMut(&str) -> Option<f32>,
    ) -> Result<Activation> {
        let Some((name, keys)) = NAMED
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
        else {
            return Err(n.unsupported(format_args!("the activation {name:?}")));
        };
        let parameters = keys.iter().filter_map(|key| Some((*key, parameter(key)?)));
        Ok(Activation {
            name,
            parameters: parameters.collect(),
        })
    }

    pub(super) fn apply(&self, n: &Node, x: &Atom) -> Result<Atom> {
        let values: Vec<_> = self
            .parameters
            .iter()
            .map(|(_, value)| proto::Attribute::float(*value))
            .collect();
        let keys = self.parameters.iter().map(|(key, _)| *key);
        let n = &Node {
            attributes: keys.zip(&values).collect(),
            ..n.with_tensors([x.clone()])
        };
        match self.name {
            "Affine" => n.with_number(
                "add",
                &n.scaled(x, n.float("alpha", 1.0))?,
                n.float("beta", 0.0),
            ),
            "ScaledTanh" => n.scaled(
                &op!(n, "tanh", n.scaled(x, n.float("beta", 1.0))?),
                n.float("alpha", 1.0),
            ),
            name => delegate(name, n),
        }
    }
}

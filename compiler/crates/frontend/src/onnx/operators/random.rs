//! Random numbers. Each is a hash of the node's seed, the steps of the loops around it, and its position.

use std::f64::consts::TAU;

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    type Distribution = fn(&Node, Vec<Expr>) -> Result<Atom>;
    let distributions: [(&str, &str, Distribution); 2] = [
        ("RandomUniform", "RandomUniformLike", uniform),
        ("RandomNormal", "RandomNormalLike", normal),
    ];
    for (shaped, like, distribution) in distributions {
        t.one(shaped, move |n| {
            let shape = n
                .ints("shape")
                .unwrap_or_default()
                .into_iter()
                .map(Expr::i64);
            n.cast(
                &distribution(n, shape.collect())?,
                n.dtype_or("dtype", DType::F32)?,
            )
        });
        t.one(like, move |n| {
            n.cast(
                &distribution(n, n.shape(0)?)?,
                n.dtype_or("dtype", n.dtype(0)?)?,
            )
        });
    }
    t.one("Bernoulli", |n| {
        let chances = n.cast(&n.input(0)?, DType::F32)?;
        let hits = op!(n, "less", draw(n, n.shape(0)?, 0)?, chances);
        n.cast(&hits, n.dtype_or("dtype", n.dtype(0)?)?)
    });
    t.one("Multinomial", multinomial);
    t.composite_many("Dropout", dropout);
}

/// float32 values between 0 and 1. A node that draws twice gives each draw a `stream` of its own.
fn draw(n: &Node, shape: Vec<Expr>, stream: i64) -> Result<Atom> {
    let seed = match n.attribute("seed") {
        Some(seed) => seed.i.unwrap_or(seed.f.unwrap_or(0.0).to_bits().into()),
        // The bits of a float are never negative, so these meet no seed that is one.
        None => !n.emitter.draws.replace(n.emitter.draws.get() + 1),
    };
    let counters = [vec![Expr::i64(stream)], n.emitter.steps.borrow().clone()].concat();
    Ok(op!(n, "_uniform", Atom::Shape(shape), Atom::Shape(counters); seed = seed))
}

fn uniform(n: &Node, shape: Vec<Expr>) -> Result<Atom> {
    let (low, high) = (n.float("low", 0.0), n.float("high", 1.0));
    n.with_number("add", &n.scaled(&draw(n, shape, 0)?, high - low)?, low)
}

/// By the Box–Muller transform.
fn normal(n: &Node, shape: Vec<Expr>) -> Result<Atom> {
    let radius = op!(
        n,
        "sqrt",
        n.scaled(&op!(n, "log", draw(n, shape.clone(), 0)?), -2.0)?
    );
    let standard = op!(
        n,
        "multiply",
        radius,
        op!(n, "cos", n.scaled(&draw(n, shape, 1)?, TAU)?)
    );
    n.with_number(
        "add",
        &n.scaled(&standard, n.float("scale", 1.0))?,
        n.float("mean", 0.0),
    )
}

/// A sample's class is the number of running probabilities that it passes.
fn multinomial(n: &Node) -> Result<Atom> {
    let logits = n.cast(&n.input(0)?, DType::F32)?;
    let [batch, classes] = n.dims(&logits)?;
    let running = op!(n, "cumsum", op!(n, "nn.softmax", logits); axis = 1);
    let bounds = op!(n, "expand_dims", n.slice(&running, 1, Expr::i64(0), classes - 1)?; axis = 1);
    let samples = draw(
        n,
        vec![
            batch,
            Expr::i64(n.positive("sample_size", 1)?),
            Expr::i64(1),
        ],
        0,
    )?;
    let passed = n.cast(
        &op!(n, "less_equal", bounds, samples),
        n.dtype_or("dtype", DType::I32)?,
    )?;
    Ok(op!(n, "sum", passed; axis = 2))
}

fn dropout(n: &Node) -> Result<Vec<Atom>> {
    let x = n.input(0)?;
    if !n.has(2) || n.value(2).is_some_and(|training| training.to_i64s() == [0]) {
        if !n.wants(1) {
            return Ok(vec![x]);
        }
        let dtype = if n.opset < 10 {
            n.dtype(0)?
        } else {
            DType::BOOL
        };
        return Ok(vec![x.clone(), op!(n, "ones_like", x; dtype = dtype)]);
    }
    let ratio = match n.optional(1)? {
        Some(ratio) => n.cast(&ratio, n.dtype(0)?)?,
        None => n.number(0.5, &x)?,
    };
    let ratio = op!(n, "where", n.input(2)?, ratio, n.number(0.0, &x)?);
    let kept = op!(
        n,
        "greater_equal",
        n.cast(&draw(n, n.shape(0)?, 0)?, n.dtype(0)?)?,
        ratio
    );
    let scaled = op!(
        n,
        "divide",
        x,
        op!(n, "subtract", n.number(1.0, &x)?, ratio)
    );
    Ok(vec![
        op!(n, "multiply", scaled, n.cast(&kept, n.dtype(0)?)?),
        kept,
    ])
}

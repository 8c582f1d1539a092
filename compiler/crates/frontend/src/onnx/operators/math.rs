//! Elementwise arithmetic, comparisons and conversions.

use super::prelude::*;
use crate::onnx::tensor::dtype;

#[rustfmt::skip]
const UNARY: &[(&str, &str)] = &[
    ("Abs", "abs"), ("Acos", "acos"), ("Acosh", "acosh"), ("Asin", "asin"), ("Asinh", "asinh"),
    ("Atan", "atan"), ("Atanh", "atanh"), ("BitwiseNot", "bitwise_not"), ("Ceil", "ceil"),
    ("Cos", "cos"), ("Cosh", "cosh"), ("Erf", "erf"), ("Exp", "exp"), ("Floor", "floor"),
    ("IsNaN", "isnan"), ("Log", "log"), ("Log1p", "_log1p"), ("Neg", "negative"),
    ("Not", "logical_not"), ("Round", "round"), ("Sign", "sign"), ("Sin", "sin"), ("Sinh", "sinh"),
    ("Sqrt", "sqrt"), ("Tan", "tan"), ("Tanh", "tanh"),
];

#[rustfmt::skip]
const BINARY: &[(&str, &str)] = &[
    ("Add", "add"), ("And", "logical_and"), ("BitwiseAnd", "bitwise_and"),
    ("BitwiseOr", "bitwise_or"), ("BitwiseXor", "bitwise_xor"), ("Div", "divide"),
    ("Equal", "equal"), ("Greater", "greater"), ("GreaterOrEqual", "greater_equal"),
    ("Less", "less"), ("LessOrEqual", "less_equal"), ("Mul", "multiply"), ("Or", "logical_or"),
    ("Sub", "subtract"), ("Xor", "logical_xor"),
];

pub(super) fn define(t: &mut Table) {
    for (name, relax) in UNARY {
        t.one(name, move |n| Ok(op!(n, relax, n.input(0)?)));
    }
    for (name, relax) in BINARY {
        t.one(name, move |n| binary(n, relax));
    }
    t.one("Max", |n| variadic(n, "maximum"));
    t.one("Min", |n| variadic(n, "minimum"));
    t.composite("Sum", |n| variadic(n, "add"));
    t.composite("Mean", |n| {
        n.with_number("divide", &variadic(n, "add")?, n.inputs.len() as f64)
    });
    t.composite("Mod", |n| {
        binary(
            n,
            if n.flag("fmod", false) {
                "mod"
            } else {
                "floor_mod"
            },
        )
    });
    t.composite("Pow", power);
    t.composite("Expm1", |n| Ok(op!(n, "_expm1", n.input(0)?)));
    t.one("BitShift", |n| {
        let directions = [("LEFT", "left_shift"), ("RIGHT", "right_shift")];
        binary(n, n.choice("direction", &directions)?)
    });
    t.one("Reciprocal", |n| {
        let x = n.input(0)?;
        Ok(op!(n, "divide", n.number(1.0, &x)?, x))
    });
    t.one("Where", |n| n.elementwise("where", n.all_inputs()?));
    t.one("Cast", |n| n.cast(&n.input(0)?, dtype(n.int("to", 0))?));
    t.one("CastLike", |n| n.cast(&n.input(0)?, n.dtype(1)?));
    t.one("BitCast", |n| {
        Ok(op!(n, "_bitcast", n.input(0)?; dtype = dtype(n.int("to", 0))?))
    });
    t.one("Clip", clip);
    t.one("IsInf", is_infinite);
}

fn operands(n: &Node) -> Result<[Atom; 2]> {
    let (left, right) = (n.input(0)?, n.input(1)?);
    // Before operator set 7, `axis` says where the second operand's axes start.
    if n.attribute("axis").is_none() {
        return Ok([left, right]);
    }
    let mut shape = n.shape(1)?;
    let rank = n.shape(0)?.len() - n.axis(0)?;
    shape.resize(rank.max(shape.len()), Expr::i64(1));
    Ok([left, n.reshape(&right, shape)?])
}

fn binary(n: &Node, name: &str) -> Result<Atom> {
    n.elementwise(name, operands(n)?.into())
}

fn variadic(n: &Node, name: &str) -> Result<Atom> {
    let mut result = n.input(0)?;
    for index in 1..n.inputs.len() {
        result = n.elementwise(name, vec![result, n.input(index)?])?;
    }
    Ok(result)
}

fn power(n: &Node) -> Result<Atom> {
    let [base, exponent] = operands(n)?;
    let (own, other) = (n.dtype(0)?, n.dtype(1)?);
    let common = if other.is_float() && !own.is_float() {
        DType::F64
    } else {
        own
    };
    let operands = vec![n.cast(&base, common)?, n.cast(&exponent, common)?];
    n.cast(&n.elementwise("power", operands)?, own)
}

fn clip(n: &Node) -> Result<Atom> {
    let mut x = n.input(0)?;
    for (index, key, limit) in [(1, "min", "maximum"), (2, "max", "minimum")] {
        if let Some(bound) = n.optional(index)? {
            x = op!(n, limit, bound, x);
        } else if n.attribute(key).is_some() {
            x = op!(n, limit, n.number(n.float(key, 0.0), &x)?, x);
        }
    }
    Ok(x)
}

fn is_infinite(n: &Node) -> Result<Atom> {
    let x = n.input(0)?;
    match (
        n.flag("detect_negative", true),
        n.flag("detect_positive", true),
    ) {
        (true, true) => Ok(op!(n, "isinf", x)),
        (true, false) => n.with_number("equal", &x, f64::NEG_INFINITY),
        (false, true) => n.with_number("equal", &x, f64::INFINITY),
        (false, false) => Ok(op!(n, "zeros_like", x; dtype = DType::BOOL)),
    }
}

/// Computes on integers as float64, and converts back. Floats stay as they are.
pub(super) fn in_floats(n: &Node, x: &Atom, f: impl FnOnce(&Atom) -> Result<Atom>) -> Result<Atom> {
    let dtype = n.type_of(x)?.1;
    if dtype.is_float() {
        return f(x);
    }
    n.cast(&f(&n.cast(x, DType::F64)?)?, dtype)
}

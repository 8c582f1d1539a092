//! Matrix products. Those of 16-bit floats keep their operands, and sum in float32.

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.one("MatMul", |n| {
        n.cast(&matmul(n, n.input(0)?, n.input(1)?)?, n.dtype(0)?)
    });
    t.one("Gemm", |n| n.cast(&gemm(n)?, n.dtype(0)?));
    t.composite("Einsum", |n| {
        Ok(op!(n, "einsum", Atom::Tuple(n.all_inputs()?); subscripts = n.text("equation", "")))
    });
    t.one("GroupedMatMul", grouped_matmul);
}

/// The attributes that make a sum of products of `a` and `b` use their accumulator's type.
pub(super) fn accumulating(n: &Node, a: &Atom, b: &Atom, attrs: Attrs) -> Result<Attrs> {
    let (dtype, other) = (n.type_of(a)?.1, n.type_of(b)?.1);
    if dtype != other {
        return Err(n.error(format!(
            "needs operands of one element type, got {dtype} and {other}"
        )));
    }
    if accumulator(dtype) == dtype {
        return Ok(attrs);
    }
    Ok(attrs.with("out_dtype", accumulator(dtype)))
}

/// The product, in its accumulator's type.
pub(super) fn matmul(n: &Node, a: Atom, b: Atom) -> Result<Atom> {
    let attrs = accumulating(n, &a, &b, Attrs::new())?;
    n.emit("matmul", n.aligned(vec![a, b], 2)?, attrs)
}

/// Swaps the last two axes, if the attribute `key` asks for it and there are two.
pub(super) fn transposed_if(n: &Node, key: &str, x: Atom) -> Result<Atom> {
    let rank = n.type_of(&x)?.0.len();
    if !n.flag(key, false) || rank < 2 {
        return Ok(x);
    }
    n.permute(&x, (0..rank - 2).chain([rank - 1, rank - 2]))
}

/// `alpha * A * B + beta * C`, not yet rounded to the type of `A`.
pub(super) fn gemm(n: &Node) -> Result<Atom> {
    let (alpha, beta) = (n.float("alpha", 1.0), n.float("beta", 1.0));
    let a = transposed_if(n, "transA", n.input(0)?)?;
    let b = transposed_if(n, "transB", n.input(1)?)?;
    let mut dtype = accumulator(n.dtype(0)?);
    if !dtype.is_float() && (alpha.fract() != 0.0 || beta.fract() != 0.0) {
        dtype = DType::F64;
    }
    let product = n.scaled(&n.cast(&matmul(n, a, b)?, dtype)?, alpha)?;
    if !n.has(2) || beta == 0.0 {
        return Ok(product);
    }
    let addend = n.scaled(&n.cast(&n.widen(&n.input(2)?)?, dtype)?, beta)?;
    n.elementwise("add", vec![product, addend])
}

fn grouped_matmul(n: &Node) -> Result<Atom> {
    let (x, groups) = (n.input(0)?, n.input(2)?);
    let ([rows, inner], [_, chosen]) = (n.dims(&x)?, n.dims(&groups)?);
    let weights = transposed_if(n, "transB", op!(n, "take", n.input(1)?, groups; axis = 0))?;
    let [_, _, _, columns] = n.dims(&weights)?;
    let x = n.reshape(&x, vec![rows.clone(), Expr::i64(1), Expr::i64(1), inner])?;
    let mut y = n.reshape(&matmul(n, x, weights)?, vec![rows, chosen, columns])?;
    if let Some(bias) = n.optional(3)? {
        y = op!(
            n,
            "add",
            y,
            op!(n, "take", n.widen(&bias)?, groups; axis = 0)
        );
    }
    n.cast(&y, n.dtype(0)?)
}

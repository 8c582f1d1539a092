//! Algebra on matrix products.

use tirlab_arith::Analyzer;
use tirlab_ir::graph::{Atom, Call, Function, Value, Var};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, Attrs, Module, Set};
use tirlab_ops::attribute;
use tirlab_source::Result;

use super::rewrite::{Rewriter, axis_of, num_input, remove_unused, rewrite_bindings, used_vars};
use crate::Context;

/// Rewrites each `matmul` by `rule`, and drops what that leaves unused.
fn rewrite_products(
    function: &Function,
    module: &Module,
    rule: impl Fn(&Call, &mut Rewriter) -> Result<Option<Call>>,
) -> Result<Option<Function>> {
    let mut result = rewrite_bindings(function, |binding, rewriter| {
        match binding.value.as_op("matmul") {
            Some(product) if product.args.len() == 2 => {
                Ok(rule(product, rewriter)?.map(Value::Call))
            }
            _ => Ok(None),
        }
    })?;
    if let Some(result) = &mut result {
        remove_unused(result, module);
    }
    Ok(result)
}

/// `like`, with other operands.
fn applied(like: &Call, args: impl Into<Vec<Atom>>) -> Call {
    Call::new(like.op.clone(), args.into(), like.attrs.clone())
}

/// The variables that depend on nothing but weights and constants.
fn known_early(function: &Function) -> Set<&Var> {
    let Some(inputs) = num_input(function) else {
        return Set::default();
    };
    let mut known: Set<&Var> = function.params[inputs..]
        .iter()
        .map(|param| &param.var)
        .collect();
    for binding in &function.body.bindings {
        if used_vars(&binding.value)
            .iter()
            .all(|var| known.contains(var))
        {
            known.insert(&binding.var);
        }
    }
    known
}

fn is_known(atom: &Atom, known: &Set<&Var>) -> bool {
    atom.as_var().is_none_or(|var| known.contains(var))
}

/// `x (A + B)` becomes `x A + x B`, unless the sum can be made once, ahead of time.
pub(super) fn expand_matmul_of_sum(
    function: &Function,
    module: &Module,
    _: &Context,
) -> Result<Option<Function>> {
    let known = known_early(function);
    rewrite_products(function, module, |product, rewriter| {
        let transpose = rewriter.producer(&product.args[1], "permute_dims");
        let right = transpose
            .as_ref()
            .map_or(&product.args[1], |transpose| &transpose.args[0]);
        let Some(sum) = rewriter.producer(right, "add") else {
            return Ok(None);
        };
        // A term that is broadcast would have another shape alone.
        let is_whole = |term: &Atom| {
            rewriter.shape(term).is_some() && rewriter.shape(term) == rewriter.shape(right)
        };
        if is_known(right, &known) || !sum.args.iter().all(is_whole) {
            return Ok(None);
        }
        let mut products = Vec::new();
        for mut term in sum.args {
            if let Some(transpose) = &transpose {
                term = rewriter.builder.emit(applied(transpose, [term]))?;
            }
            products.push(
                rewriter
                    .builder
                    .emit(applied(product, [product.args[0].clone(), term]))?,
            );
        }
        Ok(Some(Call::relax("add", products, Attrs::new())))
    })
}

/// Multiplies by the whole table, and then takes from the result.
pub(super) fn reorder_take_after_matmul(
    function: &Function,
    module: &Module,
    _: &Context,
) -> Result<Option<Function>> {
    rewrite_products(function, module, |product, rewriter| {
        let (x, Some(take)) = (
            &product.args[0],
            rewriter.producer(&product.args[1], "take"),
        ) else {
            return Ok(None);
        };
        let (table, indices) = (&take.args[0], &take.args[1]);
        let (Some(table_rank), Some(x_rank), Some(1)) = (
            rewriter.rank(table),
            rewriter.rank(x),
            rewriter.rank(indices),
        ) else {
            return Ok(None);
        };
        let take_along = |axis: usize, from: Atom| {
            let mut call = applied(&take, [from, indices.clone()]);
            call.attrs.set("axis", axis as i64);
            call
        };
        match (table_rank, axis_of(attribute(&take, "axis"), table_rank)) {
            (2, Some(1)) => {
                let whole = rewriter
                    .builder
                    .emit(applied(product, [x.clone(), table.clone()]))?;
                Ok(Some(take_along(x_rank - 1, whole)))
            }
            (3, Some(0)) if x_rank == 3 => {
                let Some(all) = products_with_every_matrix(product, table, indices, rewriter)?
                else {
                    return Ok(None);
                };
                // Each row of the batch takes the matrix of every row, and keeps its own.
                let chosen = rewriter.builder.emit(take_along(2, all))?;
                let diagonal = Attrs::new().with("subscripts", "ijik->ijk");
                Ok(Some(Call::relax(
                    "einsum",
                    vec![Atom::Tuple(vec![chosen])],
                    diagonal,
                )))
            }
            _ => Ok(None),
        }
    })
}

/// `[batch, rows, matrices, columns]`, from one product with the matrices side by side.
fn products_with_every_matrix(
    product: &Call,
    table: &Atom,
    indices: &Atom,
    rewriter: &mut Rewriter,
) -> Result<Option<Atom>> {
    let x = &product.args[0];
    let shapes = (
        rewriter.shape(x),
        rewriter.shape(table),
        rewriter.shape(indices),
    );
    let (Some([batch, rows, _]), Some([matrices, inner, columns]), Some([count])) = (
        shapes.0.as_deref(),
        shapes.1.as_deref(),
        shapes.2.as_deref(),
    ) else {
        return Ok(None);
    };
    if !tirlab_arith::equal(batch, count) {
        return Ok(None);
    }
    let builder = &mut rewriter.builder;
    let inner_first = builder.op(
        "permute_dims",
        [table.clone()],
        Attrs::new().with("axes", Attr::ints([1, 0, 2])),
    )?;
    let side_by_side = builder.call(
        "reshape",
        &[
            &inner_first,
            &Atom::Shape(vec![inner.clone(), matrices * columns]),
        ],
    )?;
    let all = builder.emit(applied(product, [x.clone(), side_by_side]))?;
    let shape = [batch, rows, matrices, columns].map(Expr::clone).to_vec();
    builder
        .call("reshape", &[&all, &Atom::Shape(shape)])
        .map(Some)
}

/// Regroups `(A B) C` and `A (B C)`: first so that two weights meet, and otherwise to multiply less.
pub(super) fn adjust_matmul_order(
    function: &Function,
    module: &Module,
    _: &Context,
) -> Result<Option<Function>> {
    let known = known_early(function);
    rewrite_products(function, module, |product, rewriter| {
        let (left, right) = (&product.args[0], &product.args[1]);
        let (inner, [a, b, c], is_left_first) =
            if let Some(inner) = rewriter.producer(left, "matmul") {
                let factors = [inner.args[0].clone(), inner.args[1].clone(), right.clone()];
                (inner, factors, true)
            } else if let Some(inner) = rewriter.producer(right, "matmul") {
                let factors = [left.clone(), inner.args[0].clone(), inner.args[1].clone()];
                (inner, factors, false)
            } else {
                return Ok(None);
            };
        let Some(is_left_cheaper) = compare_costs([&a, &b, &c], rewriter) else {
            return Ok(None);
        };
        let wants_left_first = match [&a, &b, &c].map(|factor| is_known(factor, &known)) {
            [true, true, false] => Some(true),
            [false, true, true] => Some(false),
            _ => is_left_cheaper,
        };
        let dtype = |atom: &Atom| {
            rewriter
                .builder
                .type_of(atom)
                .as_tensor()
                .map(|tensor| tensor.dtype)
        };
        let widens = |call: &Call| {
            attribute(call, "out_dtype")
                .as_dtype()
                .is_some_and(|out| Some(out) != dtype(&b))
        };
        if wants_left_first.is_none_or(|wanted| wanted == is_left_first)
            || widens(product)
            || widens(&inner)
        {
            return Ok(None);
        }
        let args = if is_left_first {
            [a, rewriter.builder.call("matmul", &[&b, &c])?]
        } else {
            [rewriter.builder.call("matmul", &[&a, &b])?, c]
        };
        Ok(Some(Call::relax("matmul", args.into(), Attrs::new())))
    })
}

/// Whether `(A B) C` provably multiplies less than `A (B C)`, or provably more. `None` if they are not the same product.
fn compare_costs([a, b, c]: [&Atom; 3], rewriter: &Rewriter) -> Option<Option<bool>> {
    let (a, b, c) = (rewriter.shape(a)?, rewriter.shape(b)?, rewriter.shape(c)?);
    let [.., inner_left, inner_right] = &b[..] else {
        return None;
    };
    // A vector at either end drops an axis, after which batch axes would line up differently.
    let has_batch = [&a, &b, &c].iter().any(|shape| shape.len() > 2);
    if has_batch && (a.len() < 2 || c.len() < 2) {
        return None;
    }
    let rows = a
        .len()
        .checked_sub(2)
        .map_or(Expr::i64(1), |axis| a[axis].clone());
    let columns = if c.len() < 2 {
        Expr::i64(1)
    } else {
        c.last()?.clone()
    };
    let batch = |shapes: &[&Vec<Expr>]| {
        let longest = shapes
            .iter()
            .max_by_key(|shape| shape.len())
            .map_or(&[][..], |shape| &shape[..]);
        longest
            .iter()
            .rev()
            .skip(2)
            .fold(Expr::i64(1), |count, extent| count * extent)
    };
    let all = batch(&[&a, &b, &c]);
    let left_first =
        batch(&[&a, &b]) * &rows * inner_left * inner_right + &all * &rows * inner_right * &columns;
    let right_first = batch(&[&b, &c]) * inner_left * inner_right * &columns
        + &all * &rows * inner_left * &columns;
    let mut analyzer = Analyzer::new();
    for size in left_first.vars().iter().chain(&right_first.vars()) {
        analyzer.assume_nonnegative(size);
        analyzer.assume(&size.expr().ge(1));
    }
    Some(
        if analyzer.can_prove(&left_first.clone().lt(&right_first)) {
            Some(true)
        } else if analyzer.can_prove(&right_first.lt(&left_first)) {
            Some(false)
        } else {
            None
        },
    )
}

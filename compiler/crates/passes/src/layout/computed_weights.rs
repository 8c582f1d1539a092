//! `ReshapeComputedWeights`: makes a kernel of the reshape between a weight's unpacking and its matrix product.
//!
//! Fusion stops at a view, but goes through a kernel. The weight is then unpacked inside the product, panel by panel.

use tirlab_ir::graph::{Atom, Binding, CallTir, Value, Var};
use tirlab_ir::tir::{Buffer, Expr, PrimFunc};
use tirlab_ir::{DType, Module, Set};
use tirlab_source::{Result, Span};

use super::kernels::{kernel, stage};
use super::rewriter::{Rewriter, rewrite_bindings};
use crate::Context;
use crate::fuse::computed_from_constants;

/// Rewrites each reshape that joins the leading axes of a computed weight for a `matmul`.
pub(super) fn reshape_computed_weights(module: &Module, _: &Context) -> Result<Module> {
    let (mut computed, mut operands) = (Set::<&Var>::default(), Set::<&Var>::default());
    for (_, function) in module.graph_functions() {
        computed.extend(computed_from_constants(&function.body));
        function.body.walk(&mut |binding| {
            if let Some(product) = binding.value.as_op("matmul") {
                operands.extend(product.args.get(1).and_then(Atom::as_var));
            }
        });
    }
    let applies = |value: &Value| {
        let source = value.as_op("reshape").and_then(|call| call.args.first());
        source
            .and_then(Atom::as_var)
            .is_some_and(|var| computed.contains(var))
    };
    rewrite_bindings(module, applies, |rewriter, binding| {
        if !operands.contains(&binding.var) {
            return Ok(None);
        }
        Ok(as_kernel(rewriter, binding))
    })
}

/// `None` unless the reshape gives a matrix with the columns that its source has.
fn as_kernel(rewriter: &mut Rewriter, binding: &Binding) -> Option<Value> {
    let source = binding.value.as_op("reshape")?.args.first()?;
    let (shape, dtype) = rewriter.tensor_type(source)?;
    let extents: Vec<i64> = shape.iter().map(Expr::as_int).collect::<Option<_>>()?;
    let (columns, leading) = extents.split_last()?;
    let result = rewriter.builder.type_of(&Atom::from(&binding.var));
    let matrix = result.as_tensor()?.dims.literal()?;
    if extents.contains(&0) || matrix.len() != 2 || matrix[1] as i64 != *columns {
        return None;
    }
    let kernel = joining_kernel(leading, *columns, dtype, binding.span);
    let name = rewriter.add_kernel("join_rows", kernel);
    Some(CallTir::new(name, vec![source.clone()], result).into())
}

fn joining_kernel(leading: &[i64], columns: i64, dtype: DType, span: Span) -> PrimFunc {
    let shape = leading.iter().copied().chain([columns]).map(Expr::i64);
    let source = Buffer::new("parts", dtype, shape.collect::<Vec<_>>());
    let rows: i64 = leading.iter().product();
    let matrix = Buffer::new("matrix", dtype, vec![Expr::i64(rows), Expr::i64(columns)]);
    let nest = stage(&matrix, span, |indices| {
        let (mut at, mut inner_rows) = (Vec::new(), rows);
        for extent in leading {
            inner_rows /= extent;
            at.push(&indices[0] / inner_rows % *extent);
        }
        at.push(indices[1].clone());
        source.at(at)
    });
    kernel(vec![source, matrix], Vec::new(), [nest], span)
}

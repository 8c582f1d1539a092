//! `WidenOperands`: a product of 16-bit floats that sums in float32 takes float32 operands.
//!
//! Widening is exact, so the answer stays. An operand is then converted once, and not at each of its many uses.

use half::{bf16, f16};
use tirlab_ir::graph::{Atom, Binding, Call, Value};
use tirlab_ir::{Attrs, DType, Module, Tensor};
use tirlab_source::Result;

use super::convolution::is_product;
use super::rewriter::{Definitions, Rewriter, rewrite_bindings};
use crate::Context;

/// Widens the operands of matrix products and convolutions, but for constant matrices that load as fast as they are.
pub(super) fn widen_operands(module: &Module, context: &Context) -> Result<Module> {
    let widener = Widener {
        definitions: Definitions::of(module, &["permute_dims"]),
        converts_halves: context.machine.converts_halves,
    };
    rewrite_bindings(module, is_product, |rewriter, binding| {
        widener.product(rewriter, binding)
    })
}

struct Widener<'a> {
    definitions: Definitions<'a>,
    converts_halves: bool,
}

impl Widener<'_> {
    fn product(&self, rewriter: &mut Rewriter, binding: &Binding) -> Result<Option<Value>> {
        let Value::Call(call) = &binding.value else {
            return Ok(None);
        };
        if rewriter.f32_shape(&Atom::from(&binding.var)).is_none() {
            return Ok(None);
        }
        let mut widened = call.clone();
        for (position, arg) in widened.args.iter_mut().enumerate() {
            let Some((_, dtype @ (DType::F16 | DType::BF16))) = rewriter.tensor_type(arg) else {
                continue;
            };
            // A tile converts each vector of a weight once for all its rows, and fetches half as many bytes.
            let is_weight = call.op.as_relax() == Some("matmul") && position == 1;
            let loads_fast = dtype == DType::BF16 || self.converts_halves;
            if !(is_weight && loads_fast && self.constant_behind(arg).is_some()) {
                *arg = self.operand(rewriter, arg)?;
            }
        }
        Ok((widened.args != call.args).then(|| widened.into()))
    }

    /// The constant that `operand` is, or is made of by the transpose that comes with it.
    fn constant_behind<'a>(&'a self, operand: &'a Atom) -> Option<(&'a Tensor, Option<&'a Call>)> {
        match self.definitions.call(operand, "permute_dims") {
            Some(transpose) => Some((transpose.args.first()?.as_tensor()?, Some(transpose))),
            None => Some((operand.as_tensor()?, None)),
        }
    }

    fn operand(&self, rewriter: &mut Rewriter, operand: &Atom) -> Result<Atom> {
        let Some((constant, transpose)) = self.constant_behind(operand) else {
            let attrs = Attrs::new().with("dtype", DType::F32);
            return rewriter.builder.op("astype", [operand.clone()], attrs);
        };
        let wide = Atom::from(widened_constant(constant)?);
        match transpose {
            Some(call) => rewriter
                .builder
                .op("permute_dims", [wide], call.attrs.clone()),
            None => Ok(wide),
        }
    }
}

fn widened_constant(narrow: &Tensor) -> Result<Tensor> {
    let is_brain_float = narrow.dtype() == DType::BF16;
    Tensor::filled(DType::F32, narrow.shape().to_vec(), |target| {
        let source = narrow.bytes().as_chunks().0;
        for (wide, bytes) in target.as_chunks_mut().0.iter_mut().zip(source) {
            let value = if is_brain_float {
                bf16::from_le_bytes(*bytes).to_f32()
            } else {
                f16::from_le_bytes(*bytes).to_f32()
            };
            *wide = value.to_le_bytes();
        }
    })
}

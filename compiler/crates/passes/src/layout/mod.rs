//! Rewrites of operators, made before they are legalized, that choose where data lies and how it is multiplied.

mod channels_last;
mod computed_weights;
mod convolution;
mod half_floats;
mod integer;
mod kernels;
mod rewriter;
mod transposed;
mod winograd;

pub(crate) use kernels::{block_iter, loops_around};
pub(crate) use rewriter::{Rewriter, rewrite_bindings};

use super::Pass;

/// The passes that rewrite convolutions and matrix products, in order.
pub const PASSES: &[Pass] = &[
    Pass::on_module(
        "WidenOperands",
        "Converts 16-bit floats once, before a product that sums them in float32",
        half_floats::widen_operands,
    )
    .looking_for("matmuls and convolutions of float16 or bfloat16 with a float32 result"),
    Pass::on_functions(
        "ConvertLayout",
        "Keeps images channels-last from one convolution to the next",
        channels_last::convert_layout,
    )
    .looking_for("convolutions of channels-first images"),
    Pass::on_module(
        "UseDotProducts",
        "Multiplies quantized tensors as integers, several in each instruction",
        integer::use_dot_products,
    )
    .looking_for("matmuls and convolutions of 8-bit data with a constant 8-bit weight"),
    Pass::on_module(
        "ReshapeComputedWeights",
        "Lets the unpacking of a weight fuse with its product, through a reshape",
        computed_weights::reshape_computed_weights,
    )
    .looking_for("a `matmul` by a reshape of something that is computed from constants"),
    Pass::on_module(
        "DecomposeTransposedConvolution",
        "Computes each phase of a transposed convolution as a plain one",
        transposed::decompose_transposed,
    )
    .looking_for("channels-last transposed convolutions with constant weights"),
    Pass::on_module(
        "WinogradConvolution",
        "Trades the multiplications of large 3×3 convolutions for additions",
        winograd::use_winograd,
    )
    .looking_for("3×3 convolutions with many channels and constant weights"),
];

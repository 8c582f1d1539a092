//! Rewrites of operators, made before they are legalized, that choose where data lies and how it is convolved.

mod channels_last;
mod winograd;

use super::Pass;

pub const PASSES: &[Pass] = &[
    Pass::on_functions(
        "ConvertLayout",
        "Keeps images channels-last from one convolution to the next",
        channels_last::convert_layout,
    )
    .looking_for("convolutions of channels-first images"),
    Pass::on_module(
        "WinogradConvolution",
        "Trades the multiplications of large 3×3 convolutions for additions",
        winograd::use_winograd,
    )
    .looking_for("3×3 convolutions with many channels and constant weights"),
];

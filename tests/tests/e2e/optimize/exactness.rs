//! No optimisation drops a rounding, or lets a pixel reach a result that does not depend on it.

use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::Engine;
use tirlab_tests::{assert_runs, floats, tensor};

use super::{TARGETS, changed, compile, constant, program, remarks, values};

#[test]
fn fusion_keeps_every_rounding_to_a_narrow_type() {
    // bfloat16 has 8 bits and float16 has 11, so 257 and 2,049 are the first integers that they lack.
    for (dtype, odd) in [("bfloat16", 257.0), ("float16", 2049.0)] {
        let narrow = format!("R.astype(x, \"{dtype}\")");
        let one = format!("R.const(1, \"{dtype}\")");
        let filled = format!("R.full_like(x, R.const({odd:?}, \"float32\"), dtype=\"{dtype}\")");
        let even = odd - 1.0;
        for (value, input, expected) in [
            (narrow.clone(), odd, even),
            (format!("R.add(R.add({narrow}, {one}), {one})"), even, even),
            (
                format!("R.subtract(R.add({narrow}, {one}), {narrow})"),
                even,
                0.0,
            ),
            (format!("R.flip({narrow}, axis=0)"), odd, even),
            (filled, 0.0, even),
        ] {
            for shape in ["40", "\"n\""] {
                let line = format!("y = R.astype({value}, \"float32\")");
                let text = program(&[("x", shape)], &[&line]);
                assert_runs(text, &[floats(&[input; 40])], &[floats(&[expected; 40])]);
            }
        }
    }
}

/// A 3×3 convolution of one image with a padding of one, by plain loops. Each result comes with the sum of the
/// magnitudes of its terms, which is what rounding errors are in proportion to.
fn convolve(image: &[f64], weights: &[f64], [channels, side]: [usize; 2]) -> Vec<(f64, f64)> {
    let result = |at: usize| {
        let (filter, y, x) = (at / (side * side), at / side % side, at % side);
        let terms = (0..channels * 9).filter_map(|tap| {
            let y = (y + tap / 3 % 3).checked_sub(1).filter(|y| *y < side)?;
            let x = (x + tap % 3).checked_sub(1).filter(|x| *x < side)?;
            Some(image[(tap / 9 * side + y) * side + x] * weights[filter * channels * 9 + tap])
        });
        terms.fold((0.0, 0.0), |(sum, size), term: f64| {
            (sum + term, size + term.abs())
        })
    };
    (0..weights.len() / (channels * 9) * side * side)
        .map(result)
        .collect()
}

#[test]
fn winograd_keeps_an_outlier_to_the_windows_that_hold_it() {
    let (channels, side) = (32, 30);
    let weights = values(channels * channels * 9);
    let weight = constant(&[channels, channels, 3, 3]);
    let line = format!("y = R.nn.conv2d(x, {weight}, padding=[1, 1])");
    let mut compilations = Vec::new();
    for (target, shape) in TARGETS.into_iter().zip([
        "\"n\", 32, \"h\", \"w\"",
        "1, 32, 30, 30",
        "\"n\", 32, 30, 30",
    ]) {
        compilations.push(compile(&program(&[("x", shape)], &[&line]), target, 1));
    }
    for (outlier, background, at) in [
        (f64::NAN, 1.0, 5 * side + 9),
        (f64::INFINITY, 1.0, 0),
        (1e6, 1.0, 7 * side * side + 12 * side + 3),
        (-3e4, 0.0, side * side - 1),
        (1e37, 1.0, 4 * side + 4),
        (1.0, 1e-6, 10 * side + 29),
    ] {
        let mut image = values(channels * side * side);
        image.iter_mut().for_each(|pixel| *pixel *= background);
        image[at] = outlier;
        let input: Tensor = tensor(DType::F32, &[1, channels, side, side], &image);
        let expected = convolve(&input.to_f64s(), &weights, [channels, side]);
        for compilation in &compilations {
            assert!(changed(compilation, "WinogradConvolution"));
            let runnable = compilation.load(Engine::Native).unwrap();
            let found = runnable.run(std::slice::from_ref(&input)).unwrap()[0].to_f64s();
            for (at, (found, (sum, size))) in found.into_iter().zip(&expected).enumerate() {
                let is_right = if sum.is_finite() {
                    (found - sum).abs() <= 1e-5 * size
                } else {
                    found == *sum || found.is_nan() && sum.is_nan()
                };
                assert!(
                    is_right,
                    "with {outlier}, result {at} is {found} and not {sum}"
                );
            }
        }
    }
}

#[test]
fn a_kernel_that_is_too_long_to_schedule_says_so() {
    let stage = |at: usize| {
        format!(
            "    for i in range(130):\n        with T.sblock(\"s{at}\"):\n            \
             v = T.axis.spatial(130, i)\n            A[v] = A[v] + T.float32(1)\n"
        )
    };
    let stages: String = (0..130).map(stage).collect();
    let text =
        format!("@T.prim_func(s_tir=True)\ndef main(A: T.Buffer((130,), \"float32\")):\n{stages}");
    let compilation = tirlab_tests::compile(&text);
    assert!(remarks(&compilation).any(|text| text.contains("it has 130 stages")));
    assert_runs(text, &[floats(&[0.5; 130])], &[floats(&[130.5; 130])]);
}

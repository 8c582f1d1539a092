//! Behaviour that TVM leaves undefined or cannot run. Expected values are worked out by NumPy's rules.

use tirlab::ir::{DType, Tensor};
use tirlab_tests::{assert_runs, assert_traps, floats, ints, tensor};

use super::{BODY_LINE, params, program};

#[track_caller]
fn gives(call: &str, inputs: &[Tensor], expected: &[Tensor]) {
    assert_runs(program(&params(inputs), call), inputs, expected);
}

fn longs(values: &[i32]) -> Tensor {
    tensor(DType::I64, &[values.len()], values)
}

#[test]
fn negative_indices_wrap_once() {
    let inputs = [floats(&[1.0, 2.0, 3.0]), ints(&[-1, -3, 1])];
    gives("R.take(a, b)", &inputs, &[floats(&[3.0, 1.0, 2.0])]);
    gives(
        "R.gather_elements(a, b)",
        &inputs,
        &[floats(&[3.0, 1.0, 2.0])],
    );
    gives(
        "R.index_tensor(a, (b,))",
        &inputs,
        &[floats(&[3.0, 1.0, 2.0])],
    );
}

#[test]
fn other_indices_out_of_range_trap() {
    for call in [
        "R.take(a, b)",
        "R.gather_elements(a, b)",
        "R.scatter_elements(a, b, a)",
        "R.index_put(a, (b,), a)",
    ] {
        for index in [3, -4] {
            let inputs = [floats(&[1.0, 2.0, 3.0]), ints(&[0, index, 1])];
            assert_traps(
                program(&params(&inputs), call),
                &inputs,
                BODY_LINE,
                &["out of range", "size is 3"],
            );
        }
    }
}

#[test]
fn empty_reductions_give_their_identity() {
    let (empty, expected) = (
        [tensor::<f32>(DType::F32, &[2, 0], &[])],
        [floats(&[0.0, 0.0]), floats(&[1.0, 1.0])],
    );
    let call = "(R.sum(a, axis=1), R.prod(a, axis=1))";
    gives(call, &empty, &expected);
    assert_runs(
        program("a: R.Tensor((2, 'n'), 'float32')", call),
        &empty,
        &expected,
    );
}

#[test]
fn integer_powers_are_exact() {
    gives(
        "R.power(a, b)",
        &[longs(&[3, -2, 0, 0, -1, 2]), longs(&[19, 5, 0, 64, -3, -1])],
        &[longs(&[1162261467, -32, 1, 0, -1, 0])],
    );
}

#[test]
fn sorting_is_stable_and_puts_nan_last() {
    gives(
        "R.argsort(a)",
        &[floats(&[2.0, f32::NAN, 1.0, 2.0, 1.0])],
        &[ints(&[2, 4, 0, 3, 1])],
    );
}

#[test]
fn unique_reports_first_places_inverse_and_counts() {
    let expected = [
        ints(&[2, 1, 3]),
        longs(&[0, 1, 3]),
        longs(&[0, 1, 1, 2, 0, 1]),
        longs(&[2, 3, 1]),
    ];
    gives(
        "R.unique(a, False, True, True, True)",
        &[ints(&[2, 1, 1, 3, 2, 1])],
        &expected,
    );
}

#[test]
fn a_size_that_depends_on_the_data_flows_on() {
    gives(
        "R.sum(R.add(R.nonzero(a), R.const(1, 'int64')))",
        &[ints(&[0, 5, 0, 5])],
        &[tensor(DType::I64, &[], &[6])],
    );
}

#[test]
fn symbolic_sizes_that_must_agree_are_checked_while_running() {
    let sum = program(
        "a: R.Tensor(('m',), 'int32'), b: R.Tensor(('n',), 'int32')",
        "R.add(a, b)",
    );
    assert_runs(&sum, &[ints(&[1, 2]), ints(&[3, 4])], &[ints(&[4, 6])]);
    assert_traps(
        &sum,
        &[ints(&[1, 2]), ints(&[3, 4, 5])],
        BODY_LINE,
        &["cannot broadcast"],
    );
}

#[test]
fn a_blocked_layout_convolves_like_the_plain_one() {
    // Four channels in blocks of two, and a kernel of one tap: each output is a dot product.
    let data = tensor(DType::F32, &[1, 2, 1, 1, 2], &[1, 2, 3, 4]);
    let weight = tensor(DType::F32, &[2, 4, 1, 1], &[1, 0, 0, 1, 0, 2, 2, 0]);
    gives(
        "R.nn.conv2d(a, b, data_layout='NCHW2c')",
        &[data, weight],
        &[tensor(DType::F32, &[1, 1, 1, 1, 2], &[5, 10])],
    );
}

#[test]
fn sampling_picks_the_class_that_the_running_total_passes() {
    let inputs = [
        tensor(DType::F32, &[1, 3], &[0.25, 0.5, 0.25]),
        tensor(DType::F32, &[3, 1], &[0.1, 0.5, 0.9]),
        tensor(DType::I64, &[3, 1], &[0, 0, 0]),
    ];
    gives(
        "R.multinomial_from_uniform(a, b, c)",
        &inputs,
        &[tensor(DType::I64, &[3, 1], &[0, 1, 2])],
    );
}

#[test]
fn operators_that_tvm_types_but_cannot_lower() {
    let (x, mask) = (floats(&[1.0, 2.0]), tensor(DType::BOOL, &[2], &[0, 1]));
    gives(
        "R.ewise_fma(a, a, a)",
        std::slice::from_ref(&x),
        &[floats(&[2.0, 6.0])],
    );
    gives(
        "R.masked_fill(a, b, R.const(9.0, 'float32'))",
        &[x, mask],
        &[floats(&[1.0, 9.0])],
    );
    let channels = tensor(DType::I32, &[4, 1, 2], &[0, 1, 2, 3, 4, 5, 6, 7]);
    gives(
        "R.nn.pixel_shuffle(a, 2)",
        &[channels],
        &[tensor(DType::I32, &[1, 2, 4], &[0, 2, 1, 3, 4, 6, 5, 7])],
    );
}

#[test]
fn older_spellings_of_pad_mean_the_same() {
    for call in [
        "R.nn.pad(a, R.const(7, 'int32'), pad_width=[1, 0])",
        "R.nn.pad(a, [1, 0], 7, 'constant')",
    ] {
        gives(call, &[ints(&[1])], &[ints(&[7, 1])]);
    }
}

#[test]
fn suppression_keeps_the_best_boxes_of_each_class() {
    let boxes = tensor(
        DType::F32,
        &[1, 3, 4],
        &[0, 0, 4, 4, 0, 1, 4, 4, 5, 5, 6, 6],
    );
    let scores = tensor(DType::F32, &[1, 2, 3], &[0.6, 0.9, 0.5, 0.8, 0.7, 0.1]);
    let rows = tensor(
        DType::I64,
        &[6, 3],
        &[0, 0, 1, 0, 0, 2, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
    );
    gives(
        "R.vision.all_class_non_max_suppression(a, b, 5, 0.5, 0.2)",
        &[boxes, scores],
        &[rows, longs(&[3])],
    );
}

#[test]
fn a_reshape_of_symbolic_sizes_is_checked_while_running() {
    let pairs = program("a: R.Tensor(('n',), 'int32')", "R.reshape(a, (-1, 2))");
    assert_runs(
        &pairs,
        &[ints(&[1, 2])],
        &[tensor(DType::I32, &[1, 2], &[1, 2])],
    );
    assert_traps(&pairs, &[ints(&[1, 2, 3])], BODY_LINE, &[]);
}

#[test]
fn an_annotation_that_promises_more_than_inference_finds_is_checked_while_running() {
    let text = program("a: R.Tensor((3,), 'int32')", "R.unique(a)")
        .replace("y =", "y: R.Tensor((2,), 'int32') =");
    assert_runs(&text, &[ints(&[4, 1, 4])], &[ints(&[1, 4])]);
    assert_traps(&text, &[ints(&[4, 1, 5])], BODY_LINE, &[]);
}

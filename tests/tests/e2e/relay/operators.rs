//! Where Relay's operators differ from Relax's. The expected values are worked out from Relay's definitions.

use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::Engine;
use tirlab_tests::{assert_close, assert_rejected, assert_runs, floats, ints, run, tensor};

use super::assert_returns;

fn program(shape: &[usize], body: &str) -> String {
    let extents: Vec<_> = shape.iter().map(usize::to_string).collect();
    format!(
        "def @main(%x: Tensor[({}), float32]) {{ {body} }}",
        extents.join(", ")
    )
}

/// Runs `body` with `%x` holding 0, 1, 2, … in `shape`.
#[track_caller]
fn assert_gives(shape: &[usize], body: &str, expected: Tensor) {
    let values: Vec<_> = (0..shape.iter().product::<usize>() as u32).collect();
    assert_close(
        &run(
            program(shape, body),
            Engine::Interp,
            &[tensor(DType::F32, shape, &values)],
        ),
        &[expected],
        body,
    );
}

fn array(shape: &[usize], values: &[i32]) -> Tensor {
    tensor(DType::F32, shape, values)
}

#[test]
fn reshape_has_five_special_values() {
    let cases = [
        ("4, 0, 2", "4, 3, 2"),
        ("6, 1, -1", "6, 1, 4"),
        ("2, -2", "2, 3, 4"),
        ("-3, 4", "6, 4"),
        ("0, -3", "2, 12"),
    ];
    for (newshape, shape) in cases.into_iter().chain([
        ("-4, 1, 2, -2", "1, 2, 3, 4"),
        ("2, -4, -1, 3, -2", "2, 1, 3, 4"),
    ]) {
        assert_returns(
            &program(&[2, 3, 4], &format!("reshape(%x, newshape=[{newshape}])")),
            &format!("Tensor[({shape}), float32]"),
        );
    }
    assert_rejected(
        program(&[2], "reshape(%x, newshape=[-3])"),
        1,
        &["[-3]", "(2,)"],
    );
}

#[test]
fn slices_pad_short_lists_and_take_sizes() {
    assert_gives(
        &[3, 2],
        "strided_slice(%x, begin=[1], end=[9], strides=[1])",
        array(&[2, 2], &[2, 3, 4, 5]),
    );
    assert_gives(
        &[5],
        "strided_slice(%x, begin=[-1], end=[0], strides=[-2])",
        floats(&[4.0, 2.0]),
    );
    let by_size = r#"strided_slice(%x, begin=[1, 1], end=[1, -1], strides=[7], slice_mode="size")"#;
    assert_gives(&[3, 3], by_size, array(&[1, 2], &[4, 5]));
}

#[test]
fn reductions_read_their_axes_as_relay_does() {
    assert_gives(&[2, 3], "sum(%x, axis=[])", array(&[], &[15]));
    assert_gives(
        &[2, 3],
        "sum(%x, axis=[0], exclude=True, keepdims=True)",
        array(&[2, 1], &[3, 12]),
    );
    assert_gives(
        &[2, 2],
        "variance(%x, mean(%x), unbiased=True) * 3f",
        array(&[], &[5]),
    );
    assert_gives(&[2, 2, 2], "argmax(%x, axis=[0, 2])", ints(&[3, 3]));
    assert_gives(
        &[2, 3],
        "argmin(zeros_like(%x), axis=[1], select_last_index=True)",
        ints(&[2, 2]),
    );
    assert_gives(
        &[2, 2],
        "all(%x > 0f, axis=[1])",
        tensor(DType::BOOL, &[2], &[0, 1]),
    );
}

#[test]
fn ties_round_away_from_zero() {
    assert_gives(
        &[6],
        "round(%x - 2.5f)",
        array(&[6], &[-3, -2, -1, 1, 2, 3]),
    );
}

#[test]
fn products_transpose_as_their_attributes_say() {
    assert_gives(&[2, 2], "nn.dense(%x, %x)", array(&[2, 2], &[1, 3, 3, 13]));
    assert_gives(
        &[1, 2, 2],
        "nn.batch_matmul(%x, %x)",
        array(&[1, 2, 2], &[2, 3, 6, 11]),
    );
    assert_gives(
        &[1, 2, 2],
        "nn.batch_matmul(%x, %x, transpose_a=True)",
        array(&[1, 2, 2], &[4, 6, 6, 10]),
    );
    assert_rejected(
        program(&[2, 2], "nn.dense(%x, %x, units=3)"),
        1,
        &["units=3", "2"],
    );
}

#[test]
fn indices_have_their_coordinates_first() {
    let indices = "reshape(stack((0, 1, 1, 2, 0, 0)), newshape=[2, 3])";
    assert_gives(
        &[2, 3],
        &format!("gather_nd(%x, {indices})"),
        floats(&[2.0, 3.0, 3.0]),
    );
    let scatter =
        format!(r#"scatter_nd(%x, {indices}, full(10f, shape=[3], dtype="float32"), mode="add")"#);
    assert_gives(&[2, 3], &scatter, array(&[2, 3], &[0, 1, 12, 23, 4, 5]));
    assert_gives(
        &[2, 2],
        "take(%x, stack((-5, 2, 9)))",
        floats(&[0.0, 2.0, 3.0]),
    );
}

#[test]
fn layouts_are_blocked_and_unblocked() {
    let blocked = r#"layout_transform(%x, src_layout="CW", dst_layout="CW2c")"#;
    assert_gives(
        &[4, 2],
        blocked,
        array(&[2, 2, 2], &[0, 2, 1, 3, 4, 6, 5, 7]),
    );
    let back = format!(r#"layout_transform({blocked}, src_layout="CW2c", dst_layout="WC")"#);
    assert_gives(&[4, 2], &back, array(&[2, 4], &[0, 2, 4, 6, 1, 3, 5, 7]));
}

#[test]
fn layers_have_relays_defaults() {
    assert_gives(&[2], "nn.leaky_relu(%x - 4f)", floats(&[-1.0, -0.75]));
    assert_gives(
        &[1, 2, 2],
        "nn.bias_add(%x, stack((10f, 20f)))",
        array(&[1, 2, 2], &[10, 11, 22, 23]),
    );
    assert_gives(
        &[2],
        "nn.pad(%x, 7f, pad_width=[[1, 2]])",
        array(&[5], &[7, 0, 1, 7, 7]),
    );
    assert_gives(
        &[2],
        "nn.pad(%x, sum(%x) + 4f, pad_width=[[1, 0]])",
        array(&[3], &[5, 0, 1]),
    );
    assert_gives(
        &[1, 1, 1, 2],
        "nn.upsampling(%x, scale_h=1f, scale_w=2f)",
        array(&[1, 1, 1, 4], &[0, 0, 1, 1]),
    );
    assert_gives(
        &[1, 2, 1, 3],
        "nn.global_avg_pool2d(%x)",
        array(&[1, 2, 1, 1], &[1, 4]),
    );
    let normalized = "%0 = stack((1f,)); nn.batch_norm(%x, %0 * 2f, %0, %0, %0 * 4f, epsilon=0f).0";
    assert_gives(&[3, 1], normalized, array(&[3, 1], &[0, 1, 2]));
    assert_rejected(
        program(&[5], "split(%x, indices_or_sections=2)"),
        1,
        &["2", "5"],
    );
}

#[test]
fn local_responses_use_a_padded_window() {
    assert_gives(
        &[1, 3, 1, 1],
        "nn.lrn(%x, size=3, bias=1f, alpha=3f, beta=1f)",
        tensor(DType::F32, &[1, 3, 1, 1], &[0.0, 1.0 / 6.0, 2.0 / 6.0]),
    );
}

#[test]
fn quantized_operators_round_and_saturate() {
    let bytes = |values: &[i32]| tensor(DType::I8, &[values.len()], values);
    assert_gives(
        &[4],
        r#"qnn.quantize(%x * 5f - 5f, 2f, 123, out_dtype="int8")"#,
        bytes(&[120, 123, 126, 127]),
    );
    assert_gives(
        &[2],
        r#"qnn.dequantize(cast(%x, dtype="int8"), 0.5f, 3)"#,
        floats(&[-1.5, -1.0]),
    );
    // The steps are -3 to 2, and halving them gives a tie at each odd one.
    for (attrs, expected) in [
        ("", [9, 9, 10, 10, 11, 11]),
        (r#", rounding="TONEAREST""#, [8, 9, 9, 10, 11, 11]),
    ] {
        for compute in ["int64", "float64"] {
            let operands = r#"cast(%x, dtype="int32"), 1f, 3, 2f, 10, out_dtype="int8""#;
            assert_gives(
                &[6],
                &format!(r#"qnn.requantize({operands}, compute_dtype="{compute}"{attrs})"#),
                bytes(&expected),
            );
        }
    }
    let quantized = r#"%0 = cast(%x, dtype="int8");"#;
    assert_gives(
        &[3],
        &format!("{quantized} qnn.add(%0, %0, 2f, 0, 4f, 1, 1f, 5)"),
        bytes(&[1, 7, 13]),
    );
    let dense =
        format!(r#"{quantized} qnn.dense(%0, %0, 1, 2, 1f, 1f, units=2, out_dtype="int32")"#);
    assert_gives(&[2, 2], &dense, tensor(DType::I32, &[2, 2], &[2, 0, -4, 2]));
}

#[test]
fn the_nearest_pixel_is_found_as_relay_finds_it() {
    let resize = |attributes: &str| {
        format!(r#"image.resize2d(%x, size=[1, 5], method="nearest_neighbor", {attributes})"#)
    };
    // The coordinates are 0, 0.5, 1, 1.5 and 2.
    for (attributes, expected) in [
        (
            r#"coordinate_transformation_mode="align_corners""#,
            [0, 1, 1, 2, 2],
        ),
        (
            r#"coordinate_transformation_mode="align_corners", rounding_method="""#,
            [0, 1, 1, 2, 2],
        ),
        // Here they are 0, 0.6, 1.2, 1.8 and 2.4.
        (
            r#"coordinate_transformation_mode="asymmetric", rounding_method="""#,
            [0, 0, 1, 1, 2],
        ),
        (
            r#"coordinate_transformation_mode="asymmetric""#,
            [0, 1, 1, 2, 2],
        ),
    ] {
        assert_gives(
            &[1, 1, 1, 3],
            &resize(attributes),
            array(&[1, 1, 1, 5], &expected),
        );
    }
    // 3 × 1.5 is folded to 4.
    let upsampling = "nn.upsampling(%x, scale_h=1f, scale_w=1.5f)";
    assert_gives(
        &[1, 1, 1, 3],
        upsampling,
        array(&[1, 1, 1, 4], &[0, 0, 1, 2]),
    );
    let line =
        r#"image.resize1d(%x, size=[3], coordinate_transformation_mode="align_corners") * 2f"#;
    assert_gives(&[1, 1, 2], line, array(&[1, 1, 3], &[0, 1, 2]));
}

#[test]
fn logarithms_are_exact_at_powers_of_their_base() {
    for (name, base, count) in [("log2", 2f64, 60), ("log10", 10.0, 11)] {
        for dtype in [DType::F32, DType::F64] {
            let powers: Vec<_> = (0..count).map(|power| base.powi(power)).collect();
            let program =
                format!("def @main(%x: Tensor[({count}), {dtype}]) {{ floor({name}(%x)) }}");
            let (shape, expected) = ([count as usize], Vec::from_iter(0..count));
            assert_runs(
                program,
                &[tensor(dtype, &shape, &powers)],
                &[tensor(dtype, &shape, &expected)],
            );
        }
    }
}

#[test]
fn ceil_mode_keeps_a_window_that_starts_in_the_padding() {
    let window = "pool_size=[2], strides=[2], padding=[1, 1], ceil_mode=True";
    let shape = [1, 1, 3];
    assert_gives(
        &shape,
        &format!("nn.max_pool1d(%x, {window})"),
        tensor(DType::F32, &shape, &[0.0, 2.0, f32::MIN]),
    );
    assert_gives(
        &shape,
        &format!("nn.avg_pool1d(%x + 2f, {window}) * 2f"),
        array(&shape, &[4, 7, 0]),
    );
    let counted = format!("nn.avg_pool1d(%x + 2f, {window}, count_include_pad=True) * 2f");
    assert_gives(&shape, &counted, array(&shape, &[2, 7, 0]));
}

#[test]
fn operators_that_relax_lacks_follow_their_definitions() {
    type Case<'a> = (&'a [usize], &'a str, &'a [usize], &'a [i32]);
    let cases: [Case; 14] = [
        (
            &[1, 1, 5],
            "nn.adaptive_max_pool1d(%x, output_size=[3])",
            &[1, 1, 3],
            &[1, 3, 4],
        ),
        (
            &[1, 1, 5],
            "nn.adaptive_max_pool1d(0f - %x, output_size=[3])",
            &[1, 1, 3],
            &[0, -1, -3],
        ),
        (
            &[3],
            "nn.mirror_pad(%x, pad_width=[[2, 1]])",
            &[6],
            &[1, 0, 0, 1, 2, 2],
        ),
        (
            &[3],
            r#"nn.mirror_pad(%x, pad_width=[[2, 1]], mode="REFLECT")"#,
            &[6],
            &[2, 1, 0, 1, 2, 1],
        ),
        (
            &[3],
            "nn.dilate(%x, strides=[2], dilation_value=9f)",
            &[5],
            &[0, 9, 1, 9, 2],
        ),
        (
            &[1, 2, 2, 2],
            "nn.space_to_depth(%x, block_size=2)",
            &[1, 8, 1, 1],
            &[0, 4, 1, 5, 2, 6, 3, 7],
        ),
        (
            &[1, 1, 2, 4],
            r#"nn.depth_to_space(%x, block_size=2, layout="NHWC")"#,
            &[1, 2, 4, 1],
            &[0, 1, 4, 5, 2, 3, 6, 7],
        ),
        (
            &[1, 3],
            "nn.space_to_batch_nd(%x, block_shape=[2], paddings=[[0, 1]], pad_value=9f)",
            &[2, 2],
            &[0, 2, 1, 9],
        ),
        (
            &[2, 2],
            "nn.batch_to_space_nd(%x, block_shape=[2], crops=[[1, 0]])",
            &[1, 3],
            &[2, 1, 3],
        ),
        (&[4], "trunc_divide(%x - 3f, 2f)", &[4], &[-1, -1, 0, 0]),
        (&[3], "where(%x, 5f, 7f)", &[3], &[7, 5, 5]),
        (
            &[3],
            r#"topk(%x, k=0, ret_type="values")"#,
            &[3],
            &[2, 1, 0],
        ),
        (
            &[2, 2],
            r#"sequence_mask(%x, arange(1, 3, 1, dtype="int32"), mask_value=9f)"#,
            &[2, 2],
            &[0, 1, 9, 3],
        ),
        (
            &[2, 2],
            r#"take(%x, arange(5, -1, -5, dtype="int32"), axis=1, batch_dims=1)"#,
            &[2],
            &[1, 2],
        ),
    ];
    for (shape, body, result, values) in cases {
        assert_gives(shape, body, array(result, values));
    }
    // 0.75 × 2⁻¹, with ties rounded up.
    let scaled = r#"fixed_point_multiply(cast(%x * 4f - 4f, dtype="int32"), multiplier=1610612736, shift=-1)"#;
    assert_gives(&[4], scaled, ints(&[-1, 0, 2, 3]));
}

#[test]
fn a_depthwise_weight_may_hold_its_multiplier_on_the_input_axis() {
    let weight = "reshape(arange(1f, 5f, 1f), newshape=[1, 1, 2, 2])";
    let body = format!(
        r#"nn.conv2d(%x + 1f, {weight}, groups=2, channels=4, kernel_size=[1, 1], data_layout="NHWC", kernel_layout="HWOI")"#
    );
    assert_gives(&[1, 1, 1, 2], &body, array(&[1, 1, 1, 4], &[1, 2, 6, 8]));
}

#[test]
fn dynamic_operators_read_their_parameters_while_running() {
    type Case<'a> = (&'a str, &'a [i32], &'a [usize], &'a [i32]);
    let cases: [Case; 7] = [
        (
            "dyn.reshape(%x, %p, newshape=[])",
            &[-1, 0, 1],
            &[2, 2, 1],
            &[0, 1, 2, 3],
        ),
        (
            "dyn.tile(%x, %p, reps=[])",
            &[2],
            &[2, 4],
            &[0, 1, 0, 1, 2, 3, 2, 3],
        ),
        ("dyn.broadcast_to(sum(%x), %p)", &[1, 2], &[1, 2], &[6, 6]),
        (
            "dyn.strided_slice(%x, %p, %p + 1, %p)",
            &[1],
            &[1, 2],
            &[2, 3],
        ),
        (
            r#"dyn.topk(%x, %p, ret_type="values")"#,
            &[1],
            &[2, 1],
            &[1, 3],
        ),
        ("dyn.one_hot(1, 5f, 0f, %p)", &[3], &[3], &[0, 5, 0]),
        (
            "dyn.nn.pad(%x, reshape(%p, newshape=[2, 2]), 9f)",
            &[0, 1, 1, 0],
            &[3, 3],
            &[9, 0, 1, 9, 2, 3, 9, 9, 9],
        ),
    ];
    for (body, parameters, shape, values) in cases {
        let count = parameters.len();
        let program = format!(
            "def @main(%x: Tensor[(2, 2), float32], %p: Tensor[({count}), int32]) {{ {body} }}"
        );
        assert_runs(
            program,
            &[array(&[2, 2], &[0, 1, 2, 3]), ints(parameters)],
            &[array(shape, values)],
        );
    }
}

#[test]
fn errors_name_the_operator_that_was_written() {
    let body = "nn.dense(%x, ones(shape=[4, 5], dtype=\"float32\"))";
    assert_rejected(program(&[2, 3], body), 1, &["`nn.dense` needs"]);
    assert_rejected(program(&[2, 3], "squeeze(%x, axis=[0])"), 1, &["axis 0"]);
}

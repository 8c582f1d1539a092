//! Relay's Python API.

use tirlab_tests::{assert_rejected, ints};

use super::{array, assert_builds, counting, with_imports};

#[test]
fn functions_have_pythons_defaults() {
    let cases: [super::Case; 9] = [
        (
            &[2],
            "relay.cast(relay.reinterpret(x, 'int32') / relay.const(1 << 23), 'float32')",
            &[2],
            &[0, 127],
        ),
        (
            &[2],
            "relay.nn.leaky_relu(-x * relay.const(100.0))",
            &[2],
            &[0, -1],
        ),
        (
            &[1, 2, 2],
            "relay.nn.batch_matmul(x, x)",
            &[1, 2, 2],
            &[1, 3, 3, 13],
        ),
        (
            &[1, 1, 1, 2],
            "relay.image.resize2d(x, (1, 3), method='nearest_neighbor', coordinate_transformation_mode='asymmetric')",
            &[1, 1, 1, 3],
            &[0, 0, 1],
        ),
        (
            &[4],
            "relay.concatenate(list(relay.split(x, 2))[::-1], 0)",
            &[4],
            &[2, 3, 0, 1],
        ),
        (
            &[2],
            "relay.nn.pad(relay.nn.dropout(x), [(1, 0)], 5)",
            &[3],
            &[5, 0, 1],
        ),
        (
            &[3],
            "relay.variance(x, unbiased=True) + relay.arange(relay.const(2.0))",
            &[2],
            &[1, 2],
        ),
        (
            &[2],
            "relay.If(relay.sum(x) > relay.const(0.0), x + x, x)",
            &[2],
            &[0, 2],
        ),
        (
            &[2],
            "relay.Let(y, x + x, relay.Function([x], x * y)(y))",
            &[2],
            &[0, 4],
        ),
    ];
    for (shape, body, result, values) in cases {
        let script = format!(
            "x, y = relay.var('x', shape={shape:?}), relay.var('y')\ntvm.IRModule.from_expr({body})"
        );
        assert_builds(&script, &[counting(shape)], &[array(result, values)]);
    }
}

#[test]
fn free_variables_come_in_the_order_of_their_use_and_weights_need_no_type() {
    let script = r#"
x, w = relay.var("x", shape=(relay.Any(), 2)), relay.var("w")
to = relay.var("to", shape=(2,), dtype="int32")
y = relay.reshape(relay.nn.dense(x, w, units=2), to)
relay.build(relay.Function(relay.analysis.free_vars(y), y), "llvm")
"#;
    assert_builds(
        script,
        &[counting(&[1, 2]), counting(&[2, 2]), ints(&[-1, 1])],
        &[array(&[2, 1], &[1, 3])],
    );
}

#[test]
fn a_type_error_points_at_its_call() {
    let script = "x = relay.var('x', shape=(2, 3))\ny = relay.nn.dense(x, relay.transpose(x))\ntvm.IRModule.from_expr(y)";
    assert_rejected(with_imports(script), 3, &["`nn.dense`"]);
}

#[test]
fn the_test_networks_have_the_weights_of_their_papers() {
    for (workload, convolutions, last_weight) in [
        ("mlp.get_workload(1)", 0, "fc3_weight: R.Tensor((10, 64)"),
        (
            "resnet.get_workload()",
            21,
            "fc1_weight: R.Tensor((1000, 512)",
        ),
        (
            "resnet.get_workload(2, 10, 50, (32, 32, 3), 'NHWC')",
            53,
            "fc1_weight: R.Tensor((10, 2048)",
        ),
    ] {
        let text = super::printed(&format!("mod, params = relay.testing.{workload}"));
        assert_eq!(text.matches("nn.conv2d(").count(), convolutions, "{text}");
        assert!(text.contains(last_weight), "{text}");
    }
}

#[test]
fn scopes_and_bound_parameters_make_a_function() {
    let script = r#"
x, w = relay.var("x", shape=(2,)), relay.var("w", shape=())
sb = relay.ScopeBuilder()
t = sb.let("t", x + w)
with sb.if_scope(relay.sum(t) > relay.const(9.0)):
    sb.ret(t)
with sb.else_scope():
    sb.ret(t * t)
f = relay.bind(relay.Function([x, w], sb.get()), {w: relay.const(2.0)})
relay.testing.run_opt_pass(f, relay.transform.InferType())
"#;
    assert_builds(script, &[counting(&[2])], &[array(&[2], &[4, 9])]);
    assert_builds(script, &[array(&[2], &[5, 6])], &[array(&[2], &[7, 8])]);
}

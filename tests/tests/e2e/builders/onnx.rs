//! `onnx.helper` and `onnx.parser`.

use tirlab_tests::assert_rejected;

use super::{array, assert_builds, counting, with_imports};

const IMPORT: &str = "\ntvm.relax.frontend.onnx.from_onnx(model)";

#[test]
fn a_model_may_be_changed_until_it_is_imported() {
    let script = r#"
nodes = [helper.make_node("Mul", ["x", "w"], ["p"]), helper.make_node("ReduceSum", ["p"], ["y"], axes=[1])]
x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 2] if name == "x" else None) for name in "xy")
graph = helper.make_graph(nodes, "g", [x], [y])
graph.initializer.append(helper.make_tensor("w", TensorProto.FLOAT, [2], [10, 1]))
graph.node[1].attribute.append(helper.make_attribute("keepdims", 0))
model = helper.make_model(graph)
model.opset_import[0].version = 11
# The model has its own copy of the graph.
graph.node[0].op_type = "Add"
"#;
    assert_builds(
        &format!("{script}{IMPORT}"),
        &[counting(&[2, 2])],
        &[array(&[2], &[1, 23])],
    );
}

#[test]
fn the_textual_syntax_has_initializers_tensors_and_graphs() {
    let script = r#"
model = onnx.parser.parse_model('''
<ir_version: 8, opset_import: ["" : 18]>
g (float[3] x) => (float[?] y) <float high = {1.0}> {
    yes = Constant <value = bool {1}> ()  # a comment
    c = Clip (x, , high)
    y = If (yes) <then_branch = a () => (float[3] z) { z = LeakyRelu <alpha: float = 2> (c) },
                  else_branch = b () => (float[3] v) { v = Neg (c) }>
}''')
"#;
    assert_builds(
        &format!("{script}{IMPORT}"),
        &[array(&[3], &[-1, 0, 5])],
        &[array(&[3], &[-2, 0, 1])],
    );
}

#[test]
fn the_importers_errors_point_at_the_node() {
    let helper = r#"
x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 3]) for name in "xy")
node = helper.make_node("MatMul", ["x", "x"], ["y"])
model = helper.make_model(helper.make_graph([node], "g", [x], [y]))"#;
    assert_rejected(with_imports(&format!("{helper}{IMPORT}")), 3, &[]);
    let text = "model = onnx.parser.parse_model('''g (float[2, 3] x) => (float[] y) {\n  y = MatMul(x, x)\n}''')";
    assert_rejected(with_imports(&format!("{text}{IMPORT}")), 3, &[]);
}

#[test]
fn a_model_that_is_only_saved_is_offered() {
    let script = "model = onnx.parser.parse_model('g (float[2] x) => (float[2] y) { y = Neg(x) }')\nonnx.save(model, 'g.onnx')";
    assert_builds(script, &[array(&[2], &[1, 2])], &[array(&[2], &[-1, -2])]);
    assert_rejected(with_imports(&script.replace("Neg(x)", "Neg(z)")), 2, &["z"]);
}

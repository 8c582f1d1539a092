//! `relax.BlockBuilder`, `emit_te` and `relax.frontend.nn`.

use tirlab_tests::assert_rejected;

use super::{array, assert_builds, counting, printed, with_imports};

#[test]
fn one_expression_may_serve_two_functions() {
    let script = r#"
x = relax.Var("x", relax.TensorStructInfo((4,), "float32"))
square = x * x
bb = relax.BlockBuilder()
with bb.function("helper", [x], private=True):
    helper = bb.emit_func_output(square + square)
with bb.function("main"):
    with bb.dataflow():
        low, high = bb.emit(relax.op.split(square, 2))
        y = bb.emit_output(relax.Tuple([high - low, helper(x)]))
    bb.emit_func_output(y, params=[x])
bb.get()
"#;
    assert_builds(
        script,
        &[counting(&[4])],
        &[array(&[2], &[4, 8]), array(&[4], &[0, 2, 8, 18])],
    );
    assert_eq!(printed(script).matches("R.multiply").count(), 2);
}

#[test]
fn emit_te_shares_equal_kernels_and_passes_sizes_that_no_shape_gives() {
    let script = r#"
n = tvm.tir.Var("n", "int64")
x = relax.Var("x", relax.TensorStructInfo((n,), "float32"))
def stretch(a, offset):
    return te.compute(a.shape, lambda i: a[i] + offset)
bb = relax.BlockBuilder()
with bb.function("main", [x]):
    twice = bb.emit(relax.op.concat([x, x]))
    y = bb.emit_te(stretch, bb.emit_te(stretch, twice, offset=n), offset=n)
    bb.emit_func_output(y)
bb.get()
"#;
    assert_builds(script, &[counting(&[2])], &[array(&[4], &[4, 5, 4, 5])]);
    assert_eq!(printed(script).matches("@T.prim_func").count(), 1);
}

#[test]
fn emit_te_works_inside_tvmscript() {
    let script = r#"
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2, 2), "float32")):
        y = R.matmul(x, x)
        z = R.emit_te(topi.sum, y, axis=1)
        return z
"#;
    assert_builds(script, &[counting(&[2, 2])], &[array(&[2], &[5, 17])]);
}

#[test]
fn a_model_takes_its_weights_after_its_inputs() {
    let script = r#"
from tvm.relax.frontend import nn
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(2, 2, bias=i == 0) for i in range(2)])
        self.act = nn.ReLU()
    def forward(self, x):
        for layer in self.layers:
            x = self.act(layer(x) - 2)
        return x.reshape(x.shape[0] * 2)
mod, params = Model().export_tvm({"forward": {"x": nn.spec.Tensor(("n", 2), "float32")}})
"#;
    // (0, 1) becomes (1, 4) and then (0, 2). That becomes (2, 6) and then (0, 4).
    let inputs = [
        counting(&[1, 2]),
        counting(&[2, 2]),
        counting(&[2]),
        counting(&[2, 2]),
    ];
    assert_builds(script, &inputs, &[array(&[2], &[0, 4])]);
    assert!(printed(script).contains("layers_1_weight: R.Tensor((2, 2)"));
}

#[test]
fn a_shape_error_points_at_its_call() {
    let script = r#"
x = relax.Var("x", relax.TensorType((2, 3), "float32"))
bb = relax.BlockBuilder()
with bb.function("main", [x]):
    y = bb.emit(relax.op.matmul(x, x))
    bb.emit_func_output(y)
tvm.compile(bb.get())
"#;
    assert_rejected(with_imports(script), 5, &["matmul"]);
}

#[test]
fn a_change_to_a_model_is_followed_or_refused() {
    let script = r#"
from tvm.relax.frontend import nn
class Model(nn.Module):
    def __init__(self):
        self.dtype, self.layers = "float32", nn.ModuleList([nn.Linear(2, 2)])
    def forward(self, x):
        return self.layers[0](x.astype(self.dtype))
model = Model()
model.to("float16")
model.export_tvm({"forward": {"x": nn.spec.Tensor((1, 2), "float32")}})
"#;
    let text = printed(script);
    assert!(
        text.contains("layers_0_bias: R.Tensor((2,), dtype=\"float16\")"),
        "{text}"
    );
    let unbiased = script.replace("model.to(\"float16\")", "model.layers[0].bias = None");
    assert_rejected(with_imports(&unbiased), 9, &[]);
}

#[test]
fn a_call_may_name_its_operator() {
    let script = r#"
x = relax.Var("x", relax.TensorStructInfo((2,), "float32"))
bb = relax.BlockBuilder()
with bb.function("main", [x]):
    bb.emit_func_output(relax.Call(tvm.ir.Op.get("relax.negative"), [x]))
"#;
    assert_builds(script, &[array(&[2], &[1, 2])], &[array(&[2], &[-1, -2])]);
}

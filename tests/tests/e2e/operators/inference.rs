//! The types that Relax's rule finds. Those of operators follow TVM's documented rules.

use tirlab_tests::{assert_rejected, check, diagnostics};

use super::{BODY_LINE, program};

/// The result type of `main`, in short form.
#[track_caller]
fn result_type(text: &str) -> String {
    let compilation = check(text);
    assert_eq!(diagnostics(&compilation), "");
    let module = &compilation.stages().last().unwrap().module;
    module
        .get("main")
        .unwrap()
        .as_graph()
        .unwrap()
        .returns
        .as_ref()
        .unwrap()
        .to_string()
}

#[test]
fn what_is_unknown_flows_through_operators() {
    let params = "k: R.Tensor(('n', 4), 'float32'), r: R.Tensor(ndim=2, dtype='float32'), \
                  u: R.Tensor(dtype='float32'), v: R.Tensor((3, 4))";
    for (call, expected) in [
        ("R.concat((k, k))", "float32[n * 2, 4]"),
        ("R.reshape(k, (-1, 2, 2))", "float32[n, 2, 2]"),
        ("R.strided_slice(k, [0], [0], [2**63 - 1])", "float32[n, 4]"),
        ("R.exp(r)", "float32[?, ?]"),
        ("R.sum(r, axis=0)", "float32[?]"),
        ("R.less(u, k)", "bool[…]"),
        ("R.sum(u)", "float32[]"),
        ("R.reshape(u, (2, 3))", "float32[2, 3]"),
        ("R.nn.conv2d(u, u)", "float32[?, ?, ?, ?]"),
        ("R.permute_dims(v)", "tensor[4, 3]"),
        ("R.nonzero(k)", "int64[?, ?]"),
        (
            "R.call_pure_packed('f', k, sinfo_args=R.Shape(ndim=1), hint=1)",
            "shape[?]",
        ),
    ] {
        assert_eq!(result_type(&program(params, call)), expected, "{call}");
    }
}

#[test]
fn a_call_binds_the_sizes_of_a_callee_that_is_defined_later() {
    let module = |argument: &str| {
        format!(
            "@I.ir_module
class Module:
    @R.function
    def main(a: R.Tensor((3, 5), 'int32'), b: R.Tensor((4,), 'int32'), c: R.Tensor((5,), 'int32')):
        y = Module.scale(a, {argument})
        return y

    @R.function
    def scale(x: R.Tensor(('m', 'n'), 'int32'), s: R.Tensor(('n',), 'int32')):
        return R.flatten(R.multiply(x, s))
"
        )
    };
    assert_eq!(result_type(&module("c")), "int32[15]");
    assert_rejected(
        module("b"),
        5,
        &["`scale` needs int32[5] for argument 2", "int32[4]"],
    );
}

#[test]
fn branches_keep_what_they_share() {
    let text = "@R.function
def main(c: R.Tensor((), 'bool'), a: R.Tensor((2, 3), 'int32')):
    if c:
        y = (a, a)
    else:
        y = (R.negative(a), R.permute_dims(a))
    return y
";
    assert_eq!(result_type(text), "(int32[2, 3], int32[?, ?])");
}

#[test]
fn a_size_bound_inside_a_function_does_not_leave_it() {
    let text = "@R.function
def main(a: R.Tensor(ndim=1, dtype='int32')):
    n = T.int64()
    y = R.match_cast(a, R.Tensor((n,), 'int32'))
    return y
";
    assert_eq!(result_type(text), "int32[?]");
}

#[test]
fn a_declared_result_is_checked_and_completed() {
    let declared =
        |ty: &str| program("a: R.Tensor((2,), 'int32')", "a").replace("):", &format!(") -> {ty}:"));
    assert_eq!(result_type(&declared("R.Tensor(ndim=1)")), "int32[2]");
    assert_rejected(
        declared("R.Tensor(ndim=2)"),
        1,
        &["declared to return tensor[?, ?]", "int32[2]"],
    );
}

#[test]
fn annotations_are_checked() {
    let params = "a: R.Tensor((2,), 'int32')";
    let annotated = program(params, "a").replace("y =", "y: R.Tensor((3,), 'int32') =");
    assert_rejected(annotated, BODY_LINE, &["int32[3]", "int32[2]"]);
    assert_rejected(
        program(params, "R.match_cast(a, R.Tensor((2,), 'int8'))"),
        BODY_LINE,
        &["never succeed"],
    );
}

#[test]
fn call_tir_is_checked_against_its_kernel() {
    let module = |call: &str| {
        format!(
            "@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((3,), 'int32')):
        y = R.call_tir(Module.twice, {call})
        return y

    @T.prim_func(private=True)
    def twice(a: T.handle, b: T.handle):
        n = T.int32()
        A = T.match_buffer(a, (n,), 'int32')
        B = T.match_buffer(b, (n * 2,), 'int32')
        for i in range(n * 2):
            B[i] = A[i // 2]
"
        )
    };
    assert_eq!(
        result_type(&module("(x,), R.Tensor((6,), 'int32')")),
        "int32[6]"
    );
    assert_rejected(
        module("(x,), R.Tensor((7,), 'int32')"),
        5,
        &["`twice` needs int32[6]", "int32[7]"],
    );
    assert_rejected(
        module("(x, x), R.Tensor((6,), 'int32')"),
        5,
        &["2 parameters", "2 arguments"],
    );
}

#[test]
fn a_type_that_doubles_with_each_binding_is_refused() {
    let compilation = check(program(
        "y: R.Tensor((), 'int32')",
        &vec!["(y, y)"; 60].join("\n    y = "),
    ));
    assert!(diagnostics(&compilation).contains("past the limit"));
}

//! What Relax's spellings compute.

use tirlab::ir::DType;
use tirlab_tests::{floats, tensor};

use super::last_result;

#[test]
fn nested_calls_operators_and_rebinding() {
    let program = r#"
@R.macro
def square(v):
    return v * v

@R.function
def main(x: R.Tensor((2,), "float32")):
    with R.dataflow():
        x = R.add(square(x), R.const([1, 2], "float32"))
        pair = (-x, x)
        a, b = pair
        y = b - a * pair[1]
        R.output(y)
    return y + x
"#;
    // The inner x is [5, 11], and is not seen outside its block.
    assert_eq!(last_result(program, &[floats(&[2.0, 3.0])]), [32.0, 135.0]);
}

#[test]
fn branches_and_closures() {
    let program = r#"
@R.function
def main(first: R.Tensor((), "bool"), second: R.Tensor((), "bool"), x: R.Tensor(("n",), "float32")):
    @R.function
    def plus_x(y: R.Tensor(("n",), "float32")) -> R.Tensor(("n",), "float32"):
        return y + x

    if first:
        r = plus_x(x)
    elif second:
        t = plus_x(x)
        with R.dataflow():
            r = t + x
            R.output(r)
    else:
        r = x
    return r
"#;
    for (first, second, expected) in [(1, 0, 4.0), (0, 1, 6.0), (0, 0, 2.0)] {
        let inputs = [
            tensor(DType::BOOL, &[], &[first]),
            tensor(DType::BOOL, &[], &[second]),
            floats(&[2.0]),
        ];
        assert_eq!(last_result(program, &inputs), [expected]);
    }
}

#[test]
fn match_cast_binds_sizes_for_shape_values() {
    let program = r#"
@R.function
def main(x: R.Tensor(ndim=2, dtype="float32")):
    rows, columns = T.int64(), T.int64()
    y = R.match_cast(x, R.Tensor((rows, columns), "float32"))
    area = rows * columns
    return R.shape([columns, area + 1])
"#;
    assert_eq!(
        last_result(program, &[tensor(DType::F32, &[2, 3], &[0; 6])]),
        [3.0, 7.0]
    );
}

#[test]
fn a_scalar_parameter_may_be_a_size() {
    for (parameter, declaration) in [
        ("n: T.int64", "pass"),
        ("count: R.Prim(value=\"n\")", "n = T.int64()"),
    ] {
        let program = format!(
            "@R.function\ndef main({parameter}):\n    {declaration}\n    return R.ones((n + 1,), \"int32\")\n"
        );
        assert_eq!(
            last_result(&program, &[tensor(DType::I64, &[], &[2])]),
            [1.0; 3]
        );
    }
}

#[test]
fn a_kernel_from_outside_the_class_runs_in_place() {
    let program = r#"
def test():
    @T.prim_func
    def double(A: T.Buffer((2,), "float32")):
        for i in range(2):
            A[i] = A[i] * T.float32(2)

    @I.ir_module
    class Module:
        @R.function
        def main(x: R.Tensor((2,), "float32")):
            y = R.add(x, x)
            return R.call_tir_inplace(double, (y,), [0], R.Tensor((2,), "float32"))
"#;
    assert_eq!(last_result(program, &[floats(&[1.0, 3.0])]), [4.0, 12.0]);
}

#[test]
fn types_that_a_pass_left_on_a_call_are_read_past() {
    let text = r#"
@R.function(pure=False)
def main():
    out = R.builtin.alloc_tensor(R.shape([8]), R.dtype("int32"), 0, R.str("global"), ty_args=(R.Tensor((8,), "int32"),))
    return out
"#;
    let compilation = tirlab_tests::check(text);
    let module = tirlab_tests::expect(&compilation, compilation.checked());
    assert!(
        module
            .to_string()
            .contains(r#"-> R.Tensor((8,), dtype="int32")"#),
        "{module}"
    );
}

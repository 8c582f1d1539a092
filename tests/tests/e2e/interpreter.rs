//! What TIR computes, with answers worked out from `docs/semantics.md`, and what the interpreter traps.

use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::{Compiler, Input, Options};
use tirlab_tests::{ENGINES, assert_rejected, assert_runs, assert_traps, floats, ints, tensor};

/// A kernel that sets `C[i]` to `formula`, in which `a` and `b` stand for `A[i]` and `B[i]`.
fn elementwise(dtype: DType, result: DType, count: usize, formula: &str) -> String {
    let buffer = |dtype| format!("T.Buffer(({count},), \"{dtype}\")");
    let formula = formula.replace("$a", "A[i]").replace("$b", "B[i]");
    let params = format!(
        "A: {}, B: {}, C: {}",
        buffer(dtype),
        buffer(dtype),
        buffer(result)
    );
    format!(
        "@T.prim_func\ndef main({params}):\n    for i in range({count}):\n        C[i] = {formula}\n"
    )
}

#[track_caller]
fn assert_computes(dtype: DType, result: DType, formula: &str, rows: &[[f64; 3]]) {
    let column = |dtype, index: usize| {
        tensor(
            dtype,
            &[rows.len()],
            &rows.iter().map(|row| row[index]).collect::<Vec<_>>(),
        )
    };
    let (a, b, c) = (column(dtype, 0), column(dtype, 1), column(result, 2));
    let inputs = [
        a.clone(),
        b.clone(),
        Tensor::zeros(result, vec![rows.len()]).unwrap(),
    ];
    assert_runs(
        elementwise(dtype, result, rows.len(), formula),
        &inputs,
        &[a, b, c],
    );
}

#[test]
fn integer_division_floors_or_truncates() {
    let int = DType::I32;
    let min = f64::from(i32::MIN);
    assert_computes(
        int,
        int,
        "$a // $b",
        &[
            [-7., 2., -4.],
            [7., -2., -4.],
            [-7., -2., 3.],
            [min, -1., min],
        ],
    );
    assert_computes(
        int,
        int,
        "$a % $b",
        &[
            [-7., 2., 1.],
            [7., -2., -1.],
            [-7., -2., -1.],
            [min, -1., 0.],
        ],
    );
    assert_computes(
        int,
        int,
        "T.truncdiv($a, $b)",
        &[[-7., 2., -3.], [7., -2., -3.]],
    );
    assert_computes(
        int,
        int,
        "T.truncmod($a, $b)",
        &[[-7., 2., -1.], [7., -2., 1.]],
    );
}

#[test]
fn shifts_saturate() {
    assert_computes(
        DType::I32,
        DType::I32,
        "$a >> $b",
        &[[-8., 1., -4.], [-8., 32., -1.], [8., -1., 0.]],
    );
    assert_computes(
        DType::U8,
        DType::U8,
        "$a << $b",
        &[[129., 1., 2.], [1., 8., 0.]],
    );
}

#[test]
fn nan_follows_tvm() {
    let (float, nan) = (DType::F32, f64::NAN);
    assert_computes(
        float,
        float,
        "T.max($a, $b)",
        &[[nan, 1., 1.], [1., nan, nan]],
    );
    assert_computes(
        float,
        float,
        "T.min($a, $b)",
        &[[nan, 1., 1.], [1., nan, nan]],
    );
    assert_computes(
        float,
        DType::BOOL,
        "$a != $b",
        &[[nan, 1., 0.], [2., 1., 1.]],
    );
}

#[test]
fn half_floats_round_where_tvm_does() {
    assert_computes(
        DType::F16,
        DType::I32,
        "$a + $b + $b",
        &[[2048., 1., 2048.]],
    );
    assert_computes(DType::BF16, DType::I32, "$a + $b + $b", &[[256., 1., 258.]]);
}

#[test]
fn casts_truncate_saturate_and_wrap() {
    let max = f64::from(i32::MAX);
    assert_computes(
        DType::F32,
        DType::I32,
        "$a",
        &[[-2.7, 0., -2.], [1e20, 0., max], [f64::NAN, 0., 0.]],
    );
    assert_computes(
        DType::I32,
        DType::I8,
        "$a + $b",
        &[[127., 1., -128.], [256., 3., 3.]],
    );
}

#[test]
fn init_runs_when_the_iterator_is_at_its_minimum_not_on_the_first_visit() {
    let program = r#"
@T.prim_func
def main(A: T.Buffer((3,), "int32"), S: T.Buffer((1,), "int32")):
    for k in range(3):
        with T.block("sum"):
            vk = T.axis.reduce(3, 2 - k)
            with T.init():
                S[0] = 100
            S[0] = S[0] + A[vk]
"#;
    assert_runs(
        program,
        &[ints(&[1, 2, 4]), ints(&[0])],
        &[ints(&[1, 2, 4]), ints(&[101])],
    );
}

#[test]
fn an_index_is_checked_against_its_own_dimension() {
    let program = r#"@T.prim_func
def main(A: T.Buffer((2, 3), "int32"), J: T.Buffer((1,), "int32")):
    J[0] = A[0, J[0]]
"#;
    assert_traps(
        program,
        &[tensor(DType::I32, &[2, 3], &[0; 6]), ints(&[4])],
        3,
        &["4", "3"],
    );
}

#[test]
fn the_arm_that_is_not_chosen_never_traps() {
    let program = r#"@T.prim_func
def main(A: T.Buffer((2,), "float32"), B: T.Buffer((3,), "float32")):
    for i in range(3):
        B[i] = T.Select(i < 2, A[i], T.float32(9))
"#;
    assert_runs(
        program,
        &[floats(&[1., 2.]), floats(&[0.; 3])],
        &[floats(&[1., 2.]), floats(&[1., 2., 9.])],
    );
}

#[test]
fn symbolic_sizes_must_agree() {
    let program = r#"@R.function
def main(x: R.Tensor(("n",), "float32"), y: R.Tensor(("n",), "float32")):
    return R.add(x, y)
"#;
    assert_runs(
        program,
        &[floats(&[1., 2.]), floats(&[3., 4.])],
        &[floats(&[4., 6.])],
    );
    let compilation = tirlab_tests::compile(program);
    for engine in ENGINES {
        let error = compilation
            .load(engine)
            .unwrap()
            .run(&[floats(&[1., 2.]), floats(&[3.; 3])])
            .unwrap_err();
        assert!(
            error.message().contains('2') && error.message().contains('3'),
            "{engine:?}: {error}"
        );
    }
}

#[test]
fn the_memory_limit_holds_on_every_engine() {
    let program = r#"@R.function
def main(x: R.Tensor((1,), "float32")):
    return R.broadcast_to(x, (4000000,))
"#;
    let compilation = Compiler::new()
        .with_max_memory(1 << 20)
        .compile(Input::new("big.py", program), &Options::default());
    for engine in ENGINES {
        let error = compilation
            .load(engine)
            .and_then(|code| code.run(&[floats(&[1.])]))
            .unwrap_err();
        assert!(error.message().contains("memory"), "{engine:?}: {error}");
    }
}

#[test]
fn the_verifier_finds_a_variable_without_a_value() {
    let program = r#"@T.prim_func
def main(A: T.Buffer((2,), "int32")):
    ghost = T.int32()
    A[0] = ghost
"#;
    assert_rejected(program, 4, &["ghost"]);
}

#[test]
fn a_function_outside_its_domain_gives_nan() {
    for function in ["acosh", "acos", "asin", "atanh", "log", "log1p", "sqrt"] {
        let rows = [-1.5, -291270.28, -1e30].map(|outside| [outside, 0., f64::NAN]);
        assert_computes(DType::F32, DType::F32, &format!("T.{function}($a)"), &rows);
    }
}

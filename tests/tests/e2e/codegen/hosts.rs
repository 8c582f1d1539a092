//! Graph functions as native code: shapes, branches, calls, memory and threads.

use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::{Compiler, Engine, Input, Options};
use tirlab::source::DiagnosticKind;
use tirlab_tests::{assert_runs, assert_traps, compile, expect, floats, ints, tensor};

const COUNTDOWN: &str = r#"
@I.ir_module
class Module:
    @R.function
    def main(n: R.Tensor((), "int32"), x: R.Tensor(("k",), "float32")) -> R.Tensor(("k",), "float32"):
        k = T.int64()
        more = R.greater(n, R.const(0, "int32"))
        if more:
            y = Module.main(R.subtract(n, R.const(1, "int32")), R.add(x, x))
        else:
            y = x
        return y
"#;

#[test]
fn recursion_runs_up_to_its_limit() {
    let inputs = |n: i32| [tensor(DType::I32, &[], &[n]), floats(&[1.0, -2.0, 0.5])];
    assert_runs(COUNTDOWN, &inputs(0), &[floats(&[1.0, -2.0, 0.5])]);
    assert_runs(COUNTDOWN, &inputs(5), &[floats(&[32.0, -64.0, 16.0])]);
    let compilation = compile(COUNTDOWN);
    let error = expect(&compilation, compilation.load(Engine::Native))
        .run(&inputs(100_000))
        .unwrap_err();
    assert_eq!(error.kind(), DiagnosticKind::Limit, "{error}");
}

#[test]
fn match_cast_checks_while_running() {
    let program = r#"
@R.function
def main(x: R.Tensor(("n",), "float32"), y: R.Tensor(ndim=1, dtype="float32")):
    n = T.int64()
    z = R.match_cast(y, R.Tensor((n * 2,), "float32"))
    return (R.shape_of(z), x, x)
"#;
    let x = floats(&[1.0, 2.0]);
    assert_runs(
        program,
        &[x.clone(), floats(&[0.0; 4])],
        &[Tensor::from_i64(&[4]), x.clone(), x.clone()],
    );
    assert_traps(program, &[x, floats(&[0.0; 5])], 5, &["4", "5"]);
}

#[test]
fn kernels_call_each_other_and_return_numbers() {
    let program = r#"
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def fibonacci(n: T.int32) -> T.int32:
        if n < 2:
            return n
        return Module.fibonacci(n - 1) + Module.fibonacci(n - 2)

    @T.prim_func
    def main(A: T.Buffer((4,), "int32")):
        for i in T.parallel(4):
            A[i] = Module.fibonacci(A[i])
"#;
    assert_runs(program, &[ints(&[0, 1, 7, 10])], &[ints(&[0, 1, 13, 55])]);
}

#[test]
fn inputs_and_earlier_results_are_never_changed() {
    let program = r#"
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def double(A: T.Buffer((3,), "int32")):
        for i in range(3):
            A[i] = A[i] * 2

    @R.function
    def main(x: R.Tensor((3,), "int32")):
        y = R.call_tir_inplace(Module.double, (x,), inplace_indices=[0], out_ty=R.Tensor((3,), "int32"))
        return y
"#;
    let compilation = compile(program);
    let code = expect(&compilation, compilation.load(Engine::Native));
    let input = [ints(&[1, 2, 3])];
    let once = expect(&compilation, code.run(&input));
    let twice = expect(&compilation, code.run(&once));
    assert_eq!(
        [&input[0], &once[0], &twice[0]].map(Tensor::to_i64s),
        [[1, 2, 3], [2, 4, 6], [4, 8, 12]]
    );
}

/// Each iteration allocates 4n bytes, so only releasing them keeps it within the limit.
#[test]
fn the_memory_limit_counts_what_is_held() {
    let program = r#"
@T.prim_func
def main(A: T.Buffer((64,), "int32"), n: T.int64):
    for i in T.parallel(64):
        scratch = T.decl_buffer((n,), "int32")
        scratch[n - 1] = i
        A[i] = scratch[n - 1]
"#;
    let compiler = Compiler::new().with_threads(2).with_max_memory(1 << 20);
    let compilation = compiler.compile(Input::new("test.py", program), &Options::default());
    let code = expect(&compilation, compilation.load(Engine::Native));
    let run = |n: f64| code.run(&[ints(&[0; 64]), tensor(DType::I64, &[], &[n])]);
    for too_large in [1e6, 4e18] {
        assert_eq!(run(too_large).unwrap_err().kind(), DiagnosticKind::Limit);
    }
    assert!(run(-1.0).unwrap_err().message().contains("negative"));
    assert_eq!(
        expect(&compilation, run(1e5))[0].to_i64s(),
        (0..64).collect::<Vec<_>>()
    );
}

#[test]
fn several_threads_may_run_one_program() {
    let program = "@T.prim_func\ndef main(A: T.Buffer((999,), \"int32\")):\n    for i in T.parallel(999):\n        A[i] = A[i] + i\n";
    let compilation = compile(program);
    let code = &expect(&compilation, compilation.load(Engine::Native));
    std::thread::scope(|scope| {
        for start in 0..3 {
            scope.spawn(move || {
                let state = (0..100).fold(vec![ints(&[start; 999])], |state, _| {
                    code.run(&state).unwrap()
                });
                assert_eq!(
                    state[0].to_i64s(),
                    (0..999)
                        .map(|i| i64::from(start) + 100 * i)
                        .collect::<Vec<_>>()
                );
            });
        }
    });
}

#[test]
fn vendor_intrinsics_and_external_calls_are_refused() {
    for body in [
        "T.ptx_wait_group(0)",
        "A[0] = T.call_extern(\"int32\", \"rand\")",
    ] {
        let compilation = compile(format!(
            "@T.prim_func\ndef main(A: T.Buffer((4,), \"int32\")):\n    {body}\n"
        ));
        let error = compilation
            .load(Engine::Native)
            .err()
            .expect("it was compiled");
        assert_eq!(error.kind(), DiagnosticKind::Unsupported, "{error}");
    }
}

//! What a program that builds on the library relies on.

use std::sync::Arc;

use tirlab::ir::Tensor;
use tirlab::pipeline::{Compiler, Engine, Input, Options};
use tirlab::source::{Cancellation, DiagnosticKind};
use tirlab_tests::{ENGINES, check, expect};

const DOUBLE: &str = r#"
@R.function
def main(x: R.Tensor((4,), "float32")):
    return R.add(x, x)
"#;

#[test]
fn a_module_compiles_without_being_printed() {
    let read = check(DOUBLE);
    let module = expect(&read, read.checked()).clone();
    let compilation = Compiler::new().compile_module(module, &Options::default());
    let input = Tensor::lend(vec![4], vec![1.0f32, 2.0, 3.0, 4.0]).unwrap();
    for engine in ENGINES {
        let outputs = compilation
            .load(engine)
            .unwrap()
            .run(std::slice::from_ref(&input))
            .unwrap();
        assert_eq!(*outputs[0].values::<f32>().unwrap(), [2.0, 4.0, 6.0, 8.0]);
    }
}

#[test]
fn a_lent_tensor_is_the_owners_memory() {
    let owner: Arc<[i32]> = Arc::new([1, 2, 3, 4, 5, 6]);
    let tensor = Tensor::lend(vec![2, 3], owner.clone()).unwrap();
    assert_eq!(tensor.values::<i32>().unwrap().as_ptr(), owner.as_ptr());
    assert!(tensor.values::<f32>().is_err());
    assert!(Tensor::lend(vec![7], owner.clone()).is_err());
    drop(tensor);
    assert_eq!(Arc::strong_count(&owner), 1);
}

/// Kernels that would run for hours: by a condition, by one long loop, by a nest, and by a nest with vectors.
const ENDLESS: [&str; 4] = [
    "while A[0] < 1.0:\n        A[1] = A[1] + 1.0",
    "for i in range(T.int64(1000000000000000)):\n        A[0] = A[0] * 0.5 + 1.0",
    "for i, j, k in T.grid(100000, 100000, 100000):\n        A[0] = A[0] * 0.5 + 1.0",
    "for i, j in T.grid(2000000000, 100000):\n        for k in T.vectorized(16):\n            A[k] = A[k] * 0.5 + 1.0",
];

#[test]
fn another_thread_stops_a_run() {
    for body in ENDLESS {
        let text = format!("@T.prim_func\ndef main(A: T.Buffer((16,), 'float32')):\n    {body}\n");
        let compilation = tirlab_tests::compile(text);
        for engine in [Engine::Native, Engine::Interp] {
            let runnable = expect(&compilation, compilation.load(engine));
            let inputs = [Tensor::from_f32(vec![16], &[0.0; 16]).unwrap()];
            let cancellation = Cancellation::new();
            let outcome = std::thread::scope(|scope| {
                let run = scope.spawn(|| runnable.run_cancellable(&inputs, &cancellation));
                std::thread::sleep(std::time::Duration::from_millis(50));
                cancellation.cancel();
                run.join().unwrap()
            });
            assert_eq!(
                outcome.unwrap_err().kind(),
                DiagnosticKind::Cancelled,
                "{body}"
            );
        }
    }
}

#[test]
fn a_cancelled_compiler_stops_between_passes() {
    let cancellation = Cancellation::new();
    let compiler = Compiler::new().with_cancellation(cancellation.clone());
    let mut compilation = compiler.check(Input::new("test.py", DOUBLE), &Options::default());
    let checked_stages = compilation.stages().len();
    cancellation.cancel();
    compilation.finish();
    assert_eq!(
        compilation.result().unwrap_err().kind(),
        DiagnosticKind::Cancelled
    );
    assert_eq!(compilation.stages().len(), checked_stages);
}

#[test]
fn a_deep_program_compiles_and_runs_on_a_small_stack() {
    let sum = vec!["A[i]"; 150].join(" + ");
    let text = format!(
        "@T.prim_func\ndef main(A: T.Buffer((2,), 'float32'), B: T.Buffer((2,), 'float32')):\n    for i in range(2):\n        B[i] = {sum}\n"
    );
    let work = move || {
        let compilation = Compiler::new().compile(Input::new("test.py", text), &Options::default());
        assert!(
            expect(&compilation, compilation.result())
                .to_string()
                .contains("def main")
        );
        let inputs =
            [[1.0, 2.0], [0.0, 0.0]].map(|values| Tensor::from_f32(vec![2], &values).unwrap());
        for engine in ENGINES {
            let outputs = compilation.load(engine).unwrap().run(&inputs).unwrap();
            assert_eq!(outputs[1].to_f64s(), [150.0, 300.0]);
        }
    };
    let thread = std::thread::Builder::new()
        .stack_size(128 << 10)
        .spawn(work);
    thread.unwrap().join().unwrap();
}

#[test]
fn a_signature_names_and_types_the_results() {
    let compilation = check(DOUBLE);
    let signature = compilation.signature().unwrap();
    let [output] = signature.outputs() else {
        panic!("{signature:?}")
    };
    assert_eq!(
        (&*output.name, &output.ty),
        ("output0", &signature.slots()[0].ty)
    );
}

#[test]
fn a_new_compiler_times_its_passes() {
    let compilation = Compiler::new().compile(Input::new("test.py", DOUBLE), &Options::default());
    assert!(
        compilation
            .stages()
            .iter()
            .any(|stage| !stage.time.is_zero())
    );
}

//! What the listings show of each generator's work.

use tirlab::ir::{DType, Scalar, Tensor};
use tirlab::pipeline::{Compilation, Engine, Options};
use tirlab_tests::{assert_close, compile_with, expect, runs_here};

use super::{GENERATORS, INTERPRETER, run_as_written};
use crate::sandbox::Sandbox;

const MATMUL: &str = r#"@R.function
def main(a: R.Tensor((24, 40), "float32"), b: R.Tensor((40, 64), "float32")):
    return R.matmul(a, b)
"#;

fn compiled(program: &str, target: &str) -> Compilation {
    let mut options = Options::default();
    options.target = Some(target.to_owned());
    compile_with(program, &options)
}

fn listing(compilation: &Compilation, name: &str) -> String {
    let lines = expect(compilation, compilation.listing(name));
    lines.into_iter().map(|line| line.text + "\n").collect()
}

/// Asserts that `wide` took the product's nest, with multiply-adds on such registers, and that it is right.
fn assert_takes_the_nest(target: &str, register: &str) {
    let compilation = compiled(MATMUL, target);
    let assembly = listing(&compilation, "asm");
    let (_, nest) = assembly.split_once(".wide0:").expect("no nest was taken");
    assert!(nest.contains(&format!("vfmadd231ps {register}")), "{nest}");

    let inputs = compilation.seeded_inputs().unwrap();
    let [code, reference] =
        [Engine::Native, Engine::Interp].map(|engine| compilation.load(engine).unwrap());
    assert!(code.remarks().is_empty(), "{:?}", code.remarks());
    assert_close(
        &code.run(&inputs).unwrap(),
        &reference.run(&inputs).unwrap(),
        target,
    );
}

#[test]
fn wide_takes_a_matrix_product_in_256_bits() {
    if runs_here("wide") {
        assert_takes_the_nest("wide", "ymm");
    }
}

#[test]
fn wide_takes_a_matrix_product_in_512_bits() {
    if runs_here("wide -avx512") {
        assert_takes_the_nest("wide -avx512", "zmm");
    }
}

#[test]
fn cranelift_alone_has_no_wide_nest() {
    let assembly = listing(&compiled(MATMUL, "x86-64"), "asm");
    assert!(assembly.contains("xmm") && !assembly.contains("ymm") && !assembly.contains(".wide"));
}

#[test]
fn a_declined_nest_leaves_a_remark_at_its_loop() {
    if !runs_here("wide") {
        return;
    }
    let program = r#"@T.prim_func
def main(A: T.Buffer((64,), "float32"), N: T.Buffer((1,), "int32")):
    for i in range(8):
        if i == N[0]:
            break
        A[T.Ramp(i * 8, 1, 8)] = A[T.Ramp(i * 8, 1, 8)] * T.float32(2)
"#;
    let compilation = compiled(program, "wide");
    let code = expect(&compilation, compilation.load(Engine::Native));
    let [remark] = code.remarks() else {
        panic!("{:?}", code.remarks())
    };
    assert!(
        remark.text.contains("128-bit vectors: it has a `break`"),
        "{remark:?}"
    );
    assert_eq!(compilation.source().position(remark.span.start).line, 3);
    assert!(listing(&compilation, "asm").starts_with(&format!("; remark: {}", remark.text)));
}

#[test]
fn arm_assembly_has_neon_labels_and_sources() {
    let compilation = compiled(MATMUL, "aarch64");
    let lines = expect(&compilation, compilation.listing("asm"));
    let multiply = lines
        .iter()
        .find(|line| line.text.contains("fmla v"))
        .unwrap();
    assert_eq!(compilation.source().position(multiply.span.start).line, 3);
    assert!(multiply.function.as_ref().unwrap().contains("matmul"));
    let text = listing(&compilation, "asm");
    assert!(
        text.contains(" .L") && text.contains("    bl ") && !text.contains(".word"),
        "{text}"
    );
}

#[test]
fn the_low_level_ir_prints() {
    let program = r#"@T.prim_func
def main(A: T.Buffer((4,), "float32"), I: T.Buffer((1,), "int8")):
    A[I[0]] = T.float32(1.5)
"#;
    let shown = Sandbox::new()
        .with("set.py", program)
        .tirlab(&["show", "set.py", "--stage", "lir"])
        .exits_with(0)
        .stdout;
    for expected in [
        "entry @0.main",
        "kernel @1.main(r0: i64, r1: ptr, r2: ptr) {",
        "load.i8 [r2]",
        ": f32 = 1.5",
        "is out of bounds",
    ] {
        assert!(shown.contains(expected), "`{expected}` is not in\n{shown}");
    }
}

#[test]
fn a_parallel_loop_captures_the_widest_vectors_whole() {
    let program = r#"@T.prim_func
def main(A: T.Buffer((32,), "float32"), B: T.Buffer((64,), "float32")):
    low: T.let[T.float32x16] = A[T.Ramp(0, 1, 16)]
    high: T.let[T.float32x16] = A[T.Ramp(16, 1, 16)]
    for i in T.parallel(4):
        B[T.Ramp(i * 16, 1, 16)] = low + high * B[T.Ramp(i * 16, 1, 16)]
"#;
    let counting = |count| {
        Tensor::from_fn(DType::F32, vec![count], |index| Scalar::Int(index as i64)).unwrap()
    };
    let inputs = [counting(32), counting(64)];
    let expected = run_as_written(program, INTERPRETER, &inputs).unwrap();
    for generator in GENERATORS {
        assert_eq!(
            run_as_written(program, generator, &inputs).unwrap(),
            expected,
            "{generator:?}"
        );
    }
}

#[test]
fn wide_takes_a_loop_whose_temporary_has_a_symbolic_size() {
    let program = r#"@T.prim_func
def main(a: T.handle):
    m, n = T.int64(), T.int64()
    A = T.match_buffer(a, (m, n, 8), "float32")
    for i in range(m):
        row = T.alloc_buffer((n, 8), "float32")
        for j in range(n):
            for k in T.vectorized(8):
                row[j, k] = A[i, j, k] * T.float32(2)
        for j in range(n):
            for k in T.vectorized(8):
                A[i, j, k] = row[n - 1 - j, k]
"#;
    if !runs_here("wide") {
        return;
    }
    let compilation = compiled(program, "wide");
    let code = expect(&compilation, compilation.load(Engine::Native));
    assert!(code.remarks().is_empty(), "{:?}", code.remarks());
    let vectors = |values: [f32; 4]| {
        let values = values.map(|value| [value; 8]);
        tirlab_tests::tensor(tirlab::ir::DType::F32, &[2, 2, 8], values.as_flattened())
    };
    let results = expect(&compilation, code.run(&[vectors([1., 2., 3., 4.])]));
    assert_eq!(results, [vectors([4., 2., 8., 6.])]);
}

//! Vectors whose lanes are not 32 bits wide in memory: narrow integers, half floats, dot products and 64-bit lanes.

use fastrand::Rng;
use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::Engine;
use tirlab_tests::ints;

use super::{GENERATORS, INTERPRETER, run_as_written};

/// Fills registers of every width, and leaves a partly filled one.
const LANES: usize = 16 + 8 + 4 + 3;

fn random_bits(dtype: DType, count: usize, seed: u64) -> Tensor {
    let mut random = Rng::with_seed(seed);
    let bytes = (0..count * dtype.bytes()).map(|_| random.u8(..)).collect();
    Tensor::new(dtype, vec![count], bytes).unwrap()
}

/// `C = value` on `rows` vectors of `lanes`, where `a` and `b` are those of `A` and `B`.
///
/// With an early exit, the loop is one that `wide` leaves to Cranelift.
fn kernel(
    from: DType,
    to: DType,
    [rows, lanes]: [usize; 2],
    value: &str,
    has_exit: bool,
) -> String {
    let (count, index) = (rows * lanes, format!("T.Ramp(i * {lanes}, 1, {lanes})"));
    let exit = if has_exit {
        "if N[0] == i + 1: break"
    } else {
        "T.evaluate(0)"
    };
    let value = value
        .replace("$a", &format!("A[{index}]"))
        .replace("$b", &format!("B[{index}]"));
    let value = value.replace("$to", &format!("\"{to}x{lanes}\""));
    format!(
        r#"@T.prim_func
def main(A: T.Buffer(({count},), "{from}"), B: T.Buffer(({count},), "{from}"), C: T.Buffer(({count},), "{to}"), N: T.Buffer((1,), "int32")):
    for i in range({rows}):
        {exit}
        C[{index}] = {value}
"#
    )
}

/// Every NaN counts as the same value.
fn exact_values(tensor: &Tensor) -> Vec<String> {
    tensor.scalars().map(|value| format!("{value:?}")).collect()
}

#[track_caller]
fn assert_exact(from: DType, to: DType, shape: [usize; 2], value: &str) {
    let count = shape[0] * shape[1];
    let inputs = [
        random_bits(from, count, 1),
        random_bits(from, count, 2),
        random_bits(to, count, 3),
        ints(&[0]),
    ];
    let expected =
        run_as_written(&kernel(from, to, shape, value, false), INTERPRETER, &inputs).unwrap();
    let in_c = (Some("c"), Engine::Native);
    let runs = GENERATORS
        .into_iter()
        .chain([in_c])
        .map(|generator| (generator, false));
    for (generator, has_exit) in runs.chain([((None, Engine::Native), true)]) {
        let program = kernel(from, to, shape, value, has_exit);
        let results = run_as_written(&program, generator, &inputs).unwrap();
        assert_eq!(
            exact_values(&results[2]),
            exact_values(&expected[2]),
            "{generator:?} on\n{program}"
        );
    }
}

#[test]
fn narrow_integers_widen_and_wrap() {
    for dtype in [DType::I8, DType::U8, DType::I16, DType::U16] {
        assert_exact(dtype, dtype, [3, LANES], "T.max($a, $b) * $b");
    }
}

#[test]
fn half_floats_convert_exactly() {
    // Random bits hold subnormal numbers, infinities and NaNs, and their products overflow and underflow.
    for dtype in [DType::F16, DType::BF16] {
        assert_exact(dtype, DType::F32, [40, LANES], "T.Cast($to, $a)");
        assert_exact(DType::F32, dtype, [40, LANES], "T.Cast($to, $a)");
    }
    assert_exact(DType::F16, DType::F16, [40, LANES], "$a * $b + $a");
    assert_exact(DType::F16, DType::F16, [40, 17], "$a - $b");
}

#[test]
fn dot_products_are_exact() {
    for dot in ["T.dot2", "T.dot4"] {
        assert_exact(
            DType::I32,
            DType::I32,
            [3, LANES + 2],
            &format!("$a + {dot}($a, $b)"),
        );
    }
    let program = r#"@T.prim_func
def main(A: T.Buffer((2,), "int32"), C: T.Buffer((2,), "int32")):
    C[0] = T.dot2(A[0], A[1])
    C[1] = T.dot4(A[0], A[1])
"#;
    let inputs = [
        ints(&[0xff02_0003_u32 as i32, 0x8005_00ff_u32 as i32]),
        ints(&[0, 0]),
    ];
    let expected = ints(&[3 * 255 + -254 * -32763, -3 + 2 * 5 + 255 * -128]);
    assert_eq!(
        run_as_written(program, INTERPRETER, &inputs).unwrap()[1],
        expected
    );
}

#[test]
fn lanes_of_64_bits_compute_in_vectors() {
    assert_exact(
        DType::I64,
        DType::I64,
        [3, 15],
        "T.bitwise_xor($a * $b - $a, $b)",
    );
    assert_exact(
        DType::F64,
        DType::F64,
        [9, 15],
        "T.max(T.sqrt(T.abs($a)) / $b, T.floor($b) - $a)",
    );
}

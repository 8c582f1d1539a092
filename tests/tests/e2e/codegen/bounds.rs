//! No access leaves its buffer, and none that stays inside is refused.

use tirlab::ir::{DType, Tensor};
use tirlab_tests::Choices;
use tirlab_tests::{assert_close, assert_runs, assert_traps, for_each_case, ints, tensor};

use super::{GENERATORS, INTERPRETER, run_as_written};

fn index(random: &mut Choices, depth: u32) -> String {
    if depth == 0 {
        return ["i", "j", "i", "j", "n", "1", "2", "I[i]"][random.usize(..8)].to_owned();
    }
    let (a, b, literal) = (
        index(random, depth - 1),
        index(random, depth - 1),
        random.u32(2..6),
    );
    match random.u32(..10) {
        0 | 1 => format!("({a} + {b})"),
        2 => format!("({a} - {b})"),
        3 => format!("({a} * {literal} + {b})"),
        4 => format!("({a} // {literal})"),
        5 => format!("({a} % {literal})"),
        6 => format!("T.min({a}, {b})"),
        7 => format!("T.max({a}, {b})"),
        8 => format!("({a} * {b})"),
        _ => format!("({a} // n)"),
    }
}

/// A proof that is wrong reads past the end without a trap, and a check that is hoisted wrongly traps for nothing.
#[test]
fn random_accesses_trap_exactly_when_the_interpreter_does() {
    let mut trapped = [0, 0];
    for_each_case(80, |random| {
        let depth = random.u32(1..4);
        let (at, other) = (index(random, depth), index(random, 1));
        let guard = [
            format!("{at} < m"),
            format!("0 <= {at} and {at} <= m"),
            format!("0 <= {at} and {at} < m"),
            format!("{other} < 3"),
            "m > 0".to_owned(),
        ];
        let (guard, extent) = (
            &guard[random.usize(..5)],
            ["n", "3", "i", "n - 3"][random.usize(..4)],
        );
        let statement = match random.u32(..4) {
            0 => format!("B[0] = B[0] + A[{at}]"),
            1 => format!(
                "B[T.Ramp(0, 1, 5)] = A[T.Ramp({at}, {}, 5)]",
                random.i32(-1..3)
            ),
            2 => format!("B[0] = B[0] + T.if_then_else({guard}, A[{at}], 1)"),
            _ => format!("if {guard}:\n                B[0] = B[0] + A[{at}]"),
        };
        let program = format!(
            "@T.prim_func
def main(a: T.handle, x: T.handle, B: T.Buffer((5,), \"int32\")):
    m = T.int32()
    n = T.int32()
    A = T.match_buffer(a, (m,), \"int32\")
    I = T.match_buffer(x, (n,), \"int32\")
    for i in range(n):
        for j in range({extent}):
            {statement}
"
        );
        let (m, n) = (random.i32(1..20), random.i32(1..6));
        let inputs = [
            ints(&(0..m).collect::<Vec<_>>()),
            ints(&(0..n).map(|_| random.i32(0..5)).collect::<Vec<_>>()),
            ints(&[0; 5]),
        ];
        let expected = run_as_written(&program, INTERPRETER, &inputs);
        trapped[usize::from(expected.is_err())] += 1;
        for generator in GENERATORS {
            match (run_as_written(&program, generator, &inputs), &expected) {
                (Ok(results), Ok(expected)) => assert_close(&results, expected, &program),
                (Err(error), Err(_)) => assert!(
                    error.message().contains("out of bounds"),
                    "{error} in\n{program}"
                ),
                (results, _) => {
                    panic!(
                        "{generator:?} gave {results:?}, not {expected:?}, for {inputs:?} and\n{program}"
                    )
                }
            }
        }
    });
    assert!(trapped.iter().all(|count| *count > 0), "{trapped:?}");
}

fn kernel(body: &str) -> String {
    format!(
        "@T.prim_func\ndef main(A: T.Buffer((8,), \"int32\"), B: T.Buffer((8,), \"int32\")):\n{body}\n"
    )
}

fn inputs() -> [Tensor; 2] {
    [ints(&[3, 1, 0, 9, 4, 5, 6, 7]), ints(&[0; 8])]
}

#[test]
fn traps_name_the_line_and_the_values() {
    assert_traps(
        kernel("    for i in range(8):\n        B[i] = A[i + 1]"),
        &inputs(),
        4,
        &["A", "8"],
    );
    assert_traps(
        kernel("    for i in T.parallel(8):\n        B[A[i]] = 1"),
        &inputs(),
        4,
        &["B", "9", "8"],
    );
    assert_traps(
        kernel("    for i in T.vectorized(8):\n        B[i] = 100 // A[i]"),
        &inputs(),
        4,
        &["zero"],
    );
    assert_traps(
        kernel("    assert A[2] > 0, \"not {positive}\""),
        &inputs(),
        3,
        &["not {positive}"],
    );
}

#[test]
fn a_view_cannot_reach_past_its_storage() {
    let body = "    V = T.decl_buffer((64,), \"int32\", data=A.data)\n    for i in range(8):\n        B[i] = V[A[i]]";
    assert_traps(kernel(body), &inputs(), 5, &["V"]);
}

#[test]
fn a_guard_that_overflows_proves_nothing() {
    let program =
        kernel("    for i in range(9):\n        if i * 1073741824 < 1:\n            B[0] = A[i]");
    for generator in GENERATORS {
        assert!(
            run_as_written(&program, generator, &inputs())
                .unwrap_err()
                .message()
                .contains("index 8")
        );
    }
}

#[test]
fn a_loop_that_ends_early_is_not_checked_to_its_end() {
    let body =
        "    for i in range(100):\n        B[i] = A[i]\n        if A[i] == 0:\n            break";
    assert_runs(
        kernel(body),
        &inputs(),
        &[inputs()[0].clone(), ints(&[3, 1, 0, 0, 0, 0, 0, 0])],
    );
}

#[test]
fn an_arm_that_is_not_chosen_does_not_trap() {
    let body = "    for i in T.vectorized(8):\n        B[i] = T.Select(A[i] < 8, A[A[i]], -1) + T.if_then_else(A[i] != 0, 9 // A[i], 0)";
    assert_runs(
        kernel(body),
        &inputs(),
        &[inputs()[0].clone(), ints(&[12, 10, 3, 0, 6, 6, 7, 8])],
    );
}

#[test]
fn each_dimension_is_checked() {
    let program = "@T.prim_func\ndef main(A: T.Buffer((2, 3), \"int32\")):\n    for j in range(4):\n        A[0, j] = j\n";
    for generator in GENERATORS {
        let error = run_as_written(program, generator, &[tensor(DType::I32, &[2, 3], &[0; 6])])
            .unwrap_err();
        assert_eq!(
            error.message(),
            "index 3 is out of bounds for dimension 1 of `A`, whose extent is 3"
        );
    }
}
